"""Finds the time near the beginning of a text log's lines, and from it the pattern that starts a record.

One broad search finds whatever looks like a time. The patterns for the job are then made from the sample's own text:
from how its times are spelled, what comes before them and what follows.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

from shardmill.authoring.starter.time_formats import DATE_TO_CLOCK, FoundTime, choose_format
from shardmill.core.times.text import MONTHS
from shardmill.core.times.zones import ABBREVIATIONS

NEAR_BEGINNING = 160
"""How many characters of a line are searched for its time and level."""

_MONTH = f"(?i:{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in MONTHS)})"
_DATES = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?",
    rf"\d\d?[-/ ]{_MONTH}(?:[-/ ]\d{{4}}|[-/]\d\d)?",
    rf"(?:\d{{4}}[-/ ])?{_MONTH}[-/ ] ?\d\d?(?:(?:[-/]|,? )\d{{4}})?",
    r"\d{4}年\d\d?月\d\d?日",
    r"\d{8}|\d{6}|\d\d[-/.]\d\d",
    r"(?<=^[A-Z])\d{4}",  # Four digits are a month and day only after the level of klog and glog.
)
_CLOCK = r"\d\d?(?::\d\d?){1,2}|\d\d(?:\.\d\d\.|-\d\d-)\d\d"
_DATED = rf"(?:{'|'.join(_DATES)})(?:{DATE_TO_CLOCK})(?:{_CLOCK})|(?:\d{{8}}[T _-]?|\d{{6}} )\d{{6}}"
_UNIX = r"1\d{9}(?:\d{3}){0,3}"
_UNDATED = r"(?<!:)\d\d:\d\d:\d\d(?!:)|(?<=^\[) *\d+\.\d{6}(?=\])"
"""A time of day, or the kernel's seconds since boot. They mark the start of a record, but give it no time."""
_BOUNDARY = r"(?:(?<![\w./-])|(?<=^[A-Z])|(?<=[\[;\d]\dm))"
"""A time is not the end of a word or of a file's name. It may follow a level of one letter, or a colour code."""
_TIME = re.compile(
    rf"{_BOUNDARY}(?:(?P<dated>{_DATED})|(?P<unix>{_UNIX})(?!\w)|(?P<undated>{_UNDATED}))(?!\d)",
    re.ASCII,
)

_OFFSET = r" ?(?:GMT|UTC)?[-+](?:0\d|1[0-4])(?::?(?:00|30|45))?\b"
_FULL_OFFSET = r" ?(?:GMT|UTC)?[-+](?:0\d|1[0-4]):?(?:00|30|45)\b"
_ZONE_NAME = r" (?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific|Etc|US)/[\w/+-]+"
_ZONES = {
    _OFFSET: _OFFSET,
    # The job must accept abbreviations that the sample lacks, because they change with daylight saving time.
    rf" ?(?:{'|'.join(sorted(ABBREVIATIONS))})\b": r" ?(?:Z|UTC|MSK|MES?Z|WIB|WITA|[A-Z]{1,4}T)\b",
    _ZONE_NAME: r" [A-Z]\w+/[\w/+-]+",
}
"""For each way to write a zone: the pattern that detects it in the sample, and the pattern for the job file."""
_ISO_DATE = r"\d{4}-\d+-\d+"
_ISO_ZONE = r"(?:Z|[-+]\d\d(?::?\d\d)?\b)?"


class LeadingTime(NamedTuple):
    start: str
    """Matches the first line of each record."""
    time: FoundTime
    has_zone_after: bool
    """Whether a zone follows the time as a word of its own."""


def find_leading_time(lines: Sequence[str], written: float) -> LeadingTime | None:
    """`written` is when the sample's file was last written."""
    first_lines = possible_first_lines(lines)
    spellings: dict[str, dict[int, re.Match[str]]] = defaultdict(dict)
    for number, line in enumerate(first_lines):
        for found in _TIME.finditer(line, 0, NEAR_BEGINNING):
            spellings[_spelling(found[0])].setdefault(number, found)
    most = max(map(len, spellings.values()), default=0)
    common = {spelling: each for spelling, each in spellings.items() if 2 * len(each) >= most}
    for spelling in sorted(common, key=lambda each: median(found.start() for found in common[each].values())):
        prefix, is_exact = _prefix([found.string[: found.start()] for found in common[spelling].values()])
        times = [found for found in common[spelling].values() if re.match(prefix + spelling, found.string)]
        # A time at the very beginning marks a record even among many other lines. Further in, it may be a mention.
        share = 1 / 8 if times and median(found.start() for found in times) <= len("[WARNING] ") else 1 / 2
        if len(times) < share * len(first_lines):
            continue
        if times[0]["dated"]:
            return _dated(prefix, spelling, times, written)
        if times[0]["undated"]:
            return LeadingTime(prefix + spelling, FoundTime(None, [f"'{times[0][0].strip()}' has no date."]), False)
        if is_exact and _are_unix_times(times, written):
            remark = f"The number {times[0][0]} is taken for Unix time; remove source.time if it is something else."
            setting = {"pattern": f"{prefix}({spelling})", "format": "epoch"}
            return LeadingTime(prefix + spelling, FoundTime(setting, [remark]), False)
    return None


def possible_first_lines(lines: Sequence[str]) -> list[str]:
    """Leave out the lines that continue a record. One space may only pad a level, as in ` INFO`."""
    return [line for line in lines if not re.match(r"\t|\s\s|Caused by: ", line)]


def _spelling(time: str) -> str:
    """Return a pattern for all times that are written like this one, whatever their padding."""
    if re.fullmatch(r" *\d+\.\d+", time):
        return r" *\d+\.\d+"

    def general(found: re.Match[str]) -> str:
        text = found[0]
        if text.isdigit():
            return rf"\d{{{len(text)}}}" if len(text) > 2 else r"\d+"
        return "[A-Za-z]+" if text.isalpha() else " +" if text[0] == " " else r"\t" if text == "\t" else r"\."

    spelling = re.sub(r"[0-9]+|[A-Za-z]{3,}| +|[\t.]", general, time)
    # Programs that share a log often differ in whether a T or a space follows an ISO date.
    return spelling.replace(f"{_ISO_DATE} +", f"{_ISO_DATE}T").replace(f"{_ISO_DATE}T", f"{_ISO_DATE}[T ]+")


def _prefix(texts: Sequence[str]) -> tuple[str, bool]:
    """Return a pattern for what stands before the time, and whether it fixes the time's place in the line."""
    padding = " ?" * any(text.startswith(" ") for text in texts)
    [(shape, count)] = Counter(_shape(text.removeprefix(" ")) for text in texts).most_common(1)
    # If most lines begin with their time, the others only mention one, as a statement in a database's log may.
    if count == len(texts) or (shape in ("", r"\[") and 2 * count >= len(texts)):
        return f"^{padding}{shape}", True
    return rf"^{padding}(?:\S.{{0,{NEAR_BEGINNING}}}?)??\b", False


def _shape(text: str) -> str:
    """Return a pattern that keeps the number of words in a text, and the punctuation in its unfinished last word."""
    *words, last = re.findall(r"\[[^\]]*\]\s+|\S+\s+|\S*\Z", text)[: -1 if text[-1:].strip() else None]
    parts = [r"\[[^\]]*\]\s+" if re.match(r"\[.*\]\s", word) else r"\S+\s+" for word in words]
    for content, mark in re.findall(r"([\w.-]*)([^\w.-]|\Z)", last):
        escaped = re.escape(mark)
        parts += [(f"[^{escaped}]*{escaped}" if mark else r"\w*[A-Za-z]") if content else escaped]
    counted = ((part, len(list(same))) for part, same in groupby(filter(None, parts)))
    return "".join(part if count == 1 else f"(?:{part}){{{count}}}" for part, count in counted)


def _dated(prefix: str, spelling: str, times: Sequence[re.Match[str]], written: float) -> LeadingTime:
    def rests(pattern: str) -> list[str]:
        matches = [re.match(prefix + spelling + pattern, found.string) for found in times]
        return [found.string[found.end() :] for found in matches if found]

    def if_usual(before: str, part: str) -> str:
        return part if 2 * len(rests(before + part)) > len(times) else ""

    fraction = r"(?::\d+)?" if if_usual("", r":\d") else r"(?:[.,]\d+)?"
    half = if_usual(fraction, r"\s?[AP]M\b")
    zone = _zone_pattern(after := rests(fraction + half))
    is_zone_apart = bool(zone) and any(re.match(zone, rest)[0][:1] == " " for rest in after)  # type: ignore[index]
    if any(re.search(r"\dT\d", found[0]) for found in times) and not is_zone_apart:
        zone = _ISO_ZONE
    tail = half + zone
    lacks_year = "[A-Za-z]" in spelling and r"\d{4}" not in spelling
    if lacks_year and (year := if_usual(fraction + tail, r" [12][09]\d\d\b")):
        tail += year + _zone_pattern(rests(fraction + tail + year))
    # `__time__` has whole seconds. Without the fraction, neighbouring records have one text, which is parsed once.
    pattern = f"{prefix}({spelling}{tail and fraction}{tail})"
    texts = [found[1] for each in times if (found := re.match(pattern, each.string))]
    return LeadingTime(prefix + spelling, choose_format({"pattern": pattern}, texts, written), is_zone_apart)


def _zone_pattern(rests: Sequence[str]) -> str:
    """The pattern for the zone after the time, given the text that follows the time on each line.

    A message may happen to begin with `-12` or `WEST`, so these count as a zone only if most lines have one.
    """
    counts = {pattern: sum(bool(re.match(zone, rest)) for rest in rests) for zone, pattern in _ZONES.items()}
    if 2 * sum(counts.values()) > len(rests):
        # Where the sample has only `Z`, summer time brings an offset, and the other way round.
        seen = [pattern for pattern, count in counts.items() if count]
        return f"(?:{'|'.join([*seen, 'Z' if _OFFSET in seen else _FULL_OFFSET])})?"
    return f"(?:{_FULL_OFFSET})?" if any(re.match(_FULL_OFFSET, rest) for rest in rests) else ""


def _are_unix_times(numbers: Sequence[re.Match[str]], written: float) -> bool:
    """Tell times from ids. They are past, lie close together, and agree with a time that is written after them."""
    seconds = [int(found[0][:10]) for found in numbers]
    steps = [abs(later - earlier) for earlier, later in pairwise(seconds)]
    later_times = [_TIME.search(found.string, found.end(), NEAR_BEGINNING) for found in numbers]
    disagreeing = sum(
        bool(found and found["dated"] and int(found[0][-2:].strip(":")) != second % 60)
        for found, second in zip(later_times, seconds, strict=True)
    )
    return median(seconds) < written + 86400 and median(steps or [0]) < 30 * 86400 and 2 * disagreeing < len(numbers)
