"""Functions on IP addresses and subnets that need no database. Text that is neither gives NULL."""

from functools import lru_cache
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton
from typing import NamedTuple

__all__ = [
    "ip_prefix",
    "ip_subnet_max",
    "ip_subnet_min",
    "ip_subnet_range",
    "ip_to_domain",
    "is_prefix_subnet_of",
    "is_subnet_of",
]

_MAPPED_IPV4 = bytes(10) + b"\xff\xff"


class _Subnet(NamedTuple):
    """The `ipaddress` module would take ten times as long for each row."""

    width: int
    """32 for IPv4, and 128 for IPv6."""
    first: int
    last: int

    def holds(self, other: "_Subnet") -> bool:
        return self.width == other.width and self.first <= other.first and other.last <= self.last

    def text(self, address: int) -> str:
        return inet_ntop(AF_INET if self.width == 32 else AF_INET6, address.to_bytes(self.width // 8))


@lru_cache(1024)
def _subnet(text: str) -> _Subnet | None:
    """Read `address/bits`, or an address as the subnet that holds it alone."""
    address, slash, bits = text.strip().partition("/")
    try:
        packed = inet_pton(AF_INET6 if ":" in address else AF_INET, address).removeprefix(_MAPPED_IPV4)
        width, number = 8 * len(packed), int.from_bytes(packed)
        host_bits = width - int(bits) if slash else 0
    except (OSError, ValueError):
        return None
    if not 0 <= host_bits <= width:
        return None
    hosts = (1 << host_bits) - 1
    return _Subnet(width, number & ~hosts, number | hosts)


_PRIVATE_IPV4 = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16")
_INTERNAL = [*filter(None, map(_subnet, (*_PRIVATE_IPV4, "fc00::/7", "fe80::/10", "::1")))]


def ip_to_domain(address: str) -> str | None:
    if not (found := _subnet(address)):
        return None
    width, first, last = found
    for internal_width, lowest, highest in _INTERNAL:
        if lowest <= first and last <= highest and width == internal_width:
            return "intranet"
    return "internet"


def ip_prefix(address: str, bits: int) -> str | None:
    found = _subnet(f"{address.strip()}/{bits}")
    return f"{found.text(found.first)}/{bits}" if found else None


def ip_subnet_min(subnet: str) -> str | None:
    return found.text(found.first) if (found := _subnet(subnet)) else None


def ip_subnet_max(subnet: str) -> str | None:
    return found.text(found.last) if (found := _subnet(subnet)) else None


def ip_subnet_range(subnet: str) -> list[str] | None:
    return [found.text(found.first), found.text(found.last)] if (found := _subnet(subnet)) else None


def is_subnet_of(subnet: str, member: str) -> bool | None:
    outer, inner = _subnet(subnet), _subnet(member)
    return outer.holds(inner) if outer and inner else None


is_prefix_subnet_of = is_subnet_of
