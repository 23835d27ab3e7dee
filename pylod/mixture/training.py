"""Running the kernels that fit a label model."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pylod._kernels import fit, sampled
from pylod._kernels.shapes import Shape
from pylod._support.progress import progress
from pylod._support.types import Floats
from pylod.data.cases import Cases
from pylod.data.levels import Levels
from pylod.data.partitions import RemoteCases
from pylod.mixture.distribution import Mixture, marginals
from pylod.mixture.starts import Starts, check_room

MAX_LOGITS = 2**22

# For data held elsewhere: parameters -> what `fit.expected_counts` gives, summed over all of it.
RemoteCounts = Callable[[Floats], tuple[Floats, float]]


@dataclass(frozen=True)
class Plan:
    """A model's settings, checked."""

    shape: Shape
    product_prior: bool
    product_posterior: bool
    accelerate: bool
    pseudo_count: float  # as a part of the total weight
    tol: float
    max_iter: int
    n_threads: int | None
    verbose: bool


def train(plan: Plan, data: Cases | RemoteCounts, parameters: Floats) -> Starts:
    """EM or exact wake-sleep from each table of `parameters`, which are overwritten."""
    with progress(plan.verbose, len(parameters), "start") as on_progress:
        results = fit.fit(
            plan.shape,
            (data.codes, data.shares) if isinstance(data, Cases) else data,
            parameters,
            product_prior=plan.product_prior,
            product_posterior=plan.product_posterior,
            accelerate=plan.accelerate,
            pseudo_count=plan.pseudo_count,
            tol=plan.tol,
            max_iter=plan.max_iter,
            n_threads=plan.n_threads,
            on_progress=on_progress,
        )
    return Starts(parameters, *results)


def summed_counts(
    cases: RemoteCases,
    total: float,
    shape: Shape,
    product_posterior: bool,
    n_threads: int | None,
) -> RemoteCounts:
    """The E-step over partitions: each worker runs the kernel, and the statistics are added."""

    def count(part: Cases, parameters: Floats) -> tuple[Floats, float]:
        return fit.expected_counts(
            shape,
            part.codes,
            np.minimum(part.weights / total, 1),  # the total was summed in another order
            parameters,
            product_posterior=product_posterior,
            n_threads=n_threads,
        )

    def count_all(parameters: Floats) -> tuple[Floats, float]:
        counts, log_likelihoods = zip(*cases.map(count, parameters), strict=True)
        return np.sum(counts, axis=0), float(sum(log_likelihoods))

    return count_all


def train_by_sampling(
    plan: Plan, levels: Levels, cases: Cases, parameters: Floats, rng: np.random.Generator
) -> Starts:
    """Sampled wake-sleep. It has no stopping rule: every start takes `max_iter` steps."""
    if not cases.is_complete.all():
        raise ValueError("method='sampled' needs complete rows: use method='exact' with gaps")
    n_logits = levels.n_states * int(plan.shape.latent_sizes.sum())
    if n_logits > MAX_LOGITS:
        raise ValueError(
            f"method='sampled' keeps logits for every state of X, and these would pass the limit "
            f"of {MAX_LOGITS:,}: use method='exact'"
        )
    check_room(len(parameters), n_logits, "recognition logits")
    logits = np.empty((len(parameters), levels.n_states, n_logits // levels.n_states))
    for start, table in enumerate(parameters):
        logits[start] = _own_logits(Mixture(levels, plan.shape, table, n_threads=plan.n_threads))
    with progress(plan.verbose, len(parameters), "start") as on_progress:
        sampled.wake_sleep(
            plan.shape,
            cases.codes,
            cases.shares,
            parameters,
            logits,
            product_prior=plan.product_prior,
            pseudo_count=plan.pseudo_count,
            n_steps=plan.max_iter,
            seed=int(rng.integers(2**63)),
            n_threads=plan.n_threads,
            on_progress=on_progress,
        )
    scored = train(replace(plan, max_iter=0, verbose=False), cases, parameters)
    return replace(scored, n_iter=np.full(len(scored), plan.max_iter), logits=logits)


def _own_logits(mixture: Mixture) -> Floats:
    """A recognition model that starts out true to the generative one; zeros would be symmetric."""
    blocks = [
        np.hstack(marginals(posterior, mixture.latent_shape))
        for codes in mixture.observed_states()
        for _, posterior in mixture.infer_in_blocks(codes)
    ]
    return np.log(np.maximum(np.vstack(blocks), 1e-4))  # a saturated logit would never learn
