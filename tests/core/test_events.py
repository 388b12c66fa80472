import pytest
from msgspec import DecodeError, Raw

from shardmill.core.events import text_of

NUMBERS = ["0", "-0", "-7", "1.10", "1e3", "1E+3", "1e999", "9" * 19, "-" + "9" * 19, "2" + "0" * 19, "9" * 5000]


@pytest.mark.parametrize(
    "written",
    [*NUMBERS, "true", "false", "[1, {}]", r'{"\u00e9" :1e999}', "[" * 9999 + "]" * 9999],
    ids=lambda text: text[:20],
)
def test_a_value_other_than_a_string_or_null_is_read_as_it_was_written(written):
    assert text_of(Raw(written)) == written


def test_a_string_is_read_as_its_text_and_null_as_the_empty_text():
    assert [text_of(Raw(each)) for each in ('"é"', r'"\u00e9\/"', '""', "null")] == ["é", "é/", "", ""]
    with pytest.raises(DecodeError):
        text_of(Raw(r'"\ud800"'))
