"""The state folder's record of which ledger the job uses.

Without it, a run against another Redis would find no ledger there, and deliver everything again.
"""

import os
import socket
from hashlib import blake2b
from pathlib import Path
from typing import Literal

import msgspec

from shardmill.core.durable import make_folder, write_file
from shardmill.errors import ShardmillError

FORMAT = 1


class State(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    host: str
    """Identifies this state folder in the ledger. It is stored, because a container's host name changes."""
    ledger: str
    redis: Literal["private", "shared"]
    job_file: str = ""
    job_folder: str = ""
    """Set only if the state folder is not beside the job file."""
    name: str = ""
    created: float = 0
    sources: list[str] | None = None
    """The addresses of the sources and targets in the last run. They identify the job after it is renamed or moved."""
    targets: list[str] = []


def read_state(folder: Path) -> State | None:
    path = folder / "state.json"
    try:
        fields = msgspec.json.decode(path.read_bytes(), type=dict)
        if fields.get("format", 0) > FORMAT:
            raise ShardmillError(f"{path} has format {fields['format']}; upgrade shardmill to use it")
        return msgspec.convert(fields, State)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise ShardmillError(f"{path} is damaged: {error}") from None


def write_state(folder: Path, state: State) -> None:
    make_state_folder(folder)
    write_file(folder / "state.json", [msgspec.json.format(msgspec.json.encode(state)), b"\n"])


def make_state_folder(folder: Path) -> None:
    """Create the state folder. It holds events, so only its owner may read it, and git ignores it."""
    make_ignored_folder(folder)
    if folder.stat().st_uid != os.geteuid():
        raise ShardmillError(f"{folder} belongs to another user; run as that user, so that its files keep one owner")


def make_ignored_folder(folder: Path) -> None:
    """Create a folder that only its owner may read, and that git ignores."""
    make_folder(folder, 0o700)
    if not (ignore := folder / ".gitignore").exists():
        ignore.write_text("*\n")


def new_host_id(folder: Path) -> str:
    return blake2b(socket.gethostname().encode() + bytes(folder), digest_size=6).hexdigest()


def target_marker(host: str) -> str:
    return f".shardmill-{host}"
