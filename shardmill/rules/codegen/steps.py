"""Code for the steps of a script: branches, forks, splits and outputs. `stores` has those that set fields."""

from collections.abc import Sequence
from contextlib import nullcontext

import msgspec
from msgspec.structs import replace

from shardmill.rules.codegen import stores
from shardmill.rules.codegen.builder import CodeBuilder
from shardmill.rules.codegen.columns import records_where
from shardmill.rules.codegen.expressions import code_for_variable, code_of
from shardmill.rules.codegen.fields import Fields, Slot
from shardmill.rules.codegen.order import name_lists_of
from shardmill.rules.codegen.ranked import RankedOutputs
from shardmill.rules.codegen.results import write_emptiness_check, write_result
from shardmill.rules.ir import lowered, plan
from shardmill.rules.ir.plan import CallSite, Constant, Step
from shardmill.rules.ir.traversal import flatten, sees_event, walk
from shardmill.rules.runtime.displacement import Displacement
from shardmill.rules.runtime.run import DATA_ERRORS, Routing, check_encodable
from shardmill.rules.runtime.values import element_text, store

_MAX_COPIED_NODES = 4000
"""Each fast path for a layout copies the steps after it, so a long script gets fewer of them."""


def _evaluated_first(step: Step) -> object:
    """Return the part of a step that runs before any of its branches does."""
    if isinstance(step, plan.Switch | plan.Fork):
        return [condition for condition, _ in step.branches]
    return step.values if isinstance(step, plan.Each) else step


def _splits(step: Step) -> bool:
    return any(isinstance(node, plan.Split) for node in walk(step))


def _has_fast_path(node: plan.Node) -> bool:
    return bool(node.candidates if isinstance(node, lowered.Speculate) else isinstance(node, plan.Split) and node.into)


class _Place(msgspec.Struct, frozen=True):
    """Where code is being written: in the loop itself, or in a function that continues after a split."""

    leave: str
    """The statement that ends the work on an event."""
    rest: str | None = None
    """The generated function that holds all the steps that follow. It is set wherever a split may occur."""


class StepWriter:
    """Writes one script. The methods that write steps return whether an event can go on after those steps."""

    def __init__(
        self, builder: CodeBuilder, script: Step, routing: Routing, displacement: Displacement, most_candidates: int
    ) -> None:
        self._builder, self._routing, self._displacement = builder, routing, displacement
        self._script = plan.Block([script, plan.Output(CallSite("e_output", 1), plan.NONE)])
        nodes = list(walk(script))
        self._buffers = _splits(script) or any(isinstance(node, plan.Output) and node.copy for node in nodes)
        """Whether a record can fail after it has given an event. Events then go to a buffer that can take them back."""
        self._can_miss = any(isinstance(node, plan.Extract | plan.Capture | plan.Split) for node in nodes)
        self._candidates_left = min(most_candidates, _MAX_COPIED_NODES // max(len(nodes), 1))
        self._copies_left = self._candidates_left
        self._loops = any(isinstance(node, plan.Each) for node in nodes)
        self._splits_once = sum(isinstance(node, plan.Split) for node in nodes) == 1
        forks = self._loops or any(isinstance(node, plan.Fork) for node in nodes)
        self._ranked = RankedOutputs(builder, self._loops) if forks else None
        self._appenders: dict[str, str] = {}
        self.functions: list[str] = []
        """The lines of the functions that the code for a record calls."""

    def write_record(self, fields: Fields) -> None:
        """Write the body of the loop."""
        if self._buffers or self._loops:
            self._builder.add("run.begin_record()")
        if self._can_miss or self._buffers:
            self._builder.add("missed = None")
        start = len(self._builder.lines)
        with self._ranked.collecting() if self._ranked else nullcontext():
            self._sequence(flatten(self._script), fields, _Place("continue"))
        if self._builder.bits_used or self._loops or self._splits_once:
            self._builder.lines.insert(start, "moved = 0")

    def _sequence(self, steps: Sequence[Step], fields: Fields, place: _Place) -> bool:
        for index, step in enumerate(steps):
            if isinstance(step, lowered.Speculate) and fields.has_known_names:
                rest = steps[index + 1 :]
                if branches := self._fast_paths(step, rest, fields):
                    return self._sequence([plan.Switch(branches, plan.Block([step.fallback, *rest]))], fields, place)
                step = step.fallback
            elif isinstance(step, lowered.Speculate):
                step = step.general
            elif isinstance(step, plan.Switch) and fields.has_known_names and self._takes(step, steps[index + 1 :]):
                rest = steps[index + 1 :]
                branches = [(test, plan.Block([branch, *rest])) for test, branch in step.branches]
                return self._sequence([plan.Switch(branches, plan.Block([step.otherwise, *rest]))], fields, place)
            if isinstance(step, plan.Split) and self._splits_once and fields.has_known_names and not place.rest:
                self._split_in_place(step, steps[index + 1 :], fields, place)
            if self._buffers and _splits(step):
                # The steps after a split go in a function, because Python allows only twenty nested loops.
                inner = replace(place, rest=self._function(steps[index + 1 :], place.rest))
                if self._step(step, fields, inner):
                    self._builder.add(f"{inner.rest}(run, {fields.as_dict()}, missed)")
                    self._builder.add(place.leave)
                return False
            if not self._step(step, fields, place):
                return False
        return True

    def _takes(self, step: plan.Switch, rest: Sequence[Step]) -> bool:
        """Decide whether to copy the steps after a switch into its branches.

        That pays if a branch has fast paths, since joining them with their fallback would move every event into a dict.
        """
        has_room = bool(rest) and self._copies_left >= len(step.branches) and self._candidates_left > 0
        if takes := has_room and any(map(_has_fast_path, walk(step))):
            self._copies_left -= len(step.branches)
        return takes

    def _fast_paths(
        self, step: lowered.Speculate, rest: Sequence[Step], fields: Fields
    ) -> list[tuple[plan.Expr, Step]]:
        """Return a branch for each candidate that can be used here. Each includes all the steps that follow."""
        candidates, branches = step.candidates[: self._candidates_left], []
        self._candidates_left -= len(candidates)
        for test, parts, layout in candidates:
            collisions = stores.collisions_of(step, layout, fields.slots or (), self._displacement)
            if collisions is not None:
                storing = stores.StoreLayout(parts, layout, step.mode, collisions, step.site, step.source)
                branches.append((test, [storing, *rest]))
        return [(test, plan.Block(steps)) for test, steps in branches]

    def _split_in_place(self, step: plan.Split, rest: Sequence[Step], fields: Fields, place: _Place) -> None:
        """Write a loop over the pieces in which the names stay known. Misses and large records go on past it."""
        builder, slots = self._builder, fields.slots or {}
        if step.into is None:
            return
        texts, text = builder.assign(code_of(step.call, fields)), builder.fresh()
        names = builder.constant(sum(len(name) + len('"":"",') for name in (*slots, step.into)))
        values = "".join(f" + len({slot.code} or '')" for name, slot in slots.items() if name != step.into)
        with builder.block(f"if run.has_room_for({texts}, {names}{values}):"):
            restore = self._save(fields)
            with builder.block(f"for {text} in {texts}:"):
                builder.lines += restore
                piece = replace(fields.fork(), borrowed=True)
                written = f"({text} if type({text}) is str else ({text} := {builder.constant(element_text)}({text})))"
                piece.put(step.into, Slot(written, unformatted=text), "overwrite")
                self._sequence(rest, piece, _Place("continue"))
            builder.add(place.leave)

    def _function(self, steps: Sequence[Step], rest: str | None) -> str | None:
        if not steps:
            return rest
        builder = self._builder
        name = builder.fresh("rest")
        with builder.writing_to(self.functions), builder.block(f"def {name}(run, e, missed):"):
            if self._sequence(steps, Fields(builder, may_have_missed=self._can_miss), _Place("return", rest)):
                builder.add(f"{rest}(run, e, missed)")
        return name

    def _step(self, step: Step, fields: Fields, place: _Place) -> bool:
        builder = self._builder
        if sees_event(_evaluated_first(step)):
            fields.as_dict()
        if not isinstance(step, plan.Fork | plan.Each | plan.Evaluate):
            fields.own()
        match step:
            case plan.Fork():
                self._fork(step, fields, place)
                return False
            case plan.Each(site, variable, values, body):
                restore = self._save(fields)
                pieces = f"{builder.at(site)}run.count_pieces({code_of(values, fields)})"
                with builder.block(f"for {builder.local(variable)} in ({pieces}):"):
                    builder.lines += restore
                    self._sequence(flatten(body), replace(fields.fork(), borrowed=True), place)
                return False
            case plan.Evaluate(variable, value):
                with builder.block("try:"):
                    builder.add(f"{builder.local(variable)} = ({code_for_variable(variable, value, fields)})")
                with builder.block(f"except {builder.constant(DATA_ERRORS)} as error:"):
                    builder.add(f"{builder.local(variable)} = run.count_error_as_miss(error, SITES, GENERATED)")
            case plan.Switch():
                return self._switch(step, fields, place)
            case plan.Drop():
                builder.add("run.buffer((None, None))" if self._buffers else "dropped += 1")
                builder.add(place.leave)
                return False
            case plan.Output():
                self._output(step, fields)
                if not step.copy and step.rank is None:
                    builder.add(place.leave)
                return step.copy
            case plan.Split(call, into):
                arguments = f"{builder.constant(call.site)}, {fields.as_dict()}, {code_of(call, fields)}, missed"
                arguments += f", {builder.constant(into)}"
                builder.add(f"pieces, missed = ({builder.at(call.site)}run.split({arguments}))")
                with builder.block("for piece in pieces:"):
                    builder.add(f"{place.rest}(run, piece, missed)")
                builder.add(place.leave)
                return False
            case plan.Change(call):
                builder.add(f"({code_of(call, fields)})")
                builder.call(call.site, check_encodable, fields.as_dict())
            case plan.Recheck() if fields.slots is None:
                builder.add(f"{builder.constant(self._displacement.recheck)}(run, e)")
            case plan.Set():
                stores.write_set(step, fields)
            case plan.Move():
                fields.move(step)
            case plan.Extract():
                stores.write_extract(step, fields, self._displacement)
            case plan.Capture():
                stores.write_capture(step, fields)
            case plan.Unpack(parts, names, mode):
                stores.write_layout(stores.StoreLayout(parts, lowered.LayoutFields(tuple(names)), mode), fields)
            case stores.StoreLayout():
                stores.write_layout(step, fields)
        return True

    def _save(self, fields: Fields) -> list[str]:
        """Write code that saves the variables that a branch may assign, and return the lines that restore them."""
        names = ["e"] * (fields.slots is None) + ["missed"] * self._can_miss
        names += ["moved"] * (self._loops or self._splits_once)
        names += [each.variable for each in name_lists_of(fields.order)]
        return [f"{name} = {self._builder.assign(name)}" for name in names]

    def _fork(self, step: plan.Fork, fields: Fields, place: _Place) -> None:
        restore = self._save(fields) if len(step.branches) > 1 else []
        for number, (condition, branch) in enumerate(step.branches, 1):
            is_last = number == len(step.branches)
            always = condition is plan.TRUE
            with nullcontext() if always else self._builder.block(f"if ({code_of(condition, fields)}):"):
                inner = replace(fields.fork(), borrowed=fields.borrowed or not is_last)
                inner.reaching = records_where(condition, fields) or fields.reaching
                self._sequence(flatten(branch), inner, place)
            if not is_last:
                self._builder.lines += restore

    def _switch(self, step: plan.Switch, fields: Fields, place: _Place) -> bool:
        if all(isinstance(test, plan.Has) and code_of(test, fields) == "False" for test, _ in step.branches):
            return self._sequence(flatten(step.otherwise), fields, place)
        headers = [f"elif ({code_of(condition, fields)}):" for condition, _ in step.branches]
        headers = [headers[0].removeprefix("el"), *headers[1:], "else:"]
        bodies: list[list[str]] = []
        survivors = []
        reaching = [records_where(condition, fields) for condition, _ in step.branches]
        reaching.append(records_where(step.branches[0][0], fields, holds=False))
        for branch, records in zip((*(branch for _, branch in step.branches), step.otherwise), reaching, strict=True):
            inner = replace(fields.fork(), reaching=records or fields.reaching)
            bodies.append([])
            with self._builder.writing_to(bodies[-1]):
                if self._sequence(flatten(branch), inner, place):
                    survivors.append((inner, bodies[-1]))
        fields.join(survivors)
        for header, body in zip(headers, bodies, strict=True):
            if body or header != "else:":
                self._builder.add_block(header, body)
        return bool(survivors)

    def _output(self, step: plan.Output, fields: Fields) -> None:
        builder = self._builder
        name = self._routing.resolve(step.target.value) if isinstance(step.target, Constant) else None
        if name is None:
            target = builder.call(step.site, self._routing.resolve, code_of(step.target, fields))
        else:
            target = builder.constant(name)
        sent = fields.fork()
        if isinstance(step.extra, Constant) and not (step.extra.value and step.copy and fields.slots is None):
            pairs = [(Constant(key), Constant(value)) for key, value in step.extra.value or ()]
            stores.write_set(plan.Set(step.site, pairs, Constant("overwrite")), sent)
            is_empty, event = write_emptiness_check(sent), write_result(sent, step.copy)
        else:
            extra = builder.assign(code_of(step.extra, fields))
            sent.as_dict()
            is_empty = write_emptiness_check(sent)
            event = builder.assign("e.copy()")
            builder.call(step.site, store, event, extra)
        if self._ranked and step.rank is not None:
            append = f"run.target({target}).append" if name is None else self._appender(name)
            self._ranked.add(step.site, step.rank, append, event)
        elif self._buffers:
            builder.add(f"run.buffer((None if {is_empty} else {target}, {event}))")
        elif name is None:
            builder.add(f"run.target({target}).append({event})")
        else:
            builder.add(f"{self._appender(name)}({event})")

    def _appender(self, name: str) -> str:
        if name not in self._appenders:
            self._appenders[name] = local = self._builder.fresh("append")
            self._builder.preamble.append(f"{local} = run.target({self._builder.constant(name)}).append")
        return self._appenders[name]
