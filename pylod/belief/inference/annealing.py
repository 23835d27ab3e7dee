"""An RBM's log Z by annealed importance sampling, from a base that knows the RBM's modes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax, stdtrit

from pylod._kernels.layers import MAX_CLASSES, Network
from pylod._support.blas import single_blas_thread
from pylod._support.checks import check_count, is_auto
from pylod._support.seeds import kernel_seed
from pylod._support.types import Floats
from pylod._support.warnings import warn
from pylod.belief.distributions.bipartite import Bipartite, log_sum
from pylod.belief.distributions.modes import Modes
from pylod.belief.distributions.net import Net
from pylod.belief.distributions.units import Cells, States, Units
from pylod.belief.inference.importance import log_mean, with_interval
from pylod.metrics.estimate import Estimate
from pylod.metrics.normaliser import effective_number

MAX_STEPS = 10**7
MAX_CHAINS = 10**6
# The runs of n_steps="auto": their steps, and the width of the interval that ends the annealing.
AUTO_STEPS = ((1000, 0.2), (5000, 0.5), (25_000, 2.0), (100_000, math.inf))
_FEW_EFFECTIVE_CHAINS = 10
_MOST_SPREAD = 3  # the standard deviation of the log weights
_MOST_DISAGREEMENT = 1  # Chains that differ by more nats than this give bounds alone.
_JUMP_PERIOD = 5
_PILOT_CHAINS = 128
_RACING_CHAINS = 32
_CLEAR_LEAD = 1  # nats; in a close race the broad class may be losing a whole mode
_MOST_STARTS = 512
_NEGLIGIBLE = 30  # nats below the best mode


def mean_field_peaks(
    machine: Bipartite, n_starts: int, n_steps: int, generator: np.random.Generator
) -> tuple[Floats, Floats]:
    """Mean-field ascent from random hidden states, and from the data's modes or single units.

    Returns the visible logits at the distinct ends, best first, and their lower bounds on log Z.
    """
    visible, hidden = machine.visible, machine.hidden
    means = (generator.random((n_starts, hidden.n_units)) < generator.random((n_starts, 1))) * 1.0
    with single_blas_thread():
        if machine.modes is not None:
            centres = visible.probabilities(machine.modes.logits)
            means = np.vstack([hidden.probabilities(machine.up(centres)), means])
        else:  # a cluster often has a unit of its own, which random states seldom show alone
            means = np.vstack([np.eye(min(hidden.n_units, _MOST_STARTS), hidden.n_units), means])
        for _ in range(n_steps):
            logits = machine.down(means)
            means = hidden.probabilities(machine.up(visible.probabilities(logits)))
        bounds = machine.log_unnormalised(visible.probabilities(logits)) + visible.entropy(logits)
    order = np.argsort(-bounds, kind="stable")
    firsts = {
        pattern.tobytes(): at
        for at, pattern in zip(order[::-1], means[order[::-1]] > 0.5, strict=True)
    }
    order = order[np.isin(order, list(firsts.values()))]
    return logits[order], bounds[order]


def base_of(machine: Bipartite, n_starts: int, generator: np.random.Generator) -> Modes:
    """The modes of the data, the RBM's own, and one broad class that covers them all."""
    visible, data = machine.visible, machine.modes
    logits, bounds = mean_field_peaks(machine, n_starts, 20, generator)
    room = MAX_CLASSES - 1 - (0 if data is None else len(data.shares))
    n = min(room, int((bounds >= bounds[0] - _NEGLIGIBLE).sum()))
    means, shares = visible.probabilities(logits[:n]), (softmax(bounds[:n]) + 1 / n) / 2
    rates = np.einsum("k,ku->u", shares, means) if machine.rates is None else machine.rates
    own = Modes(visible, visible.logits(visible.towards_uniform(means, 1e-3)), shares)
    broad = _one_class(visible, rates)
    return Modes.blend([(1, own), (0.5, broad)] + ([] if data is None else [(2, data)]))


def _one_class(visible: Units, rates: Floats) -> Modes:
    return Modes.independent(visible, visible.logits(visible.towards_uniform(rates, 0.01)))


def known_modes(machine: Bipartite, generator: np.random.Generator) -> Modes:
    return machine.modes or base_of(machine, 64, generator)


def _with_found_shares(base: Modes, memberships: Floats, log_weights: Floats) -> Modes:
    """The base with its shares moved towards those that the weighted chains found.

    The more effective chains there are, the further the shares move.
    """
    weights = softmax(log_weights)
    trust = min(1 / (1 + 5 / effective_number(weights)), 0.9)
    found = np.einsum("c,ck->k", weights, memberships)
    return replace(base, shares=trust * found + (1 - trust) * base.shares)


@dataclass(frozen=True)
class Annealer:
    """Chains between `base` and the RBM. They jump between the base's classes on the way."""

    machine: Bipartite
    base: Modes
    generator: np.random.Generator
    n_threads: int | None

    @classmethod
    def tuned(
        cls, machine: Bipartite, n_steps: int, generator: np.random.Generator, n_threads: int | None
    ) -> Self:
        """An annealer whose base has about the RBM's own shares, as found by short runs."""
        check_count("n_steps", n_steps, 1, MAX_STEPS)
        if machine.rates is None:  # the modes alone may be far from where most of the mass is
            logits = machine.visible_bias + machine.weights.sum(axis=1) / 2
            halfway = Modes.independent(machine.visible, logits)
            states, _ = cls(machine, halfway, generator, n_threads).forward(100, n_steps // 10 + 1)
            machine = replace(machine, rates=states.mean(axis=0))
        base = base_of(machine, int(np.clip(n_steps // 8, 32, _MOST_STARTS)), generator)
        for _ in range(2):
            pilot = cls(machine, base, generator, n_threads)
            states, log_weights = pilot.forward(_PILOT_CHAINS, n_steps // 25 + 5)
            base = _with_found_shares(base, base.posterior(states), log_weights)
        return cls(machine, base, generator, n_threads)

    def or_broad(self, n_steps: int) -> Self:
        """This annealer or, if that estimates log Z clearly better, one from a broad class.

        On images a class traps its chains, while the path from a broad one lets them mix. The mean
        log weight is log Z less a divergence, so the higher mean marks the better path.
        """
        assert self.machine.rates is not None
        broad = replace(self, base=_one_class(self.machine.visible, self.machine.rates))
        own, other = (a.forward(_RACING_CHAINS, n_steps // 8 + 5)[1].mean() for a in (self, broad))
        return broad if other > own + _CLEAR_LEAD else self

    def forward(self, n_chains: int, n_steps: int) -> tuple[States, Floats]:
        """Where the chains end, and logs of unbiased estimates of Z."""
        states, log_weights = self._run(self._blank(n_chains), np.linspace(0, 1, n_steps + 1))
        return states, log_weights + self._offset

    def by_class(self, n_chains: int, n_steps: int) -> tuple[NDArray[np.intp], States, Floats]:
        """Run `forward` without jumps, so that even a class with no mass keeps its chains.

        The first result is the class that each chain began in. Every class has at least two chains,
        and their numbers are not left to chance.
        """
        counts = np.maximum(np.rint(n_chains * self.base.shares).astype(int), 2)
        classes = np.arange(len(counts)).repeat(counts)
        starts = self.base.units.draw(self.base.logits[classes], self.generator)
        # At a beta of exactly 0 the kernel would draw its own starts.
        betas = np.linspace(1e-30, 1, n_steps + 1)
        ends, log_weights = self._run(starts, betas, jump_period=0)
        allotted = np.log(self.base.shares * len(classes) / counts)
        return classes, ends, log_weights + allotted[classes] + self._offset

    def sample(self, n: int, n_steps: int) -> States:
        """`n` approximate draws of the visible layer, each from a chain of `n_steps` steps.

        The first half of the steps anneal. Only the rest jump, since the modes have other masses on
        the way. A chain may never leave the mode that it begins in, so a pilot run weighs the
        classes.
        """
        n_warm = (n_steps + 1) // 2
        classes, _, log_weights = self.by_class(_PILOT_CHAINS * 4, min(n_warm, 250))
        base = _with_found_shares(self.base, np.eye(classes[-1] + 1)[classes], log_weights)
        betas = np.linspace(0, 1, n_warm + 1)
        states, _ = replace(self, base=base)._run(self._blank(n), betas, jump_period=0)
        return self._run(states, np.ones(n_steps - n_warm + 1), jump_period=1)[0]

    def settled(self, n_chains: int, n_steps: int) -> States:
        """Chains of the RBM itself, begun in every class of the base, whatever its share."""
        classes = self.generator.permutation(len(self.base.shares))
        starts = self.base.units.draw(
            self.base.logits[np.resize(classes, n_chains)], self.generator
        )
        return self._run(starts, np.ones(n_steps + 1))[0]

    def backward(self, starts: States, n_steps: int) -> Floats:
        """Logs of estimates of Z that err high, from settled chains led back to the base."""
        return self._offset - self._run(starts, np.linspace(1, 0, n_steps + 1))[1]

    def given(self, cells: Cells, n_chains: int, n_steps: int) -> tuple[Cells, Floats]:
        """Run `forward` for each row, with its known units held fixed."""
        if ((cells > 0) & (cells < 1)).any():
            ends, log_weights = self._given_grey(cells.repeat(n_chains, axis=0), n_steps)
        else:
            starts, betas = self._blank(len(cells) * n_chains), np.linspace(0, 1, n_steps + 1)
            ends, log_weights = self._run(starts, betas, cells)
            log_weights += (self._offset + log_sum(self.base.log_joint(cells))).repeat(n_chains)
        shape = len(cells), n_chains
        return ends.reshape(*shape, -1), log_weights.reshape(shape)

    def _given_grey(self, cells: Cells, n_steps: int) -> tuple[Cells, Floats]:
        """Run `given` for grey rows. A chain holds a 0/1 draw, and is reweighted afterwards."""
        gaps, log_mass = np.isnan(cells), self.machine.log_unnormalised
        held = np.where(gaps, np.nan, self.generator.random(cells.shape) < cells)
        states, log_weights = (part[:, 0] for part in self.given(held, 1, n_steps))
        ends = np.where(gaps, states, cells)
        return ends, log_weights + log_mass(ends) - log_mass(states)

    @cached_property
    def _network(self) -> Network:
        return Net(self.machine).compiled()

    @cached_property
    def _log_parts(self) -> Floats:
        return np.log(self.base.parts())

    @property
    def _offset(self) -> float:
        """The constant in each log weight, from what is left free at the ends of the path.

        The hidden layer is free at the base's end, and the class at the RBM's.
        """
        return float(np.log(self.machine.hidden.counts).sum() - log_sum(self._log_parts))

    def _blank(self, n_chains: int) -> States:
        return np.zeros((n_chains, self.machine.visible.n_units), np.uint8)

    def _run(
        self,
        starts: States,
        betas: Floats,
        cells: Cells | None = None,
        jump_period: int = _JUMP_PERIOD,
    ) -> tuple[States, Floats]:
        given = None if cells is None else self.base.evidence(cells)
        seed, base = kernel_seed(self.generator), self.base.compiled(self._log_parts)
        return self._network.anneal(starts, betas, seed, self.n_threads, base, jump_period, given)


class Verdict(NamedTuple):
    """An estimate of log Z and, if the chains are not to be trusted, the reason."""

    estimate: Estimate
    doubt: str | None = None


def estimate_log_partition(
    machine: Bipartite,
    n_chains: int,
    n_steps: int | str,
    generator: np.random.Generator,
    n_threads: int | None,
) -> Estimate:
    """The estimate of `anneal`, with a warning if it is in doubt."""
    estimate, doubt = anneal(machine, n_chains, n_steps, generator, n_threads)
    if doubt:
        warn(f"{doubt}: raise n_steps")
    return estimate


def anneal(
    machine: Bipartite,
    n_chains: int,
    n_steps: int | str,
    generator: np.random.Generator,
    n_threads: int | None,
) -> Verdict:
    """AIS (Neal 2001), checked by reverse AIS (Burda, Grosse and Salakhutdinov 2015)."""
    check_count("n_chains", n_chains, 2, MAX_CHAINS)

    def both_ways(n_steps: int) -> tuple[Floats, Floats]:
        from_modes = Annealer.tuned(machine, n_steps, generator, n_threads)
        annealer = from_modes.or_broad(n_steps)
        forward = annealer.forward(n_chains, n_steps)[1]
        settled = from_modes.settled(int(np.clip(n_chains // 3, 16, 1000)), n_steps // 10 + 20)
        return forward, annealer.backward(settled, n_steps)

    if is_auto(n_steps):
        return until_reliable(both_ways)
    return reconciled(*both_ways(check_count("n_steps, unless 'auto',", n_steps, 1, MAX_STEPS)))


def until_reliable(both_ways: Callable[[int], tuple[Floats, Floats]]) -> Verdict:
    """Anneal for longer and longer, until the chains agree or the budget is spent."""
    for n_steps, widest in AUTO_STEPS:
        estimate, doubt = reconciled(*both_ways(n_steps))
        if doubt is None and estimate.high - estimate.low <= widest:
            break
    return Verdict(estimate, doubt and f"after {n_steps:,} steps {doubt}")


def reconciled(forward: Floats, backward: Floats) -> Verdict:
    """The forward chains' estimate, with an interval that the backward chains agree to.

    Backward estimates are distributed as the forward ones, each counted by its weight. If they
    are higher, the forward chains missed the rare paths that carry Z. If a few chains hold
    all the weight, or the chains are trapped, only the lower bound can be trusted.
    """
    value, variance = map(float, log_mean(forward))
    weights = softmax(forward)
    n_useful = effective_number(weights)
    found = with_interval(value, variance, max(n_useful - 1, 1))

    expected = float((weights * forward).sum())
    # A lower backward chain had not settled, and says nothing.
    backward = np.maximum(backward, forward.min())
    upper = with_interval(backward.mean(), backward.var(ddof=1) / len(backward), len(backward) - 1)
    noise = math.hypot(upper.stderr, math.sqrt(np.square(weights * (forward - expected)).sum()))
    limit = float(stdtrit(len(backward) - 1, 0.999)) * noise + 0.01
    if upper.value - expected > limit:
        doubt = (
            f"annealing gives log Z = {value:.2f}, but chains run backwards put it as high as "
            f"{upper.value:.2f}, and the interval spans both"
        )
        if upper.value - value > _MOST_DISAGREEMENT:
            found = found._replace(value=math.nan, stderr=math.nan)
        return Verdict(found._replace(high=max(found.high, upper.high)), doubt)
    if n_useful < min(_FEW_EFFECTIVE_CHAINS, len(forward) / 2):
        cause = f"the weight of {len(forward)} annealed chains rests on about {n_useful:.1f}"
    elif forward.std() > _MOST_SPREAD:
        cause = f"annealed chains are trapped in modes that differ by {forward.std():.0f} nats"
    else:
        return Verdict(found._replace(high=max(found.high, upper.high - (expected - value))))
    only_low = Estimate(math.nan, math.nan, found.low, math.inf)
    return Verdict(only_low, f"{cause}, so log Z has only a lower bound")
