"""Where a job reads and writes, as strings that can be stored and compared with those of another job.

An address is `files:PATH` or `logstore:PATH` with the path as it was written, or `TYPE:DIGEST` for a remote store.
"""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any

from producer.job import Job
from shardmill.core.variables import expand, hide_passwords
from shardmill.errors import MissingDependency
from sinks.encoding.templates import split_path

_FOLDER_TYPES = ("files", "logstore")
_ADDRESS_KEYS = (
    *("url", "endpoint", "brokers", "bucket", "prefix", "path", "table", "index", "topic", "stream"),
    *("project", "logstore", "tenant"),
)
_WILDCARD = re.compile(r"[*?]|\[.*?\]")


def source_addresses(job: Job) -> list[str]:
    """Standard input and listeners have no address, because no two jobs can read the same records from them."""
    if job.source.listens:
        return []
    return [address for address in _addresses(job.settings.source) if not address.startswith("stdin:")]


def target_addresses(job: Job) -> list[str]:
    """Standard output has no address, because each command has its own."""
    sections = (section for section in job.settings.targets.values() if isinstance(section, Mapping))
    return [address for section in sections for address in _addresses(section) if not address.startswith("stdout:")]


def is_remote(address: str) -> bool:
    return address.partition(":")[0] not in _FOLDER_TYPES


def resolved(addresses: Iterable[str], job_folder: Path) -> set[str]:
    """Make addresses comparable. A folder address becomes an absolute path without its type; the others stay."""
    return {each if is_remote(each) else os.path.realpath(job_folder / each.partition(":")[2]) for each in addresses}


def may_overlap(first: str, second: str) -> bool:
    """Whether two resolved source addresses may have records in common.

    For a glob, only the text before its first wildcard and after its last is compared.
    """
    if not (first.startswith("/") and second.startswith("/")):
        return first == second
    (start, end), (other_start, other_end) = _prefix_and_suffix(first), _prefix_and_suffix(second)
    starts_agree = start.startswith(other_start) or other_start.startswith(start)
    return starts_agree and (end.endswith(other_end) or other_end.endswith(end))


def marker_folders(job: Job) -> list[Path]:
    """The folders with the marker files by which the job's targets point back to its state folder."""
    places = (address.partition(":") for address in target_addresses(job) if not is_remote(address))
    roots = (split_path(path, "path")[0] if kind == "files" else path for kind, _, path in places)
    return list(dict.fromkeys((*(job.folder / root for root in roots), *remote_marker_folders(job))))


def remote_marker_folders(job: Job) -> list[Path]:
    """A remote target cannot hold a marker file, so two folders on this machine hold one for it.

    The folder in the user's home survives a move or a restore of the job's folder. The folder beside its state
    survives the replacement of a container.
    """
    home = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"))
    beside = job.folder if job.has_state_beside_it else job.state_folder.parent
    roots = [beside / ".shardmill-targets", *([home / "shardmill" / "targets"] if home.is_absolute() else [])]
    return [root / address.replace(":", "-") for address in filter(is_remote, target_addresses(job)) for root in roots]


def _addresses(section: Mapping[str, Any]) -> list[str]:
    kind = str(section.get("type")).lower()
    if kind in _FOLDER_TYPES:
        paths = written if isinstance(written := section.get("path"), list) else [written]
        return [f"{kind}:{os.path.expanduser(_expanded(path))}" for path in paths]
    keys = [key for key in _ADDRESS_KEYS if key in section] or sorted(section)  # A plugin may use other keys.
    settings = " ".join(f"{key}={hide_passwords(_expanded(section[key]))}" for key in keys)
    return [f"{kind}:{blake2b(settings.encode(errors='replace'), digest_size=8).hexdigest()}"]


def _expanded(value: object) -> str:
    with suppress(MissingDependency):  # Only the workers may have the variable.
        return expand(str(value))
    return str(value)


def _prefix_and_suffix(path: str) -> tuple[str, str]:
    """The prefix and suffix that every file matched by `path` has."""
    start, *others = _WILDCARD.split(path)
    if others:
        return start, others[-1]
    return f"{path}/", "" if os.path.isdir(path) else os.path.basename(path)
