"""Resolves each name in the SQL to a column or field, and adapts each expression to the types of its operands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import NamedTuple

from sqlglot import exp

from shardmill.errors import suggestion
from shardmill.logstore.layout import TEXT, TIME
from shardmill.query.errors import SqlProblem
from shardmill.query.presto.casts import members_as_arrays
from shardmill.query.presto.functions import as_call, with_presto_semantics
from shardmill.query.presto.macros import call
from shardmill.query.sql.catalog import Catalog
from shardmill.query.sql.coercion import Coercion
from shardmill.query.sql.kinds import common_kind, infer_kind, infer_lambda_parameters, is_map, item_of, key_of, kind_of
from shardmill.query.sql.tables import LOG, target_of
from shardmill.query.sql.trees import ExpansionLimit, replace_each


class EventField(NamedTuple):
    target: str
    name: str


class OutputColumn(NamedTuple):
    name: str
    kind: str = ""
    field: EventField | None = None
    """The field that the column passes through unchanged, or None for a computed column."""


@dataclass
class Relation:
    columns: list[OutputColumn] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)
    """The target that it is, or those that it selects `*` from. Any unknown name then refers to an event field."""


Scope = dict[str, Relation]


class Binder:
    def __init__(self, catalog: Catalog, other_targets: Mapping[str, Catalog] | None = None) -> None:
        self._catalogs = {LOG: catalog, **(other_targets or {})}
        self._coercion = Coercion(self._catalogs)
        self.fields_of: dict[str, dict[str, None]] = {target: {} for target in self._catalogs}
        """The fields of each target that the query uses, in order. The target's view is created with these columns."""
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()
        self._sources = 0
        self._expansion = ExpansionLimit()

    @property
    def fields(self) -> dict[str, None]:
        return self.fields_of[LOG]

    def column_name(self, name: str) -> str:
        """Return the name to use in DuckDB. It ignores case, so names that differ only in case get a numeric suffix."""
        if name not in self._names:
            clashes = not name or name.lower() in self._taken
            self._names[name] = f"{name}#{len(self._names)}" if clashes else name
            self._taken.add(self._names[name].lower())
        return self._names[name]

    def written_name(self, column: str) -> str:
        return next((name for name, each in self._names.items() if each == column), column)

    def bind(self, query: exp.Expr, outer: Sequence[Scope] = ()) -> Relation:
        match query:
            case exp.Subquery():
                return self.bind(query.this, outer)
            case exp.SetOperation():
                return self._bind_set_operation(query, outer)
            case exp.Select():
                return self._bind_select(query, outer)
            case exp.Table():
                return Relation(targets=[target_of(query)])
            case exp.Unnest():
                arrays = [self._expression(each, outer) for each in list(query.expressions)]
                if len(arrays) == 1 and is_map(kind := kind_of(arrays[0])):
                    query.set("expressions", [call(half, arrays[0].copy()) for half in ("map_keys", "map_values")])
                    return Relation([OutputColumn("key", key_of(kind)), OutputColumn("value", item_of(kind))])
                if len(arrays) == 1 and query.alias_column_names[1:]:
                    arrays = members_as_arrays(arrays[0], len(query.alias_column_names))
                    query.set("expressions", arrays)
                return Relation([OutputColumn("unnest", item_of(kind_of(each))) for each in arrays])
            case exp.Values():
                self._expression(query, outer)
                columns = zip(*(row.expressions for row in query.expressions), strict=False)
                return Relation([OutputColumn("", common_kind(cells)) for cells in columns])
        raise SqlProblem("FROM takes a table, a subquery, unnest or VALUES", query)

    def _bind_set_operation(self, query: exp.SetOperation, outer: Sequence[Scope]) -> Relation:
        left, right = self.bind(query.this, outer), self.bind(query.expression, outer)
        for index, (one, other) in enumerate(zip(left.columns, right.columns, strict=False)):
            if one[1:] != other[1:]:
                left.columns[index] = OutputColumn(one.name, one.kind if one.kind == other.kind else "")
        for column in list(order.find_all(exp.Column)) if (order := query.args.get("order")) else ():
            column.replace(self._column(column, [{"": left}]))
        return left

    def _bind_select(self, select: exp.Select, outer: Sequence[Scope]) -> Relation:
        scope: Scope = {}
        scopes = [scope, *outer]
        joins = select.args.get("joins") or []
        for clause in filter(None, [select.args.get("from_"), *joins]):
            self._add_source(clause.this, scope, scopes)
        for join in joins:
            for name in join.args.get("using") or ():
                name.replace(self._shared_column(name.name, join, scope))
            if condition := join.args.get("on"):
                self._expression(condition, scopes)
        result = Relation()
        for index, item in enumerate(list(select.expressions)):
            if item.is_star and not isinstance(item, exp.Query):
                self._add_star(item, scope, result)
                continue
            name = item.alias or (_name_without_table(item, scopes) if isinstance(item, exp.Column) else f"_col{index}")
            value = self._expression(item.unalias(), scopes)
            result.columns.append(OutputColumn(name, kind_of(value), value.meta.get("field")))
            select.set("expressions", exp.Alias(this=value, alias=self._identifier(name)), index)
        for key, clause in list(select.args.items()):
            if key not in ("from_", "joins", "expressions"):
                for each in clause if isinstance(clause, list) else [clause]:
                    if isinstance(each, exp.Expr):
                        self._expression(each, scopes)
        return result

    def _add_source(self, source: exp.Expr, scope: Scope, scopes: Sequence[Scope]) -> None:
        relation = self.bind(source, scopes)
        self._sources += 1
        name = source.alias or (source.name if isinstance(source, exp.Table) else f"_source{self._sources}")
        written = [*source.alias_column_names]
        if isinstance(source, exp.Unnest) and isinstance(ordinal := source.args.get("offset"), exp.Identifier):
            written.append(ordinal.name)
            source.set("offset", True)
        for index, column in enumerate(written):
            known = relation.columns[index] if index < len(relation.columns) else OutputColumn("")
            relation.columns[index : index + 1] = [known._replace(name=column)]
        if isinstance(source, exp.Unnest) and source.expressions[1:]:
            # DuckDB unnests several arrays side by side only in a select list, so this becomes a subquery.
            items = [call("unnest", array.copy()) for array in source.expressions]
            if source.args.get("offset"):
                items.append(call("generate_subscripts", source.expressions[0].copy(), exp.Literal.number(1)))
            source = source.replace(exp.Subquery(this=exp.Select(expressions=items)))
        columns = list(map(self._identifier, written))
        source.set("alias", exp.TableAlias(this=exp.to_identifier(name, quoted=True), columns=columns))
        scope[name.lower()] = relation

    def _shared_column(self, name: str, join: exp.Join, scope: Scope) -> exp.Expr:
        """Resolve a name of USING on both sides, so that each has the column even if none of its events does."""
        place = list(scope).index(join.this.alias.lower())
        relations = list(scope.items())
        left, _ = (self._column(exp.column(name), [dict(side)]) for side in (relations[:place], [relations[place]]))
        return exp.to_identifier(left.name, quoted=True)

    def _add_star(self, star: exp.Expr, scope: Scope, result: Relation) -> None:
        table = star.text("table").lower()
        for relation in (each for name, each in scope.items() if table in ("", name)):
            result.columns += relation.columns
            result.targets += relation.targets
            for target in () if star.meta.get("generated") else relation.targets:
                self.fields_of[target] = dict.fromkeys(self._catalogs[target].fields) | self.fields_of[target]

    def _expression(self, node: exp.Expr, scopes: Sequence[Scope]) -> exp.Expr:
        parent, key, index = node.parent, node.arg_key, node.index
        adapted = self._adapted(node, scopes)
        if adapted is not node and parent and key:
            parent.set(key, adapted, index)
        return adapted

    def _adapted(self, node: exp.Expr, scopes: Sequence[Scope]) -> exp.Expr:
        if isinstance(node, exp.Column):
            return self._column(node, scopes)
        if isinstance(node, exp.Query):
            if columns := self.bind(node, scopes).columns:
                node.meta["kind"] = columns[0].kind
            return node
        if isinstance(node, exp.Lambda):
            infer_lambda_parameters(node)
        # A lambda comes last, since the kinds of its parameters follow from the other operands.
        operands = list(node.iter_expressions())
        adapt = partial(self._adapted, scopes=scopes)
        replace_each((each for each in operands if not isinstance(each, exp.Lambda)), adapt)
        replace_each((each for each in operands if isinstance(each, exp.Lambda)), adapt)
        try:
            adapted = self._coercion.adapt(as_call(node))
            kind = infer_kind(adapted)
            adapted = with_presto_semantics(adapted)
        except (KeyError, IndexError, AttributeError):  # sqlglot accepts a call that is valid in any dialect.
            raise SqlProblem("a function has too few arguments", node) from None
        adapted.meta["kind"] = kind_of(adapted) or kind
        if isinstance(node, exp.Func | exp.Order) and not isinstance(node, exp.Connector):
            self._expansion.measure(adapted)
        return adapted

    def _column(self, column: exp.Column, scopes: Sequence[Scope]) -> exp.Expr:
        if column.is_star:
            return column
        name = _name_without_table(column, scopes)
        table = column.parts[0].name.lower() if name != ".".join(part.name for part in column.parts) else ""
        # A name is a missing field only if no table has it, not even one of an enclosing query.
        for may_be_missing, scope in product((bool(table), True), scopes):
            sources = {each: relation for each, relation in scope.items() if table in ("", each)}
            if name == TIME and all(relation.targets for relation in sources.values()):
                sources = dict(list(sources.items())[:1])  # Every target has this field, and the first one's is meant.
            if found := self._find(name, sources, may_be_missing):
                # Qualify the column with its table, so that DuckDB cannot mistake it for an alias of the same name.
                source = exp.to_identifier(next(iter(sources)), quoted=True) if len(sources) == 1 else None
                bound = exp.Column(this=self._identifier(found.name), table=source if source and source.name else None)
                bound.meta.update(column.parts[0].meta, kind=found.kind, field=found.field)
                return bound
        known = [each.name for scope in scopes for relation in scope.values() for each in relation.columns]
        raise SqlProblem(f"there is no column '{name}'{suggestion(name, known)}", column)

    def _find(self, name: str, sources: Scope, may_be_missing: bool) -> OutputColumn | None:
        columns = [column for relation in sources.values() for column in relation.columns]
        alike = [each for each in columns if each.name.lower() == name.lower()]
        if alike:
            return next((each for each in alike if each.name == name), alike[0])
        targets = [target for relation in sources.values() for target in relation.targets]
        having = [target for target in targets if self._catalogs[target].has(name)]
        # If several tables have the field, each gets the column, and DuckDB reports the name as ambiguous.
        fields = [self._field(target, name) for target in having or (targets[:1] if may_be_missing else [])]
        return fields[0] if fields else None

    def _field(self, target: str, name: str) -> OutputColumn:
        catalog = self._catalogs[target]
        name = catalog.spelling(name)
        self.fields_of[target][name] = None
        found = catalog.field(name)
        return OutputColumn(name, found.kind if found else TEXT, EventField(target, name))

    def _identifier(self, name: str) -> exp.Identifier:
        return exp.Identifier(this=self.column_name(name), quoted=True)


def _name_without_table(column: exp.Column, scopes: Sequence[Scope]) -> str:
    """Return a column's name without its table. In `a.b`, `a` stays part of the name unless it is a table."""
    parts = [part.name for part in column.parts]
    return ".".join(parts[1:] if parts[1:] and any(parts[0].lower() in scope for scope in scopes) else parts)
