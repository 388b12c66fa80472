"""The figures and notes that end a run. `status` gives the same figures as totals."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import msgspec

from producer.job import Job
from shardmill.core.messages import count_of, excerpt, printable, size_of
from shardmill.ledger.metrics import Incident, with_prefix
from shardmill.rules.runtime.outcome import WARNING_MESSAGES

_NAMED_FILES = 5


class RunReport(msgspec.Struct, frozen=True):
    """What one run did. It is reported whether the run ended well or not."""

    job: Job
    counts: Counter[str]
    seconds: float
    incidents: Sequence[Incident]
    """Recent failures and warnings, newest first, from which the notes take their examples."""
    unfinished: Mapping[str, int]
    """The size of each file's last line that was left unread because it has no line ending yet."""
    prints_events: bool = False
    """True if standard output is one of the job's targets, and so must get nothing but events."""

    @property
    def summary(self) -> dict[str, Any]:
        return summarise(self.job.name, self.job.settings.targets, self.counts) | {
            "waiting_bytes": sum(self.unfinished.values())
        }

    @property
    def notes(self) -> list[str]:
        script, counts, incidents = self.job.rules_path, self.counts, self.incidents
        notes = describe_misses(script, misses(counts, incidents))
        notes += describe_warnings(script, with_prefix(counts, "warning:"), incidents)
        if counts["failed"]:
            failure = next((each for each in incidents if each.level == "ERROR" and each.sample), None)
            line = f"{script}:{failure.line}: " if failure and failure.line else ""
            reason = f", such as: {line}{excerpt(failure.message, 200)}" if failure else ""
            notes.append(f"{count_of(counts['failed'], 'event')} failed{reason}")
            notes.append(f"see them with `shardmill failed list {self.job.document.path}`")
        return notes + _describe_unfinished(self.unfinished)


def summarise(job: str, target_names: Iterable[str], counts: Counter[str]) -> dict[str, Any]:
    figures = {name: counts[name] for name in ("ingest", "deliver", "dropped", "failed")}
    targets = dict.fromkeys(target_names, 0) | with_prefix(counts, "target:")
    extras = {"lost_bytes": counts["bytes_lost"], "warnings": with_prefix(counts, "warning:")}
    return {"job": job, **figures, "targets": targets, **extras}


def misses(counts: Counter[str], incidents: Iterable[Incident]) -> list[dict[str, Any]]:
    miss_incidents = (
        each for each in incidents if each.level == "WARNING" and each.message not in WARNING_MESSAGES.values()
    )
    samples = {each.line: each.sample for each in reversed(list(miss_incidents))}
    found = ((key.partition(":"), count) for key, count in with_prefix(counts, "miss:").items())
    return sorted(
        (
            {"line": int(line), "function": function, "count": count, "sample": samples.get(int(line), "")}
            for (line, _, function), count in found
        ),
        key=lambda miss: miss["line"],
    )


def describe_misses(script: object, found: Sequence[dict[str, Any]]) -> list[str]:
    return [
        f"{script}:{miss['line']}: {miss['function']} missed {count_of(miss['count'], 'event')}"
        + (f", such as: {excerpt(miss['sample'])}" if miss["sample"] else "")
        for miss in found
    ]


def describe_warnings(script: object, counts: Mapping[str, int], incidents: Sequence[Incident] = ()) -> list[str]:
    """One line for each warning named in `counts`. Its example is the newest incident with the same message."""
    lines = []
    for name, message in WARNING_MESSAGES.items():
        if count := counts.get(name):
            example = next((each for each in incidents if each.message == message), None)
            place = f"{script}:{example.line}: " if example and example.line else ""
            sample = f", such as: {excerpt(example.sample)}" if example and example.sample else ""
            lines.append(f"{place}warning ({name}) for {count_of(count, 'event')}: {message}{sample}")
    return lines


def _describe_unfinished(unfinished: Mapping[str, int]) -> list[str]:
    lines = [
        f"{printable(name)}: its last line ({size_of(size)}) waits, as it is unfinished and may still grow"
        for name, size in islice(unfinished.items(), _NAMED_FILES)
    ]
    more = len(unfinished) - len(lines)
    return lines + [f"the last lines of {count_of(more, 'more file')} also wait"] * bool(more)
