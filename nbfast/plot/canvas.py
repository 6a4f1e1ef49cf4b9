"""What every plot shares: axes, colours, points, scales and legends."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nbfast.core.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# Among samples and genes, blue and red mean down and up, and no group has either. The groups' colours are
# mostly Paul Tol's, the first of which stay apart under every common kind of colour blindness.
BLUE, RED = "#0072B2", "#D55E00"
PALETTE = (
    *("#009E73", "#AA4499", "#E2B100", "#332288", "#88CCEE", "#882255", "#999933", "#EE99AA"),
    *("#114D2A", "#B59CE0", "#8C564B", "#A6D854", "#00BFC4", "#F564E3", "#D9C79E", "#5B4A00"),
)
GREY, SLATE, INK = "#B0B6BD", "#5F6F7F", "#333A42"
SMALL = 8.5  # Points, for legends and names.
SIZE = (5.6, 4.2)  # Inches, of a figure with one plot.
LONGEST_NAME = 28  # A longer label would squeeze the plot away.
MOST_POINTS = 70_000  # Above any genome's genes. More points than this only cover each other.
THINNING_GRID = 300  # Squares a side, each narrower than a point.
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def one_axes(ax: Axes | None) -> Axes:
    """Take the user's axes, or open a figure."""
    return panels(ax, 1)[0]


def panels(ax: Any, n_panels: int, n_columns: int = 1, size: tuple[float, float] = SIZE) -> np.ndarray:
    """Take the user's axes, or open a figure of this size with a grid of them."""
    if ax is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=size, layout="constrained")
        ax = [figure.add_subplot(-(-n_panels // n_columns), n_columns, i + 1) for i in range(n_panels)]
    axes = np.asarray(ax, dtype=object).ravel()
    if len(axes) != n_panels:
        raise InputError(
            f"ax holds {len(axes)} Axes, and this plot needs {n_panels}. Give that many, or None."
        )
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        each.tick_params(labelsize=SMALL)
    return axes


def plain(name: object, longest: int = LONGEST_NAME) -> str:
    """Make a user's name into a label of one line that matplotlib does not read as a formula."""
    from matplotlib import rcParams

    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    if len(text) > longest:
        # Samples' names often differ only at one end.
        text = f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"
    return text.replace("$", r"\$") if rcParams["text.parse_math"] else text


def points(ax: Axes, x: Any, y: Any, color: str, size: float = 2.5, **style: Any) -> Line2D:
    """Draw a cloud of points. Set the axes' scales first."""
    x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
    if len(x) > MOST_POINTS:
        shown = _thinned(ax.transScale.transform(np.column_stack([x, y])))
        x, y = x[shown], y[shown]
    style = {"marker": "o", "alpha": 0.6, "markeredgewidth": 0, "rasterized": len(x) > 200, **style}
    return ax.plot(x, y, linestyle="none", color=color, markersize=size, **style)[0]


def _thinned(places: np.ndarray) -> np.ndarray:
    """Choose evenly spaced points, which show the density, and one in each square, which shows the strays."""
    finite = np.flatnonzero(np.isfinite(places).all(axis=1))
    if len(finite) <= MOST_POINTS:
        return finite
    column, row = (
        ((side - side.min()) / (np.ptp(side) or 1) * (THINNING_GRID - 1)).astype(int)
        for side in places[finite].T
    )
    occupant = np.full((THINNING_GRID, THINNING_GRID), finite[0])
    occupant[column, row] = finite
    return np.union1d(occupant, finite[:: 2 * len(finite) // MOST_POINTS])


def log_scale(ax: Axes, which: str) -> None:
    """Make the axes named in `which` logarithmic, with ticks written as ordinary numbers."""
    from matplotlib.ticker import NullLocator

    from nbfast.plot.ticks import RoundLogLocator

    for name in which:
        ax.set(**{f"{name}scale": "log"})
        axis = ax.xaxis if name == "x" else ax.yaxis
        axis.set_major_locator(RoundLogLocator())
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(tick_text)


def tick_text(value: float, _position: object = None) -> str:
    """Write 0.01, 2,000 or 10⁶."""
    power = round(math.log10(value)) if value > 0 else 0
    if not -4 < power < 6 and math.isclose(value, 10.0**power):
        return "10" + str(power).translate(_RAISED)
    return f"{value:,.8g}"


def legend(ax: Axes, entries: Sequence[tuple[Any, str]], **placement: Any) -> None:
    """Add a legend of artists and their labels, by default as a row above the plot."""
    placement = placement or {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": len(entries)}
    # matplotlib leaves out labels that start with an underscore, so they are written afterwards.
    box = ax.legend(
        [artist for artist, _ in entries],
        [" "] * len(entries),
        frameon=False,
        fontsize=SMALL,
        title_fontsize=SMALL,
        alignment="left",
        borderaxespad=0.2,
        borderpad=0.1,
        columnspacing=1.1,
        handlelength=1.2,
        handletextpad=0.4,
        **placement,
    )
    for text, handle, (_, label) in zip(box.get_texts(), box.legend_handles, entries, strict=True):
        text.set_text(label)
        if handle is not None:
            handle.set(
                alpha=1, rasterized=False, **({"markersize": 6} if hasattr(handle, "get_marker") else {})
            )


def title(ax: Axes, text: str) -> None:
    """Set a title that leaves a line for the legend."""
    ax.set_title(text, loc="left", fontsize=10.5, fontweight="bold", pad=20, y=1)


def say(ax: Axes, text: str) -> None:
    """Put a sentence in place of a plot."""
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", color=INK, fontsize=SMALL + 1)
    ax.set(xticks=[], yticks=[], facecolor="#F3F4F6")
    ax.spines[:].set_visible(False)
