"""Genes' symbols, and names written beside points without covering each other."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nbfast.core.errors import InputError, listed
from nbfast.data.labels import find_genes
from nbfast.plot.canvas import INK, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FONT_SIZE = 7.5
LETTER_WIDTH, LINE_HEIGHT = 0.66 * FONT_SIZE, 1.25 * FONT_SIZE  # Capitals of matplotlib's font.
# Where a name is tried, in points from its point: the nearest places first.
DISTANCES = (5, 13, 22, 32, 44, 58)
ANGLES = np.radians([0, 180, 45, 135, -45, -135, 90, -90])


def find_gene(table: pd.DataFrame, gene: object) -> int:
    """Find the one row that has this id, or else this symbol."""
    rows = find_genes(table, [gene], "gene")
    if len(rows) > 1:
        raise InputError(f"{str(gene)!r} names several genes: {listed(table.index[rows])}. Use a unique id.")
    return int(rows[0])


def label_points(
    ax: Axes, x: Iterable[float], y: Iterable[float], names: Iterable[object], clear_of: ArrayLike = ()
) -> None:
    """Name points, the most important first. A name that finds no room is left out. Set the limits first.

    `clear_of` has the x and y of any other points that no name may cover.
    """
    places = np.column_stack([list(x), list(y)])
    room = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    ax.autoscale_view()
    every = np.vstack([places, np.reshape(clear_of, (-1, 2))])
    centres = (ax.transScale + ax.transLimits).transform(every) * room
    spots, halves = centres[: len(places)], np.full(centres.shape, 3.0)
    for place, spot, name in zip(places, spots, map(plain, names), strict=True):
        half = np.array([len(name) * LETTER_WIDTH, LINE_HEIGHT]) / 2
        for distance, angle in ((distance, angle) for distance in DISTANCES for angle in ANGLES):
            direction = np.array([np.cos(angle), np.sin(angle)])
            side = np.sign(direction.round(6))
            centre = spot + distance * direction + side * half
            is_inside = (centre > half).all() and (centre + half < room).all()
            if is_inside and (np.abs(centres - centre) >= halves + half).any(axis=1).all():
                _write(
                    ax,
                    name,
                    place,
                    distance * direction,
                    side,
                    has_line=distance > DISTANCES[0] or side[1] != 0,
                )
                centres, halves = np.vstack([centres, centre]), np.vstack([halves, half])
                break


def _write(
    ax: Axes, name: str, place: np.ndarray, offset: np.ndarray, side: np.ndarray, has_line: bool
) -> None:
    line = {"arrowstyle": "-", "linewidth": 0.4, "color": INK, "shrinkA": 0, "patchA": None}
    ax.annotate(
        name,
        (place[0], place[1]),
        (offset[0], offset[1]),
        textcoords="offset points",
        ha=("right", "center", "left")[int(side[0]) + 1],
        va=("top", "center", "bottom")[int(side[1]) + 1],
        fontsize=FONT_SIZE,
        color=INK,
        arrowprops={**line, "relpos": (1 - side) / 2} if has_line else None,
        in_layout=False,
    )
