"""Answers that probably stand for no answer. They are asked about, and never changed."""

import numbers
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

_MOST_CODES = 8  # at one end of a scale
_USUAL_CODE = re.compile(r"[789]|9+[0-9]|([4-8])\1+")
_NO_ANSWER = re.compile(
    r"\?+|-+|\.|n/?a|nan|<na>|null|\\n|dk(/\w+)?|iap|blank|missing|skipped|unknown|unanswered"
    r"|(refus(ed|al)|declined?|(do ?n[o']?t|does ?n[o']?t) know|can(no|'?)t (say|choose))\b.{0,30}"
    r"|no (answer|response|reply)|not (applicable|answered|asked|ascertained|stated)|inapplicable"
    r"|(i('d| would)? )?(prefer|rather) not( to)? (say|answer)|i do ?n[o']t know"
)


def suspected_gaps(levels: Sequence[Any]) -> list[Any]:
    """Those of a column's distinct answers that look like codes for a gap."""
    if all(type(x) is int and 0 <= x < 7 for x in levels):  # the usual case, in a wide table too
        return []
    values: list[Any] = [x for x in levels if isinstance(x, numbers.Real)]
    words = [x for x in levels if isinstance(x, str) and says_no_answer(x)]
    return [*_far_codes(sorted(values)), *words]


def says_no_answer(text: str) -> bool:
    return bool(_NO_ANSWER.fullmatch(text.casefold().replace("’", "'").strip(" ()[]")))


def _far_codes(values: list[Any]) -> list[Any]:
    n_negative = sum(x < 0 for x in values)
    high = _far_above(values[n_negative:]) or _far_above(values)
    rest = values[: len(values) - len(high)]
    if 0 < n_negative < len(rest) and _are_negative_codes(rest[:n_negative], rest[n_negative:]):
        far = _far_above([-x for x in reversed(rest)])
        inner = rest[len(far) : n_negative]
        is_scale = far and inner and not _are_negative_codes(inner, rest[n_negative:])
        return rest[: len(far) if is_scale else n_negative] + high
    return rest[: len(_far_above([-x for x in reversed(rest)], usual_only=True))] + high


def _are_negative_codes(negative: list[Any], others: list[Any]) -> bool:
    if len(negative) > _MOST_CODES or any(x % 1 for x in negative):
        return False
    if negative == [-1]:
        return others != [1]  # -1 beside 1 alone is a common way to write no and yes
    is_mirrored = [-x for x in reversed(negative)] == [x for x in others if x]
    is_unbroken = all(b - a == 1 for a, b in pairwise([*negative, *others]))
    return not (is_mirrored or (is_unbroken and -negative[0] >= others[-1] - 1))


def _far_above(values: list[Any], usual_only: bool = False) -> list[Any]:
    """The highest values, if a wide step sets them apart: 9 after 1 to 5, or 500 after 1 to 5."""
    for first in range(max(len(values) - _MOST_CODES, 1), len(values)):
        core, tail = values[:first], values[first:]
        step = tail[0] - core[-1]
        if step < 2 or any(x % 1 for x in tail):
            continue
        is_usual = all(_USUAL_CODE.fullmatch(str(int(x))) for x in tail)
        if len(core) == 1:
            is_far = is_usual and tail[0] > 90 > abs(core[0])
        elif is_usual:
            widest = max(b - a for a, b in pairwise(core))
            is_apart = step > 2 * widest and (widest < 10 or tail[0] > 5 * core[-1])
            is_far = is_apart or (tail == [9] and core == [*range(1, 8)])
        else:
            is_far = not usual_only and len(tail) < 3 and step > 10 * (core[-1] - core[0])
        if is_far:
            return tail
    # One odd value among them must not hide 98 and 99.
    floor = max(90, 5 * abs(values[(len(values) - 1) // 2])) if values else 0
    beyond = [x for x in values if x > floor]
    are_codes = all(not x % 1 and _USUAL_CODE.fullmatch(str(int(x))) for x in beyond)
    return beyond if are_codes else []
