/* Vectors of floats, and their arithmetic. An `fvec` is as many floats as the instruction set holds
 * in a register. */
#ifndef PYLOD_FLOATS_H
#define PYLOD_FLOATS_H

#include "common/simd.h"

#if LANES == 8
#define FLANES 16
#define EVEN_FLANES EVEN_LANES, 16, 18, 20, 22, 24, 26, 28, 30
#define ODD_FLANES ODD_LANES, 17, 19, 21, 23, 25, 27, 29, 31
#elif LANES == 4
#define FLANES 8
#define EVEN_FLANES EVEN_LANES, 8, 10, 12, 14
#define ODD_FLANES ODD_LANES, 9, 11, 13, 15
#else
#define FLANES 4
#define EVEN_FLANES EVEN_LANES, 4, 6
#define ODD_FLANES ODD_LANES, 5, 7
#endif

typedef float fvec __attribute__((vector_size(4 * FLANES)));
typedef int32_t ivec __attribute__((vector_size(4 * FLANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * FLANES)));
typedef float half_fvec __attribute__((vector_size(4 * LANES)));

#ifdef __clang__
#define FSHUFFLE(a, b, lanes) __builtin_shufflevector(a, b, lanes)
#else
#define FSHUFFLE(a, b, lanes) __builtin_shuffle(a, b, (ivec){lanes})
#endif

INLINE fvec fvec_all(float value) { return value - (fvec){0}; }
INLINE void fvec_store(float *to, fvec stored) { memcpy(to, &stored, sizeof stored); }

INLINE fvec fvec_load(const float *from)
{
    fvec loaded;
    memcpy(&loaded, from, sizeof loaded);
    return loaded;
}

/* Returns the first or the second half of the lanes, as doubles. */
INLINE vec widened_half(fvec values, int half)
{
#if FLANES == 8 /* GCC would go through memory */
    return _mm256_cvtps_pd(half ? _mm256_extractf128_ps(values, 1)
                                : _mm256_castps256_ps128(values));
#else
    half_fvec own;
    memcpy(&own, (const float *)&values + half * LANES, sizeof own);
    return __builtin_convertvector(own, vec);
#endif
}

/* Returns the lanes first, first + 1, and so on. */
INLINE ivec counting_from(int32_t first) { return ((ivec){EVEN_FLANES} >> 1) + first; }

/* Lane i of the result is values[lanes[i]]. */
INLINE fvec fvec_pick(fvec values, ivec lanes)
{
#ifdef __clang__
    return __builtin_shufflevector(values, lanes);
#else
    return __builtin_shuffle(values, lanes);
#endif
}

INLINE fvec fvec_where(ivec condition, fvec yes, fvec no)
{
    return (fvec)((condition & (ivec)yes) | (~condition & (ivec)no));
}

#if FLANES == 16
INLINE fvec fvec_max(fvec a, fvec b) { return _mm512_max_ps(a, b); }
#elif FLANES == 8
INLINE fvec fvec_max(fvec a, fvec b) { return _mm256_max_ps(a, b); }
#else
INLINE fvec fvec_max(fvec a, fvec b) { return fvec_where(a > b, a, b); }
#endif

/* Returns the sums of neighbouring lanes: first those of a, then those of b. */
INLINE fvec fvec_pair_sums(fvec a, fvec b)
{
#if FLANES == 8
    fvec within_halves = _mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xdd);
    return (fvec)_mm256_permute4x64_pd((vec)within_halves, 0xd8);
#else
    return FSHUFFLE(a, b, EVEN_FLANES) + FSHUFFLE(a, b, ODD_FLANES);
#endif
}

/* Computes exp(-|x|) as 2^k exp(r) with |r| <= log(2) / 2. It never goes below exp(-80). */
INLINE fvec fvec_exp_minus_abs(fvec x)
{
    const float rounder = 0x1.8p23f; /* adding it leaves the nearest integer in the low bits */
    x = fvec_max((fvec)((uvec)x | 0x80000000u), fvec_all(-80));
    fvec rounded = x * 1.44269504f + rounder, r = x - (rounded - rounder) * 0.693147181f;
    fvec series = ((r * (1.0f / 720) + 1.0f / 120) * r + 1.0f / 24) * r + 1.0f / 6;
    series = ((series * r + 0.5f) * r + 1.0f) * r + 1.0f;
    return (fvec)((uvec)series + ((uvec)rounded << 23));
}

/* Computes log(x / 2^scale) for positive normal x, by the method of vec_log_positive. */
INLINE fvec fvec_log_unscaled(fvec x, int scale)
{
    const uint32_t one = 0x3f800000u, root_half = 0x3f3504f3u;
    uvec exponent = ((uvec)x + (one - root_half)) >> 23;
    fvec m = (fvec)((uvec)x + one - (exponent << 23)), s = (m - 1.0f) / (m + 1.0f), z = s * s;
    fvec k = __builtin_convertvector((ivec)exponent - (127 + scale), fvec);
    return k * 0.693147181f + s * (((z * 0.2987173f + 0.3997754f) * z + 0.6666678f) * z + 2.0f);
}

INLINE fvec fvec_sigmoid(fvec x)
{
    fvec small = fvec_exp_minus_abs(x);
    return fvec_where(x < 0.0f, small, fvec_all(1)) / (1.0f + small);
}

/* Computes 1 / sqrt(x) to 0.2%, which is plenty for a step size. It halves the exponent, and then
 * takes one Newton step. */
INLINE fvec fvec_rough_rsqrt(fvec x)
{
    fvec guess = (fvec)(0x5f375a86u - ((uvec)x >> 1));
    return guess * (1.5f - 0.5f * x * guess * guess);
}

/* Returns a uniform number in (0, 1) for each counter. It is a keyed hash of the counter, so the
 * lanes need no state. */
INLINE fvec fvec_uniform(uint64_t key, ivec counters)
{
    uvec bits = (uvec)counters * 0x9e3779b9u + (uint32_t)key;
    bits = ((bits ^ bits >> 16) * 0x7feb352du) ^ (uint32_t)(key >> 32);
    bits = (bits ^ bits >> 15) * 0x846ca68bu;
    bits = (bits ^ bits >> 16) * 0x7feb352du;
    return __builtin_convertvector((ivec)(bits >> 8 | 1), fvec) * 0x1p-24f;
}

/* Writes the chosen lanes side by side and counts them. `to` has room for a whole vector. */
INLINE int keep_lanes(int32_t *to, ivec values, ivec chosen)
{
#if FLANES == 16
    __mmask16 mask = _mm512_movepi32_mask((__m512i)chosen);
    _mm512_storeu_si512(to, _mm512_maskz_compress_epi32(mask, (__m512i)values));
    return __builtin_popcount(mask);
#else
    int count = 0;
    for (int lane = 0; lane < FLANES; lane++) {
        to[count] = values[lane];
        count -= chosen[lane];
    }
    return count;
#endif
}

/* Transposes a square of FLANES rows in place. */
INLINE void fvec_transpose(fvec *rows)
{
#if FLANES == 8 /* AVX2 is slow to cross between a register's halves, so it does that once */
    fvec pairs[8], quads[8];
    for (int i = 0; i < 8; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    for (int i = 0; i < 4; i++) {
        fvec a = pairs[i / 2 * 4 + i % 2], b = pairs[i / 2 * 4 + i % 2 + 2];
        quads[2 * i] = _mm256_shuffle_ps(a, b, 0x44);
        quads[2 * i + 1] = _mm256_shuffle_ps(a, b, 0xee);
    }
    for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
#else
#pragma GCC unroll 4
    for (int width = FLANES; width > 1; width /= 2) {
        fvec dealt[FLANES];
#pragma GCC unroll 8
        for (int i = 0; i < FLANES / 2; i++) {
            dealt[i] = FSHUFFLE(rows[2 * i], rows[2 * i + 1], EVEN_FLANES);
            dealt[i + FLANES / 2] = FSHUFFLE(rows[2 * i], rows[2 * i + 1], ODD_FLANES);
        }
#pragma GCC unroll 16
        for (int i = 0; i < FLANES; i++)
            rows[i] = dealt[i];
    }
#endif
}

#endif
