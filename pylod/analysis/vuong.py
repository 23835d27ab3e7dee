"""The Vuong–Lo–Mendell–Rubin test of one model against a larger one."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag
from scipy.optimize import minimize_scalar

from pylod._support.blas import single_blas_thread
from pylod._support.types import Floats, Seed
from pylod._support.warnings import IdentifiabilityWarning, warn
from pylod.analysis.errors import Undetermined
from pylod.analysis.few_clusters import why_too_few
from pylod.analysis.fitting import as_models, fit_or_recipe, fixed_seed, shared_cases
from pylod.analysis.influence import Influence, require_likelihood
from pylod.analysis.likelihood_ratio import firm_p_value, fits_worse, nested_fits
from pylod.analysis.linked_rows import require_independent_rows
from pylod.data.columns import as_table
from pylod.data.design import respondents_of
from pylod.data.questions import AsGiven
from pylod.data.respondents import Respondents
from pylod.labels.base import LabelModel


@dataclass(frozen=True, eq=False, repr=False)
class VuongTest:
    """The result of `vuong_lrt`.

    Attributes
    ----------
    statistic : float
        Twice the total log-likelihood that the alternative gains over the null model.
    p_value : float
    mean, std : float
        The mean and the standard deviation of the statistic, if the alternative is no better.
    """

    statistic: float
    p_value: float
    mean: float
    std: float

    def __repr__(self) -> str:
        return (
            f"Vuong-Lo-Mendell-Rubin test: statistic {self.statistic:,.2f}, p = {self.p_value:.3g}"
        )


def vuong_lrt(
    null: int | LabelModel,
    alternative: int | LabelModel,
    X: Any,
    sample_weight: ArrayLike | None = None,
    *,
    as_given: AsGiven = False,
    random_state: Seed = None,
) -> VuongTest:
    """The Vuong–Lo–Mendell–Rubin test: whether a larger model gains more than it would by chance.

    It takes the arguments of `bootstrap_lrt`, but needs no simulation and accepts a
    `SurveyDesign`. As in Mplus, it uses each model's sandwich variance. Latent GOLD uses the
    inverse Hessian, which can give a much smaller p-value. The test rejects a true null model too
    often, so prefer `bootstrap_lrt` where there is no design: docs/simulations.md has the figures.
    """
    models = as_models([null, alternative], fixed_seed(random_state), as_given)
    entries = [fit_or_recipe(model) for model in models]
    for entry in entries:
        require_independent_rows(entry, "vuong_lrt", "use bootstrap_lrt or by_step_tests")
    respondents = respondents_of(sample_weight, len(as_table(X)))
    schema, cases = shared_cases(entries, X, respondents, as_given)
    small, large, statistic = nested_fits(entries, schema, cases)
    for fit in small, large:
        require_likelihood(fit, "the test")
    if fits_worse(small, large, cases, statistic):
        return VuongTest(statistic, np.nan, np.nan, np.nan)
    assert cases.respondents is not None
    try:
        if reason := why_too_few(cases.respondents, cases.respondents.weights > 0, "the sample"):
            raise Undetermined(reason)
        with single_blas_thread():
            weights = _chi2_weights(Influence(small, cases), Influence(large, cases))
    except Undetermined as error:
        warn(f"there is no p-value: {error}", IdentifiabilityWarning)
        return VuongTest(statistic, np.nan, np.nan, np.nan)
    mean, std = float(weights.sum()), float(np.sqrt(2 * (weights**2).sum()))
    p_value = firm_p_value(partial(weighted_chi2_tail, weights), statistic, small, large, cases)
    return VuongTest(statistic, p_value, mean, std)


def _chi2_weights(small: Influence, large: Influence) -> Floats:
    """The eigenvalues of B diag(V₁, -V₀), where B is the covariance of both models' scores.

    V stands for the inverse information, so it takes the weighted rows to be independent. Strata
    and clusters act through B alone, or their effect would count twice.
    """
    respondents = large.respondents
    both = respondents.covariance(
        lambda rows: np.hstack([large.scores(rows), small.scores(rows)]), large.width + small.width
    )
    squared = respondents.weights ** (2 if respondents.has_design else 1)
    independent = Respondents(respondents.rows, squared)
    of_large, of_small = (
        fit.inverse @ independent.covariance(fit.scores, fit.width) @ fit.inverse
        for fit in (large, small)
    )
    sandwiches = block_diag(of_large, -of_small)
    values, vectors = np.linalg.eigh(both)
    root = vectors * np.sqrt(values.clip(0))
    return np.asarray(np.linalg.eigvalsh(root.T @ sandwiches @ root), np.float64)


def weighted_chi2_tail(weights: Floats, x: float) -> float:
    """P(Σ weights × χ²₁ > x), for weights of either sign.

    It is the integral of M(s) exp(-s x) / (2πi s) upwards through the saddle point, where M
    generates the moments. The path leans to the right, where the integrand soon dies away.
    """
    if x < 0:
        return 1 - weighted_chi2_tail(-weights, -x)
    if weights.max() <= 0:
        return 0.0
    weights, x = weights / weights.max(), x / weights.max()

    def log_integrand(s: Any) -> Any:
        return -np.log(1 - 2 * weights * s).sum() / 2 - s * x - np.log(s)

    search = {"bounds": (0, 0.5), "options": {"xatol": 1e-13}}
    saddle = minimize_scalar(log_integrand, method="bounded", **search).x  # type: ignore[call-overload]
    width = (2 * ((weights / (1 - 2 * weights * saddle)) ** 2).sum() + saddle**-2) ** -0.5
    spacing = 0.05  # of log |s - saddle|, in which the trapezoid rule is exact to rounding
    offsets = width * np.exp(np.arange(-30, 60, spacing) + 0.4j * np.pi)
    area = (np.exp([log_integrand(saddle + offset) for offset in offsets]) * offsets).imag.sum()
    return float(np.clip(area * spacing / np.pi, 0, 1))
