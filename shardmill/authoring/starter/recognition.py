"""Tells from the beginning of a file what kind of log it is, and how a source should read it."""

import codecs
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import PurePath
from typing import Any

from shardmill.authoring.inputs import Input
from shardmill.authoring.preview import Previewer, field_texts
from shardmill.authoring.starter import log_kinds
from shardmill.authoring.starter.leading_times import NEAR_BEGINNING, find_leading_time, possible_first_lines
from shardmill.authoring.starter.levels import WORDS, find_level
from shardmill.authoring.starter.time_formats import FoundTime, choose_format
from shardmill.batch import Layout
from shardmill.core.events import parse_event
from shardmill.core.settings import convert
from shardmill.formats.bare_returns import as_line_feeds, has_bare_returns
from shardmill.formats.csv_header import find_header, numbered_columns
from shardmill.formats.csv_rows import CsvRows
from shardmill.formats.detection import detect_format
from shardmill.rules import compile_rules
from shardmill.sources.byte_source import ByteSource

_HEAD_BYTES = 64 << 10
_SEARCHED_CHARACTERS = 4096
_CONTAINER_LINES = 200
_FORMATS_BY_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".csv": "csv", ".tsv": "csv"}
_COLUMN_NAME = re.compile(r"[\W_]?[^\W\d][\w .()/%#@$€'-]{0,60}|(?:19|20)\d\d")
_W3C_FIELDS = re.compile(r"(?:\s*+#(?!Fields:).*+\n)*+\s*+#Fields:[ \t]*+[^\s,;]++[ \t]", re.IGNORECASE)
"""Requires a space or tab after the first name, because a file with commas there is CSV."""
_PLAIN_TEXT = "plain text"
_TIMED_TEXT = "a text log"
"""Lines of such a log may not belong together. `init` joins them with a setting that the user can see and remove,
but `preview --rules` does not.
"""


@dataclass
class DetectedFormat:
    name: str
    rules: str
    source: dict[str, Any] = field(default_factory=dict)
    """Settings for the job's source."""
    time: FoundTime = field(default_factory=FoundTime)
    """The time in a record's text. Named fields are searched later, by time_fields.py."""
    remarks: Sequence[str] = ()


class Sample:
    """The beginning of an input, and the source settings (only `encoding`) that are needed to read it."""

    def __init__(self, input: Input, encoding: str | None) -> None:
        if not encoding and input.head(2, ByteSource()) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            encoding = "utf-16"
        self.input, self.written = input, input.modified or time.time()
        self.settings: dict[str, Any] = {"encoding": encoding} if encoding else {}
        source = convert(self.settings, ByteSource)
        self.head = head = input.head(_HEAD_BYTES, source)
        if has_bare_returns(head):
            head = as_line_feeds(head)
        if len(head) == _HEAD_BYTES and b"\n" in head:
            head = head[: head.rfind(b"\n")]
        self.text = head.decode(source.record_encoding, "replace").removeprefix("\ufeff").replace("\r\n", "\n")
        """Its first whole lines."""


def recognise(sample: Sample) -> DetectedFormat:
    settings = detect_format(sample.head)
    if not settings or (settings["format"] == "json" and _suffix(sample.input.name) in (".jsonl", ".ndjson")):
        return recognise_lines(sample.text, sample.input.name, sample.written)
    if settings["format"] == "container":
        return _container_log(sample)
    return DetectedFormat("Parquet" if settings["format"] == "parquet" else "JSON", log_kinds.FIELD_RULES, settings)


def recognise_lines(head: str, file_name: str, written: float) -> DetectedFormat:
    """`written` is when the file was last written."""
    lines = [line for line in head.split("\n") if line.strip()]
    named = _FORMATS_BY_SUFFIX.get(_suffix(file_name))
    if named == "jsonl" or _are_json(lines):
        return DetectedFormat("JSON Lines", log_kinds.FIELD_RULES, {"format": "jsonl"})
    if _W3C_FIELDS.match(head):
        return DetectedFormat("a W3C log", log_kinds.FIELD_RULES, {"format": "w3c"})
    if flows := _flow_log(lines):
        return flows
    text = _text(lines, written)
    may_be_table = named == "csv" or text.name in (_TIMED_TEXT, _PLAIN_TEXT)
    return (_table(head, file_name) if may_be_table else None) or text


def input_source(input: Input, format: str | None, multiline: str | None, encoding: str | None) -> ByteSource:
    """The source settings for a file that belongs to no job. Those that are not given are detected from the file."""
    sample = Sample(input, encoding)
    settings = sample.settings
    if format or multiline:
        settings |= {"format": format, "multiline": multiline and {"start": multiline}}
    elif _is_json_object(sample.text.lstrip().partition("\n")[0]):
        settings["format"] = "jsonl"
    elif (found := recognise(sample)).name != _TIMED_TEXT:
        # A script may split delimited lines itself, so a table without a header is read as CSV only if its file name
        # says so.
        is_certain = "columns" not in found.source or _FORMATS_BY_SUFFIX.get(_suffix(input.name)) == "csv"
        settings |= {name: value for name, value in found.source.items() if is_certain and name != "columns"}
    return convert(settings, ByteSource)


def _container_log(sample: Sample) -> DetectedFormat:
    """The runtime gives each line its time. The rules and the record start depend on what the program wrote."""
    source = convert(sample.settings | {"format": "container"}, ByteSource)
    previewer = Previewer(compile_rules(""), source)
    previews = previewer.of_records(islice(sample.input.records(source), _CONTAINER_LINES))
    lines = [line for each in previews if each.outputs and (line := field_texts(each.event)["message"]).strip()]
    inner = DetectedFormat("JSON", log_kinds.JSON_RULES) if _are_json(lines) else _text(lines, sample.written)
    return DetectedFormat(
        f"a container log that holds {inner.name}", inner.rules, {"format": "container"} | inner.source
    )


def _suffix(file_name: str) -> str:
    return PurePath(re.sub(r"\.(gz|zst)$", "", file_name.lower())).suffix


def _true_of_most(lines: Sequence[str], test: Callable[[str], object]) -> bool:
    return bool(lines) and 2 * sum(1 for line in lines if test(line)) >= len(lines)


def _is_json_object(line: str) -> bool:
    with suppress(ValueError):
        return parse_event(line) is not None
    return False


def _are_json(lines: Sequence[str]) -> bool:
    return _true_of_most(lines, lambda line: line.lstrip().startswith('{"') or _is_json_object(line))


def _flow_log(lines: Sequence[str]) -> DetectedFormat | None:
    settings: dict[str, Any] = {"format": "csv", "delimiter": " "}
    if _true_of_most(lines, log_kinds.FLOW_RECORD.match) and not lines[0].startswith("version "):
        settings["columns"] = log_kinds.FLOW_COLUMNS
    elif not (lines and re.fullmatch(r"[a-z -]+", lines[0]) and {"srcaddr", "interface-id"} & set(lines[0].split())):
        return None
    return DetectedFormat("an AWS VPC flow log", log_kinds.FIELD_RULES, settings)


def _text(lines: Sequence[str], written: float) -> DetectedFormat:
    lines = [line[:_SEARCHED_CHARACTERS] for line in lines]
    leading = find_leading_time(lines, written)
    found_time = leading.time if leading else FoundTime()
    for kind in log_kinds.LINE_KINDS:
        # Syslog has its host where other logs have the zone.
        if _true_of_most(lines, re.compile(kind.line).match) and not (
            kind is log_kinds.SYSLOG and leading and leading.has_zone_after
        ):
            if kind.time and (texts := [it[1] for line in lines if (it := re.search(kind.time["pattern"], line))]):
                found_time = choose_format(kind.time, texts, written)
            return DetectedFormat(kind.name, kind.rules, time=found_time)

    first_lines = possible_first_lines(lines)
    start = leading and leading.start
    if not start and _true_of_most(first_lines, re.compile(by_level := rf"^\[?(?:{WORDS})\b").match):
        start = by_level
    if log_kinds.JAVA_FRAME.search("\n".join(lines)):
        name, rules, start = "a Java log with stack traces", log_kinds.JAVA_RULES, start or r"^(?!\s|Caused by: |$)"
    elif start:
        name, rules = _TIMED_TEXT, log_kinds.TEXT_RULES
    else:
        return DetectedFormat(_PLAIN_TEXT, log_kinds.TEXT_RULES)
    if level := find_level([line[:NEAR_BEGINNING] for line in first_lines if re.match(start, line)]):
        rules = f'e_set("level", regex_select(v("message"), r"^.*?{level}", gi=0))\n\n{rules}'
    return DetectedFormat(name, rules, {"multiline": {"start": start}}, found_time)


def _table(head: str, file_name: str) -> DetectedFormat | None:
    data, is_named = head.encode(), _FORMATS_BY_SUFFIX.get(_suffix(file_name)) == "csv"
    with_header = DetectedFormat("CSV", log_kinds.FIELD_RULES, {"format": "csv"})
    with suppress(ValueError):
        layout = find_header(data, "utf-8", None)
        if (
            layout
            and layout.columns == numbered_columns(len(layout.columns))
            and not _has_numbered_header(layout, data)
        ):
            if is_named or (".log" not in PurePath(file_name.lower()).suffixes and _looks_like_table(layout, data)):
                settings = {"format": "csv", "delimiter": layout.delimiter, "columns": list(layout.columns)}
                remark = "Its first row looks like data, so the columns are numbered; name them in source.columns."
                return DetectedFormat("CSV without a header", log_kinds.FIELD_RULES, settings, remarks=[remark])
        elif layout and _looks_like_header(layout, data):
            return with_header
    return with_header if is_named else None


def _has_numbered_header(layout: Layout, data: bytes) -> bool:
    """Whether the names `column_1`, `column_2` and so on are in the file itself, and were not generated."""
    return layout.columns[0].encode() in data[: layout.body]


def _rows(layout: Layout, data: bytes) -> list[list[str]]:
    form = CsvRows("utf-8", layout.delimiter, padded=layout.padded)
    return [form.parse(row)[0] for _, row in form.records(data[layout.body :])]


def _looks_like_header(layout: Layout, data: bytes) -> bool:
    if len(layout.columns) < 2 or not _true_of_most(layout.columns, _COLUMN_NAME.fullmatch):
        return False
    widths = list(map(len, _rows(layout, data)))
    # The first line of prose or of a log may have commas too, but its parts are longer or hold a time.
    terse = all(len(name.split()) <= 3 and not re.search(r"\d:\d\d", name) for name in layout.columns)
    return terse and bool(widths) and widths.count(len(layout.columns)) >= 0.8 * len(widths)


def _looks_like_table(layout: Layout, data: bytes) -> bool:
    """Whether rows without a header are a table, and not sentences or log lines with a comma in each."""
    rows, width = _rows(layout, data), len(layout.columns)
    if width < 2 or len(rows) < 2 or layout.padded or sum(len(row) == width for row in rows) < 0.95 * len(rows):
        return False
    if layout.delimiter == "," and re.search(rb"\d:\d\d,\d+[ \]]", data):  # A comma before milliseconds.
        return False
    return 2 * sum(len(cell.split()) <= 3 for cell in rows[0]) > width
