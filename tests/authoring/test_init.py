import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardmill.authoring.preview import Previewer, field_texts
from shardmill.authoring.starter.log_kinds import LOGFMT
from shardmill.rules import compile_rules
from shardmill.sources.protocol import Source
from tests.authoring.support import tree
from tests.support import SHARED, figures, needs_shared

TIME = {"__time__": "1772442004"}
ACCESS = '192.0.2.1 - - [02/Mar/2026:10:00:04 +0100] "GET /a?b=c HTTP/1.1" 200 '
TRACE = "java.io.IOException: no: disk\n\tat a.B.save(B.java:7)\nCaused by: a.CError\n\t... 3 more"
SAMPLES = {
    "json": ('{"level": "info", "@timestamp": "2026-03-02T09:00:04.5Z", "n": [1]}', "JSON Lines", {**TIME, "n": [1]}),
    "json in ms": ('{"time": 12, "ts": 1772442004500}', "JSON Lines", TIME),
    "csv": (
        'Export\nTime;Name;Note\n02.03.2026 09:00:04;Åse;"a;\nb"\n03.03.2026 09:00:04;Bo;c',
        "CSV",
        {**TIME, "Name": "Åse"},
    ),
    "combined": (ACCESS + r'5 "-" "say \"hi\"" 0.003', "nginx", {**TIME, "path": "/a?b=c", "extra": "0.003"}),
    "common": (ACCESS + "-", "Apache", {**TIME, "client": "192.0.2.1", "bytes": "-", "message": None}),
    "vhost": (f"example.com:443 {ACCESS}5", "virtual hosts", {"vhost": "example.com:443", "client": "192.0.2.1"}),
    "3164": (
        "<38>Mar  2 09:00:04 web1 sshd[8]: hi: all",
        "RFC 3164",
        {"pid": "8", "severity": "info", "message": "hi: all"},
    ),
    "debian": ("2026-03-02T10:00:04.123456+01:00 web1 kernel: a=1 b=2", "syslog", {**TIME, "program": "kernel"}),
    "5424": (
        r'<14>1 2026-03-02T09:00:04Z h app - ID7 [x@1 a="b\]"] hi',
        "5424",
        {**TIME, "msgid": "ID7", "message": "hi"},
    ),
    "logfmt": (
        r'ts=2026-03-02T09:00:04Z url=https://example.com/a?x=1 none= message="say \"a=b\"" at=192.0.2.1:80',
        "logfmt",
        {
            **TIME,
            "url": "https://example.com/a?x=1",
            "message": 'say "a=b"',
            "at": "192.0.2.1:80",
            "x": None,
            "a": None,
        },
    ),
    "logrus": ('time="2026-03-02 09:00:04" level=info', "logfmt", {**TIME, "level": "info", "raw_line": None}),
    "java": (
        f"2026-03-02 09:00:04,123 ERROR [main] a.B - failed\n{TRACE}\n2026-03-02 09:00:05,001 INFO [main] a.B - fine",
        "Java",
        {**TIME, "level": "ERROR", "exception": "java.io.IOException", "reason": "no: disk", "location": "B.java:7"},
    ),
    "bare traces": (f"{TRACE}\n{TRACE}", "Java", {"message": TRACE, "method": "a.B.save"}),
    "timed text": (
        "[2026-03-02 09:00:04,1] WARN slow\n[2026-03-02 09:00:05,2] INFO ok",
        "text",
        {**TIME, "level": "WARN"},
    ),
    "not syslog": ("2026-03-02T09:00:04Z INFO main: up", "a text log", {**TIME, "level": "INFO"}),
    "apache 2.4 errors": (
        "[Mon Mar 02 09:00:04.120000 2026] [proxy:error] [pid 7:tid 9] (111)Connection refused: "
        "[client 2001:db8::1:5012] AH00957: it failed: twice",
        "Apache error",
        {**TIME, "module": "proxy", "level": "error", "client": "2001:db8::1:5012", "text": "it failed: twice"},
    ),
    "apache 2.2 errors": (
        "[Mon Mar 02 09:00:04 2026] [warn] [client 192.0.2.1] no such file",
        "Apache error",
        {**TIME, "level": "warn", "client": "192.0.2.1", "text": "no such file"},
    ),
    "alb": (
        "h2 2026-03-02T09:00:04.120000Z app/shop/1a 2001:db8::1:2817 - -1 -1 -1 503 - 34 366 "
        '"GET https://example.com:443/?a HTTP/2.0" "curl 8" '
        'TLS_AES TLSv1.3 arn:group "Root=1-2" "example.com" "-" 0 2026-03-02T09:00:03.900000Z '
        '"waf,forward" "-" "-" "10.0.0.1:80 10.0.0.2:80" "-" "-" "-" TID_7 "-" "-" "-" new',
        "Application Load Balancer",
        {**TIME, "client": "2001:db8::1", "elb_status_code": "503", "conn_trace_id": "TID_7", "extra": "new"},
    ),
    "classic elb": (
        '2026-03-02T09:00:04.120000Z shop 192.0.2.1:2817 10.0.0.1:80 0.001 0.002 0.003 - - 82 305 "- - - " "-" - -',
        "Classic Load Balancer",
        {**TIME, "backend": "10.0.0.1:80", "sent_bytes": "305", "request": "- - - ", "ssl_protocol": "-"},
    ),
    "flows": (
        "2 123456789010 eni-1a 192.0.2.1 192.0.2.9 20641 22 6 20 4249 1772442004 1772442064 ACCEPT OK\n"
        "2 123456789010 eni-1a - - - - - - - 1772442004 1772442064 - NODATA",
        "VPC flow",
        {**TIME, "dstport": "22", "log-status": "OK"},
    ),
    "flows of chosen fields": (
        "vpc-id srcaddr tcp-flags end start\nvpc-1a 192.0.2.1 3 1772442064 1772442004",
        "VPC flow",
        {**TIME, "vpc-id": "vpc-1a", "tcp-flags": "3"},
    ),
    "prose": ("hello there\nand, goodbye", "plain text", {"message": "hello there"}),
}
SAVED = {
    "plainly": lambda text: f"{text}\n".encode(),
    "on Windows, zipped": lambda text: gzip.compress(("\ufeff" + text.replace("\n", "\r\n")).encode()),
    "as UTF-16": lambda text: f"{text}\n".encode("utf-16"),
    "with carriage returns": lambda text: f"{text}\n".replace("\n", "\r").encode(),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("kind", SAMPLES)
def test_a_sample_is_recognised_and_its_starter_parses_it_and_passes_its_test(shell, kind, saved):
    sample, name, fields = SAMPLES[kind]
    shell.write("logs/my [1].sample", SAVED[saved](sample))
    told = shell("init", "logs/my [1].sample", "--dir", "new").out
    assert name in told.splitlines()[0] and "shardmill run new/job.yaml" in told
    result = shell.json("preview", "new")
    assert result["failed"] == []
    assert {name: result["targets"]["default"][0].get(name) for name in fields} == fields
    assert "passed" in shell("test", "new").out


@pytest.mark.parametrize(
    "sample",
    [
        "time,a\n02/03/2026 09:00:04,1\n",
        '{"time": "2026-03-02T09:00:04Z"}\n{"a": 1}\n',
        "date,a\n2026-03-02,1\n",
        "<14>1 - h app - - - hi\n",
    ],
    ids=["day or month first", "missing in some", "a date alone", "syslog without a clock"],
)
def test_a_doubtful_time_is_left_unset(shell, sample):
    shell.write("sample", sample)
    assert "No unambiguous time" in shell("init", "sample").out
    assert "__time__" not in shell("preview", "job.yaml", "--json").out


def test_a_stack_trace_is_written_into_the_test_line_by_line(job):
    job.write("app.log", f"2026-03-02 09:00:04.120 ERROR [main] a.B - failed\n{TRACE}\n")
    job.command("init", "app.log", "--dir", "new")
    written = (job.folder / "new/job.test.yaml").read_text()
    assert "\n    \tat a.B.save(B.java:7)\n" in written and "\\t" not in written


def test_a_line_that_the_starter_cannot_parse_keeps_its_text(shell):
    odd = ACCESS[:-10]
    shell.write("access.log", f"{ACCESS}5\n{odd}\n")
    assert "1 passed with a warning" in shell("init", "access.log").out
    assert shell.json("preview", "job.yaml")["targets"]["default"][1]["message"] == odd


LOGFMT_PREVIEWER = Previewer(compile_rules(LOGFMT.rules), Source())


@given(
    st.dictionaries(st.sampled_from(["a", "b.c", "message"]), st.text('x:/=?& "é', min_size=1, max_size=8), min_size=1)
)
def test_the_logfmt_starter_gives_back_every_value_whole(fields):
    def written(value):
        return '"{}"'.format(value.replace('"', r"\"")) if " " in value or '"' in value else value

    [preview] = LOGFMT_PREVIEWER.of_text(" ".join(f"{name}={written(value)}" for name, value in fields.items()))
    assert field_texts(preview.outputs[0].event) == fields


@needs_shared
def test_a_real_table_passes_through_its_starter_whole(shell):
    shell("init", SHARED / "loghub/Hadoop_2k.log_structured.csv")
    shell("test", "job.yaml")
    events = shell.json("preview", "job.yaml", "--limit", 0)["targets"]["default"]
    assert len(events) == 2000 and all(event["Level"] for event in events)


def test_without_a_sample_the_starter_runs(job):
    job.command("init")
    assert figures(job.run("--workers", "1")) == (5, 5, 0, 0)
    assert job.events()[-1]["status"] == "502"


@pytest.mark.parametrize("name", ["job.yaml", "rules.dsl", "job.test.yaml", "sample.log"])
def test_nothing_is_written_if_any_file_is_in_the_way(shell, name):
    shell.write(name, "mine")
    before = tree(shell.folder)
    assert f"never overwrites, and found {name}" in shell("init", status=2).err
    assert tree(shell.folder) == before


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"\n", "empty"), (b"PK\3\4" + bytes(99), "not text"), ("a,b\nblå,1\n".encode("cp1252"), "--encoding")],
)
def test_a_sample_that_cannot_be_read_is_refused_with_the_cause(shell, content, message):
    sample = shell.write("sample", content)
    assert message in shell("init", "sample", status=2).err
    assert list(tree(shell.folder)) == [sample]
