"""Measures that are particular to the label models."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import entr

from pylod._support.checks import check_choice, check_non_negative
from pylod._support.types import Floats
from pylod.data.cases import Cases
from pylod.labels.base import LabelModel
from pylod.metrics.exact import SUPPORTS, complete_cases, lod_of_cases
from pylod.mixture.distribution import Mixture, marginals


class ConstraintGaps(NamedTuple):
    """How far a model is from each independence of the paper's Table 3: KL divergences in nats."""

    emissions: float
    """p(X|Y) from Π_i p(X_i|Y). Zero: every label model is built that way."""
    posterior: float
    """p(Y|x) from Π_j p(Y_j|x), averaged over the data. CI and ICI keep it small."""
    prior: float
    """p(Y) from Π_j p(Y_j). Zero for IL and ICI."""


def constraint_gaps(
    model: LabelModel, X: Any, sample_weight: ArrayLike | None = None
) -> ConstraintGaps:
    """How far a fitted label model is from each constraint that defines SL, IL, CI and ICI."""
    mixture = check_label_model(model)._generative()
    return gaps_of_cases(mixture, mixture.cases(X, sample_weight))


def gaps_of_cases(mixture: Mixture, cases: Cases) -> ConstraintGaps:
    per_row = [
        _total_correlation(posterior, mixture.latent_shape)
        for _, posterior in mixture.infer_in_blocks(cases.codes)
    ]
    prior = float(_total_correlation(mixture.prior(), mixture.latent_shape))
    return ConstraintGaps(0.0, cases.mean(np.concatenate(per_row)), prior)


def lod_by_start(
    model: LabelModel,
    X: Any,
    sample_weight: ArrayLike | None = None,
    *,
    within: float = 1e-4,
    support: str = "full",
) -> pd.DataFrame:
    """The rows of `model.starts_` that fit as well as the best, with a column of their LODs.

    Likelihood does not fix LOD, so this spread says how much one fit's LOD means.
    `within` is how far below the best a start's mean objective may lie, in nats.
    The other arguments are as for `lod`.
    """
    check_choice("support", support, SUPPORTS)
    check_non_negative("within", within)
    cases = complete_cases(check_label_model(model)._generative(), X, sample_weight)
    starts = model.starts_
    starts = starts[starts.objective.max() - starts.objective <= within]
    encoders = (model.with_start(start)._generative() for start in starts.index)
    return starts.assign(lod=[lod_of_cases(encoder, cases, support) for encoder in encoders])


def check_label_model(model: object) -> LabelModel:
    if not isinstance(model, LabelModel):
        raise TypeError(f"expected an SL, IL, CI or ICI model, got {type(model).__name__}")
    return model


def _total_correlation(tables: Floats, latent_shape: tuple[int, ...]) -> Floats:
    """Σ_j H(Y_j) - H(Y), the divergence from the product of the marginals."""
    separate = sum(entr(marginal).sum(axis=-1) for marginal in marginals(tables, latent_shape))
    return np.maximum(separate - entr(tables).sum(axis=-1), 0)
