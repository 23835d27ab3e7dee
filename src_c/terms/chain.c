/* A prior that is a Markov chain: p(y_1 | z) prod_t p(y_t | y_t-1, z_t). The row of the prior holds
 * ones, since the chain's own E-step takes its place. */
#include "terms/chain.h"

/* These bounds keep the numbers of rows that `measure` computes from overflowing. */
enum { MAX_MOVE_TABLES = 1 << 22, MAX_LOGIT_TERMS = 1 << 10 };

static bool is_between(double size, double least, double most)
{
    return size >= least && size <= most;
}

static bool measure(const mixture_shape *shape, model_term *self)
{
    const double *sizes = self->settings;
    if (self->n_variables || self->n_settings < N_CHAIN_SIZES || shape->n_latents != 1 ||
        !is_between(sizes[N_MOVE_TABLES], 1, MAX_MOVE_TABLES) ||
        !is_between(sizes[N_FIRST_TERMS], 0, MAX_LOGIT_TERMS) ||
        !is_between(sizes[N_MOVE_TERMS], 0, MAX_LOGIT_TERMS))
        return false;
    int64_t n_reaches = (int64_t)sizes[N_FIRST_TERMS] + (int64_t)sizes[N_MOVE_TERMS];
    if (self->n_settings != N_CHAIN_SIZES + n_reaches + shape->n_states * shape->n_states)
        return false;
    choice end = move_choice(shape, self, count_move_tables(self), 0);
    self->n_rows = end.row, self->n_statistics = end.statistic;
    return true;
}

/* Takes the M-step of one choice. If nobody had to make it, it keeps its previous probabilities.
 * Those are normalised again, because a leap may have left them with a sum other than one. */
static void maximise_choice(const mixture_shape *shape, const model_term *self, choice own,
                            const m_step *step)
{
    const int64_t n_slices = count_slices(shape), row = self->first_row + own.row;
    const int64_t statistic = self->first_statistic + own.statistic;
    const vec *counts = step->statistics + statistic;
    vec total = {0}, previous_total = {0};
    for (int64_t s = 0; s < n_slices; s++) {
        total += counts[s * shape->n_statistics];
        previous_total += step->previous[s * shape->n_rows + row];
    }
    bool is_empty = !(vec_sum(total) >= LEAST_COUNT);
    double inverse = 1 / vec_sum(is_empty ? previous_total : total);
    for (int64_t s = 0, at = row; s < n_slices; s++, at += shape->n_rows)
        step->next[at] =
            (is_empty ? step->previous[at] : counts[s * shape->n_statistics]) * inverse;
    if (own.n_terms)
        improve_logit(shape, (logit_rows){own.n_terms, row + 1, statistic + 1, own.reaches}, step);
}

static void maximise(const mixture_shape *shape, const model_term *self, const m_step *step)
{
    for (int64_t s = 0; s < count_slices(shape); s++)
        step->next[s * shape->n_rows] = in_real_lanes(shape, s, vec_all(1), 0);
    maximise_choice(shape, self, first_choice(self), step);
    for (int64_t table = 0; table < count_move_tables(self); table++)
        for (int64_t origin = 0; origin < shape->n_states; origin++)
            maximise_choice(shape, self, move_choice(shape, self, table, origin), step);
}

static void confine(const model_term *self, const vec *latest, vec *leap)
{
    int64_t n_first = 1 + first_choice(self).n_terms;
    int64_t n_move = 1 + (int64_t)self->settings[N_MOVE_TERMS];
    for (int64_t row = 0; row < self->n_rows; row += row ? n_move : n_first)
        leap[row] = vec_min(vec_max(leap[row], LEAP_FLOOR * latest[row]), vec_all(1));
}

const term_kind PER_ISA(chain_prior_term) = {"chain_prior", measure, maximise, .confine = confine};
