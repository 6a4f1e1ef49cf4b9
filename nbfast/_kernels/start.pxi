# Where the searches start: moment estimates of the dispersion, and least squares for the coefficients.

cdef double EMPTY_GROUP = 1e-100  # Stands for a mean of 0, which has no logarithm.


cdef inline void factorize_design(Lanes* lanes, const Block* block) noexcept nogil:
    """Scratch starts as zeros, so a thread does this once for all its tasks."""
    cdef Solver* solver = &lanes.solver
    cdef int stratum
    if get(solver.matrices.factor, 0) != 0:
        return
    for stratum in range(block.layout.n_strata):
        solver.moments[stratum] = splat(block.stratum_start[stratum + 1] - block.stratum_start[stratum])
    cross_products(&block.layout, &solver.matrices, solver.moments, False, solver.matrices.factor)
    factorize(&block.layout, solver.matrices.factor)


cdef inline void least_squares(Lanes* lanes, const Block* block) noexcept nogil:
    """Regress on the design, given each stratum's sum of the response in term_scores."""
    multiply(&block.layout.scores, lanes.solver.term_scores, lanes.solver.beta)
    solve(&block.layout, lanes.solver.matrices.factor, lanes.solver.beta)


cdef void moments_task(
    const Block* block, Span genes, double* scratch, double mean_inverse_factor,
    double* mean_out, double* alpha_out, double* group_beta_out,
) noexcept nogil:
    cdef Lanes lanes
    cdef Solver* solver = &lanes.solver
    cdef vec n = splat(block.n_samples), residual_df = splat(block.n_samples - block.layout.n_coefficients)
    cdef vec size, total, mean, squares, excess, fitted, inverse, q, gap
    cdef int stratum, j
    open_lanes(&lanes, block, genes, scratch)
    factorize_design(&lanes, block)
    while refill(&lanes, block, ALL_LANES):
        mean = splat(0.0)
        for stratum in range(block.layout.n_strata):
            total = splat(0.0)
            for j in range(block.stratum_start[stratum], block.stratum_start[stratum + 1]):
                q = lanes.y[j] / lanes.factor[j]
                lanes.spare[j] = q
                total += q
                mean += lanes.weight[j] * q
            solver.term_scores[stratum] = total
        mean = mean / n
        least_squares(&lanes, block)
        multiply(&block.layout.predictors, solver.beta, solver.terms)
        squares = splat(0.0)
        excess = splat(0.0)
        for stratum in range(block.layout.n_strata):
            fitted = vmax(splat(1.0), solver.terms[stratum])
            inverse = reciprocal(fitted * fitted)
            for j in range(block.stratum_start[stratum], block.stratum_start[stratum + 1]):
                gap = lanes.spare[j] - fitted
                excess += (gap * gap - fitted) * inverse
                gap = lanes.weight[j] * lanes.spare[j] - mean
                squares += gap * gap
        write_run(&lanes, mean, mean_out)
        write_run(
            &lanes,
            vmin((squares / (n - 1.0) - mean_inverse_factor * mean) / (mean * mean), excess / residual_df),
            alpha_out,
        )
        if group_beta_out != NULL:
            for stratum in range(block.layout.n_strata):
                size = splat(block.stratum_start[stratum + 1] - block.stratum_start[stratum])
                solver.term_scores[stratum] = size * vlog(solver.term_scores[stratum] / size + EMPTY_GROUP)
            least_squares(&lanes, block)
            write_rows(&lanes, lanes.busy, solver.beta, block.layout.n_coefficients, group_beta_out)


def moment_estimates(
    block, strata, double mean_inverse_factor,
    double[::1] mean_out, double[::1] alpha_out, double[:, ::1] group_beta_out, int threads,
):
    """Find each gene's mean and rough dispersion, and if asked the coefficients of its strata's means."""
    cdef Block data = read_block(block, strata)
    cdef double[:, ::1] scratch = lanes_scratch(&data, threads)
    cdef double* group_beta = <double*>table(group_beta_out)
    cdef int task
    for task in prange(count_tasks(threads), nogil=True, schedule="dynamic", num_threads=threads):
        moments_task(
            &data, share_lanes(data.n_genes, task, threads), &scratch[threadid(), 0], mean_inverse_factor,
            &mean_out[0], &alpha_out[0], group_beta,
        )


cdef void start_task(
    const Block* block, Span genes, double* scratch, const double* alphas,
    double* beta_out, double* constant_out,
) noexcept nogil:
    cdef Lanes lanes
    cdef GammaBase base, unit = gamma_base(splat(1.0), splat(1.0))
    cdef GammaGap gap, factorial
    cdef LogSum ratios, logs
    cdef vec alpha = splat(1.0), constant
    cdef int stratum, j
    open_lanes(&lanes, block, genes, scratch)
    factorize_design(&lanes, block)
    while refill(&lanes, block, ALL_LANES):
        read_rows(&lanes, lanes.busy, alphas, 1, &alpha)
        base = gamma_base(reciprocal(alpha), alpha)
        constant = splat(0.0)
        ratios = log_sum_start()
        for stratum in range(block.layout.n_strata):
            logs = log_sum_start()
            for j in range(block.stratum_start[stratum], block.stratum_start[stratum + 1]):
                log_sum_add(&logs, lanes.y[j] / lanes.factor[j] + 0.1)
                gap = gamma_gap(&base, lanes.y[j])
                factorial = gamma_gap(&unit, lanes.y[j])
                constant += lanes.weight[j] * (gap.log_gamma - factorial.log_gamma)
                if block.weights == NULL:
                    log_sum_add(&ratios, gap.ratio / factorial.ratio)
                else:
                    constant -= lanes.weight[j] * vlog(gap.ratio / factorial.ratio)
            lanes.solver.term_scores[stratum] = log_sum_total(&logs)
        write_run(&lanes, constant - log_sum_total(&ratios), constant_out)
        if beta_out != NULL:
            least_squares(&lanes, block)
            write_rows(&lanes, lanes.busy, lanes.solver.beta, block.layout.n_coefficients, beta_out)


def start_fit(
    block, strata, const double[::1] alpha, double[:, ::1] beta_out, double[::1] constant_out, int threads
):
    """Find the part of the log likelihood that is free of mu, and if asked regress ln(y / s + 0.1)."""
    cdef Block data = read_block(block, strata)
    cdef double[:, ::1] scratch = lanes_scratch(&data, threads)
    cdef double* beta = <double*>table(beta_out)
    cdef int task
    for task in prange(count_tasks(threads), nogil=True, schedule="dynamic", num_threads=threads):
        start_task(
            &data, share_lanes(data.n_genes, task, threads), &scratch[threadid(), 0], &alpha[0], beta,
            &constant_out[0],
        )
