"""Sends a job's notices, and retries those that fail."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from shardmill.alerts.records import HistoryEntry, Labels, Notice, Silence
from shardmill.alerts.store import effective_rules, is_silenced, redact_url
from shardmill.alerts.subprocess_runner import TIMEOUT_SECONDS
from shardmill.core.variables import expand
from shardmill.errors import MissingDependency, ShardmillError
from shardmill.ledger.alerts import AlertLedger
from shardmill.monitoring import Monitor

GIVE_UP_SECONDS = 86400
_FIRST_DELAY_SECONDS, _LONGEST_DELAY_SECONDS = 5, 900
_MAX_QUEUED = 50
"""Notices for one rule and URL. The oldest beyond this number are dropped, so that a dead URL cannot fill Redis."""
_GRACE_SECONDS = 20
"""An evaluator without a URL's variable waits this long before it reports that, as another one may have it."""
_Queue = list[tuple[str, Notice]]
"""The notices for one rule and URL with their ids, oldest first."""


class Outbox:
    def __init__(self, monitor: Monitor, ledger: AlertLedger, send: Callable[[Notice], None]) -> None:
        self._monitor, self._ledger, self._send = monitor, ledger, send

    def flush(self, silences: Sequence[Silence], *, forced: bool) -> None:
        """Send what is due, in order for each rule and URL, so that a recovery never arrives before its alert."""
        stored, rules = self._ledger.read("notices", "rules")
        wanted = {(rule.name, url) for rule in effective_rules(rules) if rule.enabled for url in rule.notify}
        queues: dict[tuple[str, str], _Queue] = {}
        for id in sorted(stored):
            notice = msgspec.json.decode(stored[id], type=Notice)
            queues.setdefault((notice.rule, notice.url), []).append((id, notice))
        for address, whole_queue in queues.items():
            queue = whole_queue if address in wanted else self._last_recoveries(whole_queue, stored)
            for index, (id, notice) in enumerate(queue):
                now = self._monitor.now()
                if now - notice.time > GIVE_UP_SECONDS or len(queue) - index > _MAX_QUEUED:
                    self._update(id, stored[id], None, self._entry(notice, "given up", notice.error))
                    continue
                is_held = notice.status == "firing" and all(
                    is_silenced(silences, notice.rule, labels, now) for labels in notice.labels
                )
                if is_held or not (
                    (forced or notice.due <= now) and self._attempt(id, stored[id], notice, now, forced)
                ):
                    break

    def _last_recoveries(self, queue: _Queue, stored: Mapping[str, bytes]) -> _Queue:
        """Give up the notices for a URL that its rule no longer notifies, and return the exceptions.

        These are the recoveries of alerts that did arrive there. Each is tried once.
        """
        never_arrived: list[Labels] = []
        kept = []
        for id, notice in queue:
            alerts = [labels | {"severity": ""} for labels in notice.labels]  # An alert's severity may change.
            if notice.status == "firing" and not notice.is_repeat:
                never_arrived += alerts
            if (
                notice.status == "resolved"
                and not notice.attempts
                and any(each not in never_arrived for each in alerts)
            ):
                kept.append((id, notice))
            else:
                self._update(id, stored[id], None, self._entry(notice, "given up", "the rule no longer notifies it"))
        return kept

    def _attempt(self, id: str, stored_value: bytes, notice: Notice, now: float, forced: bool) -> bool:
        try:
            url = expand(notice.url).strip()
        except MissingDependency as error:
            should_report = not notice.error and (forced or now - notice.time > _GRACE_SECONDS)
            if should_report and self._ledger.claim("notices", id, stored_value, TIMEOUT_SECONDS):
                self._update(
                    id, stored_value, replace(notice, error=str(error)), self._entry(notice, "not sent", str(error))
                )
            return False
        if not self._ledger.claim("notices", id, stored_value, TIMEOUT_SECONDS + 5):
            return False
        try:
            self._send(replace(notice, url=url))
        except ShardmillError as error:
            delay = min(_LONGEST_DELAY_SECONDS, _FIRST_DELAY_SECONDS * 2 ** min(notice.attempts, 10))
            again = replace(notice, attempts=notice.attempts + 1, due=now + delay, error=str(error))
            entries = [] if again.error == notice.error else [self._entry(notice, "not sent", again.error)]
            self._update(id, stored_value, again, *entries)
            return False
        self._update(id, stored_value, None, self._entry(notice, "sent"))
        return True

    def _update(self, id: str, stored_value: bytes, notice: Notice | None, *entries: HistoryEntry) -> None:
        self._ledger.swap("notices", id, stored_value, notice, entries)

    def _entry(self, notice: Notice, event: Literal["sent", "not sent", "given up"], error: str = "") -> HistoryEntry:
        where = redact_url(notice.url, self._monitor.ledger.id)
        return HistoryEntry(
            self._monitor.now(), notice.rule, event, notice.title, f"{where}: {error}" if error else where
        )
