# Products of S, the sparse matrix of what each count adds to the residual of a zero. See cells/gram.py.

cdef extern from "machine.h" nogil:
    void prefetch_for_writing(const void*)

cdef enum:
    HALF_VECS = 4  # Twice as many sums stay in registers.
    HALF_BAND = HALF_VECS * FLOAT_LANES
    GENES_AHEAD = 4
    FLOAT_PAD = 2 * PAD

gram_band, float_pad = 2 * HALF_BAND, FLOAT_PAD


cdef void added_task(
    const Rows* rows, const Cells* cells, int task, int threads, double* scratch, const Py_ssize_t[::1] genes,
    const double[:, ::1] beta, const double[::1] alphas, double min_variance, double limit,
    float[::1] added_out,
) noexcept nogil:
    cdef Arena arena = arena_in(scratch)
    cdef Span span = share(genes.shape[0], task, threads)
    cdef Solver solver
    take_solver(&solver, &arena, &cells.layout)
    cdef double* eta = take_doubles(&arena, rows.longest)
    cdef double* y = take_doubles(&arena, rows.longest)
    cdef const int* cell
    cdef const vec* terms
    cdef double intercept, slope
    cdef vec alpha, mu
    cdef Py_ssize_t g, row, first, n, i
    cdef int k, n_terms = cells.layout.n_terms
    for g in range(span.start, span.stop):
        row = genes[g]
        alpha, first, n = splat(alphas[row]), rows.start[row], rows.start[row + 1] - rows.start[row]
        cell = rows.cell + first
        set_coefficients(&solver, cells, &beta[row, 0])
        for i in range(n):
            y[i] = rows.count[first + i]
        if cells.layout.n_strata == 1 and n_terms == 2:
            intercept, slope = get(solver.terms, 0), get(solver.terms + 1, 0)
            for i in range(n):
                eta[i] = intercept + slope * cells.z[cell[i]]
        else:
            for i in range(n):
                terms = solver.terms + cells.stratum[cell[i]] * n_terms
                eta[i] = get(terms, 0)
                for k in range(1, n_terms):
                    eta[i] += get(terms + k, 0) * cells.z[(k - 1) * cells.stride + cell[i]]
        for i in range((n + LANES - 1) // LANES):
            mu = vexp(load(eta + i * LANES))
            store(
                eta + i * LANES,
                clipped_residual(load(y + i * LANES), mu, alpha, min_variance, limit)
                - clipped_residual(splat(0.0), mu, alpha, min_variance, limit),
            )
        for i in range(n):
            added_out[first + i] = eta[i]


def write_added(
    counts, regressors, const Py_ssize_t[::1] genes, const double[:, ::1] beta, const double[::1] alpha,
    double min_variance, double limit, float[::1] added_out, int threads,
):
    """Write the entries of S for the chosen genes."""
    cdef Rows rows = read_counts(counts)
    cdef Cells cells = read_cells(regressors)
    cdef Arena arena = Arena(NULL, 2 * padded(rows.longest) // LANES)
    cdef Solver solver
    take_solver(&solver, &arena, &cells.layout)
    cdef double[:, ::1] scratch = new_scratch(&arena, threads)
    cdef int task
    for task in prange(count_tasks(threads), nogil=True, schedule="dynamic", num_threads=threads):
        added_task(
            &rows, &cells, task, threads, &scratch[threadid(), 0], genes, beta, alpha, min_variance, limit,
            added_out,
        )


cdef void gram_task(
    const Rows* rows, const float* values, Py_ssize_t first, double* scratch, float[:, ::1] gram
) noexcept nogil:
    """Spread a band of genes over all cells, and multiply it by the non-zeros of every later gene.

    Reading the band takes longer than the arithmetic, so two genes share a word.
    """
    cdef unsigned int* band = <unsigned int*>arena_in(scratch).memory
    cdef const unsigned int* words
    cdef floats* total
    cdef floats sums[2 * HALF_VECS]
    cdef Py_ssize_t n_genes = gram.shape[0], stop = min(first + 2 * HALF_BAND, n_genes), gene, i
    cdef int k
    for gene in range(first, stop):
        for i in range(rows.start[gene], rows.start[gene + 1]):
            band[rows.cell[i] * HALF_BAND + (gene - first) % HALF_BAND] |= (
                float_bits(values[i]) >> (0 if gene - first < HALF_BAND else 16)
            )
    for gene in range(first, n_genes):
        for k in range(2 * HALF_VECS):
            sums[k] = no_floats()
            prefetch_for_writing(<floats*>&gram[min(gene + GENES_AHEAD, n_genes - 1), first] + k)
        for i in range(rows.start[gene], rows.start[gene + 1]):
            words = band + rows.cell[i] * HALF_BAND
            for k in range(HALF_VECS):
                sums[k] += values[i] * high_halves(words + k * FLOAT_LANES)
                sums[HALF_VECS + k] += values[i] * low_halves(words + k * FLOAT_LANES)
        total = <floats*>&gram[gene, first]
        for k in range(2 * HALF_VECS):
            total[k] += sums[k]


def add_gram(counts, const float[::1] values, float[:, ::1] gram, int threads):
    """Add SS' to the lower triangle of `gram`, whose rows are padded to whole bands.

    The low 16 bits of every value must be 0. It is fastest with the genes of most counts first.
    """
    cdef Rows rows = read_counts(counts)
    cdef Arena arena = Arena(NULL, counts.shape[1] * HALF_VECS)
    cdef double[:, ::1] scratch = new_scratch(&arena, threads)
    cdef Py_ssize_t band
    if not values.shape[0]:
        return
    for band in prange(gram.shape[1] // (2 * HALF_BAND), nogil=True, schedule="dynamic", num_threads=threads):
        memset(&scratch[threadid(), 0], 0, scratch.shape[1] * sizeof(double))
        gram_task(&rows, &values[0], band * 2 * HALF_BAND, &scratch[threadid(), 0], gram)


cdef void by_gene_task(
    const Rows* rows, const float* values, Py_ssize_t gene, const float[:, ::1] by_cell,
    const Py_ssize_t* group, double[:, :, ::1] sums,
) noexcept nogil:
    """Sum each run of cells of one group in single precision, which the cache can feed."""
    cdef Py_ssize_t i = rows.start[gene], stop = rows.start[gene + 1], first, entry, block, k
    cdef floats run[FLOAT_PAD]
    cdef const floats* source
    while i < stop:
        first, i = i, stop if sums.shape[1] == 1 else i + 1
        while i < stop and group[rows.cell[i]] == group[rows.cell[first]]:
            i += 1
        for block in range(by_cell.shape[1] // FLOAT_PAD):
            for k in range(FLOAT_PAD // FLOAT_LANES):
                run[k] = no_floats()
            for entry in range(first, i):
                source = <const floats*>&by_cell[rows.cell[entry], FLOAT_PAD * block]
                for k in range(FLOAT_PAD // FLOAT_LANES):
                    run[k] += values[entry] * source[k]
            for k in range(FLOAT_PAD):
                sums[gene, group[rows.cell[first]], FLOAT_PAD * block + k] += (<float*>run)[k]


def add_by_gene(
    counts, const float[::1] values, const float[:, ::1] by_cell, const Py_ssize_t[::1] group,
    double[:, :, ::1] sums, int threads,
):
    """Add S @ by_cell to `sums`, genes by groups of cells by columns. Columns are padded to FLOAT_PAD."""
    cdef Rows rows = read_counts(counts)
    cdef Py_ssize_t gene
    if not values.shape[0]:
        return
    for gene in prange(sums.shape[0], nogil=True, schedule="dynamic", chunksize=16, num_threads=threads):
        by_gene_task(&rows, &values[0], gene, by_cell, &group[0], sums)


def add_by_cell(counts, const float[::1] values, const float[:, ::1] by_gene, float[:, ::1] sums):
    """Add S' @ by_gene to `sums`. Columns are padded to FLOAT_PAD."""
    cdef Rows rows = read_counts(counts)
    cdef Py_ssize_t gene, i, k, n_vecs = by_gene.shape[1] // FLOAT_LANES
    cdef const floats* source
    cdef floats* total
    cdef float value
    with nogil:
        for gene in range(by_gene.shape[0]):
            source = <const floats*>&by_gene[gene, 0]
            for i in range(rows.start[gene], rows.start[gene + 1]):
                total, value = <floats*>&sums[rows.cell[i], 0], values[i]
                for k in range(n_vecs):
                    total[k] += value * source[k]
