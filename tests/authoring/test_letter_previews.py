import pytest

from producer.planning.replay_planner import piece_of
from shardmill.authoring.inputs import Input
from shardmill.authoring.preview import Previewer, field_texts
from shardmill.batch import Layout
from shardmill.core.dead_letters import DeadLetter, DeadLetterChunk
from shardmill.rules import compile_rules
from shardmill.sources import SOURCES
from workers.transform import letter_for

FILES = {"type": "files", "path": "in"}
CRI = "2026-03-01T12:00:00Z stdout"


def preview(source, letter):
    previewer = Previewer(compile_rules('e_set("n", ct_int(v("none", default="x")))'), source)
    [found] = previewer.of_letter(letter, piece_of(letter, DeadLetterChunk("", 1, 1, b""), 1))
    return found


@pytest.mark.parametrize(
    ("settings", "text", "fields"),
    [
        ({"format": "csv"}, 'a;b\n1;"x\ny"\n', {"a": "1", "b": "x\ny"}),
        ({"format": "w3c"}, "#Fields: a b\n1 2\n#Fields: c d\n3 4\n", {"c": "3", "d": "4"}),
        ({"format": "json"}, '[{"a": "1"},\n {"a":\n "2"}]', {"a": "2"}),
        ({"format": "container"}, f"{CRI} P one \n{CRI} F two\n", {"message": "one two"}),
        ({"multiline": {"start": "^E"}}, "E one\nE two\n at x\n", {"message": "E two\n at x"}),
    ],
)
def test_a_dead_letter_is_previewed_with_the_layout_of_its_file(settings, text, fields):
    source = SOURCES.build(FILES | settings, "source")
    *_, record = Input.of_text(text).records(source)
    found = preview(source, letter_for(record.piece, record.offset, record.data, "rules", ""))
    assert fields.items() <= field_texts(found.event).items()
    assert found.error.stage == "rules"


@pytest.mark.parametrize(
    "settings", [{"type": "http", "port": 8099}, {"type": "redis_stream", "url": "redis://127.0.0.1", "stream": "s"}]
)
def test_the_dead_letter_of_a_message_is_previewed_whole(settings):
    source = SOURCES.build(settings | {"format": "jsonl"}, "source")
    letter = DeadLetter("s", "s", 7, "rules", "", b'{"a":\n "1"}\n', Layout(messages=True, sent=5))
    found = preview(source, letter)
    assert (field_texts(found.event)["a"], found.error.stage) == ("1", "rules")


def test_an_oversize_record_and_a_refused_event_fail_whatever_the_script_does():
    source = SOURCES.build(FILES | {"format": "csv"}, "source")
    assert preview(source, DeadLetter("s", "s", 0, "size", "", b"", oversize="big")).error.stage == "size"
    refused = preview(source, DeadLetter("s", "s", 0, "deliver", "too wide", b'{"a":"1"}\n', target="db"))
    assert field_texts(refused.event) == {"a": "1"}
    assert "'db' refused" in refused.error.reason and "too wide" in refused.error.reason
