import io
import random

import msgspec

from shardmill.core.event_columns import COLLECTED_BYTES, estimate_size
from shardmill.core.object_lines import ObjectLines

DECODER = msgspec.json.Decoder(dict[str, msgspec.Raw])
USUAL = [b'{"a":1}\n', b'{"a":{"b":"}{"}}\n', b"{}\r\n"]
ODD = [b"\n", b" ", b"\r", b"{}", b'{"a":\n', b'{"a":{}\n', b"}\n", b'{"a":[{}\n', b"{}]}\n", b'{"a":"}\n', b'{"}\n']


def attempt(decode, *arguments):
    try:
        return list(decode(*arguments))
    except msgspec.DecodeError:
        return None


def test_lines_decode_together_exactly_when_each_does_alone():
    chance, decoded = random.Random(15), 0
    for _ in range(20_000):
        data = b"".join(chance.choices(USUAL * 3 + ODD, k=chance.randrange(1, 6)))
        expected = attempt(map, DECODER.decode, io.BytesIO(data))
        assert attempt(ObjectLines(data).decode, DECODER) == expected, data
        decoded += expected is not None
    assert decoded > 1000


def test_a_few_events_from_each_of_many_slices_do_not_keep_all_those_slices_in_memory():
    assert 100 * estimate_size([{"a": "1"}]) > COLLECTED_BYTES
