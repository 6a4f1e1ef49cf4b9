"""How far one tool's answer is from another's."""

from __future__ import annotations

import numpy as np
import pandas as pd

from bench.harness import Outcome
from nbfast.inference.adjustment import independent_filter

ALPHA = 0.1


def percentile_and_max(errors: np.ndarray | pd.Series) -> str:
    sizes = np.abs(np.asarray(errors, float))
    sizes = sizes[~np.isnan(sizes)]
    return f"{np.quantile(sizes, 0.99):.0e} / {sizes.max():.0e}" if len(sizes) else "-"


def table_errors(table: pd.DataFrame, reference: pd.DataFrame, is_wald: bool = True) -> dict[str, object]:
    """Compare tables of results. Genes whose contrast runs away in R get our p-value on both sides."""
    runaway = table["runaway"] if "runaway" in table else pd.Series(False, table.index)
    padj = reference["padj"]
    if runaway.any() and is_wald:
        p = reference["pvalue"].mask(runaway, table["pvalue"])
        padj = independent_filter(reference["baseMean"].to_numpy(), p.to_numpy(), ALPHA).padj
    ours, theirs = table[~runaway], reference[~runaway]
    return {
        "R's calls": int((reference["padj"] < ALPHA).sum()),
        "runaways": int(runaway.sum()),
        "calls that differ": int(((table["padj"] < ALPHA) != (padj < ALPHA)).sum()),
        "stat": percentile_and_max((ours["stat"] - theirs["stat"]) / np.maximum(theirs["stat"].abs(), 1)),
        "log2FoldChange": percentile_and_max(ours["log2FoldChange"] - theirs["log2FoldChange"]),
        "lfcSE": percentile_and_max(ours["lfcSE"] / theirs["lfcSE"] - 1),
        "dispersion": percentile_and_max(table["dispersion"] / reference["dispersion"] - 1),
    }


def matrix_differences(ours: Outcome, theirs: Outcome) -> pd.DataFrame | None:
    """Subtract the rows of the genes that both have."""
    mine, other = ours.matrix(), theirs.matrix()
    if mine is None or other is None:
        return None
    shared, here, there = np.intersect1d(mine[0], other[0], return_indices=True)
    return pd.DataFrame(mine[1][here] - other[1][there], [f"g{row}" for row in shared])


def in_brief(ours: Outcome, theirs: Outcome, options: dict[str, object]) -> str:
    """Sum up the agreement in a few words."""
    table, reference = ours.table(), theirs.table()
    if "padj" in table:
        errors = table_errors(table, reference, "reduced" not in options)
        if "shrink" in options:
            return f"fold change {errors['log2FoldChange']}"
        return "{} of {:,} calls differ".format(errors["calls that differ"], errors["R's calls"])
    if "value" in table:
        return f"relative {percentile_and_max(table['value'].to_numpy() / reference['value'].to_numpy() - 1)}"
    differences = matrix_differences(ours, theirs)
    assert differences is not None
    if "converged" in reference:
        differences = differences[reference["converged"] & np.isfinite(table["theta"])]
    sampled = " (peer samples)" if "flavor" in options else ""
    return f"RMS {np.sqrt(np.nanmean(differences.to_numpy() ** 2)):.0e}{sampled}"
