/* One algorithm for contrastive divergence, wake-sleep and up-down.
 *
 * The first rows of the batch are fantasies: the RBM's chains, and what they generate below.
 * After them come n_samples rows for each row of data, filled in by the recognition weights.
 * The RBM learns the difference between the two, the generative weights learn from the data
 * (wake), and the recognition weights from the fantasies (sleep). */
#include "common/denormals.h"
#include "layers/modes.h"
#include "layers/update.h"

/* Jumps that no chain takes only cost time, so each such round doubles the wait for the next. */
enum { LONGEST_WAIT = 32 };

typedef struct {
    batch batch;
    const training *settings;
    walk walk; /* of the chains, and of the gaps in the data */
    bool jumps_now;
    atomic_bool has_jumped;
    uint8_t *data;
    const int32_t *labels; /* one for each row of data, or NULL */
    const int64_t *order; /* this batch's rows of data */
    int64_t n_data, n_chains;
    double *shares; /* each row's signed part in the gradient */
    float *sums;    /* one for each unit of the widest layer */
    unit_rows inputs;
} trainer;

static span data_rows(const trainer *self, span items)
{
    int64_t each = self->settings->n_samples;
    return (span){self->n_chains + smaller(items.begin, self->n_data) * each,
                  self->n_chains + smaller(items.end, self->n_data) * each};
}

/* Divides the share of each row of data among its samples, by their importance weights. */
static void assign_shares(const trainer *self, span rows)
{
    int64_t each = self->settings->n_samples;
    for (int64_t first = rows.begin; first < rows.end; first += each) {
        double *shares = self->shares + first, largest = -INFINITY, sum = 0;
        for (int64_t i = 0; i < each; i++) {
            shares[i] = each > 1 ? log_weight(&self->batch, first + i) : 0;
            largest = fmax(largest, shares[i]);
        }
        for (int64_t i = 0; i < each; i++)
            sum += shares[i] = exp(shares[i] - largest);
        for (int64_t i = 0; i < each; i++)
            shares[i] /= sum * (double)self->n_data;
    }
}

/* The samples of one row of data share a draw, since their weights are compared. */
static void draw_grey_row(const trainer *self, int64_t row, const float *chances)
{
    const layer *bottom = self->batch.layers;
    if ((row - self->n_chains) % self->settings->n_samples == 0) {
        draw_with_chances(bottom, row, chances, &self->batch.streams[row]);
        return;
    }
    bottom->n_on[row] = bottom->n_on[row - 1];
    memcpy(units_on(bottom, row), units_on(bottom, row - 1),
           (size_t)bottom->n_on[row] * sizeof *bottom->on);
}

/* Counts the units before the label's, in the RBM's visible layer. */
static int32_t count_features(const trainer *self)
{
    const layout *visible = &self->batch.net->layouts[self->batch.net->depth];
    return visible->n_variables > 1 ? visible->ends[visible->n_variables - 2] : 0;
}

/* Does what `recognise` does, but each row's own label replaces whatever was drawn for the label
 * units. */
static void recognise_with_labels(const trainer *self, span rows)
{
    const batch *all = &self->batch;
    int top = all->net->depth;
    const layer *visible = &all->layers[top];
    int32_t n_features = count_features(self);
    for (int k = 0; k < top; k++)
        propagate(all, k, UP, rows);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        int32_t *on = units_on(visible, row), n_on = visible->n_on[row];
        while (n_on > 0 && on[n_on - 1] >= n_features)
            n_on--;
        on[n_on] = n_features + self->labels[self->order[row - self->n_chains]];
        visible->n_on[row] = n_on + 1;
    }
    project(all, top, UP, rows);
}

static void wake(const trainer *self, span rows)
{
    const batch *all = &self->batch;
    const training *settings = self->settings;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        int64_t source = self->order[(row - self->n_chains) / settings->n_samples];
        int64_t first_cell = source * all->layers->shape.n_units;
        const float *chances = self->walk.given.cells;
        if (chances && all->net->depth > 0) {
            draw_grey_row(self, row, chances + first_cell);
            continue;
        }
        read_state(all->layers, row, self->data + first_cell);
        if (chances) {
            self->walk.sources[row] = source;
            hold(&self->walk, row);
        }
    }
    if (self->labels)
        recognise_with_labels(self, rows);
    else
        recognise(all, rows);
    for (int64_t step = 0; settings->fill_gaps && step < settings->n_gibbs_steps; step++) {
        if (job_cancelled(all->run, (int64_t)all->work_per_row * (rows.end - rows.begin)))
            break;
        gibbs_step(&self->walk, rows, 1);
        if (step == 0 && self->jumps_now && self->walk.given.shares)
            jump(&self->walk, rows, 1);
    }
    if (settings->learn_directed)
        predict(all, DOWN, rows);
    assign_shares(self, rows);
    for (int k = 0; k < all->net->depth && settings->learn_directed; k++)
        for (int64_t row = rows.begin; row < rows.end; row++) {
            to_errors(&all->layers[k], DOWN, row, (float)self->shares[row]);
            if (settings->n_samples > 1)
                to_errors(&all->layers[k + 1], UP, row, (float)self->shares[row]);
        }
}

static void run_chains(trainer *self, span chains)
{
    const batch *all = &self->batch;
    int top = all->net->depth;
    const layer *hidden = &all->layers[top + 1];
    for (int64_t row = chains.begin; row < chains.end; row++) {
        self->shares[row] = -1.0 / (double)self->n_chains;
        if (!self->settings->persistent) {
            int64_t source = self->n_chains + row * self->settings->n_samples;
            draw(hidden, row, logits_of(hidden, UP, source), &all->streams[row]);
        }
    }
    int64_t work = (int64_t)all->work_per_row * (chains.end - chains.begin);
    for (int64_t step = 0; step < self->settings->n_gibbs_steps; step++) {
        if (job_cancelled(all->run, work))
            return;
        propagate(all, top, DOWN, chains);
        project(all, top, UP, chains);
        if (step == 0 && self->jumps_now && jump(&self->walk, chains, 1))
            atomic_store(&self->has_jumped, true);
        for (int64_t row = chains.begin; row < chains.end; row++)
            draw(hidden, row, logits_of(hidden, UP, row), &all->streams[row]);
    }
}

static void dream(const trainer *self, span chains)
{
    const batch *all = &self->batch;
    for (int k = all->net->depth - 1; k >= 0; k--)
        propagate(all, k, DOWN, chains);
    predict(all, UP, chains);
    for (int k = 0; k < all->net->depth; k++)
        for (int64_t row = chains.begin; row < chains.end; row++)
            to_errors(&all->layers[k + 1], UP, row, 1.0f / (float)self->n_chains);
}

/* The RBM's errors are its centred hidden probabilities: plus for data, minus for chains. */
static void contrast(const trainer *self, span rows)
{
    int top = self->batch.net->depth;
    const layer *hidden = &self->batch.layers[top + 1];
    const float *centre = self->batch.net->down[top].centre;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        float *errors = logits_of(hidden, UP, row), share = (float)self->shares[row];
        to_probabilities(hidden, errors);
        for (int32_t unit = 0; unit < hidden->shape.n_units; unit += FLANES) {
            fvec centred = fvec_load(errors + unit) - fvec_load(centre + unit);
            fvec_store(errors + unit, share * centred);
        }
    }
}

static void find_errors(void *context, span chains)
{
    trainer *self = context;
    span rows = data_rows(self, chains);
    wake(self, rows);
    run_chains(self, chains);
    if (self->settings->learn_directed)
        dream(self, chains);
    contrast(self, rows);
    contrast(self, chains);
}

/* Adds the rows' states, each times its share, to `sums`. */
static void add_states(const trainer *self, const layer *states, span rows)
{
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const int32_t *on = units_on(states, row);
        float share = (float)self->shares[row];
        for (int32_t i = 0, n_on = states->n_on[row]; i < n_on; i++)
            self->sums[on[i]] += share;
    }
}

/* Updates one projection from the errors in `rows`. Leaves the data's mean input in `sums`. */
static void learn(const trainer *self, int k, direction way, span rows, step_rule rule)
{
    update task = {crossing_at(&self->batch, k, way), way, rows, &self->inputs, rule};
    const layer *from = task.at.from;
    layer features = *from;
    if (self->labels && way == DOWN && k == self->batch.net->depth - 1) {
        features.shape.n_units = count_features(self);
        task.at.from = &features;
    }
    list_by_unit(&self->inputs, from, rows);
    share_out(self->batch.run, update_panels, &task, task.at.to->width / PANEL, 1,
              (double)from->width * (double)(20 + (rows.end - rows.begin) / 4));

    memset(self->sums, 0, (size_t)from->width * sizeof *self->sums);
    add_states(self, from, data_rows(self, (span){0, self->n_data}));
    float *centre = task.at.through->centre;
    for (int64_t unit = 0; unit < from->width; unit += FLANES)
        add_to(centre + unit,
               rule.centre_rate * (fvec_load(self->sums + unit) - fvec_load(centre + unit)));
}

static void learn_rbm(const trainer *self, span chains, span data, step_rule rule)
{
    const batch *all = &self->batch;
    int top = all->net->depth;
    crossing both[] = {crossing_at(all, top, DOWN), crossing_at(all, top, UP)};
    const layer *visible = both->to, *hidden = both->from;
    const projection *down = both->through;

    learn(self, top, UP, (span){0, data.end}, rule);
    share_out(all->run, mirror_panels, both, visible->width / PANEL, 1,
              16.0 * (double)hidden->width);
    add_states(self, visible, chains);
    for (int64_t unit = 0; unit < visible->width; unit += FLANES)
        add_to(down->bias.value + unit,
               step_for(rule, down->bias, unit, fvec_load(self->sums + unit)));

    /* The data's errors add up to the distance from the centre to their mean probabilities. */
    for (int64_t row = data.begin; row < data.end; row++)
        for (int32_t unit = 0; unit < hidden->shape.n_units; unit += FLANES)
            add_to(down->centre + unit,
                   rule.centre_rate * fvec_load(logits_of(hidden, UP, row) + unit));
}

static void train_on_batch(trainer *self, step_rule rule)
{
    const training *settings = self->settings;
    span chains = {0, self->n_chains}, data = data_rows(self, chains);
    share_out(self->batch.run, find_errors, self, self->n_chains,
              ceil_div(BLOCK_ROWS, settings->n_samples),
          self->batch.work_per_row * (double)(settings->n_samples + 1));
    if (job_status(self->batch.run) != STATUS_OK)
        return;
    /* The guesses are written back on one thread, since a batch may hold the same row twice. */
    const layer *bottom = self->batch.layers;
    for (int64_t i = 0; i < self->n_data && settings->fill_gaps; i++)
        write_state(bottom, data.begin + i, self->data + self->order[i] * bottom->shape.n_units);
    learn_rbm(self, chains, data, rule);
    for (int k = 0; k < self->batch.net->depth && settings->learn_directed; k++) {
        learn(self, k, DOWN, data, rule);
        learn(self, k, UP, settings->n_samples > 1 ? (span){0, data.end} : chains, rule);
    }
}

status train_kernel(const network *net, const training *settings, const mixture *modes,
                    evidence given, uint8_t *data, const int32_t *labels, const int64_t *order,
                    int64_t n_rows, uint8_t *chains, int64_t *n_updates, uint64_t seed, job *run)
{
    arena memory = {0};
    int64_t capacity = settings->batch_size * (1 + settings->n_samples), widest = 0;
    for (int k = 0; k < net->depth + 2; k++)
        widest = larger(widest, net->layouts[k].n_units + PANEL);
    trainer self = {.settings = settings, .data = data, .labels = labels};
    self.batch = batch_open(&memory, run, net, capacity);
    walk_open(&self.walk, &memory, &self.batch, modes, given,
              given.cells ? capacity : settings->batch_size);
    self.shares = ARENA_ARRAY(&memory, double, capacity);
    self.sums = ARENA_ARRAY(&memory, float, widest);
    self.inputs.stride = capacity | 1;
    self.inputs.rows = ARENA_ARRAY(&memory, int32_t, widest * self.inputs.stride);
    self.inputs.count = ARENA_ARRAY(&memory, int32_t, widest);
    if (memory.failed)
        return arena_finish(&memory, run);
    float_mode mode = flush_denormals();
    const layer *hidden = &self.batch.layers[net->depth + 1];
    seed_rows(&self.batch, (span){0, capacity}, seed, 0);
    for (int64_t row = 0; row < settings->batch_size; row++)
        read_state(hidden, row, chains + row * hidden->shape.n_units);

    /* Batches are as equal as can be: a last one of a few rows would take a noisy step. */
    int64_t n_batches = ceil_div(n_rows, settings->batch_size), next_jump = 0, wait = 1;
    for (int64_t i = 0; i < n_batches && job_status(run) == STATUS_OK; i++) {
        self.order = order + n_rows * i / n_batches;
        self.n_data = n_rows * (i + 1) / n_batches - n_rows * i / n_batches;
        self.n_chains = settings->persistent ? settings->batch_size : self.n_data;
        self.jumps_now = modes && i == next_jump;
        train_on_batch(&self, step_rule_at(settings, (double)i / (double)n_batches, ++*n_updates));
        if (self.jumps_now) {
            wait = atomic_exchange(&self.has_jumped, false) ? 1 : smaller(2 * wait, LONGEST_WAIT);
            next_jump += wait;
        }
    }
    for (int64_t row = 0; row < self.n_chains; row++)
        write_state(hidden, row, chains + row * hidden->shape.n_units);
    set_float_mode(mode);
    return arena_finish(&memory, run);
}
