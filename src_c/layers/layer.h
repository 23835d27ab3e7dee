/* The states and logits of one layer for a batch of rows, and what is done to a single row. */
#ifndef PYLOD_LAYERS_LAYER_H
#define PYLOD_LAYERS_LAYER_H

#include "common/arena.h"
#include "common/floats.h"
#include "common/random.h"
#include "layers/layers.h"

/* Logits that came UP were computed from the layer below, and those that came DOWN from the one
 * above. */
typedef enum { UP, DOWN } direction;

typedef struct {
    layout shape;
    int64_t width;      /* the units, padded to whole panels */
    /* This is a cache line more than the width, or a panel's rows would share a few cache sets. */
    int64_t stride;
    int32_t *on, *n_on; /* each row's list of the units that are on */
    float *logits[2];   /* by direction; learning turns them into errors */
    int32_t n_vector_units; /* the leading binary units, which are drawn a vector at a time */
} layer;

INLINE int32_t *units_on(const layer *self, int64_t row) { return self->on + row * self->stride; }

INLINE float *logits_of(const layer *self, direction way, int64_t row)
{
    return self->logits[way] + row * self->stride;
}

INLINE bool is_binary(const layer *self) { return self->shape.n_units == self->shape.n_variables; }

#define layer_open PER_ISA(layer_open)
#define read_state PER_ISA(read_state)
#define write_state PER_ISA(write_state)
#define sum_where_on PER_ISA(sum_where_on)
#define log_normaliser PER_ISA(log_normaliser)
#define log_probability PER_ISA(log_probability)
#define to_probabilities PER_ISA(to_probabilities)
#define draw PER_ISA(draw)
#define draw_with_chances PER_ISA(draw_with_chances)
#define to_errors PER_ISA(to_errors)

layer layer_open(arena *memory, layout shape, int64_t n_rows);

/* Outside the kernels a state is one byte for each unit. */
void read_state(const layer *self, int64_t row, const uint8_t *state);
void write_state(const layer *self, int64_t row, uint8_t *state);

/* Returns the dot product of a row's state with `values`. */
double sum_where_on(const layer *self, int64_t row, const float *values);

/* Returns the log of the sum, over the layer's states, of exp(scale logits . state). */
double log_normaliser(const layer *self, const float *logits, float scale);

/* Returns the log-probability of a row's state under the logits that came this `way`. */
double log_probability(const layer *self, direction way, int64_t row);

/* Replaces logits by each unit's probability of being on. */
void to_probabilities(const layer *self, float *logits);

/* Sets a row's state to a draw from `logits`. */
void draw(const layer *self, int64_t row, const float *logits, stream *random);

/* Turns each unit on with its own chance, and leaves it off if that is NaN. No padding is read. */
void draw_with_chances(const layer *self, int64_t row, const float *chances, stream *random);

/* Replaces a row's logits by `share` times the gradient of its state's log-probability. */
void to_errors(const layer *self, direction way, int64_t row, float share);

#endif
