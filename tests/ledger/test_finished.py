"""The list of finished shards on a real Redis, compared with a dict."""

from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw, msgpack

from shardmill.batch import LIVE, Claim
from shardmill.ledger import finished
from shardmill.ledger.lane import Lane
from tests.ledger.test_ledger import new_ledger

NAMES = st.lists(st.text("ab/é😀", min_size=1, max_size=3), max_size=25)


def test_the_list_holds_what_has_been_added_and_not_removed(server):
    @settings(max_examples=50, deadline=None)
    @given(st.lists(st.tuples(NAMES, NAMES, NAMES), max_size=6))
    def check(rounds):
        lane, expected = Lane(new_ledger(server), LIVE, Claim()), {}
        assert lane.lease({})
        for number, (removed, added, asked) in enumerate(rounds):
            entry = Raw(msgpack.encode(number))
            pages, taken = lane.finished.rewrite(removed, dict.fromkeys(added, entry))
            assert lane.record([], pages=pages) and bool(taken) == bool(added) and taken <= set(added)
            expected = {name: each for name, each in expected.items() if name not in removed}
            expected |= dict.fromkeys(taken, entry)
            assert lane.finished.look_up(asked) == {name: expected[name] for name in asked if name in expected}
        assert list(lane.finished.between("", None)) == sorted(expected.items())

    with patch.multiple(finished, _PAGE_ENTRIES=2, _PAGES_PER_WRITE=2):
        check()
