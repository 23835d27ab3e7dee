"""The plot of likelihood against LOD."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pylod.report.figures import plain_text, pyplot_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_lod_path(
    path: pd.DataFrame, *, ax: "Axes | None" = None, label: str | None = None
) -> "Axes":
    """Draw the result of `lod_path`: mean log-likelihood against LOD, with λ beside the points.

    Parameters
    ----------
    path : DataFrame
    ax : matplotlib axes, optional
        By default, those of a new pyplot figure.
    label : str, optional
        A name for the legend, to tell several paths on the same axes apart.
    """
    if not isinstance(path, pd.DataFrame) or path.empty or {"lod", "log_likelihood"} - {*path}:
        raise ValueError("path must be a result of lod_path, with columns lod and log_likelihood")
    ax = ax or pyplot_axes(6, 4)
    points = path[["lod", "log_likelihood"]].to_numpy(float)
    [line] = ax.plot(*points.T, marker="o", markersize=4, label=label and plain_text(label))
    # A weight that would be written over the one before is left out.
    places, last = points / np.maximum(np.ptp(points, axis=0), 1e-12), np.full(2, np.inf)
    for weight, point, place in zip(path.index, points, places, strict=True):
        if (np.abs(place - last) > (0.13, 0.06)).any():
            style = {"textcoords": "offset points", "fontsize": 8, "color": line.get_color()}
            ax.annotate(f"λ = {weight:g}", tuple(point), (4, -11), **style)  # type: ignore[arg-type]
            last = place
    ax.margins(0.12, 0.08)
    ax.ticklabel_format(useOffset=False)
    ax.set(xlabel="LOD (nats; lower is better)", ylabel="Mean log-likelihood (nats)")
    if label:
        ax.legend(frameon=False)
    return ax
