"""Turning a call of a declared function into a plan node, for any front end.

This binds the arguments to the function's parameters, converts them as its annotations ask, and evaluates at compile
time whatever is constant.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import msgspec

from shardmill.errors import InvalidInput, ShardmillError, suggestion
from shardmill.rules import registry
from shardmill.rules.ir import plan
from shardmill.rules.ir.plan import Apply, CallSite, Constant, Expr, Given, Node, Raise, Step
from shardmill.rules.parameters import Derive, Prepare, Role
from shardmill.rules.registry import Function, Kind, Parameter
from shardmill.rules.runtime.displacement import Displacement
from shardmill.rules.runtime.run import explain
from shardmill.rules.runtime.values import read_field, to_name, to_text

_GIVEN = {Role.EVENT: Given("event"), Role.CONTEXT: Given("context"), Role.RECORD_ID: Given("record_id")}


class Call(msgspec.Struct):
    """A call with its arguments bound, as it is given to a function's `shortcut`."""

    site: CallSite
    arguments: dict[str, Any]
    """Prepared expressions by parameter name: a list for `*values`, a dict for `**options`."""
    general: Node
    """The plain call of the function, which is used if the shortcut returns None."""

    def constants(self, *names: str) -> list[Any] | None:
        """Return the values of these parameters, if all are constant."""
        return _constants(self.arguments, names)


def _constants(arguments: Mapping[str, Any], names: Sequence[str]) -> list[Any] | None:
    values = []
    for name in names:
        argument = arguments[name]
        parts = argument if isinstance(argument, list) else [argument]
        if not all(isinstance(part, Constant) for part in parts):
            return None
        values.append([part.value for part in parts] if isinstance(argument, list) else argument.value)
    return values


def apply(site: CallSite, function: Callable[..., Any], *arguments: Expr) -> Expr:
    """Plan a call of a pure function. If its arguments are constant, call it now and return a constant."""
    values = [argument.value for argument in arguments if isinstance(argument, Constant)]
    return Constant(function(*values)) if len(values) == len(arguments) else Apply(site, function, arguments)


def read(site: CallSite, name: Expr) -> Expr:
    """Plan the reading of a field."""
    name = apply(site, to_name, name)
    return plan.Read(name.value) if isinstance(name, Constant) else Apply(site, read_field, [Given("event"), name])


class Binder(msgspec.Struct):
    """Plans the calls of one script. Without `shortcuts`, each becomes a plain call of its function."""

    file: str
    resources: object = None
    shortcuts: bool = True
    displacement: Displacement = msgspec.field(default_factory=Displacement)

    def error(self, site: CallSite, cause: str) -> InvalidInput:
        return InvalidInput(cause, self.file, site.line, site.column)

    def find(self, site: CallSite) -> Function:
        name = site.function
        if function := registry.find(name):
            return function
        if advice := registry.refusals().get(name):
            raise self.error(site, f"{name} is not available: {advice}")
        raise self.error(site, f"unknown function '{name}'{suggestion(name, registry.functions())}")

    def call(self, site: CallSite, positional: Sequence[Node], keywords: Mapping[str, Node], in_branch: bool) -> Node:
        """Plan a call.

        A constant call that fails is an error in the script. With `in_branch`, it fails only the events there.
        """
        function = self.find(site)
        if not function.branches and any(isinstance(each, Step) for each in (*positional, *keywords.values())):
            raise self.error(site, f"{site.function} takes values, not statements, as its arguments")
        if not function.shortcut and any(each.marker is Role.EVENT for each in function.parameters.values()):
            self.displacement.shows_order = True
        with self._at_compile_time(site):
            if function.other_form:
                positional = function.other_form(positional, keywords)
            arguments = self._bind(site, function, positional, keywords)
            if function.kind is Kind.FORM:
                ordered, named = _arrange(function, arguments)
                node: Node = function.implementation(site, *ordered, **named)
                return self._with_recheck(site, node, node) if isinstance(node, plan.Set) else node
            general = specific = self._plan(site, function, arguments, in_branch)
            # A statement's shortcut shows which fields it changes. `Displacement` needs that even with shortcuts off.
            is_wanted = isinstance(general, Step) or (self.shortcuts and not isinstance(general, Constant | Raise))
            if function.shortcut and is_wanted:
                specific = function.shortcut(Call(site, arguments, general)) or general
            return self._with_recheck(site, specific if self.shortcuts else general, specific)

    def _with_recheck(self, site: CallSite, node: Node, specific: Node) -> Node:
        """Tell `Displacement` what a statement does, and add any step that it wants after the statement."""
        if isinstance(node, Step) and isinstance(specific, Step) and (after := self.displacement.note(site, specific)):
            return plan.Block([node, *after])
        return node

    @contextmanager
    def _at_compile_time(self, site: CallSite) -> Iterator[None]:
        """Report any exception as an error at this place in the script."""
        try:
            yield
        except InvalidInput as error:
            raise error if error.file else self.error(site, f"{site.function}: {error.cause}") from None
        except ShardmillError:
            raise
        except Exception as error:
            raise self.error(site, explain(site, error)) from error

    def _bind(
        self, site: CallSite, function: Function, positional: Sequence[Node], keywords: Mapping[str, Node]
    ) -> dict[str, Any]:
        visible = function.signature.parameters
        if not any(declared.kind is declared.VAR_KEYWORD for declared in visible.values()):
            for keyword in keywords:
                if keyword not in visible:
                    raise ValueError(f"unknown keyword '{keyword}'{suggestion(keyword, visible)}")
        try:
            bound = function.signature.bind(*positional, **keywords)
        except TypeError as error:
            raise ValueError(f"{error}; call it as {function.name}{function.signature}") from None
        bound.apply_defaults()
        arguments: dict[str, Any] = {}
        for name, given in bound.arguments.items():
            prepare = partial(self._prepare, site, function.parameters[name])
            if visible[name].kind is inspect.Parameter.VAR_POSITIONAL:
                arguments[name] = [prepare(each) for each in given]
            elif visible[name].kind is inspect.Parameter.VAR_KEYWORD:
                arguments[name] = {key: prepare(each) for key, each in given.items()}
            else:
                arguments[name] = prepare(given if isinstance(given, Node) else Constant(given))
        return arguments

    def _prepare(self, site: CallSite, parameter: Parameter, argument: Node) -> Node:
        if not isinstance(argument, Expr):
            return argument
        if parameter.marker is Role.FIELD:
            return read(site, argument)
        if not isinstance(parameter.marker, Prepare):
            return argument
        self._refuse_failed([argument])
        convert = parameter.marker.convert
        if parameter.optional:
            if convert is to_text and isinstance(argument, plan.Read):
                return argument
            convert = partial(_unless_none, convert)
        if self.shortcuts and (kind := parameter.marker.unchanged) and not isinstance(argument, Constant):
            return plan.Convert(site, argument, kind, convert)
        return apply(site, convert, argument)

    def _refuse_failed(self, arguments: Sequence[Expr]) -> None:
        for argument in arguments:
            if isinstance(argument, Raise):
                raise self.error(argument.site, f"{argument.site.function}: {argument.reason}")

    def _supply(self, function: Function, arguments: dict[str, Any]) -> Callable[..., Any]:
        """Add the arguments that the compiler supplies, and return the Python function to call."""
        late: dict[str, Callable[..., Any]] = {}
        for name, parameter in function.parameters.items():
            if parameter.marker is Role.RESOURCES:
                arguments[name] = Constant(self.resources)
            elif parameter.marker is Role.CONTEXT and not function.is_built_in:
                arguments[name] = Given("plugin_context")
            elif isinstance(parameter.marker, Role) and parameter.is_supplied:
                arguments[name] = _GIVEN[parameter.marker]
        for name, parameter in function.parameters.items():
            if isinstance(parameter.marker, Derive):
                build = parameter.marker.build
                inputs = list(inspect.signature(build).parameters)
                self._refuse_failed([arguments[each] for each in inputs])
                values = None if late.keys() & inputs else _constants(arguments, inputs)
                if values is None:
                    late[name] = build
                arguments[name] = plan.NONE if values is None else Constant(build(*values))
        return _deriving(function.implementation, late) if late else function.implementation

    def _plan(self, site: CallSite, function: Function, arguments: dict[str, Any], in_branch: bool) -> Node:
        implementation = self._supply(function, arguments)
        markers = {name: parameter.marker for name, parameter in function.parameters.items()}
        subject = None
        passed = dict(arguments)
        if function.kind is Kind.EXTRACTOR:
            for name in [name for name, marker in markers.items() if marker is Role.FIELD][:1]:
                subject, passed[name] = arguments[name], Given("subject")
        ordered, named = _arrange(function, passed)
        call = Apply(site, implementation, ordered, named)
        is_constant = all(isinstance(each, Constant) for each in (*ordered, *named.values()))
        is_resource = Role.RESOURCES in markers.values()
        if is_resource and not is_constant:
            raise ValueError("its arguments must be constant, since resources are loaded before events are read")
        if is_resource or (is_constant and function.kind is Kind.EXPRESSION):
            try:
                value = implementation(*(each.value for each in ordered), **{k: v.value for k, v in named.items()})
            except Exception as error:
                if is_resource or not in_branch or isinstance(error, ShardmillError):
                    raise
                return Raise(site, explain(site, error).removeprefix(f"{site.function}: "))
            return Constant(value) if function.kind is Kind.EXPRESSION else plan.Block()
        if function.kind is Kind.EXTRACTOR:
            return plan.Extract(call, arguments.get("mode", Constant("overwrite")), subject)
        if function.kind is Kind.SPLITTER:
            return plan.Split(call)
        return plan.Change(call) if function.kind is Kind.STATEMENT else call


def _arrange(function: Function, arguments: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Sort arguments into the positional and the keyword ones of the Python function."""
    ordered: list[Any] = []
    named: dict[str, Any] = {}
    for name, parameter in function.parameters.items():
        if name not in arguments:
            continue
        match parameter.declared.kind:
            case inspect.Parameter.VAR_POSITIONAL:
                ordered += arguments[name]
            case inspect.Parameter.VAR_KEYWORD:
                named |= arguments[name]
            case inspect.Parameter.KEYWORD_ONLY:
                named[name] = arguments[name]
            case _:
                ordered.append(arguments[name])
    return ordered, named


def _unless_none(convert: Callable[[Any], Any], value: object) -> Any:
    return None if value is None else convert(value)


def _deriving(implementation: Callable[..., Any], builders: Mapping[str, Callable[..., Any]]) -> Callable[..., Any]:
    """Wrap a function so that each call builds the `Derive` arguments whose inputs are not constant."""
    signature = inspect.signature(implementation)
    inputs = {name: list(inspect.signature(build).parameters) for name, build in builders.items()}

    def call(*ordered: object, **named: object) -> Any:
        bound = signature.bind(*ordered, **named)
        bound.apply_defaults()
        for name, build in builders.items():
            bound.arguments[name] = build(*(bound.arguments[each] for each in inputs[name]))
        return implementation(*bound.args, **bound.kwargs)

    return call
