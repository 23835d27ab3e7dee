/* Symmetric and triangular matrices, one in each lane. Only the lower triangle is stored, row
 * after row. */
#ifndef PYLOD_TRIANGLES_H
#define PYLOD_TRIANGLES_H

#include "common/simd_math.h"

/* This is the largest side for which a triangle still fits a thread's stack. */
enum { MOST_SIDE = 100, MOST_CELLS = MOST_SIDE * (MOST_SIDE + 1) / 2 };

/* Counts the cells in a triangle with this side, which is also where row `side` begins. */
INLINE int64_t triangle(int64_t side) { return side * (side + 1) / 2; }

/* Returns the index of cell (i, j) of a symmetric matrix, whichever of i and j is the larger. */
INLINE int64_t cell_at(int64_t i, int64_t j) { return triangle(larger(i, j)) + smaller(i, j); }

/* Factors a symmetric matrix in place as L D L', where L has ones on its diagonal. The diagonal
 * receives 1 / D. A pivot below its entry of `floors` is raised to that, and the rest of its
 * column, which is then only rounding, is dropped. Returns the lanes in which that happened. */
INLINE vec_mask factor_triangle(vec *matrix, int64_t side, const vec *floors)
{
    vec_mask is_singular = {0}, is_raised[MOST_SIDE];
    for (int64_t i = 0; i < side; i++) {
        vec *row = matrix + triangle(i), pivot = row[i];
        for (int64_t j = 0; j < i; j++) {
            vec scaled = row[j];
            for (int64_t k = 0; k < j; k++)
                scaled -= row[k] * matrix[triangle(j) + k];
            row[j] = vec_where(is_raised[j], vec_all(0), scaled);
        }
        for (int64_t j = 0; j < i; j++) {
            vec multiplier = row[j] * matrix[triangle(j) + j];
            pivot -= multiplier * row[j], row[j] = multiplier;
        }
        is_singular |= is_raised[i] = ~(pivot > floors[i]);
        row[i] = 1 / vec_max(pivot, floors[i]);
    }
    return is_singular;
}

/* Returns minus the log of the determinant of a matrix that has been factored. */
INLINE vec log_inverse_determinant(const vec *factored, int64_t side)
{
    vec sum = {0};
    for (int64_t i = 0; i < side; i += 2) { /* The product of two pivots is always in range. */
        vec next = i + 1 < side ? factored[cell_at(i + 1, i + 1)] : vec_all(1);
        sum += vec_log_positive(factored[cell_at(i, i)] * next);
    }
    return sum;
}

/* Turns `values` from b into the x that solves A x = b, where A has been factored. */
INLINE void solve_factored(const vec *factored, int64_t side, vec *values)
{
    for (int64_t i = 0; i < side; i++)
        for (int64_t j = 0; j < i; j++)
            values[i] -= factored[triangle(i) + j] * values[j];
    for (int64_t i = side - 1; i >= 0; i--) {
        values[i] *= factored[cell_at(i, i)];
        for (int64_t j = i + 1; j < side; j++)
            values[i] -= factored[triangle(j) + i] * values[j];
    }
}

/* Puts the inverse of L in place of L, and leaves the diagonal as it is. */
INLINE void invert_factor(vec *factored, int64_t side)
{
    for (int64_t i = 1; i < side; i++) {
        vec *row = factored + triangle(i);
        for (int64_t j = 0; j < i; j++) {
            vec sum = row[j];
            for (int64_t k = j + 1; k < i; k++)
                sum += row[k] * factored[triangle(k) + j];
            row[j] = -sum;
        }
    }
}

/* Turns what `invert_factor` left into the inverse of the whole matrix, in place. */
INLINE void multiply_inverse_factors(vec *matrix, int64_t side)
{
    for (int64_t i = 0; i < side; i++)
        for (int64_t j = 0; j <= i; j++) {
            vec sum = matrix[cell_at(i, i)] * (j < i ? matrix[triangle(i) + j] : vec_all(1));
            for (int64_t k = i + 1; k < side; k++) {
                const vec *row = matrix + triangle(k);
                sum += row[i] * row[k] * row[j];
            }
            matrix[triangle(i) + j] = sum;
        }
}

#endif
