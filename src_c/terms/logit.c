/* A prior with covariates: p(y | z) is the softmax over y of sum_j beta_jy z_j, with z_0 = 1.
 *
 * The row of the prior holds ones, and this term adds log p(y | z). Its statistics are described in
 * logit.h. Setting j is the largest |z_j|. */
#include "terms/logit.h"

static bool measure(const mixture_shape *shape, model_term *self)
{
    (void)shape;
    self->n_rows = self->n_reals, self->n_statistics = self->n_reals + triangle(self->n_reals);
    return !self->n_variables && self->n_settings == self->n_reals;
}

/* Solves matrix x = gradient by factoring the matrix as L D L'. A pivot that is lost in rounding is
 * raised, which shortens x. */
static void solve(int64_t n, const vec *gradient, const vec *matrix, vec *factor, vec *x)
{
    for (int64_t j = 0; j < n; j++) {
        vec *row = factor + triangle(j), diagonal = matrix[triangle(j) + j];
        x[j] = gradient[j];
        for (int64_t k = 0; k <= j; k++) {
            vec rest = matrix[triangle(j) + k];
            for (int64_t i = 0; i < k; i++)
                rest -= row[i] * factor[triangle(k) + i] * factor[triangle(i) + i];
            row[k] = k < j ? rest / factor[triangle(k) + k]
                           : vec_max(rest, 1e-12 * diagonal + 1e-60);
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

void improve_logit(const mixture_shape *shape, logit_rows own, const m_step *step)
{
    const int64_t n = own.n_terms, n_slices = count_slices(shape);
    vec *moves = step->next + own.first_row;
    for (int64_t s = 0; s < n_slices; s++) {
        const vec *gradient = step->statistics + s * shape->n_statistics + own.first_statistic;
        solve(n, gradient, gradient + n, step->scratch, moves + s * shape->n_rows);
    }
    double reach = 0;
    for (int64_t j = 0; j < n; j++) {
        vec up = vec_all(-INFINITY), down = up;
        for (int64_t s = 0; s < n_slices; s++) {
            up = vec_max(up, in_real_lanes(shape, s, moves[s * shape->n_rows + j], -INFINITY));
            down = vec_max(down, in_real_lanes(shape, s, -moves[s * shape->n_rows + j], -INFINITY));
        }
        reach += own.reaches[j] * (vec_largest(up) + vec_largest(down));
    }
    double fraction = safe_fraction(reach);
    for (int64_t s = 0; s < n_slices; s++)
        for (int64_t row = s * shape->n_rows + own.first_row, end = row + n; row < end; row++)
            step->next[row] = step->previous[row] + fraction * step->next[row];
}

static void maximise(const mixture_shape *shape, const model_term *self, const m_step *step)
{
    for (int64_t s = 0; s < count_slices(shape); s++)
        step->next[s * shape->n_rows] = in_real_lanes(shape, s, vec_all(1), 0);
    logit_rows own = {self->n_reals, self->first_row, self->first_statistic, self->settings};
    improve_logit(shape, own, step);
}

static void prepare(const mixture_shape *shape, const model_term *self, const vec *parameters,
                    vec *own)
{
    (void)shape;
    memcpy(own, parameters + self->first_row, (size_t)self->n_rows * sizeof(vec));
}

/* Computes class y's logit, with neighbouring patterns in the lanes. */
INLINE vec logit_of(const model_term *self, const e_step *step, const double *z, int64_t y)
{
    const vec *beta = step->prepared + own_statistics(step->shape, self, y / LANES);
    vec logit = vec_all(beta[0][y % LANES]);
    for (int64_t j = 1; j < self->n_reals; j++)
        logit += beta[j][y % LANES] * vec_load(z + j * TILE);
    return logit;
}

/* Adds log p(y | z), and keeps p(y | z) for `tally`. With patterns in the lanes, the softmax needs
 * no sum across a vector. */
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
                logs[lane] =
                    y < n_states ? logit_of(self, step, z, y) - peak - log_total : vec_all(0);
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

/* The rest is the rough form. */

/* A float would miss a larger logit by more than 1e-4. */
#define LARGEST_ROUGH_LOGIT 2048.0

/* The diagonal grows by this part, so that the matrix bounds the curvature despite its rounding. */
#define ROUGH_RIDGE 1e-6

static bool prepare_floats(const model_term *self, const rough_start *start)
{
    for (int64_t y = 0; y < start->shape->n_states; y++) {
        const double *beta = rough_parameters(self, start, y);
        float *own = start->prepared + rough_statistics(self, start, y);
        double reach = 0;
        for (int64_t j = 0; j < self->n_reals; j++)
            reach += fabs(beta[j]) * self->settings[j];
        if (!(reach <= LARGEST_ROUGH_LOGIT))
            return false;
        for (int64_t j = 0; j < self->n_reals; j++)
            own[j] = (float)beta[j];
    }
    return true;
}

/* Adds log p(y | z), and keeps share(x) p(y | z) for `tally_floats`. */
static void add_floats(const model_term *self, const strip *part)
{
    const int64_t n_states = part->start->shape->n_states, n = self->n_reals;
    const fvec *z = part->reals + self->first_real * STRIP;
    fvec *logits = part->spare, *kept = part->kept, *logs = part->logs, peak[STRIP], total[STRIP];
    for (int v = 0; v < STRIP; v++)
        peak[v] = fvec_all(-INFINITY), total[v] = fvec_all(0);
    for (int64_t y = 0; y < n_states; y++) {
        const float *beta = part->start->prepared + rough_statistics(self, part->start, y);
        fvec logit[STRIP];
        for (int v = 0; v < STRIP; v++)
            logit[v] = fvec_all(beta[0]);
        for (int64_t j = 1; j < n; j++)
            for (int v = 0; v < STRIP; v++)
                logit[v] += beta[j] * z[j * STRIP + v];
        for (int v = 0; v < STRIP; v++)
            logits[y * STRIP + v] = logit[v], peak[v] = fvec_max(peak[v], logit[v]);
    }
    for (int64_t y = 0; y < n_states; y++)
        for (int v = 0; v < STRIP; v++)
            total[v] += kept[y * STRIP + v] = fvec_exp_minus_abs(logits[y * STRIP + v] - peak[v]);
    for (int v = 0; v < STRIP; v++)
        peak[v] += fvec_log_unscaled(total[v], 0), total[v] = part->shares[v] / total[v];
    for (int64_t y = 0; y < n_states; y++)
        for (int v = 0; v < STRIP; v++) {
            logs[y * STRIP + v] += logits[y * STRIP + v] - peak[v];
            kept[y * STRIP + v] *= total[v];
        }
}

/* For each state, adds the dot product of `factor` with its `values` to its statistic of this
 * `number`. */
INLINE void add_products(const model_term *self, const strip *part, const fvec *factor,
                         const fvec *values, int64_t number)
{
    const mixture_shape *shape = part->start->shape;
    fvec *sum = part->sums + self->first_statistic + number;
    for (int64_t y = 0; y < shape->n_states; y++)
        sum[y * shape->n_statistics] += strip_dot(factor, values + y * STRIP);
}

static void tally_floats(const model_term *self, const strip *part)
{
    const int64_t n = self->n_reals;
    const fvec *z = part->reals + self->first_real * STRIP;
    fvec *surplus = part->spare, factor[STRIP];
    for (int64_t i = 0; i < part->start->shape->n_states * STRIP; i++)
        surplus[i] = part->posterior[i] - part->kept[i];
    for (int64_t j = 0; j < n; j++) {
        for (int v = 0; v < STRIP; v++)
            factor[v] = z[j * STRIP + v];
        add_products(self, part, factor, surplus, j);
        for (int64_t k = 0; k <= j; k++) {
            for (int v = 0; v < STRIP; v++)
                factor[v] = z[j * STRIP + v] * z[k * STRIP + v];
            add_products(self, part, factor, part->kept, n + triangle(j) + k);
        }
    }
}

static double finish_floats(const model_term *self, const rough_start *start)
{
    double lost = 0;
    for (int64_t y = 0; y < start->shape->n_states; y++) {
        const double *beta = rough_parameters(self, start, y);
        double *gradient = start->statistics + rough_statistics(self, start, y);
        double *matrix = gradient + self->n_reals;
        if (!(matrix[0] >= LEAST_SOUND_COUNT))
            return NAN;
        for (int64_t j = 0; j < self->n_reals; j++) {
            lost += gradient[j] * (beta[j] - (float)beta[j]);
            matrix[triangle(j) + j] *= 1 + ROUGH_RIDGE;
        }
    }
    return lost;
}

static const rough_form rough = {prepare_floats, add_floats, tally_floats, finish_floats};

const term_kind PER_ISA(logit_prior_term) = {
    "logit_prior", measure, maximise, prepare, add_log_density, tally, NULL, &rough,
};
