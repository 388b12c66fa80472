"""Presto's aggregates, where DuckDB's of the same name give other results. Some combine several of DuckDB's."""

from collections.abc import Callable

from sqlglot import exp

from shardmill.logstore.layout import LONG
from shardmill.query.presto.casts import each_item, to_text
from shardmill.query.presto.macros import call, macro
from shardmill.query.sql import kinds
from shardmill.query.sql.statement import call_name, is_aggregate

_EXACT_PERCENTILES = 100
"""Up to this many values, a percentile is one of the values, as in Presto. DuckDB would give 50 for 1 and 100."""

_Scoped = Callable[[exp.Expr], exp.Expr]
"""Adds the FILTER and OVER clauses of the original aggregate to one that replaces it."""
_Of = Callable[..., exp.Expr]
"""Calls one of DuckDB's aggregates by name, with those clauses."""


def rewrite_aggregate(node: exp.Expr) -> exp.Expr:
    """Rewrite an aggregate along with its FILTER and OVER. Any other node is returned as it is."""
    if isinstance(node.parent, exp.Filter | exp.Window) and node.arg_key == "this":
        return node
    clauses, inner = [], node
    while isinstance(inner, exp.Filter | exp.Window):
        clauses.append(inner)
        inner = inner.this

    def scoped(aggregate: exp.Expr) -> exp.Expr:
        aggregate.meta["aggregate"] = True
        for clause in reversed(clauses):
            rest = {key: value for key, value in clause.copy().args.items() if key != "this"}
            aggregate = type(clause)(this=aggregate, **rest)
        return aggregate

    return (_rewritten(inner, scoped) if is_aggregate(inner) else None) or node


def _rewritten(node: exp.Expr, scoped: _Scoped) -> exp.Expr | None:
    def of(name: str, *operands: exp.Expr) -> exp.Expr:
        return scoped(call(name, *(each.copy() for each in operands)))

    match node:
        case exp.CountIf():  # DuckDB's count_if gives NULL for no rows, and Presto's gives 0.
            return of("count", exp.If(this=node.this, true=exp.Literal.number(1)))
        case exp.ArgMax() | exp.ArgMin():  # DuckDB's arg_max and arg_min skip the rows whose value is NULL.
            name = "arg_max" if isinstance(node, exp.ArgMax) else "arg_min"
            if not (count := node.args.get("count")):
                return of(f"{name}_null", node.this, node.expression)
            boxed = of(name, exp.Array(expressions=[node.this]), node.expression, count)
            return each_item(boxed, lambda box: call("list_extract", box, exp.Literal.number(1)))
        case exp.ArrayUniqueAgg():
            return of("list", exp.Distinct(expressions=[node.this]))
        case exp.ApproxDistinct(this=exp.Distinct()):
            return of("count", node.this)
        case exp.ApproxDistinct() if node.args.get("accuracy"):  # An exact count meets any bound on the error.
            return of("count", exp.Distinct(expressions=[node.this]))
        case exp.ApproxDistinct():  # The mean of two of DuckDB's estimates has Presto's standard error, 2.3%.
            rehashed = macro("other_hash", node.this.copy())
            return macro("mean_count", of("approx_count_distinct", node.this), of("approx_count_distinct", rehashed))
        case exp.ApproxQuantile():
            return _percentile(node, of)
        case exp.Skewness():  # DuckDB computes the skewness of a sample, and Presto that of the population.
            return macro("skewness", scoped(node.copy()), of("count", node.this))
        case exp.Corr() | exp.RegrSlope() | exp.RegrIntercept():
            name = {exp.Corr: "corr", exp.RegrSlope: "regr_slope"}.get(type(node), "regr_intercept")
            return macro("finite", of(name, node.this, node.expression))
    match call_name(node), node.expressions:
        case "map_agg", [key, value]:
            return macro("pairs_to_map", of("list", call("row", key, value)))
        case "multimap_agg", [key, value]:
            return macro("pairs_to_multimap", of("list", call("row", key, value)))
        case "map_union", [pairs]:
            return macro("pairs_to_map", call("flatten", of("list", call("map_entries", pairs))))
        case "histogram_u", [value]:
            return of("histogram", value)
        case "approx_most_frequent", [count, value, *_]:
            return macro("most_frequent", of("histogram", value), count)
        case (("numeric_histogram" | "numeric_histogram_u"), [count, *values_and_weights]):
            return macro("merged_buckets", count, *_doubles(of, *values_and_weights))
        case "approx_set", [value]:  # The set is exact: it holds a hash of each distinct value.
            return call("list_distinct", of("list", exp.Distinct(expressions=[macro("other_hash", value)])))
        case "merge", [hashes]:
            return call("list_distinct", call("flatten", of("list", hashes)))
        case "checksum", [value]:
            term = call("coalesce", macro("checksum_term", to_text(value)), exp.Literal.number(1))
            return macro("checksum_bytes", of("sum", term))
        case "window_funnel", operands:
            return _funnel(of, *operands)
        case "geometric_mean", [exp.Distinct(expressions=[value])]:
            return call("exp", of("avg", exp.Distinct(expressions=[call("ln", value)])))
        case "geometric_mean", [value]:
            return call("exp", of("avg", call("ln", value)))
        case "every", [value]:
            return of("bool_and", value)
    return None


def _doubles(of: _Of, *operands: exp.Expr) -> list[exp.Expr]:
    """Return a list of each operand's values. DuckDB fills all the lists of one group in the same order."""
    return [of("list", exp.cast(each, "DOUBLE")) for each in operands]


def _funnel(of: _Of, window: exp.Expr, time: exp.Expr, steps: exp.Expr, names: exp.Expr | None = None) -> exp.Expr:
    if names:
        steps = macro("equal_to_each", steps, names)
    return macro("funnel_steps", window, *_doubles(of, time, macro("step_bits", steps)))


def _percentile(node: exp.Expr, of: _Of) -> exp.Expr:
    weight, share = node.args.get("weight"), node.args["quantile"]
    if not weight and node.args.get("accuracy") and (share.is_int or share.find(exp.Column)):
        weight, share = share, node.args["accuracy"]  # sqlglot reads the third of three arguments as an accuracy.
    is_many = kinds.is_array(kinds.kind_of(share))
    if weight:
        shares = exp.cast(share if is_many else exp.Array(expressions=[share]), "ARRAY<DOUBLE>")
        found = macro("weighted_percentiles", *_doubles(of, node.this, weight), shares)
        found = exp.cast(found, "ARRAY<BIGINT>") if kinds.kind_of(node.this) == LONG else found
        return found if is_many else call("list_extract", found, exp.Literal.number(1))
    return macro(
        "percentiles" if is_many else "percentile",
        of("approx_quantile", node.this, exp.cast(share, "ARRAY<FLOAT>" if is_many else "FLOAT")),
        of("min", node.this, exp.Literal.number(_EXACT_PERCENTILES)),
        of("count", node.this),
        share,
    )
