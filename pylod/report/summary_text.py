"""The tables of a summary: for files, in formatted cells, and as text for a terminal."""

import math
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pylod._support.labels import printable
from pylod.analysis.intervals import are_probabilities, profile_rows
from pylod.analysis.statistics import is_sparse
from pylod.data.notes import Notes
from pylod.data.scales import telling_levels
from pylod.display.cells import (
    Table,
    decimals_for,
    filled,
    first_only,
    number,
    numbers,
    on_parentheses,
    sentences,
    span,
    with_error,
    with_interval,
)
from pylod.display.class_text import coefficient_table
from pylod.report.chain_text import chain_tables
from pylod.report.remarks import with_labels
from pylod.report.results import Results, noun_of

MOST_RESIDUALS = 10_000
_RESIDUALS_IN_TEXT, _RESIDUALS_IN_SHEET = 5, 1000
_CORRELATIONS_SHOWN = 45  # all the pairs of ten items

ON_LOD = (
    "LOD (latent-observed dissimilarity) adds a check that the fit statistics do not make: whether "
    "common patterns of answers fall in large classes, and rare patterns in small ones. It is 0 at "
    "best, and lower is better among models of the same data. Do not choose the number of classes "
    "by it."
)
ON_MUTUAL_INFORMATION = (
    "Mutual information (MI) says how much the answers tell about the class, and is 0 if they tell "
    "nothing."
)

_MODELS = {"SL": "Latent class model", "HMM": "Hidden Markov model"}
CRITERIA = {
    "aic": "AIC",
    "bic": "BIC",
    "caic": "CAIC",
    "adjusted_bic": "adjusted BIC",
    "design_bic": "design-based BIC",
}

# Each statistic's name for a reader, and its format.
STATISTICS = {
    "n_cases": ("Cases", ",.10g"),
    "n_steps": ("Steps", ",.0f"),
    "n_complete": ("Cases with every answer", ",.10g"),
    "n_parameters": ("Parameters", ",.0f"),
    "total_log_likelihood": ("Log-likelihood, total (nats)", ",.3f"),
    "mean_log_likelihood": ("Log-likelihood, mean per case (nats)", ",.4f"),
    "aic": ("AIC", ",.2f"),
    "bic": ("BIC", ",.2f"),
    "caic": ("CAIC", ",.2f"),
    "adjusted_bic": ("Adjusted BIC", ",.2f"),
    "design_bic": ("Design-based BIC", ",.2f"),
    "design_effect": ("Design effect, mean", ".2f"),
    "g2": ("G²", ",.2f"),
    "chi2": ("χ²", ",.2f"),
    "df": ("Degrees of freedom", ",.0f"),
    "g2_p_value": ("p-value of G²", ".4f"),
    "relative_entropy": ("Relative entropy", ".3f"),
    "entropy_r2": ("Entropy R²", ".3f"),
    "classification_error": ("Expected classification error", ".3f"),
    "classification_entropy": ("Classification entropy, mean (nats)", ".4f"),
    "model_entropy": ("Model entropy of the answers (nats)", ".4f"),
    "mutual_information": ("Mutual information (nats)", ".4f"),
    "lod": ("LOD (nats)", ".4f"),
}
# The names of the others, which the report shows in other forms and the workbook as they are.
_OTHER_STATISTICS = {
    "model": "Model",
    "n_classes": "Classes",
    "transitions": "Transitions",
    "measurement": "Measurement",
    "smallest_class": "Share of the smallest class",
    "n_boundary": "Estimates on the boundary",
    "lod_stderr": "Sampling error of LOD",
    "lod_min": "Lowest LOD of equally good starts",
    "lod_max": "Highest LOD of equally good starts",
    "n_starts": "Starts",
    "n_starts_at_best": "Starts that reached the best fit",
}


def summary_text(result: Results) -> str:
    statistics = statistics_rows(result.statistics)
    width = max(len(name) + len(value) for name, value in statistics) + 2
    parts: list[object] = [
        model_title(result.statistics),
        "\n".join(name + value.rjust(width - len(name)) for name, value in statistics),
        textwrap.fill(on_statistics(result.statistics), 88),
        *estimate_tables(result),
    ]
    if len(result.residuals):
        parts.append(residuals_table(result, _RESIDUALS_IN_TEXT))
    said = with_labels(result)
    remarks = [f"Warning: {text}" for text in said.warnings] + [f"Note: {x}" for x in said.notes]
    if remarks:
        parts.append("\n".join(map(_hanging, remarks)))
    return "\n\n".join(map(str, parts))


def _hanging(remark: str) -> str:
    """The remark wrapped for a terminal, with the labels of its columns indented below it."""
    text, *labels = printable(remark).split("\n")
    lines = textwrap.wrap(text, 88, subsequent_indent="  ")
    for label in labels:
        lines += textwrap.wrap(label, 88, initial_indent=" " * 4, subsequent_indent=" " * 6)
    return "\n".join(lines)


def estimate_tables(result: Results, most_profiles: float = math.inf) -> Iterator[Table]:
    """The estimates with their standard errors, as a terminal and a notebook show them."""
    yield classes_table(result)
    if len(result.profiles) <= most_profiles:
        yield profiles_table(result, with_intervals=False)
    if result.correlations is not None:
        yield correlations_table(result, with_intervals=False)
    if result.coefficients is not None:
        yield coefficient_table(result.coefficients)
    if result.chain:
        yield from chain_tables(result.chain)


def model_title(statistics: dict[str, Any]) -> str:
    if name := _MODELS.get(statistics["model"]):
        return f"{name} with {noun_of(statistics).counted(statistics['n_classes'])}"
    return f"{statistics['model']} model with {statistics['states'].replace('x', '×')} states"


def statistics_rows(statistics: dict[str, Any]) -> list[tuple[str, str]]:
    """Names and formatted values. What is not defined for this fit has no row."""
    names = _names_of(statistics)
    rows = [
        (names[key], number(statistics.get(key, math.nan), spec))
        for key, (_, spec) in STATISTICS.items()
        if key != "chi2" or not is_sparse(statistics)
    ]
    if statistics["lod_stderr"] > 0:
        rows.append((names["lod_stderr"], f"{statistics['lod_stderr']:.4f}"))
    if statistics["n_starts"]:
        rows.append(("Range of LOD over equally good starts", lod_range(statistics)))
        rows.append((names["n_starts_at_best"], starts_at_best(statistics)))
    return [(name, value) for name, value in rows if value]


def statistics_table(statistics: dict[str, Any]) -> Table:
    names, values = zip(*statistics_rows(statistics), strict=True)
    rows = [(name, statistics.get(key)) for key, name in _names_of(statistics).items()]
    exact = pd.DataFrame(rows, columns=["statistic", "value"], dtype=object).dropna()
    caption, columns = "Statistics of the reported model", [("statistic", names), ("value", values)]
    return Table("statistics", caption, columns, 1, exact, note=on_statistics(statistics))


def on_statistics(statistics: dict[str, Any]) -> str:
    """Explains those of the statistics that an analyst may not have met."""
    entropy = "Relative entropy is 1 if classification is certain."
    on_range = (
        "LOD also counts patterns that nobody gave, so it can vary between starts that find the "
        "same classes."
    )
    text = sentences(
        entropy,
        ON_MUTUAL_INFORMATION,
        "" if math.isnan(statistics["lod"]) else ON_LOD,
        on_range if statistics["lod_max"] - statistics["lod_min"] > 0.001 else "",
    )
    return noun_of(statistics).worded(text)


def _names_of(statistics: dict[str, Any]) -> dict[str, str]:
    """What a reader calls each of this model's statistics."""
    names = {key: name for key, (name, _) in STATISTICS.items()}
    names |= {key: noun_of(statistics).worded(name) for key, name in _OTHER_STATISTICS.items()}
    if unit := statistics.get("counted"):
        names |= {
            "n_cases": "Sequences",
            "n_complete": "Sequences with every answer",
            "mean_log_likelihood": f"Log-likelihood, mean per {unit.removesuffix('s')} (nats)",
            "bic": f"BIC, which counts {unit}",
        }
    return names


def lod_range(statistics: Any) -> str:
    low, high = statistics["lod_min"], statistics["lod_max"]
    return "" if math.isnan(low) else f"{low:.4f} to {high:.4f}"


def starts_at_best(statistics: Any) -> str:
    n_starts = statistics["n_starts"]
    return f"{statistics['n_starts_at_best']} of {n_starts}" if n_starts else ""


def classes_table(result: Results) -> Table:
    classes, noun = result.classes, result.noun
    low, high = classes["low"], classes["high"]
    states = classes.filter(like="latent")
    columns = {
        noun.one: list(map(str, classes.index)),
        **{str(name): list(map(str, values)) for name, values in states.items()},
        "share": numbers(classes["share"], ".3f"),
        "SE": numbers(classes["stderr"], ".3f"),
        "95% interval": [span(a, b, ".3f") for a, b in zip(low, high, strict=True)],
        "assigned": numbers(classes["assigned"], ".3f"),
        "mean posterior": numbers(classes["mean_posterior"], ".3f"),
    }
    note = noun.worded(
        f"The share is the model's estimate. Assigned is the share of the {result.rows} for which "
        "this is the most probable class, and the mean posterior is its average probability among "
        "them."
    )
    caption = noun.worded("Class sizes and certainty of classification")
    return Table(noun.many, caption, filled(columns), 1, classes.reset_index(), note=note)


def posteriors_table(result: Results) -> Table:
    posteriors, noun = result.average_posteriors, result.noun
    titles = list(map(noun.title, posteriors.index))
    columns = [("assigned to", titles)]
    columns += [(noun.title(y), numbers(values, ".3f")) for y, values in posteriors.items()]
    caption = noun.worded("Average posterior class probabilities by assigned class")
    note = noun.worded("Values near 1 on the diagonal mean that the classes are well separated.")
    headings = {str(y): title for y, title in enumerate(titles)}
    exact = pd.DataFrame(posteriors.to_numpy(), pd.Index(titles, name="assigned to")).reset_index()
    return Table("average_posteriors", caption, columns, 1, exact, note=note, headings=headings)


def profiles_table(result: Results, *, with_intervals: bool) -> Table:
    """The table of profiles. A spreadsheet also gets the rows for "No" that it leaves out."""
    exact, is_shown = _profiles_with_intervals(result), telling_rows(result.profiles)
    profiles, notes = result.profiles[is_shown], Notes.on(result.profiles)
    is_answer = are_probabilities(result.profiles)
    columns = [
        ("item", first_only(notes.title(item) for item, _ in profiles.index)),
        ("level" if is_answer.any() else "parameter", [str(level) for _, level in profiles.index]),
    ]
    has_errors = bool(result.profile_errors.notna().any(axis=None))
    specs = np.where(is_answer, ".3f", _precise_formats(result))[is_shown].tolist()
    for y, label in enumerate(profiles.columns):
        own = exact.iloc[y :: profiles.shape[1]][is_shown]
        if with_intervals:
            doubts = list(map(span, own["low"], own["high"], specs))
        else:
            doubts = list(map(number, own["stderr"], specs))
        values = map(number, profiles.iloc[:, y], specs)
        cells = [
            f"{x} ({doubt or 'fixed'})" if has_errors else x
            for x, doubt in zip(values, doubts, strict=True)
        ]
        columns.append((result.noun.title(label), cells))
    notes_below = [on_parentheses(with_intervals)] if has_errors else []
    if has_errors and result.profile_errors[is_shown].isna().any(axis=None):
        notes_below.append("A fixed estimate lies on the boundary, and has no standard error.")
    if not is_shown.all():
        notes_below.append("For an item with two answers, one is shown.")
    subject = "Probability of each answer by" if is_answer.all() else "Estimated profile of each"
    caption = f"{subject} {result.noun.one}"
    return Table("profiles", caption, columns, 2, exact, key=sentences(*notes_below))


def correlations_table(result: Results, *, with_intervals: bool) -> Table:
    """A row for each pair. Classes that share their correlations share a column."""
    exact, notes, labels = result.correlations, Notes.on(result.profiles), result.profiles.columns
    assert exact is not None
    estimates = exact["estimate"].to_numpy().reshape(-1, len(labels))
    shown = np.sort(np.argsort(-abs(estimates).max(axis=1))[:_CORRELATIONS_SHOWN]) * len(labels)
    is_shared = len(labels) > 1 and np.allclose(estimates, estimates[:, :1], rtol=0, atol=1e-9)
    columns = [
        ("item", first_only(map(notes.title, exact["item_1"].iloc[shown]))),
        ("other item", list(map(notes.title, exact["item_2"].iloc[shown]))),
    ]
    noun = result.noun
    for y, heading in enumerate([f"every {noun.one}"] if is_shared else map(noun.title, labels)):
        rows = exact[["estimate", "stderr", "low", "high"]].to_numpy()[shown + y]
        cells = [
            with_interval(r, low, high, ".3f") if with_intervals else with_error(r, error, ".3f")
            for r, error, low, high in rows
        ]
        columns.append((heading, cells))
    caption = f"Correlations within the {noun.many}"
    if len(shown) < len(estimates):
        caption += f": the {len(shown)} strongest of {len(estimates):,}"
    key = on_parentheses(with_intervals) if exact["stderr"].notna().any() else ""
    return Table("correlations", caption, columns, 2, _titled(exact, notes), key=key)


def residuals_table(result: Results, n_rows: int) -> Table:
    worst, notes = result.residuals.head(n_rows), Notes.on(result.profiles)
    columns = {
        "item": list(map(notes.title, worst["item_1"])),
        "other item": list(map(notes.title, worst["item_2"])),
        "cases": numbers(worst["n"], ",.0f"),
        "χ²": numbers(worst["chi2"], ",.2f"),
        "df": numbers(worst["df"], ",.0f"),
        "residual": numbers(worst["residual"], ",.2f"),
    }
    note = "The residual is χ² per degree of freedom."
    if result.error_df < math.inf:
        del columns["χ²"]  # It is not corrected, and would seem to contradict the residual.
        note = "The residual is χ² per degree of freedom, corrected for the survey design."
    exact = _titled(result.residuals.head(_RESIDUALS_IN_SHEET), notes).rename(
        columns={"n": "cases"}
    )
    return Table(
        "residuals", "Largest bivariate residuals", [*columns.items()], 2, exact, note=note
    )


def telling_rows(profiles: pd.DataFrame) -> NDArray[np.bool_]:
    """Which rows a reader needs. Of two answers one is enough, since they add up to 1."""
    is_shown, levels = ~are_probabilities(profiles), profiles.index.get_level_values("level")
    firsts = np.flatnonzero(~profiles.index.get_level_values("item").duplicated())
    for first, end in pairwise([*firsts, len(profiles)]):
        is_shown[first + np.array(telling_levels(levels[first:end].tolist()))] = True
    return is_shown


def _titled(pairs: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    return pairs.assign(**{key: list(map(notes.title, pairs[key])) for key in ("item_1", "item_2")})


def largest_residuals(result: Results) -> pd.DataFrame:
    """The residuals that files hold, since a thousand items have half a million pairs."""
    return result.residuals.head(MOST_RESIDUALS)


def long_profiles(result: Results) -> pd.DataFrame:
    """One row per `item`, `level` and `class`, with its `probability` and `stderr`.

    If some rows hold no probability, a column `estimate` has the number of every row.
    """
    profiles = result.profiles
    estimates, is_shown = profiles.to_numpy().ravel(), are_probabilities(profiles)
    table = profiles.index.repeat(profiles.shape[1]).to_frame(index=False)
    table["class"] = np.tile(profiles.columns, len(profiles))
    table["probability"] = np.where(is_shown.repeat(profiles.shape[1]), estimates, np.nan)
    if not is_shown.all():
        table["estimate"] = estimates
    if labels := Notes.on(profiles).labels:
        table.insert(1, "label", [labels.get(str(item), "") for item in table["item"]])
    return table.assign(stderr=result.profile_errors.to_numpy().ravel())


def _profiles_with_intervals(result: Results) -> pd.DataFrame:
    """A row for each item, level and class, in which an item has its label."""
    rows = profile_rows(result.profiles, result.profile_errors, result.error_df)
    return rows.assign(item=list(map(Notes.on(result.profiles).title, rows["item"])))


def _precise_formats(result: Results) -> list[str]:
    """Each row's format, for two digits of its errors or, without any, three of its values.

    An estimate on its way to zero, like a rate of 1e-90, must not set the decimals.
    """
    values = result.profiles.abs()
    smallest = values.where(values.ge(values.max(axis=1) / 1e6, axis=0)).min(axis=1)
    sizes = result.profile_errors.min(axis=1).fillna(smallest / 10)
    return [f".{decimals_for(size)}f" for size in sizes]
