/* Count items: Poisson given the class.
 *
 * An item's parameter is its rate; its statistics are the sums of 1 and x. */
#include "terms/term.h"

enum { COUNT, SUM, N_STATISTICS };
enum { RATE, LOG_RATE }; /* prepared */

static bool measure(const mixture_shape *shape, model_term *self)
{
    (void)shape;
    self->n_rows = self->n_reals, self->n_statistics = self->n_reals * N_STATISTICS;
    return !self->n_variables && !self->n_settings;
}

static void maximise(const mixture_shape *shape, const model_term *self, const m_step *step)
{
    for (int64_t s = 0; s < count_slices(shape); s++) {
        const vec *sums = step->statistics + own_statistics(shape, self, s);
        int64_t row = s * shape->n_rows + self->first_row;
        for (int64_t i = 0; i < self->n_reals; i++, row++, sums += N_STATISTICS) {
            vec_mask is_empty = sums[COUNT] < LEAST_COUNT;
            vec rate = sums[SUM] / vec_where(is_empty, vec_all(1), sums[COUNT]);
            step->next[row] = vec_where(is_empty, step->previous[row], rate);
        }
    }
}

static void prepare(const mixture_shape *shape, const model_term *self, const vec *parameters,
                    vec *own)
{
    (void)shape;
    for (int64_t i = 0; i < self->n_reals; i++, own += N_STATISTICS) {
        own[RATE] = parameters[self->first_row + i];
        own[LOG_RATE] = vec_log(own[RATE]);
    }
}

static void add_log_density(const model_term *self, const e_step *step)
{
    for (int64_t s = 0; s < count_slices(step->shape); s++)
        for (int64_t tile = 0; tile < step->part.size; tile += TILE) {
            const vec *item = step->prepared + own_statistics(step->shape, self, s);
            const double *reals = own_reals(self, step, tile);
            vec sum[TILE] = {{0}};
            for (int64_t i = 0; i < self->n_reals; i++, item += N_STATISTICS)
                for (int p = 0; p < TILE; p++) {
                    vec x = vec_all(*reals++);
                    vec power = (vec)((x > 0) & (vec_mask)(x * item[LOG_RATE])); /* 0 log 0 = 0 */
                    sum[p] += power - unless_gap(x, item[RATE]);
                }
            for (int p = 0; p < TILE; p++)
                step->logs[s * step->stride + tile + p] += sum[p];
        }
}

static void tally(const model_term *self, const e_step *step)
{
    for (int64_t s = 0; s < count_slices(step->shape); s++)
        for (int64_t tile = 0; tile < step->part.size; tile += TILE) {
            vec *sums = step->statistics + own_statistics(step->shape, self, s), posterior[TILE];
            const double *reals = own_reals(self, step, tile);
            for (int p = 0; p < TILE; p++)
                posterior[p] = step->joint[s * step->stride + tile + p] * step->weight[tile + p];
            for (int64_t i = 0; i < self->n_reals; i++, sums += N_STATISTICS) {
                vec count = {0}, sum = {0};
                for (int p = 0; p < TILE; p++) {
                    vec x = vec_all(*reals++);
                    count += unless_gap(x, posterior[p]), sum += posterior[p] * unless_gap(x, x);
                }
                sums[COUNT] += count, sums[SUM] += sum;
            }
        }
}

static void confine(const model_term *self, const vec *latest, vec *leap)
{
    for (int64_t row = 0; row < self->n_rows; row++)
        leap[row] = vec_max(leap[row], LEAP_FLOOR * latest[row]);
}

/* The rest is the rough form. Without gaps, the rates go into the constants, and row 0 has the
 * counts. */

/* Above this, x log(rate) is so large that a float would miss it by more than 1e-4. */
#define LARGEST_ROUGH_RATE 500.0

static bool prepare_floats(const model_term *self, const rough_start *start)
{
    for (int64_t y = 0; y < start->shape->n_states; y++) {
        const double *rates = rough_parameters(self, start, y);
        float *own = start->prepared + rough_statistics(self, start, y);
        for (int64_t i = 0; i < self->n_reals; i++, own += N_STATISTICS) {
            if (!(rates[i] > 0 && rates[i] <= LARGEST_ROUGH_RATE))
                return false;
            own[RATE] = (float)rates[i], own[LOG_RATE] = (float)log(rates[i]);
            if (!start->has_gaps)
                start->constants[y] -= rates[i];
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
        for (int v = 0; v < STRIP; v++)
            if (has_gaps)
                sum[v] += where_answered(x[v], x[v] * item[LOG_RATE] - item[RATE]);
            else
                sum[v] += x[v] * item[LOG_RATE];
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
    const fvec *x = part->reals + self->first_real * STRIP;
    fvec *sums = part->sums + rough_statistics(self, part->start, y), posterior[STRIP];
    for (int v = 0; v < STRIP; v++)
        posterior[v] = part->posterior[y * STRIP + v];
    for (int64_t i = self->n_reals; i > 0; i--, x += STRIP, sums += N_STATISTICS)
        if (has_gaps) {
            fvec count = {0}, sum = {0};
            for (int v = 0; v < STRIP; v++) {
                count += where_answered(x[v], posterior[v]);
                sum += posterior[v] * where_answered(x[v], x[v]);
            }
            sums[COUNT] += count, sums[SUM] += sum;
        } else {
            sums[SUM] += strip_dot(posterior, x);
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

static double finish_floats(const model_term *self, const rough_start *start)
{
    double lost = 0;
    for (int64_t y = 0; y < start->shape->n_states; y++) {
        const double *rates = rough_parameters(self, start, y);
        const float *own = start->prepared + rough_statistics(self, start, y);
        double *sums = start->statistics + rough_statistics(self, start, y);
        for (int64_t i = 0; i < self->n_reals; i++, own += N_STATISTICS, sums += N_STATISTICS) {
            if (start->has_gaps)
                lost -= sums[COUNT] * (rates[i] - own[RATE]);
            else
                sums[COUNT] = weight_of_state(start, y);
            if (!(sums[COUNT] >= LEAST_SOUND_COUNT))
                return NAN;
            lost += sums[SUM] * (log(rates[i]) - own[LOG_RATE]);
            sums[SUM] = fmax(sums[SUM], LEAST_ROUGH_COUNT);
        }
    }
    return lost;
}

static const rough_form rough = {prepare_floats, add_floats, tally_floats, finish_floats};

const term_kind PER_ISA(poisson_term) = {
    "poisson", measure, maximise, prepare, add_log_density, tally, confine, &rough,
};
