/* Runs each E-step in the way that suits the data: remotely, roughly or exactly. */
#include "fit/solver.h"

#include "common/denormals.h"
#include "fit/rough.h"

/* A trip to the workers carries about this many values at most. With more, moving them costs more
 * than making another trip. */
enum { MAX_REMOTE_VALUES = 1 << 20 };

solver make_solver(const fit_plan *plan, start_table *starts, int64_t its_share, team crew,
                   arena *memory)
{
    const mixture_shape *shape = crew.data->shape;
    solver self = {crew, .n_courses = 1};
    if (plan->remote_expect) {
        int64_t size = shape->n_statistics * shape->n_states;
        self.n_courses = smaller(its_share, ceil_div(MAX_REMOTE_VALUES, size));
        self.sent = ARENA_ARRAY(memory, double, self.n_courses * shape->n_rows * shape->n_states);
        self.received = ARENA_ARRAY(memory, double, self.n_courses * size);
    } else if (crew.data->strips) {
        self.begins_roughly = true;
        self.n_courses = smaller(its_share, crew.data->n_places);
        if ((self.batch = ARENA_ARRAY(memory, strip_batch, 1)))
            *self.batch = make_strip_batch(crew.data, memory);
    } else if (may_be_rough(plan, crew.data, starts) && rough_width(crew.data)) {
        self.begins_roughly = true;
        self.n_courses = smaller(its_share, FLANES / rough_width(crew.data));
        self.packed = ARENA_ARRAY(memory, vec, shape->n_rows);
        self.packed_statistics = ARENA_ARRAY(memory, vec, shape->n_statistics);
    }
    self.courses = ARENA_ARRAY(memory, course, self.n_courses);
    self.scores = ARENA_ARRAY(memory, double, self.n_courses + LANES);
    for (int64_t i = 0; i < self.n_courses && !memory->failed; i++)
        self.courses[i] = make_course(shape, plan, starts, memory);
    return self;
}

#define FOR_EACH_BUSY(c, self)                                                      \
    for (course *c = (self)->courses; c < (self)->courses + (self)->n_courses; c++) \
        if (c->stage != IDLE)

static void step_remotely(const solver *self)
{
    const mixture_shape *shape = self->courses->shape;
    const fit_plan *plan = self->courses->plan;
    int64_t n = 0;
    FOR_EACH_BUSY(c, self)
        from_slices(shape, c->pending.parameters,
                    self->sent + n++ * shape->n_rows * shape->n_states);
    if (job_cancelled(self->crew.run, WORK_PER_POLL) ||
        plan->remote_expect(plan->remote_context, n, self->sent, self->received, self->scores)) {
        atomic_store(&self->crew.run->cancelled, true);
        return;
    }
    n = 0;
    FOR_EACH_BUSY(c, self) {
        const double *own = self->received + n * shape->n_statistics * shape->n_states;
        rows_to_slices(shape, shape->n_statistics, own, c->statistics);
        advance_course(c, self->scores[n++]);
    }
}

static void step_roughly(const solver *self)
{
    const layout *data = self->crew.data;
    FOR_EACH_BUSY(c, self)
        pack_start(data, c - self->courses, c->pending.parameters, self->packed);
    vec scores = expect_roughly(&self->crew, self->packed, self->packed_statistics);
    FOR_EACH_BUSY(c, self) {
        int64_t place = c - self->courses;
        unpack_start(data, place, self->packed_statistics, c->pending.parameters, c->statistics);
        advance_course(c, scores[place]);
    }
}

static void step_in_strips(const solver *self)
{
    const layout *data = self->crew.data;
    FOR_EACH_BUSY(c, self)
        place_start(data, self->batch, c - self->courses, c->pending.parameters);
    vec scores = expect_in_strips(&self->crew, self->batch);
    FOR_EACH_BUSY(c, self) {
        int64_t place = c - self->courses;
        advance_course(c, collect_start(data, self->batch, place, scores[place], c->statistics));
    }
}

/* Gives a new start to each idle course while some are left. Returns whether any course is busy. */
static bool take_starts(const solver *self, atomic_llong *n_taken)
{
    bool any = false;
    for (course *c = self->courses; c < self->courses + self->n_courses; c++) {
        int64_t n_starts = c->starts->n_starts, index;
        if (c->stage == IDLE && *n_taken < n_starts && (index = (*n_taken)++) < n_starts)
            begin_course(c, index, self->begins_roughly);
        any |= c->stage != IDLE;
    }
    return any;
}

static int64_t count_busy(const solver *self)
{
    int64_t n = 0;
    FOR_EACH_BUSY(c, self)
        n++;
    return n;
}

void fit_starts(const solver *self, atomic_llong *n_taken)
{
    job *run = self->crew.run;
    float_mode before = flush_denormals();
    while (!job_cancelled(run, self->courses->size) && take_starts(self, n_taken)) {
        int64_t n_busy = count_busy(self);
        if (self->sent) {
            step_remotely(self);
        } else {
            if (self->batch)
                step_in_strips(self);
            else if (self->begins_roughly)
                step_roughly(self);
            FOR_EACH_BUSY(c, self)
                while (c->stage != IDLE && !asks_roughly(c) && !job_cancelled(run, c->size))
                    advance_course(c, expect(&self->crew, c->pending.parameters, c->statistics));
        }
        for (n_busy -= count_busy(self); n_busy > 0; n_busy--)
            job_finish_unit(run);
    }
    set_float_mode(before);
}
