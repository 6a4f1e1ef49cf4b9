# What the tests need from fitted coefficients: the likelihood, and the variance of a contrast.

cdef inline void evaluate_fit(
    Lanes* lanes, const Block* block, const Method* method, const double* beta, const double* alphas
) noexcept nogil:
    """Fill in the sums for the genes just loaded, and factorize their penalised information."""
    cdef Solver* solver = &lanes.solver
    cdef vec alpha = splat(1.0)
    read_rows(lanes, lanes.busy, alphas, 1, &alpha)
    read_rows(lanes, lanes.busy, beta, block.layout.n_coefficients, solver.beta)
    if method.exact:
        sum_likelihood(lanes, block, alpha, reciprocal(alpha), method.min_mu, log(method.min_mu), True)
    else:
        sum_likelihood(lanes, block, alpha, reciprocal(alpha), method.min_mu, log(method.min_mu), False)
    add_ridge(solver, &block.layout, method, solver.matrices.factor)
    factorize(&block.layout, solver.matrices.factor)


cdef void inference_task(
    const Block* block, Span genes, double* scratch, const Method* method, const double* beta,
    const double* alphas, const double[:, ::1] contrasts,
    double* likelihood_out, double[:, ::1] inverse_out, double[:, ::1] sandwich_out,
) noexcept nogil:
    cdef Lanes lanes
    cdef Solver* solver = &lanes.solver
    cdef vec inverse, sandwich
    cdef int c, k
    open_lanes(&lanes, block, genes, scratch)
    while refill(&lanes, block, ALL_LANES):
        evaluate_fit(&lanes, block, method, beta, alphas)
        write_run(&lanes, solver.gain - solver.loss, likelihood_out)
        for c in range(contrasts.shape[0]):
            for k in range(block.layout.n_coefficients):
                solver.step[k] = splat(contrasts[c, k])
            solve(&block.layout, solver.matrices.factor, solver.step)
            multiply(&block.layout.predictors, solver.step, solver.terms)
            inverse = splat(0.0)
            sandwich = splat(0.0)
            for k in range(block.layout.n_coefficients):
                inverse += contrasts[c, k] * solver.step[k]
            for k in range(block.layout.n_strata):
                sandwich += solver.moments[k] * solver.terms[k] * solver.terms[k]
            write_run(&lanes, inverse, &inverse_out[c, 0])
            write_run(&lanes, sandwich, &sandwich_out[c, 0])


def infer(
    block, strata, method, const double[:, ::1] beta, const double[::1] alpha, const double[:, ::1] contrasts,
    double[::1] likelihood_out, double[:, ::1] inverse_out, double[:, ::1] sandwich_out, int threads,
):
    """Write the log likelihood less its constant, and each contrast's c'Hc and c'HAHc: H = (A + ridge)^-1."""
    cdef Block data = read_block(block, strata)
    cdef Method settings = read_method(method)
    cdef double[:, ::1] scratch = lanes_scratch(&data, threads)
    cdef int task
    for task in prange(count_tasks(threads), nogil=True, schedule="dynamic", num_threads=threads):
        inference_task(
            &data, share_lanes(data.n_genes, task, threads), &scratch[threadid(), 0], &settings, &beta[0, 0],
            &alpha[0], contrasts, &likelihood_out[0], inverse_out, sandwich_out,
        )
