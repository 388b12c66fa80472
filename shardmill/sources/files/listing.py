"""A source's files and what rotation has made of them, kept up to date cheaply however many of them are idle.

Each refresh checks the files and folders that changed most recently, and as many of the others, in turn, as 1% of a
core allows. A rotation changes its folder, so it is noticed at once also in a log that has been idle.
"""

import os
import stat
import time
from collections.abc import Callable, Collection, Iterator
from heapq import nlargest
from pathlib import PurePath
from typing import NamedTuple

import msgspec

from shardmill.sources.files.content import Inode, Stamp
from shardmill.sources.files.identity.rotation_names import OLD_FOLDER, Style, parse_rotated, stem, uncompressed
from shardmill.sources.files.selection import PathSelection, is_literal

_RECENT = 64
"""So many files, and so many folders, are checked in every refresh."""
_SHARE_OF_A_CORE = 0.01
_SHORTEST_ROUND_SECONDS = 0.25


class FileEntry(NamedTuple):
    path: str
    stamp: Stamp
    is_selected: bool
    """If not, it is listed only because it may be a generation of a selected log."""
    log: str
    """The printable path of the log that it is named as a generation of; its own, if it is named like none."""
    style: Style = Style.NONE
    is_deleted: bool = False
    """It is no longer at `path`, but the producer has it open."""

    @property
    def is_current(self) -> bool:
        """Whether it is a log's own file, as opposed to an earlier generation."""
        return self.style is Style.NONE and not self.is_deleted

    @property
    def is_archive(self) -> bool:
        """By its name."""
        return self.path != uncompressed(self.path)


class _Folder(msgspec.Struct):
    stamp: Stamp | None = None
    files: dict[str, int] = msgspec.field(default_factory=dict)
    """Inode numbers by name."""
    links: set[str] = msgspec.field(default_factory=set)
    subfolders: set[str] = msgspec.field(default_factory=set)
    is_closed: bool = False
    """This user may not read it."""


def printable(path: str) -> str:
    return path if path.isascii() else os.fsencode(path).decode(errors="replace")


class Listing:
    def __init__(self, selection: PathSelection) -> None:
        self.selection = selection
        self.entries: dict[str, FileEntry] = {}
        self._folders: dict[str, _Folder] = {}
        self._links: dict[str, str] = {}
        """The selected links, by the real path of the file that each leads to."""
        self._changed: set[str] = set()
        self._recent_files: dict[str, None] = {}
        self._recent_folders: dict[str, None] = {}
        self._round: list[str] = []
        self._round_began = self._rest_until = 0.0

    def finds_a_file(self) -> bool:
        """Whether anything is selected. It stops at the first such file."""
        self._folders = {}
        self._find_folders()
        paths = (os.path.join(path, name) for path, folder in self._folders.items() for name in folder.files)
        return any(self.selection.selects(path) and os.path.isfile(path) for path in paths)

    def read_all(self) -> None:
        self.entries, self._folders = {}, {}
        self._walk()
        self._changed.clear()
        files = nlargest(_RECENT, self.entries.values(), key=lambda entry: entry.stamp.modified_ns)
        stamps = {path: folder.stamp.modified_ns if folder.stamp else 0 for path, folder in self._folders.items()}
        self._recent_files = dict.fromkeys(entry.path for entry in reversed(files))
        self._recent_folders = dict.fromkeys(reversed(nlargest(_RECENT, stamps, key=stamps.__getitem__)))

    def refresh(self, suspects: Collection[str] = ()) -> set[str]:
        """Return the paths whose entries have come, gone or changed. `suspects` and their folders are read anew."""
        for path in list(self._recent_files):  # Files first: whatever has changed one of them shows in its folder.
            self._check_file(path)
        for path in suspects:
            self._check_file(path)
        for path in {os.path.dirname(each) for each in suspects}:
            self._read_folder(path)
        for path in list(self._recent_folders):
            if path in self._folders and _stamp_of(path) != self._folders[path].stamp:
                self._read_folder(path)
        self._go_on_with_round()
        changed, self._changed = self._changed, set()
        return changed

    def by_inode(self) -> dict[Inode, FileEntry]:
        """Each file once. Of several names for it, a selected one counts, and if possible one that is no link."""
        found: dict[Inode, FileEntry] = {}
        for entry in self.entries.values():
            other = found.setdefault(entry.stamp.file, entry)
            if other is not entry:
                found[entry.stamp.file] = min(other, entry, key=self._rank_as_name)
        return found

    def closed_folders(self) -> list[str]:
        closed = (_outermost_closed(path) for path, folder in self._folders.items() if folder.is_closed)
        return sorted({each for each in closed if not each.endswith("/lost+found") and not self._is_left_out(each)})

    def search_near(self, paths: Collection[str], inodes: Collection[Inode]) -> Iterator[FileEntry]:
        """Unlisted files near `paths` that have one of the inodes or a similar name, and so may be those files."""
        numbers, stems = {number for _, number in inodes}, set(map(stem, paths))
        near = {os.path.dirname(each) for path in paths for each in (path, os.path.realpath(path))}
        for folder in near | {os.path.dirname(each) for each in near}:
            near |= set(_old_folders(folder, self._folders.get(folder) or _scan(folder)))
        for folder in sorted(near):
            for name, number in (self._folders.get(folder) or _scan(folder)).files.items():
                path, is_alike = os.path.join(folder, name), number in numbers or stem(name) in stems
                if is_alike and path not in self.entries and (stamp := _stamp_of(path, stat.S_ISREG)):
                    yield FileEntry(path, stamp, False, printable(path))

    def include(self, entry: FileEntry) -> None:
        """Keep up with a file that `search_near` found."""
        if entry.path not in self.entries:
            self.entries[entry.path] = entry
            _make_recent(self._recent_files, entry.path)

    def _go_on_with_round(self) -> None:
        """Folders are read anew in each round, because not every file system changes a folder's stamp."""
        now, began = time.monotonic(), time.thread_time()
        if now < self._rest_until or (not self._round and now < self._round_began + _SHORTEST_ROUND_SECONDS):
            return
        if not self._round:
            self._round, self._round_began = [*self._folders, *self.entries], now
        while self._round and time.thread_time() - began < 0.002:
            for path in [self._round.pop() for _ in range(min(50, len(self._round)))]:
                self._read_folder(path) if path in self._folders else self._check_file(path)
        self._rest_until = now + min(10, (time.thread_time() - began) / _SHARE_OF_A_CORE)

    def _walk(self) -> None:
        """List the files of the folders that are newly watched, or in which other names are selected than before."""
        known, selected_before, links_before = self._folders, self.selection.names_in, self._links
        self._find_folders()
        relinked = {os.path.dirname(real) for real in self._links.keys() ^ links_before.keys()}
        for path in known.keys() - self._folders.keys():
            self._list_names(path, known[path].files)
        for path, folder in self._folders.items():
            if path not in known or path in relinked or self.selection.names_in.get(path) != selected_before.get(path):
                self._list_names(path, folder.files)
            if path not in known:
                _make_recent(self._recent_folders, path)

    def _find_folders(self) -> None:
        """Those on the way to selected files, those of the files that links lead to, and those for old logs in both."""
        known, self._folders = self._folders, {}

        def folder_at(path: str) -> _Folder:
            if path not in self._folders:
                self._folders[path] = known.get(path) or _scan(path)
            return self._folders[path]

        self.selection.walk(lambda path: folder_at(path).subfolders)
        selecting = self.selection.names_in
        links = (os.path.join(path, name) for path in selecting for name in sorted(folder_at(path).links))
        self._links = {os.path.realpath(link): link for link in links if self.selection.selects(link)}
        for path in {*selecting, *map(os.path.dirname, self._links)}:
            self._allow_named_files(path, folder_at(path))
            for old in _old_folders(path, folder_at(path)):
                folder_at(old)

    def _read_folder(self, path: str) -> None:
        if (before := self._folders.get(path)) is None:
            return
        folder = self._folders[path] = _scan(path)
        self._allow_named_files(path, folder)
        names = (
            {name for name, _ in folder.files.items() ^ before.files.items()} if folder.files != before.files else set()
        )
        if folder.stamp != before.stamp:
            _make_recent(self._recent_folders, path)
        if folder.is_closed != before.is_closed:
            self._changed.add(path)
        if folder.subfolders != before.subfolders or not names.isdisjoint(folder.links | before.links):
            self._walk()
        self._list_names(path, names)
        for log in {self.entries[each].log for name in names if (each := os.path.join(path, name)) in self.entries}:
            self._check_file(log)  # A new generation means that its log has been truncated or replaced.

    def _allow_named_files(self, path: str, folder: _Folder) -> None:
        """A file that `path` names in full can be read in a folder that this user may enter but not list."""
        names = self.selection.names_in.get(path, ())
        if folder.is_closed and all(map(is_literal, names)) and os.access(path, os.X_OK):
            folder.is_closed = False
            folder.files = {name: stamp.inode for name in names if (stamp := _stamp_of(os.path.join(path, name)))}

    def _list_names(self, folder: str, names: Collection[str]) -> None:
        for name in names:
            path = os.path.join(folder, name)
            self._store(path, self._classify(path) if folder in self._folders else None)

    def _classify(self, path: str) -> FileEntry | None:
        is_selected, (log, style) = self.selection.selects(path), parse_rotated(path)
        if style is not Style.NONE:
            folder, name = os.path.split(log)
            above, folder_name = os.path.split(folder)
            logs = [log, uncompressed(path)]
            if OLD_FOLDER.search(folder_name) and not os.path.exists(log):
                logs.insert(0, os.path.join(above, name))
            logs = [self._links.get(each, each) for each in logs if each in self._links or self.selection.selects(each)]
            log = logs[0] if logs else path
        if not is_selected and log == path:
            return None
        stamp = _stamp_of(path, stat.S_ISREG)
        return stamp and FileEntry(path, stamp, is_selected, printable(log), Style.NONE if log == path else style)

    def _check_file(self, path: str) -> None:
        if entry := self.entries.get(path):
            stamp = _stamp_of(path, stat.S_ISREG)
            if stamp != entry.stamp:
                self._store(path, stamp and entry._replace(stamp=stamp))
                if stamp is None and (folder := self._folders.get(os.path.dirname(path))):
                    folder.files.pop(os.path.basename(path), None)  # It may come back under the same inode number.
                    _make_recent(self._recent_folders, os.path.dirname(path))

    def _store(self, path: str, entry: FileEntry | None) -> None:
        if entry == self.entries.get(path):
            return
        self._changed.add(path)
        if entry:
            self.entries[path] = entry
            _make_recent(self._recent_files, path)
        else:
            del self.entries[path]
            self._recent_files.pop(path, None)

    def _rank_as_name(self, entry: FileEntry) -> tuple[bool, bool, str]:
        return not entry.is_selected, os.path.islink(entry.path), entry.path

    def _is_left_out(self, folder: str) -> bool:
        is_only_for_old_logs = folder not in self.selection.names_in and OLD_FOLDER.search(os.path.basename(folder))
        return bool(is_only_for_old_logs) or self.selection.is_excluded(f"{folder}/")


def _make_recent(recent: dict[str, None], path: str) -> None:
    recent.pop(path, None)
    recent[path] = None
    if len(recent) > _RECENT:
        del recent[next(iter(recent))]


def _old_folders(path: str, folder: _Folder) -> list[str]:
    return [os.path.join(path, name) for name in folder.subfolders if OLD_FOLDER.search(name)]


def _outermost_closed(path: str) -> str:
    return next((str(each) for each in reversed(PurePath(path).parents) if not os.access(each, os.X_OK)), path)


def _scan(path: str) -> _Folder:
    folder = _Folder(_stamp_of(path))
    try:
        with os.scandir(path) as found:
            for each in found:
                if each.is_file(follow_symlinks=False):
                    folder.files[each.name] = each.inode()
                elif os.path.isdir(each):
                    folder.subfolders.add(each.name)
                elif each.is_symlink():
                    folder.files[each.name] = each.inode()
                    folder.links.add(each.name)
        folder.is_closed = not os.access(path, os.X_OK)
    except OSError as error:
        folder.is_closed = isinstance(error, PermissionError)
    return folder


def _stamp_of(path: str, is_wanted: Callable[[int], object] = bool) -> Stamp | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return Stamp.of(status) if is_wanted(status.st_mode) else None
