"""An S3 bucket whose objects are computed from their numbers, so that it can hold millions and takes little CPU."""

import multiprocessing
import time
from collections.abc import Callable
from email.utils import formatdate
from hashlib import md5
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from tests.support import free_port

_SAMPLE_OBJECTS = 4000
_ENTRY = (
    "<Contents><Key>{}</Key><LastModified>{}.000Z</LastModified><ETag>&quot;{}&quot;</ETag><Size>{}</Size>"
    "<StorageClass>STANDARD</StorageClass></Contents>"
)


def stored_at(number: int) -> int:
    return 1_700_000_000 + 5 * number


def _key(number: int) -> str:
    """Like a load balancer's: a date, a time and a random part."""
    stored = time.strftime("%Y/%m/%d/app_%Y%m%dT%H%M%SZ", time.gmtime(stored_at(number)))
    return f"logs/{stored}_{md5(b'key%d' % number).hexdigest()[:8]}_{number:08d}.log"


def _etag(number: int) -> str:
    return md5(b"etag%d" % number).hexdigest()


def _headers(number: int, size: int) -> dict[str, str]:
    """Those that a real server sends with an object. The driver parses each, which is part of a worker's cost."""
    return {
        "ETag": f'"{_etag(number)}"',
        "Last-Modified": formatdate(stored_at(number), usegmt=True),
        "Accept-Ranges": "bytes",
        "Content-Range": f"bytes 0-{size - 1}/{size}",
        "Content-Type": "binary/octet-stream",
        "x-amz-request-id": f"{number:016X}",
    }


class GeneratedBucket:
    def __init__(self, body: Callable[[int], bytes], objects: int) -> None:
        self._body, self._port = body, free_port()
        self.objects, self.listings = multiprocessing.Value("q", objects), multiprocessing.Value("q", 0)
        """How many objects it has, which may be changed, and how many pages of its listing it has served."""
        login = {"endpoint": f"http://127.0.0.1:{self._port}", "access_key_id": "id", "secret_access_key": "key"}
        self.source = {"type": "s3", "bucket": "bench", **login}
        self.sample = {**self.source, "bucket": "sample"}
        """A source with only the first few thousand objects."""
        self._server = multiprocessing.Process(target=self._serve, daemon=True)
        self._server.start()

    def close(self) -> None:
        self._server.kill()

    def _serve(self) -> None:
        answer_to = self._answer_to

        class Handler(BaseHTTPRequestHandler):
            protocol_version, wbufsize = "HTTP/1.1", 1 << 20

            def do_GET(self) -> None:
                data, headers = answer_to(self.path)
                self.send_response(200)
                for name, value in {"Content-Length": str(len(data)), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_: object) -> None:
                pass

        ThreadingHTTPServer.request_queue_size = 1024
        server = ThreadingHTTPServer(("127.0.0.1", self._port), Handler)
        server.handle_error = lambda *_: None  # type: ignore[method-assign]
        server.serve_forever()

    def _answer_to(self, path: str) -> tuple[bytes, dict[str, str]]:
        url = urlsplit(path)
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        if "list-type" not in query:
            number = int(unquote(url.path)[-12:-4])
            return (data := self._body(number)), _headers(number, len(data))
        self.listings.value += 1
        after = query.get("continuation-token") or query.get("start-after", "-1.log")[-12:-4]
        count = _SAMPLE_OBJECTS if url.path.startswith("/sample") else self.objects.value
        numbers = range(int(after) + 1, min(count, int(after) + 1001))
        entries = "".join(map(self._entry, numbers))
        more = f"<NextContinuationToken>{numbers.stop - 1}</NextContinuationToken>" * (numbers.stop < count)
        truncated = f"<IsTruncated>{'true' if more else 'false'}</IsTruncated>"
        return f"<ListBucketResult>{truncated}{more}{entries}</ListBucketResult>".encode(), {}

    def _entry(self, number: int) -> str:
        stored = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(stored_at(number)))
        return _ENTRY.format(_key(number), stored, _etag(number), len(self._body(number)))
