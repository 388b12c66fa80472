"""The top-level settings of a job file, and reading one."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from shardmill.batch import MAX_RECORD_BYTES
from shardmill.core.settings import BadSetting, KeyPath, Settings, convert
from shardmill.core.variables import resolve_path
from shardmill.errors import InvalidInput
from shardmill.job.document import Document
from shardmill.job.parameters import read_parameter
from shardmill.job.units import byte_count, seconds

NAME_PATTERN = r"\w[\w.-]{0,99}"
STATE_VARIABLE = "SHARDMILL_STATE_DIR"


class Batching(Settings, frozen=True):
    max_bytes: int | str | None = None
    """How much of the source goes into one batch, at most 16MB. By default 8MB, and on a long backlog what a worker
    does in two seconds, up to 256MB.
    """
    max_wait: float | str | None = None
    """How long new records wait for a batch to fill. By default 250ms, or a minute with an S3 target. With a `files`
    target, the default also keeps batches that are not full at least 10s apart.
    """

    def __post_init__(self) -> None:
        if self.max_bytes is not None and not 0 < byte_count(self.max_bytes, "max_bytes") <= MAX_RECORD_BYTES:
            raise BadSetting(f"must be between 1 byte and {MAX_RECORD_BYTES >> 20}MB", "max_bytes")
        seconds(self.max_wait or 0, "max_wait")


class JobSettings(Settings, frozen=True, kw_only=True):
    name: str | None = None
    """The job's name in Redis and in the state folder. The default is the job file's name without its suffix."""
    source: dict[str, Any]
    """Where records come from: a `type`, and that type's settings."""
    rules: str | None = None
    """The script file. Without one, events are copied unchanged."""
    targets: dict[str, Any]
    """Where events go, by name. Those that no rule routes go to `default`, or else to the first."""
    on_failure: Literal["continue", "stop"] = "continue"
    """Whether a failed event becomes a dead letter or halts the job before its batch is written."""
    on_miss: Literal["warn", "fail"] = "warn"
    """Whether an extraction that matches nothing is only counted or fails the event."""
    ordered: bool = False
    """Deliver each shard's events in order, one batch of a shard at a time."""
    event_budget: float | str = "1s"
    """The CPU time that the rules may spend on one event, with a second more for each MB of it."""
    parameters: dict[str, Any] = msgspec.field(default_factory=dict)
    """Values that the script reads with `res_local`, each as it is written."""
    logstores: dict[str, str] = msgspec.field(default_factory=dict)
    """The folder of each logstore that the script reads with `res_log_logstore_pull`, by the name that it uses."""
    ip_database: str | list[str] = msgspec.field(default_factory=list)
    """A file in MaxMind's format, or a list of them, in which the `ip_to_*` functions of queries look up addresses."""
    alerts: list[dict[str, Any]] = msgspec.field(default_factory=list)
    """Alert rules, beside the built-in ones."""
    batch: Batching = msgspec.field(default_factory=Batching)
    """How the source is cut into batches."""

    def __post_init__(self) -> None:
        if self.name is not None and not re.fullmatch(NAME_PATTERN, self.name):
            raise BadSetting(
                "use up to 100 letters, digits, '.', '_' and '-', beginning with a letter or digit", "name"
            )
        if not self.targets:
            raise BadSetting("a job needs at least one target", "targets")
        if not seconds(self.event_budget, "event_budget"):
            raise BadSetting("must be more than zero", "event_budget")


class NamedLogstore(NamedTuple):
    path: str
    is_target: bool
    """Whether the job writes it, and so may not have created it yet."""


@dataclass(frozen=True)
class JobFile:
    document: Document
    name: str
    folder: Path
    settings: JobSettings

    @property
    def state_folder(self) -> Path:
        elsewhere = os.environ.get(STATE_VARIABLE)
        return (Path(elsewhere).expanduser().resolve() if elsewhere else self.folder / ".shardmill") / self.name

    @property
    def has_state_beside_it(self) -> bool:
        return self.state_folder.parent == self.folder / ".shardmill"

    @property
    def rules_path(self) -> Path | None:
        """The script's path as messages show it: relative to the current directory, if the job file's is."""
        return resolve_path(self.settings.rules, self.document.path.parent) if self.settings.rules else None

    @property
    def logstores(self) -> dict[str, NamedLogstore]:
        """The logstores that the script can name: the job's own targets, and those that `logstores` lists."""
        own = {
            name: NamedLogstore(target["path"], is_target=True)
            for name, target in self.settings.targets.items()
            if isinstance(target, dict) and target.get("type") == "logstore" and isinstance(target.get("path"), str)
        }
        return own | {name: NamedLogstore(path, is_target=False) for name, path in self.settings.logstores.items()}

    @property
    def own_files(self) -> frozenset[Path]:
        """The job file, its script and its tests. A source never reads them, even if its path matches them."""
        return frozenset(path.resolve() for path in (*self.files, *self.folder.glob("*.test.y*ml")))

    @property
    def files(self) -> list[Path]:
        return [self.document.path, *filter(None, [self.rules_path])]


def _refuse_windows_paths(settings: JobSettings, folder: Path) -> None:
    """Refuse paths with backslashes or a drive letter.

    On POSIX, a backslash is part of a file's name. Within double quotes, YAML even reads it as an escape.
    """
    written: dict[KeyPath, object] = {("rules",): settings.rules, ("source", "path"): settings.source.get("path")}
    for name, target in settings.targets.items():
        written["targets", name, "path"] = target.get("path") if isinstance(target, dict) else None
    for keys, paths in written.items():
        for path in map(str, paths if isinstance(paths, list) else [paths]):
            if re.search(r"[\\\x00-\x1f]|^[A-Za-z]:/", path) and not os.path.lexists(folder / path):
                raise BadSetting("this is a Windows path; write it with /, and without a drive letter", *keys)


def read_job_file(path: Path) -> JobFile:
    """Read a job file, or the `job.yaml` of a folder. The sections of its source and targets are not checked."""
    if path.is_dir():
        path = path / "job.yaml"
    if re.search("[\udc80-\udcff]", str(path.resolve())):
        raise InvalidInput(f"the job's path, {str(path.resolve())!r}, is not UTF-8; rename it")
    document = Document(path)
    if document.content is None:
        raise InvalidInput("the job file is empty; it needs 'source' and 'targets'", str(path), 1)
    with document.locating_errors():
        settings = convert(document.content, JobSettings)
        typed = document.entries_under("parameters")
        parameters = {name.value: read_parameter(node, "parameters", name.value) for name, node in typed}
        settings = msgspec.structs.replace(settings, parameters=parameters)
        _refuse_windows_paths(settings, path.parent)
    name = settings.name or re.sub(r"[^\w.-]|^[.-]", "_", path.stem)
    return JobFile(document, name, path.parent.resolve(), settings)
