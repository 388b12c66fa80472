"""Matching, extracting and replacing with regular expressions."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import methodcaller
from typing import Annotated, Any

from shardmill.core.events import Event
from shardmill.rules.codegen.builder import CodeBuilder, f_string
from shardmill.rules.functions.flow import in_pairs
from shardmill.rules.ir import plan
from shardmill.rules.ir.calls import Call
from shardmill.rules.ir.plan import NONE, Constant, Expr
from shardmill.rules.parameters import Derive, FieldText, Integer, Missed, Mode, Name, Pairs, Pattern, Prepare, Text
from shardmill.rules.registry import Example, expression, extractor, shortcut
from shardmill.rules.runtime import limits
from shardmill.rules.runtime.group_names import field_name
from shardmill.rules.runtime.patterns import compile_pattern, literal_of
from shardmill.rules.runtime.values import brief, is_data_name, read_field, to_name, to_text

_FieldsInfo = str | list[str] | dict[str, str] | None
_Filler = Callable[[re.Match[str]], str]
_REFERENCE = re.compile(r"(\\[1-9](?!\d)|\\g<\w+>)", re.ASCII)


def _fields_info(info: object) -> _FieldsInfo:
    if isinstance(info, dict):
        return {to_name(name): to_text(value) for name, value in info.items()}
    if isinstance(info, list | tuple):
        return [to_name(name) for name in info]
    return None if info is None else to_name(info)


def _check_template(pattern: re.Pattern[str], template: str) -> None:
    try:
        pattern.sub(template, "")
    except (re.error, IndexError) as error:
        raise ValueError(f"{brief(template)} does not fit the pattern: {error}") from None


def _group_names(pattern: re.Pattern[str], fields_info: _FieldsInfo) -> Sequence[str | None]:
    """Return the field for each group, or nothing if the fields do not come from the first match's groups."""
    if fields_info is None:
        names = {number: field_name(name) for name, number in pattern.groupindex.items()}
        return [names.get(number + 1) for number in range(pattern.groups)]
    if isinstance(fields_info, list):
        given = [name if is_data_name(name) else None for name in fields_info]
        return [*given, *[None] * pattern.groups][: pattern.groups]
    if isinstance(fields_info, dict):
        for template in (*fields_info, *fields_info.values()):
            _check_template(pattern, template)
    return ()


def _template_parts(template: str, pattern: re.Pattern[str]) -> list[str | int] | None:
    """Split a template into plain texts and the numbers of groups. Return None if it has any other escape."""
    parts: list[str | int] = []
    for place, piece in enumerate(_REFERENCE.split(template)):
        if place % 2:
            name = piece.strip("\\").removeprefix("g<").removesuffix(">")
            parts.append(int(name) if name.isdigit() else pattern.groupindex[name])
        elif "\\" in piece:
            return None
        elif piece:
            parts.append(piece)
    return parts


@lru_cache(256)
def _filler(template: str, pattern: re.Pattern[str]) -> _Filler:
    """Compile a template into a function, because Python 3.11 would interpret it again for each match."""
    if (parts := _template_parts(template, pattern)) is None:
        return methodcaller("expand", template)
    builder = CodeBuilder()
    pieces = (f'match[{part}] or ""' if isinstance(part, int) else builder.constant(part) for part in parts)
    builder.add(f"def fill(match): return {f_string(pieces)}")
    fill: _Filler = builder.load("fill")
    return fill


@extractor(
    Example(r'e_regex("s", r"(?P<n>\d+) ms")', {"s": "took 12 ms"}, {"s": "took 12 ms", "n": "12"}),
    Example(
        r'e_regex("s", r"(\w+):(\d)", {r"n_\1": r"\2"})', {"s": "a:1 b:2"}, {"s": "a:1 b:2", "n_a": "1", "n_b": "2"}
    ),
)
def e_regex(
    field: FieldText,
    pattern: Pattern,
    fields_info: Annotated[_FieldsInfo, Prepare(_fields_info)] = None,
    mode: Mode = "fill-auto",
    pack_json: Name | None = None,
    *,
    group_names: Annotated[Sequence[str | None], Derive(_group_names)],
) -> Pairs | Missed:
    """Extract fields from the first match of a pattern anywhere in a field.

    Without `fields_info`, the named groups become fields. One name takes the whole match. A list names the groups, or
    successive matches if there are no groups. A dict holds templates for name and value, expanded for every match.
    `pack_json` names a field that gets all the results as one JSON object instead.
    """
    match = pattern.search(field)
    if match is None:
        return Missed(field)
    pairs: list[tuple[str, str]]
    if group_names or fields_info is None:
        pairs = [(name, text) for name, text in zip(group_names, match.groups(), strict=True) if name]
    else:
        if isinstance(fields_info, str):
            pairs = [(fields_info, match[0])]
        elif isinstance(fields_info, list):
            pairs = [(name, each[0]) for name, each in zip(fields_info, pattern.finditer(field), strict=False)]
        else:
            fillers = [(_filler(name, pattern), _filler(value, pattern)) for name, value in fields_info.items()]
            pairs = [(name(each), value(each)) for each in pattern.finditer(field) for name, value in fillers]
        pairs = [pair for pair in pairs if is_data_name(pair[0])]
    return [(pack_json, {name: text for name, text in pairs if text is not None})] if pack_json else pairs


def capture(
    site: plan.CallSite, source: str, pattern: re.Pattern[str], names: Sequence[str | None], mode: str
) -> plan.Step:
    """Plan to store the groups of a pattern's first match in a field."""
    return plan.Capture(site, source, pattern.search, names, mode, range(1, len(names) + 1), pattern)


@shortcut(e_regex)
def _known_groups(call: Call) -> plan.Step | None:
    match call.arguments["field"], call.constants("pattern", "group_names", "fields_info", "mode", "pack_json"):
        case plan.Read(source), [pattern, names, _, mode, None] if names:
            return capture(call.site, source, pattern, names, mode)
        case plan.Read(source), [pattern, _, str(name), mode, None] if is_data_name(name):
            return plan.Capture(call.site, source, pattern.search, [name], mode, [0], pattern)
    return None


@expression(Example(r'regex_match(v("s"), r"\d+")', {"s": "error 42"}, True))
def regex_match(value: Text | None, pattern: Pattern, full: object = False) -> bool:
    """Tell whether a pattern matches anywhere in a value, or with `full` all of it. It is false for None."""
    return value is not None and (pattern.fullmatch(value) if full else pattern.search(value)) is not None


@expression(Example(r'e_match("status", r"5\d\d")', {"status": "503"}, True))
def e_match(field: FieldText | None, pattern: Pattern, full: object = True) -> bool:
    """Tell whether a pattern matches all of a field, or without `full` any part. It is false for a missing field."""
    return regex_match(field, pattern, full)


def _test(site: plan.CallSite, text: Expr, pattern: re.Pattern[str], full: object) -> Expr:
    literal = literal_of(pattern.pattern)
    if literal is not None and full:
        return plan.Compare(site, ["=="], [text, Constant(literal)])
    if literal:
        return plan.Compare(site, ["in"], [Constant(literal), plan.Logic("or", [text, Constant("")])])
    return plan.Compare(site, ["is not"], [plan.RegexMatch(site, text, pattern, bool(full)), NONE])


@shortcut(regex_match, e_match)
def _constant_pattern(call: Call) -> Expr | None:
    constants = call.constants("pattern", "full")
    return _test(call.site, call.arguments.get("field") or call.arguments["value"], *constants) if constants else None


_Tests = list[tuple[str, re.Pattern[str]]]


def _tests(pairs: Sequence[object]) -> _Tests:
    return [(to_name(name), compile_pattern(pattern)) for name, pattern in in_pairs(pairs, "field and pattern")]


@expression(Example('e_match_all("a", "x", "b", "y")', {"a": "x", "b": "z"}, False))
def e_match_all(event: Event, *pairs: object, full: object = True, tests: Annotated[_Tests, Derive(_tests)]) -> bool:
    """Tell whether `e_match` is true for every pair of field and pattern."""
    return all(regex_match(read_field(event, name), pattern, full) for name, pattern in tests)


@expression(Example('e_match_any("a", "x", "b", "y")', {"a": "x", "b": "z"}, True))
def e_match_any(event: Event, *pairs: object, full: object = True, tests: Annotated[_Tests, Derive(_tests)]) -> bool:
    """Tell whether `e_match` is true for any pair of field and pattern."""
    return any(regex_match(read_field(event, name), pattern, full) for name, pattern in tests)


@shortcut(e_match_all, e_match_any)
def _constant_tests(call: Call) -> Expr | None:
    in_pairs(call.arguments["pairs"], "field and pattern")
    match call.constants("tests", "full"):
        case [list() as tests, full]:
            terms = [_test(call.site, plan.Read(name), pattern, full) for name, pattern in tests]
            return plan.Logic("and" if call.site.function == "e_match_all" else "or", terms)
    return None


@expression(Example(r'regex_select("a1 b2", r"([a-z])(\d)", mi=1, gi=0)', {}, "b"))
def regex_select(value: Text | None, pattern: Pattern, mi: Integer | None = None, gi: Integer | None = None) -> Any:
    """Return match number `mi`, or its group number `gi`, both counted from 0. Without a match, return None."""
    if gi is not None and not 0 <= gi < pattern.groups:
        raise ValueError(f"the pattern has no group {gi}, counting from 0")
    if value is None:
        return None
    if mi:
        match = next((each for index, each in enumerate(pattern.finditer(value)) if index == mi), None)
    else:
        match = pattern.search(value)
    return match and match[0 if gi is None else gi + 1]


@shortcut(regex_select)
def _first_match(call: Call) -> Expr | None:
    match call.constants("pattern", "mi", "gi"):
        case [pattern, None | 0, gi] if gi is None or 0 <= gi < pattern.groups:
            return plan.RegexMatch(call.site, call.arguments["value"], pattern, group=0 if gi is None else gi + 1)
    return None


@expression(Example(r'regex_findall("a1 b22", r"\d+")', {}, ["1", "22"]))
def regex_findall(value: Text, pattern: Pattern) -> list[Any]:
    """Return all the matches, or their groups if the pattern has any."""
    return pattern.findall(value)


def _references(pattern: re.Pattern[str], replace: str) -> int:
    _check_template(pattern, replace)
    return replace.count("\\")


@expression(Example(r'regex_replace("card 4000", r"\d", "*")', {}, "card ****"))
def regex_replace(
    value: Text | None,
    pattern: Pattern,
    replace: Text = "",
    count: Integer = 0,
    *,
    references: Annotated[int, Derive(_references)],
) -> str | None:
    r"""Replace the first `count` matches, or all for 0. `\1` in `replace` is the first group. None stays None."""
    if value is None:
        return None
    if (len(value) + 1) * (len(replace) + references + 1) > limits.MAX_TEXT_LENGTH:
        length = len(value)
        for number, match in enumerate(pattern.finditer(value), 1):
            length += len(replace) + (references - 1) * (match.end() - match.start())
            limits.check_length(length)
            if number == count:
                break
    return pattern.sub(replace, value, count=count)


@shortcut(regex_replace)
def _constant_replacement(call: Call) -> Expr | None:
    if not (constants := call.constants("pattern", "replace", "count", "references")) or None in constants:
        return None
    pattern, replace, count, _ = constants
    return plan_replacement(call.site, call.arguments["value"], pattern, replace, count)


def plan_replacement(site: plan.CallSite, text: Expr, pattern: re.Pattern[str], template: str, count: int = 0) -> Expr:
    """Plan what `regex_replace` does with a constant pattern and template."""
    references, parts = template.count("\\"), _template_parts(template, pattern)
    filler = _filler(template, pattern) if references and parts else template
    safe_length = limits.MAX_TEXT_LENGTH // (len(template) + references + 1)
    general = partial(regex_replace, pattern=pattern, replace=template, count=count, references=references)
    return plan.RegexReplace(site, text, pattern, template, filler, parts, count, safe_length, general)


@expression(Example(r'regex_split("a, b;c", r"[,;] ?")', {}, ["a", "b", "c"]))
def regex_split(value: Text, pattern: Pattern, maxsplit: Integer = 0) -> list[Any]:
    """Cut a value at the first `maxsplit` matches, or at all for 0."""
    return pattern.split(value, maxsplit=maxsplit)
