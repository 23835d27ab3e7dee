"""The write-up of a fit: what goes into it, in reading order."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import pandas as pd

from pylod._support.labels import counted
from pylod._support.messages import sentence
from pylod.analysis.class_tables import ClassOutcomes, ClassPredictors
from pylod.analysis.intervals import are_probabilities
from pylod.data.notes import Notes
from pylod.display.cells import Table, sentences
from pylod.display.class_plots import (
    by_outcome,
    draw_odds_ratios,
    draw_outcome,
    draw_profile_lines,
    odds_size,
    outcome_size,
    size_for,
)
from pylod.display.class_text import (
    adjustment_of,
    coefficient_table,
    outcome_tables,
    predictor_tables,
)
from pylod.display.page import Page
from pylod.report.chain_page import add_chain
from pylod.report.comparison_text import deciding_name, fit_table, other_tables
from pylod.report.document import INTERVALS, MAX_LINES, WriteUp, numbered, rows_per_figure
from pylod.report.group_page import add_groups
from pylod.report.highlights import overview_table
from pylod.report.remarks import labels_of, with_labels
from pylod.report.results import Results, are_alike
from pylod.report.summary_text import (
    classes_table,
    correlations_table,
    model_title,
    posteriors_table,
    profiles_table,
    residuals_table,
    statistics_table,
)
from pylod.report.survey_plots import (
    LARGE_RESIDUAL,
    Profiles,
    draw_profiles,
    draw_residuals,
    plot_selection,
    profile_size,
    residual_size,
    scale_of,
    split_by_item,
)

_MAX_FIGURES = 6  # of one kind
_LATER_ITEMS = "Further items are in the table only."
_ON_SCALES = "On a scale, 0 stands for its first answer and 1 for its last."
_MAX_OUTCOME_FIGURES = 12
_CLEAR_LINES = 6
_RESIDUALS_ON_PAGE, _ITEMS_IN_MAP = 10, 60


def write_up(
    result: Results,
    title: str | None = None,
    comparison: pd.DataFrame | None = None,
    predictors: ClassPredictors | None = None,
    outcomes: ClassOutcomes | None = None,
    groups: pd.DataFrame | None = None,
    by_step: pd.DataFrame | None = None,
) -> WriteUp:
    _check_tests(result, by_step)
    _check_parts(result, comparison, predictors, outcomes, groups)
    beside_groups = set(map(sentence, getattr(groups, "warnings_of_classes", ())))
    result = replace(result, notes=[note for note in result.notes if note not in beside_groups])
    result = with_labels(result, predictors, outcomes, groups)
    out = WriteUp(Page(title or analysis_title(result)), find_spec("matplotlib") is not None)
    if not out.can_draw:
        out.page.paragraph("This report has no figures: matplotlib is not installed.", "note")
    _add_overview(out, result)
    _add_fit(out, result, comparison)
    if result.chain:
        add_chain(out, result.chain, by_step)
    _add_classes(out, result)
    _add_predictors(out, result, predictors)
    if outcomes is not None:
        _add_outcomes(out, outcomes)
    if groups is not None:
        add_groups(out, groups, result)
    if len(result.residuals):
        _add_residuals(out, result)
    _add_statistics(out, result, comparison)
    out.page.heading("Data and method")
    steps = {"Predictors": predictors, "Outcomes": outcomes}
    method = [*result.method.items(), *((k, x.description) for k, x in steps.items() if x)]
    out.table(_pairs("method", "Details of the analysis", ["topic", "details"], method))
    if labels := [*labels_of(result, predictors, outcomes, groups).items()]:
        out.table(_pairs("labels", "Columns and their labels", ["column", "label"], labels))
    return out


def analysis_title(result: Results) -> str:
    """The name by which journals know this kind of analysis."""
    if result.chain:
        is_panel = result.statistics["counted"] == "sequences"
        return "Latent transition analysis" if is_panel else "Hidden Markov analysis"
    are_measurements = "variance" in result.profiles.index.get_level_values("level")
    is_profile = are_measurements and not are_probabilities(result.profiles).any()
    return "Latent profile analysis" if is_profile else "Latent class analysis"


def remarks_table(result: Results) -> Table:
    """The warnings and notes for a workbook. The page has them as paragraphs."""
    rows = [("warning", text) for text in result.warnings] + [("note", x) for x in result.notes]
    return _pairs("notes", "Warnings and notes", ["kind", "text"], rows)


def _check_parts(
    result: Results, comparison: Any, predictors: Any, outcomes: Any, groups: Any
) -> None:
    for name, part, column in (
        ("comparison", comparison, "n_starts_at_best"),
        ("groups", groups, "lrt_df"),
    ):
        if part is not None and not (isinstance(part, pd.DataFrame) and column in part):
            source = "compare_models" if name == "comparison" else "compare_groups"
            raise ValueError(f"{name} must be a table from {source}")
    for name, part, kind in (
        ("predictors", predictors, ClassPredictors),
        ("outcomes", outcomes, ClassOutcomes),
    ):
        if part is not None and not isinstance(part, kind):
            raise ValueError(f"{name} must be a result of class_{name}")
        if part is not None and not are_alike(part.profiles, result.profiles):
            raise ValueError(
                f"{name} is about other classes than the summary: make both after relabel"
            )


def _check_tests(result: Results, tests: Any) -> None:
    if tests is None:
        return
    if not (result.chain and isinstance(tests, pd.DataFrame) and "bic_by_step" in tests):
        raise ValueError("by_step must be a table from by_step_tests, for a HiddenMarkovModel")
    if tests.attrs.get("n_classes", len(result.classes)) != len(result.classes):
        raise ValueError("by_step is about a model with another number of states than the summary")


def _add_overview(out: WriteUp, result: Results) -> None:
    out.page.heading(model_title(result.statistics))
    out.table(overview_table(result))
    for warning in result.warnings:
        out.page.paragraph(warning, "warning")
    marks, shares, notes = result.marks, result.classes["share"].tolist(), Notes.on(result.profiles)
    if len(shares) > MAX_LINES:
        return
    for name, own in ("profiles", marks[marks["is_share"]]), ("means", marks[~marks["is_share"]]):
        parts = _in_parts(
            own.index.unique().tolist(), rows_per_figure(map(notes.title, own["item"]))
        )
        for number, rows in enumerate(parts[:_MAX_FIGURES], 1):
            draw = partial(
                draw_profile_lines,
                marks=own.loc[rows],
                shares=shares,
                notes=notes,
                noun=result.noun,
            )
            caption = sentences(
                f"Profile of each {result.noun.one}, with its share in parentheses.",
                _ON_SCALES if own.loc[rows, "is_scale"].any() else "",
                INTERVALS if own["low"].notna().any() else "",
                _LATER_ITEMS if number == _MAX_FIGURES < len(parts) else "",
            )
            out.figure(numbered(name, number), caption, size_for(len(rows), len(shares)), draw)


def _add_fit(out: WriteUp, result: Results, comparison: pd.DataFrame | None) -> None:
    out.page.heading("Fit" if comparison is None else "Choosing a model")
    out.table(fit_table(pd.DataFrame([result.statistics]) if comparison is None else comparison))
    if comparison is not None and len(comparison) > 1:
        caption = f"The {deciding_name(comparison)} and the AIC by number of {result.noun.many}."
        out.figure("selection", caption, (5.5, 3.3), lambda ax: plot_selection(comparison, ax=ax))


def _add_classes(out: WriteUp, result: Results) -> None:
    out.page.heading(result.noun.worded("Classes and their profiles"))
    out.table(classes_table(result))
    out.table(posteriors_table(result))
    shares, notes = result.classes["share"], Notes.on(result.profiles)
    profiles = split_by_item(result.profiles[are_probabilities(result.profiles)])
    if len(shares) <= _CLEAR_LINES:  # Those lines already show the items of two answers.
        profiles = {item: table for item, table in profiles.items() if len(table) > 2}
    groups = _figure_groups(profiles, rows_per_figure(map(notes.title, profiles)))
    for number, group in enumerate(groups[:_MAX_FIGURES], 1):
        later = _LATER_ITEMS if number == _MAX_FIGURES < len(groups) else ""
        caption = sentences(f"Probability of each answer by {result.noun.one}.", later)
        draw = partial(draw_profiles, profiles=group, shares=shares, notes=notes, noun=result.noun)
        out.figure(numbered("answers", number), caption, profile_size(group, len(shares)), draw)
    out.table(profiles_table(result, with_intervals=True))
    if result.correlations is not None:
        out.table(correlations_table(result, with_intervals=True))


def _figure_groups(profiles: Profiles, n_rows: int) -> list[Profiles]:
    """Three or more items with the same levels get figures of their own. The rest come last."""
    n_items = Counter(map(scale_of, profiles.values()))
    by_scale: dict[tuple[str, ...], list[Hashable]] = {}
    for item, table in profiles.items():
        scale = scale_of(table)
        by_scale.setdefault(scale if n_items[scale] >= 3 else (), []).append(item)
    return [
        {item: profiles[item] for item in items}
        for scale in sorted(by_scale, key=lambda scale: not scale)
        for items in _in_parts(by_scale[scale], n_rows if scale else n_rows // 3)
    ]


def _add_predictors(out: WriteUp, result: Results, predictors: ClassPredictors | None) -> None:
    is_repeated = predictors is not None and predictors.method == "one-step"
    own = None if is_repeated else result.coefficients
    if own is not None or predictors is not None:
        out.page.heading("Predictors of class membership")
    if own is not None:
        _add_odds(out, own, [coefficient_table(own)])
    if predictors is not None:
        _add_odds(out, predictors.table, predictor_tables(predictors))


def _add_odds(out: WriteUp, rows: pd.DataFrame, tables: list[Table]) -> None:
    if rows["low"].notna().any():
        caption = f"Odds ratios of class membership. {INTERVALS}"
        out.figure(tables[0].name, caption, odds_size(rows), partial(draw_odds_ratios, table=rows))
    for table in tables:
        out.table(table)


def _add_outcomes(out: WriteUp, outcomes: ClassOutcomes) -> None:
    out.page.heading("Outcomes of the classes")
    if is_adjusted := bool(outcomes.covariates):
        out.page.paragraph(
            "The classes are compared at equal values of the covariates. An adjusted mean or share "
            "is what the respondents would show on average if all were in that class and kept "
            "their own covariates."
        )
    for number, rows in enumerate(by_outcome(outcomes.table).values(), 1):
        if number <= _MAX_OUTCOME_FIGURES:
            title = Notes.on(rows).title(rows["outcome"].iloc[0])
            caption = sentences(f"{title}, by class.", adjustment_of(outcomes), INTERVALS)
            draw = partial(draw_outcome, rows=rows, is_adjusted=is_adjusted)
            out.figure(numbered("outcomes", number), caption, outcome_size(rows), draw)
    for table in outcome_tables(outcomes):
        out.table(table)


def _add_residuals(out: WriteUp, result: Results) -> None:
    residuals = result.residuals
    out.page.heading("Local independence")
    out.page.paragraph(
        "The model assumes that the answers are unrelated within a class, unless they are declared "
        f"dependent. A bivariate residual above {LARGE_RESIDUAL:g} points to an association that "
        "the classes do not explain, although up to one pair in 20 passes it by chance. Here it is "
        "passed by "
        f"{(residuals.residual > LARGE_RESIDUAL).sum():,} of {counted(len(residuals), 'pair')} of "
        "items."
    )
    worst = pd.unique(residuals[["item_1", "item_2"]].to_numpy().ravel())
    caption = "Bivariate residual of each pair of items."
    if len(worst) > _ITEMS_IN_MAP:
        caption = f"Bivariate residuals among the {_ITEMS_IN_MAP} items that have the largest."
        residuals = residuals[
            residuals[["item_1", "item_2"]].isin(worst[:_ITEMS_IN_MAP]).all(axis=1)
        ]
    # In the order of the columns, each item comes first in one pair fewer than the one before.
    n_first = Counter(residuals.item_1.tolist())
    items = sorted({*n_first, *residuals.item_2.tolist()}, key=lambda item: -n_first[item])
    draw = partial(
        draw_residuals, residuals=residuals, items=items, notes=Notes.on(result.profiles)
    )
    out.figure("residuals", caption, residual_size(len(items)), draw)
    out.table(residuals_table(result, _RESIDUALS_ON_PAGE))


def _add_statistics(out: WriteUp, result: Results, comparison: pd.DataFrame | None) -> None:
    out.page.heading("Further statistics")
    out.table(statistics_table(result.statistics))
    if comparison is not None:
        for table in other_tables(comparison):
            out.table(table)
    if result.notes:
        out.page.heading("Notes")
        out.page.bullets(result.notes)


def _pairs(name: str, caption: str, headings: list[str], rows: Sequence[tuple[str, str]]) -> Table:
    """A table of two columns of text."""
    frame = pd.DataFrame(rows, columns=headings)
    return Table(name, caption, [(key, frame[key].tolist()) for key in headings], 2, frame)


def _in_parts(entries: list[Any], most: int) -> list[list[Any]]:
    """Splits the entries into parts of about equal length, with at most `most` in each."""
    n_parts = -(-len(entries) // most)
    return [
        entries[i * len(entries) // n_parts : (i + 1) * len(entries) // n_parts]
        for i in range(n_parts)
    ]
