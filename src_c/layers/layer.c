/* Reads, writes, scores and draws one row's state of a layer. */
#include "layers/layer.h"

/* Returns the `values` of the units from `unit` on, with `padding` in the lanes past the last
 * unit. */
INLINE fvec real_lanes(const layer *self, int32_t unit, fvec values, float padding)
{
    if (unit + FLANES <= self->shape.n_units)
        return values;
    return fvec_where(counting_from(unit) < self->shape.n_units, values, fvec_all(padding));
}

/* Counts the units that are handled a vector at a time. Those are all of a binary layer, and
 * otherwise as many of its leading binary variables as fill the widest vectors. */
static int32_t count_vector_units(const layer *self)
{
    enum { WIDEST = 16 };
    if (is_binary(self))
        return self->shape.n_units;
    int32_t n = 0;
    while (n + WIDEST <= self->shape.n_variables && self->shape.ends[n + WIDEST - 1] == n + WIDEST)
        n += WIDEST;
    return n;
}

layer layer_open(arena *memory, layout shape, int64_t n_rows)
{
    layer self = {.shape = shape, .width = ceil_div(shape.n_units, PANEL) * PANEL};
    self.stride = self.width + 16;
    self.n_vector_units = count_vector_units(&self);
    self.on = ARENA_ARRAY(memory, int32_t, n_rows * self.stride);
    self.n_on = ARENA_ARRAY(memory, int32_t, n_rows);
    self.logits[UP] = ARENA_ARRAY(memory, float, n_rows * self.stride);
    self.logits[DOWN] = ARENA_ARRAY(memory, float, n_rows * self.stride);
    return self;
}

void read_state(const layer *self, int64_t row, const uint8_t *state)
{
    int32_t *on = units_on(self, row), n_on = 0, unit = 0;
#if FLANES == 16
    for (; unit + FLANES <= self->shape.n_units; unit += FLANES) {
        ivec bits = (ivec)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)(state + unit)));
        n_on += keep_lanes(on + n_on, counting_from(unit), bits != 0);
    }
#endif
    for (; unit < self->shape.n_units; unit++) {
        on[n_on] = unit;
        n_on += state[unit] != 0;
    }
    self->n_on[row] = n_on;
}

void write_state(const layer *self, int64_t row, uint8_t *state)
{
    memset(state, 0, (size_t)self->shape.n_units);
    for (int32_t i = 0; i < self->n_on[row]; i++)
        state[units_on(self, row)[i]] = 1;
}

double sum_where_on(const layer *self, int64_t row, const float *values)
{
    double sum = 0;
    for (int32_t i = 0; i < self->n_on[row]; i++)
        sum += values[units_on(self, row)[i]];
    return sum;
}

/* Returns log(1 + sum of exp(scale logit)) over the units of one variable. */
static float variable_normaliser(const float *logits, int32_t n_units, float scale)
{
    float largest = 0;
    for (int32_t k = 0; k < n_units; k++)
        largest = scale * logits[k] > largest ? scale * logits[k] : largest;
    float sum = expf(-largest);
    for (int32_t k = 0; k < n_units; k++)
        sum += expf(scale * logits[k] - largest);
    return largest + logf(sum);
}

double log_normaliser(const layer *self, const float *logits, float scale)
{
    double total = 0;
    if (!is_binary(self)) {
        for (int32_t v = 0, unit = 0; v < self->shape.n_variables; unit = self->shape.ends[v++])
            total += variable_normaliser(logits + unit, self->shape.ends[v] - unit, scale);
        return total;
    }
    /* log(1 + exp(a)) = max(a, 0) + log(1 + exp(-|a|)): a run of these needs a single log. */
    enum { RUN = 64 * FLANES < 512 ? 64 * FLANES : 512 }; /* so that no product overflows */
    for (int32_t unit = 0; unit < self->shape.n_units;) {
        fvec positive = {0}, product = fvec_all(1);
        for (int64_t end = smaller(unit + RUN, self->shape.n_units); unit < end;
             unit += FLANES) {
            fvec a = real_lanes(self, unit, scale * fvec_load(logits + unit), -80);
            positive += fvec_max(a, (fvec){0});
            product += product * fvec_exp_minus_abs(a);
        }
        double all_lanes = 1;
        for (int lane = 0; lane < FLANES; lane++) {
            total += positive[lane];
            all_lanes *= product[lane];
        }
        total += log(all_lanes);
    }
    return total;
}

double log_probability(const layer *self, direction way, int64_t row)
{
    const float *logits = logits_of(self, way, row);
    return sum_where_on(self, row, logits) - log_normaliser(self, logits, 1);
}

void to_probabilities(const layer *self, float *logits)
{
    for (int32_t unit = 0; unit < self->n_vector_units; unit += FLANES)
        fvec_store(logits + unit,
                   real_lanes(self, unit, fvec_sigmoid(fvec_load(logits + unit)), 0));
    for (int32_t v = self->n_vector_units, unit = v; v < self->shape.n_variables; v++) {
        float normaliser = variable_normaliser(logits + unit, self->shape.ends[v] - unit, 1);
        for (; unit < self->shape.ends[v]; unit++)
            logits[unit] = expf(logits[unit] - normaliser);
    }
}

void draw(const layer *self, int64_t row, const float *logits, stream *random)
{
    int32_t *on = units_on(self, row), n_on = 0;
    if (self->n_vector_units || is_binary(self)) {
        uint64_t key = stream_bits(random);
        for (int32_t unit = 0; unit < self->n_vector_units; unit += FLANES) {
            fvec chance = real_lanes(self, unit, fvec_sigmoid(fvec_load(logits + unit)), 0);
            ivec units = counting_from(unit);
            n_on += keep_lanes(on + n_on, units, fvec_uniform(key, units) < chance);
        }
    }
    const int32_t *ends = self->shape.ends;
    for (int32_t v = self->n_vector_units, unit = v; v < self->shape.n_variables;
         unit = ends[v++]) {
        float normaliser = variable_normaliser(logits + unit, ends[v] - unit, 1);
        double left = stream_uniform(random);
        for (; unit < ends[v] && left >= 0; unit++)
            left -= expf(logits[unit] - normaliser);
        if (left < 0)
            on[n_on++] = unit - 1;
    }
    self->n_on[row] = n_on;
}

void draw_with_chances(const layer *self, int64_t row, const float *chances, stream *random)
{
    int32_t *on = units_on(self, row), n_on = 0, n_units = self->shape.n_units;
    uint64_t key = stream_bits(random);
    for (int32_t unit = 0; unit < n_units; unit += FLANES) {
        fvec chance = {0};
        if (unit + FLANES <= n_units)
            chance = fvec_load(chances + unit);
        else
            memcpy(&chance, chances + unit, (size_t)(n_units - unit) * sizeof *chances);
        ivec units = counting_from(unit);
        n_on += keep_lanes(on + n_on, units, fvec_uniform(key, units) < chance);
    }
    self->n_on[row] = n_on;
}

void to_errors(const layer *self, direction way, int64_t row, float share)
{
    float *errors = logits_of(self, way, row);
    to_probabilities(self, errors);
    for (int32_t unit = 0; unit < self->shape.n_units; unit += FLANES)
        fvec_store(errors + unit, -share * fvec_load(errors + unit));
    for (int32_t i = 0; i < self->n_on[row]; i++)
        errors[units_on(self, row)[i]] += share;
}
