"""Rewriting `compare` and `ts_compare`.

The SELECT reads the union of all periods, with each row tagged by its period's offset. Aggregates filter on that tag.
"""

from collections.abc import Sequence

from sqlglot import exp

from shardmill.query.errors import SqlProblem
from shardmill.query.sql.statement import UNIX_SECONDS, call_name, is_aggregate, within_select
from shardmill.query.sql.trees import ExpansionLimit

_SHIFT = "__shift__"
_MAX_PERIODS = 10


def expand_comparisons(query: exp.Query) -> None:
    """Rewrite the calls in place. `shift_of` then gives the seconds by which each table's range is moved back."""
    expansion = ExpansionLimit()
    for select in list(query.find_all(exp.Select)):
        if calls := list(filter(_is_comparison, within_select(select))):
            _expand(select, calls)
            expansion.count(select)


def shift_of(table: exp.Table) -> int:
    return int(table.meta.get("shift", 0))


def _is_comparison(node: exp.Expr) -> bool:
    return call_name(node) in ("compare", "ts_compare")


def _expand(select: exp.Select, calls: Sequence[exp.Expr]) -> None:
    source = select.args["from_"].this if select.args.get("from_") else None
    if not source or select.args.get("joins"):
        raise SqlProblem(f"{calls[0].name} reads one table or subquery; put a join inside a subquery", calls[0])
    for inner in (source, *(argument for call in calls for argument in call.expressions)):
        if nested := next(filter(_is_comparison, inner.walk()), None):
            raise SqlProblem("calls of compare and ts_compare cannot be nested", nested)
    shifts = sorted({0, *(shift for call in calls for shift in _offsets(call))})
    if max(len(shifts), *(len(call.expressions) for call in calls)) > _MAX_PERIODS + 1:
        raise SqlProblem(f"a query compares at most {_MAX_PERIODS} earlier periods", calls[0])

    for node in within_select(select):
        if _is_group_aggregate(node) and not _is_inside(node, calls):
            _restrict(node, 0)
    by_time = [call for call in calls if call_name(call) == "ts_compare"]
    bucket = _pair_buckets(select, by_time[0], calls) if by_time else None
    for call in calls:
        offsets = _offsets(call)
        now, *past = (_value(call.expressions[0], shift) for shift in (0, *offsets))
        ratios = [now / exp.Nullif(this=each.copy(), expression=exp.Literal.number(0)) for each in past]
        times = [exp.cast(bucket - shift, "DOUBLE") for shift in offsets] if bucket and call in by_time else []
        call.replace(exp.Array(expressions=[now, *past, *ratios, *times]))
    source.replace(_all_periods(source, shifts))


def _offsets(call: exp.Expr) -> list[int]:
    offsets = call.expressions[1:]
    if not offsets or not all(each.is_int and 0 < int(each.to_py()) < 10**10 for each in offsets):
        raise SqlProblem(f"write {call.name}(value, seconds, ...) with whole seconds, such as 86400", call)
    return [int(each.to_py()) for each in offsets]


def _is_inside(node: exp.Expr, ancestors: Sequence[exp.Expr]) -> bool:
    return bool(node.parent and (any(node.parent is each for each in ancestors) or _is_inside(node.parent, ancestors)))


def _is_group_aggregate(node: exp.Expr) -> bool:
    return is_aggregate(node) and not (isinstance(node.parent, exp.Window) and node.arg_key == "this")


def _restrict(aggregate: exp.Expr, shift: int) -> exp.Expr:
    period = exp.column(_SHIFT).eq(shift)
    if isinstance(aggregate.parent, exp.Filter):
        where = aggregate.parent.expression
        where.set("this", exp.and_(where.this, period))
        return aggregate.parent
    restricted = aggregate.replace(exp.Filter(expression=exp.Where(this=period)))
    restricted.set("this", aggregate)
    return restricted


def _value(measure: exp.Expr, shift: int) -> exp.Expr:
    value = exp.Cast(this=measure.copy(), to=exp.DataType.build("DOUBLE"))
    aggregates = list(filter(_is_group_aggregate, within_select(value)))
    for each in aggregates:
        _restrict(each, shift)
    return value if aggregates else _restrict(exp.Max(this=exp.TryCast(**value.args)), shift)


def _pair_buckets(select: exp.Select, call: exp.Expr, calls: Sequence[exp.Expr]) -> exp.Expr:
    """Group each past time bucket with the current one that it is compared to. Return the current one's Unix time."""
    group = select.args.get("group")
    if not group or len(group.expressions) != 1:
        raise SqlProblem("ts_compare needs GROUP BY on exactly one time column", call)
    key = group.expressions[0]
    bucket = exp.Anonymous(this=UNIX_SECONDS, expressions=[key.copy()]) + exp.column(_SHIFT)
    for index, item in enumerate(select.expressions):
        if isinstance(item, exp.Column):
            select.set("expressions", exp.alias_(item, item.name, quoted=True), index)
    for clause in (*select.expressions, select.args.get("having"), select.args.get("order")):
        for node in within_select(clause) if clause else ():
            if node == key and not _is_inside(node, calls) and not node.find_ancestor(exp.Filter):
                node.replace(_restrict(exp.AnyValue(this=key.copy()), 0))
    key.replace(bucket)
    select.having(exp.Min(this=exp.column(_SHIFT)).eq(0), copy=False)
    return exp.Max(this=bucket.copy())


def _all_periods(source: exp.Expr, shifts: Sequence[int]) -> exp.Subquery:
    periods = []
    for shift in shifts:
        moved, everything = source.copy(), exp.Star()
        for table in moved.find_all(exp.Table):
            table.meta["shift"] = shift
        everything.meta["generated"] = True
        tag = exp.alias_(exp.Literal.number(shift), _SHIFT)
        periods.append(exp.Select(expressions=[tag, everything], from_=exp.From(this=moved)))
    name = source.alias or (source.name if isinstance(source, exp.Table) else None)
    return exp.union(*periods, distinct=False, copy=False).subquery(name and exp.to_identifier(name), copy=False)
