/* Exhaustive search for the best deterministic map from the states of X to the states of Y. */
#ifndef PYLOD_ASSIGN_H
#define PYLOD_ASSIGN_H

#include "common/isa.h"
#include "common/job.h"

enum { MAX_ITEMS = 64 };

typedef struct {
    const double *shares; /* p(x) of each item: each state of X */
    int n_items;          /* from 1 to MAX_ITEMS */
    int most_blocks;      /* the states of Y, of which some may stay unused */
    bool by_lod;          /* the lowest LOD, or else the highest mutual information */
} assign_problem;

typedef struct {
    /* Writes each item's block, numbered by first appearance, and counts the partitions tried.
     * Of equally good partitions, the first in dictionary order wins. */
    status (*search)(const assign_problem *problem, uint8_t *blocks, int64_t *n_tried, job *run);
} assign_kernels;

ISA_DECLARE(assign_kernels, assign_kernels);
#define assign_kernels_for(isa) ISA_CHOOSE(assign_kernels, isa)

#endif
