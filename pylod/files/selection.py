"""Which of a file's columns are the answers, the IDs and the weights."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pylod._support.messages import Message
from pylod.data.levels import listed
from pylod.files.arguments import NO_HEADER
from pylod.files.cells import as_text
from pylod.files.layout import LOWER_NAMES


@dataclass(frozen=True)
class Selection:
    """Positions in the file."""

    answers: list[int]
    ids: int | None
    weights: int | None

    @property
    def extras(self) -> list[int]:
        return [i for i in (self.ids, self.weights) if i is not None]


def select(
    names: list[str],
    columns: Sequence[str] | None,
    id_column: str | None,
    weight_column: str | None,
) -> Selection:
    ids = None if id_column is None else find_column(names, id_column)
    weights = None if weight_column is None else find_column(names, weight_column)
    if ids is not None and ids == weights:
        raise ValueError(f"column {names[ids]!r} cannot be both the IDs and the weights")
    if columns is None:
        wanted = list(range(len(names)))
    else:
        wanted = list(dict.fromkeys(i for entry in columns for i in _expand(names, entry)))
    answers = [i for i in wanted if names[i] and i not in (ids, weights)]
    if not answers:
        raise ValueError("no column is left for the answers")
    uses = Counter(names)
    for i in answers:
        if uses[names[i]] > 1:
            raise _repeated(names[i])
    return Selection(answers, ids, weights)


def find_column(names: list[str], name: str) -> int:
    found = _matches(names, name)
    if len(found) > 1:
        raise _repeated(name)
    if not found:
        similar = difflib.get_close_matches(as_text(name), names[:1000], 1)
        hint = f"did you mean {similar[0]!r}?" if similar else f"it has {listed(names, 20)}"
        raise ValueError(f"it has no column {name!r}: {hint}")
    return found[0]


def _matches(names: list[str], name: str) -> list[int]:
    text = as_text(name)
    if text in names:
        return [names.index(text)] * names.count(text)
    return [i for i, other in enumerate(names) if other.casefold() == text.casefold()]


def _expand(names: list[str], entry: str) -> range:
    """A name, "first:last" by name, or "1-12" by position."""
    text = as_text(entry)
    if not _matches(names, text):
        if span := re.fullmatch(r"(\d{1,9})-(\d{1,9})", text):
            if not 1 <= int(span[1]) <= int(span[2]) <= len(names):
                raise ValueError(f"it has the columns 1-{len(names)}, and {text} is asked for")
            return range(int(span[1]) - 1, int(span[2]))
        if text.count(":") == 1 and any(_matches(names, end) for end in text.split(":")):
            first, last = (find_column(names, end) for end in text.split(":"))
            if first > last:
                raise ValueError(f"column {names[last]!r} comes before {names[first]!r}")
            return range(first, last + 1)
    position = find_column(names, text)
    return range(position, position + 1)


def _repeated(name: str) -> ValueError:
    finding = f"more than one column is named {name!r}: rename them. "
    return ValueError(Message(finding, LOWER_NAMES, "; if there are none, pass ", NO_HEADER))
