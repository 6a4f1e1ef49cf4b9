"""How samples resemble each other: principal components and distances."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nbfast.bulk.fit import DeseqFit
from nbfast.core.arguments import Grouping
from nbfast.core.errors import InputError, check_choice, check_number
from nbfast.core.runner import split_evenly
from nbfast.plot.canvas import BLUE, INK, PALETTE, SMALL, legend, one_axes, plain, points
from nbfast.plot.groups import MARKERS, by_sample, color_of, design_groups, is_continuous, levels_of
from nbfast.plot.names import label_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes

N_TOP = 500  # DESeq2's ntop
VALUES_PER_PIECE = 2_000_000  # Genes are centred in pieces, so that the table is never copied whole.
# Beyond these, names cover each other or the plot.
MOST_NAMED, MOST_TICKS, MOST_IN_LEGEND = 16, 32, 16
N_STRAYS = 3  # Among many samples, only those farthest from their group are named.
BESIDE = {"loc": "upper left", "bbox_to_anchor": (1.02, 1)}


def pca(
    data: DeseqFit | pd.DataFrame,
    color: Grouping = None,
    *,
    marker: Grouping = None,
    n_top: int = N_TOP,
    gene_axis: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the samples on the first two principal components of the most variable genes.

    As in DESeq2's plotPCA, genes are centred and not scaled, and the shares of variance are among them.

    Parameters
    ----------
    data
        A fit, whose blind `vst` is used, or a table from `vst` or `rlog`.
    color, marker
        What colour and shape show: a column of the fit's sample sheet, a Series by sample, or a value for
        each sample. For a fit, the colour is by default the design's last factor.
    n_top
        How many genes to use.
    gene_axis
        For a table: 0 if genes are rows, 1 if they are columns. By default rows, unless `color` names them.
    """
    check_number("n_top", n_top, 2)
    table, colors, fit = _prepare(data, color, gene_axis)
    shapes = None if marker is None else by_sample(marker, "marker", table.columns, fit)
    if shapes is not None and len(levels_of(shapes)[1]) > len(MARKERS):
        raise InputError(f"marker has more groups than the {len(MARKERS)} shapes. Show it by color instead.")
    scores, shares = principal_components(table.to_numpy(np.float64), int(n_top))
    ax = one_axes(ax)
    groups = _draw_samples(ax, scores, colors, shapes)
    ax.set(xlabel=f"PC1 ({shares[0]:.0%} of variance)", ylabel=f"PC2 ({shares[1]:.0%} of variance)")
    ax.margins(0.12)
    offsets = scores - pd.DataFrame(scores).groupby(groups).transform("median").to_numpy()
    named = np.argsort(-np.hypot(*offsets.T))[: N_STRAYS if len(scores) > MOST_NAMED else None]
    label_points(ax, scores[named, 0], scores[named, 1], table.columns[named])
    return ax


def distances(
    data: DeseqFit | pd.DataFrame,
    color: Grouping = None,
    *,
    gene_axis: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the Euclidean distances between samples, over all genes, in the order of complete linkage.

    Parameters
    ----------
    data
        A fit, whose blind `vst` is used, or a table from `vst` or `rlog`.
    color
        Groups to mark along the top, given as for `pca`. A continuous variable is not marked.
    gene_axis
        For a table: 0 if genes are rows, 1 if they are columns. By default rows, unless `color` names them.
    """
    from scipy.cluster.hierarchy import leaves_list, linkage

    table, colors, _ = _prepare(data, color, gene_axis)
    apart = _distances(table.to_numpy(np.float64))
    n_samples = len(apart)
    order = leaves_list(linkage(apart[np.triu_indices(n_samples, 1)], "complete"))
    np.fill_diagonal(apart, np.nan)  # Its zeros would use up half of the colour scale.
    ax = one_axes(ax)
    image = ax.imshow(apart[np.ix_(order, order)], cmap="Blues_r", aspect="auto", interpolation="none")
    image.set_cmap(image.get_cmap().with_extremes(bad=INK))
    colorbar(ax, image, "Distance")
    names = [plain(name) for name in table.columns[order]] if n_samples <= MOST_TICKS else []
    size = SMALL if n_samples <= MOST_NAMED else 6
    ax.set_yticks(range(len(names)), names, fontsize=size)
    ax.set_xticks(range(len(names)), names, fontsize=size, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_xlabel("" if names else f"{n_samples:,} samples")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    if colors is not None and not is_continuous(colors):
        _mark_groups(ax, colors.iloc[order])
    return ax


def principal_components(values: np.ndarray, n_top: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the samples' first two scores, and the share of variance in each, from genes by samples."""
    variance = np.concatenate([values[rows].var(axis=1) for rows in _pieces(values)])
    top = values[np.argsort(-variance, kind="stable")[:n_top]]
    _, singular, directions = np.linalg.svd(top - top.mean(axis=1, keepdims=True), full_matrices=False)
    scores = directions[:2].T * singular[:2]
    # Signs are arbitrary. Fixing them gives the same picture on every machine.
    scores *= np.sign(scores[np.abs(scores).argmax(axis=0), [0, 1]])
    return scores, singular[:2] ** 2 / (np.sum(singular**2) or 1)


def _distances(values: np.ndarray) -> np.ndarray:
    products = np.zeros((values.shape[1],) * 2)
    for rows in _pieces(values):
        centred = values[rows] - values[rows].mean(axis=1, keepdims=True)
        products += centred.T @ centred
    squares = np.diag(products)
    return np.sqrt(np.maximum(squares[:, None] + squares - 2 * products, 0))


def _pieces(values: np.ndarray) -> list[slice]:
    return list(split_evenly(len(values), max(VALUES_PER_PIECE // values.shape[1], 1)))


def _prepare(
    data: Any, color: Any, gene_axis: int | None
) -> tuple[pd.DataFrame, pd.Series | None, DeseqFit | None]:
    """Return the table with genes in rows, what colours the samples, and the fit if there is one."""
    check_choice("gene_axis", gene_axis, (None, 0, 1))
    fit = None
    if hasattr(data, "genes_in_rows") and hasattr(data, "vst"):
        fit, data, gene_axis = data, data.vst(), int(not data.genes_in_rows)
        color = next(iter(design_groups(fit)), None) if color is None else color
    elif not isinstance(data, pd.DataFrame):
        raise InputError(f"data is a {type(data).__name__}. Give a fit, or the DataFrame from vst or rlog.")
    elif gene_axis is None and isinstance(color, pd.Series):
        gene_axis = int(data.index.isin(color.index).all() and not data.columns.isin(color.index).all())
    table = data.T if gene_axis else data
    is_numeric = all(map(pd.api.types.is_numeric_dtype, set(data.dtypes)))
    if min(table.shape) < 2 or not is_numeric or not np.isfinite(table.to_numpy(np.float64)).all():
        raise InputError(
            "The table needs 2 or more genes and samples, and only finite numbers. Use vst or rlog."
        )
    return table, None if color is None else by_sample(color, "color", table.columns, fit), fit


def _draw_samples(
    ax: Axes, scores: np.ndarray, colors: pd.Series | None, shapes: pd.Series | None
) -> np.ndarray:
    """Draw the points and their legend, and return each sample's colour group."""
    ungrouped: tuple[np.ndarray, list[str]] = np.zeros(len(scores), int), []
    scale = colors.astype(float) if colors is not None and is_continuous(colors) else None
    groups, group_names = ungrouped if colors is None or scale is not None else levels_of(colors)
    forms, form_names = ungrouped if shapes is None else levels_of(shapes)
    style: dict[str, Any] = {
        "s": 60 if len(scores) <= MOST_TICKS else 26,
        "edgecolors": "white",
        "linewidths": 0.5,
    }
    # Once the colours run out, and if shapes are free, shapes tell the groups apart.
    marks = [(code // len(PALETTE)) % len(MARKERS) * (shapes is None) for code in range(groups.max() + 1)]
    forms = forms + np.array(marks)[groups]
    for form in np.unique(forms):
        chosen = forms == form
        paint: dict[str, Any] = {"c": [color_of(code) for code in groups[chosen]] if group_names else BLUE}
        if scale is not None:
            paint = {"c": scale[chosen], "vmin": scale.min(), "vmax": scale.max(), "plotnonfinite": True}
        cloud = ax.scatter(scores[chosen, 0], scores[chosen, 1], marker=MARKERS[form], **paint, **style)
    if scale is not None:
        colorbar(ax, cloud, plain(scale.name or ""))
    entries = []
    if colors is not None and 0 < len(group_names) <= MOST_IN_LEGEND:
        keys = [(color_of(code), MARKERS[marks[code]], name) for code, name in enumerate(group_names)]
        entries += _keys(ax, colors.name, keys)
    if shapes is not None:
        entries += _keys(
            ax, shapes.name, [(INK, MARKERS[code], name) for code, name in enumerate(form_names)]
        )
    if entries:
        legend(ax, entries, **(BESIDE if scale is None else {}))
    return groups


def _keys(ax: Axes, heading: object, keys: list[tuple[str, str, str]]) -> list[tuple[Any, str]]:
    entries = [(points(ax, [], [], color, marker=marker), plain(name)) for color, marker, name in keys]
    return entries if heading is None else [(points(ax, [], [], "none"), f"{plain(heading)}:"), *entries]


def colorbar(ax: Axes, image: Any, label: str) -> None:
    bar = ax.figure.colorbar(image, ax=ax, shrink=0.7, aspect=25, pad=0.03)
    bar.set_label(label, fontsize=SMALL)
    bar.ax.tick_params(labelsize=SMALL)
    bar.outline.set_visible(False)


def _mark_groups(ax: Axes, groups: pd.Series) -> None:
    from matplotlib.colors import to_rgba_array

    codes, names = levels_of(groups)
    if len(names) > len(PALETTE):
        return
    n_samples = len(codes)
    extent = (-0.5, n_samples - 0.5, -0.5 - 0.01 * n_samples, -0.5 - 0.05 * n_samples)
    ax.imshow(to_rgba_array(PALETTE)[None, codes], extent=extent, aspect="auto", interpolation="none")
    ax.set_ylim(n_samples - 0.5, extent[3])
    keys = _keys(ax, None, [(color_of(code), "s", name) for code, name in enumerate(names)])
    n_columns = max(1, 44 // (max(len(label) for _, label in keys) + 4))  # A row holds about 44 letters.
    legend(ax, keys, loc="lower left", bbox_to_anchor=(0, 1), ncols=n_columns)
