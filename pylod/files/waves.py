"""A wide file, shown as a long one: each respondent's waves follow each other as rows.

The waves of an item are then one column, which gives them one kind and one list of levels.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pylod._support.labels import listed
from pylod.data.questions import Question
from pylod.files.cells import RawTable
from pylod.files.selection import Selection

_TOKEN = re.compile(r"[^\W\d_]+|\d+|.")
_WAVE_WORDS = "w", "t", "wave", "time"


def stacked(
    table: RawTable,
    waves: Sequence[Sequence[str]],
    known: Sequence[str],
    known_waves: Sequence[Sequence[str]],
) -> RawTable:
    """The table as a long one. The waves' columns come first, and the others repeat.

    `known` are the names that a model has for its columns, if one is to score the rows, and
    `known_waves` the columns of each wave in the file of its fit.
    """
    wide = Selection(table)
    positions = [wide.expand(wave) for wave in waves]
    titles = [[wide.names[i] for i in wave] for wave in positions]
    _check(titles)
    in_waves = {i for wave in positions for i in wave}
    others = [i for i in range(len(table.names)) if i not in in_waves]
    names, n_items = _stems(titles), len(titles[0])
    questions = [] if names else list(_about_order(titles))
    if not names or {x.casefold() for x in names} & {wide.names[i].casefold() for i in others}:
        names = titles[0]
    if len(known) >= n_items and not set(names) <= set(known):
        names = list(known[:n_items])
    questions += _about_shift(names[0], titles, known_waves)
    sources = [*zip(*positions, strict=True), *((i,) * len(waves) for i in others)]
    value_labels = {}
    for j, source in enumerate(sources):
        each = [table.value_labels.get(i, {}) for i in source]
        if any(each):
            # The longest list gives the order, since another wave may lack a level in the middle.
            merged = {code: "" for own in sorted(each, key=len, reverse=True) for code in own}
            value_labels[j] = merged | {c: x for own in reversed(each) for c, x in own.items() if x}
            if j < n_items:
                questions += [*_about_labels(names[j], each)] or _about_codes(names[j], each)

    def chunks(wanted: Sequence[int]) -> Iterator[pd.DataFrame]:
        for chunk in table.chunks(list(dict.fromkeys(i for j in wanted for i in sources[j]))):
            order = np.arange(len(chunk) * len(waves)).reshape(len(waves), -1).T.ravel()
            yield pd.DataFrame({j: _in_turn([chunk[i] for i in sources[j]], order) for j in wanted})

    def moved(by_position: dict[int, Any]) -> dict[int, Any]:
        return {j: by_position[i] for j, (i, *_) in enumerate(sources) if i in by_position}

    return replace(
        table,
        names=[*names, *(table.names[i] for i in others)],
        chunks=chunks,
        value_labels=value_labels,
        n_padding_rows=table.n_padding_rows * len(waves),
        labels=moved(table.labels),
        weights=next((j for j, (i, *_) in enumerate(sources) if i == table.weights), None),
        not_answers=moved(table.not_answers),
        questions=[*table.questions, *questions],
        waves=titles,
    )


def _in_turn(columns: list[pd.Series], order: Any) -> pd.Series:
    if len({cells.dtype for cells in columns}) > 1:
        columns = [cells.astype(object) for cells in columns]
    return pd.concat(columns).take(order).reset_index(drop=True)


def _check(titles: list[list[str]]) -> None:
    if len(titles) < 2:
        raise ValueError("a panel has two waves or more: list the columns of each")
    for number, wave in enumerate(titles, 1):
        if not wave or len(wave) != len(titles[0]):
            raise ValueError(
                "every wave needs the same items in the same order, but wave 1 has "
                f"{len(titles[0]):,} and wave {number} has {len(wave):,} columns"
            )
    every = pd.Index([name for wave in titles for name in wave])
    if every.has_duplicates:
        raise ValueError(f"column {every[every.duplicated()][0]!r} is in the waves twice")


def _stems(titles: list[list[str]]) -> list[str] | None:
    """The items' names without the mark of the wave, if all the names of a wave bear the same."""
    stems, marks = [], set()
    for names in zip(*titles, strict=True):
        pieces = [_TOKEN.findall(name) for name in names]
        if len(set(map(len, pieces))) > 1:
            return None
        kept: list[str] = []
        mark = []
        for tokens in zip(*pieces, strict=True):
            if len(set(tokens)) == 1:
                kept.append(tokens[0])
                continue
            mark.append(tokens)
            n_words = sum(token.isalnum() for token in pieces[0]) - 1
            if kept and kept[-1].casefold() in _WAVE_WORDS and n_words > 1:
                kept.pop()
        marks.add(tuple(mark))
        stems.append(re.sub(r"([_. -])\1+", r"\1", "".join(kept)).strip("_. -"))
    are_names = all(x and not x.isdigit() for x in stems) and len(set(stems)) == len(stems)
    return stems if are_names and len(marks) == 1 else None


def _about_order(titles: list[list[str]]) -> Iterator[Question]:
    if _stems([sorted(wave) for wave in titles]):
        order = np.argsort(titles, axis=1)
        other = titles[(order != order[0]).any(axis=1).argmax()]
        finding = f"the waves list their items in different orders: {listed(titles[0])} and "
        answer = "List them in the same order in every wave"
        yield Question("order of items", finding + listed(other), answer, titles[0][0])


def _about_shift(
    name: str, titles: list[list[str]], known_waves: Sequence[Sequence[str]]
) -> Iterator[Question]:
    """Ask about a wave that was another one in the fit, as waves are known only by their order."""
    known = [list(wave) for wave in known_waves]
    for number, wave in enumerate(titles, 1):
        if wave in known and (fitted := known.index(wave) + 1) != number:
            finding = (
                f"{wave[0]!r} was in wave {fitted} of the fit, and would now be in wave {number}"
            )
            answer = "List the waves from the first, with empty columns for one that the file lacks"
            yield Question("order of waves", finding, answer, name)
            return


def _about_labels(name: str, each: list[dict[str, str]]) -> Iterator[Question]:
    """Ask about a code whose label differs between waves, as they are joined by their codes."""
    for code in dict.fromkeys(code for labels in each for code in labels):
        words = {x[code].casefold(): x[code] for x in each if x.get(code)}
        if len(words) > 1:
            finding = f"the waves of {name!r} label the code {code} {listed([*words.values()])}"
            answer = "Recode them alike. Taken as given, a code has the first of its labels"
            yield Question("labels of waves", finding, answer, name)
            return


def _about_codes(name: str, each: list[dict[str, str]]) -> Iterator[Question]:
    """Ask about a label whose code differs between waves, which would make two levels of it."""
    for label in dict.fromkeys(x.casefold() for own in each for x in own.values() if x):
        codes = [{code for code, x in own.items() if x.casefold() == label} for own in each]
        if (every := set().union(*codes)) not in codes:
            finding = f"the waves of {name!r} give the label {label!r} the codes "
            answer = "Recode them alike. Taken as given, each code is a level of its own"
            yield Question("labels of waves", finding + " and ".join(sorted(every)), answer, name)
            return
