/* Adds up C and its gradient, a strip of heads at a time (see common/space.h). */
#include "lod/normaliser.h"

listed_space open_listed_space(const log_table *table, arena *memory)
{
    /* The tails share the cache with their derivatives. */
    space_plan plan = {.table_size = 2048, .fewest_tails = 128, .group = 1, .scaled = true};
    space all = open_space(table, plan, memory);
    int64_t n_offsets = all.n_tail_strips * LANES * all.n_tail_variables;
    return (listed_space){all, ARENA_ARRAY(memory, uint32_t, n_offsets)};
}

space_scratch open_space_scratch(const space *all, arena *memory)
{
    int64_t size = padded_states(all->table->shape);
    return (space_scratch){
        .heads = open_head_strip(all, memory),
        .joint = ARENA_ARRAY(memory, vec, size),
        .one_head_derivatives = ARENA_ARRAY(memory, vec, size),
        .head_derivatives = ARENA_ARRAY(memory, vec, size),
        .tail_derivatives = ARENA_ARRAY(memory, vec, all->n_tail_strips * size),
    };
}

static uint32_t *offsets_of(const listed_space *self, int64_t strip)
{
    return self->tail_offsets + strip * LANES * self->all.n_tail_variables;
}

void list_tails(const listed_space *self)
{
    for (int64_t strip = 0; strip < self->all.n_tail_strips; strip++)
        fill_tails(&self->all, strip, offsets_of(self, strip));
}

/* Adds the states of X that join the head in lane `head` to one strip of tails. */
INLINE void add_strip(const space *all, int64_t head, int64_t strip, const space_scratch *own,
                      tally *total)
{
    int64_t n_states = all->table->shape->n_states;
    const double *restrict log_prior = all->table->prior;
    const vec *tails = tails_from(all, strip);
    vec *restrict joint = own->joint, evidence = {0}, weighted = {0};
    for (int64_t y = 0; y < n_states; y++) {
        joint[y] = own->heads.joint[y][head] * tails[y];
        evidence += joint[y];
        weighted += joint[y] * log_prior[y];
    }
    if (__builtin_expect(vec_any_below(evidence, SMALLEST_SAFE_EVIDENCE), false)) {
        join_in_logs(all, &own->heads, head, strip, joint);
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
    vec *restrict of_tails = own->tail_derivatives + strip * padded_states(all->table->shape);
    for (int64_t y = 0; y < n_states; y++) {
        vec mass = joint[y] * scale, derivative = mass * (log_prior[y] - minus_f);
        of_head[y] += derivative;
        of_tails[y] += derivative;
        of_prior[y] += derivative + mass;
    }
}

void add_heads(const space *all, int64_t first, const space_scratch *own, tally *total)
{
    const mixture_shape *shape = all->table->shape;
    for (int64_t head = 0, n = fill_heads(all, first, &own->heads); head < n; head++) {
        for (int64_t strip = 0; strip < all->n_tail_strips; strip++)
            add_strip(all, head, strip, own, total);
        for (int64_t y = 0; y < shape->n_states; y++) {
            own->head_derivatives[y][head] = vec_sum(own->one_head_derivatives[y]);
            own->one_head_derivatives[y] = vec_all(0);
        }
    }
    scatter_strip(shape, own->heads.offsets, all->n_head_variables, own->head_derivatives, total);
}

void settle_tails(const listed_space *self, const space_scratch *own, tally *total)
{
    const space *all = &self->all;
    int64_t size = padded_states(all->table->shape);
    for (int64_t strip = 0; strip < all->n_tail_strips; strip++)
        scatter_strip(all->table->shape, offsets_of(self, strip), all->n_tail_variables,
                      own->tail_derivatives + strip * size, total);
    memset(own->tail_derivatives, 0, (size_t)(all->n_tail_strips * size) * sizeof(vec));
}
