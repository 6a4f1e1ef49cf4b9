# Bulk counts with one gene in each lane. No lane reads another, so a gene's bits do not depend on its
# neighbours, its block or its thread. Samples are held in strata of equal design rows.

cdef struct Block:
    # See bulk.block.Block.
    Py_ssize_t n_genes, n_samples
    const int* counts
    const long long* large_counts  # in their place, when one needs more than 32 bits
    double min_mu
    const double* factors
    const double* log_factors
    const double* weights
    bint factors_by_gene
    const int* samples        # in order of stratum
    const int* stratum_start
    Layout layout


cdef Block read_block(block, strata):
    cdef const int[:, ::1] counts
    cdef const long long[:, ::1] large_counts
    cdef const int* first = NULL
    cdef const long long* first_large = NULL
    if len(block.counts) and block.counts.itemsize == sizeof(int):
        counts = block.counts
        first = &counts[0, 0]
    elif len(block.counts):
        large_counts = block.counts
        first_large = &large_counts[0, 0]
    return Block(
        block.counts.shape[0], block.counts.shape[1], first, first_large, block.min_mu,
        table(block.factors), table(block.log_factors), table(block.weights), len(block.factors) > 1,
        ints(strata.samples), ints(strata.start), read_layout(strata.layout),
    )


cdef struct Lanes:
    vec* y
    vec* factor
    vec* log_factor
    vec* weight
    vec* spare     # one per sample
    vec* level     # one per stratum
    Solver solver
    Py_ssize_t gene[LANES]
    Span waiting
    int busy       # a bit for each lane that holds a gene


cdef inline void take_lanes(Lanes* lanes_out, Arena* arena, const Block* block) noexcept nogil:
    lanes_out.y = take(arena, block.n_samples)
    lanes_out.factor = take(arena, block.n_samples)
    lanes_out.log_factor = take(arena, block.n_samples)
    lanes_out.weight = take(arena, block.n_samples)
    lanes_out.spare = take(arena, block.n_samples)
    lanes_out.level = take(arena, block.layout.n_strata)
    take_solver(&lanes_out.solver, arena, &block.layout)


cdef double[:, ::1] lanes_scratch(const Block* block, int threads):
    cdef Arena arena = Arena(NULL, 0)
    cdef Lanes lanes
    take_lanes(&lanes, &arena, block)
    return new_scratch(&arena, threads)


cdef inline void put_samples(
    vec* values_out, mask lane, const Block* block, const double* row
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(block.n_samples):
        put(&values_out[j], lane, row[block.samples[j]])


cdef inline Span share_lanes(Py_ssize_t n_genes, int task, int threads) noexcept nogil:
    """Share out whole vectors of genes."""
    cdef Span span = share((n_genes + LANES - 1) // LANES, task, threads)
    return Span(span.start * LANES, min(span.stop * LANES, n_genes))


cdef void open_lanes(Lanes* lanes_out, const Block* block, Span genes, double* scratch) noexcept nogil:
    cdef Arena arena = arena_in(scratch)
    take_lanes(lanes_out, &arena, block)
    lanes_out.waiting = genes
    lanes_out.busy = 0
    if genes.start < genes.stop:
        put_samples(lanes_out.factor, ~no_lanes(), block, block.factors)
        put_samples(lanes_out.log_factor, ~no_lanes(), block, block.log_factors)
        fill(lanes_out.weight, block.n_samples, 1.0)


cdef inline int refill(Lanes* lanes, const Block* block, int free) noexcept nogil:
    """Load waiting genes into the free lanes, and return the lanes that got one."""
    cdef Py_ssize_t n_samples = block.n_samples, j, row
    cdef const int* samples = block.samples
    cdef const int* counts
    cdef vec* y = lanes.y
    cdef int lane, loaded = 0
    cdef mask chosen
    lanes.busy &= ~free
    while free and lanes.waiting.start < lanes.waiting.stop:
        lane = first_lane(free)
        free &= free - 1
        loaded |= 1 << lane
        chosen = only_lane(lane)
        lanes.gene[lane] = lanes.waiting.start
        row = lanes.waiting.start * n_samples
        lanes.waiting.start += 1
        if block.counts != NULL:
            counts = block.counts + row
            for j in range(n_samples):
                put(&y[j], chosen, counts[samples[j]])
        else:
            for j in range(n_samples):
                put(&y[j], chosen, block.large_counts[row + samples[j]])
        if block.factors_by_gene:
            put_samples(lanes.factor, chosen, block, block.factors + row)
            put_samples(lanes.log_factor, chosen, block, block.log_factors + row)
        if block.weights != NULL:
            put_samples(lanes.weight, chosen, block, block.weights + row)
    lanes.busy |= loaded
    return loaded


cdef inline mask read_rows(
    const Lanes* lanes, int chosen, const double* rows, int width, vec* values_out
) noexcept nogil:
    """Copy the chosen lanes' rows from a table by gene, and return those lanes as a mask."""
    cdef const double* row
    cdef mask lane, every = no_lanes()
    cdef int k
    while chosen:
        lane = only_lane(first_lane(chosen))
        row = rows + lanes.gene[first_lane(chosen)] * width
        chosen &= chosen - 1
        every |= lane
        for k in range(width):
            put(&values_out[k], lane, row[k])
    return every


cdef inline void write_rows(
    const Lanes* lanes, int chosen, const vec* values, int width, double* rows_out
) noexcept nogil:
    cdef int lane, k
    while chosen:
        lane = first_lane(chosen)
        chosen &= chosen - 1
        for k in range(width):
            rows_out[lanes.gene[lane] * width + k] = get(&values[k], lane)


cdef inline void write_value(const Lanes* lanes, int chosen, vec value, double* values_out) noexcept nogil:
    write_rows(lanes, chosen, &value, 1, values_out)


cdef inline void write_run(const Lanes* lanes, vec value, double* values_out) noexcept nogil:
    """Write a value for every busy lane, when all were loaded together and so hold consecutive genes."""
    if lanes.busy == ALL_LANES:
        store(values_out + lanes.gene[0], value)
    else:
        write_value(lanes, lanes.busy, value, values_out)


cdef inline bint has_even_weights(const Block* block, double min_mu) noexcept nogil:
    """Whether no sample counts for next to nothing, which single precision would lose."""
    return block.weights == NULL and min_mu >= 0.1


cdef inline void find_levels(Lanes* lanes, const Block* block) noexcept nogil:
    """Turn the coefficients into each stratum's mean at a size factor of 1."""
    cdef int stratum
    multiply(&block.layout.predictors, lanes.solver.beta, lanes.solver.terms)
    for stratum in range(block.layout.n_strata):
        lanes.level[stratum] = vexp(lanes.solver.terms[stratum])


cdef inline void sum_likelihood(
    Lanes* lanes, const Block* block, vec alpha, vec r, double min_mu, double log_min_mu, bint exact
) noexcept nogil:
    """Fill in the solver's sums at the current coefficients, with the means raised to min_mu.

    For an exact fit the likelihood goes on below min_mu as a parabola in ln mu, the one whose maximum is
    where the plain steps come to rest.
    """
    cdef Solver* solver = &lanes.solver
    cdef vec gain = splat(0.0), loss = splat(0.0)
    cdef vec score, information, level, eta, weight, count, log_mu, depth, fisher
    cdef Term term
    cdef int stratum, j
    find_levels(lanes, block)
    for stratum in range(block.layout.n_strata):
        score = splat(0.0)
        information = splat(0.0)
        level = lanes.level[stratum]
        eta = solver.terms[stratum]
        for j in range(block.stratum_start[stratum], block.stratum_start[stratum + 1]):
            weight = lanes.weight[j]
            count = weight * lanes.y[j]
            term = nb_term(count, weight, vmax(splat(min_mu), level * lanes.factor[j]), alpha, r)
            log_mu = vmax(splat(log_min_mu), eta + lanes.log_factor[j])
            depth = log_mu - (eta + lanes.log_factor[j])
            fisher = weight * term.fisher
            gain += count * log_mu
            loss += term.loss
            score += term.score + fisher * depth
            if exact:
                gain -= depth * (term.score + 0.5 * fisher * depth)
                information += where(less(splat(0.0), depth), fisher, term.curvature)
            else:
                information += fisher
        solver.term_scores[stratum] = score
        solver.moments[stratum] = information
    solver.gain = gain
    solver.loss = loss
