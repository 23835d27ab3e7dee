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

const term_kind PER_ISA(poisson_term) = {
    "poisson", measure, maximise, prepare, add_log_density, tally, confine,
};
