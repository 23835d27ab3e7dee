"""Formats that know their own column names and types: Parquet, SPSS, Stata and SAS."""

import codecs
import json
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import execnet
import numpy as np
import pandas as pd

from pylod.files import readstat_worker
from pylod.files.cells import RawTable, as_text, import_extra, rows_per_chunk
from pylod.files.declared_weights import declared_weight

MAX_CELLS_AT_ONCE = 2**25  # of a file that is not read in chunks
_SECONDS_TO_EXIT = 0.2  # before the child is killed


@contextmanager
def library_errors(kind: str) -> Iterator[None]:
    """The libraries raise almost any type of exception on a damaged file."""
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
        for first in islice(file.iter_batches(1, columns=ordered), 1) if ordered else []:
            for name in ordered:
                texts = map(as_text, first[name].dictionary.to_pylist())
                labels[names.index(name)] = {text: text for text in texts}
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
                batch.validate(full=True)  # or broken text would fail later, in pandas
                columns = {
                    i: batch[names[i]].to_pandas(integer_object_nulls=True) for i in positions
                }
                yield pd.DataFrame(columns)

    # pandas and Dask store an unnamed index under such a name; CSV files give it none.
    unnamed = re.compile(r"__(index_level_\d+|null_dask_index)__")
    shown = ["" if unnamed.fullmatch(name) else as_text(name) for name in names]
    return RawTable(shown, chunks, ["Parquet"], labels, not_answers=indexes)


def open_statistics(path: Path, kind: str, encoding: str | None) -> RawTable:
    """SPSS, Stata or SAS. The values that the file itself declares missing come as gaps."""
    import_extra("pyreadstat", kind)
    with _readstat(path, kind, encoding) as read:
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
        with _readstat(path, kind, encoding) as read:
            while n_read == step and start != head["n_rows"]:
                cells = read(usecols=wanted, row_offset=start, row_limit=step)["cells"]
                n_read = len(cells[wanted[0]])
                start += n_read
                yield pd.DataFrame({i: column(i, cells[names[i]]) for i in positions})

    shown = [as_text(name) for name in names]
    wordings = {i: text for i, text in wordings.items() if text != shown[i]}
    return RawTable(shown, chunks, [kind], labels, labels=wordings, weights=weights)


@contextmanager
def _readstat(path: Path, kind: str, encoding: str | None) -> Iterator[Callable[..., Any]]:
    """pyreadstat's reader of this file, in a child process that ends with the block.

    The executors of multiprocessing and loky cannot start in a worker of a pool or of Dask, and
    they leave tracker processes behind.
    """
    file = {"kind": kind, "path": str(path.absolute())}
    if encoding:  # as iconv spells it
        name = codecs.lookup(encoding).name.replace("_", "-").replace("iso8859", "iso-8859")
        file["encoding"] = {"mac-roman": "macintosh", "utf-8-sig": "utf-8"}.get(name, name)
    children, child = execnet.Group(), execnet.XSpec("popen")
    child.python = shlex.join([sys.executable, "-P"])  # imports nothing from the current folder

    def read(**options: Any) -> dict[str, Any]:
        channel.send(json.dumps(file | options))
        try:
            answer = json.loads(channel.receive())
        except EOFError:
            raise ValueError("the library that reads it crashed") from None
        if "error" in answer:
            raise ValueError(answer["error"])
        return answer

    try:
        with library_errors(f"{encoding} {kind}" if encoding else kind):
            channel = children.makegateway(child).remote_exec(readstat_worker)
            # The child must find pyreadstat wherever this process does.
            channel.send(json.dumps([str(folder) for folder in sys.path if folder]))
            yield read
    finally:
        children.terminate(_SECONDS_TO_EXIT)
