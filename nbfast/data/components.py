"""Principal components, of samples or of cells."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Components:
    """Principal components, named "PC1", "PC2" and so on.

    Attributes
    ----------
    scores
        Samples or cells by components.
    loadings
        Genes by components. Each has length 1, and its largest entry is positive.
    variance
        The variance of each component's scores.
    variance_ratio
        The same, as a share of the variance of all the genes used.
    """

    scores: pd.DataFrame
    loadings: pd.DataFrame
    variance: pd.Series
    variance_ratio: pd.Series

    def __repr__(self) -> str:
        (n_rows, n), n_genes = self.scores.shape, len(self.loadings)
        share = f"{self.variance_ratio.sum():.1%} of the variance"
        return f"Components: {n:,} of {n_genes:,} genes in {n_rows:,} rows, with {share}"


def component_names(n: int) -> list[str]:
    return [f"PC{k + 1}" for k in range(n)]
