"""Small functions on text and maps that SPL does not have."""

import csv
import math
import operator
from functools import lru_cache

import xxhash

from shardmill.rules.spl.functions.containers import combinations

__all__ = [
    "checksum_bytes",
    "checksum_term",
    "combined_positions",
    "cosine_similarity",
    "csv_cells",
    "geohash",
    "hamming_distance",
]

_MAX_COMBINATIONS = 10_000
_CHECKSUM_PRIME = 0x9E3779B185EBCA87
_GEOHASH_DIGITS = "0123456789bcdefghjkmnpqrstuvwxyz"
_BITS_PER_AXIS = 30


def checksum_term(text: str) -> int:
    return int.from_bytes(xxhash.xxh64_digest(text.encode()), signed=True)


def checksum_bytes(sum_of_terms: int) -> bytes:
    return (sum_of_terms * _CHECKSUM_PRIME % 2**64).to_bytes(8, "little")


@lru_cache(64)
def combined_positions(length: int, size: int) -> list[list[int]]:
    """Return the positions of the elements in each result of `combinations`."""
    if size >= 0 and math.comb(length, size) > _MAX_COMBINATIONS:
        raise ValueError(f"there are more than {_MAX_COMBINATIONS} combinations")
    return list(map(list, combinations(tuple(range(1, length + 1)), size)))


def cosine_similarity(one: dict[object, float | None], other: dict[object, float | None]) -> float | None:
    """Take two maps as sparse vectors."""
    if None in (*one.values(), *other.values()):
        return None
    product = sum((value or 0) * (other.get(key) or 0) for key, value in one.items())
    lengths = math.hypot(*filter(None, one.values())) * math.hypot(*filter(None, other.values()))
    return product / lengths if lengths else math.nan


def csv_cells(line: str, delimiter: str, quote: str) -> list[str] | None:
    if len(delimiter) != 1 or len(quote) != 1:
        raise ValueError("the delimiter and the quote must be one character each")
    try:
        return next(csv.reader([line], delimiter=delimiter, quotechar=quote))
    except csv.Error:
        return None


@lru_cache(32_768)
def geohash(place: str | float, longitude: float | None = None) -> str | None:
    """Encode `latitude,longitude`, or those two numbers, in 12 characters."""
    try:
        north, east = map(float, str(place).split(",") if longitude is None else (place, longitude))
    except ValueError:
        return None
    if not (abs(north) <= 90 and abs(east) <= 180):
        return None
    cells = 1 << _BITS_PER_AXIS
    column, row = (min(int(share * cells), cells - 1) for share in ((east + 180) / 360, (north + 90) / 180))
    # Reading binary digits in base 4 leaves a free bit between them, for those of the other axis.
    code = int(f"{column:b}", 4) << 1 | int(f"{row:b}", 4)
    return "".join([_GEOHASH_DIGITS[code >> shift & 31] for shift in range(2 * _BITS_PER_AXIS - 5, -1, -5)])


def hamming_distance(one: str, other: str) -> int:
    if len(one) != len(other):
        raise ValueError("hamming_distance takes two texts of the same length")
    return int(sum(map(operator.ne, one, other)))
