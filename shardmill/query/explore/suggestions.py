"""Suggests another search when one finds nothing because its words are only parts of tokens."""

import re
from contextlib import suppress
from dataclasses import dataclass

from shardmill.core.messages import count_of
from shardmill.core.search import And, Or
from shardmill.errors import ShardmillError
from shardmill.query.engine import Result
from shardmill.query.explore.selection import select_matches
from shardmill.query.explore.terms import search_text, split_query
from shardmill.query.matching import DELIMITERS
from shardmill.query.rows import Range, Rows
from shardmill.query.search import NUMBER, Match, Search


@dataclass(frozen=True)
class Suggestion:
    query: str
    events: int

    def __str__(self) -> str:
        found = count_of(self.events, "event")
        return f"a search matches whole words, and '.', '-' and '_' do not end one; this finds {found}: {self.query}"


def wider_search(query: str, rows: Rows, span: Range, zone: str) -> Suggestion | None:
    """For a query whose search matches nothing, return it with wildcards around its words if that finds events."""
    with suppress(ShardmillError):  # The query has its answer, which a failed suggestion must not replace.
        search, rest = split_query(query)
        wider = _with_wildcards(search)
        if wider != search and (events := _count(wider, rows, span, zone)):
            return Suggestion(f"{search_text(wider)} {rest}".rstrip(), events)
    return None


def add_suggestion(result: Result, query: str, rows: Rows, span: Range, zone: str) -> Result:
    """Add a remark to a result that is empty, or is the single row of zeros and NULLs that aggregates give for none."""
    is_empty = len(result.rows) <= 1 and not any(any(row) for row in result.rows)
    if is_empty and (suggestion := wider_search(query, rows, span, zone)):
        search, analysis = split_query(query)
        with suppress(ShardmillError):
            if not (_count(search, rows, span, zone) if analysis else result.rows):
                result.remarks.append(str(suggestion))
    return result


def _with_wildcards(search: Search) -> Search:
    """Negated terms stay as they are, since wildcards would make them exclude more."""
    match search:
        case And(operands) | Or(operands):
            return type(search)(tuple(map(_with_wildcards, operands)))
        case Match(field, value, style) if style != "exact" and not NUMBER.fullmatch(value):
            separators = DELIMITERS.replace("?", "") if style == "bare" else DELIMITERS
            words = [word.strip("*") for word in re.findall(rf"[^{separators}|\s]+", value)]
            terms = [Match(field, f"*{word}*", "bare") for word in words if word]
            return And(tuple(terms)) if len(terms) > 1 else terms[0] if terms else search
    return search


def _count(search: Search, rows: Rows, span: Range, zone: str) -> int:
    with select_matches(search, rows, span, zone) as selection:
        return int(selection.database.execute(f"SELECT count(*) {selection.clauses}").fetchall()[0][0])
