/* Continuous items: normal given the class. The values come standardised.
 *
 * An item's parameters are its mean and variance; its statistics are the sums of 1, x and x^2. */
#include "terms/term.h"

enum { MEAN, VARIANCE, N_ROWS };
enum { COUNT, SUM, SQUARES, N_STATISTICS };
enum { SLOPE, OFFSET, LOG_HEIGHT }; /* prepared: log density = LOG_HEIGHT - (SLOPE x - OFFSET)^2 */
enum { LEAST_VARIANCE, IS_SHARED, N_SETTINGS };

/* Of the sum of squares: a smaller spread about the mean cannot be told from rounding. */
#define ROUNDING 1e-13

static bool measure(const mixture_shape *shape, model_term *self)
{
    (void)shape;
    self->n_rows = self->n_reals * N_ROWS, self->n_statistics = self->n_reals * N_STATISTICS;
    return !self->n_variables && self->n_settings == N_SETTINGS;
}

static void share_variance(const mixture_shape *shape, vec variance, vec *item)
{
    for (int64_t s = 0; s < count_slices(shape); s++)
        item[s * shape->n_rows + VARIANCE] = in_real_lanes(shape, s, variance, 0);
}

static void maximise(const mixture_shape *shape, const model_term *self, const m_step *step)
{
    const vec least = vec_all(self->settings[LEAST_VARIANCE]);
    for (int64_t i = 0; i < self->n_reals; i++) {
        int64_t row = self->first_row + i * N_ROWS, at = self->first_statistic + i * N_STATISTICS;
        vec all_counts = {0}, all_spreads = {0};
        for (int64_t s = 0; s < count_slices(shape); s++) {
            const vec *sums = step->statistics + s * shape->n_statistics + at;
            const vec *previous = step->previous + s * shape->n_rows + row;
            vec *next = step->next + s * shape->n_rows + row;
            vec_mask is_empty = sums[COUNT] < LEAST_COUNT;
            vec count = vec_where(is_empty, vec_all(1), sums[COUNT]), mean = sums[SUM] / count;
            vec spread = sums[SQUARES] - mean * sums[SUM];
            spread = vec_where(is_empty | (spread < ROUNDING * sums[SQUARES]), vec_all(0), spread);
            next[MEAN] = vec_where(is_empty, previous[MEAN], mean);
            vec variance = vec_max(spread / count, least);
            next[VARIANCE] = vec_where(is_empty, previous[VARIANCE], variance);
            all_counts += sums[COUNT], all_spreads += spread;
        }
        double total = vec_sum(all_counts);
        if (self->settings[IS_SHARED] && total >= LEAST_COUNT)
            share_variance(shape, vec_max(vec_all(vec_sum(all_spreads) / total), least),
                           step->next + row);
    }
}

static void prepare(const mixture_shape *shape, const model_term *self, const vec *parameters,
                    vec *prepared)
{
    (void)shape;
    parameters += self->first_row;
    const double log_two_pi = 1.8378770664093454836;
    for (int64_t i = 0; i < self->n_reals; i++, parameters += N_ROWS, prepared += N_STATISTICS) {
        vec variance = vec_max(parameters[VARIANCE], vec_all(self->settings[LEAST_VARIANCE]));
        for (int lane = 0; lane < LANES; lane++)
            prepared[SLOPE][lane] = sqrt(0.5 / variance[lane]);
        prepared[OFFSET] = prepared[SLOPE] * parameters[MEAN];
        prepared[LOG_HEIGHT] = -0.5 * (log_two_pi + vec_log_positive(variance));
    }
}

INLINE void add_slice(const model_term *self, const e_step *step, int64_t s, bool has_gaps)
{
    const vec *prepared = step->prepared + own_statistics(step->shape, self, s);
    vec *logs = step->logs + s * step->stride;
    vec heights = {0};
    for (int64_t i = 0; !has_gaps && i < self->n_reals; i++)
        heights += prepared[i * N_STATISTICS + LOG_HEIGHT];
    for (int64_t tile = 0; tile < step->part.size; tile += TILE) {
        const double *reals = own_reals(self, step, tile);
        vec sum[TILE];
        for (int p = 0; p < TILE; p++)
            sum[p] = logs[tile + p] + heights;
        for (int64_t i = 0; i < self->n_reals; i++) {
            const vec *item = prepared + i * N_STATISTICS;
            prefetch_reals(reals + i * TILE);
            for (int p = 0; p < TILE; p++) {
                vec x = vec_all(reals[i * TILE + p]), d = item[SLOPE] * x - item[OFFSET];
                if (has_gaps)
                    sum[p] += unless_gap(x, item[LOG_HEIGHT] - d * d);
                else
                    sum[p] -= d * d;
            }
        }
        for (int p = 0; p < TILE; p++)
            logs[tile + p] = sum[p];
    }
}

static void add_log_density(const model_term *self, const e_step *step)
{
    for (int64_t s = 0; s < count_slices(step->shape); s++)
        if (step->part.has_gaps)
            add_slice(self, step, s, true);
        else
            add_slice(self, step, s, false);
}

INLINE void tally_slice(const model_term *self, const e_step *step, int64_t s, bool has_gaps)
{
    const vec *joint = step->joint + s * step->stride;
    vec *statistics = step->statistics + own_statistics(step->shape, self, s);
    vec total = {0};
    for (int64_t tile = 0; tile < step->part.size; tile += TILE) {
        const double *reals = own_reals(self, step, tile);
        vec posterior[TILE];
        for (int p = 0; p < TILE; p++)
            total += posterior[p] = joint[tile + p] * step->weight[tile + p];
        for (int64_t i = 0; i < self->n_reals; i++) {
            vec *sums = statistics + i * N_STATISTICS, count = {0}, sum = {0}, squares = {0};
            for (int p = 0; p < TILE; p++) {
                vec x = vec_all(reals[i * TILE + p]);
                if (has_gaps)
                    count += unless_gap(x, posterior[p]), x = unless_gap(x, x);
                vec weighted = posterior[p] * x;
                sum += weighted, squares += weighted * x;
            }
            sums[SUM] += sum, sums[SQUARES] += squares;
            if (has_gaps)
                sums[COUNT] += count;
        }
    }
    for (int64_t i = 0; !has_gaps && i < self->n_reals; i++)
        statistics[i * N_STATISTICS + COUNT] += total;
}

static void tally(const model_term *self, const e_step *step)
{
    for (int64_t s = 0; s < count_slices(step->shape); s++)
        if (step->part.has_gaps)
            tally_slice(self, step, s, true);
        else
            tally_slice(self, step, s, false);
}

static void confine(const model_term *self, const vec *latest, vec *leap)
{
    for (int64_t row = VARIANCE; row < self->n_reals * N_ROWS; row += N_ROWS) {
        vec lowest = vec_max(LEAP_FLOOR * latest[row], vec_all(self->settings[LEAST_VARIANCE]));
        leap[row] = vec_max(leap[row], vec_min(lowest, latest[row])); /* spare lanes stay zero */
    }
}

const term_kind PER_ISA(normal_term) = {
    "normal", measure, maximise, prepare, add_log_density, tally, confine,
};
