"""Writes search terms that hold any name and value, and adds them to a query."""

import json
import re

from shardmill.core.search import And, Comparison, Not, Or
from shardmill.query.search import EVERYTHING, NUMBER, Match, Search, parse_search

MAX_VALUE_LENGTH = 1000
"""A longer value gets no term, because the query must fit into a URL."""
_PLAIN_NAME = re.compile(r"(?!(?:and|or|not|in)$)[\w@][\w.@-]*", re.IGNORECASE)


def equals(field: str, text: str, *, is_number: bool = False) -> str | None:
    """Return the term that finds the events in which a field has exactly this value."""
    if len(text) > MAX_VALUE_LENGTH or not can_be_named(field):
        return None
    is_number = is_number and bool(NUMBER.fullmatch(text))
    return search_text(Comparison(field, "=", text) if is_number else Match(field, text, "exact"))


def exists(field: str) -> str | None:
    return search_text(Match(field, "*", "bare")) if can_be_named(field) else None


def can_be_named(field: str) -> bool:
    """Names have no escapes for NUL, which a query cannot hold, or for line ends, which a form would change."""
    return len(field) <= MAX_VALUE_LENGTH and not re.search("[\0\r\n]", field)


def with_term(query: str, term: str) -> str:
    """Return the query with its search statement narrowed by a term, which replaces its own opposite."""
    search, rest = split_query(query)
    added, _ = parse_search(term)
    opposite = added.operand if isinstance(added, Not) else Not(added)
    present = search.operands if isinstance(search, And) else () if search == EVERYTHING else (search,)
    if added in present:
        return query
    if opposite in present or not present:
        text = search_text(And((*(each for each in present if each != opposite), added)))
    else:  # The statement stays as its author wrote it.
        written = query.removesuffix(rest).strip().removesuffix("|").rstrip()
        text = f"({written})" if isinstance(search, Or) else written
        text += f" and {_operand_text(added)}"
    return f"{text} {rest}".rstrip()


def split_query(query: str) -> tuple[Search, str]:
    """Return the search statement, and the rest of the query from its `|` on."""
    search, rest_at = parse_search(query)
    return search, query[rest_at - 1 :] if rest_at else ""


def search_text(search: Search) -> str:
    """Return a statement that parses to this search."""
    match search:
        case Not(operand):
            return f"not {_operand_text(operand)}"
        case And(operands) | Or(operands):
            return (" and " if isinstance(search, And) else " or ").join(map(_operand_text, operands))
        case Comparison(field, operator, number):
            return f"{_name(field)} {operator} {number}"
        case Match(str(field), value, "exact"):
            return f"{_name(field)} = {_exact_string(value)}"
    value = search.value if search.style == "bare" else "#" * (search.style == "phrase") + _quoted(search.value)
    return value if search.field is None else f"{_name(search.field)}: {value}"


def _operand_text(search: Search) -> str:
    return f"({search_text(search)})" if isinstance(search, And | Or) else search_text(search)


def _name(field: str) -> str:
    return field if _PLAIN_NAME.fullmatch(field) else _quoted(field)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _exact_string(text: str) -> str:
    """Characters that cannot be seen are escaped, so that the query shows what it searches for."""
    written = json.dumps(text, ensure_ascii=False)
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in written)
