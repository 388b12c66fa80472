"""Finds a CSV file's delimiter and header, which may stand below a title."""

import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

from shardmill.batch import Layout
from shardmill.formats.csv_rows import MAX_COLUMNS, CsvRows

DELIMITERS = "\t,;|"
_SAMPLED_ROWS = 50


class _Row(NamedTuple):
    end: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


def find_header(head: bytes, encoding: str, delimiter: str | None) -> Layout | None:
    """The layout of a file that begins with the whole lines in `head`, or None if they are all blank."""
    skipped = 0
    if declared := re.match(rb"sep=([ -~\t])\r?\n", head):  # Spreadsheets write this line.
        skipped, delimiter = declared.end(), delimiter or declared[1].decode()
    readings = [
        (*_choose_header(rows), candidate)
        for candidate in delimiter or DELIMITERS
        if (rows := _sample(head[skipped:], CsvRows(encoding, candidate)))
    ]
    if not readings:
        return None
    _, header, chosen = max(readings, key=lambda reading: reading[0])
    if not header.cells:
        raise ValueError(f"the header has a stray quote or carriage return, or is not {encoding} text")
    if len(header.cells) > MAX_COLUMNS:
        raise ValueError(f"the header has more than the limit of {MAX_COLUMNS:,} columns")
    padded = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
    cells = [cell.strip().strip('"') for cell in header.cells] if padded else header.cells
    return Layout(skipped + header.end, chosen, _column_names(cells), padded=padded)


def _sample(head: bytes, rows: CsvRows) -> list[_Row]:
    sample = []
    for offset, record in islice(rows.records(head), _SAMPLED_ROWS):
        try:
            cells = rows.parse(record)[0]
        except ValueError:
            cells = []
        sample.append(_Row(offset + len(record), cells))
    return sample


def _choose_header(rows: list[_Row]) -> tuple[tuple[float, bool, int], _Row]:
    """The likeliest header under one delimiter, and a score to compare delimiters by."""
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    place = next((index for index, row in enumerate(rows) if not row.cells or row.filled > max(1, width // 2)), 0)
    if place and (place == len(rows) - 1 or len(rows[place].cells) != width):
        place = 0  # No table follows, so what came before was no title.
    header, table = rows[place], rows[place:]
    agreeing = sum(len(row.cells) == len(header.cells) for row in table) / len(table)
    return (agreeing if len(header.cells) > 1 else 0, place == 0, len(header.cells)), header


def _column_names(cells: list[str]) -> tuple[str, ...]:
    names = [cell.strip() for cell in cells]
    while not names[-1]:
        names.pop()
    unique: dict[str, None] = {}
    for place, name in enumerate(names, 1):
        name = name or f"column_{place}"
        while name in unique:
            name = f"{name}_{place}"
        unique[name] = None
    return tuple(unique)
