"""The part of a job that travels through Redis, so that a worker needs no job file."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from shardmill.core.variables import resolve_path
from shardmill.job.snapshot import Snapshot
from shardmill.rules import Program, compile_rules
from shardmill.rules.runtime.resource_scope import Store


class Spec(msgspec.Struct, frozen=True, kw_only=True):
    """Sections stay as they were written, with `${NAME}` unresolved."""

    folder: str
    source: dict[str, Any]
    rules_file: str
    rules: str
    targets: dict[str, Any]
    on_miss: Literal["warn", "fail"]
    on_failure: Literal["continue", "stop"]
    event_budget: float
    resources: dict[str, bytes] = {}
    """The look-up tables and parameters that the script names, as they were at one moment."""
    ip_database: str | list[str] = []

    @property
    def ip_database_paths(self) -> list[Path]:
        written = [self.ip_database] if isinstance(self.ip_database, str) else self.ip_database
        return [resolve_path(path, Path(self.folder)) for path in written]

    def compile(self, loader: Store | None = None) -> Program:
        resources = loader or Snapshot(self.resources)
        return compile_rules(
            self.rules, file=self.rules_file, targets=list(self.targets), on_miss=self.on_miss, resources=resources
        )
