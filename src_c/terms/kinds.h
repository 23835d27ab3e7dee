/* The kinds of term, and what a wrapper must know of each to check its shapes. */
#ifndef PYLOD_KINDS_H
#define PYLOD_KINDS_H

#include <stdint.h>

/* Each NAME is a `term_kind PER_ISA(NAME_term)` in this folder. */
#define TERM_KINDS(KIND) KIND(free_prior) KIND(product_prior) KIND(free_tables) KIND(normal)

typedef struct {
    const char *name;
    int64_t n_settings;
    int64_t n_rows, n_statistics; /* per column of a dense term; zero for a table map */
} term_sizes;

/* NULL past the last kind. Every instruction set gives the same answer. */
const term_sizes *sizes_of_kind_portable(int kind);

#endif
