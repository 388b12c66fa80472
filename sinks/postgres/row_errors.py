"""Decides whether an error of COPY is caused by a row or by the table's set-up.

It goes by the error's structured fields, because the message may quote the row and so may contain any words.
"""

import re
from dataclasses import dataclass

import psycopg

from shardmill.clients.postgres import Connection, describe
from shardmill.errors import Unavailable
from sinks.encoding.columns import NULL, decode_events
from sinks.postgres.rows import CopyEncoder

_BAD_ROW_CLASSES = ("21", "22", "23", "27", "44", "54", "P0")
"""The SQLSTATE classes for bad data, a violated constraint or check option, a value over a limit, and an error that a
trigger raises.
"""
_SEQUENCE_EXHAUSTED, _NOT_NULL, _UNIQUE, _CHECK = "2200H", "23502", "23505", "23514"
_SERVER_LIMIT_FUNCTIONS = ("GetNewTransactionId", "GetNewMultiXactId", "mdextend", "mdzeroextend")
"""These functions of the server report that it has hit a limit of its own, with the same SQLSTATE as for a value that
is too large.
"""
_IN_A_VALUE = re.compile(r"COPY [^\n]*?, line \d+, column ")
# A column in an expression of the key is not in `partattrs`, but it has an internal dependency on its table.
_PARTITION_KEY = """
    SELECT attname FROM pg_partitioned_table
        JOIN pg_class ON pg_class.oid = partrelid JOIN pg_namespace ON pg_namespace.oid = relnamespace
        JOIN pg_attribute ON attrelid = partrelid
    WHERE nspname = %(schema)s AND relname = %(table)s AND partstrat <> 'h' AND (attnum = ANY (partattrs) OR EXISTS (
        SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = partrelid AND objsubid = attnum
            AND refobjid = partrelid AND deptype = 'i'))
"""
_TRIGGERS = "SELECT tgname FROM pg_trigger WHERE tgrelid = %(oid)s AND NOT tgisinternal"
_SERIAL_KEY = """
    SELECT attname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
    WHERE conrelid = %(oid)s AND conname = %(constraint)s
        AND pg_get_serial_sequence(conrelid::regclass::text, attname) IS NOT NULL
"""


def may_be_caused_by_row(error: psycopg.Error) -> bool:
    code, details = error.sqlstate or "", error.diag
    if code == _SEQUENCE_EXHAUSTED or details.source_function in _SERVER_LIMIT_FUNCTIONS:
        return False
    # The parsers of some types, such as tsvector and hstore, report a bad value as a syntax or an internal error.
    is_unreadable = code.startswith(("42", "XX000")) and _IN_A_VALUE.match(details.context or "")
    is_custom_trigger_error = details.source_function == "exec_stmt_raise" and not _is_known(code)
    return bool(code.startswith(_BAD_ROW_CLASSES) or is_unreadable or is_custom_trigger_error)


@dataclass(frozen=True)
class RowErrorDiagnosis:
    connection: Connection
    oid: int
    encoder: CopyEncoder

    def reason_to_refuse(self, error: psycopg.Error, event: bytes) -> str:
        """Return why a row that failed by itself is refused. Raise `Unavailable` if a valid row would fail too."""
        details, mapping = error.diag, self.encoder.mapping
        if not details.table_name:
            return describe(error)
        if error.sqlstate == _CHECK and not details.constraint_name:
            # The row fits no partition. If it lacks the partition key it never will, so it is refused. Otherwise the
            # missing partition can be created, so the batch is retried.
            key = self._names(_PARTITION_KEY, error).intersection(mapping.named) - self.encoder.defaulted
            if absent := key - self._fields_of(event):
                return f"it has no field '{min(absent)}', by which the table is partitioned"
            raise _setup_error("Missing store", error, "create the partition, or a default partition")
        if error.sqlstate == _NOT_NULL:
            is_never_given = details.column_name in self.encoder.types.keys() - self.encoder.defaulted - set(
                mapping.columns
            )
            if is_never_given and not self._names(_TRIGGERS, error):
                raise _setup_error("Misconfigured", error, "add the column to 'columns', or give it a default")
        elif error.sqlstate == _UNIQUE and self._names(_SERIAL_KEY, error) - self._fields_of(event):
            raise _setup_error(
                "Misconfigured", error, "the column's sequence is behind the table; advance it with setval"
            )
        return describe(error)

    def _names(self, query: str, error: psycopg.Error) -> set[str]:
        details = error.diag
        names = {"schema": details.schema_name, "table": details.table_name, "constraint": details.constraint_name}
        return {name for (name,) in self.connection.execute(query, {**names, "oid": self.oid})}

    def _fields_of(self, event: bytes) -> set[str]:
        """Return the columns for which the event has a value."""
        (fields,) = events = decode_events(event)
        self.encoder.mapping.match_case(events, set(fields))
        return {name for name in self.encoder.mapping.named if fields.get(name, NULL) != NULL}


def _setup_error(kind: str, error: psycopg.Error, remedy: str) -> Unavailable:
    detail = " ".join((error.diag.message_detail or "").split())[:200].rstrip(".")
    return Unavailable(f"{kind}: {describe(error)}{detail and f' ({detail})'}; {remedy}")


def _is_known(code: str) -> bool:
    try:
        psycopg.errors.lookup(code)
    except KeyError:
        return False
    return True
