"""How `RBM.partial_fit` gives well separated clusters their shares.

At a constant rate the mass of a cluster drifts, since it hangs on a sum of many weights. A stream
keeps no rows to correct that with, so the RBM's modes follow it by online EM and stand in for
them. Training goes on from the uncorrected weights: a correction after each batch would hide the
gradient that shapes the clusters.
"""

from dataclasses import replace

import numpy as np

from pylod._support.blas import single_blas_thread
from pylod.belief.distributions.modes import Modes
from pylod.belief.distributions.net import Net
from pylod.belief.learning.balancing import balanced
from pylod.belief.learning.cases import VisibleCases
from pylod.belief.learning.clustering import with_modes, with_new_modes
from pylod.belief.learning.seeding import clusters_of
from pylod.belief.learning.training import TrainingOptions

# In a batch of fewer rows than this, a stream looks for new modes only now and then.
_LONG_BATCH = 500
_MEMORY = 10_000  # rows
_STAND_INS = 4000
_MOST_CELLS = 2**22


def before_batch(net: Net, rows: VisibleCases, settings: TrainingOptions, number: int) -> Net:
    """The net, whose modes now cover this batch too. Batches are counted from 1."""
    modes = net.top.modes
    if modes is None:
        return with_modes(net, rows, settings.jumps, settings.n_threads)
    if rows.per_epoch >= _LONG_BATCH or number.bit_count() == 1:
        net = with_new_modes(net, rows)
    if net.top.modes is not modes or not needs_balance(net, settings):
        return net
    return Net(replace(net.top, modes=_followed(modes, rows, np.random.default_rng(number))))


def needs_balance(net: Net, settings: TrainingOptions) -> bool:
    """Whether the modes are clusters that lie far apart, and so are much like the rows."""
    return settings.jumps and clusters_of(net.top) is not None


def with_shares_of_modes(net: Net, n_threads: int | None) -> Net:
    """The net with the hidden bias that gives each cluster its share of the stream."""
    modes, generator = net.top.modes, np.random.default_rng(0)
    assert modes is not None
    n_rows = int(np.clip(_MOST_CELLS // modes.units.n_units, 500, _STAND_INS))
    states = modes.draw(n_rows, generator)
    return balanced(net, VisibleCases.each_once(states), generator, n_threads)


def _followed(modes: Modes, rows: VisibleCases, generator: np.random.Generator) -> Modes:
    """The modes after one step of online EM on these rows."""
    n_new = min(rows.per_epoch, _MEMORY, max(_MOST_CELLS // modes.units.n_units, 200))
    states = modes.completed(rows.some(generator, n_new).states, generator)
    posterior, old_sizes = modes.posterior(states), modes.shares * min(modes.n_rows, _MEMORY)
    sizes = old_sizes + posterior.sum(axis=0) + 1e-6
    with single_blas_thread():
        totals = old_sizes[:, None] * modes.units.probabilities(modes.logits) + posterior.T @ states
    means = modes.units.towards_uniform(totals / sizes[:, None], 1e-6)
    return Modes(modes.units, modes.units.logits(means), sizes / sizes.sum(), modes.n_rows + n_new)
