"""Finds how a text log writes the level of its records."""

import re
from collections.abc import Sequence
from statistics import median

WORDS = "TRACE|DEBUG|INFO|NOTICE|WARNING|WARN|ERROR|SEVERE|CRITICAL|FATAL"
_SHORT_WORDS = "VRB|TRC|DBG|INF|WRN|ERR|FTL|PNC"
_RARER_WORDS = "FINEST|FINER|FINE|CONFIG|VERBOSE|INFORMATION|SUCCESS|NOTE|SYSTEM|ERR|CRIT|ALERT|EMERG|PANIC"
_SPELLINGS = (
    rf"\b({WORDS})\b",
    rf"\b({_SHORT_WORDS})\b",
    r"\b(DEBUG|INFO|LOG|NOTICE|WARNING|ERROR|FATAL|PANIC|DETAIL|HINT|CONTEXT|STATEMENT):",
    rf"\b({WORDS}|{_RARER_WORDS})\b",
    rf"(?<![\w./-])((?i:{WORDS}|{_RARER_WORDS}))(?![\w./-])",
    rf"\x1b\[[\d;]*m *((?i:{WORDS}|{_SHORT_WORDS}))\b",
    r"(?<![^\s\[|])([VDIWEF])(?:[\s/,\]|]|\d{4})",
    r"\.\d{3} ([-.*#]) ",
)
"""The usual words first. Then rarer ones, any letter case, words in colour, single letters, and the signs of Redis."""


def find_level(first_lines: Sequence[str]) -> str | None:
    """Return a pattern whose group is a record's level, or None if too few of the records have one."""
    ranks = {}
    for spelling in _SPELLINGS:
        levels = [found for line in first_lines if (found := re.search(spelling, line))]
        # A dash that never changes only separates the time from the text.
        if 2 * len(levels) >= len(first_lines) and any(found[1] != "-" for found in levels):
            ranks[spelling] = (-len(levels), median(found.start(1) for found in levels))
    if ranks:
        return min(ranks, key=ranks.__getitem__)
    return _SPELLINGS[0] if any(re.search(_SPELLINGS[0], line) for line in first_lines) else None
