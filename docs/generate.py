"""Write docs/functions.md and docs/spl-functions.md from the declarations: python docs/generate.py"""

import inspect
import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from shardmill.rules import registry
from shardmill.rules.ir.plan import Expr
from shardmill.rules.registry import Example, Function, Kind, Language
from shardmill.rules.runtime.values import stored
from shardmill.rules.spl.instructions import INSTRUCTIONS

PAGE = Path(__file__).with_name("functions.md")
SPL_PAGE = Path(__file__).with_name("spl-functions.md")

INTRODUCTION = """\
# Function reference

<!-- Written by docs/generate.py from the functions' docstrings and examples. -->

A *statement* acts on the event, and stands on a line of its own or inside `e_if` and its kin. Every other function
gives a value and is used as an argument. In an example, `event` is the input and `gives` is the text that `e_set` would
store, or for a statement the events that come out. The test suite runs every example that needs no file or server.
"""

SPL_INTRODUCTION = """\
# SPL instructions and functions

<!-- Written by docs/generate.py from the declarations and their examples. -->

[SPL](spl.md) describes the language. The test suite runs every example here.

In a signature, brackets mark an optional parameter and `...` one that repeats. A capital letter stands for one type
throughout: `N` for a number, `O` for a type with an order, `J` and `K` for a scalar, and any other letter for any
type. `lambda(A, R)` takes an `A` and returns an `R`. A `regex`, `path`, `format`, `layout`, `joda_format`,
`joda_layout`, `unit`, `zone` or `form` is a varchar, checked before the job starts if it is a constant. A null argument
gives null, unless its type is `S`.
"""


def is_statement(function: Function) -> bool:
    if function.kind is Kind.FORM:
        return inspect.signature(function.implementation, eval_str=True).return_annotation is not Expr
    return function.kind is not Kind.EXPRESSION


def families() -> dict[str, list[Function]]:
    """Return the built-in functions by module. Modules with statements come first."""
    by_module = defaultdict(list)
    for name, function in sorted(registry.functions().items()):
        if name == function.name and function.is_built_in:
            by_module[function.implementation.__module__].append(function)
    return dict(sorted(by_module.items(), key=lambda item: (not any(map(is_statement, item[1])), item[0])))


def _heading_and_text(module: str) -> tuple[str, str]:
    heading, _, text = (inspect.getdoc(sys.modules[module]) or module).partition("\n\n")
    return " ".join(heading.split()).removesuffix("."), text


def _anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _example(function: Function, example: Example) -> Iterator[str]:
    if example.event:
        yield f"# event: {_json(dict(example.event))}"
    yield example.call
    if not example.runnable and example.result is None:
        return
    if is_statement(function):
        events = example.result if isinstance(example.result, list) else [example.result]
        yield from [f"# gives: {_json(event)}" for event in events] or ["# gives no event"]
    elif (text := stored(example.result)) is None:
        yield "# gives None"
    else:
        yield f"# gives: {text if text and text.isprintable() and text == text.strip() else _json(text)}"


def _entry(function: Function) -> Iterator[str]:
    aliases = sorted(function.aliases)
    yield f"### {function.name}"
    yield f"`{function.name}{function.signature}`{' (statement)' if is_statement(function) else ''}"
    yield function.reference
    if aliases:
        yield f"Also named {', '.join(f'`{alias}`' for alias in aliases)}."
    examples = "\n\n".join("\n".join(_example(function, example)) for example in function.examples)
    yield f"```python\n{examples}\n```"


def _blocks() -> Iterator[str]:
    yield INTRODUCTION.strip()
    rows = ["| Family | Functions |", "|---|---|"]
    for module, functions in families().items():
        heading, _ = _heading_and_text(module)
        links = ", ".join(f"[{function.name}](#{_anchor(function.name)})" for function in functions)
        rows.append(f"| [{heading}](#{_anchor(heading)}) | {links} |")
    yield "\n".join(rows)
    for module, functions in families().items():
        heading, text = _heading_and_text(module)
        yield f"## {heading}"
        if text:
            yield text
        for function in functions:
            yield from _entry(function)
    yield "## Functions that are refused"
    yield "A script that names one of these does not start."
    advice = [f"| `{name}` | {text.replace('|', '&#124;')} |" for name, text in sorted(registry.refusals().items())]
    yield "\n".join(["| Name | Why, and what to use |", "|---|---|", *advice])


def reference() -> str:
    return "\n\n".join(_blocks()) + "\n"


def _spl_blocks() -> Iterator[str]:
    yield SPL_INTRODUCTION.strip()
    yield "## Instructions"
    for name, instruction in sorted(INSTRUCTIONS.items()):
        script, event, results = instruction.example
        lines = [f"-- event: {_json(event)}", script, *(f"-- gives: {_json(result)}" for result in results)]
        yield from (
            f"### {name}",
            f"`{instruction.usage}`",
            instruction.reference,
            "\n".join(["```sql", *lines, "```"]),
        )
    rows = defaultdict(list)
    for name in sorted(registry.functions(Language.SPL)):
        for function in registry.overloads(name, Language.SPL):
            if function.name != name or not function.sql:
                continue
            [example] = function.examples
            cells = [
                ", ".join(f"`{alias}`" for alias in (name, *function.aliases)),
                "<br>".join(f"`{signature}`" for signature in function.sql.signatures),
                " ".join(function.reference.split()),
                f"`{example.call}` gives {'null' if example.result is None else f'`{example.result}`'}",
            ]
            rows[function.sql.family].append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    for family in sorted(rows):
        yield f"## {family}"
        yield "\n".join(["| Function | Signature | What it does | Example |", "|---|---|---|---|", *rows[family]])


def spl_reference() -> str:
    return "\n\n".join(_spl_blocks()) + "\n"


if __name__ == "__main__":
    SPL_PAGE.write_text(spl_reference(), "utf-8")
    PAGE.write_text(reference(), "utf-8")
