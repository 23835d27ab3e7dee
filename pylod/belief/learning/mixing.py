"""What comes before and after the epochs, so that chains which do not mix lose no mode."""

from dataclasses import replace

import numpy as np

from pylod.belief.distributions.net import Net
from pylod.belief.learning.balancing import balanced
from pylod.belief.learning.cases import VisibleCases
from pylod.belief.learning.clustering import with_modes, with_new_modes
from pylod.belief.learning.doubts import FEWEST_UPDATES, warn_of_lost_modes
from pylod.belief.learning.options import FEWEST_AUTO_EPOCHS
from pylod.belief.learning.seeding import seeded
from pylod.belief.learning.training import Trainer, TrainingOptions

_LONG_CHUNK = 500  # a stream looks for new modes in shorter ones only now and then


def prepared(net: Net, rows: VisibleCases, settings: TrainingOptions, is_random: bool) -> Net:
    """The net's RBM learns the rows' modes. A random start also gets a unit for each cluster."""
    net = with_modes(net, rows, settings.jumps, settings.n_threads)
    return replace(net, top=seeded(net.top)) if is_random and settings.jumps else net


def prepared_for_chunk(net: Net, rows: VisibleCases, settings: TrainingOptions, number: int) -> Net:
    """For a chunk of a stream, counted from 1, that goes on from earlier weights."""
    if net.top.modes is None:
        return prepared(net, rows, settings, is_random=False)
    is_due = rows.per_epoch >= _LONG_CHUNK or number.bit_count() == 1
    return with_new_modes(net, rows) if is_due else net


def finished(net: Net, rows: VisibleCases, settings: TrainingOptions, trainer: Trainer) -> Net:
    """Each mode gets its share of the rows, and a loss that remains draws a warning."""
    if not settings.jumps:
        return net
    is_long = trainer.n_updates >= FEWEST_UPDATES
    # A fit that the user cut short gains as much from rough shares, and is meant to be quick.
    roughly = not is_long and settings.n_epochs < FEWEST_AUTO_EPOCHS
    net = balanced(net, rows, np.random.default_rng(trainer.seed), settings.n_threads, roughly)
    if is_long:
        warn_of_lost_modes(net.top, settings.n_threads)
    return net
