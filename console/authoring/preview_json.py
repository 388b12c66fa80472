"""Previews, for programs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import msgspec

from console.authoring.preview import RecordPreview
from console.messages import count_of, print_json, say
from shardmill.rules import Outcome


class _Array:
    """Keeps its items as JSON, which takes a tenth of the memory that their objects would."""

    def __init__(self) -> None:
        self._written = bytearray(b"[]")

    def extend(self, items: Sequence[object]) -> None:
        self._written[-1:] = b"," * (len(self._written) > 2) + msgspec.json.encode(items)[1:]

    @property
    def json(self) -> msgspec.Raw:
        return msgspec.Raw(self._written)


def print_as_json(results: Iterable[Outcome | RecordPreview], script: str) -> None:
    targets: defaultdict[str, _Array] = defaultdict(_Array)
    failed = _Array()
    misses: Counter[tuple[int, str]] = Counter()
    for result in results:
        if isinstance(result, Outcome):
            for name, events in result.targets.items():
                targets[name].extend(events)
            continue
        for output in result.outputs:
            targets[output.target].extend([output.event])
        if result.error:
            failed.extend([{"event": result.event, "error": result.error.describe(script)}])
        misses.update((miss.line, miss.message) for miss in result.warnings)
    print_json({"targets": {name: events.json for name, events in targets.items()}, "failed": failed.json})
    for (line, message), count in sorted(misses.items()):
        say(f"warning: {script}:{line}: {message} in {count_of(count, 'record')}; leave out --json to see why")
