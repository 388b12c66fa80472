"""The kinds of text log that `init` knows, each with the rules that a job for it starts from."""

import re
from typing import NamedTuple

from shardmill.authoring.starter.levels import WORDS

_QUOTED = r'[^"\\]*(?:\\.[^"\\]*)*'
_ACCESS_TIME = r"\d\d/[A-Z][a-z]{2}/\d{4}:\d\d:\d\d:\d\d [-+]\d{4}"


class LogKind(NamedTuple):
    name: str
    line: str
    """Matches the beginning of most lines of such a log."""
    rules: str
    time: dict[str, str] | None = None
    """The job's `source.time`, if it is the same for every log of this kind."""


def _regex_kind(name: str, parts: list[str], required_field: str, time: dict[str, str] | None) -> LogKind:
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
    return _regex_kind(name, parts, "status", {"pattern": rf"\[({_ACCESS_TIME})\]", "format": "%d/%b/%Y:%H:%M:%S %z"})


def _load_balancer(name: str, first: str, backend: str, later_fields: str) -> LogKind:
    """AWS adds fields at the end from time to time, so each of `later_fields` may be missing and more may follow."""
    parts = [
        rf"^{first}(?P<time>\d{{4}}-\S+Z) (?P<elb>\S+) (?P<client>\S+):(?P<client_port>\d+) (?P<{backend}>\S+) ",
        rf"(?P<request_processing_time>\S+) (?P<{backend}_processing_time>\S+) (?P<response_processing_time>\S+) ",
        rf"(?P<elb_status_code>\d+|-) (?P<{backend}_status_code>\d+|-) (?P<received_bytes>\d+) (?P<sent_bytes>\d+) ",
        rf'"(?:(?P<method>[A-Z]+) (?P<url>\S+) (?P<protocol>HTTP/[\d.]+)|(?P<request>{_QUOTED}))"',
        *(
            f'(?: "(?P<{field[1:-1]}>{_QUOTED})")?' if field[0] == '"' else rf"(?: (?P<{field}>\S+))?"
            for field in f'"user_agent" ssl_cipher ssl_protocol {later_fields}'.split()
        ),
        r" ?(?P<extra>.*)",
    ]
    return _regex_kind(name, parts, "elb", {"pattern": r"^\S+ (\S+)" if first else r"^(\S+)", "format": "iso8601"})


_LATER_ALB_FIELDS = """
    target_group_arn "trace_id" "domain_name" "chosen_cert_arn" matched_rule_priority request_creation_time
    "actions_executed" "redirect_url" "error_reason" "target_port_list" "target_status_code_list" "classification"
    "classification_reason" conn_trace_id "transformed_host" "transformed_uri" "request_transform_status"
"""
_APACHE_ERROR = [
    r"^\[(?P<time>\w{3} \w{3} [ \d]\d [\d:.]+ \d{4})\] \[(?:(?P<module>[\w-]*):)?(?P<level>[a-z]+\d?)\] ",
    r"(?:\[pid (?P<pid>\d+)(?::tid (?P<tid>\d+))?\] )?",
    r"(?:(?P<cause>(?:\S+\(\d+\): )?\([^)]+\)[^:\[]*): )?",
    r"(?:\[(?:client|remote) (?P<client>[^\]]+)\] )?(?:(?P<code>AH\d{5}): )?(?P<text>.*)",
]

_SYSLOG_TIME = r"[A-Z][a-z]{2} +\d\d?(?: \d{4})? \d\d:\d\d:\d\d(?: 20\d\d\b)?|\d{4}-\d\d-\d\dT\S+"
SYSLOG = LogKind(
    "syslog (RFC 3164 or 5424)",
    # Without a priority only the host and program tell syslog from other text, and a level is not a host.
    rf"<\d{{1,3}}>|(?:{_SYSLOG_TIME}) (?!\[?(?i:{WORDS})\]? )\S+ [^\s:\[]+(?:\[\d+\])?:",
    """# The header becomes fields such as host, program and pid, and `message` keeps the text after it.
# A line that is not syslog stays as it is.
e_syslog("message")
""",
    {"pattern": rf"^(?:<\d+>1? ?)?({_SYSLOG_TIME})"},
)

_PAIR = rf'\s*(?:[\w@][\w./-]*=(?:"{_QUOTED}"|(?!")\S*)(?:\s+|$))'
_LOGFMT_RULES = """# Each pair becomes a field. A line that holds anything besides pairs also keeps its text.
e_logfmt("message", drop_parsed=True)
"""

LOGFMT = LogKind("logfmt", rf"{_PAIR}{{2}}", _LOGFMT_RULES)
LINE_KINDS = [
    _access("an Apache access log with virtual hosts", r"(?P<vhost>\S+:\d+) (?=[\w.:-]{2,} \S+ \S+ \[)"),
    _access("an nginx or Apache access log", ""),
    _regex_kind("an Apache error log", _APACHE_ERROR, "level", None),
    _load_balancer("an AWS Application Load Balancer log", r"(?P<type>\w+) ", "target", _LATER_ALB_FIELDS),
    _load_balancer("an AWS Classic Load Balancer log", "", "backend", ""),
    SYSLOG,
    LOGFMT,
]

FLOW_COLUMNS = [
    *("version", "account-id", "interface-id", "srcaddr", "dstaddr", "srcport", "dstport", "protocol"),
    *("packets", "bytes", "start", "end", "action", "log-status"),
]
"""The default fields of an AWS VPC flow log. A file in S3 names its fields in a header, and may have others."""
FLOW_RECORD = re.compile(r"2 \S+ \S+(?: \S+){7} \d{10} \d{10} \S+ [A-Z]+$")

JAVA_FRAME = re.compile(r"^\s+at [\w$./<>@-]+ ?\(.*\)", re.MULTILINE)
JAVA_RULES = r"""# The exception, and the frame that threw it.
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
JSON_RULES = """# The members of a JSON message become fields, and keep their types. Any other message stays as it is.
e_merge_json("message", drop_parsed=True)
"""
