"""`${NAME}` in settings. It is resolved by the process that uses the value, so secrets stay out of Redis."""

import os
import re
from pathlib import Path

from shardmill.errors import MissingDependency

VARIABLE = re.compile(r"\$\{[A-Za-z_]\w*\}")
_URL_PASSWORD = re.compile(r"(?<=://)([^:/@\s]*):\S*@|(password)=[^&\s]*", re.IGNORECASE)


def expand(text: str) -> str:
    return VARIABLE.sub(lambda found: _value_of(found[0][2:-1]), text)


def _value_of(name: str) -> str:
    """If `NAME` is not set, `NAME_FILE` may name a file that holds the value, as is usual for container secrets."""
    if name in os.environ:
        return os.environ[name]
    if not (path := os.environ.get(f"{name}_FILE")):
        raise MissingDependency(f"the environment variable {name} is not set")
    try:
        return Path(path).read_text("utf-8-sig").rstrip("\n")
    except (OSError, UnicodeError):
        raise MissingDependency(f"{name}_FILE names {path}, which cannot be read as text") from None


def resolve_path(path: str, job_folder: str | Path) -> Path:
    return Path(job_folder, os.path.expanduser(expand(path)))


def hide_passwords(text: str) -> str:
    return _URL_PASSWORD.sub(lambda found: f"{found[2]}=***" if found[2] else f"{found[1]}:***@", text)
