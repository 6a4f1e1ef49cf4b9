/* Log-gamma, digamma and trigamma on vectors, as the differences between y + r and r that the negative
 * binomial needs. Subtracting two library values instead loses every digit at r = 1e8, the Poisson end.
 * Both arguments are moved up by 8, where Stirling's series is exact to 1e-14. Needs y >= 0, r > 0. */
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
    vec u = x * (x + 7.0), du = 2.0 * x + 7.0, shifted = x + 8.0;
    vec rising = u * (720.0 + u * (252.0 + u * (28.0 + u)));
    vec by_u = 720.0 + u * (504.0 + u * (84.0 + 4.0 * u));
    vec by_u_twice = 504.0 + u * (168.0 + 12.0 * u);
    vec both = 1.0 / (rising * shifted);
    vec inverse_rising = both * shifted, v = both * rising, w = v * v;
    vec harmonic = by_u * du * inverse_rising;
    GammaParts parts;
    parts.rising = rising;
    parts.inverse_rising = inverse_rising;
    parts.inverse_shifted = v;
    parts.log_gamma = v * (1.0 / 12 + w * (-1.0 / 360 + w * (1.0 / 1260 + w * (-1.0 / 1680
                    + w * (1.0 / 1188 + w * (-691.0 / 360360))))));
    parts.digamma = w * (-1.0 / 12 + w * (1.0 / 120 + w * (-1.0 / 252 + w * (1.0 / 240
                  + w * (-1.0 / 132 + w * (691.0 / 32760)))))) - (0.5 * v + harmonic);
    parts.trigamma = v + w * (0.5 + v * (1.0 / 6 + w * (-1.0 / 30 + w * (1.0 / 42 + w * (-1.0 / 30
                   + w * (5.0 / 66 + w * (-691.0 / 2730 + w * (7.0 / 6))))))))
                   + (harmonic * harmonic - (by_u_twice * du * du + 2.0 * by_u) * inverse_rising);
    return parts;
}

INLINE GammaBase gamma_base(vec r, vec inverse_r) {
    GammaBase base = {r, vlog1p(8.0 * inverse_r), gamma_parts(r)};
    return base;
}

INLINE GammaGap gamma_gap(const GammaBase *base, vec y) {
    vec x = y + base->r;
    GammaParts parts = gamma_parts(x);
    vec growth = vlog1p(y * base->parts.inverse_shifted);
    GammaGap gap;
    gap.log_gamma = (x + 7.5) * growth + y * (base->log_shift - 1.0)
                  + (parts.log_gamma - base->parts.log_gamma);
    gap.ratio = parts.rising * base->parts.inverse_rising;
    gap.digamma = growth + (parts.digamma - base->parts.digamma);
    gap.trigamma = parts.trigamma - base->parts.trigamma;
    return gap;
}

#endif
