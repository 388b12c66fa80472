"""Expanding JSON into fields without walking each document, by learning which members the documents have.

A document fits if it decodes as a struct of the known members. Any other takes the general path. Decoding loses the
order of the keys, so the generated code puts the fields in the slice's order (see `runtime/key_order.py`).
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import msgspec

from shardmill.core.events import decode_event
from shardmill.core.json_paths import JsonPath, needs_no_escape
from shardmill.core.lenient_json import decode_leniently
from shardmill.rules.codegen.builder import CodeBuilder
from shardmill.rules.ir.lowered import LayoutFields
from shardmill.rules.ir.syntaxes import JsonSyntax
from shardmill.rules.optimize.speculation import JsonLayout, LayoutLearner
from shardmill.rules.runtime import limits
from shardmill.rules.runtime.key_order import KeyOrder
from shardmill.rules.runtime.values import JsonTooDeep, parse_json

_MAX_MEMBERS = 64
_LONGEST_NAME = 200
_SAFE_DEPTH = limits.MAX_JSON_DEPTH - _MAX_MEMBERS
"""A leaf with fewer levels than this is within the limit on depth, however deep in a layout it is."""
_ABSENT = msgspec.UNSET
_WORDS = {True: "true", False: "false", None: ""}

_Tree: TypeAlias = "dict[str, _Tree] | list[_Tree] | type | None"
"""A container's members, or a leaf.

A leaf is `dict` or `list` if that is stored whole, `str` if it has always been a string, None if it has always been
null, and otherwise `object`.
"""


class _DoesNotFit(Exception):
    pass


_UNFIT = (_DoesNotFit, ValueError, TypeError, JsonTooDeep, RecursionError)
"""Looking up a container in `_WORDS` raises the TypeError."""


class JsonLayouts(LayoutLearner[JsonLayout]):
    """Keeps one layout, and widens it to cover new members."""

    break_even = 0.7

    def __init__(self, field: str, mode: str, syntax: JsonSyntax) -> None:
        super().__init__(field)
        self._syntax, self._skips_empty = syntax, mode.endswith("auto")
        self._null_is_absent = self._skips_empty or bool(syntax.from_raw)
        self._reads_raw = syntax.keeps_raw or bool(syntax.from_raw)

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._tree: _Tree = None
        self._usual_order: KeyOrder | None = None

    @property
    def kind(self) -> type | None:
        """What to decode the field as, if it is decoded together with its record."""
        return self.layouts[0].kind if self.layouts else None

    def _learn(self, samples: Sequence[str]) -> tuple[JsonLayout, ...]:
        tree, names, orders = None, {}, Counter[tuple[str, ...]]()
        for text in dict.fromkeys(samples):
            with suppress(*_UNFIT):
                merged = self._merge(self._tree, parse_json(text), 0)
                if isinstance(merged, (dict, list)) and merged != self._tree:
                    names = self._names(merged)
                    tree = self._tree = merged
                if not self._usual_order:
                    orders[tuple(self._names_of(text))] += 1
        if tree is None:
            return self.layouts
        # Events are built fastest in the layout's own order, so that is the one which the commonest document gives.
        self._usual_order = self._usual_order or KeyOrder(max(orders, key=orders.__getitem__, default=()))
        return (self._compile(tree, names, self._usual_order),)

    def _merge(self, known: _Tree, value: Any, depth: int) -> _Tree:
        """Return a tree that covers both what is known and a value."""
        if value is None:
            return object if known is str and not self._null_is_absent else known
        if depth and self._syntax.keeps_raw:
            return object
        if type(value) not in (dict, list) or (depth and self._syntax.from_raw):
            if known not in (None, str, object):
                raise _DoesNotFit
            return str if type(value) is str and known is not object else object
        kind = type(value)
        if kind not in self._syntax.containers or depth >= self._syntax.depth:
            if known not in (None, kind):
                raise _DoesNotFit
            return kind
        if len(value) > _MAX_MEMBERS or depth > _MAX_MEMBERS or not (known is None or type(known) is kind):
            raise _DoesNotFit
        members = dict(_members(known))
        for key, inner in _members(value):
            members[key] = self._merge(members.get(key), inner, depth + 1)
        return list(members.values()) if kind is list else members

    def _names(self, tree: _Tree) -> dict[JsonPath, tuple[str, str]]:
        """Return the short and the full field name for each path that gives a field."""
        places = list(_places(tree, ()))
        if len(places) > _MAX_MEMBERS or not all(needs_no_escape(str(path[-1])) for path, _ in places):
            raise _DoesNotFit
        names = {path: found for path, inner in places if (found := self._names_at(path, inner))}
        short = [name for name, _ in names.values()]
        # If two leaves have one name, the general path decides which of them gets it.
        if len(set(short)) < len(short) or max(map(len, short), default=0) > _LONGEST_NAME:
            raise _DoesNotFit
        return names

    def _names_at(self, path: JsonPath, tree: _Tree) -> tuple[str, str] | None:
        """Ask the general path, with a document of one leaf. An expanded container has a name too: it may be null."""
        document = marker = tree() if isinstance(tree, type) and tree is not str else object()
        for key in reversed(path):
            document = {key: document} if isinstance(key, str) else [*[None] * key, document]
        leaves = self._syntax.leaves(document)
        found = ((name, leaves.full_name(at)) for at, (name, value) in enumerate(leaves.pairs) if value is marker)
        return next(found, None)

    def _compile(self, tree: _Tree, names: dict[JsonPath, tuple[str, str]], order: KeyOrder) -> JsonLayout:
        builder, places, root = CodeBuilder(), list(_places(tree, ())), self._struct(tree)
        paths = {names[path][0]: path for path, inner in places if not isinstance(inner, dict | list) and path in names}
        leaves = [paths[name] for name in order.sort(paths)]
        # A float is needed only as the text that it was written as. In a container that text must not get quotes.
        keep_float = msgspec.Raw if any(inner in (dict, list) for _, inner in places) else str
        decode = builder.constant(msgspec.json.Decoder(root, float_hook=keep_float).decode)
        for function, document in (("from_text", f"{decode}(given)"), ("from_decoded", "given")):
            with builder.block(f"def {function}(given):"):
                if self._syntax.keeps_raw:  # A line break inside a raw value would end up in the output.
                    builder.add("if type(given) is str and '\\n' in given: return None")
                with builder.block("try:"):
                    value = builder.assign(f"{builder.constant(root())} if given is None else {document}")
                    texts = self._write_leaves(builder, tree, (), value)
                    builder.add(f"return ({''.join(f'{texts[path]}, ' for path in leaves)})")
                with builder.block(f"except {builder.constant(_UNFIT)}:"):
                    builder.add("return None")
        builder.add("both = from_text, from_decoded")
        from_text, from_decoded = builder.load("both")
        full_names = tuple(sorted(names[path] for path in leaves)) if self._syntax.keeps_displaced else ()
        short_names, never_empty = tuple(names[path][0] for path in leaves), (self._skips_empty,) * len(leaves)
        fields = LayoutFields(short_names, never_empty=never_empty, full_names=full_names, names_of=self._names_of)
        fields = fields._replace(are_raw=self._syntax.keeps_raw, removes_source=self._syntax.removes_field)
        return JsonLayout(self.field, from_text, root, from_decoded, fields)

    def _names_of(self, text: str) -> list[str]:
        document = decode_leniently(decode_event, text) if self._reads_raw else parse_json(text)
        return [name for name, _ in self._syntax.leaves(document).pairs]

    def _struct(self, tree: _Tree) -> Any:
        """Return the type that decodes a container. Its first member is the attribute `f0`, and so on."""
        fields: list[tuple[str, Any, Any]] = []
        for index, (_, inner) in enumerate(_members(tree)):
            if isinstance(inner, (dict, list)) or inner is str:
                kind = str if inner is str else self._struct(inner)
                fields.append((f"f{index}", kind | None if self._null_is_absent else kind, None))
            elif self._reads_raw:
                fields.append((f"f{index}", msgspec.Raw, None))
            else:
                is_scalar = inner not in (dict, list)
                fields.append((f"f{index}", Any, None if is_scalar and self._null_is_absent else _ABSENT))
        keys = {f"f{index}": key for index, key in enumerate(tree)} if isinstance(tree, dict) else None
        return msgspec.defstruct(
            "Members", fields, rename=keys, array_like=keys is None, forbid_unknown_fields=True, gc=False
        )

    def _write_leaves(self, builder: CodeBuilder, tree: _Tree, path: JsonPath, struct: str) -> dict[JsonPath, str]:
        """Write code that takes a decoded container apart. Return code for each leaf's text, or None."""
        constant, unless_empty = builder.constant, " or None" * self._skips_empty
        texts: dict[JsonPath, str] = {}
        for index, (key, inner) in enumerate(_members(tree)):
            member = f"{struct}.f{index}"
            if isinstance(inner, (dict, list)):
                value = builder.assign(f"{member} or {constant(self._struct(inner)())}")
                texts |= self._write_leaves(builder, inner, (*path, key), value)
            elif inner is str:
                texts[*path, key] = member + unless_empty
            elif self._syntax.keeps_raw:
                texts[*path, key] = member
            elif self._syntax.from_raw:
                texts[*path, key] = f"None if {member} is None else {constant(self._syntax.from_raw)}({member})"
            elif inner in (dict, list):
                texts[*path, key] = builder.assign(f"{constant(_container_text)}({member}, {constant(inner)})")
            else:
                texts[*path, key] = text = builder.assign(member)
                with builder.block(f"if {text} is not {constant(None if self._null_is_absent else _ABSENT)}:"):
                    builder.add(f"if type({text}) is int: {text} = f'{{{text}}}'")
                    builder.add(f"elif type({text}) is {constant(msgspec.Raw)}: {text} = str({text}, 'ascii')")
                    builder.add(
                        f"else: {text} = ({text} if type({text}) is str else {constant(_WORDS)}[{text}]){unless_empty}"
                    )
                if not self._null_is_absent:
                    builder.add(f"else: {text} = None")
        return texts


def _members(container: object) -> list[tuple[Any, Any]]:
    if isinstance(container, dict):
        return list(container.items())
    return list(enumerate(container)) if isinstance(container, list) else []


def _places(tree: _Tree, path: JsonPath) -> Iterator[tuple[JsonPath, _Tree]]:
    for key, inner in _members(tree):
        yield (*path, key), inner
        yield from _places(inner, (*path, key))


_encode, _format = msgspec.json.Encoder().encode, msgspec.json.format


def _container_text(value: object, kind: type) -> str | None:
    """Return the text of an object or array that is stored whole."""
    if type(value) is not kind:
        if value is _ABSENT:
            return None
        raise _DoesNotFit
    text = _format(_encode(value), indent=0).decode()
    if len(text) > _SAFE_DEPTH and (
        len(text) > limits.MAX_TEXT_LENGTH or text.count("{") + text.count("[") >= _SAFE_DEPTH
    ):
        raise _DoesNotFit  # The general path reports which limit it exceeds, if any.
    return text
