"""What a fit does when its RBM has lost some of the data's modes.

That happens where a mixture of products is too unlike the RBM for jumps to be accepted.
"""

from dataclasses import replace

import numpy as np

from pylod._support.blas import single_blas_thread
from pylod._support.checks import warn
from pylod.belief.distributions.bipartite import Bipartite
from pylod.belief.distributions.net import MAX_LAYER_STATES, Net
from pylod.belief.inference.annealing import Annealer
from pylod.belief.learning.cases import VisibleCases
from pylod.belief.learning.training import Trainer, TrainingOptions

_FEWEST_UPDATES = 200  # a shorter fit is only unfinished
_EXACT_UPDATES = 400
_MOST_LOST = 0.3


def rescued(
    net: Net, trainer: Trainer, rows: VisibleCases, settings: TrainingOptions
) -> tuple[Net, Trainer]:
    """A small RBM that has lost modes learns on from exact draws. If it still has, this warns."""
    n_threads, generator = settings.n_threads, np.random.default_rng(trainer.seed)
    if trainer.n_updates < _FEWEST_UPDATES:
        return net, trainer
    with single_blas_thread():
        lost = _lost_share(net.top, generator, n_threads)
        if lost > _MOST_LOST and net.top.hidden.n_states <= MAX_LAYER_STATES:
            for left in np.linspace(1, 0, _EXACT_UPDATES, endpoint=False).tolist():
                rate = settings.learning_rate * left
                once = replace(settings, n_epochs=1, learning_rate=rate, jumps=False, verbose=False)
                chains = net.top.transposed().sample(settings.batch_size, generator, n_threads)
                batch = rows.some(generator, settings.batch_size)
                net, trainer = replace(trainer, chains=chains).run(net, batch, once)
            lost = _lost_share(net.top, generator, n_threads)
    if lost > _MOST_LOST:
        warn(
            f"the RBM hardly ever draws rows like about {lost:.0%} of the data. It has too few "
            "hidden units, or its chains did not mix: raise n_hidden, max_iter or n_gibbs_steps"
        )
    return net, trainer


def _lost_share(machine: Bipartite, generator: np.random.Generator, n_threads: int | None) -> float:
    """The part of the data in classes that the RBM draws under a tenth as often."""
    assert machine.modes is not None
    if machine.hidden.n_states <= MAX_LAYER_STATES:
        drawn = machine.sample(300, generator, n_threads)
    else:
        drawn = Annealer.tuned(machine, 100, generator, n_threads).sample(200, 100)
    shares = machine.modes.shares
    return float(shares[machine.modes.posterior(drawn).mean(axis=0) < shares / 10].sum())
