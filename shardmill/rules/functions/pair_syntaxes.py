"""The simple lines of each kind of key-value text, described for the fast paths. See `PairSyntax`.

Each function returns None if its separators are too unusual for that.
"""

import re
from itertools import filterfalse, product

from shardmill.core.json_paths import needs_no_escape
from shardmill.rules.ir.syntaxes import PairSyntax, ValueSyntax
from shardmill.rules.runtime.patterns import compile_pattern, literal_of

_ASCII = "".join(map(chr, range(128)))
_ESCAPED_IN_JSON = r'"\\\x00-\x1f'
_SIMPLE_CLASS = re.compile(r"(?:\\[tnr\W]|(?<!-)\\s(?!-)|[^\[\]\\])+")
"""The contents of a class that list characters and ranges, and perhaps all blanks."""


def _in_ascii(characters: str, without: str = "") -> str:
    """Return a class of the ASCII characters that are in one class, and not in the contents of another."""
    members = "".join(re.findall(characters, re.sub(f"[{without}]", "", _ASCII) if without else _ASCII))
    return f"[{re.escape(members)}]" if members else r"[^\s\S]"


def _is_plain(characters: str) -> bool:
    return needs_no_escape("".join(re.findall(characters, _ASCII)))


def _values(bare: str, quote: str = "", quoted: str = "", *, bare_may_be_empty: bool) -> list[ValueSyntax]:
    """Return the patterns for a value, given the classes of its characters without and within quotes."""
    whole = (bare, quoted or bare)
    narrow = tuple(_in_ascii(each, _ESCAPED_IN_JSON) for each in whole)
    plain = tuple(each.replace("[^", f"[^{_ESCAPED_IN_JSON}", 1) for each in whole)
    mark, values = re.escape(quote), []
    for (outside, inside), repeat in product((narrow, plain, whole), ("++", "*+")):
        word, text = outside + (repeat if bare_may_be_empty else "++"), inside + repeat
        either = f"{mark}?+((?<={mark}){text}(?={mark})|(?<!{mark}){word}(?!{mark})){mark}?+"
        patterns = [f"({word})", f"{mark}({text}){mark}", either] if quote else [f"({word})"]
        values += [ValueSyntax(each, repeat == "++", _is_plain(outside) and _is_plain(inside)) for each in patterns]
    return values


def _key_except(names: frozenset[str], first: str, others: str) -> str:
    unless = f"(?!(?:{'|'.join(map(re.escape, sorted(names)))})(?!{others}))" if names else ""
    return f"{unless}{first}{others}*+"


def logfmt(reserved: frozenset[str] = frozenset()) -> PairSyntax:
    """Lines of nothing but pairs and spaces, with no escapes. Lines with a `reserved` key are left out."""
    letter = f"[^{_ESCAPED_IN_JSON} =]"
    keys = [_key_except(reserved, each, each) for each in (_in_ascii(letter), letter)]
    values = _values(f"[^{_ESCAPED_IN_JSON} ]", '"', f"[^{_ESCAPED_IN_JSON}]", bare_may_be_empty=True)
    return PairSyntax([" *+"], keys, "=", values, [" ++"], [" *+"])


def anywhere(sep: str, quote: str, escape: bool) -> PairSyntax | None:
    """For `e_kv`: the text around the pairs lacks the separator, and cannot lengthen a key or a value."""
    literal = literal_of(sep) or ""
    marks = literal.strip(" ")
    if not (marks and re.fullmatch(r"[^\w.\-%~\s\\]+", marks + quote) and (marks + quote).isascii()):
        return None
    if quote and quote in marks:
        return None
    mark = re.escape(marks[0])
    first, last, word = _in_ascii(f"[^{mark}]"), _in_ascii(rf"[^\w.\-{mark}]"), _in_ascii(f"[^ {mark}]")
    inside = rf"[^{re.escape(quote)}\\]" if escape else f"[^{re.escape(quote)}]"
    # A separator may stand in that text if no value can begin after it, as in `path=/x`.
    no_value = _in_ascii(rf"[^\w.\-%~\s{re.escape(marks + quote)}]")
    loose = f"[^{mark}]*" + (f"(?:{mark}(?={no_value})[^{mark}]*)*" if literal == marks[0] else "")
    return PairSyntax(
        start=[f"(?:{word}*+ )*", f"(?:|{loose}{last})"],
        key=[r"_*+[a-zA-Z][0-9A-Z_a-z.\-]*+"],
        separator=rf"[ \t]*{re.escape(literal)}[ \t]*+",
        values=_values(r"[\w.\-%~]", quote, inside if quote else "", bare_may_be_empty=False),
        between=[f"{word}*+ ", f"(?:{word}*+ )+", f"(?:{last}|{first}{loose}{last})"],
        end=[f"(?:{first}{loose}|)"],
    )


def cut_at_any(delimiters: str, sep: str) -> PairSyntax | None:
    """For `e_kv_delimit`, where `delimiters` are the contents of a class. Every piece is a pair."""
    is_piece = compile_pattern(f"[^{delimiters}]+").fullmatch
    literal = literal_of(sep) or ""
    if not (literal.strip() and is_piece(literal) and delimiters.isascii() and _SIMPLE_CLASS.fullmatch(delimiters)):
        return None
    stops = re.escape("".join(filterfalse(is_piece, _ASCII))) + ("" if is_piece("\N{EM SPACE}") else r"\s")
    inside, stop, blanks = f"[^{stops}]", f"[{stops}]", " *" if is_piece(" ") else ""
    letter = _in_ascii(rf"(?={inside})[\w.\-]", re.escape(literal))
    # The function strips blanks from a value's ends.
    values = [
        each._replace(pattern=rf"(?!\s){each.pattern}(?<!\s)") for each in _values(inside, bare_may_be_empty=False)
    ]
    return PairSyntax(
        start=[f"{stop}*+{blanks}"],
        key=[f"(?=_*+[a-zA-Z]){letter}++(?<!_)"],
        separator=f"{blanks}{re.escape(literal)}{blanks}",
        values=values,
        between=[f"{stop}++{blanks}"],
        end=[f"{stop}*+"],
    )


def cut_at_text(delimiter: str, separator: str, greedy: bool, reserved: frozenset[str]) -> PairSyntax | None:
    """For SPL's `parse-kv`. A piece without the separator is skipped, or with `greedy` joins the value before it."""
    if delimiter[0] in separator or not separator.strip(" "):
        return None
    stop, mark, gap = re.escape(delimiter[0]), re.escape(separator.strip(" ")[0]), re.escape(delimiter)
    loose, blanks = f"[^{stop}{mark}]*+", "" if delimiter[0] == " " or separator[0] == " " else " *+"
    letter = f"[^{_ESCAPED_IN_JSON} {stop}{re.escape(separator)}]"
    values = _values(f"[^{stop}]", bare_may_be_empty=True)
    joined = ValueSyntax(rf"([^{stop}]*+(?>(?:{gap}{loose}(?={gap}|\Z))*))")
    return PairSyntax(
        start=[f"(?:{loose}{gap})*{blanks}"],
        key=[_key_except(reserved, each, each) for each in (_in_ascii(letter), letter)],
        separator=re.escape(separator),
        values=[*values, joined] if greedy else values,
        between=[f"{gap}{blanks}" if greedy else f"{gap}(?:{loose}{gap})*{blanks}"],
        end=["" if greedy else f"(?:{gap}{loose})*"],
    )
