"""Naming the leaves of a JSON document, as the options of `e_json` ask."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from string import Formatter
from typing import Any

from shardmill.core.events import Event
from shardmill.rules.ir.plan import CallSite
from shardmill.rules.runtime import limits
from shardmill.rules.runtime.displacement import Extracted, Places
from shardmill.rules.runtime.key_order import KeyOrder
from shardmill.rules.runtime.patterns import compile_pattern
from shardmill.rules.runtime.values import brief, store, stored

_Path = tuple[str, ...]
_Namer = Callable[[_Path, str], str | None]
"""Makes a name of the enclosing keys and a key or an index. It gives None for a key that lacks a parent it needs."""
LeafFilter = Callable[[_Path, str], object]
_PLACEHOLDER = re.compile(r"(parent_list|parent_rlist)\[(-?\d{1,4})\]|current|index|sep|prefix|suffix")
_MAX_DEPTH = 2000
_REMEMBERED_KEYS, _LONGEST_REMEMBERED_NAME = 4096, 200


def _template(template: str, **fixed: str) -> _Namer:
    """Compile a name template. It is never given to `str.format`, through which it could reach Python objects."""
    parts: list[str | int | None] = []
    for literal, placeholder, spec, conversion in Formatter().parse(template):
        parts.append(literal)
        if placeholder is None:
            continue
        if spec or conversion or not (match := _PLACEHOLDER.fullmatch(placeholder)):
            allowed = "parent_list[n], parent_rlist[n], current, index, sep, prefix and suffix"
            raise ValueError(f"the template {brief(template)} may hold only {allowed}")
        if match[1]:
            parts.append(int(match[2]) if match[1] == "parent_list" else -1 - int(match[2]))
        else:
            parts.append(fixed.get(placeholder))

    def name(parents: _Path, key: str) -> str | None:
        try:
            return "".join(
                [key if part is None else parents[part] if isinstance(part, int) else part for part in parts]
            )
        except IndexError:
            return None

    return name


def _leaf_namer(fmt: str, sep: str, prefix: str, suffix: str) -> _Namer:
    match fmt:
        case "simple":
            return lambda parents, key: f"{prefix}{key}{suffix}"
        case "full":
            return lambda parents, key: f"{sep.join(parents)}{sep}{prefix}{key}{suffix}"
        case "parent":
            return lambda parents, key: f"{parents[-1]}{sep}{prefix}{key}{suffix}"
        case "root":
            return lambda parents, key: f"{parents[0]}{sep}{prefix}{key}{suffix}"
    if "{" not in fmt:
        raise ValueError(f"fmt must be simple, full, parent, root or a template, not {brief(fmt)}")
    return _template(fmt, sep=sep, prefix=prefix, suffix=suffix)


def leaf_filter(
    include_node: str | None, exclude_node: str | None, include_path: str | None, exclude_path: str | None
) -> LeafFilter:
    is_included = compile_pattern(include_node).fullmatch if include_node else lambda key: True
    if not (exclude_node or include_path or exclude_path):
        return lambda parents, key: is_included(key)
    not_node, on_path, not_path = (
        each and compile_pattern(each) for each in (exclude_node, include_path, exclude_path)
    )

    def accepts(parents: _Path, key: str) -> bool:
        path = ".".join((*parents, key))
        if (not_node and not_node.fullmatch(key)) or (not_path and not_path.match(path)):
            return False
        return bool(is_included(key) and (not on_path or on_path.match(path)))

    return accepts


@dataclass(slots=True)
class Parent:
    """A place in the documents that holds an object or an array, with what is known of its keys and indexes."""

    path: _Path
    """The field's name and the keys that lead here."""
    scalars: dict[str | int, str | None] = field(default_factory=dict)
    """The name that a value gets, or None if it is filtered out."""
    containers: "dict[str | int, Parent | str | None]" = field(default_factory=dict)
    """The same for an object or an array, or its own place if it is expanded."""


@dataclass(slots=True)
class Leaves(Extracted):
    """The leaves of one document. If two have the same name, the later one gets it."""

    sep: str
    parents: list[Parent]
    """For each pair, the place that holds it."""
    keeps_displaced: bool

    def store(self, event: Event, mode: str, key_orders: dict[CallSite, KeyOrder] | None, site: CallSite) -> Places:
        pairs, values, lacking = self.pairs, self.in_order(key_orders, site), 0
        if mode.endswith("auto") and event.keys().isdisjoint(values) and "".join(values).isascii():
            for name, value in values.items():  # A faster copy of `store`, for an `auto` mode and new ASCII names.
                if type(value) is str and value.isascii():
                    if value:
                        event[name] = value
                elif type(value) is int or type(value) is float:
                    event[name] = f"{value}"
                elif value is None:
                    lacking += 1
                elif text := stored(value):
                    event[name] = text
            return range(len(pairs)) if self.keeps_displaced and len(values) - lacking < len(pairs) else ()
        names = [*dict(pairs)] if self.keeps_displaced else []
        is_new = event.keys().isdisjoint(names)
        store(event, values.items(), mode)
        if not self.keeps_displaced or (is_new and len(names) == len(pairs)):
            return ()
        if key_orders is None or len(names) < len(pairs):
            return range(len(pairs))
        return sorted(range(len(pairs)), key=names.__getitem__)  # A fast path keeps displaced values in this order too.

    def full_name(self, place: int) -> str:
        return f"{self.sep.join(self.parents[place].path)}{self.sep}{self.pairs[place][0]}"


@dataclass
class Expansion:
    """Documents repeat their keys, so the name for each key in each place is worked out once."""

    depth: int
    containers: tuple[type, ...]
    accepts: LeafFilter
    leaf_name: _Namer
    element_key: _Namer
    sep: str
    keeps_displaced: bool
    _root: Parent = field(default_factory=lambda: Parent(("",)))
    _remembered: int = 0

    def leaves(self, root: str, document: object) -> Leaves:
        if root != self._root.path[0] or self._remembered >= _REMEMBERED_KEYS:
            self._root, self._remembered = Parent((root,)), 0
        found: list[tuple[str, object]] = []
        parents: list[Parent] = []
        if isinstance(document, self.containers):
            self._gather(self._root, document, found, parents, 0)
        elif self.accepts((root,), root) and (name := self.leaf_name((root,), root)) is not None:
            found, parents = [(name, "" if document is None else document)], [self._root]
        return Leaves(root, found, self.sep, parents, self.keeps_displaced)

    def _gather(
        self, parent: Parent, container: Any, found: list[tuple[str, object]], parents: list[Parent], length: int
    ) -> int:
        """Add a container's leaves and their places, and return the length of all names so far."""
        containers, scalars = self.containers, parent.scalars
        for key, value in container.items() if type(container) is dict else enumerate(container):
            known: dict[str | int, Any] = parent.containers if type(value) in containers else scalars
            name: Any = known[key] if key in known else self._name(parent, key, known)
            if type(name) is str:
                found.append((name, "" if value is None else value))
                parents.append(parent)
                length += len(name)
            elif name:
                length = self._gather(name, value, found, parents, length + len(name.path[-1]))
            # Every name may repeat the keys above it, so names can outgrow the document many times over.
            if length > limits.MAX_TEXT_LENGTH:
                limits.check_length(length)
        return length

    def _name(self, parent: Parent, key: str | int, known: dict[str | int, Any]) -> Parent | str | None:
        text = key if isinstance(key, str) else self.element_key(parent.path, str(key))
        if text is None:
            return None
        is_container = known is parent.containers
        # A container that `depth` makes a leaf counts as its own parent.
        path = (*parent.path, text) if is_container else parent.path
        name = None
        if is_expanded := is_container and len(parent.path) < self.depth:
            limits.check_length(sum(map(len, path)))
        elif self.accepts(path, text):
            name = self.leaf_name(path, text)
        result = Parent(path) if is_expanded else name
        if self._remembered < _REMEMBERED_KEYS and max(len(text), len(name or "")) <= _LONGEST_REMEMBERED_NAME:
            self._remembered += 1
            known[key] = result
        return result


def expansion_of(
    depth: int,
    prefix: str,
    suffix: str,
    fmt: str,
    sep: str,
    expand_array: object,
    fmt_array: str,
    include_path: str | None,
    exclude_path: str | None,
    mode: str,
    accepts: LeafFilter,
) -> Expansion:
    if not 1 <= depth <= _MAX_DEPTH:
        raise ValueError(f"depth must be from 1 to {_MAX_DEPTH}, not {depth}")
    element_key = _template(fmt_array, sep=sep, prefix=prefix, suffix=suffix)
    containers = (dict, list) if expand_array else (dict,)
    leaf_name = _leaf_namer(fmt, sep, prefix, suffix)
    keeps_displaced = fmt == "simple" and mode == "fill-auto"
    return Expansion(depth, containers, accepts, leaf_name, element_key, sep, keeps_displaced)
