# The variance stabilizing transformation for a dispersion of a + b / mean.

cdef inline vec stabilized(vec q, double a, double b) noexcept nogil:
    cdef vec scaled = a * q, shifted = scaled + (1.0 + b)
    return vlog((scaled + shifted + 2.0 * vsqrt(scaled * shifted)) * (0.25 / a)) * (1.0 / LN2)


def stabilize(double[::1] values, double a, double b):
    """Transform normalized counts in place."""
    cdef Py_ssize_t i, n_whole = values.shape[0] // LANES
    cdef vec last
    with nogil:
        for i in range(n_whole):
            store(&values[i * LANES], stabilized(load(&values[i * LANES]), a, b))
        for i in range(n_whole * LANES, values.shape[0]):
            last = stabilized(splat(values[i]), a, b)
            values[i] = get(&last, 0)
