"""A noisy-OR network's parameters, and what follows from them without any data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pylod._kernels.noisy_or import EDGE, MAX_ENUMERATED, Problem
from pylod._support.blocks import blocks
from pylod._support.types import Codes, Floats
from pylod.belief.distributions.units import States
from pylod.belief.noisy_or.findings import Findings


@dataclass(frozen=True, eq=False)
class Network:
    """p(x_i = 0 | y) = Π_j (1 - links[j, i])^y_j, where a last cause, the leak, is always on."""

    priors: Floats
    links: Floats

    @classmethod
    def within_edges(cls, priors: Floats, links: Floats) -> "Network":
        """The network with its probabilities moved just inside 0 and 1 where they must be.

        No row is then impossible, and the kernels' products cannot underflow.
        """
        links = np.clip(links, 0, 1 - EDGE, order="C")
        np.maximum(links[-1], EDGE, out=links[-1])
        return cls(np.clip(priors, EDGE, 1 - EDGE), links)

    @property
    def n_causes(self) -> int:
        return len(self.priors)

    @property
    def activations(self) -> Floats:
        return self.links[:-1]

    @property
    def leaks(self) -> Floats:
        return self.links[-1]

    @property
    def is_enumerable(self) -> bool:
        return self.n_causes <= MAX_ENUMERATED

    def given(self, rows: Findings, n_threads: int | None) -> Problem:
        return Problem(self.priors, self.links, rows.cells, n_threads)

    def select(self, causes: NDArray[np.intp]) -> "Network":
        return Network(self.priors[causes], self.links[np.append(causes, -1)])

    def log_off(self, states: NDArray[Any]) -> Floats:
        """log p(x_i = 0 | y) for each state y, without BLAS, whose threads change rounding."""
        logs, active = self._log_misses, csr_array(states.reshape(-1, self.n_causes))
        return (active @ logs[:-1] + logs[-1]).reshape(*states.shape[:-1], -1)

    def surprise(self, states: NDArray[Any]) -> Floats:
        """-log p(y). It is linear in y, so the marginals of a posterior give its mean."""
        log_absent = np.log1p(-self.priors)
        return -np.einsum("...j,j", states, np.log(self.priors) - log_absent) - log_absent.sum()

    def draw_causes(self, n: int, rng: np.random.Generator) -> States:
        states = np.empty((n, self.n_causes), np.uint8)
        for rows in blocks(*states.shape):
            states[rows] = rng.random(states[rows].shape) < self.priors
        return states

    def draw_findings(self, states: States, rng: np.random.Generator) -> Codes:
        codes = np.empty((len(states), len(self.leaks)), np.int16)
        for rows in blocks(len(codes), max(self.links.shape)):
            codes[rows] = rng.random(codes[rows].shape) >= np.exp(self.log_off(states[rows]))
        return codes

    @cached_property
    def _log_misses(self) -> Floats:
        return np.log1p(-self.links)


def joint_table(marginals: Floats) -> Floats:
    """The joint states' probabilities under independent causes; the first is the highest bit."""
    table = np.ones((len(marginals), 1))
    for on in marginals.T[::-1, :, None]:
        table = np.hstack([table * (1 - on), table * on])
    return table
