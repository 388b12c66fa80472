"""Code for expressions."""

from collections.abc import Sequence

from msgspec import Raw

from shardmill.rules.codegen.builder import f_string
from shardmill.rules.codegen.columns import column_of
from shardmill.rules.codegen.fields import Fields
from shardmill.rules.ir import lowered, plan
from shardmill.rules.runtime import run as runtime

_GIVEN = {
    "event": "e",
    "context": "run.context",
    "plugin_context": "run.context",
    "record_id": "run.record_id()",
    "subject": "subject",
    "warned": "run.warned",
}


def code_of(expr: plan.Expr, fields: Fields) -> str:
    """Return code for an expression. It may span lines, so it must be placed inside brackets."""
    builder = fields.builder
    match expr:
        case plan.Constant(value):
            return builder.constant(value)
        case plan.Read(name):
            return fields.read(name).code
        case plan.RawField(name):
            return fields.raw(name)
        case plan.Given(what):
            return _GIVEN[what]
        case plan.Convert(_, plan.Read(name), kind) if kind is str and not fields.read(name).optional:
            return fields.read(name).code
        case plan.Convert(site, inner, kind, function):
            value = builder.fresh()
            converted = f"{builder.at(site)}{builder.constant(function)}({value})"
            return (
                f"({value} if type({value} := {code_of(inner, fields)}) is {builder.constant(kind)} else {converted})"
            )
        case plan.Apply(site, function, arguments, keywords):
            parts = [code_of(argument, fields) for argument in arguments]
            declared = getattr(function, "__code__", None)
            for key, each in keywords.items():
                is_own = declared is not None and key in declared.co_varnames
                code = code_of(each, fields)
                parts.append(f"{key}={code}" if is_own else f"**{{{builder.constant(key)}: {code}}}")
            return f"{builder.at(site)}{builder.constant(function)}({', '.join(parts)})"
        case lowered.ByColumn():
            return _by_column(expr, fields)
        case lowered.IfDecoded(name, kind, then, otherwise):
            return code_of(then if fields.decoded(name)[0] is kind else otherwise, fields)
        case lowered.Decoded(name, attributes):
            return _attribute_chain(fields.decoded(name)[1], attributes, fields)
        case lowered.Storable(inner):
            return code_of(inner, fields)
        case plan.Tuple(items):
            return f"({''.join(f'{code_of(item, fields)}, ' for item in items)})"
        case lowered.Item(whole, place):
            return f"{code_of(whole, fields)}[{place}]"
        case plan.Concatenate(operands):
            return _concatenation(operands, fields)
        case plan.Raise(site, reason):
            return f"{builder.at(site)}{builder.constant(runtime.fail)}({builder.constant(reason)})"
        case plan.Choose():
            choices = []
            while isinstance(expr, plan.Choose):  # A flat chain, because Python limits the nesting of brackets.
                if (condition := code_of(expr.condition, fields)) != "False":
                    choices.append(f"{code_of(expr.then, fields)} if {condition} else ")
                expr = expr.otherwise
            return f"({''.join(choices)}{code_of(expr, fields)})"
        case plan.Has(names):
            return f"({tests})" if (tests := " or ".join(map(fields.has, filter(fields.may_have, names)))) else "False"
        case plan.Variable():
            return builder.local(expr)
        case plan.Bind(variable, bound):
            return f"({builder.local(variable)} := {code_for_variable(variable, bound, fields)})"
        case plan.Strict(needed, body):
            tests = " or ".join(f"{code_of(each, fields)} is None" for each in needed)
            return f"(None if {tests} else {code_of(body, fields)})"
        case plan.Lambda(parameters, body):
            return f"(lambda {', '.join(map(builder.local, parameters))}: ({code_of(body, fields)}))"
        case plan.Coalesce(operands):
            value = builder.fresh()
            tests = " or ".join(f"({value} := {code_of(operand, fields)}) is not None" for operand in operands)
            return f"({value} if {tests} else None)"
        case plan.Logic(operator, operands):
            codes = [code_of(operand, fields) for operand in operands]
            return "False" if set(codes) == {"False"} else f"({f' {operator} '.join(codes)})"
        case plan.Not(operand):
            return f"(not {code_of(operand, fields)})"
        case plan.Compare(_, ["is" | "is not" as test], [plan.Read(name), plan.Constant(None)]):
            return fields.has(name) if test == "is not" else f"(not {fields.has(name)})"
        case plan.Compare(_, ["=="], [plan.RawField(name), plan.Constant(Raw())]) if not fields.may_be_raw(name):
            return "False"
        case plan.Compare(site, operators, [first, *others]):
            rest = "".join(f" {each} {code_of(other, fields)}" for each, other in zip(operators, others, strict=True))
            return f"({builder.at(site)}({code_of(first, fields)}){rest})"
    raise TypeError(f"no code for {type(expr).__name__}")


def code_for_variable(variable: plan.Variable, value: plan.Expr, fields: Fields) -> str:
    """Return code for the value that a variable is to get."""
    code = code_of(value, fields)
    fields.builder.variable_columns[variable] = column_of(value, fields)
    return code


def _by_column(expr: lowered.ByColumn, fields: Fields) -> str:
    builder, argument, plain = fields.builder, code_of(expr.argument, fields), code_of(expr.plain, fields)
    value = builder.local(expr.argument.variable)
    if not ((column := column_of(expr, fields)) and column.note_use and column.source):
        return f"({argument} is {value} and {plain})"
    results = builder.column_name(column) if expr.on_demand else builder.compute(column)
    result, tests = builder.fresh(), [results]
    if isinstance(read := expr.argument.value, plan.Read) and fields.is_unsplit_line(read.name):
        plain = f"{argument} is {value} and {plain}"
    else:
        tests = [f"{argument} is {value}", results, f"{value} == {builder.column_name(column.source)}[index]"]
    if column.wanted:
        tests.append(f"({result} := {results}[index]) is not False")
    else:
        result = f"{results}[index]"
    return f"(({column.note_use}(None) or {result}) if {' and '.join(tests)} else {plain})"


def _concatenation(operands: Sequence[plan.Expr], fields: Fields) -> str:
    """An f-string cannot hold code that spans lines, so each operand is first assigned, in a test that always holds."""
    builder, tests, pieces = fields.builder, "", []
    for each in operands:
        name = builder.constant(each.value) if isinstance(each, plan.Constant) else builder.fresh()
        pieces.append(name)
        if not isinstance(each, plan.Constant):
            tests += f"({name} := {code_of(each, fields)}) is {name} and "
    return f"({tests}{f_string(pieces)})"


def _attribute_chain(code: str, attributes: Sequence[str], fields: Fields) -> str:
    value, tests = fields.builder.fresh(), []
    for attribute in attributes:
        tests.append(f"({value} := {code}) is None")
        code = f"{value}.{attribute}"
    return f"(None if {' or '.join(tests)} else {code})" if tests else code
