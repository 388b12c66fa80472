"""Swaps some of a store's events for others in one transaction of the manifest."""

import fcntl
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from shardmill.core.provenance import Origin, Provenance, Selection, Window
from shardmill.logstore.compaction import open_lock
from shardmill.logstore.manifest import create_store, is_store, open_manifest
from shardmill.logstore.pending import PendingParts
from shardmill.logstore.removing import Removing, removal_from, written_by


class StoreReplacer:
    """See `sinks.protocol.Replacer`."""

    def __init__(self, folder: Path, writer: str) -> None:
        self._folder, self._writer = folder, writer

    def origins(self, window: Window) -> Iterator[Origin]:
        if is_store(self._folder):
            with open_manifest(self._folder) as manifest:
                for written in written_by(manifest, self._writer, window):
                    yield from (each.origin for each in written.provenance if any(each.within(window)))

    def begin(self, id: str) -> None:
        if not is_store(self._folder):
            create_store(self._folder)
        with open_manifest(self._folder) as manifest, manifest.transaction():
            PendingParts(manifest, id).begin()

    def is_pending(self, id: str) -> bool:
        with open_manifest(self._folder) as manifest:
            return PendingParts(manifest, id).has_begun()

    def swap(self, id: str, old: Selection) -> int:
        def is_old(events: Provenance) -> list[bool]:
            return events.within(old.window) if old.includes(events.origin) else []

        with open_manifest(self._folder) as manifest, open_lock(manifest) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            pending, removed = PendingParts(manifest, id), 0
            while pending.has_begun():  # A second round is needed only if retention has taken a part meanwhile.
                written = written_by(manifest, self._writer, old.window)
                removals = list(filter(None, (removal_from(each, is_old) for each in written)))
                with closing(Removing(manifest, removals, mergeable=False)) as removing:
                    removing.stage()
                    with manifest.transaction():
                        if removing.apply():
                            manifest.append_parts(pending.staged())
                            pending.forget()
                removed = sum(each.rows for each in removals)
            manifest.update_links()
            pending.delete_files()
        return removed

    def discard(self, id: str) -> None:
        if is_store(self._folder):
            with open_manifest(self._folder) as manifest:
                pending = PendingParts(manifest, id)
                with manifest.transaction():
                    pending.forget()
                pending.delete_files()
