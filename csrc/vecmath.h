/* exp and log on vectors, to about 2 units in the last place. They skip the special cases of a maths
 * library: exp clamps its argument, and the logarithms need a positive, finite, normal one.
 * The polynomials are Chebyshev fits. Never build with -ffast-math: it cancels the rounding trick. */
#ifndef NBFAST_VECMATH_H
#define NBFAST_VECMATH_H

#include "vec.h"

#define LN2 0.6931471805599453
#define LN2_HIGH 0.6931471803691238 /* 32 bits, so that its product with an exponent is exact */
#define LN2_LOW 1.9082149292705877e-10
#define ROUNDER 6755399441055744.0 /* 1.5 x 2^52: adding it leaves the nearest integer in the low bits */
#define ONE_BITS 0x3ff0000000000000ULL
#define SQRT_HALF_BITS 0x3fe6a09e667f3bcdULL
#define TWO_TO_52_BITS 0x4330000000000000ULL

INLINE vec vexp(vec x) {
    x = vmin(splat(700.0), vmax(splat(-700.0), x));
    vec rounded = x * (1.0 / LN2) + ROUNDER;
    vec k = rounded - ROUNDER;
    vec r = (x - k * LN2_HIGH) - k * LN2_LOW;
    vec r2 = r * r, r4 = r2 * r2;
    vec low = (0.5000000000000001 + 0.16666666666666669 * r)
            + (0.04166666666662413 + 0.008333333333330062 * r) * r2;
    vec middle = (0.0013888888917213717 + 0.00019841269863053618 * r)
               + (2.4801521295954376e-05 + 2.7557268459997064e-06 * r) * r2;
    vec high = 2.7620088445409746e-07 + 2.510038549551032e-08 * r;
    vec series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)));
    return series * from_bits((bits_of(rounded) << 52) + ONE_BITS);
}

/* 1 / sqrt(x) for a positive, finite x. With AVX-512, Newton's method outruns the divider. */
INLINE vec inverse_sqrt(vec x) {
#if LANES == 8
    vec guess = _mm512_rsqrt14_pd(x), error = 1.0 - (x * guess) * guess;
    return guess + (guess * error) * (0.5 + error * (0.375 + error * 0.3125));
#else
    return 1.0 / vsqrt(x);
#endif
}

/* Choose k so that x / 2^k lies in [sqrt(1/2), sqrt(2)). Returns 2^-k. */
INLINE vec reducing_scale(vec x, vec *k_out) {
    mask biased = (bits_of(x) + (ONE_BITS - SQRT_HALF_BITS)) >> 52;
    *k_out = from_bits(biased | TWO_TO_52_BITS) - (4503599627370496.0 + 1023.0);
    return from_bits(2 * ONE_BITS - (biased << 52));
}

/* ln(2^k (1 + f)) for a reduced f, by the series of 2 atanh(f / (2 + f)). */
INLINE vec reduced_log(vec f, vec k) {
    vec s = f / (2.0 + f);
    vec z = s * s, z2 = z * z;
    vec low = (0.666666666666667 + 0.39999999999899444 * z)
            + (0.2857142862600327 + 0.22222211130259878 * z) * z2;
    vec high = (0.18182889455674947 + 0.15331710618210773 * z) + 0.14616585424888623 * z2;
    return k * LN2 + s * (2.0 + z * (low + (z2 * z2) * high));
}

INLINE vec vlog(vec x) {
    vec k, scale = reducing_scale(x, &k);
    return reduced_log(x * scale - 1.0, k);
}

INLINE vec vlog1p(vec x) {
    vec k, scale = reducing_scale(1.0 + x, &k);
    return reduced_log(x * scale + (scale - 1.0), k);
}

/* A sum of logarithms for the price of one: a running product whose exponent is kept apart. */
typedef struct { vec product, exponent; } LogSum;

INLINE LogSum log_sum_start(void) {
    LogSum sum = {splat(1.0), splat(0.0)};
    return sum;
}

INLINE void log_sum_add(LogSum *sum, vec x) {
    vec k, product = sum->product * x;
    sum->product = product * reducing_scale(product, &k);
    sum->exponent += k;
}

INLINE vec log_sum_total(const LogSum *sum) { return reduced_log(sum->product - 1.0, sum->exponent); }

#endif
