"""Expanding JSON text into fields."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from shardmill.core.events import Event
from shardmill.rules.functions.delimited import compile_jmes
from shardmill.rules.functions.jmes_paths import plain_path
from shardmill.rules.functions.json_leaves import Expansion, LeafFilter, Parent, expansion_of, leaf_filter
from shardmill.rules.ir import plan
from shardmill.rules.ir.calls import Call
from shardmill.rules.ir.syntaxes import JsonSyntax
from shardmill.rules.parameters import Derive, Integer, Missed, Mode, Name, Pairs, Prepare, Text
from shardmill.rules.registry import Example, extractor, shortcut
from shardmill.rules.runtime.displacement import Extracted
from shardmill.rules.runtime.values import parse_json, read_field, stored


@extractor(
    Example(
        'e_json("j")',
        {"j": '{"user": {"id": 7}, "order": {"id": 99}}'},
        {"j": '{"user": {"id": 7}, "order": {"id": 99}}', "id": "99", "j.user.id": "7"},
    ),
    Example('e_json("j", fmt="full")', {"j": '{"a": {"b": 1}}'}, {"j": '{"a": {"b": 1}}', "j.a.b": "1"}),
    Example('e_json("j", jmes="a[0]", output="first")', {"j": '{"a": [7]}'}, {"j": '{"a": [7]}', "first": "7"}),
)
def e_json(
    event: Event,
    field: Name,
    expand: object = None,
    depth: Integer = 100,
    prefix: Text = "",
    suffix: Text = "",
    fmt: Text = "simple",
    sep: Text = ".",
    expand_array: object = True,
    fmt_array: Text = "{parent_rlist[0]}_{index}",
    include_node: Text | None = None,
    exclude_node: Text | None = "",
    include_path: Text | None = "",
    exclude_path: Text | None = "",
    jmes: Annotated[Callable[[Any], Any] | None, Prepare(compile_jmes)] = None,
    output: Name | None = "",
    jmes_ignore_none: object = True,
    mode: Mode = "fill-auto",
    *,
    accepts: Annotated[LeafFilter, Derive(leaf_filter)],
    expansion: Annotated[Expansion, Derive(expansion_of)],
) -> Pairs | Extracted | Missed:
    """Expand the JSON in a field into one field for each leaf, down to `depth`. Text that is not JSON is a miss.

    `fmt` names the leaves: `simple`, `full`, `parent`, `root`, or a template over `parent_list[n]`, `parent_rlist[n]`,
    `current`, `sep`, `prefix` and `suffix`. `fmt_array` makes the key of an array's element from those and `index`.
    A key that lies too shallow to have a parent which its template names is skipped.
    The node filters match a leaf's whole key, and the path filters the start of its dotted path. `jmes` selects a part
    first, which is stored in `output` if that is given, and expanded if not or if `expand` is true.

    Every key becomes a field, whatever its characters. Of two leaves with one name the later gets it, and `mode` says
    whether it replaces a field of the event. With the default `fmt` and `mode`, a value that loses its name in either
    way is kept under its full path, unless the script sets or drops the short name. See
    [when names collide](writing-rules.md#when-names-collide).

    Fields come in the order of the first document among the records that are processed together, about 128 KB of input.
    Any that this document lacks follow in sorted order. In a script that has `e_pack_fields` or another function that
    can show the order, each document keeps its own.
    """
    text = read_field(event, field)
    return () if text is None else _pairs(field, expand, jmes, output, jmes_ignore_none, expansion, text)


def _pairs(
    field: str,
    expand: object,
    jmes: Callable[[Any], Any] | None,
    output: str | None,
    jmes_ignore_none: object,
    expansion: Expansion,
    text: str,
) -> Pairs | Extracted | Missed:
    try:
        document = parse_json(text)
    except ValueError:
        return Missed(text)
    if jmes and (document := jmes(document)) is None:
        if jmes_ignore_none:
            return Missed(text)
        document = ""
    selected: list[tuple[str, object]] = [(output, document)] if jmes and output else []
    if not (expand or (expand is None and not selected)):
        return selected
    leaves = expansion.leaves(output or field, document)
    if selected:
        leaves.pairs, leaves.parents = [*selected, *leaves.pairs], [Parent((field,)), *leaves.parents]
    return leaves


@shortcut(e_json)
def _constant_expansion(call: Call) -> plan.Step | None:
    constants = call.constants("field", "expand", "jmes", "output", "jmes_ignore_none", "mode", "expansion")
    if not constants or constants[-1] is None:
        return None
    field, expand, jmes, output, ignores_none, mode, expansion = constants
    pairs = partial(_pairs, field, expand, jmes, output, ignores_none, expansion)
    syntax = None
    if jmes and output and not expand:
        return plan.Capture(call.site, field, partial(_selected, pairs), [output], mode, path=plain_path(jmes))
    if not jmes and (expand or expand is None):
        leaves = partial(expansion.leaves, output or field)
        syntax = JsonSyntax(leaves, expansion.containers, expansion.depth, expansion.keeps_displaced)
    found = plan.Apply(call.site, pairs, [plan.Given("subject")])
    return plan.Extract(found, plan.Constant(mode), plan.Read(field), syntax)


def _selected(pairs: Callable[[str], Any], text: str) -> list[str | None] | None:
    found = pairs(text)
    return None if isinstance(found, Missed) else [stored(value) for _, value in found]
