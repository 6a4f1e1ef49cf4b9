/* One tile of X'WX for a dense design, with a gene in each lane. A lane holds a double, or where there are
 * several lanes a pair of floats, which are those of two design rows. */
#ifndef NBFAST_TILES_H
#define NBFAST_TILES_H

#include "vec.h"

#define TILE_ROWS 3 /* The twelve sums stay in registers. */
#define TILE_COLUMNS 4

/* Weigh TILE_ROWS columns of n rows, or add their products with TILE_COLUMNS others to `tile`. */
#define DEFINE_TILES(name, type, spread, widened)                                                           \
    INLINE void weigh_##name(const double *x, long long width, int n, const vec *weights, vec *out) {       \
        for (int s = 0; s < n; s++, x += width)                                                             \
            for (int i = 0; i < TILE_ROWS; i++)                                                             \
                ((type *)out)[s * TILE_ROWS + i] = ((const type *)weights)[s] * spread(x[i]);               \
    }                                                                                                       \
    INLINE void add_##name(const double *x, long long width, int n, const vec *weighted, vec *tile) {       \
        type sums[TILE_ROWS][TILE_COLUMNS] = {0};                                                           \
        const type *left = (const type *)weighted;                                                          \
        for (int s = 0; s < n; s++, x += width, left += TILE_ROWS)                                          \
            for (int j = 0; j < TILE_COLUMNS; j++)                                                          \
                for (int i = 0; i < TILE_ROWS; i++) sums[i][j] += left[i] * spread(x[j]);                   \
        for (int i = 0; i < TILE_ROWS; i++)                                                                 \
            for (int j = 0; j < TILE_COLUMNS; j++) tile[i * width + j] += widened(sums[i][j]);              \
    }

DEFINE_TILES(doubles, vec, splat, )

#if LANES > 1
typedef float half_floats __attribute__((vector_size(4 * LANES)));
typedef uint32_t half_words __attribute__((vector_size(4 * LANES)));

INLINE mask as_words(vec x) {
    return __builtin_convertvector((half_words)__builtin_convertvector(x, half_floats), mask);
}
INLINE vec paired(vec first, vec second) { return from_bits(as_words(first) | as_words(second) << 32); }
INLINE floats spread_pair(double pair) {
    uint64_t bits;
    memcpy(&bits, &pair, sizeof bits);
    return (floats)(no_lanes() + bits);
}
INLINE vec pair_sums(floats x) {
    mask sums = (mask)(x + (floats)((mask)x >> 32));
    return __builtin_convertvector((half_floats)__builtin_convertvector(sums, half_words), vec);
}
DEFINE_TILES(pairs, floats, spread_pair, pair_sums)
#else
#define paired(first, second) 0.0
#define weigh_pairs weigh_doubles
#define add_pairs add_doubles
#endif

#endif
