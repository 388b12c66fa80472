"""Reading and changing a job's alert rules, states, silences and history, for the commands and the dashboard."""

import math
import re
import uuid
from collections.abc import Mapping, Sequence
from hashlib import blake2b

import msgspec
from msgspec.structs import replace

from shardmill.alerts.records import HistoryEntry, Labels, ListedRule, Notice, RuleState, Silence
from shardmill.alerts.rules import Rule, read_rule, with_builtins
from shardmill.alerts.validation import HIDDEN, MAX_RULES, parse_rule
from shardmill.core.settings import BadSetting
from shardmill.core.variables import VARIABLE
from shardmill.errors import InvalidInput
from shardmill.ledger.alerts import FILE_RULES, AlertLedger
from shardmill.monitoring import Monitor

_SAVED = "saved:"
_MAX_SILENCES = 200


class Alerts:
    """One job's alerts. An instance is cheap to create, and every notification URL that it returns is redacted."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._ledger = monitor, AlertLedger(monitor.client, monitor.job)

    def rules(self) -> list[ListedRule]:
        (stored,) = self._ledger.read("rules")
        in_file = {rule.name for rule in _file_rules(stored)}
        return [
            ListedRule(
                replace(rule, notify=list(map(self._redact, rule.notify))),
                "file" if rule.name in in_file else "dashboard" if _SAVED + rule.name in stored else "builtin",
            )
            for rule in effective_rules(stored, has_slot=self._monitor.has_slot())
        ]

    def save_rule(self, settings: Mapping[str, object] | Rule) -> None:
        """Add or replace a rule, given with the job file's keys. Raises `BadSetting`, whose `keys` name the field."""
        spec = self._monitor.spec()
        rule = parse_rule(msgspec.to_builtins(settings), spec.targets if spec else None)
        (stored,) = self._ledger.read("rules")
        if rule.builtin == "all":
            raise BadSetting("'all' belongs in the job file; choose one built-in rule", "builtin")
        if any(rule.name == other.name for other in _file_rules(stored)):
            raise BadSetting(f"'{rule.name}' is a rule of the job file; change it there", "name")
        if len(stored) > MAX_RULES and _SAVED + rule.name not in stored:
            raise BadSetting(f"a job has at most {MAX_RULES} saved rules", "name")
        known = {self._redact(url): url for other in effective_rules(stored) for url in other.notify}
        for index, url in enumerate(rule.notify):
            if HIDDEN in url and url not in known:
                raise BadSetting("this stands for a URL that is no longer stored; give the URL itself", "notify", index)
            # With a URL such as https://host/${SECRET}, anyone who can save a rule could read an evaluator's secrets.
            if VARIABLE.search(url) and not VARIABLE.fullmatch(url):
                raise BadSetting("outside the job file, a variable must be the whole URL", "notify", index)
        self._ledger.put(
            "rules", _SAVED + rule.name, replace(rule, notify=[known.get(url, url) for url in rule.notify])
        )

    def delete_rule(self, name: str) -> None:
        """Delete a saved rule. If it replaced a built-in rule, that one applies again."""
        if not self._ledger.remove("rules", _SAVED + name):
            raise InvalidInput(f"'{name}' is not a saved rule; a built-in one can be disabled")

    def states(self) -> list[RuleState]:
        """Return each rule's state as of its last check, in the order of `rules`."""
        stored, states = self._ledger.read("rules", "states")
        silences, now = self.silences(), self._monitor.now()
        found = []
        for rule in effective_rules(stored, has_slot=self._monitor.has_slot()):
            state = read_state(rule.name, states.get(rule.name, b""))
            alerts = [
                replace(
                    alert,
                    silenced=is_silenced(silences, rule.name, alert.all_labels, now),
                    urls=list(map(self._redact, alert.urls)),
                )
                for alert in state.alerts
            ]
            found.append(replace(state, alerts=alerts) if rule.enabled else RuleState(rule.name, "paused"))
        return found

    def history(self, limit: int = 100) -> list[HistoryEntry]:
        """Return the history, newest entry first."""
        return [msgspec.json.decode(entry, type=HistoryEntry) for entry in self._ledger.history(limit)]

    def unsent(self) -> list[Notice]:
        """Return the notices that wait to be sent. One with an `error` has failed and will be tried again."""
        (stored,) = self._ledger.read("notices")
        notices = (msgspec.json.decode(stored[id], type=Notice) for id in sorted(stored))
        return [replace(notice, url=self._redact(notice.url)) for notice in notices]

    def silences(self) -> list[Silence]:
        """Return the silences that have not ended."""
        now = self._monitor.now()
        stored = read_silences(self._ledger.read("silences")[0])
        return sorted((each for each in stored if each.end > now), key=lambda each: each.end)

    def silence(
        self,
        seconds: float,
        *,
        rule: str = "",
        labels: Labels | None = None,
        comment: str = "",
        start: float | None = None,
    ) -> Silence:
        """Hold back notifications for `seconds`, from `start` or from now. The rules are still checked."""
        start = self._monitor.now() if start is None else start
        if not (0 < seconds <= 366 * 86400 and math.isfinite(start)):
            raise InvalidInput("a silence must be longer than zero and at most a year long")
        if start + seconds <= self._monitor.now():
            raise BadSetting("this silence would already be over; start it later or make it longer", "start")
        if rule and rule not in (names := [listed.rule.name for listed in self.rules()]):
            raise InvalidInput(f"there is no rule '{rule}'; the rules are {', '.join(names)}")
        if len(self.silences()) >= _MAX_SILENCES or len(f"{labels}{comment}") > 2000:
            raise InvalidInput(f"a job has at most {_MAX_SILENCES} silences, each of at most 2,000 characters")
        silence = Silence(uuid.uuid4().hex[:8], start, start + seconds, rule, labels or {}, comment)
        self._ledger.put("silences", silence.id, silence)
        return silence

    def end_silence(self, id: str) -> None:
        if not self._ledger.remove("silences", id):
            raise InvalidInput(f"there is no silence '{id}'")

    def _redact(self, url: str) -> str:
        return redact_url(url, self._monitor.ledger.id)


def redact_url(url: str, secret: str) -> str:
    """Replace everything after a URL's scheme with a digest, because any part of it may be a token.

    The digest is keyed with `secret`, so that nobody can use it to test a guess at the URL.
    """
    if VARIABLE.fullmatch(url):
        return url
    scheme = re.match(r"[A-Za-z][\w+.-]*(?=://)", url)
    digest = blake2b(url.encode(), key=secret.encode(), digest_size=4).hexdigest()
    return f"{scheme[0] if scheme else 'url'}{HIDDEN}{digest}"


def effective_rules(stored: Mapping[str, bytes], *, has_slot: bool = True) -> list[Rule]:
    saved = (msgspec.json.decode(entry, type=Rule) for name, entry in sorted(stored.items()) if name != FILE_RULES)
    in_file = {rule.name: rule for rule in _file_rules(stored)}
    return with_builtins([*in_file.values(), *(rule for rule in saved if rule.name not in in_file)], has_slot=has_slot)


def read_state(name: str, stored: bytes) -> RuleState:
    return msgspec.json.decode(stored, type=RuleState) if stored else RuleState(name)


def read_silences(stored: Mapping[str, bytes]) -> list[Silence]:
    return [msgspec.json.decode(entry, type=Silence) for entry in stored.values()]


def is_silenced(silences: Sequence[Silence], rule: str, labels: Labels, now: float) -> bool:
    return any(silence.covers(rule, labels, now) for silence in silences)


def _file_rules(stored: Mapping[str, bytes]) -> list[Rule]:
    return list(map(read_rule, msgspec.json.decode(stored.get(FILE_RULES, b"[]"))))
