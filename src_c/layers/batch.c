/* Carries a batch of rows from layer to layer, and shares the rows among threads. */
#include "layers/batch.h"

#include "common/denormals.h"

batch batch_open(arena *memory, job *run, const network *net, int64_t n_rows)
{
    batch self = {.run = run, .net = net, .work_per_row = 100};
    self.layers = ARENA_ARRAY(memory, layer, net->depth + 2);
    self.streams = ARENA_ARRAY(memory, stream, n_rows);
    for (int k = 0; k < net->depth + 2 && !memory->failed; k++) {
        const layer *here = &self.layers[k];
        self.layers[k] = layer_open(memory, net->layouts[k], n_rows);
        self.work_per_row += (double)here->shape.n_units * (is_binary(here) ? 1 : 10);
        if (k > 0)
            self.work_per_row += (double)here->width * (double)here[-1].width / 16;
    }
    return self;
}

void seed_rows(const batch *self, span rows, uint64_t seed, int64_t first)
{
    for (int64_t row = rows.begin; row < rows.end; row++)
        self->streams[row] = stream_open(seed, (uint64_t)(first + row - rows.begin));
}

void share_out(job *run, void (*task)(void *context, span items), void *context,
               int64_t n_items, int64_t longest, double work_per_item)
{
    int n_threads = job_threads(run, work_per_item * (double)n_items, n_items);
    int64_t n_spans = smaller(ceil_div(n_items, longest * n_threads) * n_threads, n_items);
#pragma omp parallel num_threads(n_threads) if (n_threads > 1)
    {
        float_mode mode = flush_denormals();
#pragma omp for schedule(static) nowait
        for (int64_t i = 0; i < n_spans; i++) {
            span items = {n_items * i / n_spans, n_items * (i + 1) / n_spans};
            if (!job_cancelled(run, (int64_t)(work_per_item * (double)(items.end - items.begin))))
                task(context, items);
        }
        set_float_mode(mode);
    }
}

void project(const batch *self, int k, direction way, span rows)
{
    crossing at = crossing_at(self, k, way);
    for (int64_t first = 0; first < at.to->width; first += PANEL) {
        const float *panel = at.through->weights.value + first * at.from->width;
        for (int64_t row = rows.begin; row < rows.end; row++) {
            fvec sum[PANEL_VECTORS];
            for (int v = 0; v < PANEL_VECTORS; v++)
                sum[v] = fvec_load(at.through->bias.value + first + v * FLANES);
            add_rows(sum, panel, PANEL, units_on(at.from, row), at.from->n_on[row]);
            for (int v = 0; v < PANEL_VECTORS; v++)
                fvec_store(logits_of(at.to, way, row) + first + v * FLANES, sum[v]);
        }
    }
}

void propagate(const batch *self, int k, direction way, span rows)
{
    const layer *to = crossing_at(self, k, way).to;
    project(self, k, way, rows);
    for (int64_t row = rows.begin; row < rows.end; row++)
        draw(to, row, logits_of(to, way, row), &self->streams[row]);
}

void recognise(const batch *self, span rows)
{
    for (int k = 0; k < self->net->depth; k++)
        propagate(self, k, UP, rows);
    project(self, self->net->depth, UP, rows);
}

void predict(const batch *self, direction way, span rows)
{
    for (int k = 0; k < self->net->depth; k++)
        project(self, k, way, rows);
}

double log_weight(const batch *self, int64_t row)
{
    int depth = self->net->depth;
    const layer *visible = &self->layers[depth], *hidden = visible + 1;
    double total = sum_where_on(visible, row, self->net->down[depth].bias.value) +
                   log_normaliser(hidden, logits_of(hidden, UP, row), 1);
    for (int k = 0; k < depth; k++)
        total += log_probability(&self->layers[k], DOWN, row) -
                 log_probability(&self->layers[k + 1], UP, row);
    return total;
}
