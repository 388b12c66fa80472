"""What rotation calls a log's earlier generations."""

import os
import re
from enum import Enum, auto
from typing import NamedTuple

OLD_FOLDER = re.compile(r"old|archiv|rotat|backup|history|prev", re.IGNORECASE)
"""The names of folders into which logs are commonly rotated."""


class Style(Enum):
    NONE = auto()
    SUFFIX = auto()
    """`app.log.1`, `app.log-20260301`, `app.log.old` or `app.log.gz`: the log's whole name, and more."""
    DATE_INSIDE = auto()
    """`app-2026-03-01.log`"""
    NUMBER_INSIDE = auto()
    """`app.1.log`, which is also what the logs of several processes are called."""
    BACKUP = auto()
    """`app.log.bak`, which editors and people make."""


class RotatedName(NamedTuple):
    log: str
    style: Style


_DATE = r"\d{4}[-_.]?\d\d[-_.]?\d\d(?:[-_.T:]?\d+)*|(?<=-)\d{10}"
_PATTERNS = {
    Style.BACKUP: re.compile(r"(.+?)(?:\.bak|\.orig|~)"),
    Style.SUFFIX: re.compile(rf"(.+?)(?:[-_.](?:{_DATE})|\.\d{{1,4}}|\.old)"),
    Style.DATE_INSIDE: re.compile(rf"(.+?)[-_.](?:{_DATE})(\.[a-zA-Z]+)"),
    Style.NUMBER_INSIDE: re.compile(r"(.+?)\.\d{1,4}(\.[a-zA-Z]+)"),
}
_ARCHIVE_SUFFIXES = (".gz", ".zst", ".xz", ".bz2")
_TEMPORARY_COPY = re.compile(r"\.log\.(?:\d{8}-\d{6}|\d{1,4})\.tmp$")
"""The kubelet compresses a generation under such a name, and Docker unpacks one under it."""


def uncompressed(path: str) -> str:
    is_archive = path.endswith(_ARCHIVE_SUFFIXES) or (path.endswith(".tmp") and _TEMPORARY_COPY.search(path))
    return path.rpartition(".")[0] if is_archive else path


def parse_rotated(path: str) -> RotatedName:
    folder, name = os.path.split(plain := uncompressed(path))
    for style, pattern in _PATTERNS.items():
        if found := pattern.fullmatch(name):
            return RotatedName(os.path.join(folder, "".join(found.groups())), style)
    return RotatedName(plain, Style.NONE if plain == path else Style.SUFFIX)


def generation_number(path: str) -> int:
    """2 for `app.log.2.gz`; the higher, the older."""
    found = re.search(r"\.(\d{1,4})(?:\.\w+)?$", uncompressed(path))
    return int(found[1]) if found else 0


def stem(path: str) -> str:
    """The first word of a file's name, which every kind of rotation keeps."""
    return re.split(r"[-_.]", os.path.basename(path), maxsplit=1)[0]
