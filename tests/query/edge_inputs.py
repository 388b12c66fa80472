"""Inputs at the edges of each SQL type, as the text of a field and as a constant."""

import json
import re

URLS = [
    "https://me:pw@Example.com:8443/a%20b/c?q=x+%2F&q=2&e=&flag&bad=%FF%E4%B8&cut=100%#top",
    *("HTTP://[::1]:80", "//host/p?", "/p?q=%C3%A9&a%20b=1", "mailto:a@b.c", "host:80/p", "http://a@b@c:99999/"),
    *("http://h:x/p", "http://[oops/", " http://h/\tp", "?q=é#a#b\nc", "a+b%2Fc", "100%", "%zz", "~*-_. é&=", ""),
]
DOCUMENTS = [
    '{"a": {"b": [1, 2.50, "x"]}, "w": "say \\"hi\\" 1.50", "n": null, "t": true, "a b": 1, "@t": "é", "0": 7}',
    '{"a": 12345678901234567.89, "w": "\\u00e9\\/", "n": 1e2, "t": 123456789012345678901234567890, "a.b": 19.90}',
    '{"a": {"b": [19.900 , 0.10000000000000001]},\n "w": 100.00, "n": 1e21, "t": 0.30000000000000004}',
    '{"a":1.1,"w":1.10,"n":-0.5,"t":0.0000001}',
    *('[1, 2.50, "1", true, null, [1], {"a": 1E3}]', '["a", "é", 2]', "[]", "{}", '{"a": 1', "plain", ""),
    *('"x"', '"12"', '"1.5"', '"true"', "2.5", "-2.5", "7", "0", "1.10", "9007199254740993", "true", "false", "null"),
]
MOMENTS = [
    *("2021-01-01 00:00:00", "2021-01-03 23:59:59.999", "2020-12-31 12:00:00", "2023-01-01 00:05:07.120"),
    *("2024-12-30 13:00:00", "2024-02-29 12:30:00", "2023-01-31 00:00:00", "2023-02-28 00:00:00"),
    *("2025-02-28 12:29:59", "1969-12-31 23:59:59.500", "2026-03-22 01:02:03.123456", "2022-11-12 11:00:00"),
]
TEXTS = {
    "varchar": [
        *("", "a", "b", ",", "abc", "a,b,,c", "aXbXa", " \ta b\r\n", "\u00a0é\u3000", "Maß İ ΟΔΟΣ ᾀ", "e\u0301中😀"),
        *("10", "9", "it's", "a\\b%_"),
    ],
    "bigint": ["0", "1", "2", "3", "-1", "-2", "-4", "7", "16", "-1250", "4294967296", str(2**63 - 1), str(1 - 2**63)],
    "double": [
        *("0.0", "0.5", "1.5", "2.5", "-2.5", "-0.4", "1.005", "0.29", "0.49999999999999994", "1.0", "1250.0"),
        *("1e-7", "1e16", "9.3e18", "1e21", "-1e300", "Infinity"),
    ],
    "boolean": ["true", "false"],
    "timestamp": MOMENTS,
    "date": [each[:10] for each in MOMENTS],
    "varbinary": ["", "61", "C3A9", "6FFF3F", "E4B841F09F98", "EFBFBD80", "00FBFF"],
    "json": [each for each in DOCUMENTS if each not in ('{"a": 1', "plain", "")],
    "array(bigint)": [
        *("[]", "[2]", "[3,1,2,1]", "[2,null,-1,null]", "[null]", "[7,0,16]"),
        json.dumps([None if n == 40 else n * 37 % 50 for n in range(70)]),
    ],
    "array(double)": ["[]", "[2.5,-0.4,1e16]", "[1.0,null]"],
    "array(varchar)": ["[]", '["b","a","b"]', '["10","9",""]', '["é",null,"Z"]', '["a"]'],
    "array(array(bigint))": ["[]", "[[1],[],[2,null]]", "[null,[3]]"],
    "array(array(varchar))": ['[["a"],null,["é",null]]'],
    "map(varchar, bigint)": ["{}", '{"a":1,"b":2}', '{"b":null,"é":3,"":0}'],
    "map(varchar, varchar)": ["{}", '{"a":"x","b":"10"}', '{"b":null,"é":""}'],
    # The kinds of varchar that SPL's signatures name, and those that `test_equal_to_spl.py` gives some functions.
    "regex": ["a", r"(\w),(x)?", "b*", ".*", "^", r"\s+$", "(?i)(?P<n>É|X)", r"\pL", ","],
    "path": ["$", "$.a", "$.w", "$.n", "$.t", "$.a.b", "$.a.b[1]", "$[1]", "$[6].a", "$.no", '$["a b"]', '$["a.b"]'],
    "format": [*(f"%{letter}" for letter in "abcDdefHhIijklMmprSsTUuVvWwXxYy%q"), "%X-W%V %D, %Y年", "", "50%"],
    "joda_format": [
        *("yyyy-MM-dd HH:mm:ss.SSS", "y yy Y x xx xxxx w ww e D DDD", "M MMM MMMM d E EEEE", "H k kk K h hh a m s"),
        *("S SSSSSS SSSSSSSSS", "Z ZZ ZZZ z", "yyyy年 %", "%Y-%m", ""),
    ],
    "form": ["NFC", "nfkd"],
    "norm": ["0.0", "1.0", "2.0", "-1.0"],
    "iso date": ["2021-01-01", "2024-02-29", "2021-02-30", "2021-W10-7", "never", ""],
    "date text": ["2021-01-01", "2031-3-9", "2021-02-30", "never", ""],
    "unit": ["millisecond", "second", "minute", "HOUR", "day", "week", "month", "quarter", "year"],
    "zone": ["UTC", "Asia/Shanghai", "America/New_York", "+05:30", "-08:00"],
    "url": URLS,
    "parameter": ["q", "e", "flag", "bad", "cut", "a b", "a%20b", "none", ""],
    "document": DOCUMENTS,
    "replacement": ["", "-", "<$0>", "$1$1", r"\1", r"\$\\", r"\."],
    "like": ["", "%", "_", "a%", "%b%", "a_c", "%\\%", "A%", "_\u0301__", "%\n", "a\\b!%!_"],
    "pairs": ["", "a=1", "a=1,b=,=é", "a=1,", "a=1,a=2"],
    "hex": ["", "6f6B", "abc", "zz"],
    "base64": ["", "b2s=", "b2s", "YQ", "-_8=", "+/8=", "b2\ns=", "a", "é"],
    "digits": ["", "0", "ff", "-101", "+Z", "7fffffffffffffff", "-8000000000000000", "8000000000000000", "1_0", "é"],
    "group": ["0", "-1"],
    "radix": ["2", "16", "36", "1", "37"],
    "count": ["0", "1", "2", "-1", "5", "-3", "13", "400"],
    "seconds": ["0", "-0.5", "1609459199.999", "1772366400", "1793511000", "1793514600", "4102444800"],
    "iso": [
        *("2021-01-01", "2020-12-31T23:30:00-01:00", "2021-01-01T00:00:00.123Z", "2021-01-01T07:59:59+0800"),
        *("2021-01-01T10:20", "2021-02-30", "never", ""),
    ],
    "castable": [
        *("", "0", "1", "+7", "-128", "300", "007", " 1", "1.5", "1e3", ".5", "1_0", "0x10", "9223372036854775808"),
        *("NaN", "nan", "-Infinity", "inf", "TRUE", "f", "yes", "é", "2031-03-09", "2031-03-09 08:05", "2031-02-30"),
        *("2031-03-09 08:05:07.5", "0.1"),
    ],
    "double or nan": ["NaN", "0.0", "-2.5", "2.5", "Infinity"],
}
_TYPES = {
    **dict.fromkeys(("radix", "count", "group"), "bigint"),
    "seconds": "double",
    "norm": "double",
    "double or nan": "double",
}
_SQL_TYPES = re.compile(r"bigint|double|boolean|date|timestamp|varbinary|json|(array|map)\(.*")


def sql_type(kind):
    return _TYPES.get(kind) or (kind if _SQL_TYPES.fullmatch(kind) else "varchar")


def read(kind, text_sql):
    """SQL that makes a value of this kind from text."""
    type = sql_type(kind)
    if "(" in type:
        return f"cast(json_parse({text_sql}) as {type})"
    ways = {"varchar": text_sql, "json": f"json_parse({text_sql})", "varbinary": f"from_hex({text_sql})"}
    return ways.get(type, f"cast({text_sql} as {type})")


def constant(kind, text):
    """The value as a user would write it."""
    type = sql_type(kind)
    if text is None:
        return f"cast(null as {type})"
    if type in ("bigint", "boolean") or (type == "double" and text[-1].isdigit()):
        return f"({text}.0)" if type == "double" and text.lstrip("-").isdigit() else f"({text})"
    if type in ("array(bigint)", "array(varchar)") and any(items := json.loads(text)):
        return f"array[{', '.join(constant(type[6:-1], None if it is None else str(it)) for it in items)}]"
    quoted = "'" + text.replace("'", "''") + "'"
    if "\r" in text:  # SPL reads every line ending of a script as a line feed.
        quoted = "(" + quoted.replace("\r", "' || chr(13) || '") + ")"
    return f"timestamp {quoted}" if type == "timestamp" else read(kind, quoted)
