"""The questions that rows raise as a whole, once they have been read into cases."""

import inspect
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pylod._support.messages import Message
from pylod._support.types import Floats
from pylod.data.cases import Cases
from pylod.data.column_names import is_named_counts, is_named_like_weights
from pylod.data.column_questions import (
    MANY_LEVELS,
    NUMBERS,
    about_counts,
    about_gap_codes,
    about_many_levels,
)
from pylod.data.design import Frequencies, SurveyDesign
from pylod.data.gap_codes import (
    NINETIES,
    OtherColumns,
    is_code,
    says_no_answer,
    suspected_gaps,
    suspected_gaps_by_column,
)
from pylod.data.levels import python_labels
from pylod.data.partitions import RemoteCases, over_parts
from pylod.data.patterns import lists_patterns, n_chance_repeats
from pylod.data.questions import AmbiguousDataError, Question
from pylod.data.schema import CODED, Schema
from pylod.data.sparse import SparseCases

_MOST_CELLS = 10**7  # No table of counts is larger.
_MOST_DENSE_COLUMNS = 20
_NEAR = -5, 10  # standard deviations from the mean of the training rows
_IGNORED = "the second argument is scikit-learn's y, which is ignored"
_AS_WEIGHTS = "If it weights the rows, pass it as sample_weight=; if not, leave it out"
_AS_COVARIATES = Message(
    "Weights go in sample_weight=, and covariates in X, named in SLModel(covariates=...)"
)


class Scrutiny:
    """Looks at the cases that `n_rows` rows have made. It computes only what a question needs."""

    def __init__(self, schema: Schema, cases: Cases | RemoteCases, n_rows: int) -> None:
        self.schema, self.cases, self.n_rows = schema, cases, n_rows

    @cached_property
    def is_table(self) -> bool:
        return self._distinct_rows is not None and lists_patterns(self._distinct_rows)

    @cached_property
    def _distinct_rows(self) -> pd.DataFrame | None:
        """The coded columns and then the others, unless rows repeat or are too many for a table."""
        is_large = self.n_rows * len(self.schema) > _MOST_CELLS
        if is_large or sum(over_parts(self.cases, len)) < self.n_rows:
            return None
        return pd.DataFrame(np.vstack(over_parts(self.cases, _cells)))

    def about_levels(
        self, declared: list[Any], categoricals: Collection[int]
    ) -> Iterator[Question]:
        """The questions about gap codes and too many levels in the coded columns.

        `declared` has an entry for each coded column, and `categoricals` holds positions in X.
        """
        roles = self.schema.roles
        is_plain: dict[int, bool] = {}
        columns = np.flatnonzero(roles.have(CODED)).tolist()
        for slot, labels in enumerate(self.schema.levels.categories):
            if is_plain.get(id(labels)) and declared[slot] is None:
                continue  # The columns of a wide table share their levels.
            column, levels = columns[slot], python_labels(labels)
            title = column if roles.names is None else roles.names[column]
            if declared[slot] is not None:
                ends = [levels[0], levels[-1]] if column in roles.ordered else []
                codes = [x for x in ends if isinstance(x, str) and says_no_answer(x)]
                found = list(about_gap_codes(title, self._occurring(slot, levels, codes)))
            else:
                are_levels = column in categoricals or column in roles.ordered
                found = list(self._about_found_levels(title, slot, levels, are_levels))
                is_plain[id(labels)] = not found and len(levels) <= 2 and not suspected_gaps(levels)
            yield from found

    def _about_found_levels(
        self, title: Any, slot: int, levels: list[Any], are_levels: bool
    ) -> Iterator[Question]:
        is_few_words = len(levels) <= MANY_LEVELS and isinstance(levels[-1], str)
        if len(levels) > 2 and not (are_levels or is_few_words):
            # Only the verdict on many levels of text depends on how common each one is.
            counts = np.full(len(levels), self.cases.total / len(levels))
            if len(levels) > MANY_LEVELS and not isinstance(levels[-1], NUMBERS):
                counts = self._level_counts(slot)
            if many := list(about_many_levels(title, levels, counts)):
                yield from many
                return
        codes = self._occurring(slot, levels, suspected_gaps(levels))

        def tally() -> tuple[float, float]:
            if isinstance(self.cases, SparseCases):
                return 0, 0
            counts = self._level_counts(slot)
            return sum(counts[levels.index(code)] for code in codes), counts.sum()

        if not self._other_columns.explain(levels, codes, tally):
            yield from about_gap_codes(title, codes)

    @cached_property
    def _other_columns(self) -> OtherColumns:
        return OtherColumns(self.schema.levels.categories, lambda: self.schema.levels.numbers)

    def _occurring(self, slot: int, levels: list[Any], some: list[Any]) -> list[Any]:
        """Those of `some` levels that occur. Declared levels may include ones that nobody gave."""
        if not some or isinstance(self.cases, SparseCases):
            return some
        counts = self._level_counts(slot)
        return [x for x in some if counts[levels.index(x)]]

    def _level_counts(self, slot: int) -> Floats:
        n_levels = self.schema.levels.counts[slot]

        def count(cases: Cases) -> Any:
            # Small weights must not make an answer rare, so a case counts as one row at least.
            weights = np.maximum(cases.weights, 1)
            return np.bincount(cases.codes[:, slot].astype(int) + 1, weights, n_levels + 1)[1:]

        return np.sum(over_parts(self.cases, count), axis=0)

    def about_reals(self, *, is_new: bool = False) -> Iterator[Question]:
        """The questions about gap codes in continuous and count items and new rows' covariates.

        New rows may be few, so there a code must also lie far from the training rows.
        """
        schema = self.schema
        titles, centres, scales = schema.real_titles, schema.centres, schema.scales
        if is_new and (covariates := schema.covariates):
            titles = titles + covariates.covariate_of_term
            centres, scales = np.r_[centres, covariates.centres], np.r_[scales, covariates.scales]
        if not titles or schema.roles.is_bag:
            return
        columns, cases = np.arange(len(titles)), self.cases
        if isinstance(cases, SparseCases):
            columns, cases = _columns_with_codes(cases)

        def gather(function: Any) -> list[Any]:
            return over_parts(cases, lambda c: function(c.values[:, : len(columns)], c.weights))

        if not len(columns):
            return
        if is_new:  # Ordinary rows are cleared by one cheap test.
            centre, reach = centres[columns], -_NEAR[0] * scales[columns]
            if not any(gather(lambda values, _: (np.abs(values - centre) > reach).any())):
                return
        for slot, codes in suspected_gaps_by_column(gather, is_new).items():
            i = columns[slot]
            if is_new:
                low, high = centres[i] + np.array(_NEAR) * scales[i]
                codes = [x for x in codes if x < low or (x > high and x >= NINETIES)]
            yield from about_gap_codes(titles[i], codes)

    def about_count_column(self) -> Iterator[Question]:
        """Asks about a column that is named like counts, if the rows all differ without it."""
        schema = self.schema
        named = list(filter(is_named_like_weights, schema.names or ()))
        if not named or schema.roles.is_bag or (rows := self._distinct_rows) is None:
            return
        for position, title in enumerate(schema.coded_titles + schema.real_titles):
            if title not in named:
                continue
            is_coded, others = position < len(schema.levels), rows.drop(columns=position)
            values = schema.levels.categories[position] if is_coded else rows[position].to_numpy()
            if values.dtype.kind not in "iuf" or values.min() < 0 or np.isin(values, (0, 1)).all():
                continue
            has_answers = len(schema.levels) > is_coded
            is_plain = is_named_counts(title) and has_answers and not schema.real_titles[1:]
            if not others.duplicated().any() and (is_plain or _would_repeat(others)):
                yield about_counts(title)

    def about_second_argument(self, y: Any) -> Iterator[Question]:
        """Models ignore `y`, so that they fit into pipelines. Some who pass it mean weights."""
        if _is_called_by_pipeline():
            return
        values = np.asarray(y)
        if values.ndim == 2 and (values.shape[1] > 1 or isinstance(y, pd.DataFrame)):
            yield Question("second argument", f"{_IGNORED}, and is a table", _AS_COVARIATES)
        elif values.dtype.kind in "iuf" and values.size == self.n_rows and values.min() >= 0:
            distinct = np.unique(values)
            # Labels are few whole numbers, and mostly numbered without gaps.
            are_labels = not (distinct % 1).any() and (
                distinct[-1] <= len(distinct) or len(distinct) <= min(MANY_LEVELS, self.n_rows / 4)
            )
            if are_labels and len(distinct) > 2 and distinct[0] > 0:
                are_labels = self._distinct_rows is None or not _would_repeat(self._distinct_rows)
            if not are_labels or is_named_like_weights(getattr(y, "name", None)):
                yield Question(
                    "second argument", f"{_IGNORED}, but looks like weights", _AS_WEIGHTS
                )


def refuse_weights_as_y(y: Any) -> None:
    if isinstance(y, SurveyDesign | Frequencies):
        finding = f"{_IGNORED}, but it is a {type(y).__name__}"
        raise AmbiguousDataError([Question("design as y", finding, "Pass it as sample_weight=")])


def _is_called_by_pipeline() -> bool:
    """Whether a pipeline is among the callers.

    Its `y` is a target, even if it looks like weights.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").endswith(".pipeline"):
            return True
    return False


def _would_repeat(rows: pd.DataFrame) -> bool:
    return lists_patterns(rows) and n_chance_repeats(rows) > 1


def _cells(cases: Cases) -> np.ndarray:
    if isinstance(cases, SparseCases):
        return cases.cells.to_matrix().toarray()
    return np.hstack([cases.codes, cases.values])


def _columns_with_codes(cases: SparseCases) -> tuple[np.ndarray, Cases]:
    """The columns of sparse counts in which 99 or the like recurs, and their dense values."""
    cells = cases.cells
    assert cells.amounts is not None
    is_high = cells.amounts > 70
    amounts = cells.amounts[is_high]
    codes = list(filter(is_code, np.unique(amounts).tolist()))
    hits = cells.slot_of_entry[is_high][np.isin(amounts, codes)]
    slots = np.flatnonzero(np.bincount(hits) >= 3)[:_MOST_DENSE_COLUMNS]
    if not len(slots):
        return slots, cases
    values = cells.to_matrix()[:, slots].toarray()
    return cells.slots.meanings[0][slots], Cases(cases.codes, cases.weights, values)
