"""The list of running workers. Producers use it to decide how many batches to keep queued."""

from shardmill.ledger.keys import FORMAT, PROBE, SERVED_FORMATS, WORKERS, Keys, for_format
from shardmill.ledger.server.connection import Client, run_script

ANNOUNCE_SECONDS = 3
PRESENCE_MILLISECONDS = 3 * ANNOUNCE_SECONDS * 1000
"""How long an announcement is valid. One that expires later than this was made before the clock was stepped back."""
_KEYS = Keys("", "")


def announce(client: Client, worker: str, processes: int, *, present: bool = True) -> None:
    times = {"milliseconds": PRESENCE_MILLISECONDS if present else -1, "longest": PRESENCE_MILLISECONDS}
    lists = [for_format(WORKERS, format) for format in SERVED_FORMATS]
    run_script(client, "announce", _KEYS, {"worker": f"{processes} {worker}", "lists": lists, **times})


def present_workers(client: Client, format: int = FORMAT) -> dict[str, int]:
    """Return the number of processes of each running worker that serves a format, by its name."""
    key = for_format(WORKERS, format)
    (seconds, microseconds), scored = client.pipeline().time().zrange(key, 0, -1, withscores=True).execute()
    now = seconds * 1000 + microseconds // 1000
    entries = (entry for entry, expires in scored if now <= expires <= now + PRESENCE_MILLISECONDS)
    return {name: int(processes) for processes, _, name in (entry.decode().partition(" ") for entry in entries)}


def check_writable(client: Client) -> None:
    """Raise if Redis is full or a replica. It then still answers, but no process can show that it is alive."""
    client.set(PROBE, "", px=1)
