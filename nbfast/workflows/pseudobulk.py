"""Sum the counts of groups of cells, or of technical replicates, into samples."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from nbfast.cells.covariates import side_by_side
from nbfast.core.arguments import ByCell, Cluster, CountsLike, TableLike
from nbfast.core.errors import InputError, counted, listed
from nbfast.core.resources import check_dense_size
from nbfast.core.runner import Runner
from nbfast.data.cell_tables import columns_for
from nbfast.data.count_table import CountTable, aligned_lengths
from nbfast.data.counts import N_CELLS, Counts
from nbfast.data.group_sums import sum_groups
from nbfast.data.join import join_rows
from nbfast.data.labels import Labels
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
    table = _constant_columns(side_by_side(keys, others), group, firsts).set_axis(names)
    table[N_CELLS] = np.bincount(group)
    frame = CountTable(sums.values, labels.genes, names, copy=False)
    frame.annotations = source.annotations
    if source.lengths is not None:
        frame.lengths = _pooled_lengths(source, group, frame)
    return Pseudobulk(frame, table)


def summed(source: Counts, group: np.ndarray, names: pd.Index, runner: Runner) -> Counts:
    """Make a sample of each numbered group."""
    genes = source.labels.genes
    check_dense_size((len(genes), len(names)), 8, "Check that no column of cell ids is among the groups.")
    if isinstance(source.values, np.ndarray):  # Technical replicates, whose counts may need 64 bits.
        sums, values = (
            np.empty((len(names), len(genes)), np.int64),
            np.asarray(source.for_bulk(runner.threads)),
        )
        members = np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1])
        for total, columns in zip(sums, members, strict=True):
            values.take(columns, axis=1).sum(axis=1, dtype=np.int64, out=total)
    else:
        sums = sum_groups(source, np.arange(len(genes)), group, runner).sums
    return Counts(sums.T, Labels(genes, names, "sample"), annotations=source.annotations)


def number_groups(keys: pd.DataFrame, argument: str) -> tuple[np.ndarray, np.ndarray]:
    """Number the groups in sorted order, and find the first cell of each."""
    if keys.columns.empty:
        raise InputError(
            f"{argument} is empty. Name the columns that define a group, such as ['donor', 'day']."
        )
    group = np.zeros(len(keys), np.int64)
    for name, column in keys.items():
        if column.hasnans:
            missing = column.index[column.isna()]
            raise InputError(
                f"{name!r} is missing for {counted(len(missing), 'cell')}: {listed(missing)}. "
                "Label those cells, or remove them."
            )
        codes = pd.Categorical(column).codes.astype(np.int64)
        _, firsts, group = np.unique(
            group * (codes.max() + 1) + codes, return_index=True, return_inverse=True
        )
    return group, firsts


def group_names(keys: pd.DataFrame) -> pd.Index:
    names = pd.Index(["_".join(map(str, labels)) for labels in keys.itertuples(index=False)])
    # ("a_b", "c") and ("a", "b_c") would collide.
    return names if names.is_unique else pd.Index([f"{name}_{k + 1}" for k, name in enumerate(names)])


def _constant_columns(table: pd.DataFrame, group: np.ndarray, firsts: np.ndarray) -> pd.DataFrame:
    def is_constant(column: pd.Series) -> bool:
        codes = pd.factorize(column)[0]
        return bool((codes == codes[firsts][group]).all())

    return table.iloc[firsts, [is_constant(column) for _, column in table.items()]].copy()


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
