"""Target folders, which every worker must see at the same path as the producer."""

import os
from pathlib import Path

from shardmill.core.durable import make_folder, sync_folder
from shardmill.core.variables import resolve_path
from shardmill.errors import MissingDependency, Unavailable
from sinks.protocol import Placement


def check_folder(path: str, placement: Placement) -> Path:
    """Return the folder, or raise `Unavailable` if it can be neither written to nor created."""
    folder = resolve_path(path, placement.job_folder)
    nearest = _nearest_folder(folder)
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise Unavailable(f"this user may not write to {nearest}")
    return folder


def _nearest_folder(folder: Path) -> Path:
    """Return the folder or its nearest parent that exists, or raise `Unavailable` if that is not a folder."""
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not os.path.isdir(nearest):
        raise Unavailable(f"{nearest} is not a folder")
    return nearest


def prepare_folder(path: str, placement: Placement) -> Path:
    """Create the folder, and in it the marker file by which workers recognise it."""
    folder = resolve_path(path, placement.job_folder)
    if not (folder / placement.marker).exists():
        make_folder(folder)
        (folder / placement.marker).touch()
        sync_folder(folder)
    return folder


def shared_folder(path: str, placement: Placement) -> Path:
    """Return the folder. Raise `MissingDependency` if it lacks the marker, as when a shared disk is not mounted."""
    folder = resolve_path(path, placement.job_folder)
    if not (folder / placement.marker).exists():
        _nearest_folder(folder)  # A file in the folder's place is the target's fault, not this worker's.
        raise MissingDependency(
            f"{folder} is not the folder that the producer sees, or the producer could not create it"
        )
    return folder
