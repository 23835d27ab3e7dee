/* A prior with covariates: p(y | z) is the softmax over y of sum_j beta_jy z_j, with z_0 = 1.
 *
 * The row of the prior holds ones, and this term adds log p(y | z). Its statistics are the gradient
 * sum w (p(y | x, z) - p(y | z)) z, and then the lower triangle of sum w p(y | z) z z'. That matrix
 * bounds the curvature and, unlike it, keeps the classes apart, so each lane solves its own system.
 * Setting j is the largest |z_j|. */
#include "terms/term.h"

INLINE int64_t triangle(int64_t row) { return row * (row + 1) / 2; }

static bool measure(const mixture_shape *shape, model_term *self)
{
    (void)shape;
    self->n_rows = self->n_reals, self->n_statistics = self->n_reals + triangle(self->n_reals);
    return !self->n_variables && self->n_settings == self->n_reals;
}

/* Solves (L D L') x = gradient. A pivot that rounding has eaten is raised, which shortens x. */
static void solve(int64_t n, const vec *gradient, const vec *matrix, vec *factor, vec *x)
{
    for (int64_t j = 0; j < n; j++) {
        vec *row = factor + triangle(j), diagonal = matrix[triangle(j) + j];
        x[j] = gradient[j];
        for (int64_t k = 0; k <= j; k++) {
            vec rest = matrix[triangle(j) + k];
            for (int64_t i = 0; i < k; i++)
                rest -= row[i] * factor[triangle(k) + i] * factor[triangle(i) + i];
            row[k] = k < j ? rest / factor[triangle(k) + k] : vec_max(rest, 1e-12 * diagonal + 1e-60);
        }
        for (int64_t k = 0; k < j; k++)
            x[j] -= row[k] * x[k];
    }
    for (int64_t j = n - 1; j >= 0; j--) {
        x[j] /= factor[triangle(j) + j];
        for (int64_t k = j + 1; k < n; k++)
            x[j] -= factor[triangle(k) + j] * x[k];
    }
}

static void maximise(const mixture_shape *shape, const model_term *self, const m_step *step)
{
    const int64_t n = self->n_reals, n_slices = count_slices(shape);
    vec *moves = step->next + self->first_row;
    for (int64_t s = 0; s < n_slices; s++) {
        const vec *gradient = step->statistics + own_statistics(shape, self, s);
        solve(n, gradient, gradient + n, step->scratch, moves + s * shape->n_rows);
        step->next[s * shape->n_rows] = in_real_lanes(shape, s, vec_all(1), 0);
    }
    double reach = 0;
    for (int64_t j = 0; j < n; j++) {
        vec up = vec_all(-INFINITY), down = up;
        for (int64_t s = 0; s < n_slices; s++) {
            up = vec_max(up, in_real_lanes(shape, s, moves[s * shape->n_rows + j], -INFINITY));
            down = vec_max(down, in_real_lanes(shape, s, -moves[s * shape->n_rows + j], -INFINITY));
        }
        reach += self->settings[j] * (vec_largest(up) + vec_largest(down));
    }
    double fraction = safe_fraction(reach);
    for (int64_t s = 0; s < n_slices; s++)
        for (int64_t row = s * shape->n_rows + self->first_row, end = row + n; row < end; row++)
            step->next[row] = step->previous[row] + fraction * step->next[row];
}

static void prepare(const mixture_shape *shape, const model_term *self, const vec *parameters,
                    vec *own)
{
    (void)shape;
    memcpy(own, parameters + self->first_row, (size_t)self->n_rows * sizeof(vec));
}

/* Class y's logit, where the lanes are neighbouring patterns. */
INLINE vec logit_of(const model_term *self, const e_step *step, const double *z, int64_t y)
{
    const vec *beta = step->prepared + own_statistics(step->shape, self, y / LANES);
    vec logit = vec_all(beta[0][y % LANES]);
    for (int64_t j = 1; j < self->n_reals; j++)
        logit += beta[j][y % LANES] * vec_load(z + j * TILE);
    return logit;
}

/* With patterns in the lanes, the softmax needs no sum across a vector. Keeps p(y | z). */
static void add_log_density(const model_term *self, const e_step *step)
{
    const int64_t n_states = step->shape->n_states;
    for (int64_t first = 0; first < step->part.size; first += LANES) {
        const double *z = own_reals(self, step, first) + first % TILE;
        vec peak = vec_all(-INFINITY), total = {0}, *kept = step->kept + first;
        for (int64_t y = 0; y < n_states; y++)
            peak = vec_max(peak, logit_of(self, step, z, y));
        for (int64_t y = 0; y < n_states; y++)
            total += kept[y / LANES * step->stride + y % LANES] =
                vec_exp(logit_of(self, step, z, y) - peak);
        vec log_total = vec_log_positive(total), inverse = 1.0 / total;
        for (int64_t s = 0; s * LANES < n_states; s++, kept += step->stride) {
            vec logs[LANES];
            for (int lane = 0; lane < LANES; lane++) {
                int64_t y = s * LANES + lane;
                logs[lane] = y < n_states ? logit_of(self, step, z, y) - peak - log_total : vec_all(0);
                kept[lane] = y < n_states ? kept[lane] * inverse : vec_all(0);
            }
            vec_transpose(kept, kept);
            vec_transpose(logs, logs);
            for (int p = 0; p < LANES; p++)
                step->logs[s * step->stride + first + p] += logs[p];
        }
    }
}

static void tally(const model_term *self, const e_step *step)
{
    const int64_t n = self->n_reals;
    for (int64_t s = 0; s < count_slices(step->shape); s++)
        for (int64_t tile = 0; tile < step->part.size; tile += TILE) {
            vec *gradient = step->statistics + own_statistics(step->shape, self, s);
            vec *matrix = gradient + n, expected[TILE], surplus[TILE];
            const double *z = own_reals(self, step, tile);
            for (int p = 0; p < TILE; p++) {
                int64_t at = s * step->stride + tile + p;
                expected[p] = step->kept[at] * step->shares[tile + p];
                surplus[p] = step->joint[at] * step->weight[tile + p] - expected[p];
            }
            for (int64_t j = 0; j < n; j++) {
                vec slope = {0}, weighted[TILE];
                for (int p = 0; p < TILE; p++) {
                    slope += surplus[p] * z[j * TILE + p];
                    weighted[p] = expected[p] * z[j * TILE + p];
                }
                gradient[j] += slope;
                for (int64_t k = 0; k <= j; k++) {
                    vec sum = {0};
                    for (int p = 0; p < TILE; p++)
                        sum += weighted[p] * z[k * TILE + p];
                    *matrix++ += sum;
                }
            }
        }
}

const term_kind PER_ISA(logit_prior_term) = {
    "logit_prior", measure, maximise, prepare, add_log_density, tally, NULL,
};
