"""Sum counts over groups of genes and groups of cells, in whichever order they are stored."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nbfast._kernels import matrices
from nbfast.core.resources import check_dense_size
from nbfast.core.runner import Runner, in_parts
from nbfast.data.compressed import Compressed, is_plain
from nbfast.data.counts import Counts
from nbfast.data.labels import Labels
from nbfast.data.stored import Chunk

ENTRIES_PER_SUM = 4  # A thread of its own pays while it has this many entries for each of its sums.


class GroupSums(NamedTuple):
    """Groups of cells by groups of genes, and if asked for, how many genes each cell has."""

    sums: np.ndarray
    cell_genes: np.ndarray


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


def sum_groups(
    counts: Counts,
    gene_group: np.ndarray,
    cell_group: np.ndarray,
    runner: Runner,
    *,
    counts_genes: bool = False,
) -> GroupSums:
    """Groups are numbered from 0."""
    if counts.is_stored:
        chunks = counts.values.chunks()
    else:
        values = counts.values if is_plain(counts.values) else counts.compressed(runner.threads).values
        matrix = values.to_scipy() if isinstance(values, Compressed) else values
        chunks = [Chunk(matrix.T, slice(0, len(cell_group)), None, None, 0)]
    sums, cell_genes = np.zeros((cell_group.max() + 1, gene_group.max() + 1), np.int64), []
    with counts.naming_faults():
        for groups, part in runner.map(
            "summing", _of_chunk, chunks, len(chunks), gene_group, cell_group, counts_genes
        ):
            if len(chunks) == 1 and len(groups) == len(sums):
                return part
            sums[groups] += part.sums
            cell_genes.append(part.cell_genes)
    return GroupSums(sums, np.concatenate(cell_genes))


def _of_chunk(
    chunk: Chunk, gene_group: np.ndarray, cell_group: np.ndarray, counts_genes: bool, threads: int
) -> tuple[np.ndarray, GroupSums]:
    own = cell_group[chunk.first : chunk.first + chunk.n_cells]
    is_present = np.bincount(own - own.min()) > 0
    groups, local = own.min() + np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[own - own.min()]
    matrix, sums = chunk.read(), None
    if chunk.cells is None and chunk.genes is None and is_plain(matrix):
        sums = _summed(matrix, gene_group, local, threads)
    if sums is None:  # The checked copy is in order, or names what is wrong.
        matrix = chunk.with_source(matrix).load(threads).to_scipy().T
        sums = _summed(matrix, gene_group, local, threads)
    assert sums is not None
    return groups, GroupSums(
        sums,
        matrix.count_nonzero(axis=1) if counts_genes and matrix.format == "csc" else np.diff(matrix.indptr),
    )


def _summed(matrix: Any, gene_group: np.ndarray, cell_group: np.ndarray, threads: int) -> np.ndarray | None:
    shape = int(cell_group.max()) + 1, int(gene_group.max()) + 1
    places = cell_group.astype(np.int64) * shape[1], gene_group.astype(np.int64)
    n_parts = max(1, min(threads, matrix.nnz // (ENTRIES_PER_SUM * shape[0] * shape[1])))
    by_row = places if matrix.format == "csr" else places[::-1]
    order = np.argsort(by_row[0], kind="stable")  # One group's sums then stay in the cache.
    ends = np.append(0, np.cumsum(np.diff(matrix.indptr)[order], dtype=np.int64))
    rows = np.split(order, np.searchsorted(ends, np.arange(1, n_parts) * (matrix.nnz / n_parts)))
    sums = np.zeros((n_parts, shape[0] * shape[1]), np.int64)
    add = partial(matrices.add_entries, matrix.indptr.astype(np.int64), matrix.indices, matrix.data)
    if not all(in_parts(lambda k: add(rows[k], by_row[0], by_row[1], sums[k]), n_parts)):
        return None
    return (sums.sum(axis=0) if n_parts > 1 else sums).reshape(shape)
