"""The state of one run over a slice of records, and the helpers that generated code calls."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter, length_hint
from typing import Any, Literal, cast

import msgspec

from shardmill.core.events import Event
from shardmill.errors import suggestion
from shardmill.rules.ir.plan import CallSite
from shardmill.rules.parameters import Missed, NoElements
from shardmill.rules.runtime import limits
from shardmill.rules.runtime.key_order import KeyOrder
from shardmill.rules.runtime.labels import Growth
from shardmill.rules.runtime.outcome import Context, Failure, Miss, Outcome, WarningName
from shardmill.rules.runtime.values import JsonTooDeep, brief, element_text, is_system_field, to_name

Flow = Literal["one to one", "direct", "buffered"]
"""How a script's events reach their targets: one for each record and all to the default target, any number, or any
number and perhaps through `Run.buffer`.
"""

DATA_ERRORS = (ValueError, ArithmeticError, LookupError, JsonTooDeep, RecursionError)
"""What a function raises for a value that it cannot work on."""
_LONGEST_ESCAPE = len(r"\u0000")
_encode = msgspec.json.Encoder().encode


def no_such_target(name: str, targets: Collection[str], *also_valid: str) -> str:
    hint = suggestion(name[:100], [*targets, *also_valid]) or f"; its targets are {', '.join(targets)}"
    return f"the job has no target {brief(name)}{hint}"


class Routing(msgspec.Struct, frozen=True):
    """The names of a job's targets. If `targets` is None, any name is accepted."""

    targets: Sequence[str] | None
    default: str

    def resolve(self, name: object) -> str:
        target = self.default if name is None else to_name(name)
        if self.targets is not None and target not in self.targets:
            raise ValueError(no_such_target(target, self.targets))
        return target


class EmptiedByMiss(Exception):
    """The extraction at `site` matched nothing, and the event would be delivered with only system fields."""

    def __init__(self, site: CallSite) -> None:
        super().__init__("it matched nothing, and the event was left with only system fields")
        self.site = site


def _shortened(text: str) -> str:
    short = text if len(text) <= limits.MAX_SAMPLE_LENGTH else f"{text[: limits.MAX_SAMPLE_LENGTH - 3]}..."
    return short.encode(errors="replace").decode()


def explain(site: CallSite, error: BaseException) -> str:
    """Return a short message for an exception, which names the function that raised it."""
    if isinstance(error, RecursionError):
        cause = "the value is nested too deeply"
    elif isinstance(error, KeyError) and error.args:
        cause = f"there is no key {brief(error.args[0])}"
    else:
        cause = str(error) or type(error).__name__
    if "'NoneType'" in cause:
        cause += "; is a field missing?"
    return _shortened(f"{site.function}: {cause}")


def _site_of(error: Exception, sites: Mapping[int, CallSite], generated: object) -> CallSite:
    """Find the call in the script that raised, from the innermost line of generated code in the traceback."""
    site = CallSite("rules", 1)
    trace = error.__traceback__
    while trace:
        if trace.tb_frame.f_globals is generated:
            site = sites.get(trace.tb_lineno, site)
        trace = trace.tb_next
    return error.site if isinstance(error, EmptiedByMiss) else site


def fail(reason: str) -> None:
    raise ValueError(reason)


def check_emptied(names: Iterable[str], missed: CallSite | NoElements) -> bool:
    """Deal with an event that has only system fields left.

    If the cause is a miss, fail the event. If it is the split of an empty list, return True, and the event is dropped.
    """
    if not all(map(is_system_field, names)):
        return False
    if isinstance(missed, CallSite):
        raise EmptiedByMiss(missed)
    return True


def check_encodable(event: Event) -> int:
    """Return an event's size as JSON, or fail the event if a function has left it impossible to encode."""
    try:
        return len(_encode(event))
    except UnicodeEncodeError:
        raise ValueError("the result holds a lone surrogate, which is not valid Unicode") from None


class Run:
    """Collects the events, failures, misses and warnings of one slice."""

    def __init__(
        self, records: Collection[Any], context: Context, routing: Routing, misses_fail: bool, flow: Flow = "buffered"
    ) -> None:
        self.slice = records
        self._remaining = iter(records)
        self.records: Iterator[Any] = self._remaining
        """Generated code iterates over this. `index` is worked out from what is left, so the loop need not count."""
        self.context = replace(context, warn=self._warn_once)
        self.warned: dict[WarningName, int] = {}
        """The last record for which a function gave each warning."""
        self.routing = routing
        self.key_orders: dict[CallSite, KeyOrder] = {}
        """The order for each `e_json` that has expanded a document of this slice."""
        self._misses_fail = misses_fail
        self._outcome = Outcome(records=len(records))
        self._targets: dict[str, list[object]] = defaultdict(list)
        self._buffered: list[tuple[str | None, object]] = []
        self.buffer = self._buffered.append
        """Takes (target, event) in scripts where a record can give several results. The target None means dropped."""
        self._first_buffered = self._pieces = self._pieces_length = 0
        self._last_id = (-1, 0)
        """The last record that asked for an id, and how many times it had asked before."""
        self._displaced: tuple[int, dict[str, Any]] = (-1, {})
        self._growth: dict[str | None, Growth] = {}
        """For each labelled target, and under None for the buffer."""
        if context.labelled and flow != "one to one":
            self._growth = {name: Growth(self.target(name)) for name in context.labelled}
            if flow == "buffered":
                self._growth[None] = Growth(self._buffered)
        for growth in self._growth.values():
            self.records = growth.watching(self.records)

    @property
    def index(self) -> int:
        """The place of the current record in the slice."""
        return self._outcome.records - length_hint(self._remaining) - 1

    def target(self, name: str) -> list[object]:
        return self._targets[name]

    def begin_record(self) -> None:
        self._first_buffered = len(self._buffered)
        self._pieces = self._pieces_length = 0

    def record_id(self) -> str:
        index = self.index
        self._last_id = (index, self._last_id[1] + 1 if self._last_id[0] == index else 0)
        return f"{self.context.batch}:{self.context.first_record + index}:{self._last_id[1]}"

    def miss(self, site: CallSite, text: str, is_error: bool = False) -> CallSite:
        """Count a miss and return its site, or fail the event under `on_miss: fail`."""
        if self._misses_fail:
            raise ValueError(f"it matched nothing in {brief(text)}")
        if known := self._outcome.misses.get(site.line):
            known.count += 1
        else:
            self._outcome.misses[site.line] = Miss(site.function, 1, _shortened(text), is_error)
        return site

    def warn(self, name: WarningName, site: CallSite, sample: str) -> None:
        if known := self._outcome.warnings.get((name, site.line)):
            known.count += 1
        else:
            self._outcome.warn(name, site.line, _shortened(sample))

    def _warn_once(self, name: WarningName, sample: str) -> None:
        if self.warned.get(name) != self.index:
            self.warned[name] = self.index
            self._outcome.warn(name, None, _shortened(sample))

    def displaced(self) -> dict[str, Any]:
        """Return the dict in which `Displacement` notes the values that it has kept for the current record."""
        if self._displaced[0] != self.index:
            self._displaced = (self.index, {})
        return self._displaced[1]

    def count_error_as_miss(self, error: Exception, sites: Mapping[int, CallSite], generated: object) -> None:
        """Count a data error as a miss, with its cause as the sample."""
        if self._misses_fail:
            raise error
        site = _site_of(error, sites, generated)
        self.miss(site, explain(site, error).removeprefix(f"{site.function}: "), is_error=True)

    def count_pieces(self, pieces: Sequence[Any]) -> Sequence[Any]:
        self._pieces += len(pieces)
        if self._pieces > limits.MAX_PIECES:
            raise ValueError(f"the record splits into more than the limit of {limits.MAX_PIECES:,} events")
        return pieces

    def count_size(self, piece: Event) -> Event:
        """Add an event's size to the total of its record, and fail the record if that is over the limit."""
        self._pieces_length += check_encodable(piece)
        if self._pieces_length > limits.MAX_PIECES_LENGTH:
            raise ValueError(f"the record splits into more than the limit of {limits.MAX_PIECES_LENGTH:,} bytes")
        return piece

    def release(self, ranked: list[tuple[int, Callable[[object], None], object]]) -> None:
        """Deliver the events of a record that has forked, in the order of their ranks."""
        for _, append, event in sorted(ranked, key=itemgetter(0)):
            append(event)

    def has_room_for(self, texts: object, shared_length: int) -> bool:
        """Tell whether a record's only split has given pieces that are certainly within the limits.

        `shared_length` is that of the names and values that all pieces share, with their punctuation.
        """
        if type(texts) is not list or len(texts) > limits.MAX_PIECES:
            return False
        length = 0
        for text in texts:  # For a few pieces this is three times as fast as `sum`.
            length += shared_length + len(text)
        return length * _LONGEST_ESCAPE <= limits.MAX_PIECES_LENGTH

    def split(
        self,
        site: CallSite,
        event: Event,
        result: Iterable[Any] | Missed | NoElements | None,
        missed: CallSite | NoElements | None,
        into: str | None,
    ) -> tuple[list[Event], CallSite | NoElements | None]:
        """Return the events that go on after a split, and the cause to report if one keeps only system fields."""
        if isinstance(result, Missed):
            return [event], self.miss(site, result.text)
        if isinstance(result, NoElements):
            return [event], missed or result
        if into is not None:
            result = [event] if result is None else ({**event, into: element_text(text)} for text in result)
        return self._collect(cast(Iterable[Event], result)), missed

    def _collect(self, events: Iterable[Event]) -> list[Event]:
        """Collect the result of a split, within the record's limits."""
        pieces = []
        for event in events:
            pieces.append(self.count_size(event))
            self._pieces += 1
            if self._pieces > limits.MAX_PIECES:
                self.count_pieces(())
        if not pieces:
            self.buffer((None, None))
        return pieces

    def fail(self, error: Exception, sites: Mapping[int, CallSite], generated: object) -> None:
        """Record that the current record has failed, and take back the events that it has given so far."""
        del self._buffered[self._first_buffered :]
        site = _site_of(error, sites, generated)
        self._outcome.failures.append(Failure(self.index, site.line, explain(site, error)))

    def _labels(self) -> Mapping[str, Sequence[str]]:
        of_records, failures = self.context.labels, self._outcome.failures
        if not self._growth:
            if failed := {failure.index for failure in failures}:
                of_records = [label for index, label in enumerate(of_records) if index not in failed]
            return {self.routing.default: of_records}
        labels = {name: growth.labels(of_records) for name, growth in self._growth.items()}
        for (name, _), label in zip(self._buffered, labels.pop(None, ()), strict=True):
            if name in labels:
                labels[name].append(label)
        return cast(dict[str, list[str]], labels)

    def finish(self, dropped: int) -> Outcome:
        if self.context.labelled:
            self._outcome.labels.update(self._labels())
        for name, event in self._buffered:
            if name is None:
                dropped += 1
            else:
                self._targets[name].append(event)
        del self.context  # It refers to this run. The cycle would keep the events until a garbage collection.
        self._outcome.dropped = dropped
        self._outcome.targets = {name: events for name, events in sorted(self._targets.items()) if events}
        return self._outcome
