# Estimates of theta at fixed means: MASS's theta.ml, and the Cox-Reid maximum of sctransform v2.

# theta.ml stops after nine steps. Most sparse genes have not converged by then, and both published
# normalizations are built on where it stops.
cdef int THETA_ML_STEPS = 9
cdef double THETA_ML_TOLERANCE = 1.0 / 8192

cdef double COX_REID_SHARE = 0.99
cdef double NEARLY_POISSON = 1e-8  # A likelihood that falls from this alpha has its maximum at 0.
cdef double LARGEST_LOG_ALPHA = log(1e16)
cdef double LOG_ALPHA_TOLERANCE = 1e-4  # The step that is taken last leaves about its square.
cdef double LONGEST_LOG_STEP = 2.0


cdef void tally_counts(Gene* gene, Py_ssize_t n_points) noexcept nogil:
    # Four tables, because most counts are 1 and adding to one place waits for the last addition.
    cdef int tally[4][N_TALLIED]
    cdef Py_ssize_t i, n = 0
    cdef int count, largest = 0, total
    memset(tally, 0, sizeof(tally))
    for i in range(n_points):
        count = <int>(<double*>gene.counts.amount)[i]
        largest = max(largest, count)
        if count < N_TALLIED:
            tally[i & 3][count] += 1
        else:
            gene.values[n], gene.tallies[n] = count, 1.0
            n += 1
    for count in range(1, min(largest, N_TALLIED - 1) + 1):
        total = tally[0][count] + tally[1][count] + tally[2][count] + tally[3][count]
        if total:
            gene.values[n], gene.tallies[n] = count, total
            n += 1
    for i in range(n, padded(n)):
        gene.values[i], gene.tallies[i] = 0.0, 0.0
    gene.n_values = n


cdef struct Derivatives:
    double score, information


cdef Derivatives theta_derivatives(const Gene* gene, int n_strata, double theta) noexcept nogil:
    cdef vec zero = splat(0.0), r = splat(theta), alpha = reciprocal(r)
    cdef vec score = zero, information = zero, amount
    cdef GammaBase base = gamma_base(r, alpha)
    cdef GammaGap gap
    cdef Term term
    cdef Py_ssize_t i
    for i in range(first_vec(&gene.nodes, n_strata)):
        amount = gene.nodes.amount[i]
        term = nb_term(zero, amount, gene.node_mu[i], alpha, r)
        score += theta_score(&term, amount, alpha)
        information += theta_information(&term, zero, amount, alpha)
    for i in range(first_vec(&gene.counts, n_strata)):
        amount = gene.counts.amount[i]
        term = nb_term(amount, zero, gene.count_mu[i], alpha, r)
        score -= alpha * term.score
        information += theta_information(&term, amount, zero, alpha)
    for i in range((gene.n_values + LANES - 1) // LANES):
        gap = gamma_gap(&base, load(gene.values + i * LANES))
        score += load(gene.tallies + i * LANES) * gap.digamma
        information -= load(gene.tallies + i * LANES) * gap.trigamma
    return Derivatives(lane_sum(score), lane_sum(information))


cdef double theta_ml(const Gene* gene, const Cells* cells) noexcept nogil:
    cdef vec squares = splat(0.0), ratio
    cdef Derivatives here
    cdef double theta, step
    cdef Py_ssize_t i
    for i in range(first_vec(&gene.counts, cells.layout.n_strata)):
        ratio = gene.counts.amount[i] / gene.count_mu[i]
        squares += ratio * (ratio - 2.0)
    theta = cells.n_cells / (cells.n_cells + lane_sum(squares))
    for _ in range(THETA_ML_STEPS):
        theta = fabs(theta)
        here = theta_derivatives(gene, cells.layout.n_strata, theta)
        step = here.score / here.information
        theta += step
        if fabs(step) <= THETA_ML_TOLERANCE:
            break
    return 0.0 if theta < 0 else theta


cdef double cox_reid_slope(Gene* gene, const Layout* layout, double alpha) noexcept nogil:
    """The derivative of -ln det(X'WX) / 2 by ln alpha."""
    cdef vec* first = gene.solver.moments
    cdef vec* second = gene.squared_moments
    cdef vec weight, fisher, trace
    cdef const vec* z
    cdef Py_ssize_t i
    cdef int stratum, n_moments = layout.n_moments
    fill(first, layout.n_strata * n_moments, 0.0)
    fill(second, layout.n_strata * n_moments, 0.0)
    for stratum in range(layout.n_strata):
        for i in range(first_vec(&gene.nodes, stratum), first_vec(&gene.nodes, stratum + 1)):
            z = gene.nodes.z + i
            weight = gene.nodes.amount[i]
            fisher = nb_term(weight, weight, gene.node_mu[i], splat(alpha), splat(1.0 / alpha)).fisher
            add_moments(first + stratum * n_moments, weight * fisher, layout.n_terms, z, gene.nodes.stride)
            add_moments(
                second + stratum * n_moments, weight * fisher * fisher, layout.n_terms, z, gene.nodes.stride
            )
    pool_lanes(first, layout.n_strata * n_moments)
    pool_lanes(second, layout.n_strata * n_moments)
    trace = cox_reid(layout, &gene.solver.matrices, first, second).trace
    return 0.5 * alpha * get(&trace, 0)


cdef double theta_cox_reid(Gene* gene, const Layout* layout, double start) noexcept nogil:
    """Find where the adjusted likelihood is level in t = ln alpha, by Newton's method inside a bracket."""
    cdef double low = log(NEARLY_POISSON), high = LARGEST_LOG_ALPHA, t = low
    cdef double theta, adjustment, slope, curvature, step, last_t = 0.0, last_adjustment = 0.0
    cdef Derivatives here
    cdef int trial
    for trial in range(100):
        theta = exp(-t)
        here = theta_derivatives(gene, layout.n_strata, theta)
        adjustment = COX_REID_SHARE * cox_reid_slope(gene, layout, 1.0 / theta)
        slope = adjustment - theta * here.score
        if trial == 0:
            if slope < 0:
                return INFINITY
            t = min(max(log(start), low + 1.0), high - 1.0)
            continue
        if isnan(slope):
            return NAN
        if slope > 0:
            low = t
        else:
            high = t
        # The step is Newton's for the slope by alpha, which is nearly straight where the slope by t is flat.
        curvature = theta * (theta * here.information - here.score) + slope
        curvature -= adjustment if trial == 1 else (adjustment - last_adjustment) / (t - last_t)
        step = slope / curvature if curvature > 0 else slope * INFINITY
        step = LONGEST_LOG_STEP if step > LONGEST_LOG_STEP else max(step, -LONGEST_LOG_STEP)
        last_t, last_adjustment = t, adjustment
        if not fabs(step) > LOG_ALPHA_TOLERANCE:
            return theta if isnan(step) else exp(-t - step)
        t = t + step if low < t + step < high else 0.5 * (low + high)
        if high - low < LOG_ALPHA_TOLERANCE * LOG_ALPHA_TOLERANCE:
            break
    return exp(-t)


cdef void theta_task(
    const Rows* rows, const Cells* cells, const Points* nodes, int task, int threads, double* scratch,
    const Py_ssize_t[::1] genes, const double[:, ::1] beta, const double* start, double[:, ::1] results_out,
) noexcept nogil:
    cdef Arena arena = arena_in(scratch)
    cdef Span span = share(genes.shape[0], task, threads)
    cdef Gene gene
    cdef vec total
    cdef Py_ssize_t i, row, node
    take_gene(&gene, &arena, rows, cells, nodes)
    for i in range(span.start, span.stop):
        row = genes[i]
        load_gene(&gene, rows, cells, row, &beta[row, 0])
        tally_counts(&gene, gene.counts.start[cells.layout.n_strata])
        if start == NULL:
            results_out[0, row] = theta_ml(&gene, cells)
        else:
            results_out[0, row] = theta_cox_reid(&gene, &cells.layout, start[row])
        total = splat(0.0)
        for node in range(first_vec(nodes, cells.layout.n_strata)):
            total += nodes.amount[node] * gene.node_mu[node]
        results_out[1, row] = lane_sum(total) / cells.n_cells


def estimate_theta(
    counts, regressors, nodes, const Py_ssize_t[::1] genes, const double[:, ::1] beta,
    const double[::1] cox_reid_start, double[:, ::1] results_out, int threads,
):
    """Write two rows: theta, by theta.ml or by Cox-Reid from a given alpha, and the mean fitted mean."""
    cdef Rows rows = read_counts(counts)
    cdef Cells cells = read_cells(regressors)
    cdef Points points = read_nodes(nodes)
    cdef double[:, ::1] scratch = gene_scratch(&rows, &cells, &points, threads)
    cdef const double* start = doubles(cox_reid_start)
    cdef int task
    for task in prange(count_tasks(threads), nogil=True, schedule="dynamic", num_threads=threads):
        theta_task(
            &rows, &cells, &points, task, threads, &scratch[threadid(), 0], genes, beta, start, results_out
        )
