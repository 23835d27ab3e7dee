"""The flows between the states from one time to the next."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pylod._support.nouns import STATES
from pylod._support.types import Floats
from pylod.display.figures import INKS, plain_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GAPS = 0.14  # between a time's bars, in all, where the sample's height is 1
_LEAST_LABELLED, _LEAST_DRAWN = 0.03, 5e-4


def flow_size(n_times: int) -> tuple[float, float]:
    return min(3 + 1.2 * n_times, 6.5), 4


def draw_flows(ax: "Axes", shares: pd.DataFrame, flows: Floats) -> "Axes":
    """A bar for each state at each time, and ribbons in the colour of the state that they leave.

    `shares` has a row for each time, and `flows` is [move][from][to].
    """
    from matplotlib.patches import Patch

    heights, (n_times, n_states) = shares.to_numpy(), shares.shape
    tops = heights.cumsum(axis=1) - heights + np.linspace(0, _GAPS, n_states)
    colours = [INKS[y % len(INKS)] for y in range(n_states)]
    width = min(0.08 * n_times, 0.6)
    _draw_ribbons(ax, flows, tops, colours, width)
    for (time, y), share in np.ndenumerate(heights):
        ax.bar(time, share, width, tops[time, y], color=colours[y], linewidth=0)
        if share >= _LEAST_LABELLED:
            ink = "black" if colours[y] in ("#e69f00", "#56b4e9", "#cc79a7") else "white"
            middle = tops[time, y] + share / 2
            ax.text(time, middle, f"{share:.0%}", ha="center", va="center", color=ink, size=8)
    ax.set_xticks(range(n_times), [plain_text(time, 12) for time in shares.index], size="small")
    ax.set_xlabel("Time", fontsize="small")
    ax.set(yticks=[], xlim=(-width, n_times - 1 + width), ylim=(1.01 + _GAPS, -0.01))
    ax.grid(False)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    names = [plain_text(STATES.title(label), 26) for label in shares.columns]
    ax.legend(
        [Patch(facecolor=colour) for colour in colours],
        names,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=max(66 // (min(max(map(len, names)), 26) + 6), 1),
        frameon=False,
        fontsize="small",
    )
    return ax


def _draw_ribbons(
    ax: "Axes", flows: Floats, tops: Floats, colours: Sequence[str], width: float
) -> None:
    """Draws the flows. The ribbons that stay in a state are paler, so that the moves stand out."""
    along = np.linspace(0, 1, 40)
    eased = along**2 * (3 - 2 * along)
    leaves = tops[:-1, :, None] + flows.cumsum(axis=2) - flows
    arrives = tops[1:, None, :] + flows.cumsum(axis=1) - flows
    for (time, i, j), share in np.ndenumerate(flows):
        if share >= _LEAST_DRAWN:
            x = time + width / 2 + along * (1 - width)
            edge = leaves[time, i, j] + eased * (arrives[time, i, j] - leaves[time, i, j])
            alpha, layer = (0.25, 0.5) if i == j else (0.6, 0.6)
            ax.fill_between(
                x, edge, edge + share, color=colours[i], alpha=alpha, linewidth=0, zorder=layer
            )
