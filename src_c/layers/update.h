/* Moves a projection up its gradient.
 *
 * Steps are taken in centred coordinates, logits = (input - centre) W + shifted bias, where the
 * weights and the bias interfere far less. So a step dW moves the plain bias by -centre dW. */
#ifndef PYLOD_LAYERS_UPDATE_H
#define PYLOD_LAYERS_UPDATE_H

#include "layers/batch.h"

#define SQUARE_MEMORY 0.999 /* Adam's second decay rate */

/* The optimiser's settings at one update. They include the corrections for running means that began
 * at zero. */
typedef struct {
    float rate, momentum, weight_decay, square_correction, centre_rate;
    bool adaptive;
} step_rule;

/* Takes a vector of gradients into the running means and gives the step that they ask for. */
INLINE fvec step_for(step_rule rule, parameter moved, int64_t at, fvec gradient)
{
    fvec mean = gradient + rule.momentum * (fvec_load(moved.mean + at) - gradient);
    fvec_store(moved.mean + at, mean);
    if (!rule.adaptive)
        return rule.rate * mean;
    fvec square = (float)SQUARE_MEMORY * fvec_load(moved.square + at) +
                  (float)(1 - SQUARE_MEMORY) * gradient * gradient;
    fvec_store(moved.square + at, square);
    /* The floor keeps the gradient of a unit that is hardly ever on from being blown up. */
    return rule.rate * mean * fvec_rough_rsqrt(square * rule.square_correction + 1e-8f);
}

INLINE void add_to(float *values, fvec change) { fvec_store(values, fvec_load(values) + change); }

/* A batch's states by unit: for each, the rows in which it is on, in rising order. */
typedef struct {
    int32_t *rows, *count;
    int64_t stride;
} unit_rows;

/* The gradient is the sum over `rows` of (input - centre) times the errors on the far side. */
typedef struct {
    crossing at;
    direction way;
    span rows;
    const unit_rows *inputs;
    step_rule rule;
} update;

#define step_rule_at PER_ISA(step_rule_at)
#define list_by_unit PER_ISA(list_by_unit)
#define update_panels PER_ISA(update_panels)
#define mirror_panels PER_ISA(mirror_panels)

/* `progress` runs from 0 to 1 over a pass. */
step_rule step_rule_at(const training *settings, double progress, int64_t n_updates);

void list_by_unit(const unit_rows *self, const layer *states, span rows);

/* Updates these panels. It is a task for `share_out`, whose context is an `update`. */
void update_panels(void *context, span panels);

/* Copies the RBM's new upward weights into its downward ones, with the bias that centres them.
 * A task for `share_out`, whose context is the RBM's two crossings: down, then up. */
void mirror_panels(void *context, span panels);

#endif
