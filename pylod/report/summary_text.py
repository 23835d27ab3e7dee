"""A summary in words and formatted cells: for a terminal, and shared with the HTML page."""

import math
import textwrap
from typing import Any

import numpy as np
import pandas as pd

from pylod.data.notes import Notes
from pylod.report.cells import decimals_for, number, plain_table
from pylod.report.class_text import coefficients_text
from pylod.report.findings import Findings, is_probability

RESIDUAL_FORMATS = {"n": ",.10g", "chi2": ",.2f", "residual": ",.2f"}
_RESIDUALS_IN_TEXT = 5

# Each statistic's name for a reader, and its format.
STATISTICS = {
    "n_cases": ("Cases", ",.10g"),
    "n_complete": ("Cases with every answer", ",.10g"),
    "n_parameters": ("Parameters", ",.0f"),
    "total_log_likelihood": ("Log-likelihood, total (nats)", ",.3f"),
    "mean_log_likelihood": ("Log-likelihood, mean per case (nats)", ",.4f"),
    "aic": ("AIC", ",.2f"),
    "bic": ("BIC", ",.2f"),
    "caic": ("CAIC", ",.2f"),
    "adjusted_bic": ("Adjusted BIC", ",.2f"),
    "design_effect": ("Design effect, mean", ".2f"),
    "g2": ("G²", ",.2f"),
    "chi2": ("χ²", ",.2f"),
    "df": ("Degrees of freedom", ",.0f"),
    "g2_p_value": ("p-value of G²", ".4f"),
    "relative_entropy": ("Relative entropy (1 = sure classes)", ".3f"),
    "entropy_r2": ("Entropy R²", ".3f"),
    "classification_error": ("Expected classification error", ".3f"),
    "classification_entropy": ("Classification entropy, mean (nats)", ".4f"),
    "model_entropy": ("Model entropy of the answers (nats)", ".4f"),
    "mutual_information": ("Mutual information (nats)", ".4f"),
    "lod": ("LOD (nats)", ".4f"),
}


def summary_text(result: Findings) -> str:
    statistics = statistics_rows(result.statistics)
    width = max(len(name) + len(value) for name, value in statistics) + 2
    parts = [
        model_title(result.statistics),
        "\n".join(name + value.rjust(width - len(name)) for name, value in statistics),
        "Classes\n" + plain_table(result.classes.reset_index(), {}),
        f"{profile_caption(result)}\n{plain_table(profile_cells(result), {})}",
    ]
    if result.coefficients is not None:
        parts.append(coefficients_text(result.coefficients, "one-step", 0))
    if len(result.residuals):
        worst = result.residuals.head(_RESIDUALS_IN_TEXT)
        parts.append(f"Largest bivariate residuals\n{plain_table(worst, RESIDUAL_FORMATS)}")
    remarks = [f"Warning: {text}" for text in result.warnings]
    remarks += [f"Note: {text}" for text in result.notes]
    if remarks:
        parts.append("\n".join(textwrap.fill(text, 88, subsequent_indent="  ") for text in remarks))
    return "\n\n".join(parts)


def model_title(statistics: dict[str, Any]) -> str:
    n_classes = statistics["n_classes"]
    if statistics["model"] == "SL":
        return f"Latent class model (SL) with {n_classes} class{'es' * (n_classes > 1)}"
    return f"{statistics['model']} model with {statistics['states'].replace('x', '×')} states"


def statistics_rows(statistics: dict[str, Any]) -> list[tuple[str, str]]:
    """Names and formatted values. What is not defined for this fit has no row."""
    rows = [
        (name, number(statistics.get(key, math.nan), spec))
        for key, (name, spec) in STATISTICS.items()
    ]
    if statistics["lod_stderr"] > 0:
        rows.append(("LOD is estimated, with standard error", f"{statistics['lod_stderr']:.4f}"))
    if statistics["n_starts"]:
        rows.append(("LOD over equally good starts", lod_range(statistics)))
        rows.append(("Starts that reached the best fit", starts_at_best(statistics)))
    return [(name, value) for name, value in rows if value]


def lod_range(statistics: Any) -> str:
    low, high = statistics["lod_min"], statistics["lod_max"]
    return "" if math.isnan(low) else f"{low:.4f} to {high:.4f}"


def starts_at_best(statistics: Any) -> str:
    n_starts = statistics["n_starts"]
    return f"{statistics['n_starts_at_best']} of {n_starts}" if n_starts else ""


def profile_caption(result: Findings) -> str:
    what = "Probability of each answer in" if is_probability(result).all() else "Profile of"
    return f"{what} each class" + " (standard error)" * _has_errors(result)


def profile_cells(result: Findings) -> pd.DataFrame:
    """The profile table as text. An item is named on its first row only."""
    index, notes = result.profiles.index, Notes.on(result.profiles)
    is_first = ~index.get_level_values("item").duplicated()
    cells = {
        "item": np.where(is_first, [notes.title(item) for item, _ in index], ""),
        "level": [str(level) for _, level in index],
    }
    no_error = " (fixed)" * _has_errors(result)
    specs = np.where(is_probability(result), ".3f", _precise_formats(result))
    for name in result.profiles:
        entries = zip(result.profiles[name], result.profile_errors[name], specs, strict=True)
        cells[f"class {name}"] = [
            f"{value:{spec}}" + (no_error if math.isnan(se) else f" ({se:{spec}})")
            for value, se, spec in entries
        ]
    return pd.DataFrame(cells)


def _precise_formats(result: Findings) -> list[str]:
    """For each row: decimals for two digits of its errors or, without any, three of itself."""
    sizes = result.profile_errors.min(axis=1).fillna(result.profiles.abs().min(axis=1) / 10)
    return [f".{decimals_for(size)}f" for size in sizes]


def _has_errors(result: Findings) -> bool:
    return bool(result.profile_errors.notna().any(axis=None))
