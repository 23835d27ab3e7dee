"""Reading a file's rows in chunks, and coding their cells."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pylod._support.types import MISSING, Codes, Floats
from pylod.data.weighting import WeightTally
from pylod.files.cells import as_text
from pylod.files.coded_rows import CodedRows, as_matrix
from pylod.files.numbers import Numbers
from pylod.files.used_columns import UsedColumns

MAX_HELD_CELLS = 2**29


class Scan:
    """Passes over the rows of a file, and counts the empty ones that it leaves out."""

    def __init__(self, columns: UsedColumns) -> None:
        self.columns = columns
        self.n_skipped = 0  # These rows lack even an ID or a weight.
        self.n_padding_rows = 0  # These are rows of bare separators below the table.
        self.tallies: list[WeightTally] = []  # of the weights in each chunk that `gather` read

    def gather(self, collapse: bool) -> CodedRows:
        """All the rows or, with `collapse`, their patterns."""
        parts: list[CodedRows] = []
        for part in self.parts(with_ids=not collapse):
            self.tallies.append(WeightTally.of(part.codes, part.weights[part.weights > 0]))
            parts.append(part.collapsed() if collapse else part)
            n_held = sum(len(part.codes) for part in parts)
            self._check_room(n_held)
            # Merging only when the backlog has doubled keeps the whole count linear.
            if collapse and n_held > 2 * len(parts[0].codes):
                parts = [CodedRows.joined(parts).collapsed()]
        if not parts:
            raise ValueError("it has no rows of answers")
        return CodedRows.joined(parts)

    def parts(self, with_ids: bool) -> Iterator[CodedRows]:
        """The file's rows, a chunk at a time.

        Empty rows are respondents, unless they lack an ID and a weight, or pad the end.
        """
        plan = self.columns.plan
        keys = [i for i in (plan.ids, *plan.steps.values()) if i is not None]
        extras = keys if plan.weights is None else [*keys, plan.weights]
        if plan.weights is not None:
            doubt = plan.table.point_is_doubtful
            weighing = Numbers(plan.entries[plan.weights], {}, plan.decimal, doubt)
        n_seen = n_waiting = self.n_skipped = 0
        for chunk in plan.table.chunks([*plan.to_read, *extras]):
            chunk.index = pd.Index(np.arange(n_seen, n_seen + len(chunk)) // plan.n_waves + 1)
            n_seen += len(chunk)
            codes, values, filled = self._coded(chunk, extras)
            if extras:
                self.n_skipped += int((~filled).sum())
                if not filled.all():
                    codes, values, chunk = codes[filled], values[filled], chunk[filled]
            else:
                end = len(filled) - int(filled[::-1].argmax()) if filled.any() else 0
                if end and n_waiting:
                    yield self.empty_rows(n_waiting)
                n_waiting = len(filled) - end if end else n_waiting + len(filled)
                codes, values = codes[:end], values[:end]
            if len(codes):
                weights = ones = np.ones(len(codes))
                texts = None
                if with_ids and keys:
                    texts = pd.DataFrame({i: [*map(as_text, chunk[i].to_numpy())] for i in keys})
                if plan.weights is not None:
                    weights = weighing.weights(chunk[plan.weights])
                yield CodedRows(codes, values, weights, ones, texts)
        # Rows that are empty only in our columns are respondents, at the end too.
        self.n_padding_rows = (
            0 if self.columns.all_are_boxes else min(n_waiting, plan.table.n_padding_rows)
        )
        if n_last := n_waiting - self.n_padding_rows:
            yield self.empty_rows(n_last)

    def empty_rows(self, n_rows: int) -> CodedRows:
        self._check_room(n_rows)
        codes = np.full((n_rows, len(self.columns.answers)), MISSING, np.int16)
        values = np.full((n_rows, len(self.columns.numbers)), np.nan)
        return CodedRows(codes, values, np.ones(n_rows), np.ones(n_rows))

    def _coded(self, chunk: pd.DataFrame, extras: list[int]) -> tuple[Codes, Floats, Any]:
        """The chunk's codes and values, and which of its rows have a cell there or in `extras`.

        The waves of a wide file's row all count as filled if one of them is.
        """
        answers, numbers = self.columns.answers, self.columns.numbers
        codes = as_matrix([c.add(chunk[i]) for i, c in answers.items()], len(chunk))
        values = as_matrix(
            [c.measurements(chunk[i]) for i, c in numbers.items()], len(chunk), np.float64
        )
        filled = (codes.max(axis=1, initial=MISSING) > MISSING) | ~np.isnan(values).all(axis=1)
        for i in [*numbers, *extras]:
            filled[~filled] = [bool(as_text(cell)) for cell in chunk[i][~filled]]
        n_waves = self.columns.plan.n_waves
        return codes, values, filled.reshape(-1, n_waves).any(axis=1).repeat(n_waves)

    def _check_room(self, n_rows: int) -> None:
        width = len(self.columns.answers) + 4 * len(self.columns.numbers)
        if n_rows * max(width, 8) > MAX_HELD_CELLS:
            raise ValueError(f"its rows need more than the limit of {MAX_HELD_CELLS:,} cells")
