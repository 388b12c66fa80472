import gzip
import random
import zlib

import pytest

from shardmill.core.compression import zstd
from shardmill.sources.listening.compression import decompressed
from shardmill.sources.listening.reports import Refused

PACKERS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress}


@pytest.mark.parametrize("method", PACKERS)
def test_joined_streams_give_all_their_content_up_to_the_limit(method):
    parts = [b"", b"a" * 300_000, random.Random(1).randbytes(100_000), b"end"]
    packed, content = b"".join(map(PACKERS[method], parts)), b"".join(parts)
    assert decompressed(packed, method, len(content)) == content
    with pytest.raises(Refused, match="when decompressed"):
        decompressed(packed, method, len(content) - 1)
    with pytest.raises(Refused, match="not valid"):
        decompressed(packed[:-1], method, len(content))


def test_a_request_of_countless_empty_streams_is_refused():
    with pytest.raises(Refused, match="100,000 compressed streams"):
        decompressed(gzip.compress(b"") * 1_000_000, "gzip", 20 << 20)
