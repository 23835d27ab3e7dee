"""How a classifier turns columns of numbers and of levels into visible units, and back."""

from dataclasses import dataclass, fields
from functools import cached_property, partial
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pylod._support.checks import check_count
from pylod._support.saved_values import check_parameter, entry
from pylod._support.types import Codes, Floats
from pylod.belief import inputs
from pylod.belief.distributions.units import Cells, States, Units
from pylod.data.cases import is_gap
from pylod.data.columns import Table, as_table, column_names
from pylod.data.levels import Levels, declared_per_column
from pylod.data.questions import Question, ask
from pylod.data.reader import Reader, Rows
from pylod.data.schema import CODED, REAL, Roles, Schema

# One noisy bit says little about a column, so the columns share 256 units, with at most 16 to a
# column.
_SHARED_UNITS, _MOST_STEPS = 256, 16
_FAR = 5  # A new value that lies this many ranges outside its column's is on another scale.
_FEW = 10  # A survey's item has at most this many answers.
_KINDS_OF_NUMBERS = "integer", "floating", "mixed-integer-float"


@dataclass(frozen=True, eq=False)
class UnitCoding:
    """The visible units of each column. Columns of numbers come first, then columns of levels.

    The two `levels` of a column of numbers are the ends of its range. If it has values between
    those it is grey, and has `n_steps` steps. Each step has a unit, whose chance of being on is the
    part of that step which the value has passed. A single step spans the range. For each column
    with more, a row of `cuts` holds their ends, which divide its distinct training values equally.

    Other columns have an `n_steps` of 0, and `n_copies` of each of their units. An RBM learns only
    what its inputs have in common, so it would not pass on a lone unit that is unlike all others.
    """

    levels: Levels
    is_number: NDArray[np.bool_]
    n_steps: NDArray[np.int64]
    cuts: Floats
    n_copies: int

    @classmethod
    def learn(cls, reader: Reader, X: Any, sample_weight: ArrayLike | None, is_deep: bool) -> Self:
        """Read the training rows, with all the reader's questions.

        Only a deep net needs copies, because its lowest RBM does not see the labels.
        """
        table = as_table(X)
        declared = declared_per_column(reader.categories, column_names(table), table.shape[1])
        is_number = _hold_numbers(table) & [levels is None for levels in declared]
        with inputs.advice_for_nets(inputs.DECLARE_IT):
            schema, cases = reader.learn(table, sample_weight, None, partial(_roles, is_number))
        _refuse_gaps(schema, cases.codes, cases.values)
        found = schema.interleaved(schema.levels.categories, list(cases.values.T))
        numbers = [np.asarray(column, np.float64) for column in compress(found, is_number)]
        low, high = np.reshape([(x.min(), x.max()) for x in numbers], (-1, 2)).T
        varies, is_chance = low < high, (low >= 0) & (high <= 1)
        high = np.where(varies, high, low + np.maximum(np.abs(low), 1))
        low, high = np.where(is_chance, 0, low), np.where(is_chance, 1, high)
        ends = zip(numbers, low, high, strict=True)
        is_grey = np.array([((x > first) & (x < last)).any() for x, first, last in ends], bool)
        most_steps = _units_for_each(is_grey.sum())
        n_steps = np.zeros(len(schema), np.int64)
        n_steps[is_number] = np.where(varies, is_grey * most_steps, is_grey.any())
        shares = np.linspace(0, 1, n_steps.max() + 1)
        stepped = compress(numbers, n_steps[is_number] > 1)
        cuts = np.reshape([np.quantile(np.unique(x), shares) for x in stepped], (-1, len(shares)))
        ranges = iter(np.column_stack([low, high]))
        categories = [next(ranges) if is_number[i] else own for i, own in enumerate(found)]
        levels = Levels(tuple(categories), schema.names)
        n_copies = _units_for_each((levels.counts - 1).sum()) if is_deep else 1
        return cls(levels, is_number, n_steps, cuts, n_copies)

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Self:
        levels = entry(state, "levels", Levels)
        is_number, n_steps = (
            check_parameter(name, entry(state, name), (len(levels),))
            for name in ("is_number", "n_steps")
        )
        if not np.isin(n_steps, range(_MOST_STEPS + 1)).all() or n_steps[is_number == 0].any():
            raise ValueError("the saved n_steps do not match the columns")
        for column in np.flatnonzero(is_number):
            low, high = check_parameter("a column's range", levels.categories[column], (2,))
            if not low < high:
                raise ValueError("a saved column's range is empty")
        stepped, most_steps = n_steps[n_steps > 1], int(n_steps.max())
        shape = len(stepped), most_steps + 1
        cuts = check_parameter("the saved table of cuts", entry(state, "cuts"), shape)
        if (stepped != most_steps).any() or (np.diff(cuts) < 0).any():
            raise ValueError("the saved cuts must rise, and match the saved n_steps")
        n_copies = check_count("the saved n_copies", entry(state, "n_copies"), 1, _MOST_STEPS)
        return cls(levels, is_number != 0, n_steps.astype(np.int64), cuts, n_copies)

    def state(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def units(self) -> Units:
        coded = np.tile(self._coded_units.counts, self.n_copies)
        return Units(np.concatenate([np.full(self._widths.sum(), 2), coded]))

    def cells(self, reader: Reader, X: Any) -> Cells:
        """The visible layer for each row of X. A number outside its range is taken as the end."""
        with inputs.advice_for_nets(inputs.DECLARE_IT):
            cases = inputs.every_row(reader, self._schema, X)
        _refuse_gaps(self._schema, cases.codes, cases.values)
        shades = (cases.values - self._schema.centres) / self._schema.scales
        n_far = np.count_nonzero((shades < -_FAR) | (shades > 1 + _FAR))
        if n_far > max(np.count_nonzero(shades) / 2, 1):
            finding = "most numbers in these rows lie far outside the range of the training rows"
            answer = "Scale them as those were scaled"
            ask([Question("another scale", finding, answer)], reader.as_given)
        shades = shades.clip(0, 1, out=shades).astype(np.float32)
        if (self._widths > 1).any():
            shades = shades.repeat(self._widths, axis=1)
        for column, cuts in zip(self._stepped, self.cuts, strict=True):
            passed = np.interp(cases.values[:, column], cuts, np.arange(len(cuts)))
            steps = np.arange(len(cuts) - 1)
            shades[:, self._first_units[column] + steps] = (passed[:, None] - steps).clip(0, 1)
        coded = [self._coded_units.states(cases.codes)] * self.n_copies
        return np.hstack([shades, *coded], dtype=np.float32)

    def rows(self, states: States, chances: Floats) -> Table:
        """Drawn units as rows of data. A grey value passes as many steps as `chances` expect."""
        schema, n = self._schema, self._widths.sum()
        passed = np.add.reduceat(chances[:, :n], self._first_units, axis=1)
        shades = np.where(self.n_steps[self.is_number] > 0, passed, states[:, self._first_units])
        values = schema.centres + schema.scales * shades
        for column, cuts in zip(self._stepped, self.cuts, strict=True):
            values[:, column] = np.interp(passed[:, column], np.arange(len(cuts)), cuts)
        first_copy = states[:, n : n + self._coded_units.n_units]
        return schema.decode(self._coded_units.codes(first_copy), values)

    @cached_property
    def _widths(self) -> NDArray[np.int64]:
        """The number of units of each column of numbers."""
        return np.where(self.n_steps > 0, self.n_steps, self.n_copies)[self.is_number]

    @cached_property
    def _first_units(self) -> NDArray[np.int64]:
        return self._widths.cumsum() - self._widths

    @cached_property
    def _stepped(self) -> NDArray[np.intp]:
        """Which of the columns of numbers have `cuts`."""
        return np.flatnonzero(self.n_steps[self.is_number] > 1)

    @cached_property
    def _coded_units(self) -> Units:
        return Units(self.levels.counts[~self.is_number])

    @cached_property
    def _schema(self) -> Schema:
        """The reader's schema, in which a number's centre and scale map its range to 0 … 1."""
        roles = Roles(self.levels.names, tuple(np.where(self.is_number, REAL, CODED).tolist()))
        categories = self.levels.categories
        coded = tuple(categories[column] for column in np.flatnonzero(~self.is_number))
        ranges = np.reshape([categories[i] for i in np.flatnonzero(self.is_number)], (-1, 2))
        names = self.levels.names and tuple(roles.titles(CODED))
        return Schema(roles, Levels(coded, names), ranges[:, 0], ranges[:, 1] - ranges[:, 0])


def _units_for_each(n_sharers: int) -> int:
    return int(np.clip(_SHARED_UNITS // max(n_sharers, 1), 1, _MOST_STEPS))


def _hold_numbers(table: Table) -> NDArray[np.bool_]:
    if isinstance(table, np.ndarray) and table.dtype != object:
        return np.full(table.shape[1], table.dtype.kind in "iuf")
    kinds = [pd.api.types.infer_dtype(column) for _, column in pd.DataFrame(table).items()]
    return np.isin(kinds, _KINDS_OF_NUMBERS)


def _roles(is_number: NDArray[np.bool_], rows: Rows) -> Roles:
    """How the reader is to look at the training rows.

    If most columns of numbers hold a few whole numbers, the table is like a survey. Those columns
    are then looked at as levels, among which a gap code stands out better.
    """

    def count_answers(table: Table, _: Any) -> NDArray[np.int64]:
        frame, counts = pd.DataFrame(table, copy=False), np.zeros(len(is_number), np.int64)
        for column in np.flatnonzero(is_number).tolist():
            values = np.asarray(frame.iloc[:, column].dropna().unique(), np.float64)
            is_whole = np.isfinite(values).all() and not (values % 1).any()
            counts[column] = len(values) if is_whole else _FEW + 1
        return counts

    [counts] = rows.gather(count_answers)
    is_few, is_many = (counts > 1) & (counts <= _FEW), counts > _FEW
    is_real = is_number & ~is_few if is_few.sum() > is_many.sum() else is_number
    return Roles(rows.names, tuple(np.where(is_real, REAL, CODED).tolist()))


def _refuse_gaps(schema: Schema, codes: Codes, values: Floats) -> None:
    coded, real = (np.flatnonzero(is_gap(part).any(axis=0)) for part in (codes, values))
    titles = [schema.coded_titles[i] for i in coded] + [schema.real_titles[i] for i in real]
    if titles:
        raise ValueError(
            f"column {titles[0]!r} has a missing value (NaN), and the classifier takes no gaps: "
            "drop or fill the rows with gaps"
        )
