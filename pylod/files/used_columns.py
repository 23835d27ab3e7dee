"""The columns of a file that are read, and the frames that their codes become."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pylod._support.types import MISSING
from pylod.files.answers import Answers, Variable
from pylod.files.choices import broke_off
from pylod.files.codebook import (
    BROKE_OFF,
    CARRIED_ROLES,
    CATEGORICAL,
    CHOICES,
    ITEM,
    LEFT_OUT,
    NUMBER_KINDS,
    SAMPLING_WEIGHT,
    TICK_BOX,
)
from pylod.files.coded_rows import CodedRows, as_matrix
from pylod.files.numbers import Numbers
from pylod.files.request import ReadingPlan


class UsedColumns:
    """The columns that a plan reads: as `answers` that have levels, or as `numbers`.

    Both are keyed by position in the file, and so are the `variables` that `settle` makes of the
    answers. `entries` has one entry for every column of the file, even those that are not read.
    """

    def __init__(self, plan: ReadingPlan) -> None:
        self.plan, table = plan, plan.table
        self.answers: dict[int, Answers] = {}
        self.numbers: dict[int, Numbers] = {}
        for i in plan.to_read:
            entry, labels = plan.entries[i], table.value_labels.get(i, {})
            if entry.kind in NUMBER_KINDS:
                entry = replace(entry, role=entry.role or ITEM)
                self.numbers[i] = Numbers(entry, labels, plan.decimal, table.point_is_doubtful)
            else:
                self.answers[i] = Answers(entry, labels, plan.decimal, plan.known.get(i))
        self.in_file_order: dict[int, Any] = dict(sorted((self.answers | self.numbers).items()))
        self.entries = list(plan.entries)
        self.variables: dict[int, list[Variable]] = {}

    def settle(self) -> None:
        """Make a categorical item of each column that is still open, and fix all the levels."""
        for column in self.answers.values():
            role = column.entry.role or ITEM
            kind = CATEGORICAL if role in (ITEM, *CARRIED_ROLES) and role != SAMPLING_WEIGHT else ""
            column.change(role=role, kind=column.entry.kind or kind)
        self.variables = {
            i: column.variables()
            for i, column in self.answers.items()
            if column.entry.role != LEFT_OUT and column.entry.kind not in ("", *NUMBER_KINDS)
        }
        for i, column in self.in_file_order.items():
            self.entries[i] = column.entry

    def names_of(self, *roles: str) -> list[str]:
        return [
            name
            for role in roles
            for e in self.entries
            if e.role == role
            for name in e.item_names()
        ]

    @property
    def all_are_boxes(self) -> bool:
        """Whether all items are boxes, so that a row with no cell filled has said no to each."""
        kinds = {c.entry.kind for c in self.in_file_order.values() if c.entry.role in ("", ITEM)}
        return bool(kinds) and kinds <= {TICK_BOX, CHOICES}

    def broke_off(self, part: CodedRows) -> dict[int, Any]:
        """For each column of boxes, the rows of those who may have left before it."""
        items = [i for i, column in self.in_file_order.items() if column.entry.role in ("", ITEM)]
        is_box = [self.in_file_order[i].entry.kind in (TICK_BOX, CHOICES) for i in items]
        if all(is_box) or not any(is_box):
            return {}
        filled = dict(zip(self.answers, part.codes.T != MISSING, strict=True))
        filled |= dict(zip(self.numbers, ~np.isnan(part.values.T), strict=True))
        return {items[j]: x for j, x in broke_off(is_box, [filled[i] for i in items]).items()}

    def in_levels(self, part: CodedRows) -> CodedRows:
        """The part with the codes of levels in place of those of spellings.

        An empty box says no, unless the row has no answer at all, as when someone broke off.
        """
        spellings = dict(zip(self.answers, part.codes.T, strict=True))
        made = [(i, v) for i, variables in self.variables.items() for v in variables]
        codes = as_matrix([v.level_of[spellings[i]] for i, v in made], len(part.codes))
        items = [(j, i, v) for j, (i, v) in enumerate(made) if self.entries[i].role == ITEM]
        boxes = [j for j, _, variable in items if variable.level_of[-1] != MISSING]
        if boxes and not self.all_are_boxes:
            took_part = self._has_numbers(part)
            for j, i, _ in items:
                took_part |= (codes[:, j] != MISSING) & (spellings[i] != MISSING)
            codes[np.ix_(~took_part, boxes)] = MISSING
            left = self.broke_off(part)
            for j, i, _ in items:
                if BROKE_OFF in self.entries[i].missing and i in left:
                    codes[left[i], j] = MISSING
        return replace(part, codes=codes)

    def is_answered(self, part: CodedRows) -> Any:
        is_item = [self.entries[i].role == ITEM for i, made in self.variables.items() for _ in made]
        codes = part.codes if all(is_item) else part.codes[:, is_item]
        return (codes.max(axis=1, initial=MISSING) > MISSING) | self._has_numbers(part)

    def frames(self, part: CodedRows) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The items, and what is carried beside them."""
        codes, values = iter(part.codes.T), iter(part.values.T)
        items: dict[str, Any] = {}
        carried: dict[str, Any] = {}
        for i in self.plan.to_read:
            made: list[tuple[str, Any]]
            if i in self.numbers:
                made = [(self.entries[i].name, next(values))]
            else:
                made = [(v.name, v.categorical(next(codes))) for v in self.variables.get(i, [])]
            for name, cells in made:
                if name in items or name in carried:
                    raise self.entries[i].mistake(f"two columns would be named {name!r}")
                (items if self.entries[i].role == ITEM else carried)[name] = cells
        items = {name: items[name] for name in self.plan.item_names or items}
        index = pd.RangeIndex(len(part.codes))
        return pd.DataFrame(items, index), pd.DataFrame(carried, index)

    def drop_weightless_levels(self, X: pd.DataFrame, is_counted: Any) -> None:
        """Drop the levels that only rows of weight 0 have, which would count as parameters."""
        for column in self.answers.values():
            name = column.entry.name
            if name in X and not column.has_own_levels and column.entry.kind != TICK_BOX:
                given = X[name][is_counted].cat.remove_unused_categories().cat.categories
                if len(given) < len(X[name].cat.categories):
                    X[name] = X[name].cat.set_categories(given)

    def _has_numbers(self, part: CodedRows) -> Any:
        is_item = np.array([self.entries[i].role == ITEM for i in self.numbers], bool)
        return ~np.isnan(part.values[:, is_item]).all(axis=1)
