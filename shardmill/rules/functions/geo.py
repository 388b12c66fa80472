"""Locating addresses with a database in MaxMind's format."""

import io
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Annotated, Any, TypeAlias

from shardmill.errors import suggestion
from shardmill.rules.parameters import Derive, Prepare, Text
from shardmill.rules.registry import Example, expression
from shardmill.rules.runtime.tables import to_renamings
from shardmill.rules.runtime.values import brief

_CACHED_ADDRESSES = 32_768
_MAX_ADDRESS_LENGTH = 64
_ADVICE = 'name a database in MaxMind\'s format, as in ip_db=res_file("GeoLite2-City.mmdb")'
_PATHS: dict[str, Sequence[Sequence[str | int]]] = {
    "country": [("country", "names", "en"), ("country_name",), ("country",)],
    "province": [("subdivisions", 0, "names", "en"), ("region",)],
    "city": [("city", "names", "en"), ("city",)],
    "country_en": [("country", "iso_code"), ("country_code",)],
    "province_en": [("subdivisions", 0, "iso_code")],
    "city_en": [("city", "names", "en"), ("city",)],
    "isp": [("isp",), ("traits", "isp"), ("autonomous_system_organization",)],
    "asn": [("autonomous_system_number",), ("traits", "autonomous_system_number")],
    "lat": [("location", "latitude"), ("latitude",)],
    "lon": [("location", "longitude"), ("longitude",)],
}
"""The paths at which each key may be found in a record, in MaxMind's own layouts or in a flat one."""

Locator: TypeAlias = Callable[[str], dict[str, object]]


def _open(database: object) -> Callable[[str], Any]:
    if database == "SLS-GeoIP":
        raise ValueError(f"the vendor's built-in database is not available; {_ADVICE}")
    if not isinstance(database, bytes):
        raise ValueError(f'ip_db must be the bytes of a file, which format="binary" gives; {_ADVICE}')
    import maxminddb

    try:
        return maxminddb.open_database(io.BytesIO(database), maxminddb.MODE_FD).get
    except maxminddb.InvalidDatabaseError:
        raise ValueError(f"the database is damaged, or is in another format such as IPDB or BIN; {_ADVICE}") from None


def _kept(keep_fields: object) -> Sequence[tuple[str, str]]:
    pairs = to_renamings(keep_fields or ("country", "province", "city"))
    for key, _ in pairs:
        if key not in _PATHS:
            hint = suggestion(key[:100], _PATHS) or f"; the keys are {', '.join(_PATHS)}"
            raise ValueError(f"there is no key {brief(key)} to keep{hint}")
    return pairs


def _part(record: Any, key: str) -> object:
    for path in _PATHS[key]:
        value = record
        try:
            for step in path:
                value = value[step]
        except (LookupError, TypeError):
            continue
        if isinstance(value, str | int | float):
            return value
    return None


def locator(ip_db: Callable[[str], Any], keep_fields: Sequence[tuple[str, str]]) -> Locator:
    @lru_cache(_CACHED_ADDRESSES)
    def locate(address: str) -> dict[str, object]:
        try:
            record = ip_db(address.removeprefix("::ffff:") if "." in address else address)
        except ValueError:
            return {}  # The text is not an address, or is IPv6 and the database has only IPv4.
        return {name: value for key, name in keep_fields if (value := _part(record, key)) is not None}

    return locate


@expression(
    Example(
        'geo_parse(v("ip"), ip_db=res_file("GeoLite2-City.mmdb"))',
        {"ip": "192.0.2.7"},
        {"country": "Norway", "province": "Vestland", "city": "Bergen"},
        runnable=False,
    )
)
def geo_parse(
    ip: Text | None,
    ip_db: Annotated[Any, Prepare(_open)] = "SLS-GeoIP",
    keep_fields: Annotated[Any, Prepare(_kept)] = None,
    provider: object = "ipip",
    ip_sep: Text | None = None,
    *,
    locate: Annotated[Locator, Derive(locator)],
) -> object:
    """Return a dict of an address's `country`, `province` and `city`, from a database in MaxMind's format.

    `ip_db` is required: the file's bytes, from `res_file` or `res_oss_file`. `keep_fields` picks keys, or renames them
    with `(key, new name)`; it also knows `country_en`, `province_en`, `city_en`, `isp`, `asn`, `lat` and `lon`. What
    the database does not know is left out. With `ip_sep`, the text is a list and the result is keyed by address.
    `provider` has no effect.
    """
    if ip is None:
        return None
    if not ip_sep:
        return locate(ip.strip()[:_MAX_ADDRESS_LENGTH])
    return {address: locate(address[:_MAX_ADDRESS_LENGTH]) for address in map(str.strip, ip.split(ip_sep)) if address}
