/* Ordinal items: adjacent-category logits, log p(x = c | y) = a_c + b_y c + const.
 *
 * Only the probabilities are kept. The M-step finds a and b by Newton's method, from the values
 * that come closest to the previous table, and goes on until rounding is all that is left. */
#include "terms/term.h"

enum { MAX_ORDERED_LEVELS = 64, MAX_NEWTON_STEPS = 200 };

#define LEAST_GAIN 1e-16 /* per unit of the total weight */
/* This part is added to the diagonal, because a and b are fixed only up to a shift. */
#define RIDGE 1e-13

/* Holds one item during its M-step. Levels that nobody gave have probability zero, and are left out
 * of a. */
typedef struct {
    const mixture_shape *shape;
    const m_step *step;
    int64_t first_row, n_used;
    int level[MAX_ORDERED_LEVELS];
    double a[MAX_ORDERED_LEVELS], *b;
} item;

/* Holds one class's p(c) at the current a and b, and what it adds to Newton's equations. */
typedef struct {
    double p[MAX_ORDERED_LEVELS], surplus[MAX_ORDERED_LEVELS], cross[MAX_ORDERED_LEVELS];
    double total, slope, curvature; /* `slope` and `curvature` are derivatives in b_y */
} class_part;

static bool measure(const mixture_shape *shape, model_term *self)
{
    for (int64_t i = 0; i < self->n_variables; i++)
        if (shape->n_levels[self->variables[i]] > MAX_ORDERED_LEVELS)
            return false;
    return self->n_variables && !self->n_settings;
}

INLINE double count_of(const item *self, int64_t level, int64_t y)
{
    vec *statistics = (vec *)self->step->statistics;
    return *cell_of(statistics, self->shape->n_statistics, self->first_row + level, y) +
           self->step->pseudo_count;
}

INLINE double log_previous(const item *self, int64_t k, int64_t y)
{
    vec *previous = (vec *)self->step->previous;
    int64_t row = self->first_row + self->level[k];
    return log(*cell_of(previous, self->shape->n_rows, row, y) + 1e-300);
}

/* Lists the levels in use, and sets a and b from the previous table. */
static void begin(item *self, int64_t n_levels)
{
    int64_t n_states = self->shape->n_states;
    for (int level = 0; level < n_levels; level++) {
        double total = 0;
        for (int64_t y = 0; y < n_states; y++)
            total += count_of(self, level, y);
        if (total >= LEAST_COUNT)
            self->level[self->n_used++] = level;
    }
    int64_t last = self->n_used - 1;
    for (int64_t y = 0; y < n_states; y++) {
        double span = last > 0 ? self->level[last] - self->level[0] : 0;
        self->b[y] = span ? (log_previous(self, last, y) - log_previous(self, 0, y)) / span : 0;
        for (int64_t k = 0; k <= last; k++)
            self->a[k] +=
                (log_previous(self, k, y) - self->b[y] * self->level[k]) / (double)n_states;
    }
}

static void look_at_class(const item *self, int64_t y, class_part *part)
{
    double peak = -INFINITY, sum = 0, mean = 0;
    part->total = part->slope = part->curvature = 0;
    for (int64_t k = 0; k < self->n_used; k++) {
        part->p[k] = self->a[k] + self->b[y] * self->level[k];
        peak = part->p[k] > peak ? part->p[k] : peak;
        part->total += part->surplus[k] = count_of(self, self->level[k], y);
    }
    for (int64_t k = 0; k < self->n_used; k++)
        sum += part->p[k] = exp(part->p[k] - peak);
    for (int64_t k = 0; k < self->n_used; k++)
        mean += (part->p[k] /= sum) * self->level[k];
    for (int64_t k = 0; k < self->n_used; k++) {
        double centred = self->level[k] - mean;
        part->surplus[k] -= part->total * part->p[k];
        part->cross[k] = part->total * part->p[k] * centred;
        part->slope += part->surplus[k] * centred;
        part->curvature += part->cross[k] * centred;
    }
    part->curvature += RIDGE * part->curvature + 1e-60;
}

/* Solves a positive definite system by Gaussian elimination. Its last column is the right-hand
 * side. */
static void solve(int64_t n, double system[][MAX_ORDERED_LEVELS + 1], const double *ridge,
                  double *x)
{
    for (int64_t k = 0; k < n; k++) {
        system[k][k] = fmax(system[k][k], 0) + ridge[k];
        for (int64_t j = k + 1; j < n; j++)
            for (int64_t i = n; i >= k; i--)
                system[j][i] -= system[j][k] / system[k][k] * system[k][i];
    }
    for (int64_t k = n - 1; k >= 0; k--) {
        x[k] = system[k][n];
        for (int64_t j = k + 1; j < n; j++)
            x[k] -= system[k][j] * x[j];
        x[k] /= system[k][k];
    }
}

/* Takes one damped Newton step, with the slopes eliminated class by class. Returns the gain that
 * the full step promises to first order. */
static double improve(item *self, double *slope_moves)
{
    const int64_t n = self->n_used, n_states = self->shape->n_states;
    double system[MAX_ORDERED_LEVELS][MAX_ORDERED_LEVELS + 1];
    double ridge[MAX_ORDERED_LEVELS], moves[MAX_ORDERED_LEVELS], gain = 0, reach = 0;
    class_part part;
    for (int64_t k = 0; k < n; k++) {
        memset(system[k], 0, (size_t)(n + 1) * sizeof(double));
        ridge[k] = 1e-60;
    }
    for (int64_t y = 0; y < n_states; y++) {
        look_at_class(self, y, &part);
        for (int64_t k = 0; k < n; k++) {
            double expected = part.total * part.p[k], pull = part.cross[k] / part.curvature;
            for (int64_t j = 0; j < n; j++)
                system[k][j] += expected * ((j == k) - part.p[j]) - pull * part.cross[j];
            system[k][n] += part.surplus[k] - pull * part.slope;
            ridge[k] += 1000 * RIDGE * expected;
        }
    }
    solve(n, system, ridge, moves);
    for (int64_t y = 0; y < n_states; y++) {
        look_at_class(self, y, &part);
        double slope = part.slope, lowest = INFINITY, highest = -INFINITY;
        for (int64_t k = 0; k < n; k++)
            slope -= part.cross[k] * moves[k];
        slope_moves[y] = slope / part.curvature;
        for (int64_t k = 0; k < n; k++) {
            double move = moves[k] + slope_moves[y] * self->level[k];
            lowest = fmin(lowest, move), highest = fmax(highest, move);
            gain += part.surplus[k] * move;
        }
        reach = fmax(reach, highest - lowest);
    }
    double fraction = safe_fraction(reach);
    for (int64_t k = 0; k < n; k++)
        self->a[k] += fraction * moves[k];
    for (int64_t y = 0; y < n_states; y++)
        self->b[y] += fraction * slope_moves[y];
    return gain;
}

static void maximise_item(const mixture_shape *shape, const m_step *step, int64_t variable)
{
    item self = {shape, step, shape->first_row[variable], .b = (double *)step->scratch};
    int64_t n_levels = shape->n_levels[variable];
    begin(&self, n_levels);
    for (int64_t s = 0; s < count_slices(shape); s++)
        for (int64_t row = s * shape->n_rows + self.first_row, k = 0; k < n_levels; k++)
            step->next[row + k] = self.n_used ? vec_all(0) : step->previous[row + k];
    for (int turn = 0; self.n_used > 1 && turn < MAX_NEWTON_STEPS; turn++)
        if (!(improve(&self, self.b + shape->n_states) > LEAST_GAIN))
            break;
    class_part part;
    for (int64_t y = 0; self.n_used && y < shape->n_states; y++) {
        look_at_class(&self, y, &part);
        for (int64_t k = 0; k < self.n_used; k++)
            *cell_of(step->next, shape->n_rows, self.first_row + self.level[k], y) = part.p[k];
    }
}

static void maximise(const mixture_shape *shape, const model_term *self, const m_step *step)
{
    for (int64_t i = 0; i < self->n_variables; i++)
        maximise_item(shape, step, self->variables[i]);
}

const term_kind PER_ISA(adjacent_logits_term) = {"adjacent_logits", measure, .maximise = maximise};
