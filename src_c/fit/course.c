/* Takes plain EM steps, and speeds them up by squared extrapolation (SQUAREM; Varadhan and Roland
 * 2008). */
#include "fit/course.h"

#include <float.h>

#define SHORTEST_LEAP 2.0 /* in steps; the bound on a leap's length starts here */
#define LEAP_GROWTH 4.0   /* the bound follows a good leap up, and a bad one down, by this factor */
#define MAX_SPEED_UP 5.0  /* a leap may lengthen wake-sleep's steps by this factor */

/* Below this gain per round, the rounding of single precision spoils the leaps. */
#define LEAST_ROUGH_GAIN 1e-7

/* That rounding does not hide a gain of this size. */
#define CLEAR_ROUGH_GAIN 1e-6

/* A start keeps to double precision once it has had to repeat this many rough steps. */
enum { MOST_REPEATED_STEPS = 6 };

course make_course(const mixture_shape *shape, const fit_plan *plan, start_table *starts,
                   arena *memory)
{
    course self = {.shape = shape, .plan = plan, .starts = starts};
    self.size = count_slices(shape) * shape->n_rows;
    for (int i = 0; i < N_BUFFERS; i++)
        self.buffers[i] = ARENA_ARRAY(memory, vec, self.size);
    self.statistics = ARENA_ARRAY(memory, vec, count_slices(shape) * shape->n_statistics);
    self.scratch = ARENA_ARRAY(memory, vec, m_step_scratch_size(shape));
    return self;
}

/* Completes the pending step with its M-step. */
static point maximise(const course *self, double log_likelihood)
{
    const fit_plan *plan = self->plan;
    vec *parameters = self->pending.parameters, *next = self->pending.next;
    double penalty = smoothing_penalty(self->shape, plan->pseudo_count, parameters);
    if (plan->pseudo_counts)
        penalty +=
            add_pseudo_counts(self->shape, plan->pseudo_counts, parameters, self->statistics);
    m_step update = {parameters, self->statistics, next, plan->pseudo_count, self->scratch};
    maximise_terms(self->shape, &update);
    return (point){parameters, next, log_likelihood, log_likelihood + penalty};
}

/* Returns the largest change that the step from `at` makes to any p(y) or p(x_i, y). It compares
 * joint probabilities, because the table of a state that nothing uses may drift for ever. */
static double largest_change(const course *self, point at)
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
static double steps_to_limit(const course *self, const vec *a, const vec *b, const vec *c)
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

/* Sets `leap` to a + 2 t r + t^2 v, and lets the terms bring that back into range. */
static void extrapolate(const course *self, const vec *a, const vec *b, const vec *c, double t,
                        vec *leap)
{
    for (int64_t i = 0; i < self->size; i++) {
        vec r = b[i] - a[i], v = c[i] - b[i] - r;
        leap[i] = a[i] + 2 * t * r + t * t * v;
    }
    confine_leap(self->shape, c, leap);
}

/* Tells whether to keep a leap. Under EM the objective must not fall. Wake-sleep's may, so there
 * the steps must not be much longer than before the leap. With real values the objective's fall is
 * bounded too, since only that shows a long step in a tiny variance. */
static bool is_safe(const course *self, point landed, point before)
{
    if (!self->plan->product_posterior || self->shape->n_latents == 1)
        return landed.objective >= before.objective;
    double fall = fmax(self->earlier_objective - before.objective, 0);
    double longest_fall = self->shape->n_reals ? MAX_SPEED_UP * self->leap * fall : INFINITY;
    return landed.objective > before.objective - longest_fall &&
           largest_change(self, landed) <= MAX_SPEED_UP * largest_change(self, before);
}

/* Wake-sleep's objective may stand still as it turns, so its parameters must settle instead. With
 * real values both must, because a variance can fall a thousandfold and change by less than tol. */
static bool has_converged(const course *self)
{
    double change = fabs(self->now.objective - self->earlier_objective);
    if (self->plan->product_posterior)
        change = fmax(largest_change(self, self->now), self->shape->n_reals ? change : 0);
    return isfinite(self->now.objective) && change < self->plan->tol;
}

static double *own_table(const course *self)
{
    return self->starts->parameters + self->index * self->shape->n_rows * self->shape->n_states;
}

static void ask(course *self, purpose stage, vec *parameters, vec *next)
{
    self->stage = stage;
    self->pending = (point){.parameters = parameters, .next = next};
}

void begin_course(course *self, int64_t index, bool is_rough)
{
    vec **buffers = self->buffers;
    self->index = index, self->is_rough = is_rough;
    self->is_repeating = self->converged_roughly = false;
    self->n_iter = self->n_repeated = 0, self->longest_leap = SHORTEST_LEAP;
    self->now = (point){.parameters = buffers[0], .next = buffers[1]};
    memcpy(self->spare, buffers + 2, sizeof self->spare);
    to_slices(self->shape, own_table(self), buffers[0]);
    ask(self, SCORING, buffers[0], buffers[1]);
}

static void record_objective(course *self)
{
    if (self->n_iter < self->starts->trace_length)
        self->starts->trace[self->index * self->starts->trace_length + self->n_iter] =
            self->now.objective;
}

/* Takes the descents out of the trace. EM has none, so they are only the rounding of rough
 * steps. */
static void level_trace(course *self)
{
    double *trace = self->starts->trace + self->index * self->starts->trace_length;
    for (int64_t i = smaller(self->n_iter, self->starts->trace_length - 1); i > 0; i--)
        trace[i - 1] = fmin(trace[i - 1], trace[i]);
}

/* Scores the best point again, and carries on from it in double precision. */
static void stop_being_rough(course *self)
{
    self->is_rough = self->is_repeating = false;
    ask(self, SCORING, self->now.parameters, self->now.next);
}

static void finish(course *self, bool converged)
{
    start_table *starts = self->starts;
    from_slices(self->shape, self->now.parameters, own_table(self));
    starts->log_likelihood[self->index] = self->now.log_likelihood;
    starts->objective[self->index] = self->now.objective;
    starts->n_iter[self->index] = self->n_iter;
    starts->converged[self->index] = converged;
    self->stage = IDLE;
}

/* A round is a plain step and, if one is worth trying, a leap. */
static void begin_round(course *self)
{
    enum { EXACT_LAST_STEPS = 6 };
    if (self->is_rough && self->n_iter + EXACT_LAST_STEPS > self->plan->max_iter) {
        stop_being_rough(self);
    } else if (self->n_iter >= self->plan->max_iter) {
        finish(self, false);
    } else {
        self->earlier_objective = self->now.objective;
        ask(self, PLAIN, self->now.next, self->spare[0]);
    }
}

static void end_round(course *self)
{
    double gain = self->now.objective - self->earlier_objective;
    bool converged = has_converged(self);
    if (self->is_rough && (converged || !(gain >= LEAST_ROUGH_GAIN))) {
        self->converged_roughly = converged;
        stop_being_rough(self);
    } else if (converged) {
        finish(self, true);
    } else {
        begin_round(self);
    }
}

/* Rough steps keep a probability just above zero where an exact step would make it zero. This puts
 * those zeros back, which changes no score. */
static void restore_zeros(const course *self)
{
    vec *parameters = self->now.parameters, *next = self->now.next;
    for (int64_t i = 0; i < self->size; i++) {
        vec_mask is_held = (next[i] == 0) & (vec_abs(parameters[i]) < 0x1p-64);
        parameters[i] = vec_where(is_held, vec_all(0), parameters[i]);
    }
}

/* Convergence in the rough steps counts only if their rounding was as small as it should be. With
 * a loose tolerance the start is then done; with a tight one, an exact step must confirm it. */
static void end_scoring(course *self, double rough_objective)
{
    double tol = self->plan->tol, rounding = fabs(self->now.objective - rough_objective);
    bool is_loose = tol >= CLEAR_ROUGH_GAIN;
    self->converged_roughly &=
        rounding < tol + (is_loose ? FLT_EPSILON * fabs(rough_objective) : 0);
    level_trace(self);
    if (self->converged_roughly && is_loose) {
        restore_zeros(self);
        finish(self, true);
    } else {
        begin_round(self);
    }
}

/* Leaps if that promises a gain, and otherwise ends the round. The parameters before `now` are in
 * spare[0]. A start that has converged in its rough steps needs no leap to confirm that. */
static void try_leap(course *self)
{
    vec **spare = self->spare;
    point now = self->now;
    bool is_confirmed = self->converged_roughly && has_converged(self);
    bool may_leap =
        self->plan->accelerate && !is_confirmed && self->n_iter + 2 <= self->plan->max_iter;
    self->converged_roughly = false;
    self->leap = may_leap ? steps_to_limit(self, spare[0], now.parameters, now.next) : 0;
    self->leap = fmin(self->leap, self->longest_leap);
    if (!(self->leap > 1)) {
        end_round(self);
        return;
    }
    extrapolate(self, spare[0], now.parameters, now.next, self->leap, spare[0]);
    ask(self, SETTLING, spare[0], spare[1]);
}

static void judge_leap(course *self, point landed)
{
    point before = self->now;
    if (is_safe(self, landed, before)) {
        self->now = landed;
        self->spare[1] = before.parameters, self->spare[2] = before.next;
        self->longest_leap = fmax(self->longest_leap, LEAP_GROWTH * self->leap);
    } else {
        self->longest_leap = fmax(SHORTEST_LEAP, self->leap / LEAP_GROWTH);
    }
}

void advance_course(course *self, double log_likelihood)
{
    if (asks_roughly(self) && isnan(log_likelihood)) {
        self->is_repeating = true;
        if (++self->n_repeated > MOST_REPEATED_STEPS)
            stop_being_rough(self);
        return;
    }
    self->is_repeating = false;
    double latest_objective = self->now.objective;
    point reached = maximise(self, log_likelihood);
    purpose stage = self->stage;
    if (stage == PLAIN)
        self->spare[0] = self->now.parameters;
    if (stage == JUDGING)
        judge_leap(self, reached);
    else if (stage != SETTLING)
        self->now = reached;
    self->n_iter += stage != SCORING;
    record_objective(self);

    if (stage == SCORING) {
        end_scoring(self, latest_objective);
    } else if (stage == PLAIN) {
        try_leap(self);
    } else if (stage == SETTLING) {
        ask(self, JUDGING, self->spare[1], self->spare[2]);
    } else {
        end_round(self);
    }
}
