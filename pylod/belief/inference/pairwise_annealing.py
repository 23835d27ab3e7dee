"""A general Boltzmann machine's log Z, and its sums over hidden states, by annealed chains."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from pylod._support.blas import single_blas_thread
from pylod._support.blocks import blocks
from pylod._support.seeds import kernel_seed
from pylod._support.types import Floats
from pylod.belief.distributions.bipartite import log_sum
from pylod.belief.distributions.modes import Modes
from pylod.belief.distributions.pairwise import Pairwise
from pylod.belief.distributions.units import States, Units
from pylod.belief.inference.annealing import Verdict, until_reliable

_CHAINS, _BACKWARD_CHAINS = 100, 33
_JUMP_PERIOD = 5
_CHAINS_PER_ROW, _CLAMPED_STEPS = 16, 100


def anneal(machine: Pairwise, generator: np.random.Generator, n_threads: int | None) -> Verdict:
    """log Z, from runs that grow longer until they are reliable."""
    return until_reliable(lambda n_steps: _both_ways(machine, n_steps, generator, n_threads))


def clamped_log_mass(
    machine: Pairwise, states: States, generator: np.random.Generator, n_threads: int | None
) -> Floats:
    """An estimate of log Z p(x) for each visible row, which errs low.

    Given a row, the hidden units are independent but for the weights among them. Annealing
    brings those in.
    """
    seen, unseen = slice(states.shape[1]), slice(states.shape[1], None)
    hidden, among = Units.binary(machine.n_hidden), machine.weights[unseen, unseen]
    log_mass = np.empty(len(states))
    for rows in blocks(len(states), _CHAINS_PER_ROW * len(machine.bias)):
        data = states[rows].repeat(_CHAINS_PER_ROW, axis=0)
        logits = data @ machine.weights[seen, unseen] + machine.bias[unseen]
        logs = machine.exponent(data, seen) + hidden.log_normaliser(logits)
        chains, weights = np.hstack([data, hidden.draw(logits, generator)]), machine.weights.copy()
        for step in range(1, _CLAMPED_STEPS + 1):
            drawn = chains[:, unseen]
            logs += (drawn @ among * drawn).sum(axis=1) / (2 * _CLAMPED_STEPS)
            weights[unseen, unseen] = among * step / _CLAMPED_STEPS
            tempered = replace(machine, weights=weights)
            chains = tempered.sweep(chains, 1, kernel_seed(generator), n_threads, clamp=True)
        log_mass[rows] = log_sum(logs.reshape(-1, _CHAINS_PER_ROW)) - np.log(_CHAINS_PER_ROW)
    return log_mass


def _both_ways(
    machine: Pairwise, n_steps: int, generator: np.random.Generator, n_threads: int | None
) -> tuple[Floats, Floats]:
    """Logs of estimates of Z: from independent units to the machine, and from its modes back."""
    units, modes = machine.units, machine.modes
    rates = np.zeros(units.n_units)
    if modes is not None:
        rates = modes.shares @ units.probabilities(modes.logits)
    base = units.logits(units.towards_uniform(rates, 1 if modes is None else 0.01))
    broad = Modes.independent(units, base)
    proposals = broad if modes is None else Modes.blend([(1, broad), (2, modes)])

    betas, log_z = np.linspace(0, 1, n_steps + 1), units.log_normaliser(base)
    jumping = replace(machine, modes=proposals)
    with single_blas_thread():
        settled = machine.settled(_BACKWARD_CHAINS, n_steps // 10 + 20, generator, n_threads)
        starts = broad.draw(_CHAINS, generator)
        forward = annealed(jumping, base, starts, betas, generator, n_threads)[1]
        backward = annealed(jumping, base, settled, betas[::-1], generator, n_threads)[1]
    return log_z + forward, log_z - backward


def annealed(
    machine: Pairwise,
    base: Floats,
    states: States,
    betas: Floats,
    generator: np.random.Generator,
    n_threads: int | None,
) -> tuple[States, Floats]:
    """Where chains end, and their log weights, on the way between `base` and the machine.

    At a beta of 0 the units are independent, with the logits `base`.
    """
    log_weights = np.zeros(len(states))
    for step, (before, beta) in enumerate(pairwise(betas), 1):
        log_weights += (beta - before) * (machine.exponent(states) - states @ base)
        bias = beta * machine.bias + (1 - beta) * base
        tempered = replace(machine, weights=beta * machine.weights, bias=bias)
        states = tempered.sweep(states, 1, kernel_seed(generator), n_threads)
        if step % _JUMP_PERIOD == 0:
            states = tempered.jump(states, generator)
    return states, log_weights
