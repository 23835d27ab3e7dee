/* The E-step in single precision, for early steps. Several starts share each vector: the start in
 * place i has lanes i * width ... (i + 1) * width - 1, and no sum crosses from one to another. */
#ifndef PYLOD_ROUGH_H
#define PYLOD_ROUGH_H

#include "common/floats.h"
#include "fit/team.h"

#define rough_width PER_ISA(rough_width)
#define pack_start PER_ISA(pack_start)
#define unpack_start PER_ISA(unpack_start)
#define expect_roughly PER_ISA(expect_roughly)

/* Zero if these data do not suit single precision, or are too few to gain by it. */
int rough_width(const layout *data);

/* A packed table has a row of floats in each `vec`. */
void pack_start(const layout *data, int64_t place, const vec *parameters, vec *packed);
void unpack_start(const layout *data, int64_t place, const vec *packed, const vec *parameters,
                  vec *statistics);

/* Returns the mean log-likelihood for each place: NaN where a pattern's probability underflowed. */
vec expect_roughly(const team *crew, const vec *packed, vec *statistics);

#endif
