"""A user's function from rows to codes, which is called in batches and checked each time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pylod._support.progress import progress
from pylod.data.columns import Table
from pylod.metrics.codes.inputs import Inputs
from pylod.metrics.encoder import LatentCodes
from pylod.metrics.foreign import sum_tolerance
from pylod.metrics.rows import as_numpy, take_rows

_TRIAL_ROWS = 32
_BATCH_ROWS = 1024
_SOFT_CELLS_PER_BATCH = 1 << 22
_NEAR_TIES = 0.05  # the share of codes that rounding may flip when a batch changes size


class CodeFunction:
    """Calls `encode` on batches of rows, and checks what it returns.

    That is hard codes of shape (rows, positions), or probabilities of shape (rows, positions,
    codes).
    """

    def __init__(
        self,
        encode: Callable[[Any], Any],
        n_codes: int,
        inputs: Inputs,
        examples: Table,
        batch_size: int | None,
        verbose: bool,
    ) -> None:
        self.encode, self.n_codes, self.inputs, self.verbose = encode, n_codes, inputs, verbose
        n_trial = min(len(examples), _TRIAL_ROWS, batch_size or _TRIAL_ROWS)
        trial = np.linspace(0, len(examples) - 1, n_trial).astype(np.intp)
        first = as_numpy(encode(inputs.shown(take_rows(examples, trial))))
        self.row_shape, self.is_hard = first.shape[1:], first.dtype.kind in "biu"
        self._check_form(first)
        answer = self._checked(first, trial, "X")
        self.n_positions = answer.shape[1]
        most_rows = _BATCH_ROWS if self.is_hard else _SOFT_CELLS_PER_BATCH // answer[0].size
        self.batch_size = batch_size or min(max(most_rows, 1), _BATCH_ROWS)
        self._check_repeatable(examples, trial, answer)

    def batches(
        self, rows: Table, numbers: NDArray[np.intp] | None = None, source: str = "X"
    ) -> Iterator[NDArray[Any]]:
        """The codes of the rows at the positions `numbers`, or of all rows, a batch at a time."""
        numbers = np.arange(len(rows)) if numbers is None else numbers
        is_long = len(numbers) > self.batch_size
        with progress(self.verbose and is_long, len(numbers), "row") as on_progress:
            for first in range(0, len(numbers), self.batch_size):
                some = numbers[first : first + self.batch_size]
                yield self._ask(rows, some, source)
                if on_progress:
                    on_progress(first + len(some))

    def hard_codes(
        self, rows: Table, numbers: NDArray[np.intp] | None = None, source: str = "X"
    ) -> LatentCodes:
        codes = np.empty((self.n_positions, len(rows if numbers is None else numbers)), np.int32)
        for at, batch in enumerate(self.batches(rows, numbers, source)):
            codes[:, at * self.batch_size :][:, : len(batch)] = batch.T
        return codes

    def _ask(self, rows: Table, numbers: NDArray[np.intp], source: str) -> NDArray[Any]:
        output = self.encode(self.inputs.shown(take_rows(rows, numbers)))
        return self._checked(as_numpy(output), numbers, source)

    def _check_form(self, output: NDArray[Any]) -> None:
        has_code_axis = output.ndim > 1 and output.shape[-1] == self.n_codes
        is_soft = output.dtype.kind == "f" and has_code_axis
        if not (self.is_hard or is_soft) or output.size == 0 or output.ndim == 0:
            raise ValueError(
                "encode must give integer codes of shape (rows, positions), or probabilities of "
                f"shape (rows, positions, {self.n_codes}), but gave {output.dtype} of shape "
                f"{output.shape}"
            )
        is_one_hot = has_code_axis and output.min() == 0 and (output.sum(axis=-1) == 1).all()
        if self.is_hard and output.ndim > 2 and is_one_hot:
            raise ValueError("encode gave one-hot integers: give the codes themselves, or floats")

    def _checked(
        self, output: NDArray[Any], numbers: NDArray[np.intp], source: str
    ) -> NDArray[Any]:
        needed = len(numbers), *self.row_shape
        if output.shape != needed or output.dtype.kind not in ("biu" if self.is_hard else "f"):
            raise ValueError(
                f"encode must keep its shape between batches: for {len(numbers)} rows of {source} "
                f"it gave {output.dtype} of shape {output.shape}, not "
                f"{'integers' if self.is_hard else 'floats'} of shape {needed}"
            )

        def refuse(is_wrong: NDArray[np.bool_], values: NDArray[Any], fault: str) -> None:
            if is_wrong.any():
                at = tuple(np.argwhere(is_wrong)[0])
                place = f"position {at[1]} of row {numbers[at[0]]} of {source}"
                raise ValueError(f"at {place}, encode gave " + fault.format(values[at]))

        if self.is_hard:
            codes, last = output.reshape(len(output), -1), self.n_codes - 1
            fault = f"the code {{}}, but n_codes={self.n_codes} allows 0 to {last}"
            refuse((codes < 0) | (codes > np.int64(last)), codes, fault)
            return codes.astype(np.int32)
        table = output.reshape(len(output), -1, self.n_codes).astype(np.float64)
        refuse(~(table >= 0), table, "{:.8g} as a probability. Apply softmax to logits")
        totals = table.sum(axis=2, keepdims=True)
        is_off = np.abs(totals - 1) > sum_tolerance(output)
        refuse(is_off, totals, "probabilities that sum to {:.8g}, not to 1")
        return table / totals

    def _check_repeatable(self, rows: Table, trial: NDArray[np.intp], first: NDArray[Any]) -> None:
        def share_changed(some: slice) -> float:
            change = np.abs(self._ask(rows, trial[some], "X") - first[some])
            change = change.reshape(len(change), self.n_positions, -1)
            return float(((change.max(axis=2) > 1e-3) | (change.sum(axis=2) > 1e-2)).mean())

        if share_changed(slice(None)) > 0:
            raise ValueError(
                "encode is random: it gave two answers for the same rows. Turn off dropout and "
                "sampling, or give the probabilities that it samples from"
            )
        if share_changed(slice(len(trial) // 2, None)) > _NEAR_TIES:
            raise ValueError(
                "encode's answer for a row depends on the rest of its batch, as with batch "
                "normalisation in training mode"
            )
