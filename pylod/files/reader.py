"""Reading a raw table in chunks, and counting its rows."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pylod._support.checks import check_choice, warn
from pylod._support.messages import Message, message_of
from pylod._support.types import MISSING, Codes, Floats
from pylod.data.cases import distinct_rows
from pylod.data.levels import UNKNOWN_POLICIES, check_discrete, listed
from pylod.files.answers import ID_REMEDY, Answers
from pylod.files.arguments import COLUMNS, ID_COLUMN, MISSING_VALUES, WEIGHT_COLUMN
from pylod.files.cells import as_text, meaning
from pylod.files.formats import open_table
from pylod.files.record import Survey, describe
from pylod.files.selection import find_column, select
from pylod.files.weights import Weights

MAX_HELD_CELLS = 2**29
_ID_NAME = re.compile(r"(.*[ _.])?id|(case|resp|respondent|response)(id)?", re.IGNORECASE)
_WEIGHT_NAME = re.compile(r"(.*[ _.])?(weights?|wt|wgt)|count|freq|frequency", re.IGNORECASE)
_CONTINUOUS_REMEDY = Message(
    "bin it, leave it out with ", COLUMNS, ", or name it with ", ID_COLUMN, " or ", WEIGHT_COLUMN
)


@dataclass(frozen=True)
class _Part:
    """Rows, or patterns that each stand for `n_rows` rows. The codes number the spellings."""

    codes: Codes
    weights: Floats
    n_rows: Floats
    ids: pd.Series | None = None


class Reader:
    """The options are those of `read_survey`. `read` comes first, and `rows` may follow it."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        columns: Sequence[str] | None = None,
        id_column: str | None = None,
        weight_column: str | None = None,
        missing: Any = (),
        categories: Sequence[Any] | None = None,
        handle_unknown: str = "error",
        decimal: str | None = None,
        **format_options: Any,
    ) -> None:
        self.path = Path(path).expanduser()
        self.decimal = None if decimal is None else check_choice("decimal", decimal, [".", ","])
        self.handle_unknown = check_choice("handle_unknown", handle_unknown, UNKNOWN_POLICIES)
        with self._naming_the_file():
            self.table = table = open_table(self.path, **format_options)
            wanted = None if columns is None else _as_list(columns)
            self.selection = select(table.names, wanted, id_column, weight_column)
            self.known = {} if categories is None else self._known_by_position(categories)
            self.missing = self._missing_by_position(missing)
        self.answers = {
            i: Answers(table.names[i], table.value_labels.get(i, {}))
            for i in self.selection.answers
        }
        self._n_skipped = 0

    def read(self, collapse: bool) -> Survey:
        with self._naming_the_file():
            parts = self._gather(collapse)
            whole = _joined(parts)
            self._settle()
            codes = self._level_codes(whole.codes)
            answered = codes.max(axis=1) > MISSING
            whole = _Part(codes, whole.weights * answered, whole.n_rows, whole.ids)
            if not self.known:
                self._check_roles(whole)
            description = describe(
                self.path.name,
                self._notes(whole, int(whole.n_rows[~answered].sum())),
                self._frame(codes),
                whole.n_rows,
            )
        if not collapse:
            return Survey(self._frame(codes), whole.weights, whole.ids, description)
        whole = _collapsed(whole)
        counts = whole.weights > 0
        X = self._frame(whole.codes[counts])
        if not counts.all() and not self.known:
            X = X.apply(lambda column: column.cat.remove_unused_categories())
        return Survey(X, whole.weights[counts], None, description)

    def rows(self) -> Iterator[tuple[pd.Series, pd.DataFrame]]:
        """The file once more, a chunk at a time: IDs (or row numbers) and answers."""
        n_done = 0
        with self._naming_the_file():
            for part in self._parts(with_ids=True):
                numbers = pd.Series(np.arange(len(part.codes)) + n_done + 1, name="row")
                n_done += len(numbers)
                ids = numbers if part.ids is None else part.ids
                yield ids, self._frame(self._level_codes(part.codes))

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            message = Message(f"cannot read {self.path}: ", message_of(error))
            raise ValueError(message) from error.__cause__

    def _known_by_position(self, categories: Sequence[Any]) -> dict[int, list[Any]]:
        positions = self.selection.answers
        if isinstance(categories, Mapping) or len(positions) != len(categories):
            raise ValueError(
                Message(
                    f"it has {len(positions):,} columns of answers, which do not match the "
                    f"{len(categories):,} lists of levels of the model: choose them with ",
                    COLUMNS,
                )
            )
        labels = (pd.Index(levels, tupleize_cols=False).tolist() for levels in categories)
        return dict(zip(positions, labels, strict=True))

    def _missing_by_position(self, missing: Any) -> dict[int | None, set[Any]]:
        by_name = missing if isinstance(missing, Mapping) else {None: missing}
        found: dict[int | None, set[Any]] = {}
        for name, values in by_name.items():
            position = None if name is None else find_column(self.table.names, name)
            codes = {meaning(as_text(value), self.decimal) for value in _as_list(values)}
            found.setdefault(position, set()).update(codes - {""})
        return found

    def _parts(self, with_ids: bool) -> Iterator[_Part]:
        """Empty rows are respondents, unless they lack an ID and a weight or pad the end."""
        names, chosen = self.table.names, self.selection
        weighing = None
        if chosen.weights is not None:
            weighing = Weights(names[chosen.weights], self.decimal, self.table.point_is_doubtful)
        n_seen = n_waiting = self._n_skipped = 0
        for chunk in self.table.chunks([*self.answers, *chosen.extras]):
            chunk.index = pd.RangeIndex(n_seen + 1, n_seen + len(chunk) + 1)
            n_seen += len(chunk)
            codes = np.column_stack([column.add(chunk[i]) for i, column in self.answers.items()])
            filled = codes.max(axis=1) > MISSING
            for i in chosen.extras:
                filled[~filled] = [bool(as_text(cell)) for cell in chunk[i][~filled]]
            if chosen.extras:
                self._n_skipped += int((~filled).sum())
                codes, chunk = (codes, chunk) if filled.all() else (codes[filled], chunk[filled])
            elif filled.any():
                end = len(filled) - int(filled[::-1].argmax())
                codes = np.vstack([self._unanswered(n_waiting), codes[:end]])
                n_waiting = len(filled) - end
            else:
                codes, n_waiting = codes[:0], n_waiting + len(filled)
            if len(codes):
                ones, ids = np.ones(len(codes)), None
                if with_ids and chosen.ids is not None:
                    texts = [as_text(cell) for cell in chunk[chosen.ids].to_numpy()]
                    ids = pd.Series(texts, name=names[chosen.ids])
                weights = weighing.read(chunk[chosen.weights]) if weighing else ones
                yield _Part(codes, weights, ones, ids)
        # Rows that are empty only in our columns are respondents, at the end too.
        self._n_skipped += min(n_waiting, self.table.n_padding_rows)
        if n_last := max(n_waiting - self.table.n_padding_rows, 0):
            yield _Part(self._unanswered(n_last), np.ones(n_last), np.ones(n_last))

    def _unanswered(self, n_rows: int) -> Codes:
        self._check_room(n_rows)
        return np.full((n_rows, len(self.answers)), MISSING, np.int16)

    def _gather(self, collapse: bool) -> list[_Part]:
        parts: list[_Part] = []
        for part in self._parts(with_ids=not collapse):
            parts.append(_collapsed(part) if collapse else part)
            n_held = sum(len(part.codes) for part in parts)
            self._check_room(n_held)
            # Merging only when the backlog has doubled keeps the whole count linear.
            if collapse and n_held > 2 * len(parts[0].codes):
                parts = [_collapsed(_joined(parts))]
        if not parts:
            raise ValueError("it has no rows of answers")
        return parts

    def _check_room(self, n_rows: int) -> None:
        if n_rows * max(len(self.answers), 8) > MAX_HELD_CELLS:
            raise ValueError(f"its rows need more than the limit of {MAX_HELD_CELLS:,} cells")

    def _settle(self) -> None:
        found = set()
        for i, column in self.answers.items():
            missing = self.missing.get(None, set()) | self.missing.get(i, set())
            found |= column.settle(missing, self.decimal, self.known.get(i), self.handle_unknown)
        unused = sorted(set().union(*self.missing.values()) - found, key=str)
        if unused and not self.known:
            finding = Message(f"{listed(unused)} is listed in ", MISSING_VALUES)
            warn(Message(finding, ", but no answer is spelled that way"))

    def _level_codes(self, codes: Codes) -> Codes:
        """In place."""
        for j, column in enumerate(self.answers.values()):
            codes[:, j] = column.level_of[codes[:, j]]
        return codes

    def _frame(self, codes: Codes) -> pd.DataFrame:
        columns = enumerate(self.answers.values())
        return pd.DataFrame({c.name: c.categorical(codes[:, j]) for j, c in columns})

    def _check_roles(self, whole: _Part) -> None:
        """Refuse or flag the columns that are taken for answers and do not look like them."""
        n_rows, columns = int(whole.n_rows.sum()), self.answers.values()
        for column in columns:
            title, n_levels = f"column {column.name!r}", len(column.levels)
            if not n_levels:
                raise ValueError(
                    Message(f"{title} has no answers at all: leave it out with ", COLUMNS)
                )
            if not column.value_labels:
                check_discrete(np.array(column.levels, object), title, n_rows, _CONTINUOUS_REMEDY)
                if n_levels == n_rows > 2 and _ID_NAME.fullmatch(column.name):
                    warn(Message(f"{title} is read as answers. If it holds IDs, ", ID_REMEDY))
                elif self.selection.weights is None and _WEIGHT_NAME.fullmatch(column.name):
                    warn(
                        Message(
                            f"{title} is read as answers. If it holds weights, pass ", WEIGHT_COLUMN
                        )
                    )
        if len(columns) > 1 and all(column.name in column.levels for column in columns):
            # Only a warning: some exports fill a ticked box with the name of its column.
            warn("each column has its own name among its answers: delete any repeat of the header")
        if not whole.weights.any():
            raise ValueError("every row with an answer has the weight 0")

    def _notes(self, whole: _Part, n_unanswered: int) -> list[str]:
        notes, chosen = list(self.table.notes), self.selection
        if n_unnamed := self.table.names.count(""):
            notes.append(f"columns without a name, which hold no answers: {n_unnamed}")
        if self._n_skipped:
            notes.append(f"empty rows skipped: {self._n_skipped:,}")
        if n_unanswered:
            notes.append(f"rows without an answer, which count for nothing: {n_unanswered:,}")
        if chosen.weights is not None:
            name = self.table.names[chosen.weights]
            notes.append(f"the weights in {name!r} sum to {whole.weights.sum():,.10g}")
        return notes


def _as_list(values: Any) -> list[Any]:
    return list(values) if np.iterable(values) and not isinstance(values, str) else [values]


def _joined(parts: list[_Part]) -> _Part:
    ids = [part.ids for part in parts if part.ids is not None]
    return _Part(
        np.concatenate([part.codes for part in parts]),
        np.concatenate([part.weights for part in parts]),
        np.concatenate([part.n_rows for part in parts]),
        pd.concat(ids, ignore_index=True) if ids else None,
    )


def _collapsed(part: _Part) -> _Part:
    codes, pattern_of_row = distinct_rows(part.codes)
    weights, n_rows = (np.bincount(pattern_of_row, each) for each in (part.weights, part.n_rows))
    return _Part(codes, np.asarray(weights, np.float64), np.asarray(n_rows, np.float64))
