/* Measures one core's best rates, in nanoseconds per operation on a 64-byte vector. It prints four:
 * a multiply-add, a read from the cache, an update in the cache, and a read from main memory. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* A vector wider than the registers would stay in memory, so its parts are timed instead. */
#if defined(__AVX512F__)
enum { PARTS = 1 };
#elif defined(__AVX__)
enum { PARTS = 2 };
#else
enum { PARTS = 4 };
#endif

typedef double vec __attribute__((vector_size(64 / PARTS)));

enum { TABLE = 6144 * PARTS, CHAINS = 12, ROUNDS = 200, STREAM = PARTS << 21 };

static vec table[TABLE], stream[STREAM]; /* 384 KB, as a fit's look-up table; and 128 MB */
volatile vec sink;

static double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec * 1e9 + (double)t.tv_nsec;
}

static long multiply_add(void)
{
    vec chains[CHAINS], factor = sink;
    for (int i = 0; i < CHAINS; i++)
        chains[i] = table[i];
    for (int n = 0; n < 100000; n++)
        for (int i = 0; i < CHAINS; i++)
            chains[i] = chains[i] * factor + factor;
    for (int i = 0; i < CHAINS; i++)
        sink = chains[i];
    return 100000L * CHAINS;
}

static long read_all(const vec *from, long size, long rounds)
{
    vec sums[8] = {{0}};
    for (long round = 0; round < rounds; round++)
        for (long at = 0; at < size; at += 8)
            for (int i = 0; i < 8; i++)
                sums[i] += from[at + i];
    for (int i = 0; i < 8; i++)
        sink = sums[i];
    return rounds * size;
}

static long read_table(void) { return read_all(table, TABLE, ROUNDS); }
static long read_memory(void) { return read_all(stream, STREAM, 1); }

static long update_table(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        vec step = sink;
        for (int at = 0; at < TABLE; at++)
            table[at] += step;
        __asm__ volatile("" ::: "memory"); /* or the rounds would be merged */
    }
    return (long)ROUNDS * TABLE;
}

int main(void)
{
    long (*probes[])(void) = {multiply_add, read_table, update_table, read_memory};
    for (long at = 0; at < STREAM; at++)
        stream[at] = sink;
    for (int i = 0; i < 4; i++) {
        double best = 1e9;
        for (int run = 0; run < 20; run++) {
            double start = now(), count = (double)probes[i](), each = (now() - start) / count;
            best = each < best ? each : best;
        }
        printf("%g\n", best * PARTS);
    }
}
