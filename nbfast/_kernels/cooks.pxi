# Cook's distances, with DESeq2's robust moment estimate of the dispersion.

cdef double MIN_ROBUST_DISPERSION = 0.04
cdef double NO_FLOOR = 1e-300  # A mean of 0 would leave a residual undefined.


cdef void sort_lanes(vec* values, int n) noexcept nogil:
    """Batcher's merge exchange (Knuth 5.2.2M). Its comparisons are fixed, so it sorts all lanes at once."""
    cdef int top = 1, p, q, offset, distance, run, i
    cdef vec low
    while 2 * top < n:
        top *= 2
    p = top
    while p:
        q, offset, distance = top, 0, p
        while True:
            run = offset
            while run < n - distance:
                for i in range(run, min(run + p, n - distance)):
                    low = vmin(values[i], values[i + distance])
                    values[i + distance] = vmax(values[i], values[i + distance])
                    values[i] = low
                run += 2 * p
            if q == p:
                break
            q, offset, distance = q // 2, p, q - p
        p //= 2


cdef inline vec trimmed_mean(vec* values, int n, int n_trimmed) noexcept nogil:
    cdef vec total = splat(0.0)
    cdef int i
    sort_lanes(values, n)
    for i in range(n_trimmed, n - n_trimmed):
        total += values[i]
    return total / splat(n - 2 * n_trimmed)


cdef inline vec robust_dispersion(Lanes* lanes, const Block* block) noexcept nogil:
    cdef vec total = splat(0.0), variance = splat(0.0), location, mean
    cdef vec* q
    cdef double consistency
    cdef int stratum, j, n, n_trimmed
    for j in range(block.n_samples):
        lanes.spare[j] = lanes.y[j] / lanes.factor[j]
        total += lanes.spare[j]
    for stratum in range(block.layout.n_strata):
        q = lanes.spare + block.stratum_start[stratum]
        n = block.stratum_start[stratum + 1] - block.stratum_start[stratum]
        if n < 3:
            continue
        n_trimmed = 1 if n == 3 else n // 4 if n < 24 else n // 8
        consistency = 2.04 if n == 3 else 1.86 if n < 24 else 1.51
        location = trimmed_mean(q, n, n_trimmed)
        for j in range(n):
            q[j] = (q[j] - location) * (q[j] - location)
        variance = vmax(variance, consistency * trimmed_mean(q, n, n_trimmed))
    mean = total / splat(block.n_samples)
    return vmax(splat(MIN_ROBUST_DISPERSION), (variance - mean) / (mean * mean))


cdef void cooks_task(
    const Block* block, Span genes, double* scratch, const Method* method, const double* beta,
    const double* leverage_beta, const double* alphas, double[:, ::1] distances_out,
) noexcept nogil:
    cdef Lanes lanes
    cdef vec alpha = splat(1.0), robust, mu, leverage, residual
    cdef double n_coefficients = block.layout.n_coefficients
    cdef int stratum, j
    open_lanes(&lanes, block, genes, scratch)
    while refill(&lanes, block, ALL_LANES):
        robust = robust_dispersion(&lanes, block)
        evaluate_fit(&lanes, block, method, leverage_beta, alphas)
        find_leverages(&block.layout, &lanes.solver.matrices, lanes.solver.work)
        read_rows(&lanes, lanes.busy, alphas, 1, &alpha)
        for stratum in range(block.layout.n_strata):
            for j in range(block.stratum_start[stratum], block.stratum_start[stratum + 1]):
                mu = vmax(splat(method.min_mu), lanes.level[stratum] * lanes.factor[j])
                leverage = lanes.weight[j] * mu / (1.0 + alpha * mu) * lanes.solver.work[stratum]
                lanes.spare[j] = leverage / (n_coefficients * (1.0 - leverage) * (1.0 - leverage))
        read_rows(&lanes, lanes.busy, beta, block.layout.n_coefficients, lanes.solver.beta)
        find_levels(&lanes, block)
        for stratum in range(block.layout.n_strata):
            for j in range(block.stratum_start[stratum], block.stratum_start[stratum + 1]):
                mu = vmax(splat(NO_FLOOR), lanes.level[stratum] * lanes.factor[j])
                residual = pearson(lanes.y[j], mu, robust, 0.0)
                write_run(&lanes, residual * residual * lanes.spare[j], &distances_out[block.samples[j], 0])


def cooks_distances(
    block, strata, method, const double[:, ::1] beta, const double[:, ::1] leverage_beta,
    const double[::1] alpha, double[:, ::1] distances_out, int threads,
):
    """Write samples by genes. Means come from beta, and leverages from the other."""
    cdef Block data = read_block(block, strata)
    cdef Method settings = read_method(method)
    cdef double[:, ::1] scratch = lanes_scratch(&data, threads)
    cdef int task
    for task in prange(count_tasks(threads), nogil=True, schedule="dynamic", num_threads=threads):
        cooks_task(
            &data, share_lanes(data.n_genes, task, threads), &scratch[threadid(), 0], &settings, &beta[0, 0],
            &leverage_beta[0, 0], &alpha[0], distances_out,
        )
