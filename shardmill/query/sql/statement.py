"""Parses the SQL part, refuses anything but one SELECT over known tables, and adds what the dialect lets users omit."""

import logging
import re
from collections.abc import Mapping
from typing import TypeVar

from sqlglot import exp
from sqlglot.dialects.presto import Presto
from sqlglot.errors import ParseError, TokenError
from sqlglot.parsers.presto import PrestoParser

from shardmill.query.errors import SqlProblem
from shardmill.query.presto.signatures import AGGREGATES, ALIASES, SIGNATURES
from shardmill.query.sql.tables import TableNames
from shardmill.query.sql.tokens import tokenize
from shardmill.query.sql.trees import MAX_NODES, ExpansionLimit

DEFAULT_ROWS = 100
MAX_ROWS = 1_000_000
_MAX_ITEMS = 1000
_MAX_SUBQUERIES = 200
_TIME_UNIT = re.compile("(?i)(millisecond|second|minute|hour|day|week|month|quarter|year)s?")
_KEYWORD_OPERANDS = {
    **dict.fromkeys(("date_trunc", "date_add", "date_diff"), (0, _TIME_UNIT)),
    "normalize": (1, re.compile("(?i)NFK?[CD]")),
}
"""For some functions, the place of an operand that may be a word without quotes, and those words."""
_COLUMNS_OF_ROWS = {"histogram_u": ("key", "count"), "numeric_histogram_u": ("bucket_avg", "count")}
UNIX_SECONDS = "unix_seconds"
"""A call that only rewrites make. It gives the Unix time of a time, number or text."""
_T = TypeVar("_T")

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # sqlglot would log a warning for statements that we refuse.


def _left_to_sqlglot(builders: Mapping[str, _T]) -> dict[str, _T]:
    return {name: each for name, each in builders.items() if name.lower() not in {*SIGNATURES, *ALIASES, "search"}}


class Parser(PrestoParser):
    """Leaves the functions of `signatures.py` as plain calls. Only `substring(s FROM 2)` needs sqlglot's grammar."""

    FUNCTIONS = _left_to_sqlglot(PrestoParser.FUNCTIONS) | {"YOW": exp.YearOfWeek.from_arg_list}
    FUNCTION_PARSERS = _left_to_sqlglot(PrestoParser.FUNCTION_PARSERS) | {
        "SUBSTRING": PrestoParser.FUNCTION_PARSERS["SUBSTRING"]
    }


def parse_select(sql: str, tables: TableNames | None = None) -> exp.Query:
    """In the result, every table is a target, and GROUP BY, HAVING and ORDER BY hold expressions instead of aliases."""
    tables = tables or TableNames()
    query, expansion = _one_query(sql, tables), ExpansionLimit()
    quote_keywords(query)
    _inline_named_queries(query, {}, expansion)
    for table in query.find_all(exp.Table):
        tables.resolve(table)
    for select in list(query.find_all(exp.Select, bfs=False))[::-1]:
        if not select.args.get("from_") and (select is query or select.find(exp.Column, exp.Star, exp.AggFunc)):
            select.set("from_", exp.From(this=exp.table_("log")))
        _spread_histograms(select, expansion)
        _inline_aliases(select, expansion)
    if beyond := list(query.find_all(exp.Subquery, exp.Exists))[_MAX_SUBQUERIES:]:
        raise SqlProblem(f"a query has at most {_MAX_SUBQUERIES} subqueries", beyond[0])
    return query


def limit_rows(query: exp.Query, default: int | None = DEFAULT_ROWS) -> int | None:
    """Add a LIMIT unless the query has a number there, and return it. One extra row is fetched to detect truncation."""
    limit = query.args.get("limit")
    count = limit and (limit.args.get("count") or limit.expression)
    if limit and (not count or count.name.upper() != "ALL"):
        skipped = query.args.get("offset")
        numbers = [count or limit, *([skipped.expression] if skipped else [])]
        if not all(each.is_int and int(each.to_py()) >= 0 for each in numbers):
            raise SqlProblem("LIMIT takes whole numbers, or ALL", limit)
        if sum(int(each.to_py()) for each in numbers) > MAX_ROWS:
            raise SqlProblem(f"LIMIT reaches at most {MAX_ROWS} rows", limit)
        return None
    if default is None:
        query.set("limit", None)
        return None
    rows = MAX_ROWS if limit else default
    query.set("limit", exp.Limit(expression=exp.Literal.number(rows + 1)))
    return rows


def is_aggregate(node: exp.Expr) -> bool:
    return isinstance(node, exp.AggFunc) or call_name(node) in AGGREGATES


def call_name(node: exp.Expr) -> str:
    """Return the name of a call to a function that sqlglot does not know, and an empty string for any other node."""
    return node.name.lower() if isinstance(node, exp.Anonymous) else ""


def within_select(node: exp.Expr) -> list[exp.Expr]:
    """The node and its descendants, apart from those of subqueries."""
    return list(node.walk(bfs=False, prune=lambda each: each is not node and isinstance(each, exp.Query)))


def _one_query(sql: str, tables: TableNames) -> exp.Query:
    blanks = len(sql) - len(sql.lstrip())
    try:
        tokens = tokenize(sql, tables)
        # The parser reads some nested forms twice at each level, and counts the nodes of every attempt.
        parsed = Parser(dialect=Presto(), max_nodes=2 * MAX_NODES).parse(tokens, sql)
    except TokenError:
        closed = re.match(r"""(?:[^'"/-]|'[^']*'|"[^"]*"|--.*|/\*(?s:.*?)\*/|/(?!\*)|-)*+""", sql)
        raise SqlProblem("a quote or comment is never closed", closed.end() if closed else blanks) from None
    except ParseError as error:
        raise _problem_of(error, sql) from None
    except (IndexError, AttributeError, TypeError, ValueError):
        raise SqlProblem("a function has the wrong arguments", blanks) from None
    statements = [each for each in parsed if each and not isinstance(each, exp.Semicolon)]
    if len(statements) > 1:
        raise SqlProblem("a query is a single SELECT", statements[1])
    query = statements[0] if statements else None
    while isinstance(query, exp.Subquery) and not any(map(query.args.get, ("limit", "order", "with_"))):
        query = query.this.pop()
    if not isinstance(query, exp.Select | exp.SetOperation):
        raise SqlProblem("expected SELECT after '|'; queries only read", blanks)
    for node in query.walk():
        if isinstance(node, exp.Into | exp.DML | exp.DDL | exp.Command | exp.Lock):
            raise SqlProblem("queries only read", node)
        if isinstance(node, exp.Placeholder | exp.Parameter | exp.Pivot | exp.Lateral):
            raise SqlProblem(f"'{node.sql('presto')[:40].strip()}' is not supported", node)
        if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Func):
            raise SqlProblem("write a function's name without a prefix", node)
        if isinstance(node, exp.In) and node.args.get("field"):
            raise SqlProblem("IN takes a list or a subquery, in parentheses", node)
        if isinstance(node, exp.Select) and not node.expressions:
            raise SqlProblem("SELECT needs at least one column", blanks if node is query else node)
        if isinstance(node, exp.Select | exp.Group | exp.Order | exp.With) and len(node.expressions) > _MAX_ITEMS:
            raise SqlProblem(f"{node.key.upper()} lists at most {_MAX_ITEMS} items", node.expressions[_MAX_ITEMS])
    return query


def quote_keywords(query: exp.Expr) -> None:
    """Turn `day` in `date_trunc(day, t)` into a string. Read as a missing field, it would make every result NULL."""
    for node in list(query.find_all(exp.Anonymous)):
        if call_name(node) in _KEYWORD_OPERANDS:
            place, keywords = _KEYWORD_OPERANDS[call_name(node)]
            for word in node.expressions[place : place + 1]:
                if isinstance(word, exp.Column) and keywords.fullmatch(word.sql()):
                    word.replace(exp.Literal.string(word.name))


def _spread_histograms(select: exp.Select, expansion: ExpansionLimit) -> None:
    """Make two columns of each `histogram_u` or `numeric_histogram_u`, with a row for each entry of its map."""
    items = []
    for item in select.expressions:
        if names := _COLUMNS_OF_ROWS.get(call_name(item.unalias())):
            for half, name in zip(("map_keys", "map_values"), (item.alias or names[0], names[1]), strict=True):
                array = exp.Anonymous(this=half, expressions=[expansion.copy(item.unalias())])
                items.append(exp.alias_(exp.Explode(this=array), name, copy=False))
        else:
            items.append(item)
    select.set("expressions", items)


def _problem_of(error: ParseError, sql: str) -> SqlProblem:
    if not error.errors:
        return SqlProblem(str(error))
    detail = error.errors[0]
    near, cause = detail["highlight"] or "", detail["description"] or ""
    if "recursion" in cause or "AST nodes" in cause:
        raise RecursionError
    if "Required keyword" in cause:
        cause = "something is missing"
    cause = re.sub(r" but got <Token.*|Invalid expression / ", "", cause, flags=re.DOTALL)
    end = sum(map(len, sql.splitlines(keepends=True)[: detail["line"] - 1])) + detail["col"]
    return SqlProblem(f"{cause[:1].lower()}{cause[1:]} near '{near[:60]}'", max(0, end - len(near)))


def _inline_named_queries(node: exp.Expr, named: Mapping[str, exp.CTE], expansion: ExpansionLimit) -> None:
    if clause := node.args.get("with_"):
        if clause.recursive:
            raise SqlProblem("WITH RECURSIVE is not supported", clause)
        for each in clause.expressions:
            _inline_named_queries(each.this, named, expansion)
            named = {**named, each.alias.lower(): each}
        clause.pop()
    for child in list(node.iter_expressions()):
        _inline_named_queries(child, named, expansion)
    if isinstance(node, exp.Table):
        name = node.name.lower() if isinstance(node.this, exp.Identifier) and not node.db else ""
        if name in named:
            columns = named[name].args["alias"].columns
            alias = exp.TableAlias(
                this=exp.to_identifier(node.alias_or_name), columns=list(map(expansion.copy, columns))
            )
            node.replace(exp.Subquery(this=expansion.copy(named[name].this), alias=alias))


def _inline_aliases(select: exp.Select, expansion: ExpansionLimit) -> None:
    items = select.expressions
    aliases = {item.alias.lower(): item for item in items if isinstance(item, exp.Alias)}
    group, having, order = (select.args.get(key) for key in ("group", "having", "order"))
    keys = [*(group.expressions if group else ()), *(each.this for each in (order.expressions if order else ()))]
    is_numbered, key_ids = not any(item.is_star for item in items), set(map(id, keys))
    uses = [node for clause in (group, having, order) if clause for node in within_select(clause)]
    for node in uses:
        is_key = isinstance(node.parent, exp.Group | exp.Rollup | exp.Cube) or id(node) in key_ids
        if is_key and node.is_int and is_numbered:
            if not 0 < int(node.to_py()) <= len(items):
                raise SqlProblem(f"there is no column number {node.sql()}", node)
            item = items[int(node.to_py()) - 1]
        elif isinstance(node, exp.Column) and not node.table and node.name.lower() in aliases:
            item = next((each for each in items if each.alias == node.name), aliases[node.name.lower()])
            if _refers_to_field(node, item.this, is_key):
                continue
        else:
            continue
        expansion.count(meant := item.unalias())
        if not meant.is_number and not meant.is_string:
            node.replace(meant.copy() if is_key or isinstance(meant, exp.Func | exp.Column) else exp.paren(meant))
        elif is_key:
            node.replace(exp.Literal.number((item.index or 0) + 1))
        else:
            node.replace(meant.copy())


def _refers_to_field(use: exp.Column, aliased: exp.Expr, is_key: bool) -> bool:
    """Tell whether a name that is both an alias and a field means the field here.

    It does in `sum(size) AS size ... HAVING sum(size) > 1`, and in `lower(m) AS m ... GROUP BY lower(m)`.
    """
    aggregates = any(map(is_aggregate, aliased.walk()))
    around, node = [], use.parent
    while node and not isinstance(node, exp.Select):
        around.append(node)
        node = node.parent
    if aggregates and any(isinstance(each, exp.Group) or is_aggregate(each) for each in around):
        return True
    shadows = any(each.name.lower() == use.name.lower() for each in aliased.find_all(exp.Column))
    return shadows and not is_key and not aggregates
