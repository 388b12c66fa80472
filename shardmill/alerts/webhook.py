"""Posts a notification to a plain webhook. It counts as sent only if the server that answers 2xx got the body."""

from contextlib import suppress

import msgspec
import requests

from shardmill.errors import ShardmillError

_TIMEOUT_SECONDS = 4
_REDIRECTS_THAT_REPEAT_THE_POST = (307, 308)
_MAX_BODY_BYTES = 1 << 16


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> str | None:
        """Follow only 307 and 308. Other redirects become a GET without the body, often of a login page."""
        return super().get_redirect_target(resp) if resp.status_code in _REDIRECTS_THAT_REPEAT_THE_POST else None


class _ResponseBody(msgspec.Struct):
    errcode: int = 0
    """DingTalk and WeCom refuse a message with status 200 and this code."""


def post(url: str, title: str, message: str, kind: str) -> None:
    """Post the same body as Apprise's `json://` does, so that one receiver can serve both kinds of URL."""
    body = {"version": "1.0", "title": title, "message": message, "attachments": [], "type": kind}
    try:
        with _Session() as session, session.post(url, json=body, timeout=_TIMEOUT_SECONDS, stream=True) as response:
            if not 200 <= response.status_code < 300:
                raise status_error(response.status_code)
            if code := _error_code(response):
                raise ShardmillError(f"the service refused it with the error code {code}")
    except requests.TooManyRedirects:
        raise ShardmillError("the service redirects the request too many times") from None
    except requests.exceptions.SSLError:
        raise ShardmillError("the service's certificate is not trusted, or TLS failed") from None
    except ValueError:  # The library's messages quote the URL, so none of them is passed on.
        raise ShardmillError("this is not a URL that can be used") from None
    except OSError:
        raise ShardmillError("the service cannot be reached") from None


def status_error(status: int) -> ShardmillError:
    advice = ", a redirect; give the final address, which must not ask for a login" if 300 <= status < 400 else ""
    return ShardmillError(f"the service answered with HTTP status {status}{advice}")


def _error_code(response: requests.Response) -> int:
    with suppress(msgspec.DecodeError, UnicodeError):
        return msgspec.json.decode(next(response.iter_content(_MAX_BODY_BYTES), b""), type=_ResponseBody).errcode
    return 0
