"""Finding the causes. EM alone often spends two causes on one pattern and one on two patterns.

So spare causes are added, all are fitted, and those worth least are pruned; then again.
"""

from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from pylod._support.blocks import blocks
from pylod._support.types import Floats
from pylod.belief.noisy_or.em import Chains, Task
from pylod.belief.noisy_or.findings import ON
from pylod.belief.noisy_or.network import Network

GROWING_STEPS, HEALING_STEPS, N_CUTS = 50, 12, 3


def planned_steps(n_rounds: int, prunes: bool) -> int:
    return n_rounds * (GROWING_STEPS + (N_CUTS * HEALING_STEPS if prunes else 0))


def grow_and_prune(chains: Chains, n_causes: int, n_rounds: int) -> Network:
    network, n_grown = _no_causes(chains.task), n_causes + max(n_causes // 2, 6)
    for _ in range(n_rounds):
        network = _grown(chains, network, n_grown - network.n_causes)
        network = chains.learn(network, GROWING_STEPS, HEALING_STEPS)
        for n_cuts_left in range(N_CUTS, 0, -1):
            network = _pruned(chains, network, ceil((network.n_causes - n_causes) / n_cuts_left))
            network = chains.learn(network, HEALING_STEPS, HEALING_STEPS // 2)
    return network


def best_start(chains: Chains, n_causes: int, n_starts: int) -> Network:
    """The best of `n_starts` short fits, for a `structure`, under which no cause is spare."""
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
    """The network with `n_new` more causes.

    Each new cause begins as a blurred row, or as the part of a row that one present cause, or the
    leaks, explains. A cause's part may split a cause that has two patterns. The leaks' part may
    show a pattern that no cause has. Parts start sharper and rarer than whole rows.
    """
    task, rng = chains.task, chains.rng
    rows = task.rows[rng.choice(len(task.rows), n_new, p=task.weights / task.total)]
    seeds, priors = 0.3 * (rows.cells == ON).toarray(), np.full(n_new, 2.0)
    if network.n_causes:
        parents = np.append(rng.permutation(network.n_causes)[: n_new // 2], [-1] * (n_new // 3))
        seeds[: len(parents)] = 0.6 * _parts_of_rows(chains, network, parents)
        priors[: len(parents)] = 0.5
    links = seeds + 0.5 * task.rates * rng.random(seeds.shape)
    if task.allowed is not None:
        links *= task.allowed
    chains.keep(np.arange(network.n_causes), n_new)
    priors = np.append(network.priors, np.minimum(priors / (network.n_causes + n_new), 0.3))
    return Network.within_edges(priors, np.vstack([network.activations, links, network.leaks]))


def _parts_of_rows(chains: Chains, network: Network, parents: NDArray[np.intp]) -> Floats:
    """For each parent, the chance that it set off each finding of some row. -1 is the leaks."""
    rng, states, on = chains.rng, chains.states[0], (chains.rows[0].cells == ON).astype(float)
    for some in blocks(*on.shape):
        at_row, findings = on[some].nonzero()
        cells = slice(on.indptr[some.start], on.indptr[some.stop])
        on.data[cells] /= -np.expm1(network.log_off(states[some])[at_row, findings])
    unexplained = (on @ (network.leaks * -np.log(network.leaks))) ** 4
    chosen = []
    for parent in parents:
        odds = (unexplained if parent < 0 else states[:, parent]) + 1e-100
        chosen.append(rng.choice(len(odds), p=odds / odds.sum()))
    return np.minimum(on[chosen].toarray() * network.links[parents], 1)


def _pruned(chains: Chains, network: Network, n_dropped: int) -> Network:
    """The network without the `n_dropped` causes that are worth least.

    A dropped cause's work goes to the cause most like it or to the leaks, whichever loses less.
    """
    priors, links = network.priors.copy(), network.links.copy()
    worth, twins = chains.worth(network), _nearest(network.activations)
    # Twins often share out a cause's rows by one finding, and then each alone looks needed.
    alone = links[:-1] + (1 - links[:-1]) * links[-1]
    merging_loss = _merging_loss(priors, alone, priors[twins], alone[twins])
    is_kept, has_merged = np.ones(len(priors), bool), np.zeros(len(priors), bool)
    for _ in range(n_dropped):
        can_merge = is_kept[twins] & ~has_merged[twins] & ~has_merged & (merging_loss < worth)
        cause = np.where(is_kept, np.where(can_merge, merging_loss, worth), np.inf).argmin()
        is_kept[cause] = False
        if can_merge[cause]:
            pair = [cause, twin := twins[cause]]
            links[twin] = np.average(links[pair], axis=0, weights=priors[pair])
            priors[twin], has_merged[twin] = 1 - (1 - priors[pair]).prod(), True
            # The twin's old worth no longer holds, so compare the merged cause with no cause at
            # all.
            merged = links[twin] + (1 - links[twin]) * links[-1]
            worth[twin] = _merging_loss(priors[twin], merged, 1 - priors[twin], links[-1])
            for states in chains.states:
                states[:, twin] |= states[:, cause]
        else:
            links[-1] += priors[cause] * links[cause] * (1 - links[-1])
    chains.keep(np.flatnonzero(is_kept))
    return Network.within_edges(priors, links).select(np.flatnonzero(is_kept))


def _nearest(activations: Floats) -> NDArray[np.intp]:
    """For each cause, the other whose activations have the largest cosine with its own."""
    # Whole numbers make the product exact, so that no BLAS thread count can change a choice.
    lengths = np.maximum(np.linalg.norm(activations, axis=1, keepdims=True), 1e-300)
    directions = np.rint(2**20 * activations / lengths)
    nearest = np.empty(len(directions), np.intp)
    for some in blocks(len(directions), len(directions)):
        cosines = directions[some] @ directions.T
        np.fill_diagonal(cosines[:, some], -1)
        nearest[some] = cosines.argmax(axis=1)
    return nearest


def _merging_loss(share: Any, on: Floats, other_share: Any, other_on: Floats) -> Any:
    """What the mean log-likelihood loses when two well-parted classes of a mixture become one.

    Apart, they predict their findings better, but pay for the label that says which is which.
    """
    both = share + other_share
    part = (share / both)[..., None]
    merged = _entropy(part * on + (1 - part) * other_on)
    return (
        both * (merged - _entropy(part)) - share * _entropy(on) - other_share * _entropy(other_on)
    )


def _entropy(p: Floats) -> Floats:
    return (entr(p) + entr(np.maximum(1 - p, 0))).sum(axis=-1)
