/* Sums over every state of X, in constant memory.
 *
 * x is split into a head and a tail, so that p(x, y) = p(head, y) p(tail | y). The table of all
 * tails is made once and fills the vector lanes; each head then meets it in two products. */
#include "common/arena.h"
#include "common/denormals.h"
#include "common/simd_math.h"
#include "common/wait.h"
#include "infer/infer.h"

enum {
    STRIP = 4,               /* vecs of tails in flight at once */
    TAIL_TABLE_SIZE = 4096,  /* doubles: it stays in the fastest cache */
    FEWEST_TAILS = 256,      /* worth leaving that cache for */
    MAX_UNITS = 1024,
};

/* Both factors are scaled to peak at one; a smaller p(x) than this may have lost its terms. */
#define SMALLEST_SAFE_EVIDENCE 0x1p-900

typedef struct {
    const mixture_shape *shape;
    const double *prior, *values;
    double *logs; /* of the parameters */
    int64_t n_head_variables, n_heads, n_tails, n_strips;
    vec *tails; /* by strip, then state, then vec of the strip */
    vec *is_tail; /* 1, or 0 in the spare lanes of the last strip */
} space;

/* Adds log p(x_i | y) for the variables first ... end - 1 in their joint state `number`. */
static void add_logs(const space *self, int64_t first, int64_t end, int64_t number, double *sums)
{
    const mixture_shape *shape = self->shape;
    for (int64_t i = end - 1; i >= first; i--) {
        int64_t row = shape->first_row[i] + number % shape->n_levels[i];
        for (int64_t y = 0; y < shape->n_states; y++)
            sums[y] += self->logs[row * shape->n_states + y];
        number /= shape->n_levels[i];
    }
}

/* exp() in place. For a posterior any factor will do, so the largest becomes one.
 * Returns whether any state is possible. `logs` has room for whole vecs. */
static bool exponentiate(const space *self, double *logs)
{
    double peak = -INFINITY;
    for (int64_t y = 0; y < self->shape->n_states; y++)
        peak = logs[y] > peak ? logs[y] : peak;
    double shift = self->values && peak > -INFINITY ? peak : 0;
    for (int64_t y = 0; y < self->shape->n_states; y += LANES)
        vec_store(logs + y, vec_exp(vec_min(vec_load(logs + y) - shift, vec_all(0))));
    return peak > -INFINITY;
}

static void fill_tails(space *self, double *row)
{
    int64_t n_states = self->shape->n_states;
    for (int64_t tail = 0; tail < self->n_strips * STRIP * LANES; tail++) {
        memset(row, 0, (size_t)n_states * sizeof *row);
        if (tail < self->n_tails)
            add_logs(self, self->n_head_variables, self->shape->n_variables, tail, row);
        exponentiate(self, row);
        int64_t at = tail / LANES, lane = tail % LANES;
        self->is_tail[at][lane] = tail < self->n_tails;
        for (int64_t y = 0; y < n_states; y++)
            self->tails[(at / STRIP * n_states + y) * STRIP + at % STRIP][lane] = row[y];
    }
}

static void head_logs(const space *self, int64_t head, double *row)
{
    memcpy(row, self->logs, (size_t)self->shape->n_states * sizeof *row);
    add_logs(self, 0, self->n_head_variables, head, row);
}

/* f(x) for one state, the slow and safe way. A state that is ruled out takes the prior. */
static double surprise_in_logs(const space *self, int64_t head, int64_t tail, double *row)
{
    head_logs(self, head, row);
    add_logs(self, self->n_head_variables, self->shape->n_variables, tail, row);
    const double *joint = exponentiate(self, row) ? row : self->prior;
    double evidence = 0, weighted = 0;
    for (int64_t y = 0; y < self->shape->n_states; y++) {
        evidence += joint[y];
        weighted += joint[y] * self->values[y];
    }
    return weighted / evidence;
}

/* sum_y factors[y] p(tail | y) for a strip of tails. */
INLINE void mix_strip(const space *self, int64_t strip, const double *factors, vec *mixed)
{
    const vec *tails = self->tails + strip * self->shape->n_states * STRIP;
    for (int i = 0; i < STRIP; i++)
        mixed[i] = factors[0] * tails[i];
    for (int64_t y = 1; y < self->shape->n_states; y++)
        for (int i = 0; i < STRIP; i++)
            mixed[i] += factors[y] * tails[y * STRIP + i];
}

/* `rows` is scratch for three rows of `stride` doubles, the first of which holds p(head, y). */
static double sum_exp_surprise(const space *self, int64_t head, double *rows, int64_t stride)
{
    double *joint = rows, *weighted_joint = rows + stride;
    for (int64_t y = 0; y < self->shape->n_states; y++)
        weighted_joint[y] = -joint[y] * self->values[y];
    vec sum = {0};
    for (int64_t strip = 0; strip < self->n_strips; strip++) {
        vec evidence[STRIP], minus_f[STRIP], least = vec_all(1);
        mix_strip(self, strip, joint, evidence);
        mix_strip(self, strip, weighted_joint, minus_f);
        for (int i = 0; i < STRIP; i++)
            least = vec_min(least, evidence[i]);
        if (__builtin_expect(vec_any_below(least, SMALLEST_SAFE_EVIDENCE), false)) {
            double part = 0;
            for (int64_t at = 0; at < STRIP * LANES; at++) {
                int64_t tail = strip * STRIP * LANES + at;
                if (tail < self->n_tails)
                    part += exp(-surprise_in_logs(self, head, tail, rows + 2 * stride));
            }
            sum += part / LANES;
            continue;
        }
        for (int i = 0; i < STRIP; i++)
            sum += vec_exp_in_range(minus_f[i] / evidence[i]) * self->is_tail[strip * STRIP + i];
    }
    return vec_sum(sum);
}

static double sum_entropy(const space *self, const double *joint)
{
    vec sum = {0};
    for (int64_t strip = 0; strip < self->n_strips; strip++) {
        vec evidence[STRIP];
        mix_strip(self, strip, joint, evidence);
        for (int i = 0; i < STRIP; i++) {
            vec surprise = -vec_log_positive(vec_max(evidence[i], vec_all(0x1p-1022)));
            sum += evidence[i] * surprise * self->is_tail[strip * STRIP + i];
        }
    }
    return vec_sum(sum);
}

static double sum_heads(const space *self, int64_t first, int64_t end, double *rows, int64_t stride,
                        job *run)
{
    int64_t work = self->n_strips * STRIP * (self->shape->n_states + 8);
    double sum = 0;
    for (int64_t head = first; head < end && !job_cancelled(run, work); head++) {
        head_logs(self, head, rows);
        exponentiate(self, rows);
        sum += self->values ? sum_exp_surprise(self, head, rows, stride) : sum_entropy(self, rows);
    }
    return sum;
}

static void split_variables(space *self)
{
    const mixture_shape *shape = self->shape;
    int64_t most_tails = larger(TAIL_TABLE_SIZE / shape->n_states, FEWEST_TAILS);
    int64_t i = shape->n_variables - 1;
    for (self->n_tails = shape->n_levels[i]; i > 0; self->n_tails *= shape->n_levels[--i])
        if (self->n_tails * shape->n_levels[i - 1] > most_tails)
            break;
    self->n_head_variables = i;
    for (self->n_heads = 1; i > 0;)
        self->n_heads *= shape->n_levels[--i];
    self->n_strips = ceil_div(self->n_tails, STRIP * LANES);
}

status sum_over_space_kernel(const mixture_shape *shape, const double *parameters,
                             const double *values, double *sum, job *run)
{
    space self = {.shape = shape, .prior = parameters, .values = values};
    split_variables(&self);
    int64_t n_states = shape->n_states, stride = ceil_div(n_states, 8) * 8;
    /* Units do not depend on the thread count, and their sums are added in order. */
    int64_t unit_size = ceil_div(self.n_heads, MAX_UNITS);
    int64_t n_units = ceil_div(self.n_heads, unit_size);
    double work = (double)self.n_heads * (double)(self.n_strips * STRIP * (n_states + 8));
    int n_threads = job_threads(run, work, n_units);

    arena memory = {0};
    self.logs = ARENA_ARRAY(&memory, double, shape->n_rows * n_states);
    self.tails = ARENA_ARRAY(&memory, vec, self.n_strips * n_states * STRIP);
    self.is_tail = ARENA_ARRAY(&memory, vec, self.n_strips * STRIP);
    double *unit_sums = ARENA_ARRAY(&memory, double, n_units);
    int64_t rows_size = 3 * stride + 512; /* a page between threads defeats false sharing */
    double *all_rows = ARENA_ARRAY(&memory, double, n_threads * rows_size);
    if (memory.failed)
        return arena_finish(&memory, run);
    for (int64_t i = 0; i < shape->n_rows * n_states; i++)
        self.logs[i] = parameters[i] < 0x1p-1022 ? -INFINITY : log(parameters[i]);
    fill_tails(&self, all_rows);

#pragma omp parallel num_threads(n_threads)
    {
        float_mode before = flush_denormals();
        double *rows = all_rows + thread_index() * rows_size;
#pragma omp for schedule(dynamic) nowait
        for (int64_t unit = 0; unit < n_units; unit++) {
            int64_t first = unit * unit_size, end = smaller(first + unit_size, self.n_heads);
            unit_sums[unit] = sum_heads(&self, first, end, rows, stride, run);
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
