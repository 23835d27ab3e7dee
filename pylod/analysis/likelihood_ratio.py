"""The bootstrap likelihood-ratio test of one model against a larger one."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from pylod._support.checks import check_count, warn
from pylod._support.jobs import map_tasks, task_seeds
from pylod._support.types import MISSING, Floats, Seed
from pylod.analysis.fitting import (
    as_models,
    count_cases,
    fit_copy,
    fixed_seed,
    is_fitted,
    shared_cases,
    task_threads,
)
from pylod.data.cases import Cases, collapse
from pylod.labels.base import LabelModel
from pylod.mixture.distribution import Mixture

MAX_SIMULATED_ANSWERS = 2**29  # cases × items, in each replicate
_MAX_REPLICATES = 10**6


@dataclass(frozen=True, eq=False)
class LikelihoodRatioTest:
    """The result of `bootstrap_lrt`.

    Attributes
    ----------
    statistic : float
        Twice the total log-likelihood that the alternative gains over the null model.
    p_value : float
        (1 + replicates that reach the statistic) / (1 + replicates).
    replicates : array
        The statistic in each simulated data set.
    """

    statistic: float
    p_value: float
    replicates: Floats = field(repr=False)


def bootstrap_lrt(
    null: int | LabelModel,
    alternative: int | LabelModel,
    X: Any,
    sample_weight: ArrayLike | None = None,
    *,
    n_replicates: int = 200,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> LikelihoodRatioTest:
    """Test whether a larger model gains more likelihood than it would by chance.

    Each replicate is drawn from the fitted null model, with as many cases as X and the same
    gaps. Both models are then fitted to it with their own settings, from random starts.

    Parameters
    ----------
    null, alternative : int, or SL, IL, CI or ICI model
        The smaller and the larger model, given as for `compare_models`.
    n_replicates : int
        The smallest possible p-value is 1 / (n_replicates + 1).

    The other parameters are those of `compare_models`.
    """
    check_count("n_replicates", n_replicates, 1, _MAX_REPLICATES)
    seed = fixed_seed(random_state)
    models = as_models([null, alternative], seed)
    n_threads = task_threads(models[1], n_jobs)
    levels, cases = shared_cases(models, X, sample_weight)
    gaps = gap_patterns(cases)
    small, large = (m if is_fitted(m) else fit_copy(m, levels, cases) for m in models)
    if small.n_parameters_ >= large.n_parameters_:
        raise ValueError(
            f"the null model must be the smaller one, but it has {small.n_parameters_:,} "
            f"parameters and the alternative has {large.n_parameters_:,}"
        )
    statistic = _statistic(small, large, cases)
    if not np.isfinite(statistic):
        raise ValueError("a model rules out some rows of X: the test needs models fitted to X")
    replicate = partial(_replicate, small, large, gaps, n_threads)
    seeds = task_seeds(seed, n_replicates)
    values = np.array(map_tasks(replicate, seeds, n_jobs=n_jobs, verbose=verbose, unit="replicate"))
    # Fits that reach the same likelihood differ by their tolerance, and count as ties.
    slack = 2 * cases.total * max(10 * small.tol, 10 * large.tol, 1e-7)
    if n_negative := int((np.append(values, statistic) < -slack).sum()):
        warn(
            f"the larger model fitted worse than the null model in {n_negative:,} of "
            f"{n_replicates + 1:,} data sets: raise n_init, or check that the models are nested",
            ConvergenceWarning,
        )
    p_value = (1 + int((values >= statistic - slack).sum())) / (1 + n_replicates)
    return LikelihoodRatioTest(statistic, p_value, values)


def gap_patterns(cases: Cases) -> Cases:
    """The distinct sets of gaps (0 marks an answer), each with its whole number of cases."""
    most = MAX_SIMULATED_ANSWERS // cases.codes.shape[1]
    n_cases = count_cases(cases, "the bootstrap test on these columns", 2, most)
    gaps = collapse(np.minimum(cases.codes, 0), cases.weights)
    # Rounding the running total keeps the sum, which rounding each weight would not.
    counts = np.diff(np.rint(gaps.shares.cumsum() * n_cases), prepend=0)
    return Cases(gaps.codes, counts).subset(counts > 0)


def simulate(mixture: Mixture, gaps: Cases, rng: np.random.Generator) -> Cases:
    is_gap = (gaps.codes == MISSING).repeat(gaps.weights.astype(np.int64), axis=0)
    codes, _ = mixture.sample(len(is_gap), rng)
    codes[is_gap] = MISSING
    return collapse(codes)


def _replicate(
    null: LabelModel, alternative: LabelModel, gaps: Cases, n_threads: int, seed: int
) -> float:
    mixture, rng = null._generative(), np.random.default_rng(seed)
    data = simulate(mixture, gaps, rng)
    small, large = (
        fit_copy(model, mixture.levels, data, init="random", random_state=rng, n_threads=n_threads)
        for model in (null, alternative)
    )
    return _statistic(small, large, data)


def _statistic(null: LabelModel, alternative: LabelModel, cases: Cases) -> float:
    small, large = (
        cases.mean(model._generative().log_likelihood(cases.codes)) for model in (null, alternative)
    )
    return 2 * cases.total * (large - small)
