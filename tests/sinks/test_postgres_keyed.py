import json
import random
import threading
import uuid
from contextlib import closing
from itertools import count

import pytest

from shardmill.batch import REPLAY
from shardmill.errors import InvalidInput, Unavailable
from shardmill.sources import SOURCES
from shardmill.testing.stepped_job import SteppedJob
from shardmill.testing.writing import build, check, write
from sinks.postgres.keyed import progress, writing
from tests.logstore.support import NOON, Store
from tests.support import Redis, text
from workers.batch_run import BatchHeld

ORDERS = "CREATE TABLE orders (id int PRIMARY KEY, email text UNIQUE, n int, body text NOT NULL, note text)"


class Keyed:
    def __init__(self, connection, url, folder):
        self.connection, self.folder, self._batches = connection, folder, count()
        self.schema = f"s{uuid.uuid4().hex}"
        self.section = {"type": "postgres", "url": url, "table": f"{self.schema}.orders", "key": ["id"]}
        connection.execute(f"CREATE SCHEMA {self.schema}; SET search_path = {self.schema}")

    def sql(self, statement):
        cursor = self.connection.execute(statement, prepare=False)
        return cursor.fetchall() if cursor.description else []

    def rows(self):
        return self.sql("SELECT * FROM orders ORDER BY 1")

    def write(self, *events, **settings):
        return write(self.section | settings, self.folder, events, f"b{next(self._batches):04d}")

    def keys(self):
        ((name,),) = self.sql(
            f"SELECT tablename FROM pg_tables WHERE schemaname = '{self.schema}' AND tablename ~ 'keys'"
        )
        return [key for (key,) in self.sql(f"SELECT k0 FROM {name} ORDER BY 1")]


@pytest.fixture(scope="module")
def connection(postgres):
    with closing(postgres.connect()) as connection:
        yield connection


@pytest.fixture(scope="module")
def redis_server(tmp_path_factory):
    server = Redis(tmp_path_factory.mktemp("ledger"), "--appendfsync", "no")
    yield server
    server.kill()


@pytest.fixture
def table(postgres, connection, tmp_path):
    return Keyed(connection, postgres.url, tmp_path)


@pytest.fixture
def stepped(table, redis_server, tmp_path):
    """Starts a run of a job that reads `in/*`, with each line in a batch of its own."""
    (tmp_path / "in").mkdir()

    def start(*events, file="a", **settings):
        with open(tmp_path / "in" / file, "a") as log:
            log.write(text(map(json.dumps, events)))
        source = {"type": "files", "path": "in/*", "format": "jsonl"}
        return SteppedJob(
            redis_server.url, table.schema, tmp_path, source, target=table.section, **{"size": 1, **settings}
        )

    return start


@pytest.fixture
def captured(monkeypatch):
    """Makes files count as a source of changes."""
    files = type(SOURCES.build({"type": "files", "path": "in/*"}, "source"))
    monkeypatch.setattr(files, "captures_changes", True)
    monkeypatch.setattr(
        files, "column_types", lambda self, table: {"id": "bigint", "total": "numeric(6,2)", "mood": "mood"}
    )


def change(op, lsn, table="public.orders", **columns):
    return {**columns, "__op__": op, "__table__": table, "__lsn__": f"{lsn:030d}", "__time__": "1772366400"}


def plan_all(job):
    return list(iter(job.plan, None))


def history(chance):
    """Return the changes of a table like `ORDERS`, from a snapshot on, and its last rows."""
    rows, events, lsn = {}, [], count(2)

    def new_row(id):
        return {"id": id, "email": free_email(), "n": 0, "body": f"b{chance.random()}", "note": f"n{chance.random()}"}

    def free_email():
        return chance.choice(sorted(set("abcdefg") - {row["email"] for row in rows.values()}))

    for id in range(chance.randrange(5)):
        rows[id] = new_row(id)
        events.append(change("snapshot", 1, **rows[id]))
    for _ in range(chance.randrange(5, 40)):
        id, dice = chance.randrange(6), chance.random()
        if dice < 0.04:
            rows.clear()
            events.append(change("truncate", next(lsn)))
        elif dice < 0.08:
            again = next(lsn)
            events += [change("snapshot", again, **row) for row in rows.values()]
        elif id not in rows:
            rows[id] = new_row(id)
            events.append(change("insert", next(lsn), **rows[id]))
        elif dice < 0.35:
            row, moved = rows.pop(id), chance.randrange(6)
            events.append(change("delete", next(lsn), id=id))
            if moved not in rows:
                rows[moved] = row | {"id": moved}
                events.append(change("insert", next(lsn), **rows[moved]))
        else:
            unchanged = chance.sample(["body", "note"], chance.randrange(3))
            given = {name: value for name, value in new_row(id).items() if name not in unchanged}
            given |= {"n": chance.choice([None, rows[id]["n"] or 1])}
            rows[id] |= given
            events.append(
                change("update", next(lsn), **given) | ({"__unchanged__": ",".join(unchanged)} if unchanged else {})
            )
    return events, [tuple(rows[id].values()) for id in sorted(rows)]


@pytest.mark.parametrize("seed", range(12))
def test_any_order_and_repetition_of_batches_ends_in_the_same_table(table, seed):
    chance = random.Random(seed)
    events, expected = history(chance)
    table.sql(ORDERS.replace("UNIQUE", chance.choice(["UNIQUE", "UNIQUE DEFERRABLE"])))
    cuts = sorted(chance.sample(range(1, len(events)), min(len(events) - 1, 7)))
    batches = [events[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    batches += chance.sample(batches, 3)
    chance.shuffle(batches)
    for batch in batches:
        table.write(*batch)
    assert table.rows() == expected


def test_workers_that_write_the_same_keys_in_opposite_orders_do_not_deadlock(table):
    table.sql("CREATE TABLE orders (id int PRIMARY KEY, n int)")
    batches = [[change("update", n * 1000 + id, id=id, n=n) for id in range(500)][:: (-1) ** n] for n in range(1, 5)]
    results = []
    threads = [threading.Thread(target=lambda some=some: results.append(table.write(*some))) for some in batches]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [[]] * 4 and table.rows() == [(id, 4) for id in range(500)]


@pytest.mark.parametrize(
    "operations", [["snapshot"], ["insert"], ["update", "insert"]], ids=["copy", "merge", "parked"]
)
def test_values_are_exact(table, operations):
    values = {
        "numeric": "12345678901234567890.1200",
        "float8": "0.30000000000000004",
        "timestamptz": "0044-03-15 12:00:00.000001+00 BC",
        "timestamp": "infinity",
        "interval": "-1 days +02:00:00",
        "int[]": "[0:1]={1,NULL}",
        "text[]": '{"a\\"b","",NULL}',
        "bytea": "\\x00ff",
        "json": '{"a":  1.0, "a": 2}',
        "jsonb": "null",
        "text": "\\N\ttab\nline\r",
        "varchar(3)": "",
        "date": None,
    }
    columns = ", ".join(f"c{n} {kind}" for n, kind in enumerate(values))
    table.sql(f"CREATE TABLE orders (id int PRIMARY KEY, body text NOT NULL, {columns})")
    row = {f"c{n}": value for n, value in enumerate(values.values())}
    for op in operations:
        table.write(
            change(op, 9, id=1, **row)
            if op == "update"
            else change(op, 1, id=1, body="x", **(row if len(operations) == 1 else {}))
        )
    table.sql("SET timezone = 'UTC'")
    assert table.sql(f"SELECT {', '.join(f'{name}::text' for name in row)} FROM orders") == [tuple(values.values())]


def test_a_composite_key_is_compared_by_its_types_and_identities_keep_the_sources_values(table, stepped, captured):
    table.sql(
        'CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY, "Part %" numeric, position text, event jsonb,'
        ' twice int GENERATED ALWAYS AS (id * 2) STORED, PRIMARY KEY ("Part %", id))'
    )
    table.section["key"] = ["ID", "Part %"]
    row = {"id": 7, "position": "x", "event": {"a": 1}}
    events = [change("update", 3, **row, **{"Part %": "1.00"}), change("delete", 2, id=7, **{"Part %": "1.0"})]
    job = stepped(*events, change("insert", 1, **row, **{"Part %": "2"})).run()
    assert job.dead_letters == []
    assert table.sql('SELECT id, "Part %"::text, event, twice FROM orders ORDER BY 2') == [
        (7, "1.00", {"a": 1}, 14),
        (7, "2", {"a": 1}, 14),
    ]


def test_a_truncate_removes_only_the_older_rows_of_its_own_table(table):
    table.sql("CREATE TABLE orders (id int PRIMARY KEY)")
    table.write(change("snapshot", 5, "a", id=1))
    table.write(change("snapshot", 5, "b", id=2), change("insert", 9, "a", id=3))
    table.write(change("truncate", 4, "a"), change("delete", 3, "a", id=1))
    assert table.rows() == [(1,), (2,), (3,)]
    table.write(change("truncate", 8, "a"))
    table.write(change("snapshot", 5, "a", id=4))
    assert table.rows() == [(2,), (3,)]


def test_the_first_copy_keeps_no_positions_also_when_it_is_repeated(table):
    table.sql("CREATE TABLE orders (id int PRIMARY KEY)")
    for ids in ([1, 2], [3], [1, 2]):
        assert table.write(*(change("snapshot", 1, id=id) for id in ids)) == []
    assert table.rows() == [(1,), (2,), (3,)] and table.keys() == []


def test_only_bad_changes_are_refused(table):
    table.sql("CREATE TABLE orders (id int PRIMARY KEY, email varchar(3) UNIQUE, n int NOT NULL CHECK (n > 0))")
    bad = {
        "invalid input syntax": change("insert", 2, id="x", n=1),
        "too long": change("insert", 3, id=3, email="long", n=1),
        "violates check": change("update", 4, id=1, email="a", n=0),
        "violates unique": change("insert", 5, id=5, email="a", n=1),
        "no value for the key 'id'": change("delete", 6),
        "no column for the field 'more'": change("insert", 7, id=7, n=1, more="x"),
        "is not a position": change("insert", 8, id=8, n=1) | {"__lsn__": "soon"},
        "is not one of": change("upsert", 9, id=9, n=1),
        "a row that the table lacks": change("update", 10, id=10, email="c"),
    }
    good = [change("insert", 1, id=1, email="a", n=1), change("insert", 0, id=2, n=2) | {"__lsn__": "1/A"}]
    for _ in range(2):
        refused = table.write(good[0], *bad.values(), good[1])
        assert [event for event, _ in refused] == list(bad.values())
        assert [reason for cause, (_, reason) in zip(bad, refused, strict=True) if cause not in reason] == []
    assert table.rows() == [(1, "a", 1), (2, None, 2)]


def test_rows_that_wait_for_an_earlier_batch_hold_theirs_and_are_no_dead_letters(table, stepped, monkeypatch):
    monkeypatch.setattr(writing, "_WAIT_SECONDS", 0)
    table.sql(ORDERS)
    job = stepped(
        change("insert", 1, id=1, email="a", body="x"),
        change("update", 2, id=1, email="b", __unchanged__="body"),
        change("insert", 3, id=2, email="a", body="y"),
    )
    first, second, third = plan_all(job)
    job.attempt(third)
    assert isinstance(job.attempt(first), BatchHeld) and table.rows() == [(2, "a", None, "y", None)]
    job.attempt(second)
    assert job.run().dead_letters == []
    assert table.rows() == [(1, "b", None, "x", None), (2, "a", None, "y", None)]


def test_a_row_keeps_waiting_if_a_still_later_batch_has_taken_its_unique_value(table, stepped, monkeypatch):
    monkeypatch.setattr(writing, "_WAIT_SECONDS", 0)
    table.sql("CREATE TABLE orders (id int PRIMARY KEY, email text UNIQUE)")
    job = stepped(
        *(change("insert", n, id=id, email=email) for n, (id, email) in enumerate(["1a", "1b", "2a", "2c", "3a"], 1))
    )
    first, frees, waiting, frees_again, takes = plan_all(job)
    job.attempt(first)
    assert isinstance(job.attempt(waiting), BatchHeld)
    assert isinstance(job.attempt(takes), BatchHeld)
    for batch in (frees, takes, waiting, frees_again):
        job.attempt(batch)
    assert job.run().dead_letters == [] and table.rows() == [(1, "b"), (2, "c"), (3, "a")]


def test_a_new_table_gets_the_sources_types_and_later_its_new_columns(table, stepped, captured):
    events = [change("snapshot", 1, id=1, mood="ok", site="eu"), change("update", 2, id=1, total="1.5", tag="a")]
    job = stepped(*events, change("insert", 3, id=2, **{"x" * 64: "x"}), {"id": 3}).run()
    assert table.sql("SELECT id, mood, site, total::text, tag FROM orders") == [(1, "ok", "eu", "1.50", "a")]
    assert ["no column for the field 'xxx" in each.reason for each in job.dead_letters] == [True, False]
    assert "must keep the fields __op__ and __lsn__" in job.dead_letters[1].reason


def test_foreign_keys_do_not_stop_a_row_that_comes_before_its_parent(table):
    table.sql("CREATE TABLE parents (id int PRIMARY KEY); CREATE TABLE orders (id int PRIMARY KEY REFERENCES parents)")
    assert table.write(change("snapshot", 1, id=1)) == table.write(change("insert", 2, id=2)) == []
    assert table.rows() == [(1,), (2,)]


@pytest.mark.parametrize("has_failed", [False, True])
def test_a_position_is_kept_until_no_older_batch_or_dead_letter_can_come(
    table, stepped, captured, monkeypatch, has_failed
):
    monkeypatch.setattr(progress, "KEPT_SECONDS", 0)
    monkeypatch.setattr(progress, "_TRIM_SECONDS", 0)
    table.sql("CREATE TABLE orders (id int PRIMARY KEY)")
    events = [change("insert", 1, id=1), change("delete", 2, id=1), change("insert", 3, id="x" if has_failed else 2)]
    job = stepped(*events, change("insert", 4, id=3))
    first, second, third, fourth = plan_all(job)
    for batch in (second, third, first, fourth):
        job.attempt(batch)
    assert (table.rows(), table.keys()) == (([(3,)], [1, 3]) if has_failed else ([(2,), (3,)], [3]))


def test_the_later_record_wins_in_any_order_of_batches_and_replaces_the_whole_row(table, stepped):
    table.sql("CREATE TABLE orders (id int PRIMARY KEY, serial serial, level text DEFAULT 'info', note text)")
    job = stepped(
        {"id": 1, "level": "warn", "note": "a"},
        {"id": 1, "note": "b"},
        {"id": 1},
        {"id": 2},
        {"id": 2, "__op__": "delete"},
    )
    batches = plan_all(job)
    for index in (0, 2, 1, 4, 3):
        job.attempt(batches[index])
    assert table.rows() == [(1, 1, "info", None)]


@pytest.mark.parametrize("stage", ["rules", "deliver"])
def test_a_replayed_record_wins_only_over_earlier_ones(table, stepped, stage):
    table.sql(f"CREATE TABLE orders (id int PRIMARY KEY, n text CONSTRAINT c CHECK (n <> 'bad' OR {stage == 'rules'}))")
    rules = 'e_set("n", ct_int(v("n")))' if stage == "rules" else ""
    stepped({"id": 3, "n": "bad"}, {"id": 4, "n": "1"}, size=1000, rules=rules).close()
    events = [(1, "bad"), (1, "2"), (2, "1"), (2, "bad"), (3, "2"), (4, "bad")]
    job = stepped(*({"id": id, "n": n} for id, n in events), file="b", size=1000, rules=rules).run()
    assert len(job.dead_letters) == (4 if stage == "rules" else 3)  # The table never sees the first record of key 1.
    table.sql("ALTER TABLE orders DROP CONSTRAINT c")
    assert stepped(lane=REPLAY, file="b", size=1000).run().dead_letters == []
    assert table.rows() == [(1, "2"), (2, "bad"), (3, "2"), (4, "bad")]


def test_a_new_table_for_ordinary_events_has_the_key_and_a_column_for_other_fields(table):
    table.write({"id": "1", "a": "x"}, {"id": "2"}, {"id": "1", "b": "y"}, types={"id": "int"})
    assert table.rows() == [(1, {"b": "y"}), (2, {})]


def test_the_check_changes_nothing_and_names_the_index_that_a_key_needs(table):
    check(table.section, table.folder)
    assert table.sql(f"SELECT FROM pg_tables WHERE schemaname = '{table.schema}'") == []
    table.sql("CREATE TABLE orders (id int, n int, UNIQUE (id, n))")
    with pytest.raises(Unavailable, match=r"^Misconfigured: .* has no column 'nr'"):
        check(table.section | {"key": ["nr"]}, table.folder)
    with pytest.raises(Unavailable, match=r"^Misconfigured: .*; run CREATE UNIQUE INDEX") as raised:
        check(table.section, table.folder)
    table.sql(str(raised.value).partition("; run ")[2])
    assert table.write({"id": 1}) == []
    table.sql("ALTER TABLE orders ALTER id TYPE bigint")
    assert table.write({"id": 2**40}) == [] and table.keys() == [1, 2**40]


@pytest.mark.parametrize("key", [["id", "id"], [""], ["__extra__"], ["x" * 64]])
def test_a_wrong_key_is_refused(key):
    with pytest.raises(InvalidInput):
        build({"type": "postgres", "url": "${URL}", "table": "t", "key": key})


def test_a_rollup_leaves_only_the_latest_revision_of_each_window_in_any_order_of_batches(table, redis_server, tmp_path):
    store = Store(tmp_path)
    query = "* | select status, count(*) as n group by status having n < 3"
    source = {"type": "rollup", "path": "store", "every": "1m", "query": query}
    target = table.section | {"key": ["__time__", "status"], "types": {"__time__": "int", "n": "int"}}

    def add(*events):
        store.write([{"__time__": NOON + 60 * minute, "status": status} for minute, status in events])
        return SteppedJob(redis_server.url, table.schema, tmp_path, source, target=target)

    def rows():
        return table.sql(f"SELECT (__time__ - {NOON}) / 60, status, n FROM orders ORDER BY 1, 2")

    add((0, "200"), (0, "404"), (0, "404"), (1, "500"), (1, "500")).run()
    assert rows() == [(0, "200", 1), (0, "404", 2), (1, "500", 2)]
    with closing(add((0, "200"), (0, "301"))) as job:
        (late,) = plan_all(job)
    job = add((0, "404"), (0, "301"), (0, "301"), (1, "500"))
    for batch in (*plan_all(job), late):
        job.attempt(batch)
    assert job.run().dead_letters == [] and rows() == [(0, "200", 2)]
