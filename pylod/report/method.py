"""What was done, in the words of a paper's section on data and method."""

from collections import Counter
from collections.abc import Hashable, Iterable
from inspect import signature
from numbers import Integral
from typing import Any

import numpy as np

import pylod
from pylod._support.labels import counted, listed
from pylod.analysis.linked_rows import narrowed_cases, settings_over_time, unit_of
from pylod.analysis.statistics import count_of, n_starts_at_best
from pylod.analysis.stepwise.predictors import has_own_predictors
from pylod.data.cases import Cases
from pylod.mixture.fit import Fit
from pylod.mixture.relabelling import order_in
from pylod.mixture.smoothing import follows_frequencies

_ERRORS = {
    "observed": "the observed information",
    "opg": "the outer product of the scores",
    "sandwich": "the sandwich estimator",
    "bootstrap": "the bootstrap",
}


def method_of(
    fit: Fit, cases: Cases, total: float, n_weightless: int, errors: str | None
) -> dict[str, str]:
    """What was done, by topic.

    `total` counts the cases that were left out too, but not the rows of weight 0. `errors` is the
    method of the standard errors, if there are any.
    """
    seed = fit.recipe.random_state
    rows = {
        "Cases": _cases(fit, cases, total, n_weightless),
        "Steps": _steps(fit, cases),
        "Items": _items(fit),
        "Covariates": _titles(fit, fit.schema.covariates.names) if fit.schema.covariates else "",
        "Missing answers": _gaps(narrowed_cases(cases, fit.schema)),
        "Missing codes": _missing_codes(fit),
        "Weights and design": _design(cases),
        "Estimation": _estimation(fit),
        "Starts": _starts(fit),
        "Seed": str(seed) if isinstance(seed, Integral) else "not fixed, so a new fit may differ",
        "Standard errors": _errors(fit, cases, errors),
        "Software": f"pylod {pylod.__version__}",
        "Command": _command(fit),
        "After the fit": _relabelling(fit),
    }
    return {topic: text for topic, text in rows.items() if text}


def _titles(fit: Fit, names: Iterable[Hashable]) -> str:
    return listed(list(map(fit.schema.notes.title, names)), 100)


def _cases(fit: Fit, cases: Cases, total: float, n_weightless: int) -> str:
    n_used = float(cases.weights.sum())
    text = f"{counted(n_used, unit_of(cases))} used"
    n_left_out = round(total - n_used, 6)
    cause = "no answer, or without a covariate" if fit.schema.covariates else "no answer"
    if n_left_out > 0:
        text += f"; {n_left_out:,.10g} left out, with {cause}"
    if n_weightless > 0:
        text += f"; {counted(n_weightless, 'row')} of weight 0"
    return text


def _steps(fit: Fit, cases: Cases) -> str:
    if not (timeline := fit.schema.timeline):
        return ""
    own = settings_over_time(fit, cases)
    parts = [
        f"{cases.steps.total:,.0f}, and at most {timeline.n_steps:,} in a sequence",
        f"transitions {own['transitions']}, measurement {own['measurement']}",
        f"the criteria count {own['counted']}",
    ]
    if timeline.first_covariates:
        parts.append(f"the first state depends on {_titles(fit, timeline.first_covariates)}")
    if timeline.move_covariates:
        names = _titles(fit, timeline.move_covariates)
        parts.append(f"a move depends on {names} at the step where it arrives")
    return "; ".join(parts)


def _items(fit: Fit) -> str:
    kinds = Counter(kind for kind in fit.structure.kinds if kind != "covariate")
    timeline, noun = fit.schema.timeline, fit.recipe.noun
    n_copies = timeline.n_steps if timeline and timeline.items_by_step else 1
    text = ", ".join(f"{n // n_copies:,} {kind}" for kind, n in kinds.items())
    if "continuous" in kinds:
        has_matrices = any(group.is_real for group in fit.structure.groups)
        what = "variances and covariances" if has_matrices else "variances"
        text += f"; {what} {fit.structure.options['variances']} across {noun.many}"
    if groups := [" + ".join(map(str, group)) for group in fit.structure.dependent or []]:
        text += f"; dependent within a {noun.one}: {', '.join(groups)}"
    return text


def _gaps(cases: Cases) -> str:
    n_incomplete = count_of(cases, ~cases.is_complete)
    text = f"in {counted(n_incomplete, unit_of(cases))}, kept and taken to be missing at random"
    return text if n_incomplete else "none"


def _missing_codes(fit: Fit) -> str:
    """The codes that were read as gaps, if the rows came from a file."""
    columns: dict[str, list[str]] = {}
    for entry in fit.schema.notes.reading.get("columns", []):
        if "missing" in entry:
            columns.setdefault(entry["missing"], []).append(entry["name"])
    return "; ".join(f"{codes} in {listed(names, 12)}" for codes, names in columns.items())


def _design(cases: Cases) -> str:
    if not (design := cases.design):
        return f"the {unit_of(cases)}s are taken to be independent, and any weights to be counts"
    assert design.strata is not None
    weights = (
        "sampling weights, scaled to sum to the cases"
        if np.ptp(design.weights)
        else "equal weights"
    )
    strata = counted(len(np.unique(design.strata)), "stratum", "strata")
    return f"{weights}; {counted(len(design.strata), 'sampling unit')} in {strata}"


def _estimation(fit: Fit) -> str:
    recipe = fit.recipe
    if fit.starts is None:
        return "none: the parameters were given"
    if fit.is_streamed:
        return "online, a batch at a time"
    text = f"{recipe.method} wake-sleep" if recipe.product_posterior else "maximum likelihood by EM"
    if recipe.smoothing:
        text += f", smoothed by {recipe.smoothing:g}"
    if follows_frequencies(recipe, fit.structure):
        text += " towards the answers' frequencies"
    if recipe.lod_weight:
        text += f", with a weight of {recipe.lod_weight:g} on LOD"
    return f"{text}; tolerance {recipe.tol:g}, at most {counted(recipe.max_iter, 'step')}"


def _starts(fit: Fit) -> str:
    if fit.starts is None or fit.is_streamed:
        return ""
    text = f"{fit.n_starts:,}, of which {n_starts_at_best(fit):,} reached the best fit"
    if search := fit.starts.search:
        ending = "confirmed it" if search.is_confirmed else "ended before it was confirmed"
        ending = "was kept brief" if search.is_brief else ending
        restarts = counted(search.n_moves, "restart")
        text += f"; a further search, of {restarts} from perturbed solutions, {ending}"
    return text


def _errors(fit: Fit, cases: Cases, method: str | None) -> str:
    if method is None:
        return "none"
    if design := cases.design:
        source = "a bootstrap of the clusters" if method == "bootstrap" else "linearisation"
        return f"from {source}, with {design.degrees_of_freedom:,} degrees of freedom"
    text = f"from {_ERRORS[method]}"
    if has_own_predictors(fit) and method != "sandwich":
        text += f"; for the covariates, from {_ERRORS['sandwich']}"
    return text


def _command(fit: Fit) -> str:
    """The call that repeats the fit. Threads and progress bars change no result."""
    recipe, shape = fit.recipe, fit.structure.latent_shape
    model = getattr(pylod, recipe.estimator)
    values: dict[str, Any] = vars(recipe) | dict(recipe.options)
    values |= {"n_threads": None, "verbose": False}
    values["n_latents"], values["n_states"] = len(shape), shape if len(set(shape)) > 1 else shape[0]
    for name in {"covariates", "transition_covariates"} & values.keys():
        values[name] = values[name] and list(values[name])
    if values.get("allowed") is not None:
        values["allowed"] = np.asarray(values["allowed"]).tolist()
    settings = (
        f"{name}={values[name]!r}"
        for name, parameter in sorted(signature(model).parameters.items())
        if repr(values[name]) != repr(parameter.default)
    )
    return f"{model.__name__}({', '.join(settings)})"


def _relabelling(fit: Fit) -> str:
    order = None if fit.is_streamed else order_in(fit)  # a stream's classes change rank unasked
    given = {"names": fit.names and list(fit.names), "order": order}
    settings = ", ".join(f"{name}={value!r}" for name, value in given.items() if value)
    return settings and f"relabel({settings})"
