import json

import msgspec
import pytest

from shardmill.rules import Context, compile_rules

FAILS = 'e_set("x", op_div_floor(1, op_mod(ct_int(v("n")), 7)))\n'
SCRIPTS = [
    ("rules.dsl", ""),
    ("rules.dsl", FAILS),
    ("rules.dsl", FAILS + 'e_if(e_search("n==3"), e_drop())\ne_if(e_search("n>20"), e_output("b"))'),
    ("rules.dsl", 'e_if(e_search("n<9"), e_coutput("b"))\n' + FAILS),
    ("rules.dsl", 'e_split("list")\ne_if(e_search("list==y"), e_output(v("to")))\n' + FAILS),
    ("rules.spl", "* | where cast(n as bigint) % 3 = 0"),
    ("rules.spl", ".let all = * | extend x = 'y';\n.let a = $all | where n like '1%';\n$a;\n.let b = $all;\n$b;"),
]


@pytest.mark.parametrize(("file", "script"), SCRIPTS)
@pytest.mark.parametrize("as_columns", [False, True])
def test_each_event_gets_the_label_of_its_record(file, script, as_columns):
    numbers = list(map(str, range(30)))
    columns = {"n": numbers, "list": [",".join("xyz"[: 1 + n % 3]) for n in range(30)], "to": ["b"] * 30}
    program = compile_rules(script, file=file, targets=["a", "b"])
    context = Context(0, "batch", labels=numbers, labelled=["a", "b"])
    if as_columns:
        outcome = program.run_columns(columns, context)
    else:
        rows = zip(*columns.values(), strict=True)
        outcome = program.run_events([dict(zip(columns, row, strict=True)) for row in rows], context)
    assert outcome.targets
    for name, events in outcome.targets.items():
        assert list(outcome.labels[name]) == [event["n"] for event in json.loads(msgspec.json.encode(events))]
