"""Extracting key=value pairs."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Annotated

from shardmill.core.events import Event
from shardmill.rules.functions import pair_syntaxes
from shardmill.rules.functions.logfmt import parse_logfmt
from shardmill.rules.ir import plan
from shardmill.rules.ir.calls import Call
from shardmill.rules.ir.syntaxes import PairSyntax
from shardmill.rules.parameters import Derive, Missed, Mode, Name, Pairs, Prepare, Text
from shardmill.rules.registry import Example, extractor, shortcut
from shardmill.rules.runtime.displacement import TextPairs
from shardmill.rules.runtime.patterns import compile_pattern
from shardmill.rules.runtime.values import brief, is_data_name, read_field, to_name

_Scan = Callable[[str], list[tuple[str, str]]]


def _sources(fields: object) -> list[str]:
    return [to_name(name) for name in (fields if isinstance(fields, list | tuple) else [fields])]


_Sources = Annotated[list[str], Prepare(_sources)]


def _scan_fields(event: Event, fields: Sequence[str], scan: _Scan) -> Pairs | Missed:
    texts = [text for name in fields if (text := read_field(event, name)) is not None]
    return [pair for text in texts for pair in scan(text)] or (Missed(texts[0]) if texts else ())


class Scanner:
    """Finds the pairs anywhere in a text."""

    def __init__(self, sep: str, quote: str, escape: object, prefix: str, suffix: str) -> None:
        if compile_pattern(sep).groups:
            raise ValueError(f"sep must have no capturing group; write (?:...) in {brief(sep)}")
        if len(quote) > 1:
            raise ValueError(f"quote must be one character, not {brief(quote)}")
        self._sep, self._quote, self._escape, self._prefix, self._suffix = sep, quote, escape, prefix, suffix
        self._in_ascii = self._pattern("")

    @cached_property
    def _in_any_text(self) -> re.Pattern[str]:
        return self._pattern(r"\u0800-\u9fa5")  # This is slow to compile, so it is done on first use.

    def _pattern(self, wide: str) -> re.Pattern[str]:
        letters = rf"\w{wide}" if wide else "0-9A-Z_a-z"  # `re` is faster with a class that lists its characters.
        key = rf"[{letters}.\-]"
        name = rf"_*+[a-zA-Z{wide}]{key}*+"
        quote = re.escape(self._quote)
        # This uses an atomic group, because a possessive repeat of a group is faulty before Python 3.11.5.
        inside = rf"(?>(?:[^{quote}\\]++|\\[\s\S])*)" if self._escape else f"[^{quote}]*+"
        quoted = f"{quote}({inside}){quote}" if quote else "(?!)()"
        # In "a= b=1", a is empty. With other separators, such as the colon, b may well be its value.
        spaces = rf"(?:[ \t]++(?!{name}=))?" if self._sep == "=" else r"[ \t]*+"
        value = rf"(?:{quoted}|([{letters}.\-%~]++))"
        return compile_pattern(rf"(?<!{key})(?:({name})|{key}++)[ \t]*(?:{self._sep}){spaces}{value}")

    def __call__(self, text: str) -> list[tuple[str, str]]:
        found = (self._in_ascii if text.isascii() else self._in_any_text).findall(text)
        pairs = [(key, bare or quoted) for key, quoted, bare in found if key]
        if self._escape and "\\" in text:
            pairs = [(key, value.replace(f"\\{self._quote}", self._quote)) for key, value in pairs]
        if self._prefix or self._suffix:
            pairs = [(f"{self._prefix}{key}{self._suffix}", value) for key, value in pairs]
        return pairs


@extractor(Example('e_kv("s")', {"s": 'n=1 say="hi all"'}, {"s": 'n=1 say="hi all"', "n": "1", "say": "hi all"}))
def e_kv(
    event: Event,
    fields: _Sources,
    sep: Text = "=",
    quote: Text = '"',
    escape: object = False,
    prefix: Text = "",
    suffix: Text = "",
    mode: Mode = "fill-auto",
    *,
    scan: Annotated[_Scan, Derive(Scanner)],
) -> Pairs | Missed:
    """Extract the pairs found anywhere in a field, or in a list of fields. `sep` is a regular expression.

    A value without quotes is a run of letters, digits and `_ - . % ~`, so it stops at `/`, `:` or `@`: for those, see
    `e_kv_delimit`. With `escape`, a backslash keeps a quote inside a quoted value.
    """
    return _scan_fields(event, fields, scan)


def _cutter(pair_sep: str, kv_sep: str, prefix: str, suffix: str) -> _Scan:
    pieces, divider = compile_pattern(f"[^{pair_sep}]+").findall, compile_pattern(kv_sep).search

    def scan(text: str) -> list[tuple[str, str]]:
        pairs = []
        for piece in pieces(text):
            if divide := divider(piece):
                key, value = piece[: divide.start()].strip(), piece[divide.end() :].strip()
                if value and is_data_name(key):
                    pairs.append((f"{prefix}{key}{suffix}", value))
        return pairs

    return scan


@extractor(Example('e_kv_delimit("s", "&")', {"s": "a=/x&b=1:2"}, {"s": "a=/x&b=1:2", "a": "/x", "b": "1:2"}))
def e_kv_delimit(
    event: Event,
    fields: _Sources,
    pair_sep: Text = r"\s",
    kv_sep: Text = "=",
    prefix: Text = "",
    suffix: Text = "",
    mode: Mode = "fill-auto",
    *,
    scan: Annotated[_Scan, Derive(_cutter)],
) -> Pairs | Missed:
    """Cut fields at any character of the class `pair_sep`, then divide each piece at the pattern `kv_sep`."""
    return _scan_fields(event, fields, scan)


def _one_field(call: Call, describe: Callable[..., PairSyntax | None], *options: str) -> plan.Step | None:
    """`describe` takes the values of the parameters that `options` names."""
    match call.constants("fields", "scan", "prefix", "suffix", *options):
        case [[name], scan, prefix, suffix, *values]:
            if syntax := describe(*values) if (prefix + suffix).isprintable() else None:
                syntax = replace(syntax, prefix=prefix, suffix=suffix)
            pairs = plan.Apply(call.site, lambda text: scan(text) or Missed(text), [plan.Given("subject")])
            return plan.Extract(pairs, call.arguments["mode"], plan.Read(name), syntax)
    return None


@shortcut(e_kv)
def _pairs_anywhere(call: Call) -> plan.Step | None:
    return _one_field(call, pair_syntaxes.anywhere, "sep", "quote", "escape")


@shortcut(e_kv_delimit)
def _delimited_pairs(call: Call) -> plan.Step | None:
    return _one_field(call, pair_syntaxes.cut_at_any, "pair_sep", "kv_sep")


def _logfmt_pairs(field: str, prefix: str, suffix: str, drop_parsed: object, text: str) -> TextPairs | Missed:
    pairs, is_only_pairs = parse_logfmt(text)
    if prefix or suffix:
        pairs = [(f"{prefix}{key}{suffix}", value) for key, value in pairs]
    return TextPairs(field, pairs, is_only_pairs and bool(drop_parsed)) if pairs else Missed(text)


@extractor(
    Example(
        'e_logfmt("s", drop_parsed=True)',
        {"s": r'url=/a?b=1 msg="say \"hi\"" err='},
        {"url": "/a?b=1", "msg": 'say "hi"', "err": ""},
    )
)
def e_logfmt(
    event: Event, field: Name, prefix: Name = "", suffix: Name = "", mode: Mode = "fill", drop_parsed: object = False
) -> Pairs | TextPairs | Missed:
    r"""Extract the pairs of a logfmt line. Text without any pair is a miss.

    A value runs to the next blank. In double quotes it may hold blanks and the escapes of JSON and Go, such as `\"`,
    `\\`, `\n` and `\u00e9`. A word without `=` that follows a pair is a flag, and gets the value `true`. With
    `drop_parsed`, the field is removed if it held nothing but pairs.

    In the `fill` modes the first of a repeated key gets the name. A value that loses its name, to that one or to a
    field of the event, is kept as `field.key`. See [when names collide](writing-rules.md#when-names-collide).
    """
    text = read_field(event, field)
    return () if text is None else _logfmt_pairs(field, prefix, suffix, drop_parsed, text)


@shortcut(e_logfmt)
def _constant_field(call: Call) -> plan.Step | None:
    if not (constants := call.constants("field", "prefix", "suffix", "drop_parsed")):
        return None
    field, prefix, suffix, drop_parsed = constants
    pairs = plan.Apply(call.site, partial(_logfmt_pairs, *constants), [plan.Given("subject")])
    syntax = replace(
        pair_syntaxes.logfmt(), prefix=prefix, suffix=suffix, keeps_displaced=True, removes_field=bool(drop_parsed)
    )
    return plan.Extract(pairs, call.arguments["mode"], plan.Read(field), syntax)
