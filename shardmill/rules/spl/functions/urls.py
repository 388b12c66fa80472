"""Functions on URLs."""

import re
from collections.abc import Sequence
from functools import lru_cache
from urllib.parse import quote_plus, unquote_plus

from shardmill.rules.ir import plan
from shardmill.rules.runtime.values import brief
from shardmill.rules.spl.functions.strings import length_checked
from shardmill.rules.spl.library import Family
from shardmill.rules.spl.nulls import strictly

scalar = Family("URLs")
_TEXT = "varchar -> varchar"
_URL = "'https://example.com:8443/cart?item=red+hat#total'"
_BAD_ESCAPE = re.compile("%(?![0-9a-fA-F]{2})")
_PARTS = re.compile(
    r"\A(?:(?P<protocol>[A-Za-z][A-Za-z0-9+.-]*):)?"
    r"(?://(?:[^/?#]*@)?(?P<host>\[[^]/?#]*\]|[^/?#:]*):?(?P<port>[^/?#]*))?"
    r"(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?(?:#(?P<fragment>.*))?",
    re.DOTALL,
)
"""Splits any text as a URL. `urlsplit` would change a scheme's case, drop tabs and refuse some hosts."""
_split = lru_cache(maxsize=16)(_PARTS.match)
"""Cached, because a script often takes several parts from the same URL."""


def _part(url: str, name: str) -> str:
    found = _split(url)
    return (found and found[name]) or ""


@scalar(_TEXT, f"url_extract_protocol({_URL})", "https")
def url_extract_protocol(url: str) -> str:
    """Return the scheme, as it is written. Here and for the other parts that are text, an absent one is `''`."""
    return _part(url, "protocol")


@scalar(_TEXT, f"url_extract_host({_URL})", "example.com")
def url_extract_host(url: str) -> str:
    """Return the host, as it is written."""
    return _part(url, "host")


@scalar("varchar -> bigint", f"url_extract_port({_URL})", "8443")
def url_extract_port(url: str) -> int | None:
    """Return the port, or null."""
    port = _part(url, "port")
    return int(port) if port.isascii() and port.isdigit() and len(port) < 10 else None


@scalar(_TEXT, f"url_extract_path({_URL})", "/cart")
def url_extract_path(url: str) -> str:
    """Return the path, not decoded."""
    return _part(url, "path")


@scalar(_TEXT, f"url_extract_query({_URL})", "item=red+hat")
def url_extract_query(url: str) -> str:
    """Return the query, not decoded."""
    return _part(url, "query")


@scalar(_TEXT, f"url_extract_fragment({_URL})", "total")
def url_extract_fragment(url: str) -> str:
    """Return the fragment, not decoded."""
    return _part(url, "fragment")


_GROUPS: dict[object, str] = {
    url_extract_protocol: "protocol",
    url_extract_host: "host",
    url_extract_path: "path",
    url_extract_query: "query",
    url_extract_fragment: "fragment",
}


def plan_url_part(site: plan.CallSite, function: object, operands: Sequence[plan.Expr]) -> plan.Expr | None:
    """Plan a call that returns a part of a URL as a pattern's match, which can run over a column. Else return None."""
    if function not in _GROUPS:
        return None
    group, empty = _PARTS.groupindex[_GROUPS[function]], plan.Constant("")
    return strictly(operands, lambda url: plan.Coalesce([plan.RegexMatch(site, url, _PARTS, group=group), empty]))


@scalar("varchar, varchar -> varchar", f"url_extract_parameter({_URL}, 'item')", "red hat")
def url_extract_parameter(url: str, name: str) -> str | None:
    """Return the first value of a parameter, decoded, or null."""
    for pair in _part(url, "query").split("&"):
        key, _, value = pair.partition("=")
        if key == name and pair:
            return unquote_plus(value)
    return None


@scalar(_TEXT, "url_encode('a b/c')", "a+b%2Fc")
def url_encode(text: str) -> str:
    """Encode as a form does: all but letters, digits and `-_.*`, with `+` for a space."""
    return length_checked(quote_plus(text, safe="*").replace("~", "%7E"))


@scalar(_TEXT, "url_decode('a+b%2Fc')", "a b/c")
def url_decode(text: str) -> str:
    """Undo `url_encode`. A `%` without two hexadecimal digits is an error."""
    if _BAD_ESCAPE.search(text):
        raise ValueError(f"{brief(text)} has a % without two hexadecimal digits")
    return unquote_plus(text)
