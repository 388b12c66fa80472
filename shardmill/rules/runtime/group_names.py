"""Lets a group of a regular expression stand for a field whose name is not an identifier, such as `client.ip`.

Each character that a group's name cannot hold is written as its code point, as XML names do: `client_x002e_ip`.
"""

import re

_NOT_ALLOWED = re.compile(r"^[0-9]|[^0-9A-Za-z_]")
_ENCODED = re.compile(r"_x([0-9a-f]{4,5})_")


def group_name(field: str) -> str:
    return field if field.isidentifier() else _NOT_ALLOWED.sub(lambda found: f"_x{ord(found[0]):04x}_", field)


def field_name(group: str) -> str:
    return _ENCODED.sub(lambda found: chr(int(found[1], 16)), group)
