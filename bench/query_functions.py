"""CPU time of the query functions that are written in Python or built from several of DuckDB's.

python bench/query_functions.py [ROWS] [WORD]
"""

import sys
import tempfile
import time
from pathlib import Path

import duckdb
from mmdb_writer import MMDBWriter
from netaddr import IPSet

from shardmill.errors import ShardmillError
from shardmill.query.engine import run_query
from shardmill.query.rows import Field, JobRows, Range, Scan, joined_lines, literal

COLUMNS = {
    "ip": "concat_ws('.', 10 + hash(i % 100000) % 200, hash(i % 100000, 1) % 256, hash(i % 100000, 2) % 256, 7)",
    "took": "(hash(i) % 1000000 / 1000)::VARCHAR",
    "size": "(hash(i, 3) % 50000)::VARCHAR",
    "user": "'u' || i % 20000",
    "step": "['view', 'cart', 'pay'][(hash(i, 4) % 3)::INTEGER + 1]",
    "line": "'id=' || i || ',n=' || i % 7 || ',n=2'",
    "doc": """'{"a":' || i || ',"b":[1,2,3]}'""",
}
SCALARS = [
    *("lower(line)", "ip_to_city(ip)", "geohash(ip_to_geo(ip))", "ip_to_domain(ip)", "ip_prefix(ip, 16)"),
    *("is_subnet_of('10.0.0.0/8', ip)", "crc32(line)", "sha512(line)", "hmac_sha256(line, 'key')"),
    *("strrpos(line, ',')", "bitwise_left_shift(size, 2)", "width_bucket(took, 0, 1000, 10)", "to_base(size, 36)"),
    *("format_datetime(__time__, 'yyyy-MM-dd HH:mm')", "to_iso8601(__time__)", "date_format(__time__, '%v %D')"),
    *("parse_datetime(format_datetime(__time__, 'yyyyMMddHH'), 'yyyyMMddHH')", "format_data_size(size, 'KB')"),
    *("json_size(doc, '$.b')", "json_extract_long(doc, '$.a')", "json_object_flatten(doc)"),
    *("split_to_multimap(line, ',', '=')", r"regexp_extract_map(line, '(\w+)=(\d+)')"),
    *("zip_with(split(line, ','), split(ip, '.'), (a, b) -> a || b)", "array_union(split(line, ','), split(ip, '.'))"),
    "transform_values(json_object_flatten(doc), (k, v) -> length(v))",
    *("csv_extract_map(line, ',', '\"', array['a', 'b', 'c'])", "normal_cdf(500, 100, took)"),
    "st_contains(st_polygon('polygon ((0 0, 500 0, 0 25000, 0 0))'), st_point(took, size))",
]
QUERIES = [
    *(f"select count({each})" for each in SCALARS),
    *("select numeric_histogram(10, took)", "select approx_percentile(took, size, 0.95)", "select checksum(line)"),
    *("select approx_most_frequent(3, ip)", "select cardinality(approx_set(ip))"),
    *("select cardinality(map_agg(ip, size))", "select cardinality(multimap_agg(user, size))"),
    "select count(h) from (select numeric_histogram(5, took) as h group by user)",
    "select sum(n) from (select window_funnel(9999, __time__, step, array['view', 'cart', 'pay']) n group by user)",
    "select count(*) from log join users using (user)",
]


class ParquetRows:
    def __init__(self, path: Path, count: int) -> None:
        self._path = str(path)
        columns = ", ".join(f'{sql} AS "{name}"' for name, sql in COLUMNS.items())
        duckdb.execute(f"COPY (SELECT 1772366400 + i // 10 AS t, {columns} FROM range({count}) r(i)) TO '{path}'")

    def scan(self, ranges: list[Range]) -> Scan:
        fields = {name: Field(f'"{name}"', "text") for name in COLUMNS}
        return Scan(f"read_parquet({literal(self._path)})", "t", fields, ["line"], joined_lines, files=[self._path])


def write_ip_database(path: Path) -> None:
    writer = MMDBWriter()
    for first in range(10, 210):
        names = {"names": dict.fromkeys(("de", "en", "es", "fr", "ja", "ru", "zh-CN"), f"Place {first}")}
        location = {"latitude": first / 3, "longitude": first / 2}
        record = {"continent": names, "country": names, "subdivisions": [names], "city": names, "location": location}
        writer.insert_network(IPSet([f"{first}.0.0.0/8"]), record)
    writer.to_db_file(str(path))


def main(count: str = "2000000", word: str = "") -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_ip_database(folder / "ip.mmdb")
        users = ParquetRows(folder / "users.parquet", 20_000)
        rows = JobRows(
            ParquetRows(folder / "log.parquet", int(count)), "", {"users": lambda: users}, [folder / "ip.mmdb"]
        )
        for query in (each for each in QUERIES if word in each):
            start = time.process_time()
            try:
                run_query(f"* | {query}", rows)
            except ShardmillError as error:
                query = f"{query}: {error}"
            print(f"{time.process_time() - start:6.2f} CPU-s  {query}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
