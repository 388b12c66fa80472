"""A job's targets as tables, and the file in which its queries look up addresses."""

import pytest
from mmdb_writer import MMDBWriter
from netaddr import IPSet

import shardmill
from shardmill.errors import InvalidInput
from shardmill.query.errors import BadQuery
from tests.logstore.support import NOON
from tests.query.support import Queried

JOB = """
source: {type: files, path: in/}
targets:
  web-log: {type: logstore, path: web}
  all: {type: logstore, path: users}
  empty: {type: logstore, path: empty}
  screen: {type: stdout}
"""
VISITS = [(0, "7", "203.0.113.9", 200), (1, "7", "2001:db8::5", 500), (2, "8", "10.0.0.1", 200), (3, "9", "-", 200)]
BERGEN = {
    "country": {"iso_code": "NO", "names": {"en": "Norway"}},
    "subdivisions": [{"iso_code": "46", "names": {"en": "Vestland"}}],
    "city": {"names": {"en": "Bergen"}},
    "location": {"latitude": 60.39, "longitude": 5.32},
}


def write_database(path, records):
    writer = MMDBWriter(ip_version=6, ipv4_compatible=True)
    for network, record in records.items():
        writer.insert_network(IPSet([network]), record)
    writer.to_db_file(str(path))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    visits = [{"__time__": NOON + at, "user": user, "ip": ip, "status": status} for at, user, ip, status in VISITS]
    Queried(folder, "web").write([*visits, {"__time__": NOON - 60, "user": "8", "ip": "::1", "status": 404}])
    users = [(NOON, 7, "ada"), (NOON, 8, "bo"), (NOON - 60, 8, "bo")]
    Queried(folder, "users").write([{"__time__": at, "id": id, "user": str(id), "name": it} for at, id, it in users])
    write_database(folder / "city.mmdb", {"203.0.113.0/24": BERGEN, "2001:db8::/32": {"country": BERGEN["country"]}})
    write_database(folder / "asn.mmdb", {"203.0.113.0/25": {"autonomous_system_organization": "Fjord Net"}})
    return folder


def query(folder, text, more=""):
    (folder / "job.yaml").write_text(JOB + more)
    return shardmill.run_query(folder / "job.yaml", "web-log", text, start=NOON, end=NOON + 60)


def rows(folder, text, more=""):
    return [tuple(row.values()) for row in query(folder, text, more)]


@pytest.mark.parametrize("table", ["web-log", '"web-log"', "WEB-LOG", "web-log as w", "log"])
def test_the_targets_own_name_means_what_log_means(folder, table):
    assert rows(folder, f"status: 200 | select count(*) from {table} where status < 300") == [(3,)]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select name, count(*) from log l join all u on l.user = u.id group by 1 order by 1", [("ada", 1), ("bo", 1)]),
        ("select user, name from log left join all using (user) order by 1", [("7", "ada"), ("8", "bo"), ("9", None)]),
        ("select ip from log where not exists (select 1 from all where id = log.user)", [("-",)]),
        ("select name from all where exists (select 1 from log where ip = '10.0.0.1' and user = id)", [("bo",)]),
        ("select count(*) from log where user in (select id from all)", [(2,)]),
        ("select name from all union all select ip from log where user = '9' order by 1", [("-",), ("ada",), ("bo",)]),
        ("select count(*), count(e.note) from log left join empty e using (user)", [(3, 0)]),
        ("select compare(n, 60) from (select count(*) as n from all)", [([2.0, 1.0, 2.0],)]),
        ("select max(__time__) from log join all using (user)", [(NOON + 2,)]),
        ("select u.* from log join all u on ip = '10.0.0.1' and name = 'bo'", [(NOON, 8, "8", "bo")]),
    ],
)
def test_other_targets_are_tables_that_the_range_limits_and_the_search_does_not(folder, sql, expected):
    assert rows(folder, f"status: 200 | {sql}") == expected


def test_a_field_that_a_joined_target_lacks_is_remarked_on_with_the_targets_name(folder):
    [warning] = query(folder, "* | select u.nme from log join all u using (user)").warnings
    assert warning.startswith("all: no event in this time range has the field 'nme'")


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select user from log join all on status > id", "(?i)column 12: ambiguous .*user"),
        ("select 1 from emty", "there is no table emty; did you mean 'empty'"),
        ("select 1 from 'city.mmdb'", "there is no table"),
        ("select 1 from read_blob('city.mmdb')", "there is no"),
        ("select 1 from screen", "'screen' cannot be queried"),
    ],
)
def test_a_table_or_name_that_cannot_be_resolved_is_refused(folder, sql, message):
    with pytest.raises(InvalidInput, match=message):
        query(folder, f"* | {sql}", "ip_database: city.mmdb")


def test_addresses_are_located_in_the_jobs_databases(folder):
    calls = [f"ip_to_{part}(ip)" for part in ("country", "country_code", "province", "city", "geo", "provider")]
    sql = f"* | select {', '.join(calls)}, ip_to_province(ip, 'en'), ipv6_to_country(ip) order by __time__"
    assert rows(folder, sql, "ip_database: [city.mmdb, asn.mmdb]") == [
        ("Norway", "NO", "Vestland", "Bergen", "60.39,5.32", "Fjord Net", "46", "Norway"),
        ("Norway", "NO", *[None] * 5, "Norway"),
        *[(None,) * 8] * 2,
    ]
    grouped = "* | select ip_to_country(ip) as c, count(*) where ip_to_domain(ip) != 'intranet' group by c"
    assert rows(folder, grouped, "ip_database: city.mmdb") == [("Norway", 2)]


def test_locating_without_a_database_says_how_to_name_one(folder):
    with pytest.raises(BadQuery, match=r"column 15: 'ip_to_city' needs a database .* ip_database: "):
        query(folder, "* | select 1, ip_to_city(ip) where false")


@pytest.mark.parametrize(("name", "cause"), [("none.mmdb", "No such file"), ("job.yaml", "not in MaxMind's format")])
def test_an_unreadable_database_fails_only_the_queries_that_need_it(folder, name, cause):
    with pytest.raises(InvalidInput, match=cause):
        query(folder, "* | select ip_to_city(ip)", f"ip_database: {name}")
    assert rows(folder, "* | select count(ip_to_domain(ip))", f"ip_database: {name}") == [(3,)]
