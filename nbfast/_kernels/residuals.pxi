# Pearson residuals of sparse counts: written out, turned into corrected counts, or only summed.

cdef double SMALLEST_MEAN = 2.220446049250313e-16  # As in R's glm, so that a residual is never 0 / 0.
cdef double LARGEST_MEAN = 1e100  # Its variance is still finite.

cdef enum:
    TILE = 1024  # Cells whose counts are spread out at a time: 8 kB, well inside the fastest cache.


cdef struct Typical:  # A gene's counts in a typical cell of each stratum
    vec* mean
    vec* sd


cdef inline Typical take_typical(Arena* arena, const Layout* layout) noexcept nogil:
    return Typical(take(arena, layout.n_strata), take(arena, layout.n_strata))


cdef inline vec clipped_residual(vec y, vec mu, vec alpha, double min_variance, double limit) noexcept nogil:
    return clip(pearson(y, clip(mu, SMALLEST_MEAN, LARGEST_MEAN), alpha, min_variance), -limit, limit)


cdef void sums_task(
    const Rows* rows, const Cells* cells, const Points* nodes, int task, int threads, double* scratch,
    const Py_ssize_t[::1] genes, const double[:, ::1] beta, const double[::1] alphas,
    double min_variance, double limit, double[:, ::1] sums_out,
) noexcept nogil:
    cdef Arena arena = arena_in(scratch)
    cdef Span span = share(genes.shape[0], task, threads)
    cdef Gene gene
    cdef vec zero = splat(0.0), total, squares, alpha, amount, of_zero, of_count
    cdef Py_ssize_t g, row, i
    take_gene(&gene, &arena, rows, cells, nodes)
    for g in range(span.start, span.stop):
        row = genes[g]
        load_gene(&gene, rows, cells, row, &beta[row, 0])
        alpha = splat(alphas[row])
        total = zero
        squares = zero
        for i in range(first_vec(nodes, cells.layout.n_strata)):
            amount = nodes.amount[i]
            of_zero = clipped_residual(zero, gene.node_mu[i], alpha, min_variance, limit)
            total += amount * of_zero
            squares += amount * of_zero * of_zero
        for i in range(first_vec(&gene.counts, cells.layout.n_strata)):
            of_zero = clipped_residual(zero, gene.count_mu[i], alpha, min_variance, limit)
            of_count = clipped_residual(
                gene.counts.amount[i], gene.count_mu[i], alpha, min_variance, limit
            )
            total += of_count - of_zero
            squares += (of_count - of_zero) * (of_count + of_zero)
        sums_out[row, 0] = lane_sum(total)
        sums_out[row, 1] = lane_sum(squares)


def sum_residuals(
    counts, regressors, nodes, const Py_ssize_t[::1] genes, const double[:, ::1] beta,
    const double[::1] alpha, double min_variance, double limit, double[:, ::1] sums_out, int threads,
):
    """Write the sum of each chosen gene's clipped residuals, and of their squares."""
    cdef Rows rows = read_counts(counts)
    cdef Cells cells = read_cells(regressors)
    cdef Points points = read_nodes(nodes)
    cdef double[:, ::1] scratch = gene_scratch(&rows, &cells, &points, threads)
    cdef int task
    for task in prange(count_tasks(threads), nogil=True, schedule="dynamic", num_threads=threads):
        sums_task(
            &rows, &cells, &points, task, threads, &scratch[threadid(), 0], genes, beta, alpha,
            min_variance, limit, sums_out,
        )


cdef inline vec by_stratum(
    const vec* values, int step, const Cells* cells, int shared, Py_ssize_t cell
) noexcept nogil:
    """Look up a value for each lane's cell. `shared` is their common stratum, or -1."""
    cdef double spread[LANES]
    cdef int lane
    if shared >= 0:
        return values[shared * step]
    for lane in range(LANES):
        spread[lane] = get(&values[cells.stratum[min(cell + lane, cells.n_cells - 1)] * step], 0)
    return load(spread)


cdef inline void find_tile_means(
    const Cells* cells, const int* shared_strata, const vec* terms, int n_terms, Span tile, vec* mu_out
) noexcept nogil:
    cdef Py_ssize_t i, cell, n_vecs = (tile.stop - tile.start + LANES - 1) // LANES
    cdef const vec* z = <const vec*>(cells.z + tile.start)
    cdef Py_ssize_t stride = cells.stride // LANES
    cdef int shared, k
    cdef vec eta
    if cells.layout.n_strata == 1:
        for i in range(n_vecs):
            mu_out[i] = vexp(predict(terms, n_terms, z + i, stride))
        return
    for i in range(n_vecs):
        cell = tile.start + i * LANES
        shared = shared_strata[cell // PAD]
        eta = by_stratum(terms, n_terms, cells, shared, cell)
        for k in range(1, n_terms):
            eta += by_stratum(terms + k, n_terms, cells, shared, cell) * z[i + (k - 1) * stride]
        mu_out[i] = vexp(eta)


cdef inline void write_tile(
    const Cells* cells, const int* shared_strata, const Solver* solver, vec alpha, double min_variance,
    double limit, const Typical* typical, const double* y, Span tile, floating* values_out,
) noexcept nogil:
    cdef double buffer[TILE]
    cdef vec* values = <vec*>&buffer[0]
    cdef vec mean, sd
    cdef Py_ssize_t n = tile.stop - tile.start, n_vecs = (n + LANES - 1) // LANES, i, cell
    if cells.layout.n_terms == 2:
        find_tile_means(cells, shared_strata, solver.terms, 2, tile, values)
    else:
        find_tile_means(cells, shared_strata, solver.terms, cells.layout.n_terms, tile, values)
    for i in range(n_vecs):
        values[i] = clipped_residual(load(y + i * LANES), values[i], alpha, min_variance, limit)
    if typical != NULL:
        for i in range(n_vecs):
            cell = tile.start + i * LANES
            mean = by_stratum(typical.mean, 1, cells, shared_strata[cell // PAD], cell)
            sd = by_stratum(typical.sd, 1, cells, shared_strata[cell // PAD], cell)
            values[i] = vmax(splat(0.0), ((mean + sd * values[i]) + ROUNDER) - ROUNDER)
    for i in range(n):
        values_out[tile.start + i] = buffer[i]


cdef void residuals_task(
    const Rows* rows, const Cells* cells, const int* shared_strata, int task, int threads, double* scratch,
    const Py_ssize_t[::1] genes, const double[:, ::1] beta,
    const double[::1] alphas, double min_variance, double limit, const vec* typical_z,
    floating[:, ::1] values_out,
) noexcept nogil:
    cdef Arena arena = arena_in(scratch)
    cdef Span span = share(genes.shape[0], task, threads)
    cdef const Layout* layout = &cells.layout
    cdef Solver solver
    cdef double y[TILE]
    cdef vec alpha, mu
    cdef Py_ssize_t g, row, tile, first, entry, stop, i
    cdef int stratum
    take_solver(&solver, &arena, layout)
    cdef Typical typical = take_typical(&arena, layout)
    memset(y, 0, sizeof(y))
    for g in range(span.start, span.stop):
        row = genes[g]
        alpha = splat(alphas[row])
        set_coefficients(&solver, cells, &beta[row, 0])
        if typical_z != NULL:
            for stratum in range(layout.n_strata):
                mu = vexp(predict(solver.terms + stratum * layout.n_terms, layout.n_terms, typical_z, 1))
                typical.mean[stratum] = mu
                typical.sd[stratum] = vsqrt(mu + alpha * mu * mu)
        entry = rows.start[row]
        for tile in range((cells.n_cells + TILE - 1) // TILE):
            first = tile * TILE
            stop = entry
            while stop < rows.start[row + 1] and rows.cell[stop] < first + TILE:
                y[rows.cell[stop] - first] = rows.count[stop]
                stop += 1
            write_tile(
                cells, shared_strata, &solver, alpha, min_variance, limit,
                &typical if typical_z != NULL else NULL, y, Span(first, min(first + TILE, cells.n_cells)),
                &values_out[row, 0],
            )
            for i in range(entry, stop):
                y[rows.cell[i] - first] = 0.0
            entry = stop


def write_residuals(
    counts, regressors, const Py_ssize_t[::1] genes, const double[:, ::1] beta,
    const double[::1] alpha, double min_variance, double limit, const double[::1] typical_z,
    floating[:, ::1] values_out, int threads,
):
    """Write the chosen genes' residuals into their rows.

    Given a typical cell's regressors, write instead the counts that have those residuals in that cell.
    """
    cdef Rows rows = read_counts(counts)
    cdef Cells cells = read_cells(regressors)
    cdef const int[::1] shared_strata = regressors.shared_strata
    cdef const double[::1] typical = None if typical_z is None else np.append(typical_z, 0.0).repeat(LANES)
    cdef const vec* typical_lanes = <const vec*>doubles(typical)
    cdef Arena arena = Arena(NULL, 0)
    cdef Solver solver
    take_solver(&solver, &arena, &cells.layout)
    take_typical(&arena, &cells.layout)
    cdef double[:, ::1] scratch = new_scratch(&arena, threads)
    cdef int task
    for task in prange(count_tasks(threads), nogil=True, schedule="dynamic", num_threads=threads):
        residuals_task(
            &rows, &cells, &shared_strata[0], task, threads, &scratch[threadid(), 0], genes, beta, alpha,
            min_variance, limit, typical_lanes, values_out,
        )
