"""What the belief nets add to the reader, so that each column ends up as 0/1 units."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse

from pylod._support.messages import Message, message_of
from pylod._support.types import MISSING, Codes, Floats, Labels
from pylod._support.warnings import remark
from pylod.belief.distributions.sparse_states import SparseStates
from pylod.belief.distributions.units import Cells, Units
from pylod.data.cases import Cases
from pylod.data.columns import as_table, column_title
from pylod.data.design import SurveyDesign, parts_of_design
from pylod.data.levels import UNKNOWN_LEVEL, Levels
from pylod.data.questions import Question
from pylod.data.reader import Reader, Rows
from pylod.data.schema import REAL, Roles, Schema
from pylod.data.sparse import SparseCases, SparseCells, SparseRows

_MOST_SHADES = 64  # More numbers than this in a column are not levels.
_ROUNDING = 1e-6  # A scaler may miss 0 or 1 by this much.
# A scaler that was fitted to other rows leaves a few values outside 0 to 1. New rows were not
# scaled at all if more than this share of their nonzero values lie this far outside.
_FAR_OUTSIDE, _MOST_FAR_OUTSIDE = 0.5, 0.2
_BINARISE = "binarise grey values first, for instance with X > threshold"
DECLARE_IT = "Recode it, or declare it in categories and fit again"
_FOR_NETS = f"{DECLARE_IT}. An RBM also takes NaN in its place. For images, {_BINARISE}"


def learn_cases(
    reader: Reader, X: Any, sample_weight: ArrayLike | None, y: Any, as_numbers: bool
) -> tuple[Levels, Cases]:
    """The levels and cases of training rows. Columns read as numbers get the levels 0 and 1."""

    def all_real(rows: Rows) -> Roles:
        return Roles(rows.names, (REAL,) * rows.n_columns)

    schema, cases = reader.learn(
        X, plain_weights(sample_weight), y, all_real if as_numbers else None
    )
    bits = Levels((np.arange(2),) * len(schema), schema.names)
    return bits if as_numbers else schema.levels, _noting_design(cases, sample_weight)


def schema_of(levels: Levels, as_numbers: bool) -> Schema:
    """How new rows are read. Numbers that become bits need no centre or scale of their own."""
    if not as_numbers:
        return Schema.coded(levels)
    n = len(levels)
    return Schema(Roles(levels.names, (REAL,) * n), Levels((), ()), np.zeros(n), np.ones(n))


def read_cases(
    reader: Reader, schema: Schema, X: Any, sample_weight: ArrayLike | None, y: Any
) -> Cases:
    """The weighted cases that have an answer or, if no row has one, the blank rows."""
    if sample_weight is None and y is None and getattr(X, "shape", ())[:1] == (1,):
        return every_row(reader, schema, X)  # One row has nothing to merge or to ask about.
    cases = reader.read(schema, X, plain_weights(sample_weight), y)
    return _noting_design(cases, sample_weight) if len(cases) else every_row(reader, schema, X)


def every_row(reader: Reader, schema: Schema, X: Any) -> Cases:
    """A case for each row of X, in order."""
    table = SparseRows.of(X) if reader.takes_sparse and issparse(X) else as_table(X)
    cases = reader.each_row(schema, table)
    assert cases.case_of_row is not None
    return cases if len(cases) == len(table) else cases.taken(cases.case_of_row)


def plain_weights(sample_weight: ArrayLike | None) -> ArrayLike | None:
    """The weights alone of a design, since a model without standard errors needs no more."""
    return np.asarray(sample_weight) if isinstance(sample_weight, SurveyDesign) else sample_weight


def _noting_design(cases: Cases, sample_weight: ArrayLike | None) -> Cases:
    """The cases, marked if their weights were a design's, so that a bootstrap can ask for it."""
    if cases.weighting and isinstance(sample_weight, SurveyDesign):
        parts = parts_of_design(sample_weight)
        return replace(cases, weighting=cases.weighting._replace(kind="design", design_parts=parts))
    return cases


def sparse_cells(cases: SparseCases) -> SparseCells:
    """The sparse cells, after checking that a cell which is not set means units that are off."""
    if cases.cells.slots.usual.any():
        raise ValueError(
            "a sparse X holds 0 for off, so 0 must be every column's first level: pass X.toarray()"
        )
    return cases.cells


def about_grey_values(column: Hashable, labels: Labels) -> Iterator[Question]:
    if labels.dtype.kind not in "iuf" or (len(labels) <= 2 and labels.tolist() == [0, 1]):
        return
    low, high = labels.min(), labels.max()
    if len(labels) > _MOST_SHADES or (low >= 0 and high <= 1 and (labels % 1).any()):
        finding = f"column {column!r} holds grey values from {low:g} to {high:g}"
        answer = f"Each would be a level, so {_BINARISE}, or use visible='grey' (RBM, deep net)"
        yield Question("grey values", finding, answer, column)


def visible_cells(cases: Cases, levels: Levels, units: Units, takes_gaps: bool) -> Cells:
    """The cases as a net's visible layer."""
    if isinstance(cases, SparseCases):
        if cases.cells.slots.has_gaps.any():
            raise ValueError("a belief net takes no gaps (NaN) in sparse rows: pass X.toarray()")
        return SparseStates(sparse_cells(cases))  # type: ignore[return-value]
    if not (values := cases.values).size:
        return units.cells(cases.codes if takes_gaps else _without_gaps(cases.codes, levels))
    if not takes_gaps and (gaps := np.isnan(values).any(axis=0)).any():
        raise _gap_error(levels, int(gaps.argmax()))
    if not ((values < 0) | (values > 1)).any():
        return values
    _check_grey(values, levels, _FAR_OUTSIDE, _MOST_FAR_OUTSIDE)
    remark("grey values below 0 were taken as 0, and those above 1 as 1")
    return values.clip(0, 1)


def check_training_range(values: Floats, levels: Levels) -> None:
    """Stop unless the grey values of a fit's rows lie from 0 to 1."""
    _check_grey(values, levels, _ROUNDING, 0)


def _check_grey(values: Floats, levels: Levels, margin: float, most_share: float) -> None:
    """Stop if over `most_share` of the nonzero values lie more than `margin` outside 0 to 1."""
    is_outside = (values < -margin) | (values > 1 + margin)
    if is_outside.any() and is_outside.sum() > most_share * (np.abs(values) > 0).sum():
        row, column = np.argwhere(is_outside)[0].tolist()
        raise ValueError(
            f"{column_title(levels.names, column)} holds {values[row, column]:g}, but "
            "visible='grey' takes values from 0 to 1: rescale them, for instance with X / 255"
        )


def encode_rows(
    levels: Levels, X: Any, owner: str = "the model", takes_gaps: bool = False
) -> Codes:
    """The codes of a net's dense rows, in order."""
    with advice_for_nets():
        codes = every_row(Reader(owner), Schema.coded(levels), X).codes
    return codes if takes_gaps else _without_gaps(codes, levels)


def held_units(levels: Levels, fixed: ArrayLike, n_rows: int) -> NDArray[np.bool_]:
    """Turn a mask over the columns or the cells into one over the units."""
    if isinstance(fixed, pd.DataFrame):
        fixed = levels.select(fixed, "RBM")
    elif isinstance(fixed, pd.Series):
        fixed = levels.select(fixed.to_frame().T, "RBM").iloc[0]  # type: ignore[union-attr]
    mask, n_columns = np.asarray(fixed), len(levels)
    if mask.dtype != bool or mask.shape not in ((n_columns,), (n_rows, n_columns)):
        raise ValueError(
            f"fixed must hold True or False, in the shape ({n_columns},) or "
            f"({n_rows}, {n_columns}); got {mask.dtype} in the shape {mask.shape}"
        )
    return mask.repeat(levels.counts - 1, axis=-1)


@contextmanager
def advice_for_nets(remedy: str = _FOR_NETS) -> Iterator[None]:
    """Give this remedy for an unknown level, as the usual one names a setting that nets lack."""
    try:
        yield
    except ValueError as error:
        message = message_of(error)
        if isinstance(message, Message) and message.topic == UNKNOWN_LEVEL:
            raise ValueError(f"{message.parts[0]}{remedy}") from None
        raise


def _without_gaps(codes: Codes, levels: Levels) -> Codes:
    if codes.min() == MISSING:
        raise _gap_error(levels, int(codes.min(axis=0).argmin()))
    return codes


def _gap_error(levels: Levels, column: int) -> ValueError:
    return ValueError(
        f"{column_title(levels.names, column)} has a missing value (NaN), and of the belief nets "
        "only an RBM takes gaps: drop or fill the rows with gaps"
    )
