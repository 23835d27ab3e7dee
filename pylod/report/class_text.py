"""The tables of `class_predictors` and `class_outcomes` as text."""

import math

import numpy as np
import pandas as pd

from pylod.report.cells import decimals_for, number, plain_table

_METHODS = {"one-step": "one-step", "two-step": "two-step", "ml": "three-step ML", "bch": "BCH"}


def predictors_text(table: pd.DataFrame, tests: pd.DataFrame, method: str, reference: int) -> str:
    return (
        f"{coefficients_text(table, method, reference)}\n\n"
        f"Wald tests that a term has no effect\n{_aligned(_wald_cells(tests), 1)}"
    )


def coefficients_text(table: pd.DataFrame, method: str, reference: int) -> str:
    return f"{predictors_caption(method, reference)}\n{_aligned(predictor_cells(table), 2)}"


def predictors_caption(method: str, reference: int) -> str:
    return f"Predictors of each class against class {reference} ({_METHODS[method]})"


def predictor_cells(table: pd.DataFrame) -> pd.DataFrame:
    specs = list(map(_format_for, table["coefficient"], table["stderr"]))
    ends = zip(table["low"], table["high"], strict=True)
    cells = {
        "class": _first_only(table["class"]),
        "term": table["term"],
        "coefficient": list(map(number, table["coefficient"], specs)),
        "stderr": list(map(number, table["stderr"], specs)),
        "odds ratio": list(map(_ratio, table["odds_ratio"])),
        "95% interval": ["" if math.isnan(a) else f"{_ratio(a)} to {_ratio(b)}" for a, b in ends],
        "p-value": list(map(_p_value, table["p_value"])),
    }
    return pd.DataFrame(cells)


def outcomes_text(table: pd.DataFrame, tests: pd.DataFrame, method: str) -> str:
    n_classes = table["class"].nunique()
    rows = table.iloc[::n_classes]
    estimates, errors = (table[k].to_numpy().reshape(-1, n_classes) for k in ("estimate", "stderr"))
    specs = list(map(_format_for, abs(estimates).max(axis=1), np.fmax.reduce(errors, axis=1)))
    cells = {"outcome": _first_only(rows["outcome"]), "level": list(map(str, rows["level"]))}
    for y in range(n_classes):
        cells[f"class {y}"] = [
            number(value, spec) + ("" if math.isnan(error) else f" ({number(error, spec)})")
            for value, error, spec in zip(estimates[:, y], errors[:, y], specs, strict=True)
        ]
    tests = tests if n_classes > 2 else tests[tests["classes"] == "all"]
    return (
        f"Outcomes in each class, with standard errors ({_METHODS[method]})\n"
        f"{_aligned(pd.DataFrame(cells), 2)}\n\n"
        f"Wald tests that classes do not differ\n{_aligned(_wald_cells(tests), 2)}"
    )


def _wald_cells(tests: pd.DataFrame) -> pd.DataFrame:
    labels = {name: _first_only(tests[name]) for name in tests.columns[:-3]}
    if "classes" in labels:
        labels["classes"] = tests["classes"].tolist()
    numbers = {
        "statistic": [number(value, ",.2f") for value in tests["statistic"]],
        "df": [number(value, ".0f") for value in tests["df"]],
        "p-value": list(map(_p_value, tests["p_value"])),
    }
    return pd.DataFrame(labels | numbers)


def _format_for(value: float, error: float) -> str:
    """Enough for two digits of the error or, without one, for three of the value."""
    size = error if error > 1e-12 * abs(value) else abs(value) / 10
    return ".2e" if 0 < size < 1e-8 else f",.{max(decimals_for(size), 3 * (size < 1))}f"


def _ratio(value: float) -> str:
    return number(value, ".3f" if 0.01 <= value < 1e5 else ".2e")


def _p_value(p: float) -> str:
    return "<0.0001" if p < 1e-4 else number(p, ".4f")


def _first_only(labels: pd.Series) -> list[str]:
    return np.where(labels.duplicated(), "", list(map(str, labels))).tolist()


def _aligned(cells: pd.DataFrame, n_labels: int) -> str:
    """Past the first columns the cells are numbers, which go to the right."""
    numbers = {}
    for name in cells.columns[n_labels:]:
        width = max(map(len, [name, *cells[name]]))
        numbers[name.rjust(width)] = cells[name].str.rjust(width)
    return plain_table(cells.iloc[:, :n_labels].assign(**numbers), {})
