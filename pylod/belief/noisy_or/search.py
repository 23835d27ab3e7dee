"""Finding the causes. EM alone often spends two causes on one pattern and one on two patterns.

So spare causes are added, all are fitted, and those worth least are pruned; then again.
"""

from math import ceil

import numpy as np

from pylod._support.types import Floats
from pylod.belief.noisy_or.em import Chains, Task
from pylod.belief.noisy_or.findings import ON
from pylod.belief.noisy_or.network import Network

TWINS = 0.8  # the cosine of two causes' activations, above which one may stand in for the other
GROWING_STEPS, HEALING_STEPS, N_CUTS = 100, 20, 3
SEED, NOISE, SPARE = 0.3, 0.5, 0.5


def count_steps(n_rounds: int, prunes: bool) -> int:
    return n_rounds * (GROWING_STEPS + prunes * N_CUTS * HEALING_STEPS)


def grow_and_prune(chains: Chains, n_causes: int, n_rounds: int) -> Network:
    network, n_grown = _no_causes(chains.task), n_causes + max(int(n_causes * SPARE), 4)
    for _ in range(n_rounds):
        network = _grown(chains, network, n_grown - network.n_causes)
        network = chains.learn(network, GROWING_STEPS, HEALING_STEPS)
        for n_cuts_left in range(N_CUTS, 0, -1):
            network = _pruned(chains, network, ceil((network.n_causes - n_causes) / n_cuts_left))
            network = chains.learn(network, HEALING_STEPS, HEALING_STEPS // 2)
    return network


def best_start(chains: Chains, n_causes: int, n_starts: int) -> Network:
    """Under a structure each cause has its own findings, so none can be spare."""
    task, best = chains.task, None
    for _ in range(n_starts):
        network = _grown(chains, _no_causes(task), n_causes)
        network = chains.learn(network, GROWING_STEPS, HEALING_STEPS)
        score = chains.rough_score(network) if n_starts > 1 else 0
        if best is None or score > best[0]:
            best = score, network, [states.copy() for states in chains.states]
    assert best is not None
    _, network, chains.states = best
    return network


def _no_causes(task: Task) -> Network:
    return Network.within_edges(np.empty(0), task.rates[None] / 2)


def _grown(chains: Chains, network: Network, n_new: int) -> Network:
    """Each new cause begins as a blurred copy of a row."""
    task, rng = chains.task, chains.rng
    rows = task.rows[rng.choice(len(task.rows), n_new, p=task.weights / task.total)]
    links = SEED * (rows.cells == ON).toarray() + NOISE * task.rates * rng.random(rows.cells.shape)
    if task.allowed is not None:
        links *= task.allowed
    chains.keep(np.arange(network.n_causes), n_new)
    priors = np.append(network.priors, np.full(n_new, min(0.3, 2 / (network.n_causes + n_new))))
    return Network.within_edges(priors, np.vstack([network.activations, links, network.leaks]))


def _pruned(chains: Chains, network: Network, n_dropped: int) -> Network:
    """A dropped cause's work goes to its twin, which is then spared, or else to the leaks."""
    priors, links = network.priors.copy(), network.links.copy()
    is_kept, is_spared = np.ones(len(priors), bool), np.zeros(len(priors), bool)
    worth = chains.worth(network)
    for _ in range(n_dropped):
        candidates = np.flatnonzero(is_kept)
        cause = candidates[np.lexsort([worth[candidates], is_spared[candidates]])[0]]
        is_kept[cause] = False
        likeness = np.where(is_kept, _cosines(links[:-1], links[cause]), -1)
        if likeness[twin := likeness.argmax()] > TWINS:
            pair = [cause, twin]
            links[twin] = np.average(links[pair], axis=0, weights=priors[pair])
            priors[twin], is_spared[twin] = 1 - (1 - priors[pair]).prod(), True
            for states in chains.states:
                states[:, twin] |= states[:, cause]
        else:
            links[-1] += priors[cause] * links[cause] * (1 - links[-1])
    chains.keep(np.flatnonzero(is_kept))
    return Network.within_edges(priors, links).select(np.flatnonzero(is_kept))


def _cosines(rows: Floats, row: Floats) -> Floats:
    squares = np.einsum("ji,ji->j", rows, rows) * (row**2).sum()
    return np.einsum("ji,i->j", rows, row) / np.sqrt(np.maximum(squares, 1e-300))
