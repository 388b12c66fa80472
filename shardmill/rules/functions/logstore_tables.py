"""Tables that are made of another logstore's events."""

from typing import Annotated, TypeAlias

from shardmill.rules.functions.resources import Argument, RowFilter, schedule_of
from shardmill.rules.functions.tables import Renamings
from shardmill.rules.parameters import Names, Number, Prepare, Resources
from shardmill.rules.registry import Example, expression
from shardmill.rules.runtime.resource_requests import LogstoreRequest
from shardmill.rules.runtime.tables import Table, no_such_column
from shardmill.rules.runtime.values import to_text

_Time: TypeAlias = Annotated[str, Prepare(lambda value: to_text(value).strip())]


@expression(
    Example(
        'res_log_logstore_pull("", "", "", "", "teams", ["service", "owner"], to_time=None, primary_keys="service")',
        {},
        [{"service": "db", "owner": "ida"}],
        runnable=False,
    )
)
def res_log_logstore_pull(
    resources: Resources,
    endpoint: Argument | None,
    ak_id: object,
    ak_secret: object,
    project: Argument | None,
    logstore: Argument,
    fields: Renamings,
    from_time: _Time | None = "begin",
    to_time: _Time | None = "end",
    fetch_include_data: RowFilter = None,
    fetch_exclude_data: RowFilter = None,
    primary_keys: Names | None = None,
    upsert_data: RowFilter = None,
    delete_data: RowFilter = None,
    max_retry_back_off: Number = 60,
    fetch_interval: Number = 2,
    base_retry_back_off: Number = 1,
    refresh_interval_max: Number | None = None,
) -> Table:
    """Return the events of a [logstore](lookups.md#logstores) as a table, with a column for each of `fields`.

    It is read once, unless `to_time=None`, which looks for new events every `fetch_interval` seconds. The four `*_data`
    arguments are `e_search` queries. With `primary_keys`, a key has the row of its latest event, or no row if that
    event matches `delete_data`. `refresh_interval_max` is an older name of `max_retry_back_off`.
    """
    columns = [new for _, new in fields]
    if unknown := [key for key in primary_keys or () if key not in columns]:
        raise ValueError(f"primary_keys must be among the fields: {no_such_column(unknown[0], columns)}")
    if delete_data and not primary_keys:
        raise ValueError("delete_data needs primary_keys, which say which row an event deletes")
    if to_time is None and not fetch_interval >= 1:
        raise ValueError("fetch_interval must be 1 second or more")
    longest_back_off = max_retry_back_off if refresh_interval_max is None else refresh_interval_max
    request = LogstoreRequest(
        schedule_of(fetch_interval if to_time is None else 0, base_retry_back_off, longest_back_off),
        (resources.secret(ak_id), resources.secret(ak_secret)),
        endpoint=endpoint or "",
        project=project or "",
        logstore=logstore,
        columns=fields,
        start=from_time or "begin",
        end=to_time or "end",
        include=fetch_include_data,
        exclude=fetch_exclude_data,
        keys=primary_keys or (),
        upsert=upsert_data,
        delete=delete_data,
    )
    return Table.decode(resources.fetch(request), ignores_case=False)
