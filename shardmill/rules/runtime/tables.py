"""Look-up tables: compact storage, indexes, and reading them from CSV text."""

import csv
import re
from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import accumulate, islice
from typing import TypeAlias

import msgspec

from shardmill.core.cpu_budget import off_budget
from shardmill.errors import suggestion
from shardmill.rules.runtime.values import brief, stored, to_json, to_name

MAX_TABLE_ROWS = 2_000_000
MAX_TABLE_SIZE = 128 * 1024 * 1024
"""Characters in all cells, plus four for each cell."""
_MOST_ROWS_IN_A_DICT = 500_000
"""A dict is the fastest index, but for more rows than this it takes too much memory."""
_ROWS_AT_ONCE = 1000
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")

Finder: TypeAlias = Callable[[Sequence[str]], int | None]
"""Takes one value for each key column, and returns the number of the first row that matches."""


class Column(msgspec.Struct, frozen=True):
    """A column's cells as one string and their offsets. That takes far less memory than a string for each cell."""

    text: str
    bounds: "array[int]"

    def __getitem__(self, row: int) -> str:
        return self.text[self.bounds[row] : self.bounds[row + 1]]

    def __iter__(self) -> Iterator[str]:
        return map(self.text.__getitem__, map(slice, self.bounds, islice(self.bounds, 1, None)))


@dataclass(eq=False, repr=False)
class Table:
    columns: dict[str, Column]
    ignores_case: bool = True
    _finders: dict[tuple[str, ...], Finder] = field(default_factory=dict)

    @classmethod
    def from_rows(cls, names: Sequence[str], rows: Iterable[Sequence[str]], ignores_case: bool = True) -> "Table":
        """Build a table of rows that each have one cell for each name. Of two columns with one name, the last stays."""
        texts: list[list[str]] = [[] for _ in names]
        bounds = [array("I", [0]) for _ in names]
        remaining, count = iter(rows), 0
        while chunk := list(islice(remaining, _ROWS_AT_ONCE)):
            for parts, ends, cells in zip(texts, bounds, zip(*chunk, strict=True), strict=True):
                parts.append("".join(cells))
                ends.extend(accumulate(map(len, cells), initial=ends.pop()))
            count += len(chunk)
            if count > MAX_TABLE_ROWS:
                raise ValueError(f"the table has more than the limit of {MAX_TABLE_ROWS:,} rows")
            if sum(ends[-1] + 4 * count for ends in bounds) > MAX_TABLE_SIZE:
                raise ValueError(f"the table is larger than the limit of {MAX_TABLE_SIZE // 2**20} MiB")
        columns = map(Column, map("".join, texts), bounds)
        return cls(dict(zip(names, columns, strict=True)), ignores_case)

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(
            [(name, column.text, memoryview(column.bounds).cast("B")) for name, column in self.columns.items()]
        )

    @classmethod
    def decode(cls, data: bytes, ignores_case: bool) -> "Table":
        parts = msgspec.msgpack.decode(data, type=list[tuple[str, str, bytes]])
        return cls({name: Column(text, array("I", bounds)) for name, text, bounds in parts}, ignores_case)

    def __repr__(self) -> str:
        return f"<a table of {', '.join(self.columns)}>"

    def __str__(self) -> str:
        """What `e_set` stores: a JSON array with an object for each row."""
        return to_json([dict(zip(self.columns, row, strict=True)) for row in zip(*self.columns.values(), strict=True)])

    def column(self, name: str) -> Column:
        if name not in self.columns:
            raise no_such_column(name, list(self.columns))
        return self.columns[name]

    def finder(self, names: tuple[str, ...]) -> Finder:
        if names not in self._finders:
            columns = [self.column(name) for name in names]
            with off_budget() if _is_large(columns[0]) else nullcontext():
                self._finders[names] = _index(columns, self.ignores_case)
        return self._finders[names]


def no_such_column(name: str, known: Sequence[str]) -> ValueError:
    hint = suggestion(name[:100], known) or f"; its columns are {brief(', '.join(known))}"
    return ValueError(f"the table has no column {brief(name)}{hint}")


class _CompactIndex:
    """A hash table from keys to rows that stores only row numbers. It takes up to 16 bytes a row, and a dict 130."""

    def __init__(self, rows: int, key_of: Callable[[int], Hashable]) -> None:
        self._slots, self._key_of = array("i", [-1]) * (1 << (2 * rows).bit_length()), key_of

    def _place(self, key: Hashable) -> int:
        slots, mask = self._slots, len(self._slots) - 1
        place = hash(key) & mask
        while slots[place] >= 0 and self._key_of(slots[place]) != key:
            place = (place + 1) & mask
        return place

    def setdefault(self, key: Hashable, row: int) -> None:
        if self._slots[place := self._place(key)] < 0:
            self._slots[place] = row

    def get(self, key: Hashable, default: int | None = None) -> int | None:
        row = self._slots[self._place(key)]
        return default if row < 0 else row


def _is_large(column: Column) -> bool:
    return len(column.bounds) - 1 > _MOST_ROWS_IN_A_DICT


def _empty_index(column: Column, key_of: Callable[[int], Hashable]) -> dict[Hashable, int] | _CompactIndex:
    return _CompactIndex(len(column.bounds), key_of) if _is_large(column) else {}


def _index(columns: Sequence[Column], ignores_case: bool) -> Finder:
    fold, first = str.lower if ignores_case else str, columns[0]
    if len(columns) == 1:
        first_rows = _empty_index(first, lambda row: fold(first[row]))
        star = None
        for row, key in enumerate(map(fold, first)):
            if key == "*":
                star = row
                break  # `*` matches any value, so no later row can be the first to match.
            first_rows.setdefault(key, row)
        return lambda values: first_rows.get(fold(values[0]), star)

    rows = _empty_index(first, lambda row: tuple(fold(column[row]) for column in columns))
    starred: set[tuple[int, ...]] = set()
    for row, cells in enumerate(zip(*(map(fold, column) for column in columns), strict=True)):
        starred.add(tuple(place for place, cell in enumerate(cells) if cell == "*") if "*" in cells else ())
        rows.setdefault(cells, row)

    def find(values: Sequence[str]) -> int | None:
        """A `*` cell matches any value, so look the key up once for each set of columns in which some row has `*`."""
        folded, earliest = list(map(fold, values)), None
        for places in starred:
            cells = folded.copy()
            for place in places:
                cells[place] = "*"
            row = rows.get(tuple(cells))
            if row is not None and (earliest is None or row < earliest):
                earliest = row
        return earliest

    return find


def to_table(value: object) -> Table:
    """Take a table, or a list of dicts such as a JSON array of objects."""
    if isinstance(value, Table):
        return value
    if not (isinstance(value, list) and value and all(isinstance(row, dict) for row in value)):
        raise ValueError(f"{brief(value)} is not a table; make one with tab_parse_csv, res_file or res_rds_mysql")
    keys = list(dict.fromkeys(key for row in value for key in row))
    return Table.from_rows(list(map(to_name, keys)), ([stored(row.get(key)) or "" for key in keys] for row in value))


def to_renamings(value: object) -> tuple[tuple[str, str], ...]:
    """Read a name, or a list of names and (name, other name), as pairs."""
    pairs = []
    for item in value if isinstance(value, (list, tuple)) else [value]:
        pair = item if isinstance(item, (list, tuple)) else (item, item)
        if len(pair) != 2:
            raise ValueError(f"{brief(item)} is neither a name nor a pair of names")
        pairs.append((to_name(pair[0]), to_name(pair[1])))
    if not pairs:
        raise ValueError("a list of names is empty")
    return tuple(pairs)


def csv_rows(text: str, sep: str, quote: str = '"', lstrip: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows that are not empty, each with the line that it begins on."""
    if len(sep) != 1 or len(quote) > 1 or sep == quote:
        raise ValueError(f"sep and quote must be two different characters, not {brief(sep)} and {brief(quote)}")
    has_ended, line = False, 1

    def lines() -> Iterator[str]:
        nonlocal has_ended
        yield from map(re.Match.group, _LINE.finditer(text))  # StringIO would copy it, at four bytes a character.
        has_ended = True

    csv.field_size_limit(max(csv.field_size_limit(), MAX_TABLE_SIZE))
    reader = csv.reader(
        lines(),
        delimiter=sep,
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        skipinitialspace=lstrip,
    )
    for cells in reader:
        if has_ended:  # Only an open quote makes the reader ask for more lines than there are before it gives a row.
            raise ValueError(f"a quote in the row on line {line} is never closed")
        if any(map(str.strip, cells)):
            yield line, cells
        line = reader.line_num + 1
