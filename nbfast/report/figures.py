"""Plots as pictures for a page, drawn without pyplot or a display."""

from __future__ import annotations

import base64
import io
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nbfast.plot.canvas import INK, SIZE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DPI = 150  # Of clouds of points. Lines and text are vectors.
# Text stays text, so the browser supplies any alphabet. The salt makes the same plot the same bytes.
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "nbfast",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.labelsize": 9.5,
    "figure.constrained_layout.hspace": 0.07,
    "figure.constrained_layout.wspace": 0.05,
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"], INK),
}
# For a plot whose labels are ours: measuring them for a layout would double the time to draw it.
MARGINS = {"left": 0.125, "right": 0.975, "bottom": 0.115, "top": 0.93}
LINE_HEIGHT = 0.04  # of a label, as a share of the figure
# matplotlib has one style for the process. Two threads that overlap in borrowing it would not give it back.
_DRAWING = threading.Lock()


@dataclass(frozen=True)
class Picture:
    """A plot with its heading, and a sentence on how to read it."""

    heading: str
    caption: str
    source: str
    is_wide: bool


def picture(
    heading: str, caption: str, draw: Callable[[Figure], object], size: tuple[float, float] = SIZE
) -> Picture:
    """Draw on a figure that makes room for its labels, in the same style whatever the user's settings."""
    from matplotlib import style
    from matplotlib.figure import Figure

    file = io.BytesIO()
    with _DRAWING, style.context(["default", STYLE]):
        figure = Figure(size, layout="constrained")
        draw(figure)
        figure.savefig(file, format="svg", dpi=DPI, metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
    return Picture(heading, caption, source, size[0] > SIZE[0])


def simple_picture(heading: str, caption: str, plot: Callable[..., object], data: Any) -> Picture:
    """Draw one plot within fixed margins. The heading stands for its title."""

    def draw(figure: Figure) -> None:
        figure.set_layout_engine(None)
        figure.subplots_adjust(**MARGINS)
        ax = figure.subplots()
        plot(data, ax=ax)
        ax.set_title("", loc="left")
        figure.subplots_adjust(bottom=MARGINS["bottom"] + LINE_HEIGHT * ax.get_xlabel().count("\n"))

    return picture(heading, caption, draw)
