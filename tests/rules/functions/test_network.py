import ipaddress
import random
from itertools import product
from urllib.parse import parse_qs, urlparse

import IPy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill.rules.functions.addresses import ip_makenet, ip_type
from shardmill.rules.functions.urls import url_parse, url_parse_qs
from tests.rules.support import value_of


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.ip_addresses(), st.integers(0, 32), st.integers(0, 2**12))
def test_networks_agree_with_ipaddress(address, prefix, flipped):
    network = ipaddress.ip_network(f"{address}/{prefix}", strict=False)
    other = type(address)(int(address) ^ flipped)
    event = {"ip": str(address), "prefix": str(prefix), "net": str(network), "other": str(other)}
    assert value_of('ip_makenet(v("ip"), v("prefix"))', event) == str(network)
    assert value_of('ip_makenet(ip_to_format(v("net"), 3))', event) == str(network)
    assert value_of('ip_to_format(v("net"), 2)', event) == network.with_netmask
    assert value_of('ip_cidrmatch(v("net"), v("other"))', event) == str(other in network).lower()


@pytest.mark.parametrize("text", [None, "", "-", "10", "1.2.3", "333.1.1.1", "1.2.3.4/33", "::g", "1.1.1.1\0", "港"])
def test_a_malformed_or_missing_address_gives_the_default(text):
    event = {} if text is None else {"ip": text}
    for function in ("ip_version", "ip_type", "ip_makenet", "ip_to_format", "ip2long"):
        assert value_of(f'{function}(v("ip"), default="bad")', event) == "bad"
    for function in ("ip_cidrmatch", "ip_overlaps"):
        assert value_of(f'{function}("10.0.0.0/8", v("ip"), "bad")', event) == "bad"
        assert value_of(f'{function}(v("ip"), "10.0.0.1")', event) == ""


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ('ip_cidrmatch("10.0.0.0/8", "::ffff:10.1.2.3")', "true"),
        ('ip_cidrmatch("0.0.0.0/0", "::1")', "false"),
        ('ip_cidrmatch("::/0", "10.1.2.3")', "false"),
        ('ip_cidrmatch(["192.168.0.0/16", "10.0.0.0/8"], " 10.1.2.3 ")', "true"),
        ('ip_version("fe80::1%br-lan")', "IPv6"),
        ('ip_type("195.185.1.2")', "public"),
        ('ip_type("::1")', "loopback"),
        ('ip_type("2001:0658:022a:cafe:0200::1")', "allocated ripe ncc"),
        ('ip_makenet("10.0.0.1-10.0.0.2", default="bad")', "bad"),
        ('ip_makenet("10.0.0.1", "255.0.255.0", "bad")', "bad"),
        ('ip_to_format("10.0.0.0/8")', "10.0.0.0/8"),
        ('ip_overlaps("10.0.0.0/24", "10.0.0.0/8")', "1"),
        ('ip2long("::1")', "0"),
        ("long2ip(4294967296)", ""),
        ("long2ip(-1)", ""),
        ("long2ip(0)", "0.0.0.0"),
        ('url_parse_qs("?a=&b=x+y", keep_blank_values=True)', '{"a": "", "b": "x y"}'),
        ('url_parse_qs("q=%B8%DB", encoding="gbk")', '{"q": "港"}'),
        ('dct_get(url_parse("//h/a#b", "ftp", False), "path")', "/a#b"),
        ('ua_parse_agent("")', '{"family": "Other"}'),
        (
            'ua_parse_agent(op_add("curl/8.5 ", op_mul("(a; ", 100000)))',
            '{"family": "curl", "major": "8", "minor": "5"}',
        ),
    ],
)
def test_addresses_urls_and_agents_at_their_edges(call, expected):
    assert value_of(call) == expected


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except ValueError:
        return "refused"


def test_urls_are_divided_as_urllib_divides_them():
    chance = random.Random(1)
    for _ in range(5000):
        start = chance.choice(["http://", "https://", "HTTP://", "/", "/", "//", " /", ""])
        url = start + "".join(chance.choices("aa//??#;:@.[ \t\n\0é℀", k=chance.randrange(8)))
        assert outcome(url_parse, url) == outcome(lambda text: urlparse(text)._asdict(), url), url


def test_query_strings_are_decoded_as_urllib_decodes_them():
    chance = random.Random(2)
    for _, keeps_blank, is_strict in product(range(1000), [False, True], [False, True]):
        query = "".join(chance.choices([*"ab==&&+é%", "%26", "%2B", "%C3%A9"], k=chance.randrange(9)))
        expected = outcome(parse_qs, query, keeps_blank, is_strict)
        assert outcome(url_parse_qs, query, keeps_blank, is_strict, "utf-8", "replace", False) == expected, query


def test_an_ipv6_network_is_written_as_ipaddress_writes_it():
    for groups in product(["0", "1", "ffff"], repeat=8):
        address = ipaddress.ip_address(":".join(groups))
        assert ip_makenet(address.exploded) == f"{address}/128"


def test_the_kind_of_any_address_is_the_one_that_ipy_names():
    chance = random.Random(1)
    numbers = [(4, chance.getrandbits(32)) for _ in range(2000)]
    numbers += [(6, chance.getrandbits(chance.choice([128, 126, 48, 3]))) for _ in range(500)]
    for version, number in numbers:
        address = IPy.IP(number, ipversion=version)
        assert ip_type(address.strFullsize()) == address.iptype().lower()
