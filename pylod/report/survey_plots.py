"""Plots for choosing and reading a label model. Each takes and returns matplotlib axes."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import partial
from itertools import cycle, pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pylod._support.labels import width_of
from pylod._support.nouns import Noun
from pylod._support.types import Floats
from pylod.analysis.statistics import deciding_criterion
from pylod.analysis.tables import bivariate_residuals, class_index, item_columns, profile_table
from pylod.data.notes import Notes, has_order
from pylod.display.class_plots import LABEL_WIDTH, row_names
from pylod.display.figures import COLOURS, LINE_STYLES, MARKERS, plain_text, plotted, pyplot_axes
from pylod.labels.base import LabelModel, fit_of
from pylod.report.results import noun_of
from pylod.report.summary_text import CRITERIA

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Profiles: TypeAlias = dict[Hashable, pd.DataFrame]  # by item: a row per level, a column per class

LARGE_RESIDUAL = 4.0
_COLUMN_WIDTH = 0.92  # of a class, which leaves a gap before the next
_GREY = 0.4, 0.43, 0.46, 1.0
_MAX_TICKS = 100
_MAX_LEGEND_LEVELS = 12
_LONGEST_UPRIGHT = 16  # letters in a name that stands below a column


def plot_profiles(
    model: LabelModel, *, items: Sequence[Hashable] | None = None, ax: "Axes | None" = None
) -> "Axes":
    """The profiles: a column per class, and a bar for the probability of each answer.

    Items on the most widely shared scale get a row each, in which the bars are stacked. Every
    other answer has its own row. `Summary.plot` draws a line for each class instead.

    Parameters
    ----------
    model : fitted SL, IL, CI or ICI model
    items : list, optional
        The items to show, in this order. By default, all that are categorical.
    ax : matplotlib axes, optional
        By default, those of a new pyplot figure.
    """
    fit, table = fit_of(model), profile_table(model)
    profiles, notes = split_by_item(table), Notes.on(table)
    chosen = (
        [i for i in profiles if i not in fit.schema.real_titles] if items is None else list(items)
    )
    if not chosen or any(item in fit.schema.real_titles for item in chosen):
        fit.structure.require_discrete("a plot of answers")
    if not chosen or any(item not in profiles for item in chosen):
        raise ValueError(f"items must be a list of the model's columns, got {items!r}")
    profiles = {item: profiles[item] for item in chosen}
    shares = pd.Series(fit.mixture.prior, class_index(fit))
    draw = partial(
        draw_profiles, profiles=profiles, shares=shares, notes=notes, noun=fit.recipe.noun
    )
    return plotted(draw, profile_size(profiles, len(shares)), ax)


def plot_selection(
    comparison: pd.DataFrame,
    criteria: str | Sequence[str] | None = None,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """Columns of a table from `compare_models` against the number of classes.

    There is a line for each of the `criteria` and each kind of model. By default they are the
    criterion that chooses a model, which is `bic` or under a design `design_bic`, and `aic`.
    `ax` is as for `plot_profiles`.
    """
    if criteria is None:
        criteria = deciding_criterion(comparison), "aic"
    names = [criteria] if isinstance(criteria, str) else list(criteria)
    numeric = comparison.select_dtypes("number").columns
    if "n_classes" not in numeric or not names or not all(name in numeric for name in names):
        raise ValueError(
            f"criteria must be numeric columns of a table from compare_models, got {criteria!r}"
        )
    ax = ax or pyplot_axes(6, 4)
    named = comparison.assign(model=_kinds_of_model(comparison))
    kinds = named.sort_values("n_classes", kind="stable").groupby("model", sort=False)
    for name, colour, style in zip(names, cycle(COLOURS), cycle(LINE_STYLES), strict=False):
        for (kind, rows), marker in zip(kinds, cycle(MARKERS), strict=False):
            label = CRITERIA.get(name, name) + (f", {kind!s}" if len(kinds) > 1 else "")
            ax.plot(rows.n_classes, rows[name], style, color=colour, marker=marker, label=label)
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    is_criterion = all(name in CRITERIA for name in names)
    ax.set_xlabel(f"Number of {noun_of(comparison).many}", fontsize="small")
    ax.set_ylabel("Criterion (lower is better)" if is_criterion else "", fontsize="small")
    ax.tick_params(labelsize="small")
    ax.legend(frameon=False, fontsize="small", handlelength=3)
    return ax


def _kinds_of_model(comparison: pd.DataFrame) -> list[str]:
    """Each row's kind of model. A hidden Markov model is named for its parts that are by step."""
    if not (rows := comparison.filter(["transitions", "measurement"])).shape[1]:
        return comparison["model"].tolist()
    parts = (" and ".join(rows.columns[own]) for own in (rows == "by step").to_numpy())
    return [f"{part} by step" if part else "constant" for part in parts]


def plot_residuals(
    model: LabelModel, X: Any, sample_weight: ArrayLike | None = None, *, ax: "Axes | None" = None
) -> "Axes":
    """A map of `bivariate_residuals`, red where they pass 4. `ax` is as for `plot_profiles`."""
    residuals = bivariate_residuals(model, X, sample_weight)
    if residuals.empty:
        raise ValueError("bivariate residuals need at least two items")
    schema = fit_of(model).schema
    items = item_columns(schema)
    draw = partial(draw_residuals, residuals=residuals, items=items, notes=schema.notes)
    return plotted(draw, residual_size(len(items)), ax)


def split_by_item(profiles: pd.DataFrame) -> Profiles:
    """Each item's part of a profile table, indexed by level."""
    items = profiles.index.get_level_values("item")
    firsts = np.flatnonzero(~items.duplicated())
    rows = profiles.droplevel("item")
    return {items[a]: rows.iloc[a:b] for a, b in pairwise([*firsts, len(rows)])}


def scale_of(table: pd.DataFrame) -> tuple[str, ...]:
    return tuple(map(str, table.index))


def stacked_scale(profiles: Profiles) -> tuple[str, ...]:
    """The levels that one legend serves: those of all the items, or else the most widely shared."""
    n_items = Counter(map(scale_of, profiles.values()))
    shared = [
        s for s, n in n_items.items() if n >= min(len(profiles), 2) and len(s) <= _MAX_LEGEND_LEVELS
    ]
    return max(shared, key=lambda scale: n_items[scale] * (len(scale) - 1), default=())


def profile_size(profiles: Profiles, n_classes: int) -> tuple[float, float]:
    stacked = stacked_scale(profiles)
    n_rows = sum(1 if scale_of(table) == stacked else len(table) for table in profiles.values())
    return min(3.4 + 0.95 * max(n_classes, 2), 11), 1.5 + 0.24 * min(n_rows, _MAX_TICKS)


def residual_size(n_items: int) -> tuple[float, float]:
    side = min(1.8 + 0.18 * n_items, 9)
    return side + 1.8, side


def draw_profiles(
    ax: "Axes", profiles: Profiles, shares: pd.Series, notes: Notes, noun: Noun
) -> "Axes":
    from matplotlib.collections import PolyCollection

    stacked = stacked_scale(profiles)
    are_scales = {
        i: str(i) in notes.ordered or has_order(list(t.index)) for i, t in profiles.items()
    }
    is_ramp = all(are_scales[item] for item, t in profiles.items() if scale_of(t) == stacked)
    legend_colours = _level_colours(len(stacked), is_ramp, True)
    boxes, colours = [], []
    names: list[str] = []
    for item, table in profiles.items():
        is_stacked, widths = scale_of(table) == stacked, _COLUMN_WIDTH * table.to_numpy()
        rights = np.arange(len(shares)) + (widths.cumsum(axis=0) if is_stacked else widths)
        rows = len(names) + np.arange(len(table)) * (not is_stacked)
        for (level, y), right in np.ndenumerate(rights):
            left, top, bottom = right - widths[level, y], rows[level] - 0.4, rows[level] + 0.4
            boxes.append([(left, top), (right, top), (right, bottom), (left, bottom)])
        if is_stacked:
            palette = legend_colours
            names.append(plain_text(notes.title(item), LABEL_WIDTH))
        else:  # in no colour that the legend has
            own = _level_colours(len(table), are_scales[item], False)
            palette = np.broadcast_to(_GREY, own.shape) if stacked else own
            ax.axhline(len(names) - 0.5, color="0.8", linewidth=0.8)
            names += row_names([notes.title(item)] * len(table), table.index.tolist())
        colours.append(palette.repeat(len(shares), axis=0))
    ax.add_collection(PolyCollection(boxes, facecolors=np.vstack(colours), linewidths=0))
    _head_columns(ax, shares, noun)
    _name_rows(ax.set_yticks, names, fontsize="small")
    ax.set_ylim(len(names) - 0.5, -0.5)
    _strip(ax)
    if stacked:
        _add_legend(ax, stacked, legend_colours)
    return ax


def draw_residuals(
    ax: "Axes", residuals: pd.DataFrame, items: list[Hashable], notes: Notes
) -> "Axes":
    from matplotlib.colors import BoundaryNorm, ListedColormap

    positions = pd.Index([*items, *residuals.item_1, *residuals.item_2], tupleize_cols=False)
    first, second = positions.factorize(use_na_sentinel=False)[0][len(items) :].reshape(2, -1)
    grid = np.full((len(items) - 1, len(items) - 1), np.nan)
    grid[second - 1, first] = np.minimum(residuals.residual, 1e6)
    edges = [0, 2, LARGE_RESIDUAL, 10, 30]
    colours = ListedColormap(["#eceff2", "#cfd5db", "#fdbb84", "#e34a33", "#7f0000"])
    norm = BoundaryNorm(edges, colours.N, extend="max")
    image = ax.imshow(grid, colours, norm, interpolation="nearest")
    bar = ax.figure.colorbar(image, ax=ax, shrink=0.6)
    bar.set_label("Bivariate residual", fontsize="small")
    bar.ax.tick_params(labelsize="small")
    size = "small" if len(items) <= 30 else "x-small"
    titles = list(map(notes.title, items))
    if max(map(width_of, titles)) <= _LONGEST_UPRIGHT:
        names = list(map(plain_text, titles))
        _name_rows(ax.set_xticks, names[:-1], rotation=90, fontsize=size)
        _name_rows(ax.set_yticks, names[1:], fontsize=size)
    else:  # The columns get the numbers of the rows, so the first item needs a row too.
        numbers = [str(number) for number in range(1, len(items) + 1)]
        width = LABEL_WIDTH if len(items) <= 15 else 2 * LABEL_WIDTH
        names = [
            plain_text(f"{x}. {title}", width) for x, title in zip(numbers, titles, strict=True)
        ]
        _name_rows(ax.set_xticks, numbers[:-1], rotation=90 * (len(items) > 15), fontsize=size)
        _name_rows(ax.set_yticks, names, first=-1, fontsize=size)
        ax.set(ylim=(len(grid) - 0.5, -1.5), aspect="auto")
    if len(items) <= _MAX_TICKS:
        borders = np.arange(len(grid) - 1) + 0.5
        ax.hlines(borders, -0.5, len(grid) - 0.5, "white", linewidth=0.8)
        ax.vlines(borders, -0.5, len(grid) - 0.5, "white", linewidth=0.8)
    _strip(ax)
    return ax


def _level_colours(n_levels: int, is_scale: bool, is_stacked: bool) -> Floats:
    """The levels' colours.

    Only a scale's suggest an order, from dark to light in grey print too.
    """
    from matplotlib import colormaps
    from matplotlib.colors import to_rgba_array

    if is_scale:
        return colormaps["viridis"](np.linspace(0.15, 0.92, n_levels))
    distinct = [*COLOURS, "#999999", "#882255", "#44aa99", "#ddcc77"]
    return to_rgba_array(distinct[:n_levels] if is_stacked else [COLOURS[0]] * n_levels)


def _head_columns(ax: "Axes", shares: pd.Series, noun: Noun) -> None:
    """Each class gets a heading, and a pale ground with an axis from 0 to 1."""
    classes, step = np.arange(len(shares)), math.ceil(len(shares) / 16)
    labels = map(noun.title, shares.index) if len(shares) <= 8 else shares.index
    width = 14 if len(shares) <= 8 else 8
    headings = [
        f"{plain_text(name, width)}\n{share:.0%}"
        for name, share in zip(labels, shares, strict=True)
    ]
    ax.set_xticks(classes[::step] + _COLUMN_WIDTH / 2, headings[::step], fontsize="small")
    ax.xaxis.tick_top()
    spans = [(y, _COLUMN_WIDTH) for y in range(len(shares))]
    ax.broken_barh(spans, (0, 1), transform=ax.get_xaxis_transform(), color="0.96", zorder=0)
    ax.set_xlim(-0.02, classes[-1] + _COLUMN_WIDTH + 0.02)
    marks = [0, 0.5, 1] if len(shares) <= 2 else [0, 0.5]
    below = ax.secondary_xaxis("bottom")
    below.set_ticks(
        [y + _COLUMN_WIDTH * mark for y in classes[::step] for mark in marks],
        [f"{mark:g}" for mark in marks] * len(classes[::step]),
        fontsize="x-small",
    )
    below.set_xlabel("Probability", fontsize="small")
    below.spines[:].set_visible(False)


def _add_legend(ax: "Axes", scale: tuple[str, ...], palette: Floats) -> None:
    from matplotlib.patches import Patch

    labels = [plain_text(level, 22) for level in scale]
    room = int(ax.bbox.width / ax.figure.dpi * 11)  # in letters, beside the names of the rows
    widths = [max(map(len, label.split("\n"))) + 5 for label in labels]
    ax.legend(
        [Patch(facecolor=colour) for colour in palette],
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=3.6,
        ncols=len(labels) if sum(widths) <= room else max(room // max(widths), 1),
        frameon=False,
        fontsize="small",
        columnspacing=1.2,
        handlelength=1.2,
    )


def _name_rows(set_ticks: Any, names: list[str], first: int = 0, **style: Any) -> None:
    step = math.ceil(len(names) / _MAX_TICKS)
    set_ticks(range(first, first + len(names), step), names[::step], **style)


def _strip(ax: "Axes") -> None:
    ax.grid(False)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
