/* Gives up threads while other programs keep them from their cores.
 *
 * A team that meets every few microseconds stands still whenever one member is off its core, and
 * the scheduler keeps it off for milliseconds. So now and then, in a roll call, each member asks
 * Linux how long it has queued for a core. The team then shrinks by the number that queued, for a
 * rest that doubles each time this happens again. Every calling thread has its own team, and so its
 * own record. */
#ifndef PYLOD_CROWDING_H
#define PYLOD_CROWDING_H

#include "common/job.h"

#if defined(_OPENMP) && defined(__linux__)

#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* These are nanoseconds. A thread that has queued for less than LEAST_QUEUEING has had its core to
 * itself. */
enum {
    ROLL_CALL_INTERVAL = 2000000,
    LEAST_QUEUEING = 1000000,
    SHORTEST_REST = 16000000,
    LONGEST_REST = 1024000000,
};

/* Tells whether, since it was last asked, this thread has queued for a fifth of the time that it
 * wanted a core. */
static bool has_queued(void)
{
    static _Thread_local int64_t ran_before, queued_before;
    char text[96] = {0}, *rest;
    int file = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool was_read = read(file, text, sizeof text - 1) > 0;
    close(file);
    if (!was_read)
        return false;
    int64_t ran = strtoll(text, &rest, 10) - ran_before;
    int64_t queued = strtoll(rest, NULL, 10) - queued_before;
    if (queued < LEAST_QUEUEING && ran < 4 * LEAST_QUEUEING)
        return false; /* too soon to tell, so it counts towards the next answer */
    ran_before += ran, queued_before += queued;
    return 4 * queued > ran;
}

static int count_queuers(int n_threads)
{
    int count = 0;
#pragma omp parallel num_threads(n_threads) reduction(+ : count)
    count += has_queued();
    return count;
}

/* Returns how many of the `wanted` threads are likely to find a core. */
static int threads_with_cores(int wanted)
{
    static _Thread_local struct {
        int64_t next_roll_call, end_of_rest, rest;
        int n_awake;
    } team;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    int64_t now = clock.tv_sec * INT64_C(1000000000) + clock.tv_nsec;
    int n = now < team.end_of_rest && team.n_awake < wanted ? team.n_awake : wanted;
    if (n == 1 || now < team.next_roll_call)
        return n;

    team.next_roll_call = now + ROLL_CALL_INTERVAL;
    int n_queuers = count_queuers(n);
    if (n_queuers == 0) {
        team.rest -= now < team.end_of_rest ? 0 : team.rest / 16;
        return n;
    }
    team.rest = 2 * team.rest < SHORTEST_REST ? SHORTEST_REST : 2 * team.rest;
    team.rest = team.rest > LONGEST_REST ? LONGEST_REST : team.rest;
    team.end_of_rest = now + team.rest;
    return team.n_awake = n_queuers < n ? n - n_queuers : 1;
}

#else

static int threads_with_cores(int wanted) { return wanted; }

#endif
#endif
