import csv
import json

import pyarrow.parquet as pq

from tests.sinks.test_postgres import table  # noqa: F401
from tests.support import figures

USER = {"name": "Åse", "roles": ["a", 1]}


def test_an_object_that_rules_have_set_reaches_every_encoding_as_json(job):
    typed = {"types": {"user": "json"}}
    targets = {name: {"type": "files", "path": name, "format": name, **typed} for name in ("jsonl", "csv", "parquet")}
    targets["store"] = {"type": "logstore", "path": "store", **typed}
    rules = 'e_merge_json("message", drop_parsed=True)\ne_set("user", v("user"))\n'
    rules += "".join(f'e_coutput("{name}")\n' for name in list(targets)[:-1]) + 'e_output("store")'
    job.configure(rules, targets=targets)
    job.write("in/a.log", f"{json.dumps({'n': 1.5, 'user': USER})}\n{json.dumps({'user': '{cut'})}\n")
    assert figures(job.run("--workers", "1"))[:2] == (2, 4)
    assert [letter["reason"].partition(": ")[2] for letter in job.letters()] == [
        "the field 'user' is not valid JSON"
    ] * 4
    assert job.events("jsonl") == [{"n": 1.5, "user": USER}]
    [part] = (job.folder / "csv").rglob("*.csv")
    rows = [*csv.DictReader(part.read_text().splitlines()), *pq.read_table(job.folder / "parquet").to_pylist()]
    assert [json.loads(row["user"]) for row in rows] == [USER] * 2
    assert json.loads(job.command("query", "job.yaml", "store", "*", "--json").stdout)["user"] == USER


def test_postgres_gets_a_jsonb_column(table):  # noqa: F811
    assert table.write([{"user": json.dumps(USER)}, {"user": '"ida"'}, {"user": ""}], types={"user": "json"}) == []
    assert table.sql('SELECT "user" FROM events') == [(USER,), ("ida",), (None,)]
