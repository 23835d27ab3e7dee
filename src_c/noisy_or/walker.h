/* A walker is one Markov chain over the causes of one row, under p(y) p(x | y)^beta.
 *
 * One pass over the findings that are on gives the odds of flipping each cause in a slice. A flip
 * makes the rest of those odds stale, but flips are rare, so few passes are wasted. */
#ifndef PYLOD_NOISY_OR_WALKER_H
#define PYLOD_NOISY_OR_WALKER_H

#include "common/random.h"
#include "noisy_or/evidence.h"

typedef struct {
    const link_tables *links;
    evidence row;
    stream random;
    vec *state;      /* [slice], 0 or 1 */
    int32_t *active; /* the causes that are on */
    int64_t n_active;
    double *q, *leaks; /* [on] */
    double log_on;     /* the sum of log p_i over the findings that are on */
    vec *scratch;      /* [slice] */
} walker;

static inline walker new_walker(arena *memory, const link_tables *links, int64_t longest)
{
    return (walker){
        .links = links,
        .row = new_evidence(memory, links, longest),
        .state = ARENA_ARRAY(memory, vec, links->n_slices),
        .active = ARENA_ARRAY(memory, int32_t, links->net->n_causes),
        .q = ARENA_ARRAY(memory, double, longest),
        .leaks = ARENA_ARRAY(memory, double, longest),
        .scratch = ARENA_ARRAY(memory, vec, links->n_slices),
    };
}

/* Returns p_i of the n-th finding that is on. It is held at the leak or above, where rounding could
 * take it to zero. */
INLINE double p_of(const walker *self, int64_t n)
{
    return 1 - self->q[n] > self->leaks[n] ? 1 - self->q[n] : self->leaks[n];
}

INLINE void sum_log_on(walker *self)
{
    self->log_on = 0;
    for (int64_t n = 0; n < self->row.n_on;) {
        double product = 1;
        for (int64_t end = smaller(n + FACTORS_PER_LOG, self->row.n_on); n < end; n++)
            product *= p_of(self, n);
        self->log_on += log(product);
    }
}

INLINE double fresh_q(const walker *self, int64_t n)
{
    const double *keep = lanes_of(self->links->keep + self->row.on[n] * self->links->n_slices);
    double q = 1 - self->leaks[n];
    for (int64_t k = 0; k < self->n_active; k++)
        q *= keep[self->active[k]];
    return q;
}

/* Puts the walker in this state. Its row must have been read with read_row. */
static inline void load_state(walker *self, const uint8_t *state)
{
    self->n_active = 0;
    for (int32_t j = 0; j < self->links->net->n_causes; j++)
        if ((lanes_of(self->state)[j] = state[j] != 0))
            self->active[self->n_active++] = j;
    for (int64_t n = 0; n < self->row.n_on; n++) {
        self->leaks[n] = self->links->leaks[self->row.on[n]];
        self->q[n] = fresh_q(self, n);
    }
    sum_log_on(self);
}

static inline void store_state(const walker *self, uint8_t *state)
{
    memset(state, 0, (size_t)self->links->net->n_causes);
    for (int64_t k = 0; k < self->n_active; k++)
        state[self->active[k]] = 1;
}

static inline double log_evidence(const walker *self)
{
    double sum = self->log_on - self->row.leak_cost;
    for (int64_t k = 0; k < self->n_active; k++)
        sum -= lanes_of(self->row.cost)[self->active[k]];
    return sum;
}

static inline void flip(walker *self, int64_t j)
{
    bool was_on = lanes_of(self->state)[j];
    lanes_of(self->state)[j] = !was_on;
    if (was_on) {
        int64_t k = 0;
        while (self->active[k] != j)
            k++;
        self->active[k] = self->active[--self->n_active];
    } else
        self->active[self->n_active++] = (int32_t)j;
    const double *keep = lanes_of(self->links->keep) + j;
    int64_t stride = self->links->n_slices * LANES;
    for (int64_t n = 0; n < self->row.n_on; n++)
        if (!was_on)
            self->q[n] *= keep[self->row.on[n] * stride];
        else if (self->q[n] > 0)
            self->q[n] /= keep[self->row.on[n] * stride];
        else /* it underflowed */
            self->q[n] = fresh_q(self, n);
    sum_log_on(self);
}

typedef enum { ALL_TURN_ON, EACH_FLIPS, EACH_FADES } change_kind;

/* Returns p_i of the n-th finding that is on, if the cause of each lane alone changed. */
INLINE vec changed_p(const walker *self, change_kind kind, const link_tables *faded, int64_t slice,
                     int64_t n)
{
    int64_t at = self->row.on[n] * self->links->n_slices + slice;
    vec factor = self->links->keep[at];
    vec_mask is_on = self->state[slice] > 0;
    if (kind == EACH_FLIPS)
        factor = vec_where(is_on, 1.0 / factor, factor);
    if (kind == EACH_FADES)
        factor = faded->keep[at] / vec_where(is_on, factor, vec_all(1));
    return vec_max(1.0 - self->q[n] * factor, vec_all(self->leaks[n]));
}

INLINE vec change_of_log_on(const walker *self, change_kind kind, const link_tables *faded,
                            int64_t slice)
{
    vec change = vec_all(-self->log_on);
    for (int64_t n = 0; n < self->row.n_on;) {
        int64_t end = smaller(n + FACTORS_PER_LOG, self->row.n_on);
        vec even = vec_all(1), odd = vec_all(1);
        for (; n + 1 < end; n += 2) {
            even *= changed_p(self, kind, faded, slice, n);
            odd *= changed_p(self, kind, faded, slice, n + 1);
        }
        if (n < end)
            even *= changed_p(self, kind, faded, slice, n++);
        change += vec_log_positive(even * odd);
    }
    return change;
}

/* Returns log [p(y') p(x | y')^beta / p(y) p(x | y)^beta], where y' has one cause of the slice
 * flipped. */
INLINE vec flip_log_odds(const walker *self, change_kind kind, int64_t slice, double beta)
{
    vec linear = self->links->logits[slice] - beta * self->row.cost[slice];
    vec change = kind == EACH_FLIPS && vec_any_below(-self->state[slice], 0)
                     ? change_of_log_on(self, EACH_FLIPS, NULL, slice)
                     : change_of_log_on(self, ALL_TURN_ON, NULL, slice); /* with no division */
    return (1.0 - 2.0 * self->state[slice]) * linear + beta * change;
}

INLINE vec logistic(vec x) { return 1.0 / (1.0 + vec_exp(vec_min(-x, vec_all(700)))); }

/* Draws each cause in turn given the rest. Adds p(y_j = 1 | the rest) to `marginals`, unless that
 * is NULL. */
static inline void sweep(walker *self, double beta, double *marginals)
{
    int64_t n_causes = self->links->net->n_causes;
    for (int64_t j = 0; j < n_causes;) {
        int64_t slice = j / LANES, end = smaller((slice + 1) * LANES, n_causes);
        vec chance = logistic(flip_log_odds(self, EACH_FLIPS, slice, beta));
        for (bool is_stale = false; j < end && !is_stale; j++) {
            double of_flip = chance[j % LANES];
            if (marginals)
                marginals[j] += lanes_of(self->state)[j] ? 1 - of_flip : of_flip;
            if ((is_stale = stream_uniform(&self->random) < of_flip))
                flip(self, j);
        }
    }
}

/* Takes one active cause away and draws its successor among all that are off, itself included.
 * Single flips pass between rival explanations only through both or neither, which is rare. */
static inline void swap(walker *self, double beta)
{
    if (self->n_active == 0)
        return;
    int64_t n_slices = self->links->n_slices, n_causes = self->links->net->n_causes;
    int64_t chosen = self->active[stream_bits(&self->random) % (uint64_t)self->n_active];
    flip(self, chosen);
    double *odds = lanes_of(self->scratch);
    vec none = vec_all(-1e300), peaks = none, sums = {0};
    for (int64_t s = 0; s < n_slices; s++)
        self->scratch[s] =
            vec_where(self->state[s] > 0, none, flip_log_odds(self, ALL_TURN_ON, s, beta));
    for (int64_t j = n_causes; j < n_slices * LANES; j++)
        odds[j] = none[0];
    for (int64_t s = 0; s < n_slices; s++)
        peaks = vec_max(peaks, self->scratch[s]);
    double peak = vec_largest(peaks);
    for (int64_t s = 0; s < n_slices; s++)
        sums += self->scratch[s] = vec_exp(self->scratch[s] - peak);
    double left = stream_uniform(&self->random) * vec_sum(sums);
    for (int64_t j = 0; j < n_causes && left >= 0; j++)
        if ((left -= odds[j]) < 0)
            chosen = j;
    flip(self, chosen);
}

#endif
