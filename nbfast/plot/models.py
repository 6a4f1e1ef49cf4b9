"""Plots of a single-cell model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nbfast.cells.model import CellModel
from nbfast.core.errors import InputError, check_number
from nbfast.data.headings import gene_names
from nbfast.plot.canvas import BLUE, GREY, INK, RED, legend, log_scale, one_axes, panels, plain, points
from nbfast.plot.names import find_gene, label_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes

HEADROOM = 30  # Above the largest regularized variance. A theta that collapsed to 0 implies any variance.
LEAST_VARIANCE = 0.01  # A gene that the regressors fit exactly has residuals of 0, which no log scale holds.
N_DEPTH_BINS, CELLS_PER_BIN = 20, 80
N_LABELS = 12
PAIR_SIZE = (9.0, 3.6)
MEAN_LABEL = "Mean UMIs per cell"


def variance_mean(model: CellModel, *, ax: Axes | None = None) -> Axes:
    """Plot the variance mean + mean² / theta against the mean, with each gene's own and regularized theta.

    Triangles lie above the axis.
    """
    genes = modelled(model.genes)
    mean = genes["mean"]
    own, shared = (mean + mean**2 / genes[name] for name in ("raw_theta", "theta"))
    top = HEADROOM * shared.max()
    ax = one_axes(ax)
    log_scale(ax, "xy")
    entries = []
    if own.notna().any():
        entries.append((points(ax, mean[own <= top], own[own <= top], GREY, 2.5), "gene's own"))
        points(ax, mean[own > top], own[own > top].clip(upper=top), GREY, 4, marker="^")
    entries.append((points(ax, mean, shared, BLUE, 2.5), "regularized"))
    ends = [mean.min(), mean.max()]
    entries.append((ax.plot(ends, ends, color=INK, linewidth=0.8, linestyle="--")[0], "Poisson"))
    ax.set(xlabel=MEAN_LABEL, ylabel="Variance under the model")
    legend(ax, entries)
    return ax


def residual_variance(
    model: CellModel, *, n_variable: int | None = None, n_labels: int = N_LABELS, ax: Axes | None = None
) -> Axes:
    """Plot the variance of each gene's residuals against its mean. Triangles lie below the axis.

    Parameters
    ----------
    n_variable
        How many genes to colour as variable. By default as many as `variable_genes` chooses.
    n_labels
        How many of the most variable genes to name.
    """
    check_number("n_labels", n_labels, 0)
    return draw_residual_variance(model, variable_mask(model, n_variable), int(n_labels), ax=ax)


def draw_residual_variance(
    model: CellModel, variable: np.ndarray, n_labels: int = N_LABELS, *, ax: Axes | None = None
) -> Axes:
    genes = modelled(model.genes.assign(is_variable=variable))
    mean, variance = genes["mean"], genes["residual_variance"]
    is_variable, is_below = genes["is_variable"], variance < LEAST_VARIANCE
    ax = one_axes(ax)
    log_scale(ax, "xy")
    others = points(ax, mean[~is_variable & ~is_below], variance[~is_variable & ~is_below], GREY, 2.5)
    chosen = points(ax, mean[is_variable & ~is_below], variance[is_variable & ~is_below], RED, 3)
    points(ax, mean[is_below], np.full(is_below.sum(), LEAST_VARIANCE), GREY, 4, marker="v")
    line = ax.axhline(1, color=INK, linewidth=0.8, linestyle="--")
    ax.set(xlabel=MEAN_LABEL, ylabel="Residual variance")
    ax.margins(y=0.08)
    top = genes[is_variable & ~is_below].nlargest(n_labels, "residual_variance")
    label_points(ax, top["mean"], top["residual_variance"], gene_names(top))
    legend(
        ax, [(chosen, f"variable ({is_variable.sum():,})"), (others, "other genes"), (line, "noise alone")]
    )
    return ax


def gene_depth(model: CellModel, gene: str | int, *, ax: Sequence[Axes] | None = None) -> np.ndarray:
    """Plot one gene against the cells' total UMIs: its counts, and then its residuals.

    Lines join the means of cells of similar depth.

    Parameters
    ----------
    gene
        Its id, or its symbol if the counts came with symbols.
    ax
        Two Axes to draw on. By default a new figure.

    Returns
    -------
    numpy.ndarray
        The Axes before and after.
    """
    genes = model.genes
    row = find_gene(genes, gene)
    if np.isnan(genes["theta"].iloc[row]):
        raise InputError(
            f"{str(gene)!r} was not modelled ({genes['status'].iloc[row]}), so it has no residuals. "
            "Choose a gene whose status in model.genes is 'ok'."
        )
    counts, residuals = before_and_after(model, [row])
    axes = panels(ax, 2, 2, PAIR_SIZE)
    draw_depth(axes, model.depth.to_numpy(), counts[0], residuals[0], gene_names(genes.iloc[[row]])[0])
    return axes


def modelled(genes: pd.DataFrame) -> pd.DataFrame:
    return genes[genes["theta"].notna()]


def variable_mask(model: CellModel, n_variable: int | None = None) -> np.ndarray:
    """Mark the variable genes by row, since several may share a name."""
    return np.isin(np.arange(len(model.theta)), model.state.variable_rows(n_variable))


def before_and_after(model: CellModel, rows: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the counts and the residuals of some genes, a row for each."""
    distinct, places = np.unique(rows, return_inverse=True)
    mask = np.isin(np.arange(len(model.theta)), distinct)
    residuals, counts = (
        np.asarray(table) if model.genes_in_rows and isinstance(table, pd.DataFrame) else np.asarray(table).T
        for table in (model.residuals(genes=mask), model.counts(mask))
    )
    return counts[places], residuals[places]


def draw_depth(
    axes: np.ndarray, depth: np.ndarray, counts: np.ndarray, residuals: np.ndarray, name: str
) -> None:
    """Draw a gene's counts on the first axes, and its residuals on the second."""
    cells = np.flatnonzero(depth > 0)
    bins = np.array_split(cells[np.argsort(depth[cells])], min(len(cells) // CELLS_PER_BIN + 2, N_DEPTH_BINS))
    stages = (("before", "UMIs", counts), ("after", "Pearson residual", residuals))
    for ax, (stage, label, values) in zip(axes, stages, strict=True):
        log_scale(ax, "x")
        points(ax, depth[cells], values[cells], BLUE, 2.5, alpha=0.35)
        middles, means = zip(*((np.median(depth[part]), values[part].mean()) for part in bins), strict=True)
        ax.plot(middles, means, color=RED, linewidth=1.8)
        ax.set(xlabel="Total UMIs of the cell", ylabel=label)
        ax.set_title(f"{plain(name)}, {stage}", loc="left", fontsize=9.5, fontweight="bold", y=1)
    axes[1].axhline(0, color=INK, linewidth=0.7)
