"""Plots of a bulk fit: its dispersions, and one gene's counts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nbfast.bulk.fit import DeseqFit
from nbfast.core.arguments import Grouping
from nbfast.plot.canvas import BLUE, GREY, INK, RED, legend, log_scale, one_axes, plain, points
from nbfast.plot.groups import by_sample, color_of, design_groups, is_continuous, levels_of, name_groups
from nbfast.plot.names import find_gene, gene_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PSEUDOCOUNT = 0.5  # As in DESeq2's plotCounts, so that zeros fit on a log scale.
DEPTH_BELOW_FINAL = 100  # Gene-wise estimates run down to 1e-8, which would leave most of the plot empty.
GOLDEN_RATIO = 0.6180339887  # Its multiples spread points evenly, with no random numbers.


def dispersions(fit: DeseqFit, *, ax: Axes | None = None) -> Axes:
    """Plot each gene's own and final dispersion against its mean, with the trend.

    Triangles at the bottom are gene-wise estimates below the axis.
    """
    table = fit.dispersions.assign(mean=fit.base_mean.to_numpy())
    table = table[(table["mean"] > 0) & table["final"].notna()]
    floor = table["final"].min() / DEPTH_BELOW_FINAL
    is_below, is_outlier = table["gene_wise"] < floor, table["outlier"]
    ax = one_axes(ax)
    log_scale(ax, "xy")
    points(ax, table["mean"][is_below], np.full(is_below.sum(), floor), GREY, 3, marker="v")
    own = points(ax, table["mean"][~is_below], table["gene_wise"][~is_below], GREY, 2)
    final = points(ax, table["mean"][~is_outlier], table["final"][~is_outlier], BLUE, 2, alpha=0.4)
    outliers = points(
        ax, table["mean"][is_outlier], table["final"][is_outlier], INK, 3, marker="D", alpha=0.8
    )
    means = np.geomspace(table["mean"].min(), table["mean"].max(), 200)
    (trend,) = ax.plot(means, fit.trend(means), color=RED, linewidth=1.6)
    ax.set(xlabel="Mean normalized count", ylabel="Dispersion")
    ax.set_ylim(top=2 * max(table["final"].max(), table["gene_wise"].max()))
    entries = [(own, "gene-wise"), (trend, f"{fit.trend.kind} trend"), (final, "final")]
    legend(ax, [*entries, (outliers, f"outlier ({is_outlier.sum():,})")])
    return ax


def gene_counts(fit: DeseqFit, gene: str | int, by: Grouping = None, *, ax: Axes | None = None) -> Axes:
    """Plot one gene's normalized counts, plus 0.5, in each group of samples. Bars mark the medians.

    Parameters
    ----------
    gene
        Its id, or its symbol if the counts came with symbols.
    by
        A column of the sample sheet, a Series by sample, or a value for each sample. By default the
        design's last factor.
    """
    genes = fit.base_mean.to_frame()
    genes = genes if gene in genes.index else fit.results()
    row = find_gene(genes, gene)
    groups = (
        next(iter(design_groups(fit)), None) if by is None else by_sample(by, "by", fit.samples.index, fit)
    )
    ax = one_axes(ax)
    draw_counts(ax, normalized_rows(fit, [row])[0], groups, gene_names(genes.iloc[[row]])[0])
    ax.set_ylabel(f"Normalized count + {PSEUDOCOUNT}")
    return ax


def normalized_rows(fit: DeseqFit, rows: Any) -> np.ndarray:
    """Return the normalized counts of a few genes, a row for each."""
    chosen = np.isin(np.arange(len(fit.base_mean)), rows)
    values = fit.normalized_counts(genes=chosen).to_numpy()
    return (values if fit.genes_in_rows else values.T)[np.searchsorted(np.flatnonzero(chosen), rows)]


def draw_counts(
    ax: Axes, counts: np.ndarray, groups: pd.Series | None, name: str, within: pd.Series | None = None
) -> None:
    """Draw a value for each sample, by group, and side by side for each level of `within`."""
    heights = counts + PSEUDOCOUNT
    groups = pd.Series(["all samples"] * len(counts)) if groups is None else groups
    size = 6 if len(counts) <= 30 else 3.5
    log_scale(ax, "y")
    ax.set_title(plain(name), loc="left", fontsize=9.5, fontweight="bold", y=1)
    ax.set_xlabel("" if groups.name is None else plain(groups.name))
    ax.margins(y=0.1)
    if is_continuous(groups):
        points(ax, groups.astype(float), heights, BLUE, size, alpha=0.8)
        return
    codes, levels = levels_of(groups)
    n_colors = len(levels)
    if within is not None:
        outer_codes, outer_levels = levels_of(within)
        codes = outer_codes * n_colors + codes
        levels = [f"{outer} {inner}" for outer in outer_levels for inner in levels]
    medians = pd.Series(heights).groupby(codes).median()
    for code in medians.index:
        values = heights[codes == code]
        spread = (np.arange(len(values)) * GOLDEN_RATIO) % 1
        points(ax, code + 0.4 * (spread - spread.mean()), values, color_of(code % n_colors), size, alpha=0.8)
    ax.hlines(medians, medians.index - 0.3, medians.index + 0.3, color=INK, linewidth=1.2)
    name_groups(ax, levels)
