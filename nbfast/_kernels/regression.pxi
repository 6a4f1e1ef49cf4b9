# IRLS on sparse counts, one gene at a time.

cdef inline void sum_points(
    Solver* solver, const Points* points, int n_strata, int n_terms, vec alpha, vec r, bint are_counts
) noexcept nogil:
    cdef vec zero = splat(0.0), gain = zero, loss = zero, amount, eta
    cdef vec* scores
    cdef const vec* z
    cdef Term term
    cdef Py_ssize_t i, stride = points.stride
    cdef int stratum, k
    for stratum in range(n_strata):
        scores = solver.term_scores + stratum * n_terms
        for i in range(first_vec(points, stratum), first_vec(points, stratum + 1)):
            z = points.z + i
            amount = points.amount[i]
            eta = predict(solver.terms + stratum * n_terms, n_terms, z, stride)
            if are_counts:
                term = nb_term(amount, zero, vexp(eta), alpha, r)
                gain += amount * eta
            else:
                term = nb_term(zero, amount, vexp(eta), alpha, r)
            loss += term.loss
            scores[0] += term.score
            for k in range(1, n_terms):
                scores[k] += term.score * z[(k - 1) * stride]
            add_moments(
                solver.moments + stratum * (n_terms * (n_terms + 1) // 2), term.curvature, n_terms, z, stride
            )
    solver.gain += gain
    solver.loss += loss


cdef inline void sum_gene(Gene* gene, int n_strata, int n_terms, vec alpha, vec r) noexcept nogil:
    sum_points(&gene.solver, &gene.nodes, n_strata, n_terms, alpha, r, False)
    sum_points(&gene.solver, &gene.counts, n_strata, n_terms, alpha, r, True)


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
        sum_gene(gene, layout.n_strata, 2, splat(alpha), splat(1.0 / alpha))
    elif layout.n_terms == 3:
        sum_gene(gene, layout.n_strata, 3, splat(alpha), splat(1.0 / alpha))
    else:
        sum_gene(gene, layout.n_strata, layout.n_terms, splat(alpha), splat(1.0 / alpha))
    pool_lanes(&solver.gain, 1)
    pool_lanes(&solver.loss, 1)
    pool_lanes(solver.term_scores, layout.n_strata * layout.n_terms)
    pool_lanes(solver.moments, layout.n_strata * layout.n_moments)


cdef void merge_counts(Gene* gene, const Layout* layout) noexcept nogil:
    """Replace each stratum's counts by their sum at their centre: Poisson's likelihood cannot tell."""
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
        sum_cells(gene, cells, max(alpha, POISSON))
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
