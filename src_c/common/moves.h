/* Carries the probabilities of a Markov chain's states one step on, with the states in the lanes. A
 * table of moves is a transition matrix. Its row i is the `n_slices` vecs from moves[i * n_slices]
 * on, and its spare lanes hold zeros. */
#ifndef PYLOD_MOVES_H
#define PYLOD_MOVES_H

#include <float.h>

#include "common/slices.h"

/* A move that is allowed keeps at least this log-probability, so it never underflows to zero. */
#define LOWEST_LOGIT -700.0

/* Sets to[j] = sum_i from[i] moves[i][j]. */
INLINE void move_masses(int64_t n_states, int64_t n_slices, const vec *moves, const vec *from,
                        vec *restrict to)
{
    const double *masses = (const double *)from;
    for (int64_t s = 0; s < n_slices; s++) {
        vec even = {0}, odd = {0};
        int64_t i = 0;
        for (; i + 1 < n_states; i += 2) {
            even += masses[i] * moves[i * n_slices + s];
            odd += masses[i + 1] * moves[(i + 1) * n_slices + s];
        }
        to[s] = i < n_states ? even + odd + masses[i] * moves[i * n_slices + s] : even + odd;
    }
}

/* Returns log sum_i exp(from[i]) moves[i][j], which is accurate however small its terms are. */
static inline double log_of_arrivals(int64_t n_states, int64_t n_slices, const vec *moves,
                                     const vec *from, int64_t j)
{
    const double *logs = (const double *)from, *column = (const double *)moves + j;
    double peak = -INFINITY, total = 0;
    for (int64_t i = 0; i < n_states; i++, column += n_slices * LANES) {
        double term = *column > 0 ? logs[i] + log(*column) : -INFINITY;
        if (term > peak)
            total = total * exp(peak - term) + 1, peak = term;
        else if (term > -INFINITY)
            total += exp(term - peak);
    }
    return peak + log(total);
}

/* Sums below this may have lost terms that underflowed. */
#define LEAST_SAFE_ARRIVAL 0x1p-900

/* Does what `move_masses` does, but takes and gives logs. The largest in `from` must be near zero,
 * and spare lanes hold -inf. */
INLINE void move_logs(int64_t n_states, int64_t n_slices, const vec *moves, const vec *from,
                      vec *restrict scratch, vec *restrict to)
{
    for (int64_t s = 0; s < n_slices; s++)
        scratch[s] = vec_exp(from[s]);
    move_masses(n_states, n_slices, moves, scratch, to);
    for (int64_t s = 0; s < n_slices; s++) {
        vec masses = to[s], logs = vec_log(masses);
        for (int64_t j = s * LANES; j < smaller(n_states, (s + 1) * LANES); j++)
            if (masses[j % LANES] < LEAST_SAFE_ARRIVAL)
                logs[j % LANES] = log_of_arrivals(n_states, n_slices, moves, from, j);
        to[s] = logs;
    }
}

/* Subtracts the largest entry from all, unless every one is -inf, and returns it. */
INLINE double take_out_peak(int64_t n_slices, vec *logs)
{
    double peak = largest_of(logs, n_slices, 1);
    for (int64_t s = 0; peak > -INFINITY && s < n_slices; s++)
        logs[s] -= peak;
    return peak;
}

#endif
