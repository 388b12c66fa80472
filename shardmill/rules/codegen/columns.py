"""Which values of the loop can be computed ahead of it, for all the records of a slice at once.

A column is only what a value is likely to be. The loop takes a result that was computed ahead only for a record whose
value equals its item of the column, so a wrong column costs time and changes no output.
"""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Raw

from shardmill.core.columns import Lines
from shardmill.core.events import text_of
from shardmill.rules.codegen.builder import CodeBuilder, Column
from shardmill.rules.codegen.fields import Fields
from shardmill.rules.ir import lowered, plan
from shardmill.rules.runtime.values import stored


def column_of(expr: plan.Expr, fields: Fields) -> Column | None:
    """Call this after the expression's code has been written, as that notes the columns of its variables."""
    builder = fields.builder
    match expr:
        case plan.Read(name) | plan.RawField(name):
            return fields.column(name)
        case plan.Variable():
            return builder.variable_columns.get(expr)
        case lowered.Storable(inner) | plan.Strict(_, inner) | plan.Bind(_, inner) | plan.Convert(_, inner):
            return column_of(inner, fields)
        case plan.Choose(_, then, otherwise):
            return column_of(otherwise, fields) or column_of(then, fields)
        case plan.Coalesce([first, *_]):
            return column_of(first, fields)
        case plan.Apply(_, function, [inner]) if function is stored:
            return column_of(inner, fields)
        case lowered.IfDecoded(name, kind, then, otherwise):
            return column_of(then if fields.decoded(name)[0] is kind else otherwise, fields)
        case lowered.Decoded(name, attributes):
            column = Column(f"[{fields.decoded(name)[1]} for record in run.slice]")
            for attribute in attributes:
                column = Column(f"[each and each.{attribute} for each in {{}}]", column)
            return column
        case lowered.Item(plan.Tuple(items), place):
            return column_of(items[place], fields)
        case lowered.Item(whole, place) if source := column_of(whole, fields):
            item = f"row and row[{place}]"
            return Column(f"[{item} for row in {{}}]", source, as_texts=f"[{item} or '' for row in {{}}]")
        case lowered.ByColumn(argument) if source := column_of(argument, fields):
            return _results(expr, source, None if expr.on_demand else fields.reaching, builder)
    return None


def _results(expr: lowered.ByColumn, source: Column, wanted: Column | None, builder: CodeBuilder) -> Column:
    if not isinstance(expr.argument.value, plan.RawField | lowered.Decoded):
        converted = Column(f"{builder.constant(_as_texts)}({{}})", source)
        source = Column(source.as_texts, source.source) if source.as_texts else converted
    if (key := (expr.new_function, source, wanted)) not in builder.function_columns:
        compute, note_use = expr.new_function()
        code = f"{builder.constant(compute)}({{}}, {{}})"
        builder.function_columns[key] = Column(code, source, wanted, note_use=note_use and builder.constant(note_use))
    return builder.function_columns[key]


def records_where(test: plan.Expr, fields: Fields, holds: bool = True) -> Column | None:
    """Return a column that tells for which records a test is likely to hold, or else not to hold."""
    match test:
        case plan.Not(inner):
            return records_where(inner, fields, not holds)
        case plan.Strict(_, inner) | plan.Choose(otherwise=inner):
            return records_where(inner, fields, holds)
        case plan.Logic("and", [first, *_]) if holds:
            return records_where(first, fields)
        case plan.Compare(_, ["is not"], [lowered.ByColumn() as match, plan.NONE]) if rows := column_of(match, fields):
            column = Column("[row is not None and row is not False for row in {}]", rows)
        case plan.Compare(_, ["is not"], [plan.Read(name), plan.NONE]) if values := fields.column(name):
            if fields.has(name) == "True":
                return None
            column = values  # An empty text is taken for a missing one, as a pattern gives it for an unset group.
        case plan.Compare(site, ["is"], [plan.Read(), plan.NONE] as operands):
            return records_where(plan.Compare(site, ["is not"], operands), fields, not holds)
        case lowered.ByColumn(on_demand=True) if results := column_of(test, fields):
            column = results
        case _:
            return None
    return column if holds else Column("[not each for each in {}]", column)


def _as_texts(values: Sequence[object]) -> Sequence[object] | None:
    """Return the values as rules read them, with the empty text for any that has none."""
    if isinstance(values, Lines) or set(map(type, values)) == {str}:
        return values
    with suppress(ValueError):
        return [each if type(each) is str else text_of(each) if type(each) is Raw else "" for each in values]
    return None
