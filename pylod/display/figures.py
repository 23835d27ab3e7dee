"""Figures for files, which leave matplotlib's settings as they are, and axes for plots to show."""

import io
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from pylod._support.labels import printable, wrapped
from pylod._support.warnings import ignoring, warn

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000", "#f0e442")
INKS = COLOURS[:-1]  # Each class has one in every plot. Yellow is too faint for a line.
MARKERS = ("o", "s", "D", "^", "v", "P", "X")
LINE_STYLES = "-", "--", ":"

# Matplotlib is not safe for threads, and pandas swaps the process's warning filters as it works.
# Whoever writes a report holds this lock.
WRITING = threading.RLock()

Draw: TypeAlias = Callable[["Axes"], object]

_MISSING_LETTER = "Glyph |Matplotlib currently does not support"
# Lengths in inches.
_BETWEEN_LABELS, _MARGINS, _COLOUR_BAR = 0.06, 0.15, 0.8
_NARROWEST_AXES, _LONGEST_SIDE = 2.4, 60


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


def plotted(draw: Draw, size: tuple[float, float], ax: "Axes | None") -> "Axes":
    """Draws on a user's axes, or else on a new pyplot figure that has at least this size."""
    if ax is not None:
        draw(ax)
        return ax
    draw(ax := pyplot_axes(*size))
    make_room(ax)
    return ax


def make_room(ax: "Axes") -> None:
    """Enlarges the figure of these axes until their labels and legend fit without overlap."""
    figure: Any = ax.figure
    with ignoring(_MISSING_LETTER):
        whole: Any = ax.get_tightbbox(for_layout_only=True)
        width, height = (_length_for_ticks(ax, side) for side in range(2))
        centred = [ax.xaxis.label, ax.title, *filter(None, [ax.get_legend()])]
        widest = max(each.get_window_extent().width for each in centred)
        beside: Any = ax.yaxis.get_tightbbox() or ax.bbox
    width = max(width, widest, _NARROWEST_AXES * figure.dpi) + max(ax.bbox.x0 - beside.x0, 0)
    width += _COLOUR_BAR * figure.dpi * (len(figure.axes) - 1)
    height += whole.height - ax.bbox.height
    size = np.maximum(figure.get_size_inches(), np.array([width, height]) / figure.dpi + _MARGINS)
    figure.set_size_inches(np.minimum(size, _LONGEST_SIDE))


def _length_for_ticks(ax: "Axes", side: int) -> float:
    """The width (side 0) or the height (1) in dots at which named ticks do not overlap."""
    from matplotlib.ticker import FixedLocator

    axis = (ax.xaxis, ax.yaxis)[side]
    if not isinstance(axis.get_major_locator(), FixedLocator):
        return 0
    sizes = np.array([label.get_window_extent().size[side] for label in axis.get_ticklabels()])
    places = ax.transData.transform(np.repeat(axis.get_ticklocs(), 2).reshape(-1, 2))[:, side]
    needed = (sizes[1:] + sizes[:-1]) / 2 + _BETWEEN_LABELS * ax.figure.dpi
    stretch = (needed / abs(np.diff(places))).max(initial=0)
    return float(max(ax.bbox.size[side] * stretch, sizes.max(initial=0)))


def plain_text(label: object, width: int | None = None) -> str:
    """A user's label for drawing, which is wrapped if a `width` in letters is given.

    Matplotlib would read "$5 to $10" as a formula, and keep "_x" out of a legend.
    """
    text = (printable(label) if width is None else wrapped(label, width)).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + text if text.startswith("_") else text


def to_png(figure: "Figure", dpi: int = 300) -> bytes:
    if _lacks_letters(figure):
        warn(
            "the font lacks some letters of the labels, which show as boxes in PNG and PDF "
            "but not in SVG"
        )
    return _saved(figure, {}, format="png", dpi=dpi, metadata={"Software": None})


def to_svg(figure: "Figure") -> bytes:
    """The figure as SVG, with its text in the reader's fonts. It always gives the same bytes."""
    settings = {"svg.fonttype": "none", "svg.hashsalt": "pylod"}
    return _saved(figure, settings, format="svg", metadata={"Date": None, "Creator": None})


def to_pdf(figure: "Figure") -> bytes:
    """The figure as PDF, with TrueType fonts, since publishers refuse matplotlib's Type 3."""
    metadata = {"CreationDate": None, "Creator": None, "Producer": None}
    return _saved(figure, {"pdf.fonttype": 42}, format="pdf", dpi=300, metadata=metadata)


def _saved(figure: "Figure", settings: dict[str, Any], **options: Any) -> bytes:
    """Saves the figure under `settings`, which matplotlib's global table holds only meanwhile."""
    import matplotlib

    buffer = io.BytesIO()
    table: Any = matplotlib.rcParams
    with WRITING, ignoring(_MISSING_LETTER):
        before = {key: table[key] for key in settings}
        table.update(settings)
        try:
            figure.savefig(buffer, **options)
        finally:
            table.update(before)
    return buffer.getvalue()


def _lacks_letters(figure: "Figure") -> bool:
    """Whether a text has a letter that none of the chosen fonts can draw."""
    from matplotlib import rcParams
    from matplotlib.font_manager import FontProperties, findfont, get_font
    from matplotlib.text import Text

    letters = {x for text in figure.findobj(Text) for x in text.get_text() if not x.isascii()}
    fonts = [get_font(findfont(FontProperties(family=[name]))) for name in rcParams["font.family"]]
    return any(not any(font.get_char_index(ord(x)) for font in fonts) for x in letters)
