/* Continuous items: normal given the class. The values come standardised.
 *
 * An item's parameters are its mean and variance; its statistics are the sums of 1, x and x^2. */
#include "terms/term.h"

enum { MEAN, VARIANCE, N_ROWS };
enum { COUNT, SUM, SQUARES, N_STATISTICS };
enum { SLOPE, OFFSET, LOG_HEIGHT }; /* prepared: log density = LOG_HEIGHT - (SLOPE x - OFFSET)^2 */
enum { LEAST_VARIANCE, IS_SHARED, N_SETTINGS };

/* A spread about the mean cannot be told from rounding if it is less than this part of the sum of
 * squares. */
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
    for (int64_t i = 0; i < self->n_reals; i++, parameters += N_ROWS, prepared += N_STATISTICS) {
        vec variance = vec_max(parameters[VARIANCE], vec_all(self->settings[LEAST_VARIANCE]));
        for (int lane = 0; lane < LANES; lane++)
            prepared[SLOPE][lane] = sqrt(0.5 / variance[lane]);
        prepared[OFFSET] = prepared[SLOPE] * parameters[MEAN];
        prepared[LOG_HEIGHT] = -0.5 * (LOG_TWO_PI + vec_log_positive(variance));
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

/* The rest is the rough form. Its sums are taken about each state's own mean, so a narrow state
 * keeps its digits. Without gaps, the log heights go into the constants, and row 0 has the
 * counts. */

INLINE double log_height(double variance) { return -0.5 * (LOG_TWO_PI + log(variance)); }

static bool prepare_floats(const model_term *self, const rough_start *start)
{
    for (int64_t y = 0; y < start->shape->n_states; y++) {
        const double *item = rough_parameters(self, start, y);
        float *own = start->prepared + rough_statistics(self, start, y);
        for (int64_t i = 0; i < self->n_reals; i++, item += N_ROWS, own += N_STATISTICS) {
            if (!is_wide_enough(item[MEAN], item[VARIANCE]) ||
                item[VARIANCE] < self->settings[LEAST_VARIANCE])
                return false;
            own[SLOPE] = (float)sqrt(0.5 / item[VARIANCE]);
            own[OFFSET] = (float)(own[SLOPE] * item[MEAN]);
            if (start->has_gaps)
                own[LOG_HEIGHT] = (float)log_height(item[VARIANCE]);
            else
                start->constants[y] += log_height(item[VARIANCE]);
        }
    }
    return true;
}

INLINE void add_state(const model_term *self, const strip *part, int64_t y, bool has_gaps)
{
    const float *item = part->start->prepared + rough_statistics(self, part->start, y);
    const fvec *x = part->reals + self->first_real * STRIP;
    fvec sum[STRIP];
    for (int v = 0; v < STRIP; v++)
        sum[v] = part->logs[y * STRIP + v];
    for (int64_t i = 0; i < self->n_reals; i++, item += N_STATISTICS, x += STRIP)
        for (int v = 0; v < STRIP; v++) {
            fvec d = item[SLOPE] * x[v] - item[OFFSET];
            if (has_gaps)
                sum[v] += where_answered(d, item[LOG_HEIGHT] - d * d);
            else
                sum[v] -= d * d;
        }
    for (int v = 0; v < STRIP; v++)
        part->logs[y * STRIP + v] = sum[v];
}

static void add_floats(const model_term *self, const strip *part)
{
    for (int64_t y = 0; y < part->start->shape->n_states; y++)
        if (part->start->has_gaps)
            add_state(self, part, y, true);
        else
            add_state(self, part, y, false);
}

INLINE void tally_state(const model_term *self, const strip *part, int64_t y, bool has_gaps)
{
    const double *item = rough_parameters(self, part->start, y);
    const fvec *x = part->reals + self->first_real * STRIP;
    fvec *sums = part->sums + rough_statistics(self, part->start, y), posterior[STRIP];
    for (int v = 0; v < STRIP; v++)
        posterior[v] = part->posterior[y * STRIP + v];
    for (int64_t i = self->n_reals; i > 0; i--, item += N_ROWS, x += STRIP, sums += N_STATISTICS) {
        fvec count[2], sum[2], squares[2]; /* two of each, so that no addition waits for the last */
        for (int v = 0; v < STRIP; v++) {
            fvec d = (float)item[MEAN] - x[v], answered = where_answered(d, posterior[v]);
            d = has_gaps ? where_answered(d, d) : d;
            fvec weighted = posterior[v] * d;
            count[v % 2] = v < 2 ? answered : count[v % 2] + answered;
            sum[v % 2] = v < 2 ? weighted : sum[v % 2] + weighted;
            squares[v % 2] = v < 2 ? weighted * d : squares[v % 2] + weighted * d;
        }
        sums[SUM] -= sum[0] + sum[1], sums[SQUARES] += squares[0] + squares[1];
        if (has_gaps)
            sums[COUNT] += count[0] + count[1];
    }
}

static void tally_floats(const model_term *self, const strip *part)
{
    for (int64_t y = 0; y < part->start->shape->n_states; y++)
        if (part->start->has_gaps)
            tally_state(self, part, y, true);
        else
            tally_state(self, part, y, false);
}

/* Computes the weighted sum of (slope (x - centre) + shift)^2 from sums about the centre. */
INLINE double sum_of_squares(const double *sums, double slope, double shift)
{
    return slope * (slope * sums[SQUARES] + 2 * shift * sums[SUM]) + shift * shift * sums[COUNT];
}

static double lost_by_rounding(const double *item, const float *own, const double *sums,
                               bool has_gaps)
{
    double centre = (float)item[MEAN], slope = sqrt(0.5 / item[VARIANCE]);
    double height = has_gaps ? log_height(item[VARIANCE]) - own[LOG_HEIGHT] : 0;
    return height * sums[COUNT] - sum_of_squares(sums, slope, slope * (centre - item[MEAN])) +
           sum_of_squares(sums, own[SLOPE], own[SLOPE] * centre - own[OFFSET]);
}

/* Tells whether the next variance, spread / count, stands clear of the rounding in its sums. */
INLINE bool is_resolved(double mean, double count, double spread, double squares)
{
    return spread >= 0x1p-12 * squares && is_wide_enough(mean, spread / count);
}

static double finish_item(const model_term *self, const rough_start *start, int64_t i)
{
    const bool has_gaps = start->has_gaps;
    double lost = 0, all_counts = 0, all_spreads = 0, all_squares = 0;
    for (int64_t y = 0; y < start->shape->n_states; y++) {
        const double *item = rough_parameters(self, start, y) + i * N_ROWS;
        int64_t at = rough_statistics(self, start, y) + i * N_STATISTICS;
        double *sums = start->statistics + at, centre = (float)item[MEAN];
        double count = sums[COUNT] = has_gaps ? sums[COUNT] : weight_of_state(start, y);
        if (!(count >= LEAST_SOUND_COUNT))
            return NAN;
        double move = sums[SUM] / count, spread = sums[SQUARES] - move * sums[SUM];
        if (!self->settings[IS_SHARED] && !is_resolved(centre + move, count, spread, sums[SQUARES]))
            return NAN;
        all_counts += count, all_spreads += spread, all_squares += sums[SQUARES];
        lost += lost_by_rounding(item, start->prepared + at, sums, has_gaps);
        sums[SQUARES] = sum_of_squares(sums, 1, centre);
        sums[SUM] += centre * count;
    }
    return is_resolved(0, all_counts, all_spreads, all_squares) ? lost : NAN;
}

static double finish_floats(const model_term *self, const rough_start *start)
{
    double lost = 0;
    for (int64_t i = 0; i < self->n_reals; i++)
        lost += finish_item(self, start, i);
    return lost;
}

static const rough_form rough = {prepare_floats, add_floats, tally_floats, finish_floats};

const term_kind PER_ISA(normal_term) = {
    "normal", measure, maximise, prepare, add_log_density, tally, confine, &rough,
};
