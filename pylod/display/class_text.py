"""The results of `class_predictors` and `class_outcomes` in formatted cells."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from pylod._support.nouns import CLASSES, Noun
from pylod.data.notes import Notes
from pylod.data.scales import telling_levels
from pylod.display.cells import (
    Table,
    decimals_for,
    first_only,
    format_for,
    number,
    numbers,
    on_parentheses,
    p_values,
    sentences,
    span,
    with_error,
)

METHOD_NAMES = {"one-step": "one-step", "two-step": "two-step", "ml": "three-step ML", "bch": "BCH"}
_ON_ODDS = "The interval is that of the odds ratio."
_ODDS_HEADINGS = {"low": "odds ratio: 95% lower", "high": "odds ratio: 95% upper"}


def reference_of(table: pd.DataFrame, noun: Noun = CLASSES) -> str:
    """The title of the class that a table of coefficients is against."""
    return noun.title(table.attrs["reference"])


def in_readable_units(
    table: pd.DataFrame, notes: Notes, ends: Sequence[str] = ("low", "high")
) -> pd.DataFrame:
    """A table of coefficients for a step of `unit` in each term, named by its label and that step.

    `ends` are the columns that hold the interval of the odds ratio.
    """
    unit = table["unit"]
    terms = [
        term if step == 1 else f"{term} (per {step:,.10g})"
        for term, step in zip(map(notes.term_title, table["term"]), unit, strict=True)
    ]
    linear = [name for name in ("coefficient", "stderr", "low", "high") if name not in ends]
    scaled = table.assign(term=terms, **{name: table[name] * unit for name in linear})
    # The odds for a whole unit of a tiny term may have overflowed, and then give no interval.
    is_kept = (unit == 1) | ((table[ends[0]] > 0) & (table[ends[1]] < np.inf))
    with np.errstate(over="ignore"):
        odds = np.exp(scaled["coefficient"]).where(table["odds_ratio"].notna())
        return scaled.assign(odds_ratio=odds, **{x: table[x].where(is_kept) ** unit for x in ends})


def without_complements(table: pd.DataFrame) -> pd.DataFrame:
    """The table of `class_outcomes`, in which an outcome of two levels keeps only one."""
    is_shown = pd.Series(False, table.index)
    for _, rows in table.groupby("outcome", sort=False, dropna=False):
        levels = rows["level"].unique()
        is_shown[rows.index] = rows["level"].isin(levels[telling_levels(levels.tolist())])
    return table[is_shown]


def coefficient_table(table: pd.DataFrame, method: str = "one-step", noun: Noun = CLASSES) -> Table:
    shown = in_readable_units(table, Notes.on(table))
    columns = [
        (noun.one, first_only(map(noun.title, shown["class"]))),
        ("term", shown["term"].tolist()),
        *_estimate_columns(shown),
        *_odds_columns(shown["odds_ratio"], shown["low"], shown["high"]),
        ("p-value", p_values(shown["p_value"])),
    ]
    note = sentences(
        f"The coefficients are log-odds of each {noun.one} against {reference_of(table, noun)}, "
        f"estimated by the {METHOD_NAMES[method]} method.",
        _on_first_levels(table, Notes.on(table)),
    )
    name = "covariates" if method == "one-step" else "predictors"
    caption = f"Multinomial logistic regression of class membership on the {name}"
    exact = shown.drop(columns="unit")
    return Table(name, caption, columns, 2, exact, note=note, headings=_ODDS_HEADINGS, key=_ON_ODDS)


def _on_first_levels(table: pd.DataFrame, notes: Notes) -> str:
    """Names the levels that have no coefficient, since the others are compared with them."""
    titles = [f"“{notes.term_title(term)}”" for term in table.attrs.get("first_levels", ())]
    opening = "The reference level is" if len(titles) == 1 else "The reference levels are"
    return f"{opening} {', '.join(titles)}." if titles else ""


def predictor_tables(result: Any) -> list[Table]:
    """The tables of a `ClassPredictors`."""
    tests = _labelled(result.tests, Notes.on(result.table))
    caption = "Wald tests of the predictors of class membership"
    note = "Each row tests that the term has no effect on any class."
    return [
        coefficient_table(result.table, result.method),
        _wald_table("predictor_tests", caption, note, tests, tests[["term"]]),
    ]


def outcome_tables(result: Any) -> list[Table]:
    """The tables of a `ClassOutcomes`."""
    tables = [_outcome_table(result), _outcome_tests(result), *_regression_tables(result)]
    if result.slope_tests is not None:
        tests = _labelled(result.slope_tests, Notes.on(result.table))
        caption = "Wald tests of moderation by class"
        note = "Each row tests that all the classes have the same slope."
        labels = tests[["outcome", "term"]]
        tables.append(_wald_table("moderation_tests", caption, note, tests, labels))
    return tables


def adjustment_of(result: Any) -> str:
    """The sentence that names the covariates of a `ClassOutcomes`, which is empty without any."""
    titles = "; ".join(map(Notes.on(result.table).title, result.covariates))
    return titles and f"The estimates are adjusted for: {titles}."


def _labelled(table: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    """The table with labels in place of the names of its outcomes and terms."""
    titles: dict[str, Any] = {"outcome": notes.title, "term": notes.term_title}
    return table.assign(**{x: list(map(titles[x], table[x])) for x in titles if x in table})


def _outcome_table(result: Any) -> Table:
    notes = Notes.on(result.table)
    table = _labelled(without_complements(result.table), notes)
    classes = table["class"].unique().tolist()
    rows = table.iloc[:: len(classes)]
    estimates, errors = (table[k].to_numpy().reshape(len(rows), -1) for k in ("estimate", "stderr"))
    specs = list(map(format_for, abs(estimates).max(axis=1), np.fmax.reduce(errors, axis=1)))
    columns = [("outcome", first_only(rows["outcome"])), ("level", list(map(str, rows["level"])))]
    for y, label in enumerate(classes):
        cells = list(map(with_error, estimates[:, y], errors[:, y], specs))
        columns.append((CLASSES.title(label), cells))
    note = sentences(
        f"Entries are means or shares, estimated by the {METHOD_NAMES[result.method]} method.",
        adjustment_of(result),
    )
    caption = "Adjusted outcomes by class" if result.covariates else "Outcomes by class"
    exact, key = _labelled(result.table, notes), on_parentheses(with_intervals=False)
    return Table("outcomes", caption, columns, 2, exact, note=note, key=key)


def _outcome_tests(result: Any) -> Table:
    """The tests that classes differ. With two classes, the test of the pair would be a repeat."""
    tests = _labelled(result.tests, Notes.on(result.table))
    titles = map(CLASSES.title, result.profiles.columns)
    pairs = [f"{a} vs. {b}" for a, b in combinations(titles, 2)]
    tests["classes"] = np.resize(["all", *pairs], len(tests))
    note = "Each row tests that the classes have the same outcome."
    if len(pairs) == 1:
        tests = tests.iloc[::2]
    else:
        note += " The p-values are not adjusted for the number of tests."
    caption = "Wald tests of the differences in outcomes between classes"
    return _wald_table("outcome_tests", caption, note, tests, tests[["outcome", "classes"]])


def _regression_tables(result: Any) -> Iterator[Table]:
    """One table for the linear regressions, and one for the logits.

    Without covariates the intercepts only repeat the outcomes' table, so they are not shown.
    """
    table, notes = result.coefficients, Notes.on(result.table)
    has_odds = (table["level"] != "mean") | table["odds_ratio"].notna()
    is_logit = table["outcome"].isin(table["outcome"][has_odds])
    where = "" if result.slope_tests is None else ", at the means of the covariates"
    against = sentences(
        f"Differences are from {reference_of(table)}{where}.", _on_first_levels(table, notes)
    )
    for logits, rows in table.groupby(is_logit):
        exact = in_readable_units(rows, notes, ["odds_low", "odds_high"]).drop(columns="unit")
        exact["outcome"] = list(map(notes.title, exact["outcome"]))
        shown = exact if result.covariates else exact[exact["term"] != "intercept"]
        labels = ["outcome", "level", "term"] if logits else ["outcome", "term"]
        columns = [*_nested_labels(shown[labels]), ("class", [*map(CLASSES.title, shown["class"])])]
        columns += _estimate_columns(shown)
        if logits:
            name, caption = "outcome_odds_ratios", "Logistic regressions of the outcomes on class"
            note = f"The coefficients are log-odds of each level against the first. {against}"
            columns += _odds_columns(shown["odds_ratio"], shown["odds_low"], shown["odds_high"])
        else:
            name, caption = "outcome_coefficients", "Linear regressions of the outcomes on class"
            spans = map(span, shown["low"], shown["high"], _formats(shown))
            columns.append(("95% interval", list(spans)))
            note = against
            exact = exact.drop(columns=["level", "odds_ratio", "odds_low", "odds_high"])
        columns.append(("p-value", p_values(shown["p_value"])))
        key = _ON_ODDS if logits else ""
        yield Table(name, caption, columns, len(labels) + 1, exact, note=note, key=key)


def _wald_table(
    name: str, caption: str, note: str, tests: pd.DataFrame, labels: pd.DataFrame
) -> Table:
    """A table of Wald tests, which shows the statistic that gives the p-value."""
    df = numbers(tests["df"], ".0f")
    if "f_statistic" in tests:
        both = zip(df, numbers(tests["denominator_df"].round(1), ".10g"), strict=True)
        statistic = "F", numbers(tests["f_statistic"], ",.2f")
        df = [above and f"{above}, {below}" for above, below in both]
        note += " F is the Wald statistic, corrected for the number of cases or clusters."
    else:
        statistic = "χ²", numbers(tests["statistic"], ",.2f")
    columns = [*_nested_labels(labels), statistic, ("df", df)]
    columns.append(("p-value", p_values(tests["p_value"])))
    headings = {"statistic": "Wald χ²"}
    return Table(name, caption, columns, labels.shape[1], tests, note=note, headings=headings)


def _nested_labels(labels: pd.DataFrame) -> Iterator[tuple[str, list[str]]]:
    """A label is left out where it and all those to its left repeat the row above."""
    texts = labels.map(str)
    is_new = (texts != texts.shift()).cummax(axis=1)
    return ((str(name), cells.tolist()) for name, cells in texts.where(is_new, "").items())


def _formats(table: pd.DataFrame) -> list[str]:
    return list(map(format_for, table["coefficient"], table["stderr"]))


def _estimate_columns(table: pd.DataFrame) -> list[tuple[str, list[str]]]:
    specs, keys = _formats(table), {"coefficient": "coefficient", "SE": "stderr"}
    return [(heading, list(map(number, table[key], specs))) for heading, key in keys.items()]


def _odds_columns(odds: pd.Series, low: pd.Series, high: pd.Series) -> list[tuple[str, list[str]]]:
    """The odds ratios and intervals, with enough decimals to tell an interval's ends apart."""
    ratios, spans = [], []
    for value, a, b in zip(odds, low, high, strict=True):
        decimals = min(max(decimals_for(b - a), 3), 8) if b - a < 1 else 3
        ratios.append(_ratio(value, decimals))
        spans.append("" if math.isnan(a) else f"{_ratio(a, decimals)} to {_ratio(b, decimals)}")
    return [("odds ratio", ratios), ("95% interval", spans)]


def _ratio(value: float, decimals: int) -> str:
    """An extreme ratio shows as a bound, as journals print it. Its coefficient has the digits."""
    if value < 0.001 or value > 10_000:
        return "<0.001" if value < 1 else ">10,000"
    return number(value, ".4f" if value < 0.01 else f",.{decimals if value < 100 else 1}f")
