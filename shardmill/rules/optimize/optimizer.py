"""Runs the passes over a script's plan, and holds all that is learned about it from records."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from shardmill.rules.ir import lowered, plan
from shardmill.rules.ir.plan import Constant, Node, Step
from shardmill.rules.ir.syntaxes import JsonSyntax, PairSyntax
from shardmill.rules.ir.traversal import rewrite, sees_event, walk
from shardmill.rules.optimize.caching import Cacheable, ResultCache, mark_cacheable
from shardmill.rules.optimize.column_functions import choose_columns
from shardmill.rules.optimize.json_layouts import JsonLayouts
from shardmill.rules.optimize.json_selection import lower_selections
from shardmill.rules.optimize.json_shapes import NestedField, Shapes
from shardmill.rules.optimize.learning import Learner
from shardmill.rules.optimize.regex_lowering import lower_regexes
from shardmill.rules.optimize.text_layouts import PairLayouts

_MAX_NODES_FOR_STRUCTS = 400
"""JSON may change its shape with every slice, and a longer script takes too long to generate for each shape."""
_MAX_NODES_FOR_VARIANTS = 800
"""A longer script is not generated again just to turn a cache on or off."""
_LAYOUT_LEARNERS: Mapping[type, Callable[[str, str, Any], Learner]] = {
    PairSyntax: PairLayouts,
    JsonSyntax: JsonLayouts,
}

Decisions = tuple[Hashable, ...]
"""One from each learner. They are all that `Optimizer.specialize` depends on."""


class Optimizer:
    """The passes that depend on the script alone run once. `specialize` is the last, and runs for each new loop."""

    def __init__(self, script: Step, *, enabled: bool, shows_order: bool) -> None:
        """Unless it is `enabled`, the plan is left as it is and has no learners."""
        if enabled:
            script = lower_selections(choose_columns(lower_regexes(script)))
        nodes = list(walk(script))
        has_variants = enabled and len(nodes) <= _MAX_NODES_FOR_VARIANTS
        self._script = mark_cacheable(script) if has_variants else script
        learners = ((node, _learner_for(node, shows_order)) for node in walk(self._script) if enabled)
        self._learners = {node: learner for node, learner in learners if learner}
        # Structs put each record's keys in one order for the slice, which a function that takes the event could show.
        can_use_structs = len(nodes) <= _MAX_NODES_FOR_STRUCTS and not sees_event(script)
        self.shapes = Shapes(nodes, self._nested_fields()) if can_use_structs else None
        """Decodes JSON Lines into structs, if that suits the script."""

    def decide(self, records: int, times: object) -> Decisions:
        """Call this once before each slice."""
        return tuple(learner.decide(records, times) for learner in self._learners.values())

    def specialize(self, decisions: Decisions) -> Step:
        """Return the plan to generate."""
        learned = dict(zip(self._learners, decisions, strict=True))

        def change(original: Node, node: Any) -> Node:
            return self._learners[original].apply(node, learned[original]) if original in learned else node

        return rewrite(self._script, change) if learned else self._script

    def _nested_fields(self) -> dict[str, NestedField]:
        """A field can be decoded with its record in only one way, so the first step that takes it apart chooses."""
        found: dict[str, NestedField] = {}
        for node in walk(self._script):
            if isinstance(node, lowered.IfDecoded):
                found.setdefault(node.field, NestedField(node.field, node))
            elif isinstance(learner := self._learners.get(node), JsonLayouts):
                found.setdefault(learner.field, NestedField(learner.field, learner))
        return found


def _learner_for(node: Node, shows_order: bool) -> Learner | None:
    match node:
        case Cacheable():
            return ResultCache(node.ignores_fraction)
        case plan.Extract(syntax=JsonSyntax()) if shows_order:
            return None  # Its fast path loses each document's own order of keys.
        case plan.Extract(mode=Constant(mode), subject=plan.Read(field), syntax=syntax) if syntax:
            return _LAYOUT_LEARNERS[type(syntax)](field, mode, syntax)
    return None
