"""Plots of a `fit` from `deseq` or `mixed`, of its `results`, and of a `model` of cells.

Each draws on the matplotlib Axes `ax`, by default in a new figure, and returns what it drew on.
"""

from nbfast.plot.cells import barcode_ranks, components
from nbfast.plot.checks import check
from nbfast.plot.comparisons import ma, pvalues, volcano
from nbfast.plot.counts import gene_counts
from nbfast.plot.fits import dispersions
from nbfast.plot.heatmaps import distances, heatmap
from nbfast.plot.models import gene_depth, residual_variance, variance_mean
from nbfast.plot.quality import qc
from nbfast.plot.samples import mds, pca

__all__ = [
    "barcode_ranks",
    "check",
    "components",
    "dispersions",
    "distances",
    "gene_counts",
    "gene_depth",
    "heatmap",
    "ma",
    "mds",
    "pca",
    "pvalues",
    "qc",
    "residual_variance",
    "variance_mean",
    "volcano",
]
