"""Plots of a `fit` from `deseq`, its `results`, and a `model` from `regularized_nb` or `sctransform`.

Each draws on the matplotlib Axes `ax`, by default in a new figure, and returns what it drew on.
"""

from nbfast.plot.cells import barcode_ranks, components
from nbfast.plot.checks import check
from nbfast.plot.comparisons import ma, pvalues, volcano
from nbfast.plot.fits import dispersions, gene_counts
from nbfast.plot.models import gene_depth, residual_variance, variance_mean
from nbfast.plot.quality import qc
from nbfast.plot.samples import distances, pca

__all__ = [
    "barcode_ranks",
    "check",
    "components",
    "dispersions",
    "distances",
    "gene_counts",
    "gene_depth",
    "ma",
    "pca",
    "pvalues",
    "qc",
    "residual_variance",
    "variance_mean",
    "volcano",
]
