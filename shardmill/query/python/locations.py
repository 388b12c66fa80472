"""The `ip_to_*` functions, which look an address up in the databases that the job file names."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from shardmill.errors import InvalidInput
from shardmill.query.errors import SqlProblem
from shardmill.rules.functions.geo import locator

_KEYS = {
    **{f"ip_to_{part}": [part] for part in ("country", "province", "city")},
    **{f"ip_to_{part}_code": [f"{part}_en"] for part in ("country", "province", "city")},
    **{name: ["lat", "lon"] for name in ("ip_to_geo", "ip_to_city_geo")},
    "ip_to_provider": ["isp"],
}
"""The keys of `geo_parse` whose values each function joins with a comma."""


def function(name: str, paths: Sequence[Path]) -> Callable[..., str | None] | None:
    """Return the function of this name, or None if it is not one of these."""
    if name not in _KEYS:
        return None
    if not paths:
        raise SqlProblem(
            f"'{name}' needs a database in MaxMind's format; name one in the job file, as in"
            " ip_database: GeoLite2-City.mmdb"
        )
    databases = list(map(_open, paths))
    names, codes = (
        [locator(database, [(key, key) for key in keys]) for database in databases]
        for keys in (_KEYS[name], _KEYS.get(f"{name}_code", []))
    )

    def locate(address: str, language: str = "") -> str | None:
        for find in codes if language.lower() == "en" else names:
            if found := find(address.strip()):
                return ",".join(map(str, found.values()))
        return None

    return locate


def _open(path: Path) -> Callable[[str], Any]:
    import maxminddb

    try:
        return maxminddb.open_database(path).get
    except OSError as error:
        raise InvalidInput(f"the job's ip_database cannot be read: {path}: {error.strerror}") from None
    except (maxminddb.InvalidDatabaseError, ValueError):
        raise InvalidInput(f"the job's ip_database is damaged, or is not in MaxMind's format: {path}") from None
