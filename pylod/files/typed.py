"""Formats that know their own column names and types: Parquet, SPSS, Stata and SAS."""

import codecs
import io
import json
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import execnet
import numpy as np
import pandas as pd

from pylod.files import readstat_worker
from pylod.files.cells import RawTable, as_text, import_extra, rows_per_chunk
from pylod.files.declared_weights import declared_weight
from pylod.files.streams import find_encoding

MAX_CELLS_AT_ONCE = 2**25  # of a file that is not read in chunks
_ICONV_NAMES = {"mac-roman": "macintosh", "utf-8-sig": "utf-8", "big5hkscs": "big5-hkscs"}
_SECONDS_TO_EXIT = 0.2  # before the child is killed

# The display formats of dates and times in Stata, and then in SPSS and SAS.
_DATE_FORMAT = re.compile(
    r"%-?(t[cCdwmqhb]|d).*|([AEJS]?DATE(TIME|AMPM)?|[DM]?TIME(AMPM)?|YMDHMS|(MO|Q|WK)YR|TOD|HHMM"
    r"|(MMDDYY|DDMMYY|YYMM(DD)?|MMYY|YYQR?)[BCDNPS]?|MONYY|YYMON|JULIAN|(WORD|WEEK)DAT[EX]"
    r"|(DT(DATE|MON|YY|WK)|NL(DAT|TIM)|EURDF|([BE]|IS)8601)[A-Z]*)[\d.]*"
)


@contextmanager
def library_errors(kind: str) -> Iterator[None]:
    """Turn any exception into a ValueError: on a damaged file, libraries raise all kinds."""
    try:
        yield
    except Exception as error:
        cause = str(error) or repr(error)
        raise ValueError(f"it is damaged or no readable {kind} file ({cause:.300})") from error


def open_parquet(path: Path) -> RawTable:
    parquet = import_extra("pyarrow.parquet", "Parquet")
    types = import_extra("pyarrow.types", "Parquet")
    labels = {}
    with library_errors("Parquet"), parquet.ParquetFile(path) as file:
        fields = list(file.schema_arrow)
        ordered = [f.name for f in fields if types.is_dictionary(f.type) and f.type.ordered]
        names = [field.name for field in fields]
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        indexes = {i: "the frame's index" for i, name in enumerate(names) if name in index}
        for name in ordered:
            labels[names.index(name)] = {text: text for text in _stored_order(file, name)}
    step = rows_per_chunk(len(names))

    def chunks(positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        for i in positions:
            if types.is_nested(fields[i].type):
                raise ValueError(f"column {names[i]!r} holds lists or records: leave it out")
        with (
            library_errors("Parquet"),
            parquet.ParquetFile(path, page_checksum_verification=True) as file,
        ):
            for batch in file.iter_batches(step, columns=[names[i] for i in positions]):
                batch.validate(full=True)  # Otherwise broken text would fail later, in pandas.
                columns = {
                    i: batch[names[i]].to_pandas(integer_object_nulls=True) for i in positions
                }
                yield pd.DataFrame(columns)

    # pandas and Dask store an unnamed index under such a name; CSV files give it none.
    unnamed = re.compile(r"__(index_level_\d+|null_dask_index)__")
    shown = ["" if unnamed.fullmatch(name) else as_text(name) for name in names]
    return RawTable(shown, chunks, ["Parquet"], labels, not_answers=indexes)


def _stored_order(file: Any, name: str) -> list[str]:
    """A column's levels in the order of the file's dictionary, or an empty list.

    Only a dictionary page holds the order. For a column without one, pyarrow makes an order up.
    """
    position = [column.path for column in file.schema].index(name)
    for group in range(file.num_row_groups):
        if file.metadata.row_group(group).column(position).has_dictionary_page:
            batch = next(file.iter_batches(row_groups=[group], columns=[name]), None)
            if batch is not None and (levels := batch[name].dictionary.to_pylist()):
                return [as_text(level) for level in levels]
    return []


def open_statistics(path: Path, kind: str, encoding: str | None) -> RawTable:
    """Open an SPSS, Stata or SAS file. The values that it declares missing become gaps."""
    import_extra("pyreadstat", kind)
    encodings = [encoding] if encoding else []
    with _readstat(path, kind, encodings) as read:
        head = read(metadataonly=True)
    names, labelled = head["names"], head["labels"]
    rows_per_chunk(len(names))
    labels = {
        i: {as_text(code): as_text(label) for code, label in labelled[name]}
        for i, name in enumerate(names)
        if name in labelled
    }
    wordings = {i: as_text(text) for i, text in enumerate(head["wordings"]) if as_text(text)}
    with library_errors(kind):
        weight = declared_weight(path, kind, encoding or head["encoding"])
        weights = None if weight is None else [n.upper() for n in names].index(weight.upper())

    def column(position: int, cells: list[Any]) -> Any:
        if head["types"][names[position]] == "float" and not any(isinstance(x, str) for x in cells):
            return np.array(cells, np.float32)  # so that 0.1 is spelled 0.1
        # SPSS leaves out a case without a weight.
        return [0 if pd.isna(x) else x for x in cells] if position == weights else cells

    def chunks(positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        # Each chunk of a compressed file is found from its top, so these chunks are large.
        wanted, step = [names[i] for i in positions], MAX_CELLS_AT_ONCE // 8 // len(positions)
        start, n_read = 0, step
        with _readstat(path, kind, encodings) as read:
            while n_read == step and start != head["n_rows"]:
                cells = read(usecols=wanted, row_offset=start, row_limit=step)["cells"]
                n_read = len(cells[wanted[0]])
                start += n_read
                yield pd.DataFrame({i: column(i, cells[names[i]]) for i in positions})

    shown = [as_text(name) for name in names]
    wordings = {i: text for i, text in wordings.items() if text != shown[i]}
    formats = [head["formats"].get(name) or "" for name in names]
    dates = {i: "dates" for i, text in enumerate(formats) if _DATE_FORMAT.fullmatch(text)}
    notes = [kind, *encodings]
    return RawTable(
        shown, chunks, notes, labels, labels=wordings, weights=weights, not_answers=dates
    )


@contextmanager
def _readstat(path: Path, kind: str, encodings: list[str]) -> Iterator[Callable[..., Any]]:
    """pyreadstat's reader of this file, in a child process that ends with the block.

    The executors of multiprocessing and loky cannot start in a worker of a pool or of Dask, and
    they leave tracker processes behind. `encodings` is empty or holds the one to use. If text that
    should be UTF-8 is not, as in old Stata labels, its encoding is found and put there.
    """
    children, child = execnet.Group(), execnet.XSpec("popen")
    child.python = shlex.join([sys.executable, "-P"])  # imports nothing from the current folder

    def read(**options: Any) -> dict[str, Any]:
        if encodings:  # ReadStat needs the name as iconv spells it.
            name = codecs.lookup(encodings[0]).name.replace("_", "-").replace("iso8859", "iso-8859")
            options["encoding"] = _ICONV_NAMES.get(name, name)
        channel.send(json.dumps({"kind": kind, "path": str(path.absolute()), **options}))
        try:
            answer = json.loads(channel.receive())
        except EOFError:
            raise ValueError("the library that reads it crashed") from None
        if answer.get("undecoded") and not encodings:
            encodings.append(find_encoding(io.BytesIO(bytes(answer["undecoded"]))))
            return read(**options)
        if "error" in answer:
            raise ValueError(answer["error"])
        return answer

    try:
        with library_errors(" ".join([*encodings, kind])):
            channel = children.makegateway(child).remote_exec(readstat_worker)
            # The child must find pyreadstat wherever this process does.
            channel.send(json.dumps([str(folder) for folder in sys.path if folder]))
            yield read
    finally:
        children.terminate(_SECONDS_TO_EXIT)
