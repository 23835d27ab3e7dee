"""Formats that know their own column names and types: Parquet, SPSS and Stata."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

import pandas as pd

from pylod.files import readstat_worker
from pylod.files.source import Source, as_text, import_extra, rows_per_chunk

MAX_CELLS_AT_ONCE = 2**25  # of a file that is not read in chunks


@contextmanager
def library_errors(kind: str) -> Iterator[None]:
    """The libraries raise almost any type of exception on a damaged file."""
    try:
        yield
    except Exception as error:
        cause = str(error) or repr(error)
        raise ValueError(f"it is damaged or no readable {kind} file ({cause:.300})") from error


def parquet_source(path: Path) -> Source:
    parquet = import_extra("pyarrow.parquet", "Parquet")
    types = import_extra("pyarrow.types", "Parquet")
    labels = {}
    with library_errors("Parquet"), parquet.ParquetFile(path) as file:
        fields = list(file.schema_arrow)
        ordered = [f.name for f in fields if types.is_dictionary(f.type) and f.type.ordered]
        names = [field.name for field in fields]
        for first in islice(file.iter_batches(1, columns=ordered), 1) if ordered else []:
            for name in ordered:
                texts = map(as_text, first[name].dictionary.to_pylist())
                labels[names.index(name)] = {text: text for text in texts}
    step = rows_per_chunk(len(names))

    def chunks(positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        for i in positions:
            if types.is_nested(fields[i].type):
                raise ValueError(f"column {names[i]!r} holds lists or records: leave it out")
        with library_errors("Parquet"), parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(step, columns=[names[i] for i in positions]):
                batch.validate(full=True)  # or broken text would fail later, in pandas
                columns = {
                    i: batch[names[i]].to_pandas(integer_object_nulls=True) for i in positions
                }
                yield pd.DataFrame(columns)

    # pandas stores an unnamed index under this name; CSV files give it none.
    shown = ["" if name == "__index_level_0__" else as_text(name) for name in names]
    return Source(shown, chunks, ["Parquet"], labels)


def statistics_source(path: Path, kind: str, encoding: str | None) -> Source:
    """SPSS or Stata. The values that the file itself declares missing come as gaps."""
    import_extra("pyreadstat", kind)
    request = {"kind": kind, "path": str(path.absolute()), "encoding": encoding}
    [(names, labelled)] = _ask_readstat(request | {"columns": None, "step": 0})
    rows_per_chunk(len(names))
    labels = {
        i: {as_text(code): as_text(label) for code, label in labelled[name]}
        for i, name in enumerate(names)
        if name in labelled
    }

    def chunks(positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        # Each chunk of a compressed file is found from its top, so these chunks are large.
        wanted, step = [names[i] for i in positions], MAX_CELLS_AT_ONCE // 8 // len(positions)
        for columns in _ask_readstat(request | {"columns": wanted, "step": step}):
            yield pd.DataFrame(dict(zip(positions, columns, strict=True)))

    return Source([as_text(name) for name in names], chunks, [kind], labels)


def _ask_readstat(request: dict[str, Any]) -> Iterator[Any]:
    command = [sys.executable, "-P", readstat_worker.__file__]
    # The worker must find pyreadstat wherever this process does.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with (
        library_errors(request["kind"]),
        Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment) as worker,
    ):
        assert worker.stdin is not None
        assert worker.stdout is not None
        try:
            with worker.stdin:
                worker.stdin.write(json.dumps(request).encode())
            for record in map(json.loads, worker.stdout):
                if isinstance(record, dict):
                    raise ValueError(record["error"])
                yield record
            if worker.wait():
                raise ValueError(f"the library that reads it died with status {worker.returncode}")
        finally:
            worker.kill()
