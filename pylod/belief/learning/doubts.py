"""The checks that end a fit.

A fit with max_iter="auto" promises a trained net, so it stops with an error if it has failed. One
with a given number of epochs is returned as it stands, and its score tells how good it is.
"""

from dataclasses import replace

import numpy as np

from pylod._support.blas import single_blas_thread
from pylod._support.types import Floats
from pylod._support.warnings import warn
from pylod.belief.distributions.modes import Modes
from pylod.belief.distributions.net import Net
from pylod.belief.distributions.pairwise import Pairwise
from pylod.belief.distributions.units import Cells, Units
from pylod.belief.inference import annealing
from pylod.belief.inference.conditioning import Conditioner
from pylod.belief.inference.importance import log_mean
from pylod.belief.learning.cases import VisibleCases
from pylod.belief.learning.training import TrainingOptions

_QUICK_STATES, _QUICK_HIDDEN = 2**22, 10  # Up to these sizes, a sum is quick enough for a check.
_WORSE = "the fit is worse than independent columns"


def warn_of_stuck_units(net: Net, layer: int, rows: VisibleCases, n_threads: int | None) -> None:
    """Warn if many units are on, or off, whatever the row, and so carry nothing."""
    drawn = rows.ascended(net, 1000, np.random.default_rng(0), n_threads)[layer]
    n_stuck = (drawn.min(axis=0) == drawn.max(axis=0)).sum()
    if n_stuck > drawn.shape[1] / 4:
        warn(
            f"{n_stuck} of {drawn.shape[1]} hidden units are dead or saturated (always off, or "
            "always on): lower learning_rate, or use fewer units"
        )


def check_fit(
    net: Net, rows: VisibleCases, settings: TrainingOptions, finding: str = _WORSE
) -> None:
    """Stop if the net fits worse than independent columns.

    Where the likelihood must be estimated, the estimate is one that favours the net.
    """
    if not _is_promised(net, settings):
        return
    machine, generator, n_threads = net.top, np.random.default_rng(0), settings.n_threads
    some = rows.some(generator, 300 if net.depth else 1000).states
    with single_blas_thread():
        if machine.is_quick_to_sum:
            log_z = machine.log_partition(n_threads)
        else:  # a lower bound
            log_z = annealing.mean_field_peaks(machine, 80, 11, generator)[1][0]
        if not net.depth:
            log_mass = Conditioner(machine, n_threads, roughly=True).log_mass(some)
        elif all(units.n_units <= _QUICK_HIDDEN for units in net.layers[1:-1]):
            log_mass = net.log_unnormalised(some)
        else:  # sampling errs low, so allow as much again as ten draws gain over one
            logs = net.log_weights(some, 10, generator, n_threads)
            log_mass = 2 * log_mean(logs)[0] - logs.mean(axis=1)
    remedy = "lower learning_rate, or use more hidden units"
    _stop_if_worse(log_mass - log_z, _independent(net.layers[0], rows, some), finding, remedy)


def check_stage(net: Net, rows: VisibleCases, settings: TrainingOptions) -> None:
    """Apply `check_fit` to a net's top RBM alone, on the rows as they reach it."""
    finding = _WORSE
    if net.depth and _is_promised(net, settings):
        drawn = rows.ascended(net, 1000, np.random.default_rng(0), settings.n_threads)[-2]
        rows = VisibleCases.each_once(drawn)
        finding = f"stage {net.depth + 1} fits the layer below it worse than independent units"
    check_fit(Net(net.top), rows, settings, finding)


def check_machine(machine: Pairwise, rows: VisibleCases, n_threads: int | None) -> None:
    """Compare a general Boltzmann machine of a few hidden units with independent columns."""
    if machine.n_hidden > _QUICK_HIDDEN:
        return
    generator = np.random.default_rng(0)
    some = rows.some(generator).states
    with single_blas_thread():
        if machine.units.n_states <= _QUICK_STATES:
            log_z = machine.log_partition()
        else:  # a lower bound
            both = machine, replace(machine, modes=None)
            ends = np.vstack([each.settled(100, 10, generator, n_threads) for each in both])
            log_z = machine.mean_field_bounds(ends).max()
        ours = machine.log_unnormalised(some) - log_z
    remedy = "lower learning_rate, or use method='exact'"
    _stop_if_worse(ours, _independent(machine.visible, rows, some), _WORSE, remedy)


def _is_promised(net: Net, settings: TrainingOptions) -> bool:
    """Whether the fit promises a good likelihood, as max_iter="auto" does.

    A user who turns the jumps off has chosen speed or features over likelihood.
    """
    return settings.rows_per_epoch is not None and (settings.jumps or not net.top.hidden.n_units)


def _independent(units: Units, rows: VisibleCases, some: Cells) -> Floats:
    return Modes.independent(units, units.logits(rows.rates(units))).log_joint(some)[:, 0]


def _stop_if_worse(ours: Floats, independent: Floats, finding: str, remedy: str) -> None:
    """Stop if `ours` is clearly below `independent`, two log-likelihoods of the same rows."""
    losses = independent - ours
    noise = 3 * losses.std() / np.sqrt(len(losses))
    if losses.mean() > noise + 0.1 + 0.01 * abs(independent.mean()):
        raise ValueError(
            f"{finding}: roughly {ours.mean():.1f} nats a training row, against "
            f"{independent.mean():.1f}. To mend it, {remedy}"
        )
