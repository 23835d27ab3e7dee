/* Correlated continuous items: jointly normal given the class. The values come standardised.
 *
 * The parameters are each item's mean and variance in turn, and then the covariances of the items
 * (1, 0), (2, 0), (2, 1) and so on. The statistics are the sums of 1, x and the triangle of x x'
 * over the rows that have any answer, and then the weight of the rows that lack each pair of items.
 *
 * A row's gaps are filled, for each class, with their means given its answers. With P the inverse
 * of the covariance matrix, the gaps then have the covariance inverse(P[gaps, gaps]), and the
 * density of the answers is that of the filled row over the peak of the gaps' own density. */
#include "terms/term.h"
#include "terms/triangles.h"

enum { LEAST_VARIANCE, IS_SHARED, N_SETTINGS };

/* An item's variance given the earlier items cannot be told from rounding if it is less than this
 * part of its mean square. */
#define ROUNDING 1e-13

INLINE int64_t mean_row(int64_t i) { return 2 * i; }

/* Returns the row of the parameters that holds the covariance of items i and j, where j <= i. */
INLINE int64_t covariance_row(int64_t n, int64_t i, int64_t j)
{
    return i == j ? 2 * i + 1 : 2 * n + triangle(i - 1) + j;
}

/* The statistics, and what is prepared, are one number, a vector and two triangles. */
enum { COUNT, SUMS };
INLINE int64_t products_at(int64_t n) { return SUMS + n; }
INLINE int64_t lacking_at(int64_t n) { return SUMS + n + triangle(n); }

/* The log density of a complete row is LOG_HEIGHT - |whitener (x - means)|^2. */
enum { LOG_HEIGHT, MEANS };
INLINE int64_t whitener_at(int64_t n) { return products_at(n); }
INLINE int64_t precision_at(int64_t n) { return lacking_at(n); }

static bool measure(const mixture_shape *shape, model_term *self)
{
    (void)shape;
    const int64_t n = self->n_reals;
    self->n_rows = n + triangle(n), self->n_statistics = lacking_at(n) + triangle(n);
    return !self->n_variables && self->n_settings == N_SETTINGS && n <= MOST_SIDE;
}

static void maximise_cell(const mixture_shape *shape, const model_term *self, const m_step *step,
                          int64_t i, int64_t j)
{
    const int64_t n = self->n_reals, row = self->first_row + covariance_row(n, i, j);
    const vec least = vec_all(i == j ? self->settings[LEAST_VARIANCE] : -INFINITY);
    vec all_counts = {0}, all_spreads = {0};
    for (int64_t s = 0; s < count_slices(shape); s++) {
        const vec *sums = step->statistics + own_statistics(shape, self, s);
        const int64_t first = s * shape->n_rows;
        vec_mask is_empty = sums[COUNT] < LEAST_COUNT;
        vec count = vec_where(is_empty, vec_all(1), sums[COUNT]), mean = sums[SUMS + i] / count;
        vec spread = sums[products_at(n) + triangle(i) + j] - mean * sums[SUMS + j];
        step->next[first + row] =
            vec_where(is_empty, step->previous[first + row], vec_max(spread / count, least));
        all_counts += sums[COUNT], all_spreads += vec_where(is_empty, vec_all(0), spread);
        if (i == j) {
            int64_t at = first + self->first_row + mean_row(i);
            step->next[at] = vec_where(is_empty, step->previous[at], mean);
        }
    }
    double total = vec_sum(all_counts);
    if (!self->settings[IS_SHARED] || total < LEAST_COUNT)
        return;
    vec shared = vec_max(vec_all(vec_sum(all_spreads) / total), least);
    for (int64_t s = 0; s < count_slices(shape); s++)
        step->next[s * shape->n_rows + row] = in_real_lanes(shape, s, shared, 0);
}

static void maximise(const mixture_shape *shape, const model_term *self, const m_step *step)
{
    for (int64_t i = 0; i < self->n_reals; i++)
        for (int64_t j = 0; j <= i; j++)
            maximise_cell(shape, self, step, i, j);
}

/* Turns a covariance matrix into what `invert_factor` leaves of it, and returns its LOG_HEIGHT. */
INLINE vec invert_covariance(vec *matrix, int64_t n, const vec *floors)
{
    factor_triangle(matrix, n, floors);
    invert_factor(matrix, n);
    return 0.5 * (log_inverse_determinant(matrix, n) - (double)n * LOG_TWO_PI);
}

static void prepare(const mixture_shape *shape, const model_term *self, const vec *parameters,
                    vec *prepared)
{
    (void)shape;
    const int64_t n = self->n_reals;
    vec *whitener = prepared + whitener_at(n), *precision = prepared + precision_at(n);
    vec floors[MOST_SIDE];
    parameters += self->first_row;
    for (int64_t i = 0; i < n; i++) {
        vec mean = prepared[MEANS + i] = parameters[mean_row(i)];
        for (int64_t j = 0; j <= i; j++)
            precision[triangle(i) + j] = parameters[covariance_row(n, i, j)];
        floors[i] = vec_max(ROUNDING * (mean * mean + precision[cell_at(i, i)]),
                            vec_all(self->settings[LEAST_VARIANCE]));
    }
    prepared[LOG_HEIGHT] = invert_covariance(precision, n, floors);
    for (int64_t i = 0; i < n; i++) {
        vec slope = 0.5 * precision[cell_at(i, i)];
        for (int lane = 0; lane < LANES; lane++)
            slope[lane] = sqrt(slope[lane]);
        for (int64_t j = 0; j < i; j++)
            whitener[triangle(i) + j] = slope * precision[triangle(i) + j];
        whitener[cell_at(i, i)] = slope;
    }
    multiply_inverse_factors(precision, n);
}

/* Sets deviations[i * TILE + p] to pattern p's answer to item i less the mean, or to 0 at a gap. */
INLINE void deviate(const double *reals, const vec *prepared, int64_t n, bool has_gaps,
                    vec *deviations)
{
    for (int64_t i = 0; i < n; i++) {
        prefetch_reals(reals + i * TILE);
        for (int p = 0; p < TILE; p++) {
            vec x = vec_all(reals[i * TILE + p]), deviation = x - prepared[MEANS + i];
            deviations[i * TILE + p] = has_gaps ? unless_gap(x, deviation) : deviation;
        }
    }
}

/* Counts the gaps of each pattern in a tile, and returns whether there are any. */
INLINE bool count_gaps(const double *reals, int64_t n, int64_t *counts)
{
    vec_mask sums[TILE / LANES] = {{0}};
    for (int64_t i = 0; i < n; i++)
        for (int v = 0; v < TILE / LANES; v++) {
            vec x = vec_load(reals + i * TILE + v * LANES);
            sums[v] -= x != x;
        }
    memcpy(counts, sums, sizeof sums);
    int64_t total = 0;
    for (int p = 0; p < TILE; p++)
        total += counts[p];
    return total > 0;
}

/* Room for one pattern's gaps. It is large, so one serves a whole block. */
typedef struct {
    int64_t items[MOST_SIDE];
    vec pulls[MOST_SIDE], floors[MOST_SIDE];
    vec matrix[MOST_CELLS]; /* their precision given the answers, factored */
} gap_set;

/* Lists the `count` gaps of one pattern, sets their deviations to the expected ones, and leaves
 * their factored precision in `gaps->matrix`. */
INLINE void fill_gaps(const double *reals, const vec *precision, int64_t n, int64_t count,
                      gap_set *gaps, vec *deviations)
{
    for (int64_t i = 0, found = 0; i < n; i++)
        gaps->items[found] = i, found += isnan(reals[i * TILE]) != 0;
    for (int64_t a = 0; a < count; a++) {
        const int64_t i = gaps->items[a];
        const vec *row = precision + triangle(i);
        vec pull = {0};
        for (int64_t j = 0; j < n; j++)
            pull -= precision[cell_at(i, j)] * deviations[j * TILE];
        for (int64_t b = 0; b <= a; b++)
            gaps->matrix[triangle(a) + b] = row[gaps->items[b]];
        gaps->pulls[a] = pull, gaps->floors[a] = 0.01 * ROUNDING * row[i];
    }
    factor_triangle(gaps->matrix, count, gaps->floors);
    solve_factored(gaps->matrix, count, gaps->pulls);
    for (int64_t a = 0; a < count; a++)
        deviations[gaps->items[a] * TILE] = gaps->pulls[a];
}

/* Fills one pattern's gaps, and returns the log density at the mean of the items that it has. */
INLINE vec log_height_of_answers(const double *reals, const vec *prepared, int64_t n,
                                 int64_t count, gap_set *gaps, vec *deviations)
{
    if (count == 0 || count == n)
        return count ? vec_all(0) : prepared[LOG_HEIGHT];
    fill_gaps(reals, prepared + precision_at(n), n, count, gaps, deviations);
    return prepared[LOG_HEIGHT] +
           0.5 * (log_inverse_determinant(gaps->matrix, count) + (double)count * LOG_TWO_PI);
}

static void add_slice(const model_term *self, const e_step *step, int64_t s)
{
    const int64_t n = self->n_reals;
    const vec *prepared = step->prepared + own_statistics(step->shape, self, s);
    vec *logs = step->logs + s * step->stride, deviations[MOST_SIDE * TILE];
    gap_set gaps;
    for (int64_t tile = 0; tile < step->part.size; tile += TILE) {
        const double *reals = own_reals(self, step, tile);
        const vec *whitener = prepared + whitener_at(n);
        int64_t counts[TILE];
        vec sum[TILE];
        if (step->part.has_gaps && count_gaps(reals, n, counts)) {
            deviate(reals, prepared, n, true, deviations);
            for (int p = 0; p < TILE; p++)
                sum[p] =
                    log_height_of_answers(reals + p, prepared, n, counts[p], &gaps, deviations + p);
        } else {
            deviate(reals, prepared, n, false, deviations);
            for (int p = 0; p < TILE; p++)
                sum[p] = prepared[LOG_HEIGHT];
        }
        for (int64_t i = 0; i < n; i++) {
            vec white[TILE] = {{0}};
            for (int64_t j = 0; j <= i; j++, whitener++)
                for (int p = 0; p < TILE; p++)
                    white[p] += *whitener * deviations[j * TILE + p];
            for (int p = 0; p < TILE; p++)
                sum[p] -= white[p] * white[p];
        }
        for (int p = 0; p < TILE; p++) /* An overflow may have left NaN. */
            logs[tile + p] += vec_max(sum[p], vec_all(-INFINITY));
    }
}

static void add_log_density(const model_term *self, const e_step *step)
{
    for (int64_t s = 0; s < count_slices(step->shape); s++)
        add_slice(self, step, s);
}

/* Fills one pattern's gaps, and tallies what the filled row leaves out, which is their covariance.
 * Returns the weight with which the filled row counts. */
INLINE vec tally_gaps(const double *reals, const vec *prepared, int64_t n, int64_t count,
                      vec posterior, gap_set *gaps, vec *deviations, vec *statistics)
{
    if (count == 0 || count == n)
        return count ? vec_all(0) : posterior;
    fill_gaps(reals, prepared + precision_at(n), n, count, gaps, deviations);
    invert_factor(gaps->matrix, count);
    multiply_inverse_factors(gaps->matrix, count);
    for (int64_t a = 0; a < count; a++)
        for (int64_t b = 0; b <= a; b++) {
            int64_t cell = triangle(gaps->items[a]) + gaps->items[b];
            statistics[products_at(n) + cell] += posterior * gaps->matrix[triangle(a) + b];
            statistics[lacking_at(n) + cell] += posterior;
        }
    return posterior;
}

/* Returns item i's value in pattern p. Where gaps were `filled`, each class has its own value. */
INLINE vec value_of(const double *reals, const vec *filled, int64_t i, int p)
{
    return filled ? filled[i * TILE + p] : vec_all(reals[i * TILE + p]);
}

INLINE void tally_tile(const double *reals, const vec *filled, int64_t n, const vec *posterior,
                       vec *statistics)
{
    vec *products = statistics + products_at(n), total = {0};
    for (int p = 0; p < TILE; p++)
        total += posterior[p];
    statistics[COUNT] += total;
    for (int64_t i = 0; i < n; i++) {
        vec weighted[TILE], sum = statistics[SUMS + i];
        for (int p = 0; p < TILE; p++)
            sum += weighted[p] = posterior[p] * value_of(reals, filled, i, p);
        statistics[SUMS + i] = sum;
        for (int64_t j = 0; j <= i; j++, products++) {
            vec product = *products;
            for (int p = 0; p < TILE; p++)
                product += weighted[p] * value_of(reals, filled, j, p);
            *products = product;
        }
    }
}

static void tally_slice(const model_term *self, const e_step *step, int64_t s)
{
    const int64_t n = self->n_reals, first = own_statistics(step->shape, self, s);
    const vec *prepared = step->prepared + first, *joint = step->joint + s * step->stride;
    vec *statistics = step->statistics + first, filled[MOST_SIDE * TILE];
    gap_set gaps;
    for (int64_t tile = 0; tile < step->part.size; tile += TILE) {
        const double *reals = own_reals(self, step, tile);
        int64_t counts[TILE];
        vec posterior[TILE];
        for (int p = 0; p < TILE; p++)
            posterior[p] = joint[tile + p] * step->weight[tile + p];
        if (!(step->part.has_gaps && count_gaps(reals, n, counts))) {
            tally_tile(reals, NULL, n, posterior, statistics);
            continue;
        }
        deviate(reals, prepared, n, true, filled);
        for (int p = 0; p < TILE; p++)
            posterior[p] = tally_gaps(reals + p, prepared, n, counts[p], posterior[p], &gaps,
                                      filled + p, statistics);
        for (int64_t i = 0; i < n; i++)
            for (int p = 0; p < TILE; p++)
                filled[i * TILE + p] += prepared[MEANS + i];
        tally_tile(reals, filled, n, posterior, statistics);
    }
}

static void tally(const model_term *self, const e_step *step)
{
    for (int64_t s = 0; s < count_slices(step->shape); s++)
        tally_slice(self, step, s);
}

/* A leap must keep LEAP_FLOOR of the latest variance in every direction. A matrix that does not is
 * drawn halfway back a few times, and then all the way. */
static void confine(const model_term *self, const vec *latest, vec *leap)
{
    enum { MOST_HALVINGS = 3 };
    const int64_t n = self->n_reals;
    vec excess[MOST_CELLS], floors[MOST_SIDE];
    for (int turn = 0; turn <= MOST_HALVINGS; turn++) {
        for (int64_t i = 0; i < n; i++) {
            floors[i] = vec_all(self->settings[LEAST_VARIANCE]);
            for (int64_t j = 0; j <= i; j++) {
                int64_t row = covariance_row(n, i, j);
                excess[triangle(i) + j] = leap[row] - LEAP_FLOOR * latest[row];
            }
        }
        vec_mask is_real = latest[covariance_row(n, 0, 0)] > 0;
        vec_mask is_too_far = factor_triangle(excess, n, floors) & is_real;
        if (!vec_any_below(vec_where(is_too_far, vec_all(-1), vec_all(0)), 0))
            return;
        double kept = turn < MOST_HALVINGS ? 0.5 : 0;
        for (int64_t i = 0; i < n; i++)
            for (int64_t j = 0; j <= i; j++) {
                int64_t row = covariance_row(n, i, j);
                vec drawn_back = latest[row] + kept * (leap[row] - latest[row]);
                leap[row] = vec_where(is_too_far, drawn_back, leap[row]);
            }
    }
}

/* The rest is the rough form, which declines data with gaps. Its sums are taken about each state's
 * own mean, so a narrow state keeps its digits. In the rows of the precision, it prepares what the
 * whitener lost by rounding. Matrices are factored one at a time, with the same one in every
 * lane. */

/* Floats cannot resolve an item's variance given the other items if it is less than this part of
 * its whole variance. */
#define LEAST_ROUGH_PART 0x1p-12

static bool prepare_state(const model_term *self, const rough_start *start, int64_t y)
{
    const int64_t n = self->n_reals;
    const double *parameters = rough_parameters(self, start, y);
    float *own = start->prepared + rough_statistics(self, start, y);
    vec matrix[MOST_CELLS], floors[MOST_SIDE];
    double precisions[MOST_SIDE];
    for (int64_t i = 0; i < n; i++) {
        floors[i] = vec_all(self->settings[LEAST_VARIANCE]), precisions[i] = 0;
        for (int64_t j = 0; j <= i; j++)
            matrix[triangle(i) + j] = vec_all(parameters[covariance_row(n, i, j)]);
    }
    start->constants[y] += invert_covariance(matrix, n, floors)[0];
    for (int64_t i = 0, cell = 0; i < n; i++) {
        double slope = sqrt(0.5 * matrix[cell_at(i, i)][0]);
        for (int64_t j = 0; j <= i; j++, cell++) {
            double exact = j < i ? slope * matrix[cell][0] : slope;
            own[whitener_at(n) + cell] = (float)exact;
            own[precision_at(n) + cell] = (float)(exact - (float)exact);
            precisions[j] += 2 * exact * exact;
        }
    }
    for (int64_t i = 0; i < n; i++) {
        double mean = parameters[mean_row(i)], variance = parameters[covariance_row(n, i, i)];
        if (!is_wide_enough(mean, 1 / precisions[i]) ||
            LEAST_ROUGH_PART * variance * precisions[i] > 1)
            return false;
        own[MEANS + i] = (float)mean;
    }
    return true;
}

static bool prepare_floats(const model_term *self, const rough_start *start)
{
    for (int64_t y = 0; y < start->shape->n_states; y++)
        if (start->has_gaps || !prepare_state(self, start, y))
            return false;
    return true;
}

static void add_floats(const model_term *self, const strip *part)
{
    const int64_t n = self->n_reals;
    const fvec *x = part->reals + self->first_real * STRIP;
    fvec deviations[MOST_SIDE * STRIP];
    for (int64_t y = 0; y < part->start->shape->n_states; y++) {
        const float *own = part->start->prepared + rough_statistics(self, part->start, y);
        const float *whitener = own + whitener_at(n);
        fvec sum[STRIP];
        for (int v = 0; v < STRIP; v++)
            sum[v] = part->logs[y * STRIP + v];
        for (int64_t i = 0; i < n; whitener += ++i) {
            fvec white[STRIP];
            for (int v = 0; v < STRIP; v++) {
                deviations[i * STRIP + v] = x[i * STRIP + v] - own[MEANS + i];
                white[v] = whitener[i] * deviations[i * STRIP + v];
            }
            for (int64_t j = 0; j < i; j++)
                for (int v = 0; v < STRIP; v++)
                    white[v] += whitener[j] * deviations[j * STRIP + v];
            for (int v = 0; v < STRIP; v++)
                sum[v] -= white[v] * white[v];
        }
        for (int v = 0; v < STRIP; v++)
            part->logs[y * STRIP + v] = sum[v];
    }
}

static void tally_floats(const model_term *self, const strip *part)
{
    const int64_t n = self->n_reals;
    const fvec *x = part->reals + self->first_real * STRIP;
    fvec deviations[MOST_SIDE * STRIP];
    for (int64_t y = 0; y < part->start->shape->n_states; y++) {
        const int64_t first = rough_statistics(self, part->start, y);
        const float *means = part->start->prepared + first + MEANS;
        fvec *sums = part->sums + first, *products = sums + products_at(n), posterior[STRIP];
        for (int v = 0; v < STRIP; v++)
            posterior[v] = part->posterior[y * STRIP + v];
        for (int64_t i = 0; i < n; i++) {
            fvec weighted[STRIP], sum = sums[SUMS + i];
            for (int v = 0; v < STRIP; v++) {
                deviations[i * STRIP + v] = x[i * STRIP + v] - means[i];
                sum += weighted[v] = posterior[v] * deviations[i * STRIP + v];
            }
            sums[SUMS + i] = sum;
            for (int64_t j = 0; j <= i; j++, products++) {
                fvec product = *products;
                for (int v = 0; v < STRIP; v++)
                    product += weighted[v] * deviations[j * STRIP + v];
                *products = product;
            }
        }
    }
}

/* Returns, to first order, what the log-likelihood lost when the parameters were rounded to floats.
 * The sums are about the rounded means. */
static double lost_by_rounding(const double *parameters, const float *own, const double *sums,
                               int64_t n)
{
    double lost = 0;
    for (int64_t i = 0; i < n; i++) {
        const float *whitener = own + whitener_at(n) + triangle(i);
        double shift = 0, white_sum = 0;
        for (int64_t j = 0; j <= i; j++) {
            shift += whitener[j] * (parameters[mean_row(j)] - own[MEANS + j]);
            white_sum += whitener[j] * sums[SUMS + j];
            double product = 0;
            for (int64_t k = 0; k <= i; k++)
                product += whitener[k] * sums[products_at(n) + cell_at(j, k)];
            lost -= 2 * product * own[precision_at(n) + triangle(i) + j];
        }
        lost += 2 * shift * white_sum;
    }
    return lost;
}

/* Tells whether the next covariance matrix, pooled over `count` states, stands clear of the
 * rounding in its sums. */
static bool is_resolved(const model_term *self, const rough_start *start, int64_t first,
                        int64_t count)
{
    const int64_t n = self->n_reals;
    vec spread[MOST_CELLS], floors[MOST_SIDE];
    memset(spread, 0, (size_t)triangle(n) * sizeof(vec)), memset(floors, 0, sizeof floors);
    for (int64_t y = first; y < first + count; y++) {
        const double *sums = start->statistics + rough_statistics(self, start, y);
        const double *products = sums + products_at(n), weight = weight_of_state(start, y);
        for (int64_t i = 0; i < n; i++) {
            floors[i] += LEAST_ROUGH_PART * products[cell_at(i, i)] + 0x1p-22 * weight;
            for (int64_t j = 0, cell = triangle(i); j <= i; j++, cell++)
                spread[cell] += products[cell] - sums[SUMS + i] / weight * sums[SUMS + j];
        }
    }
    return !factor_triangle(spread, n, floors)[0];
}

static double finish_floats(const model_term *self, const rough_start *start)
{
    const int64_t n = self->n_reals, n_states = start->shape->n_states;
    const int64_t n_together = self->settings[IS_SHARED] ? n_states : 1;
    for (int64_t y = 0; y < n_states; y += n_together)
        if (!is_resolved(self, start, y, n_together))
            return NAN;
    double lost = 0;
    for (int64_t y = 0; y < n_states; y++) {
        const float *own = start->prepared + rough_statistics(self, start, y), *means = own + MEANS;
        double *sums = start->statistics + rough_statistics(self, start, y);
        lost += lost_by_rounding(rough_parameters(self, start, y), own, sums, n);
        sums[COUNT] = weight_of_state(start, y);
        for (int64_t i = n - 1; i >= 0; i--) {
            /* This turns sums about the means into sums about zero. */
            double total = sums[SUMS + i] + means[i] * sums[COUNT];
            double *products = sums + products_at(n) + triangle(i);
            for (int64_t j = 0; j <= i; j++)
                products[j] += means[i] * sums[SUMS + j] + total * means[j];
            sums[SUMS + i] = total;
        }
    }
    return lost;
}

static const rough_form rough = {prepare_floats, add_floats, tally_floats, finish_floats};

const term_kind PER_ISA(correlated_term) = {
    "correlated", measure, maximise, prepare, add_log_density, tally, confine, &rough,
};
