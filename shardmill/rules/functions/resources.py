"""Values from outside the script: job parameters, files, objects and database tables."""

import codecs
import re
from pathlib import PurePosixPath
from typing import Annotated, TypeAlias, cast, get_args

from shardmill.rules.functions.tables import Renamings
from shardmill.rules.parameters import Number, Prepare, Resources, Text
from shardmill.rules.registry import Example, expression, statement
from shardmill.rules.runtime.resource_requests import Content, FileRequest, Format, ObjectRequest, Schedule, SqlRequest
from shardmill.rules.runtime.resource_scope import argument_text, parameter_text
from shardmill.rules.runtime.tables import Table
from shardmill.rules.runtime.values import brief, parse_json, to_text
from shardmill.rules.search.syntax import parse_query

Argument: TypeAlias = Annotated[str, Prepare(argument_text)]
"""Text that may have `${NAME}` in it."""

_FORMATS_BY_SUFFIX = {".csv": "csv", ".tsv": "csv", ".psv": "csv", ".json": "json", ".mmdb": "binary"}


@expression(Example('res_local("region", default="eu")', {}, "eu"))
def res_local(resources: Resources, param: Text, default: object = None, type: Text = "auto") -> object:
    """Return one of the job's `parameters`, or `default`.

    The type `auto` reads it as JSON if it is JSON, else as text; `JSON` gives `default` unless it is JSON; `raw` always
    gives text. A parameter with `${NAME}` in it can be used only as an argument of another `res_*` function.
    """
    if type.lower() not in ("auto", "json", "raw"):
        raise ValueError(f"type must be auto, JSON or raw, not {brief(type)}")
    text = resources.parameter(param)
    if text is None:
        return default
    try:
        value = text if type.lower() == "raw" else parse_json(text)
    except ValueError:
        value = text if type.lower() == "auto" else default
    return resources.hand_out(param, text, value)


@statement(Example('res_local_update({"site": "oslo"})\ne_set("site", res_local("site"))', {}, {"site": "oslo"}))
def res_local_update(resources: Resources, data: object, reset: object = False, once: object = True) -> None:
    """Set parameters for the calls of `res_local` further down. With `reset`, all other parameters are forgotten.

    It acts once, when the script is compiled, whatever `once` says and even inside a branch.
    """
    if not isinstance(data, dict):
        raise ValueError(f"data must be a dict, not {brief(data)}")
    resources.update({to_text(name): parameter_text(value) for name, value in data.items()}, bool(reset))


def _content(format: str, encoding: str, errors: str, is_gzip: bool, delimiter: str | None = None) -> Content:
    if format.lower() not in get_args(Format):
        raise ValueError(f"format must be one of {', '.join(get_args(Format))}, not {brief(format)}")
    if delimiter is not None and len(delimiter) != 1:
        raise ValueError(f"sep must be one character, not {brief(delimiter)}")
    codecs.lookup_error(errors)
    return Content(cast(Format, format.lower()), codecs.lookup(encoding).name, errors, is_gzip, delimiter)


def _value(data: bytes, content: Content, ignores_case: bool = True) -> object:
    if content.format == "csv":
        return Table.decode(data, ignores_case)
    if content.format == "json":
        return parse_json(data)
    return data.decode() if content.format == "text" else data


def schedule_of(interval: float, first_back_off: float, longest_back_off: float) -> Schedule:
    if not all(seconds >= 0 for seconds in (interval, first_back_off, longest_back_off)):
        raise ValueError("intervals and back-offs must be 0 seconds or more")
    return Schedule(interval, first_back_off, longest_back_off)


@expression(Example('res_file("owners.csv")', {}, [{"service": "db", "owner": "ida"}], runnable=False))
def res_file(
    resources: Resources,
    path: Argument,
    format: Text = "auto",
    encoding: Text = "utf-8",
    sep: Text | None = None,
    case_insensitive: object = True,
) -> object:
    """Return a local file, and load it again whenever it changes. A relative path starts at the job file's folder.

    A folder gives the text of its files, in the order of their names, without hidden ones.

    The format `csv` gives a table, `json` a value, `text` text and `binary` bytes. `auto` goes by the name: `.csv`,
    `.tsv`, `.psv`, `.json`, `.mmdb` (binary), or else text; `.gz` may follow. The header and separator of a CSV file
    are found as for a source, and look-ups in it ignore case unless `case_insensitive=False`.
    """
    name = path.lower()
    if format == "auto":
        format = _FORMATS_BY_SUFFIX.get(PurePosixPath(name.removesuffix(".gz")).suffix, "text")
    content = _content(format, encoding, "strict", name.endswith(".gz"), sep)
    # A file is checked at every refresh, since that costs only a `stat`.
    request = FileRequest(Schedule(interval=1e-6, longest_back_off=5), (), path, content)
    return _value(resources.fetch(request), content, bool(case_insensitive))


@expression(
    Example(
        'res_oss_file("https://s3.example.com", "${KEY_ID}", "${KEY}", "lookups", "owners.csv")',
        {},
        "service,owner\ndb,ida\n",
        runnable=False,
    )
)
def res_oss_file(
    resources: Resources,
    endpoint: Argument,
    ak_id: object,
    ak_key: object,
    bucket: Argument,
    file: Argument,
    format: Text = "text",
    change_detect_interval: Number = 0,
    base_retry_back_off: Number = 1,
    max_retry_back_off: Number = 60,
    encoding: Text = "utf8",
    error: Text = "ignore",
    decompress: Text | None = None,
    region: Argument | None = None,
) -> object:
    """Return an object from an S3-compatible store: `text`, `binary`, or `csv` or `json` as `res_file` reads them.

    It is checked for changes every `change_detect_interval` seconds; 0 loads it once. Only the given keys are used, and
    empty keys read a public object. `decompress` may be `"gzip"`. Needs the extra `s3`.
    """
    if decompress and decompress.lower() != "gzip":
        raise ValueError(f'decompress must be "gzip" or None, not {brief(decompress)}')
    content = _content(format, encoding, error, bool(decompress))
    schedule = schedule_of(change_detect_interval, base_retry_back_off, max_retry_back_off)
    secrets = (resources.secret(ak_id), resources.secret(ak_key))
    return _value(resources.fetch(ObjectRequest(schedule, secrets, endpoint, bucket, file, region, content)), content)


def _row_filter(value: object) -> str | None:
    if not value:
        return None
    # SLS's examples of these filters, unlike its other queries, put names and values in single quotes.
    query = re.sub(r"""^\s*'(\w+)'\s*:\s*'([^'"]*)'\s*$""", r'\1: "\2"', to_text(value))
    parse_query(query)
    return query


RowFilter: TypeAlias = Annotated[str | None, Prepare(_row_filter)]


@expression(
    Example(
        'res_rds_mysql("db.example.com", "reader", "${DB_PASSWORD}", "shop", table="owners", refresh_interval=300)',
        {},
        [{"service": "db", "owner": "ida"}],
        runnable=False,
    )
)
def res_rds_mysql(
    resources: Resources,
    address: Argument,
    username: Argument,
    password: object,
    database: Argument,
    table: Argument | None = None,
    sql: Argument | None = None,
    fields: Renamings | None = None,
    fetch_include_data: RowFilter = None,
    fetch_exclude_data: RowFilter = None,
    refresh_interval: Number = 0,
    base_retry_back_off: Number = 1,
    max_retry_back_off: Number = 60,
    primary_keys: object = None,
    use_ssl: object = False,
    update_time_key: object = None,
    deleted_flag_key: Text | None = None,
    connector: Text = "mysql",
    ssl_ca: Argument | None = None,
) -> Table:
    """Return a MySQL table or query result as a table, or a PostgreSQL one with `connector="pgsql"`.

    `fields` picks columns and renames them with `(column, new name)`. The two `fetch_*` filters are `e_search` queries
    on each row, and rows whose `deleted_flag_key` column is set are left out. The whole result is read again every
    `refresh_interval` seconds; 0 loads it once. `primary_keys` and `update_time_key` have no effect. `use_ssl` demands
    TLS, and the file `ssl_ca` also verifies the server. Needs the extra `mysql` or `postgres`.
    """
    if connector not in ("mysql", "pgsql"):
        raise ValueError(f"connector must be mysql or pgsql, not {brief(connector)}")
    if not (table or sql):
        raise ValueError("give either table or sql")
    request = SqlRequest(
        schedule_of(refresh_interval, base_retry_back_off, max_retry_back_off),
        (resources.secret(password),),
        connector=connector,
        address=address,
        username=username,
        database=database,
        table=table,
        sql=sql,
        columns=fields or (),
        include=fetch_include_data,
        exclude=fetch_exclude_data,
        deleted_flag=deleted_flag_key,
        uses_tls=bool(use_ssl or ssl_ca),
        authority_file=ssl_ca,
    )
    return Table.decode(resources.fetch(request), ignores_case=False)
