"""The distribution that every label model holds: p(x, y) = p(y) Π_i p(x_i|y)."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import entr

from pylod._kernels import infer
from pylod._kernels.shapes import MAX_PARAMETER_ROWS, MAX_STATES, Shape
from pylod._support.checks import check_distributions
from pylod._support.types import Codes, Floats
from pylod.data.columns import MAX_LEVELS
from pylod.data.levels import Levels
from pylod.metrics.encoder import Encoder, self_information

MAX_PARAMETERS = 2**24
_MAX_JOINT_STATES = 2**39  # of X and Y together: about a minute of enumeration


def checked_shape(n_levels: ArrayLike, latent_shape: Sequence[int]) -> Shape:
    """The kernels' description of a model, if a model of that size can be held."""
    counts = np.asarray(n_levels)
    n_states, n_rows = check_latent_size(latent_shape), 1 + int(counts.sum())
    if counts.max() > MAX_LEVELS:
        raise ValueError(f"a column has {counts.max():,} levels, and the limit is {MAX_LEVELS:,}")
    if n_rows > MAX_PARAMETER_ROWS:
        raise ValueError(
            f"the columns have {n_rows - 1:,} levels in all, "
            f"and the limit is {MAX_PARAMETER_ROWS - 1:,}"
        )
    if n_rows * n_states > MAX_PARAMETERS:
        raise ValueError(
            f"{n_states:,} latent states by {n_rows - 1:,} levels need {n_rows * n_states:,} "
            f"probabilities, and the limit is {MAX_PARAMETERS:,}"
        )
    return Shape(counts, latent_shape)


def check_latent_size(latent_shape: Sequence[int]) -> int:
    n_states = math.prod(latent_shape)
    if n_states > MAX_STATES:
        raise ValueError(
            f"the latent layer has {n_states:,} joint states, and the limit is {MAX_STATES:,}"
        )
    return n_states


def parameter_table(prior: ArrayLike, emissions: Sequence[ArrayLike]) -> tuple[Floats, list[int]]:
    """A user's parameters as one checked table (see `Mixture`), and their level counts."""
    states = check_distributions("prior", np.ravel(prior), 1)
    tables = [check_distributions(f"emissions[{i}]", t, 2) for i, t in enumerate(emissions)]
    if not tables:
        raise ValueError("emissions is empty: it needs one table per observed variable")
    for i, table in enumerate(tables):
        if len(table) != len(states):
            raise ValueError(
                f"emissions[{i}] has {len(table)} rows, but the prior has {len(states)} states: "
                "each table needs the shape (joint latent states, levels)"
            )
    joined = np.vstack([states, *(table.T for table in tables)])
    return np.ascontiguousarray(joined), [table.shape[1] for table in tables]


def marginals(tables: Floats, latent_shape: tuple[int, ...]) -> list[Floats]:
    """Each latent's marginal, from distributions over joint states along the last axis."""
    return [
        tables.reshape(*tables.shape[:-1], math.prod(latent_shape[:j]), size, -1).sum(axis=(-3, -1))
        for j, size in enumerate(latent_shape)
    ]


def product(factors: Sequence[Floats]) -> Floats:
    """The distributions over joint states that have these independent marginals."""
    joint = factors[0]
    for factor in factors[1:]:
        joint = (joint[..., :, None] * factor[..., None, :]).reshape(*joint.shape[:-1], -1)
    return joint


class Mixture(Encoder):
    """`parameters` has a column per joint latent state.

    Row 0 is the prior; then come the rows p(x_i = k|y), variable by variable.
    """

    def __init__(
        self,
        levels: Levels,
        shape: Shape,
        parameters: Floats,
        handle_unknown: str = "error",
        n_threads: int | None = None,
    ) -> None:
        super().__init__(levels, handle_unknown)
        self.shape = shape
        self.parameters = parameters
        self.n_threads = n_threads
        self.max_observed_states = _MAX_JOINT_STATES // max(parameters.shape[1], 8)

    @property
    def latent_shape(self) -> tuple[int, ...]:
        return tuple(self.shape.latent_sizes.tolist())

    def prior(self) -> Floats:
        return self.parameters[0]

    def emissions(self) -> list[Floats]:
        """p(x_i|y), each of shape (joint states, levels)."""
        return [rows.T for rows in np.split(self.parameters, self.shape.first_row)[1:]]

    def infer(self, codes: Codes, keep: bool = True) -> tuple[Floats, Floats]:
        """log p(x) and, if it is to be kept, p(y|x)."""
        return infer.posterior(
            self.shape, self.parameters, codes, keep=keep, n_threads=self.n_threads
        )

    def infer_in_blocks(self, codes: Codes) -> Iterator[tuple[Floats, Floats]]:
        return (self.infer(codes[block]) for block in self._blocks(len(codes)))

    def posterior(self, codes: Codes) -> Floats:
        return self.infer(codes)[1]

    def log_likelihood(self, codes: Codes) -> Floats:
        return self.infer(codes, keep=False)[0]

    def components(self) -> Floats:
        return self.parameters

    def log_normaliser(self) -> float:
        return self.log_normaliser_of(self_information(self.prior()))

    def log_normaliser_of(self, values: Floats) -> float:
        self.check_enumerable()
        # A state that never occurs must not set the scale of the sum.
        values = np.where(self.prior() > 0, values, values.max())
        return infer.log_normaliser(self.shape, self.parameters, values, n_threads=self.n_threads)

    def model_information(self) -> float:
        """H(X) - H(X|Y), of which only the first needs enumeration."""
        self.check_enumerable()
        entropy = infer.observed_entropy(self.shape, self.parameters, n_threads=self.n_threads)
        return entropy - float((entr(self.parameters[1:]) * self.prior()).sum())

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Codes, NDArray[np.int64]]:
        """Rows of codes, and the joint latent states that they were drawn from."""
        states = rng.choice(len(self.prior()), n, p=self.prior())
        codes = np.empty((n, len(self.levels)), np.int16)
        for i, emission in enumerate(self.emissions()):
            # State y's cumulative table is laid on [y, y + 1], so one search serves all rows.
            edges = emission.cumsum(axis=1)
            edges = edges / edges[:, -1:] + np.arange(len(edges))[:, None]
            drawn = np.minimum(states + rng.random(n), np.nextafter(states + 1.0, 0))
            codes[:, i] = edges.ravel().searchsorted(drawn, "right") - states * edges.shape[1]
        return codes, states
