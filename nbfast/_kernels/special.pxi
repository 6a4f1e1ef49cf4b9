# The vector special functions on arrays.

def special_functions(const double[::1] y, const double[::1] r, double[:, ::1] values_out):
    """Write six rows: exp(y), ln(r), ln(1 + r), and the log-gamma, digamma and trigamma of y + r less r's."""
    cdef Py_ssize_t i
    cdef int row
    cdef vec values[6]
    cdef GammaBase base
    cdef GammaGap gap
    for i in range(y.shape[0]):
        base = gamma_base(splat(r[i]), splat(1.0 / r[i]))
        gap = gamma_gap(&base, splat(y[i]))
        values[0] = vexp(splat(y[i]))
        values[1] = vlog(splat(r[i]))
        values[2] = vlog1p(splat(r[i]))
        values[3] = gap.log_gamma - vlog(gap.ratio) + y[i] * values[1]
        values[4] = gap.digamma
        values[5] = gap.trigamma
        for row in range(6):
            values_out[row, i] = get(&values[row], i % LANES)
