"""Reading a raw table in chunks, and counting its rows."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pylod._support.checks import check_choice
from pylod._support.labels import listed
from pylod._support.messages import Aside, Message, message_of, without_asides
from pylod._support.types import MISSING, Codes, Floats
from pylod._support.warnings import recording, warn
from pylod.data.cases import distinct_rows
from pylod.data.design import Frequencies
from pylod.data.levels import UNKNOWN_POLICIES
from pylod.data.notes import Notes
from pylod.data.questions import Question, inquiry
from pylod.data.weighting import WeightTally
from pylod.files.answers import Answers, Variable
from pylod.files.arguments import EXCLUDE, MISSING_VALUES, UNKNOWN_AS_GAP
from pylod.files.cells import as_text, meaning
from pylod.files.choices import broke_off
from pylod.files.codebook import (
    BROKE_OFF,
    CARRIED_ROLES,
    CATEGORICAL,
    CHOICES,
    COPIED,
    COVARIATE_ROLES,
    DESIGN_ROLES,
    ITEM,
    LEFT_OUT,
    NUMBER_KINDS,
    SAMPLING_WEIGHT,
    SEQUENCE,
    STUDY_ROLES,
    TICK_BOX,
    TIME,
    WEIGHT,
    codebook_frame,
)
from pylod.files.numbers import Numbers
from pylod.files.panel import Steps, about_order_of_times, sequences_in, times_in
from pylod.files.proposals import Proposal, notices
from pylod.files.questions import SAMPLING_WEIGHTS, ColumnQuestion, with_answers
from pylod.files.record import Survey, describe
from pylod.files.request import ReadingPlan, Request
from pylod.files.study import design_of
from pylod.files.weights import about_plain_weights, about_weights, ask_about_table

MAX_HELD_CELLS = 2**29


@dataclass(frozen=True)
class _Part:
    """Rows, or patterns that each stand for `n_rows` rows."""

    codes: Codes  # of spellings or, once the columns are settled, of levels
    values: Floats  # of the columns that are read as numbers
    weights: Floats
    n_rows: Floats
    texts: pd.DataFrame | None = None  # the IDs, sequences and times, by position in the file


class SurveyReader:
    """Reads one file. Call `read` or `inspect` first; `rows` may follow `read`."""

    def __init__(self, path: str | os.PathLike[str], request: Request) -> None:
        self.path = Path(path).expanduser()
        self.policy = check_choice("handle_unknown", request.handle_unknown, UNKNOWN_POLICIES)
        with recording() as self._said:
            self.plan = plan = ReadingPlan(self.path, request, self._naming_the_file)
        self.table = table = plan.table
        self.answers: dict[int, Answers] = {}
        self.numbers: dict[int, Numbers] = {}
        for i in plan.to_read:
            entry, labels = plan.entries[i], table.value_labels.get(i, {})
            if entry.kind in NUMBER_KINDS:
                entry = replace(entry, role=entry.role or ITEM)
                self.numbers[i] = Numbers(entry, labels, plan.decimal, table.point_is_doubtful)
            else:
                self.answers[i] = Answers(entry, labels, plan.decimal, plan.known.get(i))
        self._columns: dict[int, Any] = dict(sorted((self.answers | self.numbers).items()))
        in_order = [self.answers[i] for i in sorted(self.answers)]
        roles = {entry.role for entry in plan.entries}
        self._proposal = Proposal(in_order, list(self.numbers.values()), plan.as_given, roles)
        self.entries = list(plan.entries)
        self.variables: dict[int, list[Variable]] = {}  # by position in the file
        self._n_skipped = self._n_padding_rows = 0
        self._tallies: list[WeightTally] = []  # of each chunk's weights
        self.steps: Steps | None = None  # of a panel, once it is read
        self._moves_by_step = request.moves_by_step
        self._about_times: list[Question] = []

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
                questions += self._about_times
            self._check_items(whole)
            if self.plan.known:
                self._check_known()
            else:
                self._warn()
        answered = self._is_answered(whole)
        if self.steps:  # A blank step is a gap in its sequence.
            answered = self.steps.totals(answered) > 0
        is_lost = ~answered & self._is_respondent
        n_unanswered = float(whole.weights[is_lost].sum())
        whole = replace(whole, weights=whole.weights * answered)
        if not whole.weights.any() and not self.plan.known:
            raise ValueError(f"cannot read {self.path}: every row with an answer has the weight 0")
        facts = self._facts(whole, int(whole.n_rows[is_lost].sum()))
        X, carried = self._frames(whole)
        ordered = [v.name for made in self.variables.values() for v in made if v.is_ordered]
        description = describe(self.path.name, facts, X, whole.n_rows, set(ordered))
        description = replace(description, n_rows=description.n_rows // self.plan.n_waves)
        if is_merged:
            whole = _collapsed(whole)
            counts = whole.weights > 0
            X, carried = (frame[counts].reset_index(drop=True) for frame in self._frames(whole))
            whole = replace(whole, weights=whole.weights[counts])
        codebook = self.codebook()
        by_role = {role: carried[self._names_of(role)] for role in CARRIED_ROLES}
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
            self._drop_weightless_levels(X, np.asarray(weights) > 0)
        if self.steps:
            X = pd.concat([self.steps.columns, X], axis=1)
        ids = None if collapse else self._texts(whole, self.plan.ids)
        # pandas 2 caches the columns that were read, and those would lack the notes.
        X = notes.attach(X).copy(deep=False)
        return Survey(X, weights, ids, description, codebook, by_role, n_unanswered)

    @property
    def _is_respondent(self) -> Any:
        """A mask of the rows to count: all of them, or in a panel one of each sequence."""
        return self.steps.is_first if self.steps else True

    def _texts(self, part: _Part, position: int | None) -> pd.Series | None:
        if position is None or part.texts is None:
            return None
        return part.texts[position].rename(self.entries[position].name)

    def _place(self, whole: _Part) -> None:
        """Find the `steps` of a panel. If it is a panel only by a guess, errors are held back."""
        self._about_times = []
        if not self.plan.may_be_panel:
            return
        with nullcontext() if self.plan.is_panel else suppress(ValueError):
            self.steps = self._steps(whole)
            found = [] if self.plan.known else self.steps.questions(self._moves_by_step)
            # The questions about columns that are taken as given are left to the model, which
            # records them.
            self._about_times += [q for q in found if not self._proposal.is_given(q.column)]

    def _steps(self, whole: _Part) -> Steps:
        plan, n_rows = self.plan, len(whole.codes)
        if plan.n_waves > 1:
            taken = self._names_of("", ITEM, *CARRIED_ROLES)
            return Steps.of_waves(n_rows, plan.n_waves, taken)
        sequences, times = (self._texts(whole, plan.steps.get(x)) for x in (SEQUENCE, TIME))
        if sequences is not None:
            sequences = sequences_in(sequences, self.entries[plan.steps[SEQUENCE]])
        if times is not None:
            i = plan.steps[TIME]
            labels = self.table.value_labels.get(i, {})
            times = times_in(times, self.entries[i], labels, plan.decimal)
            if times.dtype == "category":
                self._about_times += [] if times.cat.ordered else [about_order_of_times(times)]
                self.entries[i] = replace(self.entries[i], levels=tuple(times.cat.categories))
                times = times.cat.as_ordered()
        return Steps(n_rows, sequences, times)

    def codebook(self) -> pd.DataFrame:
        return codebook_frame([*self.entries, *self.plan.about_rows])

    def _drop_weightless_levels(self, X: pd.DataFrame, is_counted: Any) -> None:
        """Drop the levels that only rows of weight 0 have, which would count as parameters."""
        for column in self.answers.values():
            name = column.entry.name
            if name in X and not column.has_own_levels and column.entry.kind != TICK_BOX:
                given = X[name][is_counted].cat.remove_unused_categories().cat.categories
                if len(given) < len(X[name].cat.categories):
                    X[name] = X[name].cat.set_categories(given)

    def _names_of(self, *roles: str) -> list[str]:
        return [
            name
            for role in roles
            for e in self.entries
            if e.role == role
            for name in e.item_names()
        ]

    def inspect(self) -> tuple[int, list[dict[str, Any]], list[Question]]:
        """Complete `entries`, even if no fit could follow.

        Returns the number of rows, the tally of each column, and what `read` would ask.
        """
        with self._naming_the_file():
            whole = self._settled(collapse=not self.plan.may_be_panel)
            on_columns = with_answers(self._proposal.questions, self.plan.chosen.names)
            found = [*self.table.questions, *on_columns, *self._about_times]
            questions = [q for q in found if not self._proposal.is_given(q.column)]
            self._warn()
        for q in questions:  # These columns are not read as answers, so only their role is guessed.
            if isinstance(q, ColumnQuestion) and q.guess in (WEIGHT, SAMPLING_WEIGHT):
                i = self.plan.chosen.names.index(str(q.column))
                self.entries[i] = replace(self.entries[i], role=q.guess, reason=q.reason)
        n_rows, tallies = int(whole.n_rows.sum()), [dict[str, Any]() for _ in self.entries]
        for i, column in self.answers.items():
            tallies[i] = column.tally(n_rows)
        for i, values in zip(self.numbers, whole.values.T, strict=True):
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
            parts = self._parts(with_ids=True)
            for part in [_joined(list(parts))] if plan.is_panel else parts:
                rows = np.arange(len(part.codes)) + n_done
                n_done += len(rows)
                X, carried = self._frames(self._in_levels(part))
                keys = [self._texts(part, i) for i in (plan.ids, *plan.steps.values())]
                if plan.ids is None and SEQUENCE not in plan.steps:
                    keys[0] = pd.Series(rows // plan.n_waves + 1, name="row")
                ids = pd.concat([*keys, carried[self._names_of(COPIED)]], axis=1)
                yield ids, pd.concat([X, carried[self._names_of(*COVARIATE_ROLES)]], axis=1)

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            message = Message(f"cannot read {self.path}: ", message_of(error))
            raise ValueError(message) from error.__cause__

    def _parts(self, with_ids: bool) -> Iterator[_Part]:
        """The file's rows, a chunk at a time.

        Empty rows are respondents, unless they lack an ID and a weight, or pad the end.
        """
        plan = self.plan
        keys = [i for i in (plan.ids, *plan.steps.values()) if i is not None]
        extras = keys if plan.weights is None else [*keys, plan.weights]
        if plan.weights is not None:
            doubt = self.table.point_is_doubtful
            weighing = Numbers(plan.entries[plan.weights], {}, plan.decimal, doubt)
        n_seen = n_waiting = self._n_skipped = 0
        for chunk in self.table.chunks([*plan.to_read, *extras]):
            chunk.index = pd.Index(np.arange(n_seen, n_seen + len(chunk)) // plan.n_waves + 1)
            n_seen += len(chunk)
            codes = _side_by_side([c.add(chunk[i]) for i, c in self.answers.items()], len(chunk))
            values = _side_by_side(
                [c.measurements(chunk[i]) for i, c in self.numbers.items()], len(chunk), np.float64
            )
            filled = (codes.max(axis=1, initial=MISSING) > MISSING) | ~np.isnan(values).all(axis=1)
            for i in [*self.numbers, *extras]:
                filled[~filled] = [bool(as_text(cell)) for cell in chunk[i][~filled]]
            filled = filled.reshape(-1, plan.n_waves).any(axis=1).repeat(plan.n_waves)
            if extras:
                self._n_skipped += int((~filled).sum())
                if not filled.all():
                    codes, values, chunk = codes[filled], values[filled], chunk[filled]
            else:
                end = len(filled) - int(filled[::-1].argmax()) if filled.any() else 0
                if end and n_waiting:
                    yield self._empty_rows(n_waiting)
                n_waiting = len(filled) - end + n_waiting * (not end)
                codes, values = codes[:end], values[:end]
            if len(codes):
                weights = ones = np.ones(len(codes))
                texts = None
                if with_ids and keys:
                    texts = pd.DataFrame({i: [*map(as_text, chunk[i].to_numpy())] for i in keys})
                if plan.weights is not None:
                    weights = weighing.weights(chunk[plan.weights])
                yield _Part(codes, values, weights, ones, texts)
        # Rows that are empty only in our columns are respondents, at the end too.
        self._n_padding_rows = (
            0 if self._all_are_boxes else min(n_waiting, self.table.n_padding_rows)
        )
        if n_last := n_waiting - self._n_padding_rows:
            yield self._empty_rows(n_last)

    def _empty_rows(self, n_rows: int) -> _Part:
        self._check_room(n_rows)
        codes = np.full((n_rows, len(self.answers)), MISSING, np.int16)
        values = np.full((n_rows, len(self.numbers)), np.nan)
        return _Part(codes, values, np.ones(n_rows), np.ones(n_rows))

    def _gather(self, collapse: bool) -> _Part:
        parts: list[_Part] = []
        for part in self._parts(with_ids=not collapse):
            self._tallies.append(WeightTally.of(part.codes, part.weights[part.weights > 0]))
            parts.append(_collapsed(part) if collapse else part)
            n_held = sum(len(part.codes) for part in parts)
            self._check_room(n_held)
            # Merging only when the backlog has doubled keeps the whole count linear.
            if collapse and n_held > 2 * len(parts[0].codes):
                parts = [_collapsed(_joined(parts))]
        if not parts:
            raise ValueError("it has no rows of answers")
        return _joined(parts)

    def _check_room(self, n_rows: int) -> None:
        if n_rows * max(len(self.answers) + 4 * len(self.numbers), 8) > MAX_HELD_CELLS:
            raise ValueError(f"its rows need more than the limit of {MAX_HELD_CELLS:,} cells")

    def _settled(self, collapse: bool) -> _Part:
        """All the rows, with every column's role, kind and levels decided."""
        for doubt in self.table.doubts:
            warn(doubt)
        whole = self._gather(collapse)
        self._place(whole)
        for column, codes in zip(self.answers.values(), whole.codes.T, strict=True):
            column.interpret(np.minimum(codes, 0) if column.is_given_up else codes, whole.n_rows)
        if not self.plan.known:
            self._propose(whole)
        for column in self.answers.values():
            role = column.entry.role or ITEM
            kind = CATEGORICAL if role in (ITEM, *CARRIED_ROLES) and role != SAMPLING_WEIGHT else ""
            column.change(role=role, kind=column.entry.kind or kind)
        self.variables = {
            i: column.variables()
            for i, column in self.answers.items()
            if column.entry.role != LEFT_OUT and column.entry.kind not in ("", *NUMBER_KINDS)
        }
        # Those rows are respondents who ticked no box.
        if self._all_are_boxes and self._n_padding_rows:
            whole = _joined([whole, self._empty_rows(self._n_padding_rows)])
            self._n_padding_rows = 0
            self._place(whole)
        for i, source in self._columns.items():
            self.entries[i] = source.entry
        whole = self._in_levels(whole)
        if self.plan.weights is not None and not self.plan.known:
            rows = pd.concat(self._frames(whole), axis=1)[whole.weights > 0]
            name, tally = self.entries[self.plan.weights].name, WeightTally.pooled(self._tallies)
            if self.steps:
                weights = whole.weights[self.steps.is_first]
                cells = self.steps.side_by_side(np.hstack([whole.codes, whole.values]))
                rows = pd.DataFrame(cells[weights > 0])
                tally = WeightTally.of(rows, weights[weights > 0])
            self._proposal.questions += about_weights(name, tally, rows)
        return whole

    def _propose(self, whole: _Part) -> None:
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
        for i, rows in self._broke_off(whole).items():
            n_left = int(whole.n_rows[rows].sum())
            proposal.ask_about_dropouts(self.answers[i], n_left, whole.n_rows.sum())
        if self.plan.n_waves > 1 and self._all_are_boxes:
            boxes = {j: c for j, c in enumerate(columns) if c.entry.role == ITEM}
            n_blank = int((whole.codes[:, list(boxes)] == MISSING).all(axis=1).sum())
            proposal.ask_about_blank_waves(list(boxes.values()), n_blank)

    def _broke_off(self, part: _Part) -> dict[int, Any]:
        """For each column of boxes, the rows of those who may have left before it."""
        items = [i for i, column in self._columns.items() if column.entry.role in ("", ITEM)]
        is_box = [self._columns[i].entry.kind in (TICK_BOX, CHOICES) for i in items]
        if all(is_box) or not any(is_box):
            return {}
        filled = dict(zip(self.answers, part.codes.T != MISSING, strict=True))
        filled |= dict(zip(self.numbers, ~np.isnan(part.values.T), strict=True))
        return {items[j]: x for j, x in broke_off(is_box, [filled[i] for i in items]).items()}

    @property
    def _all_are_boxes(self) -> bool:
        """Whether all items are boxes, so that a row with no cell filled has said no to each."""
        kinds = {c.entry.kind for c in self._columns.values() if c.entry.role in ("", ITEM)}
        return bool(kinds) and kinds <= {TICK_BOX, CHOICES}

    def _in_levels(self, part: _Part) -> _Part:
        """The part with the codes of levels in place of those of spellings.

        An empty box says no, unless the row has no answer at all, as when someone broke off.
        """
        spellings = dict(zip(self.answers, part.codes.T, strict=True))
        made = [(i, v) for i, variables in self.variables.items() for v in variables]
        codes = _side_by_side([v.level_of[spellings[i]] for i, v in made], len(part.codes))
        items = [(j, i, v) for j, (i, v) in enumerate(made) if self.entries[i].role == ITEM]
        boxes = [j for j, _, variable in items if variable.level_of[-1] != MISSING]
        if boxes and not self._all_are_boxes:
            took_part = self._has_numbers(part)
            for j, i, _ in items:
                took_part |= (codes[:, j] != MISSING) & (spellings[i] != MISSING)
            codes[np.ix_(~took_part, boxes)] = MISSING
            left = self._broke_off(part)
            for j, i, _ in items:
                if BROKE_OFF in self.entries[i].missing and i in left:
                    codes[left[i], j] = MISSING
        return replace(part, codes=codes)

    def _has_numbers(self, part: _Part) -> Any:
        is_item = np.array([self.entries[i].role == ITEM for i in self.numbers], bool)
        return ~np.isnan(part.values[:, is_item]).all(axis=1)

    def _is_answered(self, part: _Part) -> Any:
        is_item = [self.entries[i].role == ITEM for i, made in self.variables.items() for _ in made]
        codes = part.codes if all(is_item) else part.codes[:, is_item]
        return (codes.max(axis=1, initial=MISSING) > MISSING) | self._has_numbers(part)

    def _frames(self, part: _Part) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The items, and what is carried beside them."""
        codes, values = iter(part.codes.T), iter(part.values.T)
        items: dict[str, Any] = {}
        carried: dict[str, Any] = {}
        for i in self.plan.to_read:
            made = [(v.name, v.categorical(next(codes))) for v in self.variables.get(i, [])]
            for name, cells in (
                [(self.entries[i].name, next(values))] if i in self.numbers else made
            ):
                if name in items or name in carried:
                    raise self.entries[i].mistake(f"two columns would be named {name!r}")
                (items if self.entries[i].role == ITEM else carried)[name] = cells
        items = {name: items[name] for name in self.plan.item_names or items}
        index = pd.RangeIndex(len(part.codes))
        return pd.DataFrame(items, index), pd.DataFrame(carried, index)

    def _check_known(self) -> None:
        """Stop at answers that the model has never seen or, if the user allows it, warn of them."""
        findings = []
        for i, column in self.answers.items():
            if column.unknown:
                name = self.table.names[i]
                finding = f"column {name!r} holds {listed(column.unknown)}"
                findings.append(f"{finding}, which the model does not know")
                if self.policy == "error":
                    levels = listed(column.known or column.entry.levels)
                    finding = f"{findings[0]} (it has {levels}): list codes for gaps in "
                    raise ValueError(Message(finding, MISSING_VALUES, ", or pass ", UNKNOWN_AS_GAP))
        if findings:
            more = (
                f", as it does such answers in {len(findings) - 1:,} more" if findings[1:] else ""
            )
            warn(Aside(f"{findings[0]} and reads as a gap{more}"))

    def _warn(self) -> None:
        found = set().union(*(column.missing_found for column in self._columns.values()))
        codes = {meaning(text, self.plan.decimal) for text in self.plan.missing} - {BROKE_OFF}
        if unused := sorted(codes - found, key=str):
            warn(f"{listed(unused)} is listed as missing, but no answer is spelled that way")
        names = self.table.names
        if repeated := [names[i] for i in self.variables if self.entries[i].name != names[i]]:
            warn(f"columns that share a name are numbered: {listed([*dict.fromkeys(repeated)])}")
        for line in notices(self.entries, list(self.answers.values())):
            warn(line)

    def _check_items(self, whole: _Part) -> None:
        """Refuse the columns that the user has named, and that no model could take."""
        if not any(entry.role == ITEM for entry in self.entries):
            raise ValueError(
                Message("no column is left for the answers: ", *notices(self.entries, []))
            )
        if self.plan.known:
            return
        empty = Message("it has no answers at all: leave it out with ", EXCLUDE)
        for numbers, values in zip(self.numbers.values(), whole.values.T, strict=True):
            if np.isnan(values).all() and numbers.entry.role == ITEM:
                raise numbers.entry.mistake(empty)
        for i, variables in self.variables.items():
            column, entry = self.answers[i], self.entries[i]
            if entry.role != ITEM or entry.kind == TICK_BOX:
                continue
            if not column.counts and not (variables and variables[0].levels):
                raise entry.mistake(empty)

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

    def _facts(self, whole: _Part, n_unanswered: int) -> list[str]:
        unit = "sequences" if self.plan.steps else "rows"
        counts: Mapping[str, int] = {
            "columns without a name, which hold no answers": self.table.names.count(""),
            "empty rows skipped": (self._n_skipped + self._n_padding_rows) // self.plan.n_waves,
            "error cells, which are gaps": sum(c.n_errors for c in self.answers.values()),
            f"{unit} without an answer, which count for nothing": n_unanswered,
            "sequences": len(self.steps.rows) if self.steps and self.plan.steps else 0,
            "waves": len(self.table.waves),
        }
        remarks = [*self.table.notes, *(f"{what}: {n:,}" for what, n in counts.items() if n)]
        for i, entry in enumerate(self.entries):
            if entry.role in STUDY_ROLES:
                levels = entry.levels or [x for v in self.variables.get(i, []) for x in v.levels]
                how = "numbers" if i in self.numbers else f"{len(levels):,} levels"
                remarks.append(f"{entry.role} {entry.name!r}: {how}")
        if self.plan.weights is not None:
            entry, total = (
                self.entries[self.plan.weights],
                whole.weights.sum(where=self._is_respondent),
            )
            declared = (
                ", which the file declares," if self.plan.weights == self.table.weights else ""
            )
            remarks.append(f"the weights in {entry.name!r}{declared} sum to {total:,.10g}")
        return remarks


def _side_by_side(columns: Sequence[Any], n_rows: int, dtype: Any = np.int16) -> Any:
    return np.column_stack(columns) if columns else np.empty((n_rows, 0), dtype)


def _joined(parts: list[_Part]) -> _Part:
    texts = [part.texts for part in parts if part.texts is not None]
    return _Part(
        np.concatenate([part.codes for part in parts]),
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.weights for part in parts]),
        np.concatenate([part.n_rows for part in parts]),
        pd.concat(texts, ignore_index=True) if texts else None,
    )


def _collapsed(part: _Part) -> _Part:
    n_coded, has_values = part.codes.shape[1], part.values.shape[1]
    words = np.hstack([part.codes, part.values.view(np.int16)]) if has_values else part.codes
    words, pattern_of_row = distinct_rows(words)
    values = np.ascontiguousarray(words[:, n_coded:]).view(np.float64)
    weights, n_rows = (
        np.bincount(pattern_of_row, each).astype(np.float64) for each in (part.weights, part.n_rows)
    )
    return _Part(words[:, :n_coded], values, weights, n_rows)
