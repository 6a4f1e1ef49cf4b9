# DESeq2's search for a dispersion: gradient ascent on t with backtracking. Its stopping point, not the
# maximum, is the published estimate, so every rule here shows.
#
# It makes about twelve trials, and few need a pass over the samples. A trial beyond a point already known to
# be lower fails, and one close to three evaluated points is interpolated from them. A gene's second search,
# under a prior, starts with the points of its first.

cdef double ARMIJO = 1e-4
cdef double MIN_GAIN = 1e-6
cdef double LOWEST_TRIAL = -30.0, HIGHEST_TRIAL = 10.0
cdef double GIVE_UP_BELOW = log(1e-9)
# At the floor the curve is a straight line, so a slope under this gains under MIN_GAIN at the first trial.
cdef double AT_FLOOR = log(1.001e-8), FLAT = 5e-4

cdef double SURELY = 4.0  # A trial fails if it is lower by this many times its estimated error.
cdef double NOISE = 2e-16  # of a value
cdef double STILL = 1e-10
cdef double PROBE = 2.4  # In Newton steps. At 2 a parabola is as low again as at the start.
cdef double NEAREST_PROBE = 0.03


cdef struct Known:
    # The last point evaluated and the two nearest before it, and the quintic through their values and slopes.
    vec t[3]
    vec value[3]
    vec slope[3]
    vec differences[4]  # Newton's, of orders 2 to 5
    vec blur            # a bound on the rounding in the last, which is much if two points are close

cdef enum:
    N_KNOWN = 9  # The first fields of a Known, which pass from one search to the next.

n_known = N_KNOWN


cdef inline void remember(Known* known, mask alone, vec t, const Objective* here) noexcept nogil:
    cdef mask keeps_second = at_least(vabs(known.t[2] - t), vabs(known.t[1] - t))
    known.t[2] = where(alone, t, where(keeps_second, known.t[1], known.t[2]))
    known.value[2] = where(keeps_second, known.value[1], known.value[2])
    known.slope[2] = where(keeps_second, known.slope[1], known.slope[2])
    known.t[1], known.value[1], known.slope[1] = where(alone, t, known.t[0]), known.value[0], known.slope[0]
    known.t[0], known.value[0], known.slope[0] = t, here.value, here.slope
    fit_quintic(known)


cdef inline void add_prior(Known* known, mask chosen, vec mean, double precision) noexcept nogil:
    cdef vec gap
    cdef int i
    for i in range(3):
        gap = where(chosen, known.t[i] - mean, splat(0.0))
        known.value[i] -= 0.5 * precision * gap * gap
        known.slope[i] -= precision * gap
    fit_quintic(known)


cdef inline void fit_quintic(Known* known) noexcept nogil:
    """Until there are three distinct points the differences are infinite or NaN, and nothing is trusted."""
    cdef vec ab = reciprocal(known.t[1] - known.t[0]), bc = reciprocal(known.t[2] - known.t[1])
    cdef vec ac = reciprocal(known.t[2] - known.t[0])
    cdef vec first_ab = (known.value[1] - known.value[0]) * ab
    cdef vec first_bc = (known.value[2] - known.value[1]) * bc
    cdef vec aab = (first_ab - known.slope[0]) * ab, abb = (known.slope[1] - first_ab) * ab
    cdef vec bbc = (first_bc - known.slope[1]) * bc, bcc = (known.slope[2] - first_bc) * bc
    cdef vec aabb = (abb - aab) * ab, abbc = (bbc - abb) * ac, bbcc = (bcc - bbc) * bc
    cdef vec aabbc = (abbc - aabb) * ac
    known.differences[0], known.differences[1], known.differences[2] = aab, aabb, aabbc
    known.differences[3] = ((bbcc - abbc) * ac - aabbc) * ac
    cdef vec near = vmax(vabs(ac), vmax(vabs(ab), vabs(bc)))
    known.blur = NOISE * vabs(known.value[0]) * (near * near) * (near * near) * near


cdef inline vec interpolate(const Known* known, vec t, Objective* here_out) noexcept nogil:
    """Return the likely error in the value, beyond its rounding."""
    cdef vec a = t - known.t[0], b = t - known.t[1], c = t - known.t[2], product = a * b * c
    cdef vec inner = known.differences[2] + c * known.differences[3]
    cdef vec middle = known.differences[1] + b * inner
    cdef vec outer = known.differences[0] + b * middle
    cdef vec outer_slope = middle + b * (inner + b * known.differences[3])
    # The next difference is taken to be no larger than the last ones. Rounding inflates them too.
    cdef vec error = (vabs(known.differences[3]) + 0.2 * vabs(known.differences[2])) * (product * product)
    cdef mask is_known = equal(a, splat(0.0))
    error += known.blur * vabs(product) * (a * a + c * c)
    here_out.value = where(is_known, known.value[0], known.value[0] + a * (known.slope[0] + a * outer))
    here_out.slope = where(is_known, known.slope[0], known.slope[0] + a * (2.0 * outer + a * outer_slope))
    here_out.curvature = -2.0 * outer
    return where(is_known, splat(0.0), error - NOISE * vabs(known.value[0]))


cdef struct Search:
    vec t, value, slope, first_value, kappa, trial, n_trials
    vec streak      # accepted steps since kappa was last halved for having had five
    vec low, high   # the nearest points on either side that are known to be lower
    vec reach       # how far from t to evaluate next, when the trial is much farther


cdef inline void propose(Search* search, mask chosen) noexcept nogil:
    cdef vec unbounded = search.t + search.kappa * search.slope
    cdef vec bounded = clip(unbounded, LOWEST_TRIAL, HIGHEST_TRIAL)
    cdef mask is_cut = chosen & ~equal(bounded, unbounded)
    search.trial = where(chosen, bounded, search.trial)
    if lanes_in(is_cut):
        search.kappa = where(is_cut, (bounded - search.t) / search.slope, search.kappa)


cdef inline void note(Search* search, vec t, vec value) noexcept nogil:
    """Take in a point that was evaluated."""
    cdef mask is_lower = less(value, search.value - MIN_GAIN)
    search.low = where(is_lower & less(t, search.t), t, search.low)
    search.high = where(is_lower & less(search.t, t), t, search.high)
    search.reach = 2.0 * search.reach


cdef inline void begin(Search* search, mask fresh, vec t, const Objective* here) noexcept nogil:
    put(&search.low, fresh, -INFINITY)
    put(&search.high, fresh, INFINITY)
    search.reach = where(fresh, PROBE * vabs(here.slope) / here.curvature, search.reach)
    search.t = where(fresh, t, search.t)
    search.value = where(fresh, here.value, search.value)
    search.first_value = where(fresh, here.value, search.first_value)
    search.slope = where(fresh, here.slope, search.slope)
    put(&search.kappa, fresh, 1.0)
    put(&search.n_trials, fresh, 0.0)
    put(&search.streak, fresh, 0.0)


cdef inline mask judge(
    Search* search, mask tried, mask failed, vec value, vec slope, int most
) noexcept nogil:
    """Apply DESeq2's rules to the lanes whose trial has an outcome, and return those that are done."""
    cdef vec promise = search.kappa * search.slope * search.slope
    # A step too small to change anything ends the search. Noise must not make it fail for ever instead.
    cdef mask is_still = less(vabs(search.trial - search.t), splat(STILL)) & less(splat(0.0), search.n_trials)
    cdef mask accepted = tried & (~failed & at_least(value, search.value + ARMIJO * promise) | is_still)
    cdef mask settled = accepted & less(value - search.value, splat(MIN_GAIN))
    cdef mask too_low = accepted & ~settled & less(search.trial, splat(GIVE_UP_BELOW))
    cdef mask fifth = accepted & equal(search.streak, splat(4.0))
    cdef vec kappa = where(accepted, vmin(1.1 * search.kappa, splat(1.0)), search.kappa)
    search.kappa = where(fifth | (tried & ~accepted), 0.5 * kappa, kappa)
    search.streak = where(fifth, splat(0.0), where(accepted, search.streak + 1.0, search.streak))
    search.t = where(accepted, search.trial, search.t)
    search.slope = where(accepted, slope, search.slope)
    search.value = where(accepted & ~too_low, value, search.value)
    search.n_trials = where(tried, search.n_trials + 1.0, search.n_trials)
    return settled | too_low | (tried & at_least(search.n_trials, splat(most)))


cdef inline vec next_point(const Search* search) noexcept nogil:
    cdef vec step = search.trial - search.t
    cdef vec probe = search.t + vmin(search.reach, vmax(-search.reach, step))
    return where(less(1.5 * search.reach, vabs(step)), probe, search.trial)


cdef struct Settings:
    Penalty penalty
    double tolerance
    int max_trials


cdef void search_task(
    const Block* block, Span genes, double* scratch, const double* beta, const double* starts,
    const double* prior_means, Settings settings, const double* points, double* points_out,
    double* results_out,
) noexcept nogil:
    cdef Lanes lanes
    cdef Search search
    cdef Known known
    cdef Objective here
    cdef vec point = splat(0.0), prior_mean = splat(0.0), tolerance = splat(settings.tolerance), error, step
    cdef double precision = settings.penalty.prior_precision
    cdef vec results[4]
    cdef mask fresh, begun, done, failed, tried
    cdef int loaded, finished = ALL_LANES
    memset(&search, 0, sizeof(search))
    memset(&known, 0, sizeof(known))
    open_lanes(&lanes, block, genes, scratch)
    lanes.solver.matrices.is_rough = block.layout.is_wide and has_even_weights(block, block.min_mu)
    while True:
        loaded = refill(&lanes, block, finished)
        if not lanes.busy:
            return
        fresh, begun = read_rows(&lanes, loaded, starts, 1, &point), no_lanes()
        if loaded:
            read_rows(&lanes, loaded, prior_means, 1, &prior_mean)
            read_rows(&lanes, loaded, beta, block.layout.n_coefficients, lanes.solver.beta)
            find_levels(&lanes, block)
        if loaded and points != NULL:
            read_rows(&lanes, loaded, points, N_KNOWN, <vec*>&known)
            add_prior(&known, fresh, prior_mean, precision)
            begun = fresh & less(interpolate(&known, point, &here), tolerance)
            here.curvature = vmax(here.curvature, splat(precision))
            begin(&search, begun, point, &here)
            search.reach = where(begun, vmax(search.reach, splat(NEAREST_PROBE)), search.reach)
            step = where(less(here.slope, splat(0.0)), -search.reach, search.reach)
            point = where(begun, point + step, point)
        here = dispersion_objective(&lanes, block, point, prior_mean, settings.penalty)
        remember(&known, fresh if points == NULL else no_lanes(), point, &here)
        note(&search, point, here.value)
        begin(&search, fresh & ~begun, point, &here)
        done = no_lanes()
        if precision == 0:
            done = fresh & less(point, splat(AT_FLOOR)) & less(vabs(here.slope), splat(FLAT))
        tried = fresh
        while True:
            propose(&search, tried)
            error = interpolate(&known, search.trial, &here)
            failed = ~(less(search.low, search.trial) & less(search.trial, search.high))
            failed |= less(here.value + SURELY * error, search.value - MIN_GAIN)
            tried = ~done & (failed | less(error, tolerance))
            if not lanes.busy & lanes_in(tried):
                break
            done |= judge(&search, tried, failed, here.value, here.slope, settings.max_trials)
        point = next_point(&search)
        finished = lanes.busy & lanes_in(done)
        results[0], results[1] = search.t, search.first_value
        results[2], results[3] = search.value, search.n_trials
        write_rows(&lanes, finished, results, 4, results_out)
        if points_out != NULL:
            write_rows(&lanes, finished, <vec*>&known, N_KNOWN, points_out)


def search_dispersion(
    block, strata, const double[:, ::1] beta, const double[::1] start, const double[::1] prior_mean,
    double prior_precision, bint is_pooled, double tolerance, int max_trials, const double[:, ::1] points,
    double[:, ::1] points_out, double[:, ::1] results_out, int threads,
):
    """Write four columns: the final t, the objective at the start and at the end, and the trials used.

    `tolerance` is the error allowed in an interpolated objective. `points` are the `points_out` of a search
    without a prior. Either may be None.
    """
    cdef Block data = read_block(block, strata)
    cdef Settings settings = Settings(Penalty(prior_precision, is_pooled), tolerance, max_trials)
    cdef double[:, ::1] scratch = lanes_scratch(&data, threads)
    cdef const double* earlier = table(points)
    cdef double* later = <double*>table(points_out)
    cdef int task
    for task in prange(count_tasks(threads), nogil=True, schedule="dynamic", num_threads=threads):
        search_task(
            &data, share_lanes(data.n_genes, task, threads), &scratch[threadid(), 0], &beta[0, 0], &start[0],
            &prior_mean[0], settings, earlier, later, &results_out[0, 0],
        )
