"""Reasons to distrust a fit: parameters that the data leave open, and classes that add nothing."""

import numpy as np
from numpy.typing import NDArray

from pylod._support.blas import single_blas_thread
from pylod._support.messages import Argument, Message, sentence
from pylod.analysis.linked_rows import random_sequences
from pylod.data.cases import Cases, enumerate_states
from pylod.mixture.distribution import Mixture
from pylod.mixture.doubts import doubts
from pylod.mixture.fit import Fit
from pylod.mixture.information import Information
from pylod.mixture.starts import random_starts
from pylod.mixture.structure import Structure

_ZERO = 1e-7  # a probability below this is on the boundary
_SMALL = 1e-3  # one below this may be on its way there
_MAX_JACOBIAN_VALUES = 2**22
_MAX_PROBED_PARAMETERS = 200
_MAX_CLASSES_TO_PAIR = 1024


def find_problems(fit: Fit, cases: Cases) -> list[Message]:
    """The reasons to distrust a fit. Each has a `topic` that fits in a cell of a table."""
    mixture, problems = fit.mixture, []
    if fit.is_unfinished:
        text = f"The fit did not converge in {fit.recipe.max_iter:,} steps: raise "
        problems.append(Message(text, Argument("max_iter"), ".", topic="not converged"))
    problems += map(sentence, doubts(fit, cases))
    if reason := why_unidentified(fit.structure):
        text = f"The model is not identified: {reason}. Other profiles fit equally well."
        problems.append(Message(text, topic="not identified"))
    unused = unused_classes(mixture, cases)
    names = list(map(repr, fit.class_labels))
    if len(unused):
        text = (
            f"Unused classes: {_listed([names[y] for y in unused])}. "
            "Each holds less than one case, or is no case's most probable class."
        )
        problems.append(Message(text, topic="unused classes"))
    if pairs := duplicate_classes(mixture, cases):
        text = (
            f"Duplicate classes: {_listed([f'{names[a]} and {names[b]}' for a, b in pairs])}. "
            "Each pair is so alike in these data that merging it would improve AIC."
        )
        problems.append(Message(text, topic="duplicate classes"))
    if mixture.log_likelihood(cases).min() == -np.inf:
        text = "The model rules out some rows, so its log-likelihood is minus infinity."
        problems.append(Message(text, topic="rows ruled out"))
    return list(map(fit.recipe.noun.worded, problems))


def why_unidentified(structure: Structure) -> str | None:
    """Why no amount of data could fix the parameters of a model of this shape, if that is so."""
    n_parameters = structure.n_parameters
    if n_parameters > (n_free := structure.degrees_of_freedom):
        return f"{n_parameters:,} parameters exceed the {n_free:,} degrees of freedom"
    if (probes := _probes(structure)) is None:
        return None
    rank = _jacobian_rank(structure, probes)
    if rank < n_parameters:
        return f"the data can determine only {rank:,} of its {n_parameters:,} parameters"
    return None


def on_boundary(fit: Fit, cases: Cases) -> NDArray[np.bool_]:
    """Which probabilities are estimated at zero, in a table shaped like the parameters.

    A fit nears zero only geometrically, so doubtful cases are settled by carrying it further.
    """
    recipe, linkage = fit.recipe, fit.structure.linkage
    may_vanish = np.zeros(fit.parameters.shape, bool)
    may_vanish[linkage.rows] = linkage.may_vanish(fit.parameters)
    may_vanish[fit.structure.answer_rows] = recipe.smoothing == 0
    is_zero, is_small = (may_vanish & (fit.parameters < limit) for limit in (_ZERO, _SMALL))
    if recipe.method == "exact" and not recipe.lod_weight and (is_small & ~is_zero).any():
        further = fit.refit(cases, tol=1e-14, max_iter=1000)
        is_zero |= is_small & (further.parameters < _ZERO)
    return is_zero


def unused_classes(mixture: Mixture, cases: Cases) -> NDArray[np.int64]:
    is_assigned = np.zeros(len(mixture.prior), bool)
    is_assigned[mixture.per_case(cases, lambda posterior: posterior.argmax(axis=1))] = True
    is_empty = mixture.prior * max(cases.steps.total, len(cases.codes)) < 1 - 1e-6
    return np.flatnonzero(is_empty | ~is_assigned)


def duplicate_classes(mixture: Mixture, cases: Cases) -> list[tuple[int, int]]:
    """Neighbours whose merger would lose less log-likelihood than it would save parameters."""
    if mixture.structure.schema.roles.is_bag:  # Most of a bag's parameters are of unseen words.
        return []
    if mixture.structure.schema.timeline:  # States of one profile may still differ in their moves.
        return []
    saved = 1 + sum(term.n_parameters(2) - term.n_parameters(1) for term in mixture.structure.items)
    pairs = _nearest_pairs(mixture)
    merged = mixture.merged(pairs)
    losses = np.zeros(len(pairs))
    for block in cases.in_blocks(len(mixture.prior)):
        log_p, posterior = mixture.infer(block)
        for i, (pair, one_class) in enumerate(zip(pairs, merged, strict=True)):
            # p'(x) / p(x) = the posterior of the other classes + p'(x, merged) / p(x)
            others = np.maximum(1 - posterior[:, pair].sum(axis=1), 0)
            share = mixture.class_priors(block)[:, pair].sum(axis=1)
            with np.errstate(divide="ignore", invalid="ignore"):
                joint = np.log(share) + one_class.log_likelihood(block) - log_p
                log_ratio = np.logaddexp(np.log(others), joint)
            losses[i] -= (block.weights * log_ratio)[np.isfinite(log_p)].sum()
    return [pair for pair, loss in zip(pairs, losses, strict=True) if loss < saved]


def _nearest_pairs(mixture: Mixture) -> list[tuple[int, int]]:
    """Each class that has a share, with the one whose profile is nearest by Hellinger distance."""
    classes = np.flatnonzero(mixture.prior > _ZERO)
    if not 2 <= len(classes) <= _MAX_CLASSES_TO_PAIR:
        return []
    overlap = mixture.overlap(classes)
    np.fill_diagonal(overlap, -1)
    nearest = classes[overlap.argmax(axis=1)]
    return sorted({(int(min(pair)), int(max(pair))) for pair in zip(classes, nearest, strict=True)})


def _meets_kruskal_bound(structure: Structure) -> bool:
    """Whether three groups of items have min(L, cells) that sum to 2L + 2, for L classes.

    That is enough for the model to be identified.
    """
    n_classes, cells = structure.n_classes, [1, 1, 1]
    for count in sorted(structure.shape.n_levels.tolist(), reverse=True):
        smallest = cells.index(min(cells))
        cells[smallest] = min(cells[smallest] * count, n_classes)
    return n_classes == 1 or sum(cells) >= 2 * n_classes + 2


def _probes(structure: Structure) -> Cases | None:
    """Cases whose scores span those of all. None if they are too many, or need not be tried."""
    schema, n_parameters = structure.schema, structure.n_parameters
    if schema.timeline and schema.is_discrete and n_parameters <= _MAX_PROBED_PARAMETERS:
        return random_sequences(schema, 10 * n_parameters + 200)
    if schema.timeline or structure.n_cells * n_parameters > _MAX_JACOBIAN_VALUES:
        return None
    if _meets_kruskal_bound(structure):
        return None
    return Cases.each_once(enumerate_states(schema.levels.counts))


@single_blas_thread()
def _jacobian_rank(structure: Structure, probes: Cases) -> int:
    """The rank of the Jacobian of p(x) in the parameters.

    Almost every point has the same rank, so any random one serves.
    """
    table = random_starts(structure, 1, np.random.default_rng(0))[0]
    scores = Information(Mixture(structure, table, n_threads=1)).scores(probes)
    return int(np.linalg.matrix_rank(scores / np.linalg.norm(scores, axis=0).clip(1e-300)))


def _listed(texts: list[str], most: int = 8) -> str:
    rest = f", and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
