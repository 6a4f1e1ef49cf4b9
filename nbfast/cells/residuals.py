"""Pearson residuals and corrected counts of a model, for any genes of a chunk of cells."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nbfast._kernels import kernels
from nbfast.core.errors import InputError
from nbfast.core.runner import Runner, split, split_evenly
from nbfast.data.compressed import MAX_COUNT, Compressed, compress, narrowed
from nbfast.data.counts import Counts
from nbfast.data.labels import Labels
from nbfast.data.stored import Chunk, StoredCells
from nbfast.fitting.regressors import Regressors

VALUES_PER_BLOCK = 8_000_000  # About 10 ms
RESIDUALS_PER_PIECE = 250_000  # They stay in the cache until they are compressed or summed.
VALUES_PER_LAZY_CHUNK = 16_000_000  # 64 MB as float32


@dataclass(frozen=True, eq=False)
class LinearPart:
    """The thin product design @ coefficients.T, of cells by genes, that is taken from residuals."""

    design: Any
    coefficients: np.ndarray

    def cells(self, first: int, n_cells: int) -> LinearPart:
        return replace(self, design=self.design[first : first + n_cells])

    def subtract(self, genes: slice, values: np.ndarray) -> None:
        coefficients = self.coefficients[genes]
        for piece in cached_pieces(*values.shape):
            values[piece] -= (self.design @ coefficients[piece].T).T


def cached_pieces(n_genes: int, n_cells: int) -> list[slice]:
    return split_evenly(n_genes, RESIDUALS_PER_PIECE // n_cells)


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that is needed to turn some genes' counts into residuals, with an entry for each of the genes."""

    rows: np.ndarray  # in the counts
    beta: np.ndarray  # NaN for a gene without a fit
    alpha: np.ndarray
    log_moments: np.ndarray  # the mean and SD of log10(y + 1) for a gene whose fit failed, else NaN
    regressors: Regressors
    min_variance: float
    clip: float
    linear_part: LinearPart | None = None  # what is regressed out after the clip

    def for_chunk(self, chunk: Chunk) -> Recipe:
        cells = chunk.first, chunk.n_cells
        part = self.linear_part and self.linear_part.cells(*cells)
        return replace(self, regressors=self.regressors.cells(*cells), linear_part=part)

    def write(
        self,
        counts: Compressed,
        genes: slice,
        values_out: np.ndarray,
        typical_z: np.ndarray | None,
        threads: int,
    ) -> None:
        """Fill the rows of the genes that have a fit."""
        rows, beta, alpha = self.rows[genes], self.beta[genes], self.alpha[genes]
        is_run = len(rows) > 0 and (np.diff(rows) == 1).all()
        block = counts[slice(rows[0], rows[-1] + 1)] if is_run else counts[rows]
        fitted = np.flatnonzero(~np.isnan(beta[:, 0]))
        kernels.write_residuals(
            block,
            self.regressors,
            fitted,
            beta,
            alpha,
            self.min_variance,
            self.clip,
            typical_z,
            values_out,
            threads,
        )
        for gene in np.flatnonzero(self.log_moments[genes, 1] > 0):
            y = block[slice(gene, gene + 1)].to_scipy().toarray()[0]
            moments = self.log_moments[genes][gene]
            values_out[gene] = scaled_logs(y, moments, self.clip) if typical_z is None else y
        if self.linear_part is not None:
            self.linear_part.subtract(genes, values_out)

    def added(self, by_cell: Compressed, threads: int) -> np.ndarray:
        """Give what each count adds to the Pearson residual of a zero. The counts have just these genes."""
        added, terms = np.empty(len(by_cell.data), np.float32), self.regressors.terms(self.beta)
        parameters = np.ascontiguousarray(np.insert(terms, 0, self.alpha, axis=1).swapaxes(1, 2))
        kernels.write_added(
            by_cell, self.regressors, parameters, self.min_variance, self.clip, added, threads
        )
        if (is_unfitted := np.isnan(self.beta[:, 0])).any():
            entries = np.flatnonzero(is_unfitted[by_cell.indices])
            moments = self.log_moments[by_cell.indices[entries]].T
            with np.errstate(all="ignore"):
                logs = [scaled_logs(y, moments, self.clip) for y in (by_cell.data[entries], np.zeros(1))]
            added[entries] = np.where(moments[1] > 0, logs[0] - logs[1], 0)
        return added


def scaled_logs(y: np.ndarray, moments: np.ndarray, clip: float) -> np.ndarray:
    """What Mayer et al. use in place of residuals for a gene whose fit fails."""
    mean, sd = moments
    return np.clip((np.log10(y + 1.0) - mean) / sd, -clip, clip)


def dense_residuals(counts: Compressed, recipe: Recipe, dtype: np.dtype, runner: Runner) -> np.ndarray:
    """Return genes by cells."""
    values = np.zeros((len(recipe.rows), counts.shape[1]), dtype)

    def fill(genes: slice, threads: int) -> None:
        recipe.write(counts, genes, values[genes], None, threads)

    blocks = split(np.where(np.isnan(recipe.alpha), 1, counts.shape[1]), VALUES_PER_BLOCK)
    runner.run("residuals", fill, blocks)
    return values


def residual_chunks(stored: StoredCells, recipe: Recipe) -> tuple[list[Chunk], Recipe]:
    """Cut stored counts into chunks of the recipe's genes whose residuals are of modest size."""
    chunks = stored.of_genes(recipe.rows).chunks(max(VALUES_PER_LAZY_CHUNK // max(len(recipe.rows), 1), 1))
    return chunks, replace(recipe, rows=np.arange(len(recipe.rows)))


def chunk_residuals(
    chunk: Chunk, recipe: Recipe, dtype: np.dtype, labels: Labels, source: Any = None
) -> np.ndarray:
    """Return cells by genes, given the chunk's own recipe and labels, and any counts that Dask computed."""
    with Counts(None, labels).naming_faults():
        counts = replace(chunk, source=chunk.source if source is None else source, first=0).load()
    return dense_residuals(counts, recipe, dtype, Runner()).T


def lazy_residuals(stored: StoredCells, recipe: Recipe, dtype: np.dtype, labels: Labels) -> Any:
    """Return a Dask array of cells by genes."""
    try:
        import dask
        import dask.array as da
    except ImportError:
        raise InputError(
            "Residuals of counts on disk are a Dask array, and Dask is not installed. Install the extra "
            "nbfast[dask], or stream them to a file with `nbfast normalize`, or pass counts from read_counts."
        ) from None

    genes = labels.genes[recipe.rows]
    chunks, recipe = residual_chunks(stored, recipe)
    parts = []
    for chunk in chunks:
        source = chunk.source if chunk.is_dask else None
        task = partial(
            chunk_residuals,
            chunk.with_source(None) if chunk.is_dask else chunk,
            recipe.for_chunk(chunk),
            dtype,
            replace(labels, genes=genes, columns=labels.columns[chunk.first : chunk.first + chunk.n_cells]),
        )
        delayed = dask.delayed(task, name="nbfast-residuals", pure=False)(source)
        parts.append(da.from_delayed(delayed, (chunk.n_cells, len(recipe.rows)), dtype))
    return da.concatenate(parts)


def corrected_counts(
    counts: Compressed, first_cell: int, recipe: Recipe, typical_z: np.ndarray, threads: int
) -> Compressed:
    """Return genes by cells: the counts that have each cell's unclipped residuals in a typical cell."""
    n_cells, modelled = counts.shape[1], np.flatnonzero(~np.isnan(recipe.alpha))
    counts, lengths = counts[recipe.rows[modelled]], np.zeros(len(recipe.rows) + 1, np.int64)
    beta, alpha, log_moments = recipe.beta[modelled], recipe.alpha[modelled], recipe.log_moments[modelled]
    regressors = recipe.regressors.cells(first_cell, n_cells)
    recipe = Recipe(
        np.arange(len(modelled)), beta, alpha, log_moments, regressors, recipe.min_variance, math.inf
    )

    def correct(genes: slice, threads: int) -> tuple[np.ndarray, ...]:
        values = np.empty((genes.stop - genes.start, n_cells))
        recipe.write(counts, genes, values, typical_z, threads)
        indptr, indices, data = compress(values)
        return np.diff(indptr), indices, np.minimum(data, MAX_COUNT).astype(np.int32)

    blocks = cached_pieces(len(modelled), n_cells)
    parts = zip(*Runner(threads).map("correcting", correct, blocks, len(blocks)), strict=True)
    lengths[modelled + 1], indices, data = map(np.concatenate, parts)
    return Compressed(narrowed(np.cumsum(lengths, dtype=np.int64)), indices, data, n_cells)
