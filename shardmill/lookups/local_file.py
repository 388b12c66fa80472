"""A file on the producer's machine, or a folder of text files."""

import stat
import time
from pathlib import Path
from typing import NamedTuple

from shardmill.core.variables import resolve_path
from shardmill.lookups.content import MAX_RESOURCE_BYTES, check_size, prepare
from shardmill.rules.runtime.resource_requests import FileRequest

SETTLING_SECONDS = 0.8
"""How long a changed file must stay unchanged before it is read, so that a half-written file is not read."""


class _Stamp(NamedTuple):
    inode: int
    size: int
    modified: int
    changed: int


class LocalFile:
    def __init__(self, request: FileRequest, job_folder: Path) -> None:
        self._request, self._job_folder = request, job_folder
        self.name = request.path
        self._loaded: object = None
        self._seen: tuple[object, float] = (None, 0)

    def load(self) -> bytes | None:
        path = resolve_path(self._request.path, self._job_folder)
        stamp = self._stamps(path)
        if stamp != self._seen[0]:
            self._seen = (stamp, time.monotonic())
        is_first = self._loaded is None
        if stamp == self._loaded or not (is_first or time.monotonic() - self._seen[1] >= SETTLING_SECONDS):
            return None
        contents = []
        for each in stamp:
            with each.open("rb") as file:
                contents.append(file.read(MAX_RESOURCE_BYTES + 1))
        if not is_first and self._stamps(path) != stamp:
            return None
        data = b"\n".join(prepare(each, self._request.content) for each in contents)
        self._loaded = stamp
        return data

    def _stamps(self, path: Path) -> dict[Path, _Stamp]:
        """Return the files to read, in their order, each with what tells whether it has changed."""
        files = [path]
        if self._request.content.format == "text" and path.is_dir():
            files = sorted(each for each in path.iterdir() if each.is_file() and not each.name.startswith("."))
            if not files:
                raise ValueError("the folder has no files")
        stamps = {each: _stamp(each) for each in files}
        check_size(sum(stamp.size for stamp in stamps.values()))
        return stamps


def _stamp(path: Path) -> _Stamp:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("it is not a regular file")
    return _Stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
