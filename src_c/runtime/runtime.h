/* Finds out what this build and this processor can do. */
#ifndef PYLOD_RUNTIME_H
#define PYLOD_RUNTIME_H

#include "common/job.h"

/* Counts the built instruction sets that run here. Each set includes those before it. */
static inline int count_usable_isas(void)
{
#if PYLOD_N_ISAS == 3
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
        return avx512 ? 3 : 2;
    }
#endif
    return 1;
}

/* Returns OpenMP's limit for the calling thread, or 0 in a build without OpenMP. */
static inline int openmp_thread_limit(void)
{
#ifdef _OPENMP
    return omp_get_max_threads();
#else
    return 0;
#endif
}

#endif
