/* The E-step: statistics under the posterior, or under the product of its marginals. */
#ifndef PYLOD_EXPECT_H
#define PYLOD_EXPECT_H

#include "fit/team.h"

#define expect PER_ISA(expect)

/* Fills `statistics` and returns the mean log-likelihood; neither means anything once cancelled. */
double expect(const team *crew, const vec *parameters, vec *statistics);

#endif
