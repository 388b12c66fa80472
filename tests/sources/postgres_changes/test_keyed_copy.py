"""The source together with a keyed target, whose table is in another schema of the same database."""

import json

import pytest

from shardmill.ledger import metrics
from sinks.postgres.target import Postgres
from tests.sources.postgres_changes.shop import LARGE, ORDERS
from tests.support import wait_for
from workers.batch_run import BatchHeld

VALUES = {
    "numeric": "12345678901234567890.1200",
    "float8": "-0",
    "timestamptz": "0044-03-15 12:00:00.000001+02 BC",
    "interval": "-1 day 2 hours",
    "text[]": '[0:2]={"a\\"b","NULL",NULL}',
    "json": '{"a":  1.0, "a": 2}',
    "jsonb": '{"a": 1.10, "b": "x\\ny\\"", "c": 123456789012345678901234567890.5}',
    "bytea": "\\x00ff",
    "text": "\\N\ttab\nline\r\v",
}


@pytest.fixture
def start(shop):
    shop.execute("CREATE SCHEMA copy")
    target = {"type": "postgres", "url": shop.database.url, "table": "copy.orders", "key": ["id"]}
    return lambda **options: shop.job(target=target, **options)


def assert_equal(shop, job, columns="*"):
    assert job.run().dead_letters == []
    query = f"SELECT t::text FROM (SELECT {columns} FROM {{}} ORDER BY id) t".format
    assert shop.execute(query("copy.orders")) == shop.execute(query("orders"))


@pytest.mark.parametrize("rules", ["", 'e_set("id", v("id"))'])
def test_values_survive_the_copy_and_each_kind_of_change(shop, start, rules):
    columns = ", ".join(f"c{place} {kind}" for place, kind in enumerate(VALUES))
    values = ", ".join(f"$${value}$$" for value in VALUES.values())

    def insert(id):
        return f"INSERT INTO orders VALUES ({id}, {LARGE}, {values}), ({id + 1}{', NULL' * (len(VALUES) + 1)})"

    shop.execute(f"CREATE TABLE orders (id int PRIMARY KEY, body text, {columns})", insert(1))
    assert_equal(shop, start(rules=rules))
    shop.execute(insert(3), "UPDATE orders SET c0 = c0 + 1", "UPDATE orders SET id = -id WHERE id < 4")
    assert_equal(shop, start(rules=rules))


@pytest.mark.parametrize(
    ("statements", "columns"),
    [
        (["ALTER TABLE orders ALTER n TYPE numeric(9,4)", "UPDATE orders SET n = 1.2345 WHERE id = 1"], "*"),
        (["ALTER TABLE orders ALTER note TYPE varchar(9)", "UPDATE orders SET note = 'longer'"], "*"),
        (["ALTER TABLE orders ALTER id TYPE bigint", "INSERT INTO orders VALUES (1e12, 1, 'c')"], "*"),
        (["ALTER TABLE orders ALTER note TYPE int USING length(note)"], "*"),
        (["ALTER TABLE orders DROP n", "INSERT INTO orders VALUES (3, 'c')"], "id, note"),
        (["ALTER TABLE orders RENAME note TO remark"], "id, n, remark"),
        (["ALTER TABLE orders DROP note", "ALTER TABLE orders ADD note varchar(3)"], "*"),
        (["ALTER TABLE orders ADD x int", "UPDATE orders SET x = 1, n = 5", "ALTER TABLE orders DROP x"], "id, n"),
    ],
)
def test_the_copy_follows_an_altered_table(shop, start, statements, columns):
    definition = "(id int PRIMARY KEY, n numeric(4,2) NOT NULL, note varchar(3))"
    shop.execute(f"CREATE TABLE orders {definition}", f"CREATE TABLE copy.orders {definition}")
    shop.execute("INSERT INTO orders VALUES (1, 1, 'a'), (2, 2, 'b')")
    start().run()
    shop.execute(*statements)
    assert_equal(shop, start(), columns)


def test_a_copy_without_rules_makes_events_only_of_a_range_that_is_repeated_or_has_a_bad_row(shop, start, monkeypatch):
    shop.execute(ORDERS, "INSERT INTO orders SELECT n, 'x' FROM generate_series(1, 400) n")
    shop.execute("CREATE TABLE copy.orders (id int PRIMARY KEY CHECK (id <> 400), note text)")
    staged, stage = set(), Postgres.stage
    monkeypatch.setattr(Postgres, "stage", lambda self, delivery: staged.add(delivery.batch) or stage(self, delivery))
    job = start(size=10_000)
    job.attempt(first := wait_for(job.plan), commit=False)
    assert not staged and shop.value("SELECT count(*) FROM copy.orders")
    job.attempt(first)
    assert [json.loads(letter.record)["id"] for letter in job.run().dead_letters] == [400]
    totals = metrics.totals(job.ledger.client, job.ledger.keys)
    assert (totals["ingest"], totals["deliver"], len(staged)) == (400, 399, 2) and totals["batches"] > 3
    assert shop.rows("copy.orders") == {id: row for id, row in shop.rows().items() if id != 400}


def test_a_type_of_the_users_choice_stays_and_one_that_cannot_follow_holds_the_batch(shop, start):
    shop.execute("CREATE TABLE orders (id int PRIMARY KEY, a int, b int)", "INSERT INTO orders VALUES (1, 1, 1)")
    shop.execute("CREATE TABLE copy.orders (id int PRIMARY KEY, a text, b int)")
    start().run()
    shop.execute("CREATE VIEW seen AS TABLE copy.orders", "ALTER TABLE orders ALTER a TYPE int8, ALTER b TYPE int8")
    job = start()
    held = job.attempt(wait_for(job.plan))
    assert isinstance(held, BatchHeld) and "the source's column 'b' is now bigint" in held.problem
    shop.execute("DROP VIEW seen", held.problem.partition("; run ")[2])
    assert_equal(shop, job)
    assert shop.execute("SELECT a, b FROM copy.orders") == [("1", 1)]


def test_an_update_of_a_row_that_a_resumed_copy_has_yet_to_bring_is_no_dead_letter(shop, start):
    definition = "(id int PRIMARY KEY, n int, body text NOT NULL)"
    shop.execute(f"CREATE TABLE orders {definition}", f"CREATE TABLE copy.orders {definition}")
    shop.execute(f"INSERT INTO orders SELECT n, 0, {LARGE} FROM generate_series(1, 30) n")
    job = start(size=10_000)
    job.attempt(wait_for(job.plan))
    assert 0 < shop.value("SELECT count(*) FROM copy.orders") < 30
    shop.execute("UPDATE orders SET n = 1")
    assert_equal(shop, start())


def test_a_range_that_is_read_again_ahead_of_the_changes_makes_no_dead_letters(shop, start):
    definition = "(id int PRIMARY KEY, name int UNIQUE, body text NOT NULL)"
    shop.execute(f"CREATE TABLE orders {definition}", f"CREATE TABLE copy.orders {definition}")
    shop.execute(f"INSERT INTO orders SELECT n, n, {LARGE} FROM generate_series(1, 9) n")
    job = start(size=5_000)
    *others, last = [wait_for(job.plan), *iter(job.plan, None)]
    for batch in others:
        job.attempt(batch)
    assert 0 < shop.value("SELECT count(*) FROM copy.orders") < 9
    shop.execute("UPDATE orders SET name = 0 WHERE id = 1", "UPDATE orders SET name = 1 WHERE id = 9")
    job = start(size=1)
    assert job.attempt(last).kind == "unreachable"
    job.planner.recover(*job.look().batches)
    job.attempt(last)
    assert job.dead_letters == [] and not job.look().batches
    assert_equal(shop, job)
