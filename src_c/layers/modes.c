/* Takes the Gibbs steps and the jumps of an RBM's chains, at any temperature (see modes.h). */
#include "layers/modes.h"

void walk_open(walk *self, arena *memory, const batch *whole, const mixture *base, evidence given,
               int64_t n_rows)
{
    const network *net = whole->net;
    int top = net->depth;
    *self = (walk){.chains = *whole, .base = base, .given = given};
    self->rbm = (network){0, net->layouts + top, net->up + top, net->down + top};
    self->trial = batch_open(memory, whole->run, &self->rbm, n_rows);
    self->sources = ARENA_ARRAY(memory, int64_t, n_rows);
    if (memory->failed)
        return;
    self->chains.net = &self->rbm;
    self->chains.layers += top;
    for (int64_t row = 0; row < n_rows; row++)
        self->sources[row] = -1;
}

static const float *cells_of(const walk *self, int64_t row)
{
    int64_t source = self->sources[row];
    return source < 0 ? NULL : self->given.cells + source * self->rbm.layouts->n_units;
}

/* Makes `to` the state that equals `held` where the row has evidence, and `guessed` in its gaps.
 * `to` may be either of them. */
static void merge(const walk *self, int64_t row, const layer *to, const layer *held,
                  const layer *guessed)
{
    const float *cells = cells_of(self, row);
    /* Downward logits are spent once a state is drawn, so the trial's serve as scratch. */
    void *scratch = logits_of(self->trial.layers, DOWN, row);
    int32_t n_on = 0;
    const layer *parts[] = {held, guessed};
    for (int is_gap = 0; is_gap < 2; is_gap++) {
        const int32_t *on = units_on(parts[is_gap], row);
        for (int32_t i = 0; i < parts[is_gap]->n_on[row]; i++) {
            memcpy((int32_t *)scratch + n_on, on + i, sizeof *on);
            n_on += (cells[on[i]] != cells[on[i]]) == is_gap;
        }
    }
    memcpy(units_on(to, row), scratch, (size_t)n_on * sizeof n_on);
    to->n_on[row] = n_on;
}

void hold(const walk *self, int64_t row)
{
    const layer *visible = self->chains.layers, *trial = self->trial.layers;
    draw_with_chances(trial, row, cells_of(self, row), &self->chains.streams[row]);
    merge(self, row, visible, trial, visible);
}

/* Draws the trial state, which keeps the chain's own held units. */
static void draw_trial(const walk *self, int64_t row, const float *logits)
{
    const layer *trial = self->trial.layers;
    draw(trial, row, logits, &self->chains.streams[row]);
    if (self->sources[row] >= 0)
        merge(self, row, trial, self->chains.layers, trial);
}

static void adopt_trial(const walk *self, int64_t row)
{
    const layer *visible = self->chains.layers, *trial = self->trial.layers;
    visible->n_on[row] = trial->n_on[row];
    memcpy(units_on(visible, row), units_on(trial, row),
           (size_t)trial->n_on[row] * sizeof *trial->on);
}

static const float *draw_class(const walk *self, int64_t row, const float *shares, float total)
{
    int k = 0;
    double left = stream_uniform(&self->chains.streams[row]) * total;
    while (k < self->base->n_classes - 1 && (left -= shares[k]) >= 0)
        k++;
    return self->base->logits + k * self->chains.layers->width;
}

static void propose(const walk *self, int64_t row)
{
    const float *shares = self->base->shares;
    if (self->sources[row] >= 0)
        shares = self->given.shares + self->sources[row] * self->base->n_classes;
    draw_trial(self, row, draw_class(self, row, shares, 1));
}

void draw_from_base(const walk *self, int64_t row)
{
    propose(self, row);
    adopt_trial(self, row);
}

/* Fills `scores` with log q(x, k) for every class, less the largest of them, which it returns. */
static float score_classes(const walk *self, const layer *states, int64_t row, float *scores)
{
    fvec sum[PANEL_VECTORS];
    for (int v = 0; v < PANEL_VECTORS; v++)
        sum[v] = fvec_load(self->base->classes.bias.value + v * FLANES);
    add_rows(sum, self->base->classes.weights.value, PANEL, units_on(states, row),
             states->n_on[row]);
    fvec best = fvec_all(-INFINITY);
    for (int v = 0; v < PANEL_VECTORS; v++)
        best = fvec_max(best, fvec_where(counting_from(v * FLANES) < self->base->n_classes,
                                         sum[v], best));
    float largest = best[0];
    for (int lane = 1; lane < FLANES; lane++)
        largest = best[lane] > largest ? best[lane] : largest;
    for (int v = 0; v < PANEL_VECTORS; v++)
        fvec_store(scores + v * FLANES, sum[v] - largest);
    return largest;
}

/* Fills `powers` with exp(power scores + (1 - power) log_parts), and returns their sum. */
static float raise_scores(const walk *self, const float *scores, float power, float *powers)
{
    fvec sum = {0};
    for (int32_t k = 0; k < self->base->n_classes; k += FLANES) {
        fvec logs =
            power * fvec_load(scores + k) + (1 - power) * fvec_load(self->base->log_parts + k);
        fvec raised = fvec_where(counting_from(k) < self->base->n_classes,
                                 fvec_exp_minus_abs(logs), (fvec){0});
        fvec_store(powers + k, raised);
        sum += raised;
    }
    float total = 0;
    for (int lane = 0; lane < FLANES; lane++)
        total += sum[lane];
    return total;
}

/* A standing holds the parts of log p*_beta(x) that do not depend on beta. */
typedef struct {
    float scores[PANEL], largest;
    double linear;
    const layer *hidden;
    const float *logits;
} standing;

static standing standing_of(const walk *self, const batch *states, int64_t row)
{
    standing at;
    at.largest = score_classes(self, states->layers, row, at.scores);
    at.linear = sum_where_on(states->layers, row, self->rbm.down->bias.value);
    at.hidden = states->layers + 1;
    at.logits = logits_of(at.hidden, UP, row);
    return at;
}

/* Returns the log of the sum over classes of q(x, k)^power part_k^(1 - power). */
static double log_base(const walk *self, const standing *at, double power)
{
    float powers[PANEL];
    return power * at->largest + log(raise_scores(self, at->scores, (float)power, powers));
}

static double log_tempered(const walk *self, const standing *at, float beta)
{
    return beta * at->linear + log_normaliser(at->hidden, at->logits, beta) +
           log_base(self, at, 1.0 - beta);
}

double log_tempered_ratio(const walk *self, int64_t row, float before, float after)
{
    standing at = standing_of(self, &self->chains, row);
    return log_tempered(self, &at, after) - log_tempered(self, &at, before);
}

/* Turns a row's downward logits into those of p_beta(x | y, k), for a draw of k given x. */
static void blend_with_base(const walk *self, int64_t row, float beta)
{
    const layer *visible = self->chains.layers;
    float scores[PANEL], *logits = logits_of(visible, DOWN, row);
    score_classes(self, visible, row, scores);
    const float *base = draw_class(self, row, scores, raise_scores(self, scores, 1 - beta, scores));
    for (int32_t unit = 0; unit < visible->shape.n_units; unit += FLANES)
        fvec_store(logits + unit,
                   beta * fvec_load(logits + unit) + (1 - beta) * fvec_load(base + unit));
}

void gibbs_step(const walk *self, span rows, float beta)
{
    const batch *all = &self->chains;
    const layer *visible = all->layers, *hidden = visible + 1;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        float *logits = logits_of(hidden, UP, row);
        for (int32_t unit = 0; unit < hidden->shape.n_units; unit += FLANES)
            fvec_store(logits + unit, beta * fvec_load(logits + unit));
        draw(hidden, row, logits, &all->streams[row]);
    }
    project(all, 0, DOWN, rows);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        if (beta < 1)
            blend_with_base(self, row, beta);
        draw_trial(self, row, logits_of(visible, DOWN, row));
        adopt_trial(self, row);
    }
    project(all, 0, UP, rows);
}

/* Returns log p*_beta(x) - log q(x). */
static double log_importance(const walk *self, const batch *states, int64_t row, float beta)
{
    standing at = standing_of(self, states, row);
    return log_tempered(self, &at, beta) - log_base(self, &at, 1);
}

int64_t jump(const walk *self, span rows, float beta)
{
    const layer *hidden = self->chains.layers + 1;
    int64_t n_taken = 0;
    for (int64_t row = rows.begin; row < rows.end; row++)
        propose(self, row);
    project(&self->trial, 0, UP, rows);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        double gain = log_importance(self, &self->trial, row, beta) -
                      log_importance(self, &self->chains, row, beta);
        if (stream_uniform(&self->chains.streams[row]) < exp(fmin(gain, 0))) {
            adopt_trial(self, row);
            memcpy(logits_of(hidden, UP, row), logits_of(self->trial.layers + 1, UP, row),
                   (size_t)hidden->width * sizeof(float));
            n_taken++;
        }
    }
    return n_taken;
}
