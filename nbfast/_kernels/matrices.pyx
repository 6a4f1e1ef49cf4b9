"""Passes over count matrices that are bound by memory, so one CPU level serves."""

from libc.math cimport llround, log1p

ctypedef fused number:
    int
    long long
    float
    double

ctypedef fused stored:
    unsigned short
    int

cdef enum:
    N_LOGS = 256

# Logarithms are summed as whole multiples of this, so that the sum does not depend on the order of cells.
LOG_UNIT = 2.0**-32
cdef double LOG_SCALE = 1 / LOG_UNIT
cdef long long LOGS[N_LOGS]
for _count in range(N_LOGS):
    LOGS[_count] = llround(log1p(_count) * LOG_SCALE)

cdef double LARGEST_COUNT = 2147483647


def convert_counts(const number[::1] values, int[::1] counts_out):
    """Copy values as counts. Return the position of the first that is not a count, or -1."""
    cdef Py_ssize_t i, n = values.shape[0], first_bad = -1
    cdef bint all_good = True
    cdef number value
    with nogil:
        for i in range(n):
            value = values[i]
            if number is float or number is double:
                counts_out[i] = <int>(value if (value >= 0) & (value < LARGEST_COUNT + 1) else 0)
            else:
                counts_out[i] = value & 0x7fffffff
            all_good &= <number>counts_out[i] == value
        if not all_good:
            first_bad = 0
            while <number>counts_out[first_bad] == values[first_bad]:
                first_bad += 1
    return first_bad


def compress(const number[:, ::1] dense, int[::1] indptr_out, int[::1] indices_out, number[::1] data_out):
    """Write a matrix's non-zeros as compressed rows. The outputs need room for one entry more."""
    cdef Py_ssize_t row, column, n = 0
    with nogil:
        indptr_out[0] = 0
        for row in range(dense.shape[0]):
            for column in range(dense.shape[1]):
                # Writing every entry and keeping the non-zeros avoids a branch that cannot be predicted.
                indices_out[n] = column
                data_out[n] = dense[row, column]
                n += dense[row, column] != 0
            indptr_out[row + 1] = n


def count_nonzeros(const int[:, ::1] dense, int[::1] by_row_out):
    """Count each row's non-zeros. NumPy is slow at this when rows are short."""
    cdef Py_ssize_t row, column
    cdef int n
    with nogil:
        for row in range(dense.shape[0]):
            n = 0
            for column in range(dense.shape[1]):
                n += dense[row, column] != 0
            by_row_out[row] = n


def summarize(
    const int[::1] indptr, const int[::1] indices, const int[::1] data,
    long long[:, ::1] genes_out, double[::1] squares_out, long long[:, ::1] cells_out,
):
    """Write each gene's sums of y, y > 0, y = 1 and ln(1 + y), and of y^2. Add to each cell's first two."""
    cdef Py_ssize_t gene, i
    cdef long long total, ones, logs
    cdef double squares
    cdef int count
    with nogil:
        for gene in range(indptr.shape[0] - 1):
            total, ones, logs, squares = 0, 0, 0, 0.0
            for i in range(indptr[gene], indptr[gene + 1]):
                count = data[i]
                total += count
                ones += count == 1
                squares += <double>count * count
                logs += LOGS[count] if count < N_LOGS else llround(log1p(count) * LOG_SCALE)
                cells_out[indices[i], 0] += count
                cells_out[indices[i], 1] += 1
            genes_out[gene, 0] = total
            genes_out[gene, 1] = indptr[gene + 1] - indptr[gene]
            genes_out[gene, 2] = ones
            genes_out[gene, 3] = logs
            squares_out[gene] = squares


def append_cells(
    const int[::1] indptr, const stored[::1] indices, const stored[::1] data, int first_cell,
    int[::1] ends, int[::1] indices_out, int[::1] data_out,
):
    """Add a chunk of cells to each gene's row, at `ends`, and move the ends on."""
    cdef Py_ssize_t gene, i, start, n, end
    with nogil:
        for gene in range(ends.shape[0]):
            start, n, end = indptr[gene] - indptr[0], indptr[gene + 1] - indptr[gene], ends[gene]
            for i in range(n):
                indices_out[end + i] = indices[start + i] + first_cell
            for i in range(n):
                data_out[end + i] = data[start + i]
            ends[gene] += n
