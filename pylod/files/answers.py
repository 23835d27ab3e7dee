"""One column of answers: its spellings as they come, and then the levels that they stand for."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pylod._support.labels import listed
from pylod._support.messages import Message
from pylod._support.types import MISSING, Floats
from pylod.data.column_questions import MANY_LEVELS
from pylod.data.columns import MAX_LEVELS
from pylod.data.gap_codes import says_no_answer, suspected_gaps
from pylod.data.notes import has_order, shown_order
from pylod.files.arguments import CODEBOOK, CONTINUOUS, EXCLUDE, ID_COLUMN
from pylod.files.cells import as_text, is_date, is_error, is_gap_word, meaning
from pylod.files.choices import split, with_commas
from pylod.files.codebook import (
    ALL_OTHERS,
    ANALYSED_ROLES,
    CATEGORICAL,
    CHOICES,
    CLUSTER,
    COPIED,
    GROUP,
    ITEM,
    NO_YES,
    NUMBER_KINDS,
    STRATUM,
    TICK_BOX,
    Entry,
    range_of,
)
from pylod.files.numbers import numbers_in

MANY_ANSWERS = 50  # Among this many answers, one that only one person gave may be a write-in.

_OTHER_USES = Message("name it with ", ID_COLUMN, ", ", CONTINUOUS, " or ", EXCLUDE)

_NAMES_LIKE_NUMBERS = {COPIED: r"0\d"} | dict.fromkeys(
    [GROUP, STRATUM, CLUSTER], r"\d+\.\d*[1-9]0+$"
)


@dataclass(frozen=True)
class Variable:
    """A column of the survey that is made of a column of the file."""

    name: str
    levels: list[Any]
    level_of: NDArray[np.int16]  # by spelling; the last entry is for empty cells
    is_ordered: bool = False

    def categorical(self, codes: NDArray[np.int16]) -> pd.Categorical:
        is_mixed = len({isinstance(level, str) for level in self.levels}) > 1
        levels = pd.Index(self.levels, dtype=object if is_mixed else None, tupleize_cols=False)
        return pd.Categorical.from_codes(codes, levels, self.is_ordered)


class Answers:
    """One column of answers, from its cells to its levels.

    `add` numbers the spellings of each chunk, `interpret` gives them their values, and `variables`
    gives them their levels. `known` holds the levels of a model that is to score the rows.
    """

    def __init__(
        self,
        entry: Entry,
        value_labels: Mapping[str, str],
        decimal: str | None,
        known: list[Any] | None = None,
    ) -> None:
        self.entry, self.decimal, self.known = entry, decimal, known
        self.is_settled = entry.is_settled
        self.value_labels = _made_distinct(value_labels)
        self.spellings: dict[str, int] = {}
        # A column that is sure to be left out is given up, and keeps no more spellings.
        self.is_given_up = False
        self.values: dict[str, Any] = {}  # by spelling, less the gaps
        self.counts: Counter[Any] = Counter()  # rows by value
        self.n_empty = self.n_errors = 0
        self.missing_found: set[Any] = set()
        self.has_twins = False  # Whether several spellings stand for one answer.
        self.unknown: list[Any] = []  # values that `known` lacks
        self.has_own_levels = False  # Whether the codebook lists other levels than pylod would.

    def add(self, cells: pd.Series) -> NDArray[np.int16]:
        if self.is_given_up:
            return np.where(cells.isna() | cells.isin([""]), MISSING, 0).astype(np.int16)
        codes, distinct = pd.factorize(cells)
        spellings = self.spellings
        texts = map(as_text, np.asarray(distinct)[: 2 * MAX_LEVELS])
        numbers = [spellings.setdefault(t, len(spellings)) if t else MISSING for t in texts]
        is_endless = len(spellings) > MAX_LEVELS or len(numbers) < len(distinct)
        if is_endless and self.entry.role:
            finding = f"it has more than {MAX_LEVELS:,} different values: "
            raise self.entry.mistake(Message(finding, _OTHER_USES))
        first = list(islice(spellings, MANY_LEVELS + 1))
        if is_endless or (not self.entry.role and first[MANY_LEVELS:] and all(map(is_date, first))):
            self.is_given_up, self.spellings = True, {text: i for i, text in enumerate(first)}
            return self.add(cells)
        return np.array([*numbers, MISSING], np.int16)[codes]

    def interpret(self, codes: NDArray[np.int16], n_rows: Floats) -> None:
        """Count the spellings and give them values. `codes[i]` stands for `n_rows[i]` rows."""
        tally = np.bincount(codes.astype(np.intp) + 1, n_rows, len(self.spellings) + 1)
        self.n_empty, *counts = tally.astype(int).tolist()
        # Of a column that was given up only some spellings are known, and nothing of their counts.
        counts = [1] * len(counts) if self.is_given_up else counts
        self._n_rows = dict(zip(self.spellings, counts, strict=False))
        self._evaluate()

    def change(self, **cells: Any) -> None:
        """Change cells of the entry, and with them the values of the spellings."""
        self.entry = replace(self.entry, **cells)
        if "missing" in cells:
            self._evaluate()

    def become_choices(self, separator: str) -> None:
        """Read the column as lists of choices, with the rare write-ins pooled as "other"."""
        self.change(role=ITEM, kind=CHOICES, separator=separator)
        self.change(reason="lists of choices become a yes/no item for each")
        if whole := with_commas({as_text(x): n for x, n in self.counts.items()}, separator):
            self.change(levels=tuple(whole))  # Listing these choices keeps them from being split.
            self.change(levels=tuple(sorted(self._uses_of_choices())))
        uses = self._uses_of_choices()
        has_lone_choice = 1 in uses.values() and self.counts.total() >= MANY_ANSWERS
        if (has_lone_choice or sum(n < 3 for n in uses.values()) > 2) and max(uses.values()) > 2:
            common = {choice for choice, n in uses.items() if n > 2} - {"other"}
            self.change(levels=(*sorted(common), "other"), recode=((ALL_OTHERS, "other"),))

    @cached_property
    def numbers(self) -> Counter[Any]:
        """The rows that hold each number, with or without a unit.

        The result is empty if half of the codes or more have a label.
        """
        labelled = {x: text for text, x in self.values.items() if text in self.value_labels}
        if 2 * sum(not says_no_answer(str(x)) for x in labelled) >= len(self.counts):
            return Counter()
        spelled = numbers_in([labelled.get(x, x) for x in self.counts if isinstance(x, str)])
        pairs = ((spelled.get(labelled.get(x, x), x), n) for x, n in self.counts.items())
        return Counter({x: n for x, n in pairs if not isinstance(x, str)})

    @cached_property
    def without_codes(self) -> Counter[Any]:
        """`numbers` without those that may mark a gap."""
        numbers = self.numbers.copy()
        for _ in range(2):  # A far code may hide a nearer one.
            for code in suspected_gaps(list(numbers)):
                del numbers[code]
        return numbers

    @cached_property
    def words(self) -> list[str]:
        """The answers that are no number, no label of the file's, and no way to give no answer."""
        unlabelled = {x for text, x in self.values.items() if text not in self.value_labels}
        texts = [x for x in self.counts if isinstance(x, str) and x in unlabelled]
        numbers = numbers_in(texts)
        return [x for x in texts if x not in numbers and not says_no_answer(x)]

    def _evaluate(self) -> None:
        entry = self.entry
        missing = set(map(self._meaning, entry.missing))
        stated = {self._meaning(as_text(x)) for x in self.known or entry.levels}
        ranges = {text: ends for text in entry.missing if (ends := range_of(text))}
        raw, values, self.n_errors = self._merged(stated | missing), {}, 0
        recode = self._recoding(stated) if entry.recode and entry.kind != CHOICES else None
        for text, value in raw.items():
            code = self._meaning(text) if self.value_labels else value
            gaps = {code, value} & missing or {x for x in ranges if _is_within(code, ranges[x])}
            self.missing_found |= gaps | ({value} if gaps else set())
            if is_error(text) and not gaps and text not in stated:
                self.n_errors += self._n_rows[text]
            elif not gaps:
                values[text] = value
        words = [x for x in [*values.values(), *stated] if isinstance(x, str)]
        words = [x for x in words if isinstance(meaning(x), str) and x not in self._new_values]
        if all(is_gap_word(word) and word not in stated for word in words):
            values = {text: x for text, x in values.items() if x not in words}
        if recode:
            values = {text: recode(x, self._meaning(text)) for text, x in values.items()}
        self.values = {text: value for text, value in values.items() if value not in missing}
        self.counts = Counter()
        for text, value in self.values.items():
            self.counts[value] += self._n_rows[text]
        for name in "numbers", "without_codes", "words":
            self.__dict__.pop(name, None)

    def _merged(self, stated: set[Any]) -> dict[str, Any]:
        """Each spelling's value, with those that differ only by case or a final stop merged.

        They take the commonest spelling among them. A spelling that the codebook or the model names
        stays as it is, and draws the others to it.
        """
        values = self._labelled()
        named = stated | {self._meaning(old) for old, _ in self.entry.recode}
        texts = [t for t, x in values.items() if isinstance(x, str) and t not in self.value_labels]
        texts.sort(key=lambda text: (self._n_rows[text], text))
        best = {_folded(x): x for x in [*texts, *sorted(x for x in named if isinstance(x, str))]}
        is_all_case = len(best) == 1 and len(texts) > 2  # as in the genotypes AA, Aa and aa
        if self.entry.role in ("", *ANALYSED_ROLES) and not is_all_case:
            twins = {x: best[_folded(x)] for x in texts if x not in named}
            self.has_twins = any(x != twin for x, twin in twins.items())
            values |= twins
        if len(values) <= MANY_LEVELS:  # The codes 1.1 and 1.10, or 01 and 1, may have been two.
            short = {re.sub(r"[.,]0*$", "", text): x for text, x in values.items()}
            self.has_twins |= len({*short.values()}) < len(short)
        return values

    @property
    def _new_values(self) -> set[Any]:
        return {self._meaning(new) for _, new in self.entry.recode}

    def _recoding(self, stated: set[Any]) -> Callable[[Any, Any], Any]:
        """The function that recodes a value, given the value and its code.

        A named answer comes before a range, and "*" takes what is neither of those nor a level.
        """
        recode = {self._meaning(old): self._meaning(new) for old, new in self.entry.recode}
        ranges = [(ends, new) for old, new in recode.items() if (ends := range_of(str(old)))]
        # In "5 = 1 | * = 0" the level 1 is a new one, so an old 1 is among the others.
        new_words = {x for x in self._new_values if isinstance(x, str)}
        kept = stated - self._new_values | new_words

        def recoded(value: Any, code: Any) -> Any:
            found = [recode[x] for x in (value, code) if x in recode]
            found += [new for ends, new in ranges if _is_within(code, ends)]
            return found[0] if found else value if value in kept else recode.get(ALL_OTHERS, value)

        return recoded

    def sorted_levels(self) -> list[Any]:
        """The values in order: by their codes if labelled, or else sorted with numbers first."""
        rank = {text: i for i, text in enumerate(self.value_labels)}

        def key(text: str) -> tuple[bool, float, str]:
            code = meaning(text) if self.value_labels else self.values[text]
            if isinstance(code, int | float):
                return False, code, ""
            return True, rank.get(text, len(rank)), str(code)

        return list(dict.fromkeys(self.values[text] for text in sorted(self.values, key=key)))

    def choices(self) -> dict[str, list[str]]:
        """The list of choices in each spelling, with the recoding applied to each choice."""
        entry = self.entry
        whole = [*entry.levels, *(old for old, _ in entry.recode)]
        lists = split(map(as_text, self.values.values()), entry.separator, whole)
        recode = self._recoding(set(map(self._meaning, entry.levels)))
        found = {x: self._meaning(x) for choices in lists for x in choices}
        new = {x: as_text(y) if (y := recode(old, old)) != old else x for x, old in found.items()}
        return {text: [new[x] for x in xs] for text, xs in zip(self.values, lists, strict=True)}

    def _uses_of_choices(self) -> Counter[str]:
        uses: Counter[str] = Counter()
        for text, choices in self.choices().items():
            uses.update(dict.fromkeys(choices, self._n_rows[text]))
        return uses

    def variables(self) -> list[Variable]:
        """The survey's variables that this column makes.

        It also completes the entry, whose levels are then in the order that tables show.
        """
        name = self.entry.name
        if self.entry.kind == CHOICES:
            return self._split()
        if self.entry.kind == TICK_BOX:
            if len(ticks := self._stated_levels(self.sorted_levels())) > 1:
                raise self.entry.mistake(f"a tick box has one answer, and it has {listed(ticks)}")
            self._complete(ticks)
            return [self._variable(name, NO_YES, dict.fromkeys(self.values, "yes"), "no")]
        if self.known is not None:
            return [self._variable(name, self.known, self._as_known(self.known))]
        found = self.sorted_levels()
        proposed = [found[i] for i in shown_order(found) or range(len(found))]
        levels = self._stated_levels(proposed)
        self.has_own_levels = levels != proposed
        needs_order = self.entry.kind != CATEGORICAL
        if needs_order and not (self.entry.levels or self.value_labels or has_order(levels)):
            finding = f"the order of {listed(levels)} is not known: list its levels in "
            raise self.entry.mistake(Message(finding, CODEBOOK))
        self._complete(levels)
        if self.has_own_levels or needs_order:
            return [replace(self._variable(name, levels, self.values), is_ordered=True)]
        # Tables put an item's scale in order. Beside the items, the first level is the reference.
        is_beside = self.entry.role in ANALYSED_ROLES and self.entry.role != ITEM
        return [self._variable(name, proposed if is_beside else found, self.values)]

    def tally(self, n_rows: int) -> dict[str, Any]:
        """The `counts` of its answers, in the order of the entry's levels, and its `gaps`."""
        if self.is_given_up:
            return {}
        if self.entry.role not in ANALYSED_ROLES or self.entry.kind in NUMBER_KINDS:
            # What respondents wrote in such a column may identify them, so none of it is shown.
            span = (
                {"range": [min(self.numbers), max(self.numbers)]}
                if self.entry.kind in NUMBER_KINDS
                else {}
            )
            return span | {"n_values": len(self.counts), "gaps": n_rows - self.counts.total()}
        counts = Counter(dict.fromkeys(self.entry.levels, 0))
        is_split = self.entry.kind == CHOICES
        counts.update(
            self._uses_of_choices() if is_split else {as_text(x): n for x, n in self.counts.items()}
        )
        n_not_ticked = self.n_empty if self.entry.kind in (TICK_BOX, CHOICES) else 0
        if n_not_ticked:
            counts["(empty)"] += n_not_ticked
        return {"counts": dict(counts), "gaps": n_rows - self.counts.total() - n_not_ticked}

    def _meaning(self, text: str) -> Any:
        """The value of a spelling. The postcode 02134 and the cluster 1.10 stay text."""
        name = _NAMES_LIKE_NUMBERS.get(self.entry.role)
        return text if name and re.match(name, text) else meaning(text, self.decimal)

    def _labelled(self) -> dict[str, Any]:
        """Each spelling's value or label. A code labelled "4" stays apart from a plain 4."""
        labels = self.value_labels
        plain = {text: self._meaning(text) for text in self.spellings if text not in labels}
        taken, known = set(plain.values()), set(self.known or ())

        def value(code: str) -> Any:
            label, distinct = meaning(labels[code]), f"{labels[code]} ({code})"
            return distinct if label in taken or distinct in known else label

        return {text: plain[text] if text in plain else value(text) for text in self.spellings}

    def _stated_levels(self, found: list[Any]) -> list[Any]:
        """The codebook's levels, without those that it also makes gaps or recodes."""
        if not self.entry.levels:
            return found
        recode = self._recoding(set(map(self._meaning, self.entry.levels)))
        gone = set(map(self._meaning, self.entry.missing)) | self.missing_found
        gone |= {x for t, x in self._labelled().items() if recode(x, self._meaning(t)) != x}
        gone |= {self._meaning(old) for old, _ in self.entry.recode}
        stated = dict.fromkeys(map(self._meaning, self.entry.levels))
        levels = [x for x in stated if x not in gone or x in self.counts]
        targets = self._new_values
        others = dict(self.entry.recode).get(ALL_OTHERS)
        if others and self.known is None and self._meaning(others) not in {*found, *stated}:
            raise self.entry.mistake(
                "* recodes no answer: take those that it means out of the levels"
            )
        unlisted = [x for x in found if x not in stated]
        if self.known is not None:
            self.unknown = unlisted
            self.values = {text: x for text, x in self.values.items() if x in stated}
        elif strangers := [x for x in unlisted if x not in targets]:
            raise self.entry.mistake(
                f"the file holds {listed(strangers)}, which is not among its levels "
                f"({listed(levels)}). Add it to the levels, between bars, or to the missing codes"
            )
        return levels if self.known is not None else levels + unlisted

    def _split(self) -> list[Variable]:
        if self.known is None and set(self.entry.levels) >= set(map(as_text, self.counts)):
            # These levels are whole answers, listed before the column was split.
            self.entry = replace(self.entry, levels=())
        lists = self.choices()
        found = sorted({choice for choices in lists.values() for choice in choices})
        gone = {*dict(self.entry.recode), *self.entry.missing}.difference(found)
        new = [x for x in found if x in {new for _, new in self.entry.recode}]
        levels = tuple(
            dict.fromkeys(x for x in [*(self.entry.levels or found), *new] if x not in gone)
        )
        self.unknown = [choice for choice in found if choice not in levels]
        if self.unknown and self.known is None:
            raise self.entry.mistake(f"the file holds the unlisted choices {listed(self.unknown)}")
        self.entry = replace(self.entry, levels=levels)
        return [
            self._variable(name, NO_YES, {t: NO_YES[x in c] for t, c in lists.items()}, "no")
            for name, x in zip(self.entry.item_names(), levels, strict=True)
        ]

    def _complete(self, levels: list[Any]) -> None:
        """Put the levels in the entry, except for clusters and copies, which may name people."""
        is_shown = self.entry.role not in (COPIED, CLUSTER) or self.entry.levels
        self.change(levels=tuple(map(as_text, levels)) if is_shown else ())

    def _variable(
        self, name: str, levels: list[Any], values: Mapping[str, Any], if_empty: Any = None
    ) -> Variable:
        position = {level: i for i, level in enumerate(levels)}
        codes = [position[values[text]] if text in values else MISSING for text in self.spellings]
        return Variable(name, levels, np.array([*codes, position.get(if_empty, MISSING)], np.int16))

    def _as_known(self, known: list[Any]) -> dict[str, Any]:
        """The model's level for each spelling that has one.

        A cell matches by its spelling, by its meaning or its code, or as another program spells it.
        """
        by_text, matched = {as_text(label): label for label in known}, {}
        if len(by_text) < len(known):
            raise self.entry.mistake(f"the model's levels are spelled alike: {listed(known)}")
        by_meaning = {self._meaning(text): label for text, label in by_text.items()}
        for text, value in self.values.items():
            truth = {"TRUE": "True", "FALSE": "False"}.get(text.upper())
            is_single = isinstance(value, float) and abs(value) < 1e38
            single = float(np.float32(value)) if is_single else None
            keys = value, meaning(text), truth, single, text.removesuffix(" 00:00:00")
            if text in by_text and value == self._meaning(text):
                matched[text] = by_text[text]
            elif found := [by_meaning[key] for key in keys if key in by_meaning]:
                matched[text] = found[0]
        self.unknown = [value for text, value in self.values.items() if text not in matched]
        return matched


def _is_within(value: Any, ends: tuple[float, float]) -> bool:
    return not isinstance(value, str) and ends[0] <= value <= ends[1]


def _folded(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold().replace("’", "'").removesuffix(".")


def _made_distinct(value_labels: Mapping[str, str]) -> dict[str, str]:
    """The labels, with the code added to any that two codes share, so that they stay apart."""
    uses = Counter(map(meaning, value_labels.values()))
    return {
        code: label if uses[meaning(label)] == 1 else f"{label} ({code})"
        for code, label in value_labels.items()
        if label
    }
