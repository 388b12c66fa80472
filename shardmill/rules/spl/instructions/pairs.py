"""The instructions that parse text of keys and values."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from shardmill.rules.functions import pair_syntaxes
from shardmill.rules.functions.logfmt import parse_logfmt
from shardmill.rules.ir import plan
from shardmill.rules.ir.plan import Constant
from shardmill.rules.ir.syntaxes import PairSyntax
from shardmill.rules.parameters import Missed, Pairs
from shardmill.rules.spl import effects
from shardmill.rules.spl.instructions import InstructionCall, errors_at, instruction, note_extraction
from shardmill.rules.spl.re2 import compile_re2
from shardmill.rules.spl.stages import ROUTE, Pipeline
from shardmill.rules.spl.tokens import ScriptError, Token

_Scan = Callable[[str], Mapping[str, str | None] | None]
"""Returns the fields in a text, or None for a miss."""


def _extract(
    use: InstructionCall,
    pipeline: Pipeline,
    source: Token,
    scan: _Scan,
    describe: Callable[[frozenset[str]], PairSyntax | None] | None = None,
    in_query: effects.Syntax | None = None,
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
        note_extraction(use, pipeline, source.text, extract, in_query)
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
        delimiters, separator = list(use.unescaped("delims", " \t")), use.unescaped("kv-sep", "=")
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
        matches, in_query = pattern.finditer, effects.GroupPairs(text)
        _extract(use, pipeline, source, lambda it: {m[1]: m[2] for m in matches(it) if m[1]} or None, None, in_query)
        return
    delimiters, separator = _separators(use, source)
    describe = None if delimiters[1:] else partial(pair_syntaxes.cut_at_text, delimiters[0], separator, greedy)
    plain = None if greedy else effects.DelimitedPairs(delimiters, separator)
    _extract(use, pipeline, source, _cutter(delimiters, separator, greedy), describe, plain)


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
