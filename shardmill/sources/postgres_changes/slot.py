"""The replication slot: its state, whether it still has all that the job needs, and dropping it."""

import time
from typing import NamedTuple

from shardmill.clients.postgres import Connection
from shardmill.errors import Unavailable
from shardmill.sources.postgres_changes.catalog import one
from shardmill.sources.postgres_changes.session import transaction

_STATE = """
SELECT (confirmed_flush_lsn - '0/0')::bigint, coalesce(pg_current_wal_lsn() - restart_lsn, 0)::bigint,
    (pg_current_wal_flush_lsn() - '0/0')::bigint, wal_status = 'lost', database = current_database()
FROM pg_replication_slots WHERE slot_name = %s"""
_RELEASE_SECONDS = 10


class SlotState(NamedTuple):
    confirmed: int | None = None
    """None while the slot is being made."""
    retained_bytes: int = 0
    end_of_log: int = 0
    is_invalid: bool = False
    is_in_this_database: bool = True


def lsn_text(lsn: int) -> str:
    return f"{lsn >> 32:X}/{lsn & 0xFFFFFFFF:X}"


def parse_lsn(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


def read_state(connection: Connection, slot: str) -> SlotState | None:
    return SlotState(*row) if (row := one(connection, _STATE, slot)) else None


def why_unusable(slot: str, state: SlotState | None, lsn: int) -> str:
    """Return '' if the slot still has every change from `lsn` on."""
    if state is None:
        return f"the replication slot {slot} is gone: it was dropped, or 'url' now leads to another server"
    if not state.is_in_this_database:
        return f"the replication slot {slot} belongs to another database than 'url' now names"
    if state.is_invalid:
        return f"the server has invalidated the replication slot {slot}, as it does beyond max_slot_wal_keep_size"
    if (state.confirmed or 0) > lsn:
        return (
            f"the replication slot {slot} has been advanced to {lsn_text(state.confirmed or 0)}, past the job's "
            f"position {lsn_text(lsn)}: something else has read it, or the job's state is from an older backup"
        )
    if state.end_of_log < lsn:
        return f"the server's log ends before the position of the replication slot {slot}: it has been restored"
    return ""


def end_of_commits(url: str) -> int:
    """Return a position that all commits so far lie before, and that the stream is sure to reach.

    Only flushed log is sent. With `synchronous_commit = off`, a commit is flushed within three `wal_writer_delay`s.
    """
    query = (
        "SELECT (pg_current_wal_flush_lsn() - '0/0')::bigint, (pg_current_wal_insert_lsn() - '0/0')::bigint,"
        " setting::int FROM pg_settings WHERE name = 'wal_writer_delay'"
    )
    with transaction(url) as connection:
        flushed, inserted, delay = one(connection, query)
        deadline = time.monotonic() + min(3, 3 * delay / 1000)
        while flushed < inserted and time.monotonic() < deadline:
            time.sleep(0.01)
            flushed = one(connection, query)[0]
    return int(flushed)


def unused_slots(connection: Connection, prefix: str) -> list[str]:
    query = (
        "SELECT slot_name FROM pg_replication_slots"
        " WHERE slot_name ~ (%s || '[0-9a-f]{8}$') AND database = current_database() AND NOT active"
    )
    return [name for (name,) in connection.execute(query, [f"^{prefix}"])]


def drop(connection: Connection, slot: str) -> None:
    """The job is not running, so a session that still holds the slot is left from a producer that was killed."""
    query = (
        "SELECT CASE WHEN active THEN pg_terminate_backend(active_pid)::text"
        " ELSE pg_drop_replication_slot(slot_name)::text END FROM pg_replication_slots WHERE slot_name = %s"
    )
    deadline = time.monotonic() + _RELEASE_SECONDS
    while one(connection, query, slot):
        if time.monotonic() > deadline:
            raise Unavailable(f"another session keeps using the replication slot {slot}")
        time.sleep(0.02)
