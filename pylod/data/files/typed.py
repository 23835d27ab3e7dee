"""Formats that know their own column names and types: Parquet, SPSS and Stata."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pandas as pd

from pylod.data.files.source import Source, as_text, import_extra, rows_per_chunk

MAX_CELLS_AT_ONCE = 2**25  # of a file that is not read in chunks


@contextmanager
def library_errors(kind: str) -> Iterator[None]:
    """The libraries raise almost any type of exception on a damaged file."""
    try:
        yield
    except Exception as error:
        raise ValueError(
            f"it is damaged or no readable {kind} file ({type(error).__name__}: {error})"
        ) from error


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
                columns = {
                    i: batch[names[i]].to_pandas(integer_object_nulls=True) for i in positions
                }
                yield pd.DataFrame(columns)

    # pandas stores an unnamed index under this name; CSV files give it none.
    shown = ["" if name == "__index_level_0__" else as_text(name) for name in names]
    return Source(shown, chunks, ["Parquet"], labels)


def statistics_source(path: Path, kind: str, encoding: str | None) -> Source:
    """SPSS or Stata. The values that the file itself declares missing come as gaps."""
    pyreadstat = import_extra("pyreadstat", kind)
    read = pyreadstat.read_sav if kind == "SPSS" else pyreadstat.read_dta
    with library_errors(kind):
        meta = read(str(path), metadataonly=True, encoding=encoding)[1]
    names = list(meta.column_names)
    rows_per_chunk(len(names))
    labels = {
        names.index(name): {as_text(code): as_text(label) for code, label in pairs.items()}
        for name, pairs in meta.variable_value_labels.items()
        if name in names
    }

    def chunks(positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        # Each call starts again from the top of a compressed file, so these chunks are large.
        wanted, step = [names[i] for i in positions], MAX_CELLS_AT_ONCE // 4 // len(positions)
        start, n_read = 0, step
        while n_read == step and start != meta.number_rows:
            with library_errors(kind):
                part = {"row_offset": start, "row_limit": step}
                frame = read(str(path), usecols=wanted, encoding=encoding, **part)[0][wanted]
            n_read = len(frame)
            start += n_read
            yield frame.set_axis(list(positions), axis=1)

    return Source([as_text(name) for name in names], chunks, [kind], labels)
