/* Fills the look-up table of sparse rows, and sums its slots into their posteriors. */
#include "sparse/lookup.h"

#include <float.h>

#include "common/denormals.h"

void share_pieces(const lookup *self, int64_t n_pieces, int64_t cost, piece_work *work,
                  const void *context)
{
    if (self->n_threads == 1) {
        /* This may be one of the threads that share the starts, so it opens no parallel region. */
        for (int64_t piece = 0; piece < n_pieces && !job_cancelled(self->run, cost); piece++)
            work(context, piece, 0);
        return;
    }
#pragma omp parallel num_threads(self->n_threads)
    {
        float_mode before = flush_denormals();
#pragma omp for schedule(guided) nowait
        for (int64_t piece = 0; piece < n_pieces; piece++)
            if (!job_cancelled(self->run, cost))
                work(context, piece, thread_index());
        set_float_mode(before);
    }
}

static linear_form open_form(int64_t n_slices, int64_t n_slots, arena *memory)
{
    return (linear_form){ARENA_ARRAY(memory, vec, n_slices),
                         ARENA_ARRAY(memory, vec, n_slices * n_slots)};
}

lookup open_lookup(const mixture_shape *shape, const entry_table *rows, int n_threads,
                   arena *memory, job *run)
{
    lookup self = {shape, rows, count_slices(shape), n_threads, run, .parameters = NULL};
    self.logs = open_form(self.n_slices, rows->n_slots, memory);
    self.vetoes = open_form(self.n_slices, rows->n_slots, memory); /* seldom written */
    self.parts = ARENA_ARRAY(memory, vec, 2 * self.n_slices * count_pieces(rows));
    return self;
}

INLINE vec one_where(vec_mask condition) { return vec_where(condition, vec_all(1), vec_all(0)); }

/* These two fill one slice of a column's slots, and return its part of the empty row's log. */
INLINE vec fill_levels(const sparse_column *column, const vec *levels, vec *slot, int64_t stride)
{
    vec usual = vec_all(1), log_usual = {0};
    if (column->usual >= 0) {
        usual = vec_where(levels[column->usual] < DBL_MIN, usual, levels[column->usual]);
        log_usual = vec_log_positive(usual);
    }
    if (column->has_gap_slot)
        *slot = -log_usual, slot += stride;
    for (int32_t k = 0; k < column->n_levels; k++)
        if (k != column->usual)
            *slot = vec_log(levels[k]) - log_usual, slot += stride;
    return log_usual;
}

INLINE vec fill_rate(const sparse_column *column, vec rate, vec *slot, int64_t stride)
{
    if (column->has_gap_slot)
        *slot = rate, slot += stride;
    *slot = vec_log(rate);
    return -rate;
}

static void fill_piece(const void *context, int64_t piece, int thread)
{
    (void)thread;
    const lookup *self = context;
    const entry_table *rows = self->rows;
    const int64_t n_slices = self->n_slices, first = piece * PIECE_COLUMNS;
    const sparse_column *end = rows->columns + smaller(first + PIECE_COLUMNS, rows->n_columns);
    for (int64_t s = 0; s < n_slices; s++) {
        vec sum = {0}, n_vetoes = {0};
        for (const sparse_column *column = rows->columns + first; column < end; column++) {
            const vec *own = self->parameters + s * self->shape->n_rows + column->first_row;
            vec *slot = self->logs.slots + column->first_slot * n_slices + s;
            sum += rows->is_poisson ? fill_rate(column, *own, slot, n_slices)
                                    : fill_levels(column, own, slot, n_slices);
            if (column->usual >= 0)
                n_vetoes += one_where(own[column->usual] < DBL_MIN);
        }
        self->parts[2 * (piece * n_slices + s)] = sum;
        self->parts[2 * (piece * n_slices + s) + 1] = in_real_lanes(self->shape, s, n_vetoes, 0);
    }
}

/* Any entry in a column means that the row lacks the usual level there, so it takes one veto
 * away. */
static void fill_vetoes(const lookup *self)
{
    const sparse_column *column = self->rows->columns, *end = column + self->rows->n_columns;
    for (; column < end; column++)
        for (int64_t s = 0; column->usual >= 0 && s < self->n_slices; s++) {
            vec usual =
                self->parameters[s * self->shape->n_rows + column->first_row + column->usual];
            for (int32_t k = 0; k < column->n_levels - 1 + column->has_gap_slot; k++)
                self->vetoes.slots[(column->first_slot + k) * self->n_slices + s] =
                    -one_where(usual < DBL_MIN);
        }
}

void fill_lookup(lookup *self, const vec *parameters)
{
    const int64_t n_slices = self->n_slices, n_pieces = count_pieces(self->rows);
    self->parameters = parameters, self->has_vetoes = false;
    share_pieces(self, n_pieces, 4 * n_slices * self->rows->n_slots / n_pieces, fill_piece, self);
    for (int64_t s = 0; s < n_slices; s++) {
        vec sum = {0}, n_vetoes = {0};
        for (int64_t piece = 0; piece < n_pieces; piece++) {
            sum += self->parts[2 * (piece * n_slices + s)];
            n_vetoes += self->parts[2 * (piece * n_slices + s) + 1];
        }
        self->logs.empty[s] = sum + vec_log(parameters[s * self->shape->n_rows]);
        self->vetoes.empty[s] = n_vetoes;
        self->has_vetoes |= vec_largest(n_vetoes) > 0;
    }
    if (self->has_vetoes)
        fill_vetoes(self);
}

INLINE void gather_slices(const lookup *self, const linear_form *form, int64_t pattern,
                          bool is_veto, vec *joint, int64_t first, int count)
{
    const entry_table *rows = self->rows;
    const vec *table = form->slots + first;
    const int64_t n_slices = self->n_slices, end = rows->spans[pattern].end;
    vec sum[SLICES_PER_PASS] = {{0}};
    for (int64_t at = rows->spans[pattern].begin; at < end; at++) {
        const vec *slot = table + rows->slots[at] * n_slices;
        vec amount = vec_all(rows->amounts && !is_veto ? rows->amounts[at] : 1);
        for (int s = 0; s < count; s++)
            sum[s] += amount * slot[s];
    }
    for (int s = 0; s < count; s++) {
        vec total = form->empty[first + s] + sum[s], *own = joint + (first + s) * PIECE_PATTERNS;
        *own = is_veto ? vec_where(total > 0, vec_all(-INFINITY), *own) : total;
    }
}

/* Turns log p(x, y) into p(y|x) in place, and returns log p(x). */
INLINE double normalise_joint(const lookup *self, vec *joint)
{
    double peak = leave_log_space(joint, self->n_slices, PIECE_PATTERNS);
    vec sums = {0};
    for (int64_t s = 0; s < self->n_slices; s++)
        sums += joint[s * PIECE_PATTERNS];
    double total = peak > -INFINITY ? vec_sum(sums) : 1;
    for (int64_t s = 0; s < self->n_slices; s++)
        joint[s * PIECE_PATTERNS] = peak > -INFINITY ? joint[s * PIECE_PATTERNS] / total
                                                     : self->parameters[s * self->shape->n_rows];
    return peak + log(total);
}

void find_posteriors(const lookup *self, int64_t first, int64_t size, vec *posteriors,
                     double *log_likelihoods)
{
    for (int64_t p = 0; p < size; p++)
        OVER_SLICES(self->n_slices, gather_slices, self, &self->logs, first + p, false,
                    posteriors + p);
    for (int64_t p = 0; self->has_vetoes && p < size; p++)
        for (int64_t s = 0; s < self->n_slices; s++)
            gather_slices(self, &self->vetoes, first + p, true, posteriors + p, s, 1);
    for (int64_t p = 0; p < size; p++)
        log_likelihoods[p] = normalise_joint(self, posteriors + p);
}
