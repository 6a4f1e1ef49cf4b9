# The permutation test: each gene's residuals under the null design, and their products with shuffled columns.

cdef double SHORTEST_RESIDUALS = 1e-2  # A squared length. Less is what a fit leaves when its means run to 0.

cdef enum:
    GENES_AT_ONCE = 4  # With two vectors of arrangements, that is 8 sums in registers.
    STRIP = 2 * LANES

strip_width = STRIP


cdef inline vec deviance_residual(vec y, vec mu, vec r) noexcept nogil:
    cdef vec half = y * vlog(vmax(splat(1.0), y) / mu) - (y + r) * vlog((y + r) / (mu + r))
    cdef vec size = vsqrt(vmax(2.0 * half, splat(0.0)))
    return where(less(y, mu), -size, size)


cdef void null_residuals_task(
    const Block* block, Span genes, double* scratch, const double* beta, const double* alphas,
    const double* by_score, const double* scales, double* residuals_out,
) noexcept nogil:
    cdef Lanes lanes
    cdef Solver* solver = &lanes.solver
    cdef vec alpha = splat(1.0), kind = splat(0.0), r, mu, total, squares, shrink
    cdef int stratum, j, lane
    open_lanes(&lanes, block, genes, scratch)
    factorize_design(&lanes, block)
    while refill(&lanes, block, ALL_LANES):
        read_rows(&lanes, lanes.busy, alphas, 1, &alpha)
        read_rows(&lanes, lanes.busy, by_score, 1, &kind)
        read_rows(&lanes, lanes.busy, beta, block.layout.n_coefficients, solver.beta)
        find_levels(&lanes, block)
        r = reciprocal(alpha)
        for stratum in range(block.layout.n_strata):
            total = splat(0.0)
            for j in range(block.stratum_start[stratum], block.stratum_start[stratum + 1]):
                mu = vmax(splat(EMPTY_GROUP), lanes.level[stratum] * lanes.factor[j])
                lanes.spare[j] = where(
                    less(splat(0.0), kind),
                    (lanes.y[j] - mu) / (1.0 + alpha * mu), deviance_residual(lanes.y[j], mu, r),
                )
                total += lanes.spare[j]
            solver.term_scores[stratum] = total
        least_squares(&lanes, block)
        multiply(&block.layout.predictors, solver.beta, solver.terms)
        squares = splat(0.0)
        for stratum in range(block.layout.n_strata):
            for j in range(block.stratum_start[stratum], block.stratum_start[stratum + 1]):
                lanes.spare[j] = (lanes.spare[j] - solver.terms[stratum]) * scales[block.samples[j]]
                squares += lanes.spare[j] * lanes.spare[j]
        shrink = reciprocal(vsqrt(vmax(splat(SHORTEST_RESIDUALS), squares)))
        for lane in range(LANES):
            if lanes.busy >> lane & 1:
                for j in range(block.n_samples):
                    residuals_out[lanes.gene[lane] * block.n_samples + block.samples[j]] = (
                        get(&lanes.spare[j], lane) * get(&shrink, lane)
                    )


def null_residuals(
    block, strata, const double[:, ::1] beta, const double[::1] alpha, const double[::1] by_score,
    const double[::1] scales, double[:, ::1] residuals_out, int threads,
):
    """Take deviance residuals, or scores, remove the design, scale each sample, and make the length 1."""
    cdef Block data = read_block(block, strata)
    cdef double[:, ::1] scratch = lanes_scratch(&data, threads)
    cdef int task
    for task in prange(count_tasks(threads), nogil=True, schedule="dynamic", num_threads=threads):
        null_residuals_task(
            &data, share_lanes(data.n_genes, task, threads), &scratch[threadid(), 0], &beta[0, 0], &alpha[0],
            &by_score[0], &scales[0], &residuals_out[0, 0],
        )


cdef struct Arranged:
    const double* strips  # strip × tested column × sample × STRIP arrangements
    Py_ssize_t n_arrangements, n_columns, n_samples


cdef inline void multiply_strip(
    const double** rows, const double* strip, Py_ssize_t n_samples, vec* products_out
) noexcept nogil:
    cdef vec sums[2 * GENES_AT_ONCE]
    cdef vec left, right
    cdef Py_ssize_t j
    cdef int k
    fill(sums, 2 * GENES_AT_ONCE, 0.0)
    for j in range(n_samples):
        left = load(strip + j * STRIP)
        right = load(strip + j * STRIP + LANES)
        for k in range(GENES_AT_ONCE):
            sums[2 * k] += rows[k][j] * left
            sums[2 * k + 1] += rows[k][j] * right
    for k in range(2 * GENES_AT_ONCE):
        products_out[k] = sums[k]


cdef inline void project_strip(
    const Arranged* x, const double** rows, Py_ssize_t first, vec* statistics_out
) noexcept nogil:
    """Give the product with one column, or the length of the products with several."""
    cdef const double* strip = x.strips + first * x.n_columns * x.n_samples
    cdef vec products[2 * GENES_AT_ONCE]
    cdef Py_ssize_t column
    cdef int k
    if x.n_columns == 1:
        multiply_strip(rows, strip, x.n_samples, statistics_out)
        return
    fill(statistics_out, 2 * GENES_AT_ONCE, 0.0)
    for column in range(x.n_columns):
        multiply_strip(rows, strip + column * x.n_samples * STRIP, x.n_samples, products)
        for k in range(2 * GENES_AT_ONCE):
            statistics_out[k] += products[k] * products[k]
    for k in range(2 * GENES_AT_ONCE):
        statistics_out[k] = vsqrt(statistics_out[k])


cdef void tally_task(
    const Arranged* x, Span genes, const double* residuals, const int* pools, double scale,
    Py_ssize_t n_levels, double* first_out, int* tallies_out,
) noexcept nogil:
    cdef const double* rows[GENES_AT_ONCE]
    cdef vec statistics[2 * GENES_AT_ONCE]
    cdef Py_ssize_t gene = genes.start, first, top = n_levels // 2, k, i
    cdef int* tallies
    while gene < genes.stop:
        for k in range(GENES_AT_ONCE):
            rows[k] = residuals + min(gene + k, genes.stop - 1) * x.n_samples
        first = 0
        while first < x.n_arrangements:
            project_strip(x, rows, first, statistics)
            for k in range(min(GENES_AT_ONCE, genes.stop - gene)):
                if first == 0:
                    first_out[gene + k] = get(&statistics[2 * k], 0)
                tallies = tallies_out + pools[gene + k] * n_levels + top
                for i in range(2 * k, 2 * k + 2):  # In this order even a NaN stays inside the tallies.
                    statistics[i] = vmin(vmax(statistics[i] * scale, splat(-top)), splat(top))
                for i in range(min(STRIP, x.n_arrangements - first)):
                    tallies[<int>get(&statistics[2 * k], i)] += 1
            first += STRIP
        gene += GENES_AT_ONCE


def tally_statistics(
    const double[:, ::1] residuals, const int[::1] pools, const double[:, :, :, ::1] strips,
    Py_ssize_t n_arrangements, double scale, double[::1] first_out, int[:, :, ::1] tallies_out, int threads,
):
    """Write each gene's statistic for the first arrangement, and add all of them to its pool's tallies.

    `tallies_out` is threads × pools × an odd number of levels. A level is trunc(statistic × scale), and 0 is
    in the middle.
    """
    cdef Arranged x = Arranged(&strips[0, 0, 0, 0], n_arrangements, strips.shape[1], strips.shape[2])
    cdef int task
    for task in prange(count_tasks(threads), nogil=True, schedule="dynamic", num_threads=threads):
        tally_task(
            &x, share(residuals.shape[0], task, threads), &residuals[0, 0], &pools[0], scale,
            tallies_out.shape[2], &first_out[0], &tallies_out[threadid(), 0, 0],
        )
