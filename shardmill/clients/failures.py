"""A store's failure as users see it: its kind first, and no secret."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

from shardmill.core.variables import hide_passwords
from shardmill.errors import MissingDependency, Unavailable

Kind = Literal["Unauthorized", "Missing store", "Unreachable", "Unavailable", "Throttled", "Misconfigured"]
_QUOTED_CHARACTERS = 400


def outage(kind: Kind, store: str, cause: object, secrets: Iterable[str] = ()) -> Unavailable:
    return Unavailable(f"{kind}: {store}: {without_secrets(cause, secrets)}")


def without_secrets(cause: object, secrets: Iterable[str]) -> str:
    text = str(cause)
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "***")
    return hide_passwords(" ".join(text.split()))[:_QUOTED_CHARACTERS]


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Goes around the import of a driver: `with needs_extra("postgres"): import psycopg`."""
    try:
        yield
    except ImportError as error:
        driver = (error.name or "the driver").partition(".")[0]
        raise MissingDependency(f"{driver} is not installed; run pip install 'shardmill[{extra}]'") from None
