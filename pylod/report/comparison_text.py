"""The table of `compare_models` in formatted cells: for a terminal, and for the HTML page."""

import textwrap
from collections.abc import Iterator

import pandas as pd

from pylod.report.cells import number, plain_table
from pylod.report.summary_text import STATISTICS, lod_range, starts_at_best

# The comparison is too wide for a page, so it is cut into several tables.
_COMPARISON_TABLES = {
    "Likelihood and information criteria. Lower criteria are better, and * marks the lowest.": {
        "n_parameters": "parameters",
        "total_log_likelihood": "total log-likelihood",
        "aic": "AIC",
        "bic": "BIC",
        "caic": "CAIC",
        "adjusted_bic": "adjusted BIC",
        "design_effect": "design effect",
        "cv_mean_log_likelihood": "held-out mean log-likelihood",
    },
    "Fit to the table of complete rows, and what the classes keep of the data, in nats. "
    "The range of LOD is over equally good starts.": {
        "g2": "G²",
        "chi2": "χ²",
        "df": "df",
        "g2_p_value": "p-value of G²",
        "mutual_information": "MI",
        "lod": "LOD",
        "lod_stderr": "its sampling error",
        "lod_range": "range of LOD",
    },
    "How clear and how stable the classes are.": {
        "relative_entropy": "relative entropy",
        "smallest_class": "smallest share",
        "starts_at_best": "starts at the best",
        "warnings": "warnings",
    },
    "The bootstrap likelihood-ratio test of each model against the one above it.": {
        "lrt_statistic": "twice the gain",
        "lrt_p_value": "p-value",
    },
    "The Vuong-Lo-Mendell-Rubin test of each model against the one above it.": {
        "vuong_statistic": "twice the gain",
        "vuong_p_value": "p-value",
    },
}
_GROUP_COLUMNS = {
    "n_parameters": ("parameters", ",.0f"),
    "total_log_likelihood": ("total log-likelihood", ",.3f"),
    "bic": ("BIC", ",.3f"),
    "lrt_statistic": ("twice the gain", ".3f"),
    "lrt_df": ("df", ".0f"),
    "lrt_p_value": ("p-value", ".4f"),
}


def groups_text(groups: pd.DataFrame, name: str) -> str:
    """The table of `compare_groups`, with its index as the column "groups"."""
    cells = groups[["groups"]].copy()
    for key, (title, spec) in _GROUP_COLUMNS.items():
        cells[title] = [number(value, spec) for value in groups[key]]
    cells["warnings"] = groups["warnings"]
    caption = f"What the groups of {name!r} share. Each row is tested against the one above it."
    return f"{textwrap.fill(caption, 88)}\n{plain_table(cells, {})}"


def comparison_text(comparison: pd.DataFrame) -> str:
    parts = []
    for caption, table in comparison_tables(comparison):
        for name in table.columns[2:].drop("warnings", errors="ignore"):
            table[name] = table[name].str.rjust(max(map(len, [name, *table[name]])))
        parts.append(f"{textwrap.fill(caption, 88)}\n{plain_table(table, {})}")
    return "\n\n".join(parts)


def comparison_tables(comparison: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """The caption and the cells of each part that has something to show."""
    cells = _comparison_cells(comparison)
    for caption, names in _COMPARISON_TABLES.items():
        if shown := [key for key in names if key in cells and cells[key].ne("").any()]:
            yield caption, cells[["model", "states", *shown]].rename(columns=names)


def _comparison_cells(comparison: pd.DataFrame) -> pd.DataFrame:
    cells = comparison.astype(object)
    for key, values in comparison.select_dtypes("number").items():
        _, spec = STATISTICS.get(str(key), ("", ".4f" if key != "smallest_class" else ".3f"))
        cells[key] = [number(value, spec) for value in values]
    for key in "aic", "bic", "caic", "adjusted_bic":
        cells[key] = cells[key].mask(comparison[key] == comparison[key].min(), "* " + cells[key])
    cells["starts_at_best"] = comparison.apply(starts_at_best, axis=1)
    if "lod" in comparison:
        cells["lod_stderr"] = cells["lod_stderr"].where(comparison["lod_stderr"] > 0, "")
        cells["lod_range"] = comparison.apply(lod_range, axis=1)
    return cells
