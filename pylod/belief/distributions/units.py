"""A layer of discrete variables, written as 0/1 units."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from pylod._support.blocks import blocks
from pylod._support.types import MISSING, Codes, Floats
from pylod.data.cases import enumerate_states

# States are all 0 or 1, in C order. Their last axis runs over the units.
States: TypeAlias = NDArray[np.uint8]
# Cells are `States`, or else floats, which may be grey and are NaN in every unit of a gap.
Cells: TypeAlias = NDArray[Any]


def drawn_bits(cells: Cells, generator: np.random.Generator) -> States:
    """States as they are, or a draw in which each grey value is its unit's chance of being on."""
    if cells.dtype == np.uint8:
        return cells
    states = np.empty(cells.shape, np.uint8)
    for rows in blocks(*cells.shape):
        states[rows] = generator.random(states[rows].shape) < cells[rows]
    return states


@dataclass(frozen=True, eq=False)
class Units:
    """The 0/1 units of some discrete variables, whose numbers of levels are `counts`.

    A variable of K levels owns K - 1 units: none is on at its first level, and one otherwise. So a
    binary variable is one ordinary unit. Given logits, p(state) ∝ exp(logits · state).
    """

    counts: NDArray[np.int64]

    @classmethod
    def binary(cls, n_units: int) -> Self:
        return cls(np.full(n_units, 2, np.int64))

    @cached_property
    def n_units(self) -> int:
        return int(self.counts.sum()) - len(self.counts)

    @cached_property
    def n_states(self) -> int:
        return math.prod(self.counts.tolist())

    @cached_property
    def is_binary(self) -> bool:
        return bool((self.counts == 2).all())

    @cached_property
    def ends(self) -> NDArray[np.int32]:
        """One past the last unit of each variable that has any."""
        return np.cumsum(self._sizes, dtype=np.int32)

    @cached_property
    def _sizes(self) -> NDArray[np.int64]:
        return self.counts[self.counts > 1] - 1

    @cached_property
    def _starts(self) -> NDArray[np.int64]:
        return self.ends - self._sizes

    @cached_property
    def _levels(self) -> NDArray[np.int16]:
        """The code that each unit stands for."""
        return (np.arange(self.n_units) + 1 - self._spread(self._starts)).astype(np.int16)

    def states(self, codes: Codes) -> States:
        if self.is_binary:
            return codes.astype(np.uint8, order="C")
        is_on = np.repeat(codes, self.counts - 1, axis=1) == self._levels
        return is_on.astype(np.uint8, order="C")

    def cells(self, codes: Codes) -> Cells:
        """The states of these codes or, if there are gaps, floats with NaN in a gap's units."""
        states = self.states(codes)
        if codes.min(initial=0) > MISSING:
            return states
        gaps = np.repeat(codes == MISSING, self.counts - 1, axis=1)
        return np.where(gaps, np.float32(np.nan), states)

    def of_variables(self, per_unit: NDArray[Any]) -> NDArray[Any]:
        """One value for each variable that has units, from values that its units all share."""
        return per_unit if self.is_binary else per_unit[..., self._starts]

    def by_level(self, means: Floats) -> list[Floats]:
        """For each variable, a table (rows, levels) from its units' probabilities."""
        parts = np.split(means, np.cumsum(self.counts - 1)[:-1], axis=1)
        return [np.column_stack([(1 - part.sum(axis=1)).clip(0), part]) for part in parts]

    def level_shares(self, means: Floats, known: Floats | None) -> Floats:
        """The share of every variable's levels in turn, from what `VisibleCases.means` gives."""
        answered, on = np.ones(len(self.counts)), np.zeros(len(self.counts))
        on[self.counts > 1] = self._total(means)
        if known is not None:
            answered[self.counts > 1] = self.of_variables(known)
        firsts = np.cumsum(self.counts - 1) - (self.counts - 1)
        return np.insert(means, firsts, (answered - on).clip(0))

    def codes(self, states: States) -> Codes:
        codes = np.zeros((len(states), len(self.counts)), np.int16)
        codes[:, self.counts > 1] = self._total(states * self._levels)
        return codes

    def numbered(self, numbers: NDArray[np.integer]) -> States:
        """The states with these numbers; the first variable varies slowest."""
        strides = self.n_states // np.cumprod(self.counts)
        return self.states((numbers[:, None] // strides % self.counts).astype(np.int16))

    def every_state(self, start: int = 0, stop: int | None = None) -> Floats:
        stop = self.n_states if stop is None else min(stop, self.n_states)
        return self.states(enumerate_states(self.counts, start, stop)).astype(np.float64)

    def every_sum(self, values: Floats) -> Floats:
        """`every_state() @ values`, with one addition for each entry."""
        sums = np.zeros((self.n_states, *values.shape[1:]))
        n_done = 1
        for start, end in zip(self._starts[::-1], self.ends[::-1], strict=True):
            for level, value in enumerate(values[start:end], 1):
                np.add(sums[:n_done], value, out=sums[level * n_done : (level + 1) * n_done])
            n_done *= int(end - start) + 1
        return sums

    def split(self, most_states: float) -> tuple[Self, Self]:
        """Split off as many last variables as have `most_states` states, and at least one."""
        n_fitting = np.sum(np.cumsum(np.log2(self.counts[::-1])) <= math.log2(most_states))
        cut = max(len(self.counts) - max(int(n_fitting), 1), 0)
        return type(self)(self.counts[:cut]), type(self)(self.counts[cut:])

    def log_normaliser(self, logits: Floats) -> Floats:
        """log Σ_state exp(logits · state) for each row."""
        return self.log_normalisers(logits).sum(axis=-1)

    def log_known(self, cells: Cells, logits: Floats) -> Floats:
        """log p(a row's known variables), for each row of `cells` and each row of `logits`."""
        normalisers = self.log_normalisers(logits)
        if cells.dtype == np.uint8 or not (gaps := np.isnan(cells)).any():
            return cells @ logits.T - normalisers.sum(axis=1)
        return np.where(gaps, 0, cells) @ logits.T - ~self.of_variables(gaps) @ normalisers.T

    def entropy(self, logits: Floats) -> Floats:
        return self.log_normaliser(logits) - (self.probabilities(logits) * logits).sum(axis=-1)

    def probabilities(self, logits: Floats) -> Floats:
        if self.is_binary:
            return expit(logits)
        return np.exp(logits - self._spread(self.log_normalisers(logits)))

    def logits(self, probabilities: Floats) -> Floats:
        return np.log(probabilities) - self._spread(np.log1p(-self._total(probabilities)))

    def log_table(self, logits: Floats) -> Floats:
        """log p(state) for each row of logits and every state."""
        return self.every_sum(logits.T).T - self.log_normaliser(logits)[:, None]

    def is_distribution(self, probabilities: Floats) -> bool:
        return bool((probabilities >= 0).all() and (self._total(probabilities) <= 1 + 1e-9).all())

    def towards_uniform(self, probabilities: Floats, share: float) -> Floats:
        return (1 - share) * probabilities + share / self._spread(self._sizes + 1)

    def draw(self, logits: Floats, generator: np.random.Generator) -> States:
        if self.is_binary:
            return (generator.random(logits.shape) < expit(logits)).astype(np.uint8)
        # The variables' units lie end to end on a line, and one point falls in each stretch.
        upper = np.cumsum(self.probabilities(logits), axis=1)
        lower = np.concatenate([np.zeros((len(upper), 1)), upper], axis=1)[:, :-1]
        points = lower[:, self._starts] + generator.random((len(upper), len(self.ends)))
        return ((lower <= self._spread(points)) & (self._spread(points) < upper)).astype(np.uint8)

    def log_normalisers(self, logits: Floats) -> Floats:
        """The terms of `log_normaliser`, one for each variable that has units."""
        if len(self.ends) == self.n_units:
            return np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        largest = np.maximum(np.maximum.reduceat(logits, self._starts, axis=-1), 0)
        others = self._total(np.exp(logits - self._spread(largest)))
        return largest + np.log(np.exp(-largest) + others)

    def _total(self, per_unit: NDArray[Any]) -> NDArray[Any]:
        return per_unit if self.is_binary else np.add.reduceat(per_unit, self._starts, axis=-1)

    def _spread(self, per_variable: NDArray[Any]) -> NDArray[Any]:
        return per_variable.repeat(self._sizes, axis=-1)
