"""The instructions that parse a field's text into several fields or events."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from shardmill.core.json_paths import JsonPath, parse_path
from shardmill.rules.functions import pair_syntaxes
from shardmill.rules.functions.logfmt import parse_logfmt
from shardmill.rules.functions.regexes import capture
from shardmill.rules.ir import plan
from shardmill.rules.ir.plan import Constant
from shardmill.rules.ir.syntaxes import JsonSyntax, PairSyntax
from shardmill.rules.parameters import Missed, Pairs
from shardmill.rules.runtime.displacement import Members
from shardmill.rules.runtime.run import DATA_ERRORS
from shardmill.rules.runtime.values import brief
from shardmill.rules.spl import json_text
from shardmill.rules.spl.instructions import InstructionCall, errors_at, instruction
from shardmill.rules.spl.nulls import call
from shardmill.rules.spl.re2 import compile_re2
from shardmill.rules.spl.sql_types import JSON
from shardmill.rules.spl.stages import ROUTE, TIME_FIELDS, Expansion, Pipeline
from shardmill.rules.spl.tokens import ScriptError, Token

_ESCAPE = re.compile(r"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{2})|([tnrfvab\\]))")
_CONTROLS = dict(zip("tnrfvab\\", "\t\n\r\f\v\a\b\\", strict=True))
_Scan = Callable[[str], Mapping[str, str | None] | None]
"""Returns the fields in a text, or None for a miss."""


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda it: _CONTROLS.get(it[3]) or chr(int(it[1], 8) if it[1] else int(it[2], 16)), text)


def _names(use: InstructionCall) -> list[str | None]:
    use.tokens.expect("as")
    return [token.text for token in use.tokens.listed(use.tokens.name)]


def _writable(pipeline: Pipeline, names: Sequence[str | None]) -> list[str | None]:
    if ROUTE in names:
        pipeline.forget(ROUTE)
    protected = pipeline.protected
    return [None if name in protected else name for name in names]


def _extract(
    use: InstructionCall,
    pipeline: Pipeline,
    source: Token,
    scan: _Scan,
    describe: Callable[[frozenset[str]], PairSyntax | None] | None = None,
) -> None:
    """`describe` returns the syntax of what `scan` reads, given the keys that must not be stored."""
    prefix, protected, mode = use.text("prefix"), pipeline.protected, Constant(use.mode)

    def extract(text: str) -> Pairs | Missed:
        found = scan(text)
        if found is None:
            return Missed(text)
        if not prefix and protected.isdisjoint(found):
            return found.items()
        return [(prefix + name, value) for name, value in found.items() if prefix + name not in protected]

    if source.text not in protected:
        pairs = plan.Apply(use.site, extract, [plan.Given("subject")])
        reserved = frozenset(name.removeprefix(prefix) for name in protected if name.startswith(prefix))
        syntax = describe(reserved) if describe and pipeline.shortcuts and prefix.isprintable() else None
        syntax = syntax and replace(syntax, prefix=prefix)
        pipeline.stages.append(plan.Extract(pairs, mode, plan.Read(source.text), syntax))
        pipeline.forget(ROUTE)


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
    delimiter, quote = _unescaped(use.text("delim", ",")), _unescaped(use.text("quote"))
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
        pipeline.forget(ROUTE)


def _cutter(delimiters: Sequence[str], separator: str, greedy: bool) -> _Scan:
    cut = re.compile(f"({'|'.join(map(re.escape, delimiters))})").split

    def scan(text: str) -> dict[str, str] | None:
        found: dict[str, list[str]] = {}
        parts: list[str] = []
        pieces = iter(["", *cut(text)])
        for delimiter, piece in zip(pieces, pieces, strict=True):
            key, is_pair, value = piece.partition(separator)
            if is_pair:
                found[key.strip(" ")] = parts = [value]
            elif greedy:
                parts += (delimiter, piece)
        return {key: "".join(parts) for key, parts in found.items() if key} or None

    return scan


def _separators(use: InstructionCall, source: Token) -> tuple[list[str], str]:
    """Return the texts that end a pair of `parse-kv`, and the one between a key and its value."""
    if use.tokens.accept(","):
        first = use.tokens.string()
        if given := use.options.get("delims") or use.options.get("kv-sep"):
            raise ScriptError(given, "give the separators either as options or after the field")
        use.tokens.expect(",")
        place = use.tokens.string()
        delimiters, separator = [first.text], place.text
        place = place if first.text else first
    else:
        delimiters, separator = list(_unescaped(use.text("delims", " \t"))), _unescaped(use.text("kv-sep", "="))
        place = use.options.get("kv-sep") or use.options.get("delims") or source
    if not (delimiters and all(delimiters) and separator) or separator in delimiters:
        raise ScriptError(place, "the two separators must differ, and neither may be empty")
    return delimiters, separator


@instruction(
    "parse-kv [-prefix='s'] [-mode='m'] [-greedy] [-regexp] [-delims='s'] [-kv-sep='s'] f [, 'delim', 'sep']",
    "* | parse-kv s, '&', '='",
    {"s": "a=1&b=2"},
    {"s": "a=1&b=2", "a": "1", "b": "2"},
)
def parse_kv(use: InstructionCall, pipeline: Pipeline) -> None:
    r"""Split a field at `delim`, and each piece at its first `sep`. Quotes stay, and the last of a repeated key wins.

    Without `delim` and `sep`, each character of `-delims` ends a pair, and `-kv-sep` ends its key. The defaults are a
    space or a tab, and `=`. Both options take the escapes `\t`, `\11` and `\x09`.

    A piece without `sep` is skipped, or with `-greedy` joins the value before it. With `-regexp` the arguments are
    `f, 're'`: in each match, group 1 is the name and group 2 the value. Text without any pair is a miss.
    """
    tokens, greedy = use.tokens, "greedy" in use.options
    source = tokens.name()
    if "regexp" in use.options:
        tokens.expect(",")
        with errors_at(tokens.string()) as text:
            pattern = compile_re2(text).pattern
            if pattern.groups < 2:
                raise ValueError("the pattern needs one group for the name and one for the value")
        matches = pattern.finditer
        _extract(use, pipeline, source, lambda text: {it[1]: it[2] for it in matches(text) if it[1]} or None)
        return
    delimiters, separator = _separators(use, source)
    describe = None if delimiters[1:] else partial(pair_syntaxes.cut_at_text, delimiters[0], separator, greedy)
    _extract(use, pipeline, source, _cutter(delimiters, separator, greedy), describe)


@instruction(
    "parse-logfmt [-prefix='s'] [-mode='m'] f",
    "* | parse-logfmt s",
    {"s": 'url=/a?b=1 msg="not found"'},
    {"s": 'url=/a?b=1 msg="not found"', "url": "/a?b=1", "msg": "not found"},
)
def parse_logfmt_instruction(use: InstructionCall, pipeline: Pipeline) -> None:
    """Extract the pairs of a logfmt line, as the DSL's `e_logfmt` reads them. The last of a repeated key wins.

    Text without any pair is a miss. The vendor has no such instruction.
    """
    _extract(use, pipeline, use.tokens.name(), lambda text: dict(parse_logfmt(text)[0]) or None, pair_syntaxes.logfmt)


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
    if out.text != source.text and "keep" not in use.options:
        pipeline.move_exactly(source.text)
    pipeline.store(use.site, out.text, piece)
