"""Writing what follows an extraction once for each guess at its names, and once more for whatever else it finds."""

import re
from collections.abc import Sequence

from shardmill.rules import plan
from shardmill.rules.learning import Guess, HeldGuess
from shardmill.rules.plan import NONE, Expr, Site, Step

ROW = plan.Given("row")


def branch(guess: Guess, site: Site, mode: str, rest: Sequence[Step], *, in_row: bool) -> tuple[Expr, Step]:
    """The test that a guess fits, and all that then follows. With `in_row`, its pattern has been matched already."""
    found = plan.Variable()
    if isinstance(guess, HeldGuess):
        quick = plan.Apply(site, guess.take_apart, [plan.Member(guess.field)])
        otherwise = plan.Apply(site, guess.find, [plan.Held(guess.field)])
        fits = is_found(site, found, plan.Nested(guess.field, guess.source, quick, otherwise))
        return fits, plan.Block([plan.Unpack(found, guess.names, mode), *rest])
    tests: list[Expr]
    groups = plan.Variable()
    parts = ROW if in_row else groups
    if in_row:
        names = (None, *(name + 1 if isinstance(name, int) else name for name in guess.names), None)
        guess = guess._replace(never_empty=(True, *guess.never_empty))
        tests = [plan.Not(plan.Item(ROW, len(names) - 1))]
    else:
        names, match = guess.names, guess.pattern.match
        fits = is_found(site, found, plan.Search(site, plan.Read(guess.field), match, match))
        tests = [fits, is_found(site, groups, plan.Apply(site, re.Match.groups, [found]))]
    if keys := [plan.Item(parts, name) for name in names if isinstance(name, int)]:
        tests.append(plan.AreNew(keys, [name for name in names if isinstance(name, str)]))
    return plan.Logic("and", tests), plan.Block([plan.Unpack(parts, names, mode, guess), *rest])


def is_found(site: Site, variable: plan.Variable, value: Expr) -> Expr:
    return plan.Compare(site, ["is not"], [plan.Bind(variable, value), NONE])
