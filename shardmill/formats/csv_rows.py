"""CSV, in which a quoted cell may hold line breaks. A row with broken quoting is one line, and fails alone."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count, repeat
from operator import not_

import pcre2

from shardmill.formats.lines import Columns, Decoded, Text

# The csv module's limit on a cell is lifted, because records have a size limit of their own.
csv.field_size_limit(2**31 - 1)
MAX_COLUMNS = 16_384
"""As many columns as a spreadsheet can have."""
_LONG_ROW = 1 << 20
"""The cells of a row longer than this are counted before they are parsed, since millions of them would
exhaust memory.
"""
_PEEK_BYTES = 2048
_CELL_END, _ROW_END = "\0", "\1"
_QUOTE_OR_BARE_RETURN = pcre2.compile(rb'"|\r(?!\n)')


def _has_no_blank(cells: Sequence[str]) -> bool:
    return all(map(str.strip, cells))


def column_names(header: Sequence[str]) -> tuple[str, ...]:
    """A name for each cell of a header, apart from empty ones at its end. No two are the same."""
    names = [cell.strip() for cell in header]
    # When exports are concatenated, a later header may begin with a byte-order mark. The mark has kept the parser from
    # seeing the first cell's quotes.
    if names[0].startswith("\ufeff"):
        names[0] = names[0][1:].strip().strip('"')
    if len(header) > 1 and all(cell.startswith(" ") for cell in header[1:]):
        names = [name.strip('"') for name in names]
    while names and not names[-1]:
        names.pop()
    unique: dict[str, None] = {}
    for place, name in enumerate(names, 1):
        name = name or f"column_{place}"
        while name in unique:
            name = f"{name}_{place}"
        unique[name] = None
    return tuple(unique)


def _written_names(columns: Sequence[str]) -> list[str]:
    """A few names that stand in the header as they are, by which to look for a copy of it. The longest comes first.

    With a single column there are none, since a value may well equal its column's name.
    """
    names = []
    for place, name in enumerate(columns, 1):
        base = name.removesuffix(f"_{place}")
        if len(columns) > 1 and '"' not in name and (base == name or (base != "column" and base not in columns)):
            names.append(name)
    return sorted(names, key=len, reverse=True)[:4]


def _a_few(pattern: str) -> str:
    """Repeat a pattern up to 1,000 times. The bound limits memory, as `re` keeps a stack frame for each repetition."""
    return rf"(?>(?:{pattern}){{0,1000}})"


def _any_number_of(pattern: str) -> str:
    """Repeat a pattern any number of times in bounded memory. It is slower than `_a_few`."""
    return rf"(?>(?:(?>(?:{pattern}){{1,1000}}))*)"


class CsvRows(Text):
    """Blank rows are not records. Nor are copies of the header, which occur where exports have been concatenated."""

    needs_record_start = True

    def __init__(self, encoding: str, delimiter: str, columns: Sequence[str] = (), *, padded: bool = False) -> None:
        super().__init__(encoding)
        self._delimiter, self._columns, self._padded = delimiter, tuple(columns), padded
        self._written_names = _written_names(columns)
        separator = re.escape(delimiter)
        quote = ' *+"' if padded else '"'
        opened, usual = (rf'{quote}[^"]*+' + repeats('""[^"]*+') for repeats in (_any_number_of, _a_few))
        cell, usual_cell = (rf'(?>{each}"|(?!{quote})[^{separator}\n]*+)' for each in (opened, usual))
        cells, usual_row = _any_number_of(cell + separator), _a_few(usual_cell + separator) + usual_cell
        unfinished = rf'{cells}(?:{opened}(?:"\r?)?|(?!{quote})[^\n]*+)\Z'
        row = rf'(?>[^"\n]*+\n|{usual_row}\r?\n|{cells}{cell}\r?\n|(?!{unfinished})[^\n]*+\n)'
        self._row = re.compile(row.encode())
        self._rows = re.compile(rf"{row}{{1,1000}}".encode())  # The bound keeps the matcher's stack small.
        self._row_of_finished_data = re.compile(rf"{cells}{cell}\r?(?:\n|\Z)|[^\n]*+\n?".encode())
        self._too_wide = re.compile(rf"(?:{cell}{separator}){{{MAX_COLUMNS}}}".encode())
        plain_cell = rf'(?>{usual}"|(?!{quote})[^{separator}\r\n]*+)'
        complete_row = rf"(?:{plain_cell}{separator}){{{max(0, len(columns) - 1)}}}{plain_cell}{separator}*+\r?\n"
        self._complete_row = re.compile(complete_row.encode())
        doubled_quotes = _a_few(r'""[^"\n]*+')
        # Finds a line that certainly begins a row. If the line began inside a quoted cell, its first undoubled quote
        # would close that cell and be followed by a delimiter or a line ending. Here it is followed by something else.
        self._break_before_row = re.compile(rf'\n(?=[^"\n]*+{doubled_quotes}"[^"{separator}\r\n])'.encode())

    def first_boundary(self, data: bytes) -> int:
        found = self._row.match(data)
        return found.end() if found else 0

    def last_boundary(self, data: bytes) -> int:
        if (last_quote := data.rfind(b'"')) < 0:
            return super().last_boundary(data)
        certain = self._break_before_row.search(data, max(0, last_quote - _PEEK_BYTES))
        offset = certain.end() if certain else 0
        while found := self._rows.match(data, offset):
            offset = found.end()
        return offset

    def decode(self, data: bytes) -> Decoded:
        if len(data) > _LONG_ROW and data.count(b'"') + data.count(self._delimiter.encode()) > MAX_COLUMNS:
            return self._decode_by_row(data)
        return self._decode_at_once(data.decode(self.encoding)) or self._decode_by_row(data)

    def _decode_at_once(self, text: str) -> Columns | None:
        """Decode all rows with a few string operations. Return None unless every row has all its cells, none is blank
        or a header, and all quotes are well placed.
        """
        if self._padded or _CELL_END in text or _ROW_END in text:
            return None
        parts = text.split('"')
        # In `outside`, each quoted cell is reduced to one quote, plus one for each doubled quote inside it.
        outside = '"'.join(parts[::2])
        if "\r" in outside:
            outside = outside.replace("\r\n", "\n")
        if len(parts) % 2 == 0 or "\r" in outside or not outside.endswith("\n"):
            return None
        rows, step = outside.count("\n"), len(self._columns) + 1
        marked = outside.replace(self._delimiter, _CELL_END).replace("\n", f"{_CELL_END}{_ROW_END}{_CELL_END}")
        if quoted := len(parts) // 2 - (doubled := parts[2::2].count("")):
            if not marked.count(f'{_CELL_END}"') + marked.startswith('"') == marked.count(f'"{_CELL_END}') == quoted:
                return None
            parts[::2] = marked.split('"')
            if doubled:
                parts[2::2] = [between or '"' for between in parts[2::2]]
            marked = "".join(parts)
        if len(cells := marked.split(_CELL_END)) != rows * step + 1:
            return None
        cells.pop()
        *columns, ends = (cells[place::step] for place in range(step))
        if ends.count(_ROW_END) == rows and any(map(_has_no_blank, columns)):
            decoded: Columns = dict(zip(self._columns, columns, strict=True))
            return None if self._holds_header(decoded) else decoded
        return None

    def _may_hold_header(self, text: str) -> bool:
        return bool(self._written_names) and all(name in text for name in self._written_names)

    def _holds_header(self, decoded: Columns) -> bool:
        if not self._written_names or not all(name in "".join(decoded[name]) for name in self._written_names):
            return False
        name = self._written_names[0]
        # Values often contain their column's name, as `user17` does, but seldom end with it.
        if not re.search(rf'{re.escape(name)}[\s"]*+(?:\0|\Z)', _CELL_END.join(decoded[name])):
            return False
        return any(
            name in cell and self._is_header(row) for cell, *row in zip(decoded[name], *decoded.values(), strict=True)
        )

    def _is_header(self, row: Sequence[str]) -> bool:
        return column_names(row) == self._columns

    def _decode_by_row(self, data: bytes) -> Columns:
        width = len(self._columns)
        rows = [row if len(row) == width else self._without_spare_cells(row) for row in self._parsed(data)]
        cells = list(zip(*rows, strict=True)) or [()] * width
        return dict(zip(self._columns, cells, strict=True))

    def parse(self, data: bytes) -> list[list[str]]:
        """The cells of the rows that are neither empty nor the header."""
        return list(self._parsed(data))

    def _parsed(self, data: bytes) -> Iterator[list[str]]:
        """Rows come one at a time, so that a slice with a bad row is given up at that row."""
        lines: Iterable[str]
        if len(data) <= _LONG_ROW:
            # StringIO is quicker, but it takes four bytes for each character, so long rows are decoded line by line.
            lines = io.StringIO(data.decode(self.encoding), newline="\n")
        elif any(len(row) > _LONG_ROW and self._too_wide.match(row) for row in self._split(data)):
            raise ValueError(f"the row has more than the limit of {MAX_COLUMNS:,} cells")
        else:
            lines = (line.decode(self.encoding) for line in io.BytesIO(data))
        name = self._written_names[0] if self._written_names else None
        place = 0 if name is None else self._columns.index(name)
        try:
            for row in csv.reader(lines, delimiter=self._delimiter, skipinitialspace=self._padded, strict=True):
                is_header = name is not None and len(row) > place and name in row[place] and self._is_header(row)
                if not is_header and any(map(str.strip, row)):
                    yield row
        except csv.Error as error:
            problem = "a carriage return outside quotes" if "new-line" in str(error) else "a stray or unclosed quote"
            raise ValueError(f"the row has {problem}") from None

    def _without_spare_cells(self, row: list[str]) -> list[str]:
        width = len(self._columns)
        if len(row) < width or any(row[width:]):
            raise ValueError(f"the row has {len(row)} cells, but the header has {width}")
        return row[:width]

    def _split(self, data: bytes) -> list[bytes]:
        return self._row_of_finished_data.findall(data) if b'"' in data else super()._split(data)

    def _doubtful(self, parts: list[bytes]) -> Iterable[int]:
        if _QUOTE_OR_BARE_RETURN.search(b"".join(parts)):
            yield from compress(count(), map(not_, map(self._complete_row.fullmatch, parts)))
        else:
            delimiters = map(bytes.count, parts, repeat(self._delimiter.encode()))
            yield from compress(count(), map((len(self._columns) - 1).__ne__, delimiters))
        yield from super()._doubtful(parts)

    def _is_blank(self, record: str) -> bool:
        if record.replace('"', "").replace(self._delimiter, "").strip() and not self._may_hold_header(record):
            return False
        try:
            return not self.parse(record.encode(self.encoding))
        except ValueError:
            return False
