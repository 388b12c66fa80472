"""Running a script for a preview, which needs what a normal run discards: the input event, and each miss in full.

It runs the same generated loops as a worker does. Previews use nothing else of the compiler's internals.
"""

import re
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from shardmill.core.events import Event, encode_lines, parse_event
from shardmill.rules.codegen.loop import Loop
from shardmill.rules.ir import plan
from shardmill.rules.ir.plan import CallSite
from shardmill.rules.ir.traversal import rewrite, walk
from shardmill.rules.optimize.json_shapes import Structs
from shardmill.rules.program import Program
from shardmill.rules.runtime.outcome import Context, Outcome, miss_message
from shardmill.rules.runtime.run import Run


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
    site: CallSite
    name: str
    fields: list[str]
    """The fields that the event had at that point."""


class FieldProbe:
    """Finds the extractions whose source field is missing, by running a copy of the script that looks before each."""

    def __init__(self, program: Program) -> None:
        self._found: set[CallSite] = set()
        self._missing: dict[CallSite, MissingField] = {}
        script = rewrite(program._script, self._with_look)
        self._program = Program(script, "script", program._routing, program._displacement, False, program._shortcuts)

    def missing_in(self, event: Event, context: Context) -> list[MissingField]:
        """Leave out the extractions that have found their field before, which is then optional and not misspelt."""
        self._missing = {}
        self._program.run_events([dict(event)], context)
        return [missing for site, missing in self._missing.items() if site not in self._found]

    def _with_look(self, original: plan.Node, step: Any) -> Any:
        match original:
            case (
                plan.Capture(site=site, source=name)
                | plan.Extract(call=plan.Apply(site=site), subject=plan.Read(str(name)))
            ):
                look = plan.Apply(site, partial(self._look, site, name), [plan.Given("event")])
                return plan.Block([plan.Extract(look, plan.Constant("overwrite")), step])
        return step

    def _look(self, site: CallSite, name: str, event: Event) -> list[tuple[str, str]]:
        if name in event:
            self._found.add(site)
        else:
            self._missing[site] = MissingField(site, name, list(event))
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
