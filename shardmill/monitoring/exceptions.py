"""Reading a job's errors and warnings of a time range, in groups of similar messages."""

import re
from collections.abc import Callable
from functools import cache

from shardmill.job.spec import Spec
from shardmill.ledger.history import CATCH_UP, DAY, DETAIL_SECONDS, MINUTE, Group, History, Steps, added_up
from shardmill.monitoring.figures import ExceptionGroup, Sample
from shardmill.monitoring.job_status import JobStatus
from shardmill.monitoring.spans import Span, detail_spans, whole_minutes

NOW_SECONDS = 5
"""A range that ended within this many seconds is treated as ending now."""
_KIND = re.compile(r"(?:^|(?:target '[^']*'|source|declines): )([A-Z][a-z]+[A-Za-z]*|Missing store):")


def read_exceptions(
    history: History, status: JobStatus, start: float, end: float, spec_of: Callable[[str], Spec | None]
) -> list[ExceptionGroup]:
    is_by_minute = end - start <= DAY + MINUTE and start >= status.now - DETAIL_SECONDS
    steps: Steps = {}
    last: dict[str, int] = {}
    for span in [Span(*whole_minutes(start, end), MINUTE)] if is_by_minute else detail_spans(start, end, status.now):
        steps |= (part := history.errors(*span))
        last |= {id: time + span.period for time, ids in part.items() for id in ids}
    counts = added_up(steps)
    first = {id: time for time, found in reversed(steps.items()) for id in found}
    ongoing = ongoing_groups(status) if end >= status.now - NOW_SECONDS else {}
    groups = history.groups(list(counts)) | ongoing
    samples, spec_of = history.samples(list(groups)), cache(spec_of)
    found = []
    for id, (newest, version) in groups.items():
        time = newest.time if id in ongoing else min(newest.time, last[id])
        if time < start:
            continue
        spec = spec_of(version) if newest.line else None
        lines = spec.rules.split("\n") if spec else []
        found.append(
            ExceptionGroup(
                id=id,
                time=time,
                first_time=min(time, first.get(id, time)),
                level=newest.level,
                action=newest.action,
                message=newest.message,
                kind=kind_of(newest.message),
                count=max(1, counts[id]),
                ongoing=id in ongoing,
                catch_up=id.startswith(CATCH_UP),
                file=spec.rules_file if spec else "",
                line=newest.line,
                script_line=lines[newest.line - 1].rstrip() if newest.line and newest.line <= len(lines) else "",
                samples=[Sample(each.time, each.message, each.sample) for each in samples[id]],
            )
        )
    return sorted(found, key=lambda group: (not group.ongoing, group.level != "ERROR", -group.time))


def ongoing_groups(status: JobStatus) -> dict[str, Group]:
    return {
        prefix + incident.group: Group(incident, "")
        for prefix in ("", CATCH_UP)
        for incident in status.outages(live=not prefix)
    }


def kind_of(message: str) -> str:
    found = _KIND.search(message)
    return found[1] if found else ""
