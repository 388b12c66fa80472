"""Keeping an extracted value when another value already has its field name.

Such a value is called displaced, and is stored under its full path, as in `body.user.id`. It is left out if the script
sets or drops the short name, because a script that masks `email` must not deliver a second address as
`body.contact.email`.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from shardmill.core.events import Event
from shardmill.rules.ir import plan
from shardmill.rules.ir.plan import CallSite
from shardmill.rules.ir.traversal import walk
from shardmill.rules.runtime import limits
from shardmill.rules.runtime.key_order import KeyOrder
from shardmill.rules.runtime.run import Run
from shardmill.rules.runtime.values import read_field, store, stored, to_name

_REMEMBERED_NAMES = 1024
Places = Sequence[int]


@dataclass(slots=True)
class Extracted(ABC):
    """What an extractor returns instead of plain pairs, to have displaced values kept."""

    field: str
    pairs: Sequence[tuple[str, object]]

    @abstractmethod
    def store(self, event: Event, mode: str, key_orders: dict[CallSite, KeyOrder] | None, site: CallSite) -> Places:
        """Store the pairs under their short names, and return the places of those that may have been displaced.

        `key_orders` is None if the fields must come in the order of the pairs.
        """

    def full_name(self, place: int) -> str:
        """Return the full path of the pair at a place."""
        return f"{self.field}.{self.pairs[place][0]}"

    def in_order(self, key_orders: dict[CallSite, KeyOrder] | None, site: CallSite) -> dict[str, object]:
        """Return each name with its last value, in the slice's order. Names that the pairs lack may have None."""
        if key_orders is None:
            return dict(self.pairs)
        return (key_orders.get(site) or key_orders.setdefault(site, KeyOrder(dict(self.pairs)))).arrange(self.pairs)


@dataclass(slots=True)
class TextPairs(Extracted):
    """Keys and values that were cut from a field's text."""

    removes_field: bool = False

    def store(self, event: Event, mode: str, key_orders: dict[CallSite, KeyOrder] | None, site: CallSite) -> Places:
        if self.removes_field:
            del event[self.field]
        values = dict(self.pairs)
        clashes = len(values) < len(self.pairs) or not event.keys().isdisjoint(values)
        if clashes or (mode.endswith("auto") and "" in values.values()):
            store(event, self.pairs, mode)
        else:
            event.update(values)  # type: ignore[arg-type]
        return range(len(self.pairs)) if clashes and mode.startswith("fill") else ()


@dataclass(slots=True)
class Members(Extracted):
    """The members of a JSON object. A value that loses its name is not kept."""

    def store(self, event: Event, mode: str, key_orders: dict[CallSite, KeyOrder] | None, site: CallSite) -> Places:
        store(event, self.in_order(key_orders, site).items(), mode)
        return ()


class Displacement:
    """Decides which displaced values one script keeps. The front end passes each statement to `note`, in order."""

    def __init__(self) -> None:
        self._steps: list[tuple[CallSite, plan.Step]] = []
        self._has_extracted = False
        self.rechecks = False
        """Whether the script has a `plan.Recheck`."""
        self.shows_order = False
        """Whether the script can put the order of fields into a value. Each document then keeps its own order."""
        self._names_of = lru_cache(_REMEMBERED_NAMES)(self._follow)

    def note(self, site: CallSite, step: plan.Step) -> list[plan.Step]:
        """Record a statement, and return the steps that must be added after it."""
        self._steps += [(site, each) for each in (step.steps if isinstance(step, plan.Block) else [step])]
        needs_recheck = self._has_extracted and _may_change_any_field(step)
        self._has_extracted |= isinstance(step, plan.Extract)
        self.rechecks |= needs_recheck
        return [plan.Recheck()] * needs_recheck

    def keeps(self, site: CallSite, name: str) -> bool:
        """Tell whether a value that loses this name in the extraction at `site` is kept."""
        return bool(self._names_of(site, name))

    def _follow(self, extraction: CallSite, name: str) -> Collection[str]:
        """Return the names that a field may have after the script's renames, or none if it is set or dropped."""
        names = {name}
        for site, step in self._steps:
            is_later = (site.line, site.column) > (extraction.line, extraction.column)
            if is_later and isinstance(step, plan.Move) and any(map(step.picks, names)):
                if step.new_name is None:
                    return ()
                names.add(step.new_name)
            elif not names.isdisjoint(_names_set(step, is_later)):
                return ()
        return names

    def store(self, run: Run, site: CallSite, event: Event, extracted: Extracted, mode: str) -> None:
        """Store an extraction's pairs, keep those that were displaced, and warn of them."""
        if not (places := extracted.store(event, mode, None if self.shows_order else run.key_orders, site)):
            return
        sample, length, pairs = None, 0, extracted.pairs
        numbers: dict[str, int] = {}
        for place in places:
            name, value = pairs[place]
            if value is event.get(name) or not (text := stored(value)) or text == (holder := read_field(event, name)):
                continue
            if not self.keeps(site, name):
                if name == extracted.field:
                    sample = sample or left_out(extracted.full_name(place), name)
                continue
            full = path = extracted.full_name(place)
            while full in event and read_field(event, full) != text:
                numbers[path] = numbers.get(path, 1) + 1
                full = f"{path}_{numbers[path]}"
            limits.check_length(length := length + len(full))
            event[full if full.isascii() else to_name(full)] = text
            sample = sample or full
            if self.rechecks:
                run.displaced()[full] = (site, name, holder, text)
        if sample:
            run.warn("displaced_value", site, sample)

    def recheck(self, run: Run, event: Event) -> None:
        """Remove each displaced value whose short name no longer has the value that displaced it."""
        for full, (site, name, holder, text) in run.displaced().items():
            is_unchanged = holder and any(read_field(event, each) == holder for each in self._names_of(site, name))
            if not is_unchanged and event.get(full) == text:
                del event[full]


def left_out(full_name: str, field: str) -> str:
    """Return the warning for a key that has the same name as the field it came from.

    Scripts drop that field to get rid of the raw text, and their authors would not expect to lose the key as well.
    """
    return f"{full_name} is left out; to keep it, rename '{field}' before extracting from it"


def _names_set(step: plan.Step, is_later: bool) -> Iterator[object]:
    """Yield the names that a step sets. `is_later` tells whether it comes after the extraction in question.

    An earlier extraction counts only if it overwrites the field that it reads, which is how a script masks a value.
    """
    match step:
        case plan.Set(pairs=pairs):
            yield from (name.value for name, _ in pairs if isinstance(name, plan.Constant))
        case plan.Move(new_name=new_name):
            yield new_name
        case plan.Capture(source=source, names=names, mode=mode) if mode.startswith("overwrite"):
            yield from (name for name in names if is_later or name == source)
        case plan.Unpack(parts=parts, names=names, mode=mode) if mode.startswith("overwrite"):
            read = {node.name for node in walk(parts) if isinstance(node, plan.Read)}
            yield from (name for name in names if is_later or name in read)


def _may_change_any_field(step: plan.Step) -> bool:
    """Whether a statement may set or drop fields whose names are known only when it runs."""
    match step:
        case plan.Set(pairs=pairs):
            return not all(isinstance(name, plan.Constant) for name, _ in pairs)
        case plan.Extract(mode=mode, syntax=None):
            return not isinstance(mode, plan.Constant) or mode.value.startswith("overwrite")
    return isinstance(step, plan.Change)
