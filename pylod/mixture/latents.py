"""Distributions over the joint states of several latents, of which the first varies slowest."""

import math
from collections.abc import Sequence

import numpy as np

from pylod._kernels.shapes import MAX_STATES
from pylod._support.types import Floats


def check_latent_size(latent_shape: Sequence[int]) -> int:
    n_states = math.prod(latent_shape)
    if n_states > MAX_STATES:
        raise ValueError(
            f"the latent layer has {n_states:,} joint states, and the limit is {MAX_STATES:,}"
        )
    return n_states


def marginals(tables: Floats, latent_shape: tuple[int, ...]) -> list[Floats]:
    """Each latent's marginal, from distributions over joint states along the last axis."""
    return [
        tables.reshape(*tables.shape[:-1], math.prod(latent_shape[:j]), size, -1).sum(axis=(-3, -1))
        for j, size in enumerate(latent_shape)
    ]


def side_by_side(tables: Floats, latent_shape: tuple[int, ...]) -> Floats:
    """The marginals of each row, with a column per state of each latent."""
    return np.hstack(marginals(tables, latent_shape))


def product(factors: Sequence[Floats]) -> Floats:
    """The distributions over joint states that have these independent marginals."""
    joint = factors[0]
    for factor in factors[1:]:
        joint = (joint[..., :, None] * factor[..., None, :]).reshape(*joint.shape[:-1], -1)
    return joint
