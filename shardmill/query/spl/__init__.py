"""SPL as a query: `search statement | instruction | ...`.

The rule compiler parses the instructions and checks their types. DuckDB computes whatever decides which rows the result
has, and `output` then gives those few rows their fields. Start at `pipeline.translate`.
"""

import re

_FIRST_INSTRUCTION = re.compile(
    r"(?:\s|--.*+|/\*(?s:.*?)\*/)*+(?:where|extend|project|parse|merge-json|expand|pack|sample|stats|sort|limit)\b",
    re.IGNORECASE,
)


def is_pipeline(text: str) -> bool:
    """Tell whether what follows a search statement is SPL and not SQL. Importing SPL would slow every query's start."""
    return _FIRST_INSTRUCTION.match(text) is not None
