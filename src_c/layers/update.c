/* Updates a projection's weights and bias, a panel at a time (see update.h). */
#include "layers/update.h"

step_rule step_rule_at(const training *settings, double progress, int64_t n_updates)
{
    double rate = settings->first_rate + progress * (settings->last_rate - settings->first_rate);
    return (step_rule){
        .rate = (float)(rate / (1 - pow(settings->momentum, (double)n_updates))),
        .momentum = (float)settings->momentum,
        .weight_decay = (float)settings->weight_decay,
        .square_correction = (float)(1 / (1 - pow(SQUARE_MEMORY, (double)n_updates))),
        .centre_rate = (float)settings->centre_rate,
        .adaptive = settings->adaptive,
    };
}

void list_by_unit(const unit_rows *self, const layer *states, span rows)
{
    memset(self->count, 0, (size_t)states->width * sizeof *self->count);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const int32_t *on = units_on(states, row);
        for (int32_t i = 0, n_on = states->n_on[row]; i < n_on; i++)
            self->rows[on[i] * self->stride + self->count[on[i]]++] = (int32_t)row;
    }
}

static void update_panel(const update *self, int64_t first)
{
    const projection moved = *self->at.through;
    const step_rule rule = self->rule;
    const unit_rows inputs = *self->inputs;
    const float *errors = self->at.to->logits[self->way] + first;
    int64_t stride = self->at.to->stride, n_inputs = self->at.from->shape.n_units;
    int64_t at = first * self->at.from->width;

    fvec total[PANEL_VECTORS] = {0}, shift[PANEL_VECTORS] = {0};
    for (int64_t row = self->rows.begin; row < self->rows.end; row++)
        for (int v = 0; v < PANEL_VECTORS; v++)
            total[v] += fvec_load(errors + row * stride + v * FLANES);

    for (int64_t unit = 0; unit < n_inputs; unit++) {
        float centre = moved.centre[unit];
        fvec gradient[PANEL_VECTORS];
        for (int v = 0; v < PANEL_VECTORS; v++)
            gradient[v] = -centre * total[v];
        add_rows(gradient, errors, stride, inputs.rows + unit * inputs.stride, inputs.count[unit]);
#pragma GCC unroll 16
        for (int v = 0; v < PANEL_VECTORS; v++, at += FLANES) {
            fvec weight = fvec_load(moved.weights.value + at);
            fvec step = step_for(rule, moved.weights, at, gradient[v] - rule.weight_decay * weight);
            fvec_store(moved.weights.value + at, weight + step);
            shift[v] += centre * step;
        }
    }
    for (int v = 0; v < PANEL_VECTORS; v++, first += FLANES)
        add_to(moved.bias.value + first, step_for(rule, moved.bias, first, total[v]) - shift[v]);
}

void update_panels(void *context, span panels)
{
    for (int64_t panel = panels.begin; panel < panels.end; panel++)
        update_panel(context, panel * PANEL);
}

void mirror_panels(void *context, span panels)
{
    const crossing *down = context;
    const projection *to = down->through;
    const float *upward = down[1].through->weights.value;
    for (int64_t unit = panels.begin * PANEL; unit < panels.end * PANEL; unit += FLANES) {
        float *column = to->weights.value + unit / PANEL * PANEL * down->from->width + unit % PANEL;
        fvec shift = {0};
        for (int64_t hidden = 0; hidden < down->from->shape.n_units; hidden += FLANES) {
            const float *corner = upward + hidden / PANEL * PANEL * down->to->width +
                                  unit * PANEL + hidden % PANEL;
            fvec square[FLANES];
            for (int i = 0; i < FLANES; i++)
                square[i] = fvec_load(corner + i * PANEL);
            fvec_transpose(square);
#pragma GCC unroll 16
            for (int i = 0; i < FLANES; i++) {
                float *weights = column + (hidden + i) * PANEL;
                shift += to->centre[hidden + i] * (square[i] - fvec_load(weights));
                fvec_store(weights, square[i]);
            }
        }
        add_to(to->bias.value + unit, -shift);
    }
}
