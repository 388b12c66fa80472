"""IP addresses and networks.

A network is written as `address/prefix`, `address/mask` or `first-last`. Text that is not an address or network, and
a missing field, give `default`.
"""

from functools import cache
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton
from typing import Annotated, Any

import msgspec
from msgspec.structs import astuple

from shardmill.rules.functions.caching import cache_short_texts
from shardmill.rules.functions.choices import one_of
from shardmill.rules.parameters import Prepare
from shardmill.rules.registry import Example, expression
from shardmill.rules.runtime.values import to_integer, to_text

_CACHED_ADDRESSES = 8192
_MAPPED_IPV4 = 0xFFFF
"""The upper bits of an IPv4-mapped IPv6 address, as which a dual-stack server logs its IPv4 clients."""
_OCTETS = list(map(str, range(256)))
_from_bytes = int.from_bytes


class AddressRange(msgspec.Struct, frozen=True, gc=False):
    bits: int
    first: int
    last: int

    @property
    def prefix(self) -> int | None:
        """The prefix length, or None if the range is not exactly one network."""
        host_mask = self.last - self.first
        return None if host_mask & (host_mask + 1) or self.first & host_mask else self.bits - host_mask.bit_length()

    def text_of(self, number: int) -> str:
        if self.bits == 32:
            a, b, c, d = number.to_bytes(4)
            return f"{_OCTETS[a]}.{_OCTETS[b]}.{_OCTETS[c]}.{_OCTETS[d]}"  # This is twice as fast as `inet_ntop`.
        if number >> 48:  # Systems differ in how they write smaller numbers, which may hold an IPv4 address.
            return inet_ntop(AF_INET6, number.to_bytes(16))
        from ipaddress import IPv6Address

        return str(IPv6Address(number))


def _address(text: str) -> tuple[int, int]:
    """Return the address's width in bits and its number. This is as strict as `ipaddress`, and several times faster."""
    if ":" in text:
        return 128, int.from_bytes(inet_pton(AF_INET6, text.partition("%")[0]))
    return 32, int.from_bytes(inet_pton(AF_INET, text))


def _read_range(text: str) -> AddressRange | None:
    address, slash, prefix = text.partition("/")
    if prefix.isdecimal():
        bits, number = _address(address)
        hosts = (1 << (bits - int(prefix))) - 1  # Too long a prefix raises ValueError.
        return AddressRange(bits, number & ~hosts, number | hosts)
    if slash:
        from ipaddress import ip_network

        network = ip_network(text, strict=False)
        return AddressRange(network.max_prefixlen, int(network.network_address), int(network.broadcast_address))
    if "-" in text and "%" not in text:
        (bits, first), (other_bits, last) = (_address(end.strip()) for end in text.split("-", 1))
        return AddressRange(bits, first, last) if bits == other_bits and first <= last else None
    bits, number = _address(text)
    return AddressRange(bits, number, number)


@cache_short_texts(_CACHED_ADDRESSES)
def _to_any_range(value: object) -> AddressRange | None:
    try:
        return _read_range(to_text(value).strip())
    except (ValueError, OSError):
        return None


def _to_range(value: object) -> AddressRange | None:
    """A plain address is not cached: addresses often do not repeat, and parsing one costs less than a cache miss."""
    if type(value) is not str or "/" in value or "-" in value:
        return _to_any_range(value)
    try:
        packed = inet_pton(AF_INET6 if ":" in value else AF_INET, value)
    except (ValueError, OSError):
        return _to_any_range(value)
    number = _from_bytes(packed)
    return AddressRange(8 * len(packed), number, number)


@cache_short_texts(_CACHED_ADDRESSES)
def _to_masks(mask: object) -> dict[int, tuple[int, str]]:
    """For each width of address that a mask or prefix length suits, return the network's bits and its `/prefix`."""
    networks = (_to_any_range(f"{address}/{mask}") for address in ("0.0.0.0", "::"))
    return {each.bits: (~each.last, f"/{each.prefix}") for each in networks if each}


def _to_ranges(value: object) -> list[AddressRange] | None:
    ranges = [_to_range(each) for each in (value if isinstance(value, (list, tuple)) else [value])]
    return None if None in ranges else [addresses for addresses in ranges if addresses]


Network = Annotated[AddressRange | None, Prepare(_to_range)]

_IP = {"ip": "192.0.2.77"}
_NET = {"net": "192.0.2.32/27"}


@expression(Example('ip_cidrmatch("192.0.2.0/24", v("ip"))', _IP, True))
def ip_cidrmatch(
    cidr_subnet: Annotated[list[AddressRange] | None, Prepare(_to_ranges)], ip: Network, default: Any = ""
) -> Any:
    """Tell whether an address is in a network, or in one of a list. `::ffff:192.0.2.1` is in IPv4 networks too."""
    if cidr_subnet is None or ip is None:
        return default
    first, last = ip.first, ip.last
    for network in cidr_subnet:
        low, high = network.first, network.last
        if network.bits == ip.bits:
            if low <= first and last <= high:
                return True
        elif first >> 32 == _MAPPED_IPV4 and low <= first & 0xFFFFFFFF <= high:
            return True
    return False


@expression(Example('ip_version(v("ip"))', _IP, "IPv4"))
def ip_version(ip: object, default: Any = "") -> Any:
    """Return `IPv4` or `IPv6`."""
    return default if (addresses := _to_range(ip)) is None else "IPv4" if addresses.bits == 32 else "IPv6"


@cache_short_texts(_CACHED_ADDRESSES)
def _type_of(value: object) -> str | None:
    if not (addresses := _to_range(value)):
        return None
    digits = f"{addresses.first:0{addresses.bits}b}"
    kinds, lengths = _kinds_by_prefix(addresses.bits)
    for length in lengths:
        if kind := kinds.get(digits[:length]):
            return kind
    return "unknown"


@cache
def _kinds_by_prefix(bits: int) -> tuple[dict[str, str], list[int]]:
    """Return IPy's table by binary digits, and its keys' lengths from the longest. IPy itself tries every length."""
    import IPy

    table = IPy.IPv4ranges if bits == 32 else IPy.IPv6ranges
    return {prefix: kind.lower() for prefix, kind in table.items()}, sorted(set(map(len, table)), reverse=True)


@expression(Example('ip_type(v("ip"))', {"ip": "10.1.2.3"}, "private"))
def ip_type(ip: object, default: Any = "") -> Any:
    """Name the kind of an address as the IPy library does, in lower case.

    IPv4 gives `public`, `private`, `loopback`, `reserved` or `carrier_grade_nat`. IPv6 has more kinds, such as `ula`,
    `linklocal` and `allocated ripe ncc`.
    """
    return _type_of(ip) or default


@expression(
    Example('ip_makenet(v("ip"), "255.255.255.0")', _IP, "192.0.2.0/24"),
    Example('ip_makenet(v("range"))', {"range": "192.0.2.16-192.0.2.31"}, "192.0.2.16/28"),
)
def ip_makenet(ip: object, subnet_mask: object = None, default: Any = "") -> Any:
    """Write a network as `address/prefix`. With a mask or prefix length, give the network that an address is in."""
    addresses = _to_range(ip)
    if addresses is None or subnet_mask in (None, ""):
        return ip_to_format(addresses, 1, default)
    mask = _to_masks(subnet_mask).get(addresses.bits)
    return addresses.text_of(addresses.first & mask[0]) + mask[1] if mask else default


@expression(Example('ip_to_format(v("net"), 3)', _NET, "192.0.2.32-192.0.2.63"))
def ip_to_format(
    cidr_subnet: Network,
    want_prefix_len: Annotated[int, one_of("want_prefix_len", {"0": 0, "1": 1, "2": 2, "3": 3}, "0")] = 0,
    default: Any = "",
) -> Any:
    """Write a network in the form that `want_prefix_len` selects.

    1 gives `address/prefix`, 2 `address/mask` and 3 `first-last`. 0 is like 1, but writes a single address without a
    prefix.
    """
    if cidr_subnet is None:
        return default
    bits, first, last = astuple(cidr_subnet)
    start = cidr_subnet.text_of(first)
    if want_prefix_len == 3:
        return f"{start}-{cidr_subnet.text_of(last)}"
    if (prefix := cidr_subnet.prefix) is None:
        return default
    if want_prefix_len == 2:
        return f"{start}/{cidr_subnet.text_of((1 << bits) - 1 - (last - first))}"
    return start if want_prefix_len == 0 and first == last else f"{start}/{prefix}"


@expression(Example('ip_overlaps("192.0.2.0/24", v("net"))', _NET, 1))
def ip_overlaps(cidr_subnet: Network, cidr_subnet2: Network, default: Any = "") -> Any:
    """Return 1 if the second network starts inside the first, -1 if the first starts inside the second, or else 0."""
    if cidr_subnet is None or cidr_subnet2 is None:
        return default
    (bits, first, last), (other_bits, other_first, other_last) = astuple(cidr_subnet), astuple(cidr_subnet2)
    if bits != other_bits:
        return 0
    return 1 if first <= other_first <= last else -1 if other_first <= first <= other_last else 0


@expression(Example('ip2long(v("ip"))', _IP, 3221226061))
def ip2long(value: Network, default: Any = 0) -> Any:
    """Return an IPv4 address as a number."""
    return value.first if value and value.bits == 32 and value.first == value.last else default


@expression(Example('long2ip(v("n"))', {"n": "3221226061"}, "192.0.2.77"))
def long2ip(value: object, default: Any = "") -> Any:
    """Convert a number to an IPv4 address."""
    try:
        return inet_ntop(AF_INET, to_integer(value).to_bytes(4))
    except (ValueError, OverflowError):
        return default
