/* Keeps Ctrl-C alive while other threads finish long units of work. */
#ifndef PYLOD_WAIT_H
#define PYLOD_WAIT_H

#include <sched.h>
#include <time.h>

#include "common/job.h"

/* Call this after an `omp for nowait` over units. At a barrier, the caller's thread could not
 * poll. */
static inline void job_wait_for_units(job *self, int64_t n_units)
{
    enum { SPINS_BEFORE_NAPPING = 2000, NAP_NANOSECONDS = 100000 };
    if (thread_index() != 0)
        return;
    for (int64_t turn = 0; job_units_done(self) < n_units; turn++) {
        bool napping = turn >= SPINS_BEFORE_NAPPING;
        if (job_cancelled(self, napping ? NAP_NANOSECONDS : 0))
            return;
        if (napping)
            nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
        else
            sched_yield();
    }
}

#endif
