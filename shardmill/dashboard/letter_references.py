"""References to dead letters, by which a page passes a whole failed record to the editor.

A reference is a time and a digest. The digest is that of the letter itself, or that of the sample which a runtime
exception keeps of it.
"""

from hashlib import blake2b
from itertools import islice

from shardmill.core.dead_letters import DeadLetter, DeadLetterChunk, DeadLetterStore
from shardmill.errors import InvalidInput
from shardmill.ledger.metrics import SAMPLE_CHARACTERS
from shardmill.monitoring.figures import Sample

_SEARCHED_CHUNKS = 200
_REASON_CHARACTERS = 100


def letter_reference(letter: DeadLetter, chunk: DeadLetterChunk) -> str:
    return f"{int(chunk.failed_at * 1000) + 1}-{_letter_digest(letter)}"


def sample_reference(sample: Sample) -> str:
    """The second that is added allows for the rounding of the sample's time."""
    return f"{int(sample.time * 1000) + 1000}-{_digest(sample.message[:_REASON_CHARACTERS], sample.event)}"


def find_letter(store: DeadLetterStore, reference: str) -> tuple[DeadLetter, DeadLetterChunk]:
    milliseconds, _, digest = reference.partition("-")
    if not milliseconds.isdecimal():
        raise InvalidInput("this is not a reference to a dead letter")
    keys = store.keys(failed_before=float(milliseconds) / 1000)
    for chunk in filter(None, map(store.chunk, islice(reversed(keys), _SEARCHED_CHUNKS))):
        for letter in chunk.letters():
            if digest in (_letter_digest(letter), _sample_digest(letter)):
                return letter, chunk
    raise InvalidInput("the record is no longer where it was among the dead letters; it may be replayed or purged")


def _letter_digest(letter: DeadLetter) -> str:
    return _digest(letter.shard, letter.offset, letter.target, letter.record)


def _sample_digest(letter: DeadLetter) -> str:
    return _digest(letter.reason[:_REASON_CHARACTERS], letter.sample(SAMPLE_CHARACTERS))


def _digest(*parts: object) -> str:
    return blake2b(ascii(parts).encode(), digest_size=8).hexdigest()
