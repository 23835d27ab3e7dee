"""The rows that a net learns from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pylod._support.types import Floats
from pylod.belief.distributions.net import Net
from pylod.belief.distributions.sparse_states import SparseStates, kept_rows
from pylod.belief.distributions.units import Cells, States, Units, drawn_bits
from pylod.data.weighting import Weighting

LONGEST_EPOCH = 10**6  # rows, unless there are more distinct ones than that


@dataclass(frozen=True, eq=False)
class VisibleCases:
    """Cases as states of the visible layer, or of a hidden one that an RBM learns."""

    states: Cells  # They may be grey, and a lone RBM's may have gaps.
    weights: Floats
    weighting: Weighting | None = None  # of the rows as they were read

    @classmethod
    def each_once(cls, states: Cells) -> Self:
        return cls(states, np.ones(len(states)))

    @property
    def shares(self) -> Floats:
        return self.weights / self.weights.sum()

    @property
    def per_epoch(self) -> int:
        return max(round(min(self.weights.sum(), LONGEST_EPOCH)), len(self.states))

    def n_batches(self, batch_size: int) -> int:
        return -(-self.per_epoch // batch_size)

    def in_units_of_a_row(self) -> Self:
        """The same rows with a median weight of 1, so that the scale of the weights is gone."""
        return type(self)(self.states, self.weights / np.median(self.weights), self.weighting)

    def order(self, n: int, generator: np.random.Generator) -> NDArray[np.int64]:
        """`n` rows in random order, each as near to its share of them as whole numbers allow."""
        edges = np.floor(np.cumsum(self.shares) * n + generator.random()).clip(max=n)
        counts = np.diff(edges[:-1], prepend=0, append=n).astype(np.int64)
        return generator.permutation(np.repeat(np.arange(len(counts)), counts))

    def some(self, generator: np.random.Generator, n: int = 1000) -> Self:
        """A sample of the rows, by default large enough to find rough means."""
        return self.each_once(self.states[self.order(n, generator)])

    def completed(self, net: Net, generator: np.random.Generator) -> States:
        """The states, with draws in place of any grey values and gaps."""
        if net.depth or net.top.modes is None:  # Only a lone RBM takes gaps.
            return drawn_bits(self.states, generator)
        return net.top.modes.completed(self.states, generator)

    def ascended(
        self, net: Net, n: int, generator: np.random.Generator, n_threads: int | None
    ) -> list[States]:
        """Every layer of the net, drawn upwards from `n` of the rows."""
        return net.ascend(self.some(generator, n).completed(net, generator), generator, n_threads)

    def split(self, share: float, generator: np.random.Generator) -> tuple[Self, Self]:
        """The rows to keep, and about `share` to hold out. Equal rows are split one by one."""
        n_copies = np.ceil(self.weights.clip(max=2**50) * (1 - 1e-9)).astype(np.int64)
        taken = generator.binomial(n_copies, share) / n_copies
        rest, held = (
            type(self)(kept_rows(self.states, part > 0), (self.weights * part)[part > 0])
            for part in (1 - taken, taken)
        )
        return rest, held

    def means(self) -> tuple[Floats, Floats | None]:
        """The share of the rows in which each unit is on, and in which it is known.

        The second result is None if there are no gaps.
        """
        if isinstance(self.states, SparseStates):
            return self.states.cells.for_kernels().sum_by_slot(self.shares)[0], None
        means = np.einsum("r,ru->u", self.shares, self.states)
        if not np.isnan(means).any():
            return means, None
        is_known = ~np.isnan(self.states)
        means = np.einsum("r,ru->u", self.shares, np.where(is_known, self.states, 0))
        return means, np.einsum("r,ru->u", self.shares, is_known)

    def rates(self, units: Units) -> Floats:
        """Each unit's mean, shrunk so that no level is ruled out."""
        n = max(self.weights.sum(), len(self.states))
        means, known = self.means()
        if known is not None:
            means = (means + units.towards_uniform(0 * means, 1) / n) / (known + 1 / n)
        if units.is_binary and units.n_units > 10:
            # By empirical Bayes, the spread that sampling cannot explain is that of the true rates.
            pooled = np.mean(means)
            noise = pooled * (1 - pooled) / n
            trust = 1 - noise / np.var(means) if np.var(means) > noise else 0
            return units.towards_uniform(pooled + trust * (means - pooled), 0.1 / n)
        return units.towards_uniform(means, 1 / (n + 1))
