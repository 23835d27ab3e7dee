"""From the arguments, the codebook and a model's memory to a plan of what is read."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from pylod._support.checks import check_choice
from pylod._support.messages import Message
from pylod.data.questions import AsGiven, check_as_given
from pylod.estimator import fitted_columns, fitted_reading
from pylod.files.arguments import COLUMNS
from pylod.files.cells import RawTable, as_text
from pylod.files.codebook import (
    AS_NUMBERS,
    CARRIED_ROLES,
    CATEGORICAL,
    CHOICES,
    COVARIATE_ROLES,
    ID,
    ITEM,
    KINDS,
    LEFT_OUT,
    ROWS,
    SAMPLING_WEIGHT,
    SEQUENCE,
    STEP_ROLES,
    STUDY_ROLES,
    TICK_BOX,
    TIME,
    WEIGHT,
    CodebookSource,
    Entry,
    read_codebook,
)
from pylod.files.exporters import records
from pylod.files.formats import open_table
from pylod.files.panel import about_long_file
from pylod.files.questions import guess_of
from pylod.files.selection import Selection
from pylod.files.study import choose_kinds
from pylod.files.waves import stacked


@dataclass(frozen=True)
class Scorer:
    """A model that is to score the rows. A column of numbers has None for its levels."""

    categories: Sequence[Any]
    names: Sequence[str] | None = None
    reading: Mapping[str, Any] = field(default_factory=dict)  # from `ReadingPlan.remembered`
    steps: Mapping[str, Any] | None = None  # of a chain: its columns that have `STEP_ROLES`

    @classmethod
    def of(cls, model: Any) -> Self:
        names = fitted_columns(model)
        categories, reading = fitted_reading(model)
        steps = reading.get("steps")
        if names is not None:
            names = tuple(str(name) for name in names if name not in (steps or {}).values())
        return cls(categories, names, reading, steps)


@dataclass(frozen=True)
class Request:
    """The arguments of `read_survey`. `roles` and `kinds` list the columns that have each."""

    codebook: CodebookSource | None = None
    columns: Sequence[str] | None = None
    roles: Mapping[str, Sequence[str]] = field(default_factory=dict)
    kinds: Mapping[str, Sequence[str]] = field(default_factory=dict)
    missing: Any = ()
    scorer: Scorer | None = None
    handle_unknown: str = "error"
    decimal: str | None = None
    layout: Mapping[str, Any] = field(default_factory=dict)  # the options of `open_table`
    as_given: AsGiven = False
    waves: Sequence[Sequence[str]] = ()  # the columns of each wave of a wide panel
    moves_by_step: bool = False  # A chain's times may then be uneven.


class ReadingPlan:
    """Which columns of a file are read, and in what roles.

    `entries` has one entry for each column of the file, and `to_read` holds the positions of the
    items and of what is carried beside them. `blame` is a context that names the file of answers in
    an error.
    """

    def __init__(
        self, path: Path, request: Request, blame: Callable[[], AbstractContextManager[None]]
    ) -> None:
        memory = request.scorer.reading if request.scorer else {}
        self.decimal = request.decimal or memory.get("decimal")
        if self.decimal is not None:
            check_choice("decimal", self.decimal, [".", ","])
        check_as_given(request.as_given)
        for kind in request.kinds:
            check_choice("the kind of an item", kind, KINDS)
        codebook = [] if request.codebook is None else read_codebook(request.codebook)
        self.layout = {k: v for k, v in request.layout.items() if v is not None}
        on_rows = [entry for entry in codebook if entry.name == ROWS and not entry.role]
        self.known: dict[int, list[Any] | None] = {}
        self.item_names: Sequence[str] | None = None
        self.missing: list[str] = []
        with blame():
            self.table = self._open(path, memory if request.columns is None else {})
            self.about_rows: list[Entry] = []  # the codebook's row that answers for the rows
            if request.as_given is not True:
                self._guess_rows(path, {k: v for entry in on_rows for k, v in entry.recode})
            self._header, columns = _fingerprint(self.table), request.columns
            is_long = any(request.roles.get(role) for role in STEP_ROLES)
            if waves := request.waves or (not is_long and memory.get("waves")):
                known = request.scorer.names if request.scorer else None
                self.table = stacked(self.table, waves, known or [], memory.get("waves", []))
                n_items = len(self.table.waves[0])
                is_range = n_items > len(waves[0])
                columns = [f"1-{n_items}"] if is_range else self.table.names[:n_items]
            self.chosen = chosen = Selection(self.table)
            chosen.follow([entry for entry in codebook if entry not in on_rows])
            if columns is not None:
                chosen.choose_items(as_list(columns))
            chosen.set_kinds(request.kinds)
            chosen.assign(request.roles)
            if request.scorer:
                self._take_model_columns(request.scorer, request.columns is not None)
            else:
                self._take_declarations()
            self._add_missing(request.missing)
            given: Any = request.as_given
            self.as_given: Any = (
                [chosen.names[i] for i in chosen.expand(as_list(given))]
                if np.iterable(given)
                else given
            )
            is_chain = request.scorer is not None and request.scorer.steps is not None
            self.is_panel = bool(waves or chosen.with_role(*STEP_ROLES) or is_chain)
            if waves and (both := chosen.with_role(*STEP_ROLES)):
                raise chosen.entries[both[0]].mistake("a wide panel has no sequence and no time")
            if not (waves or request.scorer):
                asked = about_long_file(self.table, chosen, self.as_given)
                self.table = replace(self.table, questions=[*self.table.questions, *asked])
            choose_kinds(self.table, chosen, self.as_given)
            items = self._open_items()
            if not items:
                raise ValueError("no column is left for the answers")
        self.to_read = items + chosen.with_role(*CARRIED_ROLES)
        # These are not read, although the user has not said to leave them out.
        self.passed_over = [chosen.names[i] for i in sorted({*chosen.with_role("")} - {*items})]
        for i in set(chosen.with_role("", ITEM)).difference(items):
            chosen.change(i, role=LEFT_OUT)
        self.entries = chosen.entries
        self.ids, self.weights = (next(iter(chosen.with_role(r)), None) for r in (ID, WEIGHT))
        self.steps = {role: i for role in (SEQUENCE, TIME) for i in chosen.with_role(role)}
        # The file may be a panel only by a guess.
        self.may_be_panel = self.is_panel or bool(self.steps)
        self.n_waves = len(self.table.waves) or 1  # the rows that each row of the file becomes

    def remembered(self, entries: Sequence[Entry]) -> dict[str, Any]:
        """Plain data that a model keeps, to read another file in the same way."""
        # In scoring, a covariate is one of the model's columns, and the rest of a study is idle.
        entries = [replace(e, role=ITEM) if e.role in COVARIATE_ROLES else e for e in entries]
        entries = [entry for entry in entries if entry.role not in STUDY_ROLES]
        kept = [{k: v for k, v in e.cells().items() if v and k != "reason"} for e in entries]
        layout = {k: v if isinstance(v, str) else int(v) for k, v in self.layout.items()}
        # Another file with the same header may have no footer, and other rows hidden.
        layout = {k: v for k, v in layout.items() if k not in ("footer_rows", "hidden_rows")}
        memory = {"columns": kept, "decimal": self.decimal, "layout": layout}
        waves = {"waves": self.table.waves} if self.table.waves else {}
        return memory | {"header": self._header} | waves

    def _open(self, path: Path, memory: Mapping[str, Any]) -> RawTable:
        """Open the file, in a model's layout if only that gives the header that the model saw."""
        attempts = [self.layout, memory["layout"] | self.layout] if memory.get("layout") else []
        for layout in attempts:
            with suppress(ValueError):
                table = open_table(path, **layout)
                is_sure = layout is attempts[-1] or not table.questions
                if is_sure and _fingerprint(table) == memory["header"]:
                    return table
        return open_table(path, **self.layout)

    def _guess_rows(self, path: Path, answers: Mapping[str, str]) -> None:
        """Read the rows in the likelier way, so that the columns are judged on those rows.

        Each question about them stays open, unless the codebook's `answers` have its option.
        """
        taken, questions = {}, []
        while found := [(q, x) for q in self.table.questions for x in guess_of(q)]:
            question, option = found[0]
            if option.name in taken:
                break
            text = taken[option.name] = answers.get(option.name, str(option.words))
            if option.name not in answers:
                questions.append(question)
            self.layout[option.name] = int(text) if text.isdecimal() else text
            self.table = open_table(path, **self.layout)
        if taken:
            self.table = replace(self.table, questions=[*questions, *self.table.questions])
            reason = "; ".join(f"guess: {question.finding}" for question in questions)
            self.about_rows = [Entry(ROWS, recode=tuple(taken.items()), reason=reason)]

    def _open_items(self) -> list[int]:
        entries = self.chosen.entries
        return [i for i in self.chosen.order if entries[i].name and entries[i].role in ("", ITEM)]

    def _take_declarations(self) -> None:
        """Take what the file says of its own columns, where the user has said nothing."""
        chosen, table = self.chosen, self.table
        has_weights = chosen.with_role(WEIGHT, SAMPLING_WEIGHT)
        is_open = table.weights in chosen.with_role("") and not has_weights
        if table.weights is not None and is_open:
            chosen.change(table.weights, role=WEIGHT, reason="declared by the file")
        items, reasons = self._open_items(), {**table.not_answers, **records(table.names)}
        aside = [i for i in items if i in reasons and not chosen.entries[i].role]
        if len(items) - len(aside) > 1:  # Otherwise they are the answers, as in a table of counts.
            for i in aside:
                chosen.change(i, role=LEFT_OUT, reason=reasons[i])

    def _take_model_columns(self, scorer: Scorer, are_listed: bool) -> None:
        chosen, names = self.chosen, scorer.names
        kept = [Entry.of_cells(cells) for cells in scorer.reading.get("columns", [])]
        source_of = {name: e for e in kept if e.role == ITEM for name in e.item_names()}
        sources: list[tuple[Entry | None, Any]] = [(None, x) for x in scorer.categories]
        if names is not None and source_of:
            self.item_names = names
            pairs = zip(names, scorer.categories, strict=True)
            sources = list({source_of.get(n, Entry(n)): levels for n, levels in pairs}.items())
            names = [entry.name for entry, _ in sources if entry]
        for entry in kept:
            found = chosen.matches(entry.name) if entry.role != ITEM else []
            is_free = len(found) == 1 and not chosen.entries[found[0]].role
            is_free &= entry.role not in STEP_ROLES
            if is_free and not (entry.role == ID and chosen.with_role(ID)):
                chosen.entries[found[0]] = replace(entry, levels=())
        if scorer.steps and not self.table.waves:
            for role, name in scorer.steps.items():
                i = next(iter(chosen.with_role(role)), None)
                levels = next((entry.levels for entry in kept if entry.role == role), ())
                chosen.change(chosen.find(str(name)) if i is None else i, role=role, levels=levels)
        if names is not None and not are_listed:
            chosen.order = [chosen.find(name) for name in names]
        positions = self._open_items()
        if isinstance(scorer.categories, Mapping) or len(positions) != len(sources):
            raise ValueError(
                Message(
                    f"it has {len(positions):,} columns of answers, which do not match the "
                    f"{len(sources):,} lists of levels of the model: choose them with ",
                    COLUMNS,
                )
            )
        for i, (source, levels) in zip(positions, sources, strict=True):
            entry = source or chosen.entries[i]
            if levels is None or entry.kind not in (TICK_BOX, CHOICES):
                entry = replace(
                    entry, kind=AS_NUMBERS if levels is None else CATEGORICAL, levels=()
                )
            chosen.entries[i] = replace(entry, role=ITEM)
            self.known[i] = (
                None if levels is None else pd.Index(levels, tupleize_cols=False).tolist()
            )

    def _add_missing(self, missing: Any) -> None:
        for name, values in (missing if isinstance(missing, Mapping) else {None: missing}).items():
            texts = list(filter(None, map(as_text, as_list(values))))
            if texts:
                self.chosen.add_missing(name, texts)
                self.missing += texts


def as_list(values: Any) -> list[Any]:
    return list(values) if np.iterable(values) and not isinstance(values, str) else [values]


def _fingerprint(table: RawTable) -> str:
    return hashlib.sha256(ascii([table.names, table.labels]).encode()).hexdigest()[:16]
