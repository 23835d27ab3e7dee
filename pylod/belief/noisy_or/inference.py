"""The posterior over the causes: summed where they can be enumerated, and else annealed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from pylod._support.blocks import blocks
from pylod._support.draws import draw_categories
from pylod._support.seeds import kernel_seed
from pylod._support.types import Floats
from pylod.belief.distributions.units import States
from pylod.belief.inference.importance import log_mean
from pylod.belief.noisy_or.findings import Findings
from pylod.belief.noisy_or.network import Network
from pylod.data.cases import enumerate_states
from pylod.metrics.estimate import Estimate

# Each row gets these chains and steps where the caller cannot choose them.
N_CHAINS, N_STEPS = 8, 50
_GAP_CHAINS, _GAP_STEPS = 32, 16
_FEWEST_CHAINS = 1000  # in all, for an estimate of the score
_CELLS_PER_BLOCK = 1 << 22


class Particles(NamedTuple):
    """Annealed chains, by row and chain. The mean of a row's weights is unbiased for p(x)."""

    states: States
    log_weights: Floats
    marginals: Floats

    @property
    def shares(self) -> Floats:
        return softmax(self.log_weights, axis=1)

    @property
    def mean_marginals(self) -> Floats:
        return np.minimum(np.einsum("nc,ncj->nj", self.shares, self.marginals), 1)

    def resampled(self, n: int, rng: np.random.Generator) -> States:
        rows = np.arange(len(self.states))[:, None].repeat(n, axis=1)
        return self.states[rows, draw_categories(self.shares, rows, rng)]


def anneal(
    network: Network,
    rows: Findings,
    n_chains: int,
    n_steps: int,
    seed: int,
    n_threads: int | None,
    keys: NDArray[np.uint64] | None = None,
) -> Particles:
    """Anneal from the prior to the posterior (Neal 2001), then run a quarter as long there."""
    states = np.zeros((len(rows), n_chains, network.n_causes), np.uint8)
    betas = np.append(_schedule(n_steps), np.ones(n_steps // 4))
    keys = rows.keys if keys is None else keys
    return Particles(states, *network.given(rows, n_threads).anneal(states, keys, seed, betas))


def marginals(network: Network, rows: Findings, n_threads: int | None) -> Floats:
    """p(y_j = 1 | x) for each row and cause. Even if sampled, it depends on the row alone."""
    distinct, case_of_row = rows.distinct()
    if network.is_enumerable:
        return network.given(distinct, n_threads).enumerate()[1][case_of_row]
    means = np.empty((len(distinct), network.n_causes))
    for block in _blocks(network, distinct, N_CHAINS):
        particles = anneal(network, distinct[block], N_CHAINS, N_STEPS, 0, n_threads)
        means[block] = particles.mean_marginals
    return means[case_of_row]


def posterior(network: Network, rows: Findings, n_threads: int | None) -> Floats:
    return network.given(rows, n_threads).enumerate(with_posterior=True)[2]


def draw_causes(
    network: Network, rows: Findings, rng: np.random.Generator, n_threads: int | None
) -> States:
    """A draw from each row's posterior, independent even of those for equal rows."""
    states = np.empty((len(rows), network.n_causes), np.uint8)
    if network.is_enumerable:
        for block in blocks(len(rows), 2**network.n_causes):
            table = posterior(network, rows[block], n_threads)
            numbers = draw_categories(table, np.arange(len(table)), rng)
            states[block] = numbers[:, None] >> np.arange(network.n_causes)[::-1] & 1
    else:
        for block, particles in _fresh_particles(network, rows, rng, n_threads):
            states[block] = particles.resampled(1, rng)[:, 0]
    return states


def draw_surprise(
    network: Network, rows: Findings, n: int, rng: np.random.Generator, n_threads: int | None
) -> Floats:
    """Independent estimates of the posterior mean of -log p(y), by row and draw."""
    draws = np.empty((len(rows), n))
    for draw in range(n):
        for block, particles in _fresh_particles(network, rows, rng, n_threads):
            draws[block, draw] = network.surprise(particles.mean_marginals)
    return draws


def chances_of_off(network: Network, rows: Findings, n_threads: int | None) -> Floats:
    """The posterior mean of p(x_i = 0 | y), by row and finding: the chance of off at a gap."""
    chances = np.zeros(rows.cells.shape)
    if network.is_enumerable:
        # p(x_i = 0 | y) is a product of a factor for the first causes and one for the others.
        halves = np.array_split(np.log1p(-network.activations), 2)
        first, last = (np.exp(enumerate_states([2] * len(half)) @ half) for half in halves)
        for block in blocks(len(rows), max(2**network.n_causes, first.size)):
            table = posterior(network, rows[block], n_threads).reshape(-1, len(first), len(last))
            chances[block] = (table @ last * first).sum(axis=1) * (1 - network.leaks)
        return np.minimum(chances, 1)
    for block in blocks(len(rows), _GAP_CHAINS * max(network.links.shape), _CELLS_PER_BLOCK):
        some = rows[block]
        particles = anneal(network, some, _GAP_CHAINS, N_STEPS, 0, n_threads)
        problem, shares = network.given(some, n_threads), particles.shares / _GAP_STEPS
        for step in range(1, _GAP_STEPS + 1):
            problem.anneal(particles.states, some.keys, step, np.ones(1))
            off = np.exp(network.log_off(particles.states))
            chances[block] += np.einsum("nc,nci->ni", shares, off)
    return np.minimum(chances, 1)


def estimate_score(
    network: Network,
    rows: Findings,
    shares: Floats,
    n_chains: int,
    n_steps: int,
    rng: np.random.Generator,
    n_threads: int | None,
) -> tuple[Estimate, float]:
    """The mean of log p(x), which errs low, and how much higher annealing in reverse puts it."""
    n_chains = max(n_chains, _FEWEST_CHAINS // len(rows))
    forward, reverse = np.empty((2, len(rows), n_chains))
    for block in _blocks(network, rows, n_chains):
        some = rows[block]
        particles = anneal(network, some, n_chains, n_steps, kernel_seed(rng), n_threads)
        forward[block] = particles.log_weights
        # From draws of the posterior, the mean weight is unbiased for 1 / p(x).
        reverse[block], _ = network.given(some, n_threads).anneal(
            particles.resampled(n_chains, rng),
            some.keys,
            kernel_seed(rng),
            _schedule(n_steps)[::-1].copy(),
        )
    value, stderr = _mean_log_mean(forward, shares)
    minus_upper, upper_stderr = _mean_log_mean(reverse, shares)
    high = max(value + 1.96 * stderr, 1.96 * upper_stderr - minus_upper)
    return Estimate(value, stderr, value - 1.96 * stderr, high), -minus_upper - value


def _fresh_particles(
    network: Network, rows: Findings, rng: np.random.Generator, n_threads: int | None
) -> Iterator[tuple[slice, Particles]]:
    for block in _blocks(network, rows, N_CHAINS):
        keys, seed = np.arange(block.start, block.stop, dtype=np.uint64), kernel_seed(rng)
        yield block, anneal(network, rows[block], N_CHAINS, N_STEPS, seed, n_threads, keys)


def _mean_log_mean(log_weights: Floats, shares: Floats) -> tuple[float, float]:
    """The mean over rows of the log of their mean weight, and its error to first order."""
    logs, variances = log_mean(log_weights)
    return float((shares * logs).sum()), float(np.sqrt((shares**2 * variances).sum()))


def _schedule(n_steps: int) -> Floats:
    """The betas of annealing, closest at first, where a state's log-likelihood varies most."""
    return np.linspace(0, 1, n_steps + 1) ** 3


def _blocks(network: Network, rows: Findings, n_chains: int) -> Iterator[slice]:
    return blocks(len(rows), n_chains * network.n_causes, _CELLS_PER_BLOCK)
