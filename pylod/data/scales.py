"""The order of answers that form a scale: agreement, frequency or quality, or bands of numbers."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pylod.data.gap_codes import says_no_answer

# How far an answer goes to its side of a scale, the weakest first. The empty one is a bare "Agree".
_STRENGTH_WORDS = [
    *("slightly", "a little|a bit|mildly", "somewhat|partly|tend to", "moderately"),
    *("fairly|pretty|rather", "quite", "mostly", "", "strongly|very|much|a lot"),
    "completely|totally|extremely|definitely",
]
_STRENGTHS = {
    word: rank for rank, words in enumerate(_STRENGTH_WORDS, 1) for word in words.split("|")
}
_STRENGTHENED = re.compile("(?:({0}) )?(.*?)(?: ({0}))?".format("|".join(filter(None, _STRENGTHS))))
_MIDDLE = (
    r"neutral|neither( \w+ n?or \w+)?|undecided|unsure|not sure|uncertain|no opinion"
    r"|(about |the )*same|no change|moderate"
)
_OPPOSITES = [
    *[("disagree", "agree"), ("(dis|un)satisfied", "satisfied"), ("unlikely", "likely")],
    *[("difficult|hard", "easy"), ("oppose", "support|favou?r"), ("disapprove", "approve")],
    *[("worse", "better"), ("false|untrue", "true"), ("negative", "positive")],
    *[("unhappy", "happy"), ("unsafe", "safe"), ("uncomfortable", "comfortable")],
    *[("unfavou?rable", "favou?rable"), ("liberal", "conservative"), ("dislike", "like")],
    ("unimportant", "important"),
]
# The empty one stands for the bare quality, as in "Important" before "Very important".
_DEGREE_WORDS = [
    *("not at all", "not", "not very", "not too", "not so", "slightly", "a little", "somewhat"),
    *("moderately", "fairly", "pretty", "quite", "mostly", "", "very", "very much", "extremely"),
    "completely",
]
_DEGREES = {words: rank for rank, words in enumerate(_DEGREE_WORDS)}

# Each scale is a list of steps, the lowest first, and a step is the ways to spell it.
_SCALES = [
    [
        *("never|none of the time", "almost never|hardly ever|very rarely"),
        *("rarely|seldom|a little of the time", "occasionally|once in a while"),
        *("sometimes|some of the time", "(about )?half (of )?the time", "a good bit of the time"),
        *("(fairly |quite )?often|frequently", "very (often|frequently)"),
        *("usually|most of the time", "(almost|nearly) always", "always|all (of )?the time"),
    ],
    [
        *("never", "rarely|less often", "yearly|annually|once a year"),
        *("(a few|several) times a year", "less than (once a month|monthly)"),
        *("monthly|once a month", "(a few|several) times a month", "less than once a week"),
        *("weekly|once a week", "(a few|several) times a week", "most days"),
        *("daily|every day|once a day", "(a few|several) times a day"),
    ],
    [
        *("terrible|awful", "very (poor|bad)", "poor|bad", "below average", "fair"),
        *(f"average|ok|okay|acceptable|satisfactory|{_MIDDLE}", "above average", "good"),
        *("very good", "excellent", "outstanding"),
    ],
    ["none", "very low", "low", "medium|moderate|average", "high", "very high"],
    ["none|absent", "minimal|very mild", "mild", "moderate", "severe", "very severe", "extreme"],
    ["not at all", "several days", "more than half (of )?the days", "nearly every day"],
    [
        *("none( at all)?|not at all|nothing", "very little|hardly any|not (very )?much"),
        *("(only )?a little( bit)?", "some(what)?", "a (moderate|fair) amount|moderately"),
        *("quite a (bit|lot)", "a lot|much", "a great deal|very much", "extremely|completely"),
    ],
    [
        *("definitely( will| would)? not?", "probably( will| would)? not?"),
        *(f"might or might not|maybe|possibly|{_MIDDLE}", "probably( yes| will| would)?"),
        "definitely( yes| will| would)?",
    ],
]
_STEPS = [[re.compile(step) for step in scale] for scale in _SCALES]
_BAND = re.compile(
    r"(?P<below>(under|below|less than|fewer than|up to|<=?|≤) ?)?"
    r"(?P<above>(over|above|more than|>=?|≥) ?)?"
    r"(?P<sign>[-−])?[$€£¥₹]? ?(?P<whole>\d{1,3}([,. ]\d{3})+(?!\d)|\d{1,18})(?P<part>[.,]\d+)?"
    r"(?P<rest>.*)"
)
_MULTIPLES = {"k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6}
_DAYS = {"min": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": 30, "year": 365}
_YES = re.compile("yes|true|ja|oui|sí|sì|sim|selected|checked|mentioned")
_OFF_SCALE = re.compile(r"other|not sure|unsure|no opinion")


def scale_order(levels: Sequence[Any]) -> list[int] | None:
    """Positions in `levels`, from the lowest answer up, or None if they form no known scale.

    Answers such as "Don't know" come last.
    """
    texts = [" ".join(str(x).casefold().replace("_", " ").split()).rstrip(".") for x in levels]
    if len(texts) > 100:
        return None
    for ranks in _rankings(texts):
        ranked = {i: rank for i, rank in enumerate(ranks) if rank is not None}
        others = [i for i, rank in enumerate(ranks) if rank is None]
        if len(set(ranked.values())) > 1 and all(_is_off_scale(texts[i]) for i in others):
            return sorted(ranked, key=ranked.__getitem__) + others
    return None


def telling_levels(levels: Sequence[Any]) -> list[int]:
    """The positions of the levels that a table must show: of two, only "Yes" or else the second."""
    if len(levels) != 2:
        return list(range(len(levels)))
    return [0 if _YES.fullmatch(str(levels[0]).casefold()) else 1]


def _rankings(texts: list[str]) -> list[list[Any]]:
    parts = [_strength_and_side(text) for text in texts]
    by_words = [[_on_two_sides(*part, *sides) for part in parts] for sides in _OPPOSITES]
    by_words += [
        [next((i for i, step in enumerate(steps) if step.fullmatch(t)), None) for t in texts]
        for steps in _STEPS
    ]
    without_ties = [_without_ties(texts, ranks) for ranks in by_words]
    return [*without_ties, _degrees(texts), [_lower_end(text) for text in texts]]


def _strength_and_side(text: str) -> tuple[int, str]:
    """Splits "strongly agree" or "agree strongly". The middle of a scale has a strength of 0."""
    if re.fullmatch(_MIDDLE, text):
        return 0, text
    parts = _STRENGTHENED.fullmatch(text)
    assert parts is not None
    return _STRENGTHS[parts[1] or parts[3] or ""], parts[2]


def _on_two_sides(strength: int, side: str, low: str, high: str) -> int | None:
    if not strength or re.fullmatch(high, side):
        return strength
    return -strength if re.fullmatch(low, side) else None


def _without_ties(texts: list[str], ranks: list[int | None]) -> list[int | None]:
    """Takes the rank from different answers that share a step, as their order is not known.

    Beside "Neutral", "No opinion" is off the scale, so "Neutral" keeps its rank.
    """
    at_step = defaultdict(set)
    for text, rank in zip(texts, ranks, strict=True):
        if rank is not None:
            at_step[rank].add(text)
    for rivals in at_step.values():
        if len(rivals) > 1:
            rivals -= {text for text in rivals if _is_off_scale(text)}
    alone = {text for rivals in at_step.values() if len(rivals) == 1 for text in rivals}
    return [rank if text in alone else None for text, rank in zip(texts, ranks, strict=True)]


def _degrees(texts: list[str]) -> list[int | None]:
    """The ranks of degrees of one quality, from "Not at all safe" to "Extremely safe"."""
    parts = [(text, "") if text in _DEGREES else text.rpartition(" ")[::2] for text in texts]
    on_scale = [part for part, text in zip(parts, texts, strict=True) if not _is_off_scale(text)]
    qualities = {quality for _, quality in on_scale} - {""}
    if len(qualities) > 1 or not qualities <= {quality for degree, quality in on_scale if degree}:
        return [None] * len(texts)
    return [_DEGREES.get(part[0]) if part in on_scale else None for part in parts]


def _lower_end(text: str) -> tuple[float, int] | None:
    """A sort key for a band such as "$20k - $30k", "under 18" or "6 months", or else None.

    The key is the band's first number, and then a tie-breaker that orders "<5", "5" and ">5".
    """
    if text in ("none", "never"):
        return -float("inf"), 0
    if not (band := _BAND.fullmatch(text)):
        return None
    number = float(re.sub(r"\D", "", band["whole"]) + (band["part"] or "").replace(",", "."))
    if multiple := re.match(
        r"( ?(-|–|to) ?\W?[\d.]{1,3})? ?(k|thousand|m|million)\b", band["rest"]
    ):
        number *= _MULTIPLES[multiple[3]]
    if unit := re.search("|".join(_DAYS), band["rest"]):
        is_rate = re.search(r"\b(a|per|every|each) $", band["rest"][: unit.start()])
        number *= _DAYS[unit[0]] ** (-1 if is_rate else 1)
    is_below = band["below"] or re.search(r"(or|and) (less|under|younger|fewer)", band["rest"])
    return -number if band["sign"] else number, -1 if is_below else int(bool(band["above"]))


def _is_off_scale(text: str) -> bool:
    return says_no_answer(text) or bool(_OFF_SCALE.fullmatch(text))
