# Products with a design that has few zeros, a gene in each lane. See fitting.layout.Dense.

cdef extern from "tiles.h" nogil:
    enum: TILE_ROWS, TILE_COLUMNS
    vec paired(vec, vec)
    void weigh_doubles(const double*, long long, int, const vec*, vec*)
    void weigh_pairs(const double*, long long, int, const vec*, vec*)
    void add_doubles(const double*, long long, int, const vec*, vec*)
    void add_pairs(const double*, long long, int, const vec*, vec*)

cdef enum:
    RUN = 128  # Design rows that stay in the cache.
    ROWS_AT_ONCE = 8

dense_padding = TILE_ROWS * TILE_COLUMNS


cdef struct Dense:
    int n_rows, n_columns, width
    const double* rows
    const double* paired_rows
    const double* centre


cdef Dense read_dense(dense, int n_columns):
    if dense is None:
        return Dense(0, 0, 0, NULL, NULL, NULL)
    return Dense(
        dense.rows.shape[0], n_columns, dense.rows.shape[1], table(dense.rows),
        table(dense.paired_rows if LANES > 1 else None), doubles(dense.centre),
    )


cdef void multiply_full(
    const double* matrix, Py_ssize_t n_rows, Py_ssize_t n_columns, const vec* x, vec* product_out
) noexcept nogil:
    cdef vec sums[ROWS_AT_ONCE]
    cdef const double* rows[ROWS_AT_ONCE]
    cdef Py_ssize_t first = 0, i, k
    while first < n_rows:
        for k in range(ROWS_AT_ONCE):
            sums[k], rows[k] = splat(0.0), matrix + min(first + k, n_rows - 1) * n_columns
        for i in range(n_columns):
            for k in range(ROWS_AT_ONCE):
                sums[k] += rows[k][i] * x[i]
        for k in range(ROWS_AT_ONCE):
            product_out[min(first + k, n_rows - 1)] = sums[k]
        first += ROWS_AT_ONCE


cdef inline void add_run(
    const double* rows, int n_rows, const Dense* design, const vec* weights, bint in_pairs, vec* square
) noexcept nogil:
    """Add X'WX of some rows to the lower triangle. `in_pairs`, each double holds two rows' floats."""
    cdef vec weighted[RUN * TILE_ROWS]
    cdef Py_ssize_t width = design.width, top = 0, left
    while top < design.n_columns:
        if in_pairs:
            weigh_pairs(rows + top, width, n_rows, weights, weighted)
        else:
            weigh_doubles(rows + top, width, n_rows, weights, weighted)
        left = 0
        while left < min(top + TILE_ROWS, design.n_columns):
            if in_pairs:
                add_pairs(rows + left, width, n_rows, weighted, square + top * width + left)
            else:
                add_doubles(rows + left, width, n_rows, weighted, square + top * width + left)
            left += TILE_COLUMNS
        top += TILE_ROWS


cdef void exact_square(const Dense* design, const vec* weights, vec* square_out) noexcept nogil:
    cdef Py_ssize_t first = 0, n_rows
    fill(square_out, design.width * design.width, 0.0)
    while first < design.n_rows:
        n_rows = min(RUN, design.n_rows - first)
        add_run(design.rows + first * design.width, n_rows, design, weights + first, False, square_out)
        first += RUN


cdef void rough_square(const Dense* design, const vec* weights, vec* square_out) noexcept nogil:
    """Do the same in single precision, in half the time. The columns are centred meanwhile."""
    cdef vec pairs[RUN]
    cdef const double* centre = design.centre
    cdef Py_ssize_t width = design.width, last = design.n_rows - 1, first = 0, n_pairs, i, j
    fill(square_out, width * width, 0.0)
    while first <= last:
        n_pairs = min(RUN, (last - first) // 2 + 1)
        for i in range(n_pairs):
            pairs[i] = paired(weights[first + 2 * i], weights[min(first + 2 * i + 1, last)])
        add_run(design.paired_rows + first // 2 * width, n_pairs, design, pairs, True, square_out)
        first += 2 * RUN
    for i in range(1, design.n_columns):
        for j in range(1, i + 1):
            square_out[i * width + j] += (
                centre[i] * (square_out[j * width] + centre[j] * square_out[0])
                + centre[j] * square_out[i * width]
            )
    for i in range(1, design.n_columns):
        square_out[i * width] += centre[i] * square_out[0]
