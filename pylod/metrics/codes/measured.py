"""A code function and its prior, as the measures see them."""

import copy
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import entr

from pylod._support.types import Codes, Floats
from pylod._support.warnings import warn
from pylod.data.cases import Cases, collapse, sampled_rows
from pylod.data.columns import Table
from pylod.metrics.codes.function import CodeFunction
from pylod.metrics.codes.given import GivenPrior
from pylod.metrics.codes.tree import TreePrior
from pylod.metrics.encoder import Encoder, LatentCodes
from pylod.metrics.rows import NumberedRows, flat

_FLATTERY = 0.1  # nats
_ROWS_TO_RECOGNISE = 256


@dataclass(frozen=True, eq=False)
class Coding:
    """A code function and its prior. `signature` identifies the rows that the prior saw."""

    function: CodeFunction
    prior: TreePrior | GivenPrior
    signature: tuple[int, int]


def signature_of(rows: Table) -> tuple[int, int]:
    """A fingerprint of a table: its length, and a checksum of a few of its rows."""
    some = np.asarray(rows[:: max(len(rows) // _ROWS_TO_RECOGNISE, 1)])
    return len(rows), zlib.crc32(
        repr(some.tolist()).encode() if some.dtype == object else some.tobytes()
    )


class _Reading(NamedTuple):
    """What one pass of `codes` through the function gave."""

    codes: Codes
    surprise: Floats
    entropy: Floats | float  # of each row's posterior
    hard: LatentCodes | None


class PositionEncoder(Encoder):
    """The `Encoder` of a `Coding`. It keeps its latest pass through the user's costly function."""

    lists_states = False
    has_factors = True
    takes_any_rows = True

    def __init__(self, coding: Coding) -> None:
        self.coding, self.function, self.inputs = coding, coding.function, coding.function.inputs
        super().__init__(self.inputs.levels or NumberedRows.levels)
        self._latest: _Reading | None = None

    @property
    def latent_shape(self) -> tuple[int, ...]:
        return (self.function.n_codes,) * self.function.n_positions

    def prior(self) -> Floats:
        raise ValueError("the joint states of a code of many positions are never listed")

    def posterior(self, codes: Codes) -> Floats:
        return self.prior()

    def table(self, X: Any) -> Table:
        return self.inputs.rows(X)

    def encode(self, X: Any) -> Codes:
        if self.numbered:  # Only the function knows what a gap means, so every row is complete.
            return self.numbered.hold(self.table(X))
        return self.inputs.encode(self.table(X))

    def cases(self, X: Any, sample_weight: ArrayLike | None) -> Cases:
        table, optimism = self.table(X), self.coding.prior.optimism
        if not self.numbered:
            rows, weights = sampled_rows(flat(table), sample_weight)
            return collapse(self.inputs.encode(rows), weights)
        if optimism > _FLATTERY and signature_of(table) == self.coding.signature:
            warn(
                f"the prior was fitted to these very rows, which makes their codes about "
                f"{optimism:.2g} nats less surprising than new ones. Measure on held-out rows"
            )
        return super().cases(table, sample_weight)

    def count_observed_states(self) -> int:
        return self.inputs.observed_levels().n_states

    def surprise(self, codes: Codes) -> Floats:
        return self._read(codes).surprise

    def information(self, codes: Codes) -> Floats:
        reading = self._read(codes)
        return reading.surprise - reading.entropy

    def surprise_range(self) -> tuple[float, float]:
        return self.coding.prior.surprise_range()

    @property
    def samples_surprise(self) -> bool:
        return not self.function.is_hard and isinstance(self.coding.prior, GivenPrior)

    def sample_surprise(self, codes: Codes, n_samples: int, rng: np.random.Generator) -> Floats:
        prior, batches = self.coding.prior, self.factors(codes, rng)
        assert isinstance(prior, GivenPrior)
        return np.vstack([prior.sample_surprise(batch, n_samples, rng) for batch in batches])

    def hard_codes(self, codes: Codes) -> LatentCodes | None:
        return self._read(codes).hard if self.function.is_hard else None

    def factors(self, codes: Codes, rng: np.random.Generator) -> Iterator[Floats]:
        return self.function.batches(*self._rows(codes))

    def resmoothed(self, factor: float) -> Self | None:
        prior = self.coding.prior
        if not isinstance(prior, TreePrior) or prior.smoothing is None:
            return None
        other = copy.copy(self)
        other.coding, other._latest = replace(self.coding, prior=prior.resmoothed(factor)), None
        return other

    def _rows(self, codes: Codes) -> tuple[Table, NDArray[np.intp] | None, str]:
        """A table, the rows of it that the codes stand for, and its name in messages."""
        if self.numbered:
            return self.numbered.table, self.numbered.numbers(codes), self.numbered.source
        return self.inputs.decode(codes), None, "a batch of states of X"

    def _read(self, codes: Codes) -> _Reading:
        if self._latest and self._latest.codes is codes:
            return self._latest
        prior = self.coding.prior
        if self.function.is_hard:
            hard = self.function.hard_codes(*self._rows(codes))
            self._latest = _Reading(codes, -prior.log_probability(hard), 0.0, hard)
        elif isinstance(prior, TreePrior):
            batches = self.function.batches(*self._rows(codes))
            surprise, entropy = np.hstack(
                [(prior.surprise(b), entr(b).sum((1, 2))) for b in batches]
            )
            self._latest = _Reading(codes, surprise, entropy, None)
        else:
            raise ValueError(
                "soft codes have an exact f(x) only under an independent or tree-shaped prior: "
                "use surprise_kept, lod_gain and estimate_mutual_information"
            )
        return self._latest
