"""Filling in missing answers from the posterior."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pylod._support.blocks import blocks
from pylod._support.checks import as_generator, check_choice
from pylod._support.draws import draw_categories
from pylod._support.types import MISSING, Labels, Seed
from pylod.data.cases import Cases
from pylod.data.columns import Table, as_table
from pylod.labels.base import LabelModel, fit_of
from pylod.mixture.distribution import Mixture


def impute(model: LabelModel, X: Any, *, method: str = "mode", random_state: Seed = None) -> Table:
    """A copy of X in which every missing answer to the model's items is filled in.

    A frame keeps its index, its order and its other columns. Under `handle_unknown="missing"`,
    unknown values are replaced too.

    Parameters
    ----------
    model : fitted SL, IL, CI or ICI model
    X : array or data frame
    method : {"mode", "sample"}
        "mode" takes each gap's most probable answer, given the rest of its row, or its mean for a
        continuous item. "sample" draws a row's gaps together from their posterior, which keeps
        the spread of the answers.
    random_state : int, Generator, RandomState or None
        The seed for "sample".
    """
    check_choice("method", method, ["mode", "sample"])
    fit, rng, table = fit_of(model), as_generator(random_state), as_table(X)
    schema = fit.schema
    codes, values = schema.encode(table, fit.recipe.handle_unknown)
    columns = schema.interleaved(list(codes.T), list(values.T))
    gaps = np.column_stack([_is_gap(column) for column in columns])
    rows = np.flatnonzero(gaps.any(axis=1))
    for block in blocks(len(rows), fit.structure.n_classes):
        at = rows[block]
        cases = Cases(codes[at], np.ones(len(at)), values[at])
        _complete(fit.mixture, cases, method, rng)
        codes[at], values[at] = cases.codes, cases.values

    filled, categories = table.copy(), schema.categories
    for i in np.flatnonzero(gaps.any(axis=0)).tolist():
        answers, labels = columns[i][gaps[:, i]], categories[i]
        answers = answers if labels is None else labels[answers]
        if isinstance(filled, pd.DataFrame):
            name = filled.columns[i] if schema.names is None else schema.names[i]
            filled[name] = _fill_column(filled[name], gaps[:, i], answers)
        else:
            filled = _fill_array(filled, (gaps[:, i], i), answers)
    return filled


def _is_gap(column: NDArray[Any]) -> NDArray[np.bool_]:
    return np.isnan(column) if column.dtype.kind == "f" else column == MISSING


def _complete(mixture: Mixture, cases: Cases, method: str, rng: np.random.Generator) -> None:
    """Fills the gaps of `cases` in place."""
    posterior = mixture.posterior(cases)
    classes = draw_categories(posterior, np.arange(len(cases)), rng) if method == "sample" else None
    for term, emission, column in mixture.columns_of(cases.codes, cases.values):
        gaps = _is_gap(column)
        if classes is None:
            column[gaps] = term.best_guess(emission, posterior[gaps])
        else:
            column[gaps] = term.draw(emission, classes[gaps], rng)


def _fill_column(column: pd.Series, gaps: NDArray[np.bool_], answers: Labels) -> pd.Series:
    """Keeps the column's type if that can hold the answers."""
    values = column.to_numpy(object, copy=True)
    values[gaps] = pd.Index(answers).to_numpy(object)
    filled = pd.Series(values, column.index, dtype=object)
    if isinstance(column.dtype, pd.CategoricalDtype):
        new = pd.Index(answers).unique().difference(column.cat.categories)
        return filled.astype(column.cat.add_categories(new).dtype)
    try:
        same_type = filled.astype(column.dtype)
    except (TypeError, ValueError, OverflowError):
        return filled.infer_objects()
    return same_type if (same_type.to_numpy(object) == values).all() else filled.infer_objects()


def _fill_array(array: np.ndarray, where: Any, answers: Labels) -> np.ndarray:
    both_numeric = array.dtype.kind in "biuf" and answers.dtype.kind in "biuf"
    if not (both_numeric and (answers.astype(array.dtype) == answers).all()):
        array = array.astype(object, copy=False)
    array[where] = answers
    return array
