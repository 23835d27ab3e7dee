"""What the user has said of each column: the codebook's rows, and then the arguments."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from pylod._support.labels import listed
from pylod.files.cells import RawTable, as_text
from pylod.files.codebook import (
    ALL_OTHERS,
    DESIGN_ROLES,
    ID,
    ITEM,
    LEFT_OUT,
    ROLES,
    SECOND_ROLES,
    SINGLE_ROLES,
    STEP_ROLES,
    WEIGHT,
    Entry,
)

_LONGEST_SPLIT = 12  # A name with commas may be joined from at most this many pieces.


class Selection:
    """An entry for each column of the file. Those without a role await pylod's proposal."""

    def __init__(self, table: RawTable) -> None:
        self.names = _told_apart(table.names)
        self.entries = [Entry(name, table.labels.get(i, "")) for i, name in enumerate(self.names)]
        self.order = list(range(len(self.names)))  # of the columns that may be items
        self._by_name: dict[str, list[int]] = {}
        self._by_folded_name: dict[str, list[int]] = {}
        for i, name in enumerate(self.names):
            self._by_name.setdefault(name, []).append(i)
            self._by_folded_name.setdefault(name.casefold(), []).append(i)
        for wave in table.waves:  # An item also answers to its name in each wave.
            for i, name in enumerate(wave):
                self._by_name.setdefault(name, [i])

    def with_role(self, *roles: str) -> list[int]:
        return [i for i, entry in enumerate(self.entries) if entry.role in roles]

    def change(self, position: int, **cells: Any) -> None:
        self.entries[position] = replace(self.entries[position], **cells)

    def follow(self, codebook: Sequence[Entry]) -> None:
        """Take over the codebook's entries. One named "*" serves each column that has none."""
        rest = [e for e in codebook if e.name == ALL_OTHERS and not self.matches(ALL_OTHERS)]
        own = [entry for entry in codebook if entry not in rest]
        named = {i for entry in own for i in self.matches(entry.name)}
        unnamed = [name for i, name in enumerate(self.names) if name and i not in named]
        for entry in own + [replace(entry, name=name) for entry in rest for name in unnamed]:
            try:
                i = self.find(entry.name)
            except ValueError:
                raise entry.mistake(
                    f"the file has no such column: {self._hint(entry.name)}"
                ) from None
            if self.entries[i].place:
                raise entry.mistake("the column has an earlier row too")
            if entry.role in SINGLE_ROLES and (others := self.with_role(entry.role)):
                other = self.names[others[0]]
                raise entry.mistake(f"{other!r} has the role {entry.role!r} too, and only one may")
            label = entry.label or self.entries[i].label
            self.entries[i] = replace(entry, name=self.names[i], label=label)

    def choose_items(self, columns: Sequence[str]) -> None:
        """Make these columns the items. One that is only within a range still awaits a proposal."""
        spans = list(self._spans(columns))
        self.order = list(dict.fromkeys(i for span in spans for i in span))
        for i in set(self.with_role("", ITEM)).difference(self.order):
            self.change(i, role=LEFT_OUT if self.entries[i].role else "")
        for span in spans:
            if len(span) == 1 and self.entries[span[0]].role in ("", LEFT_OUT):
                self.change(span[0], role=ITEM)

    def assign(self, columns_by_role: Mapping[str, Sequence[str]]) -> None:
        """Give the columns their roles. A role for one column alone moves to the one named here."""
        given: dict[int, str] = {}
        for role in ROLES:
            names = columns_by_role.get(role, [])
            for i in map(self.find, names) if role in SINGLE_ROLES else self.expand(names):
                if self.entries[i].role in SECOND_ROLES.get(role, ()):
                    continue
                if given.setdefault(i, role) != role and role != LEFT_OUT:
                    raise ValueError(
                        f"column {self.names[i]!r} cannot have both the roles {given[i]!r} and "
                        f"{role!r}"
                    )
                if role in SINGLE_ROLES:
                    for other in self.with_role(role):
                        self.change(other, role=LEFT_OUT)
                self.change(i, role=given[i], reason="")

    def set_kinds(self, columns_by_kind: Mapping[str, Sequence[str]]) -> None:
        given: dict[int, str] = {}
        for kind, names in columns_by_kind.items():
            for i in self.expand(names):
                if given.setdefault(i, kind) != kind:
                    raise ValueError(f"column {self.names[i]!r} cannot be {given[i]} and {kind}")
                self.change(i, kind=kind)
                if self.entries[i].role in ("", LEFT_OUT):
                    self.change(i, role=ITEM, reason="")
                    if i not in self.order:
                        self.order.append(i)

    def add_missing(self, name: str | None, texts: Sequence[str]) -> None:
        """Add missing codes to a column or a range of columns, or to all for the name None."""
        for i in range(len(self.names)) if name is None else self.expand([name]):
            is_exempt = name is None and self.entries[i].role in DESIGN_ROLES  # stratum 9 is no gap
            if self.entries[i].role not in (ID, *STEP_ROLES, WEIGHT) and not is_exempt:
                self.change(i, missing=tuple(dict.fromkeys([*self.entries[i].missing, *texts])))

    def expand(self, columns: Sequence[str]) -> list[int]:
        return [i for span in self._spans(columns) for i in span]

    def find(self, name: str) -> int:
        found = self.matches(name)
        if len(found) > 1:
            raise ValueError(f"more than one column is named {name!r}: rename them")
        if not found:
            raise ValueError(f"it has no column {name!r}: {self._hint(name)}")
        return found[0]

    def matches(self, name: str) -> list[int]:
        text = as_text(name)
        return self._by_name.get(text) or self._by_folded_name.get(text.casefold(), [])

    def _hint(self, name: str) -> str:
        similar = difflib.get_close_matches(as_text(name), self.names[:1000], 1)
        return f"did you mean {similar[0]!r}?" if similar else f"it has {listed(self.names, 20)}"

    def _spans(self, columns: Sequence[str]) -> Iterator[range]:
        """The positions that each entry of `columns` stands for.

        A list from a shell is split at every comma, so the pieces of a name are joined again.
        """
        texts, at = [as_text(entry) for entry in columns], 0
        while at < len(texts):
            runs = (texts[at : at + n] for n in range(min(_LONGEST_SPLIT, len(texts) - at), 1, -1))
            wholes = (
                (whole, len(run))
                for run in runs
                for whole in (
                    ", ".join(run),
                    ",".join(run),
                    re.sub(r"\b, (?=\d{3})", ",", ", ".join(run)),
                )
                if self.matches(whole) and not all(map(self.matches, run))
            )
            text, n_pieces = next(wholes, (texts[at], 1))
            yield self._span(text)
            at += n_pieces

    def _span(self, text: str) -> range:
        """The positions for a name, for "first:last" by name, or for "3" or "1-12" by position."""
        if not self.matches(text):
            if span := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", text):
                first, last = int(span[1]), int(span[2] or span[1])
                if not 1 <= first <= last <= len(self.names):
                    raise ValueError(
                        f"it has the columns 1-{len(self.names)}, and {text} is asked for"
                    )
                if not span[2] and any(name.isdigit() for name in self.names):
                    raise ValueError(
                        f"it has no column {text!r}: for a position, write {text}-{text}"
                    )
                return range(first - 1, last)
            for colon in re.finditer(":", text):
                ends = text[: colon.start()], text[colon.end() :]
                if (any if text.count(":") == 1 else all)(map(self.matches, ends)):
                    first, last = map(self.find, ends)
                    if first > last:
                        names = self.names
                        raise ValueError(f"column {names[last]!r} comes before {names[first]!r}")
                    return range(first, last + 1)
        position = self.find(text)
        return range(position, position + 1)


def spans(chosen: Sequence[str], names: Sequence[str], marks: str = "") -> list[str]:
    """The chosen columns as a user would list them, with "first:last" for a run of three or more.

    A name that holds one of the `marks`, or a colon in a run, is given by its position.
    """
    wanted, texts = set(chosen), []
    for is_wanted, group in groupby(enumerate(names, 1), lambda pair: pair[1] in wanted):
        run = list(group) if is_wanted else []
        for part in [run] if len(run) > 2 else [[pair] for pair in run]:
            (start, first), (end, last) = part[0], part[-1]
            odd_marks = f"{marks}:" if start < end else marks
            is_odd = any(mark in first + last for mark in odd_marks)
            texts.append(
                f"{start}-{end}" if is_odd else first if start == end else f"{first}:{last}"
            )
    return texts


def _told_apart(names: list[str]) -> list[str]:
    """The names, with those that repeat numbered as in "Other (1)" and "Other (2)"."""
    uses, numbers, distinct = Counter(names), Counter[str](), []
    for name in names:
        numbered = name
        while name and uses[numbered] > (numbered == name):
            numbers[name] += 1
            numbered = f"{name} ({numbers[name]})"
        distinct.append(numbered)
    return distinct
