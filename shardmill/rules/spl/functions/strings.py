"""Functions on text. Positions start at 1, and lengths count code points."""

import re
import unicodedata
from typing import Any

from shardmill.rules.runtime import limits
from shardmill.rules.runtime.values import brief, to_name
from shardmill.rules.spl.library import PREPARED, Family

scalar = Family("Strings")
_TEXT = "varchar -> varchar"
_TRIM = "varchar, [varchar] -> varchar"
_POSITION = "varchar, varchar, [bigint] -> bigint"
_MAX_COMPARISONS = 1_000_000_000
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", "\\": "\\"}
_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(32), 127)} | {ord(v): f"\\{k}" for k, v in _CONTROLS.items()}
_ASCII_ESCAPE = re.compile(r"\\([nrtbf\\])|((?:\\x[0-9a-fA-F]{2})+)")
_UNICODE_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
_WHITE_SPACE = (
    " \t\n\v\f\r\x1c\x1d\x1e\x1f\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2008\u2009\u200a"
    "\u2028\u2029\u205f\u3000"
)
"""White space as Java and Presto define it. Python agrees within ASCII, where its default `strip` is faster."""
NORMAL_FORMS = ("NFC", "NFD", "NFKC", "NFKD")


def length_checked(text: str) -> str:
    """Check a result's length after building it, which is safe if it can be only a few times as long as the input."""
    limits.check_length(len(text))
    return text


def _normal_form(name: str) -> str:
    if name.upper() not in NORMAL_FORMS:
        raise ValueError(f"the form must be one of {', '.join(NORMAL_FORMS)}, not {brief(name)}")
    return name.upper()


PREPARED["form"] = _normal_form

scalar.add(
    "length", "varchar -> bigint; varbinary -> bigint", len, "Count characters or bytes.", ("length('café')", "4")
)


@scalar(_TEXT, "lower('Ab')", "ab")
def lower(text: str) -> str:
    """Convert each character to lower case."""
    # Unlike Presto, Python turns İ into two characters, and uses another sigma at the end of a word.
    return text.lower() if text.isascii() else text.replace("İ", "i").replace("Σ", "σ").lower()


def _capital(letter: str) -> str:
    return next((each for each in (letter.upper(), letter.title()) if len(each) == 1), letter)


@scalar(_TEXT, "upper('Maß')", "MAß")
def upper(text: str) -> str:
    """Convert each character to upper case, if that is one character."""
    capitals = text.upper()
    return capitals if len(capitals) == len(text) else "".join(map(_capital, text))


@scalar(_TRIM, "trim(' a ')", "a")
def trim(text: str, characters: str | None = None) -> str:
    """Remove white space, or given characters, at both ends. A no-break space is not white space."""
    return text.strip(characters if characters is not None or text.isascii() else _WHITE_SPACE)


@scalar(_TRIM, "ltrim(' a ')", "a ")
def ltrim(text: str, characters: str | None = None) -> str:
    """Like `trim`, but at the start only."""
    return text.lstrip(characters if characters is not None or text.isascii() else _WHITE_SPACE)


@scalar(_TRIM, "rtrim(' a ')", " a")
def rtrim(text: str, characters: str | None = None) -> str:
    """Like `trim`, but at the end only."""
    return text.rstrip(characters if characters is not None or text.isascii() else _WHITE_SPACE)


@scalar(f"{_TEXT}; array(T) -> array(T)", "reverse('abc')", "cba")
def reverse(value: Any) -> Any:
    """Reverse text or an array."""
    return value[::-1]


@scalar("bigint -> varchar", "chr(65)", "A", names="chr")
def character(code: int) -> str:
    """Return the character with a code point."""
    return to_name(chr(code))


@scalar("varchar -> integer", "codepoint('A')", "65")
def codepoint(text: str) -> int:
    """Return the code point of a single character."""
    if len(text) != 1:
        raise ValueError(f"{brief(text)} is not one character")
    return ord(text)


@scalar("varchar, varchar... -> varchar", "concat('a', '-', 'b')", "a-b", names="concat ||")
def concat(*texts: str) -> str:
    """Join texts."""
    limits.check_length(sum(map(len, texts)))
    return "".join(texts)


@scalar("varchar, varchar, [varchar] -> varchar", "replace('a.b.c', '.', '_')", "a_b_c")
def replace(text: str, old: str, new: str = "") -> str:
    """Replace every occurrence, or delete it."""
    if len(new) > len(old):
        limits.check_length(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


@scalar("varchar, bigint, [bigint] -> varchar", "substr('abcdef', 2, 3)", "bcd", names="substr substring")
def substr(text: str, start: int, length: int | None = None) -> str:
    """Return the part from a position, which counts from the end if negative. Position 0 gives `''`."""
    if start == 0 or -start > len(text):
        return ""
    first = start - 1 if start > 0 else len(text) + start
    return text[first:] if length is None else text[first : first + max(length, 0)]


@scalar(_POSITION, "strpos('a-b-c', '-')", "2")
def strpos(text: str, part: str, occurrence: int = 1) -> int:
    """Return the position of a part's first occurrence, or of a later one. If there is none, it is 0."""
    if occurrence < 1:
        raise ValueError("occurrences are counted from 1")
    position = text.find(part) + 1
    while occurrence > 1 and position and part:
        position, occurrence = text.find(part, position) + 1, occurrence - 1
    return position


@scalar(_POSITION, "strrpos('a-b-c', '-')", "4")
def strrpos(text: str, part: str, occurrence: int = 1) -> int:
    """Like `strpos`, but occurrences are counted from the end."""
    from_end = strpos(text[::-1], part[::-1], occurrence)
    return len(text) - len(part) - from_end + 2 if from_end and part else from_end


_TEST = "varchar, varchar -> boolean"
scalar.add("starts_with", _TEST, str.startswith, "Tell whether text begins so.", ("starts_with('a-b', 'a')", "true"))
scalar.add("ends_with", _TEST, str.endswith, "Tell whether text ends so.", ("ends_with('a-b', 'a')", "false"))


@scalar("varchar, varchar -> bigint", "position('-' in 'a-b')", "2")
def position(part: str, text: str) -> int:
    """Like `strpos`, but written `position(part in text)`."""
    return strpos(text, part)


def _padding(text: str, size: int, pad: str) -> str:
    if size < 0 or not pad:
        raise ValueError("the size must not be negative, nor the padding empty")
    limits.check_length(size)
    missing = max(size - len(text), 0)
    return (pad * (missing // len(pad) + 1))[:missing]


@scalar("varchar, bigint, varchar -> varchar", "lpad('7', 3, '0')", "007")
def lpad(text: str, size: int, pad: str) -> str:
    """Pad on the left to a size. Longer text is truncated on the right."""
    return _padding(text, size, pad) + text[:size]


@scalar("varchar, bigint, varchar -> varchar", "rpad('7', 3, '0')", "700")
def rpad(text: str, size: int, pad: str) -> str:
    """Pad on the right to a size. Longer text is truncated on the right."""
    return text[:size] + _padding(text, size, pad)


@scalar("varchar, varchar, [bigint] -> array(varchar)", "split('a,b,c', ',', 2)", '["a","b,c"]')
def split(text: str, delimiter: str, limit: int = limits.MAX_ITEMS + 1) -> tuple[str, ...]:
    """Split at a delimiter, optionally into at most a given number of pieces."""
    if limit < 1:
        raise ValueError("the limit must be positive")
    pieces = text.split(delimiter, min(limit - 1, limits.MAX_ITEMS))
    limits.check_items(len(pieces))
    return tuple(pieces)


@scalar("varchar, varchar, bigint -> varchar", "split_part('a,b,c', ',', 2)", "b")
def split_part(text: str, delimiter: str, number: int) -> str | None:
    """Return one piece, or null past the end."""
    if number < 1:
        raise ValueError("pieces are counted from 1")
    pieces = text.split(delimiter, number) if delimiter else text
    return pieces[number - 1] if number <= len(pieces) else None


@scalar("varchar, varchar, varchar -> map(varchar, varchar)", "split_to_map('a=1;b=2', ';', '=')", '{"a":"1","b":"2"}')
def split_to_map(text: str, delimiter: str, separator: str) -> dict[str, str]:
    """Split into entries, and each entry into key and value. A repeated key or a malformed entry is an error."""
    found: dict[str, str] = {}
    for entry in split(text.removesuffix(delimiter), delimiter) if text else ():
        key, is_pair, value = entry.partition(separator)
        if not is_pair or separator in value or key in found:
            raise ValueError(f"{brief(entry)} must have a new key, and {brief(separator)} exactly once")
        found[key] = value
    return found


@scalar("varchar, varchar -> bigint", "levenshtein_distance('kitten', 'sitting')", "3")
def levenshtein_distance(a: str, b: str) -> int:
    """Count the edits of one character that turn one text into the other."""
    from rapidfuzz.distance import Levenshtein

    if len(a) * len(b) > _MAX_COMPARISONS:
        raise ValueError(f"the product of the two lengths is over the limit of {_MAX_COMPARISONS:,}")
    return Levenshtein.distance(a, b)


@scalar("varchar, [form] -> varchar", "normalize('ﬁ', NFKC)", "fi")
def normalize(text: str, form: Any = "NFC") -> str:
    """Convert to a Unicode normal form: NFC, which is the default, NFD, NFKC or NFKD."""
    return length_checked(unicodedata.normalize(form, text))


@scalar(_TEXT, "ascii_escape(concat('a', chr(10)))", r"a\n")
def ascii_escape(text: str) -> str:
    r"""Write control characters and the backslash as `\n \r \t \b \f \\` or `\xHH`."""
    return length_checked(text.translate(_ESCAPES))


def _unescaped(found: re.Match[str]) -> str:
    if found[1]:
        return _CONTROLS[found[1]]
    data = bytes.fromhex(found[2].replace("\\x", ""))
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")


@scalar(_TEXT, r"ascii_unescape('\x41\x42')", "AB")
def ascii_unescape(text: str) -> str:
    r"""Undo `ascii_escape`. A run of `\xHH` is read as UTF-8 if it is that, and otherwise as Latin-1."""
    return _ASCII_ESCAPE.sub(_unescaped, text)


@scalar(_TEXT, r"unicode_unescape('na\u00efve')", "naïve")
def unicode_unescape(text: str) -> str:
    r"""Decode `\uHHHH`, surrogate pairs included."""
    return _UNICODE_ESCAPES.sub(lambda it: bytes.fromhex(it[0].replace("\\u", "")).decode("utf-16-be", "replace"), text)
