"""Reading a query's instructions, and translating them to one SELECT."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import duckdb

from shardmill.errors import suggestion
from shardmill.logstore.layout import LONG, TEXT, TIME
from shardmill.query.errors import SqlProblem
from shardmill.query.spl import extractors
from shardmill.query.spl.fields import Fields
from shardmill.query.spl.output import Output, listed_names
from shardmill.query.spl.relation import Column, Relation, order_by
from shardmill.query.spl.stats import Rewrite, Stats
from shardmill.query.spl.translation import Translation
from shardmill.query.spl.types import query_functions
from shardmill.query.sql.catalog import Catalog
from shardmill.query.sql.statement import MAX_ROWS
from shardmill.query.sql.trees import to_sql
from shardmill.rules.functions.sampling import HASH_DIGITS
from shardmill.rules.ir import plan
from shardmill.rules.ir.calls import Binder
from shardmill.rules.spl import effects, signatures
from shardmill.rules.spl.instructions import INSTRUCTIONS, errors_at
from shardmill.rules.spl.instructions.fields import assign
from shardmill.rules.spl.sql_types import BIGINT, VARCHAR, Type, Value
from shardmill.rules.spl.stages import TIME_FIELDS, Pipeline
from shardmill.rules.spl.syntax import read_expression
from shardmill.rules.spl.tokens import ScriptError, Token, Tokens


@contextmanager
def _located(text: str) -> Iterator[None]:
    try:
        yield
    except ScriptError as error:
        starts = [0, *(found.end() for found in re.finditer(r"\r\n?|\n", text))]
        raise SqlProblem(str(error), starts[error.token.line - 1] + error.token.column - 1) from None


def possible_fields(text: str) -> set[str]:
    """Return every word of a pipeline that may name a field."""
    with _located(text):
        tokens = Tokens(text)
    words = iter(tokens.take, tokens.peek(len(text)))
    return {token.text for token in words if token.kind in ("word", "quoted", "number")}


def translate(
    text: str,
    database: duckdb.DuckDBPyConnection,
    catalog: Catalog,
    select: Callable[[Sequence[str]], str],
    default_rows: int | None,
    make_repeatable: Rewrite | None = None,
) -> Translation:
    """`select` returns the SELECT of some items from the events that pass the search. Raises `SqlProblem`.

    For a result that must be the same in every run, `make_repeatable` is applied to each aggregate, and the events of
    one second are ordered by their fields.
    """
    with _located(text):
        return _Translator(Tokens(text), database, catalog, Relation(select), make_repeatable).translate(default_rows)


class _Translator:
    def __init__(
        self,
        tokens: Tokens,
        database: duckdb.DuckDBPyConnection,
        catalog: Catalog,
        events: Relation,
        make_repeatable: Rewrite | None,
    ) -> None:
        self._tokens, self._catalog, self._events = tokens, catalog, events
        self._extractors = extractors.Extractors(database)
        self._pipeline = Pipeline(Binder("query", shortcuts=False), query_functions=query_functions())
        self._fields = Fields(events, self._stored_field, catalog, self._extractors)
        self._groups: dict[str, Column] | None = None
        self._order = [f"{events.read(catalog.scan.time)} DESC"]
        self._order += map(events.read, catalog.scan.event_columns) if make_repeatable else ()
        self._make_repeatable = make_repeatable
        self._is_limited = False
        self._own = {"stats": self._stats, "sort": self._sort, "limit": self._limit}

    def translate(self, default_rows: int | None) -> Translation:
        tokens, first = self._tokens, self._tokens.peek()
        self._instruction()
        while tokens.accept("|"):
            self._instruction()
        tokens.accept(";")
        if tokens.peek().kind != "end":
            raise ScriptError(tokens.peek(), "a query is a single pipeline")
        fields, groups, most = self._fields, self._groups, None if self._is_limited else default_rows
        with errors_at(first):
            if default_rows is not None:
                self._keep_first(MAX_ROWS if most is None else most + 1)
            output = Output(fields, keeps_types=groups is not None)
        event_columns = list(map(self._events.read, self._catalog.scan.event_columns)) if groups is None else []
        group_columns = {name: column.name for name, column in (groups or {}).items()}
        columns = list(dict.fromkeys([*event_columns, *group_columns.values(), *output.columns]))
        names = listed_names(None if groups is None else list(groups), fields.effects)
        body, scan = fields.relation.sql(), self._catalog.scan
        return Translation(body, self._order, scan, columns, event_columns, group_columns, output, names or [], most)

    def _stored_field(self, name: str) -> Column | None:
        if name == TIME:
            return Column(self._events.read(self._catalog.scan.time), BIGINT, LONG)
        if not (field := self._catalog.fields.get(name)):
            return None
        if name in TIME_FIELDS:
            return Column(self._events.read(f"try_cast({field.text} AS BIGINT)"), BIGINT, LONG)
        return Column(self._events.read(field.text), field=name)

    def _instruction(self) -> None:
        keyword = self._tokens.hyphenated("an instruction")
        if keyword.key == "select":
            raise ScriptError(keyword, "SQL cannot follow SPL; write stats, or make the whole query SQL")
        with errors_at(keyword):
            if keyword.key in self._own:
                self._own[keyword.key](keyword)
            elif keyword.key in INSTRUCTIONS:
                INSTRUCTIONS[keyword.key].read(keyword, self._tokens, self._pipeline)
            else:
                known = sorted([*INSTRUCTIONS, *self._own])
                hint = suggestion(keyword.key[:60], known) or f"; the instructions are {', '.join(known)}"
                raise ValueError(f"unknown instruction '{keyword.text[:60]}'{hint}")
            self._tokens.check_end_of_stage()
            for effect in self._pipeline.effects[len(self._fields.effects) :]:
                self._apply(effect, len(self._fields.effects))
                self._fields.effects.append(effect)

    def _apply(self, effect: effects.Effect, place: int) -> None:
        """Change the rows, if an effect does that. Its changes to fields are translated when those are read."""
        fields, relation = self._fields, self._fields.relation
        match effect:
            case effects.Condition(term):
                relation.restrict(f"WHERE {to_sql(fields.sql(term, place, is_condition=True))}")
            case effects.Sampling(_, None):
                raise ValueError("in a query, sample needs 'by' and a key, so that every run gives the same rows")
            case effects.Sampling(below, (term, type)):
                key = fields.text(fields.value(term, type, place))
                relation.restrict(f"WHERE ('0x' || md5(nullif({key}, ''))[:{HASH_DIGITS}])::BIGINT < {below!r}")
            case effects.Expanding(source, out):
                held = fields.find(out, place)
                text, unchanged = fields.text(fields.read(source, place)), fields.text(held) if held else "NULL"
                pieces = extractors.pieces(relation, effect, text, unchanged)
                piece, ordinal = relation.compute_together([f"unnest({pieces})", f"generate_subscripts({pieces}, 1)"])
                fields.pieces[place] = Column(piece)
                self._order.append(ordinal)
                self._is_limited = False
            case effects.Extraction(source):
                fields.check_exists([source], place)
            case effects.Removal(_, kept):
                fields.check_exists(kept or (), place)

    def _stats(self, keyword: Token) -> None:
        stats = Stats(self._tokens, self._pipeline, self._fields, self._catalog, self._make_repeatable)
        typed = {
            name: Value(plan.Variable(), each.type) for name, each in stats.columns.items() if each.type != VARCHAR
        }
        self._groups, self._pipeline = stats.columns, replace(self._pipeline, typed=typed, effects=[])
        self._fields = Fields(stats.relation, stats.columns.get, self._catalog, self._extractors)
        self._order, self._is_limited = [stats.columns[key.text].name for key in stats.keys], False
        assign(keyword.site(), self._pipeline, stats.assignments)
        aggregates = stats.columns.keys() - {key.text for key in stats.keys}
        self._pipeline.effects.append(effects.Removal(aggregates.__contains__))

    def _sort(self, keyword: Token) -> None:
        keys = [term for terms in self._tokens.listed(self._sort_key) for term in terms]
        self._order = [*keys, *self._order]

    def _sort_key(self) -> list[str]:
        term = read_expression(self._tokens)
        type = self._pipeline.value(term).type
        if not signatures.unify(Type("O"), type, {}):
            raise ScriptError(term.token, f"values of type {type} have no order")
        column = self._fields.value(term, type, len(self._fields.effects))
        direction = self._tokens.accept("desc") or self._tokens.accept("asc")
        # Text that is a number is ordered by its value, as in SQL queries, so that 9 comes before 10.
        values = [f"text_number({column.name})", column.name] if column.kind == TEXT else [column.name]
        return [f"{value} {direction.key if direction else 'asc'} NULLS LAST" for value in values]

    def _limit(self, keyword: Token) -> None:
        numbers = [self._count()]
        numbers += [self._count()] if self._tokens.accept(",") else []
        if sum(numbers) > MAX_ROWS:
            raise ValueError(f"limit reaches at most {MAX_ROWS} rows")
        self._keep_first(*reversed(numbers))
        self._is_limited = True

    def _count(self) -> int:
        token = self._tokens.expect_kind("a number of rows", "number")
        if not token.text.isdigit() or len(token.text) > 18:
            raise ScriptError(token, "limit takes whole numbers")
        return int(token.text)

    def _keep_first(self, rows: int, skipped: int = 0) -> None:
        self._fields.relation.restrict(f"{order_by(self._order)} LIMIT {rows} OFFSET {skipped}")
