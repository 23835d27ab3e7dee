"""Any array or data frame, reduced to small integer codes and the values that they stand for."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from pylod._kernels import rows
from pylod._support.messages import Advice, Message
from pylod._support.types import MISSING, Codes, Labels
from pylod.data.integers import read_small_integers

MAX_LEVELS = 32_767
MAX_COLUMNS = 500_000
IF_MEASUREMENT = Message(
    "If it is a measurement, pass ",
    Advice("continuous", "items={column: 'continuous'} to a label model"),
    "; if it is an ID, leave it out",
)

Table = pd.DataFrame | np.ndarray


@dataclass(frozen=True)
class Columns:
    """`values[i][codes[row, i]]` is the cell; some of the values may not occur."""

    codes: Codes
    values: list[Labels]
    is_categorical: list[bool]


def column_title(names: Sequence[Hashable] | None, position: int) -> str:
    return f"column {position if names is None else names[position]!r}"


def column_names(table: Table) -> tuple[Hashable, ...] | None:
    return tuple(table.columns.tolist()) if isinstance(table, pd.DataFrame) else None


def categorical_columns(table: Any) -> dict[int, bool]:
    """The positions of a frame's categorical columns, and whether each is ordered."""
    dtypes = table.dtypes.tolist() if isinstance(table, pd.DataFrame) else []
    kinds = (getattr(dtype, "pyarrow_dtype", dtype) for dtype in dtypes)
    return {i: bool(kind.ordered) for i, kind in enumerate(kinds) if hasattr(kind, "ordered")}


def as_rows(columns: Sequence[Labels], names: tuple[Hashable, ...] | None) -> Table:
    """A frame if there are names, and otherwise an array in which every cell keeps its kind."""
    if names is not None:
        return pd.DataFrame(dict(zip(names, columns, strict=True)))
    if len({column.dtype.kind for column in columns}) > 1:
        columns = [column.astype(object) for column in columns]
    return np.column_stack(columns)


def is_partitioned(X: Any) -> bool:
    """Whether X is a Dask array, frame or series."""
    return hasattr(type(X), "to_delayed") and hasattr(X, "npartitions")


def as_table(X: Any) -> Table:
    """X as a non-empty frame or 2-D array, without a copy where it already is one."""
    table = X if isinstance(X, pd.DataFrame) else _convert(X)
    check_shape(table.shape)
    if isinstance(table, pd.DataFrame) and not table.columns.is_unique:
        repeated = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"X has more than one column named {repeated!r}")
    return table


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be a table with one row per observation, got shape {shape}. "
            "Reshape your data: X.reshape(-1, 1) for one column, X.reshape(1, -1) for one row"
        )
    if 0 in shape:
        what = "sample" if shape[0] == 0 else "feature"
        raise ValueError(
            f"X is empty: 0 {what}(s) (shape={shape}) while a minimum of 1 is required."
        )
    if shape[0] > rows.MAX_ROWS:
        raise ValueError(f"X has {shape[0]:,} rows, and the limit is {rows.MAX_ROWS:,}")
    if shape[1] > MAX_COLUMNS:
        raise ValueError(f"X has {shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}")


def _convert(X: Any) -> Table:
    if type(X) is np.ndarray:
        return X
    if scipy.sparse.issparse(X):
        raise TypeError(
            "sparse rows go to the models' fit, score, predict and transform; "
            "here they are not supported, so pass X.toarray()"
        )
    if is_partitioned(X):
        raise TypeError(
            "Dask data go to the label models' fit, score, predict and transform; "
            "here they must fit in memory, so pass X.compute()"
        )
    if hasattr(X, "X") and hasattr(X, "sample_weight"):
        raise ValueError(f"pass a {type(X).__name__} in two parts: its .X, and its .sample_weight")
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.array(None), X.data.astype(object))
    if hasattr(X, "to_pandas") and hasattr(X, "columns"):  # Polars and Arrow keep their names
        return X.to_pandas()
    if not isinstance(X, list | tuple):
        return np.asarray(X)
    try:
        array = np.asarray(X)
    except ValueError:
        raise ValueError("the rows of X must all have the same length") from None
    # NumPy would turn the numbers and gaps of a mixed list into text.
    return np.array(X, dtype=object) if array.dtype.kind in "US" else array


def as_numbers(table: Table) -> np.ndarray | None:
    """The cells as an array, if all are plain numbers of one type."""
    dtypes = set(table.dtypes) if isinstance(table, pd.DataFrame) else {table.dtype}
    if any(dtype.kind == "c" for dtype in dtypes):
        raise ValueError("Complex data not supported")
    dtype = dtypes.pop()
    is_plain = not dtypes and isinstance(dtype, np.dtype) and dtype.kind in "biuf"
    return np.asarray(table) if is_plain else None


def read_columns(table: Table) -> Columns:
    array, n_columns = as_numbers(table), table.shape[1]
    if array is not None and (found := read_small_integers(array)):
        return Columns(found[0], [found[1]] * n_columns, [False] * n_columns)
    return _read_any(table)


def _read_any(table: Table) -> Columns:
    names = column_names(table)
    columns = Columns(np.empty(table.shape, np.int16), [], [])
    cells = (s.array for _, s in table.items()) if isinstance(table, pd.DataFrame) else table.T
    for i, column in enumerate(map(_with_its_order, cells)):
        codes, values = _factorize(column, column_title(names, i))
        columns.codes[:, i] = codes
        columns.values.append(values)
        columns.is_categorical.append(isinstance(column, pd.Categorical))
    return columns


def _with_its_order(column: Any) -> Any:
    """Converts an ordered Arrow dictionary to a categorical, and leaves any other column alone."""
    if not getattr(getattr(column.dtype, "pyarrow_dtype", None), "ordered", False):
        return column
    return column.__arrow_array__().unify_dictionaries().to_pandas().array


def _factorize(column: Any, title: str) -> tuple[np.ndarray, Labels]:
    if isinstance(column, pd.Categorical):
        codes, values = column.codes, np.asarray(column.categories)
    else:
        if type(column) is pd.arrays.NumpyExtensionArray:  # pandas 2.2 warns about its own wrapper
            column = np.asarray(column)
        if isinstance(column, np.ndarray) and not column.dtype.isnative:
            column = column.astype(column.dtype.newbyteorder())
        try:
            codes, distinct = pd.factorize(column)
        except TypeError as error:
            raise TypeError(
                f"{title} holds a value that cannot be a level ({error}): "
                "each cell of the argument must be a string or a number"
            ) from None
        values = np.asarray(distinct)
        is_gap = pd.isna(values)
        if is_gap.any():  # nullable and Arrow floats tell NaN from NA, and count it as a value
            new_codes = np.where(is_gap, MISSING, (~is_gap).cumsum() - 1)
            codes, values = np.append(new_codes, MISSING)[codes], values[~is_gap]
    check_level_count(len(values), title)
    if values.dtype.kind in "fO" and any(value in (np.inf, -np.inf) for value in values.tolist()):
        raise ValueError(f"{title} contains infinity; write a missing answer as NaN")
    return codes, values


def check_level_count(n_values: int, title: str) -> None:
    if n_values > MAX_LEVELS:
        raise ValueError(
            Message(
                f"{title} has {n_values:,} different values, and the limit is {MAX_LEVELS:,}. ",
                IF_MEASUREMENT,
            )
        )
