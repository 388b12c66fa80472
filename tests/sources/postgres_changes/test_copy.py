import random
from collections import Counter
from operator import itemgetter

import pytest

from shardmill.monitoring.job_status import JobStatus
from tests.sources.postgres_changes.shop import LARGE, ORDERS, applied, applied_without_key, changes_of

FILL = "INSERT INTO orders SELECT g, 'old' FROM generate_series(1, 2000) g"


def begin_copy(shop, *tables):
    job = shop.job(*tables, size=40_000)
    before = job.totals["deliver"]
    return job.run_until(lambda: job.totals["deliver"] > before)


def test_the_copy_is_the_table_at_one_moment_and_later_changes_follow_it(shop):
    shop.execute(ORDERS, FILL)
    job = begin_copy(shop)
    job.ledger.join()
    assert 0 < JobStatus(job.ledger, 0).copies["public.orders"] < 0.5
    shop.execute("UPDATE orders SET note = 'new' WHERE id IN (1, 2000)", "DELETE FROM orders WHERE id = 1999")
    events = job.run().events
    assert changes_of(events[:2000]) == [("snapshot", {"id": id, "note": "old"}) for id in range(1, 2001)]
    assert [event["__op__"] for event in events[2000:]] == ["update", "update", "delete"]
    assert job.totals["batches"] > 5 and JobStatus(job.ledger, 0).copies == {"public.orders": 1}
    assert len(shop.slots) == 1


def test_a_transaction_that_is_open_at_the_start_is_waited_for_and_delivered_once(shop):
    shop.execute(ORDERS)
    with shop.database.connect() as other, other.transaction():
        other.execute("INSERT INTO orders VALUES (1, 'a')")
        job = shop.job().run_until(lambda: shop.slots)
    assert [event["id"] for event in job.run().events] == [1]


def test_a_copy_goes_on_under_a_new_snapshot_and_loses_no_change(shop):
    shop.execute("CREATE TABLE orders (id int PRIMARY KEY, n int, body text)")
    shop.execute(
        f"INSERT INTO orders SELECT 2 * g, 0, CASE WHEN g % 50 = 0 THEN {LARGE} END FROM generate_series(1, 1500) g"
    )
    chance = random.Random(1)
    for turn in range(3):
        job = begin_copy(shop)
        job.run_until(job.plan)  # This range stays open, and its snapshot ends.
        for id in chance.sample(range(100, 3001, 100), 9):
            change = ("UPDATE orders SET n = n + 1", "UPDATE orders SET id = 3001 - id", "DELETE FROM orders")[id % 3]
            shop.execute(f"{change} WHERE id = {id}")
        shop.execute(f"INSERT INTO orders VALUES ({4000 + turn}, 0, 'late')")
    events = sorted(shop.run(), key=lambda event: event["__lsn__"])
    assert applied(events) == shop.rows()
    copied = Counter(event["id"] for event in events if event["__op__"] == "snapshot")
    assert set(copied.values()) == {1} and max(copied) < 4000
    assert len({event["__lsn__"] for event in events if event["__op__"] == "snapshot"}) > 1
    assert not shop.last_job.totals["bytes_lost"]


@pytest.mark.parametrize("rewrite", ["SELECT", "VACUUM FULL history"])
def test_the_copy_of_a_table_without_a_key_is_resumed_with_each_row_once(shop, rewrite):
    shop.execute("CREATE TABLE history (n int, note text)", "ALTER TABLE history REPLICA IDENTITY FULL")
    shop.execute("INSERT INTO history SELECT g / 2, 'old' FROM generate_series(1, 2000) g")
    shop.execute("DELETE FROM history WHERE n % 10 = 0", "VACUUM history")
    begin_copy(shop, "history")
    shop.execute("INSERT INTO history SELECT g, 'new' FROM generate_series(1, 300) g")
    shop.execute("UPDATE history SET note = 'changed' WHERE n IN (1, 999)", rewrite)
    events = shop.run("history")
    assert applied_without_key(events) == Counter(shop.execute("SELECT * FROM history"))
    assert any(event["__op__"] == "truncate" for event in events) == (rewrite != "SELECT")


def test_a_written_range_that_is_read_again_under_a_later_snapshot_loses_and_repeats_nothing(shop):
    shop.execute(ORDERS, FILL)
    job = begin_copy(shop)
    job.attempt(job.plan(), commit=False)
    shop.execute("DELETE FROM orders WHERE id % 2 = 0")
    events = shop.run()
    assert applied(sorted(events, key=itemgetter("__lsn__"))) == shop.rows()
    assert max(Counter((event["__op__"], event["id"]) for event in events).values()) == 1
    assert shop.last_job.totals["ingest"] < len(events)  # The rows under the later snapshot are counted.


def test_a_table_that_is_rewritten_during_the_copy_does_not_pass_for_empty(shop):
    shop.execute(ORDERS, FILL)
    job = begin_copy(shop)
    batch = job.plan()
    shop.execute("ALTER TABLE orders ALTER note TYPE text USING note || ''")
    assert job.attempt(batch).kind == "unreachable"
    assert sorted(event["id"] for event in job.run().events) == list(range(1, 2001))


def test_ranges_follow_the_order_of_a_key_of_several_columns_and_an_extensions_type(shop):
    shop.execute('CREATE SCHEMA extras; CREATE EXTENSION citext SCHEMA extras; CREATE SCHEMA "Sales"')
    shop.execute('CREATE TABLE "Sales"."Order %s" (name extras.citext, day date, id int, PRIMARY KEY (name, day))')
    names = "(ARRAY['a''', 'B\\', 'c%', 'D'])[g % 4 + 1]"
    shop.execute(f'INSERT INTO "Sales"."Order %s" SELECT {names}, current_date + g, g FROM generate_series(1, 900) g')
    events = shop.run('"Sales"."Order %s"', size=20_000)
    assert sorted(event["id"] for event in events) == list(range(1, 901)) and shop.last_job.totals["batches"] > 4


def test_a_table_that_is_added_later_is_copied_and_one_that_comes_back_is_copied_anew(shop):
    shop.execute(ORDERS, "CREATE TABLE notes (id int PRIMARY KEY)", "INSERT INTO notes VALUES (1), (2)")
    assert shop.run() == []
    shop.execute("INSERT INTO orders VALUES (1, 'a')", "INSERT INTO notes VALUES (3)")
    assert [(each["__table__"], each["__op__"]) for each in shop.run("orders", "Public.NOTES")] == [
        ("public.orders", "insert"),
        *[("public.notes", "snapshot")] * 3,
    ]
    assert shop.run() == [] and shop.execute("SELECT tablename FROM pg_publication_tables") == [("orders",)]
    shop.execute("DELETE FROM notes WHERE id > 1")
    truncate, row = shop.run("orders", "notes")
    assert changes_of([truncate, row]) == [("truncate", {}), ("snapshot", {"id": 1})]
    assert truncate["__lsn__"] < row["__lsn__"]


def test_a_table_that_is_swapped_for_another_is_copied_anew(shop):
    shop.execute(ORDERS)
    shop.run()
    shop.execute("INSERT INTO orders VALUES (1, 'a')", "ALTER TABLE orders RENAME TO before", ORDERS)
    shop.execute("INSERT INTO orders VALUES (2, 'b')")
    assert [(each["__op__"], each.get("id")) for each in shop.run()] == [
        ("insert", 1),
        ("truncate", None),
        ("snapshot", 2),
    ]


def test_start_end_copies_nothing(shop):
    shop.execute(ORDERS, FILL)
    assert shop.run(source={"start": "end"}) == []
    shop.execute("DELETE FROM orders WHERE id = 1")
    assert changes_of(shop.run(source={"start": "end"})) == [("delete", {"id": 1})]
