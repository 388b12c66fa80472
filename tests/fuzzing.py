"""Damaged and overgrown versions of real inputs, for the tests of parsers."""

import re

from hypothesis import strategies as st

_TOKEN = re.compile(r"\w+|\s+|.", re.DOTALL)
_ODD = [
    *"()[]{}'\"\\|*?:,;.$%#-+/!<>=~\0\t\r\n\x0c\x85\u2028\ufeff\ud800é²٣İ😀",
    *("", "0", "-1", "1e999", "1e-999", "0x1F", "2147483648", "9223372036854775808", "9" * 40, "9" * 5000, "null"),
    *("{99999999999}", "{1000}", "(?P<a>", "(?i)", "(?L)", "(?V1)", "(?a)(?u)", r"\p{L}", "[[:alpha:]]", r"\x{110000}"),
]


def mutate(text, others, random):
    """A few tokens are dropped, doubled, or replaced by odd ones or by those of another input."""
    tokens = _TOKEN.findall(text)
    for _ in range(random.choice([1, 1, 1, 2, 4])):
        start = random.randint(0, len(tokens))
        end = start + random.choice([0, 1, 1, 1, 2, 5])
        other = _TOKEN.findall(random.choice(others))
        at = random.randint(0, len(other))
        borrowed = other[at : at + random.choice([1, 1, 3, 8])]
        tokens[start:end] = random.choice([[], tokens[start:end] * 2, [random.choice(_ODD)], borrowed])
    return "".join(tokens)


def grow(text, length, random):
    """One stretch is repeated, or two on either side of a third, which nests it, until the text is about so long."""
    tokens = _TOKEN.findall(text)
    cuts = [random.randint(0, len(tokens))]
    for widths in ([1, 1, 2, 3, 5, 9], [0, 1, 1, 3], [0, 0, 1, 1, 2, 4, 6]):
        cuts.append(cuts[-1] + random.choice(widths))
    head, left, middle, right, tail = ("".join(tokens[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True))
    times = max(1, length // max(1, len(left + right)))
    return head + left * times + middle + right * times + tail


def damaged(inputs):
    """A strategy of mutated inputs, some of them also grown."""

    def damage(text, length, random):
        return grow(mutate(text, inputs, random), length, random)

    lengths = st.sampled_from([0, 0, 0, 100, 3000])
    return st.builds(damage, st.sampled_from(inputs), lengths, st.randoms(use_true_random=True))
