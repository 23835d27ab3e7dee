"""Messages for the shell, JSON for programs, and CSV in which a spreadsheet runs nothing."""

import codecs
import csv
import io
import json
import re
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# Spreadsheets in many countries also start a new cell at a semicolon.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@＝＋－＠])")
_PLAIN_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")

# The library's messages name its arguments; these are the same things as flags.
_SHELL_WORDS = {
    r"\b(columns|missing|separator|encoding|decimal|skip|sheet)=": r"--\1 ",
    r"\bheader_rows=": "--header-rows ",
    r"\bid_column=": "--id ",
    r"\bweight_column=": "--weights ",
    r"\bhandle_unknown='missing'": "--unknown missing",
    r"\bmax_iter or tol\b": "--max-iter",
    r"\bmax_iter\b=?": "--max-iter ",
    r"\bn_init\b": "--starts",
    r"\bsmoothing > 0": "--smoothing",
    r"replace it by NaN; if not, declare the levels in categories": "list it in --missing",
    r"use (standard_errors with )?method='bootstrap'": "pass --errors bootstrap",
    r"use standard_errors\b": "pass --errors observed",
    r"(--[a-z-]+) +(?=[,.;:]|$)": r"\1",
}


def in_shell_words(message: str) -> str:
    for pattern, flag in _SHELL_WORDS.items():
        message = re.sub(pattern, flag, message)
    return message


def json_text(record: dict[str, Any]) -> str:
    from pylod.report.summary import plain_data

    return json.dumps(plain_data(record), indent=2, allow_nan=False)


def write_csv(tables: Iterable["pd.DataFrame"], path: Path) -> None:
    """One table in parts. Text beyond ASCII gets the byte-order mark that Excel needs to see."""
    with tempfile.TemporaryFile(dir=path.parent) as body, open(path, "wb") as file:
        is_ascii = True
        for text in _csv_parts(tables):
            is_ascii &= text.isascii()
            body.write(text.encode("utf-8", "backslashreplace"))
        body.seek(0)
        file.write(b"" if is_ascii else codecs.BOM_UTF8)
        shutil.copyfileobj(body, file)


def print_csv(tables: Iterable["pd.DataFrame"], stream: IO[str]) -> None:
    if isinstance(stream, io.TextIOWrapper) and not stream.isatty():  # data, whatever the locale
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    stream.writelines(_csv_parts(tables))


def _csv_parts(tables: Iterable["pd.DataFrame"]) -> Iterable[str]:
    import numpy as np

    for number, table in enumerate(tables):
        safe = table.copy(deep=False)
        for i, dtype in enumerate(table.dtypes):
            if dtype.kind == "O":
                safe.isetitem(i, np.fromiter(map(_defused, table.iloc[:, i].to_numpy()), object))
        header = [_defused(str(name)) for name in table.columns] if number == 0 else False
        yield safe.to_csv(
            index=False, header=header, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"
        )


def _defused(cell: Any) -> Any:
    """A leading apostrophe is how spreadsheets mark text."""
    if not isinstance(cell, str) or _PLAIN_NUMBER.fullmatch(cell):
        return cell
    return _FORMULA.sub(r"\1'", cell)
