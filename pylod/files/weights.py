"""The column of weights, whose numbers may be written in any country's way."""

import re
import unicodedata

import numpy as np
import pandas as pd

from pylod._support.messages import Message
from pylod._support.types import Floats
from pylod.files.arguments import DECIMAL
from pylod.files.cells import as_text

_EXPONENT = r"([eE][+-]?\d+)?"
_SPELLINGS = {
    ".": re.compile(r"[+-]?((\d+|[1-9]\d{0,2}([, '’]\d{3})+)(\.\d*)?|\.\d+)" + _EXPONENT),
    ",": re.compile(r"[+-]?((\d+|[1-9]\d{0,2}([. '’]\d{3})+)(,\d*)?|,\d+)" + _EXPONENT),
}
_TO_PYTHON = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}


class Weights:
    """Reads the column chunk by chunk. The first number that shows the decimal mark sets it."""

    def __init__(self, name: str, decimal: str | None, point_is_doubtful: bool) -> None:
        self.name, self.decimal, self.point_is_doubtful = name, decimal, point_is_doubtful

    def read(self, cells: pd.Series) -> Floats:
        """`cells` is indexed by the number of the row."""
        values = self._read_plain(cells)
        if values is None:
            codes, distinct = pd.factorize(cells, use_na_sentinel=False)
            texts = {
                cell: unicodedata.normalize("NFKC", as_text(cell))
                for cell in distinct.to_numpy()
                if not isinstance(cell, float)
            }
            self.decimal = self.decimal or self._find_mark(list(texts.values()))
            numbers = [self._number(texts[x]) if x in texts else x for x in distinct.to_numpy()]
            values = np.array(numbers, np.float64)[codes]
        wrong = np.flatnonzero(~np.isfinite(values) | (values < 0))
        if len(wrong):
            text = as_text(cells.iloc[wrong[0]])
            mark = f" (the decimal mark is {self.decimal!r})" if re.search("[.,]", text) else ""
            raise ValueError(
                f"the weight {self.name!r} in row {cells.index[wrong[0]]:,} of the answers is "
                f"{repr(text) if text else 'empty'}, and it must be a number of at least 0"
                + (mark if self.decimal else "")
            )
        return values

    def _read_plain(self, cells: pd.Series) -> Floats | None:
        if cells.dtype.kind not in "biuf" and (self.decimal != "." or cells.dtype != object):
            return None
        try:
            return cells.to_numpy(np.float64)
        except (TypeError, ValueError):
            return None

    def _find_mark(self, texts: list[str]) -> str | None:
        doubtful = None
        for text in texts:
            marks = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(text)]
            if len(marks) == 1:
                return marks[0]
            if marks and ("," in text or ("." in text and self.point_is_doubtful)):
                doubtful = doubtful or text
        if doubtful:
            raise ValueError(
                Message(
                    f"the weight {doubtful!r} may have a decimal mark or a mark for thousands: "
                    "name the decimal mark with ",
                    DECIMAL,
                )
            )
        return "." if any("." in text for text in texts) else None

    def _number(self, text: str) -> float:
        mark = self.decimal or "."
        return float(text.translate(_TO_PYTHON[mark])) if _SPELLINGS[mark].fullmatch(text) else -1
