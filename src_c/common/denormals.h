/* Denormal numbers are up to a hundred times slower, and EM drives probabilities towards them.
 * A thread flushes them to zero while it computes, then puts back the mode it found. */
#ifndef PYLOD_DENORMALS_H
#define PYLOD_DENORMALS_H

#include <stdint.h>

typedef uint64_t float_mode;

#if defined(__x86_64__)
#include <xmmintrin.h>
enum { FLUSH_DENORMALS = 0x8040 }; /* FTZ and DAZ */
static inline float_mode get_float_mode(void) { return _mm_getcsr(); }
static inline void set_float_mode(float_mode mode) { _mm_setcsr((unsigned)mode); }
#elif defined(__aarch64__)
enum { FLUSH_DENORMALS = 1 << 24 }; /* FZ */
static inline float_mode get_float_mode(void)
{
    float_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static inline void set_float_mode(float_mode mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
enum { FLUSH_DENORMALS = 0 };
static inline float_mode get_float_mode(void) { return 0; }
static inline void set_float_mode(float_mode mode) { (void)mode; }
#endif

/* Returns the mode to hand back to set_float_mode. */
static inline float_mode flush_denormals(void)
{
    float_mode before = get_float_mode();
    set_float_mode(before | FLUSH_DENORMALS);
    return before;
}

#endif
