"""Keeps the specs that a worker has used lately, with their compiled scripts, sources and targets."""

from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property

from shardmill.job.spec import Spec
from shardmill.ledger.attempt import Attempt
from shardmill.rules import Program
from shardmill.sources import SOURCES
from shardmill.sources.protocol import Source
from sinks import build_targets
from sinks.protocol import Target

_CACHED_SPECS = 16
_CACHED_RESOURCE_BYTES = 4 << 20


@dataclass
class LoadedSpec:
    spec: Spec

    @cached_property
    def program(self) -> Program:
        return self.spec.compile()

    @cached_property
    def source(self) -> Source:
        return SOURCES.build(self.spec.source, "source")

    @cached_property
    def targets(self) -> dict[str, Target]:
        return build_targets(self.spec.targets)


_loaded: OrderedDict[str, LoadedSpec] = OrderedDict()


def load_spec(attempt: Attempt, version: str) -> LoadedSpec | None:
    """Return None if the ledger no longer has that version."""
    if version not in _loaded:
        if (spec := attempt.spec(version)) is None:
            return None
        _loaded[version] = LoadedSpec(spec)
        while len(_loaded) > _CACHED_SPECS or (len(_loaded) > 2 and _cached_resource_bytes() > _CACHED_RESOURCE_BYTES):
            _loaded.popitem(last=False)
    _loaded.move_to_end(version)
    return _loaded[version]


def _cached_resource_bytes() -> int:
    return sum(len(data) for loaded in _loaded.values() for data in loaded.spec.resources.values())
