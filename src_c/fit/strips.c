/* Runs the single-precision E-step with dense terms, a strip of patterns at a time (see
 * strips.h). */
#include "fit/strips.h"

#include "fit/rough.h"

/* The squares of larger values could overflow, once a narrow class has scaled them. */
#define LARGEST_ROUGH_REAL 0x1p30

/* A pattern's evidence must be at least this part of the sum of its table products. The floor under
 * fvec_exp_minus_abs then has no effect on it. */
#define SMALLEST_SAFE_PART 0x1p-80f

enum { MOST_SUMS = 1 << 18, MOST_STATES = 256 };

static bool suits_strips(const layout *data)
{
    const mixture_shape *shape = data->shape;
    return shape->n_reals && suits_single_precision(data) && has_rough_forms(shape) &&
           shape->n_states > 1 && shape->n_states <= (shape->n_variables ? FLANES : MOST_STATES) &&
           shape->n_states * shape->n_statistics <= MOST_SUMS;
}

/* Copies a strip's real values into floats, and returns whether all are in range. Past the end of
 * the data it repeats the last tile. */
static bool fill_strip(const layout *data, int64_t first, float *strip_reals)
{
    bool is_too_large = false;
    for (int64_t p = 0; p < STRIP_PATTERNS; p += TILE) {
        int64_t tile = smaller(first + p, data->n_patterns - TILE) / TILE;
        const double *from = data->reals.reals + tile * data->reals.tile_stride;
        for (int64_t i = 0; i < data->shape->n_reals; i++, from += TILE)
            for (int k = 0; k < TILE; k += LANES) {
                vec x = vec_load(from + k);
                half_fvec narrowed = __builtin_convertvector(x, half_fvec);
                memcpy(strip_reals + i * STRIP_PATTERNS + p + k, &narrowed, sizeof narrowed);
                is_too_large |= vec_any_below(-vec_abs(x), -LARGEST_ROUGH_REAL);
            }
    }
    return !is_too_large;
}

void lay_out_strips(layout *data, arena *memory, job *run)
{
    if (!suits_strips(data))
        return;
    int64_t n_reals = data->shape->n_reals, n_strips = ceil_div(data->n_patterns, STRIP_PATTERNS);
    fvec *reals = ARENA_ARRAY(memory, fvec, n_strips * STRIP * n_reals);
    if (memory->failed)
        return;
    for (int64_t s = 0; s < n_strips; s++)
        if (job_cancelled(run, STRIP_PATTERNS * n_reals) ||
            !fill_strip(data, s * STRIP_PATTERNS, (float *)(reals + s * STRIP * n_reals)))
            return;
    data->strips = reals;
    data->n_places = (int)smaller(LANES, larger(1, FLANES / data->shape->n_states));
}

strip_batch make_strip_batch(const layout *data, arena *memory)
{
    const mixture_shape *shape = data->shape;
    strip_batch batch = {
        .n_places = data->n_places,
        .offsets = ARENA_ARRAY(memory, float, data->n_places * shape->n_states),
        .packed = ARENA_ARRAY(memory, vec, shape->n_probabilities),
        .totals = ARENA_ARRAY(memory, vec, data->n_places * size_of_statistics(data)),
    };
    for (int place = 0; place < batch.n_places && !memory->failed; place++)
        batch.starts[place] = (rough_start){
            .shape = shape,
            .has_gaps = data->reals.has_gaps,
            .parameters = ARENA_ARRAY(memory, double, shape->n_states * shape->n_rows),
            .prepared = ARENA_ARRAY(memory, float, shape->n_states * shape->n_statistics),
            .constants = ARENA_ARRAY(memory, double, shape->n_states),
            .statistics = (double *)(batch.totals + place * size_of_statistics(data)),
        };
    return batch;
}

/* The prior is among the constants, so its row of the tables carries only their scale. */
static void pack_tables(const rough_start *start, int64_t first_lane, vec *packed)
{
    const mixture_shape *shape = start->shape;
    for (int64_t row = 0; row < shape->n_probabilities; row++) {
        fvec lanes = (fvec)packed[row];
        for (int64_t y = 0; y < shape->n_states; y++)
            lanes[first_lane + y] =
                (float)(row ? start->parameters[y * shape->n_rows + row] : ldexp(1, ROUGH_SCALE));
        packed[row] = (vec)lanes;
    }
}

void place_start(const layout *data, strip_batch *batch, int64_t place, const vec *parameters)
{
    const mixture_shape *shape = data->shape;
    const rough_start *start = batch->starts + place;
    for (int64_t y = 0; y < shape->n_states; y++) {
        double *own = start->parameters + y * shape->n_rows;
        for (int64_t row = 0; row < shape->n_rows; row++)
            own[row] = *cell_of((vec *)parameters, shape->n_rows, row, y);
        if (!(own[0] > 0))
            return;
        start->constants[y] = log(own[0]);
    }
    if (!prepare_roughly(start))
        return;
    double largest = -INFINITY;
    for (int64_t y = 0; y < shape->n_states; y++)
        largest = fmax(largest, start->constants[y]);
    for (int64_t y = 0; y < shape->n_states; y++)
        batch->offsets[place * shape->n_states + y] = (float)(start->constants[y] - largest);
    if (shape->n_variables)
        pack_tables(start, place * shape->n_states, batch->packed);
    batch->is_busy[place] = true;
}

/* Leaves lane i's products for vector v of the strip in cells[v * FLANES + i]. */
static void gather_tables(const layout *data, block part, const vec *table, fvec *cells)
{
    const int64_t n_groups = data->n_groups;
    const tile_rows *rows = rows_from(data, part.first);
    for (int64_t tile = 0; tile < part.size; tile += TILE, rows += n_groups) {
        fvec product[TILE];
        for (int p = 0; p < TILE; p++)
            product[p] = (fvec)*row_of(table, rows, p);
        for (int64_t g = 1; g < n_groups; g++)
            for (int p = 0; p < TILE; p++)
                product[p] *= (fvec)*row_of(table, rows + g, p);
        for (int p = 0; p < TILE; p++)
            cells[tile + p] = product[p];
    }
    for (int64_t p = part.size; p < STRIP_PATTERNS; p++)
        cells[p] = fvec_all(1);
    for (int v = 0; v < STRIP; v++)
        fvec_transpose(cells + v * FLANES);
}

static void scatter_tables(const layout *data, block part, fvec *cells, vec *tallies)
{
    const int64_t n_groups = data->n_groups;
    const tile_rows *rows = rows_from(data, part.first);
    for (int v = 0; v < STRIP; v++)
        fvec_transpose(cells + v * FLANES);
    tile_rows next = *rows; /* read ahead, as in scatter_narrow */
    for (int64_t tile = 0; tile < part.size; tile += TILE) {
        fvec posterior[TILE];
        for (int p = 0; p < TILE; p++)
            posterior[p] = cells[tile + p];
        for (int64_t g = 0; g < n_groups; g++) {
            tile_rows now = next;
            next = *++rows;
            for (int p = 0; p < TILE; p++) {
                vec *row = row_of(tallies, &now, p);
                *row = (vec)((fvec)*row + posterior[p]);
            }
        }
    }
}

/* Turns the logs into the posterior, and returns sums of share(x) log p(x), or NaN. If there are
 * tables, `cells` holds their products from the start's first lane on, and receives the
 * posterior. */
INLINE vec weigh_strip(const strip *part, const double *shares, bool has_tables, fvec *cells)
{
    const int64_t n_states = part->start->shape->n_states;
    const int64_t n_statistics = part->start->shape->n_statistics;
    const fvec *logs = part->logs;
    fvec *posterior = part->posterior, peak[STRIP], evidence[STRIP], products[STRIP];
    for (int v = 0; v < STRIP; v++)
        peak[v] = logs[v], evidence[v] = fvec_all(0), products[v] = fvec_all(1);
    for (int64_t y = 1; y < n_states; y++)
        for (int v = 0; v < STRIP; v++)
            peak[v] = fvec_max(peak[v], logs[y * STRIP + v]);
    for (int64_t y = 0; y < n_states; y++)
        for (int v = 0; v < STRIP; v++) {
            fvec joint = fvec_exp_minus_abs(logs[y * STRIP + v] - peak[v]);
            if (has_tables)
                joint *= cells[v * FLANES + y], products[v] += cells[v * FLANES + y];
            evidence[v] += posterior[y * STRIP + v] = joint;
        }

    vec score = {0};
    ivec underflowed = {0};
    fvec weight[STRIP];
    for (int v = 0; v < STRIP; v++) {
        /* The peak and the rest are added as doubles. In a float, a small rest would always be
         * rounded away, which would bias the sum. */
        fvec rest = fvec_log_unscaled(evidence[v], has_tables ? ROUGH_SCALE : 0);
        for (int half = 0; half < 2; half++)
            score += vec_load(shares + v * FLANES + half * LANES) *
                     (widened_half(peak[v], half) + widened_half(rest, half));
        if (has_tables)
            underflowed |= evidence[v] < SMALLEST_SAFE_PART * products[v];
        weight[v] = part->shares[v] / evidence[v];
    }
    for (int64_t y = 0; y < n_states; y++) {
        fvec total = {0};
        for (int v = 0; v < STRIP; v++) {
            fvec weighted = posterior[y * STRIP + v] * weight[v];
            total += posterior[y * STRIP + v] = weighted;
            if (has_tables)
                cells[v * FLANES + y] = weighted;
        }
        part->sums[y * n_statistics] += total;
    }
    return score + (widened_half((fvec)underflowed, 0) + widened_half((fvec)underflowed, 1));
}

static vec tally_start(const layout *data, const strip_batch *batch, int place, int64_t first,
                       workspace *work, fvec *cells)
{
    const mixture_shape *shape = data->shape;
    const int64_t n_states = shape->n_states;
    strip part = {
        .start = batch->starts + place,
        .reals = data->strips + first / FLANES * shape->n_reals,
        .shares = (const fvec *)(data->rough_shares + first),
        .logs = work->strip_states,
        .kept = work->strip_states + n_states * STRIP,
        .posterior = work->strip_states + 2 * n_states * STRIP,
        .spare = work->strip_states + 3 * n_states * STRIP,
        .sums = work->strip_sums + place * n_states * shape->n_statistics,
    };
    for (int64_t y = 0; y < n_states; y++) {
        fvec offset = fvec_all(batch->offsets[place * n_states + y]);
        for (int v = 0; v < STRIP; v++)
            part.logs[y * STRIP + v] = offset;
    }
    add_rough_log_densities(&part);
    const double *shares = data->shares + first;
    vec score = shape->n_variables ? weigh_strip(&part, shares, true, cells + place * n_states)
                                   : weigh_strip(&part, shares, false, NULL);
    tally_roughly(&part);
    return score;
}

static vec tally_block(const team *crew, block whole, const void *input, workspace *work,
                       vec *statistics)
{
    (void)statistics;
    const layout *data = crew->data;
    const strip_batch *batch = input;
    vec scores[LANES] = {{0}};
    fvec cells[STRIP_PATTERNS];
    for (int64_t first = whole.first; first < whole.first + whole.size; first += STRIP_PATTERNS) {
        block part = {first, smaller(STRIP_PATTERNS, whole.first + whole.size - first)};
        if (data->shape->n_variables)
            gather_tables(data, part, work->table, cells);
        for (int place = 0; place < batch->n_places; place++)
            if (batch->is_busy[place])
                scores[place] += tally_start(data, batch, place, first, work, cells);
        if (data->shape->n_variables)
            scatter_tables(data, part, cells, work->tallies);
    }
    return vec_sum_each(scores);
}

static void fill_tables(const layout *data, const void *input, workspace *work)
{
    if (data->shape->n_variables)
        fill_products(data, SINGLE, ((const strip_batch *)input)->packed, work->table);
}

/* Shards are added in double precision, so no float ever holds the sum of all the patterns. */
static void sum_shard(const layout *data, workspace *work, vec *statistics)
{
    const mixture_shape *shape = data->shape;
    vec *counts = work->prepared; /* which is free, since only the exact step reads it */
    if (shape->n_variables)
        sum_tallies(data, SINGLE, work->tallies, counts);
    fvec *sums = work->strip_sums;
    for (int place = 0; place < data->n_places; place++) {
        double *totals = (double *)(statistics + place * size_of_statistics(data));
        for (int64_t y = 0; y < shape->n_states; y++)
            for (int64_t row = 0; row < shape->n_statistics; row++, sums++, totals++)
                if (row && row < shape->n_probabilities) {
                    *totals = ((fvec)counts[row])[place * shape->n_states + y];
                } else {
                    *totals = vec_sum(widened_half(*sums, 0) + widened_half(*sums, 1));
                    *sums = fvec_all(0);
                }
    }
}

vec expect_in_strips(const team *crew, const strip_batch *batch)
{
    int64_t size = batch->n_places * size_of_statistics(crew->data);
    pass in_strips = {DOUBLE, size, fill_tables, tally_block, sum_shard};
    return pass_over_shards(crew, &in_strips, batch, batch->totals);
}

/* Keeps state y's counts above zero, unless their probabilities are zero. Returns what the
 * log-likelihood lost when its tables were rounded to floats. */
static double finish_tables(const rough_start *start, int64_t y)
{
    const double *probabilities = start->parameters + y * start->shape->n_rows;
    double *counts = start->statistics + y * start->shape->n_statistics, lost = 0;
    for (int64_t row = 1; row < start->shape->n_probabilities; row++) {
        double p = probabilities[row];
        lost += p > 0 ? counts[row] * (1 - (float)p / p) : 0;
        counts[row] = p > 0 ? fmax(counts[row], LEAST_ROUGH_COUNT) : 0;
    }
    return lost;
}

double collect_start(const layout *data, strip_batch *batch, int64_t place, double score,
                     vec *statistics)
{
    const mixture_shape *shape = data->shape;
    const rough_start *start = batch->starts + place;
    if (!batch->is_busy[place])
        return NAN;
    batch->is_busy[place] = false;
    score += finish_roughly(start) + data->log_constant;

    /* The weights of the states have rounding errors, which a large constant would magnify. */
    double total = 0, left_out = 0;
    for (int64_t y = 0; y < shape->n_states; y++) {
        double weight = weight_of_state(start, y);
        if (!(weight >= LEAST_SOUND_COUNT))
            return NAN;
        total += weight;
        left_out += weight * (start->constants[y] - batch->offsets[place * shape->n_states + y]);
        score += finish_tables(start, y);
        for (int64_t row = 0; row < shape->n_statistics; row++)
            *cell_of(statistics, shape->n_statistics, row, y) =
                start->statistics[y * shape->n_statistics + row];
    }
    return score + left_out / total * data->total_share;
}
