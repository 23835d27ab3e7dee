"""The one view of a model that measures and stacks have.

Notation: X is observed, Y is latent, p̃ is the data distribution, and everything is in nats.

    f(x) = -Σ_y p(y|x) log p(y)        the latent layer's expected surprise
    q(x) = exp(-f(x)) / C              C sums over every state of X
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logsumexp, rel_entr

from pylod._support.blocks import blocks
from pylod._support.types import Codes, Floats
from pylod.data.cases import Cases, collapse, enumerate_states, sampled_rows
from pylod.data.columns import Table, as_table
from pylod.data.levels import Levels
from pylod.data.reader import Reader
from pylod.data.schema import Schema
from pylod.data.weighting import Weighting
from pylod.metrics.estimate import Estimate, exactly
from pylod.metrics.rows import NumberedRows

Posterior: TypeAlias = Literal["generative", "recognition"]
POSTERIORS = get_args(Posterior)
LatentCodes = NDArray[np.int32]  # The shape is (positions, rows).


class Encoder(ABC):
    """A map from rows of codes to a distribution over latent states.

    `prior` and `posterior` are enough; the rest follows from them. A model with a compiled
    or closed form, or with too many latent states for tables, overrides what it can do better.
    A pylod model hands over its encoder through `_encoder(posterior)`.
    """

    max_observed_states = 2**26  # The enumeration below sums this many states in about a minute.
    weighting: Weighting | None = None
    takes_any_rows = False  # The model reads rows that are no states of X, such as real numbers.
    # If this is set, the codes are the numbers of the rows that it holds.
    numbered: NumberedRows | None = None

    def __init__(self, levels: Levels, handle_unknown: str = "error") -> None:
        self.levels = levels
        self.handle_unknown = handle_unknown

    @property
    @abstractmethod
    def latent_shape(self) -> tuple[int, ...]:
        """The number of states of each latent variable; joint states are numbered in C order."""

    @abstractmethod
    def prior(self) -> Floats:
        """p(y) over the joint states. Raises if they are too many to hold."""

    @abstractmethod
    def posterior(self, codes: Codes) -> Floats:
        """p(y|x), shape (rows, joint states). Raises if they are too many to hold."""

    def fitted_under(self, weighting: Weighting | None) -> Self:
        """Note the weights of the model's training rows, so that a bootstrap cannot forget them."""
        self.weighting = weighting
        return self

    def for_rows(self, source: str = "X") -> Self:
        """The encoder for a measure that needs no sum over X. Call this once for each table."""
        if not self.takes_any_rows:
            return self
        other = copy.copy(self)
        other.numbered = NumberedRows(source)
        return other

    def for_states(self) -> Self:
        """Undo `for_rows`, so that the codes are states of X again."""
        if not self.numbered:
            return self
        other = copy.copy(self)
        other.numbered = None
        return other

    def resmoothed(self, factor: float) -> Self | None:
        """The encoder with `factor` times the pseudo-counts, if pylod smoothed its prior."""
        return None

    def table(self, X: Any) -> Table:
        """The model's columns of X, with every row."""
        return self.levels.select(as_table(X))

    def encode(self, X: Any) -> Codes:
        return self.levels.encode(as_table(X), self.handle_unknown)

    def cases(self, X: Any, sample_weight: ArrayLike | None) -> Cases:
        """The cases of the rows that have a weight and an answer, with any `SurveyDesign`."""
        if self.numbered:
            codes, weights = sampled_rows(self.encode(X), sample_weight)
            return collapse(np.asarray(codes), weights)
        rows: Any = Reader().open(X, sample_weight)
        everyone = collapse(self.encode(rows.table), rows.weights)
        roles = Schema.coded(self.levels).roles
        cases = roles.usable(everyone)
        if cases is not everyone:
            roles.note_left_out(cases.total, everyone.total)
        return cases

    def posterior_mean(self, codes: Codes, values: Floats) -> Floats:
        """Σ_y p(y|x) values[y] for each row."""
        return self.per_row(codes, lambda posterior: posterior @ values)

    def aggregate_posterior(self, cases: Cases) -> Floats:
        """p̃(y) = Σ_x p̃(x) p(y|x)."""
        shares, total = cases.shares, np.zeros(len(self.prior()))
        for block in blocks(len(cases), len(total)):
            total += np.einsum("x,xy->y", shares[block], self.posterior(cases.codes[block]))
        return total

    def surprise(self, codes: Codes) -> Floats:
        """f(x) for each row."""
        return self.posterior_mean(codes, self_information(self.prior()))

    def surprise_range(self) -> tuple[float, float]:
        """Bounds on `surprise` that hold for every state of X."""
        if not self.lists_states:
            return 0.0, math.inf
        prior = self.prior()
        with np.errstate(divide="ignore"):
            return float(-np.log(prior.max())), float(-np.log(prior.min()))

    def hard_codes(self, codes: Codes) -> LatentCodes | None:
        """Each row's one latent state, if the encoder is sure of it and lists no states."""
        return None

    @property
    def has_factors(self) -> bool:
        """Whether p(y|x) is known as a product over the latents, however many they are."""
        return False

    def unit_logits(self, codes: Codes, rng: np.random.Generator) -> Floats:
        """The `factors` of binary latents as log odds, of shape (rows, latents)."""
        raise ValueError(
            "the latent states are too many to list, so this needs posterior='recognition'"
        )

    def factors(self, codes: Codes, rng: np.random.Generator) -> Iterator[Floats]:
        """Each latent's probabilities, in blocks of shape (rows, latents, states of a latent).

        Without `has_factors` they are drawn, and p(y|x) is the mean of their product.
        """
        for some in blocks(len(codes), len(self.levels) + 2 * len(self.latent_shape)):
            logits = self.unit_logits(codes[some], rng)
            yield expit(np.stack([-logits, logits], axis=2))

    @property
    def bounds_surprise(self) -> bool:
        """Whether `sample_surprise` draws an upper bound on f(x), as the prior is out of reach."""
        return False

    @property
    def samples_surprise(self) -> bool:
        """Whether estimates should use `sample_surprise`, as `surprise` is out of reach or slow."""
        return False

    @property
    def lists_states(self) -> bool:
        """Whether estimates may use tables over the joint latent states."""
        return not self.samples_surprise

    def sample_surprise(self, codes: Codes, n_samples: int, rng: np.random.Generator) -> Floats:
        """Independent unbiased draws of f(x) less `estimate_offset`, shape (rows, n_samples)."""
        raise NotImplementedError

    def estimate_offset(self, rng: np.random.Generator) -> Estimate:
        """The constant that `sample_surprise` leaves out of f(x), such as log Z."""
        return exactly(0)

    def components(self) -> Floats | None:
        """The model as a mixture of products to draw x from, or None if it is not one.

        The table is laid out as in common/mixture.h.
        """
        return None

    def information(self, codes: Codes) -> Floats:
        """KL(p(Y|x) ‖ p(Y)) for each row."""
        prior = self.prior()
        return self.per_row(codes, lambda posterior: rel_entr(posterior, prior).sum(axis=1))

    def log_normaliser(self) -> float:
        """log Σ_x exp(-surprise(x)) over the whole observed space."""
        sums = [logsumexp(-self.surprise(codes)) for codes in self.observed_states()]
        return float(logsumexp(sums))

    def log_normaliser_of(self, values: Floats) -> float:
        """log Σ_x exp(-posterior_mean(x, values)): log C for any layer stacked on this one."""
        sums = [logsumexp(-self.posterior_mean(codes, values)) for codes in self.observed_states()]
        return float(logsumexp(sums))

    def log_likelihood(self, codes: Codes) -> Floats:
        """log p(x) for each row, if the encoder comes with a generative model."""
        raise TypeError("this model only encodes: it has no p(x) of its own, so pass the data X")

    def model_information(self) -> float:
        """Σ_x p(x) KL(p(Y|x) ‖ p(Y)) over the whole observed space."""
        total = 0.0
        for codes in self.observed_states():
            total += (np.exp(self.log_likelihood(codes)) * self.information(codes)).sum()
        return float(total)

    def observed_states(self) -> Iterator[Codes]:
        """Every state of X, a block at a time."""
        for block in blocks(self.check_enumerable(), len(self.levels)):
            yield enumerate_states(self.levels.counts, block.start, block.stop)

    def count_observed_states(self) -> int:
        """The size of the observed space. Raises if the encoder does not know that space."""
        return self.levels.n_states

    def check_enumerable(self) -> int:
        """The size of the observed space. Raises if that is too large to sum over."""
        n_states = self.count_observed_states()
        if n_states > self.max_observed_states:
            raise ValueError(
                f"the observed space has about 10^{np.log10(self.levels.counts).sum():.1f} states, "
                f"and the limit for an exact sum over it is {self.max_observed_states:,}. "
                "Use lod_gain or estimate_lod, or surprise_kept, which needs no such sum. For "
                "mutual information pass the data X"
            )
        return n_states

    def per_row(self, codes: Codes, reduce: Callable[[Floats], Floats]) -> Floats:
        """Apply `reduce` to the posteriors of a block of rows at a time, and join the results."""
        parts = blocks(len(codes), len(self.prior()))
        return np.concatenate([reduce(self.posterior(codes[block])) for block in parts])


def self_information(prior: Floats) -> Floats:
    """-log p(y). A state that is ruled out gets 0: no posterior reaches it, and 0 log 0 = 0."""
    return -np.log(prior, out=np.zeros_like(prior), where=prior > 0)
