"""Writes a job, its rules and a first test for a sample file."""

import os
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from shardmill.authoring.cases import DEFAULT_CLOCK, DEFAULT_WRITTEN, FORMAT
from shardmill.authoring.inputs import Input, Record
from shardmill.authoring.preview import Previewer, RecordPreview, field_texts
from shardmill.authoring.starter import log_kinds
from shardmill.authoring.starter.recognition import DetectedFormat, Sample, recognise
from shardmill.authoring.starter.time_fields import find_time_field
from shardmill.authoring.starter.time_formats import FoundTime
from shardmill.authoring.starter.yaml_text import as_yaml
from shardmill.core.settings import convert
from shardmill.errors import InvalidInput
from shardmill.rules import Program, compile_rules
from shardmill.sources.byte_source import ByteSource

_TRIED_RECORDS = 200
_LONG_RECORD = 4096
_JOB, _RULES, _CASES, _OWN_SAMPLE = "job.yaml", "rules.dsl", "job.test.yaml", "sample.log"


@dataclass(frozen=True)
class Starter:
    kind: str
    source: dict[str, Any]
    written: list[Path]
    tried: list[RecordPreview]
    """Previews of the sample's first records under the new job."""
    remarks: list[str]
    """What was assumed about the sample, and why a time in it could not be read."""


def write_starter(sample: Path | None, folder: Path, encoding: str | None = None) -> Starter:
    names = [_JOB, _RULES, _CASES, *([] if sample else [_OWN_SAMPLE])]
    if taken := [str(folder / name) for name in names if os.path.lexists(folder / name)]:
        raise InvalidInput(f"init never overwrites, and found {', '.join(taken)}; name another folder with --dir")
    contents = {}
    if sample is None:
        contents[_OWN_SAMPLE] = (files(__package__) / _OWN_SAMPLE).read_text()
        input, path, encoding = Input.of_text(contents[_OWN_SAMPLE]), _OWN_SAMPLE, None
    elif sample.is_file():
        input, path = Input.at(sample), _path_from(folder, sample)
    elif sample.exists() or str(sample) == "-":
        raise InvalidInput("the sample must be a file, as the job will read it", str(sample))
    else:
        raise InvalidInput("there is no such file", str(sample))

    beginning = Sample(input, encoding)
    found = recognise(beginning)
    if found.source.get("format") != "parquet":
        _refuse_unreadable(beginning.text, input.name)
    settings = beginning.settings | found.source
    program, source = compile_rules(found.rules), convert(settings, ByteSource)
    records = list(islice(input.records(source), _TRIED_RECORDS))
    tried = _previews(program, source, records)
    found_time = FoundTime() if source.time else _time_of(found, tried, beginning.written)
    if found_time.setting:
        timed_settings = settings | {"time": found_time.setting | {"zone": "UTC"}}
        timed_source = convert(timed_settings, ByteSource)
        timed = _previews(program, timed_source, records)
        # A record without a readable time fails, so set `time` only if that affects at most 5% of the records.
        reasons = [each.error.reason for each in timed if each.error and each.error.stage == "time"]
        if 20 * len(reasons) <= len(timed):
            settings, source, tried = timed_settings, timed_source, timed
        else:
            cause = reasons[0].partition(": ")[2] or f"{len(reasons)} of {len(timed)} records have no readable time"
            found_time = FoundTime(None, [f"The cause: {cause}."])
    if not any(preview.outputs for preview in tried):
        cause = next((preview.error.reason for preview in tried if preview.error), "it has no records")
        raise InvalidInput(f"it looks like {found.name}, but {cause}", input.name)

    contents |= {
        _JOB: _job_text(_job_name(sample), {"type": "files", "path": path, **settings}, found_time),
        _RULES: found.rules,
        _CASES: _cases_text(program, source, records, tried),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        with (folder / name).open("x", encoding="utf-8") as file:
            file.write(contents[name])
    return Starter(
        found.name, settings, [folder / name for name in names], tried, [*found.remarks, *found_time.remarks]
    )


def _job_name(sample: Path | None) -> str:
    """Name the job after the file. If that is only a number, as a container's `0.log` is, after its folder."""
    stem = sample.name.partition(".")[0] if sample else ""
    if sample and stem.isdigit():
        stem = sample.absolute().parent.name
    return re.sub(r"\W+", "-", stem).strip("-")[:100] or "starter"


def _path_from(folder: Path, sample: Path) -> str:
    return (
        str(sample)
        if sample.is_absolute()
        else os.path.relpath(sample.parent.resolve() / sample.name, folder.resolve())
    )


def _refuse_unreadable(head: str, name: str) -> None:
    lines = head.strip().split("\n")
    if not head.strip():
        raise InvalidInput("the sample is empty", name)
    if head.count("\0") > len(lines):
        raise InvalidInput("this is not text; of archives, only gzip and Zstandard are read", name)
    # Accept a few damaged lines. If most lines with non-ASCII text cannot be decoded, the encoding is wrong.
    damaged = sum("\ufffd" in line for line in lines)
    if 20 * damaged > len(lines) and 2 * damaged > sum(not line.isascii() for line in lines):
        raise InvalidInput("the text is in another encoding; name it, as in --encoding cp1252 or --encoding gbk", name)


def _previews(program: Program, source: ByteSource, records: list[Record]) -> list[RecordPreview]:
    return list(Previewer(program, source, clock=DEFAULT_CLOCK.timestamp(), diagnose_misses=False).of_records(records))


def _time_of(found: DetectedFormat, previews: list[RecordPreview], written: float) -> FoundTime:
    """Take the time from a field where the records have named fields, and otherwise from their text."""
    events = [field_texts(output.event) for preview in previews for output in preview.outputs]
    if events and "format" in found.source:
        return find_time_field(events, written)
    if found.name == log_kinds.LOGFMT.name:
        # Its fields do not exist until the rules have run, and lines without pairs will not get any.
        pairs = [event for event in events if len(event) > 1]
        in_pair = find_time_field(pairs, written) if pairs else FoundTime()
        if in_pair.setting and isinstance(key := in_pair.setting.pop("field"), str):
            pattern = rf'(?<!\S){re.escape(key)}="?((?<=")[^"]+|\S+)'
            return in_pair._replace(setting={"pattern": pattern, **in_pair.setting})
    return found.time


def _job_text(name: str, source: dict[str, Any], found_time: FoundTime) -> str:
    text = as_yaml({"name": name, "source": source})
    text = text.replace(" zone: UTC\n", " zone: UTC  # For times without a zone, such as Europe/Oslo, '+08:00'.\n")
    for setting, date in found_time.choices:
        one_line = as_yaml(setting | {"zone": "UTC"}, one_line=True)
        text += f"  # If the first record is from {date}:\n  # time: {one_line}"
    return text + as_yaml({"rules": _RULES, "targets": {"default": {"type": "files", "path": "out"}}})


def _cases_text(program: Program, source: ByteSource, records: list[Record], tried: list[RecordPreview]) -> str:
    """Write up to three cases, choosing records whose outputs have different sets of fields."""
    chosen: dict[frozenset[str], int] = {}
    for preview in sorted(
        tried, key=lambda each: (bool(each.warnings), len(records[each.number - 1].data) > _LONG_RECORD)
    ):
        if preview.outputs:
            chosen.setdefault(frozenset(preview.outputs[0].event), preview.number)
    cases = []
    for number in islice(chosen.values(), 3):
        # A case's input has no path, so it gets none of the fields that come from one, such as a pod's name.
        record = records[number - 1]
        record = record._replace(piece=replace(record.piece, name="input"))
        [preview] = _previews(program, source, [record])
        text = record.data.decode(source.record_encoding).replace("\r\n", "\n").rstrip("\r\n")
        # These formats read a record only with its header or inside its document.
        is_event = source.format in ("csv", "w3c") or source.records
        given: object = [field_texts(preview.event)] if is_event else f"{text}\n"
        if isinstance(given, list) and source.time and source.time.field != "__time__":
            del given[0]["__time__"]
        expected = {"default": [field_texts(output.event) for output in preview.outputs]}
        case = {"name": f"record {number} of the sample", **_clock_for(program, source, record, preview)}
        cases.append(case | {"input": given, "expect": expected})
    remark = "# `shardmill test job.yaml` runs these cases. Their records are copied from the sample.\n"
    return remark + as_yaml({"format": FORMAT, "cases": cases})


def _clock_for(program: Program, source: ByteSource, record: Record, preview: RecordPreview) -> dict[str, object]:
    """The case's `clock` key. It is needed only if the record's year comes from the sample file's modification time."""
    by_default = record._replace(piece=replace(record.piece, modified=DEFAULT_WRITTEN.timestamp()))
    if _previews(program, source, [by_default])[0].outputs == preview.outputs:
        return {}
    return {"clock": f"{datetime.fromtimestamp(record.piece.modified, UTC):%Y-%m-%dT%H:%M:%SZ}"}
