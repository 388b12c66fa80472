"""Which workers are there. Producers size their share of the queue by it."""

from shardmill.ledger.connection import Client, run_script, server_time
from shardmill.ledger.keys import WORKERS, Keys

ANNOUNCE_SECONDS = 3
_KEYS = Keys("", "")


def announce(client: Client, worker: str, processes: int, *, present: bool = True) -> None:
    milliseconds = 3 * ANNOUNCE_SECONDS * 1000 if present else -1
    run_script(client, "announce", _KEYS, {"worker": f"{processes} {worker}", "milliseconds": milliseconds})


def present_workers(client: Client) -> dict[str, int]:
    """The number of processes of each."""
    entries = client.zrangebyscore(WORKERS, server_time(client) * 1000, "+inf")
    return {name: int(processes) for processes, _, name in (entry.decode().partition(" ") for entry in entries)}
