"""Keeping a share of the events."""

from hashlib import md5

from shardmill.rules.ir import plan
from shardmill.rules.ir.calls import apply, read
from shardmill.rules.ir.plan import NONE, CallSite, Constant, Expr, Step
from shardmill.rules.registry import Example, form
from shardmill.rules.runtime.values import brief, to_number, to_text

HASH_DIGITS = 13
"""How many hexadecimal digits of a key's MD5 decide. A double holds them exactly. Changing this changes the samples."""
_HASHES = 1 << (4 * HASH_DIGITS)


def threshold(rate: object) -> float:
    """Return the number below which a key's hash must lie for the key to be kept."""
    if isinstance(rate, bool) or not 0 <= (share := to_number(rate)) <= 1:
        raise ValueError(f"the rate is the share to keep, from 0 to 1, as 0.1 for a tenth; it cannot be {brief(rate)}")
    return share * _HASHES


def _is_kept(below: float, key: object, record_id: str) -> bool:
    text = "" if key is None else to_text(key)
    return int(md5((text or record_id).encode(), usedforsecurity=False).hexdigest()[:HASH_DIGITS], 16) < below


def plan_sample(site: CallSite, below: Expr, key: Expr) -> Expr:
    """Plan the test of whether an event is in the sample."""
    return plan.Apply(site, _is_kept, [below, key, plan.Given("record_id")])


@form(
    Example('e_sample(0.5, key="user")', {"user": "ada"}, []),
    Example('e_sample(0.5, key=str_lower(v("user")))', {"user": "Alex"}, {"user": "Alex"}),
)
def e_sample(site: CallSite, rate: Expr, key: Expr = NONE) -> Step:
    """Keep the share `rate` of the events, from 0 to 1, and drop the others.

    `key` is the name of a field, or a computed value such as `v("trace_id")`. Events with the same key are all kept or
    all dropped, in every job and release, and a higher rate keeps every key that a lower one does. Without a key, or
    where it is missing or empty, each event is decided alone, and in the same way whenever its batch runs again.
    """
    if isinstance(key, Constant) and key.value is not None:
        if not isinstance(key.value, str):
            raise ValueError(f"key must be the name of a field or a computed value, not {brief(key.value)}")
        key = read(site, key)
    return plan.Switch([(plan.Not(plan_sample(site, apply(site, threshold, rate), key)), plan.Drop())])
