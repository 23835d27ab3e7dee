"""The table of `compare_models`, for a terminal."""

import textwrap

import pandas as pd

from pylod.report.summary_page import comparison_tables
from pylod.report.summary_text import plain_table


def comparison_text(comparison: pd.DataFrame) -> str:
    parts = []
    for caption, table in comparison_tables(comparison):
        for name in table.columns[2:].drop("warnings", errors="ignore"):
            table[name] = table[name].str.rjust(max(map(len, [name, *table[name]])))
        parts.append(f"{textwrap.fill(caption, 88)}\n{plain_table(table, {})}")
    return "\n\n".join(parts)
