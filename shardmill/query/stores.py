"""The rows of the targets that can be queried. DuckDB reads their files in place."""

import glob
import math
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shardmill.logstore.layout import EXTRA, RESERVED, TIME, common_kinds, json_lines
from shardmill.logstore.manifest import Part, is_store, open_manifest
from shardmill.query.rows import NO_ROWS, Field, Range, Scan, identifier, joined_lines, literal

_FILE = "*file"
"""The column that holds a row's file. No field can have a column of this name."""


@dataclass(frozen=True)
class LogstoreRows:
    folder: Path
    retention: float | None = None

    def scan(self, ranges: Sequence[Range]) -> Scan:
        if not is_store(self.folder):
            return NO_ROWS.scan(ranges)
        horizon = time.time() - self.retention if self.retention else -math.inf
        with open_manifest(self.folder) as manifest:
            found = manifest.parts_during(max(horizon, min(ranges).start), max(end for _, end in ranges))
            order = manifest.columns()
        return PartRows(found, order, horizon).scan(ranges)


@dataclass(frozen=True)
class PartRows:
    """The rows of some parts of a logstore, which are read in this order."""

    parts: Sequence[Part]
    order: Sequence[str]
    """The store's columns."""
    horizon: float = -math.inf
    """Earlier events have expired."""

    def scan(self, ranges: Sequence[Range]) -> Scan:
        order, horizon = self.order, self.horizon
        parts = [
            part
            for part in self.parts
            if any(part.contents.latest >= start and part.contents.earliest < end for start, end in ranges)
        ]
        if not parts:
            return NO_ROWS.scan(ranges)
        kinds = common_kinds([part.contents.columns for part in parts])
        files = [part.path for part in parts]
        # `union_by_name` opens every file before the first row is read, so use it only if the columns differ.
        differ = any(len(part.contents.columns) != len(kinds) for part in parts)
        options = f"union_by_name = {differ}, hive_partitioning = false, filename = {literal(_FILE)}"
        relation = f"read_parquet({_file_list(files)}, {options})"
        offsets = ", ".join(f"{literal(part.path)}: {part.first}" for part in parts)
        if any(part.contents.earliest < horizon for part in parts):
            relation = f"(SELECT * FROM {relation} WHERE {TIME} >= {math.ceil(horizon)})"
        columns = [TIME, *(name for name in (*order, *RESERVED) if name in kinds)]
        return Scan(
            relation=relation,
            time=TIME,
            fields={name: Field(identifier(name), kinds[name]) for name in order if name in kinds},
            event_columns=list(map(identifier, columns)),
            to_json=lambda rows: json_lines(dict(zip(columns, zip(*rows, strict=True), strict=True))),
            rest=EXTRA if EXTRA in kinds else None,
            files=files,
            file_order=f"MAP {{{offsets}}}[{identifier(_FILE)}]",
        )


@dataclass(frozen=True)
class FileRows:
    """The rows of a `files` target. An event without a readable `__time__` gets its file's modification time."""

    folder: Path
    endings: tuple[str, ...]
    """How the names of the target's parts end."""
    other_endings: tuple[str, ...] = ()
    """The endings of other targets with longer names. Their files may share the folder and match `endings` too."""

    def scan(self, ranges: Sequence[Range]) -> Scan:
        own, others = self.endings, self.other_endings
        paths = (os.path.join(folder, name) for folder, _, names in os.walk(self.folder) for name in names)
        files = sorted(path for path in paths if path.endswith(own) and not path.endswith(others))
        if not files:
            return NO_ROWS.scan(ranges)
        listed = _file_list(files)
        options = f"filename = true, hive_partitioning = false, maximum_object_size = {32 << 20}"
        events = f"read_ndjson_objects({listed}, {options})"
        times = "last_modified, floor(epoch(last_modified))::BIGINT AS written"
        written = f"(SELECT filename, {times} FROM read_blob({listed}))"
        return Scan(
            relation=f"{events} LEFT JOIN {written} USING (filename)",
            fields={},
            time=f"coalesce(text_seconds(json ->> '{TIME}'), written)",
            event_columns=["json"],
            to_json=joined_lines,
            rest="json",
            files=files,
            file_order="row(epoch_us(last_modified), filename)",
        )


def _file_list(files: Sequence[str]) -> str:
    return f"[{', '.join(literal(glob.escape(file)) for file in files)}]"
