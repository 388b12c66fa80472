"""The pass that selects from a field's JSON by plain paths.

Only the values at the ends of the paths are decoded, and one decoding serves all of a script's paths into a field.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import msgspec

from shardmill.core.events import text_of
from shardmill.core.json_paths import JsonPath, PathSet, is_decodable
from shardmill.rules.ir import lowered, plan
from shardmill.rules.ir.plan import CallSite, Expr, Node, Step
from shardmill.rules.ir.traversal import rewrite, walk
from shardmill.rules.optimize.column_functions import apply_ahead
from shardmill.rules.optimize.speculation import is_found
from shardmill.rules.runtime.json_numbers import written_float
from shardmill.rules.runtime.values import SHALLOW_JSON_LENGTH, stored

_MAX_PATHS = 32
_OPEN_DECODERS = 16
"""A new path is offered only to so many of a field's latest decoders, which bounds the time to compile."""

_RawValue: TypeAlias = str | msgspec.Raw | None


class _SharedDecoder:
    """Decodes some paths, and keeps its latest result for the other selections from the same record."""

    def __init__(self, field: str) -> None:
        self._field, self.paths = field, PathSet()
        self._latest: object = self
        self._document: object = None

    @cached_property
    def _kind(self) -> type:
        """This is first read when all paths have been added."""
        return self.paths.struct(Any)

    def selection(
        self, site: CallSite, path: JsonPath, default: object, general: Callable[[_RawValue], Any], *, as_text: bool
    ) -> Expr:
        """Plan a selection. Null or a missing value gives `default`, and invalid or deep JSON is left to `general`.

        With `as_text`, the result is converted as for storing it.
        """
        field, value = self._field, plan.Variable()

        def converted(expr: Expr) -> Expr:
            return plan.Apply(site, stored, [expr]) if as_text else expr

        def has_type(expr: Expr, kind: type) -> Expr:
            return plan.Compare(site, ["is"], [plan.Apply(site, type, [expr]), plan.Constant(kind)])

        from_text = apply_ahead(site, self._selector(path, default, general), plan.RawField(field))
        is_absent = plan.Logic("and", [plan.Compare(site, ["is"], [value, plan.NONE]), plan.Has([field])])
        unusual = plan.Choose(is_absent, plan.Constant(default), from_text)
        result = converted(plan.Choose(has_type(value, bool), value, unusual))
        digits = plan.Apply(site, str, [value, plan.Constant("ascii")])
        as_float = digits if as_text else plan.Apply(site, written_float, [digits])
        result = plan.Choose(has_type(value, msgspec.Raw), as_float, result)
        result = plan.Choose(has_type(value, int), plan.Concatenate([value]) if as_text else value, result)
        # A string that was decoded with its record is valid Unicode and shorter than the record, so it needs no check.
        decoded = plan.Bind(value, lowered.Decoded(field, self.paths.attributes(path)))
        result = plan.Choose(has_type(decoded, str), value, result)
        selection = lowered.IfDecoded(field, self._kind, result, converted(from_text))
        return lowered.Storable(selection) if as_text else selection

    def _selector(self, path: JsonPath, default: object, general: Callable[[_RawValue], Any]) -> Callable[..., Any]:
        decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(self._kind, float_hook=written_float)
        decode, follow = decoder.decode, self.paths.getter(path)

        def select(raw: Any) -> Any:
            if raw is None:
                return general(None)
            try:
                if raw is not self._latest:
                    self._document = decode(raw)
                    self._latest = raw
                value = follow(self._document)
            except AttributeError:
                return default
            except (msgspec.DecodeError, UnicodeError, TypeError, RecursionError):
                return general(raw)
            if type(value) is str:
                return value
            if type(value) in (dict, list) and len(raw) > SHALLOW_JSON_LENGTH:
                return general(raw)  # Only the general function checks the limit on depth.
            return default if value is None else value

        return select


def lower_selections(script: Step) -> Step:
    nodes = list(walk(script))
    decoders = _assign_decoders(nodes)
    stored_values = {value for node in nodes if isinstance(node, plan.Set) for _, value in node.pairs}

    def change(original: Node, node: Node) -> Node:
        match node:
            case plan.JsonSelect(site, field, path, default, general):
                if not (decoder := decoders.get((field, path))):
                    return plan.Apply(site, general, [plan.Read(field)])

                def from_raw(raw: _RawValue) -> Any:
                    return general(None if raw is None else text_of(raw))

                return decoder.selection(site, path, default, from_raw, as_text=original in stored_values)
            case plan.Capture(site, field, path=path) if decoder := decoders.get((field, path)):
                text, selected = plan.Variable(), decoder.selection(site, path, None, lambda raw: None, as_text=True)
                store = plan.Unpack(plan.Tuple([text]), node.names, node.mode)
                return plan.Switch([(is_found(site, text, selected), store)], replace(node, path=()))
        return node

    return rewrite(script, change) if decoders or any(isinstance(node, plan.JsonSelect) for node in nodes) else script


def _assign_decoders(nodes: Iterable[Node]) -> dict[tuple[str, JsonPath], _SharedDecoder]:
    by_field: dict[str, list[_SharedDecoder]] = defaultdict(list)
    assigned = {}
    for node in nodes:
        match node:
            case plan.JsonSelect(field=field, path=path) | plan.Capture(source=field, path=path) if is_decodable(path):
                latest = by_field[field][-_OPEN_DECODERS:]
                fitting = (each for each in latest if len(each.paths.paths) < _MAX_PATHS and each.paths.accepts(path))
                if not (decoder := next(fitting, None)):
                    by_field[field].append(decoder := _SharedDecoder(field))
                decoder.paths.add(path)
                assigned[field, path] = decoder
    return assigned
