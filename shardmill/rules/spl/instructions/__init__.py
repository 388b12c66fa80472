"""SPL's instructions, such as `where` and `parse-json`: how to declare one, and how its options are read."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from shardmill.errors import suggestion
from shardmill.rules.ir.plan import CallSite
from shardmill.rules.parameters import Missed, Pairs
from shardmill.rules.runtime.displacement import Extracted
from shardmill.rules.runtime.values import brief
from shardmill.rules.spl import effects
from shardmill.rules.spl.stages import Pipeline
from shardmill.rules.spl.tokens import ScriptError, Token, Tokens

_MODES = {"overwrite": "overwrite", "preserve": "add"}
_ESCAPE = re.compile(r"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{2})|([tnrfvab\\]))")
_CONTROLS = dict(zip("tnrfvab\\", "\t\n\r\f\v\a\b\\", strict=True))


@contextmanager
def errors_at(token: Token) -> Iterator[str]:
    """Yield a token's text, and report a ValueError from the block as an error of the script at that token."""
    try:
        yield token.text
    except ValueError as error:
        raise ScriptError(token, str(error)) from None


def refuse_repeats(names: Iterable[Token]) -> None:
    seen = set()
    for token in names:
        if token.text in seen:
            raise ScriptError(token, f"the field {brief(token.text)} is named twice")
        seen.add(token.text)


@dataclass
class InstructionCall:
    """An instruction in a script, with its options parsed. `tokens` stands at its first argument."""

    site: CallSite
    tokens: Tokens
    options: dict[str, Token]
    """The value of each option, or the name of a switch."""

    def text(self, option: str, default: str = "") -> str:
        return self.options[option].text if option in self.options else default

    def unescaped(self, option: str, default: str = "") -> str:
        """Return the text of an option that takes escapes for control characters."""
        return _ESCAPE.sub(
            lambda it: _CONTROLS.get(it[3]) or chr(int(it[1], 8) if it[1] else int(it[2], 16)),
            self.text(option, default),
        )

    @property
    def mode(self) -> str:
        """The overwrite mode that `-mode` stands for."""
        if (mode := self.text("mode", "overwrite").lower()) not in _MODES:
            raise ScriptError(self.options["mode"], f"-mode must be 'overwrite' or 'preserve', not {brief(mode)}")
        return _MODES[mode]


def note_extraction(
    use: InstructionCall,
    pipeline: Pipeline,
    source: str,
    extract: Callable[[str], Pairs | Extracted | Missed],
    syntax: effects.Syntax | None = None,
) -> None:
    """Add the effect of an extractor that takes the names of its fields from the text."""

    def pairs(text: str) -> Pairs:
        found = extract(text)
        return () if isinstance(found, Missed) else found.pairs if isinstance(found, Extracted) else found

    overwrites, prefix = use.mode == "overwrite", use.text("prefix")
    pipeline.effects.append(effects.Extraction(source, overwrites, pairs, syntax, None, prefix, pipeline.protected))


def note_capture(
    use: InstructionCall,
    pipeline: Pipeline,
    source: str,
    find: Callable[[str], Sequence[str | None] | None],
    names: Sequence[str | None],
    syntax: effects.Syntax | None = None,
) -> None:
    """Add the effect of an extractor that finds one value for each of `names`."""

    def pairs(text: str) -> Pairs:
        return [(name, value) for name, value in zip(names, find(text) or (), strict=False) if name is not None]

    pipeline.effects.append(effects.Extraction(source, use.mode == "overwrite", pairs, syntax, names))


Build = Callable[[InstructionCall, Pipeline], None]


class Example(NamedTuple):
    script: str
    event: dict[str, str]
    results: list[dict[str, str]]


@dataclass(frozen=True)
class Instruction:
    usage: str
    """The syntax. It also declares the options: a switch `[-keep]`, a number `[-limit=n]`, a string `[-path='p']`."""
    example: Example
    build: Build

    @property
    def reference(self) -> str:
        return inspect.getdoc(self.build) or ""

    def read(self, keyword: Token, tokens: Tokens, pipeline: Pipeline) -> None:
        known = dict(word.strip("[-]").partition("=")[::2] for word in self.usage.split() if word.startswith("[-"))
        options: dict[str, Token] = {}
        while known and tokens.accept("-"):
            name = tokens.hyphenated("an option")
            if name.key not in known:
                hint = suggestion(f"-{name.key[:60]}", [f"-{each}" for each in known]) or f"; write {self.usage}"
                raise ScriptError(name, f"{keyword.key} has no option {brief(f'-{name.text}')}{hint}")
            if name.key in options:
                raise ScriptError(name, f"the option -{name.key} is given twice")
            options[name.key] = name
            if known[name.key]:
                tokens.expect("=")
                options[name.key] = (
                    tokens.expect_kind("a number", "number") if known[name.key] == "n" else tokens.string()
                )
            elif tokens.peek().key == "=":
                raise ScriptError(name, f"the switch -{name.key} takes no value")
        self.build(InstructionCall(keyword.site(), tokens, options), pipeline)


INSTRUCTIONS: dict[str, Instruction] = {}


def instruction(usage: str, script: str, event: dict[str, str], *results: dict[str, str]) -> Callable[[Build], Build]:
    """Declare an instruction, with an example: a script, an event and the events that come out."""

    def declare(build: Build) -> Build:
        INSTRUCTIONS[usage.split()[0]] = Instruction(usage, Example(script, event, list(results)), build)
        return build

    return declare
