"""Rows of delimited text, and splitting one event into several."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, Any

from shardmill.core.events import Event
from shardmill.rules.functions.jmes_paths import compile_path
from shardmill.rules.ir import plan
from shardmill.rules.ir.calls import Call
from shardmill.rules.parameters import Derive, FieldText, Missed, Mode, Name, Names, NoElements, Pairs, Prepare, Text
from shardmill.rules.registry import Example, extractor, shortcut, splitter
from shardmill.rules.runtime import limits
from shardmill.rules.runtime.values import brief, parse_json, read_field, split_array, stored

RowReader = Callable[[str], list[str]]


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def _rows_reader(sep: str, quote: str, lstrip: object) -> Callable[[str], Iterator[list[str]]]:
    if len(sep) != 1 or len(quote) > 1 or sep == quote:
        raise ValueError(f"sep and quote must be two different characters, not {brief(sep)} and {brief(quote)}")
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_TEXT_LENGTH))
    dialect = csv.reader(
        [],
        delimiter=sep,
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        skipinitialspace=bool(lstrip),
    ).dialect

    def read(text: str) -> Iterator[list[str]]:
        return csv.reader((f"{line}\n" for line in _lines(text)) if "\n" in text or "\r" in text else [text], dialect)

    return read


def row_reader(sep: str, quote: str, lstrip: object = True) -> RowReader:
    """Return a function that reads the first row of some text."""
    read = _rows_reader(sep, quote, lstrip)
    sep_and_blank = f"{sep} "

    def read_row(text: str) -> list[str]:
        if (quote and quote in text) or "\n" in text or "\r" in text or sep_and_blank in text or text[:1] in " ":
            return next(read(text), [])
        return text.split(sep)

    return read_row


def _cell_reader(sep: str, quote: str, lstrip: object) -> RowReader:
    """Return a function that reads the cells of all the rows of some text."""
    if sep == "\n":  # The csv module does not accept a line break as its delimiter.
        return lambda text: [line.lstrip(" ") if lstrip else line for line in _lines(text) if line]
    read = _rows_reader(sep, quote, lstrip)
    return lambda text: [cell for row in read(text) for cell in row]


Cells = Callable[[str], Sequence[str | None] | None]


def _cells(names: Sequence[str], sep: str, quote: str, restrict: object) -> Cells:
    read, count = row_reader(sep, quote), len(names)

    def cells(text: str) -> Sequence[str | None] | None:
        row = read(text)
        if len(row) == count:
            return row
        return None if restrict else [*row, *[None] * count][:count]

    return cells


_Cells = Annotated[Cells, Derive(_cells)]


def _named(text: str, names: Sequence[str], cells: Cells) -> Pairs | Missed:
    row = cells(text)
    return Missed(text) if row is None else zip(names, row, strict=True)


@extractor(Example('e_csv("row", "a, b")', {"row": '1,"x,y"'}, {"row": '1,"x,y"', "a": "1", "b": "x,y"}))
def e_csv(
    field: FieldText,
    names: Names,
    sep: Text = ",",
    quote: Text = '"',
    restrict: object = False,
    mode: Mode = "fill-auto",
    *,
    cells: _Cells,
) -> Pairs | Missed:
    """Read a field as one CSV row and name its cells. With `restrict`, a row of another length is a miss."""
    return _named(field, names, cells)


@extractor(Example('e_psv("row", "a, b")', {"row": "1|2"}, {"row": "1|2", "a": "1", "b": "2"}))
def e_psv(
    field: FieldText,
    names: Names,
    sep: Text = "|",
    quote: Text = '"',
    restrict: object = False,
    mode: Mode = "fill-auto",
    *,
    cells: _Cells,
) -> Pairs | Missed:
    """Like `e_csv`, with `|` between the cells."""
    return _named(field, names, cells)


@extractor(Example('e_tsv("row", ["a", "b"])', {"row": "1\t2"}, {"row": "1\t2", "a": "1", "b": "2"}))
def e_tsv(
    field: FieldText,
    names: Names,
    sep: Text = "\t",
    quote: Text = '"',
    restrict: object = False,
    mode: Mode = "fill-auto",
    *,
    cells: _Cells,
) -> Pairs | Missed:
    """Like `e_csv`, with tabs between the cells."""
    return _named(field, names, cells)


@shortcut(e_csv, e_psv, e_tsv)
def _known_names(call: Call) -> plan.Step | None:
    match call.arguments["field"], call.constants("cells", "names", "mode"):
        case plan.Read(source), [cells, names, mode] if cells and names:
            return plan.Capture(call.site, source, cells, names, mode)
    return None


def compile_jmes(path: object) -> Callable[[Any], Any] | None:
    """Return the search function of a JMESPath expression, or None if there is none."""
    return compile_path(path) if path else None


def _elements(text: str, select: Callable[[Any], Any] | None, read: RowReader) -> Sequence[object] | None:
    """Return the elements to split into, or None for a miss."""
    value: object = text
    if select:
        try:
            document = parse_json(text)
        except ValueError:
            return None
        value = select(document)
    if isinstance(value, str) and value.lstrip().startswith("["):
        try:
            value = parse_json(value)
        except ValueError:
            return read(str(value))
    if isinstance(value, list):
        return value
    if isinstance(value, str):
        return read(value)
    return None if value is None else [value]


@splitter(Example('e_split("to")', {"to": "ann, bo"}, [{"to": "ann"}, {"to": "bo"}]))
def e_split(
    event: Event,
    field: Name,
    sep: Text = ",",
    quote: Text = '"',
    lstrip: object = True,
    jmes: Annotated[Callable[[Any], Any] | None, Prepare(compile_jmes)] = None,
    output: Name | None = None,
    *,
    read: Annotated[RowReader, Derive(_cell_reader)],
) -> Iterable[Event] | Missed | NoElements:
    """Make one event for each element of a JSON array, or for each cell of CSV text.

    Each element is stored in `output`, or else replaces the field. If there are no elements, the event continues
    unchanged, and counts as dropped if the rest of the script leaves it with only system fields.

    `jmes` first selects the array or text from JSON. Text that is not JSON is then a miss, and so is a selection that
    finds nothing.
    """
    text = read_field(event, field)
    if text is None:
        return [event]
    elements = _elements(text, jmes, read) if text else []
    if not elements:
        return Missed(text) if elements is None else NoElements()
    return ({**event, output or field: stored(element) or ""} for element in elements)


@shortcut(e_split)
def _constant_split(call: Call) -> plan.Step | None:
    if not (constants := call.constants("field", "jmes", "output", "read")):
        return None
    field, select, output, read = constants

    def split(text: str | None) -> Sequence[object] | Missed | NoElements | None:
        if text is None:
            return None
        if not select and (texts := split_array(text)):
            return texts
        if not (elements := _elements(text, select, read) if text else []):
            return Missed(text) if elements is None else NoElements()
        return [stored(element) or "" for element in elements]

    return plan.Split(plan.Apply(call.site, split, [plan.Read(field)]), output or field)
