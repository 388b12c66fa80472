"""A database of a test's own, and jobs that capture its changes one step at a time."""

import uuid
from collections import Counter

from shardmill.sources.postgres_changes import slot
from shardmill.testing.stepped_job import SteppedJob

ORDERS = "CREATE TABLE orders (id int PRIMARY KEY, note text)"
LARGE = "(SELECT string_agg(md5(g::text), '') FROM generate_series(1, 300) g)"
"""A text that PostgreSQL stores out of line, as a TOASTed value."""


def row_of(event):
    return {name: value for name, value in event.items() if not name.startswith("__")}


def changes_of(events):
    return [(event["__op__"], row_of(event)) for event in events]


def applied(events, key="id"):
    """The rows of a target that has applied these events one after another, by their key."""
    rows = {}
    for event in events:
        if event["__op__"] == "truncate":
            rows.clear()
        elif event["__op__"] == "delete":
            rows.pop(event[key], None)
        else:
            rows[event[key]] = (rows.get(event[key], {}) if "__unchanged__" in event else {}) | row_of(event)
    return rows


def applied_without_key(events):
    rows = Counter()
    for event in events:
        if event["__op__"] == "truncate":
            rows.clear()
        else:
            rows[tuple(row_of(event).values())] += -1 if event["__op__"] == "delete" else 1
    return +rows


class Shop:
    def __init__(self, database, redis_url, folder):
        self.database, self._redis_url, self._folder = database, redis_url, folder
        self.connection = database.connect()
        self.connection.execute("SET client_encoding = UTF8")
        self.name, self._jobs, self._seen = f"job_{uuid.uuid4().hex[:8]}", [], 0

    def execute(self, *statements):
        """Run each statement as a transaction, and return the rows of the last."""
        for statement in statements:
            cursor = self.connection.execute(statement)
        return cursor.fetchall() if cursor.description else []

    def value(self, query):
        return self.execute(query)[0][0]

    def rows(self, table="orders"):
        return {row["id"]: row for (row,) in self.execute(f"SELECT to_json(t) FROM {table} t")}

    def source(self, *tables, **settings):
        return {"type": "postgres_changes", "url": self.database.url, "tables": list(tables or ["orders"]), **settings}

    def job(self, *tables, source=None, **options):
        """Start the job, or start it again as after its producer was killed."""
        for job in self._jobs:
            job.close()
        section = self.source(*tables, **source or {})
        self._jobs.append(SteppedJob(self._redis_url, self.name, self._folder, section, **options))
        return self._jobs[-1]

    def run(self, *tables, **options):
        """Run the job to its end, and return the events that are new since the last call."""
        events = self.job(*tables, **options).run().events
        events, self._seen = events[self._seen :], len(events)
        return events

    @property
    def last_job(self):
        return self._jobs[-1]

    @property
    def slots(self):
        query = "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()"
        return [name for (name,) in self.execute(query)]

    def is_confirmed(self, lsn):
        condition = f"database = current_database() AND NOT temporary AND confirmed_flush_lsn >= '{lsn}'"
        return self.value(f"SELECT EXISTS (SELECT FROM pg_replication_slots WHERE {condition})")

    def close(self):
        for job in self._jobs:
            job.close()
        for name in self.slots:
            slot.drop(self.connection, name)
        for (name,) in self.execute("SELECT quote_ident(pubname) FROM pg_publication"):
            self.execute(f"DROP PUBLICATION {name}")
        for (name,) in self.execute("SELECT quote_ident(nspname) FROM pg_namespace WHERE nspname !~ '^(pg_|inform)'"):
            self.execute(f"DROP SCHEMA {name} CASCADE")
        self.execute("CREATE SCHEMA public", f"ALTER DATABASE {self.database.name} RESET ALL")
        self.connection.close()
