"""The picture of a check."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nbfast.bulk.checks.distances import OUTLYING
from nbfast.bulk.checks.findings import Check, mislabelled
from nbfast.core.errors import InputError, counted
from nbfast.plot.canvas import GREY, INK, SLATE, legend, panels, points, say, tick_text, title
from nbfast.plot.names import label_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CHECK_SIZE = (11.2, 3.9)
MOST_NAMED = 4
FEW_SAMPLES = 40  # They have room for larger points.


def check(check: Check, *, ax: Sequence[Axes] | None = None) -> np.ndarray:
    """Plot what `fit.check` found: the samples' distances, and the calls after omissions and shuffles.

    Returns
    -------
    numpy.ndarray
        The three Axes.
    """
    if not isinstance(check, Check):
        raise InputError(f"check is a {type(check).__name__}. Give what fit.check() returns.")
    axes, known = panels(ax, 3, 3, CHECK_SIZE), check_panels(check)
    for each, (heading, draw) in zip(axes, _PANELS.items(), strict=True):
        if heading in known:
            draw(each, check)
        else:
            say(each, "Not checked")
        title(each, heading)
    return axes


def check_panels(check: Check) -> list[str]:
    """Name the panels that have something to show."""
    found = (
        check.samples["distance"].count(),
        check.samples["calls_without"].count(),
        len(check.shuffled_calls),
    )
    return [heading for heading, n in zip(_PANELS, found, strict=True) if n]


def draw_panel(heading: str, check: Check, figure: Figure) -> None:
    _PANELS[heading](panels(figure.subplots(), 1)[0], check)


def _draw_distances(ax: Axes, check: Check) -> None:
    samples = check.samples.dropna(subset="distance").sort_values("distance")
    entries = _draw_samples(ax, samples, "distance")
    limit = ax.axhline(OUTLYING, color=INK, linewidth=0.7, linestyle="--")
    ax.set(
        ylabel="Multiple of the median sample's", ylim=(0, 1.15 * max(OUTLYING, samples["distance"].max()))
    )
    legend(ax, [*entries, (limit, "limit")])
    _name(ax, samples, "distance", np.flatnonzero(samples["is_outlier"])[::-1])


def _draw_omissions(ax: Axes, check: Check) -> None:
    samples = check.samples.dropna(subset="calls_without").sort_values("calls_without")
    entries = _draw_samples(ax, samples, "calls_without")
    legend(ax, [*entries, _draw_real(ax, check, samples["calls_without"].max())])
    _name(ax, samples, "calls_without", np.unique([0, len(samples) - 1]))


def _draw_shuffles(ax: Axes, check: Check) -> None:
    calls = np.sort(check.shuffled_calls)
    cloud = points(ax, np.arange(len(calls)), calls, GREY, 6, alpha=1, clip_on=False)
    ax.set(xticks=[], xlabel=f"{counted(len(calls), 'shuffle')}, in rising order")
    legend(ax, [(cloud, "a shuffle"), _draw_real(ax, check, calls[-1])])


def _draw_samples(ax: Axes, samples: pd.DataFrame, column: str) -> list[tuple[object, str]]:
    is_mislabelled = mislabelled(samples).to_numpy()
    is_outlier, size = samples["is_outlier"].to_numpy(), 6 if len(samples) <= FEW_SAMPLES else 3.5
    kinds = {
        "outlier": (is_outlier & ~is_mislabelled, "black", "D"),
        "mislabelled?": (is_mislabelled, "black", "X"),
    }
    entries: list[tuple[object, str]] = []
    for label, (chosen, color, marker) in {"": (~is_outlier, SLATE, "o"), **kinds}.items():
        if chosen.any():
            y, style = samples[column][chosen], {"marker": marker, "alpha": 1, "clip_on": False}
            cloud = points(ax, np.flatnonzero(chosen), y, color, size + 2 * (marker == "X"), **style)
            entries += [(cloud, label)] if label else []
    ax.set(xticks=[], xlabel=f"{counted(len(samples), 'sample')}, in rising order")
    ax.set_xlim(-0.5 - 0.03 * len(samples), 1.03 * len(samples) - 0.5)
    return entries


def _draw_real(ax: Axes, check: Check, most: float) -> tuple[object, str]:
    ax.set(ylabel=f"Genes at padj < {check.alpha:g}", ylim=(0, 1.15 * max(most, check.calls, 4)))
    ax.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ax.yaxis.set_major_formatter(tick_text)
    ax.xaxis.labelpad = 8
    return ax.axhline(check.calls, color=INK, linewidth=1), f"real ({check.calls:,})"


def _name(ax: Axes, samples: pd.DataFrame, column: str, places: np.ndarray) -> None:
    places = places[:MOST_NAMED]
    if len(places):
        label_points(
            ax, places, samples[column].iloc[places], samples.index[places], [*enumerate(samples[column])]
        )


_PANELS = {
    "Distance from the design": _draw_distances,
    "Calls without one sample": _draw_omissions,
    "Calls with shuffled labels": _draw_shuffles,
}
