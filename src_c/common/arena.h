/* Scratch memory that is zeroed, aligned for vectors, checked once and freed at once. */
#ifndef PYLOD_ARENA_H
#define PYLOD_ARENA_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "common/job.h"

/* Start from {0}, take what is needed, test `failed`, and end with arena_free. */
typedef struct {
    void *newest; /* each allocation begins with a pointer to the one before */
    bool failed;
} arena;

static inline void *arena_take(arena *self, size_t count, size_t size)
{
    enum { LINE = 64 };
    size_t bytes;
    void **block = NULL;
    if (!__builtin_mul_overflow(count, size, &bytes) && bytes < SIZE_MAX / 2)
        block = calloc(1, bytes + 2 * LINE);
    if (!block) {
        self->failed = true;
        return NULL;
    }
    *block = self->newest;
    self->newest = block;
    return (char *)block + LINE - (uintptr_t)block % LINE;
}

#define ARENA_ARRAY(self, type, count) ((type *)arena_take(self, (size_t)(count), sizeof(type)))

static inline void arena_free(arena *self)
{
    while (self->newest) {
        void **block = self->newest;
        self->newest = *block;
        free(block);
    }
}

/* Frees everything, and says how the kernel call went. */
static inline status arena_finish(arena *self, job *run)
{
    arena_free(self);
    return self->failed ? STATUS_NO_MEMORY : job_status(run);
}

#endif
