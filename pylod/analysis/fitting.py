"""Fitting several models, or one model many times, to data that were encoded once."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from pylod._support.checks import as_generator, check_count
from pylod._support.jobs import threads_per_task
from pylod._support.types import Floats, Seed
from pylod.data.cases import Cases
from pylod.data.levels import Levels
from pylod.labels.base import LabelModel
from pylod.labels.measures import check_label_model
from pylod.labels.models import SLModel
from pylod.mixture.distribution import Mixture

Candidate: TypeAlias = int | LabelModel  # a number stands for SLModel(number)


def fitted_cases(
    model: LabelModel, X: Any, sample_weight: ArrayLike | None
) -> tuple[Mixture, Cases]:
    """A fitted model's distribution, and X in its codes."""
    mixture = check_label_model(model)._generative()
    return mixture, mixture.cases(X, sample_weight)


def is_fitted(model: LabelModel) -> bool:
    return model.__sklearn_is_fitted__()


def fixed_seed(random_state: Seed) -> int:
    """A whole number stays as it is, so that a user can repeat any one fit with it."""
    rng = as_generator(random_state)
    return int(random_state if isinstance(random_state, int | np.integer) else rng.integers(2**63))


def as_models(candidates: Iterable[Candidate], seed: int) -> list[LabelModel]:
    """Fitted models as they are, and checked, seeded copies of the others."""
    models = []
    for candidate in candidates:
        is_size = isinstance(candidate, int | np.integer)
        model = check_label_model(
            SLModel(check_count("a number of classes", candidate)) if is_size else candidate
        )
        if not is_fitted(model):
            model = clone(model)
            model._check_settings()
            own = model.random_state
            model.random_state = seed if own is None else fixed_seed(own)
        models.append(model)
    return models


def shared_cases(
    models: list[LabelModel], X: Any, sample_weight: ArrayLike | None
) -> tuple[Levels, Cases]:
    """X encoded once. Likelihoods can be compared only if all the models agree on its levels."""

    def encode(model: LabelModel) -> tuple[Levels, Cases]:
        if is_fitted(model):
            return model._levels, model._cases(X, sample_weight)
        return model._learn_cases(X, sample_weight)

    def describe(levels: Levels) -> object:
        return levels.names, [labels.tolist() for labels in levels.categories]

    with_levels = [m for m in models if is_fitted(m) or not _takes_any_levels(m)] or models[:1]
    levels, cases = encode(with_levels[0])
    for model in with_levels[1:]:
        if describe(model._levels if is_fitted(model) else encode(model)[0]) != describe(levels):
            raise ValueError(
                "the models differ in their columns or levels, so their likelihoods cannot be "
                "compared: give them the same categories"
            )
    return levels, cases


def fit_copy(model: LabelModel, levels: Levels, cases: Cases, **settings: Any) -> LabelModel:
    """A copy with these settings changed, fitted without warnings or progress bars."""
    copy = type(model)(**model.get_params() | {"verbose": False} | settings)
    return copy._fit_encoded(levels, cases, cases.total, quiet=True)


def start_at(mixture: Mixture, nudge: float = 0.0) -> tuple[Floats, list[Floats]]:
    """A value for `init`. `nudge` mixes in uniform tables, since no fit can leave an exact zero."""

    def nudged(table: Floats) -> Floats:
        return (1 - nudge) * table + nudge / table.shape[-1]

    return nudged(mixture.prior()), [nudged(table) for table in mixture.emissions()]


def task_threads(model: LabelModel, n_jobs: int | None) -> int:
    return threads_per_task(model.n_threads, n_jobs)


def count_cases(cases: Cases, purpose: str, fewest: int, most: int) -> int:
    """The total weight as a number of cases, for methods that draw or deal whole cases."""
    n_cases = round(cases.total)
    if not fewest <= n_cases <= most:
        raise ValueError(
            f"{purpose} needs from {fewest:,} to {most:,} cases, and X has {cases.total:,.6g}. "
            "Weights count as frequencies: scale them to sum to the size of the sample"
        )
    return n_cases


def _takes_any_levels(model: LabelModel) -> bool:
    return isinstance(model.categories, str) and model.categories == "auto"
