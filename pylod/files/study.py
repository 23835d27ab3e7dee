"""A study's columns beside the answers: how they are read, and the design that they make."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd

from pylod._support.types import Floats
from pylod._support.warnings import warn
from pylod.data.column_questions import MANY_LEVELS
from pylod.data.design import SurveyDesign
from pylod.data.gap_codes import says_no_answer
from pylod.files.cells import RawTable, as_text, is_error, is_gap_word, meaning
from pylod.files.codebook import (
    AS_NUMBERS,
    CLUSTER,
    DESIGN_ROLES,
    GROUP,
    SAMPLING_WEIGHT,
    STRATUM,
    STUDY_ROLES,
    WEIGHT,
    Entry,
)
from pylod.files.numbers import numbers_in
from pylod.files.questions import is_given
from pylod.files.selection import Selection


def choose_kinds(table: RawTable, chosen: Selection, as_given: Any) -> None:
    """Choose numbers as the kind of each study column that has none and mostly holds numbers.

    The kind stays open for a question if there are only a few whole numbers, which may be the
    codes of categories, or if there is a word such as "Refused" among them.
    """
    if chosen.with_role(*DESIGN_ROLES) and (weights := chosen.with_role(WEIGHT)):
        raise chosen.entries[weights[0]].mistake(
            "its weights are frequencies, which cannot go with a survey design: make them the "
            "sampling weights, or leave them out"
        )
    for i in chosen.with_role(SAMPLING_WEIGHT):
        chosen.change(i, kind=AS_NUMBERS)
    entries = ((i, chosen.entries[i]) for i in chosen.with_role(*STUDY_ROLES))
    undecided = [
        i for i, entry in entries if not (entry.kind or entry.levels or entry.role == GROUP)
    ]
    if not undecided:
        return
    chunks: Any = table.chunks(undecided)
    with closing(chunks):
        first = next(chunks, None)
    if first is None:
        return
    for i in undecided:
        entry, labels = chosen.entries[i], table.value_labels.get(i, {})
        if _holds_numbers(first[i], entry, labels, is_given(entry.name, as_given)):
            chosen.change(i, kind=AS_NUMBERS)


def _holds_numbers(
    cells: pd.Series, entry: Entry, labels: Mapping[str, str], is_taken_as_given: bool
) -> bool:
    """Whether to read the cells as numbers. Codes that have labels are levels instead."""
    if entry.recode or (isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered):
        return False
    texts = {as_text(cell) for cell in cells.dropna().unique()}.difference(entry.missing, [""])
    answers = [text for text in texts if not (is_gap_word(text) or is_error(text))]
    # These are names, unless they are whole numbers that a float can hold.
    if entry.role in (STRATUM, CLUSTER):
        return all(isinstance(x, int) and abs(x) < 2**53 for x in map(meaning, answers))
    numbers = numbers_in([text for text in answers if text not in labels])
    may_be_codes = 2 < len(numbers) <= MANY_LEVELS and all(type(meaning(x)) is int for x in numbers)
    is_open = may_be_codes or any(map(says_no_answer, answers))
    return len(numbers) > len(answers) / 2 and (is_taken_as_given or not is_open)


def design_of(carried: Mapping[str, pd.DataFrame], counts: Floats) -> SurveyDesign:
    """The survey design that the columns make.

    `counts` is 0 for a row without answers, which stays in the design, and 1 for the rest.
    """
    weights, strata, clusters = (
        carried[role].iloc[:, 0] if carried[role].shape[1] else None
        for role in (SAMPLING_WEIGHT, STRATUM, CLUSTER)
    )
    if weights is None:
        return SurveyDesign(counts, strata, clusters)
    values = np.where(counts > 0, weights, 0)
    if n_empty := int(np.isnan(values).sum()):
        warn(f"rows without a sampling weight in {weights.name!r} count for nothing: {n_empty:,}")
    if (values < 0).any():
        raise ValueError(
            f"the sampling weight {weights.name!r} in row {(values < 0).argmax() + 1:,} of the "
            "answers must be a number of at least 0"
        )
    return SurveyDesign(np.nan_to_num(values), strata, clusters)
