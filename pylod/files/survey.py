"""`read_survey`, which turns its arguments into a request to the reader."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pylod.data.levels import UnknownPolicy
from pylod.data.questions import AsGiven
from pylod.files.codebook import ID, LEFT_OUT, WEIGHT
from pylod.files.reader import SurveyReader
from pylod.files.record import Survey
from pylod.files.request import Request, Scorer, as_list


def read_survey(
    path: str | os.PathLike[str],
    *,
    codebook: Any = None,
    columns: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    items: Mapping[str, str] | None = None,
    id_column: str | None = None,
    weight_column: str | None = None,
    missing: Sequence[Any] | Mapping[str | None, Sequence[Any]] = (),
    as_given: AsGiven = False,
    categories: Sequence[Any] | None = None,
    handle_unknown: UnknownPolicy = "error",
    collapse: bool = False,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    skip: int | None = None,
    header_rows: int | None = None,
    footer_rows: int | None = None,
    hidden_rows: Literal["skip", "read"] | None = None,
    sheet: str | None = None,
) -> Survey:
    """Read a table of answers from delimited text, Excel, Parquet, SPSS, Stata or SAS.

    The format, the header and each column's use are found from the file. Times, IDs, free text
    and a survey program's records are left out, with a notice. If a column is not plainly an
    item, or holds a code that may mark a gap, an `AmbiguousDataError` lists every such question
    with a guess. A model that is fitted to the answers keeps what was said while they were read,
    and its summary shows that.

    Parameters
    ----------
    path : path
        Text may be compressed. The other formats need the extra `formats`.
    codebook : path, DataFrame or fitted model
        How the columns are read: see docs/reading-files.md. The next six arguments change its
        cells. With a model, the rows are read as its training file was, ready for it to score.
        Its weights and IDs are not remembered: name their columns again.
    columns, exclude : list of str
        The columns of answers, and those to leave out: names, positions ("3") or ranges
        ("q1:q9", "1-9").
    items : dict
        The kind of some columns: a model's, such as "continuous", or "tick box" or "choices".
    id_column, weight_column : str
        The columns of IDs and of weights. A weight says how many cases its row stands for.
    missing : list, or dict of lists
        Values that mark a gap, in every column or by column (the key None is every column),
        and ranges such as "90..99". Empty cells always do, and so does NA in a column of numbers.
    as_given : bool or list of str
        The columns to take as they are, without a question, or True for all. Weights that are
        taken as given come as `Frequencies`.
    categories : list
        For rows that a fitted model is to score: its `categories_`, in the order of `columns`.
        Cells that spell a level become that level, whatever its type.
    handle_unknown : {"error", "missing"}
        What to do with a cell that spells none of the `categories`.
    collapse : bool
        Give each distinct row once, with its total weight. The file is counted in chunks, so
        memory follows the distinct rows. There are then no `ids`, and weights that may be
        sampling weights raise a question here, since no analysis could tell them afterwards. A
        panel keeps every row.
    separator, encoding : str
        The separator and the encoding of a text file, if pylod does not find them correctly.
    decimal : {".", ","}
        The decimal mark, where the weights do not show it or the answers need it.
    skip : int
        The number of rows above the column names.
    header_rows : int
        The rows of the header, names first. With 0 the names are V1, V2, …. The headers of
        Qualtrics and SurveyMonkey are recognised, unless `skip` is given.
    footer_rows : int
        The number of filled rows below the answers, such as sums and notes.
    hidden_rows : {"skip", "read"}
        What to do with the rows that a workbook hides.
    sheet : str
        The sheet of a workbook that has several.

    Returns
    -------
    Survey

    Examples
    --------
    >>> import pathlib
    >>> import pylod
    >>> path = pathlib.Path("tiny_export.csv")
    >>> _ = path.write_text("id;smokes;drinks\\n1;yes;no\\n2;no;9\\n3;no;yes\\n")
    >>> survey = pylod.read_survey(path, id_column="id", missing=[9])
    >>> survey.X
      smokes drinks
    0    yes     no
    1     no    NaN
    2     no    yes
    """
    scorer = None if categories is None else Scorer(categories)
    if hasattr(codebook, "get_params"):
        codebook, scorer = None, Scorer.of(codebook)
    if not isinstance(items, Mapping | None):
        raise TypeError(f"items must be a dict of columns and their kinds, got {items!r}")
    kinds: dict[str, list[str]] = {}
    for name, kind in (items or {}).items():
        kinds.setdefault(kind, []).append(name)
    singles = {ID: id_column, WEIGHT: weight_column}
    roles = {role: [name] for role, name in singles.items() if name is not None}
    layout = {"separator": separator, "encoding": encoding, "skip": skip, "sheet": sheet}
    request = Request(
        codebook,
        columns,
        roles | {LEFT_OUT: as_list(exclude)},
        kinds,
        missing,
        scorer,
        handle_unknown,
        decimal,
        layout
        | {"header_rows": header_rows, "footer_rows": footer_rows, "hidden_rows": hidden_rows},
        as_given,
    )
    return SurveyReader(path, request).read(collapse)
