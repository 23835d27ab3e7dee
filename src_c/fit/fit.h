/* Fits the label models by EM or by exact wake-sleep. The two differ only in whether the E-step
 * uses the posterior or the product of its marginals. */
#ifndef PYLOD_FIT_H
#define PYLOD_FIT_H

#include "common/isa.h"
#include "common/job.h"
#include "common/mixture.h"
#include "sparse/sparse.h"

typedef struct {
    bool product_posterior; /* CI and ICI: wake-sleep in place of EM */
    bool accelerate;
    double pseudo_count; /* as a part of the total weight */
    double tol;
    int64_t max_iter;
    /* If this is set, it does the E-steps for data held elsewhere. A non-zero result cancels the
     * job. */
    int (*remote_expect)(void *context, int64_t n_tables, const double *parameters,
                         double *statistics, double *log_likelihoods);
    void *remote_context;
    /* If this is set, it holds a further pseudo-count for each row of probabilities. */
    const double *pseudo_counts;
} fit_plan;

/* Each array has one entry per start. `parameters` holds the starting points and receives the
 * results. */
typedef struct {
    int64_t n_starts, trace_length;
    double *parameters, *log_likelihood, *objective;
    double *trace; /* the objective after 0, 1, 2, ... steps, as far as there is room */
    int64_t *n_iter;
    uint8_t *converged;
} start_table;

/* Says how the patterns form sequences, if the prior is a chain. See chain.h for pieces and
 * bundles. Whatever is given per piece or per pattern comes as TILE neighbouring values. */
typedef struct {
    int64_t n_bundles;
    const int64_t *edges; /* bundle b has the tiles edges[b] ... edges[b + 1] - 1 */
    const double *lengths, *is_start; /* per piece: its steps, and 1 if it begins a sequence */
    /* The first bundles are those of long sequences, whose pieces follow each other in time. All
     * but the last pieces of each are as long as their bundles. */
    int64_t n_cut;
    const int64_t *cuts; /* long sequence i has the bundles cuts[i] ... cuts[i + 1] - 1 */
    /* These hold the covariates of the first state by bundle and term, and those of the moves by
     * tile and term. Each is NULL if there are none. */
    const double *first_terms, *move_terms;
} chain_table;

/* A source holds patterns that are laid out for one shape. It keeps a pointer to that shape, but
 * none to the caller's patterns. */
typedef struct source source;

typedef struct {
    /* `log_constant` is the part of sum_x share(x) log p(x) that no parameter changes.
     * `chain` is NULL for independent rows. The source keeps a pointer to it. */
    status (*open_source)(const mixture_shape *shape, const pattern_table *data,
                          const chain_table *chain, double log_constant, source **opened, job *run);
    /* This one keeps a pointer to `data` too. */
    status (*open_sparse_source)(const mixture_shape *shape, const entry_table *data,
                                 const double *shares, double log_constant, source **opened,
                                 job *run);
    void (*close_source)(source *data);
    /* `data` is NULL if the plan has a remote E-step. */
    status (*fit)(const mixture_shape *shape, const source *data, const fit_plan *plan,
                  start_table *starts, job *run);
    /* Takes one E-step, which gives the sufficient statistics and sum_x share(x) log p(x). */
    status (*expect_once)(const source *data, bool product_posterior, const double *parameters,
                          double *statistics, double *log_likelihood, job *run);
} fit_kernels;

ISA_DECLARE(fit_kernels, fit_kernels);
#define fit_kernels_for(isa) ISA_CHOOSE(fit_kernels, isa)

#endif
