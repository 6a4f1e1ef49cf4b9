/* What this CPU can run, and OpenMP's calls in a form that also compiles without it. */
#ifndef NBFAST_MACHINE_H
#define NBFAST_MACHINE_H

/* 0: baseline, 1: x86-64-v3 (AVX2), 2: x86-64-v4 (AVX-512). */
static inline int highest_cpu_level(void) {
#if defined(__x86_64__) && defined(__GNUC__) && !defined(_MSC_VER)
#define HAS __builtin_cpu_supports
    __builtin_cpu_init();
    if (!(HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"))) return 0;
    return HAS("avx512f") && HAS("avx512dq") && HAS("avx512vl") && HAS("avx512bw") && HAS("avx512cd") ? 2 : 1;
#else
    return 0;
#endif
}

#ifdef __GNUC__
#define prefetch_for_writing(address) __builtin_prefetch(address, 1)
#else
#define prefetch_for_writing(address) ((void)0)
#endif

#ifdef _OPENMP
#include <omp.h>
#define HAS_OPENMP 1
static inline int openmp_threads(void) { return omp_get_max_threads(); }
#else
#define HAS_OPENMP 0
static inline int openmp_threads(void) { return 0; } /* no opinion */
#endif

/* End the idle threads. A child forked while they exist hangs in its first parallel loop. */
static inline int release_openmp_threads(void) {
#if defined(_OPENMP) && defined(NBFAST_OPENMP_PAUSE)
    return omp_pause_resource_all(omp_pause_soft) == 0;
#else
    return 0;
#endif
}

#endif
