/* A job is what every kernel call is given besides its data: threads, and a way to be stopped. */
#ifndef PYLOD_JOB_H
#define PYLOD_JOB_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef _OPENMP
#include <omp.h>
#endif

typedef enum { STATUS_OK, STATUS_NO_MEMORY, STATUS_CANCELLED } status;

typedef struct {
    int n_threads;
    int (*threads_with_cores)(int wanted); /* see runtime/crowding.h; NULL takes them all */
    int (*poll)(void *context, int64_t n_done); /* non-zero cancels the job */
    void *context;
    atomic_bool cancelled;
    atomic_llong n_done; /* finished units (starts, epochs, chains), for a progress bar */
    /* The caller's thread often writes the counter below, so this keeps it off the cache line that
     * the other threads read. */
    char padding[64];
    int64_t work_since_poll;
} job;

/* Work is counted in inner-loop operations of about a nanosecond. */
enum { WORK_PER_POLL = 1 << 24, WORK_PER_THREAD = 1 << 15, LONG_WORK = 1 << 27 };

static inline int thread_index(void)
{
#ifdef _OPENMP
    return omp_get_thread_num();
#else
    return 0;
#endif
}

/* Returns how many threads are worth waking for `work` that comes in `n_pieces`. */
static inline int job_most_threads(const job *self, double work, int64_t n_pieces)
{
    int64_t n = self->n_threads < n_pieces ? self->n_threads : n_pieces;
    if (work < (double)n * WORK_PER_THREAD)
        n = (int64_t)(work / WORK_PER_THREAD);
    return n < 1 ? 1 : (int)n;
}

/* Returns the number of threads for a parallel region that begins now. It is smaller while other
 * programs hold the cores, except for long work, which gains from even a part of a core. */
static inline int job_threads(const job *self, double work, int64_t n_pieces)
{
    int n = job_most_threads(self, work, n_pieces);
    return n > 1 && work < LONG_WORK && self->threads_with_cores ? self->threads_with_cores(n) : n;
}

/* Any thread reports `work` done and learns whether to stop. Only the caller's thread polls. */
static inline bool job_cancelled(job *self, int64_t work)
{
    if (atomic_load_explicit(&self->cancelled, memory_order_relaxed))
        return true;
    if (thread_index() != 0 || (self->work_since_poll += work) < WORK_PER_POLL)
        return false;
    self->work_since_poll = 0;
    if (self->poll(self->context, atomic_load(&self->n_done)) == 0)
        return false;
    atomic_store(&self->cancelled, true);
    return true;
}

static inline void job_finish_unit(job *self) { atomic_fetch_add(&self->n_done, 1); }
static inline int64_t job_units_done(job *self) { return atomic_load(&self->n_done); }

static inline status job_status(job *self)
{
    return atomic_load(&self->cancelled) ? STATUS_CANCELLED : STATUS_OK;
}

#endif
