"""Encoders for models from outside pylod, whose protocol is stated under `make_encoder`."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import rel_entr

from pylod._support.blocks import blocks
from pylod._support.checks import check_distributions
from pylod._support.types import MISSING, Codes, Floats
from pylod.data.cases import Cases
from pylod.data.columns import Table, as_table
from pylod.data.levels import Levels, choose_levels, declared_per_column, select_by_name
from pylod.metrics.encoder import Encoder, self_information
from pylod.metrics.rows import NumberedRows, counted_rows

MAX_LATENT_STATES = 2**24
_ROUNDING = 1e-12
_UNSEEN_CODE = "To give unseen codes some mass, pass smoothing and n_states to make_encoder"
_HARD_CODE_WIDTH = 1024  # the function may hold a distance to every code, so blocks stay modest

RowName = Callable[[int], str]


def foreign_encoder(model: Any, posterior: str) -> "ForeignEncoder":
    if not callable(getattr(model, "predict_proba", None)) or not hasattr(model, "prior_"):
        raise TypeError(
            f"expected a fitted pylod model, or one with predict_proba and prior_, got "
            f"{type(model).__name__}: make_encoder makes one from a posterior function"
        )
    if posterior != "generative":
        raise ValueError(f"{type(model).__name__} has only one posterior: that of predict_proba")
    categories = getattr(model, "categories_", None)
    names = getattr(model, "feature_names_in_", None)
    if categories is None:
        return RowEncoder(model.predict_proba, model.prior_, names)
    return DiscreteEncoder(
        model.predict_proba, model.prior_, declare_levels(list(categories), names)
    )


def declare_levels(categories: Any, names: Any = None) -> Levels:
    """The levels of columns that are known from a declaration alone."""
    n_columns, names = len(categories), None if names is None else tuple(names)
    declared = declared_per_column(categories, names, n_columns if names is None else len(names))
    return choose_levels(names, [np.empty(0)] * n_columns, [False] * n_columns, declared)


def check_prior(prior: ArrayLike) -> Floats:
    return check_distributions("prior", prior, 1, sum_tolerance(np.asarray(prior)))


def read_posterior(output: Any, n_rows: int, n_states: int | None, name: RowName) -> NDArray[Any]:
    """The output of a posterior function, checked: a table, or one whole number per row."""
    values = np.asarray(output)
    is_hard = values.ndim == 1 and values.dtype.kind in "biu"
    if not is_hard and (values.ndim != 2 or values.dtype.kind not in "biuf"):
        raise ValueError(
            f"the posterior must be a (rows, states) table of numbers or one integer code per row, "
            f"but from {name(0)} on it has shape {values.shape} and dtype {values.dtype}"
        )
    if len(values) != n_rows:
        raise ValueError(f"the posterior has {len(values)} rows for the {n_rows} from {name(0)} on")
    if is_hard:
        limit = n_states or MAX_LATENT_STATES
        if (is_outside := (values < 0) | (values >= np.int64(limit))).any():
            row = int(is_outside.argmax())
            raise ValueError(
                f"{name(row)} has the code {values[row]}, and only 0 to {limit - 1:,} have a prior"
                + (f". {_UNSEEN_CODE}" if n_states and values[row] > 0 else "")
            )
        return values.astype(np.intp)
    if values.shape[1] != (n_states or values.shape[1]):
        raise ValueError(
            f"the posterior of {name(0)} has {values.shape[1]} states, but the prior has {n_states}"
        )
    table = values.astype(np.float64)
    if (is_wrong := ~np.isfinite(table) | (table < 0)).any():
        row, state = np.argwhere(is_wrong)[0]
        raise ValueError(
            f"the posterior of {name(row)} is {table[row, state]} at state {state}; "
            "it must be finite and not negative"
        )
    totals = table.sum(axis=1, keepdims=True)
    if (is_off := np.abs(totals - 1) > sum_tolerance(values)).any():
        row = int(is_off.argmax())
        raise ValueError(
            f"the posterior of {name(row)} sums to {totals[row, 0]:.8g}, not to 1. It needs one "
            "column per joint latent state, not one per unit"
        )
    return table / totals


def sum_tolerance(values: NDArray[Any]) -> float:
    return 1e-3 if values.dtype.kind == "f" and values.itemsize < 8 else 1e-6


def add_posteriors(total: Floats, block: NDArray[Any], weights: Floats) -> Floats:
    """Add the weighted posteriors or codes to `total`, which new codes make longer."""
    if block.ndim == 1:
        part = np.bincount(block, weights, minlength=len(total)).astype(np.float64)
    else:
        part = np.einsum("x,xy->y", weights, block)
    part[: len(total)] += total
    return part


class ForeignEncoder(Encoder):
    """The encoder of a foreign model, made for one call of a measure.

    It remembers X, so that an error can name the row at fault.
    """

    smoothed_mass = 0.0  # This much of each state's prior comes from smoothing.

    def __init__(
        self, predict_proba: Callable[[Table], Any], prior: ArrayLike, levels: Levels
    ) -> None:
        super().__init__(levels)
        self.predict_proba = predict_proba
        self._prior = check_prior(prior)
        self._codes = np.empty((0, len(levels)), np.int16)
        self._positions: NDArray[np.intp] | None = None  # These rows of X have a weight.

    @abstractmethod
    def _rows(self, codes: Codes) -> Table:
        """The rows that these codes stand for, in the form that the model takes."""

    @property
    def latent_shape(self) -> tuple[int, ...]:
        return self._prior.shape

    def prior(self) -> Floats:
        return self._prior

    def cases(self, X: Any, sample_weight: ArrayLike | None) -> Cases:
        cases = super().cases(X, sample_weight)
        if sample_weight is not None and not self.numbered:
            self._positions = counted_rows(as_table(X), sample_weight).rows
        return cases

    def resmoothed(self, factor: float) -> Self | None:
        if not self.smoothed_mass:
            return None
        other, prior = copy.copy(self), self._prior + (factor - 1) * self.smoothed_mass
        other._prior = prior / prior.sum()
        return other

    def posterior(self, codes: Codes) -> Floats:
        answer = self._ask(codes)
        return answer if answer.ndim == 2 else 1.0 * (answer[:, None] == range(len(self._prior)))

    def posterior_mean(self, codes: Codes, values: Floats) -> Floats:
        answers = (answer for _, answer in self._answers(codes))
        return np.concatenate([values[a] if a.ndim == 1 else a @ values for a in answers])

    def information(self, codes: Codes) -> Floats:
        costs, answers = self_information(self._prior), (a for _, a in self._answers(codes))
        return np.concatenate(
            [costs[a] if a.ndim == 1 else rel_entr(a, self._prior).sum(axis=1) for a in answers]
        )

    def aggregate_posterior(self, cases: Cases) -> Floats:
        total, shares = np.zeros(len(self._prior)), cases.shares
        for rows, answer in self._answers(cases.codes):
            total = add_posteriors(total, answer, shares[rows])
        return total

    def _answers(self, codes: Codes) -> Iterator[tuple[slice, NDArray[Any]]]:
        """The model's answers, a block of rows at a time. Blocks of hard codes can be longer."""
        start, width = 0, len(self._prior)
        while start < len(codes):
            rows = slice(start, start + next(blocks(len(codes) - start, width)).stop)
            answer = self._ask(codes[rows])
            yield rows, answer
            start, width = rows.stop, max(answer[0].size, min(width, _HARD_CODE_WIDTH))

    def _ask(self, codes: Codes) -> NDArray[Any]:
        def name(row: int) -> str:
            return self._name(codes[row])

        output = self.predict_proba(self._rows(codes))
        answer = read_posterior(output, len(codes), len(self._prior), name)
        if answer.ndim == 1:
            rows = np.flatnonzero(self._prior[answer] == 0)
            states = answer[rows]
        else:
            unused = np.flatnonzero(self._prior == 0)
            rows, at = np.nonzero(answer[:, unused] > _ROUNDING)
            states = unused[at]
            answer[:, unused] = 0
        if len(rows):
            row, state = int(rows[0]), states[0]
            raise ValueError(
                f"the posterior of {name(row)} puts mass on state {state}, whose prior is zero. "
                + _UNSEEN_CODE
            )
        return answer

    def _name(self, codes: Codes) -> str:
        if (is_same := (self._codes == codes).all(axis=1)).any():
            row = is_same.argmax()
            return f"row {row if self._positions is None else self._positions[row]} of X"
        labels = np.asarray(self._rows(codes[None]))[0]
        return f"the unseen row {np.array2string(labels, threshold=20)}"


class DiscreteEncoder(ForeignEncoder):
    """A model that declares its columns' levels, and so can be asked about any state of X."""

    def encode(self, X: Any) -> Codes:
        self._codes = super().encode(X)
        return self._codes

    def _rows(self, codes: Codes) -> Table:
        table, is_gap = self.levels.decode(codes), codes == MISSING
        if not is_gap.any():
            return table
        masked = pd.DataFrame(table).mask(is_gap)
        return masked if isinstance(table, pd.DataFrame) else masked.to_numpy()


class RowEncoder(ForeignEncoder):
    """A model of any rows, such as real numbers. It can be asked only about rows that it holds."""

    takes_any_rows = True
    numbered: NumberedRows

    def __init__(self, predict_proba: Callable[[Table], Any], prior: ArrayLike, names: Any) -> None:
        super().__init__(predict_proba, prior, NumberedRows.levels)
        self.numbered = NumberedRows()
        self._names = None if names is None else tuple(names)

    def table(self, X: Any) -> Table:
        table = as_table(X)
        if self._names is not None and isinstance(table, pd.DataFrame):
            return select_by_name(table, self._names)
        return table

    def encode(self, X: Any) -> Codes:
        return self.numbered.encode(self.table(X))

    def _rows(self, codes: Codes) -> Table:
        return self.numbered.rows(codes)

    def _name(self, codes: Codes) -> str:
        return f"row {self.numbered.numbers(codes[None])[0]} of {self.numbered.source}"

    def count_observed_states(self) -> int:
        raise ValueError(
            "this model does not list the states of X, so nothing can be summed over them: give "
            "it categories if they are discrete. For real values use surprise_kept, or lod_gain "
            "with background='shuffled' or rows of your own"
        )
