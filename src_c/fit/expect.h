/* The exact E-step, which sums statistics under the posterior or under the product of its
 * marginals. */
#ifndef PYLOD_EXPECT_H
#define PYLOD_EXPECT_H

#include "fit/team.h"

#define expect PER_ISA(expect)
#define fill_tables PER_ISA(fill_tables)
#define gather_block PER_ISA(gather_block)
#define gather_logs PER_ISA(gather_logs)
#define scatter_block PER_ISA(scatter_block)
#define sum_shard PER_ISA(sum_shard)

/* Fills `statistics` and returns the mean log-likelihood; neither means anything once cancelled. */
double expect(const team *crew, const vec *parameters, vec *statistics);

/* The stages below serve both independent rows and chains. */

/* Builds the thread's look-up tables, and what the dense terms need, from the parameters. */
void fill_tables(const layout *data, const void *parameters, workspace *work);

/* Fills `joint`, and returns sum_x share(x) log(the factor taken out of x's joint). */
double gather_block(const layout *data, block part, workspace *work);

/* Fills `joint` with logs. This is slower, but nothing underflows. */
void gather_logs(const layout *data, block part, const vec *parameters, workspace *work);

/* Adds the block to the tallies and the dense terms' statistics. Pattern p counts as
 * joint[p] * weight[p]. */
void scatter_block(const layout *data, block part, workspace *work, vec *statistics);

/* Ends a shard: turns the tallies into counts in `statistics`, and clears them. */
void sum_shard(const layout *data, workspace *work, vec *statistics);

#endif
