"""The reader of a chain. It finds the sequences, and leaves the columns to the plain `Reader`."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter, itemgetter, methodcaller
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from pylod._support.labels import listed
from pylod._support.messages import Argument, Message
from pylod._support.warnings import recording
from pylod.data.clock import Clock
from pylod.data.columns import as_table, column_names, is_partitioned
from pylod.data.items_by_step import row_schema, widened, widened_schema
from pylod.data.levels import declared_per_column
from pylod.data.partitions import RemoteCases, over_parts
from pylod.data.questions import AmbiguousDataError, Question, inquiry
from pylod.data.reader import Reader, Rows
from pylod.data.schema import Roles, Schema
from pylod.data.sequence_parts import OnePart, Parts, open_parts
from pylod.data.sequence_rows import Stacked
from pylod.data.sequences import Sequences, are_series
from pylod.data.step_covariates import about_lacks, require_effects
from pylod.data.step_questions import (
    about_blank_steps,
    about_items,
    about_new_panel,
    about_one_sequence,
    about_order,
    about_spellings,
)
from pylod.data.steps import Census, EachSequence, Placed, usable
from pylod.data.table_questions import Scrutiny, refuse_weights_as_y
from pylod.data.timeline import LINKED_ROWS, Timeline
from pylod.data.weighting import Weighting, WeightTally


@dataclass(frozen=True)
class SequenceReader(Reader):
    """A `Reader` with a `HiddenMarkovModel`'s further settings, whose cases are `Sequences`.

    X may be `Stacked`. A caller must say that it `takes_sequences`, so that none mistakes the
    steps for independent rows.
    """

    sequence: Hashable | None = None
    time: Hashable | None = None
    first_covariates: tuple[Hashable, ...] = ()
    move_covariates: tuple[Hashable, ...] = ()
    moves_by_step: bool = False
    items_by_step: bool = False

    def learn(
        self,
        X: Any,
        sample_weight: ArrayLike | None = None,
        y: Any = None,
        roles_of: Callable[[Rows], Roles] | None = None,
    ) -> tuple[Schema, Any]:
        X, lengths = self._unstacked(X, y)
        timeline = self._timeline(column_names(getattr(X, "_meta", X)), X.shape[1])
        parts = open_parts(X, lengths, sample_weight, timeline, self.owner)
        with recording() as said, inquiry(self.as_given) as questions:
            if self.sequence is None and lengths is None:
                questions += about_one_sequence(parts, timeline)
            if self.time is not None:
                clock = Clock.learn(self.time, parts.gather, self.moves_by_step, questions)
                timeline = replace(timeline, clock=clock)
            placed = _placed(parts, timeline, questions)
            questions += about_items(placed, timeline)
            timeline = replace(timeline, n_steps=max(placed.gather(attrgetter("longest")))[0])
            schema = self._learn_columns(placed, timeline, sample_weight, y, roles_of)
            cases, census = _usable(self._encoded(placed, schema), schema, sample_weight)
            _require_moves(census)
            questions += about_blank_steps(cases, schema, timeline)
            if schema.covariates:
                require_effects(schema.covariates, timeline, partial(over_parts, cases))
            if self.counts_cases:
                questions += cases.weighting.questions()
        remarks = list(dict.fromkeys([*schema.notes.remarks, *map(str, said)]))
        schema = replace(schema, notes=replace(schema.notes, remarks=remarks))
        schema = widened_schema(schema, timeline)
        return schema, _widened(cases, schema)

    def read(
        self,
        schema: Schema,
        X: Any,
        sample_weight: ArrayLike | None = None,
        y: Any = None,
        fitted: Weighting | None = None,
    ) -> Any:
        with inquiry(self.as_given) as questions:
            parts = self._new_sequences(schema, X, sample_weight, y, fitted, questions)
            cases, _ = _usable(parts, row_schema(schema), sample_weight)
            if self.counts_cases:
                questions += cases.weighting.questions(fitted)
        return _widened(cases, schema)

    def each_row(self, schema: Schema, table: Any) -> Any:
        raise TypeError(LINKED_ROWS)

    def each_sequence(self, schema: Schema, X: Any, fitted: Weighting | None = None) -> Parts:
        """Every sequence of X, even an empty one, in parts that are each an `EachSequence`."""
        with inquiry(self.as_given) as questions:
            parts = self._new_sequences(schema, X, None, None, fitted, questions)
        return parts.map(lambda each: each._replace(cases=widened(each.cases, schema)))

    def _unstacked(self, X: Any, y: Any) -> Stacked:
        if not self.takes_sequences:
            raise TypeError(LINKED_ROWS)
        refuse_weights_as_y(y)
        X, lengths = X if isinstance(X, Stacked) else (X, None)
        _require_one_table(X)
        X, counts = X if self.takes_dask and is_partitioned(X) else as_table(X), np.asarray(y)
        if counts.ndim == 1 and counts.dtype.kind in "iuf" and len(counts) < len(X):
            finding = "the second argument is scikit-learn's y, but looks like lengths or weights"
            answer = Message("Pass it by name, as ", Argument("lengths"), "= or sample_weight=")
            raise AmbiguousDataError([Question("second argument", finding, answer)])
        return Stacked(X, lengths)

    def _timeline(self, names: tuple[Hashable, ...] | None, n_columns: int) -> Timeline:
        columns = tuple(range(n_columns)) if names is None else names
        keys = [key for key in (self.sequence, self.time) if key is not None]
        covariates = self.first_covariates + self.move_covariates
        if absent := [column for column in (*keys, *covariates) if column not in columns]:
            raise ValueError(
                f"X lacks columns that {self.owner} names: {listed(absent)}. An index counts as a "
                "column only after reset_index()"
            )
        if twice := [key for key in keys if key in covariates or keys.count(key) > 1]:
            raise ValueError(f"column {twice[0]!r} is named twice: give a copy of it another name")
        settings = self.first_covariates, self.move_covariates, self.moves_by_step
        timeline = Timeline(
            columns, names is not None, self.sequence, self.time, *settings, self.items_by_step
        )
        if not timeline.items:
            raise ValueError("X has no items, beside its sequence, time and covariates")
        return timeline

    def _learn_columns(
        self, placed: Parts, timeline: Timeline, sample_weight: Any, y: Any, roles_of: Any
    ) -> Schema:
        categories, weights = self.categories, None
        if not isinstance(categories, Mapping):
            declared = declared_per_column(categories, timeline.columns, len(timeline.columns))
            pairs = zip(timeline.columns, declared, strict=True)
            categories = {column: levels for column, levels in pairs if levels is not None}
        if sample_weight is not None:
            name = getattr(sample_weight, "name", None)
            weights = placed.as_table(methodcaller("sorted_weights", name))
        reader = Reader(self.owner, categories, self.handle_unknown, self.as_given, takes_dask=True)
        return reader.learn(placed.as_table(Placed.sorted_table), weights, y, roles_of)[0]

    def _encoded(self, placed: Parts, schema: Schema) -> Parts:
        return placed.map(methodcaller("encoded", schema, self.handle_unknown, self.owner))

    def _new_sequences(
        self,
        schema: Schema,
        X: Any,
        sample_weight: Any,
        y: Any,
        fitted: Weighting | None,
        questions: list[Question],
    ) -> Parts:
        timeline, schema = schema.timeline, row_schema(schema)
        assert timeline is not None
        X, lengths = self._unstacked(X, y)
        placed = _placed(
            open_parts(X, lengths, sample_weight, timeline, self.owner), timeline, questions
        )
        is_marked = timeline.sequence is not None or lengths is not None
        questions += about_new_panel(placed, timeline, fitted, is_marked)
        timeline.require_within(*max(placed.gather(attrgetter("longest"))))
        parts = self._encoded(placed, schema)
        found = parts.gather(partial(_about_new_rows, schema, y if sample_weight is None else None))
        questions += dict.fromkeys(question for own in found for question in own)
        return parts


def _require_one_table(X: Any) -> None:
    if issparse(X):
        raise TypeError("a HiddenMarkovModel takes no sparse rows: pass X.toarray()")
    is_list = isinstance(X, list | tuple) and len(X) > 0
    if getattr(X, "ndim", 0) == 3 or (is_list and getattr(X[0], "ndim", 0) == 2):
        raise ValueError(
            "X holds a table for each sequence, and must be one table of all the steps: pass "
            "np.concatenate(X), with lengths=[len(x) for x in X]"
        )


def _placed(parts: Parts, timeline: Timeline, questions: list[Question]) -> Parts:
    placed = parts.map(partial(Placed.of, timeline))
    questions += about_lacks(placed.gather(attrgetter("lacks")))
    if timeline.time is None:
        questions += max(placed.gather(about_order), key=len)
    if timeline.sequence is not None:
        questions += max(placed.gather(about_spellings), key=len)
    return placed


def _about_new_rows(schema: Schema, y: Any, each: EachSequence) -> list[Question]:
    if schema.is_discrete and y is None:
        return []
    scrutiny = Scrutiny(schema, each.cases.steps, len(each.rows.table))
    about_y = [] if y is None else scrutiny.about_second_argument(y)
    return [*scrutiny.about_reals(is_new=True), *about_y]


def _usable(parts: Parts, schema: Schema, sample_weight: Any) -> tuple[Any, list[Census]]:
    """The cases that hold an answer, with their weighting."""
    found = parts.map(partial(usable, schema))
    census: list[Census] = found.gather(itemgetter(1))
    tally = WeightTally.pooled([part.tally for part in census])
    schema.roles.note_left_out(tally.n_rows, sum(part.n_all for part in census), "sequences")
    weighting = Weighting.of(sample_weight, tally, len(census) == 1 and census[0].is_table)
    n_sequences = tally.n_rows if weighting.kind in ("fractions", "large weights") else tally.total
    mean_length = sum(part.n_steps for part in census) / tally.total
    if are_series(n_sequences, n_sequences * mean_length):
        weighting = weighting._replace(units_per_row=mean_length)
    counts_steps = weighting.units_per_row > 1
    cases = found.map(lambda part: part[0] and replace(part[0], counts_steps=counts_steps))
    if isinstance(cases, OnePart):
        return replace(cases.part, weighting=weighting), census
    return RemoteCases(cases.kept.parts, tally.total * weighting.units_per_row, weighting), census


def _widened(cases: Sequences | RemoteCases, schema: Schema) -> Sequences | RemoteCases:
    if isinstance(cases, Sequences):
        return widened(cases, schema)
    return replace(cases, parts=cases.keep(partial(widened, schema=schema)).parts)


def _require_moves(census: list[Census]) -> None:
    if max(part.longest for part in census) < 2:
        raise ValueError(
            "no sequence has an answer after its first step, as in data of one sample, so there "
            "are no transitions to fit: X needs a row for each step of each sequence"
        )
