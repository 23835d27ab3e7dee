"""The order of the work on a file: scan its rows, settle its columns, and make the survey."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pylod._support.checks import check_choice
from pylod._support.messages import Message, message_of, without_asides
from pylod._support.types import MISSING
from pylod._support.warnings import recording, warn
from pylod.data.design import Frequencies
from pylod.data.levels import UNKNOWN_POLICIES
from pylod.data.notes import Notes
from pylod.data.questions import Question, inquiry
from pylod.data.weighting import WeightTally
from pylod.files.cells import meaning
from pylod.files.codebook import (
    CARRIED_ROLES,
    COPIED,
    COVARIATE_ROLES,
    DESIGN_ROLES,
    ITEM,
    LEFT_OUT,
    SAMPLING_WEIGHT,
    SEQUENCE,
    TIME,
    WEIGHT,
    codebook_frame,
)
from pylod.files.coded_rows import CodedRows
from pylod.files.notices import facts_of, warn_of_choices
from pylod.files.panel import Steps, about_order_of_times, sequences_in, times_in
from pylod.files.proposals import Proposal
from pylod.files.questions import SAMPLING_WEIGHTS, ColumnQuestion, with_answers
from pylod.files.record import Survey, describe
from pylod.files.refusals import check_items, check_known
from pylod.files.request import ReadingPlan, Request
from pylod.files.scan import Scan
from pylod.files.study import design_of
from pylod.files.used_columns import UsedColumns
from pylod.files.weights import about_plain_weights, about_weights, ask_about_table


class SurveyReader:
    """Reads one file. Call `read` or `inspect` first; `rows` may follow `read`."""

    def __init__(self, path: str | os.PathLike[str], request: Request) -> None:
        self.path = Path(path).expanduser()
        self.policy = check_choice("handle_unknown", request.handle_unknown, UNKNOWN_POLICIES)
        with recording() as self._said:
            self.plan = plan = ReadingPlan(self.path, request, self._naming_the_file)
        self.table = plan.table
        self._columns = UsedColumns(plan)
        self._scan = Scan(self._columns)
        self.answers, self.entries = self._columns.answers, self._columns.entries
        in_order = [self.answers[i] for i in sorted(self.answers)]
        roles = {entry.role for entry in plan.entries}
        self._proposal = Proposal(
            in_order, list(self._columns.numbers.values()), plan.as_given, roles
        )
        self.steps: Steps | None = None  # of a panel, once it is read
        self._moves_by_step = request.moves_by_step
        self._about_steps: list[Question] = []

    def read(self, collapse: bool) -> Survey:
        has_design = bool(self.plan.chosen.with_role(*DESIGN_ROLES))
        are_counts = collapse and not has_design
        is_merged = are_counts and not self.plan.may_be_panel  # Designs and panels need every row.
        with recording() as said, inquiry(self.plan.as_given) as questions, self._naming_the_file():
            questions += self.table.questions
            try:
                whole = self._settled(is_merged)
            finally:
                # A bare fit takes any weights, and an analysis asks about them itself, unless
                # merging the rows has hidden what they were.
                found = list(with_answers(self._proposal.questions, self.plan.chosen.names))
                on_weights = [q for q in found if q.topic == SAMPLING_WEIGHTS]
                is_given = all(self._proposal.is_given(q.column) for q in on_weights)
                are_counts |= self.plan.weights is not None and is_given
                questions += [q for q in found if are_counts or q not in on_weights]
                questions += self._about_steps
            check_items(self._columns, whole)
            if self.plan.known:
                check_known(self._columns, self.policy)
            else:
                warn_of_choices(self._columns)
        answered = self._columns.is_answered(whole)
        is_lost = ~answered
        if self.steps:  # A blank step is a gap in its sequence, which is counted once.
            answered = self.steps.totals(answered) > 0
            is_lost = ~answered & self.steps.is_first
        n_unanswered = float(whole.weights[is_lost].sum())
        whole = replace(whole, weights=whole.weights * answered)
        if not whole.weights.any() and not self.plan.known:
            raise ValueError(f"cannot read {self.path}: every row with an answer has the weight 0")
        facts = facts_of(self._scan, whole, self.steps, int(whole.n_rows[is_lost].sum()))
        X, carried = self._columns.frames(whole)
        ordered = [
            v.name for made in self._columns.variables.values() for v in made if v.is_ordered
        ]
        description = describe(self.path.name, facts, X, whole.n_rows, set(ordered))
        description = replace(description, n_rows=description.n_rows // self.plan.n_waves)
        if is_merged:
            whole = whole.collapsed()
            counts = whole.weights > 0
            X, carried = (
                frame[counts].reset_index(drop=True) for frame in self._columns.frames(whole)
            )
            whole = replace(whole, weights=whole.weights[counts])
        codebook = self.codebook()
        by_role = {role: carried[self._columns.names_of(role)] for role in CARRIED_ROLES}
        with recording() as on_design, self._naming_the_file():
            weights: Any = design_of(by_role, whole.weights) if has_design else whole.weights
        notes = self._notes(ordered, [*self._said, *said, *on_design])
        if are_counts and not self.plan.known:
            is_counted = weights > 0
            if self.steps or about_plain_weights(
                WeightTally.of(X, weights[is_counted]), X[is_counted]
            ):
                weights = Frequencies(weights)
        if collapse and not self.plan.known:
            self._columns.drop_weightless_levels(X, np.asarray(weights) > 0)
        if self.steps:
            X = pd.concat([self.steps.columns, X], axis=1)
        ids = None if collapse else self._texts(whole, self.plan.ids)
        # pandas 2 caches the columns that were read, and those would lack the notes.
        X = notes.attach(X).copy(deep=False)
        return Survey(X, weights, ids, description, codebook, by_role, n_unanswered)

    def inspect(self) -> tuple[int, list[dict[str, Any]], list[Question]]:
        """Complete `entries`, even if no fit could follow.

        Returns the number of rows, the tally of each column, and what `read` would ask.
        """
        with self._naming_the_file():
            whole = self._settled(collapse=not self.plan.may_be_panel)
            on_columns = with_answers(self._proposal.questions, self.plan.chosen.names)
            found = [*self.table.questions, *on_columns, *self._about_steps]
            questions = [q for q in found if not self._proposal.is_given(q.column)]
            warn_of_choices(self._columns)
        for q in questions:  # These columns are not read as answers, so only their role is guessed.
            if isinstance(q, ColumnQuestion) and q.guess in (WEIGHT, SAMPLING_WEIGHT):
                i = self.plan.chosen.names.index(str(q.column))
                self.entries[i] = replace(self.entries[i], role=q.guess, reason=q.reason)
        n_rows, tallies = int(whole.n_rows.sum()), [dict[str, Any]() for _ in self.entries]
        for i, column in self.answers.items():
            tallies[i] = column.tally(n_rows)
        for i, values in zip(self._columns.numbers, whole.values.T, strict=True):
            guessed = [x for x in map(meaning, self.entries[i].missing) if not isinstance(x, str)]
            values = np.where(np.isin(values, guessed), np.nan, values)
            tallies[i]["gaps"] = int(whole.n_rows[np.isnan(values)].sum())
            if tallies[i]["gaps"] < n_rows:
                tallies[i]["range"] = [float(np.nanmin(values)), float(np.nanmax(values))]
        return n_rows // self.plan.n_waves, tallies, questions

    def rows(self) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """The file again, in chunks: IDs or row numbers with the copies, and a model's columns.

        A panel comes as one chunk, whose rows are those of `steps`.
        """
        plan, n_done = self.plan, 0
        with self._naming_the_file():
            parts = self._scan.parts(with_ids=True)
            for part in [CodedRows.joined(list(parts))] if plan.is_panel else parts:
                rows = np.arange(len(part.codes)) + n_done
                n_done += len(rows)
                X, carried = self._columns.frames(self._columns.in_levels(part))
                keys = [self._texts(part, i) for i in (plan.ids, *plan.steps.values())]
                if plan.ids is None and SEQUENCE not in plan.steps:
                    keys[0] = pd.Series(rows // plan.n_waves + 1, name="row")
                ids = pd.concat([*keys, carried[self._columns.names_of(COPIED)]], axis=1)
                yield ids, pd.concat([X, carried[self._columns.names_of(*COVARIATE_ROLES)]], axis=1)

    def codebook(self) -> pd.DataFrame:
        return codebook_frame([*self.entries, *self.plan.about_rows])

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            message = Message(f"cannot read {self.path}: ", message_of(error))
            raise ValueError(message) from error.__cause__

    def _settled(self, collapse: bool) -> CodedRows:
        """All the rows, with every column's role, kind and levels decided."""
        for doubt in self.table.doubts:
            warn(doubt)
        whole = self._scan.gather(collapse)
        self._place(whole)
        for column, codes in zip(self.answers.values(), whole.codes.T, strict=True):
            column.interpret(np.minimum(codes, 0) if column.is_given_up else codes, whole.n_rows)
        if not self.plan.known:
            self._propose(whole)
        self._columns.settle()
        # If all the items are boxes, the empty rows at the end are respondents who ticked none.
        if self._columns.all_are_boxes and self._scan.n_padding_rows:
            whole = CodedRows.joined([whole, self._scan.empty_rows(self._scan.n_padding_rows)])
            self._scan.n_padding_rows = 0
            self._place(whole)
        whole = self._columns.in_levels(whole)
        if self.steps and not self.plan.known:
            found = self.steps.about_codings(self._columns.frames(whole)[0])
            self._about_steps += [q for q in found if not self._proposal.is_given(q.column)]
        if self.plan.weights is not None and not self.plan.known:
            self._ask_about_weights(self.entries[self.plan.weights].name, whole)
        return whole

    def _ask_about_weights(self, name: str, whole: CodedRows) -> None:
        """Ask whether the weights are counts. In a panel, each sequence has one weight."""
        rows = pd.concat(self._columns.frames(whole), axis=1)[whole.weights > 0]
        tally = WeightTally.pooled(self._scan.tallies)
        if self.steps:
            weights = whole.weights[self.steps.is_first]
            cells = self.steps.side_by_side(np.hstack([whole.codes, whole.values]))
            rows = pd.DataFrame(cells[weights > 0])
            tally = WeightTally.of(rows, weights[weights > 0])
        self._proposal.questions += about_weights(name, tally, rows)

    def _propose(self, whole: CodedRows) -> None:
        """Decide what the user has left open about the columns, or ask about it."""
        proposal, columns = self._proposal, list(self.answers.values())
        varied = {j: c for j, c in enumerate(columns) if len(c.counts) > 1}
        echoes = [c.entry.name in c.values and c.entry.name in c.counts for c in varied.values()]
        if len(echoes) > 1 and all(echoes):
            names = [c.spellings[c.entry.name] for c in varied.values()]
            if (whole.codes[:, list(varied)] == names).all(axis=1).any():
                raise ValueError("a row of answers repeats the names of the columns: delete it")
        proposal.settle_the_plain()
        if not {WEIGHT, SAMPLING_WEIGHT} & proposal.roles and whole.n_rows.max() == 1:
            ask_about_table(proposal, columns, whole.codes, self.plan.passed_over, self.steps)
        proposal.settle_the_rest()
        proposal.ask_about_measurements(whole.values, whole.n_rows)
        for i, rows in self._columns.broke_off(whole).items():
            n_left = int(whole.n_rows[rows].sum())
            proposal.ask_about_dropouts(self.answers[i], n_left, whole.n_rows.sum())
        if self.plan.n_waves > 1 and self._columns.all_are_boxes:
            boxes = {j: c for j, c in enumerate(columns) if c.entry.role == ITEM}
            n_blank = int((whole.codes[:, list(boxes)] == MISSING).all(axis=1).sum())
            proposal.ask_about_blank_waves(list(boxes.values()), n_blank)

    def _place(self, whole: CodedRows) -> None:
        """Find the `steps` of a panel. If it is a panel only by a guess, errors are held back."""
        self._about_steps = []
        if not self.plan.may_be_panel:
            return
        with nullcontext() if self.plan.is_panel else suppress(ValueError):
            self.steps = self._steps(whole)
            found = [] if self.plan.known else self.steps.questions(self._moves_by_step)
            # The questions about columns that are taken as given are left to the model, which
            # records them.
            self._about_steps += [q for q in found if not self._proposal.is_given(q.column)]

    def _steps(self, whole: CodedRows) -> Steps:
        plan, n_rows = self.plan, len(whole.codes)
        if plan.n_waves > 1:
            taken = self._columns.names_of("", ITEM, *CARRIED_ROLES)
            return Steps.of_waves(n_rows, plan.n_waves, taken)
        sequences, times = (self._texts(whole, plan.steps.get(x)) for x in (SEQUENCE, TIME))
        if sequences is not None:
            sequences = sequences_in(sequences, self.entries[plan.steps[SEQUENCE]])
        if times is not None:
            i = plan.steps[TIME]
            labels = self.table.value_labels.get(i, {})
            times = times_in(times, self.entries[i], labels, plan.decimal)
            if times.dtype == "category":
                if not times.cat.ordered:
                    self._about_steps.append(about_order_of_times(times))
                self.entries[i] = replace(self.entries[i], levels=tuple(times.cat.categories))
                times = times.cat.as_ordered()
        return Steps(n_rows, sequences, times)

    def _texts(self, part: CodedRows, position: int | None) -> pd.Series | None:
        if position is None or part.texts is None:
            return None
        return part.texts[position].rename(self.entries[position].name)

    def _notes(self, ordered: list[str], said: list[str]) -> Notes:
        used = [entry for entry in self.entries if entry.role not in ("", LEFT_OUT, WEIGHT)]
        labels = {
            name: entry.label + name[len(entry.name) :]
            for entry in used
            for name in entry.item_names()
            if entry.label
        }
        remarks = list(filter(None, map(without_asides, said)))
        return Notes(labels, ordered, self.plan.remembered(used), remarks)
