"""Compares the chosen tables with their shards, to find those that must be copied, and keeps the publication right."""

import time
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from shardmill.batch import LIVE, Shard
from shardmill.clients.postgres import Connection
from shardmill.sources.message_log import LAYOUT
from shardmill.sources.postgres_changes import catalog, publication, requirements
from shardmill.sources.postgres_changes.catalog import Table
from shardmill.sources.postgres_changes.marks import TABLE, Copy, Definition, TableMark
from shardmill.sources.postgres_changes.names import TableName
from shardmill.sources.protocol import Survey


def shard_id(name: TableName) -> str:
    return f"{TABLE}{name}"


def with_new_copy(shard: Shard, mark: TableMark, copy: Copy) -> Shard:
    """A `truncate` that an earlier copy has not yet planned is not forgotten."""
    copy = replace(copy, truncates=copy.truncates or bool(mark.copy and mark.copy.truncates))
    cursor = shard.cursors.get(LIVE, 0)
    return replace(replace(mark, copy=copy).on(shard), copy=(cursor, cursor + 1))


class Tables:
    """The chosen tables as the catalog has them at one moment."""

    def __init__(self, connection: Connection, names: Sequence[TableName], given: str, own: str = "") -> None:
        """`given` is the user's publication. If there is none, `own` is the job's."""
        self._connection, self._names, self._own = connection, names, "" if given else own
        self.found = catalog.describe(connection, names)
        self.problems = requirements.table_problems(connection, names, self.found, makes_publication=not given)
        self.published: set[int] | None = None
        """The ids of the tables whose changes the slot gets. None if the job's own publication does not exist."""
        if given:
            omitted = dict(publication.omissions(connection, given, self.found))
            self.published = {table.id for name, table in self.found.items() if name not in omitted}
            for name, problem in omitted.items():
                self.problems.setdefault(name, []).append(problem)
        elif own:
            self.published = publication.members(connection, own)

    @property
    def messages(self) -> list[str]:
        return list(dict.fromkeys(problem for problems in self.problems.values() for problem in problems))

    @property
    def usable(self) -> dict[str, Table]:
        """By the ids of their shards."""
        return {shard_id(name): table for name, table in self.found.items() if name not in self.problems}

    def compare(self, shards: Mapping[str, Shard], survey: Survey, *, skips_copy: bool) -> None:
        wanted, usable = {shard_id(name): name for name in self._names}, self.usable
        for place, (id, name) in enumerate(wanted.items()):
            if shard := shards.get(id):
                if (compared := self._compared(replace(shard, gone=0), name, survey)) != shard:
                    survey.changed.append(compared)
            elif id in usable:
                shard = Shard(id, str(name), time.time() + place / 1e6, layout=LAYOUT)
                mark = TableMark(usable[id].definition)
                survey.changed.append(with_new_copy(shard, mark, Copy(is_skipped=skips_copy)))
        for id, shard in shards.items():
            if id.startswith(TABLE) and id not in wanted and not shard.gone:
                mark = TableMark.of(shard)
                copy = Copy(truncates=mark.since is not None)
                shard = with_new_copy(shard, replace(mark, since=None, is_published=False), copy)
                survey.changed.append(replace(shard, gone=time.time(), size=0))

    def publish(self) -> bool:
        """Bring the job's own publication in line. Return whether a table has been added.

        A table that has lost its replica identity is taken out, or its users could not update it.
        """
        if not self._own:
            return False
        published = self.published or set()
        kept = (table for table in self.found.values() if not any(requirements.reasons_not_to_publish(table)))
        wanted = {table.id for table in self.usable.values()} | published.intersection(table.id for table in kept)
        if self.published is None and wanted:
            publication.create(self._connection, self._own)
        publication.change(self._connection, self._own, add=wanted - published, drop=published - wanted)
        return bool(wanted - published)

    def _compared(self, shard: Shard, name: TableName, survey: Survey) -> Shard:
        mark, table = TableMark.of(shard), self.found.get(name)
        before, is_published = mark.definition, bool(table and table.id in (self.published or ()))
        if mark.is_published and not (table and table.id == before.id and is_published):
            if name not in self.problems:
                survey.warnings.append(f"{name} has been replaced, or was out of the publication; it is copied anew")
            return with_new_copy(shard, replace(mark, is_published=False), Copy(truncates=True))
        if not table or name in self.problems or (now := table.definition) == before:
            return shard
        former = {name for number, name in before.names.items() if now.names.get(number) != name}
        mark = replace(mark, definition=now, former_columns=mark.former_columns | former)
        if not mark.is_published:
            return mark.on(shard)
        mark = replace(mark, unsupported=(*mark.unsupported, *self._lost_partitions(before, table)))
        if reason := next(self._reasons_to_copy(before, table, mark), None):
            survey.warnings.append(f"{name} is copied again, because {reason}")
            return with_new_copy(shard, mark, Copy(truncates=not table.key))
        return mark.on(shard)

    def _reasons_to_copy(self, before: Definition, table: Table, mark: TableMark) -> Iterator[str]:
        """These change rows, and yet put no changes into the log."""
        is_rewritten = any(before.files.get(part.id, part.file) != part.file for part in table.parts)
        for column in (column for column in table.columns if not column.is_generated):
            if column.number not in before.types and column.has_default:
                yield f"the column {column.name} has been added with a default"
            elif column.number not in before.types and column.name in mark.former_columns:
                yield f"the column {column.name} has been dropped and added again"
            elif before.names.get(column.number, column.name) != column.name:
                yield f"the column {before.names[column.number]} has been renamed"
            elif is_rewritten and before.types.get(column.number, column.type) != column.type:
                yield f"the type of the column {column.name} has changed"
        if mark.copy and before.key != table.key:
            yield "its key has changed during the copy"
        for part in table.parts:
            if part.id not in before.files and catalog.has_rows_older_than(self._connection, part, "attachment"):
                yield f"the partition {part.quoted} has been attached with rows"

    def _lost_partitions(self, before: Definition, table: Table) -> Iterator[str]:
        """Such a partition's rows are gone without a change each, and a `truncate` would stand for the whole table."""
        if before.files.keys() - {part.id for part in table.parts}:
            yield f"a partition of {table.name} has been dropped or detached; targets keep its rows"
        kept = [part for part in table.parts if part.id in before.files]
        rewritten = [part for part in kept if part.file != before.files[part.id]]
        for part in rewritten if len(rewritten) < len(kept) else ():
            if not catalog.has_rows_older_than(self._connection, part, "file"):
                yield f"the partition {part.quoted} has been truncated by itself; targets keep its rows"
