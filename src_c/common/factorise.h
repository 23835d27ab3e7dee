/* Replaces a distribution over joint latent states by the product of its marginals. */
#ifndef PYLOD_FACTORISE_H
#define PYLOD_FACTORISE_H

#include "common/slices.h"

/* Returns how many vecs of scratch memory the functions below need. */
INLINE int64_t factorise_scratch_size(const mixture_shape *shape)
{
    return 2 * count_slices(shape) * LANES + shape->n_latents;
}

/* Factorises LANES distributions at once, one in each lane, without changing their totals. `states`
 * has one vec for each state. */
INLINE void factorise_lanes(const mixture_shape *shape, vec *states, vec *marginals)
{
    /* Sum out the slowest latent, then the next, keeping each one's marginal. */
    int64_t size = shape->n_states;
    for (int64_t j = 0; j < shape->n_latents; j++) {
        size /= shape->latent_sizes[j];
        for (int64_t k = 0; k < shape->latent_sizes[j]; k++) {
            vec marginal = {0};
            for (int64_t y = 0; y < size; y++) {
                marginal += states[k * size + y];
                if (k > 0)
                    states[y] += states[k * size + y];
            }
            *marginals++ = marginal;
        }
    }
    vec inverse_total = 1.0 / vec_max(states[0], vec_all(0x1p-1000));
    for (int64_t j = shape->n_latents - 1; j >= 0; j--) {
        for (int64_t k = shape->latent_sizes[j] - 1; k >= 0; k--) {
            vec factor = *--marginals * inverse_total;
            for (int64_t y = 0; y < size; y++)
                states[k * size + y] = states[y] * factor;
        }
        size *= shape->latent_sizes[j];
    }
}

/* Factorises LANES neighbouring patterns whose slices lie `stride` apart. */
INLINE void factorise_patterns(const mixture_shape *shape, vec *joint, int64_t stride, vec *scratch)
{
    int64_t n_slices = count_slices(shape);
    for (int64_t s = 0; s < n_slices; s++)
        vec_transpose(joint + s * stride, scratch + s * LANES);
    factorise_lanes(shape, scratch, scratch + n_slices * LANES);
    for (int64_t s = 0; s < n_slices; s++)
        vec_transpose(scratch + s * LANES, joint + s * stride);
}

#endif
