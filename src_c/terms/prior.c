/* The prior p(y), as a free table or as a product over the latents. */
#include "common/factorise.h"
#include "terms/term.h"

static bool measure(const mixture_shape *shape, model_term *self)
{
    (void)shape;
    return !self->n_variables && !self->n_settings;
}

static void maximise_free(const mixture_shape *shape, const model_term *self, const m_step *step)
{
    (void)self;
    int64_t n_slices = count_slices(shape);
    vec total = {0};
    for (int64_t s = 0; s < n_slices; s++) {
        vec pseudo_count = in_real_lanes(shape, s, vec_all(step->pseudo_count), 0);
        vec count = step->statistics[s * shape->n_statistics] + pseudo_count;
        total += step->next[s * shape->n_rows] = count;
    }
    double inverse = 1 / vec_sum(total);
    for (int64_t s = 0; s < n_slices; s++)
        step->next[s * shape->n_rows] *= inverse;
}

static void maximise_product(const mixture_shape *shape, const model_term *self, const m_step *step)
{
    maximise_free(shape, self, step);
    if (shape->n_latents == 1)
        return;
    vec *states = step->scratch;
    for (int64_t y = 0; y < shape->n_states; y++)
        states[y] = vec_all(*cell_of(step->next, shape->n_rows, 0, y));
    factorise_lanes(shape, states, states + shape->n_states);
    for (int64_t y = 0; y < shape->n_states; y++)
        *cell_of(step->next, shape->n_rows, 0, y) = states[y][0];
}

const term_kind PER_ISA(free_prior_term) = {"free_prior", measure, .maximise = maximise_free};
const term_kind PER_ISA(product_prior_term) = {"product_prior", measure,
                                               .maximise = maximise_product};
