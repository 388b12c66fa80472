"""Supplies the year or date that a time lacks, from the modification time of its file."""

from calendar import isleap
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

NO_YEAR = 4
"""A placeholder until the year is supplied. It is a leap year, so that 29 February can be read."""
_YEAR_LEEWAY = timedelta(days=1)
"""How far a time may lie after its file's modification time, since its writer's zone may be ahead of the
assumed one.
"""
_DATE_LEEWAY = timedelta(hours=1)
"""The same for a time of day without a date. It can only allow for clocks that are slightly apart."""


class Reference(NamedTuple):
    written: float
    """The modification time of the text's file, in Unix seconds. For text from no file, the time of reading it."""
    year: int | None = None
    """The year that the user has set. It overrides `written`."""


def with_year(moment: datetime, reference: Reference, zone: tzinfo | None) -> datetime:
    """Give a time the latest year in which it is not after the reference, so that a log may span New Year."""
    if reference.year:
        return moment.replace(reference.year)
    latest = _local(reference.written, moment.tzinfo or zone, _YEAR_LEEWAY)
    month, day = moment.month, moment.day
    year = latest.year - ((month, day, moment.time()) > (latest.month, latest.day, latest.time()))
    while day == 29 and month == 2 and not isleap(year):
        year -= 1
    return moment.replace(year)


def with_date(moment: datetime, reference: Reference, zone: tzinfo | None) -> datetime:
    """Give a time of day the latest date on which it is not after the reference, so that a log may span midnight."""
    latest = _local(reference.written, moment.tzinfo or zone, _DATE_LEEWAY)
    return datetime.combine(latest - timedelta(moment.time() > latest.time()), moment.timetz())


@lru_cache(64)
def _local(written: float, zone: tzinfo | None, leeway: timedelta) -> datetime:
    """This ends on a second's last microsecond, so that a fraction of a second never changes a year or a date."""
    return datetime.fromtimestamp(written, zone or UTC).replace(microsecond=999_999) + leeway
