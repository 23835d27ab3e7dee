"""EM for a fixed set of causes: exact, or stochastic with a persistent chain for each row.

The hidden data are the causes and, for each active cause and finding, whether the one set off
the other. An activation's new value is how often it did, over how often it could be seen to.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, xlog1py, xlogy

from pylod._support.seeds import kernel_seed
from pylod._support.types import Floats
from pylod.belief.distributions.units import States
from pylod.belief.noisy_or import inference
from pylod.belief.noisy_or.findings import Findings
from pylod.belief.noisy_or.network import Network

# Few distinct rows share this many chains, or their tallies would be mostly noise.
FEWEST_CHAINS = 2000
BATCH_SIZE = 2500
_APPRAISED_BATCHES, _APPRAISAL_STEPS = 4, 2


@dataclass(frozen=True, eq=False)
class Task:
    """Weighted distinct rows, and what every step of a fit to them needs."""

    rows: Findings
    weights: Floats
    smoothing: float
    allowed: NDArray[np.bool_] | None  # by cause and finding
    n_threads: int | None
    on_step: Callable[[], object] = lambda: None

    @cached_property
    def total(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def rates(self) -> Floats:
        """How often each finding is on, with half a row added to each side."""
        on, seen = self.rows.totals(self.weights)
        row = min(1, self.total / len(self.rows))
        return (on + row / 2) / (seen + row)

    def maximise(self, fired: Floats, exposure: Floats, presence: Floats, extra: float) -> Network:
        """The M-step, with `extra` rows of smoothing."""
        hits = fired + extra * self.rates
        # A leak gets half, or a cause could claim a rare finding and leave it all but impossible.
        hits[-1] = fired[-1] + extra / 2
        links = hits / np.maximum(exposure + extra, 1e-300)
        if self.allowed is not None:
            links[:-1] *= self.allowed
        return Network.within_edges((presence[:-1] + extra / 2) / (presence[-1] + extra), links)

    def log_prior(self, network: Network) -> float:
        """What smoothing adds to the total log-likelihood."""
        if not self.smoothing:
            return 0.0
        activations, others = network.activations, np.append(network.priors, network.leaks)
        terms = xlogy(self.rates, activations) + xlog1py(1 - self.rates, -activations)
        if self.allowed is not None:
            terms[~self.allowed] = 0
        return self.smoothing * float(terms.sum() + np.log(others * (1 - others)).sum() / 2)


class EmResult(NamedTuple):
    network: Network
    trace: list[float]  # the mean objective, from the start on
    converged: bool


def exact_em(task: Task, network: Network, max_iter: int, tol: float) -> EmResult:
    """Each iteration is two steps of EM and a leap along them (SQUAREM), kept only if it gains."""
    objective, first = _exact_step(task, network)
    trace, longest = [objective], 4.0
    while len(trace) <= max_iter:
        objective_of_first, second = _exact_step(task, first)
        leap, length = _leap(network, first, second, longest)
        objective, following = _exact_step(task, leap)
        if objective >= objective_of_first:
            network, first = leap, following
            if length == longest:
                longest *= 2
        else:
            network, first, objective = first, second, objective_of_first
            longest = max(length / 4, 1)
        trace.append(objective)
        task.on_step()
        if len(trace) > 2 and abs(trace[-1] - trace[-3]) < 2 * tol:
            return EmResult(network, trace, True)
    return EmResult(network, trace, False)


def _exact_step(task: Task, network: Network) -> tuple[float, Network]:
    """The mean objective of `network`, and the network after one step."""
    problem = network.given(task.rows, task.n_threads)
    log_likelihood, _, _, (blame, exposure, presence) = problem.enumerate(task.weights)
    objective = (task.weights / task.total * log_likelihood).sum()
    objective += task.log_prior(network) / task.total
    return float(objective), task.maximise(
        blame * network.links, exposure, presence, task.smoothing
    )


def _leap(start: Network, first: Network, second: Network, longest: float) -> tuple[Network, float]:
    """Extrapolate two steps of EM, and return the network and the length of the leap.

    The leap is made in the angles whose squared sines are the probabilities, so that those stay
    valid.
    """
    a, b, c = (np.arcsin(np.sqrt(np.append(n.priors, n.links))) for n in (start, first, second))
    step, bend = b - a, c - 2 * b + a
    length = float(np.clip(np.sqrt((step**2).sum() / max((bend**2).sum(), 1e-300)), 1, longest))
    priors, links = np.split(
        np.sin(a + 2 * length * step + length**2 * bend) ** 2, [start.n_causes]
    )
    return Network.within_edges(priors, links.reshape(start.links.shape)), length


class Chains:
    """A state of the causes for each row, in batches. A heavy row gets several."""

    def __init__(self, task: Task, rng: np.random.Generator) -> None:
        self.task, self.rng = task, rng
        n_wanted = max(len(task.rows), FEWEST_CHAINS)
        copies = np.maximum(np.rint(task.weights / task.total * n_wanted), 1).astype(np.intp)
        order = rng.permutation(np.repeat(np.arange(len(copies)), copies))
        cuts = np.array_split(order, max(round(len(order) / BATCH_SIZE), 1))
        self.rows = [task.rows[cut] for cut in cuts]
        self.weights = [(task.weights / copies)[cut] for cut in cuts]
        self.states: list[States] = [np.zeros((len(cut), 0), np.uint8) for cut in cuts]
        # A link that no chain happens to use would otherwise fall to zero, and stay there.
        self._smoothing = max(task.smoothing, 0.01 * task.total / len(order))
        self._keys = np.arange(len(cuts[0]), dtype=np.uint64)

    def keep(self, causes: NDArray[np.intp], n_new: int = 0) -> None:
        """Follow a network that has these causes left, and then some new ones."""
        self.states = [np.pad(s.take(causes, axis=1), [(0, 0), (0, n_new)]) for s in self.states]

    def learn(self, network: Network, n_steps: int, n_averaged: int = 0) -> Network:
        """The network after `n_steps` of stochastic EM, each on one batch.

        Old tallies fade within a few steps, but those of the last `n_averaged` steps are averaged.
        """
        task, n_batches = self.task, len(self.rows)
        blend: list[Floats] = []
        for step in range(n_steps):
            tallies = self._tallies(network, step % n_batches)
            memory = min(step + 1, min(n_batches, 4) + max(step - (n_steps - n_averaged), 0))
            blend = blend or tallies
            for old, new in zip(blend, tallies, strict=True):
                old += (new - old) / memory
            network = task.maximise(blend[0], blend[1], blend[2], self._smoothing)
            task.on_step()
        return network

    def worth(self, network: Network) -> Floats:
        """What the mean log-likelihood would lose if the leaks took the place of each cause."""
        losses, total = np.zeros(network.n_causes), 0.0
        batches = zip(self.rows, self.weights, self.states, strict=True)
        for rows, weights, states in islice(batches, _APPRAISED_BATCHES):
            problem = network.given(rows, self.task.n_threads)
            keys, seed = self._keys[: len(rows)], kernel_seed(self.rng)
            each = problem.appraise(states, keys, seed, _APPRAISAL_STEPS)
            losses += np.einsum("n,nj->j", weights / self.task.total, each)
            total += weights.sum() / self.task.total
        return losses / total

    def rough_score(self, network: Network) -> float:
        """The mean log-likelihood of the first batch, to rank networks by."""
        rows, weights = self.rows[0], self.weights[0]
        particles = inference.anneal(network, rows, 2, 30, 0, self.task.n_threads)
        return float(np.average(logsumexp(particles.log_weights, axis=1), weights=weights))

    def _tallies(self, network: Network, batch: int) -> list[Floats]:
        """The E-step's tallies for one batch, scaled to stand for all rows."""
        rows, weights = self.rows[batch], self.weights[batch]
        blame, exposure, presence = network.given(rows, self.task.n_threads).draw_tallies(
            self.states[batch],
            self._keys[: len(rows)],
            kernel_seed(self.rng),
            weights * len(self.rows),
        )
        return [blame * network.links, exposure, presence]
