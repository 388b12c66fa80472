"""A compiled script, and the ways to run it over a slice of records."""

import io
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

import msgspec

from shardmill.core.columns import Lines
from shardmill.core.cpu_budget import off_budget
from shardmill.core.events import Event, decode_event
from shardmill.errors import InvalidInput
from shardmill.rules.codegen.loop import Input, InputField, Loop, generate
from shardmill.rules.dsl import parser
from shardmill.rules.ir import plan
from shardmill.rules.ir.calls import Binder
from shardmill.rules.ir.traversal import walk
from shardmill.rules.optimize.json_shapes import Structs
from shardmill.rules.optimize.learning import Backoff
from shardmill.rules.optimize.optimizer import Decisions, Optimizer
from shardmill.rules.placeholders import refuse_placeholder
from shardmill.rules.runtime import limits
from shardmill.rules.runtime.displacement import Displacement
from shardmill.rules.runtime.outcome import Context, Outcome
from shardmill.rules.runtime.resource_scope import Scope
from shardmill.rules.runtime.run import Flow, Routing, Run, explain

_MAX_LOOPS = 256
_DICTS = Input("dicts")
_TIME = "__time__"


def compile_rules(
    text: str,
    *,
    file: str = "rules.dsl",
    targets: Sequence[str] | None = None,
    on_miss: Literal["warn", "fail"] = "warn",
    resources: object = None,
    shortcuts: bool = True,
) -> "Program":
    """Compile a script, or raise InvalidInput. It is SPL if `file` ends in `.spl`, and otherwise the DSL.

    Without `targets`, any target name is accepted. Without `shortcuts`, every call runs its plain function and the
    optimiser is off. That is the reference which the fast paths are tested against.
    """
    default = "default" if not targets or "default" in targets else targets[0]
    routing = Routing(tuple(targets) if targets else None, default)
    displacement = Displacement()
    if file.lower().endswith(".spl"):
        from shardmill.rules.spl import script as spl
        from shardmill.rules.spl.tokens import Tokens

        with Scope(resources) as scope:
            script: plan.Step = spl.parse(text, Binder(file, scope, shortcuts, displacement))
        tokens = Tokens(text)
        while (token := tokens.take()).kind != "end":
            refuse_placeholder(token.text, file, token.line, token.column)
        too_deep = spl.too_deep(file)
    else:
        with Scope(resources) as scope:
            script = parser.parse(text, Binder(file, scope, shortcuts, displacement))
        too_deep = InvalidInput("the script is nested too deeply, or one call has too many branches", file, 1)
    try:
        return Program(script, file, routing, displacement, on_miss == "fail", shortcuts)
    except (SyntaxError, RecursionError, MemoryError) as error:
        if not shortcuts:
            raise too_deep from error
    # Python limits the nesting of brackets, and the unoptimised code has fewer of them.
    return compile_rules(text, file=file, targets=targets, on_miss=on_miss, resources=resources, shortcuts=False)


class Program:
    """A compiled script. It generates a loop for each form of input and each set of the optimiser's decisions."""

    def __init__(
        self,
        script: plan.Step,
        file: str,
        routing: Routing,
        displacement: Displacement,
        misses_fail: bool,
        shortcuts: bool,
    ) -> None:
        nodes = list(walk(script))
        self._script, self._routing, self._displacement, self._misses_fail = script, routing, displacement, misses_fail
        self._flow, self._shortcuts = _flow(nodes), shortcuts
        self.named_targets = _named_targets(nodes, file, routing)
        """The script line that first names each constant target."""
        splits = [node.call.site for node in nodes if isinstance(node, plan.Split)]
        if len(splits) > limits.MAX_SPLITS:
            cause = f"the script has more than the limit of {limits.MAX_SPLITS} splits"
            raise InvalidInput(cause, file, splits[limits.MAX_SPLITS].line)
        self._optimizer = Optimizer(script, enabled=shortcuts, shows_order=displacement.shows_order)
        self._loops: dict[tuple[Input, Decisions], Loop] = {}
        # With optional keys nearly every slice of JSON has its own shape, and a loop for each costs more than it saves.
        # This counts slices, and each that needs a new loop is a miss.
        self._new_shapes = Backoff(512, tolerated=1 / 32)
        self._loop(_DICTS, self._optimizer.decide(0, None))  # Fail now if Python refuses the code as too deeply nested.

    def run_events(self, events: list[Event], context: Context) -> Outcome:
        """Run over events of any shape, which may be changed in place."""
        return self._run(self._loop(_DICTS, self._optimizer.decide(len(events), context.times)), events, context)

    def run_columns(self, columns: Mapping[str, Sequence[str]], context: Context) -> Outcome:
        """Run over records that all have the same text fields, given as one sequence for each field."""
        if not columns:
            return Outcome()
        count = len(next(iter(columns.values())))
        fields = tuple(_describe(name, column) for name, column in columns.items())
        loop = self._loop(Input("columns", fields), self._optimizer.decide(count, context.times))
        return self._run(loop, range(count), context, *columns.values())

    def decode_json_lines(
        self, data: bytes, added: frozenset[str] = frozenset(), *, only_to_run: bool = True
    ) -> Structs | list[Event] | None:
        """Decode lines of valid UTF-8 as suits the script, or return None unless each is exactly one JSON object.

        With `only_to_run=False`, the caller may read or leave out records, and set the fields in `added`.
        """
        try:
            if data and self._optimizer.shapes:
                return self._optimizer.shapes.decode(data, added, only_to_run)
            events: list[Any] = list(map(decode_event, io.BytesIO(data)))
        except (msgspec.DecodeError, RecursionError):
            return None
        return events

    def run_structs(self, structs: Structs, context: Context) -> Outcome:
        """Run over what `decode_json_lines` has returned."""
        assert self._optimizer.shapes
        records = self._optimizer.shapes.input_for(structs.shape)
        decisions = self._optimizer.decide(len(structs.records), context.times)
        may_generate = self._new_shapes.allows(1)
        if not (loop := self._loops.get((records, decisions))):
            if not may_generate:
                return self._run(self._loop(_DICTS, decisions), structs.as_events(), context)
            self._new_shapes.misses += 1
            loop = self._loop(records, decisions)
        return self._run(loop, structs.records, context, structs.lines)

    def _loop(self, records: Input, decisions: Decisions) -> Loop:
        """Return a loop from the cache, or generate it."""
        if not (loop := self._loops.get((records, decisions))):
            with off_budget():  # The time that this takes is no record's fault.
                loop = generate(self._optimizer.specialize(decisions), records, self._routing, self._displacement)
            if len(self._loops) == _MAX_LOOPS:
                del self._loops[next(iter(self._loops))]
            self._loops[records, decisions] = loop
        return loop

    def _run(self, loop: Loop, records: Collection[Any], context: Context, *columns: Sequence[Any]) -> Outcome:
        run = Run(records, context, self._routing, self._misses_fail, self._flow)
        return run.finish(loop(run, *columns))


def _describe(name: str, column: Sequence[str]) -> InputField:
    if isinstance(column, Lines):
        return InputField(name, "lines")
    is_number = name == _TIME and "".join(column).encode(errors="replace").isdigit()
    return InputField(name, "plain text" if is_number else "text")


def _flow(nodes: Sequence[plan.Node]) -> Flow:
    if any(isinstance(node, plan.Split) or (isinstance(node, plan.Output) and node.copy) for node in nodes):
        return "buffered"
    routes = any(isinstance(node, plan.Drop | plan.Output | plan.Fork | plan.Each) for node in nodes)
    return "direct" if routes else "one to one"


def _named_targets(nodes: Sequence[plan.Node], file: str, routing: Routing) -> dict[str, int]:
    named: dict[str, int] = {}
    for node in nodes:
        match node:
            case plan.Output(site, plan.Constant(name)) if name is not None:
                try:
                    named.setdefault(routing.resolve(name), site.line)
                except ValueError as error:
                    raise InvalidInput(explain(site, error), file, site.line, site.column) from None
    return named
