"""The nodes that only the optimiser's passes produce. They tell the generator how to do something, or what is known."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from shardmill.rules.ir.plan import NONE, Bind, CallSite, Capture, Expr, Step, node


class ColumnFunction(NamedTuple):
    compute: Callable[[Sequence[Any], Sequence[object] | None], Sequence[object] | None]
    """Takes an argument for each record, and returns a result for each, or None to leave the slice to the plain code.

    It may also be told which records want a result. It may give False for the others.
    """
    note_use: Callable[[None], None] | None
    """Is called for each of those results that the loop uses. None if the plain code costs less than taking one."""


@node
class ByColumn(Expr):
    """`plain`, a pure function of the argument's variable, which can also be computed for a whole slice at once."""

    argument: Bind
    plain: Expr
    new_function: Callable[[], ColumnFunction]
    """Each copy of a step that needs other results gets its own function, so that a rare branch gives up alone."""
    on_demand: bool = False
    """The function saves no time itself, so it runs only if another one needs its results."""


@node
class CaptureGroups(Capture):
    """A capture that takes its texts from `parts`, which is None for a miss, and not from `find`."""

    parts: Expr = NONE
    least_lengths: Sequence[int | None] = ()
    """For each name, the least length of its text, or None if a match may leave it unset."""


@node
class IfDecoded(Expr):
    """`then` where the field was decoded as `kind` together with its record, and `otherwise` anywhere else.

    The generator knows which is the case, and writes only that expression.
    """

    field: str
    kind: type
    then: Expr
    otherwise: Expr


@node
class Decoded(Expr):
    """Within `IfDecoded.then`: the decoded field, or the value that these attributes lead to from it, or None."""

    field: str
    attributes: Sequence[str] = ()


@node
class Storable(Expr):
    """A value that needs no conversion or check before it is stored: it is None, or text within the limits."""

    value: Expr


@node
class Item(Expr):
    items: Expr
    place: int


class LayoutFields(NamedTuple):
    """The fields that an extraction gives for every text of one layout."""

    names: tuple[str | None, ...]
    """For each part: its name, or None if it is not stored. See also `avoid`."""
    optional: bool = True
    """Whether a part may be None."""
    never_empty: tuple[bool, ...] = ()
    """For each part, whether it has some text unless it is None. Empty if nothing is known."""
    is_plain: tuple[bool, ...] = ()
    """For each part, whether it is known to hold no character that JSON escapes."""
    full_names: tuple[tuple[str, str], ...] = ()
    """Each name with its full path, if the extraction keeps displaced values."""
    removes_source: bool = False
    avoid: Callable[[Collection[str]], None] | None = None
    """If given, each part without a name holds fields as JSON members, each after a comma. The generator passes this
    all the names that its loop uses, and the candidate's test must fail if one of those fields has such a name.
    """
    names_of: Callable[[str], Collection[str]] | None = None
    """If the fields must come in the slice's `KeyOrder`: returns the names that a text gives, in its own order."""
    are_raw: bool = False
    """Whether the parts are undecoded JSON."""


class Candidate(NamedTuple):
    """If `test` is true, the extraction would give these `fields`, and `parts` has their values."""

    test: Expr
    parts: Expr
    fields: LayoutFields


@node
class Speculate(Step):
    """An extraction with fast paths for some layouts of its source field.

    Where the generator knows the event's field names, it tries the candidates in turn and then `fallback`. The steps
    that follow are written once for each, so that the names stay known. Anywhere else it writes only `general`.
    """

    site: CallSite
    source: str
    mode: str
    candidates: Sequence[Candidate]
    fallback: Step
    """Does what `general` does, and may also report the text to a learner."""
    general: Step
