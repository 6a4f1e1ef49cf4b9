"""Plots of fits, results and models. Each takes `ax` and returns what it drew on."""

from nbfast.plot.fits import dispersions, gene_counts
from nbfast.plot.results import ma, pvalues, volcano
from nbfast.plot.samples import distances, pca

__all__ = ["dispersions", "distances", "gene_counts", "ma", "pca", "pvalues", "volcano"]
