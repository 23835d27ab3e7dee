"""The pieces of one LOD, each exact or with its error."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from pylod.data.checks import check_choice, check_count
from pylod.data.patterns import Patterns
from pylod.data.types import Floats
from pylod.metrics import normaliser
from pylod.metrics.encoder import Encoder
from pylod.metrics.estimate import Estimate, add_estimates, exactly, normal_estimate, not_negative
from pylod.metrics.exact import SUPPORTS, warn_if_few_rows

N_DRAWS = 100_000
_MAX_DRAWS = 10**7


@dataclass(frozen=True, eq=False)
class Measurement:
    """`surprise` and `log_normaliser` leave out the encoder's offset, which cancels in LOD."""

    patterns: Patterns
    surprise: Floats
    variance: Floats  # of each surprise
    log_normaliser: Estimate

    @property
    def log_shares(self) -> Floats:
        return np.log(self.patterns.weights) - np.log(self.patterns.total)

    @property
    def negative_entropy(self) -> float:
        return self.patterns.mean(self.log_shares)

    @property
    def mean_surprise(self) -> Estimate:
        stderr = np.sqrt(self.patterns.mean(self.patterns.shares * self.variance))
        return normal_estimate(self.patterns.mean(self.surprise), stderr)

    @property
    def lod(self) -> Estimate:
        terms = exactly(self.negative_entropy), self.mean_surprise, self.log_normaliser
        return not_negative(add_estimates(*terms))


def check_options(encoder: Encoder, support: str, n_draws: int) -> None:
    """All that can be refused before the rows are read."""
    check_count("n_draws", n_draws, 100, _MAX_DRAWS)
    if check_choice("support", support, SUPPORTS) == "full":
        encoder.count_observed_states()


def measure(
    encoder: Encoder,
    patterns: Patterns,
    support: str,
    n_draws: int,
    rng: np.random.Generator,
    *,
    prefer_exact: bool = False,
) -> Measurement:
    """C is summed if it has at most `n_draws` terms or, with `prefer_exact`, takes a second."""
    if encoder.samples_surprise:
        return _measure_sampled(encoder, patterns, support, n_draws, rng)
    surprise = encoder.surprise(patterns.codes)
    most_terms = max(n_draws, encoder.max_observed_states // 64 if prefer_exact else 0)
    if support == "observed":
        warn_if_few_rows(patterns, surprise)
        log_c = exactly(logsumexp(-surprise))
    elif encoder.count_observed_states() <= min(most_terms, encoder.max_observed_states):
        log_c = exactly(encoder.log_normaliser())
    else:
        log_c = normaliser.bounded_log_normaliser(encoder, patterns, n_draws, rng)
    return Measurement(patterns, surprise, np.zeros(len(patterns)), log_c)


def _measure_sampled(
    encoder: Encoder, patterns: Patterns, support: str, n_draws: int, rng: np.random.Generator
) -> Measurement:
    surprise, variance = normaliser.sampled_surprise(
        encoder, patterns.codes, n_draws, rng, shares=patterns.shares
    )
    if support == "observed":
        warn_if_few_rows(patterns, surprise)
        log_c = normaliser.noisy_log_sum(surprise, variance)
    elif encoder.count_observed_states() <= min(n_draws, encoder.max_observed_states):
        every_state = np.vstack(list(encoder.observed_states()))
        log_c = normaliser.noisy_log_sum(
            *normaliser.sampled_surprise(encoder, every_state, n_draws, rng)
        )
    else:
        log_c = normaliser.noisy_log_normaliser(encoder, patterns, n_draws, rng)
    return Measurement(patterns, surprise, variance, log_c)
