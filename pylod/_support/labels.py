"""Users' labels, fitted to one line of a table or a figure."""

from collections.abc import Iterable
from itertools import takewhile
from unicodedata import combining, east_asian_width


def one_line(label: object) -> str:
    """A label from a file may hold line ends, or codes that a terminal would obey."""
    return "".join(letter if letter.isprintable() else " " for letter in str(label))


def counted(number: float, noun: str, plural: str = "") -> str:
    return f"{number:,.10g} {noun if number == 1 else plural or noun + 's'}"


def width_of(text: str) -> int:
    """In the cells of a terminal."""
    if text.isascii():
        return len(text)
    return sum(1 + (east_asian_width(x) in "WF") for x in text if not combining(x))


def padded(text: str, width: int, *, to_right: bool = False) -> str:
    spaces = " " * (width - width_of(text))
    return spaces + text if to_right else text + spaces


def shortened(labels: Iterable[object], width: int) -> list[str]:
    """Long labels that begin alike lose the words that they share. Different ones stay so."""
    whole = list(map(one_line, labels))
    alike: dict[str, set[str]] = {}
    for text in whole:
        if len(text) > width:
            alike.setdefault(text[: width // 2], set()).add(text)
    short, taken = {}, {text for text in whole if len(text) <= width}
    for group in alike.values():
        n_shared = _shared_words(group) if len(group) > 1 else 0
        for number, text in enumerate(sorted(group), 1):
            own = _cut("…" * bool(n_shared) + text[n_shared:], width)
            short[text] = f"{own} ({number})" if own in taken else own
            taken.add(short[text])
    return [short.get(text, text) for text in whole]


def _shared_words(texts: set[str]) -> int:
    letters = takewhile(lambda same: len(set(same)) == 1, zip(*texts, strict=False))
    return "".join(same[0] for same in letters).rfind(" ") + 1


def _cut(text: str, width: int) -> str:
    """In the middle: long questions often differ only at one end."""
    return text if len(text) <= width else f"{text[: width // 2]}…{text[-(width // 2 - 1) :]}"
