"""Turns a search statement into a condition of DuckDB's SQL. Text matches by token, through regular expressions."""

import re
import unicodedata
from collections.abc import Iterator

from shardmill.core.search import And, Comparison, Not, Or, leaves
from shardmill.logstore.layout import TEXT
from shardmill.query.errors import OverLimit
from shardmill.query.rows import literal
from shardmill.query.search import NUMBER, Match, Search
from shardmill.query.sql.catalog import Catalog

DELIMITERS = r""" \t\r\n,'";=()\[\]{}?@&<>/:"""
_MATCHED_WHOLE = ("__topic__", "__source__")
_SOURCE = "__source__"
_MAX_TESTS = 20_000


def names_in(search: Search) -> Iterator[str]:
    names = {term.field for term in leaves(search) if term.field is not None}
    return iter(names | {_SOURCE} if "source" in names else names)


def condition(search: Search, catalog: Catalog) -> str:
    words = [term for term in leaves(search) if isinstance(term, Match)]
    tests = sum(len(_parts(term)) * (len(catalog.fields) if term.field is None else 1) for term in words)
    if tests > _MAX_TESTS:
        raise OverLimit(f"too many words: the words times the fields to search are more than {_MAX_TESTS}")
    return _condition(search, catalog)


def _condition(search: Search, catalog: Catalog) -> str:
    """Return SQL that gives NULL where a field is missing. NULL counts as false."""
    match search:
        case Not(term):
            return f"NOT coalesce({_condition(term, catalog)}, false)"
        case And(terms) | Or(terms):
            return _joined("and" if isinstance(search, And) else "or", [_condition(term, catalog) for term in terms])
        case Comparison(name, operator, number):
            field = catalog.field(name)
            return _compare(field.text, operator, number) if field else "false"
        case Match("source") if _SOURCE in catalog.fields:  # It stands for `__source__` in events without a `source`.
            reserved = _in_field(_SOURCE, search, catalog)
            if "source" not in catalog.fields:
                return reserved
            return f"if({catalog.fields['source'].text} IS NULL, {reserved}, {_in_field('source', search, catalog)})"
        case Match(str(name)):
            return _in_field(name, search, catalog)
    return "true" if _is_only_stars(search) else _in_any_field(search, catalog)


def _compare(text: str, operator: str, number: str) -> str:
    rounded = f"text_number({text}) {operator} '{number}'::DOUBLE"
    if re.fullmatch(r"[-+]?[0-9]{16,38}", number):
        return f"coalesce(text_integer({text}) {operator} '{number}'::HUGEINT, {rounded})"
    return rounded


def _in_field(name: str, term: Match, catalog: Catalog) -> str:
    if not (field := catalog.field(name)):
        return "false"
    if _is_only_stars(term):
        return f"{field.text} IS NOT NULL"
    if term.style == "exact" or not term.value:
        return f"{field.text} = {literal(term.value)}"
    if field.kind != TEXT and NUMBER.fullmatch(term.value):
        return _compare(field.text, "=", term.value)
    patterns = [_whole_pattern(term)] if name in _MATCHED_WHOLE else [pattern for _, pattern in _parts(term)]
    return _joined("and", [_matches(field.text, pattern) for pattern in patterns])


def _in_any_field(term: Match, catalog: Catalog) -> str:
    fields, rest = catalog.scan.fields, catalog.scan.rest
    tokenized = {name: field.text for name, field in fields.items() if name not in _MATCHED_WHOLE}
    each_token = []
    for part, pattern in _parts(term):
        # Most fields lack the token, and `contains` finds that out in a third of a regular expression's time.
        needle = literal(_required_substring(part))
        places = [
            f"if(contains(lower({text}), {needle}), {_matches(text, pattern)}, false)" for text in tokenized.values()
        ]
        # A field's name can match too. The name is a constant, so DuckDB tests it once and not for each row.
        places += [
            f"({_matches(literal(name), pattern)} AND {field.text} IS NOT NULL)" for name, field in fields.items()
        ]
        if rest:
            places.append(f"list_bool_or([{_matches('item', pattern)} FOR item IN json_texts({rest})])")
        each_token.append(_joined("or", places))
    whole_matches = [_matches(fields[name].text, _whole_pattern(term)) for name in _MATCHED_WHOLE if name in fields]
    return _joined("or", [_joined("and", each_token), *whole_matches])


def _is_only_stars(term: Match) -> bool:
    return term.style == "bare" and not term.value.strip("*")


def _parts(term: Match) -> list[tuple[str, str]]:
    """Return each part of the value that must be found, with the regular expression that finds it."""
    delimiters = DELIMITERS.replace("?", "") if term.style == "bare" else DELIMITERS
    tokens = [(each, _as_regex(each, term, f"[^{DELIMITERS}]")) for each in re.findall(f"[^{delimiters}]+", term.value)]
    if not tokens:  # The value has only delimiters, such as "/", so it is searched for as a substring.
        return [(term.value, _as_regex(term.value, term, ".") or "^$")]
    if term.style == "phrase":
        tokens = [(term.value, f"[{DELIMITERS}]+".join(pattern for _, pattern in tokens))]
    return [(part, f"(?:^|[{DELIMITERS}]){pattern}(?:$|[{DELIMITERS}])") for part, pattern in tokens]


def _required_substring(part: str) -> str:
    """Return a substring that every text with the part has, once the text is in lower case.

    It is made of digits, letters without case, and ASCII letters but `s`: the regular expression also takes the long s
    (U+017F) for that, and `lower` leaves the long s as it is.
    """
    kept = (each if re.match("[0-9A-RT-Za-rt-z]", each) or unicodedata.category(each) == "Lo" else " " for each in part)
    return max("".join(kept).lower().split(), key=len, default="")


def _whole_pattern(term: Match) -> str:
    return f"^{_as_regex(term.value, term, '.')}$"


def _as_regex(text: str, term: Match, any_character: str) -> str:
    wildcards = {"*": f"{any_character}*", "?": any_character} if term.style == "bare" else {}
    return "".join(wildcards.get(each) or (each if each.isalnum() else rf"\x{{{ord(each):x}}}") for each in text)


def _matches(text: str, pattern: str) -> str:
    return f"regexp_matches({text}, {literal(pattern)}, 'is')"


def _joined(operator: str, conditions: list[str]) -> str:
    return f"({f' {operator} '.join(conditions) or 'false'})"
