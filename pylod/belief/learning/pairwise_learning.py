"""Fitting a general Boltzmann machine: by the exact gradient, or by persistent chains.

Both work on one vector in centred coordinates, where the exponent is
(s - μ)ᵀW(s - μ) / 2 + aᵀs and the curvature is far more even.
"""

import math

import numpy as np

from pylod._support.progress import progress
from pylod._support.seeds import kernel_seed
from pylod._support.types import Floats
from pylod.belief.distributions.pairwise import Pairwise, free_pairs
from pylod.belief.distributions.units import Units
from pylod.belief.learning.cases import VisibleCases
from pylod.belief.learning.exact_gradient import Ascent, maximise
from pylod.belief.learning.training import check_bounded

_MOMENTUM, _SQUARE_MEMORY = 0.5, 0.999


class Learner:
    """A point holds a, and then the weights above the diagonal."""

    def __init__(
        self, visible: Units, n_hidden: int, rows: VisibleCases, weight_decay: float
    ) -> None:
        self.visible, self.n_hidden, self.rows = visible, n_hidden, rows
        self.weight_decay = weight_decay
        self.units = Units(np.append(visible.counts, np.full(n_hidden, 2)))
        self.centre = np.append(rows.rates(visible), np.full(n_hidden, 0.5))
        self.pairs = np.nonzero(np.triu(free_pairs(self.units)))

    def random_point(self, generator: np.random.Generator) -> Floats:
        weights = generator.normal(0, 0.3 / math.sqrt(len(self.centre) + 1), len(self.pairs[0]))
        weights[self.pairs[1] < self.visible.n_units] = 0  # only hidden units need telling apart
        return np.append(self.units.logits(self.centre), weights)

    def machine(self, point: Floats) -> Pairwise:
        n = len(self.centre)
        weights = np.zeros((n, n))
        weights[self.pairs] = weights[self.pairs[::-1]] = point[n:]
        bias = point[:n] - np.einsum("ij,j->i", weights, self.centre)
        return Pairwise(self.visible, self.n_hidden, weights, bias)

    def gradient(self, point: Floats, excess: Floats) -> Floats:
        """From E[ssᵀ] under the data less that under the model."""
        (i, j), means = self.pairs, excess.diagonal()
        centred = excess[i, j] - self.centre[i] * means[j] - means[i] * self.centre[j]
        return np.append(means, centred - self.weight_decay * point[len(means) :])

    def by_exact_gradient(
        self, starts: list[Floats], max_iter: int, tol: float, verbose: bool
    ) -> Ascent:
        def objective(point: Floats) -> tuple[float, Floats]:
            machine = self.machine(point)
            model = machine.model_moments()
            data = machine.data_moments(self.rows.states, self.rows.shares)
            penalty = self.weight_decay * np.square(point[len(self.centre) :]).sum() / 2
            gradient = self.gradient(point, data.products - model.products)
            return data.log_mass - model.log_mass - penalty, gradient

        return maximise(objective, starts, max_iter, tol, verbose)

    def by_persistent_chains(
        self,
        n_epochs: int,
        batch_size: int,
        learning_rate: float,
        n_sweeps: int,
        generator: np.random.Generator,
        n_threads: int | None,
        verbose: bool,
    ) -> Floats:
        """Adam with a falling rate. Each distinct row keeps a clamped chain (Neal 1992)."""
        rows, point = self.rows, self.random_point(generator)
        hidden = generator.integers(2, size=(len(rows.states), self.n_hidden), dtype=np.uint8)
        clamped = np.hstack([rows.states, hidden])
        free = clamped[rows.order(batch_size, generator)]
        n_batches = rows.n_batches(batch_size)
        mean, square, step = np.zeros_like(point), np.zeros_like(point), 0
        with progress(verbose, n_epochs, "epoch") as show:
            for epoch in range(1, n_epochs + 1):
                for batch in np.array_split(rows.order(rows.per_epoch, generator), n_batches):
                    machine, seed = self.machine(point), kernel_seed(generator)
                    free = machine.sweep(free, n_sweeps, seed, n_threads)
                    data = machine.sweep(clamped[batch], n_sweeps, seed + 1, n_threads, clamp=True)
                    clamped[batch] = data
                    gradient = self.gradient(point, _products(data) - _products(free))
                    rate, step = learning_rate * (1 - step / (n_epochs * n_batches)), step + 1
                    # Dividing by the weight gathered so far keeps the early means unbiased.
                    mean += (gradient - mean) * (1 - _MOMENTUM) / (1 - _MOMENTUM**step)
                    share = (1 - _SQUARE_MEMORY) / (1 - _SQUARE_MEMORY**step)
                    square += (gradient**2 - square) * share
                    point += rate * mean / np.sqrt(square + 1e-8)
                check_bounded(np.abs(point).max(initial=0), epoch, learning_rate)
                if show:
                    show(epoch)
        return point


def _products(states: np.ndarray) -> Floats:
    values = states.astype(np.float64)
    return values.T @ values / len(values)
