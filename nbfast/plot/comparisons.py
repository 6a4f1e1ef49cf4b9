"""Plots of a table of results."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, check_number, listed
from nbfast.data.headings import gene_names
from nbfast.plot.canvas import (
    BLUE,
    GREY,
    INK,
    RED,
    SLATE,
    legend,
    log_scale,
    one_axes,
    plain,
    points,
    say,
    title,
)
from nbfast.plot.names import label_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLUMNS = ("baseMean", "log2FoldChange", "pvalue", "padj")
NOT_SIGNIFICANT = "not significant"
COLORS = {NOT_SIGNIFICANT: GREY, "down": BLUE, "up": RED, "significant": INK}
SHOWN_SHARE = 0.998  # Of fold changes. The few beyond would flatten the rest of an MA plot.
LONGEST_TITLE = 56
N_BINS = 40
FEW_GENES = 300  # They have room for larger points.


def ma(results: pd.DataFrame, *, alpha: float | None = None, ax: Axes | None = None) -> Axes:
    """Plot each gene's log2 fold change against its mean count. Triangles lie beyond the axis.

    Parameters
    ----------
    alpha
        Genes with a smaller `padj` are coloured. By default the table's own. One from a file has none.
    """
    kinds, ax = calls(results, alpha), one_axes(ax)
    mean, change = (results[name].to_numpy(np.float64) for name in COLUMNS[:2])
    shown = (mean > 0) & np.isfinite(change)
    limit = max(np.quantile(np.abs(change[shown]), SHOWN_SHARE) if shown.any() else 0, 1)
    limit = 1.15 * max(limit, results.attrs.get("lfc_threshold", 0))
    log_scale(ax, "x")
    beyond = np.sign(change) * (np.abs(change) > limit)
    _draw_calls(ax, mean, change.clip(-limit, limit), kinds, shown, beyond)
    for level in {0, *results.attrs.get("thresholds", ())}:
        ax.axhline(level, color=INK, linewidth=0.7, linestyle="--" if level else "-")
    ax.set(xlabel="Mean normalized count", ylabel=_change_label(results), ylim=(-1.05 * limit, 1.05 * limit))
    _title(ax, results)
    return ax


def volcano(
    results: pd.DataFrame, *, alpha: float | None = None, n_labels: int = 10, ax: Axes | None = None
) -> Axes:
    """Plot each gene's p-value against its log2 fold change. Triangles at the top have p = 0.

    Parameters
    ----------
    alpha
        Genes with a smaller `padj` are coloured. By default the table's own. One from a file has none.
    n_labels
        How many of the most significant genes to name, by symbol if the table has symbols.
    """
    check_number("n_labels", n_labels, 0)
    kinds, ax = calls(results, alpha), one_axes(ax)
    change, p = (results[name].to_numpy(np.float64) for name in COLUMNS[1:3])
    shown = np.isfinite(change) & np.isfinite(p)
    height = -np.log10(np.where(p > 0, p, 1))
    top = max(height.max(initial=0), 1)
    height[p == 0] = 1.05 * top
    _draw_calls(ax, change, height, kinds, shown, p == 0)
    for level in results.attrs.get("thresholds", ()):
        ax.axvline(level, color=INK, linewidth=0.7, linestyle="--")
    limit = 1.1 * np.abs(change[shown]).max(initial=1)
    ax.set(xlabel=_change_label(results), ylabel="−log10 p-value")
    ax.set(xlim=(-limit, limit), ylim=(-0.02 * top, 1.12 * top))
    order = ranking(results)
    best = order[(shown & (kinds != NOT_SIGNIFICANT))[order]][: int(n_labels)]
    label_points(ax, change[best], height[best], gene_names(results.iloc[best]))
    _title(ax, results)
    return ax


def pvalues(results: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the histogram of p-values, with the genes that were filtered out for a low count on top."""
    _check(results)
    ax = one_axes(ax)
    _title(ax, results)
    p = results["pvalue"].to_numpy(np.float64)
    if np.isnan(p).all():
        say(ax, "No gene has a p-value")
        return ax
    every, edges = np.histogram(p, N_BINS, (0, 1))
    adjusted, _ = np.histogram(p[results["padj"].notna().to_numpy()], N_BINS, (0, 1))
    entries = [(ax.stairs(adjusted, edges, fill=True, color=SLATE), f"tested ({adjusted.sum():,})")]
    if n_filtered := (every - adjusted).sum():
        filtered = ax.stairs(every, edges, baseline=adjusted, fill=True, color=GREY)
        entries.append((filtered, f"filtered out for a low count ({n_filtered:,})"))
    ax.set(xlabel="p-value", ylabel="Genes", xlim=(0, 1))
    legend(ax, entries)
    return ax


def calls(results: pd.DataFrame, alpha: float | None = None) -> pd.Categorical:
    """Call each gene up, down or not significant; only "significant" if the test has no direction."""
    _check(results)
    alpha = results.attrs.get("alpha") if alpha is None else alpha
    if alpha is None:
        raise InputError("The table does not record its false discovery rate. Pass it, as in alpha=0.1.")
    check_number("alpha", alpha, 0, 1, open_ends=True)
    is_called = results["padj"].to_numpy(np.float64) < alpha
    if not results.attrs.get("has_direction", True):
        return pd.Categorical.from_codes(is_called.astype(int), [NOT_SIGNIFICANT, "significant"])
    is_up = results["log2FoldChange"].to_numpy(np.float64) > 0
    return pd.Categorical.from_codes(is_called * (1 + is_up), [NOT_SIGNIFICANT, "down", "up"])


def ranking(results: pd.DataFrame) -> np.ndarray:
    """Order the rows by p-value, and those that underflow to the same one by their statistic."""
    strength = results["stat" if "stat" in results else "log2FoldChange"].to_numpy(np.float64)
    return np.lexsort((-np.abs(strength), results["pvalue"].to_numpy(np.float64)))


def _check(results: Any) -> None:
    if missing := [name for name in COLUMNS if name not in getattr(results, "columns", ())]:
        raise InputError(f"results has no column {listed(missing)}. Give the table from fit.results().")


def _draw_calls(
    ax: Axes, x: np.ndarray, y: np.ndarray, kinds: pd.Categorical, shown: np.ndarray, beyond: np.ndarray
) -> None:
    entries = []
    for kind in kinds.categories:
        genes = shown & (kinds == kind)
        size = 2.6 if genes.sum() > FEW_GENES else 4
        inside = genes & (beyond == 0)
        label = kind if kind == NOT_SIGNIFICANT else f"{kind} ({genes.sum():,})"
        entries.append((points(ax, x[inside], y[inside], COLORS[kind], size), label))
        for side, marker in ((1, "^"), (-1, "v")):
            if (outside := genes & (beyond == side)).any():
                points(ax, x[outside], y[outside], COLORS[kind], size + 2, marker=marker, alpha=0.9)
    legend(ax, entries[::-1])


def _change_label(results: pd.DataFrame) -> str:
    shrink = results.attrs.get("shrink")
    label = f"Shrunken log2 fold change ({shrink})" if shrink else "log2 fold change"
    contrast = results.attrs.get("fold_change")
    return (
        label if contrast == results.attrs.get("comparison") else f"{label}\n{plain(contrast, LONGEST_TITLE)}"
    )


def _title(ax: Axes, results: pd.DataFrame) -> None:
    title(ax, plain(results.attrs.get("comparison", ""), LONGEST_TITLE))
