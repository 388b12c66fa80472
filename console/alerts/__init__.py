"""Alert rules on a job's figures and queries, and their notifications.

alerts = Alerts(Monitor(client, job))
alerts.save_rule({"name": "slow", "figure": "total_p95", "above": 30, "notify": ["${ALERT_URL}"]})
alerts.rules(), alerts.states(), alerts.history(), alerts.unsent(), alerts.silences()
alerts.silence(3600, rule="slow"), alerts.end_silence(id), alerts.delete_rule("slow")
with evaluating(redis_url):  # Every job of that Redis, in a background thread.
    ...
"""

from console.alerts.advice import advise
from console.alerts.evaluator import evaluate, evaluating
from console.alerts.records import Alert, ListedRule, RuleState
from console.alerts.rules import BUILTINS, Rule
from console.alerts.store import Alerts
from console.alerts.validation import parse_rules

__all__ = [
    "BUILTINS",
    "Alert",
    "Alerts",
    "ListedRule",
    "Rule",
    "RuleState",
    "advise",
    "evaluate",
    "evaluating",
    "parse_rules",
]
