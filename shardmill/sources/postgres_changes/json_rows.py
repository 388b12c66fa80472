"""Writes rows as JSON Lines, many at a time. A field's text is always what PostgreSQL would take as input for it.

The rows become one format string, with `%b` after each value, which is then filled with the JSON between the values.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import json

STAMP_FIELDS = ("__op__", "__lsn__", "__time__")
OWN_FIELDS = (*STAMP_FIELDS, "__table__", "__unchanged__")
LAST_PLACE = 10**10 - 1
NULL = b"\xff\xfeNULL"
"""Stands for NULL among unescaped values. It is not UTF-8."""
TYPE_IDS = {"bool": 16, "int8": 20, "int2": 21, "int4": 23, "oid": 26, "float4": 700, "float8": 701, "jsonb": 3802}
"""The types whose values are not always JSON strings."""

# Control characters in values have been escaped, so these can mark the values that are rewritten afterwards.
_BOOLEAN, _FLOAT, _DOCUMENT = b"\x01", b"\x02", b"\x03"
_AROUND = {
    TYPE_IDS["bool"]: (_BOOLEAN, b""),
    **{TYPE_IDS[name]: (b"", b"") for name in ("int2", "int4", "int8", "oid")},
    **{TYPE_IDS[name]: (_FLOAT, b"") for name in ("float4", "float8")},
    TYPE_IDS["jsonb"]: (_DOCUMENT, _DOCUMENT),
}
_NOT_FINITE = re.compile(_FLOAT + rb"(NaN|-?Infinity)")
_CONTROLS = bytes(range(1, 32))
_CONTROL = re.compile(rb"[\x01-\x1f]")
_RARE_CONTROLS = _CONTROLS.translate(None, b"\t\n")
_RARE_IN_COPY = re.compile(rb"\\[\\v]|[\x01-\x08\x0b-\x1f]")


class Column(NamedTuple):
    name: str
    type: int = 0
    """The id of its type, or of the type that its domain is based on."""


def lsn_format(lsn: int) -> bytes:
    """`__lsn__` for a position in the log, as a format for the place in that transaction. The fixed width makes text
    order equal numeric order.
    """
    return b"%020d%%010d" % lsn


class RowWriter:
    def __init__(self, columns: Sequence[Column], constants: Mapping[str, str]) -> None:
        """`constants` are further fields, which are the same in every row."""
        self._width, between, after = len(columns), [], b"{"
        for name, type in columns:
            opening, closing = _AROUND.get(type, (b'"', b'"'))
            between.append(b"%b%b:%b" % (after, json.encode(name), opening))
            after = closing + b","
        self._end = after + json.encode(constants)[1:] + b"\n"
        self._start = between[0] if between else b""
        self._between = (*between[1:], self._end + self._start)

    def of_values(self, values: Sequence[bytes]) -> bytes:
        """`values` has the rows one after another. PostgreSQL's text never holds a NUL, so that can separate them."""
        text = b"\0".join([*values, b""]).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
        if len(text.translate(None, _CONTROLS)) < len(text):
            text = _CONTROL.sub(_escape, text)
        text = text.replace(NULL, b"\\N") if NULL[0] in text else text
        return self._filled(text.replace(b"%", b"%%").replace(b"\0", b"%b"), len(values) // self._width)

    def of_copy(self, rows: bytes, count: int) -> bytes:
        """COPY's text format has JSON's escapes, except for quotes and some control characters."""
        text = rows.replace(b'"', b'\\"')
        if (b"\\" in rows and b"\\v" in rows) or len(rows.translate(None, _RARE_CONTROLS)) < len(rows):
            text = _RARE_IN_COPY.sub(_escape, text)
        return self._filled(text.replace(b"%", b"%%").replace(b"\n", b"\t").replace(b"\t", b"%b"), count)

    def _filled(self, template: bytes, count: int) -> bytes:
        """In `template`, values are escaped for JSON strings, and NULL is `\\N`."""
        lines = self._start + template % (*(self._between * count)[:-1], self._end)
        if _BOOLEAN in lines:
            lines = lines.replace(_BOOLEAN + b"t", b"true").replace(_BOOLEAN + b"f", b"false").replace(_BOOLEAN, b"")
        if _FLOAT in lines:
            lines = _NOT_FINITE.sub(rb'"\1"', lines).replace(_FLOAT, b"")
        if _DOCUMENT in lines:
            parts = lines.split(_DOCUMENT)
            parts[1::2] = map(_document, parts[1::2])
            lines = b"".join(parts)
        for null in (b':"\\N"', b":\\N"):
            lines = b":null".join(lines.split(null)) if b"\\" in lines else lines
        return lines


def _document(escaped: bytes) -> bytes:
    """Objects and arrays are embedded. Other values stay text, so that JSON's null differs from NULL."""
    if escaped.startswith((b"{", b"[")):
        return escaped.replace(b'\\"', b'"').replace(b"\\\\", b"\\")
    return b'"%b"' % escaped


def _escape(found: re.Match[bytes]) -> bytes:
    return {b"\\\\": b"\\\\", b"\\v": b"\\u000b"}.get(found[0]) or b"\\u%04x" % found[0][0]
