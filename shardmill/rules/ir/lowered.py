"""The nodes that only the optimiser's passes produce. They tell the generator how to do something, or what is known."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from shardmill.rules.ir.plan import CallSite, Capture, Expr, Step, node


@node
class TunedMatch(Expr):
    """What `find` returns for a text, or None if the text is None. `find_in_ascii` is equal on ASCII, and faster."""

    site: CallSite
    text: Expr
    find: Callable[[str], Any]
    find_in_ascii: Callable[[str], Any]


@node
class TunedCapture(Capture):
    find_in_ascii: Callable[[str], Any] | None = None
    """Equal to `find` on ASCII text, and faster."""
    never_empty: Sequence[bool] = ()
    """For each name, whether every match gives it some text."""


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


@node
class AreNew(Expr):
    """Whether names from the data differ from each other, from `others`, and from all that the event or script uses."""

    names: Sequence[Expr]
    others: Collection[str]


class LayoutFields(NamedTuple):
    """The fields that an extraction gives for every text of one layout."""

    names: tuple[str | int | None, ...]
    """For each part: its name, or the index of the part that holds its name, or None if the part is not stored."""
    optional: bool = True
    """Whether a part may be None."""
    never_empty: tuple[bool, ...] = ()
    """For each part, whether it has some text unless it is None. Empty if nothing is known."""
    is_plain: bool = False
    """No part holds a character that JSON escapes."""
    full_names: tuple[tuple[str, str], ...] = ()
    """Each name with its full path, if the extraction keeps displaced values."""
    removes_source: bool = False
    affixes: tuple[str, str] = ("", "")
    """What to put before and after each name that a part holds."""
    names_of: Callable[[str], Collection[str]] | None = None
    """If the fields must come in the slice's `KeyOrder`: returns the names that a text gives, in its own order."""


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
