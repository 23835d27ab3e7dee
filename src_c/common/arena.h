/* An arena holds a kernel's scratch memory. Its allocations are zeroed and aligned for vectors, and
 * the caller checks them all at once and frees them all at once. */
#ifndef PYLOD_ARENA_H
#define PYLOD_ARENA_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "common/job.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#endif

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
    size_t skipped = LINE - (uintptr_t)block % LINE;
    char *start = (char *)block + skipped;
    /* Without this, AddressSanitizer would miss an overrun into the padding. */
    ASAN_POISON_MEMORY_REGION(start + bytes, 2 * LINE - skipped);
    return start;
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

/* Frees everything, and returns the status with which the kernel call ends. */
static inline status arena_finish(arena *self, job *run)
{
    arena_free(self);
    return self->failed ? STATUS_NO_MEMORY : job_status(run);
}

#endif
