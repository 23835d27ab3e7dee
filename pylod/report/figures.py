"""Figures for files, which touch none of matplotlib's global state, and axes for plots to show."""

import io
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000", "#f0e442")
MARKERS = ("o", "s", "D", "^", "v", "P", "X")


def require_matplotlib() -> None:
    """Call this before long work whose result is a figure."""
    try:
        import matplotlib.figure  # noqa: F401
    except ImportError as error:
        raise ImportError(
            "figures need matplotlib, from pylod's extra 'plot': pip install matplotlib"
        ) from error


def new_figure(
    width: float = 6.0, height: float = 4.0, rows: int = 1, columns: int = 1, **sharing: Any
) -> tuple["Figure", list["Axes"]]:
    """A figure of this size in inches, and its axes in reading order."""
    require_matplotlib()
    from matplotlib.figure import Figure

    figure = Figure((width, height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_prop_cycle(color=COLOURS)
        panel.set_axisbelow(True)
        panel.grid(axis="y", color="0.92")
    return figure, axes


def pyplot_axes(width: float, height: float) -> "Axes":
    """A figure that pyplot knows, so that notebooks and `plt.show` display it."""
    require_matplotlib()
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def plain_text(label: object) -> str:
    """A user's label for drawing: matplotlib would read "$5 to $10" as a formula."""
    return str(label).replace("$", r"\$")


def to_png(figure: "Figure", dpi: int = 150) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi, metadata={"Software": None})
    return buffer.getvalue()
