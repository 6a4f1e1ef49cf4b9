/* Log-gamma, digamma and trigamma on vectors, as the differences between y + r and r that the negative
 * binomial needs. Subtracting two library values instead loses every digit at r = 1e8, the Poisson end.
 * Both arguments are moved up by 8, where Chebyshev fits to Stirling's series are exact to 5e-14.
 * Needs y >= 0 and r > 0. */
#ifndef NBFAST_GAMMA_H
#define NBFAST_GAMMA_H

#include "vecmath.h"

typedef struct {
    vec rising, inverse_rising; /* x (x + 1) ... (x + 7) */
    vec inverse_shifted;        /* 1 / (x + 8) */
    vec log_gamma, digamma, trigamma; /* each function's part that has no logarithm in it */
} GammaParts;

/* What depends on r alone. Compilers drop the parts that a caller does not read. */
typedef struct { vec r, log_shift; GammaParts parts; } GammaBase;

typedef struct {
    /* lnGamma(y + r) - lnGamma(r) - y ln r = log_gamma - ln(ratio). Callers can pool the logarithms. */
    vec log_gamma, ratio;
    vec digamma;  /* psi(y + r) - psi(r) */
    vec trigamma; /* psi'(y + r) - psi'(r) */
} GammaGap;

INLINE GammaParts gamma_parts(vec x) {
    /* Factors from opposite ends pair up into u, u + 6, u + 10 and u + 12. */
    vec u = x * (x + 7.0), du = x + (x + 7.0), shifted = x + 8.0;
    vec outer = u * (u + 12.0), inner = (u + 6.0) * (u + 10.0), rising = outer * inner;
    vec by_u = 720.0 + u * (504.0 + u * (84.0 + 4.0 * u));
    vec by_u_twice = 504.0 + u * (168.0 + 12.0 * u);
    vec both = 1.0 / (rising * shifted);
    vec inverse_rising = both * shifted, v = both * rising, w = v * v;
    vec harmonic = by_u * du * inverse_rising;
    GammaParts parts;
    parts.rising = rising;
    parts.inverse_rising = inverse_rising;
    parts.inverse_shifted = v;
    parts.log_gamma = v * (0.08333333333296741 + w * (-0.0027777770275731234
                    + w * (0.0007934093294071358 + w * -0.000570147016463162)));
    parts.digamma = w * (-0.08333333333008877 + w * (0.008333326679751347
                  + w * (-0.0039661096988720616 + w * 0.0039431371116335915))) - (0.5 * v + harmonic);
    parts.trigamma = v + w * (0.5 + v * (1.0 / 6 + w * (-1.0 / 30 + w * (1.0 / 42 + w * (-1.0 / 30
                   + w * (5.0 / 66 + w * (-691.0 / 2730 + w * (7.0 / 6))))))))
                   + (harmonic * harmonic - (by_u_twice * du * du + 2.0 * by_u) * inverse_rising);
    return parts;
}

INLINE GammaBase gamma_base(vec r, vec inverse_r) {
    GammaBase base = {r, vlog1p(8.0 * inverse_r), gamma_parts(r)};
    return base;
}

/* A gap is the sum of two halves. Hot loops take them in separate passes, which a CPU overlaps better. */
INLINE GammaGap gamma_gap_logarithmic(const GammaBase *base, vec y) {
    vec growth = vlog1p(y * base->parts.inverse_shifted);
    vec log_gamma = (y + (base->r + 7.5)) * growth + y * (base->log_shift - 1.0);
    GammaGap gap = {log_gamma, splat(1.0), growth, splat(0.0)};
    return gap;
}

INLINE GammaGap gamma_gap_rational(const GammaBase *base, vec y) {
    GammaParts parts = gamma_parts(y + base->r);
    GammaGap gap;
    gap.log_gamma = parts.log_gamma - base->parts.log_gamma;
    gap.ratio = parts.rising * base->parts.inverse_rising;
    gap.digamma = parts.digamma - base->parts.digamma;
    gap.trigamma = parts.trigamma - base->parts.trigamma;
    return gap;
}

INLINE GammaGap gamma_gap(const GammaBase *base, vec y) {
    GammaGap gap = gamma_gap_rational(base, y), rest = gamma_gap_logarithmic(base, y);
    gap.log_gamma += rest.log_gamma;
    gap.digamma += rest.digamma;
    return gap;
}

#endif
