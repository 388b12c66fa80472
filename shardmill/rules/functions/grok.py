"""Expanding grok patterns into regular expressions."""

import re
from collections.abc import Callable, Mapping

from shardmill.errors import suggestion
from shardmill.rules.parameters import Text
from shardmill.rules.registry import Example, expression
from shardmill.rules.runtime.group_names import group_name
from shardmill.rules.runtime.values import brief, to_text
from shardmill.rules.runtime.written_patterns import WrittenPattern, remember

MAX_GROK_DEPTH = 32
"""How deeply definitions may refer to one another."""
MAX_GROK_LENGTH = 100_000
"""The most characters in the expanded pattern."""

# A name of digits alone is no name, which leaves `%{2}` to mean two percent signs.
_REFERENCE = re.compile(r"%\{(?!\d++\})(\w++)(?::([^:{}]*+)(?::\w++)?)?\}")
# Logstash passes over a question mark after a name, and some of its own patterns have one.
_FIELD = re.compile(r"[\w@.-]++\??|(?:\[[\w@.-]++\??\])+\??")
_DEFINITION = re.compile(r"(?<![^\r\n])[ \t\ufeff]*+([^#\s]\S*+)[ \t]++([^\r\n]++)")
_CLASS_OR_ESCAPE = r"\[\^?\]?(?>(?:\[:\^?[a-z]++:\]|\\.|[^\]\\])*)\]|\\."
# Finds what Oniguruma, which is Logstash's engine, spells in its own way. Every other escape and character class is
# matched too, but only so that it is skipped.
_ONIGURUMA = re.compile(
    r"\(\?[<'](?P<capture>[\w@.\[\]-]++)(?::\w++)?[>']|\\k<(?P<repeated>[\w@.\[\]-]++)>"
    rf"|\(\?(?P<on>[a-z]*+)(?P<off>-[a-z]++)?(?=[:)])|{_CLASS_OR_ESCAPE}",
    re.DOTALL,
)
_ESCAPES = {r"\h": "[0-9A-Fa-f]", r"\H": "[^0-9A-Fa-f]", r"\z": r"\Z", r"\e": r"\x1b"}
_ESCAPES_IN_CLASS = {r"\h": "0-9A-Fa-f", r"\e": r"\x1b"}


def _group(field: str) -> str:
    """Return the name of the group that captures a field. Events are flat, so `[client][ip]` is `client.ip`."""
    if not _FIELD.fullmatch(field):
        raise ValueError(f"{brief(field)} cannot name a capture; write one such as ip, client.ip or [client][ip]")
    return group_name(field.replace("?", "").strip("[]").replace("][", "."))


def _in_python(found: re.Match[str]) -> str:
    if found["capture"]:
        return f"(?P<{_group(found['capture'])}>"
    if found["repeated"]:
        return f"(?P={_group(found['repeated'])})"
    if found["on"] is not None:
        return _python_flags(found["on"], found["off"] or "")
    if found[0][0] == "[":
        return re.sub(r"\\.", lambda escape: _ESCAPES_IN_CLASS.get(escape[0], escape[0]), found[0])
    return _ESCAPES.get(found[0], found[0])


def _python_flags(on: str, off: str) -> str:
    """Translate inline flags from Logstash's dialect, in which `m` lets `.` match a line break as Python's `s` does.

    `m` is kept as well, because in Logstash `^` and `$` match at every line.
    """
    return f"(?{on}{'s' * ('m' in on and 's' not in on + off)}{off}{'s' * ('m' in off and 's' not in on + off)}"


def _definitions(extend: object) -> dict[str, str]:
    if isinstance(extend, dict):
        return {to_text(name): to_text(text) for name, text in extend.items()}
    if isinstance(extend, list | tuple):
        return {name: text for each in extend for name, text in _definitions(each).items()}
    if isinstance(extend, str) and (found := _DEFINITION.findall(extend)):
        return dict(found)
    if extend is None:
        return {}
    advice = 'give a dict, or a pattern file or a folder of them as in extend=res_file("patterns")'
    raise ValueError(f"extend holds no pattern; {advice}")


class _Expansion:
    def __init__(self, definitions: Mapping[str, str]) -> None:
        self._definitions = definitions
        self._expanded: dict[str, str] = {}
        self._in_progress: list[str] = []

    def expand(self, pattern: str, between: Callable[[str], str] = str) -> str:
        parts, end, length = [], 0, len(pattern)
        for found in _REFERENCE.finditer(pattern):
            name, field = found.groups()
            opening, body = "(?:" if field is None else f"(?P<{_group(field)}>", self._body(name)
            parts += [between(pattern[end : found.start()]), f"{opening}{body})"]
            end, length = found.end(), length + len(body)
            if length > MAX_GROK_LENGTH:
                raise ValueError(f"the pattern expands to more than the limit of {MAX_GROK_LENGTH:,} characters")
        return "".join([*parts, between(pattern[end:])])

    def _body(self, name: str) -> str:
        if name in self._expanded:
            return self._expanded[name]
        if name not in self._definitions:
            hint = suggestion(name[:100], self._definitions) or "; define it with extend="
            raise ValueError(f"unknown pattern {brief(name)}{hint}")
        if name in self._in_progress:
            cycle = " -> ".join([*self._in_progress[self._in_progress.index(name) :], name])
            raise ValueError(f"the pattern {name} is defined by itself: {cycle}")
        if len(self._in_progress) >= MAX_GROK_DEPTH:
            raise ValueError(f"the definitions are nested deeper than the limit of {MAX_GROK_DEPTH}")
        self._in_progress.append(name)
        self._expanded[name] = self.expand(self._definitions[name])
        self._in_progress.pop()
        return self._expanded[name]


@expression(
    Example('regex_replace(v("text"), grok("%{IP}"), "<ip>")', {"text": "from 192.0.2.7"}, "from <ip>"),
    Example('grok("%{TICKET:id}", extend={"TICKET": "T[0-9]+"})', {}, "(?P<id>T[0-9]+)"),
)
def grok(pattern: Text, escape: object = False, extend: object = None) -> str:
    """Return the regular expression for a grok pattern, to use wherever a pattern is taken.

    `%{NAME}` matches a named pattern, and `%{NAME:field}` also captures it, as does `(?<field>...)`. `client.ip` and
    `[client][ip]` both name the field `client.ip`. A suffix such as `:int` is allowed, but values stay text until a
    target's `types` converts them. Other text is a regular expression, or literal with `escape=True`. As in Logstash,
    `(?m)` lets `.` match a line break, so `(?m)%{GREEDYDATA:trace}` takes all the lines of a stack trace.

    `extend` adds patterns, which may refer to others or replace them. It is a dict, the text of Logstash's pattern
    files, or a list of those. `extend=res_file("patterns")` loads one such file, or a folder as `patterns_dir` does.
    """
    from shardmill.rules.functions.grok_library import PATTERNS

    expansion = _Expansion(PATTERNS | _definitions(extend))

    def translate(text: str) -> str:
        return _ONIGURUMA.sub(_in_python, expansion.expand(text, re.escape if escape else str))

    return remember(translate(pattern), WrittenPattern(pattern, translate, bool(escape)))
