"""Rewrites a bound query so that its rows have a fixed order, and so that it runs once for each of several windows."""

from sqlglot import exp

from shardmill.query.errors import SqlProblem
from shardmill.query.presto.functions import refuse_unknown_functions
from shardmill.query.sql.statement import call_name, parse_select
from shardmill.query.sql.tables import TableNames
from shardmill.query.sql.trees import to_sql

WINDOW = "__window__"
"""The column of `log` that holds the number of an event's window, and the table that lists those numbers."""
SORT_KEY = "__sort_key__"


def parse(sql: str, table: str) -> exp.Query:
    query = parse_select(sql, TableNames(table))
    refuse_unknown_functions(query)
    for node in query.walk():
        if call_name(node) in ("compare", "ts_compare"):
            raise SqlProblem(f"a rollup's query sees only its own window; use {node.name} on the rollup's rows", node)
    return query


def can_be_shared(query: exp.Query) -> bool:
    """Whether a lateral join gives each window the rows that it gets alone.

    `time_series` pads its range, which differs for each window. For a window in which no event matches, DuckDB leaves
    out the total of a grouping set. It cannot run a full or right join for each window, nor sample each.
    """
    return not any(
        isinstance(node, exp.Rollup | exp.Cube | exp.GroupingSets | exp.TableSample)
        or (isinstance(node, exp.Join) and node.side in ("FULL", "RIGHT"))
        or call_name(node) == "time_series"
        for node in query.walk()
    )


def make_percentiles_exact(query: exp.Expr) -> None:
    """An estimate depends on the order of arrival, and takes 12 KB for each group, which DuckDB does not limit."""
    for node in query.find_all(exp.Anonymous):
        if call_name(node) == "approx_quantile":
            node.set("this", "quantile_disc")
            for kind in list(node.expressions[1].find_all(exp.DataType)):
                if kind.is_type("float"):
                    kind.set("this", exp.DataType.Type.DOUBLE)


def break_ties(query: exp.Query) -> None:
    """Sort by all columns after the query's own keys, in its result and wherever a LIMIT chooses among rows."""
    for node in list(query.find_all(exp.Select, exp.SetOperation)):
        is_padded = any(call_name(item.unalias()) == "time_series" for item in node.selects)
        if (node is query or node.args.get("limit") or node.args.get("offset")) and not is_padded:
            keys = _numbers(node) or [exp.Var(this="COLUMNS(*)")]
            node.order_by(*(exp.Ordered(this=key) for key in keys), copy=False)


def for_each_window(query: exp.Query, windows: str) -> str:
    """Return SQL that gives the window's number, the query's columns, and the columns by which those are sorted.

    `windows` is SQL for the table `WINDOW`. DuckDB turns the lateral join into a single pass over the events.
    """
    for table in list(query.find_all(exp.Table)):
        events = f"SELECT * EXCLUDE ({WINDOW}) FROM {table.name} WHERE {table.name}.{WINDOW} = {WINDOW}.number"
        table.replace(exp.Subquery(this=exp.Var(this=events), alias=table.args.get("alias")))
    terms = [_outer_term(query, term, place) for place, term in enumerate(query.args["order"].expressions)]
    if not query.args.get("limit") and not query.args.get("offset"):
        query.set("order", None)
    order = ", ".join(["1", *filter(None, terms), "COLUMNS(result.*)"])
    return f"SELECT {WINDOW}.number, result.* FROM {windows}, LATERAL ({to_sql(query)}) AS result ORDER BY {order}"


def _outer_term(query: exp.Query, term: exp.Expr, place: int) -> str:
    """Return a term of the query's ORDER BY for use outside it, where the order of a subquery does not hold."""
    key, outer = term.this, term.copy()
    if isinstance(key, exp.Var):
        return ""
    if key.is_int:
        outer.set("this", exp.Literal.number(int(key.to_py()) + 1))
    elif isinstance(query, exp.Select):
        query.select(exp.alias_(key, f"{SORT_KEY}{place}"), copy=False)
        outer.set("this", exp.column(f"{SORT_KEY}{place}"))
    return to_sql(outer)


def _numbers(query: exp.Query) -> list[exp.Expr]:
    """The numbers of the query's columns, unless it has a star."""
    has_star = any(item.is_star for item in query.selects)
    return [] if has_star else [exp.Literal.number(place + 1) for place in range(len(query.selects))]
