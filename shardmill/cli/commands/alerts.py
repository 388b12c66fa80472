"""The `alerts` command."""

from pathlib import Path

import click

from shardmill.cli.commands import options
from shardmill.core.messages import print_json, say


@click.command()
@options.job_file
@options.as_json
@click.option("--history", is_flag=True, help="Show what fired, ended and was sent.")
@click.option("--silence", metavar="DURATION", help="Send no notifications for this long; 0 ends silences.")
@click.option("--rule", default="", metavar="NAME", help="Silence only this rule.")
def alerts(job: Path, as_json: bool, history: bool, silence: str | None, rule: str) -> None:
    """Evaluate a job's alert rules now. It sends notifications for changes, and shows what to do.

    Example: shardmill alerts job.yaml --silence 2h --rule latency
    """
    from producer.job import load_job
    from shardmill.alerts import Alerts, RuleState, evaluate, parse_rules
    from shardmill.alerts.rules import with_builtins
    from shardmill.cli.views.alerts import print_alerts, print_history
    from shardmill.errors import InvalidInput
    from shardmill.job.units import seconds
    from shardmill.ledger.alerts import AlertLedger
    from shardmill.local.redis_choice import existing_ledger
    from shardmill.monitoring import Monitor

    if rule and silence is None:
        raise InvalidInput("--rule goes with --silence")
    silence_seconds = None if silence is None else seconds(silence)
    loaded = load_job(job)
    with loaded.document.locating_errors():
        rules = with_builtins(parse_rules(loaded.settings.alerts, loaded.settings.targets), has_slot=False)
    with existing_ledger(loaded) as ledger:
        if ledger is None:
            if silence_seconds:
                raise InvalidInput(f"job '{loaded.name}' has not run yet, so there is nothing to silence")
            say(f"job '{loaded.name}' has not run yet")
            states = [RuleState(each.name, "inactive" if each.enabled else "paused") for each in rules]
            unsent, silences, entries = [], [], []
        else:
            AlertLedger(ledger.client, ledger.name).set_file_rules(loaded.settings.alerts)
            monitor = Monitor(ledger.client, ledger.name)
            stored = Alerts(monitor)
            if silence_seconds:
                stored.silence(silence_seconds, rule=rule)
            for each in stored.silences() if silence_seconds == 0 else ():
                if rule in ("", each.rule):
                    stored.end_silence(each.id)
            evaluate(monitor, forced=True)
            states, unsent, silences, entries = (
                stored.states(),
                stored.unsent(),
                stored.silences(),
                stored.history(1000),
            )
    if as_json:
        firing = [state.name for state in states if state.status == "firing"]
        shown = {"job": loaded.name, "firing": firing, "rules": states, "unsent": unsent, "silences": silences}
        print_json(shown | ({"history": entries} if history else {}))
    elif history:
        print_history(entries)
    else:
        print_alerts(states, unsent, silences)
