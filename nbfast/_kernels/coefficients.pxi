# IRLS on bulk counts. A lane takes the next gene as soon as its own is done.

cdef void coefficients_task(
    const Block* block, Span genes, double* scratch, const Method* method, const double* alphas,
    const double* constants, double* beta, double* objective_out, double* converged_out,
) noexcept nogil:
    cdef Lanes lanes
    cdef Solver* solver = &lanes.solver
    cdef vec alpha = splat(1.0)
    cdef mask fresh, stopped
    cdef double log_min_mu = log(method.min_mu)
    cdef int loaded, is_slow, done = ALL_LANES, width = block.layout.n_coefficients
    open_lanes(&lanes, block, genes, scratch)
    solver.matrices.is_rough = not method.exact and has_even_weights(block, method.min_mu)
    solver.idle = ~no_lanes()
    while True:
        lanes.busy &= ~done
        if reuses_factors(solver, &block.layout):
            # Genes that start together need new factors together. They do not wait for a slow one.
            is_slow = lanes.busy & lanes_in(at_least(solver.n_steps, splat(SLOWEST_STEPS)))
            done = ALL_LANES & ~lanes.busy if is_slow or not lanes.busy else 0
        loaded = refill(&lanes, block, done)
        if not lanes.busy:
            return
        fresh = read_rows(&lanes, loaded, beta, width, solver.beta)
        put(&solver.n_steps, fresh, 0.0)
        solver.idle &= ~fresh
        read_rows(&lanes, loaded, alphas, 1, &alpha)
        if method.exact:
            sum_likelihood(&lanes, block, alpha, reciprocal(alpha), method.min_mu, log_min_mu, True)
        else:
            read_rows(&lanes, loaded, constants, 1, &solver.constant)
            sum_likelihood(&lanes, block, alpha, reciprocal(alpha), method.min_mu, log_min_mu, False)
        stopped = irls_step(solver, &block.layout, method)
        solver.idle |= stopped
        done = lanes.busy & lanes_in(stopped)
        write_rows(&lanes, done, solver.beta, width, beta)
        write_value(&lanes, done, solver.objective, objective_out)
        write_value(&lanes, done, where(solver.converged, splat(1.0), splat(0.0)), converged_out)


def fit_coefficients(
    block, strata, method, const double[::1] alpha, const double[::1] constant,
    double[:, ::1] beta, double[::1] objective_out, double[::1] converged_out, int threads,
):
    """Move beta from its start to the fit. Plain steps need the likelihood's constant part."""
    cdef Block data = read_block(block, strata)
    cdef Method settings = read_method(method)
    cdef double[:, ::1] scratch = lanes_scratch(&data, threads)
    cdef const double* constants = doubles(constant)
    cdef int task
    for task in prange(count_tasks(threads), nogil=True, schedule="dynamic", num_threads=threads):
        coefficients_task(
            &data, share_lanes(data.n_genes, task, threads), &scratch[threadid(), 0], &settings, &alpha[0],
            constants, &beta[0, 0], &objective_out[0], &converged_out[0],
        )
