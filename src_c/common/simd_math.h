/* Computes exp and log of a `vec`, to within a few units in the last place. */
#ifndef PYLOD_SIMD_MATH_H
#define PYLOD_SIMD_MATH_H

#include "common/simd.h"

/* These add up to log 2. The first is so short that its product with an exponent is exact. */
#define LOG_2_HIGH 0x1.62e42feep-1
#define LOG_2_LOW 0x1.a39ef35793c76p-33

/* Adding this rounds a double to a whole number and leaves that number in the low bits. */
#define ROUNDER 0x1.8p52

/* Evaluates a polynomial by Horner's rule. The highest power's coefficient comes first. */
INLINE vec vec_polynomial(vec x, const double *coefficients, int count)
{
    vec value = vec_all(coefficients[0]);
#pragma GCC unroll 16
    for (int i = 1; i < count; i++)
        value = value * x + coefficients[i];
    return value;
}

/* Computes exp(x) for |x| <= 708, as 2^k exp(r) with |r| <= log(2) / 2. */
INLINE vec vec_exp_in_range(vec x)
{
    /* A Chebyshev fit of (exp(r) - 1 - r) / r^2, followed by the two terms taken out. */
    static const double series[] = {
        2.5100375832561234e-08, 2.7620075879983367e-07, 2.7557268480310024e-06,
        2.4801521322368692e-05, 0.00019841269863040545, 0.0013888888917196719,
        0.008333333333330065, 0.041666666666624164, 0.16666666666666669,
        0.5000000000000001, 1.0, 1.0,
    };
    vec rounded = x * 0x1.71547652b82fep0 + ROUNDER, k = rounded - ROUNDER;
    vec r = x - k * LOG_2_HIGH - k * LOG_2_LOW;
    return (vec)((vec_bits)vec_polynomial(r, series, 12) + ((vec_bits)rounded << 52));
}

/* Computes exp(x) for x <= 708. Below -708 it gives zero, since the result would soon be
 * denormal. */
INLINE vec vec_exp(vec x) { return vec_where(x < -708.0, vec_all(0), vec_exp_in_range(x)); }

/* Computes log(x) for positive normal x = 2^k m, as k log 2 + 2 atanh(s) with
 * s = (m - 1) / (m + 1). */
INLINE vec vec_log_positive(vec x)
{
    /* A Chebyshev fit of (2 atanh(s) / s - 2) / s^2 in s^2, followed by the term taken out. */
    static const double series[] = {
        0.14616449685043406, 0.15331721600556042, 0.18182889125261723,
        0.2222221113479508, 0.28571428625975487, 0.39999999999899505,
        0.666666666666667, 2.0,
    };
    const uint64_t one = 0x3ff0000000000000u, root_half = 0x3fe6a09e667f3bcdu;
    vec_bits exponent = ((vec_bits)x + (one - root_half)) >> 52; /* puts m within sqrt 2 of 1 */
    vec m = (vec)((vec_bits)x + one - (exponent << 52));
    vec k = (vec)(exponent | (vec_bits)vec_all(ROUNDER)) - (ROUNDER + 1023);
    vec s = (m - 1.0) / (m + 1.0);
    return k * LOG_2_HIGH + (s * vec_polynomial(s * s, series, 8) + k * LOG_2_LOW);
}

/* Computes log(x) for x >= 0. A denormal number counts as zero. */
INLINE vec vec_log(vec x)
{
    return vec_where(x < 0x1p-1022, vec_all(-INFINITY), vec_log_positive(x));
}

#endif
