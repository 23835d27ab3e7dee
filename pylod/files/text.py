"""Delimited text, plain or compressed.

pandas reads the cells. It fills up short rows in silence, so an earlier pass checks the width of
every row, and finds the lines that hold no answers. That pass skims the blocks whose separators and
quotes lie as they should, and parses everything from the first other block on.
"""

import codecs
import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from pylod._support.messages import Aside, Message
from pylod.files.arguments import ENCODING, ToPaste
from pylod.files.cells import RawTable, as_text, rows_per_chunk
from pylod.files.footer import LAST_ROWS
from pylod.files.header import Row
from pylod.files.layout import SAMPLE_ROWS, Layout, Margins, check_width, find_layout, is_blank
from pylod.files.streams import find_encoding, unpacked

MAX_LINE_LENGTH = 1 << 22
_BLOCK_LENGTH = 1 << 20
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_DOS_END = "\x1a"
_NAME_ENCODING = Message(". If it is text, name its encoding with ", ENCODING)


@dataclass
class _Rows:
    """What the first pass finds. Lines are counted from 0."""

    last: list[Row] = field(default_factory=list)  # the last filled rows of answers
    repeats: list[range] = field(default_factory=list)  # the lines of each repeat of the header
    end: int | None = None  # the first line below the answers, if there is a footer
    n_padding_rows: int = 0  # of bare separators, below the answers


class _Lines(io.TextIOBase):
    """Some of a file's lines, in the form of a file that pandas can read."""

    def __init__(self, lines: Iterator[str]) -> None:
        self.lines = lines

    def read(self, size: int | None = -1) -> str:
        return "".join(islice(self.lines, 1000))


@contextmanager
def _decoded(path: Path, encoding: str, n_skipped: int = 0) -> Iterator[IO[str]]:
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    try:
        with unpacked(path) as content, io.TextIOWrapper(content, codec) as stream:
            deque(islice(stream, n_skipped), 0)
            yield stream
    except UnicodeError as error:
        raise ValueError(Message(f"it is not all {encoding} ({error})", _NAME_ENCODING)) from None


def open_text(path: Path, margins: Margins, separator: str | None, given: str | None) -> RawTable:
    """Open a delimited text file. `given` is the encoding, if the user has named it."""
    with unpacked(path) as content:
        encoding = given or find_encoding(content)
    with _decoded(path, encoding) as stream:
        head = list(islice(_lines(islice(_blocks(stream), 2)), SAMPLE_ROWS + (margins.skip or 0)))
    if damaged := [number for number, line in enumerate(head, 1) if "\0" in line]:
        raise _nul_error(damaged[0])
    if head and (hint := re.fullmatch(r'"?sep=(.)"?\W*', head[0])):  # written for Excel
        separator, head[0] = separator or hint[1], "\n"
    if re.match(r"\s*(<[!?]|<html|<table|\[?\s*\{\s*\"|%PDF|```)", "".join(head[:3])):
        raise ValueError(f"it begins with {head[0][:20]!r}, so it is no plain table of answers")
    mark = separator or _guess_separator(head[margins.skip or 0 :][:100])
    rows, first_lines = _parse_sample(head, mark)
    rows_per_chunk(max(map(len, rows), default=0))
    if not separator:
        _check_not_quoted_whole(rows)
    layout = find_layout(rows, margins)
    below_header = first_lines[layout.header[-1] + 1 if layout.header else layout.first]
    with _decoded(path, encoding, below_header) as stream:
        found = _check_rows(stream, mark, layout, below_header)
    # pandas gets one row of the header, which tells it the width of the table.
    widest = max(reversed(layout.header or [layout.first]), key=lambda i: len(rows[i]))
    lower_header_rows = [i - widest for i in range(widest + 1, max(layout.header, default=0) + 1)]

    def chunks(positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        if not found.last:  # pandas fails on some columns of no rows
            return
        with _decoded(path, encoding, first_lines[widest]) as stream:
            source: Any = stream
            if found.repeats or found.end is not None:
                numbered, skipped = enumerate(stream, first_lines[widest]), {*chain(*found.repeats)}
                end = np.inf if found.end is None else found.end
                source = _Lines(line for n, line in numbered if n < end and n not in skipped)
            for chunk in pd.read_csv(
                source,
                sep=mark,
                header=0 if layout.header else None,
                skiprows=lower_header_rows or None,
                index_col=False,
                usecols=sorted(positions),
                dtype=object,  # as "category", pandas 3.1 would turn 007 and 1.250 into numbers
                na_filter=False,
                skipinitialspace=True,
                low_memory=False,
                chunksize=rows_per_chunk(len(layout.names)),
            ):
                yield chunk.set_axis(sorted(positions), axis=1)

    notes = [f"separated by {_SEPARATORS.get(mark, repr(mark))}", encoding.removesuffix("-sig")]
    table = layout.table(chunks, notes, found.last, len(found.repeats))
    if not given and not encoding.startswith("utf"):
        advice = Aside(". If its words look wrong, pass ", ENCODING)
        finding = f"the file is not Unicode and is read as {encoding}"
        table.doubts.append(Message(finding, advice, topic="encoding"))
    return replace(table, point_is_doubtful=mark == ";", n_padding_rows=found.n_padding_rows)


def _check_not_quoted_whole(rows: list[Row]) -> None:
    """Refuse rows that are each one quoted cell, as when a spreadsheet missed the separator."""
    cells = [cell for row in rows for cell in row if cell]
    if len(cells) <= len(rows) and any(_share_split_alike(cells, mark) == 1 for mark in ",;"):
        finding = "each whole row is in quotes: split the column in a spreadsheet and save it"
        one_column = ToPaste.of("separator", "|")
        raise ValueError(Message(finding, ". If it is one column, pass ", one_column))


def _lines(blocks: Iterable[str]) -> Iterator[str]:
    return chain.from_iterable(map(io.StringIO, blocks))


def _blocks(stream: IO[str]) -> Iterator[str]:
    while block := stream.read(_BLOCK_LENGTH):
        rest = stream.readline(MAX_LINE_LENGTH)
        if len(rest) == MAX_LINE_LENGTH:
            raise ValueError(f"it has a line of more than {MAX_LINE_LENGTH:,} characters")
        yield block + rest


def _nul_error(line: int) -> ValueError:
    finding = f"line {line:,} holds a NUL character: the file is damaged, or is no table"
    return ValueError(Message(finding, _NAME_ENCODING))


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
    """The separator that splits the most rows alike.

    Commas lose a tie, since labels and numbers may hold them.
    """
    shares = {separator: _share_split_alike(lines, separator) for separator in "\t;|,"}
    best = max(shares, key=lambda mark: (shares[mark], _suits_quotes(lines, mark)))
    if shares[best]:
        return best
    return " " if _share_split_alike(lines, " ") >= 0.9 else ","


def _suits_quotes(lines: list[str], separator: str) -> bool:
    """Whether the quotes in the first rows fit this separator. The last line may be cut."""
    try:
        list(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 20))
    except csv.Error:
        return False
    return True


def _share_split_alike(lines: list[str], separator: str) -> float:
    try:
        rows = _parse_sample(lines, separator)[0]
    except ValueError:
        return 0
    widths = Counter(len(row) for row in rows if len(row) > 1 or not is_blank(row))
    return max((n / widths.total() for width, n in widths.items() if width > 1), default=0)


def _check_rows(stream: IO[str], separator: str, layout: Layout, n_above: int) -> _Rows:
    """Check the width of every row, and find the lines that hold no answers.

    `stream` begins below the header, which ends after `n_above` lines.
    """
    width, n_footer, found = len(layout.names), layout.given.footer_rows or 0, _Rows()
    blocks = _blocks(stream)
    header = layout.repeatable
    second_cells = {row[1] for row in header if len(row) > 1}  # a quick first test for a repeat
    if not n_footer:
        n_skimmed, blocks = _skim(blocks, separator, layout)
        n_above += n_skimmed
    reader = csv.reader(_lines(blocks), delimiter=separator, skipinitialspace=True, strict=True)
    last: deque[tuple[Row, int]] = deque(maxlen=LAST_ROWS + n_footer)  # each with where it ends
    misfits: list[tuple[Row, int]] = []  # each with where it starts
    line = n_above
    try:
        for row in reader:
            start, line = line, n_above + reader.line_num
            if "\0" in (content := "".join(row)):
                raise _nul_error(start + 1)
            if not content.strip(f" \t\xa0{_DOS_END}"):
                found.n_padding_rows += len(row) > 1 or row == [_DOS_END]
            elif len(row) > 1 and row[1].strip() in second_cells and _cleaned(row) in header:
                found.repeats.append(range(start, line))
            else:
                found.n_padding_rows = 0
                last.append((row, line))
                if len(row) < width or (len(row) > width and not is_blank(row[width:])):
                    if not is_blank(row):
                        misfits.append((row, start))
                    if len(misfits) > n_footer:  # So the first of them is no part of the footer.
                        n_footer = 0
                        break
    except csv.Error as error:
        raise _quoting_error(line + 1, error) from None
    kept = list(last)[: max(len(last) - n_footer, 0)]
    if n_footer:
        found.end, found.n_padding_rows = kept[-1][1] if kept else 0, 0
    if misfits and (found.end is None or misfits[0][1] < found.end):
        check_width(misfits[0][0], width, f"line {misfits[0][1] + 1:,}")
    found.last = [row for row, _ in kept]
    return found


def _cleaned(row: Row) -> list[str]:
    """The row's texts, without the quotes that a byte-order mark hides in its first cell."""
    return [as_text(row[0]).strip('"'), *map(as_text, row[1:])]


def _skim(blocks: Iterator[str], separator: str, layout: Layout) -> tuple[int, Iterator[str]]:
    """Skip the regular blocks but the last, and return their line count and the other blocks."""
    n_lines, held = 0, ""
    words = re.findall(r"\w+", " ".join(layout.repeatable[0])) if layout.repeatable else []
    repeat = re.compile(r"\W+".join(words[:20]) or "(?!)")  # of the header
    for block in blocks:
        if '"' in block and block.count('"') % 2:  # it ends inside a cell
            block += next(blocks, "")
        is_regular = separator != " " and _is_regular(block, separator, len(layout.names))
        if not is_regular or len(block) < _BLOCK_LENGTH // 8 or repeat.search(block):
            return n_lines, chain([held, block], blocks)
        n_lines, held = n_lines + held.count("\n"), block
    return n_lines, iter([held])


def _is_regular(block: str, separator: str, width: int) -> bool:
    """Whether a block has an answer, and only whole rows of this width with sound quotes."""
    if "\0" in block or not block.lstrip(f'{separator}\n" '):
        return False
    content, marks = block.encode(errors="replace"), f'{separator}\n"'.encode()
    skeleton = content.translate(None, bytes(set(range(256)) - set(marks)))
    if b'"' in skeleton:
        letters, quote = np.frombuffer(b"\n" + content + b"\n", np.uint8), ord('"')
        quotes = np.flatnonzero(letters == quote)
        outer = np.concatenate([letters[quotes[::2] - 1], letters[quotes[1::2] + 1]])
        if len(quotes) % 2 or outer.tobytes().translate(None, marks):
            return False
        bones = np.frombuffer(skeleton, np.uint8)
        skeleton = bones[~np.logical_xor.accumulate(bones == quote) & (bones != quote)].tobytes()
    row = marks[:1] * (width - 1) + b"\n"
    return block.endswith("\n") and skeleton == row * (len(skeleton) // width)


def _quoting_error(line: int, error: csv.Error) -> ValueError:
    return ValueError(
        f"the row that starts in line {line:,} has a quotation mark that is out of place or never "
        f"closed, or a cell that is too long ({error})"
    )
