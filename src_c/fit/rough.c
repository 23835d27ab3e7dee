/* Gathers, weighs and scatters in single precision, for several starts at once (see rough.h). */
#include "fit/rough.h"

#include "fit/tables.h"

enum { RUN = 8 * TILE };
#define SMALLEST_SAFE_EVIDENCE 0x1p-80f

/* Calls function(width, arguments) with a constant width, so that every shuffle is one too. */
#define WITH_WIDTH(data, function, ...)                                   \
    (width_for(data) == 2   ? function(2, __VA_ARGS__)                    \
     : width_for(data) == 4 ? function(4, __VA_ARGS__)                    \
     : width_for(data) == 8 ? function(FLANES < 8 ? FLANES : 8, __VA_ARGS__) \
                            : function(FLANES, __VA_ARGS__))

INLINE int width_for(const layout *data)
{
    int64_t n = data->shape->n_states;
    return n <= 2 ? 2 : n <= 4 ? 4 : n <= 8 ? 8 : 16;
}

int rough_width(const layout *data)
{
    bool suits = suits_single_precision(data) && !data->shape->n_reals &&
                 data->shape->n_states <= FLANES;
    return suits ? width_for(data) : 0;
}

INLINE void pack(int width, const layout *data, int64_t place, const vec *parameters, vec *packed)
{
    const size_t n_bytes = (size_t)smaller(width, LANES) * sizeof(float);
    for (int64_t s = 0; s < data->n_slices; s++)
        for (int64_t row = 0; row < data->shape->n_rows; row++) {
            vec scaled = *parameters++ * (row ? 1 : ldexp(1, ROUGH_SCALE));
            half_fvec narrowed = __builtin_convertvector(scaled, half_fvec);
            memcpy((char *)(packed + row) + (place * width + s * LANES) * 4, &narrowed, n_bytes);
        }
}

INLINE void unpack(int width, const layout *data, int64_t place, const vec *packed,
                   const vec *parameters, vec *statistics)
{
    const size_t n_bytes = (size_t)smaller(width, LANES) * sizeof(float);
    for (int64_t s = 0; s < data->n_slices; s++) {
        for (int64_t row = 0; row < data->shape->n_probabilities; row++) {
            half_fvec counts = {0};
            memcpy(&counts, (const char *)(packed + row) + (place * width + s * LANES) * 4,
                   n_bytes);
            vec widened = vec_max(__builtin_convertvector(counts, vec), vec_all(LEAST_ROUGH_COUNT));
            statistics[row] = vec_where(parameters[row] > 0, widened, vec_all(0));
        }
        parameters += data->shape->n_rows, statistics += data->shape->n_statistics;
    }
}

void pack_start(const layout *data, int64_t place, const vec *parameters, vec *packed)
{
    WITH_WIDTH(data, pack, data, place, parameters, packed);
}

void unpack_start(const layout *data, int64_t place, const vec *packed, const vec *parameters,
                  vec *statistics)
{
    WITH_WIDTH(data, unpack, data, place, packed, parameters, statistics);
}

/* Sums each start's lanes, for a tile. With n places, pattern p's sum for place i comes to lane
 * p * n + i of the `sums`, taken as one long vector. */
INLINE void sum_each_start(int width, const fvec *joint, fvec *sums)
{
    for (int p = 0; p < TILE; p++)
        sums[p] = joint[p];
#pragma GCC unroll 4
    for (int summed = 2; summed <= width; summed *= 2)
#pragma GCC unroll 4
        for (int i = 0; i < ceil_div(TILE, summed); i++)
            sums[i] = fvec_pair_sums(sums[2 * i], sums[summed > TILE ? 2 * i : 2 * i + 1]);
}

/* Holds a run of patterns between the gather, the weighing and the scatter. Those are separate
 * loops, so that none has to wait for the results of another. */
typedef struct {
    int64_t n_tiles;
    const tile_rows *rows;
    fvec joint[RUN], weights[RUN / 2]; /* `weights` is ordered as in sum_each_start */
} run_of_tiles;

INLINE int64_t sums_per_tile(int width) { return ceil_div(TILE, width); }

INLINE void gather_run(int width, int64_t n_groups, const vec *table, run_of_tiles *run)
{
    const tile_rows *rows = run->rows;
    for (int64_t tile = 0; tile < run->n_tiles; tile++, rows += n_groups) {
        fvec joint[TILE], sums[TILE];
        for (int p = 0; p < TILE; p++)
            joint[p] = (fvec)*row_of(table, rows, p);
        for (int64_t g = 1; g < n_groups; g++)
            for (int p = 0; p < TILE; p++)
                joint[p] *= (fvec)*row_of(table, rows + g, p);
        for (int p = 0; p < TILE; p++)
            run->joint[tile * TILE + p] = joint[p];
        sum_each_start(width, joint, sums);
        for (int i = 0; i < sums_per_tile(width); i++)
            run->weights[tile * sums_per_tile(width) + i] = sums[i];
    }
}

/* Turns each p(x) into share(x) / p(x). Returns sums of share(x) log p(x), which are NaN where a
 * p(x) has underflowed. */
INLINE fvec weigh_run(int width, const float *shares, run_of_tiles *run)
{
    const ivec lane = counting_from(0);
    fvec logs = {0};
    ivec underflowed = {0};
    for (int64_t i = 0; i < run->n_tiles * sums_per_tile(width); i++) {
        fvec share = fvec_load(shares + i * smaller(width, TILE)), evidence = run->weights[i];
        share = fvec_pick(share, lane / (FLANES / width));
        share = width > TILE ? fvec_where(lane < TILE, share, fvec_all(0)) : share;
        underflowed |= evidence < SMALLEST_SAFE_EVIDENCE;
        run->weights[i] = share / evidence;
        logs += share * fvec_log_unscaled(evidence, ROUGH_SCALE);
    }
    return (fvec)((ivec)logs | underflowed);
}

INLINE void scatter_run(int width, int64_t n_groups, const run_of_tiles *run, vec *tallies)
{
    const ivec place = counting_from(0) / width;
    const tile_rows *rows = run->rows;
    tile_rows next = *rows; /* read ahead, as in scatter_narrow */
    for (int64_t tile = 0; tile < run->n_tiles; tile++) {
        const fvec *weights = run->weights + tile * sums_per_tile(width);
        fvec posterior[TILE];
#pragma GCC unroll 8
        for (int p = 0; p < TILE; p++)
            posterior[p] = run->joint[tile * TILE + p] *
                           fvec_pick(weights[p / width], p % width * (FLANES / width) + place);
        for (int64_t g = 0; g < n_groups; g++) {
            tile_rows now = next;
            next = *++rows;
            for (int p = 0; p < TILE; p++)
                *row_of(tallies, &now, p) =
                    plus(SINGLE, *row_of(tallies, &now, p), (vec)posterior[p]);
        }
    }
}

INLINE vec tally_runs(int width, const layout *data, block part, workspace *work)
{
    vec low = {0}, high = {0}, by_place = {0};
    for (int64_t first = part.first; first < part.first + part.size; first += RUN) {
        run_of_tiles run;
        run.n_tiles = smaller(RUN, part.first + part.size - first) / TILE;
        run.rows = rows_from(data, first);
        gather_run(width, data->n_groups, work->table, &run);
        fvec logs = weigh_run(width, data->rough_shares + first, &run);
        scatter_run(width, data->n_groups, &run, work->tallies);
        low += widened_half(logs, 0), high += widened_half(logs, 1);
    }
#pragma GCC unroll 16
    for (int i = 0; i < FLANES; i++)
        by_place[i % (FLANES / width)] += (i < LANES ? low : high)[i % LANES];
    return by_place;
}

static vec tally_block(const team *crew, block part, const void *packed, workspace *work,
                       vec *statistics)
{
    (void)packed, (void)statistics;
    return WITH_WIDTH(crew->data, tally_runs, crew->data, part, work);
}

static void fill_tables(const layout *data, const void *packed, workspace *work)
{
    fill_products(data, SINGLE, packed, work->table);
}

static void sum_shard(const layout *data, workspace *work, vec *statistics)
{
    sum_tallies(data, SINGLE, work->tallies, statistics);
}

vec expect_roughly(const team *crew, const vec *packed, vec *statistics)
{
    pass rough = {SINGLE, crew->data->shape->n_statistics, fill_tables, tally_block, sum_shard};
    return pass_over_shards(crew, &rough, packed, statistics);
}
