"""The results of `compare_groups` in formatted cells."""

import re
from collections.abc import Iterable
from itertools import compress, cycle
from typing import Any

import numpy as np
import pandas as pd

from pylod._support.nouns import CLASSES
from pylod.analysis.group_estimates import GroupComparison
from pylod.analysis.intervals import are_probabilities
from pylod.data.notes import Notes
from pylod.display.cells import (
    Table,
    first_only,
    format_for,
    numbers,
    on_parentheses,
    p_values,
    sentences,
    with_error,
)
from pylod.report.summary_text import telling_rows

OTHER_CLASS = "†"
_ON_OTHER_CLASSES = f"{OTHER_CLASS} marks a class that differs in kind from the pooled model's."
_SAYS_LITTLE = re.compile(r"(?i)[-\d.]+|yes|no|true|false")
_HEADINGS = {
    "hypothesis": "model",
    "n_parameters": "parameters",
    "total_log_likelihood": "log-likelihood",
    "bic": "BIC",
    "lrt_statistic": "χ²",
    "lrt_df": "df",
    "corrected_statistic": "corrected χ²",
    "corrected_df": "corrected df",
    "lrt_p_value": "p-value",
    "is_same_class": "same class as pooled",
    "warnings": "warnings",
}


def groups_table(groups: pd.DataFrame) -> Table:
    """The table of the three tests, which shows the statistic that gives the p-value."""
    note = (
        "The pooled model ignores the groups, the invariant model gives each group its own class "
        "shares, and the free model gives each its own profiles too. Each is tested against the "
        "one above it by the likelihood ratio, and a small p-value means that the groups differ."
    )
    test = {"χ²": numbers(groups["lrt_statistic"], ",.2f"), "df": numbers(groups["lrt_df"], ".0f")}
    if "corrected_statistic" in groups:
        test = {
            "corrected χ²": numbers(groups["corrected_statistic"], ",.2f"),
            "df": numbers(groups["corrected_df"], ".1f"),
        }
        cause = "the survey design" if "design_effect" in groups else "the shape of the items"
        note += f" χ² and df have Satterthwaite's correction for {cause}."
    columns = {
        "model": list(map(str, groups.index)),
        "parameters": numbers(groups["n_parameters"], ",.0f"),
        "log-likelihood": numbers(groups["total_log_likelihood"], ",.3f"),
        "BIC": numbers(groups["bic"], ",.2f"),
        **test,
        "p-value": p_values(groups["lrt_p_value"]),
    }
    if has_warnings := any(groups["warnings"]):
        columns["warnings"] = groups["warnings"].tolist()
    if "group" in groups.attrs:
        note = f"The groups are given by: {Notes.on(groups).title(groups.attrs['group'])}. {note}"
    caption = "Tests of differences between groups"
    exact = groups.reset_index(names="hypothesis").filter(list(_HEADINGS))
    return Table("groups", caption, [*columns.items()], 1, exact, has_warnings, note, _HEADINGS)


def group_shares_table(groups: GroupComparison) -> Table:
    shares = groups.shares
    rows = shares.iloc[:: groups.pooled_profiles.shape[1]]
    titles = group_titles(groups, rows["group"])
    columns = [("model", first_only(rows["hypothesis"])), ("group", titles)]
    for label, own in shares.groupby("class", sort=False):
        cells = [
            flagged(with_error(share, error, ".3f"), is_same)
            for share, error, is_same in own[["estimate", "stderr", "is_same_class"]].to_numpy()
        ]
        columns.append((CLASSES.title(label), cells))
    note = (
        "The invariant model gives all groups the same profiles, and the free model gives each its "
        "own."
    )
    caption, key = "Class shares by group", _key(shares)
    return Table("group_shares", caption, columns, 2, shares, False, note, _HEADINGS, key)


def group_profiles_table(groups: GroupComparison) -> Table:
    """Each group's own profiles. A spreadsheet gets those of the invariant fit too."""
    pooled, notes = groups.pooled_profiles, Notes.on(groups.pooled_profiles)
    free, shares = (own[own["hypothesis"] == "free"] for own in (groups.profiles, groups.shares))
    labels, (n_rows, n_classes) = shares["group"].unique(), pooled.shape
    # These have a row for each class and level, and a column for each group.
    values, errors = (
        free[key].to_numpy().reshape(-1, n_rows, n_classes).T.reshape(n_classes * n_rows, -1)
        for key in ("estimate", "stderr")
    )
    is_same = shares["is_same_class"].to_numpy().reshape(-1, n_classes).T.repeat(n_rows, axis=0)
    sizes = zip(abs(values).max(axis=1), pd.DataFrame(errors).min(axis=1), strict=True)
    specs = [
        ".3f" if is_share else format_for(*size)
        for is_share, size in zip([*are_probabilities(pooled)] * n_classes, sizes, strict=True)
    ]
    is_shown = telling_rows(pooled)
    rows = pooled.index[is_shown]
    columns = [
        ("class", first_only(map(CLASSES.title, pooled.columns.repeat(len(rows))))),
        ("item", first_only(notes.title(item) for item, _ in rows) * n_classes),
        ("level", [str(level) for _, level in rows] * n_classes),
    ]
    for g, title in enumerate(group_titles(groups, labels)):
        cells = map(flagged, map(with_error, values[:, g], errors[:, g], specs), is_same[:, g])
        columns.append((title, list(compress(cells, cycle(is_shown)))))
    key = sentences(
        "Each group is fitted by itself.",
        _key(shares),
        "An estimate on the boundary has no standard error." if np.isnan(errors).any() else "",
    )
    exact = groups.profiles.assign(item=list(map(notes.title, groups.profiles["item"])))
    caption = "Class profiles by group"
    return Table("group_profiles", caption, columns, 3, exact, headings=_HEADINGS, key=key)


def _key(shares: pd.DataFrame) -> str:
    on_others = "" if shares["is_same_class"].all() else _ON_OTHER_CLASSES
    return sentences(on_parentheses(with_intervals=False), on_others)


def flagged(text: str, is_same_class: bool) -> str:
    return text if is_same_class else f"{OTHER_CLASS} {text}"


def group_titles(groups: GroupComparison, labels: Iterable[Any]) -> list[str]:
    """The groups' labels. One that is a mere number or a yes is shown with its column's name."""
    column = groups.attrs.get("group")
    return [
        f"{column} = {x}" if column is not None and _SAYS_LITTLE.fullmatch(str(x)) else str(x)
        for x in labels
    ]
