"""The one registry of rule functions, for both the DSL and SPL: how to declare a function, and how to find it by name.

A function is one typed Python function under one decorator, in any module of `shardmill.rules.functions` or in a
module named by an entry point of the group `shardmill.functions`. Its signature is the one that scripts see (see
`parameters`), its docstring is its reference text, and whatever it raises fails the event.

A built-in function belongs to one language, because the two languages use some of the same names with different
meanings. A plugin's function belongs to both. SPL's built-ins are declared with SQL types, through `spl.library`.
"""

import importlib
import inspect
import pkgutil
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache, cached_property
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from shardmill.core.events import Event
from shardmill.errors import MissingDependency
from shardmill.rules.ir.plan import Node
from shardmill.rules.parameters import Derive, Prepare, Role
from shardmill.rules.runtime.outcome import Context

F = TypeVar("F", bound=Callable[..., Any])
Shortcut = Callable[[Any], Node | None]
"""Takes a `calls.Call`."""
OtherForm = Callable[[Sequence[Node], Mapping[str, Node]], Sequence[Node]]
"""Takes a call's positional and keyword arguments, and returns the positional ones as the signature wants them."""


class Language(Enum):
    """A rule language. Its value is the package whose modules declare its built-in functions."""

    DSL = "shardmill.rules.functions"
    SPL = "shardmill.rules.spl.functions"


class Example(msgspec.Struct, frozen=True):
    """A call, the event that it runs on, and its result.

    The result of an expression is the text that `e_set` stores (any other value is compared as it would be stored),
    or None. That of a statement is the event afterwards, or a list of all the events that come out.
    """

    call: str
    event: Mapping[str, str] = msgspec.field(default_factory=dict)
    result: object = None
    runnable: bool = True
    """False only where the call needs a store or a file."""


class Kind(Enum):
    EXPRESSION = "expression"
    STATEMENT = "statement"
    EXTRACTOR = "extractor"
    SPLITTER = "splitter"
    FORM = "form"


class Parameter(msgspec.Struct, frozen=True):
    declared: inspect.Parameter
    marker: Prepare | Derive | Role | None
    optional: bool
    """Whether its annotation allows None."""

    @property
    def is_supplied(self) -> bool:
        """Whether the compiler passes this argument, so that scripts do not see the parameter."""
        return isinstance(self.marker, Derive | Role) and self.marker is not Role.FIELD


class SqlDeclaration(msgspec.Struct, frozen=True):
    """What a built-in function of SPL declares in place of Python annotations."""

    signatures: Sequence[str]
    """In the notation of `spl.signatures`."""
    family: str
    """The section of the reference page that lists the function."""
    supplied: Literal["context", "record_id"] | None = None
    """What the compiler passes before the script's own arguments."""


@dataclass
class Function:
    name: str
    kind: Kind
    implementation: Callable[..., Any]
    examples: Sequence[Example]
    reference: str
    aliases: Sequence[str] = ()
    language: Language | None = None
    """The language that it is built into, or None for a plugin's function."""
    sql: SqlDeclaration | None = None
    branches: bool = False
    shortcut: Shortcut | None = None
    other_form: OtherForm | None = None

    @property
    def is_built_in(self) -> bool:
        return self.language is not None

    @cached_property
    def _python_signature(self) -> inspect.Signature:
        return inspect.signature(self.implementation, eval_str=True)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return {name: _read_parameter(declared) for name, declared in self._python_signature.parameters.items()}

    @cached_property
    def signature(self) -> inspect.Signature:
        """The signature that scripts see."""
        visible = [each.declared for each in self.parameters.values() if not each.is_supplied]
        if self.kind is Kind.FORM:
            del visible[0]
        return inspect.Signature([declared.replace(annotation=declared.empty) for declared in visible])

    @property
    def result_types(self) -> frozenset[object]:
        """The types that its return annotation allows, apart from None."""
        return _plain_types(self._python_signature.return_annotation) - {NoneType}


def _plain_types(annotation: object) -> frozenset[object]:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return _plain_types(arguments[0])
    if origin in (typing.Union, UnionType):
        return frozenset().union(*map(_plain_types, arguments))
    return frozenset([annotation])


def _read_parameter(declared: inspect.Parameter) -> Parameter:
    annotation, optional = declared.annotation, False
    if typing.get_origin(annotation) in (typing.Union, UnionType):
        others = [member for member in typing.get_args(annotation) if member is not NoneType]
        optional = NoneType in typing.get_args(annotation)
        if len(others) == 1:
            annotation = others[0]
    if annotation == Event:
        return Parameter(declared, Role.EVENT, optional)
    if annotation is Context:
        return Parameter(declared, Role.CONTEXT, optional)
    extras = annotation.__metadata__ if typing.get_origin(annotation) is Annotated else ()
    markers = [extra for extra in extras if isinstance(extra, Prepare | Derive | Role)]
    return Parameter(declared, markers[-1] if markers else None, optional)


_functions: dict[str, tuple[Function, ...]] = {}
"""Every declaration of each name and alias."""
_refusals: dict[str, str] = {}
_COMMON_MODULES = "flow fields regexes search operators key_values json_fields grok strings json_merge syslog"
"""Most DSL scripts need only some of these, and start sooner without the other modules."""


def register(function: Function) -> None:
    """Add a function. Only SPL's built-ins may share a name, because the types of the arguments tell them apart."""
    for name in (function.name, *function.aliases):
        earlier = _functions.get(name, ())
        if not function.sql and any(not each.sql for each in earlier):
            raise ValueError(f"the rule function {name} is declared twice")
        _functions[name] = (*earlier, function)


def _declared(name: str, language: Language) -> list[Function]:
    """Return what a name means in a language. A built-in function hides a plugin's function of the same name."""
    everywhere = _functions.get(name, ())
    built_in = [each for each in everywhere if each.language is language]
    return built_in or [each for each in everywhere if not each.is_built_in]


def _declare(
    kind: Kind, examples: Sequence[Example], aliases: Sequence[str], branches: bool = False
) -> Callable[[F], F]:
    def decorate(implementation: F) -> F:
        language = Language.DSL if implementation.__module__.startswith(f"{Language.DSL.value}.") else None
        name, reference = implementation.__name__, inspect.getdoc(implementation) or ""
        register(Function(name, kind, implementation, examples, reference, aliases, language, branches=branches))
        return implementation

    return decorate


def expression(*examples: Example, aliases: Sequence[str] = ()) -> Callable[[F], F]:
    """Declare a function that returns a value. With constant arguments only, it runs once, at compile time."""
    return _declare(Kind.EXPRESSION, examples, aliases)


def statement(*examples: Example, aliases: Sequence[str] = ()) -> Callable[[F], F]:
    """Declare a function that changes its `Event` parameter in place, best through `values.store`."""
    return _declare(Kind.STATEMENT, examples, aliases)


def extractor(*examples: Example, aliases: Sequence[str] = ()) -> Callable[[F], F]:
    """Declare a function that returns `Pairs | Missed`. The compiler stores the pairs as its `mode` parameter says."""
    return _declare(Kind.EXTRACTOR, examples, aliases)


def splitter(*examples: Example, aliases: Sequence[str] = ()) -> Callable[[F], F]:
    """Declare a function that returns or yields the events, each a dict of its own, that replace its `Event`."""
    return _declare(Kind.SPLITTER, examples, aliases)


def form(*examples: Example, aliases: Sequence[str] = (), branches: bool = False) -> Callable[[F], F]:
    """Declare a special form, such as `e_if`, which runs at compile time and not for each event.

    It takes the call's place in the script and the plan nodes of the arguments, and returns a plan node. With
    `branches`, its arguments may be statements, and need not all run.
    """
    return _declare(Kind.FORM, examples, aliases, branches)


def shortcut(*implementations: Callable[..., Any]) -> Callable[[F], F]:
    """Declare a faster plan for some calls of a function. It takes a `calls.Call` and returns a plan node, or None."""

    def decorate(plan: F) -> F:
        for implementation in implementations:
            _declared(implementation.__name__, Language.DSL)[0].shortcut = plan
        return plan

    return decorate


def other_form(implementation: Callable[..., Any]) -> Callable[[OtherForm], OtherForm]:
    """Declare how to read calls of a function whose arguments are in another order than its signature's."""

    def decorate(rearrange: OtherForm) -> OtherForm:
        _declared(implementation.__name__, Language.DSL)[0].other_form = rearrange
        return rearrange

    return decorate


def refuse(name: str, advice: str) -> None:
    """Declare a name that DSL scripts may not use, and what to do instead."""
    _refusals[name] = advice


@cache
def _load_built_ins(language: Language) -> None:
    package = importlib.import_module(language.value)
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")


@cache
def _load_plugins() -> None:
    from importlib.metadata import entry_points

    _load_built_ins(Language.DSL)  # These come first, so that a name which is declared twice is blamed on the plugin.
    for entry in sorted(entry_points(group="shardmill.functions"), key=lambda entry: entry.name):
        try:
            entry.load()
        except Exception as error:
            raise MissingDependency(f"the function plugin '{entry.name}' does not load: {error}") from error


def functions(language: Language = Language.DSL) -> Mapping[str, Function]:
    """Return a language's built-in functions and those of loaded plugins, by name and by alias.

    A name with several overloads gives the first.
    """
    _load_built_ins(language)
    return {name: found[0] for name in _functions if (found := _declared(name, language))}


def refusals() -> Mapping[str, str]:
    _load_built_ins(Language.DSL)
    return _refusals


def overloads(name: str, language: Language) -> Sequence[Function]:
    """Return the functions of this name in a language. Modules are imported only until one of them declares it."""
    for module in _COMMON_MODULES.split() if language is Language.DSL else ():
        importlib.import_module(f"{language.value}.{module}")
        if found := [each for each in _declared(name, language) if each.is_built_in]:
            return found
    _load_built_ins(language)
    if not _declared(name, language):
        _load_plugins()
    return _declared(name, language)


def find(name: str) -> Function | None:
    """Return the DSL's function of this name."""
    return next(iter(overloads(name, Language.DSL)), None)
