"""Functions on regular expressions, and the patterns of `like` and `-wildcard`."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import islice

from shardmill.rules import limits
from shardmill.rules.functions.regexes import regex_replace
from shardmill.rules.spl.library import PREPARED, Family
from shardmill.rules.spl.re2 import Regex, compile_re2
from shardmill.rules.values import brief
from shardmill.rules.wildcards import runs_matcher

scalar = Family("Regular expressions")
PREPARED["regex"] = compile_re2
_REPLACEMENT = re.compile(r"[\\$]([0-9]+)|\$\{(\w+)\}|\\([\\$])|(\\)")


def _in_order(runs: Sequence[str]) -> Callable[[str], bool]:
    match = runs_matcher(runs)
    return lambda text: match(text) is not None


def wildcard_matcher(pattern: str) -> Callable[[str], bool]:
    return _in_order([re.escape(run) for run in pattern.split("*")])


@lru_cache(maxsize=256)
def like_matcher(pattern: str, escape: str | None = None) -> Callable[[str], bool]:
    if escape is not None and len(escape) != 1:
        raise ValueError(f"the escape must be one character, not {brief(escape)}")
    runs: list[list[str]] = [[]]
    characters = iter(pattern)
    for character in characters:
        if character == escape:
            if (escaped := next(characters, "")) not in ("%", "_", escape):
                raise ValueError(f"in {brief(pattern)}, the escape must be followed by %, _ or itself")
            runs[-1].append(re.escape(escaped))
        elif character == "%":
            runs.append([])
        else:
            runs[-1].append("." if character == "_" else re.escape(character))
    return _in_order(["".join(run) for run in runs])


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


def _template(replacement: str, regex: Regex) -> str:
    def translate(found: re.Match[str]) -> str:
        digits, name, escaped, _ = found.groups()
        if digits:
            # The longest number that is a group counts, so that $10 can be group 1 and a zero.
            size = 2 if len(digits) > 1 and digits[0] != "0" and int(digits[:2]) <= regex.pattern.groups else 1
            _check_group(regex, int(digits[:size]))
            return f"\\g<{digits[:size]}>{digits[size:]}"
        if name:
            if not name.isdigit() and name not in regex.names:
                raise ValueError(f"the pattern has no group {brief(name)}")
            _check_group(regex, group := regex.names.get(name) or int(name))
            return f"\\g<{group}>"
        return "$" if escaped == "$" else "\\\\"

    return _REPLACEMENT.sub(translate, replacement)


@scalar("varchar, regex, [varchar] -> varchar", r"regexp_replace('a/b', '(\w)/(\w)', '$2 of \1')", "b of a")
def regexp_replace(text: str, regex: Regex, replacement: str = "") -> str | None:
    r"""Replace every match, or delete it. `\1`, `$1` and `${name}` stand for groups, and `\$` for a dollar sign."""
    template = _template(replacement, regex) if "\\" in replacement or "$" in replacement else replacement
    return regex_replace(text, regex.pattern, template, references=template.count("\\"))


@scalar("varchar, regex -> array(varchar)", "regexp_split('a, b;c', '[,;] ?')", '["a","b","c"]')
def regexp_split(text: str, regex: Regex) -> tuple[str, ...]:
    """Cut at every match."""
    edges = [0, *(edge for found in _matches(text, regex) for edge in found.span()), len(text)]
    return tuple(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
