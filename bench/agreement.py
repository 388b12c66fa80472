"""Reduces an engine's output to a count and a checksum that ignores order, and how engines type their values."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec

_CHUNK_BYTES = 16 << 20
_encode = msgspec.json.Encoder(order="sorted").encode


def count_events(folder: Path) -> int:
    count = 0
    for path in _files(folder):
        if path.suffix == ".parquet":
            import pyarrow.parquet

            count += pyarrow.parquet.read_metadata(path).num_rows
        else:
            with path.open("rb") as file:
                count += sum(data.count(b"\n") for data in iter(partial(file.read, _CHUNK_BYTES), b""))
    return count


def fingerprint(folder: Path, left_out: set[str]) -> tuple[int, int]:
    with ProcessPoolExecutor() as pool:
        parts = list(pool.map(partial(_fingerprint_chunk, left_out), _chunks(folder)))
    return sum(count for count, _ in parts), sum(checksum for _, checksum in parts) % 2**32


def difference(first: Path, second: Path, left_out: set[str]) -> tuple[str, str]:
    """For each of two outputs, an event that it has more often than the other."""
    left, right = (
        Counter(event for chunk in _chunks(folder) for event in _normalised(left_out, chunk))
        for folder in (first, second)
    )
    return min(left - right, default=b"nothing").decode(), min(right - left, default=b"nothing").decode()


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("[!.]*") if path.is_file() and not path.parent.name.startswith(".")]


def _chunks(folder: Path) -> list[tuple[Path, int]]:
    return [(path, start) for path in _files(folder) for start in range(0, path.stat().st_size, _CHUNK_BYTES)]


def _fingerprint_chunk(left_out: set[str], chunk: tuple[Path, int]) -> tuple[int, int]:
    checksums = list(map(crc32, _normalised(left_out, chunk)))
    return len(checksums), sum(checksums)


def _normalised(left_out: set[str], chunk: tuple[Path, int]) -> Iterator[bytes]:
    for event in _events(*chunk):
        for name in left_out:
            event.pop(name, None)
        yield _encode(_plain_fields(event))


def _events(path: Path, start: int) -> Iterator[dict[str, Any]]:
    """Of the lines that begin in this chunk."""
    if path.suffix == ".parquet":
        import pyarrow.parquet

        for batch in pyarrow.parquet.ParquetFile(path).iter_batches() if start == 0 else ():
            yield from batch.to_pylist()
        return
    with path.open("rb") as file:
        if start:
            file.seek(start - 1)
            file.readline()
        data = file.read(max(0, start + _CHUNK_BYTES - file.tell()))
        lines = (data if data[-1:] in b"\n" else data + file.readline()).splitlines()
        yield from map(msgspec.json.Decoder().decode, lines)


def _plain_fields(event: dict[str, Any]) -> dict[str, object]:
    """A null or empty field counts as absent."""
    return {
        name: value if type(value) is str and not value.endswith((".0", "}")) else _plain(value)
        for name, value in event.items()
        if value is not None and value != ""
    }


def _plain(value: Any) -> object:
    """The rules give a number or an object as text, and the peers do not."""
    if type(value) is dict:
        return _plain_fields(value)
    text = value if type(value) is str else _encode(value).decode()
    if text.startswith('{"'):
        return _plain_fields(msgspec.json.decode(text))
    return text.removesuffix(".0")
