"""Where generated code keeps an event: in one local variable for each field while the names are known, else in `e`.

`e` is a dict. Local variables are several times faster, and code moves the event into `e` only when it has to.
"""

from codecs import utf_8_decode
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from shardmill.core.events import text_of
from shardmill.rules.codegen.builder import CodeBuilder, Column
from shardmill.rules.codegen.order import NameList, Position, merge, name_lists_of, tests_for
from shardmill.rules.ir import plan
from shardmill.rules.runtime.key_order import move_to_end
from shardmill.rules.runtime.values import move_fields, read_field

MAX_KNOWN_FIELDS = 100
_FEW_CONDITIONAL_POSITIONS = 24
"""Beyond this many, a field that is set when it may be missing is noted in a `NameList`, which needs no position."""
_MAX_CONDITIONAL_POSITIONS = 512
_STRING_OR_NULL = '"n'
"""The first characters of those JSON values."""
_decode = msgspec.json.Decoder().decode


class Slot(NamedTuple):
    """Code that gives a field's value cheaply, such as the name of a local variable, and what is known of the value."""

    code: str
    optional: bool = False
    """The value may be None, which means that the field is missing."""
    raw: bool = False
    """The value may be undecoded JSON."""
    is_rarely_string: bool = False
    """If the value is undecoded, it is likely to be a number or a container, whose text is its JSON."""
    never_empty: bool = False
    is_plain: bool = False
    """The value is text that JSON writes without escapes."""
    decoded: tuple[type, str] | None = None
    """If the field was decoded with its record: the type, and code for that value. `code` is then expensive."""
    unformatted: str | None = None
    """Code for the same JSON, perhaps undecoded and with other white space. `code` is then expensive."""
    exists: str | None = None
    """Code for whether the field exists, if other fields share it. The groups of one match exist together."""
    column: Column | None = None
    """What the value is likely to be for each record."""
    is_unsplit_line: bool = False
    """The value is certainly the record's item of `column`, which is `Lines`, and `code` would split those."""


MISSING = Slot("None", optional=True)


class UnknownNames(str):
    """Stands in the place of a name for fields that the script never names. Its value is their JSON members.

    It equals no other name.
    """

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other


class Fields(msgspec.Struct):
    """The event at one point of the generated code. Methods write code that changes it, and track the result."""

    builder: CodeBuilder
    slots: dict[str, Slot] | None = None
    """None if the event is in the dict `e`."""
    order: list[Position] = msgspec.field(default_factory=list)
    """The order of the fields in `slots`."""
    may_have_missed: bool = False
    record: dict[str, str] | None = None
    """If the event came in as the struct `record`: code for each key's attribute, in the struct's order."""
    borrowed: bool = False
    """A later branch of a fork needs `e` or `record` unchanged."""
    used_names: set[str] = msgspec.field(default_factory=set)
    """All field names that the loop uses. `UnknownNames` stand for none of them."""
    is_input: bool = False
    """The event came in as a dict of `run.slice`."""
    dict_columns: dict[str, Column | None] = msgspec.field(default_factory=dict)
    """What the fields that have been put into `e` are likely to be for each record."""
    reaching: Column | None = None
    """Tells which records are likely to get to this point, if a test on the way has a column."""

    @property
    def has_known_names(self) -> bool:
        return self.slots is not None and not any(isinstance(name, UnknownNames) for name in self.slots)

    def _slot(self, name: str) -> Slot | None:
        if self.slots is None:
            return None
        self.used_names.add(name)
        return self.slots.get(name)

    def fork(self) -> "Fields":
        """Return a copy, for writing a branch."""
        slots = None if self.slots is None else dict(self.slots)
        return replace(self, slots=slots, order=list(self.order), dict_columns=dict(self.dict_columns))

    def as_dict(self) -> str:
        """Write code that moves the event into `e`, unless it is there already."""
        if (slots := self.slots) is None:
            return "e"
        order, self.slots, self.order, self.borrowed = self.order, None, [], False
        self.dict_columns = {name: slot.column for name, slot in slots.items()}
        known = takewhile(lambda name: not isinstance(name, UnknownNames), _first_positions(order))
        certain = list(takewhile(lambda name: not slots[name].optional, known))
        members = (f"{self.builder.constant(name)}: {slots[name].code}" for name in certain)
        self.builder.add(f"e = {{{', '.join(members)}}}")
        for name, condition in order[len(certain) :]:
            tests = tests_for([condition], self.builder) if condition else []
            if isinstance(name, NameList):
                move = f"{self.builder.constant(move_to_end)}(e, {name.variable})"
                self.builder.add(f"if {' and '.join([*tests, name.variable])}: {move}")
            elif condition:
                key = self.builder.constant(name)
                self.builder.add(f"if {tests[0]} and {key} in e: e[{key}] = e.pop({key})")
            else:
                self.put(name, slots[name], "overwrite")
        return "e"

    def own(self) -> None:
        """Write code that copies a borrowed `e`, so that it is safe to change."""
        if self.borrowed and self.slots is None:
            self.builder.add("e = e.copy()")
            self.borrowed = False

    def may_have(self, name: str) -> bool:
        return self.slots is None or self._slot(name) is not None

    def may_be_raw(self, name: str) -> bool:
        return self.slots is None or (self._slot(name) or MISSING).raw

    def read(self, name: str) -> Slot:
        """Return an expression for a field's text."""
        if self.slots is None:
            key, value = self.builder.constant(name), self.builder.fresh()
            decoded = f"{self.builder.constant(read_field)}(e, {key})"
            return Slot(f"({value} if type({value} := e.get({key})) is str else {decoded})", optional=True)
        slot = self._slot(name) or MISSING
        if not slot.raw:
            return slot
        text = f"{self.builder.constant(text_of)}({slot.code})"
        if slot.is_rarely_string:
            json, decode = self.builder.fresh(), self.builder.constant(utf_8_decode)
            first = f"({json} := {decode}({slot.code})[0])[0]"
            text = f"{json} if {first} not in {self.builder.constant(_STRING_OR_NULL)} else {text}"
        code = f"({slot.code} if {slot.code} is None or type({slot.code}) is str else {text})"
        return Slot(code, slot.optional, column=slot.column)

    def read_now(self, name: str) -> Slot:
        """Write code that puts a field's text in a variable, unless it is in one."""
        slot = self.read(name)
        return slot if slot.code.isidentifier() else slot._replace(code=self.builder.assign(slot.code))

    def raw(self, name: str) -> str:
        if self.slots is None:
            return f"e.get({self.builder.constant(name)})"
        slot = self._slot(name) or MISSING
        return slot.unformatted or slot.code

    def decoded(self, name: str) -> tuple[type | None, str]:
        return (self._slot(name) or MISSING).decoded or (None, "None")

    def column(self, name: str) -> Column | None:
        if self.slots is not None:
            return (self._slot(name) or MISSING).column
        given = Column(f"[e.get({self.builder.constant(name)}) for e in run.slice]") if self.is_input else None
        return self.dict_columns.get(name, given)

    def is_unsplit_line(self, name: str) -> bool:
        return (self._slot(name) or MISSING).is_unsplit_line

    def has(self, name: str) -> str:
        if self.slots is None:
            return f"({self.builder.constant(name)} in e)"
        slot = self._slot(name)
        if not slot or not slot.optional:
            return str(bool(slot))
        return slot.exists or f"({slot.decoded[1] if slot.decoded else slot.code} is not None)"

    def put(self, name: str, new: Slot, mode: str) -> None:
        """Write code that stores a value as `values.store` would. In the mode `replace`, None removes the field."""
        if mode.endswith("auto") and not new.never_empty:
            new = Slot(self.builder.assign(f"{new.code} or None"), optional=True, never_empty=True, column=new.column)
        if self.slots is not None and _is_too_large(self.slots, self.order):
            self.as_dict()
        tests = [f"{new.code} is not None"] if new.optional else []
        if self.slots is None:
            self._put_in_dict(name, new, mode, tests)
            return
        if not (old := self._slot(name)):
            self.order.append(Position(name))
        elif old.optional and not self._is_last_if_missing(name):
            self._place_last_if_missing(name, tests)
        if old and mode.startswith("add"):
            tests.append(f"{old.code} is None")
        elif old and mode.startswith("fill"):
            tests.append(f"({old.code} is None or not {self.read(name).code})")
        if old and tests and mode != "replace":
            code = self.builder.assign(f"{new.code} if {' and '.join(tests)} else {old.code}")
            new = Slot(code, old.optional and new.optional, old.raw or new.raw, column=new.column)
        self.slots[name] = new

    def _is_last_if_missing(self, name: str) -> bool:
        """Tell whether all the fields after this one are missing whenever it is, so that setting it moves nothing."""
        exists = self.has(name)
        for position in reversed(self.order):
            if position == Position(name):
                return True
            if isinstance(position.name, NameList) or self.has(position.name) != exists:
                break
        return False

    def _place_last_if_missing(self, name: str, has_value: Sequence[str]) -> None:
        is_missing = f"(not {self.has(name)})"
        if len(self.order) - len(self.slots or ()) < _FEW_CONDITIONAL_POSITIONS:
            self.order.append(Position(name, is_missing))
            return
        last, condition = self.order[-1]
        names = last.variable if isinstance(last, NameList) and not condition else self.add_name_list("()")
        self.builder.add(f"if {' and '.join([is_missing, *has_value])}: {names} += {self.builder.constant((name,))}")

    def add_name_list(self, code: str) -> str:
        """Write code that moves the fields which an expression names to the end, and return the list's variable."""
        # Lists are numbered by their place in the order, so that the branches of a switch share a variable.
        variable = f"names{len(name_lists_of(self.order))}"
        self.builder.add(f"{variable} = {code}")
        self.order.append(Position(NameList(variable)))
        return variable

    def _put_in_dict(self, name: str, new: Slot, mode: str, tests: list[str]) -> None:
        if isinstance(name, UnknownNames):
            self.builder.add(f"if {new.code}: e.update({self.builder.constant(_decode)}('{{' + {new.code}[1:] + '}}'))")
            return
        key, self.dict_columns[name] = self.builder.constant(name), new.column
        if mode.startswith("add"):
            tests.append(f"{key} not in e")
        elif mode.startswith("fill"):
            tests.append(f"({key} not in e or not {self.read(name).code})")
        self.builder.add(f"if {' and '.join(tests)}: e[{key}] = {new.code}" if tests else f"e[{key}] = {new.code}")
        if tests and mode == "replace":
            self.builder.add(f"else: e.pop({key}, None)")

    def move(self, step: plan.Move) -> None:
        constant, new_name = self.builder.constant, step.new_name
        if step.spared is not None and self.slots is not None:
            self.used_names.update(step.spared)
            self.slots = {name: slot for name, slot in self.slots.items() if not isinstance(name, UnknownNames)}
            self.order = [position for position in self.order if not isinstance(position.name, UnknownNames)]
        if step.only is None and not self.has_known_names:
            self.as_dict()
        if self.slots is not None:
            self.used_names.update(step.only or ())
            known = (name for name in self.slots if not isinstance(name, UnknownNames))
            names = sorted(name for name in known if step.picks(name) and name != new_name)
            for index, name in enumerate(names):
                if self.slots is None:
                    self._move_in_dict(names[index:], new_name)
                    break
                slot = self.slots.pop(name)
                self.order = [position for position in self.order if position.name != name]
                if new_name is not None:
                    self.put(new_name, slot, "overwrite")
        elif step.only is None:
            self.builder.add(f"{constant(move_fields)}(e, {constant(step.picks)}, {constant(new_name)})")
        else:
            self._move_in_dict(sorted(name for name in step.only if name != new_name), new_name)

    def _move_in_dict(self, names: Sequence[str], new_name: str | None) -> None:
        for key in map(self.builder.constant, names):
            action = f"del e[{key}]" if new_name is None else f"e[{self.builder.constant(new_name)}] = e.pop({key})"
            self.builder.add(f"if {key} in e: {action}")

    def join(self, branches: Sequence[tuple["Fields", list[str]]]) -> None:
        """Become the event after some branches. Code is added to each, so that all leave it in the same variables."""
        self.may_have_missed = any(fields.may_have_missed for fields, _ in branches)
        if len(branches) == 1:
            self.reaching = branches[0][0].reaching
        shapes = [fields.slots for fields, _ in branches if fields.slots is not None]
        names = list(dict.fromkeys(name for shape in shapes for name in shape))
        conditional = max((len(fields.order) - len(fields.slots or ()) for fields, _ in branches), default=0)
        if (
            not shapes
            or len(shapes) < len(branches)
            or len(names) > MAX_KNOWN_FIELDS
            or conditional > _MAX_CONDITIONAL_POSITIONS
        ):
            for fields, lines in branches:
                with self.builder.writing_to(lines):
                    fields.as_dict()
            self.slots, self.order = None, []
            self.dict_columns = {name: each for fields, _ in branches for name, each in fields.dict_columns.items()}
            return
        self.slots, self.order = {}, merge([(fields.order, lines) for fields, lines in branches], self.builder)
        shared_tests: dict[tuple[object, ...], str] = {}
        for name in names:
            slots = [shape.get(name, MISSING) for shape in shapes]
            if len(set(slots)) == 1:
                self.slots[name] = slots[0]
                continue
            local = self.builder.fresh()
            for slot, (_, lines) in zip(slots, branches, strict=True):
                lines.append(f"{local} = {slot.code}")
            # Fields that exist together in every branch also do so afterwards.
            existence = tuple(slot.optional and (slot.exists or slot.code) for slot in slots)
            exists = shared_tests.setdefault(existence, f"({local} is not None)") if any(existence) else None
            column = next((slot.column for slot in slots if slot.column), None)
            self.slots[name] = Slot(local, any(existence), any(s.raw for s in slots), exists=exists, column=column)


def _first_positions(order: Sequence[Position]) -> Iterator[str]:
    """Yield the names at the start of an order, up to the first position to which a field may move."""
    for name, condition in order:
        if condition or isinstance(name, NameList):
            return
        yield name


def _is_too_large(slots: dict[str, Slot], order: Sequence[Position]) -> bool:
    """Beyond these sizes, joining branches and building the result cost more than a dict does."""
    return len(slots) >= MAX_KNOWN_FIELDS or len(order) - len(slots) >= _MAX_CONDITIONAL_POSITIONS
