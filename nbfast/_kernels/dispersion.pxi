# The Cox-Reid adjusted likelihood in t = ln alpha at fixed means, with a normal prior on t.

cdef double COX_REID_MIN_WEIGHT = 0.01


cdef struct Objective:
    vec value, slope
    vec curvature  # roughly minus the second derivative, as expected at a maximum


cdef struct Penalty:
    double prior_precision
    bint is_pooled  # whether X'WX is taken as the sum of the weights times a constant matrix


cdef inline Objective gamma_terms(const Lanes* lanes, int n, vec alpha, vec r, bint weighted) noexcept nogil:
    """Sum the part of the likelihood that is free of the means, and its derivative by r."""
    cdef GammaBase base = gamma_base(r, alpha)
    cdef LogSum ratios = log_sum_start()
    cdef vec value = splat(0.0), by_r = splat(0.0), weight = splat(1.0)
    cdef GammaGap gap
    cdef int j
    for j in range(n):
        gap = gamma_gap_rational(&base, lanes.y[j])
        if weighted:
            weight = lanes.weight[j]
            value -= weight * vlog(gap.ratio)
        else:
            log_sum_add(&ratios, gap.ratio)
        value += weight * gap.log_gamma
        by_r += weight * gap.digamma
    value -= log_sum_total(&ratios)
    for j in range(n):
        gap = gamma_gap_logarithmic(&base, lanes.y[j])
        if weighted:
            weight = lanes.weight[j]
        value += weight * gap.log_gamma
        by_r += weight * gap.digamma
    return Objective(value, by_r, splat(0.0))


cdef inline Objective adjusted_likelihood(
    Lanes* lanes, const Block* block, vec t, vec prior_mean, Penalty penalty, bint weighted
) noexcept nogil:
    cdef Solver* solver = &lanes.solver
    cdef vec alpha = vexp(t), r = reciprocal(alpha)
    cdef vec loss = splat(0.0), by_r = splat(0.0), weight = splat(1.0), level, mu, first, second, fisher
    cdef vec total = splat(0.0), squares = splat(0.0), min_mu = splat(block.min_mu)
    cdef double n_coefficients = block.layout.n_coefficients, prior_precision = penalty.prior_precision
    cdef Term term
    cdef CoxReid adjustment
    cdef Objective gamma
    cdef int stratum, j
    for stratum in range(block.layout.n_strata):
        first = splat(0.0)
        second = splat(0.0)
        level = lanes.level[stratum]
        for j in range(block.stratum_start[stratum], block.stratum_start[stratum + 1]):
            if weighted:
                weight = lanes.weight[j]
            mu = vmax(min_mu, level * lanes.factor[j])
            term = nb_term(weight * lanes.y[j], weight, mu, alpha, r)
            loss += term.loss
            by_r += theta_score(&term, weight, alpha)
            fisher = term.fisher
            if weighted:
                fisher = where(less(splat(COX_REID_MIN_WEIGHT), weight), fisher, splat(0.0))
            first += fisher
            second += fisher * fisher
        solver.moments[stratum] = first
        solver.work[stratum] = second
        total += first
        squares += second
    if penalty.is_pooled:
        adjustment.log_determinant = n_coefficients * vlog(total)
        adjustment.trace = n_coefficients * squares / total
    else:
        adjustment = cox_reid(&block.layout, &solver.matrices, solver.moments, solver.work)
    gamma = gamma_terms(lanes, block.n_samples, alpha, r, weighted)
    t -= prior_mean
    return Objective(
        gamma.value - loss - 0.5 * (adjustment.log_determinant + prior_precision * t * t),
        0.5 * alpha * adjustment.trace - r * (gamma.slope + by_r) - prior_precision * t,
        0.5 * (1.0 - n_coefficients / block.n_samples) * alpha * alpha * squares + prior_precision,
    )


cdef Objective dispersion_objective(
    Lanes* lanes, const Block* block, vec t, vec prior_mean, Penalty penalty
) noexcept nogil:
    # A constant last argument lets the compiler drop the weights from the common case.
    if block.weights == NULL:
        return adjusted_likelihood(lanes, block, t, prior_mean, penalty, False)
    return adjusted_likelihood(lanes, block, t, prior_mean, penalty, True)


cdef void grid_task(
    const Block* block, Span genes, double* scratch, const double* beta, const double* origins,
    const double[::1] offsets, const double* prior_means, Penalty penalty,
    double[:, ::1] values_out, double[:, ::1] slopes_out,
) noexcept nogil:
    cdef Lanes lanes
    cdef Objective here
    cdef vec origin = splat(0.0), prior_mean = splat(0.0)
    cdef Py_ssize_t i
    open_lanes(&lanes, block, genes, scratch)
    lanes.solver.matrices.is_rough = block.layout.is_wide and has_even_weights(block, block.min_mu)
    while refill(&lanes, block, ALL_LANES):
        read_rows(&lanes, lanes.busy, origins, 1, &origin)
        read_rows(&lanes, lanes.busy, prior_means, 1, &prior_mean)
        read_rows(&lanes, lanes.busy, beta, block.layout.n_coefficients, lanes.solver.beta)
        find_levels(&lanes, block)
        for i in range(offsets.shape[0]):
            here = dispersion_objective(&lanes, block, origin + offsets[i], prior_mean, penalty)
            write_run(&lanes, here.value, &values_out[i, 0])
            write_run(&lanes, here.slope, &slopes_out[i, 0])


def dispersion_grid(
    block, strata, const double[:, ::1] beta, const double[::1] origin, const double[::1] offsets,
    const double[::1] prior_mean, double prior_precision, bint is_pooled,
    double[:, ::1] values_out, double[:, ::1] slopes_out, int threads,
):
    """Evaluate the objective and its slope at t = origin + offset, as tables of offsets by genes."""
    cdef Block data = read_block(block, strata)
    cdef double[:, ::1] scratch = lanes_scratch(&data, threads)
    cdef Penalty penalty = Penalty(prior_precision, is_pooled)
    cdef int task
    for task in prange(count_tasks(threads), nogil=True, schedule="dynamic", num_threads=threads):
        grid_task(
            &data, share_lanes(data.n_genes, task, threads), &scratch[threadid(), 0], &beta[0, 0], &origin[0],
            offsets, &prior_mean[0], penalty, values_out, slopes_out,
        )
