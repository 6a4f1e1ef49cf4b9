# Products of S, the sparse matrix of what each count adds to the residual of a zero. See cells/gram.py.

cdef extern from "machine.h" nogil:
    void prefetch_for_writing(const void*)

cdef enum:
    HALF_VECS = 4  # Twice as many sums stay in registers.
    HALF_BAND = HALF_VECS * FLOAT_LANES
    GENES_AHEAD = 4
    FLOAT_PAD = 4 * PAD

cdef float NEXT_TO_NOTHING = 2.0**-60  # Stands for 0, which a lower gene would turn into a slow denormal.

gram_band, float_pad = 2 * HALF_BAND, FLOAT_PAD


cdef void added_task(
    const Rows* rows, const Cells* cells, Span span, double* scratch, const double[:, :, ::1] parameters,
    double min_variance, double limit, float[::1] added_out,
) noexcept nogil:
    cdef Arena arena = arena_in(scratch)
    cdef double* eta = take_doubles(&arena, rows.longest)
    cdef double* y = take_doubles(&arena, rows.longest)
    cdef double* alpha = take_doubles(&arena, rows.longest)
    cdef const double* own
    cdef const double* term
    cdef const int* gene
    cdef double z
    cdef vec mu, spread
    cdef Py_ssize_t cell, first, n, i, k, width = parameters.shape[2]
    for cell in range(span.start, span.stop):
        first, n = rows.start[cell], rows.start[cell + 1] - rows.start[cell]
        gene, own = rows.cell + first, &parameters[cells.stratum[cell], 0, 0]
        z = cells.z[cell] if width > 2 else 0
        for i in range(n):
            term = own + gene[i] * width
            alpha[i], eta[i] = term[0], term[1] + z * term[min(2, width - 1)]
        for k in range(3, width):
            z = cells.z[(k - 2) * cells.stride + cell]
            for i in range(n):
                eta[i] += z * own[gene[i] * width + k]
        for i in range(n):
            y[i] = rows.count[first + i]
        for i in range((n + LANES - 1) // LANES):
            store(eta + i * LANES, vexp(load(eta + i * LANES)))
        for i in range((n + LANES - 1) // LANES):
            mu, spread = load(eta + i * LANES), load(alpha + i * LANES)
            store(
                eta + i * LANES,
                clipped_residual(load(y + i * LANES), mu, spread, min_variance, limit)
                - clipped_residual(splat(0.0), mu, spread, min_variance, limit),
            )
        for i in range(n):
            added_out[first + i] = eta[i]


def write_added(
    by_cell, regressors, const double[:, :, ::1] parameters, double min_variance, double limit,
    float[::1] added_out, int threads,
):
    """Write the entries of S', given alpha and then the predictor's terms, for each stratum and gene."""
    cdef Rows rows = read_counts(by_cell)
    cdef Cells cells = read_cells(regressors)
    cdef Arena arena = Arena(NULL, 3 * padded(rows.longest) // LANES)
    cdef double[:, ::1] scratch = new_scratch(&arena, threads)
    cdef int task
    for task in prange(count_tasks(threads), nogil=True, schedule="dynamic", num_threads=threads):
        added_task(
            &rows, &cells, share(cells.n_cells, task, threads), &scratch[threadid(), 0], parameters,
            min_variance, limit, added_out,
        )


cdef void gram_task(
    const Rows* rows, const float* values, Py_ssize_t n_cells, Py_ssize_t first, double* scratch,
    float[:, ::1] gram,
) noexcept nogil:
    """Spread a band of genes over all cells, and multiply it by the non-zeros of every later gene.

    Reading the band takes as long as the arithmetic, so two genes share a word, with 16 bits each. The
    upper one is rounded so that the whole word, read as a float, is nearest to its value.
    """
    cdef unsigned int* band = <unsigned int*>arena_in(scratch).memory
    cdef const unsigned int* words
    cdef floats* total
    cdef floats sums[2 * HALF_VECS]
    cdef Py_ssize_t n_genes = gram.shape[0], stop = min(first + 2 * HALF_BAND, n_genes), gene, i
    cdef unsigned int* word
    cdef unsigned int low
    cdef int k
    for i in range(n_cells * HALF_BAND):
        band[i] = float_bits(NEXT_TO_NOTHING)
    for gene in range(first, stop):
        for i in range(rows.start[gene], rows.start[gene + 1]):
            word = band + rows.cell[i] * HALF_BAND + (gene - first) % HALF_BAND
            if gene - first < HALF_BAND:
                word[0] |= (float_bits(values[i]) + 0x8000) >> 16
            else:
                low = word[0] & 0xffff
                word[0] = (float_bits(values[i] + NEXT_TO_NOTHING) - low + 0x8000) >> 16 << 16 | low
    for gene in range(first, n_genes):
        for k in range(2 * HALF_VECS):
            sums[k] = no_floats()
            prefetch_for_writing(<floats*>&gram[min(gene + GENES_AHEAD, n_genes - 1), first] + k)
        for i in range(rows.start[gene], rows.start[gene + 1]):
            words = band + rows.cell[i] * HALF_BAND
            for k in range(HALF_VECS):
                sums[k] += values[i] * low_halves(words + k * FLOAT_LANES)
                sums[HALF_VECS + k] += values[i] * (<const floats*>words)[k]
        total = <floats*>&gram[gene, first]
        for k in range(2 * HALF_VECS):
            total[k] += sums[k]


def add_gram(counts, const float[::1] values, float[:, ::1] gram, int threads):
    """Add SS' to the lower triangle of `gram`, whose rows are padded to whole bands.

    One factor of each product is rounded to 16 bits. It is fastest with the genes of most counts first.
    """
    cdef Rows rows = read_counts(counts)
    cdef Arena arena = Arena(NULL, counts.shape[1] * HALF_VECS)
    cdef double[:, ::1] scratch = new_scratch(&arena, threads)
    cdef Py_ssize_t band, n_cells = counts.shape[1]
    if not values.shape[0]:
        return
    for band in prange(gram.shape[1] // (2 * HALF_BAND), nogil=True, schedule="dynamic", num_threads=threads):
        gram_task(&rows, &values[0], n_cells, band * 2 * HALF_BAND, &scratch[threadid(), 0], gram)


cdef void product_task(
    const Rows* rows, const float* values, Py_ssize_t row, const float[:, ::1] dense,
    const Py_ssize_t* group, double[:, :, ::1] sums,
) noexcept nogil:
    """Sum each run of entries of one group in single precision, which the cache can feed."""
    cdef Py_ssize_t i = rows.start[row], stop = rows.start[row + 1], first, entry, block, k
    cdef floats run[FLOAT_PAD]
    cdef const floats* source
    cdef double* total
    while i < stop:
        first, i = i, stop if sums.shape[1] == 1 else i + 1
        while i < stop and group[rows.cell[i]] == group[rows.cell[first]]:
            i += 1
        total = &sums[row, group[rows.cell[first]], 0]
        for block in range(dense.shape[1] // FLOAT_PAD):
            for k in range(FLOAT_PAD // FLOAT_LANES):
                run[k] = no_floats()
            for entry in range(first, i):
                source = <const floats*>&dense[rows.cell[entry], FLOAT_PAD * block]
                for k in range(FLOAT_PAD // FLOAT_LANES):
                    run[k] += values[entry] * source[k]
            for k in range(FLOAT_PAD):
                total[FLOAT_PAD * block + k] += (<float*>run)[k]


def add_product(
    sparse, const float[::1] values, const float[:, ::1] dense, const Py_ssize_t[::1] group,
    double[:, :, ::1] sums, int threads,
):
    """Add sparse @ dense to `sums`, apart for each group of dense's rows. Columns are padded to FLOAT_PAD."""
    cdef Rows rows = read_counts(sparse)
    cdef Py_ssize_t row
    if not values.shape[0]:
        return
    for row in prange(sums.shape[0], nogil=True, schedule="dynamic", chunksize=16, num_threads=threads):
        product_task(&rows, &values[0], row, dense, &group[0], sums)
