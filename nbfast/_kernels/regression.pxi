# IRLS on sparse counts, one gene at a time.

cdef enum:
    FEW_TERMS = 4  # The sums of up to this many terms stay in registers.
    FEW_SUMS = 14  # their scores and moments


cdef inline void sum_points(
    Solver* solver, const Points* points, vec* mu, int stratum, int n_terms, double alpha, bint are_counts
) noexcept nogil:
    cdef int n_moments = n_terms * (n_terms + 1) // 2, k
    cdef vec few[FEW_SUMS]
    cdef vec* all_scores = solver.term_scores + stratum * n_terms
    cdef vec* all_moments = solver.moments + stratum * n_moments
    cdef vec* scores = &few[0] if n_terms <= FEW_TERMS else all_scores
    cdef vec* moments = &few[n_terms] if n_terms <= FEW_TERMS else all_moments
    cdef vec zero = splat(0.0), r = splat(1.0 / alpha), gain = zero, loss = zero, eta, count, weight
    cdef const vec* amount = points.amount
    cdef const vec* z = points.z
    cdef Term term
    cdef Py_ssize_t i, stride = points.stride
    cdef Py_ssize_t first = first_vec(points, stratum), stop = first_vec(points, stratum + 1)
    # The exponentials have a pass of their own, because a CPU overlaps short passes better.
    for i in range(first, stop):
        eta = predict(solver.terms + stratum * n_terms, n_terms, z + i, stride)
        mu[i] = vexp(eta)
        if are_counts:
            gain += amount[i] * eta
    if n_terms <= FEW_TERMS:
        fill(few, n_terms + n_moments, 0.0)
    for i in range(first, stop):
        count, weight = zero, amount[i]
        if are_counts:
            count, weight = amount[i], zero
        if alpha == 0:
            term = poisson_term(count, weight, mu[i])
        else:
            term = nb_term(count, weight, mu[i], splat(alpha), r)
        loss += term.loss
        scores[0] += term.score
        for k in range(1, n_terms):
            scores[k] += term.score * z[i + (k - 1) * stride]
        add_moments(moments, term.curvature, n_terms, z + i, stride)
    if n_terms <= FEW_TERMS:
        for k in range(n_terms):
            all_scores[k] += scores[k]
        for k in range(n_moments):
            all_moments[k] += moments[k]
    solver.gain += gain
    solver.loss += loss


cdef inline void sum_gene(Gene* gene, int n_strata, int n_terms, double alpha) noexcept nogil:
    cdef int stratum
    for stratum in range(n_strata):
        sum_points(&gene.solver, &gene.nodes, gene.node_mu, stratum, n_terms, alpha, False)
        sum_points(&gene.solver, &gene.counts, gene.count_mu, stratum, n_terms, alpha, True)


cdef void sum_cells(Gene* gene, const Cells* cells, double alpha) noexcept nogil:
    cdef const Layout* layout = &cells.layout
    cdef Solver* solver = &gene.solver
    set_terms(solver, cells)
    solver.gain = splat(0.0)
    solver.loss = splat(0.0)
    fill(solver.term_scores, layout.n_strata * layout.n_terms, 0.0)
    fill(solver.moments, layout.n_strata * layout.n_moments, 0.0)
    # Naming the usual sizes lets the compiler unroll the loops over terms.
    if layout.n_terms == 2:
        sum_gene(gene, layout.n_strata, 2, alpha)
    elif layout.n_terms == 3:
        sum_gene(gene, layout.n_strata, 3, alpha)
    elif layout.n_terms == 4:
        sum_gene(gene, layout.n_strata, 4, alpha)
    else:
        sum_gene(gene, layout.n_strata, layout.n_terms, alpha)
    pool_lanes(&solver.gain, 1)
    pool_lanes(&solver.loss, 1)
    pool_lanes(solver.term_scores, layout.n_strata * layout.n_terms)
    pool_lanes(solver.moments, layout.n_strata * layout.n_moments)


cdef void merge_counts(Gene* gene, const Layout* layout) noexcept nogil:
    """Replace each stratum's counts by their sum at their mean z: Poisson's likelihood cannot tell."""
    cdef vec* amount = gene.counts.amount
    cdef vec* z = gene.counts.z
    cdef Py_ssize_t stride = gene.counts.stride, first = 0, stop, place = 0, i
    cdef vec total, moment
    cdef int stratum, k
    for stratum in range(layout.n_strata):
        stop = first_vec(&gene.counts, stratum + 1)
        if stop > first:
            total = splat(0.0)
            for i in range(first, stop):
                total += amount[i]
            for k in range(layout.n_terms - 1):
                moment = splat(0.0)
                for i in range(first, stop):
                    moment += amount[i] * z[k * stride + i]
                z[k * stride + place] = splat(lane_sum(moment) / lane_sum(total))
            amount[place] = total
            place += 1
        gene.counts.start[stratum + 1] = place * LANES
        first = stop


cdef bint regress(
    Gene* gene, const Cells* cells, const Method* method, double alpha, double* beta
) noexcept nogil:
    cdef Solver* solver = &gene.solver
    cdef int k
    if alpha == 0:
        merge_counts(gene, &cells.layout)
    set_coefficients(solver, cells, beta)
    solver.n_steps = splat(0.0)
    while True:
        sum_cells(gene, cells, alpha)
        if lanes_in(irls_step(solver, &cells.layout, method)):
            break
    for k in range(cells.layout.n_coefficients):
        beta[k] = get(&solver.beta[k], 0)
    return lanes_in(solver.converged) != 0


cdef void regression_task(
    const Rows* rows, const Cells* cells, const Points* nodes, const Method* method, int task, int threads,
    double* scratch, const Py_ssize_t[::1] genes, const double[::1] alpha,
    double[:, ::1] beta, unsigned char[::1] converged_out,
) noexcept nogil:
    cdef Arena arena = arena_in(scratch)
    cdef Span span = share(genes.shape[0], task, threads)
    cdef Gene gene
    cdef Py_ssize_t i, row
    take_gene(&gene, &arena, rows, cells, nodes)
    for i in range(span.start, span.stop):
        row = genes[i]
        gather(&gene, rows, cells, row)
        converged_out[row] = regress(&gene, cells, method, alpha[row], &beta[row, 0])


def fit_regressions(
    counts, regressors, nodes, const Py_ssize_t[::1] genes, method, const double[::1] alpha,
    double[:, ::1] beta, unsigned char[::1] converged_out, int threads,
):
    """Move the chosen genes' rows of beta from their start to the fit. An alpha of 0 means Poisson."""
    cdef Rows rows = read_counts(counts)
    cdef Cells cells = read_cells(regressors)
    cdef Points points = read_nodes(nodes)
    cdef Method settings = read_method(method)
    cdef double[:, ::1] scratch = gene_scratch(&rows, &cells, &points, threads)
    cdef int task
    for task in prange(count_tasks(threads), nogil=True, schedule="dynamic", num_threads=threads):
        regression_task(
            &rows, &cells, &points, &settings, task, threads, &scratch[threadid(), 0], genes, alpha,
            beta, converged_out,
        )
