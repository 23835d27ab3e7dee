"""One column of answers: its spellings as they come, and then the levels that they stand for."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pylod._support.checks import warn
from pylod._support.messages import Message
from pylod._support.types import MISSING
from pylod.data.columns import MAX_LEVELS
from pylod.data.levels import listed
from pylod.files.arguments import COLUMNS, ID_COLUMN, MISSING_VALUES, UNKNOWN_AS_GAP
from pylod.files.cells import as_text, is_gap_word, meaning

ID_REMEDY = Message("name it with ", ID_COLUMN, ", or leave it out with ", COLUMNS)
_GAP_REMEDY = Message("If it marks a gap, list it in ", MISSING_VALUES)


class Answers:
    """`add` numbers the spellings of each chunk, and `settle` then maps them to levels."""

    def __init__(self, name: str, value_labels: Mapping[str, str]) -> None:
        self.name = name
        self.value_labels = _made_distinct(value_labels)
        self.spellings: dict[str, int] = {}
        self.levels: list[Any] = []
        self.level_of = np.array([MISSING], np.int16)  # by spelling; the last entry is for gaps

    def add(self, cells: pd.Series) -> NDArray[np.int16]:
        codes, distinct = pd.factorize(cells)
        texts = [as_text(cell) for cell in distinct.to_numpy()]
        spellings = self.spellings
        numbers = [spellings.setdefault(t, len(spellings)) if t else MISSING for t in texts]
        if len(spellings) > MAX_LEVELS:
            raise ValueError(
                Message(
                    f"column {self.name!r} has more than {MAX_LEVELS:,} different values, so it "
                    "looks continuous or like an ID: ",
                    ID_REMEDY,
                )
            )
        return np.array([*numbers, MISSING], np.int16)[codes]

    def settle(
        self, missing: set[Any], decimal: str | None, known: list[Any] | None, handle_unknown: str
    ) -> set[Any]:
        """`known` are a model's levels. Returns those `missing` values that the column holds."""
        known_by_meaning = {meaning(as_text(label), decimal): label for label in known or []}
        values, found = {}, set()
        for text in self.spellings:
            code = meaning(text, decimal)
            value = meaning(self.value_labels[text]) if text in self.value_labels else code
            found |= (gaps := {code, value} & missing)
            if not gaps:
                values[text] = value
        words = [v for v in [*values.values(), *known_by_meaning] if isinstance(v, str)]
        gap_words = [w for w in words if is_gap_word(w) and w not in known_by_meaning]
        if len(gap_words) == len(words):
            values = {text: value for text, value in values.items() if not isinstance(value, str)}
        if known is None:
            self._warn_of_doubts(values)
            self.levels = list(dict.fromkeys(values[text] for text in self._in_order(values)))
        else:
            values = self._as_known(values, known, known_by_meaning, handle_unknown)
            self.levels = known
        position = {level: i for i, level in enumerate(self.levels)}
        codes = [position[values[text]] if text in values else MISSING for text in self.spellings]
        self.level_of = np.array([*codes, MISSING], np.int16)
        return found

    def categorical(self, codes: NDArray[np.int16]) -> pd.Categorical:
        is_mixed = len({isinstance(level, str) for level in self.levels}) > 1
        levels = pd.Index(self.levels, dtype=object if is_mixed else None, tupleize_cols=False)
        return pd.Categorical.from_codes(codes, levels)

    def _as_known(
        self, values: dict[str, Any], known: list[Any], by_meaning: dict[Any, Any], policy: str
    ) -> dict[str, Any]:
        """A cell matches by its spelling, its meaning or its code, or as a spreadsheet's TRUE."""
        by_text, matched = {as_text(label): label for label in known}, {}
        if len(by_text) < len(known):
            raise ValueError(
                f"the model's levels of {self.name!r} are spelled alike: {listed(known)}"
            )
        for text, value in values.items():
            keys = value, meaning(text), {"TRUE": "True", "FALSE": "False"}.get(text.upper())
            if text in by_text and text not in self.value_labels:
                matched[text] = by_text[text]
            elif found := [by_meaning[key] for key in keys if key in by_meaning]:
                matched[text] = found[0]
        if unknown := [value for text, value in values.items() if text not in matched]:
            finding = f"column {self.name!r} holds {listed(unknown)}, which the model does not know"
            if policy == "error":
                raise ValueError(
                    Message(
                        f"{finding} (it has {listed(known)}): list codes for gaps in ",
                        MISSING_VALUES,
                        ", or pass ",
                        UNKNOWN_AS_GAP,
                    )
                )
            warn(f"{finding} and reads as a gap")
        return matched

    def _in_order(self, values: dict[str, Any]) -> list[str]:
        """Labelled answers follow their codes; others are sorted, numbers first."""
        rank = {text: i for i, text in enumerate(self.value_labels)}

        def key(text: str) -> tuple[bool, float, str]:
            code = meaning(text) if self.value_labels else values[text]
            if isinstance(code, int | float):
                return False, code, ""
            return True, rank.get(text, len(rank)), str(code)

        return sorted(values, key=key)

    def _warn_of_doubts(self, values: dict[str, Any]) -> None:
        words = sorted({value for value in values.values() if isinstance(value, str)})
        if gap_words := [word for word in words if is_gap_word(word)]:
            finding = f"column {self.name!r} holds words, so {listed(gap_words)} is kept"
            warn(Message(f"{finding} as an answer. ", _GAP_REMEDY))
        folded = Counter(map(_folded, words))
        if twins := [word for word in words if folded[_folded(word)] > 1]:
            warn(
                f"column {self.name!r} has answers that differ only by case or punctuation, and "
                f"they are kept apart: {listed(twins)}"
            )
        numbers = {text: value for text, value in values.items() if not isinstance(value, str)}
        if words and len(set(numbers.values())) >= len(words) and not self.value_labels:
            finding = f"column {self.name!r} holds {listed(words)} among numbers"
            warn(Message(f"{finding}, and takes it as an answer. ", _GAP_REMEDY))
        # 1 and 1.0 are one answer for sure, but the codes 1.1 and 1.10, or 01 and 1, may be two.
        short = {re.sub(r"[.,]0*$", "", text): value for text, value in numbers.items()}
        n_spellings = Counter(short.values())
        if merged := [text for text, value in short.items() if n_spellings[value] > 1]:
            warn(f"column {self.name!r} spells a number in several ways: {listed(merged)}")


def _made_distinct(value_labels: Mapping[str, str]) -> dict[str, str]:
    """Two codes with one label stay two answers."""
    uses = Counter(value_labels.values())
    return {
        code: label if uses[label] == 1 else f"{label} ({code})"
        for code, label in value_labels.items()
        if label
    }


def _folded(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold().replace("’", "'").strip(" .,;!'\"")
