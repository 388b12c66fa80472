"""The edges of functions whose examples in the reference show only the usual case."""

import pytest

from tests.rules.spl.support import refusal_of, run, value_of

AT = "timestamp '2027-01-03 00:07:09.045'"
PAIRS = "map(array[1, 2], array['a', null])"


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("array[strpos('aaa', 'aa', 2), strpos('a-b', '-', 2), strpos('ab', '', 9)]", "[2,0,1]"),
        ("array[strrpos('é-b-c', '-', 2), strrpos('aaa', 'aa'), strrpos('ab', 'x'), strrpos('ab', '')]", "[2,2,0,1]"),
        (
            "to_hex(hmac_md5(to_utf8('what do ya want for nothing?'), to_utf8('Jefe')))",
            "750C783E6AB0B503EAA86E310A5DB738",
        ),
        ("crc32(to_utf8('123456789'))", str(0xCBF43926)),
        ("array[bitwise_left_shift(1, 63), bitwise_left_shift(1, 64)]", f"[{-(2**63)},0]"),
        ("array[bitwise_right_shift(-8, 0), bitwise_right_shift(-8, 1)]", f"[-8,{2**63 - 4}]"),
        ("array[bitwise_right_shift(-8, 99), bitwise_arithmetic_shift_right(-8, 9223372036854775807)]", "[0,-1]"),
        ("array[bit_count(-7, 64), bit_count(-7, 8), bit_count(127, 8)]", "[62,6,7]"),
        ("cast('2027-1-3 7:05:9' as timestamp)", "2027-01-03 07:05:09.000"),
        ("cast('2027-01-03 7:05:09.5' as timestamp)", "2027-01-03 07:05:09.500"),
        (f"array[week({AT}), yow({AT}), dow({AT}), millisecond({AT})]", "[53,2026,7,45]"),
        ("date(from_unixtime(0, '-05:00'))", "1969-12-31"),
        (f"date({AT}) < {AT} and date({AT}) = timestamp '2027-01-03 00:00'", "true"),
        (f"date_diff('day', date '2026-12-30', {AT})", "4"),
        (f"array[date({AT}), {AT}]", '["2027-01-03 00:00:00.000","2027-01-03 00:07:09.045"]'),
        ("date_add('month', 1, cast('2027-01-31' as date))", "2027-02-28"),
        (f"format_datetime({AT}, 'yy M/d h:m:s.SSS a')", "27 1/3 12:7:9.045 AM"),
        (f"format_datetime({AT}, 'EEE EEEE MMM MMMM DDD kk K xxxx-ww-e')", "Sun Sunday Jan January 003 24 0 2026-53-7"),
        (f"format_datetime({AT}, 'HH ''o''''clock'' '''' 5% ZZZ')", "00 o'clock ' 5% UTC"),
        ("format_datetime(from_unixtime(0, 'Asia/Kolkata'), 'HH:mm Z ZZ ZZZ')", "05:30 +0530 +05:30 Asia/Kolkata"),
        ("parse_datetime('2027-01-03T08:07:09.045+08:00', 'yyyy-MM-dd''T''HH:mm:ss.SSSZZ')", AT[11:-1]),
        ("parse_datetime('3 January 7:05 pm', 'd MMMM h:mm a')", "1970-01-03 19:05:00.000"),
        ("parse_datetime('202701030007', 'yyyyMMddHHmm')", "2027-01-03 00:07:00.000"),
        ("parse_datetime('2027-01-03 00:07', '%Y-%m-%d %H:%i')", "2027-01-03 00:07:00.000"),
        ("to_iso8601(from_unixtime(0, '+08:00'))", "1970-01-01T08:00:00.000+08:00"),
        ("array[array_sum(array[]), array_position(array[5, 6, 5], 5, -1)]", "[0,3]"),
        ("array_average(array[null])", None),
        ("arrays_overlap(array[1, null], array[2])", None),
        ("all_match(array[1, null], x -> x > 0)", None),
        ("array[all_match(array[], x -> false), any_match(array[null, 1], x -> x > 0)]", "[true,true]"),
        ("combinations(array[1, 2, 3, 4], 2)", "[[1,2],[1,3],[2,3],[1,4],[2,4],[3,4]]"),
        ("repeat(null, 2)", "[null,null]"),
        (f"transform_values({PAIRS}, (k, v) -> coalesce(v, cast(k as varchar)))", '{"1":"a","2":"2"}'),
        (f"transform(map_entries({PAIRS}), e -> (e[2], e[1] * 0.5))", '[["a",0.5],[null,1.0]]'),
        ("array[(1, 'a'), row(2.5, null)]", '[[1.0,"a"],[2.5,null]]'),
        ("transform(array[-1, 0, 99, 100], x -> width_bucket(x, 0, 100, 4))", "[0,1,4,5]"),
        ("width_bucket(90, 100, 0, 4)", "1"),
    ],
)
def test_a_function_gives_prestos_result_at_an_edge(expression, result):
    assert value_of(expression) == result


@pytest.mark.parametrize(
    "expression",
    [
        "strrpos('a', 'a', 0)",
        "bit_count(128, 8)",
        "bitwise_left_shift(1, -1)",
        "array_sum(array[9223372036854775807, 1])",
        f"transform_keys({PAIRS}, (k, v) -> 0)",
        f"transform_keys({PAIRS}, (k, v) -> v)",
        "cast('2027-01-03 24:5' as timestamp)",
        "date_add('hour', 1, date '2027-01-03')",
        "parse_datetime('2027-02-30', 'yyyy-MM-dd')",
        "parse_datetime('2027-01-03 x', 'yyyy-MM-dd')",
        "repeat('a', 99999999999)",
        "combinations(sequence(1, 1000), 5)",
        "to_big_endian_32(4294967296)",
    ],
)
def test_an_impossible_call_is_a_data_error(expression):
    assert value_of(f"try(coalesce(({expression}) is null, true)) is null") == "true"


@pytest.mark.parametrize(
    ("stage", "cause"),
    [
        ("extend t = format_datetime(now(), 'yyyy-MM-ddTHH')", "put plain text in quotes"),
        ("extend t = format_datetime(now(), 'HH ''h')", "never closed"),
        ("extend t = parse_datetime(s, 'kk:mm')", "written but not read"),
        ("parse-kv -delims='' s", "neither may be empty"),
        ("parse-kv -delims='&=' s", "must differ"),
        ("parse-kv -kv-sep=':' s, '&', '='", "either as options or after the field"),
    ],
)
def test_a_mistaken_pattern_or_separator_is_refused(stage, cause):
    assert cause in refusal_of(f"* | {stage}").cause


@pytest.mark.parametrize(
    ("options", "text", "fields"),
    [
        ("-delims=';]'", "x=1;y=2=3]z=;junk", {"x": "1", "y": "2=3", "z": ""}),
        (r"-delims='\t' -kv-sep='->' -prefix='p.'", "x->1 2\ty->3", {"p.x": "1 2", "p.y": "3"}),
        ("-greedy -delims=',;'", "x=1,2;3,y=4", {"x": "1,2;3", "y": "4"}),
        ("", "x=1  y=2\tz=3", {"x": "1", "y": "2", "z": "3"}),
    ],
)
def test_each_character_of_delims_ends_a_pair(options, text, fields):
    assert run(f"* | parse-kv {options} s | project-away s", [{"s": text}]) == [fields]
