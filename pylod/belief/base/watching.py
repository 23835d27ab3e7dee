"""Keeping an eye on a fit: scores on held-out rows, early stopping, and a last check."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pylod._support.blas import single_blas_thread
from pylod._support.checks import warn
from pylod._support.types import Floats
from pylod.belief.distributions.bipartite import Bipartite
from pylod.belief.distributions.net import Net
from pylod.belief.inference import annealing, importance
from pylod.belief.inference.conditioning import Conditioner
from pylod.belief.learning.cases import VisibleCases
from pylod.belief.learning.training import Trainer
from pylod.metrics.estimate import exactly

_QUICK_SUM = 2**28  # states of the smaller layer times units of the other


@dataclass
class Watch:
    """Called after each epoch. With `patience` it remembers the best one, and ends the fit."""

    held_out: VisibleCases | None
    patience: int | None
    report: Callable[[Net, Trainer, list[float]], object] | None
    n_threads: int | None
    scores: list[float] = field(default_factory=list)
    best: tuple[Net, Trainer] | None = None

    def __call__(self, net: Net, trainer: Trainer) -> bool:
        is_stale = False
        if self.held_out is not None:
            self.scores.append(quick_score(net, self.held_out, self.n_threads))
        if self.patience is not None:
            epochs_since_best = len(self.scores) - 1 - int(np.argmax(self.scores))
            if epochs_since_best == 0:
                self.best = net, trainer
            is_stale = epochs_since_best >= self.patience
        return bool(self.report and self.report(net, trainer, self.scores)) or is_stale


def quick_score(net: Net, rows: VisibleCases, n_threads: int | None) -> float:
    """The mean log-likelihood: exact for a small RBM, and otherwise from short runs."""
    generator = np.random.default_rng(0)
    with single_blas_thread():
        if _is_quick(net.top):
            log_z = net.top.log_partition(n_threads)
        else:
            annealer = annealing.Annealer.tuned(net.top, 1000, generator, n_threads)
            log_z = float(importance.log_mean(annealer.forward(100, 1000)[1])[0])
        if net.depth:
            return importance.estimate_score(
                net, rows.states, rows.shares, exactly(log_z), 20, False, generator, n_threads
            ).value
        log_mass = Conditioner(net.top, n_threads, roughly=True).log_mass(rows.states)
    return float((rows.shares * log_mass).sum()) - log_z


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
        if _is_quick(machine):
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


def _is_quick(machine: Bipartite) -> bool:
    small = machine.smaller_first()
    return small.visible.n_states * max(small.hidden.n_units, 256) <= _QUICK_SUM
