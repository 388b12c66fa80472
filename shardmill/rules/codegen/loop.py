"""The loop around a script's steps. One function generates it, for every form in which records can arrive."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from shardmill.rules.codegen.builder import CodeBuilder, Column
from shardmill.rules.codegen.fields import Fields, Slot
from shardmill.rules.codegen.order import Position
from shardmill.rules.codegen.steps import StepWriter
from shardmill.rules.ir.plan import Step
from shardmill.rules.runtime.displacement import Displacement
from shardmill.rules.runtime.run import Routing

_MAX_CANDIDATES = 8
"""How many learned layouts one loop may have fast paths for. The steps after each are written once more."""

Loop = Callable[..., int]
"""Takes a `Run` and the input's columns, and returns how many events it dropped."""


class InputField(NamedTuple):
    """What is known about one field of all the records of a slice."""

    name: str
    form: Literal["text", "plain text", "lines", "raw", "absent", "decoded"] = "text"
    """Plain text needs no escapes in JSON. Lines are a `Lines` column, which is split only if a rule reads one. Raw is
    undecoded JSON. An absent field is in the struct but in no record.
    """
    decoded_as: type = object
    reread: Callable[[bytes], object] | None = None
    """For a decoded field: takes the record's line, and returns the field as undecoded JSON."""


class Input(NamedTuple):
    """The form in which a loop gets its records from `run.records`.

    - `dicts`: events, with any fields.
    - `columns`: the records' indexes. The texts of each field are a further argument of the loop.
    - `structs`: an attribute for each field, None where it is missing. A further argument has the records' lines.
    """

    container: Literal["dicts", "columns", "structs"]
    fields: tuple[InputField, ...] = ()


def generate(script: Step, records: Input, routing: Routing, displacement: Displacement) -> Loop:
    """Return a function that runs a plan over records. Raise SyntaxError if it is nested too deeply for Python."""

    def write(most_candidates: int) -> Loop:
        builder = CodeBuilder()
        steps = StepWriter(builder, script, routing, displacement, most_candidates)
        body: list[str] = []
        with builder.writing_to(body):
            with builder.block("try:"):
                steps.write_record(_receive(records, builder))
            with builder.block("except Exception as error:"):
                builder.add("run.fail(error, SITES, GENERATED)")
        lines = [*builder.preamble, "dropped = 0", _header(records, builder.has_columns)]
        builder.add_block("def loop(run, *columns):", [*lines, *(f" {line}" for line in body), "return dropped"])
        builder.lines += steps.functions
        loop: Loop = builder.load("loop")
        return loop

    try:
        return write(_MAX_CANDIDATES)
    except (SyntaxError, RecursionError, MemoryError):  # Each fast path nests the steps after it one level deeper.
        return write(0)


def _header(records: Input, needs_index: bool) -> str:
    if records.container == "columns":
        places = [place for place, each in enumerate(records.fields) if each.form != "lines"]
        names, columns = "".join(f", c{place}" for place in places), "".join(f", columns[{place}]" for place in places)
        return f"for index{names} in {f'zip(run.records{columns})' if places else 'run.records'}:"
    name = "e" if records.container == "dicts" else "record"
    return f"for index, {name} in enumerate(run.records):" if needs_index else f"for {name} in run.records:"


def _receive(records: Input, builder: CodeBuilder) -> Fields:
    """Return where the `for` statement leaves the event."""
    if records.container == "dicts":
        return Fields(builder, is_input=True)
    is_struct, slots, codes = records.container == "structs", {}, {}
    for place, (name, form, decoded_as, reread) in enumerate(records.fields):
        codes[name] = code = f"record.f{place}" if is_struct else f"c{place}"
        column = Column(f"[{code} for record in run.slice]" if is_struct else f"columns[{place}]")
        if form == "decoded":
            raw = f"(None if {code} is None else {builder.constant(reread)}(columns[0][run.index]))"
            slots[name] = Slot(raw, optional=True, raw=True, decoded=(decoded_as, code))
        elif form == "lines":
            slots[name] = Slot(f"{builder.compute(column)}.values[index]", column=column, is_unsplit_line=True)
        elif form != "absent":
            is_raw = form == "raw"  # Strings are decoded with their record if a rule reads them.
            slots[name] = Slot(code, is_struct, is_raw, is_raw, is_plain=form == "plain text", column=column)
    return Fields(builder, slots, list(map(Position, slots)), record=codes if is_struct else None)
