# One gene's sparse counts, with its cells in the lanes. Every sum over cells is taken in two parts: all
# cells as zeros, on weighted nodes (fitting/nodes.py), and what each non-zero count adds to its zero.

cdef enum:
    N_TALLIED = 64  # Counts below this are pooled by value before their gamma functions are taken.


cdef struct Points:
    # Grouped by stratum, each padded to a whole vec with amounts of 0.
    vec* amount  # a node's weight, or a count
    vec* z       # the numeric regressors, one row each
    Py_ssize_t stride  # in vecs
    int* start         # in points


cdef inline Py_ssize_t first_vec(const Points* points, int stratum) noexcept nogil:
    return points.start[stratum] // LANES


cdef Points read_nodes(nodes):
    return Points(
        <vec*>doubles(nodes.weight), <vec*>table(nodes.z), len(nodes.weight) // LANES, <int*>ints(nodes.start)
    )


cdef struct Cells:
    # See core.regressors.Regressors.
    Py_ssize_t n_cells, stride
    const double* z
    const int* stratum
    const double* offset  # a fixed coefficient for each term
    Layout layout


cdef Cells read_cells(regressors):
    return Cells(
        len(regressors.stratum), regressors.z.shape[1], table(regressors.z), ints(regressors.stratum),
        doubles(regressors.offset), read_layout(regressors.layout),
    )


cdef struct Rows:
    # Compressed rows of genes, checked by core.matrix.
    const int* start
    const int* cell
    const int* count
    Py_ssize_t longest


cdef Rows read_counts(counts):
    return Rows(ints(counts.indptr), ints(counts.indices), ints(counts.data), np.diff(counts.indptr).max())


cdef struct Gene:
    Points counts
    Points nodes
    vec* count_mu
    vec* node_mu
    double* values  # the distinct counts, and how often each occurs
    double* tallies
    Py_ssize_t n_values
    int* cursor
    vec* squared_moments
    Solver solver


cdef inline Py_ssize_t padded(Py_ssize_t n) noexcept nogil:
    return (n + PAD - 1) // PAD * PAD


cdef inline double* take_doubles(Arena* arena, Py_ssize_t n) noexcept nogil:
    return <double*>take(arena, padded(n) // LANES)


cdef void take_gene(
    Gene* gene_out, Arena* arena, const Rows* rows, const Cells* cells, const Points* nodes
) noexcept nogil:
    cdef const Layout* layout = &cells.layout
    cdef Py_ssize_t room = padded(rows.longest) + PAD * layout.n_strata
    gene_out.nodes = nodes[0]
    gene_out.counts.stride = room // LANES
    gene_out.counts.amount = take(arena, room // LANES)
    gene_out.counts.z = take(arena, room // LANES * (layout.n_terms - 1))
    gene_out.counts.start = <int*>take_doubles(arena, layout.n_strata + 1)
    gene_out.cursor = <int*>take_doubles(arena, layout.n_strata)
    gene_out.count_mu = take(arena, room // LANES)
    gene_out.node_mu = take(arena, nodes.stride)
    gene_out.values = take_doubles(arena, room)
    gene_out.tallies = take_doubles(arena, room)
    gene_out.squared_moments = take(arena, layout.n_strata * layout.n_moments)
    take_solver(&gene_out.solver, arena, layout)


cdef double[:, ::1] gene_scratch(const Rows* rows, const Cells* cells, const Points* nodes, int threads):
    cdef Arena arena = Arena(NULL, 0)
    cdef Gene gene
    take_gene(&gene, &arena, rows, cells, nodes)
    return new_scratch(&arena, threads)


cdef void gather(Gene* gene, const Rows* rows, const Cells* cells, Py_ssize_t row) noexcept nogil:
    """Collect one gene's non-zero counts with their cells' regressors."""
    cdef double* amount = <double*>gene.counts.amount
    cdef double* z = <double*>gene.counts.z
    cdef int* start = gene.counts.start
    cdef const int* cell = rows.cell + rows.start[row]
    cdef const int* count = rows.count + rows.start[row]
    cdef Py_ssize_t n = rows.start[row + 1] - rows.start[row], stride = gene.counts.stride * LANES, i, place
    cdef int n_strata = cells.layout.n_strata, n_numeric = cells.layout.n_terms - 1, stratum, k
    if n_strata == 1:
        start[1] = padded(n)
        gene.cursor[0] = n
        for i in range(n):
            amount[i] = count[i]
        for k in range(n_numeric):
            for i in range(n):
                z[k * stride + i] = cells.z[k * cells.stride + cell[i]]
    else:
        memset(gene.cursor, 0, n_strata * sizeof(int))
        for i in range(n):
            gene.cursor[cells.stratum[cell[i]]] += 1
        for stratum in range(n_strata):
            start[stratum + 1] = start[stratum] + padded(gene.cursor[stratum])
            gene.cursor[stratum] = start[stratum]
        for i in range(n):
            place = gene.cursor[cells.stratum[cell[i]]]
            gene.cursor[cells.stratum[cell[i]]] += 1
            amount[place] = count[i]
            for k in range(n_numeric):
                z[k * stride + place] = cells.z[k * cells.stride + cell[i]]
    for stratum in range(n_strata):
        for i in range(gene.cursor[stratum], start[stratum + 1]):
            amount[i] = 0.0
            for k in range(n_numeric):
                z[k * stride + i] = 0.0


cdef inline void set_terms(Solver* solver, const Cells* cells) noexcept nogil:
    cdef int stratum, k, n_terms = cells.layout.n_terms
    multiply(&cells.layout.predictors, solver.beta, solver.terms)
    for stratum in range(cells.layout.n_strata):
        for k in range(n_terms):
            solver.terms[stratum * n_terms + k] += cells.offset[k]


cdef inline void set_coefficients(Solver* solver, const Cells* cells, const double* beta) noexcept nogil:
    cdef int k
    for k in range(cells.layout.n_coefficients):
        solver.beta[k] = splat(beta[k])
    set_terms(solver, cells)


cdef inline vec predict(const vec* terms, int n_terms, const vec* z, Py_ssize_t stride) noexcept nogil:
    cdef vec eta = terms[0]
    cdef int k
    for k in range(1, n_terms):
        eta += terms[k] * z[(k - 1) * stride]
    return eta


cdef void find_means(
    const Points* points, const Layout* layout, const vec* terms, vec* mu_out
) noexcept nogil:
    cdef Py_ssize_t i
    cdef int stratum
    for stratum in range(layout.n_strata):
        for i in range(first_vec(points, stratum), first_vec(points, stratum + 1)):
            mu_out[i] = vexp(
                predict(terms + stratum * layout.n_terms, layout.n_terms, points.z + i, points.stride)
            )


cdef void load_gene(
    Gene* gene, const Rows* rows, const Cells* cells, Py_ssize_t row, const double* beta
) noexcept nogil:
    """Gather a gene and find its means at given coefficients."""
    gather(gene, rows, cells, row)
    set_coefficients(&gene.solver, cells, beta)
    find_means(&gene.counts, &cells.layout, gene.solver.terms, gene.count_mu)
    find_means(&gene.nodes, &cells.layout, gene.solver.terms, gene.node_mu)


cdef inline void add_moments(
    vec* moments, vec weight, int n_terms, const vec* z, Py_ssize_t stride
) noexcept nogil:
    """Add weight x x' for x = (1, z) to a lower triangle stored by rows."""
    cdef vec scaled
    cdef int row, column
    moments[0] += weight
    for row in range(1, n_terms):
        moments += row
        scaled = weight * z[(row - 1) * stride]
        moments[0] += scaled
        for column in range(1, row + 1):
            moments[column] += scaled * z[(column - 1) * stride]


cdef inline void pool_lanes(vec* sums, int n) noexcept nogil:
    """Give every lane the total, so that the lane-wise algebra solves this one gene."""
    cdef int i
    for i in range(n):
        sums[i] = splat(lane_sum(sums[i]))
