"""A script that prints an SPSS or Stata file as lines of JSON.

ReadStat is a C library that crashes on some damaged files, so it gets a process of its own.
Standard input holds the request. Without columns in it, the answer is the names and the labels.
"""

import json
import sys
from collections.abc import Iterator
from typing import Any


def records(
    kind: str, path: str, encoding: str | None, columns: list[str] | None, step: int
) -> Iterator[Any]:
    import pyreadstat

    read = pyreadstat.read_sav if kind == "SPSS" else pyreadstat.read_dta
    options: dict[str, Any] = {"encoding": encoding, "output_format": "dict"}
    meta = read(path, metadataonly=True, **options)[1]
    if columns is None:
        labels = {name: list(pairs.items()) for name, pairs in meta.variable_value_labels.items()}
        yield meta.column_names, labels
        return
    start, n_read = 0, step
    while n_read == step and start != meta.number_rows:
        cells = read(path, usecols=columns, row_offset=start, row_limit=step, **options)[0]
        n_read = len(cells[columns[0]])
        start += n_read
        yield [list(cells[name]) for name in columns]


if __name__ == "__main__":
    try:
        for record in records(**json.load(sys.stdin)):
            print(json.dumps(record, default=lambda cell: str(cell).removesuffix(" 00:00:00")))
    except Exception as error:
        print(json.dumps({"error": str(error) or repr(error)}))
