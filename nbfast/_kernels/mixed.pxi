# Laplace's REML criterion for a negative binomial mixed model, and its slopes by the log variances.
#
# The random effects are coefficients under a ridge. With H their observed information plus that ridge, the
# criterion is the penalised likelihood at its maximum + (sum of ln ridge - ln det H) / 2.

cdef enum:
    MOST_VARIANCES = 3  # two random terms, and then the dispersion


cdef struct Mixed:
    # See effects.criterion. The arrays have a row for each gene.
    int n_fixed, n_variances
    const int* component      # for each coefficient, 0 if it is fixed, or else its random term from 1
    const double* variances   # that of the fixed effects' weak prior, and then those that are estimated
    double* coefficients
    double* summary_out       # the criterion, and by variance: the slopes, then two sums of shares
    double* covariance_out    # of the fixed effects


cdef Mixed read_mixed(
    const int[::1] component, const double[:, ::1] variances, double[:, ::1] coefficients,
    double[:, ::1] summary_out, double[:, :, ::1] covariance_out,
):
    return Mixed(
        covariance_out.shape[1], variances.shape[1] - 1, &component[0], &variances[0, 0], &coefficients[0, 0],
        &summary_out[0, 0], &covariance_out[0, 0, 0],
    )


cdef struct DispersionSums:
    vec log_gamma, slope, shares, squared_shares


cdef struct Slopes:
    vec variances[1 + MOST_VARIANCES]
    vec summary[1 + 3 * MOST_VARIANCES]
    DispersionSums sums
    vec* ridge
    vec* leverage    # an observation's x'H^-1 x, as a weight for each moment of its stratum
    vec* bends       # by term: the sum of leverage × the derivative of the curvature by ln mu
    vec* shifts      # by term: the derivative of the score by ln alpha
    vec* work
    vec* covariance


cdef void take_slopes(
    Slopes* slopes_out, Arena* arena, const Layout* layout, const Mixed* mixed
) noexcept nogil:
    slopes_out.ridge = take(arena, layout.n_coefficients)
    slopes_out.leverage = take(arena, layout.n_strata * layout.n_moments)
    slopes_out.bends = take(arena, layout.n_strata * layout.n_terms)
    slopes_out.shifts = take(arena, layout.n_strata * layout.n_terms)
    slopes_out.work = take(arena, 2 * layout.n_coefficients)
    slopes_out.covariance = take(arena, mixed.n_fixed * mixed.n_fixed)
    fill(slopes_out.variances, 1 + MOST_VARIANCES, 1.0)


cdef void start_mixed(
    Solver* solver, Slopes* slopes, const Layout* layout, const Method* method, const Mixed* mixed
) noexcept nogil:
    cdef vec precisions[MOST_VARIANCES]
    cdef int k
    for k in range(mixed.n_variances):
        precisions[k] = reciprocal(slopes.variances[k])
    for k in range(layout.n_coefficients):
        slopes.ridge[k] = method.ridge[k] * precisions[mixed.component[k]]
    solver.ridge = slopes.ridge
    solver.n_steps = splat(0.0)


cdef void start_slopes(Solver* solver, Slopes* slopes, const Layout* layout) noexcept nogil:
    find_leverages(layout, &solver.matrices, slopes.leverage)
    fill(slopes.bends, layout.n_strata * layout.n_terms, 0.0)
    fill(slopes.shifts, layout.n_strata * layout.n_terms, 0.0)
    slopes.sums = DispersionSums(splat(0.0), splat(0.0), splat(0.0), splat(0.0))


cdef struct Moves:
    vec bend, shift


cdef inline Moves add_observation(
    DispersionSums* sums, vec count, vec weight, bint has_weight, vec mu, vec alpha, vec r, vec leverage
) noexcept nogil:
    cdef Term term = nb_term(count, weight, mu, alpha, r)
    cdef vec share = alpha * term.fisher  # of the variance, that is due to the dispersion
    cdef vec free = weight * share * (1.0 - term.fisher * leverage)
    sums.slope += term.score + share * leverage * (term.curvature - 0.5 * count * term.shrink)
    if has_weight:
        sums.slope += weight * r * term.spread
        sums.shares += free
        sums.squared_shares += free * share
    return Moves(leverage * term.curvature * (term.shrink - share), -share * term.score)


cdef inline void add_gammas(
    DispersionSums* sums, LogSum* ratios, const GammaBase* base, vec y, vec r
) noexcept nogil:
    cdef GammaGap gap = gamma_gap(base, y)
    sums.log_gamma += gap.log_gamma
    sums.slope -= r * gap.digamma
    log_sum_add(ratios, gap.ratio)


cdef void finish_mixed(
    Solver* solver, Slopes* slopes, const Layout* layout, const Mixed* mixed
) noexcept nogil:
    """Work out the summary and the covariance. What the fit's last step would change is allowed for."""
    cdef const vec* factor = solver.matrices.factor
    cdef int n = layout.n_coefficients, d = mixed.n_variances, k, j, term
    cdef vec* slope = slopes.summary + 1
    cdef vec* move = slopes.work
    cdef vec* shift = slopes.work + n
    cdef vec criterion = solver.objective + slopes.sums.log_gamma, u, share
    cdef LogSum logs = log_sum_start()
    multiply(&layout.scores, slopes.bends, move)
    multiply(&layout.scores, slopes.shifts, shift)
    for k in range(n):
        criterion += 0.5 * (solver.score[k] - move[k]) * solver.step[k]
        move[k] = solver.score[k] - 0.5 * move[k]
    solve(layout, factor, move)
    fill(slope, 3 * d, 0.0)
    slope[d - 1], slope[2 * d - 1] = slopes.sums.slope, slopes.sums.shares
    slope[3 * d - 1] = slopes.sums.squared_shares
    for k in range(n):
        slope[d - 1] += shift[k] * move[k]
        term = mixed.component[k] - 1
        log_sum_add(&logs, vabs(factor[k] if term < 0 else factor[k] * slopes.ridge[k]))
        if term >= 0:
            u, share = solver.origin[k], 1.0 - slopes.ridge[k] * solver.matrices.inverse[k]
            slope[term] += slopes.ridge[k] * u * (0.5 * u + move[k]) - 0.5 * share
            slope[d + term] += share
            slope[2 * d + term] += share * share
    slopes.summary[0] = where(solver.converged, criterion + 0.5 * log_sum_total(&logs), splat(NAN))
    for k in range(mixed.n_fixed):
        fill(move, n, 0.0)
        move[k] = splat(1.0)
        solve(layout, factor, move)
        for j in range(mixed.n_fixed):
            slopes.covariance[k * mixed.n_fixed + j] = move[j]


# Genes in the lanes.

cdef void add_samples(Lanes* lanes, Slopes* slopes, const Block* block, vec alpha) noexcept nogil:
    cdef vec r = reciprocal(alpha), one = splat(1.0)
    cdef GammaBase base = gamma_base(r, alpha)
    cdef DispersionSums sums = slopes.sums
    cdef LogSum ratios = log_sum_start()
    cdef Moves moves
    cdef int stratum, j
    for stratum in range(block.layout.n_strata):
        for j in range(block.stratum_start[stratum], block.stratum_start[stratum + 1]):
            moves = add_observation(
                &sums, lanes.y[j], one, True, lanes.level[stratum] * lanes.factor[j], alpha, r,
                slopes.leverage[stratum],
            )
            slopes.bends[stratum] += moves.bend
            slopes.shifts[stratum] += moves.shift
    for j in range(block.n_samples):
        add_gammas(&sums, &ratios, &base, lanes.y[j], r)
    sums.log_gamma -= log_sum_total(&ratios)
    slopes.sums = sums


cdef void mixed_lanes_task(
    const Block* block, Span genes, double* scratch, double* more_scratch, const Method* method,
    const Mixed* mixed,
) noexcept nogil:
    cdef Lanes lanes
    cdef Slopes slopes
    cdef Solver* solver = &lanes.solver
    cdef Arena arena = arena_in(more_scratch)
    cdef int n = block.layout.n_coefficients, d = mixed.n_variances, k
    cdef vec alpha
    cdef mask done
    open_lanes(&lanes, block, genes, scratch)
    take_slopes(&slopes, &arena, &block.layout, mixed)
    while refill(&lanes, block, ALL_LANES):
        read_rows(&lanes, lanes.busy, mixed.variances, 1 + d, slopes.variances)
        done = ~read_rows(&lanes, lanes.busy, mixed.coefficients, n, solver.beta)
        start_mixed(solver, &slopes, &block.layout, method, mixed)
        alpha = slopes.variances[d]
        while True:
            sum_likelihood(&lanes, block, alpha, reciprocal(alpha), method.min_mu, log(method.min_mu), True)
            done |= irls_step(solver, &block.layout, method)
            if lanes_in(done) == ALL_LANES:
                break
            # A lane that is done repeats its last step, so that its bits do not depend on the others.
            for k in range(n):
                solver.beta[k] = where(done, solver.origin[k], solver.beta[k])
        start_slopes(solver, &slopes, &block.layout)
        add_samples(&lanes, &slopes, block, alpha)
        finish_mixed(solver, &slopes, &block.layout, mixed)
        write_rows(&lanes, lanes.busy, solver.beta, n, mixed.coefficients)
        write_rows(&lanes, lanes.busy, slopes.summary, 1 + 3 * d, mixed.summary_out)
        write_rows(&lanes, lanes.busy, slopes.covariance, mixed.n_fixed * mixed.n_fixed, mixed.covariance_out)


cdef double[:, ::1] slopes_scratch(const Layout* layout, const Mixed* mixed, int threads):
    cdef Arena arena = Arena(NULL, 0)
    cdef Slopes slopes
    take_slopes(&slopes, &arena, layout, mixed)
    return new_scratch(&arena, threads)


def mixed_in_lanes(block, strata, method, arrays, int threads):
    """Move the coefficients to their fit, and evaluate it. `arrays` are those of `read_mixed`."""
    cdef Block data = read_block(block, strata)
    cdef Method settings = read_method(method)
    cdef Mixed mixed = read_mixed(arrays[0], arrays[1], arrays[2], arrays[3], arrays[4])
    cdef double[:, ::1] scratch = lanes_scratch(&data, threads)
    cdef double[:, ::1] more = slopes_scratch(&data.layout, &mixed, threads)
    cdef int task
    for task in prange(count_tasks(threads), nogil=True, schedule="dynamic", num_threads=threads):
        mixed_lanes_task(
            &data, share_lanes(data.n_genes, task, threads), &scratch[threadid(), 0], &more[threadid(), 0],
            &settings, &mixed,
        )


# One gene's cells in the lanes.

cdef inline void add_points(
    Slopes* slopes, const Points* points, const vec* mu, int stratum, int n_terms, vec alpha, bint are_counts
) noexcept nogil:
    cdef const vec* weights = slopes.leverage + stratum * (n_terms * (n_terms + 1) // 2)
    cdef vec* bends = slopes.bends + stratum * n_terms
    cdef vec* shifts = slopes.shifts + stratum * n_terms
    cdef DispersionSums sums = slopes.sums
    cdef vec zero = splat(0.0), r = reciprocal(alpha), leverage, inner
    cdef const vec* z
    cdef Moves moves
    cdef Py_ssize_t i, stride = points.stride
    cdef int row, column
    for i in range(first_vec(points, stratum), first_vec(points, stratum + 1)):
        z, leverage = points.z + i, weights[0]
        for row in range(1, n_terms):
            inner = weights[row * (row + 1) // 2]
            for column in range(1, row + 1):
                inner += weights[row * (row + 1) // 2 + column] * z[(column - 1) * stride]
            leverage += inner * z[(row - 1) * stride]
        if are_counts:
            moves = add_observation(&sums, points.amount[i], zero, False, mu[i], alpha, r, leverage)
        else:
            moves = add_observation(&sums, zero, points.amount[i], True, mu[i], alpha, r, leverage)
        bends[0] += moves.bend
        shifts[0] += moves.shift
        for row in range(1, n_terms):
            bends[row] += moves.bend * z[(row - 1) * stride]
            shifts[row] += moves.shift * z[(row - 1) * stride]
    slopes.sums = sums


cdef inline void add_strata(Gene* gene, Slopes* slopes, int n_strata, int n_terms, vec alpha) noexcept nogil:
    cdef int stratum
    for stratum in range(n_strata):
        add_points(slopes, &gene.nodes, gene.node_mu, stratum, n_terms, alpha, False)
        add_points(slopes, &gene.counts, gene.count_mu, stratum, n_terms, alpha, True)


cdef void add_cells(Gene* gene, Slopes* slopes, const Layout* layout, vec alpha) noexcept nogil:
    cdef vec r = reciprocal(alpha), tally
    cdef GammaBase base = gamma_base(r, alpha)
    cdef GammaGap gap
    cdef Py_ssize_t i
    if layout.n_terms == 2:
        add_strata(gene, slopes, layout.n_strata, 2, alpha)
    elif layout.n_terms == 3:
        add_strata(gene, slopes, layout.n_strata, 3, alpha)
    else:
        add_strata(gene, slopes, layout.n_strata, layout.n_terms, alpha)
    tally_counts(gene, gene.counts.start[layout.n_strata])
    for i in range((gene.n_values + LANES - 1) // LANES):
        gap, tally = gamma_gap(&base, load(gene.values + i * LANES)), load(gene.tallies + i * LANES)
        slopes.sums.log_gamma += tally * (gap.log_gamma - vlog(gap.ratio))
        slopes.sums.slope -= tally * r * gap.digamma
    pool_lanes(<vec*>&slopes.sums, sizeof(DispersionSums) // sizeof(vec))
    pool_lanes(slopes.bends, layout.n_strata * layout.n_terms)
    pool_lanes(slopes.shifts, layout.n_strata * layout.n_terms)


cdef inline void write_lane(const vec* values, int n, double* row_out) noexcept nogil:
    cdef int k
    for k in range(n):
        row_out[k] = get(&values[k], 0)


cdef void mixed_points_task(
    const Rows* rows, const Cells* cells, const Points* nodes, const Method* method, const Mixed* mixed,
    const Py_ssize_t[::1] genes, Span span, double* scratch, double* more_scratch,
) noexcept nogil:
    cdef Arena arena = arena_in(scratch), more = arena_in(more_scratch)
    cdef const Layout* layout = &cells.layout
    cdef Gene gene
    cdef Slopes slopes
    cdef int d = mixed.n_variances, n_pairs = mixed.n_fixed * mixed.n_fixed, k
    cdef Py_ssize_t i
    take_gene(&gene, &arena, rows, cells, nodes)
    take_slopes(&slopes, &more, layout, mixed)
    for i in range(span.start, span.stop):
        for k in range(1 + d):
            slopes.variances[k] = splat(mixed.variances[i * (1 + d) + k])
        gather(&gene, rows, cells, genes[i])
        start_mixed(&gene.solver, &slopes, layout, method, mixed)
        regress(
            &gene, cells, method, get(&slopes.variances[d], 0), mixed.coefficients + i * layout.n_coefficients
        )
        start_slopes(&gene.solver, &slopes, layout)
        add_cells(&gene, &slopes, layout, slopes.variances[d])
        finish_mixed(&gene.solver, &slopes, layout, mixed)
        write_lane(slopes.summary, 1 + 3 * d, mixed.summary_out + i * (1 + 3 * d))
        write_lane(slopes.covariance, n_pairs, mixed.covariance_out + i * n_pairs)


def mixed_on_points(counts, regressors, nodes, const Py_ssize_t[::1] genes, method, arrays, int threads):
    """Do the same for some rows of sparse counts. The arrays have an entry for each of those."""
    cdef Rows rows = read_counts(counts)
    cdef Cells cells = read_cells(regressors)
    cdef Points points = read_nodes(nodes)
    cdef Method settings = read_method(method)
    cdef Mixed mixed = read_mixed(arrays[0], arrays[1], arrays[2], arrays[3], arrays[4])
    cdef double[:, ::1] scratch = gene_scratch(&rows, &cells, &points, threads)
    cdef double[:, ::1] more = slopes_scratch(&cells.layout, &mixed, threads)
    cdef int task
    for task in prange(count_tasks(threads), nogil=True, schedule="dynamic", num_threads=threads):
        mixed_points_task(
            &rows, &cells, &points, &settings, &mixed, genes, share(genes.shape[0], task, threads),
            &scratch[threadid(), 0], &more[threadid(), 0],
        )
