"""What was read from a file."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pylod._support.types import Floats
from pylod.data.levels import listed


@dataclass(frozen=True, eq=False)
class Survey:
    """The answers in a file, ready for `model.fit(survey.X, sample_weight=survey.sample_weight)`.

    Printing it tells what was read: the format, the rows, and each column's levels and gaps.

    Attributes
    ----------
    X : DataFrame
        One categorical column per question.
    sample_weight : array
        The weight of each row: 1 if the file has none, and 0 for a row without any answer.
    ids : Series or None
        The IDs, as text.
    """

    X: pd.DataFrame
    sample_weight: Floats
    ids: pd.Series | None
    _description: "Description" = field(repr=False)

    def __str__(self) -> str:
        return str(self._description)


@dataclass(frozen=True)
class Description:
    file: str
    n_rows: int
    notes: list[str]
    levels: dict[str, list[object]]
    gaps: dict[str, int]

    def __str__(self) -> str:
        lines = [f"{self.file}: {self.n_rows:,} rows, {len(self.levels):,} columns of answers"]
        lines.append(f"  ({'; '.join(self.notes)})")
        names = {name: name if name.isprintable() else repr(name) for name in self.levels}
        width = min(max(map(len, [*names.values(), "column"])), 30)
        lines.append(f"  {'column':<{width}}  {'gaps':>7}  levels")
        for name, levels in self.levels.items():
            shown = f"{len(levels)}: {listed(levels)}"
            lines.append(f"  {names[name]:<{width}}  {self.gaps[name]:>7,}  {shown}")
        return "\n".join(lines)


def description_of(survey: Survey) -> Description:
    """What printing the survey tells, as fields."""
    return survey._description


def describe(file: str, notes: list[str], X: pd.DataFrame, n_rows: Floats) -> Description:
    """Row i of `X` stands for `n_rows[i]` rows of the file."""
    levels = {name: X[name].cat.categories.tolist() for name in X.columns}
    gaps = {name: int(n_rows[np.asarray(X[name].isna())].sum()) for name in X.columns}
    return Description(file, int(n_rows.sum()), notes, levels, gaps)
