"""Which column holds a field after some of a pipeline's effects.

A field's name may come from the data, as with `parse-json`. So a column is made only when its field is asked for, by
going back through the effects that may have set it.
"""

from collections.abc import Callable, Iterable
from functools import partial

from sqlglot import exp

from shardmill.errors import suggestion
from shardmill.logstore.layout import LONG, TEXT
from shardmill.query.presto.casts import to_text
from shardmill.query.spl import expressions
from shardmill.query.spl.extractors import Extractors
from shardmill.query.spl.relation import Column, Relation
from shardmill.query.spl.types import kind_of_type
from shardmill.query.sql import kinds
from shardmill.query.sql.catalog import Catalog
from shardmill.query.sql.trees import to_sql
from shardmill.rules.spl import effects, sql_types, syntax
from shardmill.rules.spl.effects import Effect
from shardmill.rules.spl.sql_types import BIGINT, NULL, VARCHAR, Type
from shardmill.rules.spl.stages import TIME_FIELDS
from shardmill.rules.spl.syntax import Term
from shardmill.rules.spl.tokens import ScriptError, Token


class Fields:
    def __init__(
        self, relation: Relation, first: Callable[[str], Column | None], catalog: Catalog, extractors: Extractors
    ) -> None:
        """`first` gives the column of a field before any effect, or None if no row has that field."""
        self.relation, self._first, self._catalog, self._extractors = relation, first, catalog, extractors
        self.effects: list[Effect] = []
        self.pieces: dict[int, Column] = {}
        """The piece of each expansion, by its place in `effects`."""
        self._found: dict[tuple[str, int], Column | None] = {}

    def read(self, name: str, after: int) -> Column:
        """Return a field's column after this many effects. A field that cannot exist there gets a warning."""
        if column := self.find(name, after):
            return column
        self._warn_of(name, after)
        if name in TIME_FIELDS:
            return Column(self.relation.read("NULL::BIGINT"), BIGINT, LONG)
        return Column(self.relation.read("NULL::VARCHAR"))

    def check_exists(self, names: Iterable[str], after: int) -> None:
        """Warn of each field that no row has at first and that no effect sets, without making a column for it."""
        for name in names:
            if not any(_touches(effect, name) for effect in self.effects[:after]) and not self._first(name):
                self._warn_of(name, after)

    def _warn_of(self, name: str, after: int) -> None:
        catalog = self._catalog
        if catalog.scan.files:
            assigned = (each.values for each in self.effects[:after] if isinstance(each, effects.Assignment))
            hint = suggestion(name, set(catalog.fields).union(*assigned) - {name})
            removed = f"the field '{name}' is read after an earlier stage has left it out"
            absent = f"no event in this time range has the field '{name}'{hint}"
            catalog.unknown[name] = removed if name in catalog.fields else absent

    def find(self, name: str, after: int) -> Column | None:
        if (name, after) not in self._found:
            place = next((place for place in reversed(range(after)) if _touches(self.effects[place], name)), None)
            self._found[name, after] = self._first(name) if place is None else self._set_by(place, name)
        return self._found[name, after]

    def sql(self, term: Term, after: int, *, is_condition: bool = False) -> exp.Expr:
        read = partial(self._read_token, after)
        return expressions.translate(term, read, self._catalog, is_condition=is_condition)

    def _read_token(self, after: int, token: Token) -> Column:
        try:
            return self.read(token.text, after)
        except ValueError as error:
            raise ScriptError(token, str(error)) from None

    def value(self, term: Term, type: Type, after: int) -> Column:
        if isinstance(term, syntax.Field):
            return self._read_token(after, term.token)
        node = self.sql(term, after)
        if type in (NULL, VARCHAR):
            return Column(self.relation.compute(f"({to_sql(node)})::VARCHAR"))
        kind = kinds.kind_of(node)
        return Column(self.relation.compute(to_sql(node)), type, kind if kinds.zone_of(kind) else kind_of_type(type))

    def text(self, column: Column) -> str:
        """Return the column of a value's output text."""
        if column.kind == kinds.JSON:  # The engine's cast would unquote a string, and refuse an object.
            return self.relation.compute(f"{column.name}::VARCHAR")
        return column.name if column.kind == TEXT else self.relation.compute(to_sql(to_text(column.node())))

    def _set_by(self, place: int, name: str) -> Column | None:
        match effect := self.effects[place]:
            case effects.Assignment(values):
                column = self.value(*values[name], place)
                if name not in TIME_FIELDS:
                    return column
                return self._either(Column(f"try_cast({column.name} AS BIGINT)", BIGINT, LONG), self.find(name, place))
            case effects.Renaming(old, new, overwrites) if name == new:
                return self._renamed(self.find(old, place), self.find(new, place), overwrites)
            case effects.Extraction(source):
                text, held = self.read(source, place).name, self.find(name, place)
                value = self._extractors.value(self.relation, effect, text, name, held.name if held else None)
                return Column(self.relation.compute(value))
            case effects.Expanding():
                return self.pieces[place]
            case effects.Packing(out) if name == out:
                raise ValueError(f"a query can show '{name}', which pack-fields makes, but cannot compute with it")
        return None

    def _either(self, first: Column | None, second: Column | None) -> Column:
        """Return a column with the first of two values that is not null. Their names may be any SQL."""
        columns = [each for each in (first, second) if each]
        name = self.relation.compute(f"coalesce({', '.join(each.name for each in columns)})")
        return columns[0]._replace(name=name, field="")

    def _renamed(self, moved: Column | None, held: Column | None, overwrites: bool) -> Column | None:
        """A rename never replaces a value of another type, and the field then has the type that is not varchar."""
        if not (moved and held):
            return moved or held
        if overwrites:
            return self._either(moved, held)
        if sql_types.common(moved.type, held.type) == held.type:
            return self._either(held, moved)
        if held.type != VARCHAR:
            return held
        return self._either(moved._replace(name=f"CASE WHEN {held.name} IS NULL THEN {moved.name} END"), None)


def _touches(effect: Effect, name: str) -> object:
    match effect:
        case effects.Assignment(values):
            return name in values
        case effects.Removal(picks):
            return picks(name)
        case effects.Renaming(old, new):
            return name in (old, new)
        case effects.Extraction():
            return effect.may_write(name)
        case effects.Expanding(_, out):
            return name == out
        case effects.Packing(out, removes):
            return name == out or removes(name)
    return False
