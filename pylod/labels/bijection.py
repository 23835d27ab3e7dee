"""Reading the 2^m states of a single latent as m binary latents (the paper's section 4.2)."""

import numpy as np

from pylod._support.types import Codes, Floats
from pylod.data.cases import enumerate_states
from pylod.data.levels import Levels
from pylod.labels.models import SLModel
from pylod.labels.stacking import as_cases

BIJECTIONS = ("random", "swaps")
N_CANDIDATES = 20
_LEAST_GAIN = 1e-9  # nats; the search cannot cycle, since each round must gain this much


def choose_bijection(
    shares: Floats, method: str, rng: np.random.Generator, n_threads: int | None = None
) -> Codes:
    """Each state's bits, such that a two-state SL model of the bits fits `shares` well.

    "random" takes the best of 20 random bijections. "swaps" first improves each of those 20.
    """
    words = enumerate_states([2] * (len(shares).bit_length() - 1))
    candidates = []
    for _ in range(N_CANDIDATES):
        bits = rng.permutation(words)
        judge = SLModel(2, random_state=int(rng.integers(2**63)), n_threads=n_threads)
        _fit(judge, bits, shares)
        if method == "swaps":
            bits, judge = _improve(bits, shares, judge)
        candidates.append((judge.log_likelihood_, bits))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _improve(bits: Codes, shares: Floats, judge: SLModel) -> tuple[Codes, SLModel]:
    """Swap and refit in turn, until no swap of two states raises the judge's likelihood.

    A swap gains when the commoner state has the less likely word, so one sort makes them all.
    """
    rank = shares.argsort(kind="stable").argsort()
    while True:
        swapped = bits[judge._generative().log_likelihood(bits).argsort(kind="stable")][rank]
        refitted = SLModel(2, init=(judge.prior_, judge.emissions_), n_threads=judge.n_threads)
        if _fit(refitted, swapped, shares).log_likelihood_ < judge.log_likelihood_ + _LEAST_GAIN:
            return bits, judge
        bits, judge = swapped, refitted


def _fit(judge: SLModel, bits: Codes, shares: Floats) -> SLModel:
    levels = Levels.numbered([2] * bits.shape[1])
    return judge._fit_encoded(levels, as_cases(bits, shares), 1.0, quiet=True)
