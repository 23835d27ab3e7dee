"""A prior over codes that is known only through its log p(y): a function, or a pylod model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn.base import clone

from pylod._support.blocks import blocks
from pylod._support.draws import draw_categories
from pylod._support.types import Floats
from pylod.metrics.dispatch import as_encoder
from pylod.metrics.encoder import LatentCodes
from pylod.metrics.rows import as_numpy

_ROUNDING = 1e-5
_CHECKED_CODES = 4096


@dataclass(frozen=True, eq=False)
class GivenPrior:
    function: Callable[[Any], Any]
    least_surprise: float = 0.0

    optimism = 0.0  # How much a given prior flatters the rows that it was fitted to is unknown.

    def log_probability(self, codes: LatentCodes) -> Floats:
        parts = blocks(codes.shape[1], len(codes))
        return np.concatenate([self._ask(codes[:, some].T) for some in parts])

    def check_total(self, codes: LatentCodes) -> None:
        """Refuse a prior that gives some of these codes a total probability above 1."""
        some = np.unique(codes[:, :_CHECKED_CODES], axis=1)
        if logsumexp(self.log_probability(some)) > 1e-3:
            raise ValueError("the prior's probabilities sum to more than 1: normalise it")

    def sample_surprise(
        self, probabilities: Floats, n_samples: int, rng: np.random.Generator
    ) -> Floats:
        _, n_positions, n_codes = probabilities.shape
        draws = np.empty((len(probabilities), n_samples))
        for some in blocks(len(draws), n_samples * n_positions):
            tables = probabilities[some].reshape(-1, n_codes)
            which = np.arange(len(tables)).reshape(-1, n_positions).repeat(n_samples, axis=0)
            draws[some] = -self._ask(draw_categories(tables, which, rng)).reshape(-1, n_samples)
        return draws

    def surprise_range(self) -> tuple[float, float]:
        return self.least_surprise, math.inf

    def _ask(self, codes: Any) -> Floats:
        logs = as_numpy(self.function(np.array(codes, np.int64, order="C"))).astype(np.float64)
        if logs.shape != (len(codes),):
            raise ValueError(
                f"the prior must give one log p(y) for each of {len(codes)} codes, but gave shape "
                f"{logs.shape}"
            )
        if (is_wrong := ~np.isfinite(logs) | (logs > _ROUNDING)).any():
            row = is_wrong.argmax()
            fault = (
                "It must give unseen codes some mass: fit it with smoothing"
                if logs[row] == -np.inf
                else "The log of a probability is at most 0"
            )
            code = np.array2string(codes[row], threshold=20)
            raise ValueError(f"the prior gives log p(y) = {logs[row]} for y = {code}. {fault}")
        return logs


def is_density_model(prior: Any) -> bool:
    return all(hasattr(prior, name) for name in ("score_samples", "__sklearn_is_fitted__"))


def fitted_copy(model: Any, codes: LatentCodes, weights: Floats, n_codes: int) -> Any:
    """A copy of the model, fitted to the codes with every code as a level, seen or not."""
    copy = clone(model).set_params(categories=[range(n_codes)] * len(codes))
    return copy.fit(codes.T, sample_weight=weights)


def model_prior(model: Any, n_positions: int, n_codes: int) -> GivenPrior:
    encoder = as_encoder(model)
    levels = encoder.levels.categories
    if len(levels) != n_positions or any(set(own) != set(range(n_codes)) for own in levels):
        raise ValueError(
            f"the prior must be a model of {n_positions} columns with the levels 0 to "
            f"{n_codes - 1}, so that unseen codes have some mass. Fit it with those categories and "
            "with smoothing, or pass it unfitted"
        )
    mixture = encoder.components()
    if mixture is None:
        return GivenPrior(model.score_samples)
    # No code is likelier than if every class gave it its own largest probability.
    peaks = mixture[1:].reshape(n_positions, n_codes, -1).max(axis=1)
    log_peak = logsumexp(np.log(peaks).sum(axis=0), b=mixture[0])
    return GivenPrior(model.score_samples, -float(log_peak))
