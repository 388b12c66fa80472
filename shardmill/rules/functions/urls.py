"""URLs."""

import re
from typing import Any
from urllib.parse import quote_from_bytes, unquote, urlparse

from shardmill.rules.functions.binary import Encoding, Errors
from shardmill.rules.functions.conversions import Bytes
from shardmill.rules.parameters import Text
from shardmill.rules.registry import Example, expression
from shardmill.rules.runtime import limits
from shardmill.rules.runtime.values import brief

_USUAL_URL = re.compile(
    r"(?:(https?)://([\w.:@-]*+)(?![^/?#])|(?=/(?!/)))([^?#;\t\r\n]*+)(?:\?([^#\t\r\n]*+))?(?:#([^\t\r\n]*+))?",
    re.ASCII,
)
"""A web address or an absolute path that `urlparse` would only cut up. That takes it five times as long."""


@expression(
    Example(
        'url_parse(v("url"))',
        {"url": "https://example.com/a?x=2#top"},
        {"scheme": "https", "netloc": "example.com", "path": "/a", "params": "", "query": "x=2", "fragment": "top"},
    )
)
def url_parse(url: Text, scheme: Text = "", allow_fragments: object = True) -> dict[str, str]:
    """Divide a URL into its six parts, without decoding them. `scheme` is used if the URL has none."""
    if allow_fragments and not scheme and (found := _USUAL_URL.fullmatch(url)):
        scheme, host, path, query, fragment = found.groups("")
        return {"scheme": scheme, "netloc": host, "path": path, "params": "", "query": query, "fragment": fragment}
    return urlparse(url, scheme, bool(allow_fragments))._asdict()


@expression(Example('url_parse_qs(v("q"))', {"q": "tag=a&tag=b&q=red%20hat"}, {"tag": "a", "q": "red hat"}))
def url_parse_qs(
    url_qs: Text,
    keep_blank_values: object = False,
    strict_parsing: object = False,
    encoding: Encoding = "utf-8",
    errors: Errors = "replace",
    ignore_multi_fields: object = True,
) -> dict[str, Any]:
    """Decode a query string into each name's first value, or with `ignore_multi_fields=False` a list of them all.

    With `strict_parsing`, a part that has no `=` is an error.
    """
    limits.check_items(url_qs.count("&"))
    fields: dict[str, Any] = {}
    query = url_qs.removeprefix("?").replace("+", " ")
    for part in query.split("&") if query else ():  # `parse_qs` does the same, in three times as long.
        name, equals, value = part.partition("=")
        if strict_parsing and not equals:
            raise ValueError(f"bad query field: {brief(part)}")
        if value or (keep_blank_values and part):
            if "%" in part:
                name, value = unquote(name, encoding, errors), unquote(value, encoding, errors)
            if ignore_multi_fields:
                fields.setdefault(name, value)
            else:
                fields.setdefault(name, []).append(value)
    return fields


@expression(Example('url_encoding(v("s"))', {"s": "a b/é"}, "a%20b%2F%C3%A9"))
def url_encoding(value: Bytes) -> str:
    """Percent-encode everything but letters, digits and `_.-~`."""
    limits.check_length(len(value))
    encoded = quote_from_bytes(value, safe="")
    limits.check_length(len(encoded))
    return encoded


@expression(Example('url_decoding(v("s"))', {"s": "a%20b+%C3%A9"}, "a b+é"))
def url_decoding(value: Text) -> str:
    """Decode percent-encoded UTF-8. A `+` stays as it is; `url_parse_qs` reads it as a space."""
    return unquote(value)
