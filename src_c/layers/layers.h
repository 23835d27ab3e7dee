/* Learning and sampling in layered nets of stochastic units, in single precision.
 *
 * One shape covers every model: `depth` directed layers under an RBM. An RBM alone has depth 0,
 * and the independent units that top a sigmoid belief net are an RBM with no hidden units.
 *
 * States are 0 or 1 and mostly 0, so a product with weights is a sum of the rows of the units
 * that are on. Each row of a batch owns a random stream, and each weight is updated by one
 * thread, so no result depends on the number of threads. */
#ifndef PYLOD_LAYERS_H
#define PYLOD_LAYERS_H

#include "common/isa.h"
#include "common/job.h"

/* Weights are cut into panels of this many outputs, so that one panel stays in the cache. */
enum { PANEL = 64 };

/* A variable of K levels owns K - 1 units, at most one of them on. Binary ones own one each. */
typedef struct {
    int32_t n_units, n_variables;
    const int32_t *ends; /* one past each variable's last unit */
} layout;

/* A parameter, and the running means of its gradient and of its squared gradient. */
typedef struct {
    float *value, *mean, *square;
} parameter;

/* Gives one layer's logits from another's states. Both widths are padded to whole panels. */
typedef struct {
    parameter weights; /* [panel][input][PANEL] */
    parameter bias;
    float *centre; /* the running mean of the inputs */
} projection;

/* up[k] leads from layer k to k + 1 and down[k] back. The last pair is the RBM's. */
typedef struct {
    int depth;
    layout *layouts; /* depth + 2 of them */
    projection *up, *down;
} network;

/* A mixture of at most PANEL classes over an RBM's visible layer, within each of which the
 * variables are independent (see modes.h). */
typedef struct {
    int32_t n_classes;
    projection classes;  /* from a state to log q(x, k) */
    const float *logits; /* [class][unit], padded to whole panels */
    const float *shares;
    const float *log_parts; /* a whole panel, none above 0 */
} mixture;

/* What is known of the visible layer, where that is not a whole state. */
typedef struct {
    int64_t n_rows;
    /* This is NULL, or holds by [row][unit] the chance of being on, with NaN in a gap. */
    const float *cells;
    const float *shares; /* [row][class]: the mixture's posterior. If NULL, gaps never jump */
} evidence;

typedef struct {
    const double *betas; /* if the first is 0, chains begin with a draw from the mixture */
    int64_t n_betas;
    int64_t jump_period; /* in steps; 0 for none */
} schedule;

typedef struct {
    int64_t batch_size;
    int64_t n_gibbs_steps;
    int64_t n_samples;     /* for each row; more than one makes wake-sleep reweighted */
    bool persistent;       /* or else the RBM's chains start at the data */
    bool learn_directed;   /* or else the directed layers only carry rows up to the RBM */
    bool fill_gaps;        /* or else the evidence has none, and `data` is only read */
    bool adaptive;         /* Adam, or else plain momentum */
    double first_rate, last_rate;
    double momentum, weight_decay;
    double centre_rate;    /* how fast the centres follow the data */
} training;

typedef struct {
    /* Trains for one pass over data[order]. `chains` holds batch_size states of the RBM's hidden
     * layer, and they jump if there are `modes`. With evidence, `data` holds a guess at each row's
     * gaps: a chain of its own, which moves whenever the row is visited. Under directed layers the
     * evidence has no gaps, and each visit draws the row afresh from its chances.
     *
     * With `labels`, the last variable of the RBM's visible layer is a label: each row of data
     * turns on its unit labels[row], and the weights that lead down from it do not learn. */
    status (*train)(const network *, const training *, const mixture *modes, evidence,
                    uint8_t *data, const int32_t *labels, const int64_t *order, int64_t n_rows,
                    uint8_t *chains, int64_t *n_updates, uint64_t seed, job *run);

    /* Draws every hidden layer once for each row. states[k] is layer k, and states[0] is only
     * read. */
    status (*ascend)(const network *, uint8_t *const *states, int64_t n_rows, uint64_t seed,
                     job *run);

    /* Finds log p*(x, h) - log q(h | x) for n_samples draws of h for each row, where p* lacks the
     * RBM's log Z and has its hidden layer summed out. */
    status (*weigh)(const network *, const uint8_t *data, int64_t n_rows, int64_t n_samples,
                    double *log_weights, uint64_t seed, job *run);

    /* Takes one Gibbs step of an RBM for each of betas[1:], under the p_beta of modes.h, and sums
     * each chain's log importance weight. `visible` is read and written. Each row of evidence has
     * an equally long run of the chains. */
    status (*anneal)(const network *, const mixture *base, evidence, const schedule *,
                     uint8_t *visible, int64_t n_chains, double *log_weights, uint64_t seed,
                     job *run);
} layers_kernels;

ISA_DECLARE(layers_kernels, layers_kernels);
#define layers_kernels_for(isa) ISA_CHOOSE(layers_kernels, isa)

#ifdef PYLOD_ISA
#define train_kernel PER_ISA(train)
#define ascend_kernel PER_ISA(ascend)
#define weigh_kernel PER_ISA(weigh)
#define anneal_kernel PER_ISA(anneal)

status train_kernel(const network *net, const training *settings, const mixture *modes,
                    evidence given, uint8_t *data, const int32_t *labels, const int64_t *order,
                    int64_t n_rows, uint8_t *chains, int64_t *n_updates, uint64_t seed, job *run);
status ascend_kernel(const network *net, uint8_t *const *states, int64_t n_rows, uint64_t seed,
                     job *run);
status weigh_kernel(const network *net, const uint8_t *data, int64_t n_rows, int64_t n_samples,
                    double *log_weights, uint64_t seed, job *run);
status anneal_kernel(const network *net, const mixture *base, evidence given, const schedule *plan,
                     uint8_t *visible, int64_t n_chains, double *log_weights, uint64_t seed,
                     job *run);
#endif

#endif
