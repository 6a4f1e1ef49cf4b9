"""A fit's dispersions, and the variances of any random terms."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from nbfast.bulk.fit import DeseqFit
from nbfast.effects.fit import MixedFit
from nbfast.plot.canvas import GREY, INK, SLATE, legend, log_scale, one_axes, plain, points
from nbfast.plot.groups import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHADES = SLATE, "#C9A66B", "#9DBF9E"  # of the dispersion, and of two random terms
DEPTH_BELOW_FINAL = 100  # Gene-wise estimates run down to 1e-8, which would leave most of the plot empty.


def dispersions(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Plot each gene's own and final dispersion against its mean, with the trend.

    Triangles at the bottom are gene-wise estimates below the axis. For a mixed model, the variances of its
    random terms are drawn too.
    """
    if not isinstance(fit, DeseqFit):
        return _draw_variances(fit, one_axes(ax))
    table = fit.dispersions.assign(mean=fit.base_mean.to_numpy())
    table = table[(table["mean"] > 0) & table["final"].notna()]
    floor = table["final"].min() / DEPTH_BELOW_FINAL
    is_below, is_outlier = table["gene_wise"] < floor, table["outlier"]
    ax = one_axes(ax)
    log_scale(ax, "xy")
    points(ax, table["mean"][is_below], np.full(is_below.sum(), floor), GREY, 3, marker="v")
    own = points(ax, table["mean"][~is_below], table["gene_wise"][~is_below], GREY, 2)
    final = points(ax, table["mean"][~is_outlier], table["final"][~is_outlier], SLATE, 2, alpha=0.4)
    outliers = points(
        ax, table["mean"][is_outlier], table["final"][is_outlier], INK, 3, marker="D", alpha=0.8
    )
    means = np.geomspace(table["mean"].min(), table["mean"].max(), 200)
    (trend,) = ax.plot(means, fit.trend(means), color="black", linewidth=1.6)
    ax.set(xlabel="Mean normalized count", ylabel="Dispersion")
    ax.set_ylim(top=2 * max(table["final"].max(), table["gene_wise"].max()))
    entries = [(own, "gene-wise"), (trend, f"{fit.trend.kind} trend"), (final, "final")]
    legend(ax, [*entries, (outliers, f"outlier ({is_outlier.sum():,})")])
    return ax


def _draw_variances(fit: MixedFit, ax: Axes) -> Axes:
    state, mean, entries = fit.state, fit.base_mean.to_numpy(), []
    order = np.argsort(mean)
    trends = None if state.priors is None else state.variance_table(state.priors.mean).iloc[order]
    log_scale(ax, "xy")
    for (name, values), color, style in zip(fit.variances.items(), SHADES, ("-", "--", ":"), strict=False):
        entries.append((points(ax, mean, values, color, 2, alpha=0.4), plain(name)))
        if trends is not None:
            ax.plot(mean[order], trends[name], color="black", linestyle=style, linewidth=1.4, zorder=3)
    ax.set(xlabel="Mean normalized count", ylabel="Variance" + ("" if trends is None else ", and its trend"))
    legend(ax, entries)
    return ax
