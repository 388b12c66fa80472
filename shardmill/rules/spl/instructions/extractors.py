"""The instructions that parse a field's text into several fields or events."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from shardmill.core.json_paths import JsonPath, parse_path
from shardmill.rules.functions.regexes import capture
from shardmill.rules.ir import plan
from shardmill.rules.ir.plan import Constant
from shardmill.rules.ir.syntaxes import JsonSyntax
from shardmill.rules.parameters import Missed
from shardmill.rules.runtime.displacement import Members
from shardmill.rules.runtime.run import DATA_ERRORS
from shardmill.rules.runtime.values import brief
from shardmill.rules.spl import effects, json_text
from shardmill.rules.spl.instructions import InstructionCall, errors_at, instruction, note_capture, note_extraction
from shardmill.rules.spl.nulls import call
from shardmill.rules.spl.re2 import compile_re2
from shardmill.rules.spl.sql_types import JSON
from shardmill.rules.spl.stages import ROUTE, TIME_FIELDS, Expansion, Pipeline
from shardmill.rules.spl.tokens import ScriptError


def _names(use: InstructionCall) -> list[str | None]:
    use.tokens.expect("as")
    return [token.text for token in use.tokens.listed(use.tokens.name)]


def _writable(pipeline: Pipeline, names: Sequence[str | None]) -> list[str | None]:
    if ROUTE in names:
        pipeline.forget(ROUTE)
    protected = pipeline.protected
    return [None if name in protected else name for name in names]


@instruction(
    "parse-regexp [-mode='m'] f, 're' as a, ...",
    r"* | parse-regexp s, '(\d+) ms' as took",
    {"s": "in 12 ms"},
    {"s": "in 12 ms", "took": "12"},
)
def parse_regexp(use: InstructionCall, pipeline: Pipeline) -> None:
    """Name the groups of the first match anywhere in a field. Without `as`, the named groups become fields."""
    source, mode = use.tokens.name().text, use.mode
    use.tokens.expect(",")
    with errors_at(use.tokens.string()) as text:
        pattern, numbers, *_ = compile_re2(text)
        by_number = {number - 1: name for name, number in numbers.items()}
        is_named = numbers and use.tokens.peek().key != "as"
        names = list(map(by_number.get, range(pattern.groups))) if is_named else _names(use)
        if len(names) > pattern.groups:
            raise ValueError(f"there are more names ({len(names)}) than the pattern has groups ({pattern.groups})")
    names = _writable(pipeline, names + [None] * (pattern.groups - len(names)))
    if source not in pipeline.protected:
        plain = plan.Capture(use.site, source, pattern.search, names, mode, range(1, len(names) + 1))
        pipeline.stages.append(capture(use.site, source, pattern, names, mode) if pipeline.shortcuts else plain)
        note_capture(
            use,
            pipeline,
            source,
            lambda it: (found := pattern.search(it)) and found.groups(),
            names,
            effects.Groups(text),
        )


def _row_reader(delimiter: str, quote: str) -> Callable[[str], list[str]]:
    """The `csv` module does not fit: it ends a record at a line break, and its delimiter is a single character."""
    if not quote or len(delimiter) > 1:
        return lambda text: text.split(delimiter)
    mark, stop = re.escape(quote), re.escape(delimiter)
    cells = re.compile(f"(?:{mark}((?>[^{mark}]*(?:{mark}{mark}[^{mark}]*)*)){mark})?([^{stop}]*){stop}").findall

    def read(text: str) -> list[str]:
        if quote not in text:
            return text.split(delimiter)
        return [quoted.replace(quote * 2, quote) + bare for quoted, bare in cells(text + delimiter)]

    return read


@instruction(
    "parse-csv [-delim='s'] [-quote='c'] [-strict] [-mode='m'] f as a, ...",
    "* | parse-csv -delim=';' row as a, b",
    {"row": "1;2"},
    {"row": "1;2", "a": "1", "b": "2"},
)
def parse_csv(use: InstructionCall, pipeline: Pipeline) -> None:
    r"""Name the cells of one record. Extra cells are dropped and extra names get `''`; with `-strict` either is a miss.

    `-delim` is one to three ASCII characters, by default a comma. `-quote` is off by default, and counts only with a
    delimiter of one character. Both take the escapes `\t`, `\11` and `\x09`.
    """
    delimiter, quote = use.unescaped("delim", ","), use.unescaped("quote")
    if not (1 <= len(delimiter) <= 3 and delimiter.isascii()):
        raise ScriptError(use.options["delim"], f"-delim must be 1 to 3 ASCII characters, not {brief(delimiter)}")
    if len(quote) > 1 or quote == delimiter:
        raise ScriptError(use.options["quote"], f"-quote must be one character, and not the delimiter: {brief(quote)}")
    source, mode = use.tokens.name().text, use.mode
    names = _writable(pipeline, _names(use))
    read, count, is_strict = _row_reader(delimiter, quote), len(names), "strict" in use.options

    def cells(text: str) -> list[str] | None:
        row = read(text)
        return row if len(row) == count else None if is_strict else (row + [""] * count)[:count]

    def cells_in_column(texts: Sequence[str]) -> Sequence[list[str] | None]:
        rows = list(map(read, texts)) if quote else [text.split(delimiter) for text in texts]
        if set(map(len, rows)) == {count}:
            return rows
        return [row if len(row) == count else cells(text) for text, row in zip(texts, rows, strict=True)]

    if source not in pipeline.protected:
        pipeline.stages.append(plan.Capture(use.site, source, cells, names, mode, find_in_column=cells_in_column))
        note_capture(use, pipeline, source, cells, names, effects.Cells(delimiter, quote, is_strict))


def _path(use: InstructionCall) -> JsonPath:
    if not use.text("path"):
        return ()
    with errors_at(use.options["path"]) as text:
        return parse_path(text)


@instruction(
    "parse-json [-path='$.p'] [-prefix='s'] [-mode='m'] f",
    "* | parse-json j | project-away j",
    {"j": '{"a": 1.10, "b": [1, 2]}'},
    {"a": "1.10", "b": "[1,2]"},
)
def parse_json(use: InstructionCall, pipeline: Pipeline) -> None:
    """Make a field of each key of a JSON object, or of the object at `-path`. Any other text is a miss.

    Strings lose their quotes, null sets nothing, and other values become compact JSON. The fields come in the order
    that the DSL's `e_json` gives.
    """
    path, prefix, protected = _path(use), use.text("prefix"), pipeline.protected
    source = use.tokens.name().text

    def members(level: Mapping[str, Any], convert: Callable[[Any], object] = lambda value: value) -> Members:
        return Members(source, [(prefix + key, convert(level[key])) for key in level if prefix + key not in protected])

    def extract(text: str) -> Members | Missed:
        with suppress(*DATA_ERRORS):
            document = json_text.find(text, path) if path else text
            if document is not None and isinstance(level := json_text.level_of(document), dict):
                return members(level, json_text.field_text)
        return Missed(text)

    if source not in protected:
        syntax = JsonSyntax(members, [dict], 1, False, json_text.field_text)
        pairs = plan.Apply(use.site, extract, [plan.Given("subject")])
        is_learned = pipeline.shortcuts and not path
        pipeline.stages.append(
            plan.Extract(pairs, Constant(use.mode), plan.Read(source), syntax if is_learned else None)
        )
        note_extraction(use, pipeline, source, extract, effects.JsonMembers(path))
        pipeline.forget(ROUTE)


def _pieces(text: str, path: JsonPath, limit: int | None = None) -> list[str | None]:
    document = json_text.find(text, path)
    if document is None:
        raise ValueError(f"{brief(text)} {'has no JSON at the path' if path else 'is not JSON'}")
    level = json_text.level_of(document)
    if isinstance(level, dict):
        return [f"{{{json_text.quote(key)}:{json_text.compact(level[key])}}}" for key in list(level)[:limit]]
    return [json_text.field_text(each) for each in ([document] if level is None else level[:limit])]


@instruction(
    "expand-values [-path='$.p'] [-limit=n] [-keep] f [as out]",
    "* | expand-values ports as port",
    {"ports": "[22, 443]"},
    {"port": "22"},
    {"port": "443"},
)
def expand_values(use: InstructionCall, pipeline: Pipeline) -> None:
    """Make one event for each element of a JSON array, or for each key of an object, as an object of that key alone.

    The piece replaces the field, or goes to `out`, and then the field is removed unless `-keep` is given. Text that is
    not JSON is a miss, and gives one event without the piece. With `-limit`, only that many members become events.
    """
    source = use.tokens.name()
    out = use.tokens.name() if use.tokens.accept("as") else source
    written, path = use.text("limit"), _path(use)
    if "limit" in use.options and not re.fullmatch("[1-9][0-9]{0,8}", written):
        raise ScriptError(use.options["limit"], "-limit must be a whole number from 1 on")
    if out is not source and out.text in TIME_FIELDS:
        raise ScriptError(out, f"only extend can set {out.text}")
    held = pipeline.read(source).type
    if source.text in pipeline.protected and held != JSON and not held.parts:
        return
    limit = [Constant(int(written))] if written else []
    pieces = pipeline.evaluate(call(use.site, _pieces, plan.Read(source.text), Constant(path), *limit))
    piece = plan.Variable()
    # An event without the field goes on as it is.
    unchanged = plan.Choose(plan.Has([source.text]), plan.NONE, plan.Read(out.text))
    chosen = plan.Apply(use.site, lambda found, alone: [alone] if found is None else found, [pieces, unchanged])
    pipeline.stages.append(Expansion(use.site, piece, chosen))
    pipeline.effects.append(effects.Expanding(source.text, out.text, path, int(written) if written else None))
    if out.text != source.text and "keep" not in use.options:
        pipeline.move_exactly(source.text)
        pipeline.effects.append(effects.Removal(source.text.__eq__))
    pipeline.store(use.site, out.text, piece)
