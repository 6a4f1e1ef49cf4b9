# The C vector types, and what every kernel needs to hand out memory and work.
#
# Cython is told that a vec is a double, so it passes arithmetic through to C, where it acts on all lanes.
# A vec cannot be compared with `<`, assigned a number or divided with one: use less() and splat().

cdef extern from "gamma.h" nogil:
    enum: LANES, FLOAT_LANES
    const double LN2, ROUNDER
    ctypedef double vec
    ctypedef float floats
    ctypedef unsigned long long mask

    vec splat(double)
    vec load(const double*)
    void store(double*, vec)
    mask less(vec, vec)
    mask at_least(vec, vec)
    mask equal(vec, vec)
    floats no_floats()
    unsigned int float_bits(float)
    floats low_halves(const unsigned int*)
    mask no_lanes()
    mask only_lane(int)
    int lanes_in(mask)
    int first_lane(int)
    vec where(mask, vec, vec)
    double get(const vec*, int)
    void put(vec*, mask, double)
    double lane_sum(vec)
    vec reciprocal(vec)
    vec vabs(vec)
    vec vmin(vec, vec)
    vec vmax(vec, vec)
    vec vsqrt(vec)
    vec inverse_sqrt(vec)
    vec vexp(vec)
    vec vlog(vec)
    vec vlog1p(vec)

    ctypedef struct LogSum:
        pass
    LogSum log_sum_start()
    void log_sum_add(LogSum*, vec)
    vec log_sum_total(const LogSum*)

    ctypedef struct GammaBase:
        pass
    ctypedef struct GammaGap:
        vec log_gamma, ratio, digamma, trigamma
    GammaBase gamma_base(vec, vec)
    GammaGap gamma_gap(const GammaBase*, vec)
    GammaGap gamma_gap_rational(const GammaBase*, vec)
    GammaGap gamma_gap_logarithmic(const GammaBase*, vec)

n_lanes = LANES

cdef enum:
    ALL_LANES = (1 << LANES) - 1
    PAD = 8  # Arrays that are read a vec at a time are padded to the widest level's lanes.
    CACHE_LINE = 64
    TASKS_PER_THREAD = 8  # Enough to even out slow genes, and few enough to keep the lanes full.


cdef struct Arena:
    # Hands out pieces of one thread's scratch. Without memory it only adds up their sizes.
    vec* memory
    Py_ssize_t n_used


cdef inline Arena arena_in(double* scratch) noexcept nogil:
    return Arena(<vec*>((<size_t>scratch + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE), 0)


cdef inline vec* take(Arena* arena, Py_ssize_t n) noexcept nogil:
    arena.n_used += n
    return arena.memory + (arena.n_used - n) if arena.memory != NULL else NULL


cdef double[:, ::1] new_scratch(Arena* sized, int threads):
    return np.zeros((threads, sized.n_used * LANES + CACHE_LINE))


cdef inline int count_tasks(int threads) noexcept nogil:
    return 1 if threads == 1 else threads * TASKS_PER_THREAD


cdef struct Span:
    Py_ssize_t start, stop


cdef inline Span share(Py_ssize_t n_genes, int task, int threads) noexcept nogil:
    return Span(n_genes * task // count_tasks(threads), n_genes * (task + 1) // count_tasks(threads))


cdef inline void fill(vec* values_out, Py_ssize_t n, double value) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        values_out[i] = splat(value)


cdef inline vec clip(vec x, double low, double high) noexcept nogil:
    return vmin(splat(high), vmax(splat(low), x))


# These pointers live as long as the caller's arrays do.
cdef const int* ints(const int[::1] array) except? NULL:
    return &array[0] if array.shape[0] else NULL


cdef const double* doubles(const double[::1] array) except? NULL:
    return &array[0] if array is not None and array.shape[0] else NULL


cdef const double* table(const double[:, ::1] array) except? NULL:
    return &array[0, 0] if array is not None and array.shape[0] and array.shape[1] else NULL
