"""Estimates by importance sampling, for nets too large to enumerate."""

import math

import numpy as np
from scipy.special import stdtrit

from pylod._support.blocks import blocks
from pylod._support.checks import check_count, warn
from pylod._support.seeds import kernel_seed
from pylod._support.types import Floats
from pylod.belief.distributions.bipartite import Bipartite, log_sum
from pylod.belief.distributions.net import Net
from pylod.belief.distributions.units import States
from pylod.metrics.estimate import Estimate, add_estimates

MAX_STEPS = 10**7
MAX_CHAINS = 10**6
MAX_SAMPLES = 10**7
_FEW_EFFECTIVE_CHAINS = 10


def anneal(
    machine: Bipartite,
    n_chains: int,
    n_steps: int,
    generator: np.random.Generator,
    n_threads: int | None,
) -> tuple[States, Floats]:
    """Chains led from independent units to the RBM, and logs of unbiased estimates of its Z."""
    betas = np.linspace(0, 1, check_count("n_steps", n_steps, 1, MAX_STEPS) + 1)
    network, visible = Net(machine).compiled(), machine.visible

    def run(base: Floats, n_rows: int, schedule: Floats) -> tuple[States, Floats]:
        # A first step at beta = 0 is an exact draw from the base, whatever the state before.
        start = np.zeros((n_rows, visible.n_units), np.uint8)
        return network.anneal(
            start, base, np.append(0, schedule), kernel_seed(generator), n_threads
        )

    rates = machine.rates
    if rates is None:
        # The nearer the base is to the RBM's own means the better, so a short run finds them.
        halfway = machine.hidden.probabilities(np.zeros(machine.hidden.n_units))
        pilot, _ = run(machine.down(halfway), 100, np.linspace(0, 1, n_steps // 10 + 2))
        rates = pilot.mean(axis=0)
    base = visible.logits(visible.towards_uniform(rates, 0.01)).astype(np.float32).astype(float)
    states, log_weights = run(base, n_chains, betas)
    log_base_z = visible.log_normaliser(base) + np.log(machine.hidden.counts).sum()
    return states, log_weights + log_base_z


def estimate_log_partition(
    machine: Bipartite,
    n_chains: int,
    n_steps: int,
    generator: np.random.Generator,
    n_threads: int | None,
) -> Estimate:
    """Annealed importance sampling (Neal 2001; Salakhutdinov and Murray 2008)."""
    check_count("n_chains", n_chains, 2, MAX_CHAINS)
    _, log_weights = anneal(machine, n_chains, n_steps, generator, n_threads)
    value, variance = map(float, _log_mean(log_weights))
    n_effective = n_chains / (1 + (n_chains - 1) * variance)
    if n_effective < min(_FEW_EFFECTIVE_CHAINS, n_chains / 2):
        warn(
            f"the weight of {n_chains} annealed chains rests on about {n_effective:.1f} of them, "
            "so log Z and its error bar are probably too low: raise n_steps"
        )
    return _with_interval(value, variance, max(n_effective - 1, 1))


def estimate_score(
    net: Net,
    states: States,
    shares: Floats,
    log_z: Estimate,
    n_samples: int,
    bound: bool,
    generator: np.random.Generator,
    n_threads: int | None,
) -> Estimate:
    """The mean log-likelihood of rows, or its bound, from samples of the recognition weights."""
    network, values, variances = net.compiled(), np.empty(len(states)), np.empty(len(states))
    for rows in blocks(len(states), n_samples):
        log_weights = network.weigh(states[rows], n_samples, kernel_seed(generator), n_threads)
        if bound:
            values[rows] = log_weights.mean(axis=1)
            variances[rows] = log_weights.var(axis=1, ddof=1) / n_samples
        else:
            values[rows], variances[rows] = _log_mean(log_weights)
    parts = shares**2 * variances
    n_effective_rows = parts.sum() ** 2 / (parts**2).sum() if parts.any() else 1  # Satterthwaite
    own = _with_interval((shares * values).sum(), parts.sum(), (n_samples - 1) * n_effective_rows)
    return add_estimates(own, Estimate(-log_z.value, log_z.stderr, -log_z.high, -log_z.low))


def _log_mean(log_weights: Floats) -> tuple[Floats, Floats]:
    """The log of the mean weight along the last axis, and its variance to first order."""
    n = log_weights.shape[-1]
    log_mean = log_sum(log_weights) - np.log(n)
    return log_mean, np.exp(log_weights - log_mean[..., None]).var(axis=-1, ddof=1) / n


def _with_interval(value: float, variance: float, degrees_of_freedom: float) -> Estimate:
    stderr = math.sqrt(variance)
    margin = float(stdtrit(degrees_of_freedom, 0.975)) * stderr
    return Estimate(float(value), stderr, float(value) - margin, float(value) + margin)
