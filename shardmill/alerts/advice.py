"""Advice for the operator on what to do about a job, worked out from its figures and errors."""

import math
import re

from shardmill.alerts.rules import Rule
from shardmill.core.messages import count_of, excerpt, size_of
from shardmill.monitoring import ExceptionGroup, Overview
from shardmill.monitoring.exceptions import kind_of
from shardmill.monitoring.formatting import duration_of
from shardmill.sources.rollup.failures import FAILED_WINDOW

_BEHIND_SECONDS = 10
_ACCEPTABLE_WAIT_SECONDS = 900
_HEADROOM = 1.2
"""Recommend 20% more workers than the incoming data needs, because otherwise the backlog would never shrink."""
_CREDENTIAL = re.compile("Unauthorized|InvalidAccessKeyId|SignatureNotMatch|Forbidden|AccessDenied")
_MISSING = re.compile("NotExist|NoSuch|NotFound|Missing")
_EVENTS_WAIT = "Events wait until then, and are delivered afterwards."


def advise(job: Overview) -> str:
    """Return advice on the job's current state, or an empty string if all is well."""
    if job.state == "dead":
        return "The producer is gone. Restart `shardmill run JOB --follow` or `produce`; it resumes where it stopped."
    if job.state == "halted":
        return "The job halted at a failed event, because on_failure is 'stop'. Fix the rules; it resumes there."
    if job.state == "paused":
        return "The job is paused. Run `shardmill resume JOB` to read records again."
    if job.state == "stopped":
        return "The job was stopped before it finished. Run it again; it resumes where it stopped."
    if job.state != "idle" and not job.workers:
        return "No worker is running. Start one with `shardmill worker`; events wait meanwhile."
    if job.problems:
        return _about_outage(job.problems[0])
    return _about_backlog(job) if job.lag_seconds > _BEHIND_SECONDS else ""


def advise_on_query(rule: Rule) -> str:
    """A query may ask about anything, so the job's state and errors say nothing about why it matched."""
    span = duration_of(rule.window_seconds)
    return f"Look at what matched: run the rule's query on '{rule.target}' over the last {span}."


def has_dead_letters(group: ExceptionGroup) -> bool:
    return any(sample.event for sample in group.samples)


def advise_on(group: ExceptionGroup) -> str:
    """Return advice on one group of errors."""
    if not is_outage(group):
        return _about_lasting_error(group)
    advice = _about_outage(group.message)
    return advice if group.ongoing else f"This error is not blocking the job now. If it returns: {advice}"


def is_outage(group: ExceptionGroup) -> bool:
    """Tell whether the errors only make events wait, so that nothing is left to do once they end."""
    return not _about_lasting_error(group)


def _about_lasting_error(group: ExceptionGroup) -> str:
    # Check for dead letters first. Their message may quote an event, which could contain any of the phrases below.
    if has_dead_letters(group):
        if group.message.startswith(FAILED_WINDOW):
            return "Fix the source's query, then run `shardmill failed replay JOB` to compute those windows again."
        remedy = {
            "transform": f"Fix line {group.line} of the script" if group.line else "Fix the script",
            "ingest": "Check the source's format and time settings",
            "deliver": "Change the events or the target, as the reason says",
        }[group.action]
        return f"{remedy}, then run `shardmill failed replay JOB`. The events are kept; `failed list` shows them."
    if "goes on with its earlier rules" in group.message:
        return (
            "An edit of the script, job file or a look-up table was invalid, so the job kept the earlier one. "
            "`shardmill check JOB` tells whether it still is."
        )
    if "vanished before" in group.message:
        return "Source files were removed before they were read. Keep rotated files for longer than the job lags."
    return ""


def _about_outage(message: str) -> str:
    kind, named = kind_of(message), re.search(r"target '[^']*'", message)
    store = f"The {named[0]}" if named else "The source"
    # A message with a kind goes on with the store's own response, which may quote events, so it is not searched.
    words = "" if kind else message
    if _CREDENTIAL.search(kind) or re.search("Permission denied|may not write", words):
        return f"{store} refuses the credential. Renew it or grant it access. {_EVENTS_WAIT}"
    if _MISSING.search(kind) or "No such file" in words:
        return f"{store} does not exist, or is incomplete. Create it, or fix the name in the job file. {_EVENTS_WAIT}"
    if kind == "Misconfigured":
        return f"{store} does not match the job file ({excerpt(message, 200)}). Fix one of them. {_EVENTS_WAIT}"
    if " declines: " in message:
        return f"A worker cannot run this job ({excerpt(message, 200)}). Fix that and restart it. {_EVENTS_WAIT}"
    if "worker process died" in words or "a batch raised" in words:
        return "Look at the workers' log and memory. The batch is run again."
    return f"{store} cannot be used ({excerpt(message, 200)}). Check that it is up and reachable. {_EVENTS_WAIT}"


def _about_backlog(job: Overview) -> str:
    backlog, read = size_of(job.backlog_bytes), job.rates["bytes_read"]
    if job.backlog_trend < 0 and (left := job.catch_up_seconds) is not None:
        remedy = "Wait." if left < _ACCEPTABLE_WAIT_SECONDS else "More workers would shorten that."
        return f"The backlog of {backlog} is shrinking, and should be gone in {duration_of(left)}. {remedy}"
    if not read:
        return f"Nothing was delivered in the last minute, and the backlog is {backlog}. Look at the workers' log."
    arriving = read + job.backlog_trend
    needed = max(job.workers + 1, math.ceil(job.workers * arriving / read * _HEADROOM))
    return (
        f"There are too few workers: {size_of(arriving)} arrive a second, and {count_of(job.workers, 'worker')} "
        f"process {size_of(read)}. Use {needed}: raise `--workers`, or start another `shardmill worker`."
    )
