/* Visits every state of X, in constant memory.
 *
 * The variables of x are split into a head and a tail, so that p(x, y) = p(head, y) p(tail | y).
 * The table of all tails is made once and fills the vector lanes. A state of X then costs one
 * product for each latent state, and no exp. */
#ifndef PYLOD_SPACE_H
#define PYLOD_SPACE_H

#include "common/lanes.h"

/* Where both factors are scaled to peak at one, a p(x) below this may have lost terms to
 * underflow. */
#define SMALLEST_SAFE_EVIDENCE 0x1p-900

typedef struct {
    int64_t table_size;   /* doubles of tails that stay in the fastest cache */
    int64_t fewest_tails; /* this many are taken even if they overflow that cache */
    int64_t group;        /* strips of tails that are read side by side */
    bool scaled;          /* each factor peaks at one, which is all that a posterior needs */
} space_plan;

typedef struct {
    const log_table *table;
    space_plan plan;
    int64_t n_head_variables, n_tail_variables, n_heads, n_tails, n_tail_strips;
    vec *tails;     /* by group, then state, then strip of the group */
    vec *tail_logs; /* padded_states for each strip */
    vec *is_tail;   /* 1, or 0 in spare lanes */
} space;

/* One thread's strip of heads. */
typedef struct {
    uint32_t *offsets;
    vec *logs, *joint; /* p(head, y) */
} head_strip;

static inline space open_space(const log_table *table, space_plan plan, arena *memory)
{
    const mixture_shape *shape = table->shape;
    int64_t most_tails = larger(plan.table_size / shape->n_states, plan.fewest_tails);
    int64_t i = shape->n_variables - 1;
    space self = {table, plan, .n_heads = 1, .n_tails = shape->n_levels[i]};
    while (i > 0 && self.n_tails * shape->n_levels[i - 1] <= most_tails)
        self.n_tails *= shape->n_levels[--i];
    self.n_head_variables = i;
    self.n_tail_variables = shape->n_variables - i;
    while (i > 0)
        self.n_heads *= shape->n_levels[--i];
    self.n_tail_strips = ceil_div(self.n_tails, LANES * plan.group) * plan.group;
    self.tails = ARENA_ARRAY(memory, vec, self.n_tail_strips * shape->n_states);
    self.tail_logs = ARENA_ARRAY(memory, vec, self.n_tail_strips * padded_states(shape));
    self.is_tail = ARENA_ARRAY(memory, vec, self.n_tail_strips);
    return self;
}

static inline head_strip open_head_strip(const space *all, arena *memory)
{
    const mixture_shape *shape = all->table->shape;
    return (head_strip){ARENA_ARRAY(memory, uint32_t, LANES * all->n_head_variables),
                        ARENA_ARRAY(memory, vec, padded_states(shape)),
                        ARENA_ARRAY(memory, vec, shape->n_states)};
}

/* Lists a strip of the joint states of `n_variables` variables from `first_variable` on,
 * beginning with state `first`. Those from `end` on are all gaps. */
static inline void list_states(const mixture_shape *shape, int64_t first_variable,
                               int64_t n_variables, int64_t first, int64_t end, uint32_t *offsets)
{
    const int64_t *n_levels = shape->n_levels + first_variable;
    const int64_t *first_row = shape->first_row + first_variable;
    for (int64_t p = 0; p < LANES; p++)
        for (int64_t i = n_variables - 1, number = first + p; i >= 0; number /= n_levels[i--]) {
            int64_t row = first_row[i] + number % n_levels[i];
            offsets[i * LANES + p] = offset_of_row(first + p < end ? row : 0);
        }
}

/* Turns logs into factors, which it writes `step` apart. */
static inline void to_factors(const space *self, const vec *logs, vec *factors, int64_t step)
{
    int64_t n_states = self->table->shape->n_states;
    vec peak = self->plan.scaled ? peak_of(n_states, logs) : vec_all(0);
    for (int64_t y = 0; y < n_states; y++)
        factors[y * step] = vec_exp(logs[y] - peak);
}

/* Finds the group of tails that begins with strip `first`. */
INLINE vec *tails_from(const space *self, int64_t first)
{
    return self->tails + first * self->table->shape->n_states;
}

/* Fills one strip of the table, and leaves its list in `offsets`. */
static inline void fill_tails(const space *self, int64_t strip, uint32_t *offsets)
{
    const mixture_shape *shape = self->table->shape;
    vec *logs = self->tail_logs + strip * padded_states(shape);
    list_states(shape, self->n_head_variables, self->n_tail_variables, strip * LANES,
                self->n_tails, offsets);
    gather_strip(self->table, offsets, self->n_tail_variables, logs);
    int64_t place = strip % self->plan.group;
    to_factors(self, logs, tails_from(self, strip - place) + place, self->plan.group);
    for (int lane = 0; lane < LANES; lane++)
        self->is_tail[strip][lane] = strip * LANES + lane < self->n_tails;
}

/* Fills `heads` from head `first` on, and returns how many exist. */
static inline int64_t fill_heads(const space *self, int64_t first, const head_strip *heads)
{
    list_states(self->table->shape, 0, self->n_head_variables, first, self->n_heads,
                heads->offsets);
    gather_joint(self->table, heads->offsets, self->n_head_variables, heads->logs);
    to_factors(self, heads->logs, heads->joint, 1);
    return smaller(LANES, self->n_heads - first);
}

/* Computes the scaled p(x, y) of one head with a strip of tails through logs, which is slow but
 * cannot underflow. */
INLINE void join_in_logs(const space *self, const head_strip *heads, int64_t head, int64_t strip,
                         vec *joint)
{
    const mixture_shape *shape = self->table->shape;
    const vec *tail_logs = self->tail_logs + strip * padded_states(shape);
    for (int64_t y = 0; y < shape->n_states; y++)
        joint[y] = heads->logs[y][head] + tail_logs[y];
    exponentiate(shape->n_states, joint, joint);
}

#endif
