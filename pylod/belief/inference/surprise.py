"""Draws of f(x) - log Z for a layer with too many states to sum over."""

import numpy as np

from pylod._support.blocks import blocks
from pylod._support.types import MISSING, Codes, Floats
from pylod.belief.distributions.bipartite import Bipartite, draw
from pylod.belief.distributions.net import Net
from pylod.belief.distributions.units import States


def sample_surprise(
    net: Net, layer: int, codes: Codes, n_samples: int, rng: np.random.Generator
) -> Floats:
    """Shape (rows, n_samples). `layer` is one of the top RBM's two, reached by recognition."""
    if codes.min(initial=0) == MISSING:
        raise ValueError(
            "f(x) of a layer this large needs complete rows: fill the gaps with impute"
        )
    prior = net.top if layer == net.depth else net.top.transposed()
    widest = max(units.n_units for units in net.layers)
    draws = np.empty((len(codes), n_samples))
    for rows in blocks(len(codes), n_samples * widest):
        data = net.layers[0].states(codes[rows])
        for samples in blocks(n_samples, widest):
            part = draws[rows, samples]
            # Above the first layer, every sample has its own way up.
            n_each = part.shape[1] if layer == 1 else 1
            below = data.repeat(part.shape[1] // n_each, axis=0)
            for k in range(layer - 1):
                below = draw(net.layers[k + 1], net.up[k], below, rng)
            logits = net.up[layer - 1](below)
            part[:] = _free_energies(prior, logits, n_each, rng).reshape(part.shape)
    return draws


def _free_energies(
    prior: Bipartite, logits: Floats, n_each: int, rng: np.random.Generator
) -> Floats:
    """-log Z p(y) for `n_each` draws of y from each row of logits, less a term of mean zero.

    That term is the function's slope at the mean of y, times y's distance from that mean.
    It holds nearly all of the variance.
    """
    means = prior.visible.probabilities(logits)
    slopes = prior.down(prior.hidden.probabilities(prior.up(means)))
    states: States = prior.visible.draw(logits.repeat(n_each, axis=0), rng)
    distances = states.reshape(len(means), n_each, -1) - means[:, None]
    return np.einsum("xsu,xu->xs", distances, slopes).ravel() - prior.log_unnormalised(states)
