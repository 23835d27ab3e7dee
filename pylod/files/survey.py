"""The one function that reads a file of answers."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from pylod.files.reader import Reader
from pylod.files.record import Survey


def read_survey(
    path: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    id_column: str | None = None,
    weight_column: str | None = None,
    missing: Sequence[Any] | Mapping[str | None, Sequence[Any]] = (),
    categories: Sequence[Any] | None = None,
    handle_unknown: str = "error",
    collapse: bool = False,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    skip: int | None = None,
    header_rows: int = 1,
    sheet: str | None = None,
) -> Survey:
    """Read a table of answers from delimited text, Excel, Parquet, SPSS or Stata.

    The format, separator, encoding and title rows are found from the file. What is doubtful draws
    a warning, and what could be misread raises a ValueError that names the cause.

    Parameters
    ----------
    path : path
        Text may be compressed. The other formats need the extra `formats`.
    columns : list of str
        The answers: names, ranges of names ("q1:q9") or of positions ("1-9"). By default, every
        column but the IDs and the weights.
    id_column, weight_column : str
        The columns of IDs and of weights. Weights count as frequencies.
    missing : list, or dict of lists
        Values that mark a gap, in every column or by column (the key None is every column).
        Empty cells always do, and so does NA in a column of numbers.
    categories : list
        For rows that a fitted model is to score: its `categories_`, in the order of `columns`.
        Cells that spell a level become that level, whatever its type.
    handle_unknown : {"error", "missing"}
        What to do with a cell that spells none of the `categories`.
    collapse : bool
        Give each distinct row once, with its total weight. The file is counted in chunks, so
        memory follows the distinct rows. There are then no `ids`.
    separator, encoding : str
        Override what is found.
    decimal : {".", ","}
        The decimal mark, where the weights do not show it or the answers need it.
    skip : int
        The number of rows above the column names.
    header_rows : int
        The rows of the header, of which the first has the names. With 0 the names are V1, V2, ….
    sheet : str
        The sheet of a workbook that has several.

    Returns
    -------
    Survey
    """
    reader = Reader(
        path,
        columns=columns,
        id_column=id_column,
        weight_column=weight_column,
        missing=missing,
        categories=categories,
        handle_unknown=handle_unknown,
        decimal=decimal,
        separator=separator,
        encoding=encoding,
        skip=skip,
        header_rows=header_rows,
        sheet=sheet,
    )
    return reader.read(collapse)
