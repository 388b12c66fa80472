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
        'e_kv("mesage")\ne_set("b", regex_select(v("message"), "a"), "c", json_select(v("b"), "x", default=""))',
        'e_csv("mesage", ["a"])',
        "* | parse-json mesage",
        "* | parse-regexp mesage, '(.)' as a",
    ],
)
def test_a_misspelt_source_field_is_a_warning(script):
    [[warning]] = warnings(script, "a=1")
    assert (warning.name, warning.line) == ("missing_field", 1)
    assert warning.message.endswith("no field 'mesage'; did you mean 'message'?")


def test_a_field_that_is_made_earlier_or_optional_or_guarded_is_no_warning():
    script = 'e_kv("m")\ne_regex("a", r"(?P<b>.)")\ne_drop_fields("a")\ne_if(e_has("c"), e_json("c"))'
    assert warnings(script, '{"m": "a=1"}\n{"m": "z=1"}\n', "jsonl") == [[], []]
