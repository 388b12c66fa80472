import json
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardmill.sources.http import json_bodies

LEAVES = st.none() | st.integers() | st.text('a"\\],{ ', max_size=5)
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("k}"), inner, max_size=3)
)


@given(st.lists(VALUES, max_size=12), st.integers(1, 60), st.sampled_from([None, 1]))
def test_values_are_the_same_wherever_a_body_is_cut_into_parts(values, size, indent):
    array, documents = json.dumps(values, indent=indent), "\n".join(json.dumps(each, indent=indent) for each in values)
    with patch.object(json_bodies, "_PART_BYTES", size):
        for found in (json_bodies.elements_of(array.encode()), json_bodies.documents_in(documents.encode())):
            assert [json.loads(bytes(each)) for each in found] == values
        with pytest.raises(ValueError):
            json_bodies.documents_in(documents.encode() + b'\n{"a": }')
