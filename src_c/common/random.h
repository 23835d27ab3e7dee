/* Random streams: xoshiro256++ seeded through SplitMix64 (Blackman and Vigna).
 * Each start or chain owns one, so results do not depend on which thread runs it. */
#ifndef PYLOD_RANDOM_H
#define PYLOD_RANDOM_H

#include <stdint.h>

typedef struct {
    uint64_t word[4];
} stream;

static inline uint64_t scramble(uint64_t bits)
{
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebu;
    return bits ^ (bits >> 31);
}

static inline stream stream_open(uint64_t seed, uint64_t index)
{
    stream self;
    uint64_t counter = scramble(scramble(seed) + index);
    for (int i = 0; i < 4; i++)
        self.word[i] = scramble(counter += 0x9e3779b97f4a7c15u);
    return self;
}

static inline uint64_t rotate_left(uint64_t bits, int by) { return bits << by | bits >> (64 - by); }

static inline uint64_t stream_bits(stream *self)
{
    uint64_t *word = self->word;
    uint64_t bits = rotate_left(word[0] + word[3], 23) + word[0], carry = word[1] << 17;
    word[2] ^= word[0];
    word[3] ^= word[1];
    word[1] ^= word[2];
    word[0] ^= word[3];
    word[2] ^= carry;
    word[3] = rotate_left(word[3], 45);
    return bits;
}

/* Draws uniformly from [0, 1). */
static inline double stream_uniform(stream *self)
{
    return (double)(stream_bits(self) >> 11) * 0x1p-53;
}

#endif
