"""Building and loading Python source code.

No text from a script or from data is ever written into the source. Every value is reached through a numbered global.
"""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from shardmill.rules.ir.plan import CallSite, Variable

_MARK = "\0"
_BUILT_INS = (Exception, enumerate, int, len, str, type, zip, __import__)
"""The only built-ins that generated code sees. `datetime.strftime` and others need their caller's `__import__`."""


def f_string(pieces: Iterable[str]) -> str:
    """Return an f-string that joins some expressions. None of them may span lines or hold a single quote."""
    return f"f'{''.join(f'{{{piece}}}' for piece in pieces)}'"


class Column(NamedTuple):
    """Code that gives a value for each record of the slice. In it, each `{}` stands for one of the next columns."""

    code: str
    source: "Column | None" = None
    wanted: "Column | None" = None
    """Tells for which records a value is likely to be needed."""
    as_texts: str | None = None
    """If the values are known to be texts or None: code like `code` that gives the empty text for None."""
    note_use: str | None = None
    """Code for the `ColumnFunction.note_use` of the function that gives the values."""


class CodeBuilder:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.preamble: list[str] = []
        """Lines that run once for each slice, before its first record."""
        self._namespace: dict[str, Any] = {"__builtins__": {each.__name__: each for each in _BUILT_INS}}
        self._names: dict[int, str] = {}
        self._locals: dict[Variable, str] = {}
        self._sites: list[CallSite] = []
        self._numbers = itertools.count()
        self.bits_used = 0
        self._column_names: dict[Column, str] = {}
        self._computed: set[Column] = set()
        self.function_columns: dict[tuple[object, Column, Column | None], Column] = {}
        """The results of each column function, by its arguments and the records that want them."""
        self.variable_columns: dict[Variable, Column | None] = {}

    def constant(self, value: object) -> str:
        """Return the name by which the code can refer to a value."""
        if value is None or isinstance(value, bool):
            return repr(value)
        if id(value) not in self._names:
            self._names[id(value)] = name = self.fresh("k")
            self._namespace[name] = value
        return self._names[id(value)]

    def local(self, variable: Variable) -> str:
        return self._locals.setdefault(variable, f"v{len(self._locals)}")

    @property
    def has_columns(self) -> bool:
        return bool(self._column_names)

    def column_name(self, column: Column) -> str:
        """Return the variable for a column. It holds None unless `compute` is called too."""
        if column not in self._column_names:
            self._column_names[column] = name = self.fresh("column")
            self.preamble.append(f"{name} = None")
        return self._column_names[column]

    def compute(self, column: Column) -> str:
        """Have the preamble compute a column, and return its variable. That holds None for a slice where this fails."""
        name = self.column_name(column)
        if column not in self._computed:
            self._computed.add(column)
            source, wanted = (each and self.compute(each) for each in (column.source, column.wanted))
            code = f"{source} and {column.code.format(source, wanted)}" if source else column.code
            self.preamble.append(f"{name} = {code}")
        return name

    def fresh(self, prefix: str = "t") -> str:
        """Return a name that has not been used."""
        return f"{prefix}{next(self._numbers)}"

    def new_bit(self) -> int:
        """Return the mask of a bit that has not been used."""
        self.bits_used += 1
        return 1 << (self.bits_used - 1)

    def at(self, site: CallSite) -> str:
        """Return code that starts a new line, so it must be placed inside brackets.

        An exception from that line is reported at `site`. The traceback tells the line, so this costs no time to run.
        """
        self._sites.append(site)
        return f"\n{len(self._sites) - 1}{_MARK}"

    def add(self, line: str) -> None:
        self.lines.append(line)

    def assign(self, code: str) -> str:
        """Write a line that evaluates an expression, and return the variable that holds its value."""
        name = self.fresh()
        self.add(f"{name} = ({code})")
        return name

    def call(self, site: CallSite, function: object, *arguments: str) -> str:
        """Write a call whose exceptions are reported at `site`, and return the variable that holds its result."""
        return self.assign(f"{self.at(site)}{self.constant(function)}({', '.join(arguments)})")

    @contextmanager
    def writing_to(self, lines: list[str]) -> Iterator[None]:
        """Within the `with` block, add code to this list."""
        outer, self.lines = self.lines, lines
        yield
        self.lines = outer

    def add_block(self, header: str, lines: list[str]) -> None:
        self.lines += [header, *(f" {line}" for line in lines or ["pass"])]

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        lines: list[str] = []
        with self.writing_to(lines):
            yield
        self.add_block(header, lines)

    def load(self, name: str) -> Any:
        """Run the source, and return what it defines as `name`.

        The source may refer to SITES, which has the call site of each line, and to GENERATED, which is its globals.
        """
        sites: dict[int, CallSite] = {}
        lines = "\n".join(self.lines).split("\n")
        for index, line in enumerate(lines):
            if _MARK in line:
                number, lines[index] = line.split(_MARK)
                sites[index + 1] = self._sites[int(number)]
        self._namespace |= {"SITES": sites, "GENERATED": self._namespace}
        exec(compile("\n".join(lines), "<rules>", "exec"), self._namespace)
        return self._namespace[name]
