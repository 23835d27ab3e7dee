"""The codebook: how each column of a file is read. An empty cell leaves the choice to pylod."""

import csv
import difflib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeAlias

import pandas as pd

from pylod._support.labels import listed
from pylod._support.messages import Message, message_of
from pylod._support.warnings import warn
from pylod.files.cells import as_text, meaning
from pylod.files.formats import open_table

ITEM, ID, WEIGHT, COPIED, LEFT_OUT = "item", "id", "weight", "copied", "left out"
COVARIATE, PREDICTOR, OUTCOME, GROUP = "covariate", "predictor", "outcome", "group"
CONTROL = "control"  # The outcomes are adjusted for it.
MAY_CONTROL = COVARIATE, PREDICTOR, GROUP
SEQUENCE, TIME = STEP_ROLES = "sequence", "time"  # They place the rows of a long panel.
MOVE_COVARIATE = "transition covariate"
COVARIATE_ROLES = COVARIATE, MOVE_COVARIATE
# A column that is given a key's role keeps any of the roles that are listed for that key.
SECOND_ROLES = {CONTROL: MAY_CONTROL, MOVE_COVARIATE: (COVARIATE,), PREDICTOR: (GROUP,)}
SAMPLING_WEIGHT, STRATUM, CLUSTER = DESIGN_ROLES = "sampling weight", "stratum", "cluster"
STUDY_ROLES = (*COVARIATE_ROLES, GROUP, PREDICTOR, OUTCOME, CONTROL, *DESIGN_ROLES)
ANALYSED_ROLES = (ITEM, *COVARIATE_ROLES, PREDICTOR, OUTCOME, GROUP, CONTROL)
# These are read as items are, by their kind, and go beside the answers: see `record.carried`.
CARRIED_ROLES = (COPIED, *STUDY_ROLES)
SINGLE_ROLES = (ID, *STEP_ROLES, WEIGHT, GROUP, *DESIGN_ROLES)
ROLES = (ITEM, ID, *STEP_ROLES, WEIGHT, *CARRIED_ROLES, LEFT_OUT)

# The models' kinds of item, by how they are read, and two that become yes/no items.
CATEGORICAL, TICK_BOX, CHOICES = "categorical", "tick box", "choices"
AS_NUMBERS = "continuous"
NUMBER_KINDS = AS_NUMBERS, "count", "multinomial"
KINDS = CATEGORICAL, "ordinal", *NUMBER_KINDS, TICK_BOX, CHOICES
NO_YES = ["no", "yes"]

CodebookSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame

FIELDS = "name", "label", "role", "kind", "levels", "missing", "recode", "separator", "reason"
# This stands for the columns that have no row, and for the answers that a recoding does not name.
ALL_OTHERS = "*"
ROWS = "(rows)"  # This names the entry whose recodings answer the questions about a file's rows.
# Among the missing codes of a tick box, this stands for an empty cell after a row's last answer.
BROKE_OFF = "(broke off)"
# This matches the apostrophe that `cli.output` adds so that a spreadsheet runs no formula.
_MARKED = re.compile(r"(^|;)'(?='*[\s\"]*[=+\-@＝＋－＠])")
_PIECE = re.compile(r'\s*(?:"((?:[^"]|"")*)"\s*|([^|=]*))([|=]|$)')

_RANGE = re.compile(r"(-?\d+(?:\.\d+)?)? ?\.\. ?(-?\d+(?:\.\d+)?)?")
_LISTED_CODES = re.compile(r"-?\d+(\s*[,;]\s*-?\d+)+")


@dataclass(frozen=True)
class Entry:
    """A row of the codebook. Answers are spelled as text."""

    name: str
    label: str = ""
    role: str = ""
    kind: str = ""
    levels: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    recode: tuple[tuple[str, str], ...] = ()
    separator: str = ""
    reason: str = ""
    place: str = field(default="", compare=False)  # its row, if it came from a user's codebook

    @classmethod
    def of_cells(cls, cells: Mapping[str, str], place: str = "") -> Self:
        name, label, role, kind, levels, missing, recode, *rest = (cells.get(x, "") for x in FIELDS)
        try:
            role, kind = _choice("role", role, ROLES), _choice("kind", kind, KINDS)
            lists = _list(levels), _list(missing), _pairs(recode)
            entry = cls(name, label, role, kind, *lists, rest[0], rest[1], place)
            if len({meaning(level) for level in entry.levels}) < len(entry.levels):
                raise ValueError("a level is listed twice")
            if len({meaning(old) for old, _ in entry.recode}) < len(entry.recode):
                raise ValueError("an answer is recoded twice")
            if text := next(filter(_LISTED_CODES.fullmatch, entry.missing), None):
                raise ValueError(f"put bars between missing codes, as in 98 | 99, and not {text!r}")
            if role in (ID, *STEP_ROLES, WEIGHT) and (entry.missing or entry.recode):
                raise ValueError(f"the role {role!r} takes no missing codes or recodings")
        except ValueError as error:
            raise cls(name, place=place).mistake(str(error)) from None
        return entry

    @property
    def is_settled(self) -> bool:
        """A codebook that lists the levels of a column has answered every question about it."""
        return bool(self.place and self.levels)

    def cells(self) -> dict[str, str]:
        recode = " | ".join(
            f"{_quoted(old, '=')} = {_quoted(new, '=')}" for old, new in self.recode
        )
        lists = {x: " | ".join(map(_quoted, getattr(self, x))) for x in ("levels", "missing")}
        return {name: getattr(self, name) for name in FIELDS} | lists | {"recode": recode}

    def mistake(self, text: str) -> ValueError:
        where = f"{self.place} ({self.name!r})" if self.place else f"column {self.name!r}"
        return ValueError(Message(f"{where}: ", text))

    def item_names(self) -> list[str]:
        return [f"{self.name}: {x}" for x in self.levels] if self.kind == CHOICES else [self.name]


def range_of(text: str) -> tuple[float, float] | None:
    """The ends of "18..29", "..17" or "65..", which belong to the range."""
    ends = _RANGE.fullmatch(text)
    return (
        (float(ends[1] or "-inf"), float(ends[2] or "inf")) if ends and any(ends.groups()) else None
    )


def codebook_frame(entries: Iterable[Entry]) -> pd.DataFrame:
    """The codebook as a frame. A column without a name gets a row only if it holds the IDs."""
    return pd.DataFrame([e.cells() for e in entries if e.name or e.role == ID], columns=[*FIELDS])


def for_spreadsheet(table: pd.DataFrame) -> pd.DataFrame:
    """The table with one more apostrophe where text has one already, as reading takes one off."""
    return table.map(lambda cell: _MARKED.sub(r"\1''", cell))


def read_codebook(source: CodebookSource) -> list[Entry]:
    if isinstance(source, pd.DataFrame):
        title, header = "the codebook", [as_text(name) for name in source.columns]
        rows = [(i, list(map(as_text, row))) for i, *row in source.itertuples()]
    else:
        title = f"the codebook {os.fspath(source)}"
        try:
            header, rows = _read_rows(Path(source).expanduser())
        except ValueError as error:
            raise ValueError(Message(f"{title}: ", _without_advice(error))) from None
    header = [name.casefold() for name in header]
    if "name" not in header:
        raise ValueError(f"{title} has no column 'name', only {listed(header)}")
    for name in header:
        if name in FIELDS and header.count(name) > 1:
            raise ValueError(f"{title} has the column {name!r} twice")
        if name not in FIELDS and (like := difflib.get_close_matches(name, FIELDS, 1, 0.65)):
            raise ValueError(f"{title} has a column {name!r}: did you mean {like[0]!r}?")
    return [
        Entry.of_cells(dict(zip(header, row, strict=True)), f"row {number} of {title}")
        for number, row in rows
        if any(row)
    ]


def _read_rows(path: Path) -> tuple[list[str], list[tuple[Any, list[str]]]]:
    table = open_table(path)
    if any(getattr(doubt, "topic", "") == "encoding" for doubt in table.doubts):
        warn(f"the codebook is not Unicode and is read as {table.notes[1]}")
    rows = [
        [_MARKED.sub(r"\1", as_text(cell)) for cell in row]
        for chunk in table.chunks(range(len(table.names)))
        for row in chunk.itertuples(index=False)
    ]
    return table.names, list(zip(table.row_numbers(), filter(any, rows), strict=False))


def _without_advice(error: ValueError) -> str:
    """A reader's finding alone, without its advice about options that a codebook lacks."""
    text = message_of(error)
    return str(text.parts[0]) if isinstance(text, Message) else text


def _choice(what: str, text: str, choices: Sequence[str]) -> str:
    by_letters = {choice.replace(" ", ""): choice for choice in ["", *choices]}
    letters = re.sub(r"[ _-]", "", text.casefold())
    if letters not in by_letters:
        raise ValueError(f"the {what} {text!r} is none of {listed(choices, 20)}")
    return by_letters[letters]


def _quoted(text: str, also: str = "") -> str:
    needs_quotes = any(mark in text for mark in '|"' + also)
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text


def _list(cell: str) -> tuple[str, ...]:
    try:
        texts = next(csv.reader([cell], delimiter="|", skipinitialspace=True), [])
    except csv.Error as error:
        raise ValueError(f"a list is too long ({error})") from None
    return tuple(filter(None, map(as_text, texts)))


def _pairs(cell: str) -> tuple[tuple[str, str], ...]:
    pairs, group = [], []
    for quoted, plain, mark in _PIECE.findall(cell):
        group.append(as_text(quoted.replace('""', '"') or plain))
        if mark == "=":
            continue
        if len(group) == 2 and all(group):
            pairs.append((group[0], group[1]))
        elif any(group):
            raise ValueError(f"write recodings as old = new | old = new, and not as {cell!r:.80}")
        group = []
    return tuple(pairs)
