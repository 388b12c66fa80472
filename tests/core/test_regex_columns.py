"""A pattern that runs over a whole column finds in each text what `re` finds in it."""

import random
import re
import warnings
from contextlib import suppress

import pytest

from shardmill.core.regex.columns import (
    ColumnGroup,
    ColumnReplace,
    ColumnSearch,
    NotByColumn,
    RecordStarts,
    long_texts,
    search_column,
)
from shardmill.rules.functions.grok import grok
from shardmill.rules.functions.grok_library import PATTERNS
from shardmill.rules.runtime.patterns import compile_pattern
from tests.rules.support import as_one_text

ATOMS = [*"aaabbA .é", "k", "ſ", "中", r"\n", r"\v", "[^a]", "[ab]", "[a-é]", r"[^\W\d]", r"[\s\S]", r"[^\n]"]
ATOMS += [r"\S", r"\s", r"\w", r"\W", r"\d", r"\D"]
ANCHORS = ["^", "$", r"\b", r"\B", r"\A", r"\Z", "(?<=a)", r"(?<!\S)", r"(?<![^b]\n)", r"\1", r"(?a:\b)"]
REPEATS = ["", "", "", "*", "+", "?", "*?", "+?", "??", "*+", "++", "{1,2}", "{2}", "{2,}", "{2,}?", "{1,3}?", "{0}"]
OPENINGS = ["(", "(", "(", "(?:", "(?=", "(?!", "(?>", "(?i:", "(?s:", "(?m:", "(?-i:"]
FLAGS = ["", "", "", "(?i)", "(?m)", "(?s)", "(?a)"]
CHARACTERS = ["ab", "aabA 1\n", "aabA 1\n\r\0\x1c_k", "aab 1\néÉKſs中٣\u0301\xa0😀\U00031350"]


def pattern_text(chance, depth=3):
    kind = chance.random()
    if not depth or kind < 0.2:
        return chance.choice(ANCHORS) if chance.random() < 0.15 else chance.choice(ATOMS) + chance.choice(REPEATS)
    if kind < 0.55:
        return "".join(pattern_text(chance, depth - 1) for _ in range(chance.randint(2, 4)))
    choices = [pattern_text(chance, depth - 1) for _ in range(chance.choice([1, 1, 2, 3]))]
    choices += chance.choice([[], [], [], [""], [chance.choice(ATOMS)]])
    opening, repeat = chance.choice(OPENINGS), chance.choice(["", "?", chance.choice(REPEATS)])
    if repeat not in ("", "?") and chance.random() < 0.8:  # A repeat of an empty match has no translation.
        choices = [each + chance.choice(ATOMS) for each in choices]
    return f"{opening}{'|'.join(choices)}){repeat}"


def cases(seed, count):
    """Yield patterns, each with a column as a list or as `Lines`."""
    chance = random.Random(seed)
    for _ in range(count):
        try:
            with warnings.catch_warnings(action="ignore"):
                pattern = re.compile(chance.choice(FLAGS) + pattern_text(chance))
        except re.error:
            continue
        characters = chance.choice(CHARACTERS)
        texts = ["".join(chance.choices(characters, k=chance.randrange(8))) for _ in range(40)]
        yield (
            chance,
            pattern,
            texts if chance.random() < 0.6 else as_one_text([text.replace("\n", "") for text in texts]),
        )


def check_searches(seed, count):
    translated = 0
    for chance, pattern, texts in cases(seed, count):
        groups = [group for group in range(pattern.groups + 1) if chance.random() < 0.7]
        method, unset = chance.choice(["search", "search", "match", "fullmatch"]), chance.choice([None, ""])
        try:
            rows = ColumnSearch(pattern, groups, method, unset_as_empty=unset == "")(texts)
        except NotByColumn:
            continue
        translated += 1
        for text, row in zip(texts, rows, strict=True):
            found = getattr(pattern, method)(text)
            expected = found and tuple(unset if found[group] is None else found[group] for group in groups)
            assert row == expected, (pattern, method, text)
        expected = [found and found[pattern.groups] for found in map(getattr(pattern, method), texts)]
        with suppress(NotByColumn):
            assert ColumnGroup(pattern, pattern.groups, method)(texts) == expected, (pattern, method)
    return translated


def check_replacements(seed, count):
    translated = 0
    for chance, pattern, texts in cases(seed, count):
        parts = chance.choices(["<", "$1", "\\", "é", "1", *range(pattern.groups + 1)], k=chance.randrange(4))
        template = "".join(rf"\g<{part}>" if isinstance(part, int) else part.replace("\\", r"\\") for part in parts)
        try:
            results = ColumnReplace(pattern, parts)(texts)
        except NotByColumn:
            continue
        translated += 1
        for text, result in zip(texts, results, strict=True):
            assert result == pattern.sub(template, text), (pattern, template, text)
    return translated


def test_a_search_finds_the_groups_that_re_finds():
    assert check_searches(1, 2000) > 1000


def test_a_replacement_gives_the_text_that_re_gives():
    assert check_replacements(2, 1500) > 300


def test_a_record_begins_with_each_line_in_which_re_finds_the_pattern():
    translated = 0
    for _, pattern, texts in cases(3, 500):
        first, *lines = "\n".join(texts).split("\n")
        expected = first + "".join(("\v" if pattern.search(line) else "\n") + line for line in lines)
        with suppress(NotByColumn):
            records = RecordStarts(pattern)("\n".join([first, *lines, ""]))
            assert (len(records), list(records)) == (expected.count("\v") + 1, expected.split("\v")), pattern
            translated += 1
    assert translated > 250


def test_exactly_the_texts_over_a_limit_are_long():
    chance = random.Random(4)
    texts = [str(number % 10) * chance.randrange(9) for number in range(500)]
    joined = as_one_text(texts).text
    assert [joined[place] for place in long_texts(joined, "\n", 5)] == [text for text in texts if len(text) > 5]


def test_the_patterns_of_the_grok_library_have_translations():
    for name in PATTERNS:
        if isinstance(pattern := compile_pattern(grok(f"%{{{name}}}")), re.Pattern):
            texts = ["192.0.2.7 - x", "Mar  1 10:00:00 é 中"]
            expected = [found and (found[0],) for found in map(pattern.search, texts)]
            assert ColumnSearch(pattern, [0])(texts) == expected, name


def test_a_class_keeps_its_meaning_as_further_scripts_turn_up():
    search = ColumnSearch(re.compile(r"\b\w+\b"), [0])
    for text, word in [("- ab", "ab"), ("«é»", "é"), ("。中文。", "中文"), ("😀a\u0301", "a")]:
        assert search([text, "."]) == [(word,), None]


def test_a_long_quoted_string_does_not_exhaust_the_stack():
    text = "x" * 15_000
    assert ColumnSearch(re.compile(r'"((?:[^"\\]|\\.)*)"'), [1])([f'"{text}"']) == [(text,)]


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        pytest.param("(b)", "a\vb", id="separator"),
        pytest.param("(b)", "\ud800b", id="surrogate"),
        pytest.param("(b)", "a" * 40_000 + "b", id="length"),
        pytest.param(r"^(?:a+)+$|(b)", "a" * 19 + "b", id="steps"),
        pytest.param(r"(?:(a)|ab)*(b)", "a" * 15_000 + "b", id="stack"),
        pytest.param("(b)", "".join(map(chr, range(0x10000, 0x30000, 1024))) + "b", id="blocks"),
        pytest.param(r"(a)?(?(1)c|(b))", "b", id="syntax"),
    ],
)
def test_a_column_that_is_beyond_a_limit_is_left_to_re(pattern, text):
    compiled = re.compile(pattern)
    with pytest.raises(NotByColumn):
        ColumnSearch(compiled, [compiled.groups])(["b", text])
    assert list(search_column(compiled, ["b", text, "-"], compiled.groups)) == ["b", "b", ""]
