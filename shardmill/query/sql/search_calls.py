"""The function `search('…')`, which applies a search statement to the table of one SELECT."""

from sqlglot import exp

from shardmill.core.search import And
from shardmill.query.errors import BadQuery, SqlProblem
from shardmill.query.search import Search, parse_search
from shardmill.query.sql.statement import call_name


def move_searches_to_tables(query: exp.Expr) -> None:
    """Replace each call with TRUE. `search_of` then gives what the events of a table must match."""
    for call in [node for node in query.find_all(exp.Anonymous) if call_name(node) == "search"]:
        where = call.parent
        while isinstance(where, exp.And | exp.Paren):
            where = where.parent
        select = where.parent if isinstance(where, exp.Where) else None
        source = select.args.get("from_") if select and not select.args.get("joins") else None
        if not source or not isinstance(table := source.this, exp.Table):
            raise SqlProblem("search() belongs in the WHERE of a SELECT from one table, alone or joined by AND", call)
        search, earlier = _parsed(call), search_of(table)
        table.meta["search"] = And((earlier, search)) if earlier else search
        call.replace(exp.true())


def search_of(table: exp.Table) -> Search | None:
    search: Search | None = table.meta.get("search")
    return search


def _parsed(call: exp.Expr) -> Search:
    if len(call.expressions) != 1 or not call.expressions[0].is_string:
        raise SqlProblem("search takes one constant, as in search('error and status: 500')", call)
    try:
        search, sql_at = parse_search(call.expressions[0].name)
    except BadQuery as error:
        raise SqlProblem(error.cause, call) from None
    if sql_at:
        raise SqlProblem("the statement of search() cannot have a '|'", call)
    return search
