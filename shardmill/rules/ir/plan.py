"""The nodes of a plan, which is the intermediate form of a script in either language.

A node says what is to be done, and never changes. What the optimiser learns from records is kept outside the plan.
Nodes compare by identity, so a pass can use them as keys.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from re import Pattern
from typing import Any, Literal, NamedTuple, TypeVar, dataclass_transform

from shardmill.core.json_paths import JsonPath
from shardmill.rules.ir.syntaxes import Syntax

T = TypeVar("T")


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def node(cls: type[T]) -> type[T]:
    """Declare a kind of node. Only the type checker keeps it frozen, as that takes time at every start."""
    return dataclass(eq=False, repr=False)(cls)


class CallSite(NamedTuple):
    """The place in the script that an error or a miss is reported at."""

    function: str
    line: int
    column: int = 1


class Expr:
    """A node that gives a value."""


class Step:
    """A node that acts on the event."""


Node = Expr | Step


@node
class Constant(Expr):
    value: Any

    def __repr__(self) -> str:
        return repr(self.value)


NONE, TRUE, FALSE = Constant(None), Constant(True), Constant(False)


@node
class Read(Expr):
    """A field's text, or None if the field is missing."""

    name: str


@node
class ReadSeconds(Read):
    """The same, where the text is read as a time and its fraction of a second will make no difference."""


@node
class RawField(Expr):
    """A field without conversion to text: a string, undecoded JSON (whose spelling may differ), or None."""

    name: str


@node
class Has(Expr):
    """Whether any of these fields exists."""

    names: Sequence[str]


@node
class Given(Expr):
    """A value that the running loop supplies.

    `subject` is the text that the enclosing `Extract` works on. `context` and `plugin_context` are the same object,
    but built-in functions read only its times, so their results may be cached. `warned` (whether any function has
    warned in this slice) is used only by the optimiser.
    """

    what: Literal["event", "context", "plugin_context", "record_id", "subject", "warned"]


@node
class Apply(Expr):
    """A call of a Python function."""

    site: CallSite
    function: Callable[..., Any]
    arguments: Sequence[Expr]
    keywords: dict[str, Expr] = field(default_factory=dict)


@node
class Convert(Expr):
    """`value` if its type is exactly `kind`, and otherwise `function(value)`."""

    site: CallSite
    value: Expr
    kind: type
    function: Callable[[Any], Any]


@node
class Tuple(Expr):
    items: Sequence[Expr]


@node
class Concatenate(Expr):
    """The operands one after another, each as `format` shows it."""

    operands: Sequence[Expr]

    @classmethod
    def alternately(cls, texts: Sequence[str], values: Sequence[Expr]) -> "Concatenate":
        """Put a value between each two texts."""
        operands: list[Expr] = [Constant(texts[0])]
        for value, text in zip(values, texts[1:], strict=True):
            operands += [value, Constant(text)]
        return cls([each for each in operands if not (isinstance(each, Constant) and each.value == "")])


@node
class Raise(Expr):
    """Fails the event. It stands for a constant call that failed at compile time, in a branch that may not be taken."""

    site: CallSite
    reason: str


@node
class Choose(Expr):
    condition: Expr
    then: Expr
    otherwise: Expr


@node
class Coalesce(Expr):
    """The first operand that is not None."""

    operands: Sequence[Expr]


@node
class Logic(Expr):
    operator: Literal["and", "or"]
    operands: Sequence[Expr]


@node
class Not(Expr):
    operand: Expr


Comparison = Literal["==", "!=", "<", "<=", ">", ">=", "in", "not in", "is", "is not"]


@node
class Compare(Expr):
    """A chain of comparisons, as in Python. It has one more operand than operators."""

    site: CallSite
    operators: Sequence[Comparison]
    operands: Sequence[Expr]


class Variable(Expr):
    """A value that an `Evaluate`, `Bind`, `Lambda` or `Each` has named."""


@node
class Bind(Expr):
    """Gives a value, and names it for the rest of the expression."""

    variable: Variable
    value: Expr


@node
class Strict(Expr):
    """None if any operand is None, and otherwise the body. This is how SQL's functions treat null."""

    operands: Sequence[Bind | Variable]
    body: Expr


@node
class Lambda(Expr):
    parameters: Sequence[Variable]
    body: Expr


@node
class RegexMatch(Expr):
    """The first match of a pattern in a text, or with `full` its match on the whole text. None for no match or text."""

    site: CallSite
    text: Expr
    pattern: Pattern[str]
    full: bool = False
    group: int | None = None
    """With a group, the value is its text. Otherwise it only tells, by not being None, that there is a match."""


@node
class RegexReplace(Expr):
    """A text with the first `count` matches replaced (all of them for 0), or None if the text is None."""

    site: CallSite
    text: Expr
    pattern: Pattern[str]
    template: str
    replacement: str | Callable[[Any], str]
    """What to pass to `pattern.sub`: the template, or a function that fills it in."""
    parts: Sequence[str | int] | None
    """The template as plain texts and the numbers of groups, if it has no other escapes."""
    count: int
    safe_length: int
    """The result for a text shorter than this cannot exceed the limit on a value's length."""
    general: Callable[[str], str | None]
    """Gives the result for any text, and checks that limit."""


@node
class JsonSelect(Expr):
    """The value at a path in a field's JSON. Null, or a path that leads nowhere, gives `default`."""

    site: CallSite
    field: str
    path: JsonPath
    default: object
    general: Callable[[str | None], Any]
    """Gives the result for any text of the field. It decides what a missing field or invalid JSON means."""


@node
class Evaluate(Step):
    """Names a value for the later steps. If the data makes it fail, it is None and counts as a miss."""

    variable: Variable
    value: Expr


@node
class Block(Step):
    steps: Sequence[Step] = ()


@node
class Switch(Step):
    """Runs the first branch whose condition is true."""

    branches: Sequence[tuple[Expr, Step]]
    otherwise: Step = field(default_factory=Block)


@node
class Fork(Step):
    """Runs every branch whose condition is true, each on its own copy of the event. Nothing follows it.

    Every `Output` of a script that forks has a rank. A record that reaches none of them counts as dropped.
    """

    branches: Sequence[tuple[Expr, Step]]


@node
class Each(Step):
    """Runs the body once for each of some values, each time on a copy of the event. Nothing follows it."""

    site: CallSite
    variable: Variable
    values: Expr
    body: Step


class Drop(Step):
    """Discards the event."""


@node
class Output(Step):
    """Sends the event to a target and stops, or with `copy` sends a copy and goes on."""

    site: CallSite
    target: Expr
    """A name, or None for the default target."""
    copy: bool = False
    extra: Expr = NONE
    """Pairs to store in the event that is sent."""
    rank: int | None = None
    """After a fork, a record's events are delivered together, in the order of their ranks."""


@node
class Set(Step):
    """Evaluates all names and values, then stores them.

    If the names are constant, the mode may also be `replace`, in which None removes the field. A value that is a
    `Variable` must hold text or None.
    """

    site: CallSite
    pairs: Sequence[tuple[Expr, Expr]]
    mode: Expr


@node
class Move(Step):
    """Renames the fields whose names `picks` accepts, in sorted order. Without a `new_name`, it removes them."""

    picks: Callable[[str], object]
    only: Sequence[str] | None
    """All the names that `picks` accepts, or None if they cannot be listed."""
    new_name: str | None = None
    spared: Collection[str] | None = None
    """For a removal: all the names that `picks` refuses, if they can be listed."""


@node
class Change(Step):
    """A call that may change the event in any way."""

    call: Apply


class Recheck(Step):
    """Follows a step that may set or drop any field, and removes the displaced values of the names that it changed."""


@node
class Split(Step):
    """A call that returns the events that replace this one, or `Missed`, or `NoElements`."""

    call: Apply
    into: str | None = None
    """If given, the call returns this field's value for each event, as `split_array` does, or None for no split."""


@node
class Extract(Step):
    """An extraction whose field names come from the data. The call returns pairs, `Extracted` or `Missed`."""

    call: Apply
    mode: Expr
    subject: Expr | None = None
    """The text to extract from. If it turns out to be None, the step is skipped."""
    syntax: Syntax | None = None
    """What the call parses, if the subject is a `Read` and the optimiser may learn how its texts are laid out."""


@node
class Capture(Step):
    """An extraction whose field names are in the script."""

    site: CallSite
    source: str
    find: Callable[[str], Any]
    """Takes the source field's text. Returns None for a miss, and otherwise a text or None for each name."""
    names: Sequence[str | None]
    mode: str
    groups: Sequence[int] = ()
    """If given, `find` returns a match object, and these groups have the texts. They are one group, or all."""
    pattern: Pattern[str] | None = None
    """Given if `find` is this pattern's `search`."""
    find_in_column: Callable[[Sequence[str]], Sequence[object]] | None = None
    """Gives what `find` does for many texts at once, in less time. It may raise to leave them to `find`."""
    path: JsonPath = ()
    """Given if `find` selects the value at this path in JSON text."""


@node
class Unpack(Step):
    """Stores each item of a sequence of texts under its name. An item or a name may be None, and is then skipped."""

    parts: Expr
    names: Sequence[str | None]
    mode: str
