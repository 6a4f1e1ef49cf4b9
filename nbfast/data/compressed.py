"""Check any array of counts and bring it to the two forms that kernels read: dense or compressed."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nbfast._kernels import matrices
from nbfast.core.errors import InputError
from nbfast.core.runner import Runner, in_parts, split_evenly

MAX_COUNT = 2**31 - 1
MAX_BULK_COUNT = 10**12  # Above this, rounding swamps the differences between likelihoods.
CACHED_VALUES = 2**16  # A piece this size is compressed without leaving the cache.
VALUES_PER_PIECE = 2**21
_KERNEL_TYPES = tuple(map(np.dtype, ("int32", "int64", "float32", "float64")))


class NotACountError(Exception):
    """A value is not a count. The caller knows the names to put in the message."""

    def __init__(self, value: Any, row: int, column: int) -> None:
        super().__init__(value, row, column)
        self.value, self.row, self.column = value, int(row), int(column)


@dataclass(frozen=True, eq=False)
class Compressed:
    """Compressed rows of positive int32 counts, with sorted and distinct column indices in range."""

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray
    n_columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, self.n_columns

    def __getitem__(self, rows: slice | np.ndarray) -> Compressed:
        """Take rows. A slice shares memory, and must hold under 2^31 entries."""
        if not isinstance(rows, slice):
            return _from_scipy(self.to_scipy()[rows])
        indptr = self.indptr[rows.start : rows.stop + 1]
        entries = slice(indptr[0], indptr[-1])
        return Compressed(
            (indptr - indptr[0]).astype(np.int32), self.indices[entries], self.data[entries], self.n_columns
        )

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.data, self.indices, self.indptr), shape=self.shape)

    def transposed(self, threads: int = 1) -> Compressed:
        return _transposed(self, threads)[0]


def is_sparse(values: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(values)


def is_plain(values: Any) -> bool:
    """Whether a matrix is compressed rows or columns that a kernel can read as they are."""
    if not (is_sparse(values) and values.format in ("csr", "csc")):
        return False
    _check_structure(values)
    parts = values.data, values.indices
    return all(
        part.dtype in _KERNEL_TYPES and part.flags.c_contiguous and part.flags.aligned for part in parts
    )


def turned(values: Any) -> Any:
    """Transpose a dense or sparse matrix that has not been checked yet."""
    if is_sparse(values):
        _check_structure(values)
    return values.T


def to_bulk(values: Any, threads: int = 1) -> np.ndarray | Compressed:
    """Copy samples' counts. Sparse ones stay sparse, unless one needs the 64 bits of a dense array."""
    try:
        return (to_compressed if is_sparse(values) else to_dense)(values, threads=threads)
    except NotACountError as error:
        if not error.value > MAX_COUNT:
            raise
    values = values.toarray() if is_sparse(values) else values
    is_count = (values >= 0) & (values <= MAX_BULK_COUNT) & (values == np.floor(values))
    if not is_count.all():
        row, column = np.argwhere(~is_count)[0]
        raise NotACountError(values[row, column], row, column)
    return np.array(values, np.int64, order="C")


def to_dense(values: np.ndarray, threads: int = 1) -> np.ndarray:
    """Copy a dense matrix of counts to C-ordered int32."""
    counts = np.empty(values.shape, np.int32)

    def convert(rows: slice, _threads: int) -> None:
        if not matrices.convert_counts(_as_kernel_type(values[rows]), counts[rows]):
            row, column = np.argwhere(values[rows] != counts[rows])[0]
            raise NotACountError(values[rows][row, column], rows.start + row, column)

    Runner(threads).run(
        "checking", convert, split_evenly(len(values), VALUES_PER_PIECE // max(values.shape[1], 1))
    )
    return counts


def to_compressed(
    values: Any, rows: np.ndarray | None = None, columns: np.ndarray | None = None, threads: int = 1
) -> Compressed:
    """Copy a dense or sparse matrix of counts, or some of its rows and columns, to compressed rows."""
    from scipy.sparse import csr_array

    if is_sparse(values):
        _check_structure(values)
        by_column = values.format == "csc"
    else:
        by_column = abs(values.strides[0]) < abs(values.strides[1])
    lines, wanted = (values.T, (columns, rows)) if by_column else (values, (rows, columns))
    indptr, indices, data = _checked_parts(lines) if is_sparse(lines) else compress(lines)
    matrix = csr_array((_as_kernel_type(data), indices, indptr), shape=lines.shape)
    if wanted[0] is not None:
        matrix = matrix[wanted[0]]
    if wanted[1] is not None:
        selected = _of_columns(matrix, wanted[1])
        matrix = matrix[:, wanted[1]] if selected is None else selected
    converted, are_counts = _transposed(matrix, threads) if by_column else _copied(matrix)
    if not are_counts:
        bad = np.argmax(matrix.data != _copied(matrix)[0].data)
        place = np.searchsorted(matrix.indptr, bad, "right") - 1, matrix.indices[bad]
        raise NotACountError(matrix.data[bad], *(place[::-1] if by_column else place))
    matrix = converted.to_scipy()
    if not matrix.has_canonical_format:
        matrix = matrix.astype(np.int64)
        matrix.sum_duplicates()
        return to_compressed(matrix)
    if matrix.data.min(initial=1) == 0:
        matrix.eliminate_zeros()
    return _from_scipy(matrix)


def selected_columns(values: Any, columns: np.ndarray) -> Compressed | None:
    """Take columns of plain compressed rows in one pass, or give None. A row is left unsorted."""
    matrix = _of_columns(values, columns) if is_plain(values) and values.format == "csr" else None
    if matrix is None:
        return None
    counts, are_counts = _copied(matrix, is_own=True)
    return counts if are_counts else None


def _of_columns(matrix: Any, columns: np.ndarray) -> Any:
    """Select columns of compressed rows faster than SciPy. None if some repeat, or are stored unsorted."""
    new_column = np.full(matrix.shape[1], -1, np.int32)
    new_column[columns] = np.arange(len(columns))
    if np.count_nonzero(new_column >= 0) < len(columns):
        return None
    parts = (
        matrix.indptr.astype(np.int64),
        np.ascontiguousarray(matrix.indices),
        np.ascontiguousarray(matrix.data),
    )
    indptr, indices = np.empty_like(parts[0]), np.empty(matrix.nnz + 1, np.int32)
    data = np.empty(matrix.nnz + 1, matrix.dtype)
    if not matrices.select_columns(*parts, new_column, indptr, indices, data):
        return None
    kept = slice(indptr[-1])
    return type(matrix)((data[kept], indices[kept], narrowed(indptr)), (matrix.shape[0], len(columns)))


def _copied(matrix: Any, is_own: bool = False) -> tuple[Compressed, bool]:
    """Copy compressed rows as counts, and tell whether all of them are."""
    counts = np.empty(matrix.nnz, np.int32)
    are_counts = matrices.convert_counts(matrix.data[None], counts[None])
    indices = matrix.indices.astype(np.int32, copy=not is_own)
    return Compressed(narrowed(matrix.indptr).copy(), indices, counts, matrix.shape[1]), are_counts


def _transposed(matrix: Any, threads: int) -> tuple[Compressed, bool]:
    """Do the same, and transpose them on the way."""
    (n_rows, n_columns), n_entries = matrix.shape, len(matrix.data)
    # Each part needs a place in every column, so parts pay only while they have many entries for each.
    n_parts = max(1, min(threads, n_entries // (16 * n_columns + 1)))
    indptr, indices = matrix.indptr.astype(np.int64), np.ascontiguousarray(matrix.indices, np.int32)
    cuts = np.append(
        np.searchsorted(indptr, np.arange(n_parts, dtype=np.int64) * n_entries // n_parts), n_rows
    )
    sizes = np.zeros((n_parts, n_columns), np.int64)
    in_parts(
        lambda k: matrices.count_columns(indices[indptr[cuts[k]] : indptr[cuts[k + 1]]], sizes[k]), n_parts
    )
    starts = np.append(0, np.cumsum(sizes.sum(axis=0)))
    places = starts[:-1] + np.cumsum(sizes, axis=0) - sizes
    result = Compressed(
        narrowed(starts), np.empty(n_entries, np.int32), np.empty(n_entries, np.int32), n_rows
    )
    move = partial(matrices.transpose, indptr, indices, np.ascontiguousarray(matrix.data))
    return result, all(
        in_parts(lambda k: move(cuts[k], cuts[k + 1], places[k], result.indices, result.data), n_parts)
    )


def compress(dense: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the indptr, indices and data of a dense matrix's non-zeros."""
    lengths, indices, data = [np.zeros(1, np.int32)], [np.empty(0, np.int32)], []
    for rows in split_evenly(len(dense), CACHED_VALUES // max(dense.shape[1], 1)):
        piece = np.ascontiguousarray(_as_kernel_type(dense[rows]))
        indptr = np.empty(len(piece) + 1, np.int32)
        columns, values = np.empty(piece.size + 1, np.int32), np.empty(piece.size + 1, piece.dtype)
        matrices.compress(piece, indptr, columns, values)
        lengths.append(indptr[1:] - indptr[:-1])
        indices.append(columns[: indptr[-1]].copy())
        data.append(values[: indptr[-1]].copy())
    indptr = np.cumsum(np.concatenate(lengths), dtype=np.int64)
    return narrowed(indptr), np.concatenate(indices), np.concatenate(data or indices)


def narrowed(indptr: np.ndarray) -> np.ndarray:
    """Use 32 bits where they are enough, as SciPy and the kernels expect."""
    return indptr.astype(np.int32 if indptr[-1] <= MAX_COUNT else np.int64, copy=False)


def _as_kernel_type(values: np.ndarray) -> np.ndarray:
    if values.dtype in _KERNEL_TYPES and values.flags.aligned:
        return values
    return values.astype(np.int32 if np.can_cast(values.dtype, np.int32) else np.float64)


def _from_scipy(matrix: Any) -> Compressed:
    indices = matrix.indices.astype(np.int32, copy=False)
    return Compressed(narrowed(matrix.indptr), indices, matrix.data, matrix.shape[1])


def _checked_parts(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if matrix.format != "csr":
        # Repeated entries are summed, which could overflow a narrow type.
        matrix = matrix.astype(np.float64).tocsr()
    indices, data = matrix.indices[: matrix.nnz], matrix.data[: matrix.nnz]
    _check_indices(indices, matrix.shape[1])
    return narrowed(matrix.indptr), indices.astype(np.int32, copy=False), data


def _check_structure(matrix: Any) -> None:
    """Check all that SciPy trusts when it turns or converts a matrix. Turning CSR or CSC reads no index."""
    if matrix.format == "coo":
        for coordinates, size in zip(matrix.coords, matrix.shape, strict=True):
            if len(coordinates) != len(matrix.data):
                raise InputError("The sparse matrix is damaged: its parts differ in length. Make it again.")
            _check_indices(coordinates, size)
    elif matrix.format in ("csr", "csc", "bsr"):
        shape = matrix.shape[::-1] if matrix.format == "csc" else matrix.shape
        n_lines, size = np.floor_divide(shape, getattr(matrix, "blocksize", 1))
        indptr = matrix.indptr
        is_ordered = len(indptr) == n_lines + 1 and indptr[0] == 0 and (indptr[1:] >= indptr[:-1]).all()
        if not (is_ordered and indptr[-1] <= len(matrix.indices) == len(matrix.data)):
            raise InputError(
                "The sparse matrix is damaged: its indptr does not fit its entries. Make it again."
            )
        if matrix.format == "bsr":
            _check_indices(matrix.indices, size)


def _check_indices(indices: np.ndarray, size: int) -> None:
    if len(indices) and (indices.dtype.kind not in "iu" or not 0 <= indices.min() <= indices.max() < size):
        raise InputError(
            f"The sparse matrix is damaged: its indices run from {indices.min()} to {indices.max()} on an "
            f"axis of length {size:,}. Make it again."
        )
