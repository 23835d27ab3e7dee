"""Filling in missing answers from the posterior."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pylod._support.blocks import blocks
from pylod._support.checks import as_generator, check_choice
from pylod._support.types import Labels, Seed
from pylod.data.cases import Cases, is_gap
from pylod.data.columns import Table, as_table
from pylod.labels.base import LabelModel, fit_of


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
    gaps = np.column_stack([is_gap(column) for column in columns])
    rows = np.flatnonzero(gaps.any(axis=1))
    for block in blocks(len(rows), fit.structure.n_classes):
        at = rows[block]
        cases = Cases(codes[at], np.ones(len(at)), values[at])
        fit.mixture.fill_gaps(cases, rng if method == "sample" else None)
        codes[at], values[at] = cases.codes, cases.values

    filled, categories = table.copy(), schema.categories
    for i in np.flatnonzero(gaps.any(axis=0)).tolist():
        answers, labels = columns[i][gaps[:, i]], categories[i]
        if labels is not None:
            answers = labels[answers]
        elif (dtype := _dtype_of(table, schema.names, i)).kind == "f" and isinstance(
            dtype, np.dtype
        ):
            answers = answers.astype(dtype)
        if isinstance(filled, pd.DataFrame):
            name = filled.columns[i] if schema.names is None else schema.names[i]
            filled[name] = _fill_column(filled[name], gaps[:, i], answers)
        else:
            filled = _fill_array(filled, (gaps[:, i], i), answers)
    return filled


def _dtype_of(table: Table, names: tuple[Hashable, ...] | None, i: int) -> Any:
    if not isinstance(table, pd.DataFrame):
        return table.dtype
    return (table.iloc[:, i] if names is None else table[names[i]]).dtype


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
