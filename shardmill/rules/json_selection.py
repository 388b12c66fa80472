"""Selecting from a field's JSON by plain paths. Only what they lead to is decoded, and once for all of them."""

from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter
from typing import Any, TypeAlias

import msgspec

from shardmill.rules.codegen.fields import fits_struct
from shardmill.rules.values import SHALLOW_JSON_LENGTH

_MAX_STEPS = _MAX_INDEX = 16

Held: TypeAlias = str | msgspec.Raw | None
Path: TypeAlias = Sequence[str | int]
_Tree: TypeAlias = dict[str | int, "_Tree"]


class Selector:
    """Serves the paths that one script selects from one field."""

    def __init__(self, float_hook: Callable[[str], float] | None) -> None:
        self._float_hook = float_hook
        self._decodings: list[_Decoding] = []

    def add(self, path: Path, default: object, general: Callable[[Held], Any]) -> Callable[[Held], Any]:
        """Return a function that gives the value at `path`, and leaves whatever is unusual to `general`."""
        is_plain = all(isinstance(step, str) or 0 <= step < _MAX_INDEX for step in path)
        if not (0 < len(path) <= _MAX_STEPS and is_plain and fits_struct(list(map(str, path)))):
            return general
        decoding = next((each for each in self._decodings if _has_room(each.tree, path)), None)
        if decoding is None:
            self._decodings.append(decoding := _Decoding())
        follow = decoding.add(path, self._float_hook)

        def select(held: Held) -> Any:
            try:
                if held is not decoding.held:
                    decoding.document = decoding.decode(held)
                    decoding.held = held
                value = follow(decoding.document)
            except AttributeError:
                return default
            except (msgspec.DecodeError, UnicodeError, TypeError, RecursionError):
                return general(held)
            if type(value) is str:
                return value
            if type(value) in (dict, list) and len(held or "") > SHALLOW_JSON_LENGTH:
                return general(held)  # It knows the limit on depth.
            return default if value is None else value

        return select


def selector_of(shared: dict[Hashable, Any], field: str, float_hook: Callable[[str], float] | None = None) -> Selector:
    selector: Selector = shared.setdefault((Selector, field, float_hook), Selector(float_hook))
    return selector


class _Decoding:
    """Paths of which none leads through another's end, and the last text that was decoded for them."""

    decode: Callable[[Any], Any]

    def __init__(self) -> None:
        self.tree: _Tree = {}
        self.held: object = self
        self.document: object = None

    def add(self, path: Path, float_hook: Callable[[str], float] | None) -> Callable[[object], Any]:
        node, attributes = self.tree, []
        for step in path:
            inner = node.setdefault(step, {})
            attributes.append(f"f{step if isinstance(step, int) else list(node).index(step)}")
            node = inner
        self.decode = msgspec.json.Decoder(_struct(self.tree), float_hook=float_hook).decode
        return attrgetter(".".join(attributes))


def _has_room(tree: _Tree, path: Path) -> bool:
    if not path or not tree:
        return not path and not tree
    step = path[0]
    return type(step) is type(next(iter(tree))) and (step not in tree or _has_room(tree[step], path[1:]))


def _struct(tree: _Tree) -> Any:
    if not tree:
        return Any
    indexes = [step for step in tree if isinstance(step, int)]
    steps = range(max(indexes) + 1) if indexes else list(tree)
    fields = [
        (f"f{n}", _struct(tree[step]) | None if step in tree else msgspec.Raw, None) for n, step in enumerate(steps)
    ]
    keys = None if indexes else {f"f{n}": str(step) for n, step in enumerate(steps)}
    return msgspec.defstruct("Steps", fields, rename=keys, array_like=bool(indexes), gc=False)
