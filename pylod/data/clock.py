"""How the values of a time column become the steps of a chain."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from pylod._support.labels import listed
from pylod._support.messages import Argument, Message
from pylod._support.types import Floats
from pylod._support.warnings import remark
from pylod.data.questions import Question
from pylod.data.respondents import Positions
from pylod.data.sequence_rows import SequenceRows
from pylod.data.sequences import Counts, are_series, edges_of

# Calls a function on each part of the rows, and lists the results.
GatherSequences: TypeAlias = Callable[[Callable[[SequenceRows], Any]], list[Any]]

MAX_ABSENT_STEPS = 10**8
_JITTER = 0.05  # of a step; times such as months in years have often been rounded
_BY_STEP = Argument("transitions", "'by step'")
_NUMBER_THEM = Message(
    "If each row is one step after the last, number the rows of each sequence 1, 2, 3, …. If the "
    "waves of a panel are unevenly spaced, pass ",
    _BY_STEP,
)


class Placement(NamedTuple):
    """Sequence i has the steps from `edges[i]` up to `edges[i + 1]`. Some may be absent."""

    edges: Counts
    step_of_row: Positions | None  # None if row i is step i

    @classmethod
    def in_given_order(cls, rows: SequenceRows) -> Self:
        steps = None if rows.is_in_order else rows.of_row.argsort(kind="stable").argsort()
        return cls(edges_of(rows.n_rows), steps)


@dataclass(frozen=True)
class Clock:
    """Turns times into steps, which are the `waves` if any, and otherwise lie `spacing` apart.

    Dates are counted in microseconds, or `in_months`. Whole days in a time zone are counted by the
    local clock (`is_local`), and other times in UTC, so that summer time moves neither. All the
    sequences begin at the `first` time if the clock `is_shared`, and else each with its first row.
    """

    column: Hashable
    first: Any
    waves: tuple[Any, ...] | None = None
    spacing: float = 1.0
    in_months: bool = False
    is_local: bool = False
    is_shared: bool = True

    @classmethod
    def learn(
        cls, column: Hashable, gather: GatherSequences, by_wave: bool, questions: list[Question]
    ) -> Self:
        """Finds the steps, and adds any doubts to `questions`.

        With `by_wave`, each time that occurs is a step.
        """
        first, *others = gather(lambda rows: _times(rows, column).unique())
        times = first.append(others).unique().sort_values()
        clock = cls(
            column,
            times[:1].tolist()[0],
            in_months=_are_months(times),
            is_local=_are_local_days(times),
        )
        if isinstance(times, pd.CategoricalIndex) and not by_wave:
            times = times.categories[times.codes[0] : times.codes[-1] + 1]
            by_wave = True
        if by_wave:
            clock = replace(clock, waves=tuple(times.tolist()))
        parts: Any = zip(*gather(clock._survey), strict=True)
        gaps, firsts, lasts, n_rows = map(np.concatenate, parts)
        numbers = clock._numbers(times)
        is_panel = not are_series(len(firsts), n_rows.sum())
        begin_together = len(firsts) > 1 and 2 * (firsts == numbers[0]).sum() >= len(firsts)
        is_shared = by_wave or is_panel or begin_together
        gaps = np.concatenate([gaps, np.diff(numbers)]) if is_shared else gaps
        gaps = gaps[gaps > 1e-14 * np.abs(numbers).max()]  # the rest are rounding
        spacing = float(np.median(gaps[gaps < 1.1 * gaps.min()])) if len(gaps) else 1.0
        clock = replace(clock, spacing=spacing, is_shared=bool(is_shared))

        n_absent = round((lasts - firsts).sum() / spacing + len(firsts) - n_rows.sum())
        skips_waves = is_panel and np.diff(numbers).max(initial=0) > 1.5 * spacing
        if skips_waves or n_absent > n_rows.sum():
            questions += clock._about_uneven(times, gaps)
        elif is_shared and not (begin_together or len(firsts) == 1):
            questions.append(clock._about_late_starts())
        elif n_absent:
            remark(f"column {column!r} skips {n_absent:,} steps, which count as gaps")
        return clock

    def place(self, rows: SequenceRows, may_begin_early: bool = True) -> Placement:
        order, numbers = self._sorted(rows)
        firsts = edges_of(rows.n_rows)[:-1]
        moves = np.diff(numbers, prepend=0.0) / self.spacing
        lead = (numbers[firsts] - self._numbers(pd.Index([self.first]))) / self.spacing
        if self.is_shared and not may_begin_early and lead.min() < -_JITTER:
            raise ValueError(
                f"{rows.name(int(lead.argmin()))} begins before {self.first} in column "
                f"{self.column!r}, but the model's parameters are by step, and begin there"
            )
        # A sequence that is earlier than all those of the fit begins with its own first row.
        moves[firsts] = 1 + np.maximum(lead, 0) * self.is_shared
        whole = np.rint(moves)
        if (is_off := (np.abs(moves - whole) > _JITTER) | (whole < 1)).any():
            raise self._refusal(rows, order[is_off.argmax()], moves[is_off.argmax()] < _JITTER)
        if whole.sum() - len(whole) > MAX_ABSENT_STEPS:
            raise ValueError(
                f"column {self.column!r} skips {whole.sum() - len(whole):,.0f} steps, and the "
                f"limit is {MAX_ABSENT_STEPS:,}: round the times, or begin new sequences after "
                "long pauses"
            )
        ends, steps = whole.astype(np.int64).cumsum(), np.empty(len(order), np.intp)
        steps[order] = ends - 1
        edges = np.concatenate([[0], ends[firsts + rows.n_rows - 1]])
        return Placement(edges, None if np.array_equal(steps, np.arange(len(steps))) else steps)

    def times(self, n_steps: int) -> pd.Index:
        """The times of the first `n_steps` steps of a sequence."""
        if self.waves is not None:
            if n_steps > len(self.waves):
                raise ValueError(f"column {self.column!r} has only {len(self.waves):,} waves")
            return pd.Index(self.waves[:n_steps])
        first, offsets = self.first, self.spacing * np.arange(n_steps)
        if self.in_months:
            return pd.Index([first + pd.DateOffset(months=round(n)) for n in offsets])
        if self.is_local:
            return (first.tz_localize(None) + pd.to_timedelta(offsets, "us")).tz_localize(first.tz)
        if isinstance(first, pd.Timestamp | pd.Timedelta):
            return first + pd.to_timedelta(offsets, "us")
        return pd.Index(first + (offsets if self.spacing % 1 else offsets.astype(np.int64)))

    def _numbers(self, times: Any) -> Floats:
        if self.waves is not None:
            steps = pd.Index(self.waves, dtype=object).get_indexer(times.astype(object))
            if steps.min() < 0:
                raise ValueError(
                    f"column {self.column!r} holds {listed(times[steps < 0].unique().tolist())}, "
                    f"which is none of the model's waves ({listed(list(self.waves))})"
                )
            return steps.astype(np.float64)
        if _kind_of(times) != _kind_of(pd.Index([self.first])):
            raise ValueError(f"column {self.column!r} must hold times like {self.first!r}")
        if self.is_local:
            times = times.tz_convert(self.first.tz).tz_localize(None)
        if self.in_months:
            return np.asarray(12 * times.year + times.month, np.float64)
        if isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex):
            times = times.as_unit("us")
        return np.asarray(
            getattr(times, "asi8", None) if times.dtype.kind in "mMO" else times, float
        )

    def _sorted(self, rows: SequenceRows) -> tuple[Positions, Floats]:
        """The rows in order of sequence and time, and their times as numbers."""
        times = _times(rows, self.column, needs_order=self.waves is None)
        if self.waves is None:
            numbers = self._numbers(times)
        else:
            codes, distinct = times.factorize()
            numbers = self._numbers(distinct)[codes]
        is_sorted = rows.is_in_order and ((np.diff(numbers) > 0) | (np.diff(rows.of_row) > 0)).all()
        order = np.arange(len(numbers)) if is_sorted else np.lexsort([numbers, rows.of_row])
        return order, numbers[order]

    def _survey(self, rows: SequenceRows) -> tuple[Floats, Floats, Floats, Counts]:
        """The distinct times between rows, and each sequence's first and last time, and rows."""
        order, numbers = self._sorted(rows)
        edges = edges_of(rows.n_rows)
        gaps = np.diff(numbers, prepend=0.0)
        gaps[edges[:-1]] = np.inf
        if gaps.min() == 0:
            raise self._refusal(rows, order[gaps.argmin()], True)
        return (
            pd.unique(gaps[gaps < np.inf]),
            numbers[edges[:-1]],
            numbers[edges[1:] - 1],
            rows.n_rows,
        )

    def _refusal(self, rows: SequenceRows, row: int, is_repeat: bool) -> ValueError:
        time, name = rows.table[self.column].iloc[row], rows.name(rows.of_row[row])
        if not is_repeat:
            finding = f"the times in column {self.column!r} are uneven: in {name}, {time} is not a "
            return ValueError(
                Message(f"{finding}whole number of steps after the time before. ", _NUMBER_THEM)
            )
        cure: Any = ["drop or merge the repeated rows"]
        if rows.labels is None and len(rows) == 1:
            cure = ["name the column that tells the sequences apart in ", Argument("sequence")]
        finding = f"time {time} of column {self.column!r} repeats in {name}"
        return ValueError(Message(f"{finding}, but a step has one row: ", *cure))

    def _about_uneven(self, times: pd.Index, gaps: Floats) -> Iterator[Question]:
        """Asks about times that skip steps of a grid. `place` refuses times that lie on no grid."""
        moves = gaps / self.spacing
        if (np.abs(moves - np.rint(moves)) <= _JITTER).all():
            shown = listed(list(map(str, times[:8].tolist())))
            finding = (
                f"the times in column {self.column!r} are uneven ({shown}), so the chain would "
                "move through steps that are absent"
            )
            yield Question("uneven times", finding, _NUMBER_THEM, self.column)

    def _about_late_starts(self) -> Question:
        finding = (
            f"most sequences begin after the first time in column {self.column!r}, {self.first}, "
            "so their first steps would count as absent"
        )
        answer = "If each has a clock of its own, subtract its first time from its times"
        return Question("late starts", finding, answer, self.column)


def _times(rows: SequenceRows, column: Hashable, needs_order: bool = True) -> pd.Index:
    times = rows.table[column]
    if (is_gap := times.isna().to_numpy()).any():
        raise ValueError(
            f"the time column {column!r} has no value in row {is_gap.argmax()}: every row needs one"
        )
    if isinstance(times.dtype, pd.CategoricalDtype) and times.dtype.ordered:
        return pd.Index(times)
    times = pd.Index(np.asarray(times) if times.dtype == "category" else times).infer_objects()
    content = pd.api.types.infer_dtype(times)
    if content in ("date", "datetime", "datetime64") or times.dtype.kind == "M":
        return pd.DatetimeIndex(times)
    if isinstance(times, pd.TimedeltaIndex | pd.PeriodIndex):
        return times
    if content not in ("integer", "floating", "mixed-integer-float", "decimal", "boolean"):
        if not needs_order:
            return times
        raise ValueError(
            f"the order of the times in column {column!r} is not known "
            f"({listed(times.unique().tolist())}): use numbers, dates or an ordered categorical"
        )
    numbers = times.to_numpy(np.int64 if content == "integer" else np.float64)
    if not np.isfinite(numbers).all():
        raise ValueError(f"the time column {column!r} contains infinity")
    return pd.Index(numbers)


def _kind_of(times: pd.Index) -> tuple[type, bool]:
    """Times of one kind can be compared: numbers, periods, and dates with or without a zone."""
    return type(times), getattr(times, "tz", None) is None


def _are_local_days(times: pd.Index) -> bool:
    return isinstance(times, pd.DatetimeIndex) and bool(times.tz) and len(set(times.time)) == 1


def _are_months(times: pd.Index) -> bool:
    if not isinstance(times, pd.DatetimeIndex) or len(times) < 2:
        return False
    is_one_day = times.day.nunique() == 1 or times.is_month_end.all()
    return bool(is_one_day and (12 * times.year + times.month).is_unique)
