"""Finds records on which a line of a script misses. A run keeps only the start of the missed text, not the record."""

import time
from collections.abc import Iterable
from itertools import groupby

from shardmill.authoring.inputs import Record
from shardmill.authoring.preview import Previewer, RecordPreview
from shardmill.core.messages import count_of
from shardmill.errors import InvalidInput

_SEARCH_SECONDS = 15
_SECONDS_AFTER_FIRST = 1


def missed_records(previewer: Previewer, records: Iterable[Record], line: int, limit: int) -> list[Record]:
    found: list[Record] = []
    deadline, searched = time.monotonic() + _SEARCH_SECONDS, 0
    for _, grouped in groupby(records, lambda record: record.piece):
        piece = list(grouped)
        searched += len(piece)
        found += (
            piece[each.number - 1]
            for each in previewer.in_bulk(piece)
            if isinstance(each, RecordPreview) and any(warning.line == line for warning in each.warnings)
        )
        if found:
            deadline = min(deadline, time.monotonic() + _SECONDS_AFTER_FIRST)
        if len(found) >= limit or time.monotonic() > deadline:
            break
    if not found:
        raise InvalidInput(
            f"line {line} of the job's script misses on none of the {count_of(searched, 'record')} that could be read "
            "from the source; paste such a record under the script"
        )
    return found[:limit]
