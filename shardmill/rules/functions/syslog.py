"""Parsing syslog messages, and decoding their priority."""

from collections.abc import Sequence
from typing import Annotated, Any

from shardmill.core.syslog import FIELDS, parse_syslog, parse_syslog_column
from shardmill.errors import suggestion
from shardmill.rules.ir import plan
from shardmill.rules.ir.calls import Call
from shardmill.rules.parameters import FieldText, Missed, Mode, Name, Pairs, Prepare
from shardmill.rules.registry import Example, extractor, shortcut
from shardmill.rules.runtime.values import brief, to_name

# The wording is that of RFC 3164 and RFC 5424, which agree.
_SEVERITIES = (
    "Emergency: system is unusable",
    "Alert: action must be taken immediately",
    "Critical: critical conditions",
    "Error: error conditions",
    "Warning: warning conditions",
    "Notice: normal but significant condition",
    "Informational: informational messages",
    "Debug: debug-level messages",
)
_FACILITIES = (
    "kernel messages",
    "user-level messages",
    "mail system",
    "system daemons",
    "security/authorization messages",
    "messages generated internally by syslogd",
    "line printer subsystem",
    "network news subsystem",
    "UUCP subsystem",
    "clock daemon",
    "security/authorization messages",
    "FTP daemon",
    "NTP subsystem",
    "log audit",
    "log alert",
    "clock daemon",
    *(f"local use {number} (local{number})" for number in range(8)),
)
_NAMES = ("_facility_", "_severity_", "_facilitylabel_", "_severitylabel_")
_MEANINGS = {
    f"{8 * facility + severity:0{width}}": (str(facility), str(severity), facility_label, severity_label)
    for facility, facility_label in enumerate(_FACILITIES)
    for severity, severity_label in enumerate(_SEVERITIES)
    for width in (1, 2, 3)
}


@extractor(
    Example(
        'e_syslog("message")',
        {"message": "<38>Mar  2 10:00:04 web1 sshd[812]: Connection closed"},
        {
            "message": "Connection closed",
            "priority": "38",
            "facility": "auth",
            "severity": "info",
            "time": "Mar  2 10:00:04",
            "host": "web1",
            "program": "sshd",
            "pid": "812",
        },
    )
)
def e_syslog(field: FieldText, prefix: Name = "", mode: Mode = "overwrite") -> Pairs | Missed:
    """Parse a syslog message of RFC 3164 or RFC 5424. Text that begins with neither a priority nor a time is a miss.

    | Field | Holds |
    |---|---|
    | `priority` | the number in `<38>` |
    | `facility` | `kern`, `user`, `mail`, `daemon`, `auth`, `cron`, `local0` and so on |
    | `severity` | `emerg`, `alert`, `crit`, `err`, `warning`, `notice`, `info` or `debug` |
    | `time` | the time as it was written; `source.time` or `dt_parsetimestamp` reads it |
    | `host`, `program`, `pid`, `msgid` | the rest of the header |
    | `structured_data` | JSON such as `{"origin":{"ip":"192.0.2.1"}}`, with a list for a repeated parameter |
    | `message` | the text after the header |

    A part that the message lacks, or gives as `-`, sets no field.
    """
    parts = parse_syslog(field)
    return Missed(field) if parts is None else zip([prefix + name for name in FIELDS], parts, strict=True)


@shortcut(e_syslog)
def _known_prefix(call: Call) -> plan.Step | None:
    match call.arguments["field"], call.constants("prefix", "mode"):
        case plan.Read(source), [prefix, mode]:
            names = [prefix + name for name in FIELDS]
            return plan.Capture(call.site, source, parse_syslog, names, mode, find_in_column=parse_syslog_column)
    return None


def _meaning(priority: str) -> Sequence[str] | None:
    return _MEANINGS.get(priority.strip("<> "))


def _check_rfc(rfc: object) -> object:
    if rfc not in ("SYSLOGRFC3164", "SYSLOGRFC5424"):
        raise ValueError(f"rfc must be 'SYSLOGRFC3164' or 'SYSLOGRFC5424', not {brief(rfc)}")
    return rfc


def _output_names(renames: object) -> list[str]:
    if not isinstance(renames, dict | None):
        raise ValueError(f"fields_info must be a dict, not {brief(renames)}")
    for name in renames or ():
        if name not in _NAMES:
            raise ValueError(f"there is no field {brief(name)} to rename{suggestion(str(name)[:100], _NAMES)}")
    return [to_name((renames or {}).get(name, name)) for name in _NAMES]


@extractor(
    Example(
        'e_syslogrfc("pri", "SYSLOGRFC5424", {"_facilitylabel_": "from"})',
        {"pri": "19"},
        {
            "pri": "19",
            "_facility_": "2",
            "_severity_": "3",
            "from": "mail system",
            "_severitylabel_": "Error: error conditions",
        },
    )
)
def e_syslogrfc(
    field: FieldText,
    rfc: Annotated[object, Prepare(_check_rfc)],
    fields_info: Annotated[Any, Prepare(_output_names)] = None,
    mode: Mode = "overwrite",
) -> Pairs | Missed:
    """Set `_facility_`, `_severity_`, `_facilitylabel_` and `_severitylabel_` from a syslog priority, 0 to 191.

    `rfc` is `"SYSLOGRFC3164"` or `"SYSLOGRFC5424"`. `fields_info` is a dict that gives those fields other names.
    """
    meaning = _meaning(field)
    return Missed(field) if meaning is None else zip(fields_info, meaning, strict=True)


@shortcut(e_syslogrfc)
def _known_names(call: Call) -> plan.Step | None:
    match call.arguments["field"], call.constants("rfc", "fields_info", "mode"):
        case plan.Read(source), [_, names, mode]:
            return plan.Capture(call.site, source, _meaning, names, mode)
    return None
