"""What the invented logs share."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from random import Random
from typing import TypeVar

_T = TypeVar("_T")

START = datetime(2026, 2, 27, 6, tzinfo=UTC)
EVENTS_PER_SECOND = 80
ISO = "%Y-%m-%dT%H:%M:%S"
SURNAMES = ["okafor", "lindqvist", "moreau", "tanaka", "novak", "silva", "byrne", "kaya", "rossi", "mehta"]
DOMAINS = ["example.com", "post.example.org", "inbox.example.net"]
NETWORKS = ["192.0.2", "198.51.100", "203.0.113", *(f"100.{64 + n % 60}.{n * 37 % 256}" for n in range(200))]


@lru_cache(maxsize=4)
def clock(second: int, layout: str) -> str:
    return (START + timedelta(seconds=second)).strftime(layout)


def pick(chance: Random, options: Sequence[_T]) -> _T:
    """Cheaper than Random.choice."""
    return options[int(chance.random() * len(options))]


def client(chance: Random) -> str:
    """One of about 50,000 addresses."""
    return f"{pick(chance, NETWORKS)}.{chance.getrandbits(8)}"


def email(chance: Random) -> str:
    return f"{pick(chance, SURNAMES)}{chance.getrandbits(13)}@{pick(chance, DOMAINS)}"
