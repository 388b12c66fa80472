"""Which values of the loop can be computed ahead of it, for all the records of a slice at once."""

from shardmill.rules.codegen.builder import Column
from shardmill.rules.codegen.fields import Fields
from shardmill.rules.ir import lowered, plan


def column_of(expr: plan.Expr, fields: Fields) -> Column | None:
    """Return a column that has an expression's value for each record in which that is not None.

    Call this after the expression's code has been written, as that notes the columns of its variables.
    """
    builder = fields.builder
    match expr:
        case plan.Read(name):
            return fields.column(name)
        case plan.Variable():
            return builder.variable_columns.get(expr)
        case lowered.Storable(inner) | plan.Strict(_, inner) | plan.Bind(_, inner):
            return column_of(inner, fields)
        case plan.Convert(_, inner, kind) if kind is str:
            return column_of(inner, fields)
        case lowered.Item(plan.Tuple(items), place):
            return column_of(items[place], fields)
        case lowered.Item(whole, place) if source := column_of(whole, fields):
            return Column(f"[row and row[{place}] or {builder.constant('')} for row in {{}}]", source)
        case lowered.ByColumn(text, function=function) if source := column_of(text, fields):
            return Column(f"{builder.constant(function)}({{}})", source)
    return None


def is_made_of(expr: plan.Expr, name: str) -> bool:
    """Tell whether an expression is known to be None exactly when a field is missing."""
    match expr:
        case plan.Read():
            return expr.name == name
        case lowered.Storable(inner) | lowered.ByColumn(plan.Bind(_, inner), is_total=True):
            return is_made_of(inner, name)
    return False
