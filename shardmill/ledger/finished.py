"""A compact list of the shards that have been read to their end, for sources that have millions of them.

Every producer keeps the shard table in memory, so the table cannot hold them. Here each has a short entry, whose format
is its source's own. The entries are sorted by the shard's name and compressed in pages. A source that lists its shards
in that order therefore reads each page once.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from shardmill.batch import pack, unpack
from shardmill.ledger.keys import Keys
from shardmill.ledger.server.connection import Client, run_script

_PAGE_ENTRIES = 256
"""A page is split into pages of this size when it has grown to twice as many."""
_PAGES_PER_WRITE = 64


class _Page(msgspec.Struct):
    key: str
    """No name on the page sorts before this."""
    entries: dict[str, msgspec.Raw]
    next_key: str | None


class FinishedShards:
    def __init__(self, client: Client, keys: Keys) -> None:
        self._client, self._keys = client, keys

    def look_up(self, names: Iterable[str]) -> dict[str, msgspec.Raw]:
        by_page = self._by_page(names, {})
        return {name: page.entries[name] for page, its_names in by_page for name in page.entries.keys() & its_names}

    def between(self, after: str, through: str | None) -> Iterator[tuple[str, msgspec.Raw]]:
        """Yield the entries whose names sort after `after`, up to and including `through` if that is given."""
        key: str | None = after
        while key is not None and (through is None or key <= through):
            page = self._page_of(key)
            for name, entry in page.entries.items():
                if after < name and (through is None or name <= through):
                    yield name, entry
            key = page.next_key

    def rewrite(self, removed: Iterable[str], added: Mapping[str, msgspec.Raw]) -> tuple[dict[str, bytes], set[str]]:
        """Return the pages to store after these changes, and the names of `added` that are on them.

        Names that lie far apart are on different pages, so only some may be added, to keep the write small. A page
        that is to be deleted is empty.
        """
        pages: dict[str, _Page] = {}
        for page, names in self._by_page(removed, pages):
            for name in names:
                page.entries.pop(name, None)
        taken, most = set[str](), len(pages) + _PAGES_PER_WRITE
        for page, names in self._by_page(added, pages):
            page.entries.update({name: added[name] for name in names})
            taken.update(names)
            if len(pages) > most:
                break
        return {key: packed for page in pages.values() for key, packed in _split(page)}, taken

    def _by_page(self, names: Iterable[str], pages: dict[str, _Page]) -> Iterator[tuple[_Page, list[str]]]:
        """Yield each page with its names, in order. `pages` collects the pages, and those already in it are reused."""
        in_order, start = sorted(names), 0
        while start < len(in_order):
            page = self._page_of(in_order[start])
            end = len(in_order) if page.next_key is None else bisect_left(in_order, page.next_key, start + 1)
            yield pages.setdefault(page.key, page), in_order[start:end]
            start = end

    def _page_of(self, name: str) -> _Page:
        key, packed, next_key = run_script(self._client, "read_finished", self._keys, {"name": name})
        entries = unpack(packed, dict[str, msgspec.Raw]) if packed else {}
        return _Page(key.decode(), entries, next_key and next_key.decode())


def _split(page: _Page) -> Iterator[tuple[str, bytes]]:
    entries = sorted(page.entries.items())
    step = _PAGE_ENTRIES if len(entries) >= 2 * _PAGE_ENTRIES else 2 * _PAGE_ENTRIES
    yield page.key, pack(dict(entries[:step])) if entries else b""
    for start in range(step, len(entries), step):
        yield entries[start][0], pack(dict(entries[start : start + step]))
