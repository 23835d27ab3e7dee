"""The recognition model of CI and ICI: a posterior that is a product over the latents."""

import numpy as np
from scipy.special import softmax

from pylod._support.types import MISSING, Codes, Floats
from pylod.metrics.encoder import Encoder
from pylod.mixture.distribution import Mixture, marginals, product

_MAX_JOINT_STATES = 2**30  # of X and Y together: these sums run in NumPy


class Recognition(Encoder):
    """r(y|x) = Π_j r(y_j|x), with the generative model's prior.

    The factors are the generative model's own marginals, unless sampled wake-sleep has learnt
    `logits` for them: one row per state of X. A row with a gap has no logits, and uses the former.
    """

    def __init__(self, mixture: Mixture, logits: Floats | None = None) -> None:
        super().__init__(mixture.levels, mixture.handle_unknown)
        self.mixture = mixture
        self.logits = logits
        self.max_observed_states = min(
            self.max_observed_states, _MAX_JOINT_STATES // len(self.prior())
        )

    @property
    def latent_shape(self) -> tuple[int, ...]:
        return self.mixture.latent_shape

    def prior(self) -> Floats:
        return self.mixture.prior()

    def log_likelihood(self, codes: Codes) -> Floats:
        return self.mixture.log_likelihood(codes)

    def components(self) -> Floats:
        return self.mixture.components()

    def factors(self, codes: Codes) -> list[Floats]:
        factors = marginals(self.mixture.posterior(codes), self.latent_shape)
        if self.logits is not None:
            is_complete = (codes != MISSING).all(axis=1)
            counts = self.levels.counts
            states = codes[is_complete] @ (counts.prod() // counts.cumprod())
            learnt = np.split(self.logits[states], np.cumsum(self.latent_shape)[:-1], axis=1)
            for factor, logits in zip(factors, learnt, strict=True):
                factor[is_complete] = softmax(logits, axis=1)
        return factors

    def posterior(self, codes: Codes) -> Floats:
        """A product reaches states that the prior rules out; beyond rounding, f(x) is infinite."""
        posterior, is_ruled_out = product(self.factors(codes)), self.prior() == 0
        stray = np.flatnonzero(is_ruled_out & (posterior.max(axis=0) > 1e-12))
        if len(stray):
            raise ValueError(
                f"the recognition posterior puts mass on state {stray[0]}, whose prior is zero: "
                "use the generative posterior, or fit with smoothing"
            )
        posterior[:, is_ruled_out] = 0
        return posterior
