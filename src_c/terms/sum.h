/* Functions over all the terms of a model at once, which is how the kernels see them. */
#ifndef PYLOD_SUM_H
#define PYLOD_SUM_H

#include "common/factorise.h"
#include "terms/term.h"

#define maximise_terms PER_ISA(maximise_terms)
#define smoothing_penalty PER_ISA(smoothing_penalty)
#define add_pseudo_counts PER_ISA(add_pseudo_counts)
#define confine_leap PER_ISA(confine_leap)
#define tile_reals PER_ISA(tile_reals)
#define prepare_terms PER_ISA(prepare_terms)
#define add_log_densities PER_ISA(add_log_densities)
#define tally_terms PER_ISA(tally_terms)
#define has_rough_forms PER_ISA(has_rough_forms)
#define prepare_roughly PER_ISA(prepare_roughly)
#define add_rough_log_densities PER_ISA(add_rough_log_densities)
#define tally_roughly PER_ISA(tally_roughly)
#define finish_roughly PER_ISA(finish_roughly)

INLINE int64_t m_step_scratch_size(const mixture_shape *shape)
{
    return factorise_scratch_size(shape) + shape->n_statistics - shape->n_probabilities;
}

void maximise_terms(const mixture_shape *shape, const m_step *step);

/* Returns pseudo_count times the sum of the logs of all probabilities. */
double smoothing_penalty(const mixture_shape *shape, double pseudo_count, const vec *parameters);

/* Adds pseudo_counts[row] to each row of counts. Returns the sum of those pseudo-counts times the
 * logs of their probabilities. */
double add_pseudo_counts(const mixture_shape *shape, const double *pseudo_counts,
                         const vec *parameters, vec *statistics);

/* Brings a leap back into range. It keeps probabilities above zero, from where EM could not raise
 * them. They need not sum to one exactly, since a leap is only ever the input of a step. */
void confine_leap(const mixture_shape *shape, const vec *latest, vec *leap);

/* Copies the real values of `size` patterns from `first` on into whole tiles. It repeats the last
 * pattern to fill the last tile. */
real_block tile_reals(const mixture_shape *shape, const pattern_table *data, int64_t first,
                      int64_t size, double *tiles);

/* Lets each dense term fill its rows of `prepared`, which is shaped like the statistics. */
void prepare_terms(const mixture_shape *shape, const vec *parameters, vec *prepared);

void add_log_densities(const e_step *step);
void tally_terms(const e_step *step);

/* The first of these tells whether every dense term has a `rough_form`. If so, the others call that
 * form's functions for each. */
bool has_rough_forms(const mixture_shape *shape);
bool prepare_roughly(const rough_start *start);
void add_rough_log_densities(const strip *part);
void tally_roughly(const strip *part);
double finish_roughly(const rough_start *start);

#endif
