/* The kinds of term, and what a wrapper must know of each to check its shapes. */
#ifndef PYLOD_KINDS_H
#define PYLOD_KINDS_H

#include "common/mixture.h"

/* Each NAME is a `term_kind PER_ISA(NAME_term)` in this folder. */
#define TERM_KINDS(KIND)                                                                         \
    KIND(free_prior) KIND(product_prior) KIND(logit_prior) KIND(chain_prior)                     \
    KIND(free_tables) KIND(adjacent_logits) KIND(joint_table) KIND(normal) KIND(poisson)         \
    KIND(correlated)

/* Returns a kind's name, or NULL past the last kind. Every instruction set gives the same answers
 * here, so the wrappers call the portable copies. */
const char *name_of_kind_portable(int kind);

/* Sets the term's n_rows and n_statistics. Returns false if its columns or settings do not suit its
 * kind. */
bool measure_term_portable(const mixture_shape *shape, model_term *self);

#endif
