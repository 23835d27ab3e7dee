"""The HTML report of a survey analysis."""

from collections import Counter
from collections.abc import Hashable
from importlib.util import find_spec

import pandas as pd

from pylod.data.notes import Notes
from pylod.report.class_text import predictor_cells, predictors_caption
from pylod.report.comparison_text import comparison_tables
from pylod.report.figures import new_figure, to_png
from pylod.report.findings import Findings, is_probability
from pylod.report.page import Page
from pylod.report.summary_text import (
    RESIDUAL_FORMATS,
    model_title,
    profile_caption,
    profile_cells,
    statistics_rows,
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

_ITEMS_PER_FIGURE = 30
_MAX_FIGURES = 12
_RESIDUALS_ON_PAGE = 10


def summary_page(result: Findings, comparison: pd.DataFrame | None, title: str | None) -> str:
    page = Page(title or "Latent class analysis")
    can_draw = find_spec("matplotlib") is not None
    if not can_draw:
        page.paragraph("This report has no figures, because matplotlib is not installed.", "note")
    if comparison is not None:
        _add_comparison(page, comparison, can_draw)
    _add_fit(page, result)
    _add_profiles(page, result, can_draw)
    if result.coefficients is not None:
        page.heading(predictors_caption("one-step", 0))
        cells = predictor_cells(result.coefficients)
        page.table(cells, numbers=list(cells.columns[2:]))
    _add_classification(page, result)
    if len(result.residuals):
        _add_residuals(page, result, can_draw)
    return page.html()


def _add_comparison(page: Page, comparison: pd.DataFrame, can_draw: bool) -> None:
    if not isinstance(comparison, pd.DataFrame) or "n_starts_at_best" not in comparison:
        raise ValueError("comparison must be a table from compare_models")
    page.heading("Choosing a model")
    if can_draw and len(comparison) > 1:
        figure, (ax,) = new_figure(6, 3.6)
        plot_selection(comparison, ax=ax)
        page.figure(to_png(figure), "BIC and AIC by the number of classes.")
    for caption, table in comparison_tables(comparison):
        numbers = [name for name in table.columns[2:] if name != "warnings"]
        page.table(table, caption=caption, numbers=numbers)


def _add_fit(page: Page, result: Findings) -> None:
    page.heading(model_title(result.statistics))
    for warning in result.warnings:
        page.paragraph(warning, "warning")
    rows = pd.DataFrame(statistics_rows(result.statistics), columns=["statistic", "value"])
    page.table(rows, numbers=["value"])
    for note in result.notes:
        page.paragraph(note, "note")


def _add_profiles(page: Page, result: Findings, can_draw: bool) -> None:
    page.heading("Classes and their profiles")
    names = {"stderr": "standard error", "mean_posterior": "mean posterior"}
    page.table(
        result.classes.dropna(axis=1, how="all").reset_index().rename(columns=names),
        caption="Each class's share, the share of cases for which it is the most probable "
        "class, and their mean probability of belonging to it.",
    )
    shares = result.classes.share.to_numpy()
    groups = (
        _figure_groups(split_by_item(result.profiles[is_probability(result)])) if can_draw else []
    )
    for group in groups[:_MAX_FIGURES]:
        figure, (ax,) = new_figure(*profile_size(group, len(shares)))
        draw_profiles(ax, group, shares, Notes.on(result.profiles))
        page.figure(to_png(figure), "The probability of each answer in each class, from 0 to 1.")
    if len(groups) > _MAX_FIGURES:
        page.paragraph("The remaining items are in the table only.", "note")
    cells = profile_cells(result)
    page.table(cells, caption=f"{profile_caption(result)}.", numbers=list(cells.columns[2:]))


def _figure_groups(profiles: Profiles) -> list[Profiles]:
    """Three or more items with the same levels get figures of their own. The rest come last."""
    n_items = Counter(map(scale_of, profiles.values()))
    by_scale: dict[tuple[str, ...], list[Hashable]] = {}
    for item, table in profiles.items():
        scale = scale_of(table)
        by_scale.setdefault(scale if n_items[scale] >= 3 else (), []).append(item)
    groups = []
    for scale in sorted(by_scale, key=lambda scale: not scale):
        items, step = by_scale[scale], _ITEMS_PER_FIGURE if scale else _ITEMS_PER_FIGURE // 3
        for first in range(0, len(items), step):
            groups.append({item: profiles[item] for item in items[first : first + step]})
    return groups


def _add_classification(page: Page, result: Findings) -> None:
    page.heading("Classification")
    page.table(
        result.classification.add_prefix("assigned to ").reset_index(),
        caption="Expected cases. Those off the diagonal are misclassified.",
        formats=",.1f",
    )


def _add_residuals(page: Page, result: Findings, can_draw: bool) -> None:
    residuals = result.residuals
    page.heading("Local independence")
    page.paragraph(
        "The model assumes that the answers are unrelated within a class. A bivariate residual "
        f"above {LARGE_RESIDUAL:g} points to an association that the classes do not explain. "
        f"Pairs of items above it: {(residuals.residual > LARGE_RESIDUAL).sum():,} of "
        f"{len(residuals):,}."
    )
    if can_draw:
        # In the order of the columns, each item comes first in one pair fewer than the one before.
        n_first = Counter(residuals.item_1)
        items = sorted({*n_first, *residuals.item_2}, key=lambda item: -n_first[item])
        figure, (ax,) = new_figure(*residual_size(len(items)))
        draw_residuals(ax, residuals, items, Notes.on(result.profiles))
        page.figure(to_png(figure), "The bivariate residual of each pair of items.")
    names = {"item_1": "item", "item_2": "other item", "n": "cases", "chi2": "χ²"}
    page.table(
        residuals.head(_RESIDUALS_ON_PAGE)
        .astype({"item_1": str, "item_2": str})
        .rename(columns=names),
        caption="The largest residuals.",
        formats={names.get(key, key): spec for key, spec in RESIDUAL_FORMATS.items()},
    )
