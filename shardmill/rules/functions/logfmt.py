"""logfmt: `key=value` pairs with blanks between them, as Go's loggers, Heroku and Grafana's programs write them."""

import re

_WORD = r"[^\x00-\x20]"
_KEY = r'[^\x00-\x20="]++'
# An atomic group, since a possessive repeat of a group is faulty before Python 3.11.5.
_IN_QUOTES = r'(?>(?:[^"\\]++|\\.?)*)'

# Each match is a key and its value, or two empty texts for anything else, such as a backslash outside quotes.
_find_plain_pairs = re.compile(
    rf'({_KEY})="?+((?<="){_IN_QUOTES}(?=")|(?<!")[^\x00-\x20\\]*+(?!\\))"?+ ?+|{_WORD}++', re.DOTALL
).findall
_NOT_A_PAIR = ("", "")
_find_tokens = re.compile(
    rf'(?:({_KEY})|"(?!")({_IN_QUOTES})")=(?:"({_IN_QUOTES})("|\Z)|({_WORD}*+))|("{_IN_QUOTES}"|{_WORD}++)', re.DOTALL
).finditer
_FLAG = re.compile(r"[^\W\d][\w.\-]*")
_ESCAPE = re.compile(r"(?:\\x[0-9a-fA-F]{2})+|(?:\\u[0-9a-fA-F]{4})+|\\U[0-9a-fA-F]{8}|\\.")
_SHORT_ESCAPES = {f"\\{letter}": meant for letter, meant in zip('"\\/abfnrtv', '"\\/\a\b\f\n\r\t\v', strict=True)}


def parse_logfmt(text: str) -> tuple[list[tuple[str, str]], bool]:
    """Return the pairs in their order, repeated keys included, and whether the text holds nothing else.

    A word without `=` that follows a pair is a flag, and gets the value `true`. Other text is passed over. A value
    whose closing quote is missing takes the rest of the text.
    """
    if _NOT_A_PAIR not in (plain := _find_plain_pairs(text)):
        return [(key, _unescaped(value)) for key, value in plain] if "\\" in text else plain, True
    pairs, flags, is_only_pairs = [], [], True
    for token in _find_tokens(text):
        key, quoted_key, quoted, closing_quote, bare, other = token.groups()
        if other is None:
            pairs.append((key or _unescaped(quoted_key), _unescaped(quoted) if bare is None else bare))
        elif pairs and _FLAG.fullmatch(other):
            flags.append(other)
        is_only_pairs &= other is None and closing_quote != ""
    if flags:
        keys = dict(pairs)
        pairs += [(flag, "true") for flag in dict.fromkeys(flags) if flag not in keys]
    return pairs, is_only_pairs


def _unescaped(text: str) -> str:
    """Read the escapes of JSON and of Go's `strconv.Quote`. Any other stays as it is written."""
    if "\\" not in text:
        return text
    simple = text.replace('\\"', '"')
    return _ESCAPE.sub(_escaped_text, text) if "\\" in simple else simple


def _escaped_text(found: re.Match[str]) -> str:
    written = found[0]
    if len(written) == len(r"\n"):
        return _SHORT_ESCAPES.get(written, written)
    data = bytes.fromhex(written.replace(written[:2], ""))
    if written[1] == "x":
        return data.decode(errors="backslashreplace")
    return data.decode("utf-16-be" if written[1] == "u" else "utf-32-be", "replace")
