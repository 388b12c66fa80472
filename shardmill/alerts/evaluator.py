"""Checks the rules that are due.

Any number of evaluators may run at once. State changes by compare-and-swap, so only one records and sends each change.
"""

import logging
import math
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from hashlib import blake2b

import msgspec
from msgspec.structs import replace
from redis import RedisError

from shardmill.alerts import subprocess_runner
from shardmill.alerts.checks import QueryRequest, QueryResult, RuleChecker
from shardmill.alerts.outbox import Outbox
from shardmill.alerts.records import Notice, RuleState, Silence
from shardmill.alerts.rules import METRICS, Rule
from shardmill.alerts.store import effective_rules, read_silences, read_state
from shardmill.alerts.transitions import Change, after_check, after_edit, after_failure
from shardmill.errors import ShardmillError
from shardmill.ledger.alerts import AlertLedger
from shardmill.ledger.server.connection import Client, connect
from shardmill.monitoring import Monitor, UnknownJob, list_jobs

_SHORTEST_SLEEP, _LONGEST_SLEEP = 1, 5
_CLOSING_SECONDS = 5


def evaluate(
    monitor: Monitor,
    *,
    forced: bool = False,
    run_query: Callable[[Monitor, QueryRequest], QueryResult] = subprocess_runner.run_query,
    send: Callable[[Notice], None] = subprocess_runner.send,
) -> float:
    """Check the rules that are due, or all if `forced`, and notify. Return the seconds until the next is due."""
    ledger, now = AlertLedger(monitor.client, monitor.job), monitor.now()
    stored, states, stored_silences, notices = ledger.read("rules", "states", "silences", "notices")
    rules = {rule.name: rule for rule in effective_rules(stored, has_slot=monitor.has_slot())}
    silences = read_silences(stored_silences)
    for silence in silences:
        if silence.end <= now:
            ledger.remove("silences", silence.id)
    has_notices = False
    for name, stored_value in states.items():
        state, is_checked = read_state(name, stored_value), name in rules and rules[name].enabled
        change = after_edit(monitor.job, rules.get(name), state, now)
        if change.state != state or not is_checked:
            has_notices |= _store(ledger, stored_value, change, now, keep_state=is_checked)
            states[name] = msgspec.json.encode(change.state)
    checker = cache(lambda: RuleChecker(monitor, partial(run_query, monitor)))
    soonest = math.inf
    # Rules with a query come last. A slow query would otherwise leave the other rules with outdated figures.
    for rule in sorted((rule for rule in rules.values() if rule.enabled), key=lambda rule: bool(rule.query)):
        stored_value = states.get(rule.name, b"")
        state = read_state(rule.name, stored_value)
        # If the last check seems to be in the future, the clock was set back, so the rule is checked again.
        is_stale = state.version != _version(monitor, rule) or (state.checked or 0) > monitor.now()
        is_due = forced or state.due <= now or is_stale
        if is_due and (forced or not rule.query or _claim_query(monitor, ledger, rule, stored_value)):
            has_notices |= _check(monitor, ledger, checker(), rule, state, stored_value, silences)
        soonest = min(soonest, rule.next_check(now) if is_due else state.due)
    if notices or has_notices:
        Outbox(monitor, ledger, send).flush(silences, forced=forced)
    return soonest - now


def _version(monitor: Monitor, rule: Rule) -> str:
    """The hash is keyed, so that nobody can use it to test a guess at one of the rule's URLs."""
    return blake2b(msgspec.json.encode(rule), key=monitor.ledger.id.encode(), digest_size=6).hexdigest()


def _claim_query(monitor: Monitor, ledger: AlertLedger, rule: Rule, stored_value: bytes) -> bool:
    """Reserve a rule's query for this evaluator.

    A machine without the job's folder leaves a query on a target to others, because the target would look empty there.
    """
    if rule.target != METRICS and not ((spec := monitor.spec()) and os.path.isdir(spec.folder)):
        return False
    return ledger.claim("states", rule.name, stored_value, subprocess_runner.TIMEOUT_SECONDS)


def _check(
    monitor: Monitor,
    ledger: AlertLedger,
    checker: RuleChecker,
    rule: Rule,
    state: RuleState,
    stored_value: bytes,
    silences: list[Silence],
) -> bool:
    """Check a rule and store its new state. Return whether that queued any notices."""
    now = checker.now
    state = replace(
        state, checked=now, due=rule.next_check(now), version=_version(monitor, rule), recovery=rule.recovery
    )
    try:
        change = after_check(monitor.job, rule, state, checker.check(rule), silences, now)
    except ShardmillError as error:
        change = after_failure(state, str(error), now)
    return _store(ledger, stored_value, change, now)


def _store(ledger: AlertLedger, stored_value: bytes, change: Change, now: float, *, keep_state: bool = True) -> bool:
    """Store a change unless another evaluator was first. Return whether that queued any notices."""
    name, state = change.state.name, change.state if keep_state else None
    # The ids sort by time. The random part keeps apart the notices of an edit and a check at the same moment.
    notices = {f"{now:017.6f} {name} {index:02d} {uuid.uuid4().hex}": each for index, each in enumerate(change.notices)}
    return ledger.swap("states", name, stored_value, state, change.history, notices) and bool(notices)


@contextmanager
def evaluating(redis_url: str, job: str | None = None) -> Iterator[None]:
    """Evaluate the alerts of this job, or of all on the Redis, in a background thread. It survives Redis outages."""
    closed = threading.Event()
    thread = threading.Thread(target=_keep_evaluating, args=(redis_url, job, closed), name="alerts", daemon=True)
    thread.start()
    try:
        yield
    finally:
        closed.set()
        thread.join(_CLOSING_SECONDS)  # Wait, because an interrupted notification would be sent a second time.


def _keep_evaluating(redis_url: str, job: str | None, closed: threading.Event) -> None:
    runner, logged = subprocess_runner.SubprocessRunner(redis_url), set[str]()

    def evaluate_job(client: Client, name: str) -> float:
        try:
            with subprocess_runner.fork_lock:
                return evaluate(Monitor(client, name), run_query=runner.run_query, send=runner.send)
        except RedisError:
            raise
        except UnknownJob:
            pass
        except Exception as error:  # An error in one job must not stop the alerts of the other jobs.
            if (message := f"cannot evaluate the alerts of '{name}': {type(error).__name__}") not in logged:
                logged.add(message)
                logging.getLogger("shardmill").exception(message)
        return math.inf

    with closing(connect(redis_url, retries=1)) as client:
        wake_at, was_down = time.monotonic() + _SHORTEST_SLEEP, False
        while not closed.wait(max(_SHORTEST_SLEEP, wake_at - time.monotonic())):
            wake_at = time.monotonic() + _LONGEST_SLEEP
            try:
                client.ping()
                # Skip one round after a Redis outage, so that producers can show that they are still alive.
                for name in () if was_down else [job] if job else list_jobs(client):
                    if not closed.is_set():
                        wake_at = min(wake_at, evaluate_job(client, name) + time.monotonic())
                was_down = False
            except (RedisError, ShardmillError):
                was_down = True
