"""Finds the class behind a `type:` in a job file, among the built-in ones and those that plugins declare."""

import pkgutil
from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Generic, TypeVar

import msgspec

from shardmill.core.settings import BadSetting, Settings, convert
from shardmill.errors import suggestion

C = TypeVar("C", bound=Settings)


class Components(msgspec.Struct, Generic[C], frozen=True):
    entry_point_group: str
    built_in: Mapping[str, str]
    """Maps each type to `module:Class`. A module is imported only when a job uses its type."""

    def build(self, section: object, *keys: str) -> C:
        name = section.get("type") if isinstance(section, Mapping) else None
        if not isinstance(section, Mapping) or not isinstance(name, str):
            for key in section if isinstance(section, Mapping) and "type" not in section else ():
                if str(key).lower() == "type":
                    raise BadSetting(f"unknown key '{key}'; did you mean 'type'?", *keys, key)
            raise BadSetting(f"expected settings with a 'type', one of {', '.join(self.built_in)}", *keys)
        return convert({key: value for key, value in section.items() if key != "type"}, self._find(name, keys), *keys)

    def _find(self, name: str, keys: tuple[str, ...]) -> type[C]:
        known = dict(self.built_in)
        if name.lower() not in known:
            known = {point.name: point.value for point in entry_points(group=self.entry_point_group)} | known
        if name.lower() not in known:
            advice = suggestion(name, known) or f"; the types are {', '.join(known)}"
            raise BadSetting(f"unknown type '{name}'{advice}", *keys, "type")
        found: type[C] = pkgutil.resolve_name(known[name.lower()])
        return found
