"""Presto's functions on regular expressions.

SPL's reader of replacements is imported where it is needed, since loading SPL would slow every query's start.
"""

import re

from sqlglot import exp

from shardmill.logstore.layout import TEXT
from shardmill.query.errors import SqlProblem
from shardmill.query.presto.macros import call, macro, with_operands
from shardmill.query.sql.kinds import typed

_NAMED_GROUP = r"((?:^|[^\\])(?:\\\\)*\(\?)(<\w)"
_text = exp.Literal.string


def text_for_duckdb(pattern: str) -> str:
    """Spell `(?<name>` as `(?P<name>`, which is the only form that DuckDB knows."""
    return re.sub(_NAMED_GROUP, r"\1P\2", pattern)


def for_duckdb(pattern: exp.Expr) -> exp.Expr:
    """Do what `text_for_duckdb` does to a pattern that may be computed."""
    if not pattern.is_string:
        return typed(call("regexp_replace", pattern, _text(_NAMED_GROUP), _text(r"\1P\2"), _text("g")), TEXT)
    pattern.set("this", text_for_duckdb(pattern.name))
    return pattern


def extract(*operands: exp.Expr) -> exp.Expr:
    return typed(call("list_extract", extract_all(*operands), exp.Literal.number(1)), TEXT)


def extract_all(text: exp.Expr, pattern: exp.Expr, group: exp.Expr | None = None) -> exp.Expr:
    if group and not group.is_int:
        return macro("regexp_extract_all", text, pattern, group)
    if group and group.to_py() < 0:
        raise SqlProblem("groups are counted from 0", group)
    return call("regexp_extract_all", text, pattern, *filter(None, [group]))


def extract_map(text: exp.Expr, pattern: exp.Expr, keys: exp.Expr | None = None) -> exp.Expr:
    if not keys:
        return macro("regexp_pairs", text, pattern)
    if not isinstance(keys, exp.Array):
        raise SqlProblem("write the keys out, as in array['name', 'version']", keys)

    def groups(named_text: exp.Expr, named_pattern: exp.Expr, named_keys: exp.Expr) -> exp.Expr:
        numbers = (exp.Literal.number(place + 1) for place, _ in enumerate(keys.expressions))
        values = exp.Array(expressions=[extract(named_text.copy(), named_pattern.copy(), each) for each in numbers])
        return exp.If(this=call("regexp_matches", named_text, named_pattern), true=call("map", named_keys, values))

    return with_operands(groups, text, pattern, keys)


def replace(text: exp.Expr, pattern: exp.Expr, replacement: exp.Expr | None = None) -> exp.Expr:
    replacement = replacement or _text("")
    if not (replacement.is_string and pattern.is_string):
        replacement = macro("replacement", replacement)
    elif re.search(r"[$\\]", replacement.name):
        from shardmill.rules.spl.functions.patterns import replacement_parts
        from shardmill.rules.spl.re2 import compile_re2

        try:
            parts = replacement_parts(replacement.name, compile_re2(pattern.name))
        except ValueError as error:
            raise SqlProblem(str(error), replacement) from None
        if any(isinstance(part, int) and part > 9 for part in parts):
            raise SqlProblem("a replacement can name the groups up to $9", replacement)
        spelled = (rf"\{part}" if isinstance(part, int) else part.replace("\\", r"\\") for part in parts)
        replacement = _text("".join(spelled))
    return call("regexp_replace", text, pattern, replacement, _text("g"))
