/* The E-step in single precision, for the early steps of a model without dense terms (strips.h
 * serves the others).
 *
 * Several starts share each vector. The start in place i has the lanes
 * i * width ... (i + 1) * width - 1, and no sum crosses from one start to another. */
#ifndef PYLOD_ROUGH_H
#define PYLOD_ROUGH_H

#include "common/floats.h"
#include "fit/team.h"

#define rough_width PER_ISA(rough_width)
#define pack_start PER_ISA(pack_start)
#define unpack_start PER_ISA(unpack_start)
#define expect_roughly PER_ISA(expect_roughly)

/* The prior is multiplied by 2^ROUGH_SCALE, so a product can go down to 2^-160 and still lie 2^46
 * above the smallest normal float. */
enum { ROUGH_SCALE = 80 };

/* Tells whether products of the tables stay within a float's range, and the patterns are so many
 * that single precision saves time. */
INLINE bool suits_single_precision(const layout *data)
{
    enum { MOST_NATS = 90, FEWEST_PATTERNS = 256 };
    return data->tiles && data->nats <= MOST_NATS && data->n_patterns >= FEWEST_PATTERNS;
}

/* Returns the number of lanes that each start takes, or zero if this E-step does not suit the
 * data. */
int rough_width(const layout *data);

/* These move one start into or out of its lanes of a packed table, in which each `vec` holds a row
 * of floats. */
void pack_start(const layout *data, int64_t place, const vec *parameters, vec *packed);
void unpack_start(const layout *data, int64_t place, const vec *packed, const vec *parameters,
                  vec *statistics);

/* Returns the mean log-likelihood for each place: NaN where a pattern's probability underflowed. */
vec expect_roughly(const team *crew, const vec *packed, vec *statistics);

#endif
