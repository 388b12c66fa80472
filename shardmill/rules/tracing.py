"""Running a script for a preview, which needs what a normal run discards: the input event, and each miss in full.

It runs the same generated loops as a worker does. Previews use nothing else of the compiler's internals.
"""

import re
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from typing import Any, NamedTuple

from shardmill.core.events import Event, encode_lines, parse_event
from shardmill.rules.codegen.loop import Loop
from shardmill.rules.ir import plan
from shardmill.rules.ir.named_fields import NamedFields, named_fields
from shardmill.rules.ir.plan import CallSite
from shardmill.rules.ir.traversal import rewrite, walk
from shardmill.rules.optimize.json_shapes import Structs
from shardmill.rules.program import Program
from shardmill.rules.runtime.outcome import Context, Outcome, miss_message
from shardmill.rules.runtime.run import Run

_MISSPELT_SIMILARITY = 0.8
"""Scripts often test or remove a field that is absent. That is reported only if the event has a very similar one."""


class MissDetail(NamedTuple):
    """One text that an extraction did not match."""

    site: CallSite
    message: str
    text: str
    pattern: re.Pattern[str] | None
    """The regular expression, where the script gives a constant one."""


class _WatchedRun(Run):
    on_miss: Callable[[CallSite, str, bool], None]

    def miss(self, site: CallSite, text: str, is_error: bool = False) -> CallSite:
        self.on_miss(site, text, is_error)
        return super().miss(site, text, is_error)


class WatchedProgram(Program):
    """A program that records what happens to one record. Run one at a time, and call `forget` before each."""

    def __init__(self, program: Program) -> None:
        vars(self).update(vars(program))
        self._patterns = _patterns(self._script)
        self.forget()

    def forget(self) -> None:
        self.entered: Event | None = None
        self.missed: list[MissDetail] = []

    def run_events(self, events: list[Event], context: Context) -> Outcome:
        self.entered = dict(events[0]) if events else None
        return super().run_events(events, context)

    def run_columns(self, columns: Mapping[str, Sequence[str]], context: Context) -> Outcome:
        self.entered = {name: column[0] for name, column in columns.items() if column} or None
        return super().run_columns(columns, context)

    def decode_json_lines(
        self, data: bytes, added: frozenset[str] = frozenset(), *, only_to_run: bool = True
    ) -> Structs | list[Event] | None:
        return super().decode_json_lines(data, added, only_to_run=False)

    def run_structs(self, structs: Structs, context: Context) -> Outcome:
        self.entered = parse_event(encode_lines(structs.records[:1])) if structs.records else None
        return super().run_structs(structs, context)

    def _run(self, loop: Loop, records: Collection[Any], context: Context, *columns: Sequence[Any]) -> Outcome:
        run = _WatchedRun(records, context, self._routing, self._misses_fail)
        run.on_miss = self._keep
        return run.finish(loop(run, *columns))

    def _keep(self, site: CallSite, text: str, is_error: bool) -> None:
        pattern = None if is_error else self._patterns.get(site)
        self.missed.append(MissDetail(site, miss_message(site.function, is_error), text, pattern))


class MissingField(NamedTuple):
    site: CallSite | None
    """None for a step that renames or removes fields, whose place the plan does not keep."""
    name: str
    fields: list[str]
    """The fields that the event had at that point."""


class FieldProbe:
    """Finds the steps that name a missing field, by running a copy of the script that looks before each."""

    def __init__(self, program: Program) -> None:
        self._found: set[tuple[plan.Node, str]] = set()
        self._missing: dict[tuple[plan.Node, str], MissingField] = {}
        script = rewrite(program._script, self._with_look)
        self._program = Program(script, "script", program._routing, program._displacement, False, program._shortcuts)

    def missing_in(self, event: Event, context: Context) -> list[MissingField]:
        """Leave out the fields that their step has found before, which are then optional and not misspelt."""
        self._missing = {}
        self._program.run_events([dict(event)], context)
        return [missing for key, missing in self._missing.items() if key not in self._found]

    def _with_look(self, original: plan.Node, step: Any) -> Any:
        if not (isinstance(original, plan.Step) and (named := named_fields(original)).names):
            return step
        look = plan.Apply(named.site or CallSite("", 0), partial(self._look, original, named), [plan.Given("event")])
        return plan.Block([plan.Extract(look, plan.Constant("overwrite")), step])

    def _look(self, step: plan.Node, named: NamedFields, event: Event) -> list[tuple[str, str]]:
        others = [name.lower() for name in event if name not in named.names]
        for name in named.names:
            if name in event:
                self._found.add((step, name))
            elif named.are_needed or get_close_matches(name.lower(), others, 1, _MISSPELT_SIMILARITY):
                self._missing[step, name] = MissingField(named.site, name, list(event))
        return []


def interrupted_site(error: BaseException) -> CallSite | None:
    """Return the call in the script that was running when a program raised `error`."""
    sites = (frame.f_globals.get("SITES", {}).get(line) for frame, line in traceback.walk_tb(error.__traceback__))
    return next(filter(None, reversed(list(sites))), None)


def _patterns(script: plan.Step) -> dict[CallSite, re.Pattern[str] | None]:
    patterns: dict[CallSite, Any] = {}
    for node in walk(script):
        match node:
            case plan.Capture(site=site, find=find):
                given = [getattr(find, "__self__", None)]
            case plan.Extract(call=plan.Apply(site=site, arguments=arguments)):
                given = [each.value for each in arguments if isinstance(each, plan.Constant)]
            case _:
                continue
        # Other extractors use patterns of their own, which would mean nothing to the script's author.
        if "regex" in site.function:
            patterns[site] = next((each for each in given if hasattr(each, "groupindex")), None)
    return patterns
