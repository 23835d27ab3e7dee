"""Reasons to distrust a fit: parameters that the data leave open, and classes that add nothing."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pylod._support.blas import single_blas_thread
from pylod.analysis.fitting import fit_copy, start_at
from pylod.analysis.information import LogOdds
from pylod.analysis.tables import in_blocks
from pylod.data.cases import Cases, enumerate_states
from pylod.labels.base import LabelModel
from pylod.mixture.distribution import Mixture, checked_shape
from pylod.mixture.starts import initial_parameters

_ZERO = 1e-7  # a probability below this is on the boundary
_SMALL = 1e-3  # one below this may be on its way there
_MAX_JACOBIAN_VALUES = 2**22
_MAX_CLASSES_TO_PAIR = 1024


class Problem(NamedTuple):
    flag: str  # for a cell of a table
    message: str  # for a reader


def find_problems(model: LabelModel, cases: Cases) -> list[Problem]:
    mixture, problems = model._generative(), []
    if len(model.starts_) and model._has_stopping_rule() and not model.converged_:
        message = f"The fit did not converge in {model.max_iter:,} steps: raise max_iter."
        problems.append(Problem("not converged", message))
    if reason := why_unidentified(model):
        message = f"The model is not identified: {reason}. Other profiles fit equally well."
        problems.append(Problem("not identified", message))
    unused = unused_classes(mixture, cases)
    if len(unused):
        message = (
            f"Unused classes: {_listed(list(map(str, unused)))}. "
            "Each holds less than one case, or is no case's most probable class."
        )
        problems.append(Problem("unused classes", message))
    if pairs := duplicate_classes(mixture, cases):
        message = (
            f"Duplicate classes: {_listed([f'{a} and {b}' for a, b in pairs])}. "
            "Each pair is so alike in these data that merging it would improve AIC."
        )
        problems.append(Problem("duplicate classes", message))
    if mixture.log_likelihood(cases.codes).min() == -np.inf:
        message = "The model rules out some rows, so its log-likelihood is minus infinity."
        problems.append(Problem("rows ruled out", message))
    return problems


def why_unidentified(model: LabelModel) -> str | None:
    """Why no amount of data could fix the parameters of a model of this shape, if that is so."""
    mixture, n_parameters = model._generative(), model.n_parameters_
    n_cells = mixture.levels.n_states
    if n_parameters >= n_cells:
        return f"{n_parameters:,} parameters exceed the {n_cells - 1:,} degrees of freedom"
    if _meets_kruskal_bound(mixture) or n_cells * n_parameters > _MAX_JACOBIAN_VALUES:
        return None
    rank = _jacobian_rank(mixture, model._product_prior)
    if rank < n_parameters:
        return f"the data can determine only {rank:,} of its {n_parameters:,} parameters"
    return None


def on_boundary(model: LabelModel, cases: Cases) -> NDArray[np.bool_]:
    """Which emissions are estimated at zero, in a table shaped like the parameters.

    A fit nears zero only geometrically, so doubtful cases are settled by carrying it further.
    """
    mixture = model._generative()
    table = mixture.parameters
    if model.smoothing > 0:
        return np.zeros(table.shape, bool)
    is_zero, is_small = table < _ZERO, table < _SMALL
    can_go_on = getattr(model, "method", "exact") == "exact" and not model.lod_weight
    if can_go_on and (is_small & ~is_zero).any():
        further = fit_copy(
            model, mixture.levels, cases, init=start_at(mixture), tol=1e-14, max_iter=1000
        )
        assert further._starts is not None  # whose classes are still in our order
        is_zero |= is_small & (further._starts.parameters[0] < _ZERO)
    is_zero[0] = False
    return is_zero


def unused_classes(mixture: Mixture, cases: Cases) -> NDArray[np.int64]:
    is_assigned = np.zeros(len(mixture.prior()), bool)
    for _, posterior in mixture.infer_in_blocks(cases.codes):
        is_assigned[posterior.argmax(axis=1)] = True
    is_empty = mixture.prior() * max(cases.total, len(cases)) < 1 - 1e-6
    return np.flatnonzero(is_empty | ~is_assigned)


def duplicate_classes(mixture: Mixture, cases: Cases) -> list[tuple[int, int]]:
    """Neighbours whose merger would lose less log-likelihood than it would save parameters."""
    saved = 1 + int((mixture.levels.counts - 1).sum())
    pairs = _nearest_pairs(mixture)
    merged = [_merged(mixture, pair) for pair in pairs]
    losses = np.zeros(len(pairs))
    for codes, weights in in_blocks(cases, len(mixture.prior())):
        log_p, posterior = mixture.infer(codes)
        for i, (pair, (share, one_class)) in enumerate(zip(pairs, merged, strict=True)):
            # p'(x) / p(x) = the posterior of the other classes + p'(x, merged) / p(x)
            others = np.maximum(1 - posterior[:, pair].sum(axis=1), 0)
            with np.errstate(divide="ignore", invalid="ignore"):
                joint = np.log(share) + one_class.log_likelihood(codes) - log_p
                log_ratio = np.logaddexp(np.log(others), joint)
            losses[i] -= (weights * log_ratio)[np.isfinite(log_p)].sum()
    return [pair for pair, loss in zip(pairs, losses, strict=True) if loss < saved]


def _nearest_pairs(mixture: Mixture) -> list[tuple[int, int]]:
    """Each class that has a share, with the one whose profile is nearest by Hellinger distance."""
    classes = np.flatnonzero(mixture.prior() > _ZERO)
    if not 2 <= len(classes) <= _MAX_CLASSES_TO_PAIR:
        return []
    roots = np.sqrt(mixture.parameters[1:, classes])
    overlap = np.einsum("ka,kb->ab", roots, roots)
    np.fill_diagonal(overlap, -1)
    nearest = classes[overlap.argmax(axis=1)]
    return sorted({(int(min(pair)), int(max(pair))) for pair in zip(classes, nearest, strict=True)})


def _merged(mixture: Mixture, pair: tuple[int, int]) -> tuple[float, Mixture]:
    """The share of two classes together, and their mean profile as a model of one class."""
    shares = mixture.prior()[list(pair)]
    table = (mixture.parameters[:, pair] * shares).sum(axis=1, keepdims=True) / shares.sum()
    table[0] = 1
    shape = checked_shape(mixture.levels.counts, (1,))
    return shares.sum(), Mixture(mixture.levels, shape, table, n_threads=mixture.n_threads)


def _meets_kruskal_bound(mixture: Mixture) -> bool:
    """Enough for identification: three groups of items whose min(L, cells) sum to 2L + 2."""
    n_classes, cells = len(mixture.prior()), [1, 1, 1]
    for count in sorted(mixture.levels.counts.tolist(), reverse=True):
        smallest = cells.index(min(cells))
        cells[smallest] = min(cells[smallest] * count, n_classes)
    return n_classes == 1 or sum(cells) >= 2 * n_classes + 2


@single_blas_thread()
def _jacobian_rank(mixture: Mixture, product_prior: bool) -> int:
    """Of p(x) against the parameters. Almost every point has the same rank, so any draw serves."""
    rng = np.random.default_rng(0)
    table = initial_parameters("random", 1, mixture.shape, product_prior, rng)[0]
    point = Mixture(mixture.levels, mixture.shape, table, n_threads=mixture.n_threads)
    scores = LogOdds(point, product_prior).scores(enumerate_states(mixture.levels.counts))
    return int(np.linalg.matrix_rank(scores / np.linalg.norm(scores, axis=0)))


def _listed(texts: list[str], most: int = 8) -> str:
    rest = f", and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
