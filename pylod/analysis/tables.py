"""Tables for reading a fitted model, in the user's own labels."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pylod._support.blas import single_blas_thread
from pylod._support.types import MISSING, Codes, Floats
from pylod.analysis.fitting import fitted_cases
from pylod.data.cases import Cases
from pylod.data.levels import Levels
from pylod.labels.base import LabelModel
from pylod.labels.measures import check_label_model
from pylod.mixture.distribution import Mixture

MAX_TABLE_SIDE = 4096  # classes of a classification table, and levels of all two-way tables
_CELLS_PER_BLOCK = 2**21


def profile_table(model: LabelModel) -> pd.DataFrame:
    """The probability of each answer in each class.

    There is a row per (`item`, `level`), and a column per class, numbered as by `predict`.
    The classes of IL, CI and ICI are their joint latent states. Their shares are `model.prior_`.
    """
    mixture = check_label_model(model)._generative()
    return labelled_profiles(mixture.levels, mixture.parameters[1:])


def classification_table(
    model: LabelModel, X: Any, sample_weight: ArrayLike | None = None
) -> pd.DataFrame:
    """How many cases of each class (rows) are expected to be assigned to each class (columns).

    A case is assigned to its most probable class, and belongs to every class in proportion to its
    posterior. So the diagonal holds the cases that are expected to be classified correctly.
    """
    return labelled_classification(classification_counts(*fitted_cases(model, X, sample_weight)))


def bivariate_residuals(
    model: LabelModel, X: Any, sample_weight: ArrayLike | None = None
) -> pd.DataFrame:
    """A check of local independence: one row per pair of items, the worst first.

    `chi2` is Pearson's statistic for the pair's two-way table against the model, among the `n`
    cases that answered both. `residual` is `chi2 / df`, with `df` = (rows - 1)(columns - 1)
    over the levels that occur in X.
    Values above about 4 point to an association that the classes do not explain.
    """
    return residual_table(*fitted_cases(model, X, sample_weight))


def item_names(levels: Levels) -> list[Hashable]:
    return list(range(len(levels)) if levels.names is None else levels.names)


def class_index(n_classes: int, name: str = "class") -> pd.Index:
    return pd.RangeIndex(n_classes, name=name)


def labelled_profiles(levels: Levels, rows: Floats) -> pd.DataFrame:
    """Any table that is laid out like the emission rows of a mixture's parameters."""
    items = _object_index(item_names(levels)).repeat(levels.counts)
    index = pd.MultiIndex.from_arrays([items, _level_labels(levels)], names=["item", "level"])
    return pd.DataFrame(rows, index, class_index(rows.shape[1]), copy=True)


def labelled_classification(counts: Floats) -> pd.DataFrame:
    return pd.DataFrame(counts, class_index(len(counts)), class_index(len(counts), "assigned"))


def classification_counts(mixture: Mixture, cases: Cases) -> Floats:
    n_classes = len(mixture.prior())
    _check_side(n_classes, "classes", "a classification table")
    by_assigned = np.zeros((n_classes, n_classes))
    for codes, weights in in_blocks(cases, n_classes):
        posterior = mixture.posterior(codes)
        np.add.at(by_assigned, posterior.argmax(axis=1), posterior * weights[:, None])
    return by_assigned.T


@single_blas_thread()
def residual_table(mixture: Mixture, cases: Cases) -> pd.DataFrame:
    """All the two-way tables are blocks of one matrix, with a row and a column per level."""
    counts, emissions = mixture.levels.counts, mixture.parameters[1:]
    _check_side(len(emissions), "levels in all", "bivariate residuals")
    firsts = counts.cumsum() - counts

    def per_pair(cells: Floats) -> Floats:
        return np.add.reduceat(np.add.reduceat(cells, firsts, axis=0), firsts, axis=1)

    observed = np.zeros((len(emissions), len(emissions)))
    for codes, weights in in_blocks(cases, len(emissions)):
        answers = one_hot(codes, mixture.levels)
        observed += answers.T @ (answers * weights[:, None])
    n = per_pair(observed)
    # A level that nobody gave adds nothing to χ², so it must not dilute the residual.
    n_free = np.maximum(np.add.reduceat(observed.diagonal() > 0, firsts, dtype=np.int64) - 1, 0)
    expected = (emissions * mixture.prior()) @ emissions.T
    expected *= n.repeat(counts, axis=0).repeat(counts, axis=1)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        chi2 = per_pair(np.where(observed == expected, 0, (observed - expected) ** 2 / expected))
        a, b = np.triu_indices(len(counts), 1)
        df = n_free[a] * n_free[b]
        residual = np.where((df > 0) & (n[a, b] > 0), chi2[a, b] / df, np.nan)
    names = _object_index(item_names(mixture.levels)).infer_objects()
    table = pd.DataFrame(
        {"item_1": names[a], "item_2": names[b], "n": n[a, b], "chi2": chi2[a, b], "df": df}
    ).assign(residual=residual)
    return table.sort_values("residual", ascending=False, kind="stable", ignore_index=True)


def in_blocks(cases: Cases, n_columns: int) -> Iterator[tuple[Codes, Floats]]:
    """Codes and weights, few enough at a time to hold `n_columns` values for each row."""
    step = max(_CELLS_PER_BLOCK // max(n_columns, 1), 1)
    for first in range(0, len(cases), step):
        yield cases.codes[first : first + step], cases.weights[first : first + step]


def one_hot(codes: Codes, levels: Levels) -> Floats:
    """A column per level, item by item. A missing answer leaves its item's columns at zero."""
    firsts = levels.counts.cumsum() - levels.counts
    answers = np.zeros((len(codes), levels.counts.sum()))
    rows, items = np.nonzero(codes != MISSING)
    answers[rows, firsts[items] + codes[rows, items]] = 1
    return answers


def _level_labels(levels: Levels) -> pd.Index:
    """An index takes 1, 1.0 and True for one label, and would show one item's for another's."""
    labels: list[Any] = [x for column in levels.categories for x in pd.Index(column).tolist()]
    labels = [int(x) if isinstance(x, float) and x.is_integer() else x for x in labels]
    if any(type(x) is int and x in (0, 1) for x in labels):
        labels = [str(x) if isinstance(x, bool) else x for x in labels]
    return _object_index(labels)


def _object_index(labels: list[Any]) -> pd.Index:
    return pd.Index(labels, dtype=object, tupleize_cols=False)


def _check_side(size: int, what: str, purpose: str) -> None:
    if size > MAX_TABLE_SIDE:
        raise ValueError(
            f"the model has {size:,} {what}, and the limit for {purpose} is {MAX_TABLE_SIDE:,}"
        )
