"""Tables as colours: genes by samples, and the distances between samples."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nbfast.bulk.transforms.views import most_variable
from nbfast.core.arguments import Distance, Genes, Grouping
from nbfast.core.errors import InputError, check_flags, check_number
from nbfast.data.headings import gene_names
from nbfast.data.labels import find_genes
from nbfast.plot.canvas import BLUE, INK, PALETTE, RED, SMALL, legend, one_axes, panels, plain
from nbfast.plot.groups import Fit, colors_of, is_continuous, levels_of
from nbfast.plot.samples import MOST_NAMED, MOST_TICKS, colorbar, distances_of, keys, transformed_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

N_GENES, MOST_GENES, MOST_GENES_NAMED = 20, 5000, 60
SHOWN_SHARE = 0.99  # of the values. The rest take the ends of the scale.


def heatmap(
    data: Fit | pd.DataFrame,
    genes: Genes | None = None,
    color: Grouping = None,
    *,
    center: bool = True,
    cluster_samples: bool = True,
    limit: float | None = None,
    gene_axis: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw some genes by samples, with the genes in the order of complete linkage.

    Parameters
    ----------
    data, color, gene_axis
        As for `distances`. A table may also be a fit's `coefficients`.
    genes
        Ids or a mask, or symbols if `data` is a fit that has them. By default the 20 most variable.
    center
        Whether each gene's mean is subtracted.
    cluster_samples
        Whether samples are ordered by likeness too. If not they keep their order, within any groups.
    limit
        The size at which the colours end. By default that of all but a hundredth of the values.
    """
    from matplotlib.colors import LinearSegmentedColormap

    check_flags(center=center, cluster_samples=cluster_samples)
    check_number("limit", 1 if limit is None else limit, 0, open_ends=True)
    table, groups, fit = transformed_table(data, color, gene_axis, genes is None)
    known = None if fit is None else fit.state.experiment.annotations
    known = table[[]] if known is None else known
    rows = most_variable(table.to_numpy(np.float64), N_GENES) if genes is None else find_genes(known, genes)
    values = table.iloc[rows].to_numpy(np.float64)
    if not 0 < len(rows) <= MOST_GENES or not np.isfinite(values).all():
        raise InputError(
            f"A heatmap takes 1 to {MOST_GENES:,} genes, whose values must be finite. Choose others."
        )
    values = values - values.mean(axis=1, keepdims=True) * center
    down = _clustered(values)
    if cluster_samples:
        across = _clustered(values.T)
    else:
        across = (
            np.arange(values.shape[1]) if groups is None else np.argsort(levels_of(groups)[0], kind="stable")
        )
    ax = panels(ax, 1, size=heatmap_size(len(rows)))[0]
    limit = limit or np.quantile(np.abs(values), SHOWN_SHARE) or 1
    scale = LinearSegmentedColormap.from_list("changes", [BLUE, "white", RED])
    image = ax.imshow(
        values[np.ix_(down, across)], scale, aspect="auto", interpolation="none", vmin=-limit, vmax=limit
    )
    colorbar(ax, image, "Difference from the gene's mean" if center else "")
    names = gene_names(known.iloc[rows[down]]) if len(rows) <= MOST_GENES_NAMED else []
    ax.set_yticks(range(len(names)), [plain(name) for name in names], fontsize=SMALL - 1)
    _name_samples(ax, table.columns[across], None if groups is None else groups.iloc[across], len(rows))
    return ax


def heatmap_size(n_genes: int) -> tuple[float, float]:
    return 5.6, 2 + 0.135 * min(max(n_genes, 16), MOST_GENES_NAMED)


def distances(
    data: Fit | pd.DataFrame,
    color: Grouping = None,
    *,
    method: Distance = "vst",
    gene_axis: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the distances between samples, over all genes, in the order of complete linkage.

    Parameters
    ----------
    data
        A fit, whose blind `vst` is used, or a table from `vst` or `rlog`.
    color
        Groups to mark along the top, given as for `pca`. A continuous variable is not marked.
    method
        As for `DeseqFit.distances`. "poisson" needs a fit.
    gene_axis
        For a table: 0 if genes are rows, 1 if they are columns. By default rows, unless `color` names them.
    """
    table, groups, fit = transformed_table(data, color, gene_axis)
    apart = distances_of(table, fit, method)
    order = _clustered(apart[np.triu_indices(len(apart), 1)])
    np.fill_diagonal(apart, np.nan)  # Its zeros would use up half of the colour scale.
    ax = one_axes(ax)
    image = ax.imshow(apart[np.ix_(order, order)], cmap="Greys_r", aspect="auto", interpolation="none")
    image.set_cmap(image.get_cmap().with_extremes(bad=INK))
    colorbar(ax, image, "Distance")
    names, size = _name_samples(
        ax, table.columns[order], None if groups is None else groups.iloc[order], len(order)
    )
    ax.set_yticks(range(len(names)), names, fontsize=size)
    return ax


def _clustered(values: np.ndarray) -> np.ndarray:
    """Order the rows of a table, or the items whose distances are listed pair by pair."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    is_single = values.ndim == 2 and len(values) == 1
    return np.zeros(1, int) if is_single else leaves_list(linkage(values, "complete"))


def _name_samples(
    ax: Axes, samples: pd.Index, groups: pd.Series | None, n_rows: int
) -> tuple[list[str], float]:
    names = [plain(name) for name in samples] if len(samples) <= MOST_TICKS else []
    size = SMALL if len(samples) <= MOST_NAMED else 6
    turned: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(
        range(len(names)),
        names,
        fontsize=size,
        **(turned if len(samples) <= MOST_NAMED else {"rotation": 90}),
    )
    ax.set_xlabel("" if names else f"{len(samples):,} samples")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    if groups is not None and not is_continuous(groups):
        _mark_groups(ax, groups, n_rows)
    return names, size


def _mark_groups(ax: Axes, groups: pd.Series, n_rows: int) -> None:
    from matplotlib.colors import to_rgba_array

    (codes, names), colors = levels_of(groups), colors_of(groups)
    if len(names) > len(PALETTE):
        return
    extent = (-0.5, len(codes) - 0.5, -0.5 - 0.01 * n_rows, -0.5 - 0.05 * n_rows)
    ax.imshow(to_rgba_array(colors)[None, codes], extent=extent, aspect="auto", interpolation="none")
    ax.set_ylim(n_rows - 0.5, extent[3])
    entries = keys(ax, None, [(color, "s", name) for color, name in zip(colors, names, strict=True)])
    n_columns = max(1, 44 // (max(len(label) for _, label in entries) + 4))  # A row holds about 44 letters.
    legend(ax, entries, loc="lower left", bbox_to_anchor=(0, 1), ncols=n_columns)
