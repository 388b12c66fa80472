"""Writes rows as JSON, a column at a time. A field's text is always what PostgreSQL would take as input for it."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec import json

OWN_FIELDS = ("__op__", "__table__", "__lsn__", "__time__", "__unchanged__")
LSN_FORMAT = b"%020d%010d"
"""A position in the log and a place in that transaction. The fixed width makes text order equal numeric order."""
LAST_PLACE = 10**10 - 1
NULL = b"\xff\xfeNULL"
"""Stands for NULL among unescaped values. It is not UTF-8."""
_ESCAPED_NULL = b"\\N"
_CONTROLS = bytes(range(1, 32))
_CONTROL = re.compile(rb"[\x01-\x1f]")
_RARE_CONTROLS = _CONTROLS.translate(None, b"\t\n")
_RARE_IN_COPY = re.compile(rb"\\[\\v]|[\x01-\x08\x0b-\x1f]")

Cells = list[bytes]
"""Values that are escaped for a JSON string, with `\\N` for NULL."""


class Column(NamedTuple):
    name: str
    type: int
    """The id of its type, or of the type that its domain is based on."""


def _replacing(special: dict[bytes, bytes]) -> Callable[[Cells], Iterable[bytes]]:
    special = special | {_ESCAPED_NULL: b"null"}
    return lambda cells: map(special.get, cells, cells)


def _integers(cells: Cells) -> Iterable[bytes]:
    return _replacing({})(cells) if _ESCAPED_NULL in cells else cells


def _documents(cells: Cells) -> Iterable[bytes]:
    """Objects and arrays are embedded. Other values stay text, so that JSON's null differs from NULL."""
    for cell in cells:
        yield cell.replace(b'\\"', b'"').replace(b"\\\\", b"\\") if cell.startswith((b"{", b"[")) else b'"%b"' % cell


_floats = _replacing({word: b'"%b"' % word for word in (b"NaN", b"Infinity", b"-Infinity")})
TYPE_IDS = {"bool": 16, "int8": 20, "int2": 21, "int4": 23, "oid": 26, "float4": 700, "float8": 701, "jsonb": 3802}
"""The types whose values are not always JSON strings."""
_WRITERS: dict[int, Callable[[Cells], Iterable[bytes]]] = {
    TYPE_IDS["bool"]: _replacing({b"t": b"true", b"f": b"false"}),
    **{TYPE_IDS[name]: _integers for name in ("int2", "int4", "int8", "oid")},
    **{TYPE_IDS[name]: _floats for name in ("float4", "float8")},
    TYPE_IDS["jsonb"]: _documents,
}


def cells_of_values(values: Sequence[bytes]) -> Cells:
    """Escape all values at once. PostgreSQL's text never holds a NUL, so that can separate them."""
    text = b"\0".join(values).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
    if len(text.translate(None, _CONTROLS)) < len(text):
        text = _CONTROL.sub(_escape, text)
    return text.replace(NULL, _ESCAPED_NULL).split(b"\0") if values else []


def cells_of_copy(rows: bytes) -> Cells:
    """COPY's text format has JSON's escapes, except for quotes and some control characters."""
    text = rows.replace(b'"', b'\\"')
    if (b"\\" in rows and b"\\v" in rows) or len(rows.translate(None, _RARE_CONTROLS)) < len(rows):
        text = _RARE_IN_COPY.sub(_escape, text)
    return text.replace(b"\n", b"\t").split(b"\t")[:-1]


def _escape(found: re.Match[bytes]) -> bytes:
    return {b"\\\\": b"\\\\", b"\\v": b"\\u000b"}.get(found[0]) or b"\\u%04x" % found[0][0]


class RowWriter:
    def __init__(self, table: str, columns: Sequence[Column], unchanged: Sequence[str] = ()) -> None:
        self._writers = [_WRITERS.get(column.type) for column in columns]
        fields = [_constant(name) + (b":%b," if type in _WRITERS else b':"%b",') for name, type in columns]
        if unchanged:
            fields.append(b'"__unchanged__":%b,' % _constant(",".join(unchanged)))
        self._template = b'{%b"__table__":%b,%%b}' % (b"".join(fields), _constant(table))

    def lines(self, cells: Cells, stamps: Sequence[bytes]) -> list[bytes]:
        """`cells` has the rows one after another, and `stamps` has one `STAMP` for each row."""
        width = len(self._writers)
        columns = (write(cells[at::width]) if write else cells[at::width] for at, write in enumerate(self._writers))
        lines = list(map(self._template.__mod__, zip(*columns, stamps, strict=True)))
        if _ESCAPED_NULL in cells:
            return b"\n".join(lines).replace(b':"\\N"', b":null").split(b"\n")
        return lines


STAMP = b'"__op__":"%b","__lsn__":"' + LSN_FORMAT + b'","__time__":"%d"'


def _constant(text: str) -> bytes:
    return json.encode(text).replace(b"%", b"%%")
