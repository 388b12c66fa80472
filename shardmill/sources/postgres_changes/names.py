"""Table names as users write them, and the name of a job's slot."""

import re
import secrets
from typing import NamedTuple

_PART = r'\s*("(?:[^"\0]|"")+"|[^".*\s\0]+)\s*'
_NAME = re.compile(rf"(?:{_PART}\.)?{_PART}")


class TableName(NamedTuple):
    schema: str
    table: str

    @classmethod
    def parse(cls, written: str) -> "TableName":
        """As in SQL, a name without quotes is taken in lower case. The schema is `public` unless one is given."""
        if not (found := _NAME.fullmatch(written)):
            raise ValueError(f"'{written}' is not a table's name, such as public.orders or public.\"Order Lines\"")
        return cls(*map(_unquoted, found.groups("public")))

    def __str__(self) -> str:
        return f"{self.schema}.{self.table}"


def _unquoted(part: str) -> str:
    return part[1:-1].replace('""', '"') if part.startswith('"') else part.encode().lower().decode()


def slot_prefix(job: str) -> str:
    return f"shardmill_{re.sub('[^a-z0-9]', '_', job.lower())[:30]}_"


def new_slot_name(job: str) -> str:
    """The random part keeps jobs of the same name from taking each other's slot."""
    return slot_prefix(job) + secrets.token_hex(4)
