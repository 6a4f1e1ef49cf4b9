# One step of iteratively reweighted least squares with a ridge, for every lane at once. The caller fills
# in the likelihood's sums at the current coefficients; a step moves them and says which lanes are done.

cdef double LONGEST_MOVE = 4.0  # In ln mu. From a poor start a full Newton step overshoots without bound.
cdef double ROUNDING = 1e-13  # Relative noise in a summed likelihood.
cdef double DAMPING = 1e-13  # Keeps pivots positive when some means have run to zero.
cdef double MOST_DRIFT = 0.15  # of any sample's weight, before a wide design's X'WX is formed again
# It also is after each of these numbers of steps, so that a slow gene keeps to DESeq2's path.
cdef double SLOW_STEPS = 8, SLOWEST_STEPS = 20
cdef double FROZEN = 1e100  # Added to the diagonal, this holds a coefficient at its bound.


cdef struct Method:
    # See fitting.irls.Method.
    const double* ridge
    double min_mu, tolerance, bound, cauchy_scale
    int max_steps, cauchy_column
    bint exact


cdef Method read_method(method):
    return Method(
        doubles(method.ridge), method.min_mu, method.tolerance, method.bound, method.cauchy_scale,
        method.max_steps, method.cauchy_column, method.exact,
    )


cdef struct Solver:
    vec* beta
    vec* origin   # the last point accepted
    vec* ridge    # if not NULL, each lane's own, in place of the method's
    vec* step
    vec* score
    vec* terms    # the linear predictor in each stratum's terms
    vec* term_scores
    vec* moments
    vec* work     # as long as moments, for what one function alone writes and reads
    Matrices matrices
    vec gain, loss  # the log likelihood is gain - loss, up to a constant
    vec constant, objective, length, n_steps
    mask converged
    mask idle     # the lanes whose steps do not matter


cdef inline void take_solver(Solver* solver_out, Arena* arena, const Layout* layout) noexcept nogil:
    memset(solver_out, 0, sizeof(Solver))
    solver_out.beta = take(arena, layout.n_coefficients)
    solver_out.origin = take(arena, layout.n_coefficients)
    solver_out.step = take(arena, layout.n_coefficients)
    solver_out.score = take(arena, layout.n_coefficients)
    solver_out.terms = take(arena, layout.n_strata * layout.n_terms)
    solver_out.term_scores = take(arena, layout.n_strata * layout.n_terms)
    solver_out.moments = take(arena, layout.n_strata * layout.n_moments)
    solver_out.work = take(arena, layout.n_strata * layout.n_moments)
    solver_out.matrices = take_matrices(arena, layout)


cdef inline vec ridge_of(const Solver* solver, const Method* method, int k) noexcept nogil:
    return splat(method.ridge[k]) if solver.ridge == NULL else solver.ridge[k]


cdef inline void penalised_score(Solver* solver, const Layout* layout, const Method* method) noexcept nogil:
    cdef int k
    multiply(&layout.scores, solver.term_scores, solver.score)
    for k in range(layout.n_coefficients):
        solver.score[k] -= ridge_of(solver, method, k) * solver.beta[k]


cdef inline void add_ridge(
    Solver* solver, const Layout* layout, const Method* method, vec* matrix_out
) noexcept nogil:
    """Assemble the penalised score and information."""
    cdef int k
    penalised_score(solver, layout, method)
    cross_products(layout, &solver.matrices, solver.moments, solver.matrices.is_rough, matrix_out)
    for k in range(layout.n_coefficients):
        matrix_out[k] += ridge_of(solver, method, k)


cdef inline bint reuses_factors(const Solver* solver, const Layout* layout) noexcept nogil:
    return layout.is_wide and solver.matrices.is_rough


cdef void solve_with_old_factors(Solver* solver, const Layout* layout, const Method* method) noexcept nogil:
    """Turn the score into the step. A lane keeps its factor while its weights stay near those in `work`."""
    cdef Matrices* matrices = &solver.matrices
    cdef mask is_new = equal(solver.n_steps, splat(0.0)) | equal(solver.n_steps, splat(SLOW_STEPS))
    cdef vec* residual = solver.step
    cdef int i
    is_new |= equal(solver.n_steps, splat(SLOWEST_STEPS))
    for i in range(layout.n_strata):
        is_new |= less(MOST_DRIFT * solver.work[i], vabs(solver.moments[i] - solver.work[i]))
    if lanes_in(is_new & ~solver.idle):
        add_ridge(solver, layout, method, matrices.information)
        factorize(layout, matrices.information)
        for i in range(layout.n_strata):
            solver.work[i] = where(is_new, solver.moments[i], solver.work[i])
        for i in range(layout.n_entries):
            matrices.factor[i] = where(is_new, matrices.information[i], matrices.factor[i])
    else:
        penalised_score(solver, layout, method)
    solve(layout, matrices.factor, solver.score)
    if lanes_in(~is_new & ~solver.idle):
        # One round of refinement squares the error of an old factor.
        multiply(&layout.predictors, solver.score, solver.terms)
        for i in range(layout.n_strata):
            solver.terms[i] *= solver.work[i] - solver.moments[i]
        multiply(&layout.scores, solver.terms, residual)
        solve(layout, matrices.factor, residual)
        for i in range(layout.n_coefficients):
            solver.score[i] = where(is_new, solver.score[i], solver.score[i] + residual[i])


cdef inline mask plain_step(Solver* solver, const Layout* layout, const Method* method) noexcept nogil:
    """Take a full step, and stop when the deviance settles. A lane that would leave the bound stays put."""
    cdef vec deviance = -2.0 * (solver.gain - solver.loss + solver.constant)
    cdef mask exhausted = at_least(solver.n_steps, splat(method.max_steps))
    cdef mask done
    cdef int k
    solver.converged = ~exhausted & at_least(solver.n_steps, splat(2.0)) & less(
        vabs(deviance - solver.objective), method.tolerance * (vabs(deviance) + 0.1)
    )
    solver.objective = deviance
    done = solver.converged | exhausted
    if reuses_factors(solver, layout):
        solver.idle |= done
        if not lanes_in(~solver.idle):
            return done
        solve_with_old_factors(solver, layout, method)
    else:
        add_ridge(solver, layout, method, solver.matrices.factor)
        factorize(layout, solver.matrices.factor)
        solve(layout, solver.matrices.factor, solver.score)
    for k in range(layout.n_coefficients):
        done |= ~at_least(splat(method.bound), vabs(solver.beta[k] + solver.score[k]))
    for k in range(layout.n_coefficients):
        solver.beta[k] = where(done, solver.beta[k], solver.beta[k] + solver.score[k])
    return done


cdef inline vec penalty(const Solver* solver, const Layout* layout, const Method* method) noexcept nogil:
    cdef vec total = splat(0.0), scaled
    cdef int k
    for k in range(layout.n_coefficients):
        total += 0.5 * ridge_of(solver, method, k) * solver.beta[k] * solver.beta[k]
    if method.cauchy_column >= 0:
        scaled = solver.beta[method.cauchy_column] / splat(method.cauchy_scale)
        total += vlog1p(scaled * scaled)
    return total


cdef inline void factorize_hessian(Solver* solver, const Layout* layout, const Method* method) noexcept nogil:
    cdef vec* hessian = solver.matrices.factor
    cdef int k, last = layout.order[layout.n_coefficients - 1]
    cdef vec b, pull, curvature, pivot
    add_ridge(solver, layout, method, hessian)
    for k in range(layout.n_coefficients):
        b = solver.beta[k]
        hessian[k] = hessian[k] * (1.0 + DAMPING) + where(
            at_least(vabs(b), splat(method.bound)) & less(splat(0.0), b * solver.score[k]),
            splat(FROZEN), splat(0.0),
        )
    factorize(layout, hessian)
    if method.cauchy_column >= 0:
        # This column is eliminated last, so its prior changes one pivot. Between two modes that pivot
        # is negative; its size is still a fair guide to how far to go downhill.
        b = solver.beta[last]
        pull = splat(2.0) / (method.cauchy_scale * method.cauchy_scale + b * b)
        curvature = pull * (1.0 - pull * b * b)
        solver.score[last] -= pull * b
        pivot = reciprocal(hessian[last]) + curvature
        hessian[last] = reciprocal(vmax(vabs(pivot), 1e-3 * pull))


cdef inline mask newton_step(Solver* solver, const Layout* layout, const Method* method) noexcept nogil:
    """Halve the last step if it went downhill, else take a new one. Stop when it promises no gain."""
    cdef vec objective = solver.gain - solver.loss - penalty(solver, layout, method)
    cdef vec noise = ROUNDING * (vabs(solver.gain) + solver.loss + 1.0)
    cdef mask accepted = equal(solver.n_steps, splat(0.0)) | at_least(objective, solver.objective - noise)
    cdef vec* step = solver.matrices.inverse
    cdef vec promise = splat(0.0), move = splat(LONGEST_MOVE), length, room
    cdef int k
    factorize_hessian(solver, layout, method)
    for k in range(layout.n_coefficients):
        step[k] = solver.score[k]
    solve(layout, solver.matrices.factor, step)
    multiply(&layout.predictors, step, solver.work)
    for k in range(layout.n_strata * layout.n_terms):
        move = vmax(move, vabs(solver.work[k]))
    length = splat(LONGEST_MOVE) / move
    for k in range(layout.n_coefficients):
        promise += step[k] * solver.score[k]
        if method.bound < INFINITY:
            room = method.bound - where(less(step[k], splat(0.0)), -solver.beta[k], solver.beta[k])
            length = where(less(splat(0.0), room), vmin((room + 1e-9) / vabs(step[k]), length), length)
    solver.length = where(accepted, length, 0.5 * solver.length)
    solver.objective = where(accepted, objective, solver.objective)
    for k in range(layout.n_coefficients):
        solver.origin[k] = where(accepted, solver.beta[k], solver.origin[k])
        solver.step[k] = where(accepted, step[k], solver.step[k])
        solver.beta[k] = clip(solver.origin[k] + solver.length * solver.step[k], -method.bound, method.bound)
    solver.converged = accepted & less(vabs(promise), splat(method.tolerance))
    return solver.converged | at_least(solver.n_steps, splat(method.max_steps))


cdef inline mask irls_step(Solver* solver, const Layout* layout, const Method* method) noexcept nogil:
    cdef mask done
    if method.exact:
        done = newton_step(solver, layout, method)
    else:
        done = plain_step(solver, layout, method)
    solver.n_steps += 1.0
    return done
