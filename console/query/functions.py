"""Presto's functions and operators, where sqlglot's translation would give another result in DuckDB or none."""

import re

from sqlglot import exp

from console.query.kinds import MAP, TEXT_MAP, kind_of
from console.query.problems import SqlProblem
from console.query.statement import call_name
from shardmill.errors import suggestion
from shardmill.logstore.layout import DOUBLE, LONG, TEXT

_URL_PARTS = ("protocol", "host", "port", "path", "query", "fragment", "parameter")
# The functions that sqlglot passes through by name. Any other such name could reach into DuckDB itself.
_PASSED_THROUGH = {
    **{name: name for name in ("histogram", "json_array_length", "map_values", "map_entries", "url_encode", "map_agg")},
    **{name: name for name in ("compare", "ts_compare", "time_series", "geometric_mean", "infinity", "nan", "e")},
    **{f"url_extract_{part}": f"url_extract_{part}" for part in _URL_PARTS},
    "url_decode": "presto_url_decode",
    "codepoint": "unicode",
    "every": "bool_and",
    "is_finite": "isfinite",
    "map_concat": "map_concat",
}
_CONSTANTS = {"infinity": "'inf'::DOUBLE", "nan": "'nan'::DOUBLE", "e": "exp(1)"}


def call(name: str, *arguments: exp.Expr) -> exp.Expr:
    return exp.Anonymous(this=name, expressions=list(arguments))


def refuse_unknown_functions(query: exp.Expr) -> None:
    for node in query.find_all(exp.Anonymous, exp.AnonymousAggFunc):
        if (name := node.name.lower()) not in _PASSED_THROUGH:
            known = [*_PASSED_THROUGH, *(each.lower() for each in exp.FUNCTION_BY_NAME if each.lower() != name)]
            raise SqlProblem(f"there is no function '{node.name}'{suggestion(name, known)}", node)


def as_in_presto(node: exp.Expr) -> exp.Expr:
    """Its operands have been dealt with, and their kinds are known."""
    this, argument = node.args.get("this"), node.args.get
    match node:
        case exp.Div():
            # `//` truncates integers only, but unlike `/` it refuses a double zero.
            if DOUBLE in (kind_of(node.left), kind_of(node.right)):
                return exp.Div(this=node.left, expression=node.right)
            return exp.IntDiv(this=node.left, expression=node.right)
        case exp.Literal() if node.is_number and not node.is_int and not isinstance(node.parent, exp.Interval):
            return exp.Cast(this=node.copy(), to=exp.DataType.build("DOUBLE"))
        case exp.Cast() if kind_of(this) == TEXT and node.to.is_type(*exp.DataType.INTEGER_TYPES):
            spoiled = exp.DPipe(this=node.this.copy(), expression=exp.Literal.string(" (not a whole number)"))
            node.set("this", call("if", call("is_whole", node.this.copy()), node.this, spoiled))
        case exp.ApproxQuantile():
            node.set(
                "quantile",
                exp.cast(
                    node.args["quantile"],
                    "FLOAT" if kind_of(argument("quantile")) in (LONG, DOUBLE) else "ARRAY<FLOAT>",
                ),
            )
        case exp.CountIf():  # DuckDB's is NULL over no rows.
            return exp.Count(this=exp.If(this=this, true=exp.Literal.number(1)))
        case exp.ArgMax() | exp.ArgMin() if not argument("count"):
            return call("arg_max_null" if isinstance(node, exp.ArgMax) else "arg_min_null", node.this, node.expression)
        case exp.SplitPart():
            return call(
                "list_extract", call("string_split", node.this, node.args["delimiter"]), node.args["part_index"]
            )
        case exp.Split() if argument("limit"):
            return call("presto_split", node.this, node.expression, node.args["limit"])
        case exp.StrToMap() if argument("pair_delim") and argument("key_value_delim"):
            return call("presto_split_to_map", node.this, node.args["pair_delim"], node.args["key_value_delim"])
        case exp.ArraySlice() if argument("end"):
            return call("presto_slice", node.this, node.args["start"], node.args["end"])
        case exp.ArraySize() if kind_of(this) in (MAP, TEXT_MAP):
            return call("cardinality", node.this)
        case exp.Repeat():
            return call("repeat", exp.Array(expressions=[this]), _modest(node.args["times"]))
        case exp.Pad():
            node.set("expression", exp.cast(_modest(node.expression), "INT"))  # DuckDB pads to no BIGINT.
        case exp.GenerateSeries() if kind_of(argument("start")) == LONG:
            steps = exp.Abs(this=(node.args["end"] - node.args["start"]) / (argument("step") or 1))
            node.set("end", call("modest", node.args["end"].copy(), exp.Floor(this=steps) + 1))
        case exp.RegexpExtract():
            matches = call("regexp_extract_all", node.this, node.expression, argument("group") or exp.Literal.number(0))
            return call("list_extract", matches, exp.Literal.number(1))
        case exp.RegexpReplace() if (replacement := argument("replacement")) and replacement.is_string:
            node.set("replacement", exp.Literal.string(_replacement(replacement.name)))
        case exp.JSONExtractScalar():
            return call("try", call("presto_json_scalar", exp.JSONExtract(this=this, expression=node.expression)))
        case exp.JSONExtract():
            return call("try", node.copy())
        case exp.DateDiff():
            return call("date_sub", exp.Literal.string(node.text("unit")), node.expression, node.this)
        case exp.UnixToTime():
            if argument("hours"):
                raise SqlProblem("give from_unixtime a zone's name, such as 'Asia/Shanghai'", node)
            if zone := argument("zone"):
                return call("timezone", zone, call("to_timestamp", node.this))
            return call("number_time", node.this)
        case exp.TimeToUnix():
            return call("time_seconds", node.this)
        case exp.Anonymous():
            return _by_name(node)
    return node


def _modest(size: exp.Expr) -> exp.Expr:
    return call("modest", size.copy(), size.copy())


def _by_name(node: exp.Anonymous) -> exp.Expr:
    name, arguments = call_name(node), node.expressions
    if name in _CONSTANTS:
        return exp.Var(this=_CONSTANTS[name])
    if name == "to_seconds":  # Converting its operand was all there was to do.
        return exp.paren(arguments[0])
    if name == "map_agg" and len(arguments) == 2:
        pair = exp.Struct(
            expressions=[
                exp.PropertyEQ(this=exp.to_identifier(k), expression=v) for k, v in zip("kv", arguments, strict=True)
            ]
        )
        return call("pairs_to_map", call("list", pair))
    node.set("this", _PASSED_THROUGH.get(name, name))
    return node


def _replacement(java: str) -> str:
    r"""Java's `$1` is RE2's `\1`, and Java's `\x` is a plain x."""
    return re.sub(r"\$(\d)|\\(.)", lambda found: rf"\{found[1]}" if found[1] else found[2].replace("\\", r"\\"), java)
