from shardmill.authoring.inputs import Input
from shardmill.authoring.preview import Previewer, RecordPreview
from shardmill.rules import compile_rules
from shardmill.sources import SOURCES


def test_only_the_neighbours_of_a_failed_record_are_previewed_one_by_one():
    lines = ["x" if number in (1, 777, 3000) else str(number) for number in range(1, 3001)]
    source = SOURCES.build({"type": "files", "path": "in"}, "source")
    previewer = Previewer(compile_rules('e_set("n", ct_int(v("message")))'), source)
    results = list(previewer.in_bulk(Input.of_text("\n".join(lines)).records(source)))
    alone = [each for each in results if isinstance(each, RecordPreview)]
    assert [each.number for each in alone if each.error] == [1, 777, 3000]
    assert len(alone) <= 48
    assert len(alone) + sum(each.records for each in results if not isinstance(each, RecordPreview)) == 3000
