"""Runs a test case through a job's decoding and rules, and finds how the result differs from what it expects."""

from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import msgspec

from shardmill.authoring.cases import RuleTestCase
from shardmill.authoring.inputs import Input
from shardmill.authoring.preview import Previewer, RecordPreview, field_texts
from shardmill.core.events import Event, parse_event
from shardmill.core.messages import count_of
from shardmill.errors import InvalidInput
from shardmill.rules import Program
from shardmill.sources.byte_source import RUNTIME_TIME, ByteSource
from shardmill.sources.protocol import Source


@dataclass(frozen=True)
class Difference:
    what: str
    fields: list[tuple[str, str | None, str | None]] = field(default_factory=list)
    """The name, expected text and actual text of each field that differs. None stands for a missing field."""


@dataclass(frozen=True)
class CaseResult:
    differences: list[Difference]
    previews: list[RecordPreview]


def run_case(case: RuleTestCase, program: Program, source: Source, event_budget: float) -> CaseResult:
    if case.gives_events:
        time = None if source.time == RUNTIME_TIME else source.time  # Only a container's own lines have that time.
        source = ByteSource(format="jsonl", time=time, origin=source.origin)
    source, (clock, written) = msgspec.structs.replace(source, encoding="utf-8"), case.times()
    try:
        records = Input.of_text(case.input_text, written).records(source)
        previews = list(Previewer(program, source, event_budget, clock, "localhost").of_records(records))
    except InvalidInput as error:
        return CaseResult([Difference(f"the input cannot be read: {error.cause}")], [])
    if not previews:
        as_file = ByteSource.reading_like(source)
        advice = "; CSV text begins with its header" if as_file.format == "csv" and not as_file.columns else ""
        return CaseResult([Difference(f"the input holds no record{advice}")], [])
    return CaseResult([*_event_differences(case, previews), *_count_differences(case, previews)], previews)


def _event_differences(case: RuleTestCase, previews: list[RecordPreview]) -> list[Difference]:
    expected = case.expected_events
    actual: dict[str, list[Event]] = {}
    for preview in previews:
        for output in preview.outputs:
            actual.setdefault(output.target, []).append(output.event)
    differences = []
    for target in expected | actual:
        pairs = zip_longest(expected.get(target, []), actual.get(target, []))
        for number, (wanted, event) in enumerate(pairs, 1):
            fields = _field_differences(wanted or {}, event or {}, partial=case.partial and wanted is not None)
            state = "was not expected" if wanted is None else "is missing" if event is None else "differs"
            if fields or wanted is None or event is None:
                differences.append(Difference(f"event {number} of target '{target}' {state}", fields))
    return differences


def _field_differences(
    expected: dict[str, Any], event: Event, *, partial: bool
) -> list[tuple[str, str | None, str | None]]:
    wanted, got = field_texts(parse_event(msgspec.json.encode(expected))), field_texts(event)
    differences: list[tuple[str, str | None, str | None]] = []
    for name in wanted if partial else wanted | got:
        value = expected.get(name)
        if value is None:  # An expected null matches a field that is missing or is JSON's null.
            if name in event and not (name in expected and event[name] == msgspec.Raw(b"null")):
                differences.append((name, None, got[name]))
        elif wanted[name] != got.get(name) and not (
            isinstance(value, dict | list) and _same_json(wanted[name], got.get(name, ""))
        ):
            differences.append((name, wanted[name], got.get(name)))
    return differences


def _same_json(one: str, other: str) -> bool:
    try:
        return bool(msgspec.json.decode(one) == msgspec.json.decode(other))
    except (msgspec.DecodeError, RecursionError):
        return False


def _count_differences(case: RuleTestCase, previews: list[RecordPreview]) -> list[Difference]:
    reasons, expected = [preview.error.reason for preview in previews if preview.error], case.expected_failures
    count = expected if isinstance(expected, int) else len(expected)
    differences = []
    if len(reasons) != count:
        differences.append(Difference(f"{count_of(len(reasons), 'record')} failed, and the case expects {count}"))
    elif isinstance(expected, list):
        differences += [
            Difference(f"failure {number} has another reason", [("reason", part, reason)])
            for number, (part, reason) in enumerate(zip(expected, reasons, strict=True), 1)
            if part not in reason
        ]
    dropped = sum(preview.dropped for preview in previews)
    if case.dropped not in (None, dropped):
        differences.append(Difference(f"{count_of(dropped, 'event')} dropped, and the case expects {case.dropped}"))
    return differences
