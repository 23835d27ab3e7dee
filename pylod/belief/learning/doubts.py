"""The checks that end a fit, and their warnings."""

import numpy as np

from pylod._support.blas import single_blas_thread
from pylod._support.checks import warn
from pylod._support.types import Floats
from pylod.belief.distributions.bipartite import Bipartite
from pylod.belief.distributions.net import MAX_LAYER_STATES, Net
from pylod.belief.inference import annealing
from pylod.belief.inference.conditioning import Conditioner
from pylod.belief.learning.cases import VisibleCases

_MOST_LOST = 0.3


def warn_of_stuck_units(net: Net, layer: int, rows: VisibleCases, n_threads: int | None) -> None:
    """Units that are on, or off, whatever the row carry nothing."""
    drawn = rows.ascended(net, 1000, np.random.default_rng(0), n_threads)[layer]
    n_stuck = (drawn.min(axis=0) == drawn.max(axis=0)).sum()
    if n_stuck > drawn.shape[1] / 4:
        warn(
            f"{n_stuck} of {drawn.shape[1]} hidden units are dead or saturated (always off, or "
            "always on): lower learning_rate, or use fewer units"
        )


def warn_of_lost_modes(machine: Bipartite, n_threads: int | None) -> None:
    """A class of the data is lost if the RBM draws it under a tenth as often."""
    modes, generator = machine.modes, np.random.default_rng(0)
    assert modes is not None
    with single_blas_thread():
        if machine.hidden.n_states <= MAX_LAYER_STATES:
            drawn = machine.sample(300, generator, n_threads)
        else:
            drawn = annealing.Annealer.tuned(machine, 100, generator, n_threads).sample(200, 100)
    lost = modes.shares[modes.posterior(drawn).mean(axis=0) < modes.shares / 10].sum()
    if lost > _MOST_LOST:
        warn(
            f"the RBM hardly ever draws rows like about {lost:.0%} of the data. It has too few "
            "hidden units, or its chains did not mix: raise n_hidden, max_iter or n_gibbs_steps"
        )


def warn_of_poor_fit(net: Net, rows: VisibleCases, n_epochs: int, n_threads: int | None) -> None:
    """Compare a net's RBM with independent units, on the rows as they reach it.

    A large RBM is given the benefit of a lower bound on log Z, so this errs towards silence.
    """
    machine, generator = net.top, np.random.default_rng(0)
    effort = min(n_epochs, 10)  # so that the check is a small part of a short fit
    some = rows.some(generator, 100 * effort)
    if net.depth:
        some = VisibleCases(net.ascend(some.states, generator, n_threads)[net.depth], some.weights)
    units, remedy = machine.visible, "raise max_iter, or lower learning_rate"
    with single_blas_thread():
        if machine.is_quick_to_sum:
            log_z = machine.log_partition(n_threads)
        else:
            log_z = annealing.climb(machine, 8 * effort, 1 + effort, generator)[1][0]
        ours = Conditioner(machine, n_threads, roughly=True).log_mass(some.states) - log_z
        rates = (some if net.depth else rows).rates(units)
        independent = units.log_known(some.states, units.logits(rates)[None])[:, 0]
    warn_if_worse(ours, independent, f"{remedy}, and keep method='pcd' and jumps=True")


def warn_if_worse(ours: Floats, independent: Floats, remedy: str) -> None:
    """Both are log-likelihoods of the same sample of training rows."""
    losses = independent - ours
    noise = 3 * losses.std() / np.sqrt(len(losses))
    if losses.mean() > noise + 0.1 + 0.01 * abs(independent.mean()):
        warn(
            f"the fit is worse than independent columns: at most {ours.mean():.1f} nats a training "
            f"row, against {independent.mean():.1f}. To mend it, {remedy}"
        )
