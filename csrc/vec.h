/* A vector of doubles as wide as the CPU level being compiled for, with + - * / and the few other
 * operations that the kernels need. Without GNU vector extensions (MSVC) it is one double. */
#ifndef NBFAST_VEC_H
#define NBFAST_VEC_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#if !defined(__GNUC__) || defined(NBFAST_NO_VECTORS)
#define LANES 1
#elif defined(__AVX512F__)
#define LANES 8
#define X86(name) _mm512_##name
#elif defined(__AVX2__)
#define LANES 4
#define X86(name) _mm256_##name
#elif defined(__SSE2__)
#define LANES 2
#define X86(name) _mm_##name
#else
#define LANES 2
#endif

#ifdef X86
#include <immintrin.h>
#endif

#ifdef __GNUC__
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static __forceinline
#endif

#if LANES > 1
/* Aligned like a double, so that a vec may be read at any element of a NumPy array. */
typedef double vec __attribute__((vector_size(8 * LANES), aligned(8), may_alias));
typedef uint64_t mask __attribute__((vector_size(8 * LANES), aligned(8)));
#define LANE(v, i) ((v)[i])
#define AS_MASK(comparison) ((mask)(comparison))
#else
typedef double vec;
typedef uint64_t mask;
#define LANE(v, i) (v)
#define AS_MASK(comparison) (0 - (mask)(comparison))
#endif

/* The same width in single precision, with + and *. */
#if LANES > 1
#define FLOAT_LANES (2 * LANES)
typedef float floats __attribute__((vector_size(8 * LANES), aligned(4), may_alias));
typedef uint32_t words __attribute__((vector_size(8 * LANES), aligned(4), may_alias));
#else
#define FLOAT_LANES 1
typedef float floats;
typedef uint32_t words;
#endif

INLINE floats no_floats(void) { floats zero = {0}; return zero; }
INLINE uint32_t float_bits(float x) { uint32_t b; memcpy(&b, &x, sizeof b); return b; }
INLINE floats as_floats(words b) { floats x; memcpy(&x, &b, sizeof x); return x; }

/* The floats whose upper 16 bits are the lower 16 of these words. */
INLINE floats low_halves(const uint32_t *p) { return as_floats(*(const words *)p << 16); }

INLINE mask bits_of(vec x) { mask b; memcpy(&b, &x, sizeof b); return b; }
INLINE vec from_bits(mask b) { vec x; memcpy(&x, &b, sizeof x); return x; }

INLINE vec splat(double x) { vec zero = {0}; return x - zero; }
INLINE vec load(const double *p) { return *(const vec *)p; }
INLINE void store(double *p, vec x) { *(vec *)p = x; }

INLINE mask less(vec a, vec b) { return AS_MASK(a < b); }
INLINE mask at_least(vec a, vec b) { return AS_MASK(a >= b); }
INLINE mask equal(vec a, vec b) { return AS_MASK(a == b); }
INLINE mask no_lanes(void) { mask none = {0}; return none; }
INLINE vec where(mask m, vec a, vec b) { return from_bits((m & bits_of(a)) | (~m & bits_of(b))); }
INLINE vec reciprocal(vec x) { return 1.0 / x; }
INLINE vec vabs(vec x) { return from_bits(bits_of(x) & 0x7fffffffffffffffULL); }

/* vmin and vmax give their second argument when either is NaN. */
#ifdef X86
INLINE vec vmin(vec a, vec b) { return X86(min_pd)(a, b); }
INLINE vec vmax(vec a, vec b) { return X86(max_pd)(a, b); }
INLINE vec vsqrt(vec x) { return X86(sqrt_pd)(x); }
#else
INLINE vec vmin(vec a, vec b) { return where(less(a, b), a, b); }
INLINE vec vmax(vec a, vec b) { return where(less(b, a), a, b); }
INLINE vec vsqrt(vec x) {
    for (int i = 0; i < LANES; i++) LANE(x, i) = sqrt(LANE(x, i));
    return x;
}
#endif

/* Bit i of the result tells whether lane i is set. */
INLINE int lanes_in(mask m) {
#if LANES == 8
    return _mm512_movepi64_mask((__m512i)m);
#elif defined(X86)
    return X86(movemask_pd)(from_bits(m));
#else
    int set = 0;
    for (int i = 0; i < LANES; i++) set |= (int)(LANE(m, i) & 1) << i;
    return set;
#endif
}

INLINE int first_lane(int set) {
#if LANES > 1
    return __builtin_ctz(set);
#else
    return set - 1;
#endif
}

static const double LANE_NUMBERS[8] = {0, 1, 2, 3, 4, 5, 6, 7};

INLINE mask only_lane(int i) { return equal(load(LANE_NUMBERS), splat(i)); }
INLINE double get(const vec *p, int i) { return ((const double *)p)[i]; }

/* A whole-vector write: a one-lane write would stall the vector read that follows it. */
INLINE void put(vec *p, mask m, double x) { *p = where(m, splat(x), *p); }

INLINE double lane_sum(vec x) {
#if LANES == 8
    return _mm512_reduce_add_pd(x);
#else
    double total = LANE(x, 0);
    for (int i = 1; i < LANES; i++) total += LANE(x, i);
    return total;
#endif
}

#endif
