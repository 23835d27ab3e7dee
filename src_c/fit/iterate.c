/* Plain steps, sped up by squared extrapolation (SQUAREM; Varadhan and Roland 2008). */
#include "fit/iterate.h"

#include "common/denormals.h"

#define SHORTEST_LEAP 2.0 /* in steps; the bound on a leap's length starts here */
#define LEAP_GROWTH 4.0   /* the bound follows a good leap up, and a bad one down, by this factor */
#define MAX_SPEED_UP 5.0  /* of wake-sleep's steps, across a leap */

/* Parameters that have been through a step: their scores, and where the step leads. */
typedef struct {
    vec *parameters, *next;
    double log_likelihood, objective;
} point;

solver make_solver(const mixture_shape *shape, const fit_plan *plan, team crew, arena *memory)
{
    solver self = {shape, plan, crew, .size = count_slices(shape) * shape->n_rows};
    for (int i = 0; i < N_BUFFERS; i++)
        self.buffers[i] = ARENA_ARRAY(memory, vec, self.size);
    self.statistics = ARENA_ARRAY(memory, vec, count_slices(shape) * shape->n_statistics);
    self.scratch = ARENA_ARRAY(memory, vec, m_step_scratch_size(shape));
    if (plan->remote_expect) {
        self.sent = ARENA_ARRAY(memory, double, shape->n_rows * shape->n_states);
        self.received = ARENA_ARRAY(memory, double, shape->n_statistics * shape->n_states);
    }
    return self;
}

static double expect_remotely(const solver *self, const vec *parameters)
{
    const fit_plan *plan = self->plan;
    double log_likelihood = 0;
    from_slices(self->shape, parameters, self->sent);
    if (job_cancelled(self->crew.run, WORK_PER_POLL) ||
        plan->remote_expect(plan->remote_context, self->sent, self->received, &log_likelihood))
        atomic_store(&self->crew.run->cancelled, true);
    rows_to_slices(self->shape, self->shape->n_statistics, self->received, self->statistics);
    return log_likelihood;
}

static point step(const solver *self, vec *parameters, vec *next)
{
    const fit_plan *plan = self->plan;
    double log_likelihood = plan->remote_expect ? expect_remotely(self, parameters)
                                                : expect(&self->crew, parameters, self->statistics);
    double penalty = smoothing_penalty(self->shape, plan->pseudo_count, parameters);
    if (plan->pseudo_counts)
        penalty += add_pseudo_counts(self->shape, plan->pseudo_counts, parameters, self->statistics);
    m_step update = {parameters, self->statistics, next, plan->pseudo_count, self->scratch};
    maximise_terms(self->shape, plan->is_frozen, &update);
    return (point){parameters, next, log_likelihood, log_likelihood + penalty};
}

/* The largest change that the step from `at` makes to any p(y) or p(x_i, y). Joint
 * probabilities, because the table of a state that nothing uses may drift for ever. */
static double largest_change(const solver *self, point at)
{
    vec largest = {0};
    for (int64_t first = 0; first < self->size; first += self->shape->n_rows) {
        const vec *from = at.parameters + first, *to = at.next + first;
        largest = vec_max(largest, vec_abs(to[0] - from[0]));
        for (int64_t row = 1; row < self->shape->n_rows; row++)
            largest = vec_max(largest, vec_abs(to[row] * to[0] - from[row] * from[0]));
    }
    return vec_largest(largest);
}

/* With r the first step and v the second less the first, |r| / |v| steps would reach the limit
 * if convergence were geometric. Tables count in proportion to the prior of their state. */
static double steps_to_limit(const solver *self, const vec *a, const vec *b, const vec *c)
{
    vec first_step = {0}, bend = {0};
    for (int64_t first = 0; first < self->size; first += self->shape->n_rows)
        for (int64_t i = first; i < first + self->shape->n_rows; i++) {
            vec r = b[i] - a[i], v = c[i] - b[i] - r, weight = i == first ? vec_all(1) : c[first];
            first_step += weight * r * r;
            bend += weight * v * v;
        }
    return sqrt(vec_sum(first_step) / fmax(vec_sum(bend), 0x1p-1000));
}

/* a + 2 t r + t^2 v, as far as the terms allow. */
static void extrapolate(const solver *self, const vec *a, const vec *b, const vec *c, double t,
                        vec *leap)
{
    for (int64_t i = 0; i < self->size; i++) {
        vec r = b[i] - a[i], v = c[i] - b[i] - r;
        leap[i] = a[i] + 2 * t * r + t * t * v;
    }
    confine_leap(self->shape, c, leap);
}

/* EM must not descend. Wake-sleep may, so it must not move much faster than before. */
static bool is_safe(const solver *self, point landed, point before)
{
    if (self->crew.product_posterior)
        return landed.objective > -INFINITY &&
               largest_change(self, landed) <= MAX_SPEED_UP * largest_change(self, before);
    return landed.objective >= before.objective;
}

static bool has_converged(const solver *self, point now, double earlier_objective)
{
    double change = self->plan->product_posterior ? largest_change(self, now)
                                                  : fabs(now.objective - earlier_objective);
    return isfinite(now.objective) && change < self->plan->tol;
}

/* A start in progress: its best point, and the buffers that this point does not use. */
typedef struct {
    point now;
    vec *spare[N_BUFFERS - 2];
    double longest_leap;
    int64_t n_iter, trace_length;
    double *trace;
} course;

static void count_step(course *path)
{
    if (++path->n_iter < path->trace_length)
        path->trace[path->n_iter] = path->now.objective;
}

/* Leaves the previous parameters in spare[0]. */
static void take_step(const solver *self, course *path)
{
    vec *previous = path->now.parameters;
    path->now = step(self, path->now.next, path->spare[0]);
    path->spare[0] = previous;
    count_step(path);
}

/* Two more steps: one to settle after the leap, and one to judge where it landed. */
static void try_leap(const solver *self, course *path)
{
    vec **spare = path->spare;
    point before = path->now;
    double t = fmin(steps_to_limit(self, spare[0], before.parameters, before.next),
                    path->longest_leap);
    if (!(t > 1))
        return;
    extrapolate(self, spare[0], before.parameters, before.next, t, spare[0]);
    step(self, spare[0], spare[1]);
    count_step(path);
    point landed = step(self, spare[1], spare[2]);
    if (is_safe(self, landed, before)) {
        path->now = landed;
        spare[1] = before.parameters, spare[2] = before.next;
        path->longest_leap = fmax(path->longest_leap, LEAP_GROWTH * t);
    } else {
        path->longest_leap = fmax(SHORTEST_LEAP, t / LEAP_GROWTH);
    }
    count_step(path);
}

void fit_start(const solver *self, start_table *starts, int64_t index)
{
    const fit_plan *plan = self->plan;
    double *parameters = starts->parameters + index * self->shape->n_rows * self->shape->n_states;
    float_mode before = flush_denormals();

    to_slices(self->shape, parameters, self->buffers[0]);
    course path = {
        .now = step(self, self->buffers[0], self->buffers[1]),
        .spare = {self->buffers[2], self->buffers[3], self->buffers[4]},
        .longest_leap = SHORTEST_LEAP,
        .trace_length = starts->trace_length,
        .trace = starts->trace + index * starts->trace_length,
    };
    path.trace[0] = path.now.objective;

    bool converged = false;
    while (!converged && path.n_iter < plan->max_iter &&
           !job_cancelled(self->crew.run, self->size)) {
        double earlier_objective = path.now.objective;
        take_step(self, &path);
        if (plan->accelerate && path.n_iter + 2 <= plan->max_iter)
            try_leap(self, &path);
        converged = has_converged(self, path.now, earlier_objective);
    }

    from_slices(self->shape, path.now.parameters, parameters);
    starts->log_likelihood[index] = path.now.log_likelihood;
    starts->objective[index] = path.now.objective;
    starts->n_iter[index] = path.n_iter;
    starts->converged[index] = converged;
    set_float_mode(before);
}
