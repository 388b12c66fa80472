"""Every function, operator and cast that queries and SPL both have gives the same value in each.

The functions and their operands' types come from the two registries. One that is added to both is therefore tested, or
fails here until `edge_inputs.py` has inputs for its types.
"""

import json
import math
import random
import re
from itertools import product
from typing import NamedTuple

import pytest

from shardmill.query.engine import run_query
from shardmill.query.errors import BadQuery
from shardmill.query.presto.functions import FUNCTION_NAMES
from shardmill.query.values import cell_text
from shardmill.rules.spl import signatures
from shardmill.rules.spl.sql_types import BIGINT, DOUBLE, VARCHAR
from tests.query.edge_inputs import TEXTS, constant, read
from tests.query.memory_rows import MemoryRows
from tests.rules.spl.support import BUILT_INS, run

SEED, FIELD_CASES, CONSTANT_CASES = 1, 120, 3
FAILS = object()


class Form(NamedTuple):
    sql: str
    """With `{0}`, `{1}` and so on for the operands."""
    kinds: tuple[str, ...]


def forms(sql, *kind_lists):
    return [Form(sql, tuple(each.split("; "))) for each in kind_lists]


NOT_COMPARED = {
    **dict.fromkeys(
        ("now", "current_date", "current_timestamp", "random", "rand", "shuffle"), "they differ from call to call"
    ),
}
# Inputs that mean more to a function than those of its operands' types, by the operand's place.
NARROWED = {
    **{name: {0: "url"} for name in BUILT_INS if name.startswith("url_")},
    **{name: {0: "document"} for name in BUILT_INS if name.startswith("json_")},
    **{name: {1: "count"} for name in ("lpad", "rpad", "round", "truncate", "date_add")},
    **{name: {2: "group"} for name in ("regexp_extract", "regexp_extract_all")},
    "url_extract_parameter": {0: "url", 1: "parameter"},
    "regexp_replace": {2: "replacement"},
    "from_hex": {0: "hex"},
    "from_base64": {0: "base64"},
    "from_base": {0: "digits", 1: "radix"},
    "to_base": {1: "radix"},
    "sequence": dict.fromkeys(range(3), "count"),
    "from_unixtime": {0: "seconds"},
    "date_format": {0: "seconds"},
    "date_trunc": {1: "seconds"},
    "from_iso8601_timestamp": {0: "iso"},
    "from_iso8601_date": {0: "iso date"},
    "date": {0: "date text"},
    **{name: {0: "double or nan"} for name in ("is_nan", "is_finite", "is_infinite")},
    **{name: {1: "count"} for name in ("repeat", "combinations")},
    "from_base64url": {0: "base64"},
    "is_json_scalar": {0: "document"},
    "array_normalize": {1: "norm"},
    "width_bucket": {3: "count"},
}
CONSTANT_ONLY = ("format", "joda_format")
LAMBDAS = {"filter": ["x -> x is null or x > {T}"], "map_filter": ["(k, v) -> k <> 'a' and v is not null"]}
LAMBDAS |= {"transform": ["x -> cast(x as varchar) || '!'"], "reduce": ["(s, x) -> if(x > s, x, s)", "s -> s is null"]}
LAMBDAS |= {name: ["x -> x > {T}"] for name in ("any_match", "all_match", "none_match")}
LAMBDAS |= {"zip_with": ["(x, y) -> coalesce(y, x)"], "map_zip_with": ["(k, v, w) -> coalesce(w, v)"]}
LAMBDAS |= {"transform_keys": ["(k, v) -> k || cast(v as varchar)"], "transform_values": ["(k, v) -> v > {T}"]}
JODA_PARSED = ["yyyy-MM-dd HH:mm:ss.SSS", "d/MMM/yy h:mm a", "EEEE, MMMM d yyyy", "HH:mm", "yyyyMMdd''T''HHZ", "%Y %j"]
PARSED = ["%Y-%m-%d %H:%i:%s", "%e/%b/%y %k:%i", "%M %D %Y %r", "%T.%f", "%Y%m%d%H%i%S", "%Y %j", "%x %v", "%c月%e日"]
SCALARS = ("varchar", "bigint", "double or nan", "boolean", "timestamp")
PAIRS = [*(f"{kind}; {kind}" for kind in SCALARS), "bigint; double"]
CASTS = {
    "castable": "tinyint; integer; bigint; real; double; boolean; timestamp; json; varbinary",
    "bigint": "smallint; integer; double; boolean; varchar; json",
    "double": "integer; bigint; boolean; varchar; json",
    "double or nan": "bigint; varchar; json",
    "boolean": "bigint; double; varchar; json",
    "timestamp": "varchar; json",
    "varbinary": "varchar; json",
    "json": "varchar; bigint; double; boolean; array(varchar); array(bigint); map(varchar, varchar)",
    "array(double)": "array(bigint); array(varchar); json; varchar",
    "array(varchar)": "array(bigint); json",
    "map(varchar, bigint)": "map(varchar, double); json",
}
WRITTEN_OUT = {
    **{sign: forms(f"{{0}} {sign} {{1}}", *PAIRS) for sign in ("=", "<>", "!=", "<", "<=", ">", ">=")},
    **{word: forms(f"{{0}} {word} {{1}}", "boolean; boolean") for word in ("and", "or")},
    "not": forms("not {0}", "boolean"),
    "is null": forms("{0} is null", "varchar", "json") + forms("{0} is not null", "array(bigint)"),
    "in": forms("{0} in ({1}, {2})", "count; count; count") + forms("{0} not in ('a', {1})", "varchar; varchar"),
    "between": forms("{0} between {1} and {2}", "count; count; double", "varchar; varchar; varchar"),
    "like": forms("{0} like {1}", "varchar; like") + forms("{0} not like {1} escape '!'", "varchar; like"),
    "if": forms("if({0}, {1}, {2})", "boolean; count; double") + forms("if({0}, {1})", "boolean; varchar"),
    "case": forms("case {0} when {1} then 'same' when 2 then 'two' end", "count; count"),
    "coalesce": forms("coalesce({0}, {1})", "varchar; varchar", "count; double"),
    "nullif": forms("nullif({0}, {1})", "varchar; varchar", "count; count"),
    "position": forms("position({0} in {1})", "varchar; varchar"),
    "groups": [
        Form(f"{name}({{0}}, '(\\w),(b)?', {group})", ("varchar",))
        for name, group in product(("regexp_extract", "regexp_extract_all"), (1, 2))
    ],
    "split_to_map": forms("split_to_map({0}, ',', '=')", "pairs"),
    "date_parse": [Form(f"date_parse(date_format({{0}}, '{it}'), '{it}')", ("timestamp",)) for it in PARSED]
    + forms("date_parse({0}, '%Y-%m-%d %H:%i')", "castable"),
    "parse_datetime": [
        Form(f"parse_datetime(format_datetime({{0}}, '{it}'), '{it}')", ("timestamp",)) for it in JODA_PARSED
    ],
    "a cast through json": forms("cast(cast({0} as array(json)) as json)", "json")
    + forms("json_format(cast(cast({0} as map(varchar, json)) as json))", "json"),
    "a call as an operand": [
        *forms("2 * mod({0}, 4) + bitwise_and({1}, 6) * 2 - bitwise_not({1})", "count; count"),
        *forms("floor({0}) / 2 + ceil({0}) / 2 + sign({1}) / 2", "count; double"),
    ],
    "a time in a zone": [
        Form(sql.replace("@", "from_unixtime({0}, coalesce({1}, 'UTC'))"), ("seconds", "zone"))
        for sql in (
            *("to_unixtime(@)", "hour(@)", "date_format(@, '%d %H:%i')", "@ = from_unixtime({0})"),
            *("to_unixtime(date_trunc('day', @))", "date_add('hour', 1, @)", "date_add('day', 1, @)"),
            *("date_diff('minute', from_unixtime(0), @)", "cast(@ as varchar)", "to_iso8601(@)"),
            "format_datetime(@, 'HH:mm Z ZZ')",
        )
    ],
    **{
        f"{cast} of {kind}": [Form(f"{cast}({{0}} as {type})", (kind,)) for type in types.split("; ")]
        for kind, types in CASTS.items()
        for cast in ("cast", "try_cast")
    },
}


def registered_forms(name):
    found = []
    for signature in (signatures.parse(text) for function in BUILT_INS[name] for text in function.sql.signatures):
        most = len(signature.parameters) + signature.repeats
        for count, (number, item) in product(range(signature.required, most + 1), [(BIGINT,) * 2, (DOUBLE, VARCHAR)]):
            letters = {"N": number, "K": VARCHAR, **dict.fromkeys("TOSUVW", item)}
            lambdas, operands, kinds = iter(LAMBDAS.get(name, ())), [], []
            for place, parameter in enumerate(signature.for_count(count)):
                if parameter.name == "lambda":
                    operands.append(next(lambdas).format(T="1" if item == BIGINT else "'a'"))
                    continue
                operands.append(f"{{{len(kinds)}}}")
                kind = (
                    str(signatures.resolve(parameter, letters))
                    if parameter.parts or parameter.name.isupper()
                    else parameter.name
                )
                is_scalar = kind in ("varchar", "bigint", "double")
                kinds.append(NARROWED.get(name, {}).get(place, kind) if is_scalar else kind)
            found.append(Form(_written(name, operands), tuple(kinds)))
    return list(dict.fromkeys(found))


def _written(name, operands):
    if name.isidentifier():
        return f"{name}({', '.join(operands)})"
    if name == "[]":
        return "{0}[{1}]"
    return f" {name} ".join(operands) if operands[1:] else name + operands[0]


SHARED = {name for name in BUILT_INS if name in FUNCTION_NAMES or not name.isidentifier()} - set(NOT_COMPARED)


def in_spl(expression, events):
    """For each event the text that is stored, None, or FAILS."""
    script = f"* | extend failed = try(coalesce(({expression}) is null, true)) is null, result = try({expression})"
    sent = run(script, events)
    return [FAILS if event["failed"] == "true" else event.get("result") for event in sent]


def are_equal(in_query, stored):
    if stored is FAILS or stored is None or in_query is None:
        return in_query is None and (stored is FAILS or stored is None)
    if isinstance(in_query, float):  # The last digit of a logarithm or a root depends on the library.
        return math.isclose(in_query, float(stored), rel_tol=1e-15) and not stored.lstrip("-").isdigit()
    if isinstance(in_query, list | dict):
        return in_query == json.loads(stored)
    return cell_text(in_query) == stored


def is_known_difference(form, texts):
    """What the two specifications ask for: a double divided by zero is infinite or NaN only in a query."""
    if "date" in form.kinds and str(texts[0]).lower() in ("millisecond", "second", "minute", "hour"):
        return True  # In SPL, as in Presto, a date has no such units.
    return bool(re.fullmatch(r"\{0} [/%] \{1}|mod.*", form.sql)) and form.kinds[1] == "double" and texts[1] == "0.0"


def differences(name, all_forms):
    chance = random.Random(f"{SEED} {name}")
    found = []
    for form in all_forms:
        cases = [
            it for it in product(*([*TEXTS[kind], None] for kind in form.kinds)) if not is_known_difference(form, it)
        ]
        cases = chance.sample(cases, len(cases))
        if set(form.kinds) & set(CONSTANT_ONLY):
            place = next(place for place, kind in enumerate(form.kinds) if kind in CONSTANT_ONLY)
            fixed = [form.sql.replace(f"{{{place}}}", f"'{text}'") for text in TEXTS[form.kinds[place]]]
            together = [Form(f"array[{', '.join(fixed[start::3])}]", form.kinds[:place]) for start in range(3)]
            found += differences(name, together)
        else:
            found += _compare(form, cases[:FIELD_CASES], cases[-CONSTANT_CASES:])
    return found


def _fails_in_query(expression):
    try:
        run_query(f"* | select {expression}", MemoryRows({}, [{"__time__": 0}]))
    except BadQuery:
        return True
    return False


def _compare(form, field_cases, constant_cases):
    """Where SPL has a data error, a query may fail or give NULL. Anywhere else it must not fail."""
    on_fields = form.sql.format(*(read(kind, f"f{place}") for place, kind in enumerate(form.kinds)))
    events = [{f"f{place}": text for place, text in enumerate(case) if text is not None} for case in field_cases]
    stored = in_spl(on_fields, events)
    for index, event in enumerate(events):
        event |= {"__time__": index, "fails": int(stored[index] is FAILS)}
    rows = MemoryRows({"fails": "long", **{f"f{place}": "text" for place in range(len(form.kinds))}}, events)
    columns = [f"if(fails = 0, {on_fields})", f"if(fails = 1, try({on_fields}))"]

    on_constants = [form.sql.format(*map(constant, form.kinds, case)) for case in constant_cases]
    for expression in on_constants:
        stored += in_spl(expression, [{}])
        # A constant that is wrong may be refused before `try` can run.
        columns.append("null" if stored[-1] is FAILS and _fails_in_query(expression) else expression)
    try:
        answer = run_query(f"* | select {', '.join(columns)} order by __time__ limit all", rows).rows
    except BadQuery as error:
        return [f"{on_fields}: {error}"]
    given = [row[event["fails"]] for row, event in zip(answer, events, strict=True)] + list(answer[0][2:])
    labels = [f"{on_fields} on {case}" for case in field_cases] + on_constants
    return [
        f"{label}: the query gives {one!r} and SPL {'an error' if other is FAILS else repr(other)}"
        for label, one, other in zip(labels, given, stored, strict=True)
        if not are_equal(one, other)
    ]


@pytest.mark.parametrize("name", sorted({*SHARED, *WRITTEN_OUT}))
def test_queries_and_spl_give_the_same_values(name):
    assert differences(name, WRITTEN_OUT.get(name) or registered_forms(name)) == []
