/* Moves that take an RBM's chains from one mode to another, and chains that hold some units fixed.
 *
 * Gibbs sampling cannot cross the valley between two clusters. A jump proposes a whole new state
 * from a mixture of products, q(x) = sum over k of exp(offset_k + logits_k . x), and Metropolis'
 * rule accepts it, so the chain's distribution is kept however poor q is. */
#ifndef PYLOD_LAYERS_MODES_H
#define PYLOD_LAYERS_MODES_H

#include "layers/batch.h"

/* A walk holds chains of an RBM alone, under
 *
 *     p_beta(x, y, k) ~ exp(beta (x'Wy + b'x + c'y + log_part_k) + (1 - beta) log q(x, k)).
 *
 * Classes that overlap have parts that add up to 1. Without those, a mode that ten classes cover
 * would swell tenfold along the way. */
typedef struct {
    network rbm;
    batch chains;        /* these rows belong to the batch that the walk was opened on */
    batch trial;         /* a proposal for each of them */
    const mixture *base; /* may be NULL, if beta stays at 1 and nothing jumps */
    evidence given;
    int64_t *sources;    /* each chain's row of the evidence, or -1 if it has none */
} walk;

#define walk_open PER_ISA(walk_open)
#define hold PER_ISA(hold)
#define draw_from_base PER_ISA(draw_from_base)
#define log_tempered_ratio PER_ISA(log_tempered_ratio)
#define gibbs_step PER_ISA(gibbs_step)
#define jump PER_ISA(jump)

/* Opens a walk for the RBM at the top of a batch's net. No chain has evidence yet. */
void walk_open(walk *self, arena *memory, const batch *whole, const mixture *base, evidence given,
               int64_t n_rows);

/* Draws each unit that has evidence with its given chance, and leaves the gaps alone. */
void hold(const walk *self, int64_t row);

/* Sets a chain's visible state to an exact draw from q, given the evidence. */
void draw_from_base(const walk *self, int64_t row);

/* The functions below need the hidden logits to be those of the visible states. The two moves keep
 * them so. */

/* Returns the change in log p*_beta(x) as beta goes from one value to another. */
double log_tempered_ratio(const walk *self, int64_t row, float before, float after);

void gibbs_step(const walk *self, span rows, float beta);

/* Proposes a jump to each chain, and returns the number that took it. */
int64_t jump(const walk *self, span rows, float beta);

#endif
