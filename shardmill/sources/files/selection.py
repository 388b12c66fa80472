"""Which folders and files a source's `path` and `exclude` select."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import PurePath

from shardmill.core.variables import expand
from shardmill.sources.protocol import Reading

Subfolders = Callable[[str], Collection[str]]
"""The names of the folders in a folder."""


class PathSelection:
    def __init__(self, patterns: Sequence[str], exclude: Sequence[str], reading: Reading) -> None:
        self._patterns = [os.path.expanduser(expand(pattern)) for pattern in patterns]
        self._exclude = exclude
        self._root = str(reading.job_folder)
        self._marker = reading.target_marker
        self._own_files = {str(path) for path in reading.own_files}
        self.names_in: dict[str, list[str]] = {}
        """For each folder in which files are selected, the globs for their names. `walk` finds them."""
        self._top_folders: dict[str, str] = {}
        """By pattern, the deepest folder that it names without a wildcard and that has been seen to exist."""

    def walk(self, subfolders: Subfolders) -> None:
        self.names_in = defaultdict(list)
        for pattern in map(self._as_glob, self._patterns):
            *parts, name = PurePath(pattern).parts
            if name == "**":
                parts, name = [*parts, name], "*"
            fixed = list(takewhile(is_literal, parts))
            folders = [self._absolute(os.path.join("", *fixed))]
            for part in parts[len(fixed) :]:
                folders = self._descend(folders, part, subfolders)
            for folder in folders:
                self.names_in[folder].append(name)
        self.names_in = dict(self.names_in)

    def selects(self, path: str) -> bool:
        """By its name alone; the file need not exist."""
        folder, name = os.path.split(path)
        if not any(_matches(name, pattern) for pattern in self.names_in.get(folder, ())):
            return False
        return not (path in self._own_files or self.is_excluded(path) or self._is_output(path))

    def is_excluded(self, path: str) -> bool:
        return any(
            fnmatchcase(os.path.basename(path), pattern) or fnmatchcase(path, os.path.join("*", pattern))
            for pattern in self._exclude
        )

    def vanished_folders(self) -> list[str]:
        """Return the patterns' top folders if an earlier call saw them and all are gone now."""
        for pattern in self._patterns:
            fixed = self._absolute(os.path.join("", *takewhile(is_literal, PurePath(pattern).parts)))
            if top := next(filter(os.path.isdir, (fixed, os.path.dirname(fixed))), None):
                self._top_folders[pattern] = max(top, self._top_folders.get(pattern, ""), key=len)
        folders = sorted(set(self._top_folders.values()))
        return [] if any(map(os.path.isdir, folders)) else folders

    def pipes(self) -> list[str]:
        """Paths that name something other than a file or folder. A glob passes over those."""
        named = filter(os.path.exists, map(self._absolute, self._patterns))
        return [path for path in named if not (os.path.isfile(path) or os.path.isdir(path))]

    def _descend(self, folders: list[str], part: str, subfolders: Subfolders) -> list[str]:
        def inside(folder: str, pattern: str) -> list[str]:
            names = (
                [pattern] if is_literal(pattern) else [each for each in subfolders(folder) if _matches(each, pattern)]
            )
            paths = (os.path.normpath(os.path.join(folder, name)) for name in sorted(names))
            return [path for path in paths if not self._is_target(path)]

        if part != "**":
            return [path for folder in folders for path in inside(folder, part)]
        found, seen = list(folders), set(map(os.path.realpath, folders))
        for folder in found:  # It grows meanwhile. A link may lead back to a folder that is in it already.
            for path in inside(folder, "*"):
                if not os.path.islink(path) or os.path.realpath(path) not in seen:
                    seen.add(os.path.realpath(path) if os.path.islink(path) else path)
                    found.append(path)
        return found

    def _is_target(self, folder: str) -> bool:
        return bool(self._marker) and os.path.exists(os.path.join(folder, self._marker))

    def _is_output(self, path: str) -> bool:
        """The walk enters no target folder, but a source may begin in one. Then only the parts there are output."""
        return bool(_PART_NAME.match(os.path.basename(path))) and any(
            self._is_target(str(folder)) for folder in PurePath(path).parents
        )

    def _as_glob(self, pattern: str) -> str:
        literal = self._absolute(pattern)
        if os.path.isdir(literal):
            return os.path.join(pattern if is_literal(pattern) else glob.escape(pattern), "**")
        return glob.escape(pattern) if os.path.exists(literal) else pattern

    def _absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._root, path))


_PART_NAME = re.compile(r"\d{10}-.{12}-")


def is_literal(part: str) -> bool:
    return not any(character in part for character in "*?[")


def _matches(name: str, pattern: str) -> bool:
    """As in a shell, a hidden name is matched only by a pattern that begins with a dot."""
    return fnmatchcase(name, pattern) and (pattern.startswith(".") or not name.startswith("."))
