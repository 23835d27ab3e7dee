/* The terms that are means over the data: log p(x), f(x) and gap(x). */
#ifndef PYLOD_LOD_DATA_H
#define PYLOD_LOD_DATA_H

#include "lod/lod.h"
#include "lod/tally.h"

/* One thread's memory for a strip of rows. */
typedef struct {
    uint32_t *offsets;
    vec *logs, *posterior, *derivatives;
} data_scratch;

#define open_data_scratch PER_ISA(open_data_scratch)
#define add_rows PER_ISA(add_rows)

data_scratch open_data_scratch(const mixture_shape *shape, arena *memory);

/* Adds the rows first ... first + LANES - 1, as far as they exist. */
void add_rows(const lod_problem *problem, const log_table *table, int64_t first,
              const data_scratch *own, tally *total);

#endif
