"""Shows `shardmill tap` a few of a batch's records, each with what the rules made of it."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

import msgspec

from shardmill.core.variables import hide_passwords
from shardmill.ledger.attempt import Verdict
from shardmill.ledger.tap import TapSample
from workers.input.reader import BatchInput, Slice
from workers.rules_pass import RulesPass

_RECORDS_TRIED = 300
_SAMPLES_OF_A_KIND = 2
"""Records are of one kind if they go to the same targets. Limiting each kind lets the rare ones be seen."""
_LONGEST_RECORD_BYTES = 64 << 10
_SHOWN_EVENTS = 10


def samples(work: BatchInput, verdict: Verdict, first: Slice) -> Iterator[TapSample]:
    """Run the first records of the batch again, one at a time, since only that tells which events each gave."""
    rules, seen = RulesPass(work, verdict, is_agreed=False), Counter[object]()
    for record in islice(rules.records(first), _RECORDS_TRIED):
        if len(record.data) > _LONGEST_RECORD_BYTES:
            continue
        result = rules.run_record(record)
        targets = {name: events for name, events in result.outcome.targets.items() if events}
        seen[kind := (frozenset(targets), bool(result.letters))] += result.ingest
        if result.ingest and seen[kind] <= _SAMPLES_OF_A_KIND:
            shown = first.framed.message_at(record.offset)[1] if first.framed else record.data
            yield TapSample(
                work.batch.hostname,
                record.piece.name,
                shown.decode(work.source.record_encoding, "backslashreplace").rstrip("\r\n"),
                {name: msgspec.Raw(msgspec.json.encode(events[:_SHOWN_EVENTS])) for name, events in targets.items()},
                hide_passwords(result.letters[0].reason) if result.letters else None,
            )
