# Cross-products and a sparse L D L' factorisation, one system per lane. fitting/layout.py lays out the
# indices once per design, so a group costs one entry and a patient costs one short row.

cdef struct Sparse:
    int n_rows, n_full  # The second is the length of every row, if no entry is left out.
    const int* start
    const int* index
    const double* value


cdef struct Layout:
    int n_coefficients, n_entries, n_strata, n_terms, n_moments
    Sparse predictors  # coefficients to each stratum's terms
    Sparse scores      # its transpose
    Sparse products    # each stratum's moments to the entries of X'WX; entry k is coefficient k's diagonal
    Dense dense      # in place of `products`, if it has rows
    bint is_wide     # See fitting.layout.Layout.
    const int* order         # the coefficient eliminated at each step
    const int* below_start   # that step's off-diagonal entries
    const int* entry_row     # the coefficient in whose row each entry lies
    const int* entry_column
    const int* update_start  # the entries that pairs of a step's entries change
    const int* updates


cdef Sparse read_sparse(matrix, bint is_full):
    cdef int n_full = matrix.start[1] if is_full else 0
    return Sparse(
        len(matrix.start) - 1, n_full, ints(matrix.start), ints(matrix.index), doubles(matrix.value)
    )


cdef Layout read_layout(layout):
    cdef bint is_dense = layout.dense is not None
    return Layout(
        layout.n_coefficients, len(layout.entry_row), layout.n_strata, layout.n_terms,
        layout.n_terms * (layout.n_terms + 1) // 2,
        read_sparse(layout.predictors, is_dense), read_sparse(layout.scores, is_dense),
        read_sparse(layout.products, False), read_dense(layout.dense, layout.n_coefficients), layout.is_wide,
        ints(layout.order), ints(layout.below_start), ints(layout.entry_row), ints(layout.entry_column),
        ints(layout.update_start), ints(layout.updates),
    )


cdef inline void multiply(const Sparse* matrix, const vec* x, vec* product_out) noexcept nogil:
    cdef const int* start = matrix.start
    cdef const int* index = matrix.index
    cdef const double* value = matrix.value
    cdef int row, i
    cdef vec total
    if matrix.n_full:
        multiply_full(value, matrix.n_rows, matrix.n_full, x, product_out)
        return
    for row in range(matrix.n_rows):
        total = splat(0.0)
        for i in range(start[row], start[row + 1]):
            total += value[i] * x[index[i]]
        product_out[row] = total


cdef inline void factorize(const Layout* layout, vec* a) noexcept nogil:
    """Overwrite the entries with those of L, and the diagonal with 1 / D."""
    cdef const int* update = layout.updates
    cdef int step, first, i, j
    cdef vec inverse, entry
    for step in range(layout.n_coefficients):
        inverse = reciprocal(a[layout.order[step]])
        a[layout.order[step]] = inverse
        first = layout.below_start[step]
        for i in range(first, layout.below_start[step + 1]):
            entry = a[i]
            a[i] = entry * inverse
            for j in range(first, i + 1):
                a[update[0]] -= entry * a[j]
                update += 1


cdef inline void solve(const Layout* layout, const vec* factor, vec* x) noexcept nogil:
    cdef int step, i
    cdef vec known
    for step in range(layout.n_coefficients):
        known = x[layout.order[step]]
        for i in range(layout.below_start[step], layout.below_start[step + 1]):
            x[layout.entry_row[i]] -= factor[i] * known
    for step in range(layout.n_coefficients - 1, -1, -1):
        known = x[layout.order[step]] * factor[layout.order[step]]
        for i in range(layout.below_start[step], layout.below_start[step + 1]):
            known -= factor[i] * x[layout.entry_row[i]]
        x[layout.order[step]] = known


cdef inline void invert(const Layout* layout, const vec* factor, vec* inverse_out) noexcept nogil:
    """Find the inverse at the layout's entries only, by Takahashi's recurrence."""
    cdef const int* update
    cdef int step, first, stop, i, j
    cdef vec total, diagonal
    for step in range(layout.n_coefficients - 1, -1, -1):
        first, stop = layout.below_start[step], layout.below_start[step + 1]
        update = layout.updates + layout.update_start[step]
        for i in range(first, stop):
            total = splat(0.0)
            for j in range(first, i):
                total -= inverse_out[update[0]] * factor[j]
                inverse_out[j] -= inverse_out[update[0]] * factor[i]
                update += 1
            inverse_out[i] = total - inverse_out[update[0]] * factor[i]
            update += 1
        diagonal = factor[layout.order[step]]
        for i in range(first, stop):
            diagonal -= factor[i] * inverse_out[i]
        inverse_out[layout.order[step]] = diagonal


cdef struct Matrices:
    vec* information
    vec* factor
    vec* inverse
    vec* square     # for a dense design
    bint is_rough   # whether single precision will do for what only steers a search


cdef inline Matrices take_matrices(Arena* arena, const Layout* layout) noexcept nogil:
    cdef Matrices matrices
    matrices.information = take(arena, layout.n_entries)
    matrices.factor = take(arena, layout.n_entries)
    matrices.inverse = take(arena, layout.n_entries)
    matrices.square = take(arena, layout.dense.width * layout.dense.width)
    matrices.is_rough = False
    return matrices


cdef inline void cross_products(
    const Layout* layout, Matrices* matrices, const vec* moments, bint is_rough, vec* entries_out
) noexcept nogil:
    cdef int entry, row, column
    if layout.dense.rows == NULL:
        multiply(&layout.products, moments, entries_out)
        return
    if is_rough and layout.dense.paired_rows != NULL:
        rough_square(&layout.dense, moments, matrices.square)
    else:
        exact_square(&layout.dense, moments, matrices.square)
    for entry in range(layout.n_entries):
        row, column = layout.entry_row[entry], layout.entry_column[entry]
        entries_out[entry] = matrices.square[max(row, column) * layout.dense.width + min(row, column)]


cdef void find_leverages(const Layout* layout, Matrices* matrices, vec* forms_out) noexcept nogil:
    """Invert the factorized matrix A, and find what each moment is multiplied by in the trace of A^-1 X'WX.

    For a stratum's design row x, that is x'A^-1 x.
    """
    cdef const Sparse* products = &layout.products
    cdef const double* x = layout.scores.value
    cdef vec inverse
    cdef Py_ssize_t entry, row, column, i, n = layout.dense.n_rows
    invert(layout, matrices.factor, matrices.inverse)
    fill(forms_out, layout.n_strata * layout.n_moments, 0.0)
    for entry in range(layout.n_entries):
        inverse = matrices.inverse[entry] * (1.0 if entry < layout.n_coefficients else 2.0)
        for i in range(products.start[entry], products.start[entry + 1]):
            forms_out[products.index[i]] += products.value[i] * inverse
        row, column = layout.entry_row[entry] * n, layout.entry_column[entry] * n
        for i in range(n):
            forms_out[i] += x[row + i] * x[column + i] * inverse


cdef struct CoxReid:
    vec log_determinant  # of X'WX
    vec trace            # of (X'WX)^-1 X'W^2X, which is minus the derivative of the former by alpha


cdef inline CoxReid cox_reid(
    const Layout* layout, Matrices* matrices, const vec* moments, const vec* squared_moments
) noexcept nogil:
    cdef LogSum inverse_pivots = log_sum_start()
    cdef vec* factor = matrices.factor
    cdef vec diagonal = splat(0.0), below = splat(0.0)
    cdef CoxReid result
    cdef int i
    cross_products(layout, matrices, moments, False, factor)
    for i in range(layout.n_coefficients):
        # A column whose samples all have no weight drops out.
        factor[i] = where(equal(factor[i], splat(0.0)), splat(1.0), factor[i])
    factorize(layout, factor)
    invert(layout, factor, matrices.inverse)
    cross_products(layout, matrices, squared_moments, matrices.is_rough, matrices.information)
    for i in range(layout.n_coefficients):
        log_sum_add(&inverse_pivots, vabs(factor[i]))
        diagonal += matrices.inverse[i] * matrices.information[i]
    for i in range(layout.n_coefficients, layout.n_entries):
        below += matrices.inverse[i] * matrices.information[i]
    result.log_determinant = -log_sum_total(&inverse_pivots)
    result.trace = diagonal + 2.0 * below
    return result
