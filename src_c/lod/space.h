/* C = sum_x exp(-f(x)) and its gradient, over every state of X.
 *
 * x is split into a head and a tail, so that p(x, y) = p(head, y) p(tail | y). The table of all
 * tails is made once, and a state of X then costs a few products per latent state. */
#ifndef PYLOD_LOD_SPACE_H
#define PYLOD_LOD_SPACE_H

#include "common/arena.h"
#include "lod/lanes.h"

enum { TAIL_TABLE_SIZE = 2048, FEWEST_TAILS = 128 };

/* Both factors are scaled to peak at one; a smaller p(x) than this may have lost its terms. */
#define SMALLEST_SAFE_EVIDENCE 0x1p-900

/* A strip is LANES heads or tails. */
typedef struct {
    int64_t n_head_variables, n_heads, n_tails, n_tail_strips, stride;
    int16_t *tail_codes;
    vec *tail_logs, *tails; /* by strip, then state */
    vec *is_tail;           /* 1, or 0 in the spare lanes of the last strip */
} space;

typedef struct {
    int16_t *head_codes;
    vec *head_logs, *heads, *head_derivatives, *one_head_derivatives, *joint, *tail_derivatives;
} space_scratch;

static space split_space(const mixture_shape *shape, arena *memory)
{
    int64_t most_tails = larger(TAIL_TABLE_SIZE / shape->n_states, FEWEST_TAILS);
    int64_t i = shape->n_variables - 1;
    space self = {.n_heads = 1, .n_tails = shape->n_levels[i], .stride = padded_states(shape)};
    while (i > 0 && self.n_tails * shape->n_levels[i - 1] <= most_tails)
        self.n_tails *= shape->n_levels[--i];
    for (self.n_head_variables = i; i > 0;)
        self.n_heads *= shape->n_levels[--i];
    self.n_tail_strips = ceil_div(self.n_tails, LANES);
    self.tail_codes = ARENA_ARRAY(memory, int16_t, self.n_tails * shape->n_variables);
    self.tail_logs = ARENA_ARRAY(memory, vec, self.n_tail_strips * self.stride);
    self.tails = ARENA_ARRAY(memory, vec, self.n_tail_strips * self.stride);
    self.is_tail = ARENA_ARRAY(memory, vec, self.n_tail_strips);
    return self;
}

static space_scratch take_space_scratch(const mixture_shape *shape, const space *all, arena *memory)
{
    vec *block = ARENA_ARRAY(memory, vec, (5 + all->n_tail_strips) * all->stride);
    if (!block)
        return (space_scratch){0};
    return (space_scratch){
        .head_codes = ARENA_ARRAY(memory, int16_t, LANES * shape->n_variables),
        .head_logs = block,
        .heads = block + all->stride,
        .head_derivatives = block + 2 * all->stride,
        .one_head_derivatives = block + 3 * all->stride,
        .joint = block + 4 * all->stride,
        .tail_derivatives = block + 5 * all->stride,
    };
}

/* The joint state `number` of the variables first ... end - 1, with gaps for the others. */
static void spell(const mixture_shape *shape, int64_t first, int64_t end, int64_t number,
                  int16_t *codes)
{
    for (int64_t i = 0; i < shape->n_variables; i++)
        codes[i] = -1;
    for (int64_t i = end - 1; i >= first; number /= shape->n_levels[i--])
        codes[i] = (int16_t)(number % shape->n_levels[i]);
}

static void fill_tails(const model *self, space *all)
{
    const mixture_shape *shape = self->problem->shape;
    for (int64_t tail = 0; tail < all->n_tails; tail++) {
        spell(shape, all->n_head_variables, shape->n_variables, tail,
              all->tail_codes + tail * shape->n_variables);
        all->is_tail[tail / LANES][tail % LANES] = 1;
    }
    for (int64_t first = 0; first < all->n_tails; first += LANES) {
        int64_t at = first / LANES * all->stride;
        gather(self, all->tail_codes + first * shape->n_variables,
               smaller(LANES, all->n_tails - first), all->tail_logs + at);
        exponentiate(shape->n_states, all->tail_logs + at, all->tails + at);
    }
}

/* Adds the states of X that join the head in lane `head` to one strip of tails. */
INLINE void add_strip(const model *self, const space *all, int64_t head, int64_t strip,
                      const space_scratch *own, tally *total)
{
    int64_t n_states = self->problem->shape->n_states, at = strip * all->stride;
    const double *restrict log_prior = self->log_prior;
    vec *restrict joint = own->joint, evidence = {0}, weighted = {0};
    for (int64_t y = 0; y < n_states; y++) {
        joint[y] = own->heads[y][head] * all->tails[at + y];
        evidence += joint[y];
        weighted += joint[y] * log_prior[y];
    }
    if (__builtin_expect(vec_any_below(evidence, SMALLEST_SAFE_EVIDENCE), false)) {
        for (int64_t y = 0; y < n_states; y++)
            joint[y] = own->head_logs[y][head] + all->tail_logs[at + y];
        exponentiate(n_states, joint, joint);
        evidence = weighted = vec_all(0);
        for (int64_t y = 0; y < n_states; y++) {
            evidence += joint[y];
            weighted += joint[y] * log_prior[y];
        }
    }
    vec inverse = 1.0 / evidence, minus_f = weighted * inverse;
    vec term = vec_exp(minus_f) * all->is_tail[strip], scale = term * inverse;
    total->normaliser += term;
    vec *restrict of_head = own->one_head_derivatives, *restrict of_prior = total->prior_gradient;
    vec *restrict of_tails = own->tail_derivatives + at;
    for (int64_t y = 0; y < n_states; y++) {
        vec mass = joint[y] * scale, derivative = mass * (log_prior[y] - minus_f);
        of_head[y] += derivative;
        of_tails[y] += derivative;
        of_prior[y] += derivative + mass;
    }
}

/* Adds the heads first ... first + LANES - 1, as far as they exist, with every tail. */
static void add_heads(const model *self, const space *all, int64_t first, const space_scratch *own,
                      tally *total)
{
    const mixture_shape *shape = self->problem->shape;
    int64_t n = smaller(LANES, all->n_heads - first);
    for (int64_t head = 0; head < n; head++)
        spell(shape, 0, all->n_head_variables, first + head,
              own->head_codes + head * shape->n_variables);
    gather(self, own->head_codes, n, own->head_logs);
    for (int64_t y = 0; y < shape->n_states; y++)
        own->head_logs[y] += self->log_prior[y];
    exponentiate(shape->n_states, own->head_logs, own->heads);
    for (int64_t head = 0; head < n; head++) {
        for (int64_t strip = 0; strip < all->n_tail_strips; strip++)
            add_strip(self, all, head, strip, own, total);
        for (int64_t y = 0; y < shape->n_states; y++) {
            own->head_derivatives[y][head] = vec_sum(own->one_head_derivatives[y]);
            own->one_head_derivatives[y] = vec_all(0);
        }
    }
    scatter(self, own->head_codes, n, own->head_derivatives, total);
}

/* Ends a unit of heads: moves what the tails have collected into its tally. */
static void settle_tails(const model *self, const space *all, const space_scratch *own,
                         tally *total)
{
    for (int64_t first = 0; first < all->n_tails; first += LANES)
        scatter(self, all->tail_codes + first * self->problem->shape->n_variables,
                smaller(LANES, all->n_tails - first),
                own->tail_derivatives + first / LANES * all->stride, total);
    memset(own->tail_derivatives, 0, (size_t)(all->n_tail_strips * all->stride) * sizeof(vec));
}

#endif
