"""Running scripts in tests."""

import json
from itertools import groupby

from shardmill.core.columns import Lines
from shardmill.core.events import encode_lines
from shardmill.rules import Context, compile_rules
from workers.records import Records

CONTEXT = Context(clock=1_715_000_000.25, batch="batch-1")


def delivered(outcome):
    """Return the events by target, as they would be written."""
    return {
        name: [json.loads(line) for line in encode_lines(sent).splitlines()] for name, sent in outcome.targets.items()
    }


def outcome_of(script, events, **options):
    return compile_rules(script, **options).run_events([dict(event) for event in events], CONTEXT)


def run(script, events, **options):
    """Return all the events that come out, target by target. None may fail."""
    outcome = outcome_of(script, events, **options)
    assert outcome.failures == []
    return [event for sent in delivered(outcome).values() for event in sent]


def value_of(expression, event=None, **options):
    """Return the text that an expression is stored as, or None."""
    [result] = run(f'e_set("the result", {expression})', [event or {}], **options)
    return result.get("the result")


def failure_of(script, event=None, **options):
    outcome = outcome_of(script, [event or {}], **options)
    assert outcome.targets == {}
    [failure] = outcome.failures
    return failure


def as_json_lines(events):
    return "".join(f"{json.dumps(event)}\n" for event in events).encode()


def as_columns(events):
    return {name: [event[name] for event in events] for name in events[0]}


def as_one_text(lines):
    return Lines("".join(f"{line}\n" for line in lines), len(lines))


def as_events(program, events):
    return [program.run_events([dict(event) for event in events], CONTEXT)]


def run_json_lines(program, data, context):
    decoded = program.decode_json_lines(data)
    return None if decoded is None else Records.of(decoded).run(program, context)


def as_lines(program, events):
    return [run_json_lines(program, as_json_lines(events), CONTEXT)]


def as_single_lines(program, events):
    return [run_json_lines(program, as_json_lines([event]), CONTEXT) for event in events]


def as_tables(program, events):
    return [
        program.run_columns(as_columns(list(alike)), CONTEXT) if names else as_events(program, alike)[0]
        for names, alike in groupby(events, key=tuple)
    ]


ENTRY_POINTS = (as_events, as_lines, as_single_lines, as_tables)
