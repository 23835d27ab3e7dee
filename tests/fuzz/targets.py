"""Random inputs for each reader. A target returns, or raises if the reader misbehaved."""

import csv
import functools
import gzip
import io
import json
import math
import struct
import tempfile
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import pylod
from pylod.cli.output import write_csv
from pylod.datasets.idx import read_idx
from pylod.files import cells
from pylod.files.codebook import for_spreadsheet
from pylod.files.reader import SurveyReader
from pylod.files.request import Request
from tests.storage.examples import FIXTURES, X, results
from tests.storage.test_models import parts_of, write_parts

_PIECES = [
    *map(str.encode, ',;\t"\n\r \0é\ufeff.-#'),
    b'""',
    b"\xff",
    b"NA",
    b"1e99",
    b"sep=",
    b"Total",
]
_TIMES = [
    [-1, 0, 1, 2],
    [0.5, 1, 1.5, 2],
    ["W8", "W9", "W10", "W11"],
    ["2020-11", "2020-12", "2021-01", "2021-02"],
    ["2024-02-28", "2024-02-29", "2024-03-01", "2024-03-02"],
]
_EXTREMES = [b"\xff\xff\xff\x7f", b"\xff" * 4, bytes(4), b"\0\0\0\x80", b"\0\0\0\1"]
_VALUES = [None, True, 0, -1, 1, 2, 3, 70, 10**9, 2**64, 0.5, 1e308, "", "auto", [], [[]], [0, 0]]
_VALUES += [{"dict": {}}, {"float": ["nan"]}, {"range": [0, 1, 10**12]}, {"tuple": []}]


def damaged(data, rng, pieces=_EXTREMES, keep_length=False):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 6])):
        at = rng.randrange(len(data) + 1)
        piece = rng.choice(
            [rng.randbytes(1), rng.choice(pieces), data[rng.randrange(at + 1) : at][:9]]
        )
        length = len(piece) if keep_length else rng.choice([0, len(piece), len(piece), 5, 400])
        data[at : at + length] = piece
    return bytes(data)


def idx_reader(rng, path):
    kind, size = rng.choice([(0x08, 1), (0x0B, 2), (0x0D, 4), (0x0E, 8)])
    shape = [rng.randrange(4) for _ in range(rng.randint(1, 4))]
    header = struct.pack(f">HBB{len(shape)}I", 0, kind, len(shape), *shape)
    whole = header + rng.randbytes(size * math.prod(shape))
    data = damaged(whole, rng)
    path.write_bytes(rng.choice([data, gzip.compress(data), damaged(gzip.compress(whole), rng)]))
    with _clear_refusal(path):
        array = read_idx(path)
        assert 4 + 4 * array.ndim + array.nbytes in (len(data), len(whole))
        assert max(array.shape) <= 2**30


def model_loader(rng, path):
    """Mostly valid archives with wrong contents, since a checksum stops damaged bytes early."""
    original = rng.choice(sorted(FIXTURES.glob("*/*.npz")))
    document, arrays = parts_of(original)
    if rng.random() < 0.15:
        path.write_bytes(damaged(original.read_bytes(), rng))
    else:
        for _ in range(rng.choice([1, 1, 2])):
            if rng.random() < 0.5:
                _change_node(document, rng)
            else:
                name = rng.choice(list(arrays))
                arrays[name] = _changed_array(arrays[name], rng)
        with open(path, "wb") as file:
            write_parts(file, document, arrays)
    model = None
    with _clear_refusal(path):
        model = pylod.load(path)
    if model is not None:
        with suppress(ValueError):  # a setting may be wrong, as it may after set_params
            assert not any(np.isnan(values).any() for values in results(model).values())
            if hasattr(model, "transform"):
                model.transform(X)


def text_reader(rng, path):
    """A random table must come back exactly, and its damaged copy must not crash the reader."""
    labels = ["a", "b c", "é", 'say "x"', "a,b", "a;b", "7", "#x", "x\ny", ""]
    width, separator = rng.randint(2, 5), rng.choice(",;\t|")
    pools = [rng.sample(labels, 3) for _ in range(width)]
    rows = [[f"r{i}", *map(rng.choice, pools)] for i in range(rng.randint(1, 12))]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=rng.choice([0, 1]))
    names = ["id", *(f"q{i}" for i in range(width))]
    footer = rng.choice([[], [], [["Total", *["9"] * width]]])
    repeat = [names] if len(rows) > 6 and rng.random() < 0.3 else []
    writer.writerows([names, *rows[:4], *repeat, *rows[4:], *footer])
    data = text.getvalue().encode(encoding := rng.choice(["utf-8", "utf-8", "utf-16", "cp1252"]))
    # A lone é is as good a letter in Russian's code page, so that encoding is named.
    layout = {"encoding": encoding if encoding == "cp1252" else None, "footer_rows": len(footer)}
    cells._CELLS_PER_READ, before = rng.choice([8, 24, 2**21]), cells._CELLS_PER_READ
    try:
        if all(map(any, zip(*rows, strict=True))):
            path.write_bytes(data)
            kinds = {f"q{i}": "categorical" for i in range(width)}
            survey = pylod.read_survey(path, id_column="id", items=kinds, header_rows=1, **layout)
            found = survey.X.astype(object).fillna("").astype(str).to_numpy().tolist()
            assert found == [[cell.replace("\n", " ") for cell in row[1:]] for row in rows]
        data = damaged(data, rng, _PIECES)
        path.write_bytes(damaged(gzip.compress(data), rng) if rng.random() < 0.1 else data)
        choices = {"id_column": "id", "weight_column": "q0", "skip": 1, "header_rows": 0}
        choices["footer_rows"] = 2
        options = {name: value for name, value in choices.items() if rng.random() < 0.2}
        with _clear_refusal(path):
            str(pylod.read_survey(path, collapse=rng.random() < 0.5, **options))
    finally:
        cells._CELLS_PER_READ = before


def format_reader(rng, path):
    # The last three start a process each, so they are drawn less often.
    [(kind, data)] = rng.choices(_format_samples(), [20, 20, 1, 1, 1])
    if kind == "xlsx":
        with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(path, "w") as new:
            victim = rng.choice([*old.namelist(), *["xl/worksheets/sheet1.xml"] * 20])
            for name in old.namelist():
                part = old.read(name)
                new.writestr(
                    name, damaged(part, rng, [b"9999999", b"ZZ"]) if name == victim else part
                )
    else:
        path.write_bytes(damaged(data, rng, keep_length=rng.random() < 0.8))
    with _clear_refusal(path):
        str(pylod.read_survey(path))


def codebook_reader(rng, path):
    """Any labels must survive a written codebook, and a damaged one must be refused by name."""
    labels = ["a", "x | y", "=1+1", "'=2", "a = b", '"q"', "-b;@c", "é", "7", "u, v", "'"]
    columns = {name: rng.sample(labels, 3) * 4 for name in rng.sample(labels, 3)}
    if tuple(columns) in zip(*columns.values(), strict=True):
        return  # A row that repeats the names is rightly refused.
    data = path.with_name("answers.csv")
    pd.DataFrame(columns).to_csv(data, index=False)
    first = pylod.read_survey(data, skip=0, missing=[rng.choice(labels), "-9"])
    write_csv([for_spreadsheet(first.codebook)], path)
    pd.testing.assert_frame_equal(pylod.read_survey(data, skip=0, codebook=path).X, first.X)
    words = [b"|", b"=", b"weight", b"id", b"choices", b"tick box", b"continuous", b"copied"]
    words += [b"*", b"* = x", b"1..9", b"..7 = 1", b"space", b"(rows)", b"(broke off)"]
    text = path.read_bytes().replace(rng.choice([b"item", b"categorical"]), rng.choice(words), 1)
    path.write_bytes(rng.choice([text, damaged(path.read_bytes(), rng, _PIECES + words)]))
    with _clear_refusal(path.parent):
        str(pylod.read_survey(data, skip=0, codebook=path, collapse=rng.random() < 0.5))


def panel_reader(rng, path):
    """A random panel must come back exactly from either form, and damage must not crash it."""
    n_people, n_waves = rng.randint(1, 9), rng.randint(2, 4)
    pools = {name: rng.sample(["x", "y z", "é", "7", "a;b", ""], 3) for name in ("a", "b")}
    times = rng.choice(_TIMES)[:n_waves]
    long = pd.DataFrame(
        {"id": f"p{i}", "wave": time} | {name: rng.choice(pool) for name, pool in pools.items()}
        for i in range(n_people)
        for time in times
    )
    expected, is_wide = long[["a", "b"]].to_numpy().tolist(), rng.random() < 0.5
    waves = [[f"{name}_w{t + 1}" for name in pools] for t in range(n_waves)]
    if is_wide:
        table = pd.DataFrame(np.reshape(expected, (n_people, -1)), columns=np.ravel(waves))
        table = table.assign(id=long.id.unique())
        request = Request(roles={"id": ["id"]}, waves=waves)
    else:
        table = long.sample(frac=1, random_state=rng.randrange(2**32))
        request = Request(roles={"sequence": ["id"], "time": ["wave"]})
    table = table[rng.sample(list(table), table.shape[1])]
    data = table.to_csv(index=False, sep=rng.choice(",;\t")).encode()
    cells._CELLS_PER_READ, before = rng.choice([16, 48, 2**21]), cells._CELLS_PER_READ
    try:
        if all(map(any, zip(*expected, strict=True))):
            path.write_bytes(data)
            layout = {"skip": 0, "header_rows": 1, "footer_rows": 0}
            sure = replace(request, kinds={"categorical": ["a", "b"]}, layout=layout)
            X = SurveyReader(path, sure).read(collapse=True).X
            X = X if is_wide else X.astype({"id": str}).sort_values(["id", "wave"])
            assert X[["a", "b"]].astype(object).fillna("").astype(str).values.tolist() == expected
        path.write_bytes(damaged(data, rng, [*_PIECES, b"W", b"2024-", b"99999999999"]))
        changes = rng.choice([{}, {"as_given": True}, {"moves_by_step": True}, {"roles": {}}])
        with _clear_refusal(path):
            SurveyReader(path, replace(request, **changes)).inspect()
            reader = SurveyReader(path, replace(request, **changes))
            n_rows = len(reader.read(collapse=False).X)
            assert sum(len(X) for _, X in reader.rows()) == n_rows
    finally:
        cells._CELLS_PER_READ = before


_READERS = idx_reader, model_loader, text_reader, format_reader, codebook_reader, panel_reader
TARGETS = {f.__name__: f for f in _READERS}


class _clear_refusal(suppress):
    """A ValueError that names the file is a right answer, and so is a question."""

    def __init__(self, path):
        self.path = path

    def __exit__(self, kind, error, traceback):
        is_named = isinstance(error, ValueError) and str(self.path) in str(error)
        return is_named or isinstance(error, pylod.AmbiguousDataError)


@functools.cache
def _format_samples():
    import pyreadstat

    frame = X[:8].assign(flag=pd.Categorical(X["word"][:8], ordered=True))
    plain, labels = X[["word", "code"]][:8], {"code": {10: "ten", 99: "many"}}
    writers = {
        "xlsx": lambda path: frame.to_excel(path, index=False),
        "parquet": frame.to_parquet,
        "sav": lambda path: pyreadstat.write_sav(plain, path, variable_value_labels=labels),
        "zsav": lambda path: pyreadstat.write_sav(plain, path, compress=True),
        "dta": lambda path: pyreadstat.write_dta(plain, path, variable_value_labels=labels),
    }
    with tempfile.TemporaryDirectory() as folder:
        for kind, write in writers.items():
            write(Path(folder, f"x.{kind}"))
        return [(kind, Path(folder, f"x.{kind}").read_bytes()) for kind in writers]


def _change_node(document, rng):
    places, stack = [], [document]
    while stack:
        node = stack.pop()
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            places.append((node, key))
            if isinstance(node[key], dict | list):
                stack.append(node[key])
    if places:
        (node, key), (other, other_key) = rng.choice(places), rng.choice(places)
        if rng.random() < 0.15:
            del node[key]
        else:
            node[key] = json.loads(json.dumps(rng.choice([*_VALUES, *[other[other_key]] * 5])))


def _changed_array(array, rng):
    how = rng.randrange(6)
    if how == 0:
        return rng.choice([array.T, array.ravel(), array[None], np.tile(array, 2), np.zeros(())])
    if how == 1:
        return np.atleast_1d(array)[..., rng.choice([slice(1, None), slice(0), slice(1)])]
    if how == 2:
        with suppress(ValueError, TypeError, OverflowError):
            return array.astype(rng.choice(["f4", ">f8", "i8", "u1", "?", "U3", "m8[s]"]))
    array = array.copy()
    with suppress(ValueError, TypeError, OverflowError):
        value = rng.choice([np.nan, np.inf, -1, 0, 1, 2, 100, 1e308, 32767, 2**31 - 1, 2**62])
        array.flat[rng.randrange(array.size)] = value
    return array
