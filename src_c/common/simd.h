/* Vectors of doubles, and their arithmetic. A `vec` is as many doubles as the instruction set holds
 * in a register, and each of its places is called a lane. */
#ifndef PYLOD_SIMD_H
#define PYLOD_SIMD_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define LANES 8
#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14
#define ODD_LANES 1, 3, 5, 7, 9, 11, 13, 15
#elif defined(__AVX2__)
#include <immintrin.h>
#define LANES 4
#define EVEN_LANES 0, 2, 4, 6
#define ODD_LANES 1, 3, 5, 7
#else
#define LANES 2
#define EVEN_LANES 0, 2
#define ODD_LANES 1, 3
#endif

typedef double vec __attribute__((vector_size(8 * LANES)));
typedef uint64_t vec_bits __attribute__((vector_size(8 * LANES)));
typedef int64_t vec_mask __attribute__((vector_size(8 * LANES))); /* all ones where true */

#define INLINE static inline __attribute__((always_inline))

#ifdef __clang__
#define SHUFFLE(a, b, lanes) __builtin_shufflevector(a, b, lanes)
#else
#define SHUFFLE(a, b, lanes) __builtin_shuffle(a, b, (vec_mask){lanes})
#endif

INLINE int64_t ceil_div(int64_t count, int64_t size) { return (count + size - 1) / size; }
INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

INLINE vec vec_all(double value) { return value - (vec){0}; }

/* These two accept arrays of doubles with any alignment. */
INLINE vec vec_load(const double *from)
{
    vec loaded;
    memcpy(&loaded, from, sizeof loaded);
    return loaded;
}

INLINE void vec_store(double *to, vec stored) { memcpy(to, &stored, sizeof stored); }

INLINE vec vec_where(vec_mask condition, vec yes, vec no)
{
    return (vec)((condition & (vec_mask)yes) | (~condition & (vec_mask)no));
}

/* In a lane where a or b is NaN, both functions return b. Callers rely on that. */
#if LANES == 8
INLINE vec vec_max(vec a, vec b) { return _mm512_max_pd(a, b); }
INLINE vec vec_min(vec a, vec b) { return _mm512_min_pd(a, b); }
#elif LANES == 4
INLINE vec vec_max(vec a, vec b) { return _mm256_max_pd(a, b); }
INLINE vec vec_min(vec a, vec b) { return _mm256_min_pd(a, b); }
#else
INLINE vec vec_max(vec a, vec b) { return vec_where(a > b, a, b); }
INLINE vec vec_min(vec a, vec b) { return vec_where(a < b, a, b); }
#endif

INLINE vec vec_abs(vec a) { return (vec)((vec_bits)a & (UINT64_MAX >> 1)); }

INLINE bool vec_any_below(vec a, double bound)
{
#if LANES == 8
    return _mm512_cmp_pd_mask(a, vec_all(bound), _CMP_LT_OQ);
#elif LANES == 4
    return _mm256_movemask_pd((vec)(a < bound));
#else
    return a[0] < bound || a[1] < bound;
#endif
}

INLINE vec even_lanes(vec a, vec b) { return SHUFFLE(a, b, EVEN_LANES); }
INLINE vec odd_lanes(vec a, vec b) { return SHUFFLE(a, b, ODD_LANES); }

/* Returns the sums of neighbouring lanes: first those of a, then those of b. */
INLINE vec vec_pair_sums(vec a, vec b)
{
#if LANES == 4 /* AVX2 is slow to cross between a register's halves, so it does that once */
    return _mm256_permute4x64_pd(_mm256_unpacklo_pd(a, b) + _mm256_unpackhi_pd(a, b), 0xd8);
#else
    return even_lanes(a, b) + odd_lanes(a, b);
#endif
}

INLINE double vec_sum(vec a)
{
    for (int width = LANES; width > 1; width /= 2)
        a = even_lanes(a, a) + odd_lanes(a, a);
    return a[0];
}

INLINE double vec_largest(vec a)
{
    for (int width = LANES; width > 1; width /= 2)
        a = vec_max(even_lanes(a, a), odd_lanes(a, a));
    return a[0];
}

/* Lane i of the result is vec_sum(rows[i]), for LANES rows at the price of about one. */
INLINE vec vec_sum_each(const vec *rows)
{
    vec partial[LANES];
    for (int i = 0; i < LANES; i++)
        partial[i] = rows[i];
#pragma GCC unroll 3
    for (int count = LANES / 2; count > 0; count /= 2)
        for (int i = 0; i < count; i++)
            partial[i] = vec_pair_sums(partial[2 * i], partial[2 * i + 1]);
    return partial[0];
}

/* Transposes a square of LANES rows. */
INLINE void vec_transpose(const vec *from, vec *to)
{
#if LANES == 4 /* As above, this crosses between a register's halves only once. */
    vec low[2], high[2];
    for (int i = 0; i < 2; i++) {
        low[i] = _mm256_unpacklo_pd(from[2 * i], from[2 * i + 1]);
        high[i] = _mm256_unpackhi_pd(from[2 * i], from[2 * i + 1]);
    }
    to[0] = _mm256_permute2f128_pd(low[0], low[1], 0x20);
    to[1] = _mm256_permute2f128_pd(high[0], high[1], 0x20);
    to[2] = _mm256_permute2f128_pd(low[0], low[1], 0x31);
    to[3] = _mm256_permute2f128_pd(high[0], high[1], 0x31);
#else
    vec rows[LANES], dealt[LANES];
    for (int i = 0; i < LANES; i++)
        rows[i] = from[i];
#pragma GCC unroll 3
    for (int width = LANES; width > 1; width /= 2) {
        for (int i = 0; i < LANES / 2; i++) {
            dealt[i] = even_lanes(rows[2 * i], rows[2 * i + 1]);
            dealt[i + LANES / 2] = odd_lanes(rows[2 * i], rows[2 * i + 1]);
        }
        for (int i = 0; i < LANES; i++)
            rows[i] = dealt[i];
    }
    for (int i = 0; i < LANES; i++)
        to[i] = rows[i];
#endif
}

#endif
