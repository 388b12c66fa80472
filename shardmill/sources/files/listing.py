"""Lists a source's files, and what rotation has made of them."""

import glob
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from itertools import takewhile
from pathlib import PurePath
from typing import NamedTuple

from shardmill.job.variables import expand
from shardmill.sources.files.content import Stamp
from shardmill.sources.files.rotation_names import OLD_FOLDER, generation_number, unrotated
from shardmill.sources.protocol import Reading


class Entry(NamedTuple):
    path: str
    stamp: Stamp
    wanted: bool
    """Whether the source's `path` selects it. If not, it is listed for what it used to be."""
    log: str = ""
    """The path of the log that it is named as a generation of; its own, if it is the current one."""


def printable(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")


class Listing:
    def __init__(self, patterns: Sequence[str], exclude: Sequence[str], reading: Reading) -> None:
        self._patterns = [os.path.expanduser(expand(pattern)) for pattern in patterns]
        self._exclude = exclude
        self._root = str(reading.job_folder)
        self._marker = reading.target_marker
        self._own_files = {str(path) for path in reading.own_files}

    def selected(self) -> Iterator[Entry]:
        target_around = cache(self._target_around)
        for pattern in map(self._as_glob, self._patterns):
            fixed = self._absolute(os.path.join("", *takewhile(_is_literal, PurePath(pattern).parts)))
            for path in map(self._absolute, glob.iglob(pattern, root_dir=self._root, recursive=True)):
                target = target_around(os.path.dirname(path))
                # A source may lie in its own target folder, and then only the parts there are output.
                is_output = target and (not f"{fixed}/".startswith(f"{target}/") or _is_named_like_a_part(path))
                skipped = is_output or path in self._own_files or self.is_excluded(path)
                if not skipped and (entry := _entry(path, wanted=True)):
                    yield entry

    def pipes(self) -> list[str]:
        """Paths that name something other than a file or folder. A glob passes over those."""
        named = filter(os.path.exists, map(self._absolute, self._patterns))
        return [path for path in named if not (os.path.isfile(path) or os.path.isdir(path))]

    def closed_folders(self) -> list[str]:
        """Folders that the source's path leads into and that this user may not look into, which a glob passes over."""
        closed = []
        for pattern in map(self._as_glob, self._patterns):
            for step in (PurePath(pattern), *PurePath(pattern).parents):
                needed = os.X_OK if _is_literal(step.name) else os.X_OK | os.R_OK
                within = step if step.name == "**" else step.parent
                for folder in map(self._absolute, glob.iglob(f"{within}/", root_dir=self._root, recursive=True)):
                    unwanted = folder.endswith("/lost+found") or self.is_excluded(f"{folder}/")
                    if not unwanted and not os.access(folder, needed):
                        closed.append(folder)
        return sorted(set(closed))

    def entries(self, known_logs: Iterable[str]) -> list[Entry]:
        """Each selected file once, with the rotated forms of these and of `known_logs`; a log's oldest file first."""
        selected = {entry.path: entry for entry in self.selected()}
        logs = {path: path for path in (*known_logs, *selected)}
        logs |= {os.path.realpath(path): path for path in selected if os.path.islink(path)}
        by_file: dict[tuple[int, int], Entry] = {}
        for entry in selected.values():
            if entry.stamp.file not in by_file or os.path.islink(by_file[entry.stamp.file].path):
                by_file[entry.stamp.file] = entry._replace(log=_log_of(entry.path, logs) or unrotated(entry.path))
        for sibling in _neighbours(logs):
            log = sibling.path not in selected and sibling.path not in logs and _log_of(sibling.path, logs)
            if log and (stray := _entry(sibling.path, wanted=False)):
                by_file.setdefault(stray.stamp.file, stray._replace(log=log))
        return sorted(by_file.values(), key=_by_age)

    def is_excluded(self, path: str) -> bool:
        return any(
            fnmatchcase(os.path.basename(path), pattern) or fnmatchcase(path, os.path.join("*", pattern))
            for pattern in self._exclude
        )

    def _as_glob(self, pattern: str) -> str:
        literal = self._absolute(pattern)
        if os.path.isdir(literal):
            return os.path.join(glob.escape(pattern), "**")
        return glob.escape(pattern) if os.path.exists(literal) else pattern

    def _absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._root, path))

    def _target_around(self, folder: str) -> str | None:
        candidates = (folder, *map(str, PurePath(folder).parents)) if self._marker else ()
        return next((each for each in candidates if os.path.exists(os.path.join(each, self._marker))), None)


def find_renamed(last_paths: dict[tuple[int, int], str]) -> Iterator[Entry]:
    """Look for files by device and inode near where they were last seen."""
    inodes = {inode for _, inode in last_paths}
    for sibling in _neighbours({*last_paths.values(), *map(os.path.realpath, last_paths.values())}):
        if sibling.inode() in inodes and (entry := _entry(sibling.path, wanted=False)):
            yield entry


def _log_of(path: str, logs: dict[str, str]) -> str | None:
    plain = unrotated(path)
    if plain in logs or plain == path:
        return logs.get(plain)
    folder, name = os.path.split(plain)
    above, subfolder = os.path.split(folder)
    return logs.get(os.path.join(above, name)) if OLD_FOLDER.search(subfolder) else None


def _by_age(entry: Entry) -> tuple[str, bool, int, int]:
    return entry.log, entry.path == entry.log, entry.stamp.modified_ns, -generation_number(entry.path)


def _is_literal(part: str) -> bool:
    return not any(character in part for character in "*?[")


def _is_named_like_a_part(path: str) -> bool:
    sequence, _, rest = os.path.basename(path).partition("-")
    return len(sequence) == 10 and sequence.isdigit() and rest[12:13] == "-"


def _neighbours(paths: Iterable[str]) -> Iterator[os.DirEntry[str]]:
    for folder in sorted({os.path.dirname(path) for path in paths}):
        for found in _scan(folder):
            if not found.is_dir():
                yield found
            elif OLD_FOLDER.search(found.name):
                yield from _scan(found.path)


def _scan(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _entry(path: str, *, wanted: bool) -> Entry | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return Entry(path, Stamp.of(status), wanted) if stat.S_ISREG(status.st_mode) else None
