import pytest

from shardmill.authoring.preview import Previewer
from shardmill.rules import compile_rules
from shardmill.sources import SOURCES


def warnings(script, text, format="text"):
    program = compile_rules(script, file="rules.spl" if script.startswith("*") else "rules.dsl")
    source = SOURCES.build({"type": "files", "path": "in", "format": format}, "source")
    return [each.warnings for each in Previewer(program, source, finds_missing_fields=True).of_text(text)]


@pytest.mark.parametrize(
    ("script", "matched", "rest"),
    [
        ('e_regex("message", grok("{}"))', "%{IP:client.ip} .GET. ", "%{INT:took} ms"),
        ('e_regex("message", grok("{}", escape=True))', "%{IP:ip} (GET) ", "%{INT:took} ms"),
        ("* | parse-regexp message, '{}'", r"(?i)(?P<ip>\S+) \Q(get)\E (?P<took>", r"\d+) ms"),
    ],
)
def test_a_miss_is_marked_in_the_pattern_as_it_was_written(script, matched, rest):
    [[miss]] = warnings(script.format(matched + rest), "192.0.2.7 (GET) long ms")
    found = miss.mismatch
    assert (found.pattern, found.pattern_at, found.group) == (matched + rest, len(matched), "took")
    assert miss.text[found.text_at :] == "long ms"


@pytest.mark.parametrize(
    "script",
    [
        'e_regex("mesage", r"(?P<a>.)")',
        'e_json("mesage")',
        'e_kv("mesage")',
        'e_kv("mesage")\ne_set("b", regex_select(v("message"), "a"), "c", json_select(v("message"), "x", default=""))',
        'e_csv("mesage", ["a"])',
        'e_split("mesage")',
        'e_set("a", str_upper(v("mesage")))',
        'e_set("a", json_select(v("mesage"), "a", default=""))',
        'e_dict_map({"a": "b"}, "mesage", "b")',
        'e_if(v("mesage") == "a", DROP)',
        'e_keep(e_search("mesage: a"))',
        "* | extend a = upper(mesage)",
        "* | where mesage like 'a%'",
        "* | parse-json mesage",
        "* | parse-regexp mesage, '(.)' as a",
    ],
)
def test_a_misspelt_source_field_is_a_warning(script):
    [[warning]] = warnings(script, "a=1")
    assert (warning.name, warning.line) == ("missing_field", 1)
    assert warning.message.endswith("no field 'mesage'; did you mean 'message'?")


@pytest.mark.parametrize(
    "script",
    ['e_rename("mesage", "a")', 'e_drop_fields("mesage")', 'e_keep_fields("mesage")', "* | project a = mesage"],
)
def test_a_misspelt_field_to_rename_or_remove_is_a_warning(script):
    [[warning, *_]] = warnings(script, "a=1")
    assert warning.message == "there is no field 'mesage' to rename, keep or drop; did you mean 'message'?"


@pytest.mark.parametrize(
    "script",
    [
        'e_set("a", v("mesage", "message"), "b", v("user", default=""))',
        'e_drop(v("level") == "DEBUG")\ne_drop_fields("password", "message", "messages")',
        "* | extend a = coalesce(mesage, message) | where messages is null",
    ],
)
def test_a_field_whose_absence_the_script_expects_is_no_warning(script):
    assert warnings(script, "a=1") == [[]]


def test_a_field_that_is_made_earlier_or_optional_or_guarded_is_no_warning():
    script = 'e_kv("m")\ne_regex("a", r"(?P<b>.)")\ne_drop_fields("a")\ne_if(e_has("c"), e_json("c"))'
    assert warnings(script, '{"m": "a=1"}\n{"m": "z=1"}\n', "jsonl") == [[], []]
