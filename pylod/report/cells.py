"""Numbers and labels as the cells of a table."""

import math

import pandas as pd


def number(value: float, spec: str) -> str:
    """NaN is blank, and what is too long to read gets an exponent."""
    return "" if math.isnan(value) else format(value, spec if abs(value) < 1e10 else ".3e")


def decimals_for(size: float) -> int:
    """Enough to show two digits of a number of this size."""
    return max(1 - math.floor(math.log10(size)), 0) if size > 0 else 3


def plain_table(table: pd.DataFrame, formats: dict[str, str]) -> str:
    """Text to the left and numbers to the right, which `to_string` cannot mix."""
    columns = []
    for name, values in table.items():
        spec, is_float = formats.get(str(name), ".3f"), values.dtype.kind == "f"
        texts = [str(name), *(number(x, spec) if is_float else one_line(x) for x in values)]
        justify = str.rjust if values.dtype.kind in "fi" else str.ljust
        width = max(map(len, texts))
        columns.append([justify(text, width) for text in texts])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def one_line(label: object) -> str:
    """A label from a file may hold line ends, or codes that a terminal would obey."""
    return "".join(letter if letter.isprintable() else " " for letter in str(label))
