/* Computes a layer's log normaliser for every pair of half states, a tile of pairs at a time. */
#include "partition/partition.h"

#include "common/arena.h"
#include "common/denormals.h"
#include "common/simd_math.h"

/* A tile is a block of states whose products stay in registers. */
enum { TILE_HIGH = 4, TILE_VECTORS = LANES == 8 ? 4 : 2, TILE_LOW = TILE_VECTORS * LANES };

typedef struct {
    const half_tables *tables;
    double *exp_high; /* [tile][unit][TILE_HIGH] */
    int64_t *run_ends; /* the variables at which a product must be logged before it overflows */
    int64_t n_runs;
} enumeration;

/* Fills tile[unit][size] with exp of `size` rows from `first`; the last row pads a short tile. */
INLINE void exponentiate(double *tile, int size, const double *table, int64_t n_rows,
                         int64_t n_units, int64_t first)
{
    for (int i = 0; i < size; i++) {
        const double *row = table + smaller(first + i, n_rows - 1) * n_units;
        for (int64_t unit = 0; unit < n_units; unit++)
            tile[unit * size + i] = row[unit];
    }
    for (int64_t at = 0; at < n_units * size; at += LANES)
        vec_store(tile + at, vec_exp(vec_load(tile + at)));
}

static void find_largest(double *restrict largest, const double *restrict table, int64_t n_rows,
                         int64_t n_units)
{
    memcpy(largest, table, (size_t)n_units * sizeof *largest);
    for (int64_t row = 1; row < n_rows; row++, table += n_units)
        for (int64_t unit = 0; unit < n_units; unit++)
            largest[unit] = table[n_units + unit] > largest[unit] ? table[n_units + unit]
                                                                  : largest[unit];
}

/* Cuts the variables into runs so short that the product of their normalisers cannot overflow. */
static void plan_runs(enumeration *self, double *largest_high, double *largest_low)
{
    const half_tables *tables = self->tables;
    find_largest(largest_high, tables->high, tables->n_high, tables->n_units);
    find_largest(largest_low, tables->low, tables->n_low, tables->n_units);
    double log_product = 0;
    for (int64_t v = 0, unit = 0; v < tables->n_variables; v++) {
        double normaliser = 1;
        for (; unit < tables->ends[v]; unit++)
            normaliser += exp(largest_high[unit] + largest_low[unit]);
        if ((log_product += log(normaliser)) > 700) {
            self->run_ends[self->n_runs++] = v;
            log_product = log(normaliser);
        }
    }
    self->run_ends[self->n_runs++] = tables->n_variables;
}

#define FOR_TILE(i, j)                                           \
    _Pragma("GCC unroll 4") for (int i = 0; i < TILE_HIGH; i++) \
        _Pragma("GCC unroll 4") for (int j = 0; j < TILE_VECTORS; j++)

INLINE void sum_tile(const enumeration *self, const double *high, const vec *low, bool is_binary,
                     vec total[TILE_HIGH][TILE_VECTORS])
{
    for (int64_t run = 0, v = 0, unit = 0; run < self->n_runs; run++) {
        vec product[TILE_HIGH][TILE_VECTORS], normaliser[TILE_HIGH][TILE_VECTORS];
        FOR_TILE(i, j) product[i][j] = vec_all(1);
        for (; v < self->run_ends[run]; v++) {
            FOR_TILE(i, j) normaliser[i][j] = vec_all(1);
            for (int64_t end = is_binary ? unit + 1 : self->tables->ends[v]; unit < end; unit++)
                FOR_TILE(i, j)
                    normaliser[i][j] += high[unit * TILE_HIGH + i] * low[unit * TILE_VECTORS + j];
            FOR_TILE(i, j) product[i][j] *= normaliser[i][j];
        }
        FOR_TILE(i, j) total[i][j] += vec_log_positive(product[i][j]);
    }
}

static void fill_columns(job *run, const enumeration *self, int64_t first, vec *low, double *out)
{
    const half_tables *tables = self->tables;
    int64_t n_units = tables->n_units, n_columns = smaller(TILE_LOW, tables->n_low - first);
    exponentiate((double *)low, TILE_LOW, tables->low, tables->n_low, n_units, first);
    for (int64_t row = 0; row < tables->n_high && !job_cancelled(run, 8 * n_units);
         row += TILE_HIGH) {
        vec total[TILE_HIGH][TILE_VECTORS] = {0};
        if (tables->n_variables == n_units)
            sum_tile(self, self->exp_high + row * n_units, low, true, total);
        else
            sum_tile(self, self->exp_high + row * n_units, low, false, total);
        for (int64_t i = 0; i < smaller(TILE_HIGH, tables->n_high - row); i++)
            memcpy(out + (row + i) * tables->n_low + first, total[i],
                   (size_t)n_columns * sizeof *out);
    }
}

static status log_normalisers(const half_tables *tables, double *out, job *run)
{
    int64_t n_units = tables->n_units, n_tiles = ceil_div(tables->n_low, TILE_LOW);
    double work = (double)tables->n_high * (double)tables->n_low * (double)n_units / 16;
    int n_threads = job_threads(run, work, n_tiles);
    arena memory = {0};
    enumeration self = {.tables = tables};
    self.exp_high = ARENA_ARRAY(&memory, double, (tables->n_high + TILE_HIGH) * n_units + LANES);
    self.run_ends = ARENA_ARRAY(&memory, int64_t, tables->n_variables + 1);
    double *largest = ARENA_ARRAY(&memory, double, 2 * n_units);
    vec *low_tiles = ARENA_ARRAY(&memory, vec, n_threads * n_units * TILE_VECTORS);
    if (!memory.failed) {
        plan_runs(&self, largest, largest + n_units);
        /* The tiles are filled in order, since one's last vector may spill into the next one's
         * place. */
        for (int64_t row = 0; row < tables->n_high; row += TILE_HIGH)
            exponentiate(self.exp_high + row * n_units, TILE_HIGH, tables->high, tables->n_high,
                         n_units, row);
#pragma omp parallel num_threads(n_threads)
        {
            float_mode mode = flush_denormals();
            vec *low = low_tiles + thread_index() * n_units * TILE_VECTORS;
#pragma omp for schedule(dynamic) nowait
            for (int64_t tile = 0; tile < n_tiles; tile++)
                fill_columns(run, &self, tile * TILE_LOW, low, out);
            set_float_mode(mode);
        }
    }
    return arena_finish(&memory, run);
}

const partition_kernels PER_ISA(partition_kernels) = {.log_normalisers = log_normalisers};
