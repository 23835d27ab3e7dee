"""Plots for choosing and reading a label model. Each takes and returns matplotlib axes."""

import math
from collections.abc import Hashable, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pylod.analysis.tables import bivariate_residuals, item_names, profile_table
from pylod.data.types import Floats
from pylod.labels.base import LabelModel
from pylod.report.figures import COLOURS, MARKERS, plain_text, require_matplotlib

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LARGE_RESIDUAL = 4.0
_MOST_TICKS = 100
_MOST_LEGEND_LEVELS = 12
_AXIS_NAMES = {"aic": "AIC", "bic": "BIC", "caic": "CAIC", "adjusted_bic": "adjusted BIC"}


def plot_profiles(
    model: LabelModel, *, items: Sequence[Hashable] | None = None, ax: "Axes | None" = None
) -> "Axes":
    """The profiles: a row per item, a column per class, and each bar divided among the answers.

    Parameters
    ----------
    model : fitted SL, IL, CI or ICI model
    items : list, optional
        The items to show, in this order. By default, all.
    ax : matplotlib axes, optional
        By default, those of a new pyplot figure.
    """
    profiles = split_by_item(profile_table(model))
    chosen = list(profiles if items is None else items)
    if not chosen or any(item not in profiles for item in chosen):
        raise ValueError(f"items must be a list of the model's columns, got {items!r}")
    profiles = {item: profiles[item] for item in chosen}
    ax = ax or _pyplot_axes(*profile_size(len(profiles), len(model.prior_)))
    return draw_profiles(ax, profiles, model.prior_)


def plot_selection(
    comparison: pd.DataFrame,
    criteria: str | Sequence[str] = ("bic", "aic"),
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """Columns of a table from `compare_models` against the number of classes.

    There is a line for each of the `criteria` and each kind of model. `ax` is as for
    `plot_profiles`.
    """
    names = [criteria] if isinstance(criteria, str) else list(criteria)
    numeric = comparison.select_dtypes("number").columns
    if "n_classes" not in numeric or not names or not all(name in numeric for name in names):
        raise ValueError(
            f"criteria must be numeric columns of a table from compare_models, got {criteria!r}"
        )
    ax = ax or _pyplot_axes(6, 4)
    kinds = comparison.sort_values("n_classes", kind="stable").groupby("model", sort=False)
    for name, colour in zip(names, cycle(COLOURS), strict=False):
        for (kind, rows), marker in zip(kinds, cycle(MARKERS), strict=False):
            label = _AXIS_NAMES.get(name, name) + (f", {kind!s}" if len(kinds) > 1 else "")
            ax.plot(rows.n_classes, rows[name], color=colour, marker=marker, label=label)
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    is_criterion = all(name in _AXIS_NAMES for name in names)
    ax.set(xlabel="classes", ylabel="lower is better" if is_criterion else "")
    ax.legend(frameon=False)
    return ax


def plot_residuals(
    model: LabelModel, X: Any, sample_weight: ArrayLike | None = None, *, ax: "Axes | None" = None
) -> "Axes":
    """A map of `bivariate_residuals`, red where they pass 4. `ax` is as for `plot_profiles`."""
    residuals = bivariate_residuals(model, X, sample_weight)
    if residuals.empty:
        raise ValueError("bivariate residuals need at least two items")
    items = item_names(model._levels)
    return draw_residuals(ax or _pyplot_axes(*residual_size(len(items))), residuals, items)


def split_by_item(profiles: pd.DataFrame) -> dict[Hashable, pd.DataFrame]:
    """Each item's part of a profile table, indexed by level."""
    groups = profiles.groupby(level="item", sort=False)
    return {item: rows.droplevel("item") for item, rows in groups}


def profile_size(n_items: int, n_classes: int) -> tuple[float, float]:
    return min(3 + 1.6 * n_classes, 10), 1.5 + 0.26 * min(n_items, _MOST_TICKS)


def residual_size(n_items: int) -> tuple[float, float]:
    side = min(3.2 + 0.16 * n_items, 9)
    return side + 1, side


def draw_profiles(ax: "Axes", profiles: dict[Hashable, pd.DataFrame], shares: Floats) -> "Axes":
    from matplotlib.collections import PolyCollection
    from matplotlib.patches import Patch

    scales = [tuple(map(str, table.index)) for table in profiles.values()]
    boxes, colours = [], []
    for row, table in enumerate(profiles.values()):
        right = np.arange(len(shares)) + 0.92 * table.to_numpy().cumsum(axis=0)
        left, top, bottom = right - 0.92 * table.to_numpy(), row - 0.4, row + 0.4
        for a, b in zip(left.ravel(), right.ravel(), strict=True):
            boxes.append([(a, top), (b, top), (b, bottom), (a, bottom)])
        colours.append(_level_colours(len(table)).repeat(len(shares), axis=0))
    ax.add_collection(PolyCollection(boxes, facecolors=np.vstack(colours), linewidths=0))

    step = math.ceil(len(shares) / 16)
    word = "class " if len(shares) <= 8 else ""
    headers = [f"{word}{y}\n{share:.0%}" for y, share in enumerate(shares)]
    ax.set_xticks(np.arange(len(shares))[::step] + 0.46, headers[::step])
    _name_items(ax.set_yticks, list(profiles))
    ax.set(xlim=(-0.02, len(shares) - 0.06), ylim=(len(profiles) - 0.5, -0.5))
    ax.xaxis.tick_top()
    _strip(ax)

    if len(set(scales)) == 1 and len(scales[0]) <= _MOST_LEGEND_LEVELS:
        labels = [_short(label, 28) for label in scales[0]]
    else:
        labels = ["an item's first level", "its last level"]
    ax.legend(
        [Patch(facecolor=colour) for colour in _level_colours(len(labels))],
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=_legend_columns(ax, labels),
        frameon=False,
        fontsize="small",
        columnspacing=1.2,
        handlelength=1.2,
    )
    return ax


def draw_residuals(ax: "Axes", residuals: pd.DataFrame, items: list[Hashable]) -> "Axes":
    from matplotlib.colors import BoundaryNorm, ListedColormap

    position = {item: i for i, item in enumerate(items)}
    first, second = (np.array([position[x] for x in residuals[k]]) for k in ("item_1", "item_2"))
    grid = np.full((len(items) - 1, len(items) - 1), np.nan)
    grid[second - 1, first] = np.minimum(residuals.residual, 1e6)
    edges = [0, 2, LARGE_RESIDUAL, 10, 30]
    colours = ListedColormap(["#eceff2", "#cfd5db", "#fdbb84", "#e34a33", "#7f0000"])
    norm = BoundaryNorm(edges, colours.N, extend="max")
    image = ax.imshow(grid, colours, norm, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="χ² per degree of freedom", shrink=0.6)
    size = "medium" if len(items) <= 30 else "x-small"
    _name_items(ax.set_xticks, items[:-1], rotation=90, fontsize=size)
    _name_items(ax.set_yticks, items[1:], fontsize=size)
    _strip(ax)
    return ax


def _level_colours(n_levels: int) -> Floats:
    """Dark to light, so that ordered answers read as a scale, in grey print too."""
    from matplotlib import colormaps

    return colormaps["viridis"](np.linspace(0.15, 0.92, n_levels))


def _legend_columns(ax: "Axes", labels: list[str]) -> int:
    room = int(ax.bbox.width / ax.figure.dpi * 14)  # in letters
    widths = [len(label) + 5 for label in labels]
    return len(labels) if sum(widths) <= room else max(room // max(widths), 1)


def _name_items(set_ticks: Any, items: list[Hashable], **style: Any) -> None:
    step = math.ceil(len(items) / _MOST_TICKS)
    set_ticks(range(0, len(items), step), [_short(item, 32) for item in items[::step]], **style)


def _short(label: object, width: int) -> str:
    """Cut in the middle: long questions often differ only at one end."""
    text = " ".join(str(label).split())
    if len(text) > width:
        text = f"{text[: width // 2]}…{text[-(width // 2 - 1) :]}"
    return plain_text(text)


def _strip(ax: "Axes") -> None:
    ax.grid(False)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)


def _pyplot_axes(width: float, height: float) -> "Axes":
    """A figure that pyplot knows, so that notebooks and `plt.show` display it."""
    require_matplotlib()
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]
