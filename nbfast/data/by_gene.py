"""Cells' counts by gene. Stored counts are read once, and turned into scratch files sorted by gene."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nbfast._kernels import matrices
from nbfast.core.errors import InputError
from nbfast.core.runner import Result, Runner, split
from nbfast.data.compressed import Compressed
from nbfast.data.stored import Chunk, StoredCells
from nbfast.data.totals import Totals, add_up, totals_of

ENTRIES_PER_BLOCK = 4_000_000  # Non-zeros and nodes: about 0.1 s of fitting, and 32 MB.


class _Piece(NamedTuple):
    """One chunk's scratch file: the cells of every gene's non-zeros, then their counts."""

    path: str
    dtype: str
    first_cell: int
    n_entries: int


@dataclass(frozen=True, eq=False)
class _ScratchGenes:
    """Some genes' places in every scratch file. It goes into each task, so it is quick to pickle."""

    pieces: list[tuple[str, str, int, int]]
    indptrs: np.ndarray  # a row for each piece
    n_cells: int

    def __getitem__(self, genes: slice) -> _ScratchGenes:
        return _ScratchGenes(self.pieces, self.indptrs[:, genes.start : genes.stop + 1].copy(), self.n_cells)

    def load(self) -> Compressed:
        indptr = (self.indptrs - self.indptrs[:, :1]).sum(axis=0, dtype=np.int32)
        indices, data = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.int32)
        ends = indptr[:-1].copy()
        for piece, places in zip(map(_Piece._make, self.pieces), self.indptrs, strict=True):
            parts, path = np.empty((2, places[-1] - places[0]), piece.dtype), Path(piece.path)
            with _scratch_errors(path), path.open("rb", buffering=0) as file:
                for part, start in zip(parts, (0, piece.n_entries), strict=True):
                    file.seek((start + int(places[0])) * parts.itemsize)
                    if file.readinto(part.data) != part.nbytes:
                        raise OSError("the file is too short")
            matrices.append_cells(places, parts[0], parts[1], piece.first_cell, ends, indices, data)
        return Compressed(indptr, indices, data, self.n_cells)


@dataclass(frozen=True, eq=False)
class ByGene:
    """Counts that can be visited a block of genes at a time, and their totals."""

    source: Compressed | _ScratchGenes
    totals: Totals
    runner: Runner

    def map(
        self, label: str, function: Callable[..., Result], cost: float, by_gene: tuple, *shared: Any
    ) -> Result:
        """See `Runner.map_genes`. A gene marked in `by_gene[0]` costs `cost` beyond its non-zeros."""
        costs = self.totals.gene_cells + cost * by_gene[0]
        pieces = split(costs, self.runner.block_size(costs.sum(), ENTRIES_PER_BLOCK))
        return self.runner.map_genes(label, function, pieces, self.source.__getitem__, by_gene, *shared)


@contextmanager
def by_gene(source: Compressed | StoredCells, runner: Runner) -> Iterator[ByGene]:
    """Make counts visitable by gene. Scratch files go in TMPDIR, and are removed however the block ends."""
    if isinstance(source, Compressed):
        yield ByGene(source, totals_of(source, runner.threads), runner)
        return
    with _scratch_errors(Path(tempfile.gettempdir())):
        holder = Path(tempfile.mkdtemp(prefix="nbfast-"))
    try:
        with _scratch_errors(holder):
            (holder / "open").mkdir()
        chunks, pieces, indptrs = source.chunks(), [], []

        def chunk_totals() -> Iterator[Totals]:
            for piece, indptr, totals in runner.map(
                "reading", _write_scratch, chunks, len(chunks), holder / "open"
            ):
                pieces.append(piece[:])
                indptrs.append(indptr)
                yield totals

        totals = add_up(chunk_totals())
        yield ByGene(_ScratchGenes(pieces, np.stack(indptrs), len(totals.cell_umis)), totals, runner)
    finally:
        # Renaming first means that a task which is still running cannot leave a file behind.
        if (holder / "open").exists():
            (holder / "open").rename(holder / "closed")
        shutil.rmtree(holder, ignore_errors=True)


def _write_scratch(chunk: Chunk, folder: Path, threads: int) -> tuple[_Piece, np.ndarray, Totals]:
    counts = chunk.load(threads)
    is_narrow = max(counts.data.max(initial=0), chunk.n_cells - 1) <= np.iinfo(np.uint16).max
    dtype = np.dtype(np.uint16 if is_narrow else np.int32)
    with _scratch_errors(folder):
        # A task that runs again after its worker was lost gets a file of its own.
        handle, name = tempfile.mkstemp(dir=folder)
        with os.fdopen(handle, "wb") as file:
            for part in (counts.indices, counts.data):
                file.write(part.astype(dtype, copy=False).data)
    return _Piece(name, dtype.name, chunk.first, len(counts.data)), counts.indptr, totals_of(counts)


@contextmanager
def _scratch_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot use scratch space at {path}: {error.strerror or error}. Set TMPDIR to a folder with 4 "
            "bytes free for each non-zero count, and on a cluster to one that all workers share."
        ) from error
