"""Translating RE2 patterns for Python's engines, and refusing what RE2 lacks."""

import re
from functools import lru_cache
from typing import NamedTuple

from shardmill.rules.runtime import limits
from shardmill.rules.runtime.patterns import compile_pattern
from shardmill.rules.runtime.values import brief
from shardmill.rules.runtime.written_patterns import WrittenPattern, remember

_MAX_REPEAT = 1000
_CLASSES = {
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "ascii": "\x00\x7f",
    "blank": "\t\t  ",
    "cntrl": "\x00\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "word": "09AZ__az",
    "xdigit": "09AFaf",
}
"""POSIX character classes. Each pair of characters is the first and the last of one range."""
_PERL_CLASSES = {"d": _CLASSES["digit"], "s": "\t\n\f\r  ", "w": _CLASSES["word"]}
_CONTROLS = {"a": "\a", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_ASSERTIONS = {r"\A": r"\A", r"\z": r"\Z", r"\b": r"(?a:\b)", r"\B": r"(?a:\B)"}
_ESCAPE = r"\\(?:x\{[0-9a-fA-F]{1,8}\}|x[0-9a-fA-F]{2}|0[0-7]{0,2}|[1-7][0-7]{1,2}|[pP]\{\^?\w+\}|[pP]\w|.)"
_PART = re.compile(
    rf"""\\Q(?P<verbatim>.*?)(?:\\E|\Z) | {_ESCAPE} | \(\?P?<(?P<name>\w+)>
       | \(\?(?P<on>[imsU]*)(?:-(?P<off>[imsU]+))?[:)] | \(\?<?.? | \[\^?
       | (?P<repeat>[*+?]|\{{(?P<least>[0-9]+)(?:,(?P<most>[0-9]*))?\}})\?? | .""",
    re.VERBOSE | re.DOTALL,
)
_MEMBER = re.compile(rf"\[:\^?[a-z]+:\]|{_ESCAPE}|.", re.DOTALL)


class Regex(NamedTuple):
    pattern: re.Pattern[str]
    names: dict[str, int]
    """The numbers of the named groups."""
    written: str
    may_match_nothing: bool


@lru_cache(maxsize=256)
def compile_re2(text: str) -> Regex:
    names: dict[str, int] = {}
    try:
        limits.check_repeats(translated := _translate(text, names))
        pattern = compile_pattern(remember(translated, WrittenPattern(text, lambda part: _translate(part, {}))))
        return Regex(pattern, names, text, pattern.match("") is not None)
    except (ValueError, OverflowError) as error:
        cause = str(error).rpartition("regular expression: ")[2].partition(" at position")[0]
        raise ValueError(f"{brief(text)} is not a valid RE2 pattern: {cause}") from None


def _ranges(ends: str, negated: bool) -> str:
    spans = [(ord(low), ord(high)) for low, high in zip(ends[::2], ends[1::2], strict=True)]
    if negated:
        edges = [-1, *(edge for span in spans for edge in span), 0x110000]
        spans = [(low + 1, high - 1) for low, high in zip(edges[::2], edges[1::2], strict=True) if high - low > 1]
    return "".join(f"{re.escape(chr(low))}-{re.escape(chr(high))}" for low, high in spans)


def _members(part: str) -> str | None:
    """Return what a named class puts between brackets, or None if the part is one character."""
    if part.startswith("[:"):
        if (name := part.strip("[:^]")) not in _CLASSES:
            raise ValueError(f"there is no class {part}")
        return _ranges(_CLASSES[name], "^" in part)
    if part[1:].lower() in _PERL_CLASSES:
        return _ranges(_PERL_CLASSES[part[1].lower()], part[1].isupper())
    if part[1:2] in ("p", "P") and len(part) > 2:
        return f"\\{part[1]}{{{part[2:].strip('{}')}}}"
    return None


def _character(part: str) -> str:
    if part == "\\":
        raise ValueError("it ends in a backslash")
    code = part[1:] or part
    if len(part) == 1 or (code.isascii() and not code[0].isalnum()):
        return re.escape(code)
    if code in _CONTROLS:
        return re.escape(_CONTROLS[code])
    if code == "0" or len(code) > 1:
        return re.escape(chr(int(code[1:].strip("{}"), 16) if code[0] == "x" else int(code, 8)))
    raise ValueError("back-references are not supported" if code.isdigit() else f"there is no escape {part}")


def _bracket(text: str, position: int) -> tuple[str, int]:
    """Translate the members of a class, and return the position after its end."""
    members: list[str] = []
    while found := _MEMBER.match(text, position):
        position = found.end()
        if found[0] == "]" and members:
            return "".join(members), position
        if (member := _members(found[0])) is None:
            member = _character(found[0])
            if text.startswith("-", position) and (high := _MEMBER.match(text, position + 1)) and high[0] != "]":
                if _members(high[0]) is not None:
                    raise ValueError(f"a range cannot end in {high[0]}")
                member, position = f"{member}-{_character(high[0])}", high.end()
        members.append(member)
    raise ValueError("a [ is never closed")


def _repeat(found: re.Match[str], flags: set[str]) -> str:
    if any(int(count[:9]) > _MAX_REPEAT for count in found.group("least", "most") if count):
        raise ValueError(f"a repeat count is over {_MAX_REPEAT}")
    is_lazy = found[0] != found["repeat"]
    return found["repeat"] + "?" * (is_lazy != ("U" in flags))


def _translate(text: str, names: dict[str, int]) -> str:
    """Translate a pattern. RE2 lets flags change anywhere and Python does not, so each item gets its own flags."""
    pieces: list[str] = []
    scopes: list[set[str]] = [set()]
    position = groups = 0
    repeated = False
    while found := _PART.match(text, position):
        part, position, flags = found[0], found.end(), scopes[-1]
        atoms: list[str] = []
        if found["repeat"]:
            if repeated:
                raise ValueError("possessive and doubled quantifiers are not supported")
            pieces.append(_repeat(found, flags))
        elif found["verbatim"] is not None:
            atoms += map(re.escape, found["verbatim"])
        elif part == "(" or found["name"]:
            groups += 1
            if found["name"] and names.setdefault(found["name"], groups) != groups:
                raise ValueError(f"two groups are named {found['name']}")
            scopes.append(flags)
            pieces.append("(")
        elif found["on"] is not None:
            if part.endswith(":"):
                scopes.append(flags)
                pieces.append("(?:")
            scopes[-1] = (flags | set(found["on"])) - set(found["off"] or "")
        elif part.startswith("(?"):
            raise ValueError(f"{part} is not supported: there is no look-around, atomic group or conditional")
        elif part == ")":
            scopes.pop()
            if not scopes:
                raise ValueError("a ) closes nothing")
            pieces.append(part)
        elif part in ("^", "$"):
            pieces.append(f"(?m:{part})" if "m" in flags else part.replace("$", r"\Z"))
        elif part in ("|", ".") or part in _ASSERTIONS:
            pieces.append("(?s:.)" if part == "." and "s" in flags else _ASSERTIONS.get(part, part))
        elif part.startswith("["):
            members, position = _bracket(text, position)
            atoms.append(f"{part}{members}]")
        elif part in (r"\D", r"\S", r"\W"):
            atoms.append(f"[^{_members(part.lower())}]")
        else:
            atoms.append(f"[{named}]" if (named := _members(part)) else _character(part))
        pieces += [f"(?i:{atom})" for atom in atoms] if "i" in flags else atoms
        repeated = bool(found["repeat"])
        if len(scopes) > limits.MAX_SCRIPT_DEPTH:
            raise ValueError(f"its groups are nested deeper than the limit of {limits.MAX_SCRIPT_DEPTH}")
    return "".join(pieces)
