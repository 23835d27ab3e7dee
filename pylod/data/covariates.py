"""Covariates: a number enters as it is, and anything else as indicators against its first level."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pylod._support.labels import listed
from pylod._support.types import MISSING, Floats, Labels
from pylod.data.column_questions import about_gap_codes, about_many_levels
from pylod.data.columns import read_columns
from pylod.data.gap_codes import suspected_gaps, suspected_gaps_by_column
from pylod.data.levels import Levels, candidate_levels, select_by_name, sorted_labels
from pylod.data.notes import shown_order
from pylod.data.questions import Question
from pylod.data.reals import MAX_MAGNITUDE, Spread, read_reals

MAX_COVARIATE_TERMS = 100
_MAX_RANGE = 1e4  # Fits stall on a covariate whose range is this many times that of its bulk.
_MAX_NUMERALS = 20  # different numerals in a column of text
_FEWER_LEVELS = "If they are numbers, convert the column; if not, merge them or leave it out"
_COLLINEAR = 1e-10  # of a term's variance, left unexplained by those before it

# Calls a function of (frame, weights) on each part of the rows, and lists the results.
GatherFrames: TypeAlias = Callable[[Callable[[pd.DataFrame, Floats | None], Any]], list[Any]]


@dataclass(frozen=True, eq=False)
class Covariates:
    """How covariates become the numeric terms of a regression, and how those terms were spread.

    A covariate's entry in `levels` is None if it is a number. The last four fields have an entry
    for each term, from the training rows.
    """

    names: tuple[Hashable, ...]
    levels: tuple[Labels | None, ...]
    centres: Floats
    scales: Floats
    lowest: Floats
    highest: Floats

    @classmethod
    def learn(cls, frame: pd.DataFrame, weights: Floats | None = None) -> Self:
        """Learns the terms from the complete rows, and raises if any is constant or collinear."""
        return cls.gathered(tuple(frame.columns), lambda function: [function(frame, weights)])

    @classmethod
    def gathered(cls, names: tuple[Hashable, ...], gather: GatherFrames) -> Self:
        found = [part for part in gather(_levels_in) if part is not None]
        if not found:
            raise ValueError("no row has all the covariates")
        levels = tuple(_merged_levels(parts) for parts in zip(*found, strict=True))
        terms = _term_names(names, levels)
        for name, labels in zip(names, levels, strict=True):
            if labels is not None and len(labels) == 1:
                raise ValueError(f"covariate {name!r} is constant: leave it out")
        if len(terms) > MAX_COVARIATE_TERMS:
            name, _ = max(zip(names, levels, strict=True), key=lambda pair: np.size(pair[1]))  # type: ignore[arg-type]
            raise ValueError(
                f"the covariates make {len(terms):,} terms, and the limit is "
                f"{MAX_COVARIATE_TERMS}: use fewer, or merge the levels of {name!r}"
            )
        parts = [part for part in gather(partial(_moments, names, levels)) if part is not None]
        spread = Spread.pooled([part.spread for part in parts])
        _check_rank(terms, spread, parts)
        lowest, highest = (
            np.min([p.lowest for p in parts], 0),
            np.max([p.highest for p in parts], 0),
        )
        return cls(names, levels, spread.means, np.sqrt(spread.variances), lowest, highest)

    @property
    def terms(self) -> list[str]:
        """The columns of `matrix`, such as "age" and "region: North"."""
        return _term_names(self.names, self.levels)

    @property
    def covariate_of_term(self) -> list[Hashable]:
        pairs = zip(self.names, self.levels, strict=True)
        return [name for name, x in pairs for _ in range(1 if x is None else len(x) - 1)]

    @property
    def is_two_valued(self) -> NDArray[np.bool_]:
        """Whether each term takes only two values, told by the largest variance for its range."""
        above, below = self.highest - self.centres, self.centres - self.lowest
        return np.isclose(above / self.scales * below / self.scales, 1)

    @property
    def n_patterns(self) -> float:
        """The most combinations that the covariates can take, which may be infinite."""
        n_terms = [1 if labels is None else len(labels) - 1 for labels in self.levels]
        return math.prod(n + 1 for n in n_terms) if self.is_two_valued.all() else math.inf

    @property
    def reaches(self) -> Floats:
        """The largest size of each standardised term."""
        return np.maximum(self.highest - self.centres, self.centres - self.lowest) / self.scales

    @property
    def to_user_units(self) -> Floats:
        """The matrix that converts an intercept and standardised slopes to the user's units."""
        matrix = np.diag([1, *(1 / self.scales)])
        matrix[0, 1:] = -self.centres / self.scales
        return matrix

    def columns_of(self, names: Sequence[Hashable]) -> list[int]:
        """Where the terms of these covariates are in the cases' values, counted from the end."""
        of_term = self.covariate_of_term
        return [j - len(of_term) for j, name in enumerate(of_term) if name in names]

    def only(self, names: Sequence[Hashable]) -> Self:
        """Those of the covariates that have these names, in their own order."""
        kept = [i for i, name in enumerate(self.names) if name in names]
        own = self.columns_of(names)
        return type(self)(
            tuple(self.names[i] for i in kept),
            tuple(self.levels[i] for i in kept),
            *(x[own] for x in (self.centres, self.scales, self.lowest, self.highest)),
        )

    def require_apart(self, parts: Sequence["TermMoments"], where: str) -> None:
        """Raises unless the terms can be told apart in some of the rows, which `where` names."""
        _check_rank(self.terms, Spread.pooled([part.spread for part in parts]), parts, where)

    def matrix(self, frame: pd.DataFrame) -> Floats:
        """A column per term, and no intercept. A row that lacks a covariate is all NaN."""
        return _matrix(self.names, self.levels, select_by_name(frame, self.names))

    def frame(self, matrix: Floats) -> pd.DataFrame:
        """The covariates that made the complete rows of a `matrix`."""
        columns: dict[Hashable, Any] = {}
        for name, labels in zip(self.names, self.levels, strict=True):
            own = matrix[:, [of == name for of in self.covariate_of_term]]
            if labels is None:
                columns[name] = own[:, 0]
            else:
                codes = own.astype(np.intp) @ np.arange(1, len(labels))
                columns[name] = pd.Series(labels[codes], dtype=object)
        return pd.DataFrame(columns)

    def describe(self) -> object:
        """A value that compares equal for two sets of covariates that make the same matrix."""
        return self.names, [x if x is None else x.tolist() for x in self.levels]


def about_covariates(gather: GatherFrames) -> Iterator[Question]:
    """The questions about gap codes and free text in columns such as covariates or outcomes."""
    parts = gather(_count_words)
    if not parts:
        return
    for name in parts[0]:
        tallies = [part[name] for part in parts if part[name] is not None]
        if not tallies:
            found = suspected_gaps_by_column(partial(_gather_numbers, gather, name))
            yield from about_gap_codes(name, found.get(0, []))
            continue
        counts = pd.concat(tallies).groupby(level=0, sort=False, observed=True).sum()
        levels = counts.index.tolist()
        yield from about_gap_codes(name, suspected_gaps(levels))
        # A categorical declares its levels.
        if counts.index.dtype != "category" and any(isinstance(x, str) for x in levels):
            for question in about_many_levels(name, levels, counts.to_numpy()):
                yield replace(question, answer=_FEWER_LEVELS)


def _count_words(frame: pd.DataFrame, weights: Any) -> dict[Hashable, pd.Series | None]:
    """How many cases gave each value of each column, or None for a column of numbers."""
    n_cases = pd.Series(np.ones(len(frame)) if weights is None else np.maximum(weights, 1))
    return {
        name: None
        if _holds_numbers(column.dtype)
        else n_cases.groupby(column.reset_index(drop=True), sort=False, observed=True).sum()
        for name, column in frame.infer_objects().items()
    }


def _gather_numbers(gather: GatherFrames, name: Hashable, function: Any) -> list[Any]:
    def on_numbers(frame: pd.DataFrame, weights: Any) -> Any:
        weights = None if weights is None else np.asarray(weights)
        return function(read_reals(frame[[name]]), weights)

    return gather(on_numbers)


class TermMoments(NamedTuple):
    spread: Spread
    scatter: Floats  # Σ w (z - mean)(z - mean)ᵀ
    lowest: Floats
    highest: Floats

    @classmethod
    def of(cls, matrix: Floats, weights: Floats) -> Self:
        spread = Spread.of(matrix, weights[:, None])
        centred = matrix - spread.means
        return cls(spread, (centred.T * weights) @ centred, matrix.min(axis=0), matrix.max(axis=0))


def _term_names(names: Sequence[Hashable], levels: Sequence[Labels | None]) -> list[str]:
    terms = []
    for name, labels in zip(names, levels, strict=True):
        terms += [str(name)] if labels is None else [f"{name}: {label}" for label in labels[1:]]
    return terms


def _is_complete(frame: pd.DataFrame) -> NDArray[np.bool_]:
    return np.all([pd.notna(column.array) for _, column in frame.items()], axis=0)


def _holds_numbers(dtype: Any) -> bool:
    return dtype.kind in "biuf"  # a categorical's kind is "O"


def _levels_in(frame: pd.DataFrame, weights: Floats | None) -> list[Any] | None:
    """For each column, None if it holds numbers, or else its levels and any declared order."""
    is_complete = _is_complete(frame)
    if not is_complete.any():
        return None
    if all(map(_holds_numbers, frame.dtypes)):
        return [None] * frame.shape[1]
    frame = frame[is_complete].infer_objects()
    found: list[Any] = []
    for i, (name, column) in enumerate(frame.items()):
        content = pd.api.types.infer_dtype(column)
        if _holds_numbers(column.dtype) or content == "decimal":
            found.append(None)
            continue
        if content.startswith(("date", "time")):
            raise ValueError(f"covariate {name!r} holds dates or times: turn them into numbers")
        is_numerals = content == "string" and pd.to_numeric(column, errors="coerce").notna().all()
        if is_numerals and column.nunique() > _MAX_NUMERALS:
            raise ValueError(
                f"covariate {name!r} holds numbers as text: convert them, or make it a categorical "
                "if each is a level"
            )
        columns = read_columns(frame.iloc[:, [i]])
        order = candidate_levels(columns)[0] if columns.is_categorical[0] else None
        found.append((columns.values[0][np.unique(columns.codes)], order))
    return found


def _merged_levels(parts: Sequence[Any]) -> Labels | None:
    """The levels that occur: in a categorical's own order, in that of a scale, or else sorted."""
    if all(part is None for part in parts):
        return None
    if any(part is None for part in parts):
        raise ValueError("a covariate holds numbers in some partitions and text in others")
    labels, order = pd.unique(np.concatenate([part[0] for part in parts])), parts[0][1]
    if order is None:
        labels = sorted_labels(labels)
        return labels[shown_order(labels.tolist()) or slice(None)]
    return labels[pd.Index(order).get_indexer(pd.Index(labels)).argsort(kind="stable")]


def _matrix(
    names: Sequence[Hashable], levels: Sequence[Labels | None], frame: pd.DataFrame
) -> Floats:
    is_complete, parts = _is_complete(frame), []
    for i, (name, labels) in enumerate(zip(names, levels, strict=True)):
        column = frame.take([i], axis=1)
        if labels is None:
            parts.append(read_reals(column))
            continue
        codes = Levels((labels,), (name,)).encode(column, "missing")
        if (is_unseen := is_complete & (codes[:, 0] == MISSING)).any():
            unseen = column.iloc[is_unseen, 0].unique().tolist()
            raise ValueError(
                f"covariate {name!r} holds {listed(unseen)}, which the fit never saw "
                f"({listed(labels.tolist())}): recode it, or write it as a gap"
            )
        parts.append(codes == np.arange(1, len(labels)))
    matrix = np.hstack(parts, dtype=np.float64)
    matrix[~is_complete] = np.nan
    return matrix


def _moments(
    names: Sequence[Hashable], levels: Sequence[Labels | None], frame: pd.DataFrame, weights: Any
) -> TermMoments | None:
    matrix = _matrix(names, levels, frame)
    is_complete = ~np.isnan(matrix[:, 0])
    if not is_complete.any():
        return None
    weights = (np.ones(len(matrix)) if weights is None else np.asarray(weights))[is_complete]
    matrix = matrix[is_complete]
    for term, values in zip(_term_names(names, levels), matrix.T, strict=True):
        _check_range(term, np.unique(values))
    return TermMoments.of(matrix, weights)


def _check_range(term: str, values: Floats) -> None:
    """Raises if one of the distinct, sorted `values` lies very far from the bulk of them.

    The bulk is as wide as the values would be if all neighbours were the median distance apart.
    """
    gaps = np.diff(values)
    gaps = np.sort(gaps[gaps > 1e-13 * np.abs(values[1:])])  # the rest are rounding
    if len(gaps) and np.ptp(values) > _MAX_RANGE * len(gaps) * gaps[(len(gaps) - 1) // 2]:
        wild = values[np.abs(values - values[(len(values) - 1) // 2]).argmax()]
        raise ValueError(
            f"covariate {term!r} holds {wild:.10g}, which is very far from its other values. If it "
            "marks a missing answer, write a gap; if not, take the covariate's logarithm or ranks"
        )


def _check_rank(
    terms: list[str], spread: Spread, parts: Sequence[TermMoments], where: str = ""
) -> None:
    scales = np.sqrt(spread.variances)
    if scales.min() < 1 / MAX_MAGNITUDE:
        raise ValueError(f"covariate {terms[scales.argmin()]!r} is constant{where}: leave it out")
    scatter = np.zeros((len(terms), len(terms)))
    for part in parts:
        shift = part.spread.means - spread.means
        scatter += part.scatter + part.spread.weights[0] * np.outer(shift, shift)
    correlations = scatter / spread.weights[0] / np.outer(scales, scales)
    for j in range(1, len(terms)):
        slopes = np.linalg.solve(correlations[:j, :j], correlations[:j, j])
        if 1 - slopes @ correlations[:j, j] < _COLLINEAR:
            others = [terms[k] for k in np.flatnonzero(np.abs(slopes) > 1e-4)]
            raise ValueError(
                f"covariate {terms[j]!r} is collinear with {listed(others)}{where}: "
                "leave one of them out"
            )
