/* Deals the data and the observed space out in fixed units, and adds their tallies in order. */
#include "common/denormals.h"
#include "common/wait.h"
#include "lod/data.h"
#include "lod/normaliser.h"

enum { MAX_UNITS = 32, LEAST_UNIT_WORK = 1 << 17, MAX_TALLY_VALUES = 1 << 22 };

/* A division cuts the rows of the data, or the heads of the space, into units of work. A unit takes
 * `unit_size` of them, LANES at a time. */
typedef struct {
    int64_t n_items, strip_work, unit_size, n_units;
    double work;
    tally *tallies;
} division;

typedef struct {
    data_scratch data;
    space_scratch space;
} scratch;

static division divide(const mixture_shape *shape, int64_t n_items, int64_t strip_work,
                       arena *memory)
{
    int64_t n_strips = ceil_div(n_items, LANES), table_size = count_slices(shape) * shape->n_rows;
    division self = {n_items, strip_work, .work = (double)n_strips * (double)strip_work};
    int64_t n_units = (int64_t)fmin(self.work / LEAST_UNIT_WORK, MAX_UNITS);
    n_units = larger(smaller(n_units, MAX_TALLY_VALUES / (table_size * LANES)), 1);
    self.unit_size = ceil_div(n_strips, n_units) * LANES;
    self.n_units = ceil_div(n_items, self.unit_size);
    self.tallies = ARENA_ARRAY(memory, tally, self.n_units);
    for (int64_t unit = 0; !memory->failed && unit < self.n_units; unit++) {
        self.tallies[unit].gradient = ARENA_ARRAY(memory, vec, table_size);
        self.tallies[unit].prior_gradient = ARENA_ARRAY(memory, vec, shape->n_states);
    }
    return self;
}

static void add_data_unit(const lod_problem *problem, const log_table *table, const division *rows,
                          int64_t unit, const scratch *own, job *run)
{
    tally total = rows->tallies[unit];
    int64_t first = unit * rows->unit_size, end = smaller(first + rows->unit_size, rows->n_items);
    for (; first < end && !job_cancelled(run, rows->strip_work); first += LANES)
        add_rows(problem, table, first, &own->data, &total);
    rows->tallies[unit] = total;
}

static void add_space_unit(const listed_space *states, const division *heads, int64_t unit,
                           const scratch *own, job *run)
{
    tally total = heads->tallies[unit];
    int64_t first = unit * heads->unit_size;
    int64_t end = smaller(first + heads->unit_size, heads->n_items);
    for (; first < end && !job_cancelled(run, heads->strip_work); first += LANES)
        add_heads(&states->all, first, &own->space, &total);
    settle_tails(states, &own->space, &total);
    heads->tallies[unit] = total;
}

/* Adds every unit's tally into the first, and puts the prior's gradient in its row 0. */
static const tally *add_up(const mixture_shape *shape, const division *parts)
{
    tally *total = parts->tallies;
    for (const tally *part = total + 1; part < total + parts->n_units; part++) {
        for (int64_t i = 0; i < count_slices(shape) * shape->n_rows; i++)
            total->gradient[i] += part->gradient[i];
        for (int64_t y = 0; y < shape->n_states; y++)
            total->prior_gradient[y] += part->prior_gradient[y];
        total->log_likelihood += part->log_likelihood;
        total->surprise += part->surprise;
        total->gap += part->gap;
        total->normaliser += part->normaliser;
    }
    for (int64_t y = 0; y < shape->n_states; y++)
        total->gradient[y / LANES * shape->n_rows][y % LANES] = vec_sum(total->prior_gradient[y]);
    return total;
}

static void report(const lod_problem *problem, const tally *data, const tally *states,
                   lod_terms *terms, double *gradient)
{
    const mixture_shape *shape = problem->shape;
    double normaliser = vec_sum(states->normaliser);
    *terms = (lod_terms){vec_sum(data->log_likelihood), vec_sum(data->surprise), log(normaliser),
                         vec_sum(data->gap)};
    for (int64_t i = 0; i < count_slices(shape) * shape->n_rows; i++)
        data->gradient[i] -= problem->lod_weight / normaliser * states->gradient[i];
    from_slices(shape, data->gradient, gradient);
}

static status evaluate(const lod_problem *problem, const double *logs, lod_terms *terms,
                       double *gradient, job *run)
{
    const mixture_shape *shape = problem->shape;
    arena memory = {0};
    log_table table = open_log_table(shape, &memory);
    listed_space states = open_listed_space(&table, &memory);
    int64_t row_work = padded_states(shape) * (shape->n_variables + 2 * shape->n_latents + 10);
    int64_t head_work = LANES * states.all.n_tail_strips * (2 * shape->n_states + 16);
    division rows = divide(shape, problem->data->n_patterns, row_work, &memory);
    division heads = divide(shape, states.all.n_heads, head_work, &memory);
    int64_t n_units = rows.n_units + heads.n_units;
    int n_threads = job_threads(run, rows.work + heads.work, n_units - 1);

    scratch *scratches = ARENA_ARRAY(&memory, scratch, n_threads);
    for (int thread = 0; !memory.failed && thread < n_threads; thread++)
        scratches[thread] = (scratch){open_data_scratch(shape, &memory),
                                      open_space_scratch(&states.all, &memory)};
    if (memory.failed)
        return arena_finish(&memory, run);
    fill_from_logs(&table, logs);
    list_tails(&states);

#pragma omp parallel num_threads(n_threads)
    {
        float_mode before = flush_denormals();
        const scratch *own = scratches + thread_index();
#pragma omp for schedule(dynamic) nowait
        for (int64_t unit = 0; unit < n_units; unit++) {
            if (unit < heads.n_units)
                add_space_unit(&states, &heads, unit, own, run);
            else
                add_data_unit(problem, &table, &rows, unit - heads.n_units, own, run);
            job_finish_unit(run);
        }
        set_float_mode(before);
        job_wait_for_units(run, n_units);
    }
    report(problem, add_up(shape, &rows), add_up(shape, &heads), terms, gradient);
    return arena_finish(&memory, run);
}

const lod_kernels PER_ISA(lod_kernels) = {evaluate};
