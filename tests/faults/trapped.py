"""The `shardmill` command, made to freeze at a step of the harness's choosing so that a fault can strike there."""

import os
import signal
from contextlib import suppress
from functools import wraps
from pathlib import Path

from producer import parking
from producer.dispatcher import Dispatcher
from producer.planning import references
from shardmill.cli.main import main
from shardmill.clients.redis_stream import Stream
from shardmill.core.dead_letters import DeadLetterStore
from shardmill.ledger.attempt import Attempt
from shardmill.ledger.lane import Lane
from shardmill.logstore.manifest import Manifest
from shardmill.sources import message_log
from sinks import redis_stream
from workers.delivery import Drafts
from workers.input import delegated

TRAPPED_CALLS = {
    "plan": (Lane, "open"),
    "send": (Dispatcher, "_send"),
    "claim": (Attempt, "claim"),
    "stage": (Drafts, "add"),
    "agree": (Attempt, "agree"),
    "rename": (Path, "rename"),
    "commit": (Attempt, "commit"),
    "store letters": (DeadLetterStore, "store"),
}
STEPS = [f"{when} {name}" for name in TRAPPED_CALLS for when in ("before", "after")]
"""The steps that every job passes. Some also pass "park", and "append", which writes part of a batch to a stream.
A rollup passes "revise", which swaps a window's rows in a logstore.
"""

REFERENCE_PAUSE_SECONDS = 0.3
"""For how long a producer avoids references after a worker has failed to read one."""
LOW_THRESHOLDS = [
    (references, "BATCH_BYTES", 0),  # A followed source always counts as busy.
    (references, "_FIRST_PAUSE_SECONDS", REFERENCE_PAUSE_SECONDS),
    (references, "_LONGEST_PAUSE_SECONDS", REFERENCE_PAUSE_SECONDS),
    (message_log, "_SMALLEST_REFERRED_BYTES", 256),
    (delegated, "_PART_BYTES", 1024),
    (delegated, "MOST_BYTES", 8192),  # A worker reads one archive and part of the next, and hands the rest back.
    (parking, "_HELD_BEFORE_PARKING", 2),
    (parking, "_NEVER_PARKED", 1),
    (redis_stream, "_CALL_BYTES", 2048),
]
"""With these, a few hundred lines take the code paths that are meant for large inputs."""


def pass_step(step):
    traps = Path(os.environ["TRAPS"])
    with suppress(FileNotFoundError):
        os.rename(traps / step, traps / f"sprung-{os.getpid()}")
        os.kill(os.getpid(), signal.SIGSTOP)


def trap(name, call, applies=lambda *arguments: True):
    @wraps(call)
    def trapped(*arguments, **options):
        if not applies(*arguments):
            return call(*arguments, **options)
        pass_step(f"before {name}")
        result = call(*arguments, **options)
        pass_step(f"after {name}")
        return result

    return trapped


def note_path(name):
    Path(os.environ["TRAPS"], "taken", name).touch()


def note_paths():
    """Leave a file for each code path that is taken, so that the harness can tell that it tests what it means to."""
    claim, agree, park = Attempt.claim, Attempt.agree, Lane.park

    def noting_claim(attempt):
        claimed = claim(attempt)
        for index, piece in enumerate(claimed.batch.pieces if claimed else ()):
            if piece.reference and index in claimed.payload:
                note_path("stored copy")
            elif piece.estimate:
                note_path("delegated archive")
            elif piece.reference:
                note_path("messages by reference" if piece.layout.messages else "file by reference")
        return claimed

    def noting_agree(attempt, spec, proposal, payload=None):
        if payload:
            note_path("messages copied")
        return agree(attempt, spec, proposal, payload)

    def noting_park(lane, *arguments):
        park(lane, *arguments)
        if lane.job.client.exists(lane.job.keys.parked):
            note_path("parked")

    Attempt.claim, Attempt.agree, Lane.park = noting_claim, noting_agree, noting_park


if __name__ == "__main__":
    for module, name, value in LOW_THRESHOLDS if os.environ.get("LOW_THRESHOLDS") else ():
        assert hasattr(module, name), f"{module.__name__} has no {name}"
        setattr(module, name, value)
    note_paths()
    for name, (owner, method) in {**TRAPPED_CALLS, "park": (Lane, "park")}.items():
        setattr(owner, method, trap(name, getattr(owner, method)))
    Manifest.add_batch = trap("revise", Manifest.add_batch)
    Stream.run = trap("append", Stream.run, lambda stream, script, *arguments: script == "append_stream")
    main()
