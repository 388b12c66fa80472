"""The kinds of text log that `init` knows, each with the rules that a job for it starts from."""

import re
from typing import NamedTuple

_QUOTED = r'[^"\\]*(?:\\.[^"\\]*)*'
ACCESS_TIME = r"\d\d/[A-Z][a-z]{2}/\d{4}:\d\d:\d\d:\d\d [-+]\d{4}"
SYSLOG_TIME = r"[A-Z][a-z]{2} +\d\d? \d\d:\d\d:\d\d"
_LEVELS = "TRACE|DEBUG|INFO|NOTICE|WARNING|WARN|ERROR|SEVERE|CRITICAL|FATAL"


class LogKind(NamedTuple):
    name: str
    line: str
    """Matches the beginning of most lines of such a log."""
    rules: str
    time: dict[str, str] | None = None
    """The job's `source.time`, if it is the same for every log of this kind."""


def _regex_kind(name: str, parts: list[str], required_field: str, time: dict[str, str]) -> LogKind:
    literals = "".join(f"    r'{part}'\n" for part in parts).rstrip()
    rules = f"""# Each named group becomes a field.
e_regex(
    "message",
{literals},
)
# A line that the pattern does not match keeps its text.
e_if(e_has("{required_field}"), e_drop_fields("message"))
"""
    return LogKind(name, "".join(parts), rules, time)


def _access(name: str, prefix: str) -> LogKind:
    parts = [
        rf"^{prefix}(?P<client>\S+) \S+ (?P<user>[^\[]+) \[(?P<time>[^\]]+)\] ",
        rf'"(?:(?P<method>[A-Z]+) (?P<path>\S+) (?P<protocol>HTTP/[\d.]+)|(?P<request>{_QUOTED}))" ',
        r"(?P<status>\d{3}) (?P<bytes>\d+|-)",
        rf'(?: "(?P<referer>{_QUOTED})" "(?P<agent>{_QUOTED})")?',
        r" ?(?P<extra>.*)",
    ]
    return _regex_kind(name, parts, "status", {"pattern": rf"\[({ACCESS_TIME})\]", "format": "%d/%b/%Y:%H:%M:%S %z"})


def _syslog(name: str, time: str, time_format: str) -> LogKind:
    parts = [
        rf"^(?:<(?P<priority>\d{{1,3}})>)?(?P<time>{time}) (?P<host>\S+) ",
        r"(?P<program>[^\s:\[]+)(?:\[(?P<pid>\d+)\])?: ?(?P<text>.*)",
    ]
    kind = _regex_kind(name, parts, "program", {"pattern": rf"^(?:<\d+>)?({time})", "format": time_format})
    return kind._replace(line=rf"(?!\S+ \[?(?i:{_LEVELS})\]? ){kind.line}")


_SYSLOG_5424 = [
    r"^<(?P<priority>\d{1,3})>1 (?P<time>\S+) (?P<host>\S+) (?P<program>\S+) ",
    r"(?:-|(?P<pid>\S+)) (?:-|(?P<msgid>\S+)) ",
    rf'(?:-|(?P<data>(?:\[(?:[^\]"]|"{_QUOTED}")*\])+))(?: \ufeff?(?P<text>.*))?$',
]

_PAIR = rf'\s*(?:[\w@][\w./-]*=(?:"{_QUOTED}"|(?!")\S*)(?:\s+|$))'
_LOGFMT_RULES = """# Each pair becomes a field. A line that holds anything besides pairs also keeps its text.
e_logfmt("message", drop_parsed=True)
"""

LOGFMT = LogKind("logfmt", rf"{_PAIR}{{2}}", _LOGFMT_RULES)
LINE_KINDS = [
    _access("an Apache access log with virtual hosts", r"(?P<vhost>\S+:\d+) (?=[\w.:-]{2,} \S+ \S+ \[)"),
    _access("an nginx or Apache access log", ""),
    _regex_kind("syslog (RFC 5424)", _SYSLOG_5424, "program", {"pattern": r"^<\d+>1 (\S+)", "format": "iso8601"}),
    _syslog("syslog (RFC 3164)", SYSLOG_TIME, "%b %d %H:%M:%S"),
    _syslog("syslog with ISO dates", r"\d{4}-\d\d-\d\dT\S+", "iso8601"),
    LOGFMT,
]

JAVA_FRAME = re.compile(r"^\s+at [\w$./<>@-]+ ?\(.*\)", re.MULTILINE)
LEVEL_RULES = rf"""e_set("level", regex_select(v("message"), r"^.*?\b({_LEVELS})\b", gi=0))
"""
JAVA_RULES = rf"""{LEVEL_RULES}
# The exception, and the frame that threw it.
e_if(
    regex_match(v("message"), r"\n\s+at "),
    e_regex(
        "message",
        r"(?P<exception>\b(?:[a-z]\w*\.)+[A-Z][\w$]*(?:Exception|Error|Throwable))(?:: ?(?P<reason>.*))?"
        r"(?:\n.*)*?\n\s+at (?P<method>[^\s(]+) ?\((?P<location>[^)]*)\)",
    ),
)
"""
FIELD_RULES = """# The source has made the fields already, so events pass as they are. Rules to start from:
#
# e_drop(v("level") == "debug")
# e_rename("msg", "text")
# e_set("email", regex_replace(v("email"), r"^[^@]+", "***"))
"""
TEXT_RULES = r"""# Each record is in the field `message`. Named groups make fields of it:
#
# e_regex("message", r"user (?P<user>\w+) took (?P<ms>\d+) ms")
"""
