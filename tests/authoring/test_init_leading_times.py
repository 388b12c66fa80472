import csv
import os
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardmill.authoring.starter.leading_times import find_leading_time
from shardmill.authoring.starter.recognition import recognise_lines
from shardmill.core.record_time import RecordTime, TimeReader
from tests.authoring.test_init_times_and_headers import events_of
from tests.rules.optimize.test_fast_paths import seeded
from tests.support import SHARED, needs_shared

AT = datetime(2026, 3, 14, 9, 5, 7, 120000, UTC)
TRACEBACK = '\nTraceback (most recent call last):\n  File "a.py", line 1, in <module>\nKeyError: 1'
# For each log: how `strftime` writes a record, with {} for its level, and the levels of two records.
LOGS = {
    "Python": ("%F %T,120 - app.debug - {} - failed" + TRACEBACK, "ERROR", "CRITICAL"),
    "Django": ('[%d/%b/%Y %T] {} "GET / HTTP/1.1" 200', "INFO", "WARNING"),
    "gunicorn": ("[%F %T +0000] [7] [{}] Booting worker", "INFO", "ERROR"),
    "log4j with the level first": ("{:>5} [pool 1] %F %T,120 Shop.java:7 - an Error", "INFO", "ERROR"),
    "log4j with the level after the date": ("%d %b %Y %T,120 [main] {} shop", "DEBUG", "WARN"),
    "java.util.logging": ("%b %d, %Y %-I:%M:%S %p a.B run\nINFO: started", None, None),
    "Tomcat": ("%d-%b-%Y %T.120 {} [main] a.B.run started", "INFO", "FINE"),
    "Serilog": ("[%F %T.120 +00:00 {}] started", "INF", "WRN"),
    "Ruby": ("{0}, [%FT%T.%f #7] -- : started", "I", "W"),
    "Go": ("%Y/%m/%d %T main.go:7: started", None, None),
    "zap": ("%FT%T.120Z\t{}\tshop/main.go:7\tstarted", "info", "warn"),
    "in colour": ("\x1b[2m%F %T.120\x1b[0;39m \x1b[32m{:>5}\x1b[0;39m started", "INFO", "ERROR"),
    "nginx errors": ("%Y/%m/%d %T [{}] 7#7: *1 open() failed, client: 192.0.2.1, server: a", "error", "crit"),
    "PostgreSQL": ("%F %T.120 UTC [7] {}:  select 1\n\twhere at > '2020-01-01 00:00:00'", "LOG", "STATEMENT"),
    "MySQL 8": ("%FT%T.%fZ 0 [{}] [MY-010116] [Server] starting", "System", "ERROR"),
    "MySQL 5.5": ("%y%m%d %k:%M:%S [{}] ready", "Note", "Warning"),
    "Redis": ("7:M %d %b %Y %T.120 {} Ready", "*", "#"),
    "klog": ("{}%m%d %T.%f       1 main.go:7] started", "I", "E"),
    "glog": ("{}%Y%m%d %T.%f 7 main.cc:7] started", "W", "F"),
    "logcat": ("%m-%d %T.120 {}/Shop( 7): started", "D", "W"),
    "dmesg -T": ("[%a %b %e %T %Y] usb 1-1: new device", None, None),
    "Squid": ("%s.120    245 192.0.2.1 TCP_MISS/200 512 GET http://example.com/", None, None),
    "auditd": ("type=LOGIN msg=audit(%s.120:7): pid=7 uid=0", None, None),
    "FortiGate": ('<189>date=%F time=%T devname="fw"', None, None),
    "bars": ("{}|shop|%Y%m%d-%-H:%-M:%-S:120|started", "INFO", "WARN"),
    "US": ("%-m/%-d/%Y %-I:%M:%S %p {} started", "Information", "Error"),
    "Db2": ("%F-%H.%M.%S.%f {} started", "INFO", "SEVERE"),
    "an id before the time": ("1500000042 %F %T {} paid", "INFO", "WARN"),
    "a dash that is no level": ("%F %T.120 - started", None, None),
}


def write_log(shell, text, written=AT + timedelta(days=100)):
    os.utime(shell.write("app.log", text), (written.timestamp(),) * 2)
    return shell("init", "app.log").out


@pytest.mark.parametrize("name", LOGS)
def test_the_time_level_and_start_of_each_record_are_found(shell, name):
    record, *levels = LOGS[name]
    times = [AT, AT + timedelta(hours=6, seconds=1)]
    written = [
        time.strftime(record.replace("%s", str(int(time.timestamp())))).format(level)
        for time, level in zip(times, levels, strict=True)
    ]
    write_log(shell, "\n".join(written) + "\n")
    found = [(int(event.get("__time__", 0)), event.get("level")) for event in events_of(shell)]
    assert found == [(int(time.timestamp()), level) for time, level in zip(times, levels, strict=True)]


def test_records_that_differ_in_the_t_of_their_iso_times_stay_apart(shell):
    write_log(shell, "2026-03-14 09:05:07 a\n2026-03-14T10:05:07+01:00 b\n2026-03-14  9:05:07 c\n")
    assert [event["__time__"] for event in events_of(shell)] == [str(int(AT.timestamp()))] * 3


def test_a_time_is_found_after_any_number_of_words(shell):
    records = [f"{thread} 2026-03-14 09:05:07 up\n  since 2020-01-01 00:00:00" for thread in ("main", "Timer for 1")]
    write_log(shell, "\n".join(records))
    assert events_of(shell) == [{"message": record, "__time__": str(int(AT.timestamp()))} for record in records]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("[    0.120000] ERROR one", "[12345.000001] ERROR two"),
        ("09:05:07.120 [main] ERROR one", "09:05:08.120 [main] ERROR two"),
        ("ERROR:root:one", "ERROR:root:two"),
    ],
)
def test_records_without_a_date_still_get_their_start_and_level(shell, first, second):
    assert "No unambiguous time" in write_log(shell, f"{first}{TRACEBACK}\n{second}\n{second}\n")
    assert events_of(shell) == [{"message": text, "level": "ERROR"} for text in (first + TRACEBACK, second, second)]


@pytest.mark.parametrize(
    "text",
    [
        "order 1500000042 paid\norder 1100000007 paid\norder 1700000001 paid\n",
        "call 1900000001 ended\ncall 1900000002 ended\n",
        "one\ntwo\nthe meeting is on 2026-03-14 09:05:07\nfour\n",
        "aa:bb:cc:10:20:30 up\n10:20:30:aa:bb:cc down\n",
    ],
    ids=["ids far apart", "numbers in the future", "a mention", "hardware addresses"],
)
def test_what_only_looks_like_a_time_is_left_alone(shell, text):
    assert "plain text" in write_log(shell, text)
    assert events_of(shell) == [{"message": line} for line in text.splitlines()]


@pytest.mark.parametrize(
    ("times", "written", "first", "reason"),
    [
        (["02/03/2026 23:59:00", "03/03/2026 00:01:00"], "2026-12-01", "2026-03-02", "through midnight"),
        (["02/03/2026 23:59:00", "02/04/2026 00:01:00"], "2026-12-01", "2026-02-03", "through midnight"),
        (["02/03/2026 09:00:00"], "2026-03-04", "2026-03-02", "in that week"),
        (["26/03/02 09:00:00"], "2026-12-01", "2026-03-02", "years older"),
    ],
)
def test_an_ambiguous_date_is_settled_by_evidence_that_is_named(shell, times, written, first, reason):
    told = write_log(shell, "".join(f"{time} up\n" for time in times), datetime.fromisoformat(f"{written}T00Z"))
    assert "is ambiguous" in told and reason in told
    assert str(datetime.fromtimestamp(int(events_of(shell)[0]["__time__"]), UTC).date()) == first


@pytest.mark.parametrize(
    "text", ["02/03/2026 09:00:01 up\n", "01/03/2026 09:00:01 monthly\n01/04/2026 09:00:01 monthly\n"]
)
def test_without_evidence_the_job_offers_each_reading_of_a_date(shell, text):
    assert "March 2026 or 3 " in write_log(shell, text)
    assert "__time__" not in events_of(shell)[0]
    job = shell.folder / "job.yaml"
    job.write_text(job.read_text().replace("# time:", "time:", 1))
    time = shell.json("preview", "job.yaml")["targets"]["default"][0]["__time__"]
    assert f"{datetime.fromtimestamp(int(time), UTC):%d/%m/%Y %T}" == text[:19]


@seeded(100)
@given(
    st.sampled_from(["", "[", "web-1 ", "[a b] [c] ", "x|y|", "t=", '"', "<13>", "é.(*) "]),
    st.sampled_from(["%F %T", "%FT%T.%fZ", "%d.%m.%Y %T", "%a %b %e %T %Y", "%Y%m%dT%H%M%S", "%d %B %Y %T %z"]),
    st.lists(st.datetimes(datetime(2001, 1, 1), datetime(2026, 1, 1), timezones=st.just(UTC)), min_size=2, max_size=4),
)
def test_a_pattern_from_one_record_reads_all_others_of_its_log(prefix, format, times):
    lines = [f"{prefix}{time.strftime(format)} text" for time in times]
    setting = find_leading_time(lines[:1], AT.timestamp()).time.setting
    assert TimeReader(RecordTime(**setting), 0).read(lines) == [int(time.timestamp()) for time in times]


PIECES = ["2026", "03", "7", "260314", "090507", "1772442004", "Mar", "PM", "Z", "INFO", "9:05:07", "٣", "\n"]


@seeded(300)
@given(st.lists(st.sampled_from([*PIECES, *"   \t-/.:,[]|^\\%T+"]), max_size=20))
def test_any_text_is_recognised_as_something(pieces):
    assert recognise_lines("".join(pieces), "app.log", AT.timestamp()).name


@needs_shared
@pytest.mark.parametrize(
    ("name", "format"),
    [("Hadoop", "%Y-%m-%d %H:%M:%S,%f"), ("Spark", "%y/%m/%d %H:%M:%S"), ("Zookeeper", "%Y-%m-%d %H:%M:%S,%f")],
)
def test_real_logs_get_the_times_and_levels_of_their_published_parse(shell, name, format):
    shell("init", SHARED / f"loghub/{name}_2k.log")
    with (SHARED / f"loghub/{name}_2k.log_structured.csv").open() as file:
        rows = list(csv.DictReader(file))
    times = [datetime.strptime(f"{row['Date']} {row['Time']}", format).replace(tzinfo=UTC) for row in rows]
    expected = [(str(int(time.timestamp())), row["Level"]) for time, row in zip(times, rows, strict=True)]
    assert [(event["__time__"], event["level"]) for event in events_of(shell)] == expected
