"""Tells from a file's first bytes whether it is a container log, JSON documents or Parquet."""

import codecs
import re
from contextlib import suppress

from shardmill.formats.container_lines import parse_line
from shardmill.formats.cutting import in_memory
from shardmill.formats.json_scanner import JsonScanner
from shardmill.formats.signatures import PARQUET

_OBJECTS_IN_ARRAY = re.compile(rb'\[\s*\{\s*"')
_INDENTED_OBJECT = re.compile(rb'\{[ \t\r]*\n\s*"')
_PLAIN_KEY = re.compile(rb'"([^"\\.]+)"')
_USUAL_RECORD_KEYS = {"records", "logevents", "events", "items", "entries", "logs", "data", "results", "value"}


def detect_format(head: bytes) -> dict[str, str] | None:
    """Return the source settings that read such a file, or None for any other, such as JSON Lines."""
    if head.startswith(PARQUET):
        return {"format": "parquet"}
    head = head.removeprefix(codecs.BOM_UTF8).lstrip()
    first_line, _, rest = head.partition(b"\n")
    if parse_line(first_line) and (not head.startswith(b"{") or head.startswith(b'{"log":')):
        return {"format": "container"}
    is_indented = _INDENTED_OBJECT.match(head)
    if head.startswith(b"{") and (is_indented or not rest.strip()) and (key := key_of_records(head)):
        return {"format": "json", "records": key}
    return {"format": "json"} if is_indented or _OBJECTS_IN_ARRAY.match(head) else None


def key_of_records(head: bytes) -> str | None:
    """The first member that is an array of objects, if it has a usual name for that or nothing else is beside it."""
    scanner, is_first = JsonScanner(in_memory(head), 1), True
    with suppress(ValueError):
        while True:
            key = _PLAIN_KEY.fullmatch(scanner.take_key())
            name = key and scanner.peek() and _OBJECTS_IN_ARRAY.match(head, scanner.offset) and key[1].decode()
            if name and (name.lower() in _USUAL_RECORD_KEYS or (is_first and _is_last_value(scanner))):
                return name
            if not (name and is_first):
                scanner.skip_value()
            scanner.take(b",")
            is_first = False
    return None


def _is_last_value(scanner: JsonScanner) -> bool:
    """Move past a value. One that goes on beyond the head counts as the last."""
    with suppress(ValueError):
        scanner.skip_value()
        return scanner.peek() != b","
    return True
