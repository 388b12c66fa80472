"""Refuses to start a job from the beginning if it has already run under another name or in another folder.

A job's state folder is found by the job file's folder and the job's name. After a rename or a move the job looks new,
and would deliver everything again.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from producer.job import Job, load_job
from shardmill.errors import InvalidInput, ShardmillError
from shardmill.job.markers import read_mark
from shardmill.job.state import State, new_host_id, read_state, target_marker
from shardmill.local.addresses import (
    is_remote,
    marker_folders,
    may_overlap,
    resolved,
    source_addresses,
    target_addresses,
)


def refuse_if_state_is_elsewhere(job: Job) -> None:
    """Raise if another state folder records that the job's source has been delivered to one of its targets."""
    own = read_state(job.state_folder)
    if own and (own.sources is None or (own.sources, own.targets) == (source_addresses(job), target_addresses(job))):
        return
    for folder, other in _other_states(job):
        if _is_earlier_state(job, folder, other) and not (own and _have_coexisted(job, own, folder, other)):
            raise InvalidInput(_advice(job, folder, other), str(job.document.path))


def _other_states(job: Job) -> Iterator[tuple[Path, State]]:
    """The state folders beside the job's own, and those of the jobs that have left a marker at its targets."""
    markers = (marker for folder in marker_folders(job) for marker in _listing(folder, target_marker("*")))
    distant = (Path(mark.state_folder) for mark in map(read_mark, markers) if mark)
    for folder in dict.fromkeys(
        (*_listing(job.state_folder.parent, "*"), *_listing(job.folder, ".shardmill/*"), *distant)
    ):
        with suppress(ShardmillError, OSError):  # It may be damaged, or another user's.
            state = read_state(folder)
            if state and not _is_renamed_backup(job, folder, state) and folder.resolve() != job.state_folder.resolve():
                yield folder, state


def _job_folder(state_folder: Path, state: State) -> Path:
    return Path(state.job_folder) if state.job_folder else state_folder.parent.parent


def _listing(folder: Path, pattern: str) -> list[Path]:
    with suppress(OSError):
        return sorted(folder.glob(pattern))
    return []


def _is_renamed_backup(job: Job, folder: Path, state: State) -> bool:
    """Whether the user has renamed this state folder, for example to `NAME.old`, to start over or to keep a copy."""
    return state.name != folder.name if state.name else state.host == new_host_id(job.state_folder)


def _is_earlier_state(job: Job, folder: Path, other: State) -> bool:
    other_folder = _job_folder(folder, other)
    if _is_in_use(folder, other):
        # A job with another name was added on purpose, and is allowed. The same name in another folder is a copy.
        return folder.name == job.name and _would_repeat(job, other, other_folder)
    # If the job file has moved, the files that it names by relative paths may have moved with it.
    return _would_repeat(job, other, other_folder) or _would_repeat(job, other, job.folder)


def _is_in_use(folder: Path, state: State) -> bool:
    """Whether a job file still leads to this state folder, and still describes the work that it records."""
    job_folder = _job_folder(folder, state)
    recorded = job_folder / state.job_file
    for path in filter(Path.is_file, dict.fromkeys((recorded, *_listing(job_folder, "*.y*ml")))):
        try:
            job = load_job(path)
        except (ShardmillError, OSError):
            if path == recorded:  # It may be in the middle of an edit.
                return True
        else:
            if job.name == folder.name and _would_repeat(job, state, job_folder):
                return True
    return False


def _would_repeat(job: Job, other: State, other_folder: Path) -> bool:
    """Whether `job` would send records from the other job's source to one of the other job's targets."""
    sources, targets = source_addresses(job), target_addresses(job)
    has_marker = any(_listing(folder, target_marker(other.host)) for folder in marker_folders(job))
    if other.sources is None:
        # An older version wrote this state, without addresses. A marker file shows that a folder target is shared. A
        # remote target cannot be compared, and is assumed to be.
        return bool(sources) and (has_marker or any(map(is_remote, targets)))
    shares_target = has_marker or bool(resolved(targets, job.folder) & resolved(other.targets, other_folder))
    return shares_target and _share_records(resolved(sources, job.folder), resolved(other.sources, other_folder))


def _have_coexisted(job: Job, own: State, folder: Path, other: State) -> bool:
    """Whether the two already shared a source and a target before the job's latest change, as separate jobs."""
    other_folder = _job_folder(folder, other)
    if other.sources is None:
        return True
    shared_target = resolved(own.targets, job.folder) & resolved(other.targets, other_folder)
    sources = resolved(own.sources or (), job.folder), resolved(other.sources, other_folder)
    return bool(shared_target) and _share_records(*sources)


def _share_records(sources: set[str], others: set[str]) -> bool:
    return any(may_overlap(source, other) for source in sources for other in others)


def _advice(job: Job, folder: Path, other: State) -> str:
    steps = []
    if folder.parent != job.state_folder.parent:
        steps.append(f"stop that job and move {folder} into {job.state_folder.parent}/")
    if folder.name != job.name:
        steps.append(f"write `name: {folder.name}` in this file")
    carry_on = ", and ".join(steps)
    if folder.parent == job.state_folder.parent and other.redis == "private" and not job.state_folder.exists():
        carry_on += f", or stop the job and rename that folder to {job.state_folder}"
    separate = "give it another name" if _is_in_use(folder, other) else "move that folder away or delete it"
    return (
        f"{folder} records that job '{folder.name}' ({other.job_file}) has read this source and written to this "
        f"target, so job '{job.name}' would deliver everything again. To carry on from there, {carry_on}. "
        f"If this is another job, or is to start from the beginning, {separate}"
    )
