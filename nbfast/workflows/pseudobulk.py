"""Sum the counts of groups of cells, or of technical replicates, into samples."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from nbfast.cells.covariates import side_by_side
from nbfast.core.arguments import ByCell, Cluster, CountsLike, TableLike
from nbfast.core.runner import Runner
from nbfast.data.cell_tables import columns_for
from nbfast.data.count_table import CountTable, aligned_lengths
from nbfast.data.counts import Counts
from nbfast.data.group_sums import summed
from nbfast.data.groups import group_names, group_sheet, number_groups
from nbfast.data.join import join_rows
from nbfast.io.inputs import open_counts
from nbfast.io.sample_sheet import open_table


class Pseudobulk(NamedTuple):
    """Summed counts with genes in rows, and their sample table."""

    counts: pd.DataFrame
    samples: pd.DataFrame


def pseudobulk(
    counts: CountsLike,
    by: ByCell,
    samples: TableLike | None = None,
    *,
    layer: str | None = None,
    gene_axis: Literal[0, 1] | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    client: Cluster = None,
) -> Pseudobulk:
    """Sum counts within groups, ready for `deseq`. It also adds up technical replicates of bulk samples.

    Parameters
    ----------
    counts
        Raw counts, as for `regularized_nb`.
    by
        Names of columns of `samples`, a DataFrame by cell, or a label for each cell.
    samples
        A table by cell, or its path. By default an AnnData's `obs`.
    layer, gene_axis, threads, progress, client
        As in `deseq`.

    Returns
    -------
    counts : pandas.DataFrame
        Genes by groups. A group's name joins its labels with "_".
    samples : pandas.DataFrame
        By group: the columns that are constant within every group, and `n_cells`.

    Examples
    --------
    >>> counts, samples = nbfast.pseudobulk(adata, ["donor", "cell_type"])
    """
    sheet = open_table(samples, "samples")
    by_cell = by if sheet is None and hasattr(by, "shape") else sheet
    source = open_counts(counts, "cell", by_cell, layer, gene_axis)
    labels = source.labels
    known = source.obs if sheet is None else join_rows(sheet, labels.columns, what="samples", unit="cell")
    keys = columns_for(known, by, "by")
    group, firsts = number_groups(keys, "by")
    names = group_names(keys.iloc[firsts])
    sums = summed(source, group, names, Runner.of(threads, progress, client, source.is_stored))
    others = known.drop(columns=list(keys), errors="ignore")
    table = group_sheet(side_by_side(keys, others), group, firsts, names)
    frame = CountTable(sums.values, labels.genes, names, copy=False)
    frame.annotations = source.annotations
    if source.lengths is not None:
        frame.lengths = _pooled_lengths(source, group, frame)
    return Pseudobulk(frame, table)


def _pooled_lengths(source: Counts, group: np.ndarray, summed: pd.DataFrame) -> pd.DataFrame:
    """Average the replicates' transcript lengths by abundance, which is count over length."""
    assert source.lengths is not None
    genes = source.labels.genes
    # A length that was lost stays missing, and stops a fit that needs it.
    lengths = aligned_lengths(source.lengths, genes, source.labels.columns).to_numpy()
    members = np.eye(summed.shape[1])[group]
    abundance, plain = (source.values / lengths) @ members, lengths @ members / members.sum(axis=0)
    pooled = np.divide(summed.to_numpy(), abundance, out=plain, where=abundance > 0)
    pooled[np.isnan(abundance)] = np.nan
    return pd.DataFrame(pooled, genes, summed.columns)
