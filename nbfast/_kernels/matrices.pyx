"""Passes over count matrices that are bound by memory, so one CPU level serves."""

from libc.math cimport llround, log1p


cdef extern from "machine.h" nogil:
    void prefetch_for_writing(const void*)

ctypedef fused number:
    int
    long long
    float
    double

ctypedef fused index:
    int
    long long

ctypedef fused stored:
    unsigned short
    int

cdef enum:
    N_LOGS = 256
    AHEAD = 24  # Entries: about as many as are copied while one cache line is fetched.
    BAND = 256  # Rows turned at a time: long runs to read, and few enough lines written to stay cached.

# Logarithms are summed as whole multiples of this, so that the sum does not depend on the order of cells.
LOG_UNIT = 2.0**-32
cdef double LOG_SCALE = 1 / LOG_UNIT
cdef long long LOGS[N_LOGS]
for _count in range(N_LOGS):
    LOGS[_count] = llround(log1p(_count) * LOG_SCALE)

cdef double LARGEST_COUNT = 2147483647


cdef inline int as_count(number value) noexcept nogil:
    """Give a count's own value, and for anything else some other value."""
    if number is float or number is double:
        return <int>(value if (value >= 0) & (value < LARGEST_COUNT + 1) else 0)
    else:
        return value & 0x7fffffff


cdef inline bint convert_run(
    const number* values, Py_ssize_t step, Py_ssize_t n, int* counts_out, Py_ssize_t step_out
) noexcept nogil:
    cdef Py_ssize_t i
    cdef int count, any_bad = 0
    for i in range(n):
        count = as_count(values[i * step])
        counts_out[i * step_out] = count
        any_bad |= <number>count != values[i * step]
    return any_bad


def convert_counts(const number[:, :] values, int[:, ::1] counts_out):
    """Copy values, laid out in any order, as counts. Return whether all of them are."""
    cdef Py_ssize_t n_rows = values.shape[0], n_columns = values.shape[1], row, column, band
    cdef Py_ssize_t row_step = values.strides[0] // <Py_ssize_t>sizeof(number)
    cdef bint any_bad = False
    if not n_columns:
        return True
    with nogil:
        if values.strides[1] == sizeof(number):
            for row in range(n_rows):
                any_bad |= convert_run(&values[row, 0], 1, n_columns, &counts_out[row, 0], 1)
        else:
            for band in range((n_rows + BAND - 1) // BAND):
                row = band * BAND
                for column in range(n_columns):
                    any_bad |= convert_run(
                        &values[row, column], row_step, min(n_rows - row, BAND),
                        &counts_out[row, column], n_columns,
                    )
    return not any_bad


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


def select_columns(
    const long long[::1] indptr, const index[::1] indices, const number[::1] data, const int[::1] new_column,
    long long[::1] indptr_out, int[::1] indices_out, number[::1] data_out,
):
    """Renumber the columns, and drop those numbered -1. The outputs need room for one entry more.

    Return whether each row's columns exist and rise. If not, the outputs mean nothing.
    """
    cdef Py_ssize_t row, i, column, previous, n = 0
    cdef int new
    with nogil:
        indptr_out[0] = 0
        for row in range(indptr.shape[0] - 1):
            previous = -1
            for i in range(indptr[row], indptr[row + 1]):
                column = indices[i]
                if not previous < column < new_column.shape[0]:
                    with gil:
                        return False
                new, previous = new_column[column], column
                indices_out[n], data_out[n] = new, data[i]
                n += new >= 0
            indptr_out[row + 1] = n
    return True


def count_columns(const int[::1] indices, long long[::1] sizes):
    """Add up each column's entries."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(indices.shape[0]):
            sizes[indices[i]] += 1


def transpose(
    const long long[::1] indptr, const int[::1] indices, const number[::1] data, Py_ssize_t first,
    Py_ssize_t stop, long long[::1] places, int[::1] indices_out, int[::1] counts_out,
):
    """Move some rows' entries to the `places` in their columns, as counts. Return whether all of them are.

    SciPy's transpose runs on one thread, and would hold back a whole normalization on several.
    """
    cdef int count
    cdef Py_ssize_t row, i, place, last = indices.shape[0] - 1, n_bad = 0
    with nogil:
        for row in range(first, stop):
            for i in range(indptr[row], indptr[row + 1]):
                place = places[indices[min(i + AHEAD, last)]]
                prefetch_for_writing(&indices_out[0] + place)
                prefetch_for_writing(&counts_out[0] + place)
                place = places[indices[i]]
                places[indices[i]] = place + 1
                count = as_count(data[i])
                indices_out[place] = row
                counts_out[place] = count
                n_bad += <number>count != data[i]
    return n_bad == 0


def add_entries(
    const long long[::1] indptr, const index[::1] indices, const number[::1] data, const Py_ssize_t[::1] rows,
    const long long[::1] row_place, const long long[::1] column_place, long long[::1] sums,
):
    """Add each entry of some rows at the sum of its row's place and its column's.

    Return whether all are counts above 0, in rising columns that exist. If not, the sums mean nothing.
    """
    cdef int count
    cdef Py_ssize_t turn, row, i, column, previous, n_bad = 0
    cdef long long* total
    with nogil:
        for turn in range(rows.shape[0]):
            row = rows[turn]
            previous, total = -1, &sums[0] + row_place[row]
            for i in range(indptr[row], indptr[row + 1]):
                column, count = indices[i], as_count(data[i])
                if not (previous < column < column_place.shape[0] and count > 0 and <number>count == data[i]):
                    n_bad += 1
                    break
                total[column_place[column]] += count
                previous = column
    return n_bad == 0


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


def pack_rows(const int[:, ::1] dense, const Py_ssize_t[::1] rows, long long[::1] keys_out):
    """Pack each chosen row of small counts into one number, or give -1 if it does not fit."""
    cdef Py_ssize_t i, column
    cdef int n_bits = min(63 // dense.shape[1], 30), every_bit
    cdef unsigned long long key
    with nogil:
        for i in range(rows.shape[0]):
            key, every_bit = 0, 0
            for column in range(dense.shape[1]):
                key = key << n_bits | <unsigned int>dense[rows[i], column]
                every_bit |= dense[rows[i], column]
            keys_out[i] = -1 if every_bit >> n_bits else <long long>key


def summarize(
    const int[::1] indptr, const int[::1] indices, const int[::1] data,
    long long[:, ::1] genes_out, double[::1] squares_out, long long[:, ::1] cells_out,
):
    """Write each gene's sums of y, y > 0, y = 1, y = 2 and ln(1 + y), and of y^2. Add to cells' first two."""
    cdef Py_ssize_t gene, i
    cdef long long total, ones, twos, logs
    cdef double squares
    cdef int count
    with nogil:
        for gene in range(indptr.shape[0] - 1):
            total, ones, twos, logs, squares = 0, 0, 0, 0, 0.0
            for i in range(indptr[gene], indptr[gene + 1]):
                count = data[i]
                total += count
                ones += count == 1
                twos += count == 2
                squares += <double>count * count
                logs += LOGS[count] if count < N_LOGS else llround(log1p(count) * LOG_SCALE)
                cells_out[indices[i], 0] += count
                cells_out[indices[i], 1] += 1
            genes_out[gene, 0] = total
            genes_out[gene, 1] = indptr[gene + 1] - indptr[gene]
            genes_out[gene, 2] = ones
            genes_out[gene, 3] = twos
            genes_out[gene, 4] = logs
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
