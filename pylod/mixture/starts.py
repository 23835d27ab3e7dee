"""Where a fit begins, and what is kept of each start."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pylod._kernels.shapes import Shape
from pylod._support.checks import check_choice
from pylod._support.types import Floats
from pylod.mixture.distribution import marginals, parameter_table, product

MAX_START_VALUES = 2**27
_MAX_FLAT_VARIABLES = 16


@dataclass(frozen=True, eq=False)
class Starts:
    """The first axis of every field is the start. Scores are means per unit of weight."""

    parameters: Floats
    log_likelihood: Floats
    objective: Floats
    n_iter: NDArray[np.int64]
    converged: NDArray[np.bool_]
    traces: Sequence[Floats]
    logits: Floats | None = None  # sampled wake-sleep's recognition tables
    lod: Floats | None = None  # after training for it
    posterior_gap: Floats | None = None  # after training CI or ICI for LOD

    def __len__(self) -> int:
        return len(self.parameters)

    @property
    def best(self) -> int:
        return int(self.objective.argmax())


def check_tables(parameters: Floats, shape: Shape) -> Floats:
    """A stack of parameter tables from outside, such as a file."""
    if parameters.dtype != np.float64 or parameters.shape[1:] != shape.table or not parameters.size:
        raise ValueError(f"the parameters have shape {parameters.shape[1:]}, not {shape.table}")
    if not (parameters.min() >= 0 and parameters.max() <= 1 + 1e-9):
        raise ValueError("a parameter is no probability")
    totals = parameters[:, 0].sum(axis=1), np.add.reduceat(parameters, shape.first_row, axis=1)
    if not all(np.allclose(total, 1, rtol=0, atol=1e-6) for total in totals):
        raise ValueError("the probabilities do not sum to 1")
    return np.ascontiguousarray(parameters)


def check_starts(starts: Starts, shape: Shape) -> Starts:
    """Starts from outside, such as a file."""
    n_starts = len(check_tables(starts.parameters, shape))
    columns = starts.log_likelihood, starts.objective, starts.n_iter, starts.converged
    optional = [column for column in (starts.lod, starts.posterior_gap) if column is not None]
    expected = [((n_starts,), kind) for kind in "ffib" + "f" * len(optional)]
    if [(column.shape, column.dtype.kind) for column in (*columns, *optional)] != expected:
        raise ValueError("the table of starts does not match their parameters")
    if [(trace.ndim, trace.dtype.kind) for trace in starts.traces] != [(1, "f")] * n_starts:
        raise ValueError("the traces of the starts do not match their parameters")
    needed = n_starts, math.prod(shape.n_levels.tolist()), shape.latent_sizes.sum()
    logits = starts.logits
    if logits is not None and (logits.shape != needed or not np.isfinite(logits).all()):
        raise ValueError("the recognition logits do not match the model")
    return starts


def initial_parameters(
    init: Any, n_init: int, shape: Shape, product_prior: bool, rng: np.random.Generator
) -> Floats:
    """One table of parameters per start."""
    if isinstance(init, tuple | list) and len(init) == 2:
        parameters = _given(init, shape)[None]
    else:
        check_choice("init, unless it is a pair (prior, emissions),", init, ["random"])
        check_room(n_init, shape.table[0] * shape.table[1], "parameters")
        parameters = _random(n_init, shape, rng)
    if product_prior:
        parameters[:, 0] = product(marginals(parameters[:, 0], tuple(shape.latent_sizes)))
    return parameters


def check_room(n_starts: int, per_start: int, what: str) -> None:
    if n_starts * per_start > MAX_START_VALUES:
        raise ValueError(
            f"{n_starts:,} starts of {per_start:,} {what} each pass the limit of "
            f"{MAX_START_VALUES:,} in all: lower n_init"
        )


def _given(init: Any, shape: Shape) -> Floats:
    table, n_levels = parameter_table(*init)
    if n_levels != shape.n_levels.tolist() or table.shape != shape.table:
        raise ValueError(
            f"init has {table.shape[1]} states and levels {n_levels}, but the model has "
            f"{shape.table[1]} states and the data have levels {shape.n_levels.tolist()}"
        )
    axes, sizes = np.shape(init[0]), tuple(shape.latent_sizes.tolist())
    if len(axes) > 1 and len(sizes) > 1 and axes != sizes:
        raise ValueError(f"the prior in init has shape {axes}, but the latents have {sizes} states")
    return table


def _random(n_init: int, shape: Shape, rng: np.random.Generator) -> Floats:
    """Flat Dirichlet draws, drawn closer to uniform the more variables there are.

    Over hundreds of variables, flat draws differ so much that a few states take every row in the
    first step and the others never recover.
    """
    draws = rng.standard_exponential((n_init, *shape.table))
    if len(shape.n_levels) > _MAX_FLAT_VARIABLES:
        draws[:, 1:] **= _MAX_FLAT_VARIABLES / len(shape.n_levels)
    draws[:, 0] /= draws[:, 0].sum(axis=1, keepdims=True)
    totals = np.add.reduceat(draws, shape.first_row, axis=1)
    draws[:, 1:] /= totals.repeat(shape.n_levels, axis=1)
    return draws


def largest_first(
    parameters: Floats, logits: Floats | None, latent_shape: tuple[int, ...]
) -> tuple[Floats, Floats | None]:
    """One start, with each latent's states renumbered by falling share."""
    orders = [np.argsort(-share, kind="stable") for share in marginals(parameters[0], latent_shape)]
    states = np.arange(parameters.shape[1]).reshape(latent_shape)[np.ix_(*orders)].ravel()
    if logits is not None:
        firsts = np.cumsum(latent_shape) - latent_shape
        logits = logits[:, np.concatenate([a + b for a, b in zip(firsts, orders, strict=True)])]
    return parameters.take(states, axis=1), logits
