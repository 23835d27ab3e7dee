/* Runs the forward and backward passes over the bundles: first the quick pass, and then if need be
 * the one in logs. See chain.h for the method. */
#include "fit/chain.h"

#include "fit/expect.h"

/* A step's evidence must pass this, or a mass that underflowed could outweigh the leak. */
#define LEAST_EVIDENCE 0x1p-760
/* The quick pass is repeated in logs if it expects more leaks than this in all the data. */
#define MOST_LEAKED 0x1p-50

enum { LOG_LIKELIHOOD, LEAKED }; /* the lanes of a block's score */
enum { FEW_STATES = 8 };         /* the most states whose masses fit the registers */

#define UNROLLED _Pragma("GCC unroll 8")

/* These are LANES pieces of a bundle. Their step t begins at pattern first + t * TILE. */
typedef struct {
    const layout *data;
    workspace *work;
    int64_t first, n_steps;
    vec *joint; /* at `first` */
    /* The slices of `joint` lie `stride` apart, and `shortest` is the least of the lengths. */
    int64_t stride, shortest;
    bool is_by_step;
    vec lengths, is_start;
    const double *first_terms;
    /* These point into the team's `entries` and `exits`, and are NULL for whole sequences. */
    const double *entry, *exit;
} pieces;

/* Fills `p` with a choice's probabilities in each lane. `z` has TILE values for each of its
 * terms. */
INLINE void fill_choice(int64_t n_states, const double *rows, choice own, const double *z, vec *p)
{
    rows += own.row * n_states;
    vec peak = vec_all(-INFINITY), total = {0};
    for (int64_t j = 0; j < n_states; j++) {
        p[j] = vec_all(own.n_terms ? 0 : rows[j]);
        for (int64_t k = 0; k < own.n_terms; k++)
            p[j] += rows[(1 + k) * n_states + j] * vec_load(z + k * TILE);
        if (!own.allowed || own.allowed[j])
            peak = vec_max(peak, p[j]);
    }
    for (int64_t j = 0; j < n_states; j++) {
        if (own.allowed && !own.allowed[j])
            p[j] = vec_all(0);
        else if (own.n_terms)
            p[j] = vec_exp_in_range(vec_max(p[j] - peak, vec_all(LOWEST_LOGIT)));
        total += p[j];
    }
    vec inverse = 1.0 / total; /* after a leap, even plain probabilities do not sum to one */
    for (int64_t j = 0; j < n_states; j++)
        p[j] *= inverse;
}

INLINE const double *move_terms_at(const layout *data, int64_t n_terms, int64_t pattern)
{
    return data->chain->move_terms + pattern / TILE * n_terms * TILE + pattern % TILE;
}

INLINE const double *first_terms_at(const layout *data, int64_t bundle, int64_t lane)
{
    int64_t n_terms = first_choice(data->shape->terms).n_terms;
    return n_terms ? data->chain->first_terms + bundle * n_terms * TILE + lane : NULL;
}

void fill_first_states(const layout *data, const workspace *work, int64_t bundle, int64_t lane,
                       vec *first)
{
    fill_choice(data->shape->n_states, work->chain.rows, first_choice(data->shape->terms),
                first_terms_at(data, bundle, lane), first);
}

void fill_step_moves(const layout *data, const workspace *work, int64_t table, int64_t pattern,
                     vec *moves)
{
    const int64_t n = data->shape->n_states;
    for (int64_t i = 0; i < n; i++) {
        choice own = move_choice(data->shape, data->shape->terms, table, i);
        const double *z = own.n_terms ? move_terms_at(data, own.n_terms, pattern) : NULL;
        fill_choice(n, work->chain.rows, own, z, moves + i * n);
    }
}

void fill_chain_tables(const layout *data, const void *parameters, workspace *work)
{
    const mixture_shape *shape = data->shape;
    const model_term *term = shape->terms;
    const int64_t n = shape->n_states;
    fill_tables(data, parameters, work);
    for (int64_t row = 0; row < term->n_rows; row++)
        for (int64_t y = 0; y < n; y++)
            work->chain.rows[row * n + y] =
                *cell_of((vec *)parameters, shape->n_rows, term->first_row + row, y);
    for (int64_t table = 0; !data->chain->move_terms && table < count_move_tables(term); table++)
        fill_step_moves(data, work, table, 0, work->chain.moves + table * n * n);
}

/* Adds to a choice's statistics. `made` is the weighted posterior of its outcomes, and `p` holds
 * their probabilities. */
INLINE void tally_choice(int64_t n_states, choice own, const vec *made, const vec *p,
                         const double *z, vec *sums)
{
    vec total = {0};
    sums += own.statistic * n_states;
    for (int64_t j = 0; j < n_states; j++)
        sums[j] += made[j], total += made[j];
    vec *gradient = sums + n_states, *matrix = gradient + own.n_terms * n_states;
    for (int64_t k = 0; k < own.n_terms; k++, gradient += n_states) {
        vec term = vec_load(z + k * TILE), weighted = total * term;
        for (int64_t j = 0; j < n_states; j++)
            gradient[j] += made[j] * term - p[j] * weighted;
        for (int64_t l = 0; l <= k; l++, matrix += n_states) {
            vec product = weighted * vec_load(z + l * TILE);
            for (int64_t j = 0; j < n_states; j++)
                matrix[j] += p[j] * product;
        }
    }
}

/* Transposes step t of `joint`, from states in the lanes to pieces in the lanes, or back. */
INLINE void transpose_step(int64_t n_states, const pieces *own, int64_t t)
{
    UNROLLED for (int64_t s = 0; s * LANES < n_states; s++) {
        vec *square = own->joint + s * own->stride + t * TILE;
        vec_transpose(square, square);
    }
}

/* Finds state j in a step that has pieces in the lanes. */
INLINE vec *state_at(const pieces *own, int64_t t, int64_t j)
{
    return own->joint + j / LANES * own->stride + t * TILE + j % LANES;
}

/* Returns the number of the table of moves into step t. A chain with a table for each step is never
 * cut, so t counts from the start of the sequence. */
INLINE int64_t table_into(const pieces *own, int64_t t)
{
    return own->is_by_step && t ? t - 1 : 0;
}

INLINE vec *moves_into(int64_t n, const pieces *own, int64_t t, bool has_terms)
{
    return own->work->chain.moves + (has_terms ? t : table_into(own, t)) * n * n;
}

INLINE vec shares_at(const pieces *own, int64_t t)
{
    return vec_load(own->data->shares + own->first + t * TILE);
}

/* Sets row 0 of the filtered states to what enters the pieces, or to `nothing` for whole sequences.
 * Row t + 1 will be for step t. */
INLINE vec *load_entry(int64_t n, const pieces *own, double nothing)
{
    vec *filtered = own->work->chain.filtered;
    for (int64_t j = 0; j < n; j++)
        filtered[j] = own->entry ? vec_load(own->entry + j * TILE) : vec_all(nothing);
    return filtered;
}

/* Sets to[j] = sum_i from[i] moves[i * along + j * across], in sums that do not wait for each
 * other. */
INLINE void multiply(int64_t n, const vec *from, const vec *moves, int64_t along, int64_t across,
                     vec *restrict to)
{
    /* Without this barrier, GCC keeps the offset of every cell in a variable of its own. */
    __asm__("" : "+r"(moves));
    for (int64_t first = 0; first < n; first += FEW_STATES) {
        const int64_t count = smaller(n - first, FEW_STATES);
        vec sums[FEW_STATES] = {{0}};
        UNROLLED for (int64_t i = 0; i < n; i++)
            UNROLLED for (int64_t j = 0; j < FEW_STATES; j++)
                if (j < count)
                    sums[j] += from[i] * moves[i * along + (first + j) * across];
        UNROLLED for (int64_t j = 0; j < FEW_STATES; j++)
            if (j < count)
                to[first + j] = sums[j];
    }
}

INLINE vec sum_of(int64_t n, const vec *values)
{
    vec sums[2] = {values[0], {0}};
    UNROLLED for (int64_t j = 1; j < n; j++)
        sums[j % 2] += values[j];
    return sums[0] + sums[1];
}

/* Fills the filtered states, divides each step's densities in `joint` by its evidence, and returns
 * the weighted log-likelihood. `least` falls to the smallest evidence. Each step moves the masses
 * of the last before they are scaled, so that it need not wait for the division. */
INLINE vec pass_forward(int64_t n, const pieces *own, bool has_terms, const vec *first,
                        vec *restrict masses, vec *restrict moved, vec *least)
{
    vec *restrict filtered = load_entry(n, own, 0), *restrict evidence = own->work->chain.evidence;
    vec inverse = vec_all(1), log_likelihood = {0};
    UNROLLED for (int64_t j = 0; j < n; j++)
        masses[j] = filtered[j];
    for (int64_t t = 0; t < own->n_steps; t++) {
        vec *moves = moves_into(n, own, t, has_terms);
        if (t || own->entry) {
            int64_t pattern = own->first + t * TILE;
            if (has_terms)
                fill_step_moves(own->data, own->work, table_into(own, t), pattern, moves);
            multiply(n, masses, moves, n, 1, moved);
        }
        UNROLLED for (int64_t j = 0; j < n; j++)
            if (!t)
                moved[j] = first[j] * own->is_start + (own->entry ? moved[j] : vec_all(0));
        transpose_step(n, own, t);
        vec_mask is_over = own->lengths <= (double)t;
        if (t >= own->shortest)
            UNROLLED for (int64_t j = 0; j < n; j++)
                *state_at(own, t, j) = vec_where(is_over, vec_all(1), *state_at(own, t, j));
        UNROLLED for (int64_t j = 0; j < n; j++)
            masses[j] = (moved[j] * inverse + LEAK) * *state_at(own, t, j);
        inverse = 1.0 / (evidence[t] = sum_of(n, masses));
        UNROLLED for (int64_t j = 0; j < n; j++)
            filtered[(t + 1) * n + j] = masses[j] * inverse, *state_at(own, t, j) *= inverse;
    }
    for (int64_t t = 0; t < own->n_steps; t++) {
        *least = vec_min(evidence[t], *least);
        log_likelihood += shares_at(own, t) * vec_log_positive(evidence[t]);
    }
    return log_likelihood;
}

INLINE void tally_first(int64_t n, const pieces *own, const vec *first, const vec *made)
{
    choice first_state = first_choice(own->data->shape->terms);
    tally_choice(n, first_state, made, first, own->first_terms, own->work->chain.sums);
}

INLINE void tally_moves(int64_t n, const pieces *own, int64_t t, int64_t origin, bool has_terms,
                        const vec *made)
{
    const mixture_shape *shape = own->data->shape;
    choice move = move_choice(shape, shape->terms, table_into(own, t), origin);
    const int64_t pattern = own->first + t * TILE;
    const double *z = has_terms ? move_terms_at(own->data, move.n_terms, pattern) : NULL;
    tally_choice(n, move, made, moves_into(n, own, t, has_terms) + origin * n, z,
                 own->work->chain.sums);
}

/* Adds the moves into steps `from` ... `to` - 1, which share one table, to that table's counts. */
INLINE void count_moves(int64_t n, const pieces *own, int64_t from, int64_t to)
{
    const mixture_shape *shape = own->data->shape;
    const chain_space *space = &own->work->chain;
    const vec *moves = moves_into(n, own, from, false);
    const choice first_origin = move_choice(shape, shape->terms, table_into(own, from), 0);
    vec *counts = space->sums + first_origin.statistic * n;
    for (int64_t i = 0; i < n; i++)
        for (int64_t first = 0; first < n; first += FEW_STATES) {
            const int64_t count = smaller(n - first, FEW_STATES);
            vec sums[FEW_STATES] = {{0}};
            for (int64_t t = from; t < to; t++)
                UNROLLED for (int64_t j = 0; j < FEW_STATES; j++)
                    if (j < count)
                        sums[j] += space->filtered[t * n + i] * space->arrivals[t * n + first + j];
            UNROLLED for (int64_t j = 0; j < FEW_STATES; j++)
                if (j < count)
                    counts[i * n + first + j] += sums[j] * moves[i * n + first + j];
        }
}

/* Tallies the first states and the moves. A move from i to j at step t has the weighted posterior
 * filtered[i] moves[i][j] arrivals[j]. */
INLINE void tally_choices(int64_t n, const pieces *own, bool has_terms, const vec *first, vec *made)
{
    const chain_space *space = &own->work->chain;
    for (int64_t j = 0; j < n; j++)
        made[j] = first[j] * space->arrivals[j] * own->is_start;
    tally_first(n, own, first, made);
    const int64_t together = has_terms || own->is_by_step ? 1 : own->n_steps;
    for (int64_t t = !own->entry; t < own->n_steps; t += together) {
        if (!has_terms)
            count_moves(n, own, t, smaller(t + together, own->n_steps));
        for (int64_t i = 0; has_terms && i < n; i++) {
            const vec *moves = moves_into(n, own, t, true) + i * n;
            for (int64_t j = 0; j < n; j++)
                made[j] = space->filtered[t * n + i] * moves[j] * space->arrivals[t * n + j];
            tally_moves(n, own, t, i, true, made);
        }
    }
}

/* Leaves the posteriors in `joint`, and returns the expected number of leaks. `ahead` is the
 * evidence of all later steps for each state, scaled to a mean of one under the filtered states. */
INLINE vec pass_backward(int64_t n, const pieces *own, bool has_terms, vec *restrict ahead,
                         vec *restrict arriving)
{
    const vec *restrict now = own->work->chain.filtered + own->n_steps * n;
    vec *restrict arrivals = own->work->chain.arrivals, mean = {0}, leak = {0}, leaked = {0};
    UNROLLED for (int64_t j = 0; j < n; j++)
        mean += now[j] * (ahead[j] = own->exit ? vec_load(own->exit + j * TILE) : vec_all(1));
    UNROLLED for (int64_t j = 0; j < n; j++)
        ahead[j] *= own->exit ? 1.0 / mean : vec_all(1);
    for (int64_t t = own->n_steps - 1; t >= 0; t--, now -= n) {
        const vec share = shares_at(own, t);
        UNROLLED for (int64_t j = 0; j < n; j++) {
            vec later = ahead[j] + leak;
            arriving[j] = *state_at(own, t, j) * later;
            arrivals[t * n + j] = arriving[j] * share;
            *state_at(own, t, j) = now[j] * later;
        }
        transpose_step(n, own, t);
        leaked += leak = LEAK * sum_of(n, arriving);
        if (t)
            multiply(n, arriving, moves_into(n, own, t, has_terms), 1, n, ahead);
    }
    return leaked;
}

/* Runs the quick pass, and returns these pieces' score. `scratch` has two vecs for each state. */
INLINE vec pass_with(int64_t n, const pieces *own, bool has_terms, vec *scratch)
{
    vec *first = own->work->chain.scratch, least = vec_all(1), score = {0};
    fill_choice(n, own->work->chain.rows, first_choice(own->data->shape->terms), own->first_terms,
                first);
    vec log_likelihood = pass_forward(n, own, has_terms, first, scratch, scratch + n, &least);
    score[LOG_LIKELIHOOD] = vec_sum(log_likelihood);
    vec leaked = pass_backward(n, own, has_terms, scratch, scratch + n);
    tally_choices(n, own, has_terms, first, first + n);
    score[LEAKED] = vec_any_below(least, LEAST_EVIDENCE) ? 1 : vec_sum(leaked);
    return score;
}

INLINE vec pass_with_few(int64_t n, const pieces *own)
{
    vec in_registers[2 * FEW_STATES] = {{0}};
    const pieces copy = *own; /* the compiler knows that no store changes a copy */
    return pass_with(n, &copy, false, in_registers);
}

/* With a constant number of states, the compiler unrolls the loops and keeps them in registers. */
static vec pass_quickly(const pieces *own)
{
    const int64_t n = own->data->shape->n_states;
    vec *many = own->work->chain.scratch + 2 * n;
    if (own->data->chain->move_terms)
        return pass_with(n, own, true, many);
    switch (n) {
    case 2: return pass_with_few(2, own);
    case 3: return pass_with_few(3, own);
    case 4: return pass_with_few(4, own);
    case 5: return pass_with_few(5, own);
    case 6: return pass_with_few(6, own);
    case 7: return pass_with_few(7, own);
    case FEW_STATES: return pass_with_few(FEW_STATES, own);
    default: return pass_with(n, own, false, many);
    }
}

/* Turns logs into probabilities, and returns the log of their sum. All may be -inf. */
static vec normalise_logs(int64_t n, vec *logs)
{
    vec peak = vec_all(-DBL_MAX), total = {0};
    for (int64_t j = 0; j < n; j++)
        peak = vec_max(peak, logs[j]);
    for (int64_t j = 0; j < n; j++)
        total += logs[j] = vec_exp(logs[j] - peak);
    vec inverse = 1.0 / vec_max(total, vec_all(1));
    for (int64_t j = 0; j < n; j++)
        logs[j] *= inverse;
    return peak + vec_log(total);
}

/* Fills `origins` with p(the state before | state j now, the earlier answers), and returns the log
 * of the mass that arrives in j. */
static vec find_origins(int64_t n, const vec *before, const vec *moves, int64_t j, vec *origins)
{
    for (int64_t i = 0; i < n; i++)
        origins[i] = before[i] + vec_log(moves[i * n + j]);
    return normalise_logs(n, origins);
}

static vec pass_forward_in_logs(const pieces *own, bool has_terms, const vec *first, vec *scratch)
{
    const int64_t n = own->data->shape->n_states;
    vec *before = load_entry(n, own, -INFINITY), log_likelihood = {0};
    for (int64_t t = 0; t < own->n_steps; t++, before += n) {
        vec *moves = moves_into(n, own, t, has_terms), *now = before + n;
        if (has_terms)
            fill_step_moves(own->data, own->work, table_into(own, t), own->first + t * TILE, moves);
        transpose_step(n, own, t);
        for (int64_t j = 0; j < n; j++) {
            vec mass = find_origins(n, before, moves, j, scratch);
            mass = t ? mass : vec_where(own->is_start > 0, vec_log(first[j]), mass);
            now[j] = mass + vec_where(own->lengths > (double)t, *state_at(own, t, j), vec_all(0));
        }
        memcpy(scratch, now, (size_t)n * sizeof(vec));
        vec evidence = normalise_logs(n, scratch), share = shares_at(own, t);
        for (int64_t j = 0; j < n; j++)
            now[j] -= vec_max(evidence, vec_all(-DBL_MAX));
        log_likelihood += share * vec_where(share > 0, evidence, vec_all(0));
    }
    return log_likelihood;
}

/* Gives the same results as the quick pass, with no leak and no underflow. */
static vec pass_in_logs(const pieces *own)
{
    const mixture_shape *shape = own->data->shape;
    const int64_t n = shape->n_states;
    const bool has_terms = own->data->chain->move_terms;
    vec *first = own->work->chain.scratch, *posterior = first + n, *origins = posterior + n;
    vec *made = origins + n, score = {0}; /* `made` is a table [from][to] */
    fill_choice(n, own->work->chain.rows, first_choice(shape->terms), own->first_terms, first);
    score[LOG_LIKELIHOOD] = vec_sum(pass_forward_in_logs(own, has_terms, first, origins));

    const vec *now = own->work->chain.filtered + own->n_steps * n;
    for (int64_t j = 0; j < n; j++)
        posterior[j] = own->exit ? now[j] + vec_load(own->exit + j * TILE) : now[j];
    normalise_logs(n, posterior);
    for (int64_t t = own->n_steps - 1; t >= 0; t--, now -= n) {
        for (int64_t j = 0; j < n; j++) {
            find_origins(n, now - n, moves_into(n, own, t, has_terms), j, origins);
            for (int64_t i = 0; i < n; i++)
                made[i * n + j] = origins[i] * posterior[j];
            *state_at(own, t, j) = posterior[j];
        }
        for (int64_t j = n; j < own->data->n_slices * LANES; j++)
            *state_at(own, t, j) = vec_all(0);
        if (t == 0) {
            for (int64_t j = 0; j < n; j++)
                origins[j] = posterior[j] * own->is_start * shares_at(own, 0);
            tally_first(n, own, first, origins);
        }
        transpose_step(n, own, t);
        for (int64_t i = 0; i < n; i++) {
            posterior[i] = vec_all(0);
            for (int64_t j = 0; j < n; j++)
                posterior[i] += made[i * n + j], made[i * n + j] *= shares_at(own, t);
            tally_moves(n, own, t, i, has_terms, made + i * n);
        }
    }
    return score;
}

/* Finds, by bisection, the bundle that holds this pattern. */
static int64_t find_bundle(const chain_table *chain, int64_t pattern)
{
    int64_t low = 0, high = chain->n_bundles;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        if (chain->edges[middle] * TILE <= pattern)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static vec pass_over_bundles(const team *crew, block part, workspace *work,
                             vec (*pass_over)(const pieces *))
{
    const layout *data = crew->data;
    const chain_table *chain = data->chain;
    vec score = {0};
    const int64_t end = (part.first + part.size) / TILE;
    for (int64_t b = find_bundle(chain, part.first); chain->edges[b] < end; b++)
        for (int64_t lane = 0; lane < TILE; lane += LANES) {
            block bundle = bundle_of(chain, b);
            pieces own = {
                data, work, bundle.first + lane, bundle.size / TILE,
                .joint = work->joint + (bundle.first + lane - part.first),
                .stride = work->stride,
                .shortest = (int64_t)-vec_largest(-vec_load(chain->lengths + b * TILE + lane)),
                .is_by_step = count_move_tables(data->shape->terms) > 1,
                .lengths = vec_load(chain->lengths + b * TILE + lane),
                .is_start = vec_load(chain->is_start + b * TILE + lane),
                .first_terms = first_terms_at(data, b, lane),
            };
            if (b < chain->cuts[chain->n_cut]) {
                own.entry = crew->entries + b * data->shape->n_states * TILE + lane;
                own.exit = crew->exits + b * data->shape->n_states * TILE + lane;
            }
            score += pass_over(&own);
        }
    memcpy(work->weight, data->shares + part.first, (size_t)part.size * sizeof(double));
    return score;
}

static vec tally_quickly(const team *crew, block part, const void *parameters, workspace *work,
                         vec *statistics)
{
    (void)parameters;
    double taken_out = gather_block(crew->data, part, work);
    vec score = pass_over_bundles(crew, part, work, pass_quickly);
    score[LOG_LIKELIHOOD] += taken_out;
    scatter_block(crew->data, part, work, statistics);
    return score;
}

static vec tally_in_logs(const team *crew, block part, const void *parameters, workspace *work,
                         vec *statistics)
{
    gather_logs(crew->data, part, parameters, work);
    vec score = pass_over_bundles(crew, part, work, pass_in_logs);
    scatter_block(crew->data, part, work, statistics);
    return score;
}

static void sum_chain_shard(const layout *data, workspace *work, vec *statistics)
{
    const mixture_shape *shape = data->shape;
    vec *sums = work->chain.sums;
    sum_shard(data, work, statistics);
    for (int64_t row = 0; row < shape->terms->n_statistics; row++)
        for (int64_t y = 0; y < shape->n_states; y++, sums++) {
            *cell_of(statistics, shape->n_statistics, shape->terms->first_statistic + row, y) =
                vec_sum(*sums);
            *sums = vec_all(0);
        }
}

double expect_chain(const team *crew, const vec *parameters, vec *statistics)
{
    pass way = {DOUBLE, size_of_statistics(crew->data), fill_chain_tables, tally_quickly,
                sum_chain_shard};
    walk_long_sequences(crew, parameters, false);
    vec score = pass_over_shards(crew, &way, parameters, statistics);
    if (score[LEAKED] <= MOST_LEAKED)
        return score[LOG_LIKELIHOOD];
    way.tally_block = tally_in_logs;
    walk_long_sequences(crew, parameters, true);
    return pass_over_shards(crew, &way, parameters, statistics)[LOG_LIKELIHOOD];
}
