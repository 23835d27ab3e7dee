"""Estimates with their intervals, class by class: profiles, odds ratios and outcomes."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pylod._support.labels import width_of
from pylod._support.nouns import CLASSES, Noun
from pylod.data.notes import Notes
from pylod.display.class_text import in_readable_units, reference_of, without_complements
from pylod.display.figures import INKS, LINE_STYLES, MARKERS, plain_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LABEL_WIDTH, _LEGEND_WIDTH, _AXIS_WIDTH = 48, 30, 64  # letters in a line
_FURTHEST_BAR = 30  # as a ratio to the most extreme odds ratio


def size_for(n_rows: int, n_classes: int) -> tuple[float, float]:
    """The size in inches of a figure with so many rows, and a legend of the classes."""
    return 6.5, 1 + 0.2 * math.ceil(n_classes / 3) + n_rows * min(0.2 + 0.035 * n_classes, 0.5)


def row_names(titles: Sequence[str], levels: Sequence[Any]) -> list[str]:
    """Names rows by their item and level. A long title stands on its item's first row only."""
    plain = [f"{title}: {level}" for title, level in zip(titles, levels, strict=True)]
    if max(map(width_of, plain)) <= LABEL_WIDTH and not any(x.endswith("?") for x in titles):
        return list(map(plain_text, plain))
    names = []
    for title, above, level in zip(titles, [None, *titles], levels, strict=False):
        parts = [f"({level})"] if title == above else [title, f"({level})"]
        joint = " " if width_of(" ".join(parts)) <= LABEL_WIDTH else "\n"
        names.append(joint.join(plain_text(part, LABEL_WIDTH) for part in parts))
    return names


def draw_profile_lines(
    ax: "Axes",
    marks: pd.DataFrame,
    shares: Sequence[float],
    notes: Notes,
    noun: Noun = CLASSES,
    title: str = "",
) -> "Axes":
    """Draws a line for each class. If any item is real, all the marks are standardised."""
    rows, ends = marks[~marks.index.duplicated()], marks[["estimate", "low", "high"]].to_numpy()
    if are_shares := bool(marks["is_share"].all()):
        ax.set_xlim(-0.02, 1.02)
    else:
        spreads = marks["spread"].where(marks["spread"] > 0).to_numpy()[:, None]
        ends = (ends - marks[["centre"]].to_numpy()) / spreads
        ax.axvline(0, color="0.6", linewidth=0.8)
    titles, whats = list(map(notes.title, rows["item"])), rows["what"].tolist()
    names, meaning = row_names(titles, whats), "Probability"
    if rows["is_scale"].any():
        meaning += ", or mean position on the scale"
    if len(set(whats)) == 1 and (rows["is_scale"].all() or not are_shares):
        names = _wrapped(titles)
        meaning = f"Mean position, from 0 to 1, on the scale {whats[0]}"
    elif len(set(whats)) == 1 and not rows["is_scale"].any():
        names, meaning = _wrapped(titles), f"Probability of “{whats[0]}”"
    classes = map(noun.title, marks["class"][: len(shares)])
    legend = [f"{name} ({share:.0%})" for name, share in zip(classes, shares, strict=True)]
    _draw_rows(ax, names, legend, ends.reshape(len(rows), -1, 3), with_lines=True)
    _name_axis(ax, meaning if are_shares else "Standard deviations from the sample's mean")
    if title and (key := ax.get_legend()):
        key.set_title(plain_text(title, LABEL_WIDTH))
        key.get_title().set_fontweight("bold")
    return ax


def draw_group_shares(ax: "Axes", shares: pd.DataFrame, classes: Sequence[str]) -> "Axes":
    """A row for each group, given one hypothesis's rows of `GroupComparison.shares`."""
    ends = shares[["estimate", "low", "high"]].to_numpy().reshape(-1, len(classes), 3)
    _draw_rows(ax, _wrapped(shares["group"][:: len(classes)]), classes, ends)
    ax.set_xlim(-0.02, 1.02)
    _name_axis(ax, "Share of the group")
    return ax


def odds_size(table: pd.DataFrame) -> tuple[float, float]:
    """The size in inches of the figure that `draw_odds_ratios` fills."""
    n_classes = table["class"].nunique()
    return size_for(len(table) // n_classes - 1, n_classes)


def draw_odds_ratios(ax: "Axes", table: pd.DataFrame, noun: Noun = CLASSES) -> "Axes":
    """A forest plot of a table of `class_predictors`."""
    table = in_readable_units(table, Notes.on(table))
    classes = table["class"].unique().tolist()
    ends = table[["odds_ratio", "low", "high"]].to_numpy().reshape(len(classes), -1, 3)
    ends = ends[:, 1:].swapaxes(0, 1)  # less the intercept
    terms = _wrapped(table["term"][1 : 1 + len(ends)])
    legend = list(map(noun.title, classes))
    skipped = table.attrs.get("reference_number", 0)
    return _draw_odds(ax, terms, legend, ends, reference_of(table, noun), skipped)


def draw_odds_by_row(ax: "Axes", rows: pd.DataFrame) -> "Axes":
    """One term's odds ratios, with a row for each `class`."""
    shown = in_readable_units(rows, Notes.on(rows))
    ends = shown[["odds_ratio", "low", "high"]].to_numpy()[:, None]
    ax.set_title(
        plain_text(shown["term"].iloc[0], _AXIS_WIDTH), fontsize="small", fontweight="bold"
    )
    return _draw_odds(ax, _wrapped(shown["class"]), None, ends, reference_of(rows))


def _draw_odds(
    ax: "Axes",
    names: list[str],
    legend: list[str] | None,
    ends: Any,
    reference: str,
    skipped: int | None = None,
) -> "Axes":
    from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

    is_drawable = ((ends > 0) & (ends < np.inf)).all(axis=2, keepdims=True)
    # An interval that says next to nothing runs off the axis, or it would squeeze all the others.
    estimates = ends[..., :1][is_drawable]
    reach = estimates.min(initial=1) / _FURTHEST_BAR, estimates.max(initial=1) * _FURTHEST_BAR
    ax.axvline(1, color="0.6", linewidth=0.8)
    ax.set_xscale("log")
    _draw_rows(ax, names, legend, np.where(is_drawable, ends, np.nan), skipped=skipped)
    bounds = ax.dataLim.intervalx
    if bounds[0] < reach[0] or bounds[1] > reach[1]:
        ax.set_xlim(np.clip(bounds * (0.8, 1.25), *reach))
    n_decades = np.ptp(np.log10(ax.get_xlim()))
    locator = LogLocator(subs=(1,) if n_decades > 3 else (1, 2, 5))
    ax.xaxis.set(major_locator=locator if n_decades > 1 else MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    _name_axis(ax, f"Odds ratio against {reference}")
    return ax


def by_outcome(table: pd.DataFrame) -> dict[Hashable, pd.DataFrame]:
    """The rows that a reader needs of each outcome in the table of `class_outcomes`."""
    shown = without_complements(table)
    return dict(iter(shown.groupby("outcome", sort=False, dropna=False)))


def outcome_size(rows: pd.DataFrame) -> tuple[float, float]:
    """The size in inches of the figure that `draw_outcome` fills."""
    n_classes = rows["class"].nunique()
    n_levels = len(rows) // n_classes
    return size_for(n_levels, n_classes) if n_levels > 1 else (5.5, 0.8 + 0.3 * n_classes)


def draw_outcome(ax: "Axes", rows: pd.DataFrame, is_adjusted: bool) -> "Axes":
    """Draws one outcome, given its rows of the table of `class_outcomes`."""
    classes = list(map(CLASSES.title, rows["class"].unique().tolist()))
    ends = rows[["estimate", "low", "high"]].to_numpy().reshape(-1, len(classes), 3)
    level, what = rows["level"].iloc[0], "share of the class"
    if len(ends) > 1:
        _draw_rows(ax, _wrapped(rows["level"][:: len(classes)]), classes, ends)
    else:
        on_own_rows = np.where(np.eye(len(classes), dtype=bool)[:, :, None], ends, np.nan)
        _draw_rows(ax, _wrapped(classes), None, on_own_rows)
        what = "mean" if level == "mean" else f"share of “{level}”"
    title = Notes.on(rows).title(rows["outcome"].iloc[0])
    _name_axis(ax, f"{title}: adjusted {what}" if is_adjusted else f"{title}: {what}")
    return ax


def _wrapped(labels: Iterable[Any]) -> list[str]:
    return [plain_text(label, LABEL_WIDTH) for label in labels]


def _name_axis(ax: "Axes", text: str) -> None:
    ax.set_xlabel(plain_text(text, _AXIS_WIDTH), fontsize="small")


def _draw_rows(
    ax: "Axes",
    names: list[str],
    legend: Sequence[str] | None,
    ends: Any,
    *,
    with_lines: bool = False,
    skipped: int | None = None,
) -> None:
    """Draws `ends`, which hold an estimate and its interval for each row and class.

    `names` are ready for drawing. A class has one style in every plot, so a `skipped` one leaves
    its own unused.
    """
    n_classes, lines = ends.shape[1], []
    styles = [y for y in range(n_classes + 1) if y != skipped]
    shifts = (
        (np.arange(n_classes) - (n_classes - 1) / 2) * min(0.14, 0.7 / n_classes) * bool(legend)
    )
    for y, shift, (estimate, low, high) in zip(
        styles, shifts, ends.transpose(1, 2, 0), strict=False
    ):
        rows, colour = np.arange(len(names)) + shift, INKS[y % len(INKS)]
        ax.hlines(rows, low, high, colour, linewidth=1, alpha=0.55 if with_lines else 1)
        style = LINE_STYLES[y // len(INKS) % len(LINE_STYLES)] if with_lines else "none"
        marker = MARKERS[(y + y // len(INKS)) % len(MARKERS)]
        lines += ax.plot(
            estimate,
            rows,
            color=colour,
            linestyle=style,
            marker=marker,
            markersize=4.5,
            linewidth=1.3 if n_classes <= 6 else 0.6,
        )
    ax.set_yticks(range(len(names)), names, fontsize="small")
    ax.set_ylim(len(names) - 0.5, -0.5)
    if any("\n" in name for name in names):  # Stripes tie a tall label to its row.
        for row in range(0, len(names), 2):
            ax.axhspan(row - 0.5, row + 0.5, color="0.96", linewidth=0, zorder=0)
    ax.grid(False)
    ax.grid(axis="x", color="0.88")
    ax.tick_params(axis="y", length=0)
    ax.tick_params(axis="x", labelsize="small")
    if legend:
        longest = max(map(width_of, legend))
        most = 2 if longest > 13 else 3 if longest > 8 else 4
        n_columns = math.ceil(len(legend) / math.ceil(len(legend) / most))  # as even as can be
        texts = [plain_text(text, _LEGEND_WIDTH) for text in legend]
        place: Any = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": n_columns}
        ax.legend(lines, texts, frameon=False, fontsize="small", columnspacing=1, **place)
