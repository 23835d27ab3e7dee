"""Filling in missing answers from the posterior."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pylod._support.checks import as_generator, check_choice
from pylod._support.types import MISSING, Codes, Floats, Labels, Seed
from pylod.data.columns import Table, as_table
from pylod.labels.base import LabelModel
from pylod.labels.measures import check_label_model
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
        "mode" takes each gap's most probable answer, given the rest of its row. "sample" draws
        a row's gaps together from their posterior, which keeps the spread of the answers.
    random_state : int, Generator, RandomState or None
        The seed for "sample".
    """
    check_choice("method", method, ["mode", "sample"])
    mixture, rng = check_label_model(model)._generative(), as_generator(random_state)
    table = as_table(X)
    codes = mixture.encode(table)
    gaps = codes == MISSING
    rows = np.flatnonzero(gaps.any(axis=1))
    for block in mixture._blocks(len(rows)):
        codes[rows[block]] = _completed(mixture, codes[rows[block]], method, rng)

    levels, filled = mixture.levels, table.copy()
    for i in np.flatnonzero(gaps.any(axis=0)).tolist():
        answers = levels.categories[i][codes[gaps[:, i], i]]
        if isinstance(filled, pd.DataFrame):
            name = filled.columns[i] if levels.names is None else levels.names[i]
            filled[name] = _fill_column(filled[name], gaps[:, i], answers)
        else:
            filled = _fill_array(filled, (gaps[:, i], i), answers)
    return filled


def _completed(mixture: Mixture, codes: Codes, method: str, rng: np.random.Generator) -> Codes:
    posterior = mixture.posterior(codes)
    classes = _draw(posterior, rng) if method == "sample" else None
    for column, emission in zip(codes.T, mixture.emissions(), strict=True):
        gaps = column == MISSING
        if classes is None:
            column[gaps] = (posterior[gaps] @ emission).argmax(axis=1)
        else:
            column[gaps] = _draw(emission[classes[gaps]], rng)
    return codes


def _draw(distributions: Floats, rng: np.random.Generator) -> NDArray[np.int64]:
    edges = distributions.cumsum(axis=1)
    return (edges <= rng.random((len(edges), 1)) * edges[:, -1:]).sum(axis=1)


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
