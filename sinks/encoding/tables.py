"""What database targets share: the table's name, the columns of a new table, and which column each field goes to."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from msgspec import Raw

from shardmill.core.settings import BadSetting
from shardmill.errors import Unavailable
from sinks.encoding.columns import EXTRA, NULL
from sinks.encoding.field_types import Kind

WHOLE_EVENT = "event"


class TableSettings(Protocol):
    @property
    def table(self) -> str: ...
    @property
    def columns(self) -> list[str]: ...
    @property
    def json_column(self) -> str | None: ...
    @property
    def other_fields(self) -> Literal["keep", "drop"]: ...
    @property
    def kinds(self) -> dict[str, Kind]: ...


def check_table_settings(settings: TableSettings) -> None:
    names = settings.table.split(".")
    if len(names) > 2 or not all(names) or "\0" in settings.table:
        raise BadSetting("write a table's name, such as events or logs.events", "table")
    if "{" in settings.table.replace("${", ""):
        raise BadSetting("a table's name has no placeholders; route events to several targets with e_output", "table")
    declared = (*settings.columns, *settings.kinds)
    if (settings.json_column or EXTRA) in declared:
        raise BadSetting(
            f"{settings.json_column or EXTRA} is the column for other fields; do not declare it", "columns"
        )
    if not all(declared):
        raise BadSetting("a column needs a name", "columns")


def no_column_for(field: str) -> str:
    return (
        f"the table has no column for the field '{field[:100]}'; "
        f"add one, or a column {EXTRA} for all such fields, or set 'other_fields: drop'"
    )


def new_columns(settings: TableSettings, key: Sequence[str] = ()) -> dict[str, Kind]:
    columns: dict[str, Kind] = dict.fromkeys((*key, *settings.columns), "text")
    columns.update(settings.kinds)
    if settings.other_fields == "keep" or not columns:
        columns[settings.json_column or (EXTRA if columns else WHOLE_EVENT)] = "json"
    return columns


@dataclass(frozen=True)
class ColumnMapping:
    """Which column each field goes to, in the table as it is now."""

    named: list[str]
    """The columns that each take the field of their name."""
    rest: str | None
    """The column that takes all other fields, as a JSON object."""
    drops: bool
    """Whether fields without a column are dropped."""

    @classmethod
    def of(cls, settings: TableSettings, columns: Sequence[str], event_columns: Collection[str]) -> "ColumnMapping":
        """`columns` are the table's writable columns, and `event_columns` those among them that could hold a whole
        event.
        """
        by_name = {name.lower(): name for name in columns} | {name: name for name in columns}

        def column(name: str) -> str | None:
            return by_name.get(name) or by_name.get(name.lower())

        for name in (*settings.columns, *filter(None, [settings.json_column])):
            if not column(name):
                raise Unavailable(f"Misconfigured: the table {settings.table} has no column '{name}' to write to")
        if not columns:
            raise Unavailable(f"Misconfigured: the table {settings.table} has no column to write to")
        declared = list(filter(None, map(column, (*settings.columns, *settings.kinds))))
        rest = column(settings.json_column or EXTRA) or next((n for n in event_columns if n not in declared), None)
        named = [name for name in dict.fromkeys(declared if settings.columns else columns) if name != rest]
        drops = settings.other_fields == "drop" and bool(named)
        return cls(named, None if drops else rest, drops)

    @property
    def columns(self) -> list[str]:
        return [*self.named, self.rest] if self.rest else self.named

    def match_case(self, events: Iterable[dict[str, Raw]], fields: set[str]) -> set[str]:
        """Rename fields to the letter case of their columns, since SQL folds unquoted names.

        `fields` are the names in `events`. Return them together with the new names.
        """
        by_lower_case = {name.lower(): name for name in self.named}
        others = fields.difference(self.named)
        renames = {field: by_lower_case[field.lower()] for field in others if field.lower() in by_lower_case}
        for event in events if renames else ():
            for field in sorted(renames.keys() & event.keys()):
                if renames[field] not in event:
                    event[renames[field]] = event.pop(field)
        return fields.union(renames.values())

    def unstorable(self, events: Iterable[dict[str, Raw]], fields: set[str]) -> dict[int, str]:
        """Return the index of each event that has a field with no column to go to, and the reason for refusing it."""
        if self.rest or self.drops or not (unmapped := fields.difference(self.named)):
            return {}
        return {
            index: no_column_for(lost[0])
            for index, event in enumerate(events)
            if (lost := [name for name, value in event.items() if name in unmapped and value != NULL])
        }
