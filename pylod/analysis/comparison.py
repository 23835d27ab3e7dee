"""One table for choosing among models."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice, product
from typing import Any, Literal, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from pylod._support.checks import check_count
from pylod._support.jobs import map_tasks, threads_per_task
from pylod._support.messages import Message
from pylod._support.types import Floats, Seed
from pylod._support.warnings import recording, remark, warn
from pylod.analysis.diagnostics import find_problems
from pylod.analysis.fitting import (
    Candidate,
    Reading,
    as_models,
    count_cases,
    fit_or_recipe,
    fixed_seed,
    readings,
    recipe_in,
)
from pylod.analysis.linked_rows import in_sequences, is_linked, narrowed_cases, settings_over_time
from pylod.analysis.sizes import fitted_together
from pylod.analysis.statistics import (
    count_of,
    deciding_values,
    fit_statistics,
    lod_statistics,
    why_no_lod,
)
from pylod.analysis.tables import why_no_residuals
from pylod.data.cases import Cases
from pylod.data.questions import AsGiven
from pylod.labels.base import LabelModel, holding
from pylod.mixture.fit import Fit

# Without smoothing, one held-out answer that no class gave in training would make the mean -inf.
_FOLD_SMOOTHING = 0.1
_KNOWN_WITHOUT_A_FIT = "model", "states", "n_classes", "n_parameters", "n_starts", "df"
_MAX_MODELS = 1000
_MAX_FOLDS = 100
_MAX_DEALT_CASES = 5 * 10**8  # NumPy deals fewer than 10^9, and weights may be rounded up


@overload
def compare_models(
    models: Iterable[Candidate],
    X: Any,
    sample_weight: ArrayLike | None = None,
    *,
    return_models: Literal[True],
    **options: Any,
) -> tuple[pd.DataFrame, list[LabelModel]]: ...
@overload
def compare_models(
    models: Iterable[Candidate], X: Any, sample_weight: ArrayLike | None = None, **options: Any
) -> pd.DataFrame: ...
def compare_models(  # type: ignore[misc]
    models: Iterable[int | LabelModel],
    X: Any,
    sample_weight: ArrayLike | None = None,
    *,
    lengths: ArrayLike | None = None,
    cv: int | None = None,
    lod: bool = True,
    thorough: bool | Iterable[int] = False,
    as_given: AsGiven = False,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = False,
    return_models: bool = False,
) -> pd.DataFrame | tuple[pd.DataFrame, list[LabelModel]]:
    """Fit several models to the same data, and return their statistics, a row for each.

    docs/statistics.md defines the columns. The last, `warnings`, flags doubtful fits. The
    table's `attrs["notes"]` lists what was said while the rows were read and the models compared.

    The models with `variances="auto"` all get the kind that has the lowest BIC, which is in
    `attrs["variances"]`. A model without a sound fit has NaN for its statistics.

    Parameters
    ----------
    models : iterable of ints and SL, IL, CI or ICI models, or of hidden Markov models
        A number stands for an `SLModel` with that many classes, so `range(1, 7)` will do.
        A fitted model is taken as it is. Any other is copied, and the copy is fitted.
    X : array or data frame
    sample_weight : array, Frequencies or SurveyDesign, optional
        How often each row occurs, or how the rows were sampled.
    lengths : array, optional
        As for `HiddenMarkovModel.fit`. The table of such models says how each has its
        `transitions` and `measurement`, and whether the criteria have `counted` sequences or steps.
    cv : int, optional
        The number of folds for a column `cv_mean_log_likelihood`. All models get the same folds,
        which keep a sequence whole.
    lod : bool
        Whether to add `lod`, `lod_stderr`, `lod_min` and `lod_max`, from the complete rows.
        LOD is exact where that is quick, and is estimated elsewhere. It needs discrete items:
        with others, pass False to spare the warning.
    thorough : bool or list of int
        With 5,000 distinct rows or more, a size that plainly loses to a smaller one in BIC has only
        a brief search, and is marked as unconfirmed. True gives every size the whole search, and
        a list gives it to those numbers of classes.
    as_given : bool or list of columns
        Take all the data, or these columns, as they are, where they would otherwise raise an
        `AmbiguousDataError`. The models that are fitted here get the setting too.
    random_state : int, Generator, RandomState or None
        Seeds the folds, and every model that has no seed of its own. With a whole number,
        `SLModel(3, random_state=that_number)` gives the row for 3 classes.
    n_jobs : int, optional
        joblib's workers. The result depends neither on their number nor on the back end.
    verbose : bool
        Show a progress bar.
    return_models : bool
        Return the table and a list with the fitted model of each row. A model that has no sound
        fit is returned unfitted.

    Examples
    --------
    >>> import pylod
    >>> table = pylod.datasets.load_stouffer_toby()
    >>> sizes = pylod.compare_models([1, 2], table.X, table.sample_weight, random_state=0)
    >>> sizes.bic.round(1).tolist()
    [1108.8, 1057.3]
    """
    if not isinstance(models, Iterable) or isinstance(models, str):
        raise TypeError(f"models must be a list or a range, like range(1, 7), got {models!r}")
    seed = fixed_seed(random_state)
    models = as_models(islice(models, _MAX_MODELS + 1), seed, as_given)
    if not models:
        raise ValueError("there are no models to compare")
    if len(models) > _MAX_MODELS:
        raise ValueError(f"there are too many models to compare: the limit is {_MAX_MODELS:,}")
    wanted = _checked_sizes(thorough)
    entries = [fit_or_recipe(model) for model in models]
    with recording() as said:
        found = readings(entries, in_sequences(entries, X, lengths), sample_weight, as_given)
    _, schema, cases = found[0]
    of_row = {row: (each.schema, each.cases) for each in found for row in each.rows}
    data = [of_row[row] for row in range(len(entries))]
    for entry, (own, _) in zip(entries, data, strict=True):
        recipe_in(entry).structure(own)  # refuses an oversized model before the others are fitted
    folds = [] if cv is None else _shared_folds(found, cv, np.random.default_rng([seed, 1]))
    fits = fitted_together(entries, data, wanted, n_jobs, verbose)
    if all(fit.collapse for fit in fits):
        fits[0].sound()
    comparison = _Comparison(folds, bool(lod) and not is_linked(fits[0]), seed)
    threads = [threads_per_task(recipe_in(entry).n_threads, n_jobs) for entry in entries]
    tasks = list(zip(fits, [own for _, own in data], threads, strict=True))
    rows = map_tasks(comparison.evaluate, tasks, n_jobs=n_jobs, verbose=verbose, unit="model")
    table = pd.DataFrame(rows)
    table.attrs["n_complete"] = count_of(cases, cases.is_complete)
    kinds = {fit.variances for fit in fits}
    if len(kinds) == 1 and None not in kinds:
        table.attrs["variances"] = kinds.pop()
    with recording() as advice:
        _explain_unsound(fits, table)
        if comparison.with_lod and (reason := why_no_lod(schema, cases)):
            warn(reason)
        _warn_if_largest_wins(table, fits[0])
    remarks = (text for fit in fits for text in fit.schema.notes.remarks)
    table.attrs["notes"] = list(dict.fromkeys([*said, *remarks, *advice]))
    return (table, list(map(_with_fit, models, fits))) if return_models else table


def _checked_sizes(thorough: bool | Iterable[int]) -> bool | frozenset[int]:
    if isinstance(thorough, bool | np.bool_):
        return bool(thorough)
    if not isinstance(thorough, Iterable):
        raise TypeError(f"thorough must be True, False or a list of sizes, got {thorough!r}")
    return frozenset(check_count("each size in thorough", size) for size in thorough)


def _with_fit(model: LabelModel, fit: Fit) -> LabelModel:
    """A copy that holds the fit. If that is unsound, the copy is unfitted, and `fit` raises."""
    return clone(model).set_params(variances=fit.variances) if fit.collapse else holding(model, fit)


def _shared_folds(found: list[Reading], n_folds: int, rng: np.random.Generator) -> list[Floats]:
    """One set of folds for all the readings, which must have the same cases in the same order."""
    first, *others = (narrowed_cases(each.cases, each.schema) for each in found)
    for other, cells in product(others, ["weights", "codes", "values"]):
        if not np.array_equal(getattr(first, cells), getattr(other, cells), equal_nan=True):
            raise ValueError(
                "cv cannot give these models the same folds, since they differ in their steps or "
                "covariates: leave it out, or compare them in separate tables"
            )
    return deal_folds(found[0].cases, n_folds, rng)


def deal_folds(cases: Cases, n_folds: int, rng: np.random.Generator) -> list[Floats]:
    """Each fold's part of every pattern's weight. Cases are dealt out, not patterns."""
    n_folds = check_count("cv", n_folds, 2, _MAX_FOLDS)
    if design := cases.design:
        fold_of_row = design.folds(n_folds, rng)
        return [cases.totals(design.weights * (fold_of_row == i)) for i in range(n_folds)]
    count_cases(cases, f"cross-validation with {n_folds} folds", n_folds, _MAX_DEALT_CASES)
    counts = _whole_cases(cases.weights)
    left, folds = counts.copy(), []
    for n_open in range(min(n_folds, int(counts.sum())), 0, -1):
        dealt = rng.multivariate_hypergeometric(left, int(left.sum()) // n_open)
        left -= dealt
        folds.append(cases.weights * (dealt / counts))
    return folds


def _whole_cases(weights: Floats) -> NDArray[np.int64]:
    """Rounding up would put one respondent of weight 1.01 on both sides of a split."""
    return np.maximum(np.rint(weights), 1).astype(np.int64)


def _explain_unsound(fits: list[Fit], table: pd.DataFrame) -> None:
    """Notes why each unsound model is so, and warns if none larger than the best is sound."""
    best = fits[deciding_values(table).argmin()].structure.n_classes
    larger = [fit for fit in fits if fit.structure.n_classes > best]
    is_unopposed = all(fit.collapse for fit in larger)
    for fit in fits:
        if fit.collapse:
            say = warn if is_unopposed and fit in larger[:1] else remark
            say(fit.refusal())


def _warn_if_largest_wins(table: pd.DataFrame, fit: Fit) -> None:
    """Warns only with three sizes or more, since with fewer the user is hardly searching."""
    sizes, bic = table["n_classes"].to_numpy(), deciding_values(table)
    if len(set(sizes)) >= 3 and bic.min() < np.inf and sizes[bic.argmin()] == sizes.max():
        size = fit.recipe.noun.counted(sizes.max())
        text = f"the lowest BIC is that of the largest model tried, with {size}: try larger ones"
        if not why_no_residuals(fit.schema):
            text += ". If it keeps falling, look for dependent items in the residuals"
        warn(Message(text, topic="largest model"))


@dataclass(frozen=True)
class _Comparison:
    """What all the rows of one table share."""

    folds: list[Floats]
    with_lod: bool
    seed: int

    def evaluate(self, task: tuple[Fit, Cases, int]) -> dict[str, Any]:
        fit, cases, n_threads = task
        row = fit_statistics(fit, cases)
        if self.with_lod:
            row |= lod_statistics(fit, cases)
        if fit.collapse:
            row |= {"cv_mean_log_likelihood": np.nan} if self.folds else {}
            known = {name: row[name] for name in _KNOWN_WITHOUT_A_FIT}
            known |= settings_over_time(fit, cases)
            blanks = dict.fromkeys(row, np.nan) | {"n_starts_at_best": 0}
            return blanks | known | {"warnings": "no sound fit"}
        flags = [problem.topic for problem in find_problems(fit, cases)]
        if self.folds:
            held_out = [self._held_out(fit, cases, fold, n_threads) for fold in self.folds]
            row["cv_mean_log_likelihood"] = sum(held_out) / cases.total
            flags += ["collapsed in a fold"] if np.isnan(held_out).any() else []
        row["warnings"] = "; ".join(flags)
        return row

    def _held_out(self, whole: Fit, cases: Cases, fold: Floats, n_threads: int) -> float:
        """The fold's total log-likelihood under a fit to the rest, or NaN if that collapses."""
        seed = whole.recipe.random_state
        recipe = whole.recipe.replicated(
            smoothing=whole.recipe.smoothing or _FOLD_SMOOTHING,
            random_state=seed if isinstance(seed, int | np.integer) else self.seed,
            n_threads=n_threads,
        )
        fit = Fit.to(recipe, whole.schema, cases.reweighted(cases.weights - fold))
        test = cases.reweighted(fold)
        return np.nan if fit.collapse else test.total * test.mean(fit.mixture.log_likelihood(test))
