"""Brings an attempt in line with the other attempts at its batch, before it writes anything."""

from dataclasses import replace

from shardmill.ledger.attempt import Agreement, Attempt, Claimed, Verdict
from workers.batch_summary import BatchSummary
from workers.input.event_ids import Losses, find_losses, with_event_counts
from workers.input.reader import BatchInput
from workers.poison_records import find_poison_records
from workers.rules_pass import RulesPass

_DEATHS_BEFORE_SEARCH = 2
"""After this many workers have died on a batch, the next one searches for the record that kills them."""


class BatchClosed(Exception):
    """The batch has been committed or split, or given other rules, so this attempt must write nothing."""


class Agreeing:
    """Holds the input for the next pass of the rules. Usually the first pass is accepted."""

    def __init__(self, attempt: Attempt, claimed: Claimed, work: BatchInput, *, targets_use_ids: bool) -> None:
        self._attempt, self._claimed, self._agreed = attempt, claimed, claimed.agreement
        self._needs_ids = targets_use_ids and any(piece.reference for piece in work.batch.pieces)
        searches = self._agreed is None and claimed.deaths >= _DEATHS_BEFORE_SEARCH
        # A rollup's rows are always copied, since a query may call `now` or `random`, and its store may change.
        copies = self._agreed is None and (self._needs_ids or searches or work.source.revises)
        self.work = work.with_messages_copied() if copies else work
        self.verdict: Verdict = self._agreed.verdict if self._agreed else {}
        if searches:
            self.verdict = find_poison_records(self.work)
        self.losses = Losses()

    @property
    def is_agreed(self) -> bool:
        return self._agreed is not None

    def accepts(self, rules: RulesPass, summary: BatchSummary) -> bool:
        """Whether the output of this pass may be published. If not, the rules have to run again."""
        if self._agreed is None:
            return self._has_fixed_offsets(rules) and self._agree(self._proposal(rules, summary))
        return self._agree(self._agreed) and self._has_same_losses(rules, summary)

    def _has_fixed_offsets(self, rules: RulesPass) -> bool:
        """A verdict names records by their offsets, which a vanished message would shift. So messages are copied."""
        work = self.work
        if rules.verdict != self.verdict:
            self.work = work.with_messages_copied()
        return self.work is work

    def _proposal(self, rules: RulesPass, summary: BatchSummary) -> Agreement:
        results = rules.reader.results
        if self._needs_ids:
            results = with_event_counts(self.work, results, summary.events, summary.records)
        return Agreement(rules.verdict, results)

    def _agree(self, proposal: Agreement) -> bool:
        """Return whether the proposal is what the ledger has. If not, take over the input of the attempt that won."""
        payload = self.work.payload
        has_copied = self._agreed is None and payload is not self._claimed.payload
        self._agreed = self._attempt.agree(self._claimed.spec, proposal, payload if has_copied else None)
        if self._agreed is None:
            raise BatchClosed
        if self._agreed != proposal:
            payload = self._attempt.payload()
        self.work, self.verdict = replace(self.work, payload=payload, agreed=self._agreed.results), self._agreed.verdict
        return self._agreed == proposal

    def _has_same_losses(self, rules: RulesPass, summary: BatchSummary) -> bool:
        """Events get their ids as they are staged, but only a whole pass shows which ids belong to vanished input."""
        assumed = self.losses
        if self._needs_ids:
            self.losses = find_losses(self.work, rules.reader.results, summary.events)
        return self.losses == assumed
