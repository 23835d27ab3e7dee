"""What the answers in a column suggest about it. `proposals` weighs these signs."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from pylod.data.column_names import suggested_use
from pylod.data.column_questions import MANY_LEVELS
from pylod.data.gap_codes import says_no_answer, suspected_gaps
from pylod.files.answers import Answers
from pylod.files.cells import as_text, is_date

_CLOCK = re.compile(r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?", re.IGNORECASE)
ADDRESS = re.compile(
    r"[^\s@]{1,64}@[^\s@]{1,255}\.\w+|https?://\S+|\d{1,3}(\.\d{1,3}){3}"
    r"|^([+0(]([ ()/-]{0,2}\d){9,14}|\d{3}[ -]\d{3}-\d{4})$"  # telephone numbers
    r"|^(~?/[^\s/]+/|[A-Z]:\\).+"  # paths
)
_SEXES = {"male", "female"}, {"man", "woman"}, {"m", "f"}, {"männlich", "weiblich"}


def why_no_item(column: Answers) -> str:
    """The reason why the column is plainly no item, or "" if there is none."""
    values, n_answers = list(column.counts), column.counts.total()
    use = suggested_use(column.entry.name)
    if not values:
        return "empty"
    first = [as_text(value) for value in values[: MANY_LEVELS + 1]]
    if all(map(is_date, first)) or (first[MANY_LEVELS:] and all(map(_CLOCK.fullmatch, first))):
        return "times"
    are_own = column.is_given_up or len(values) == n_answers
    if are_own and len(values) > 2 and (use == "id" or (not use and numbers_people(column))):
        return "IDs"
    if len(column.words) <= len(column.numbers) or (column.value_labels and not column.words):
        return ""
    are_mostly_own = len(values) > 0.75 * n_answers
    if all(map(ADDRESS.fullmatch, first)) or (use == "personal" and are_mostly_own):
        return "names and addresses"
    # Few fill in a box for comments, and each in their own words.
    is_sparse = column.n_empty > max(MANY_LEVELS, n_answers) and (
        len(values) > 1 or " " in first[0]
    )
    if column.is_given_up or (are_mostly_own and (is_sparse or len(values) > MANY_LEVELS)):
        return "free text" if is_sparse or any(" " in text for text in first) else "IDs"
    return ""


def describes_people(column: Answers) -> bool:
    answers = {str(x).casefold() for x in column.counts}
    has_sexes = len(answers) < 6 and any(pair <= answers for pair in _SEXES)
    return has_sexes or suggested_use(column.entry.name) == "background"


def is_in_a_battery(column: Answers, items: Sequence[Answers]) -> bool:
    """Whether the column shares another item's worded answers, as in "satisfied with: health".

    Shared numbers tell nothing, since regions too are coded from 1 to 5.
    """
    answers = column.counts.keys()
    if column.numbers or column.entry.name.casefold() in _SEXES[0]:
        return False
    return any(answers <= other.counts.keys() for other in items)


def numbers_people(column: Answers) -> bool:
    """Whether many whole numbers rise down the file, fill a range evenly, or are all long."""
    values = list(column.numbers)
    if len(values) <= MANY_LEVELS or any(x % 1 for x in values):
        return False
    is_even = max(values) - min(values) < len(values) and len({*column.numbers.values()}) == 1
    is_long = min(values) >= 1e7 and len(values) == column.numbers.total()
    steps = np.diff(values)
    return is_even or is_long or (steps.min() > 0 and steps.max() <= 5 * np.median(steps) < 10)


def is_tick(column: Answers, is_in_a_set: bool, reason_to_leave_out: str) -> bool:
    """Whether a column's only answer is the mark in a tick box."""
    [(answer, count)] = column.counts.items()
    if says_no_answer(answer) if isinstance(answer, str) else as_text(answer).startswith("-"):
        return False
    title, word = f"{column.entry.name} {column.entry.label}", re.escape(as_text(answer))
    is_named = isinstance(answer, str) and re.search(rf"(?i)(?<!\w){word}(?!\w)", title)
    return bool(is_named) or (is_in_a_set and count > 1 and not reason_to_leave_out)


def is_short_scale(numbers: Counter[Any]) -> bool:
    rest = set(numbers).difference(suspected_gaps(list(numbers)))
    return rest <= set(range(8))


def are_alike(first: Counter[Any], second: Counter[Any]) -> bool:
    means, spreads = zip(mean_and_spread(first), mean_and_spread(second), strict=True)
    are_whole = {not any(x % 1 for x in numbers) for numbers in (first, second)}
    return max(spreads) <= 2 * min(spreads) >= abs(means[0] - means[1]) and len(are_whole) == 1


def mean_and_spread(numbers: Counter[Any]) -> tuple[float, float]:
    values, counts = np.array(list(numbers.items()), np.float64).T
    mean = np.average(values, weights=counts)
    return mean, np.sqrt(np.average(np.square(values - mean), weights=counts))
