"""A slice must give what its records give one at a time, whichever fast paths it takes."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill.batch import LIVE, Batch, Piece
from shardmill.core.events import encode_lines
from shardmill.rules import Context, compile_rules
from shardmill.sources import SOURCES
from workers.transform import Transform

NOON = 1772366400
JSON_LINES = [
    *[b'{"at":"2026-03-01T12:00:0%d.5Z","n":"%d","http":{"at":%d,"m":"GET"}}' % (n, n, NOON + n) for n in range(4)],
    b'{"at":1772366400123,"n":"x","http":{"at":"2026-03-01 12:00:09","m":"PUT"},"__source__":"own"}',
    b'{"at":"2026-03-01T12:00:00Z","n":"1","http":"{\\"at\\":1772366407}","http.at":"1772366408"}',
    b'{"at":"2026-03-01T12:00:00Z","n":"1","http":"{\\"at\\":1772366407}","v":NaN}',
    *[b'{"at":null,"http":[1]}', b'{"at":"01/02/2026"}', b'{"at":', b'{"n":"\xff"}', b"", b"7"],
]
TEXT_LINES = [
    *[b"[2026-03-01 12:00:0%d,25] n=%d" % (n, n) for n in range(4)],
    *["[1772366400] n=é".encode(), b"[1772366400] other", b"[soon] n=1", b"n=1", b"[1772366400] \xff", b" ", b""],
]
JSON_RULES = 'e_set("m", json_select(v("http"), "m"), "n", ct_int(v("n")))\ne_drop_fields("http")'
TEXT_RULES = 'e_regex("message", r"n=(?P<n>\\w+)")\ne_set("n", ct_int(v("n")))'
JOBS = {
    "a field": ({"format": "jsonl", "time": {"field": "at"}}, JSON_RULES, JSON_LINES),
    "a nested field": ({"format": "jsonl", "time": {"field": "http.at"}}, JSON_RULES, JSON_LINES),
    "a pattern": ({"time": {"pattern": r"\[(.*?)\]"}}, TEXT_RULES, TEXT_LINES),
    "several lines": ({"time": {"pattern": r"\[(.*?)\]"}, "multiline": {"start": r"^\["}}, TEXT_RULES, TEXT_LINES),
}
PIECE = Piece("shard", "app.log", 0, 0, 0)


def transform(job, **options):
    source, rules, _ = JOBS[job]
    built = SOURCES.build({"type": "files", "path": "in", "origin": True, **source}, "source")
    return Transform(built, compile_rules(rules, **options), Batch(LIVE, NOON, [PIECE], "web1"))


def run(transform, *slices):
    results = [transform.run(PIECE, offset, data, Context(NOON, "b")) for offset, data in slices]
    lines = b"".join(encode_lines(each.outcome.targets.get("default", [])) for each in results).splitlines()
    letters = [letter for each in results for letter in each.letters]
    return list(map(json.loads, lines)), letters, sum(each.ingest for each in results)


@pytest.mark.parametrize("job", JOBS)
def test_a_slice_gives_the_events_and_dead_letters_of_its_records(job):
    fast, plain = transform(job), transform(job, shortcuts=False)

    @settings(derandomize=True, database=None, deadline=None, max_examples=100)
    @given(st.lists(st.sampled_from(JOBS[job][2]), min_size=1, max_size=8), st.sampled_from([b"\n", b"\r\n"]))
    def check(lines, ending):
        data = ending.join([*lines, b""])
        assert run(fast, (0, data)) == run(plain, *plain.record_format(PIECE.layout).records(data))

    check()


def test_a_nested_time_is_found_in_an_object_in_a_string_and_under_its_whole_name():
    data = b"\n".join([JSON_LINES[1], b'{"at":', *JSON_LINES[5:8], b""])
    events, letters, ingest = run(transform("a nested field"), (0, data))
    assert [(event["__time__"], event["__source__"]) for event in events] == [
        (str(NOON + later), "web1") for later in (1, 8, 7)
    ]
    assert [(each.stage, each.offset) for each in letters] == [
        ("decode", data.index(b'{"at":\n')),
        ("time", data.index(JSON_LINES[7])),
    ]
    assert ingest == 5
