"""Fast paths for extractions whose field names come from the data.

A log usually has few layouts: the same keys in the same order. A learner finds them in the texts that took the general
path. The generator then keeps each layout's fields in local variables, behind a test that the text has that layout.
"""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from shardmill.rules.ir import lowered, plan
from shardmill.rules.ir.lowered import Candidate, LayoutFields
from shardmill.rules.ir.plan import NONE, CallSite, Expr, Step
from shardmill.rules.optimize.column_functions import apply_ahead
from shardmill.rules.optimize.learning import Backoff, Learner

_MAX_SAMPLES = 64
_Parts = Sequence[str | None] | None


def is_found(site: CallSite, variable: plan.Variable, value: Expr) -> Expr:
    """Plan to name a value and test that it is not None."""
    return plan.Compare(site, ["is not"], [plan.Bind(variable, value), NONE])


class JsonLayout(NamedTuple):
    """Functions that return the leaves of a document that has no members but certain ones, and else None."""

    field: str
    from_text: Callable[[Any], _Parts]
    """Takes the field as a string or as undecoded JSON."""
    kind: type
    from_decoded: Callable[[Any], _Parts]
    """Takes the field decoded as `kind`."""
    fields: LayoutFields

    def candidate(self, site: CallSite) -> Candidate:
        from_decoded = apply_ahead(site, self.from_decoded, lowered.Decoded(self.field))
        read = plan.Read if self.fields.are_raw else plan.RawField  # Undecoded members keep the text's white space.
        from_text = apply_ahead(site, self.from_text, read(self.field))
        parts = plan.Variable()
        fits = is_found(site, parts, lowered.IfDecoded(self.field, self.kind, from_decoded, from_text))
        return Candidate(fits, parts, self.fields)


class Layout(Hashable, Protocol):
    def candidate(self, site: CallSite) -> Candidate: ...


L = TypeVar("L", bound=Layout)


class LayoutLearner(Learner, Generic[L]):
    """Learns the layouts of one `Extract` step. Its decision is the layouts, or None while it has given up."""

    break_even: ClassVar[float]
    """If a larger share of the records fits no layout, trying the layouts costs more than it saves."""
    ignored_share: ClassVar[float] = 0
    ignored_count: ClassVar[int] = 0
    """Nothing is learned from a slice unless both a larger share and a larger number of its texts fit no layout."""

    def __init__(self, field: str) -> None:
        self.field = field
        self.layouts: tuple[L, ...] = ()
        """The most common comes first."""
        self._samples: list[str] = []
        self._records = self._unfitted = 0
        self._using = Backoff(4000, self.break_even)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.layouts = ()
        # Learning takes milliseconds, and so does the new loop. Each slice that is learned from counts as a miss.
        self._learning = Backoff(32, tolerated=1 / 8)

    def decide(self, records: int, times: object) -> tuple[L, ...] | None:
        samples, is_needed = self._samples, self._unfitted > max(self._records * self.ignored_share, self.ignored_count)
        self._using.misses += self._unfitted if self.layouts else 0
        self._samples, self._unfitted, self._records = [], 0, records
        if not self._using.allows(records):
            self._start_afresh()
            return None
        if self._learning.allows(1) and is_needed:
            self._learning.misses += 1
            self.layouts = self._learn(samples)
        return self.layouts

    def apply(self, node: plan.Extract, decision: tuple[L, ...] | None) -> Step:
        if decision is None:
            return node
        assert node.subject and isinstance(node.mode, plan.Constant)
        site = node.call.site
        observed = replace(node, subject=plan.Apply(site, self._observe, [node.subject]))
        candidates = [layout.candidate(site) for layout in decision]
        return lowered.Speculate(site, self.field, node.mode.value, candidates, observed, node)

    def _observe(self, text: str | None) -> str | None:
        """Generated code passes each text that fits no layout through this."""
        if text is not None:
            self._unfitted += 1
            if len(self._samples) < _MAX_SAMPLES:
                self._samples.append(text)
        return text

    @abstractmethod
    def _learn(self, samples: Sequence[str]) -> tuple[L, ...]:
        """Return the layouts to use from now on, given some texts that fit none of the current ones."""
