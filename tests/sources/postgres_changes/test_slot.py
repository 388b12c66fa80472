import re
import time

import pytest

from shardmill.errors import ShardmillError
from shardmill.monitoring import Monitor
from shardmill.sources import SOURCES
from shardmill.sources.postgres_changes import following, reader
from shardmill.sources.protocol import Reading
from tests.sources.postgres_changes.shop import ORDERS, changes_of
from tests.support import wait_for


@pytest.fixture(autouse=True)
def without_pauses(monkeypatch):
    monkeypatch.setattr(reader, "_POLL_SECONDS", 0.05)
    monkeypatch.setattr(following, "_IDLE_SECONDS", 0.05)
    monkeypatch.setattr(following, "_CONFIRM_SECONDS", 0)


def problems_of(section, folder):
    try:
        SOURCES.build(section).check(Reading(folder, folder, follow=False))
    except ShardmillError as error:
        return str(error).split("\n")
    return []


def test_the_slot_advances_while_only_other_tables_change_but_never_past_an_open_batch(shop):
    shop.execute(ORDERS, "CREATE TABLE others (n int)")
    shop.run()
    shop.execute("INSERT INTO others VALUES (1)")
    idle, job = shop.value("SELECT pg_current_wal_lsn()"), shop.job(follow=True)
    job.run_until(lambda: shop.is_confirmed(idle))
    shop.execute("INSERT INTO orders VALUES (1, 'a')")
    end = shop.value("SELECT pg_current_wal_lsn()")
    wait_for(job.plan)
    job.look()
    job.close()
    assert not shop.is_confirmed(end)
    assert len(shop.run()) == 1 and shop.is_confirmed(end)


def test_latency_counts_from_the_commit_and_each_table_has_its_own_figures(shop):
    shop.execute(ORDERS, "CREATE TABLE notes (id int PRIMARY KEY)", "INSERT INTO notes VALUES (1)")
    shop.run("orders", "notes")
    shop.execute("INSERT INTO orders VALUES (1, 'a'); INSERT INTO notes VALUES (2), (3)")
    committed_by = time.time()
    job = shop.job("orders", "notes")
    assert job.lane.batch(wait_for(job.plan)).pieces[0].arrived < committed_by + 0.05
    job.run().ledger.join()
    shards = Monitor(job.ledger.client, job.ledger.name).shards(committed_by - 600, committed_by + 600).shards
    assert {each.name: (each.ingest, each.copy_progress) for each in shards} == {
        "public.orders": (1, 1),
        "public.notes": (3, 1),
        shop.slots[0]: (0, None),
    }


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        ("SELECT pg_drop_replication_slot('{}')", "is gone"),
        ("SELECT pg_replication_slot_advance('{}', pg_current_wal_lsn())", "has been advanced"),
        ("DROP PUBLICATION {}", "has been dropped"),
    ],
)
def test_a_slot_that_may_lack_changes_stops_the_job_and_is_not_made_anew(shop, harm, message):
    shop.execute(ORDERS)
    shop.run()
    wait_for(lambda: not shop.value("SELECT bool_or(active) FROM pg_replication_slots"))
    shop.execute("INSERT INTO orders VALUES (1, 'a')", harm.format(shop.slots[0]))
    slots = shop.slots
    with pytest.raises(ShardmillError, match=f"{message}.*shardmill reset"):
        shop.job(follow=True).run_until(lambda: False)
    assert shop.slots == slots and not shop.last_job.events


def test_a_slot_that_the_server_has_invalidated_stops_the_job(shop):
    shop.execute(ORDERS)
    shop.run()
    shop.execute("ALTER SYSTEM SET max_slot_wal_keep_size = 0", "SELECT pg_reload_conf()")
    try:
        is_lost = "SELECT wal_status = 'lost' FROM pg_replication_slots WHERE database = current_database()"
        wait_for(lambda: shop.execute("SELECT pg_switch_wal()", "CHECKPOINT", is_lost)[0][0])
    finally:
        shop.execute("ALTER SYSTEM RESET max_slot_wal_keep_size", "SELECT pg_reload_conf()")
    with pytest.raises(ShardmillError, match="has invalidated"):
        shop.run()


def test_a_table_is_published_only_while_it_has_a_replica_identity(shop):
    shop.execute(ORDERS, "CREATE TABLE notes (n int)", "INSERT INTO notes VALUES (1)")
    shop.execute("INSERT INTO orders VALUES (1, 'a')")
    job = shop.job("orders", "notes", follow=True)
    job.run_until(lambda: job.events)
    shop.execute("UPDATE notes SET n = 2", "ALTER TABLE orders DROP CONSTRAINT orders_pkey")
    job.run_until(lambda: not shop.execute("SELECT 1 FROM pg_publication_tables"))
    shop.execute("UPDATE orders SET id = 2", "ALTER TABLE orders ADD PRIMARY KEY (id)")
    job.run_until(lambda: len(job.events) == 3)
    assert changes_of(job.events[1:]) == [("truncate", {}), ("snapshot", {"id": 2, "note": "a"})]
    assert any("ALTER TABLE public.notes REPLICA IDENTITY FULL" in message for message in job.messages)


def test_the_statements_that_check_names_mend_what_is_missing(shop, tmp_path):
    role = f"reader_{shop.name}"
    shop.execute(
        f"CREATE ROLE {role} LOGIN PASSWORD 'x'", 'CREATE SCHEMA "Sales"', 'CREATE TABLE "Sales".orders (id int)'
    )
    shop.execute('INSERT INTO "Sales".orders VALUES (1)', 'ALTER TABLE "Sales".orders ENABLE ROW LEVEL SECURITY')
    shop.execute("CREATE UNLOGGED TABLE notes (id int PRIMARY KEY, __op__ text)")
    settings = {"url": re.sub("//.*@", f"//{role}:x@", shop.database.url), "publication": "Ours"}
    tables = ('"Sales".orders', "notes")
    mended = []
    while problems := problems_of(shop.source(*tables, **settings), tmp_path):
        mended.append(re.search('; run ([^,]*(, [p"][^,]*)*)', problems[0])[1])
        shop.execute(mended[-1])
    assert len(mended) >= 8, mended
    assert changes_of(shop.run(*tables, source=settings)) == [("snapshot", {"id": 1})]
    shop.execute("INSERT INTO notes VALUES (2, 'x')")
    assert changes_of(shop.run(*tables, source=settings)) == [("insert", {"id": 2, "op": "x"})]


def test_tables_that_cannot_be_followed_are_named(shop, tmp_path):
    shop.execute('CREATE TABLE "Orders" (id int PRIMARY KEY)', "CREATE VIEW seen AS SELECT 1")
    shop.execute("CREATE TABLE parts (id int) PARTITION BY LIST (id)", "CREATE TABLE one PARTITION OF parts DEFAULT")
    shop.execute("CREATE TABLE late (id int PRIMARY KEY DEFERRABLE)")
    missing, view, root, partition, late = problems_of(shop.source("Orders", "seen", "parts", "one", "late"), tmp_path)
    assert missing == 'there is no table public.orders; did you mean public."Orders"?'
    assert "not an ordinary" in view and "ADD PRIMARY KEY" in root and "list only one" in partition
    assert "REPLICA IDENTITY FULL" in late


def test_the_commands_from_check_to_delete(shop, job):
    shop.execute(ORDERS, "INSERT INTO orders VALUES (1, 'a')")
    job.env["SHOP_URL"] = shop.database.url
    job.configure(source=shop.source(url="${SHOP_URL}"), alerts=[{"builtin": "retained_wal", "above": 100_000}])
    assert '"snapshot"' in job.command("preview", "job.yaml", "--json").stdout
    assert not shop.slots and not shop.execute("SELECT 1 FROM pg_publication")
    assert job.run()["deliver"] == 1
    shop.execute("CREATE TABLE others AS SELECT generate_series(1, 10000)")
    assert "of WAL for this job" in job.command("alerts", "job.yaml", status=None).stdout
    job.env["SHOP_URL"] = shop.database.url + "_gone"
    assert "--leave-slot" in job.command("delete", "job.yaml", "--yes", status=1).stderr and shop.slots
    job.env["SHOP_URL"] = shop.database.url
    job.command("delete", "job.yaml", "--yes")
    assert not shop.slots and not shop.execute("SELECT 1 FROM pg_publication")
