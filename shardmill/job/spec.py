"""The part of a job that travels through Redis, so that a worker needs no job file."""

import gc
from typing import Any, Literal

import msgspec

from shardmill.resources import Loader, Snapshot
from shardmill.rules import Program, compile_rules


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

    def compile(self, loader: Loader | None = None) -> Program:
        resources = loader or Snapshot(self.resources)
        return compile_rules(
            self.rules, file=self.rules_file, targets=list(self.targets), on_miss=self.on_miss, resources=resources
        )

    def with_resources(self, loader: Loader) -> "Spec":
        """Check the script against the resources as they are now, and take these in."""
        self.compile(loader)
        if resources := loader.snapshot():
            gc.collect()  # A program refers to itself, so its copy of each table would stay for long.
        return msgspec.structs.replace(self, resources=resources)
