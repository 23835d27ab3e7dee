"""Delimited text, plain or compressed.

pandas reads the cells. It fills up short rows in silence, so the standard library's reader first
checks the width of every row, in a pass that also proves the encoding.
"""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import IO

import pandas as pd

from pylod._support.checks import warn
from pylod._support.messages import Message
from pylod.files.arguments import ENCODING
from pylod.files.cells import RawTable, rows_per_chunk
from pylod.files.layout import (
    SAMPLE_ROWS,
    Layout,
    Row,
    check_last_row,
    check_width,
    find_layout,
    is_blank,
)
from pylod.files.streams import LEGACY_ENCODING, find_encoding, read_start, unpacked

MAX_LINE_LENGTH = 1 << 22
_BLOCK_LENGTH = 1 << 20
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_DOS_END = "\x1a"
_UNMARKED = f"utf-8 or {LEGACY_ENCODING}"


@dataclass(frozen=True)
class _File:
    path: Path
    encoding: str

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        is_utf8 = codecs.lookup(self.encoding).name == "utf-8"
        encoding = "utf-8-sig" if is_utf8 else self.encoding
        with unpacked(self.path) as (content, _), io.TextIOWrapper(content, encoding) as stream:
            yield stream


def open_text(
    path: Path, *, separator: str | None, encoding: str | None, skip: int | None, header_rows: int
) -> RawTable:
    with unpacked(path) as (content, packing):
        start = read_start(content)
    found = encoding or find_encoding(start)
    if found is None:
        raise _no_text(_UNMARKED)
    # A start in plain ASCII suits both. The rest is not unpacked once more to look for an accent.
    may_be_legacy = not encoding and found == "utf-8" and not start.startswith(codecs.BOM_UTF8)
    for name in [found, LEGACY_ENCODING] if may_be_legacy else [found]:
        file = _File(path, name)
        try:
            if name == LEGACY_ENCODING and not encoding:
                _warn_of_guess(file)
            table = _table(file, separator, skip, header_rows)
        except UnicodeError as error:
            cause = f"{_UNMARKED if may_be_legacy else found} ({error})"
        else:
            return replace(table, notes=[packing, *table.notes] if packing else table.notes)
    raise _no_text(cause)


def _no_text(tried: str) -> ValueError:
    return ValueError(Message(f"it is not text in {tried}: name its encoding with ", ENCODING))


def _warn_of_guess(file: _File) -> None:
    with file.open() as stream:
        line = next(line for line in _lines(stream) if not line.isascii())
    at = next(i for i, character in enumerate(line) if not character.isascii())
    finding = f"{file.path.name} is not UTF-8 and is read as {LEGACY_ENCODING}"
    excerpt = line[max(at - 10, 0) : at + 15].strip()
    warn(Message(f"{finding}. If {excerpt!r} looks wrong, pass ", ENCODING))


def _lines(stream: IO[str]) -> Iterator[str]:
    return chain.from_iterable(map(io.StringIO, _blocks(stream)))


def _blocks(stream: IO[str]) -> Iterator[str]:
    n_lines = 0
    while block := stream.read(_BLOCK_LENGTH):
        rest = stream.readline(MAX_LINE_LENGTH)
        block += rest
        if "\0" in block:
            line = n_lines + block.count("\n", 0, block.index("\0")) + 1
            raise ValueError(
                Message(
                    f"line {line:,} holds a NUL character: the file is damaged, is no table that "
                    "pylod reads, or needs its encoding named with ",
                    ENCODING,
                )
            )
        if len(rest) == MAX_LINE_LENGTH:
            raise ValueError(f"it has a line of more than {MAX_LINE_LENGTH:,} characters")
        n_lines += block.count("\n")
        yield block


def _table(file: _File, separator: str | None, skip: int | None, header_rows: int) -> RawTable:
    with file.open() as stream:
        head = list(islice(_first_lines(stream), SAMPLE_ROWS + (skip or 0)))
    if head and (hint := re.fullmatch(r'"?sep=(.)"?\W*', head[0])):  # written for Excel
        separator, head[0] = separator or hint[1], "\n"
    if re.match(r"\s*(<[!?]|<html|<table|\[?\s*\{\s*\"|%PDF|```)", "".join(head[:3])):
        raise ValueError(f"it begins with {head[0][:20]!r}, so it is no plain table of answers")
    separator = separator or _guess_separator(head[skip or 0 :][:100])
    rows, first_lines = _parse_sample(head, separator)
    rows_per_chunk(max(map(len, rows), default=0))
    layout = find_layout(rows, skip, header_rows)
    if len(layout.names) == 1 and re.search("[,;]", layout.names[0]):
        warn(f"the only column is {layout.names[0]!r:.80}: is each whole row in quotes?")
    n_padding_rows = _check_rows(file, separator, layout, first_lines[layout.first])
    # pandas gets one row of the header, which tells it the width of the table.
    n_skipped = first_lines[layout.header[-1] if layout.header else layout.first]

    def chunks(positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        with file.open() as stream:
            for _ in range(n_skipped):
                stream.readline()
            for chunk in pd.read_csv(
                stream,
                sep=separator,
                header=0 if layout.header else None,
                index_col=False,
                usecols=sorted(positions),
                dtype=object,
                na_filter=False,
                skipinitialspace=True,
                low_memory=False,
                chunksize=rows_per_chunk(len(layout.names)),
            ):
                yield chunk.set_axis(sorted(positions), axis=1)

    notes = [f"separated by {_SEPARATORS.get(separator, repr(separator))}", file.encoding]
    return RawTable(
        layout.names, chunks, notes + layout.notes, {}, separator == ";", n_padding_rows
    )


def _first_lines(stream: IO[str]) -> Iterator[str]:
    return chain.from_iterable(map(io.StringIO, islice(_blocks(stream), 2)))


def _parse_sample(lines: Iterable[str], separator: str) -> tuple[list[Row], list[int]]:
    """The rows, and how many lines come before each."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[Row] = []
    first_lines = [0]
    try:
        for row in reader:
            rows.append(row)
            first_lines.append(reader.line_num)
    except csv.Error as error:
        raise _quoting_error(first_lines[-1] + 1, error) from None
    return rows, first_lines


def _guess_separator(lines: list[str]) -> str:
    """The one that splits the most rows alike. Commas lose a tie: labels and numbers hold them."""
    shares = {separator: _share_split_alike(lines, separator) for separator in "\t;|,"}
    best = max(shares, key=shares.__getitem__)
    if shares[best]:
        return best
    return " " if _share_split_alike(lines, " ") >= 0.9 else ","


def _share_split_alike(lines: list[str], separator: str) -> float:
    try:
        rows = _parse_sample(lines, separator)[0]
    except ValueError:
        return 0
    widths = Counter(len(row) for row in rows if len(row) > 1 or not is_blank(row))
    return max((n / widths.total() for width, n in widths.items() if width > 1), default=0)


def _check_rows(file: _File, separator: str, layout: Layout, n_skipped: int) -> int:
    """Returns the number of rows of bare separators at the end."""
    width, last, n_padding_rows = len(layout.names), list[str](), 0
    with file.open() as stream:
        lines = islice(_lines(stream), n_skipped, None)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        line = 0
        try:
            for row in reader:
                n_cells = len(row)
                if n_cells != width and (n_cells < width or any(row[width:])):
                    check_width(row, width, f"line {n_skipped + line + 1:,}")
                if any(row) and n_cells >= width:
                    last, n_padding_rows = row, 0
                elif n_cells > 1 or row == [_DOS_END]:
                    n_padding_rows += 1
                line = reader.line_num
        except csv.Error as error:
            raise _quoting_error(n_skipped + line + 1, error) from None
    check_last_row(last, layout)
    return n_padding_rows


def _quoting_error(line: int, error: csv.Error) -> ValueError:
    return ValueError(
        f"the row that starts in line {line:,} has a quotation mark that is out of place or never "
        f"closed, or a cell that is too long ({error})"
    )
