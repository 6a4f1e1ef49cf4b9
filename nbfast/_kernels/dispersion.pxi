# The Cox-Reid adjusted likelihood in t = ln alpha at fixed means, and DESeq2's search along it.
# The search's stopping point, not the maximum, is the published estimate, so every rule here shows.

cdef double MIN_MEAN = 0.5
cdef double COX_REID_MIN_WEIGHT = 0.01
cdef double ARMIJO = 1e-4
cdef double MIN_GAIN = 1e-6
cdef double LOWEST_TRIAL = -30.0, HIGHEST_TRIAL = 10.0
cdef double GIVE_UP_BELOW = log(1e-9)
# At the floor the curve is a straight line, so a slope under this gains under MIN_GAIN at the first trial.
cdef double AT_FLOOR = log(1.001e-8), FLAT = 5e-4


cdef struct Objective:
    vec value, slope


cdef inline Objective adjusted_likelihood(
    Lanes* lanes, const Block* block, vec t, vec prior_mean, double prior_precision, bint weighted
) noexcept nogil:
    cdef vec alpha = vexp(t), r = reciprocal(alpha)
    cdef GammaBase base = gamma_base(r, alpha)
    cdef LogSum ratios = log_sum_start()
    cdef vec value = splat(0.0), by_r = splat(0.0), weight = splat(1.0), level, first, second, fisher
    cdef GammaGap gap
    cdef Term term
    cdef CoxReid adjustment
    cdef Objective result
    cdef int stratum, j
    for stratum in range(block.layout.n_strata):
        first = splat(0.0)
        second = splat(0.0)
        level = lanes.level[stratum]
        for j in range(block.stratum_start[stratum], block.stratum_start[stratum + 1]):
            if weighted:
                weight = lanes.weight[j]
            gap = gamma_gap(&base, lanes.y[j])
            term = nb_term(weight * lanes.y[j], weight, vmax(splat(MIN_MEAN), level * lanes.factor[j]), alpha, r)
            value += weight * gap.log_gamma - term.loss
            by_r += weight * gap.digamma + theta_score(&term, weight, alpha)
            fisher = term.fisher
            if weighted:
                value -= weight * vlog(gap.ratio)
                fisher = where(less(splat(COX_REID_MIN_WEIGHT), weight), fisher, splat(0.0))
            else:
                log_sum_add(&ratios, gap.ratio)
            first += fisher
            second += fisher * fisher
        lanes.solver.moments[stratum] = first
        lanes.solver.term_scores[stratum] = second
    adjustment = cox_reid(&block.layout, &lanes.solver.matrices, lanes.solver.moments, lanes.solver.term_scores)
    t -= prior_mean
    result.value = value - log_sum_total(&ratios) - 0.5 * (adjustment.log_determinant + prior_precision * t * t)
    result.slope = 0.5 * alpha * adjustment.trace - r * by_r - prior_precision * t
    return result


cdef Objective dispersion_objective(
    Lanes* lanes, const Block* block, vec t, vec prior_mean, double prior_precision
) noexcept nogil:
    # A constant last argument lets the compiler drop the weights from the common case.
    if block.weights == NULL:
        return adjusted_likelihood(lanes, block, t, prior_mean, prior_precision, False)
    return adjusted_likelihood(lanes, block, t, prior_mean, prior_precision, True)


cdef void search_task(
    const Block* block, Span genes, double* scratch, const double* beta, const double* starts,
    const double* prior_means, double prior_precision, int max_trials, double* results_out,
) noexcept nogil:
    cdef Lanes lanes
    cdef Objective here
    cdef vec zero = splat(0.0), trial = zero, prior_mean = zero, slope = zero, kappa = zero, streak = zero
    cdef vec t = zero, value = zero, first_value = zero, n_trials = zero, gain, grown, unbounded
    cdef vec results[4]
    cdef mask fresh, accepted, settled, too_low, moved, fifth, flat = no_lanes()
    cdef int loaded, done = ALL_LANES
    open_lanes(&lanes, block, genes, scratch)
    while True:
        loaded = refill(&lanes, block, done)
        if not lanes.busy:
            return
        fresh = read_rows(&lanes, loaded, starts, 1, &trial)
        if loaded:
            read_rows(&lanes, loaded, prior_means, 1, &prior_mean)
            read_rows(&lanes, loaded, beta, block.layout.n_coefficients, lanes.solver.beta)
            find_levels(&lanes, block)
        here = dispersion_objective(&lanes, block, trial, prior_mean, prior_precision)

        gain = here.value - value
        # Written this way, a required gain below rounding is met by no change, which ends the search.
        accepted = ~fresh & at_least(here.value, value + ARMIJO * kappa * slope * slope)
        settled = accepted & less(gain, splat(MIN_GAIN))
        too_low = accepted & ~settled & less(trial, splat(GIVE_UP_BELOW))
        moved = fresh | accepted
        t = where(moved, trial, t)
        slope = where(moved, here.slope, slope)
        value = where(moved & ~too_low, here.value, value)
        first_value = where(fresh, here.value, first_value)
        n_trials = where(fresh, zero, n_trials + 1.0)

        streak = where(accepted, streak + 1.0, streak)
        fifth = equal(streak, splat(5.0))
        streak = where(fresh | fifth, zero, streak)
        grown = vmin(1.1 * kappa, splat(1.0))
        kappa = where(fresh, splat(1.0), where(accepted, where(fifth, 0.5 * grown, grown), 0.5 * kappa))
        unbounded = t + kappa * slope
        trial = clip(unbounded, LOWEST_TRIAL, HIGHEST_TRIAL)
        kappa = where(equal(trial, unbounded), kappa, (trial - t) / slope)

        if prior_precision == 0:
            flat = fresh & less(t, splat(AT_FLOOR)) & less(vabs(slope), splat(FLAT))
        done = lanes.busy & lanes_in(settled | too_low | flat | at_least(n_trials, splat(max_trials)))
        results[0], results[1], results[2], results[3] = t, first_value, value, n_trials
        write_rows(&lanes, done, results, 4, results_out)


def search_dispersion(
    block, strata, const double[:, ::1] beta, const double[::1] start, const double[::1] prior_mean,
    double prior_precision, int max_trials, double[:, ::1] results_out, int threads,
):
    """Write four columns: the final t, the objective at the start and at the end, and the trials used."""
    cdef Block data = read_block(block, strata)
    cdef double[:, ::1] scratch = lanes_scratch(&data, threads)
    cdef int task
    for task in prange(count_tasks(threads), nogil=True, schedule="dynamic", num_threads=threads):
        search_task(
            &data, share(data.n_genes, task, threads), &scratch[threadid(), 0], &beta[0, 0], &start[0],
            &prior_mean[0], prior_precision, max_trials, &results_out[0, 0],
        )


cdef void grid_task(
    const Block* block, Span genes, double* scratch, const double* beta, const double* centres,
    const double[::1] offsets, const double* prior_means, double prior_precision,
    double[:, ::1] values_out, double[:, ::1] slopes_out,
) noexcept nogil:
    cdef Lanes lanes
    cdef Objective here
    cdef vec centre = splat(0.0), prior_mean = splat(0.0)
    cdef Py_ssize_t i
    open_lanes(&lanes, block, genes, scratch)
    while refill(&lanes, block, ALL_LANES):
        read_rows(&lanes, lanes.busy, centres, 1, &centre)
        read_rows(&lanes, lanes.busy, prior_means, 1, &prior_mean)
        read_rows(&lanes, lanes.busy, beta, block.layout.n_coefficients, lanes.solver.beta)
        find_levels(&lanes, block)
        for i in range(offsets.shape[0]):
            here = dispersion_objective(&lanes, block, centre + offsets[i], prior_mean, prior_precision)
            write_value(&lanes, lanes.busy, here.value, &values_out[i, 0])
            write_value(&lanes, lanes.busy, here.slope, &slopes_out[i, 0])


def dispersion_grid(
    block, strata, const double[:, ::1] beta, const double[::1] centre, const double[::1] offsets,
    const double[::1] prior_mean, double prior_precision,
    double[:, ::1] values_out, double[:, ::1] slopes_out, int threads,
):
    """Evaluate the objective and its slope at t = centre + offset, as tables of offsets by genes."""
    cdef Block data = read_block(block, strata)
    cdef double[:, ::1] scratch = lanes_scratch(&data, threads)
    cdef int task
    for task in prange(count_tasks(threads), nogil=True, schedule="dynamic", num_threads=threads):
        grid_task(
            &data, share(data.n_genes, task, threads), &scratch[threadid(), 0], &beta[0, 0], &centre[0],
            offsets, &prior_mean[0], prior_precision, values_out, slopes_out,
        )
