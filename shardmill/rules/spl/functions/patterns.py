"""Functions on regular expressions, and the patterns of `like` and `-wildcard`."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

from shardmill.rules.functions.regexes import plan_replacement, regex_replace
from shardmill.rules.ir import plan
from shardmill.rules.runtime import limits
from shardmill.rules.runtime.values import brief
from shardmill.rules.search.wildcards import segments_matcher
from shardmill.rules.spl.library import PREPARED, Family
from shardmill.rules.spl.nulls import strictly
from shardmill.rules.spl.re2 import Regex, compile_re2

scalar = Family("Regular expressions")
PREPARED["regex"] = compile_re2
_REPLACEMENT = re.compile(r"[\\$]([0-9]+)|\$\{(\w+)\}|(\\?.)", re.DOTALL)


def _in_order(segments: Sequence[str]) -> Callable[[str], bool]:
    match = segments_matcher(segments)
    return lambda text: match(text) is not None


def wildcard_matcher(pattern: str) -> Callable[[str], bool]:
    return _in_order([re.escape(segment) for segment in pattern.split("*")])


@lru_cache(maxsize=256)
def like_matcher(pattern: str, escape: str | None = None) -> Callable[[str], bool]:
    if escape is not None and len(escape) != 1:
        raise ValueError(f"the escape must be one character, not {brief(escape)}")
    segments: list[list[str]] = [[]]
    characters = iter(pattern)
    for character in characters:
        if character == escape:
            if (escaped := next(characters, "")) not in ("%", "_", escape):
                raise ValueError(f"in {brief(pattern)}, the escape must be followed by %, _ or itself")
            segments[-1].append(re.escape(escaped))
        elif character == "%":
            segments.append([])
        else:
            segments[-1].append("." if character == "_" else re.escape(character))
    return _in_order(["".join(segment) for segment in segments])


def _check_group(regex: Regex, group: int) -> None:
    if not 0 <= group <= regex.pattern.groups:
        raise ValueError(f"the pattern has no group {group}")


@scalar("varchar, regex -> boolean", r"regexp_like('error 42', '\d+')", "true")
def regexp_like(text: str, regex: Regex) -> bool:
    """Tell whether a pattern matches anywhere."""
    return regex.pattern.search(text) is not None


@scalar("varchar, regex, [bigint] -> varchar", r"regexp_extract('a1 b2', '([a-z])(\d)', 2)", "1")
def regexp_extract(text: str, regex: Regex, group: int = 0) -> str | None:
    """Return the first match or one of its groups, or null without a match."""
    _check_group(regex, group)
    found = regex.pattern.search(text)
    return found[group] if found else None


def _matches(text: str, regex: Regex) -> list[re.Match[str]]:
    matches = list(islice(regex.pattern.finditer(text), limits.MAX_ITEMS + 1))
    limits.check_items(len(matches))
    return matches


@scalar("varchar, regex, [bigint] -> array(varchar)", r"regexp_extract_all('a1 b22', '\d+')", '["1","22"]')
def regexp_extract_all(text: str, regex: Regex, group: int = 0) -> tuple[str | None, ...]:
    """Return every match, or one group of each."""
    _check_group(regex, group)
    return tuple(found[group] for found in _matches(text, regex))


def replacement_parts(replacement: str, regex: Regex) -> list[str | int]:
    """Split a replacement into plain texts and the numbers of groups."""
    parts: list[str | int] = []
    for digits, name, plain in _REPLACEMENT.findall(replacement):
        if digits:
            # Two digits are a group's number only if that group exists. Otherwise $10 is group 1 and then a zero.
            size = 2 if len(digits) > 1 and digits[0] != "0" and int(digits[:2]) <= regex.pattern.groups else 1
            parts += [int(digits[:size]), digits[size:]]
        elif name:
            if not name.isdigit() and name not in regex.names:
                raise ValueError(f"the pattern has no group {brief(name)}")
            parts.append(regex.names.get(name) or int(name))
        else:
            parts.append(plain[-1])
    _check_group(regex, max((part for part in parts if isinstance(part, int)), default=0))
    return parts


@lru_cache(maxsize=256)
def _template(replacement: str, pattern: str) -> str:
    parts = replacement_parts(replacement, compile_re2(pattern))
    return "".join(f"\\g<{part}>" if isinstance(part, int) else part.replace("\\", "\\\\") for part in parts)


def _separate_matches(text: str, regex: Regex) -> list[re.Match[str]]:
    """Return the matches at which RE2 replaces and splits: an empty one right after another does not count."""
    kept: list[re.Match[str]] = []
    for found in _matches(text, regex):
        if not kept or found.end() > kept[-1].end():
            kept.append(found)
    return kept


def _between(text: str, matches: list[re.Match[str]]) -> list[str]:
    edges = [0, *(edge for found in matches for edge in found.span()), len(text)]
    return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


@scalar("varchar, regex, [varchar] -> varchar", r"regexp_replace('a/b', '(\w)/(\w)', '$2 of \1')", "b of a")
def regexp_replace(text: str, regex: Regex, replacement: str = "") -> str | None:
    r"""Replace every match, or delete it. `\1`, `$1` and `${name}` stand for groups.

    A backslash makes any other character plain, as in `\$` and `\\`.
    """
    template = _template(replacement, regex.written) if "\\" in replacement or "$" in replacement else replacement
    if not (template and regex.may_match_nothing):
        return regex_replace(text, regex.pattern, template, references=template.count("\\"))
    matches = _separate_matches(text, regex)
    limits.check_length(len(matches) * len(template) + len(text) * (template.count("\\") + 1))
    first, *rest = _between(text, matches)
    return first + "".join([found.expand(template) + after for found, after in zip(matches, rest, strict=True)])


@scalar("varchar, regex -> array(varchar)", "regexp_split('a, b;c', '[,;] ?')", '["a","b","c"]')
def regexp_split(text: str, regex: Regex) -> tuple[str, ...]:
    """Split at every match."""
    return tuple(_between(text, (_separate_matches if regex.may_match_nothing else _matches)(text, regex)))


def plan_regex_call(site: plan.CallSite, function: object, operands: Sequence[plan.Expr]) -> plan.Expr | None:
    """Plan a call with a constant pattern as the operation that the optimiser knows. Return None for any other."""
    match operands:
        case [text, plan.Constant(Regex() as regex), *rest] if all(isinstance(each, plan.Constant) for each in rest):
            options = [each.value for each in rest if isinstance(each, plan.Constant)]
            with suppress(ValueError):  # The plain call reports the error for each event.
                return None if None in options else _plan(site, function, text, regex, *options)
    return None


def _plan(site: plan.CallSite, function: object, text: plan.Expr, regex: Regex, option: Any = None) -> plan.Expr | None:
    if function is regexp_like:
        return strictly(
            [text], lambda it: plan.Compare(site, ["is not"], [plan.RegexMatch(site, it, regex.pattern), plan.NONE])
        )
    if function is regexp_extract:
        _check_group(regex, option or 0)
        return plan.RegexMatch(site, text, regex.pattern, group=option or 0)
    if function is regexp_replace and not regex.may_match_nothing:
        return plan_replacement(site, text, regex.pattern, _template(option or "", regex.written))
    return None
