"""The section of a write-up that compares groups."""

from functools import partial

import pandas as pd

from pylod._support.messages import sentence
from pylod._support.nouns import CLASSES
from pylod.analysis.group_estimates import GroupComparison
from pylod.data.notes import Notes
from pylod.display.class_plots import draw_group_shares, draw_profile_lines, size_for
from pylod.report.document import INTERVALS, MAX_LINES, ROWS_PER_FIGURE, WriteUp, numbered
from pylod.report.group_text import (
    OTHER_CLASS,
    flagged,
    group_profiles_table,
    group_shares_table,
    group_titles,
    groups_table,
)
from pylod.report.results import Results, are_alike

_MOST_CLASS_FIGURES, _MOST_CELLS_ON_PAGE = 9, 300


def add_groups(out: WriteUp, groups: pd.DataFrame, result: Results) -> None:
    """Adds the section. A plain frame made from a `GroupComparison` gives only the tests."""
    out.page.heading("Groups")
    out.table(groups_table(groups))
    if not isinstance(groups, GroupComparison):
        return
    # The summary's profiles have no rows of covariances.
    pooled = groups.pooled_profiles[groups.pooled_profiles.index.isin(result.profiles.index)]
    if not are_alike(pooled, result.profiles):
        text = (
            "The classes in this section are not quite those above. Either the cases without a "
            "group were left out here, or the groups were compared under another model."
        )
        out.page.paragraph(text, "warning")
    for warning in groups.warnings_of_classes:
        out.page.paragraph(sentence(warning), "warning")
    invariant = groups.shares[groups.shares["hypothesis"] == "invariant"]
    n_groups, n_classes = invariant["group"].nunique(), groups.pooled_profiles.shape[1]
    if 1 < n_classes <= MAX_LINES:
        caption = f"Class shares by group, in the invariant model. {INTERVALS}"
        titles = [flagged(CLASSES.title(y), same) for y, same in _sameness(invariant, "class")]
        titled = invariant.assign(group=group_titles(groups, invariant["group"]))
        draw = partial(draw_group_shares, shares=titled, classes=titles)
        out.figure("group_shares", caption, size_for(n_groups, n_classes), draw)
    out.table(group_shares_table(groups))
    if n_groups <= MAX_LINES:
        for number, label in enumerate(groups.pooled_profiles.columns[:_MOST_CLASS_FIGURES], 1):
            _add_class_figure(out, groups, number, label)
    profiles = group_profiles_table(groups)
    if groups.pooled_profiles.size * n_groups <= _MOST_CELLS_ON_PAGE:
        out.table(profiles)
    else:
        out.tables.append(profiles)
        out.page.paragraph("The table of each group's profiles is in the exported tables.", "note")


def _add_class_figure(out: WriteUp, groups: GroupComparison, number: int, label: object) -> None:
    """Adds a figure of one class, with a line for each group's own fit."""
    shares = groups.shares[groups.shares["hypothesis"] == "free"]
    shares, marks = shares[shares["class"] == label], groups.marks[groups.marks["class"] == label]
    title = CLASSES.title(label)
    caption = f"Profile of “{title}” by group. Percentages are its share of each group."
    standardised = (marks["estimate"] / marks["spread"]).groupby(level=0)
    if standardised.ngroups > ROWS_PER_FIGURE:
        widest = (standardised.max() - standardised.min()).nlargest(ROWS_PER_FIGURE)
        marks = marks[marks.index.isin(widest.index)]
        caption += f" These are the {ROWS_PER_FIGURE} rows in which the groups differ most."
    if not shares["is_same_class"].all():
        caption += f" {OTHER_CLASS} marks a group that has another class in its place."
    labels, are_same = zip(*_sameness(shares, "group"), strict=True)
    titles = list(map(flagged, group_titles(groups, labels), are_same))
    n_rows = len(marks) // len(titles)
    draw = partial(
        draw_profile_lines,
        marks=marks.sort_index(kind="stable").assign(**{"class": titles * n_rows}),
        shares=shares["estimate"].tolist(),
        notes=Notes.on(groups.pooled_profiles),
        title=title,
    )
    size = size_for(n_rows + 1, len(titles))
    out.figure(numbered("group_profiles", number), f"{caption} {INTERVALS}", size, draw)


def _sameness(shares: pd.DataFrame, key: str) -> list[tuple[object, bool]]:
    return list(shares.groupby(key, sort=False)["is_same_class"].all().items())
