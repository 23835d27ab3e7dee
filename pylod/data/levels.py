"""Each column's levels: fixed at fit, then used to encode and decode rows."""

import math
import numbers
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pylod._kernels import rows
from pylod._support.checks import check_choice
from pylod._support.labels import listed
from pylod._support.messages import Argument, Message
from pylod._support.types import MISSING, Codes, Floats, Labels
from pylod.data.column_questions import NUMBERS
from pylod.data.columns import (
    MAX_LEVELS,
    Columns,
    Table,
    as_numbers,
    as_rows,
    column_names,
    column_title,
    read_columns,
)
from pylod.data.gap_codes import suspected_gaps
from pylod.data.integers import Runs

Declared: TypeAlias = str | Sequence[Any] | Mapping[Any, Any]
# This is `choose_levels`, with a model's own rule bound to it.
ChooseLevels: TypeAlias = Callable[[Any, Sequence[Labels], Sequence[bool], list[Any]], "Levels"]

UnknownPolicy: TypeAlias = Literal["error", "missing"]
UNKNOWN_POLICIES = get_args(UnknownPolicy)
UNKNOWN_LEVEL = "unknown level"  # The first part of an error on this topic is the finding alone.
_DECLARE_OR_SKIP = (
    "Declare it in categories, or treat it as a gap with ",
    Argument("handle_unknown", "'missing'"),
)
_FEW_ROWS = 64  # Up to this many rows, looking up each cell is faster than calling pandas.


@dataclass(frozen=True, eq=False)
class Levels:
    """The labels of each column in code order, and the columns' names if they have any."""

    categories: tuple[Labels, ...]
    names: tuple[Hashable, ...] | None = None

    @classmethod
    def numbered(cls, counts: Iterable[int]) -> Self:
        """Unnamed columns whose labels are 0 … count - 1."""
        return cls(tuple(np.arange(count) for count in counts))

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        return np.array([len(labels) for labels in self.categories], np.int64)

    @cached_property
    def numbers(self) -> Floats:
        """Every column's labels in turn, with NaN for any that is no number."""
        if all(labels.dtype.kind in "biuf" for labels in self.categories):
            return np.concatenate(self.categories, dtype=np.float64)
        labels = (x for labels in self.categories for x in python_labels(labels))
        return np.array([x if isinstance(x, NUMBERS) else np.nan for x in labels], np.float64)

    @property
    def n_states(self) -> int:
        """The size of the observed space, as an exact Python integer."""
        return math.prod(self.counts.tolist())

    def __len__(self) -> int:
        return len(self.categories)

    def select(self, table: Table, owner: str = "the model") -> Table:
        return select_columns(table, self.names, len(self), owner)

    def encode(
        self, table: Table, handle_unknown: str = "error", owner: str = "the model"
    ) -> Codes:
        check_choice("handle_unknown", handle_unknown, UNKNOWN_POLICIES)
        table = self.select(table, owner)
        codes = self._encode_known(table)
        return self._recode(read_columns(table), handle_unknown) if codes is None else codes

    def decode(self, codes: NDArray[np.integer]) -> Table:
        """Complete rows in the user's labels: a frame if the columns have names."""
        return as_rows(self.labels_of(codes), self.names)

    def labels_of(self, codes: NDArray[np.integer]) -> list[Labels]:
        return [labels[codes[:, i]] for i, labels in enumerate(self.categories)]

    @cached_property
    def _code_of(self) -> list[dict[Any, int]]:
        return [
            {x: code for code, x in enumerate(python_labels(labels))} for labels in self.categories
        ]

    @cached_property
    def _runs(self) -> Runs | None:
        return Runs.of(self.categories)

    @cached_property
    def _fit_in_doubles(self) -> bool:
        """Whether doubles hold every level exactly, since a frame's row may come as doubles."""
        labels: Any = (x for own in self._code_of for x in own if isinstance(x, numbers.Real))
        return all(abs(x) < 2**53 for x in labels)

    def __getstate__(self) -> dict[str, Any]:
        return {"categories": self.categories, "names": self.names}  # without what is cached

    def _encode_known(self, table: Table) -> Codes | None:
        """The codes by a short cut, or None if none applies or a cell is not a level or a gap."""
        is_frame = isinstance(table, pd.DataFrame)
        is_few = len(table) <= _FEW_ROWS and (is_frame or table.dtype.kind in "OU")
        if is_few and self._fit_in_doubles:
            if not isinstance(table, pd.DataFrame):
                return self._look_up(table.tolist())
            if len(table) == 1:
                return self._look_up([table.iloc[0].tolist()])
            return self._look_up(table.to_numpy(object).tolist())  # np.asarray would fill gaps
        if self._runs and (array := as_numbers(table)) is not None:
            return (self._runs.encode(array) or [None])[0]
        return None

    def _look_up(self, cells: list[list[Any]]) -> Codes | None:
        def if_gap(cell: Any) -> int | None:
            return MISSING if pd.isna(cell) is True else None

        code_of = self._code_of
        try:
            codes = [
                [own[x] if x in own else if_gap(x) for own, x in zip(code_of, row, strict=True)]
                for row in cells
            ]
            return np.array(codes, np.int16)
        except TypeError:  # a cell that is unknown, or cannot be hashed
            return None

    def _recode(self, columns: Columns, handle_unknown: str) -> Codes:
        check_choice("handle_unknown", handle_unknown, UNKNOWN_POLICIES)
        new_codes = [
            [code_of.get(value, MISSING) for value in python_labels(values)]
            for code_of, values in zip(self._code_of, columns.values, strict=True)
        ]
        if any(MISSING in column for column in new_codes):
            check = self._refuse_unknown if handle_unknown == "error" else self._refuse_wrong_type
            check(columns, new_codes)
        if any(column != list(range(len(column))) for column in new_codes):
            rows.recode(columns.codes, new_codes)
        return columns.codes

    def _refuse_unknown(self, columns: Columns, new_codes: list[list[int]]) -> None:
        for i, seen in enumerate(_seen(columns)):
            unknown = columns.values[i][seen & np.equal(new_codes[i], MISSING)]
            if len(unknown):
                finding = (
                    f"{column_title(self.names, i)} holds {listed(python_labels(unknown))}, which "
                    f"is not among its levels ({listed(python_labels(self.categories[i]))}). "
                )
                raise ValueError(Message(finding, *_DECLARE_OR_SKIP, topic=UNKNOWN_LEVEL))

    def _refuse_wrong_type(self, columns: Columns, new_codes: list[list[int]]) -> None:
        """Text where the levels are numbers, or the reverse, would blank a column unnoticed."""
        for i, codes in enumerate(new_codes):
            if set(codes) != {MISSING}:
                continue
            values, labels = python_labels(columns.values[i]), python_labels(self.categories[i])
            if {isinstance(x, str) for x in values}.isdisjoint(isinstance(x, str) for x in labels):
                raise ValueError(
                    f"no answer in {column_title(self.names, i)} can be read: its values "
                    f"({listed(values)}) are of another type than its levels ({listed(labels)})"
                )


def select_columns(
    table: Table, names: tuple[Hashable, ...] | None, n_columns: int, owner: str
) -> Table:
    """A model's columns of `table` in its order: by name if both sides have names."""
    if names is not None and isinstance(table, pd.DataFrame):
        return select_by_name(table, names, owner)
    if table.shape[1] != n_columns:
        raise ValueError(
            f"X has {table.shape[1]} features, but {owner} is expecting {n_columns} "
            "features as input"
        )
    return table


def select_by_name(
    frame: pd.DataFrame, names: tuple[Hashable, ...], owner: str = "the model"
) -> pd.DataFrame:
    if column_names(frame) == names:
        return frame
    absent = [name for name in names if name not in frame.columns]
    if absent:
        raise ValueError(f"X lacks columns that {owner} was fitted on: {listed(absent)}")
    return frame[list(names)]


def learn_levels(
    table: Table, declared: list[Any], choose: ChooseLevels, handle_unknown: str
) -> tuple[Levels, Codes]:
    """Find the levels that are not declared, and encode `table`."""
    columns = read_columns(table)
    is_all_declared = all(labels is not None for labels in declared)
    candidates = columns.values if is_all_declared else candidate_levels(columns)
    levels = choose(column_names(table), candidates, columns.is_categorical, declared)
    return levels, levels._recode(columns, handle_unknown)


def candidate_levels(columns: Columns) -> list[Labels]:
    """Each column's values that occur, or the categories of a categorical one.

    A gap code that has been replaced by NaN lingers among the categories, and is left out.
    """
    candidates = []
    for values, is_categorical, is_kept in zip(
        columns.values, columns.is_categorical, _seen(columns), strict=True
    ):
        if is_categorical and not is_kept.all():
            labels = python_labels(values)
            codes = suspected_gaps(labels)
            is_kept = is_kept | [x not in codes for x in labels]
        candidates.append(values[is_kept])
    return candidates


def choose_levels(
    names: tuple[Hashable, ...] | None,
    candidates: Sequence[Labels],
    is_categorical: Sequence[bool],
    declared: list[Any],
    own_levels: Callable[[Hashable, Labels], Any] | None = None,
) -> Levels:
    """The declared levels where there are any, a categorical's own, or else the sorted values.

    A column that holds only 0 or only 1 gets both, so that new rows may have the other. That is
    not done for a 1 among columns that count from 1.
    """
    is_found = [x is None and not own for x, own in zip(declared, is_categorical, strict=True)]
    bits = [_bits_in(x) if found else None for x, found in zip(candidates, is_found, strict=True)]
    has_bits = all(bits) or any(0 in own for own in bits if own)
    chosen = []
    for i, labels in enumerate(candidates):
        title = column_title(names, i)
        if declared[i] is not None:
            labels = _check_declared(declared[i], title)
        elif bits[i] and (has_bits or isinstance(labels[0], bool | np.bool_)):
            labels = _both_bits(labels)
        elif is_found[i]:
            labels = sorted_labels(labels)
        if own_levels and declared[i] is None:
            labels = _check_declared(own_levels(i if names is None else names[i], labels), title)
        if len(labels) == 0:
            raise ValueError(f"{title} has no answers at all: leave it out, or declare its levels")
        chosen.append(labels)
    return Levels(tuple(chosen), names)


def _bits_in(labels: Labels) -> list[Any] | None:
    """The labels, if they are 0, 1 or both."""
    values = labels.tolist() if len(labels) <= 2 and labels.dtype.kind in "biufO" else []
    is_bit = (isinstance(x, NUMBERS | np.bool_) and x in (0, 1) for x in values)
    return values if values and all(is_bit) else None


def _both_bits(labels: Labels) -> Labels:
    kind = type(labels[0])
    return np.array([kind(0), kind(1)], labels.dtype)


def _seen(columns: Columns) -> list[NDArray[np.bool_]]:
    return rows.seen_codes(columns.codes, [len(values) for values in columns.values])


def declared_per_column(
    categories: Declared, names: tuple[Hashable, ...] | None, n_columns: int
) -> list[Any]:
    if isinstance(categories, str) or not isinstance(categories, Iterable):
        check_choice("categories, unless it is a list or a dict,", categories, ["auto"])
        return [None] * n_columns
    if isinstance(categories, Mapping):
        return by_column("categories", categories, names, n_columns)
    if len(categories) != n_columns:
        raise ValueError(f"categories has {len(categories)} entries for {n_columns} columns")
    return list(categories)


def by_column(
    argument: str, settings: Mapping[Any, Any], names: tuple[Hashable, ...] | None, n_columns: int
) -> list[Any]:
    """Each column's entry in a dict by name or, without names, by position. None if it has none."""
    keys = range(n_columns) if names is None else dict.fromkeys(names)
    strangers = [key for key in settings if key not in keys]
    if strangers:
        raise ValueError(f"{argument} names columns that X lacks: {listed(strangers)}")
    return [settings.get(key) for key in keys]


def _check_declared(declared: Any, title: str) -> Labels:
    if isinstance(declared, str | set) or not hasattr(declared, "__len__"):
        raise ValueError(f"the categories of {title} must be a list of levels, got {declared!r}")
    if len(declared) > MAX_LEVELS:
        raise ValueError(f"{title} declares {len(declared):,} levels; the limit is {MAX_LEVELS:,}")
    is_plain = isinstance(declared, np.ndarray) and declared.dtype.kind in "biuf"
    labels = np.array(declared) if is_plain else pd.Series(list(declared)).to_numpy()
    has_gap = labels.dtype.kind not in "biu" and pd.isna(labels).any()
    if labels.ndim != 1 or has_gap or len(set(python_labels(labels))) < len(labels):
        raise ValueError(f"the categories of {title} must be distinct, and none may be missing")
    return labels


def sorted_labels(labels: Labels) -> Labels:
    if labels.dtype != object:
        return np.sort(labels)
    keys = [(0, x, "") if isinstance(x, NUMBERS) else (1, 0, str(x)) for x in labels]
    return labels[sorted(range(len(labels)), key=keys.__getitem__)]


def python_labels(labels: Labels) -> list[Any]:
    """Python objects that compare equal whatever array type held them."""
    return pd.Index(labels).tolist() if labels.dtype.kind in "mM" else labels.tolist()
