"""Learned layouts of key-value lines give the bytes that the plain extraction gives."""

import random

import pytest

from shardmill.core.events import encode_lines
from shardmill.rules import compile_rules
from shardmill.rules.optimize.text_layouts import PairLayouts
from tests.rules.support import CONTEXT

# Each script, with the texts that usually stand between its pairs, and between a key and its value.
SCRIPTS = [
    ("e_kv('m')", " ", "="),
    ("e_kv('m', prefix='a', mode='overwrite')", ", ", " = "),
    ("e_kv('m', sep=':', quote=\"'\", escape=True, suffix='_', mode='add')", " ", ": "),
    ("e_kv('m', sep='=>', quote='')", ";", "=>"),
    ("e_kv('m', sep=' : ', prefix='$1:{', suffix='0')", " and ", " : "),
    ("e_kv_delimit('m', suffix='\"')", " ", "="),
    ("e_kv_delimit('m')", " ", "="),
    ("e_kv_delimit('m', '&&;', ':', prefix='p', mode='fill')", "; ", " :"),
    ("e_kv_delimit('m', r'\\s,', 'b')", ",", "b"),
    ("e_logfmt('m')", " ", "="),
    ("e_logfmt('m', drop_parsed=True)", " ", "="),
    ("e_logfmt('m', 'a', 'b', 'overwrite-auto', True)", "  ", "="),
    ("* | parse-kv m, '&', '='", "&", "="),
    ("* | parse-kv -prefix='__' -mode='preserve' m, ', ', ': '", ", ", ": "),
    ("* | extend b = length(m) | parse-kv -greedy m, ' ', '='", " ", "="),
    ("* | parse-kv -greedy m, ';;', ' = '", ";;", " = "),
    ("* | parse-logfmt -prefix='a' m", " ", "="),
]
LATER_SPL = [
    "",
    " | project-away m",
    " | project a, b, y",
    " | where y != '1'",
    " | project-away m | extend w = concat(a, chr(8), '\"')",
]
LATER_DSL = [
    "",
    "\ne_drop_fields('m')",
    "\ne_keep_fields('a', 'b', 'y', 'ay', 'x-1')",
    "\ne_drop_fields('m', 'a', 'b')\ne_set('w', v('y'), 'x-1', '\\x1f\\x7f\\u2028')",
    "\ne_if(v('aa'), e_rename('m', 'z'))\ne_coutput('copy')\ne_keep_fields('.')",
]
KEYS = ["a", "b", "c.d", "_e", "m", "ab", "aa", "x-1", "y", "z", "__time__", "time__", "é"]
VALUES = ["1", "1", "x-y", "/p", "1:2", "", '""', '"p q"', "'p'", '"k=v"', r'"p\"q"', "é", '"é"', "p q"]
EDITS = ["", *" =\"'\\a9_:%é\t\n中/,;&>\u2003", "z=1", "a=1", " b"]


def summary(outcome):
    written = {name: encode_lines(events) for name, events in outcome.targets.items()}
    return written, outcome.dropped, outcome.failures, outcome.misses, outcome.warnings


def compiled(script, **options):
    return compile_rules(script, file="rules.spl" if script[0] == "*" else "rules.dsl", **options)


def log_of(chance, between, separator):
    """Return lines that share some keys, kinds of value and gaps, as those of one log do."""
    keys, values = chance.sample(KEYS, chance.randint(1, 3)), chance.sample(VALUES, chance.randint(1, 3))
    gaps = [between, chance.choice([between, f"{between}word{between}", f":0{between}"])]
    longest_tail, start, end = chance.choice([0, 1, 3]), *(chance.choice(["", "", *gaps]) for _ in range(2))

    def line():
        names = keys + chance.choices(KEYS, k=chance.choice([longest_tail, chance.randint(0, longest_tail)]))
        first, *others = (f"{name}{separator}{chance.choice(values)}" for name in names)
        return start + first + "".join(chance.choice(gaps) + pair for pair in others) + end

    return [line() for _ in range(20)]


def edited(chance, line):
    at = chance.randint(0, len(line))
    return line[:at] + chance.choice(EDITS) + line[at + chance.randrange(3) :]


@pytest.mark.parametrize(("script", "between", "separator"), SCRIPTS)
def test_learned_layouts_find_the_pairs_that_the_plain_function_finds(script, between, separator, rounds=12):
    chance = random.Random(script)
    for _ in range(rounds):
        whole = script + chance.choice(LATER_SPL if script[0] == "*" else LATER_DSL)
        program, lines = compiled(whole), log_of(chance, between, separator)
        program.run_columns({"m": lines}, CONTEXT)
        lines += [edited(chance, line) for line in lines * 6]
        events = [{"m": line, "z": chance.choice(["", "old"])} for line in lines]
        plain = compiled(whole, shortcuts=False)
        expected = summary(plain.run_columns({"m": lines}, CONTEXT))
        assert summary(program.run_columns({"m": lines}, CONTEXT)) == expected
        expected = summary(plain.run_events([dict(event) for event in events], CONTEXT))
        assert summary(program.run_events(events, CONTEXT)) == expected


@pytest.mark.parametrize(("script", "between", "separator"), SCRIPTS)
def test_lines_of_any_length_take_the_fast_paths(script, between, separator, monkeypatch):
    unfitted = []
    observe = PairLayouts._observe
    monkeypatch.setattr(PairLayouts, "_observe", lambda self, text: unfitted.append(text) or observe(self, text))
    chance, program = random.Random(1), compiled(script)
    keys = (["t", "u", *chance.sample("vwxyz", chance.choice([0, 0, 0, 0, 1, 4]))] for _ in range(60))
    lines = [between.join(f"{key}{separator}1" for key in each) for each in keys]
    first = encode_lines(program.run_columns({"m": lines}, CONTEXT).targets["default"])
    unfitted.clear()
    events = program.run_columns({"m": lines}, CONTEXT).targets["default"]
    assert encode_lines(events) == first
    assert not any(unfitted)
    assert "\"')" in script or not any(isinstance(event, dict) for event in events)


@pytest.mark.parametrize("prefix", [":", "::", ":}", "}", ":$", "$", "${", "é", "\\"])
def test_a_prefix_stays_text_in_the_template_that_writes_unknown_keys(prefix):
    script, lines = f"e_kv('m', prefix={prefix!r})", ["a=1", "a=1 b=2", "a=1 c=3 d=4"] * 9
    program, expected = compiled(script), summary(compiled(script, shortcuts=False).run_columns({"m": lines}, CONTEXT))
    assert [summary(program.run_columns({"m": lines}, CONTEXT)) for _ in range(2)] == [expected] * 2
