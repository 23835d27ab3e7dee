/* A network laid out with causes in the vector lanes, and what one row says about them. */
#ifndef PYLOD_NOISY_OR_EVIDENCE_H
#define PYLOD_NOISY_OR_EVIDENCE_H

#include "common/arena.h"
#include "common/simd_math.h"
#include "noisy_or/noisy_or.h"

/* A product of this many probabilities, none below EDGE, cannot underflow. */
enum { FACTORS_PER_LOG = 32 };

/* A slice is LANES neighbouring causes. Spare lanes hold causes that touch nothing. */
typedef struct {
    const network *net;
    const double *leaks;
    int64_t n_slices;
    /* This holds 1 - a, by [finding][slice]. It is the only large table, so that it stays in the
     * cache. */
    vec *keep;
    vec *total_cost, *logits; /* [slice]: -sum_i log(1 - a_ji), and the prior's log odds */
    double *leak_cost, total_leak_cost, log_prior_of_none;
} link_tables;

/* What one row says: log p(x | y) = -leak_cost - sum_j y_j cost_j + the sum over `on` of log
 * p_i(y). */
typedef struct {
    int32_t *on;
    int64_t n_on;
    vec *cost, *product; /* [slice]; the second is scratch */
    double leak_cost;
} evidence;

INLINE double *lanes_of(const vec *slices) { return (double *)slices; }

/* With `faded`, each cause is replaced by its mean effect: a_ji becomes p(y_j = 1) a_ji. */
static inline link_tables lay_out_links(arena *memory, const network *net, bool faded)
{
    int64_t n_causes = net->n_causes, n_findings = net->n_findings;
    int64_t n_slices = ceil_div(n_causes, LANES);
    link_tables self = {.net = net, .n_slices = n_slices};
    self.leaks = net->activations + n_causes * n_findings;
    self.keep = ARENA_ARRAY(memory, vec, n_findings * n_slices);
    self.total_cost = ARENA_ARRAY(memory, vec, n_slices);
    self.logits = ARENA_ARRAY(memory, vec, n_slices);
    self.leak_cost = ARENA_ARRAY(memory, double, n_findings);
    if (memory->failed)
        return self;
    for (int64_t j = 0; j < n_causes; j++) {
        lanes_of(self.logits)[j] = log(net->priors[j]) - log1p(-net->priors[j]);
        self.log_prior_of_none += log1p(-net->priors[j]);
    }
    for (int64_t i = 0; i < n_findings; i++) {
        self.total_leak_cost += self.leak_cost[i] = -log1p(-self.leaks[i]);
        double *keep = lanes_of(self.keep + i * n_slices);
        for (int64_t j = 0; j < n_causes; j++)
            keep[j] = 1 - net->activations[j * n_findings + i] * (faded ? net->priors[j] : 1);
        for (int64_t j = n_causes; j < n_slices * LANES; j++)
            keep[j] = 1;
    }
    for (int64_t s = 0; s < n_slices; s++)
        for (int64_t i = 0; i < n_findings;) {
            vec product = vec_all(1);
            for (int64_t end = smaller(i + FACTORS_PER_LOG, n_findings); i < end; i++)
                product *= self.keep[i * n_slices + s];
            self.total_cost[s] -= vec_log_positive(product);
        }
    return self;
}

static inline int64_t longest_row(const sparse_rows *rows)
{
    int64_t longest = 0;
    for (int64_t row = 0; row < rows->n_rows; row++)
        longest = larger(longest, rows->starts[row + 1] - rows->starts[row]);
    return longest;
}

static inline evidence new_evidence(arena *memory, const link_tables *links, int64_t longest)
{
    return (evidence){.on = ARENA_ARRAY(memory, int32_t, longest),
                      .cost = ARENA_ARRAY(memory, vec, links->n_slices),
                      .product = ARENA_ARRAY(memory, vec, links->n_slices)};
}

static inline void read_row(evidence *self, const link_tables *links, const sparse_rows *rows,
                            int64_t row)
{
    int64_t n_slices = links->n_slices;
    vec *restrict product = self->product;
    memcpy(self->cost, links->total_cost, (size_t)n_slices * sizeof *self->cost);
    self->leak_cost = links->total_leak_cost;
    self->n_on = 0;
    for (int64_t at = rows->starts[row], last = rows->starts[row + 1]; at < last;) {
        for (int64_t s = 0; s < n_slices; s++)
            product[s] = vec_all(1);
        for (int64_t end = smaller(at + FACTORS_PER_LOG, last); at < end; at++) {
            int32_t i = rows->findings[at];
            if (rows->codes[at] == 1)
                self->on[self->n_on++] = i;
            self->leak_cost -= links->leak_cost[i];
            const vec *keep = links->keep + i * n_slices;
            for (int64_t s = 0; s < n_slices; s++)
                product[s] *= keep[s];
        }
        for (int64_t s = 0; s < n_slices; s++)
            self->cost[s] += vec_log_positive(product[s]);
    }
}

/* Until now, cause j's exposure holds only minus what the gaps take away. This adds its
 * presence. */
static inline void complete_exposure(const tallies *sums, int64_t j, int64_t n_findings)
{
    for (int64_t i = j * n_findings; i < (j + 1) * n_findings; i++)
        sums->exposure[i] = fmax(sums->exposure[i] + sums->presence[j], 0);
}

#endif
