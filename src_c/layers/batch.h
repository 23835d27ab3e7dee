/* A batch of rows on its way through a network, and how it is shared among threads. */
#ifndef PYLOD_LAYERS_BATCH_H
#define PYLOD_LAYERS_BATCH_H

#include "layers/layer.h"

enum { PANEL_VECTORS = PANEL / FLANES };

/* This many rows visit a panel together, which is enough to reuse it and few enough to stay in the
 * cache. */
enum { BLOCK_ROWS = 128 };

typedef struct {
    int64_t begin, end;
} span;

typedef struct {
    job *run;
    const network *net;
    layer *layers;
    stream *streams;     /* one for each row */
    double work_per_row; /* of one pass up and down, on the narrowest vectors */
} batch;

/* Rows are taken a batch at a time, so that memory does not grow with their number. */
INLINE int64_t rows_per_batch(const job *run, int64_t n_rows)
{
    return smaller(n_rows, (int64_t)run->n_threads * BLOCK_ROWS);
}

/* Adds to `sum` the first PANEL entries of the listed rows of `table`. */
INLINE void add_rows(fvec *sum, const float *table, int64_t stride, const int32_t *rows,
                     int64_t n_rows)
{
    for (int64_t i = 0; i < n_rows; i++) {
        const float *row = __builtin_assume_aligned(table + rows[i] * stride, sizeof(fvec));
#pragma GCC unroll 16
        for (int v = 0; v < PANEL_VECTORS; v++)
            sum[v] += fvec_load(row + v * FLANES);
    }
}

/* The parts of the net that carry a signal between layers k and k + 1. */
typedef struct {
    const projection *through;
    const layer *from, *to;
} crossing;

INLINE crossing crossing_at(const batch *self, int k, direction way)
{
    const layer *lower = &self->layers[k], *upper = lower + 1;
    return way == UP ? (crossing){&self->net->up[k], lower, upper}
                     : (crossing){&self->net->down[k], upper, lower};
}

#define batch_open PER_ISA(batch_open)
#define seed_rows PER_ISA(seed_rows)
#define share_out PER_ISA(share_out)
#define project PER_ISA(project)
#define propagate PER_ISA(propagate)
#define recognise PER_ISA(recognise)
#define predict PER_ISA(predict)
#define log_weight PER_ISA(log_weight)

batch batch_open(arena *memory, job *run, const network *net, int64_t n_rows);

/* Gives `rows` the streams numbered from `first` on. */
void seed_rows(const batch *self, span rows, uint64_t seed, int64_t first);

/* Runs `task` on equal spans of at most `longest` items, until all are done or the job stops. */
void share_out(job *run, void (*task)(void *context, span items), void *context,
               int64_t n_items, int64_t longest, double work_per_item);

/* Sets the logits on the far side of crossing k from the states on the near side. */
void project(const batch *self, int k, direction way, span rows);

/* Draws the far side of crossing k given the near side. */
void propagate(const batch *self, int k, direction way, span rows);

/* Draws the directed layers given the bottom one, and sets the RBM's hidden logits. */
void recognise(const batch *self, span rows);

/* Sets the logits of every directed layer in one direction, leaving the states alone. */
void predict(const batch *self, direction way, span rows);

/* Returns log p*(x, h) - log q(h | x) of a row that has been recognised and predicted downwards. */
double log_weight(const batch *self, int64_t row);

#endif
