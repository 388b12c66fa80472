"""A result that is cached for a whole second is the one that each time within that second gives."""

import random

import pytest

from shardmill.core.events import encode_lines
from shardmill.rules import Context, compile_rules
from shardmill.rules.functions import dates
from shardmill.rules.optimize.caching import ResultCache

CONTEXT = Context(
    clock=1_772_236_800.5, batch="b"
)  # A day before the times, so that those without a year are a close call.
STARTS = [
    *(
        "2026-03-01T00:00:00.",
        "2026-03-01 00:00:00,",
        "1969-12-31 23:59:59.",
        "2025-10-26 02:30:00.",
        "Mar  1 00:00:00.",
    ),
    *("01/Mar/2026:00:00:00.", "1 March 2026 at 00:00:00,", "00:00:00.", "1772323200", "1772323200.", "2026-03-01 "),
]
ENDS = ["", "", "", "Z", "+01:00", " -0130", " CET", ".5", "x"]
CALLS = [
    "dt_parse(v('t'))",
    "dt_parsetimestamp(v('t'))",
    "dt_parsetimestamp(v('t'), 'Europe/Oslo')",
    "dt_str(v('t'))",
    "dt_str(v('t'), '%F %T%z', 'Asia/Tokyo')",
    "dt_strftime(dt_parse(v('t')), '%S.%f')",
    "dt_strftime(dt_parse(v('t')), '%c')",
    "dt_totimestamp(dt_strptime(v('t'), '%Y-%m-%d %H:%M:%S,%f'))",
    "dt_totimestamp(dt_strptime(v('t'), '%H:%M:%S.%f'))",
    "dt_totimestamp(dt_strptime(v('t'), '%H:%M:%S.%Y'))",
    "dt_prop(v('t'), 'microsecond')",
    "dt_prop(v('t'), 'year')",
    "str_format('{} {}', dt_parsetimestamp(v('t')), v('t'))",
]


def summary(outcome):
    return encode_lines(outcome.targets.get("default", [])), outcome.failures, outcome.warnings


def after_distinct_texts(script):
    """Return a program that has given up looking results up by their text."""
    program = compile_rules(script)
    for learner in program._optimizer._learners.values():
        if isinstance(learner, ResultCache):
            learner._backoffs["text"].give_up()
    return program


@pytest.mark.parametrize("call", CALLS)
def test_times_within_one_second_give_what_the_plain_functions_give(call):
    chance, script = random.Random(call), f"e_set('r', {call})"
    program, plain = after_distinct_texts(script), compile_rules(script, shortcuts=False)
    for start in STARTS:
        fractions = ("".join(chance.choices("0599", k=chance.choice([0, 1, 2, 3, 3, 4, 6, 9, 10]))) for _ in range(60))
        columns = {"t": [start + fraction + chance.choice(ENDS) for fraction in fractions]}
        assert summary(program.run_columns(columns, CONTEXT)) == summary(plain.run_columns(columns, CONTEXT))


def test_once_texts_do_not_repeat_each_second_is_read_only_once(monkeypatch):
    program, read, to_datetime = compile_rules("e_set('r', dt_parsetimestamp(v('t')))"), [], dates.to_datetime
    program.run_columns({"t": [f"2026-02-01T00:00:00.{n:06}Z" for n in range(12_000)]}, CONTEXT)
    monkeypatch.setattr(dates, "to_datetime", lambda *given: read.append(given) or to_datetime(*given))
    program.run_columns({"t": [f"2026-03-01T00:00:0{n // 100}.{n:03}Z" for n in range(300)]}, CONTEXT)
    assert len(read) == 3
