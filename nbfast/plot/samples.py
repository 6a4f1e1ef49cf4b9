"""The samples on a plane: two principal components, or a map of their distances."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nbfast.bulk.fit import DeseqFit
from nbfast.bulk.transforms.likeness import classical_scaling, euclidean_distances
from nbfast.bulk.transforms.views import N_TOP, sample_components
from nbfast.core.arguments import Distance, Grouping
from nbfast.core.errors import InputError, check_choice, check_count
from nbfast.data.components import Components
from nbfast.plot.canvas import INK, PALETTE, SLATE, SMALL, legend, one_axes, plain, points
from nbfast.plot.groups import MARKERS, Fit, by_sample, colors_of, design_groups, is_continuous, levels_of
from nbfast.plot.names import label_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Beyond these, names cover each other or the plot.
MOST_NAMED, MOST_TICKS, MOST_IN_LEGEND = 16, 32, 16
N_STRAYS = 3  # Among many samples, only those farthest from their group are named.
BESIDE = {"loc": "upper left", "bbox_to_anchor": (1.02, 1)}


def pca(
    data: Fit | pd.DataFrame | Components,
    color: Grouping = None,
    *,
    marker: Grouping = None,
    pcs: tuple[int, int] = (1, 2),
    n_top: int | None = N_TOP,
    gene_axis: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the samples on two principal components of the most variable genes.

    As in DESeq2's plotPCA, genes are centred and not scaled, and the shares of variance are among them.

    Parameters
    ----------
    data
        A fit, whose blind `vst` is used; a table from `vst` or `rlog`; or what `pca` or `glm_pca` gave.
    color, marker
        What colour and shape show: a column of the fit's sample sheet, a Series by sample, or a value for
        each sample. For a fit, the colour is by default the design's last factor.
    pcs
        The numbers of the two components, from 1.
    n_top
        How many genes to use. None is all.
    gene_axis
        For a table: 0 if genes are rows, 1 if they are columns. By default rows, unless `color` names them.
    """
    if isinstance(data, Components):
        found, fit = data, None
        colors = None if color is None else by_sample(color, "color", data.scores.index, None)
    else:
        table, colors, fit = transformed_table(data, color, gene_axis)
        found = sample_components(table, table.shape[1], n_top)
    if len(pcs) != 2:
        raise InputError(f"pcs is {pcs!r}. Give the numbers of two components, as in (1, 3).")
    for number in pcs:
        check_count("pcs", number, 1, len(found.variance))
    names = [f"PC{number} ({found.variance_ratio.iloc[number - 1]:.0%} of variance)" for number in pcs]
    return _draw_plane(
        ax, found.scores.iloc[:, np.subtract(pcs, 1)].set_axis(names, axis=1), colors, marker, fit
    )


def mds(
    data: Fit | pd.DataFrame,
    color: Grouping = None,
    *,
    marker: Grouping = None,
    method: Distance = "vst",
    gene_axis: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Map the samples so that their distances are kept as well as a plane can, by classical scaling.

    `method` is as for `distances`, and the rest as for `pca`.
    """
    table, colors, fit = transformed_table(data, color, gene_axis)
    places = classical_scaling(distances_of(table, fit, method))
    return _draw_plane(
        ax, pd.DataFrame(places, table.columns, ["Dimension 1", "Dimension 2"]), colors, marker, fit
    )


def distances_of(table: pd.DataFrame, fit: Fit | None, method: Distance) -> np.ndarray:
    if method == "vst":
        return euclidean_distances(table.to_numpy(np.float64))
    check_choice("method", method, Distance)
    if not isinstance(fit, DeseqFit):
        raise InputError("Poisson distances are found from the counts of samples. Give a fit from deseq.")
    return fit.distances(method).to_numpy(copy=True)


def _draw_plane(
    ax: Axes | None, places: pd.DataFrame, colors: pd.Series | None, marker: Grouping, fit: Fit | None
) -> Axes:
    shapes = None if marker is None else by_sample(marker, "marker", places.index, fit)
    if shapes is not None and len(levels_of(shapes)[1]) > len(MARKERS):
        raise InputError(f"marker has more groups than the {len(MARKERS)} shapes. Show it by color instead.")
    ax, scores = one_axes(ax), places.to_numpy()
    groups = _draw_samples(ax, scores, colors, shapes)
    ax.set(xlabel=places.columns[0], ylabel=places.columns[1])
    ax.margins(0.12)
    offsets = scores - pd.DataFrame(scores).groupby(groups).transform("median").to_numpy()
    named = np.argsort(-np.hypot(*offsets.T))[: N_STRAYS if len(scores) > MOST_NAMED else None]
    label_points(ax, scores[named, 0], scores[named, 1], places.index[named], scores)
    return ax


def transformed_table(
    data: Any, color: Any, gene_axis: int | None, uses_all: bool = True
) -> tuple[pd.DataFrame, pd.Series | None, Fit | None]:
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
    if (
        min(table.shape) < 1 + uses_all
        or not is_numeric
        or (uses_all and not np.isfinite(table.to_numpy(np.float64)).all())
    ):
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
    palette = [SLATE] if colors is None or scale is not None else colors_of(colors)
    forms = forms + np.array(marks)[groups]
    for form in np.unique(forms):
        chosen = forms == form
        paint: dict[str, Any] = {"c": [palette[code] for code in groups[chosen]]}
        if scale is not None:
            paint = {"c": scale[chosen], "vmin": scale.min(), "vmax": scale.max(), "plotnonfinite": True}
        cloud = ax.scatter(scores[chosen, 0], scores[chosen, 1], marker=MARKERS[form], **paint, **style)
    if scale is not None:
        colorbar(ax, cloud, plain(scale.name or ""))
    entries = []
    if colors is not None and 0 < len(group_names) <= MOST_IN_LEGEND:
        shown = [(palette[code], MARKERS[marks[code]], name) for code, name in enumerate(group_names)]
        entries += keys(ax, colors.name, shown)
    if shapes is not None:
        entries += keys(ax, shapes.name, [(INK, MARKERS[code], name) for code, name in enumerate(form_names)])
    if entries:
        legend(ax, entries, **(BESIDE if scale is None else {}))
    return groups


def keys(ax: Axes, heading: object, shown: list[tuple[str, str, str]]) -> list[tuple[Any, str]]:
    entries = [(points(ax, [], [], color, marker=marker), plain(name)) for color, marker, name in shown]
    return entries if heading is None else [(points(ax, [], [], "none"), f"{plain(heading)}:"), *entries]


def colorbar(ax: Axes, image: Any, label: str) -> None:
    bar = ax.figure.colorbar(image, ax=ax, shrink=0.7, aspect=25, pad=0.03)
    bar.set_label(label, fontsize=SMALL)
    bar.ax.tick_params(labelsize=SMALL)
    bar.outline.set_visible(False)
