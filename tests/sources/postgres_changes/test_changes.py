import json
import time

import pytest

from shardmill.batch import REPLAY
from tests.sources.postgres_changes.shop import LARGE, ORDERS, applied, changes_of, row_of

VALUES = [
    ("smallint", "-32768", -32768),
    ("bigint", "9223372036854775807", 9223372036854775807),
    ("numeric", "123456789012345678901234567890.1000", "123456789012345678901234567890.1000"),
    ("numeric", "NaN", "NaN"),
    ("float8", "0.30000000000000004", 0.30000000000000004),
    ("float8", "-Infinity", "-Infinity"),
    ("float4", "1e-20", 1e-20),
    ("boolean", "false", False),
    ("positive", "7", 7),
    ("mood", "fine", "fine"),
    ("text", "", ""),
    ("text", "\\N", "\\N"),
    ("text", ':"\\N" 100% \\v\v\t\n\r\b\f\x01\x7f é 🙂\\', ':"\\N" 100% \\v\v\t\n\r\b\f\x01\x7f é 🙂\\'),
    ("char(4)", "a", "a   "),
    ("bytea", "\\x00ff5c", "\\x00ff5c"),
    ("timestamptz", "2024-03-02 05:04:05.123456+02", "2024-03-02 03:04:05.123456+00"),
    ("timestamp", "infinity", "infinity"),
    ("date", "0044-03-15 BC", "0044-03-15 BC"),
    ("interval", "-1 day +02:00:00", "-1 days +02:00:00"),
    ("int[]", "[0:1]={1,NULL}", "[0:1]={1,NULL}"),
    ("text[]", '{"a\\"b","NULL"}', '{"a\\"b","NULL"}'),
    ("json", '{"a":\n 1, "a": 2}', '{"a":\n 1, "a": 2}'),
    ("jsonb", '{"a": ["\\\\", "\\"\\n", null]}', {"a": ["\\", '"\n', None]}),
    ("jsonb", "null", "null"),
    ("jsonb", '"a"', '"a"'),
]


def test_the_copy_and_the_stream_give_the_same_exact_values_whatever_the_servers_settings(shop):
    odd = {"DateStyle": "German", "TimeZone": "Asia/Kathmandu", "bytea_output": "escape", "extra_float_digits": "-5"}
    for name, value in (odd | {"IntervalStyle": "sql_standard", "client_encoding": "LATIN1"}).items():
        shop.execute(f"ALTER DATABASE {shop.database.name} SET {name} = '{value}'")
    columns = ", ".join(f'"c%{index}""" {kind}' for index, (kind, _, _) in enumerate(VALUES))
    shop.execute("CREATE DOMAIN positive AS int CHECK (VALUE > 0)", "CREATE TYPE mood AS ENUM ('fine')")
    shop.execute(f"CREATE TABLE orders (id int PRIMARY KEY, {columns}, twice int GENERATED ALWAYS AS (2 * id) STORED)")
    texts = ", ".join(f"$${text}$$" for _, text, _ in VALUES)
    shop.execute(f"INSERT INTO orders VALUES (1, {texts})", "INSERT INTO orders VALUES (2)")
    events = shop.run()
    shop.execute(f"INSERT INTO orders VALUES (3, {texts})", "INSERT INTO orders VALUES (4)")
    events += shop.run()
    full = {f'c%{index}"': value for index, (_, _, value) in enumerate(VALUES)}
    rows = [{"id": id, **(full if id % 2 else dict.fromkeys(full))} for id in (1, 2, 3, 4)]
    assert json.dumps(list(map(row_of, events))) == json.dumps(rows)


def test_changes_come_once_and_in_the_order_of_their_commits(shop):
    shop.execute(ORDERS, "INSERT INTO orders VALUES (1, 'a')")
    events = shop.run()
    with shop.database.connect() as early, early.transaction():
        early.execute("INSERT INTO orders VALUES (2, 'begun first')")
        shop.execute("UPDATE orders SET note = 'b'; UPDATE orders SET note = NULL; UPDATE orders SET id = 3")
        shop.execute("BEGIN; INSERT INTO orders VALUES (9, 'undone'); ROLLBACK")
    shop.execute("DELETE FROM orders WHERE id = 2", "TRUNCATE orders; INSERT INTO orders VALUES (1, 'again')")
    events += shop.run()
    assert changes_of(events) == [
        ("snapshot", {"id": 1, "note": "a"}),
        ("update", {"id": 1, "note": "b"}),
        ("update", {"id": 1, "note": None}),
        ("delete", {"id": 1}),
        ("insert", {"id": 3, "note": None}),
        ("insert", {"id": 2, "note": "begun first"}),
        ("delete", {"id": 2}),
        ("truncate", {}),
        ("insert", {"id": 1, "note": "again"}),
    ]
    positions = [event["__lsn__"] for event in events]
    assert positions == sorted(set(positions)) and {len(each) for each in positions} == {30}
    assert all(
        each["__table__"] == "public.orders" and abs(int(each["__time__"]) - time.time()) < 99 for each in events
    )
    assert shop.run() == []


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_an_unchanged_toasted_value_is_left_out_unless_it_is_logged_or_the_key_changes(shop, identity):
    shop.execute("CREATE TABLE orders (id int PRIMARY KEY, n int, body text)")
    shop.execute(f"ALTER TABLE orders REPLICA IDENTITY {identity}", f"INSERT INTO orders VALUES (1, 0, {LARGE})")
    body = shop.run()[0]["body"]
    shop.execute("UPDATE orders SET n = 1", "UPDATE orders SET id = 2", "UPDATE orders SET id = 3")
    update, *moves = shop.run()
    assert (update.get("body"), update.get("__unchanged__")) == ((body, None) if identity == "FULL" else (None, "body"))
    assert [(each["__op__"], each["id"]) for each in moves] == [
        ("delete", 1),
        ("insert", 2),
        ("delete", 2),
        ("insert", 3),
    ]
    assert row_of(moves[-1]) == {"id": 3, "n": 1, "body": body}


def test_a_transaction_is_resumed_in_the_middle_without_a_gap_or_a_repeat(shop):
    shop.execute(ORDERS)
    shop.run()
    shop.execute("INSERT INTO orders SELECT g, 'x' FROM generate_series(1, 20000) g")
    for _ in range(2):
        job = shop.job(size=100_000)
        before = job.totals["deliver"]
        job.run_until(lambda: job.totals["deliver"] > before)  # noqa: B023
    assert job.totals["deliver"] < 20000
    events = shop.run()
    assert [event["id"] for event in events] == list(range(1, 20001))
    assert [int(event["__lsn__"][20:]) for event in events] == list(range(2, 40001, 2))


def test_columns_come_and_go_and_one_with_a_default_has_the_table_copied_again(shop):
    shop.execute(ORDERS, "INSERT INTO orders VALUES (1, 'a')")
    events = shop.run()
    shop.execute("ALTER TABLE orders ADD n int", "INSERT INTO orders VALUES (2, 'b', 5)")
    shop.execute("ALTER TABLE orders DROP note", "INSERT INTO orders VALUES (3, 6)")
    assert changes_of(more := shop.run()) == [("insert", {"id": 2, "note": "b", "n": 5}), ("insert", {"id": 3, "n": 6})]
    shop.execute("UPDATE orders SET n = 7 WHERE id = 3", "ALTER TABLE orders ADD state text DEFAULT 'new'")
    assert applied(events + more + shop.run()) == shop.rows()
    assert "the column state has been added with a default" in shop.last_job.messages[0]


def test_partitions_count_as_their_table_and_what_no_event_can_express_is_a_dead_letter(shop):
    shop.execute("CREATE TABLE orders (id int PRIMARY KEY, note text) PARTITION BY RANGE (id)")
    shop.execute("CREATE TABLE low PARTITION OF orders FOR VALUES FROM (0) TO (10)", "INSERT INTO low VALUES (1, 'a')")
    events = shop.run()
    shop.execute("CREATE TABLE mid PARTITION OF orders FOR VALUES FROM (10) TO (20); INSERT INTO mid VALUES (12, 'b')")
    shop.execute("UPDATE orders SET id = 11 WHERE id = 1", "INSERT INTO low VALUES (2, 'c')")
    events += (more := shop.run())
    assert [event["__op__"] for event in more] == ["insert", "delete", "insert", "insert"]
    shop.execute(
        "CREATE TABLE high (note text, id int NOT NULL)", "INSERT INTO high VALUES ('d', 21)", "VACUUM FULL low"
    )
    shop.execute("ALTER TABLE orders ATTACH PARTITION high FOR VALUES FROM (20) TO (30)")
    events += shop.run()
    assert applied(events) == shop.rows() and {event["__table__"] for event in events} == {"public.orders"}
    assert not shop.last_job.dead_letters
    shop.execute("TRUNCATE low", "DROP TABLE mid")
    assert shop.run() == [] and shop.last_job.totals["unsupported"] == 2
    assert [letter.reason for letter in shop.last_job.dead_letters] == [
        "a partition of public.orders has been dropped or detached; targets keep its rows",
        "the partition public.low has been truncated by itself; targets keep its rows",
    ]


def test_a_row_that_is_not_utf8_fails_alone_under_its_tables_name(make_shop):
    shop = make_shop("TEMPLATE template0 ENCODING SQL_ASCII")
    shop.execute(ORDERS, "INSERT INTO orders VALUES (1, E'caf\\xe9'), (2, 'a')")
    events = shop.run()
    shop.execute("INSERT INTO orders VALUES (3, E'caf\\xe9'), (4, 'b')")
    assert [event["id"] for event in events + shop.run()] == [2, 4]
    assert [(each.name, b"caf\xe9" in each.record) for each in shop.last_job.dead_letters] == [
        ("public.orders", True)
    ] * 2
    assert shop.last_job.totals["unsupported"] == 2


def test_a_change_that_failed_in_the_rules_is_replayed_with_its_position(shop):
    shop.execute(ORDERS)
    shop.run()
    shop.execute("INSERT INTO orders VALUES (1, 'x')", "UPDATE orders SET note = '5'")
    (update,) = shop.run(rules='e_set("n", ct_int(v("note")))')
    (insert,) = [each for each in shop.job(lane=REPLAY).run().events if each != update]
    assert (insert["__op__"], update["n"]) == ("insert", "5") and insert["__lsn__"] < update["__lsn__"]
