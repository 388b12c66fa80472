"""The SQL for what an extractor finds. Only the fields that a query reads are extracted."""

from collections.abc import Callable
from itertools import count

import duckdb
from duckdb.func import FunctionNullHandling
from duckdb.sqltypes import VARCHAR, DuckDBPyType
from msgspec import Raw

from shardmill.core.events import text_of
from shardmill.query.presto.patterns import text_for_duckdb
from shardmill.query.rows import literal, pointer
from shardmill.query.spl.relation import Relation
from shardmill.rules.spl import effects
from shardmill.rules.spl.effects import Extraction

_NULL = Raw(b"null")
_FIELD_TEXT = "CASE WHEN prefix({0}, '\"') THEN {0} ->> '$' WHEN {0}::VARCHAR <> 'null' THEN {0}::VARCHAR END"
"""The text that a field gets for a JSON value."""


class Extractors:
    def __init__(self, database: duckdb.DuckDBPyConnection) -> None:
        self._database = database
        self._functions: dict[object, str] = {}
        self._numbers = count()

    def value(self, relation: Relation, effect: Extraction, text: str, name: str, held: str | None) -> str:
        """Return SQL for a field after an extraction from the column `text`. `held` is its column before that."""
        found = self._found(relation, effect, text, name)
        if not held or not effect.overwrites:
            return f"coalesce({held}, {found})" if held else found
        if effect.syntax is None:  # `merge-json` also stores a JSON null.
            return f"if(map_contains({self._map(relation, effect, text)}, {literal(name)}), {found}, {held})"
        return f"coalesce({found}, {held})"

    def _found(self, relation: Relation, effect: Extraction, text: str, name: str) -> str:
        key = name.removeprefix(effect.prefix)
        places = [place for place, each in enumerate(effect.names or (), 1) if each == name]
        places = places[::-1] if effect.overwrites else places
        match effect.syntax:
            case effects.Groups(pattern):
                return f"coalesce({', '.join(group(relation, effect, text, pattern, place) for place in places)})"
            case effects.GroupPairs(pattern) if key:
                keys, values = group_pairs(relation, text, pattern)
                return f"{values}[-list_position(list_reverse({keys}), {literal(key)})]"
            case effects.Cells(delimiter, quote, is_strict):
                cells = relation.compute(f"string_split({text}, {literal(delimiter)})")
                fits = f"len({cells}) = {len(effect.names or ())}" if is_strict else f"{text} IS NOT NULL"
                plain = f"CASE WHEN {fits} THEN coalesce({cells}[{places[0]}], '') END"
                if not quote:
                    return plain
                is_quoted = f"contains({text}, {literal(quote)})"
                found = relation.compute(f"CASE WHEN {is_quoted} THEN {self._function(effect)}({text}) END")
                return f"CASE WHEN {is_quoted} THEN {found}[{literal(name)}] ELSE {plain} END"
            case effects.JsonMembers(path):
                steps = list(map(str, path))
                member = f"presto_json_extract({text}, {pointer(*steps, key)})"
                value = f"invoke(lambda member: {_FIELD_TEXT.format('member')}, {member})"
                # In a JSON Pointer, digits also stand for an element of an array.
                is_object = f"try(json_type({text}, {pointer(*steps)})) = 'OBJECT'"
                return f"CASE WHEN {is_object} THEN {value} END" if key.isdigit() else value
            case effects.DelimitedPairs(delimiters, separator) if key:
                return _last_value(relation.compute(_split(text, *delimiters)), literal(separator), literal(key))
            case None:
                return f"{self._map(relation, effect, text)}[{literal(name)}]"
        return "NULL::VARCHAR"

    def _map(self, relation: Relation, effect: Extraction, text: str) -> str:
        return relation.compute(f"{self._function(effect)}({text})")

    def _function(self, effect: Extraction) -> str:
        """Let DuckDB call the rules' own extractor, and return the name under which it gives a map of the fields."""
        if effect.extract not in self._functions:
            self._functions[effect.extract] = name = f"spl_extractor_{next(self._numbers)}"
            result = DuckDBPyType("MAP(VARCHAR, VARCHAR)")
            self._database.create_function(
                name, _texts(effect), [VARCHAR], result, null_handling=FunctionNullHandling.SPECIAL
            )
        return self._functions[effect.extract]


def _texts(effect: Extraction) -> Callable[[str | None], dict[str, str | None] | None]:
    def extract(text: str | None) -> dict[str, str | None] | None:
        pairs = () if text is None else effect.extract(text)
        return {name: None if it == _NULL else text_of(it) for name, it in pairs if isinstance(it, str | Raw)} or None

    return extract


def group(relation: Relation, effect: Extraction, text: str, pattern: str, number: int) -> str:
    """Return SQL for a group of the first match. It is NULL without a match, or if the group took no part."""
    names = ", ".join(f"'g{place}'" for place, _ in enumerate(effect.names or (), 1))
    groups = relation.compute(f"regexp_extract({text}, {_regex(pattern)}, [{names}])")
    # That call finds all groups at once, but gives the empty text for NULL. The slower one tells the two apart.
    exact = f"regexp_extract_all({text}, {_regex(pattern)}, {number})[1]"
    return f"invoke(lambda found: CASE WHEN found <> '' THEN found ELSE {exact} END, {groups}.g{number})"


def group_pairs(relation: Relation, text: str, pattern: str) -> list[str]:
    """Return the columns that list the first and the second group of every match."""
    return [relation.compute(f"regexp_extract_all({text}, {_regex(pattern)}, {number})") for number in (1, 2)]


def _regex(pattern: str) -> str:
    return literal(text_for_duckdb(pattern))


def _split(text: str, first: str, *others: str) -> str:
    """Each of several delimiters is one character."""
    if others:
        text = f"translate({text}, {literal(''.join(others))}, {literal(first * len(others))})"
    return f"string_split({text}, {literal(first)})"


def _last_value(pieces: str, separator: str, key: str) -> str:
    is_wanted = f"contains(piece, {separator}) AND trim(split_part(piece, {separator}, 1), ' ') = {key}"
    return f"[piece[strpos(piece, {separator}) + length({separator}):] FOR piece IN {pieces} IF {is_wanted}][-1]"


def pieces(relation: Relation, effect: effects.Expanding, text: str, unchanged: str) -> str:
    """Return the column that lists the pieces of `expand-values`. Without the text, `unchanged` is the only one."""
    json = relation.compute(f"presto_json_extract({text}, {pointer(*map(str, effect.path))})")
    elements = f"[{_FIELD_TEXT.format('member')} FOR member IN presto_json_members({json}, '$[*]')]"
    members = f"""list_transform(presto_json_members({json}, '$.*'), lambda member, place:
        '{{' || to_json(json_keys({json})[place]) || ':' || coalesce(member::VARCHAR, 'null') || '}}')"""
    return relation.compute(f"""(CASE WHEN {text} IS NULL THEN [{unchanged}]
        WHEN prefix({json}, '[') THEN {elements} WHEN prefix({json}, '{{') THEN {members}
        ELSE [{_FIELD_TEXT.format(json)}] END)[:{effect.limit or ""}]""")
