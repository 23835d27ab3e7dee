/* Sums over every state of X.
 *
 * lod/normaliser.c sums exp(-f) over the same space, but stores every p(x, y) for its gradient.
 * The loop here keeps them in registers, and takes less than half as long. */
#include "common/denormals.h"
#include "common/space.h"
#include "common/wait.h"
#include "infer/infer.h"

/* If inlined, the functions with this mark compete with their callers for registers, and run up to
 * 10% slower on SSE2. */
#define OUT_OF_LINE static __attribute__((noinline))

enum {
    GROUP = 4, /* strips of tails in flight at once */
    MAX_UNITS = 1024,
    PAGE = 512, /* this many doubles between threads prevent false sharing */
};

typedef struct {
    space all;
    const double *values; /* NULL for the entropy */
    double prior_mean;    /* of the values */
} summation;

typedef struct {
    head_strip heads;
    double *joint, *weighted_joint; /* of one head */
    vec *safe_joint;
} scratch;

static scratch open_scratch(const space *all, arena *memory)
{
    int64_t n_states = all->table->shape->n_states;
    return (scratch){open_head_strip(all, memory), ARENA_ARRAY(memory, double, n_states),
                     ARENA_ARRAY(memory, double, n_states + PAGE),
                     ARENA_ARRAY(memory, vec, n_states)};
}

/* Sets mixed[k][i] = sum_y factors[k][y] p(tail | y) for strip first + i, in one pass over the
 * group. */
INLINE void mix_group(const space *all, int64_t first, int n_mixtures, double *const *factors,
                      vec (*mixed)[GROUP])
{
    const vec *tails = tails_from(all, first);
    for (int k = 0; k < n_mixtures; k++)
        for (int i = 0; i < GROUP; i++)
            mixed[k][i] = factors[k][0] * tails[i];
    for (int64_t y = 1; y < all->table->shape->n_states; y++)
        for (int k = 0; k < n_mixtures; k++)
            for (int i = 0; i < GROUP; i++)
                mixed[k][i] += factors[k][y] * tails[y * GROUP + i];
}

/* Sums exp(-f) over a group whose products underflow. An x that is ruled out takes the prior as its
 * posterior. */
OUT_OF_LINE vec sum_group_in_logs(const summation *self, int64_t head, int64_t first,
                                  const scratch *own)
{
    vec sum = {0};
    for (int64_t strip = first; strip < first + GROUP; strip++) {
        join_in_logs(&self->all, &own->heads, head, strip, own->safe_joint);
        vec evidence = {0}, weighted = {0};
        for (int64_t y = 0; y < self->all.table->shape->n_states; y++) {
            evidence += own->safe_joint[y];
            weighted += own->safe_joint[y] * self->values[y];
        }
        vec f = vec_where(evidence > 0.0, weighted / evidence, vec_all(self->prior_mean));
        sum += vec_exp_in_range(-f) * self->all.is_tail[strip];
    }
    return sum;
}

OUT_OF_LINE double sum_exp_surprise(const summation *self, int64_t head, const scratch *own)
{
    const space *all = &self->all;
    for (int64_t y = 0; y < all->table->shape->n_states; y++)
        own->weighted_joint[y] = -own->joint[y] * self->values[y];
    vec sum = {0};
    for (int64_t first = 0; first < all->n_tail_strips; first += GROUP) {
        vec mixed[2][GROUP], *evidence = mixed[0], *minus_f = mixed[1];
        mix_group(all, first, 2, (double *[]){own->joint, own->weighted_joint}, mixed);
        vec least = evidence[0];
        for (int i = 1; i < GROUP; i++)
            least = vec_min(least, evidence[i]);
        if (__builtin_expect(vec_any_below(least, SMALLEST_SAFE_EVIDENCE), false))
            sum += sum_group_in_logs(self, head, first, own);
        else
            for (int i = 0; i < GROUP; i++)
                sum += vec_exp_in_range(minus_f[i] / evidence[i]) * all->is_tail[first + i];
    }
    return vec_sum(sum);
}

static double sum_entropy(const space *all, double *joint)
{
    vec sum = {0};
    for (int64_t first = 0; first < all->n_tail_strips; first += GROUP) {
        vec evidence[GROUP];
        mix_group(all, first, 1, &joint, &evidence);
        for (int i = 0; i < GROUP; i++) {
            vec surprise = -vec_log_positive(vec_max(evidence[i], vec_all(0x1p-1022)));
            sum += evidence[i] * surprise * all->is_tail[first + i];
        }
    }
    return vec_sum(sum);
}

static int64_t work_per_head(const space *all)
{
    return all->n_tail_strips * (all->table->shape->n_states + 8);
}

static double sum_heads(const summation *self, int64_t first, int64_t end, const scratch *own,
                        job *run)
{
    const space *all = &self->all;
    double sum = 0;
    for (; first < end && !job_cancelled(run, LANES * work_per_head(all)); first += LANES)
        for (int64_t head = 0, n = fill_heads(all, first, &own->heads); head < n; head++) {
            for (int64_t y = 0; y < all->table->shape->n_states; y++)
                own->joint[y] = own->heads.joint[y][head];
            sum += self->values ? sum_exp_surprise(self, head, own) : sum_entropy(all, own->joint);
        }
    return sum;
}

static double weighted_mean(int64_t n, const double *values, const double *weights)
{
    double sum = 0, total = 0;
    for (int64_t i = 0; i < n; i++) {
        sum += weights[i] * values[i];
        total += weights[i];
    }
    return sum / total;
}

status sum_over_space_kernel(const mixture_shape *shape, const double *parameters,
                             const double *values, double *sum, job *run)
{
    arena memory = {0};
    log_table table = open_log_table(shape, &memory);
    space_plan plan = {.table_size = 4096, .fewest_tails = 256, .group = GROUP, .scaled = values};
    summation self = {open_space(&table, plan, &memory), values,
                      values ? weighted_mean(shape->n_states, values, parameters) : 0};
    const space *all = &self.all;
    /* Units do not depend on the thread count, and their sums are added in order. */
    int64_t unit_size = ceil_div(all->n_heads, MAX_UNITS * LANES) * LANES;
    int64_t n_units = ceil_div(all->n_heads, unit_size);
    int n_threads = job_threads(run, (double)all->n_heads * (double)work_per_head(all), n_units);

    double *unit_sums = ARENA_ARRAY(&memory, double, n_units);
    uint32_t *tail_offsets = ARENA_ARRAY(&memory, uint32_t, LANES * all->n_tail_variables);
    scratch *scratches = ARENA_ARRAY(&memory, scratch, n_threads);
    for (int thread = 0; !memory.failed && thread < n_threads; thread++)
        scratches[thread] = open_scratch(all, &memory);
    if (memory.failed)
        return arena_finish(&memory, run);
    fill_from_parameters(&table, parameters);
    for (int64_t strip = 0; strip < all->n_tail_strips; strip++)
        fill_tails(all, strip, tail_offsets);

#pragma omp parallel num_threads(n_threads)
    {
        float_mode before = flush_denormals();
#pragma omp for schedule(dynamic) nowait
        for (int64_t unit = 0; unit < n_units; unit++) {
            int64_t first = unit * unit_size, end = smaller(first + unit_size, all->n_heads);
            unit_sums[unit] = sum_heads(&self, first, end, scratches + thread_index(), run);
            job_finish_unit(run);
        }
        set_float_mode(before);
        job_wait_for_units(run, n_units);
    }
    *sum = 0;
    for (int64_t unit = 0; unit < n_units; unit++)
        *sum += unit_sums[unit];
    return arena_finish(&memory, run);
}
