"""The sequence and the time of each row of a panel."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pylod._support.labels import listed
from pylod._support.messages import Message
from pylod.data.clock import Clock
from pylod.data.column_names import is_named_like_times, suggested_use
from pylod.data.questions import AsGiven, Question
from pylod.data.sequence_rows import SequenceRows
from pylod.files.arguments import CODEBOOK, ToPaste, to_paste
from pylod.files.cells import RawTable, is_date, is_error, is_gap_word, meaning
from pylod.files.codebook import (
    CLUSTER,
    COPIED,
    ID,
    ITEM,
    LEFT_OUT,
    SEQUENCE,
    STUDY_ROLES,
    TIME,
    Entry,
)
from pylod.files.exporters import RECORD, has_repeating_forms, records_of_no_panel
from pylod.files.questions import AS_GIVEN, GUESS, ColumnQuestion, is_given
from pylod.files.selection import Selection

_MOST_WAVES = 50  # More times than these are no waves of a panel.
_MONTH = re.compile(r"\d{4}-(0\d|1[0-2])")
_NUMBERED = re.compile(r"(\D*)(\d{1,9})(\D*)")
# These times may count down, as "day -2", "-2 weeks", "t-2" and "2 years ago" do.
_COUNTS_DOWN = re.compile(r"(?i)((^t?| )-|−)\d|\b(ago|before|prior)\b")
# Dates in these forms are read if all the forms that fit them agree.
_DATE_FORMS = (
    *("%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d%b%Y", "%b %d, %Y", "%B %d, %Y"),
)
_OFFSET = re.compile(r"(?<=:\d\d) ?(Z|[+-]\d\d:?\d\d)$")
_ENOUGH_ANSWERS = 20  # Two waves with this many answers each share some, if they are coded alike.


class Steps:
    """The sequences and times of a panel's rows.

    `sequence` and `time` are the names of those `columns`, or None for one that the file lacks.
    """

    def __init__(self, n_rows: int, sequences: pd.Series | None, times: pd.Series | None) -> None:
        given = [cells for cells in (sequences, times) if cells is not None]
        self.columns = pd.DataFrame({cells.name: cells for cells in given}, pd.RangeIndex(n_rows))
        self.sequence, self.time = (None if x is None else x.name for x in (sequences, times))
        self.rows = SequenceRows.of(self.columns, self.sequence, None)

    @classmethod
    def of_waves(cls, n_rows: int, n_waves: int, taken: Sequence[str]) -> "Steps":
        """The rows of a wide file, whose two columns get names that are not `taken`."""
        names = ["row", "wave"]
        while set(names) & set(taken):
            names = [f"{name}_" if name in taken else name for name in names]
        numbers = np.divmod(np.arange(n_rows), n_waves)
        return cls(n_rows, *(pd.Series(x + 1, name=n) for x, n in zip(numbers, names, strict=True)))

    def totals(self, values: Any) -> Any:
        """For each row, the sum over its sequence."""
        return np.bincount(self.rows.of_row, values)[self.rows.of_row]

    @property
    def is_first(self) -> Any:
        """A mask of the first row of each sequence."""
        return ~pd.Index(self.rows.of_row).duplicated()

    def side_by_side(self, codes: Any) -> Any:
        """The codes with one row for each sequence, as in a table of counts.

        No such table has long sequences, so of those only the first step is kept.
        """
        if self.rows.n_rows.max() > _MOST_WAVES:
            return np.asarray(codes)[self.is_first]
        of_row = pd.Series(self.rows.of_row)
        index = pd.MultiIndex.from_arrays([of_row, of_row.groupby(of_row).cumcount()])
        return pd.DataFrame(np.asarray(codes), index).unstack(fill_value=-1).to_numpy()

    def questions(self, moves_by_step: bool) -> list[Question]:
        """What a model would ask about the times, so that it is asked with all the rest."""
        found: list[Question] = []
        if self.time is None:
            return found
        clock = Clock.learn(self.time, lambda look: [look(self.rows)], moves_by_step, found)
        times = self.columns[self.time].drop_duplicates().sort_values()
        if len(times) > min(2 * self.rows.n_rows.max(), _MOST_WAVES):
            return found
        try:
            clock.place(self.rows)
        except ValueError:  # The times lie on no grid, as the grades 7, 10 and 12 do.
            finding = f"the times in column {self.time!r} are uneven ({listed([*map(str, times)])})"
            found = [Question("uneven times", finding, "", self.time)]
        by_step = ToPaste("transitions", "'by step'", "by-step")
        answer = Message("If they are the waves of a panel, pass ", by_step)
        return [replace(q, answer=answer) if q.topic == "uneven times" else q for q in found]

    def about_codings(self, items: pd.DataFrame) -> Iterator[Question]:
        """Ask about an item of which two waves share no answer, as with yes/no and then 1/0."""
        if self.time is None:
            return
        wave_of_row, times = pd.factorize(self.columns[self.time], sort=True)
        if len(times) > _MOST_WAVES:
            return
        for name, cells in items.select_dtypes("category").items():
            levels, codes = cells.cat.categories, cells.cat.codes.to_numpy()
            pairs = (wave_of_row * len(levels) + codes)[codes >= 0]
            counts = np.bincount(pairs, minlength=len(times) * len(levels)).reshape(len(times), -1)
            is_used = counts > 0
            is_telling = (counts.sum(axis=1) >= _ENOUGH_ANSWERS) & (is_used.sum(axis=1) > 1)
            apart = np.argwhere(~(is_used @ is_used.T) & np.outer(is_telling, is_telling))
            if len(apart):
                first, second = (
                    f"{listed(levels[is_used[t]].tolist())} at time {times[t]}" for t in apart[0]
                )
                finding = f"column {name!r} holds only {first}, and only {second}"
                answer = Message("If those are the same answers, recode them alike in ", CODEBOOK)
                yield Question("codings of waves", finding, answer, name)


def sequences_in(texts: pd.Series, entry: Entry) -> pd.Series:
    """Each row's sequence, as categories in the order in which the file first has them."""
    ids = texts.unique()
    gaps = [x for x in ids if not re.search(r"\d", x) or is_error(x)]
    # Among IDs that have no digits, "NA" may be Namibia.
    if not all(map(_is_gap, gaps)):
        gaps = [x for x in gaps if not x or is_error(x)]
    _require_filled(texts.isin(gaps), entry)
    return texts.astype(pd.CategoricalDtype(ids))


def times_in(
    texts: pd.Series, entry: Entry, labels: Mapping[str, str], decimal: str | None
) -> pd.Series:
    """Each row's time, as numbers, dates or words.

    `labels` gives the order that a file declares. The words are not `ordered` if only the rows tell
    their order.
    """
    codes, found = pd.factorize(texts)
    _require_filled(np.array([_is_gap(x) for x in found])[codes], entry)
    return pd.Series(_times(list(found), entry, labels, decimal)[codes], name=texts.name)


def _times(texts: list[str], entry: Entry, labels: Mapping[str, str], decimal: str | None) -> Any:
    numbers = [meaning(text, decimal) for text in texts]
    if not entry.levels and not any(isinstance(x, str) for x in numbers):
        return pd.Index(numbers)
    if order := list(entry.levels or labels):
        words = [x if x in order else labels.get(x, x) for x in texts]
        if unlisted := [x for x in words if x not in order]:
            raise entry.mistake(f"the file holds {listed(unlisted)}, which is not among its levels")
        return pd.Categorical(words, order, ordered=True)
    if all(map(is_date, texts)) or all(map(_MONTH.fullmatch, texts)):
        with suppress(ValueError):
            return _iso_dates(texts)
        readings = (pd.to_datetime(texts, format=form, errors="coerce") for form in _DATE_FORMS)
        if len(whole := {tuple(dates) for dates in readings if not dates.hasnans}) == 1:
            return pd.DatetimeIndex(whole.pop())
        raise entry.mistake("write its dates as in 2024-03-31, so that day and month are clear")
    parts = [found for text in texts if (found := _NUMBERED.fullmatch(text.casefold()))]
    are_numbered = len(parts) == len(texts) and len({(x[1], x[3]) for x in parts}) == 1
    if are_numbered and not _COUNTS_DOWN.search(texts[0]):  # as in "wave 2"
        return pd.Index([int(x[2]) for x in parts])
    return pd.Categorical(texts, texts)


def _iso_dates(texts: list[str]) -> pd.DatetimeIndex:
    """The dates, whose offsets from UTC may differ because of summer time.

    If all have one time of day, they are counted by the local clock, and otherwise in UTC.
    """
    local = pd.to_datetime([_OFFSET.sub("", text) for text in texts], format="ISO8601")
    if len(set(local.time)) == 1 or not any(map(_OFFSET.search, texts)):
        return local
    return pd.to_datetime(texts, format="ISO8601", utc=True)


def about_order_of_times(times: pd.Series) -> Question:
    name, order = str(times.name), times.cat.categories.tolist()
    finding = f"has times whose order is not known: its rows begin {listed(order)}"
    guess = to_paste(AS_GIVEN, [name])
    answer = Message("The best guess is that order, ", guess, "; otherwise list its levels in ")
    question = ColumnQuestion.about(name, "order of times", finding, AS_GIVEN, pasted=(guess,))
    return replace(question, answer=Message(answer, CODEBOOK))


def _is_gap(text: str) -> bool:
    return not text or is_gap_word(text) or is_error(text)


def _require_filled(is_empty: Any, entry: Entry) -> None:
    if is_empty.any():
        raise entry.mistake(
            f"it has no value in row {is_empty.argmax() + 1:,} of the answers, and every row of a "
            f"panel needs its {entry.role}"
        )


def about_long_file(table: RawTable, chosen: Selection, as_given: AsGiven) -> Iterator[Question]:
    """Ask whether the file is a long panel, if an ID repeats once at each time.

    As the guess, the two columns take the roles of sequence and time. Nothing is asked of a user
    who has left either out, or who pools the rows in clusters.
    """
    entries, sequences = chosen.entries, chosen.with_role(SEQUENCE)
    if as_given is True or chosen.with_role(TIME) or (chosen.with_role(CLUSTER) and not sequences):
        return
    # A survey program's records, which pylod and not the user has left out, may be the two.
    of_no_panel = records_of_no_panel(table.names)
    records = [
        i
        for i, entry in enumerate(entries)
        if entry.reason == RECORD and not entry.place and i not in of_no_panel
    ]
    unused = records + [i for i in chosen.with_role("", COPIED) if i not in of_no_panel]
    named = [i for i in unused if suggested_use(entries[i].name) == "id"]
    ids = sequences or chosen.with_role(ID) + named
    ids = [i for i in ids if not is_given(entries[i].name, as_given)]
    roles = [""] if sequences else ["", COPIED, *STUDY_ROLES]
    times = [i for i in records + chosen.with_role(*roles) if is_named_like_times(entries[i].name)]
    if not (pair := _repeated_in_time(table, ids, times)):
        if ids and not sequences and has_repeating_forms(table.names):
            yield from _about_repeating_forms(table, chosen, ids[0])
        return
    for i in set(pair) & set(records):
        chosen.change(i, role="", reason="")
    who, when = (entries[i] for i in pair)
    finding = f"repeats, once for each value of {when.name!r}, as in a panel"
    question = ColumnQuestion.about(who.name, "panel", finding, SEQUENCE)
    guess = [to_paste(TIME, [when.name])]
    if sequences:
        answer = Message(
            *("The best guess is ", guess[0], "; to take the rows in the file's order, pass "),
            to_paste(LEFT_OUT, [when.name]),
        )
    else:
        answer = Message(
            *("To pool the rows, pass ", to_paste(CLUSTER, [who.name])),
            "; if each is another respondent, ",
            to_paste(LEFT_OUT, [(when if who.role and not when.role else who).name]),
        )
        if when.role:  # It has a part in the study, so a chain is not what is meant.
            yield replace(question, answer=answer)
            return
        guess.insert(0, to_paste(SEQUENCE, [who.name]))
        answer = Message("The best guess is ", guess[0], " with ", guess[1], ". ", answer)
        chosen.change(pair[0], role=SEQUENCE, reason=question.reason)
    chosen.change(pair[1], role=TIME, reason=f"{GUESS} tells apart the rows of each {who.name!r}")
    yield replace(question, answer=answer, pasted=tuple(guess))


def _about_repeating_forms(table: RawTable, chosen: Selection, who: int) -> Iterator[Question]:
    """Ask if someone has several rows of answers. Such rows have no times that all people share."""
    items = sorted(set(chosen.with_role("", ITEM)).intersection(chosen.order) - {who})
    parts = _hashed_chunks(table, [who, *items])
    ids = [x for cells in parts for x in cells.loc[cells[items].any(axis=1), who] if x]
    if len(set(ids)) == len(ids):
        return
    name = chosen.names[who]
    finding = "repeats, since a respondent has a row for each time that a form was filled in"
    guess = to_paste(CLUSTER, [name])
    question = ColumnQuestion.about(name, "repeating forms", finding, CLUSTER, pasted=(guess,))
    chosen.change(who, role=CLUSTER, reason=question.reason)
    answer = Message(
        *("The best guess is to pool the rows, with ", guess),
        *("; to count each as another respondent, pass ", to_paste(LEFT_OUT, [name])),
    )
    yield replace(question, answer=answer)


def _repeated_in_time(table: RawTable, ids: list[int], times: list[int]) -> tuple[int, int] | None:
    """The first pair of columns that tells nearly all the rows apart, while its ID does not.

    The times must be shared, as people share their waves, unlike the days on which the pupils of a
    school were interviewed.
    """
    if not (ids and times):
        return None
    parts = list(_hashed_chunks(table, [*ids, *times]))
    cells = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=[*ids, *times])
    for who, when in product(ids, times):
        pairs = cells.loc[(cells[who] > 0) & (cells[when] > 0), [who, when]]
        n_ids, n_times = pairs.nunique()
        n_repeats, are_shared = len(pairs) - n_ids, n_ids * n_times < 10 * len(pairs)
        if are_shared and n_repeats > len(pairs) / 10 and n_repeats > 20 * pairs.duplicated().sum():
            return who, when
    return None


def _hashed_chunks(table: RawTable, columns: list[int]) -> Iterator[pd.DataFrame]:
    return (chunk.apply(_hashes) for chunk in table.chunks(sorted(set(columns))) if len(chunk))


def _hashes(cells: pd.Series) -> Any:
    """A hash of each cell, or 0 if it is empty, so that a long file's IDs need not be held."""
    hashes = pd.util.hash_pandas_object(cells, index=False, categorize=False)
    return hashes.mask(cells.isna() | cells.isin([""]), 0)
