"""Models that a user gives by their parameters, with every shape and value checked."""

from typing import Any

import numpy as np

from pylod._support.checks import is_auto
from pylod._support.saved_values import check_parameter
from pylod.belief.distributions.bipartite import Bipartite
from pylod.belief.distributions.pairwise import Pairwise, free_pairs
from pylod.belief.distributions.units import Units
from pylod.data.levels import Declared, Levels
from pylod.metrics.foreign import declare_levels


def declared_levels(categories: Declared, n_units: int) -> Levels:
    """The levels that `categories` lists or, for "auto", one binary column for each unit."""
    if is_auto(categories):
        return Levels.numbered([2] * n_units)
    if not isinstance(categories, list | tuple) or not categories:
        raise ValueError("categories must be 'auto', or a list with the levels of each column")
    return declare_levels(categories)


def given_rbm(
    weights: Any, visible_bias: Any, hidden_bias: Any, categories: Declared
) -> tuple[Levels, Bipartite]:
    matrix = check_parameter("weights", weights, (None, None))
    n_visible, n_hidden = matrix.shape
    if matrix.size == 0:
        raise ValueError(f"weights must not be empty, got shape {matrix.shape}")
    levels = declared_levels(categories, n_visible)
    visible = Units(levels.counts)
    if visible.n_units != n_visible:
        raise ValueError(
            f"categories make {visible.n_units} visible units (K - 1 for a column of K "
            f"levels), but weights has {n_visible} rows"
        )
    return levels, Bipartite(
        visible,
        Units.binary(n_hidden),
        matrix,
        check_parameter("visible_bias", visible_bias, (n_visible,)),
        check_parameter("hidden_bias", hidden_bias, (n_hidden,)),
    )


def given_pairwise(levels: Levels, n_hidden: int, weights: Any, bias: Any) -> Pairwise:
    visible = Units(levels.counts)
    n = visible.n_units + n_hidden
    matrix = check_parameter("weights", weights, (n, n))
    uneven = np.argwhere(~np.isclose(matrix, matrix.T, rtol=1e-12, atol=1e-12))
    if len(uneven):
        i, j = uneven[0]
        raise ValueError(
            f"weights must be symmetric, but [{i}, {j}] is {matrix[i, j]:g} and [{j}, {i}] is "
            f"{matrix[j, i]:g}. For a triangular matrix U, pass U + U.T"
        )
    vector = check_parameter("bias", bias, (n,))
    machine = Pairwise(visible, n_hidden, (matrix + matrix.T) / 2, vector)
    if matrix[~free_pairs(machine.units)].any():
        raise ValueError(
            "weights must be zero on the diagonal, and between the units of one variable"
        )
    return machine
