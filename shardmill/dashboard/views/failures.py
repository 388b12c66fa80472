"""Runtime exceptions, dead letters and their replay."""

import time
from collections.abc import Iterator
from itertools import islice

import msgspec
from starlette.responses import Response

from shardmill.core.dead_letters import DeadLetterStore, Stage
from shardmill.dashboard.jobs import JobHandle
from shardmill.dashboard.letter_references import letter_reference, sample_reference
from shardmill.dashboard.notices import replay_notice
from shardmill.dashboard.parameters import Page, TimeRange, page_of, paging_of, parse_time_range
from shardmill.dashboard.rendering import render
from shardmill.dashboard.request_context import RequestContext
from shardmill.dashboard.script_secrets import hide_in_line
from shardmill.monitoring import ExceptionGroup
from shardmill.monitoring.spans import covered, detail_spans, whole_minutes
from shardmill.rules.runtime.outcome import WARNING_MESSAGES

_SHOWN_BYTES = 4000


class DeadLetterRow(msgspec.Struct, frozen=True):
    failed_at: float
    shard: str
    offset: int
    stage: Stage
    line: int | None
    target: str
    reason: str
    record: str
    is_whole: bool
    reference: str


def failures_page(context: RequestContext) -> Response:
    span, job = parse_time_range(context.params).shortened(), context.job
    groups = page_of({"page": context.params.get("groups", "")}, _exceptions(job, span), 15)
    folder_error = job.folder_error
    letters = None if folder_error else _dead_letters(context, 10)
    replay = context.jobs.replays.latest(job.name)
    return render(
        context,
        "failures",
        "Failures",
        span=span,
        groups=groups,
        letters=letters,
        folder_error=folder_error,
        replay=replay,
        replay_notice=replay_notice(replay, letters.total if letters else 0, time.time()),
        covered=_covered(span, job.monitor.now()),
        is_miss=_is_miss,
        sample_reference=sample_reference,
    )


def get_exceptions(context: RequestContext) -> object:
    return {"exceptions": _exceptions(context.job, parse_time_range(context.params))}


def get_letters(context: RequestContext) -> object:
    return _dead_letters(context, 100)


def get_replay(context: RequestContext) -> object:
    return context.jobs.replays.latest(context.job.name) or {"state": "none"}


def start_replay(context: RequestContext) -> object:
    return context.jobs.replays.start(context.job.file)


def _exceptions(job: JobHandle, span: TimeRange) -> list[ExceptionGroup]:
    groups = job.monitor.exceptions(span.start, span.end)
    script = job.spec.rules if any(group.script_line for group in groups) and job.spec else ""
    return [msgspec.structs.replace(group, script_line=hide_in_line(group.script_line, script)) for group in groups]


def _covered(span: TimeRange, now: float) -> tuple[int, int]:
    """Return the part of the range for which exceptions are counted."""
    return covered(detail_spans(span.start, span.end, now), whole_minutes(span.start, span.end)[0])


def _is_miss(group: ExceptionGroup) -> bool:
    return group.level == "WARNING" and group.message not in WARNING_MESSAGES.values()


def _dead_letters(context: RequestContext, size: int) -> Page[DeadLetterRow]:
    store = context.job.dead_letters()
    paging = paging_of(context.params, store.count(), size)
    return Page(**vars(paging), rows=list(islice(_newest_first(store, paging.first), paging.size)))


def _newest_first(store: DeadLetterStore, skipped: int) -> Iterator[DeadLetterRow]:
    for chunk in filter(None, map(store.chunk, reversed(store.keys()))):
        letters = chunk.letters()[: chunk.count - skipped] if skipped < chunk.count else []
        skipped = max(0, skipped - chunk.count)
        for each in reversed(letters):
            record = each.record[:_SHOWN_BYTES].decode(errors="backslashreplace").removesuffix("\n").removesuffix("\r")
            is_whole = not each.oversize and len(each.record) <= _SHOWN_BYTES
            place = (each.name, each.offset, each.stage, each.line, each.target)
            yield DeadLetterRow(chunk.failed_at, *place, each.reason, record, is_whole, letter_reference(each, chunk))
