"""Previews, for programs."""

from collections import Counter
from collections.abc import Iterable

from console.authoring.preview import RecordPreview
from console.messages import count_of, print_json, say
from shardmill.events import Event


def print_as_json(previews: Iterable[RecordPreview], script: str) -> None:
    targets: dict[str, list[Event]] = {}
    failed: list[dict[str, object]] = []
    misses: Counter[tuple[int, str]] = Counter()
    for preview in previews:
        for output in preview.outputs:
            targets.setdefault(output.target, []).append(output.event)
        if preview.error:
            failed.append({"event": preview.event, "error": preview.error.describe(script)})
        misses.update((miss.line, miss.message) for miss in preview.warnings)
    print_json({"targets": targets, "failed": failed})
    for (line, message), count in sorted(misses.items()):
        say(f"warning: {script}:{line}: {message} in {count_of(count, 'record')}; leave out --json to see why")
