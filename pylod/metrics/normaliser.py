"""Estimates of log C, where C = Σ_x exp(-f(x)) has too many terms or only sampled ones."""

import math

import numpy as np
from scipy.special import logsumexp, softmax

from pylod._support.types import Codes, Floats
from pylod._support.warnings import warn
from pylod.data.cases import Cases
from pylod.metrics.encoder import Encoder
from pylod.metrics.estimate import DrawnEstimate, Estimate, carried_by, normal_estimate
from pylod.metrics.proposal import UNIFORM_SHARE, StateProposal

SAMPLES_PER_ROW = 16
_PILOT_SAMPLES = 4
MISS_RATE = 0.025  # on each side
FEW_EFFECTIVE_DRAWS = 100


def effective_number(terms: Floats) -> float:
    """The number of equal terms whose sum would be as steady as the sum of these."""
    largest = terms.max()
    return float((terms / largest).sum() ** 2 / np.square(terms / largest).sum()) if largest else 0


def least_mean(values: Floats, miss_rate: float = MISS_RATE) -> float:
    """A lower confidence bound, by default 97.5%, on the mean of independent values ≥ 0.

    It holds for every distribution and sample size. Were the mean m, staking a part b of one's
    wealth on each y = value / m - 1 would be a fair game, which multiplies that wealth by 40
    at most once in 40. So a mean at which the stakes, taken together, win more is ruled out.
    As log(1 + b y) ≥ b y + (b + log(1 - b)) y², the first two moments are enough to tell.
    """
    n, mean = len(values), float(values.mean())
    if mean <= 0:
        return 0.0
    stakes = 0.75 * 0.5 ** np.arange(math.log2(n) / 2 + 2)
    gain = np.geomspace(1 / n, 1e3, 3000)[:, None]  # the mean of y, for each m to be tried
    square = (values / mean).var() * (1 + gain) ** 2 + gain**2
    log_wealth = n * (stakes * gain + (stakes + np.log1p(-stakes)) * square)
    is_ruled_out = logsumexp(log_wealth, axis=1) >= math.log(len(stakes) / miss_rate)
    return mean / (1 + float(gain[is_ruled_out.argmax(), 0])) if is_ruled_out.any() else 0.0


def bounded_log_normaliser(
    encoder: Encoder, cases: Cases, n_draws: int, rng: np.random.Generator
) -> DrawnEstimate:
    """log C by importance sampling, with an interval of guaranteed coverage.

    C / |X| is the uniform mean of exp(-f), which lies within the range of the prior. So the
    interval can allow for all that the draws have missed, however rare it is.
    """
    (least, most), proposal = encoder.surprise_range(), StateProposal(encoder, cases, rng)
    log_scale, floor = -least, math.exp(least - most)

    def heights(codes: Codes) -> Floats:
        return np.exp(-encoder.surprise(codes) - log_scale).clip(floor, 1)

    # The weights have mean one, so any constant may be taken out of the heights and put back.
    centre = float(np.median(heights(proposal.draw_from(0, 101, rng))))
    blocks = [(heights(codes), np.exp(logs)) for codes, logs in proposal.draws(n_draws, rng)]
    height, weight = np.hstack(blocks)
    terms = centre + (height - centre) * weight
    lowest, highest = (centre + (end - centre) / UNIFORM_SHARE for end in (floor, 1))

    tiny = float(np.finfo(float).tiny)
    value = max(float((height * weight).sum() / weight.sum()), tiny)
    low = min(max(lowest + least_mean(terms - lowest), floor), value)
    high = max(min(highest - least_mean(highest - terms), 1), value)
    # One more draw, at the worst that could have happened, keeps the error from being zero.
    worst = max(highest - value, value - lowest)
    stderr = math.sqrt(terms.var() / n_draws + (worst / n_draws) ** 2)
    shift = log_scale + proposal.log_n_states
    log_c = Estimate(
        math.log(value) + shift,
        math.log1p(stderr / value),
        math.log(low) + shift if low else -math.inf,
        math.log(high) + shift,
    )
    return carried_by(effective_number(height * weight), log_c)


def sampled_surprise(
    encoder: Encoder,
    codes: Codes,
    n_extra: int,
    rng: np.random.Generator,
    *,
    log_weights: Floats | float = 0.0,
    shares: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Unbiased f(x) and its variance, with about `n_extra` samples for the rows that matter most.

    Those are high in Σ weight exp(-f), or in the data's `shares`. The pilot that finds them is
    thrown away: to keep it would favour its lucky rows.
    """
    pilot = encoder.sample_surprise(codes, _PILOT_SAMPLES, rng)
    spread = np.sqrt(pilot.var(axis=1, ddof=1).mean() / _PILOT_SAMPLES)
    # The noisier the pilot, the more evenly the samples are spread.
    importance = softmax((log_weights - pilot.mean(axis=1)) / (1 + 2 * spread))
    if shares is not None:
        importance = (importance + shares) / 2
    return draw_surprise(encoder, codes, SAMPLES_PER_ROW, n_extra * importance, rng)


def draw_surprise(
    encoder: Encoder, codes: Codes, n_least: int, n_extra: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Each row's mean of about `n_least + n_extra` draws of f(x), and the variance of that mean."""
    doublings = np.log2(1 + n_extra / n_least).round().astype(int)
    surprise, variance = np.empty((2, len(codes)))
    for doubling in np.unique(doublings):
        rows, n_samples = doublings == doubling, n_least << int(doubling)
        draws = encoder.sample_surprise(codes[rows], n_samples, rng)
        surprise[rows], variance[rows] = draws.mean(axis=1), draws.var(axis=1, ddof=1) / n_samples
    return surprise, variance


def noisy_log_sum(surprise: Floats, variance: Floats) -> Estimate:
    """log Σ exp(-f) from sampled f.

    Noise of variance v makes exp(-f) too large by about exp(v / 2). That is taken out,
    and since it is only approximate, it also counts as error.
    """
    logs = -surprise - variance / 2
    value = float(logsumexp(logs))
    noise = math.sqrt((np.square(softmax(logs)) * variance).sum())
    return normal_estimate(value, math.hypot(noise, float(logsumexp(-surprise)) - value))


def noisy_log_normaliser(
    encoder: Encoder, cases: Cases, n_draws: int, rng: np.random.Generator
) -> Estimate:
    """log C by importance sampling, where f is itself sampled.

    The largest value of the prior is unknown, so nothing bounds C from above.
    """
    proposal, n_rows = StateProposal(encoder, cases, rng), max(n_draws // SAMPLES_PER_ROW, 2)
    parts = []
    for codes, log_weights in proposal.draws(n_rows, rng):
        n_extra = SAMPLES_PER_ROW * len(codes) // 2
        surprise, variance = sampled_surprise(encoder, codes, n_extra, rng, log_weights=log_weights)
        parts.append((surprise - log_weights, variance))
    costs, variance = np.hstack(parts)
    total, terms = noisy_log_sum(costs, variance), softmax(-costs - variance / 2) * n_rows
    value = total.value - math.log(n_rows) + proposal.log_n_states
    stderr = math.hypot(terms.std(ddof=1) / math.sqrt(n_rows), total.stderr)
    n_effective = effective_number(terms)
    if n_effective >= FEW_EFFECTIVE_DRAWS:
        margin = math.hypot(math.log(least_mean(terms)), total.high - total.value)
        return Estimate(value, stderr, value - margin, value + margin)
    warn(
        f"the sum over every state of X rests on about {n_effective:.1f} of {n_rows:,} draws, so "
        "this LOD has a lower bound and no value. Raise n_draws, or use surprise_kept"
    )
    # An unbiased positive estimate is 40 times too large at most once in 40.
    low = value + math.log(MISS_RATE) - (total.value - total.low)
    return Estimate(math.nan, math.nan, low, math.inf)
