"""Finding the modes of the rows that an RBM learns.

Unlike a label model's fit, this must miss no cluster in a single start, takes grey values, and
may cost no more than an epoch or two.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from pylod._support.blas import single_blas_thread
from pylod._support.types import Floats
from pylod.belief.distributions.modes import MAX_MODES, Modes
from pylod.belief.distributions.net import Net
from pylod.belief.distributions.units import Cells, Units
from pylod.belief.learning.cases import VisibleCases

_MOST_CELLS = 2**23
# Each holds the rows, classes and steps of EM. Jumps need a close fit, and annealing only a rough
# one.
_CLOSE, _ROUGH = (10_000, MAX_MODES, 12), (500, 16, 2)


def with_modes(net: Net, rows: VisibleCases, closely: bool, n_threads: int | None) -> Net:
    """The net with the modes of these rows, as they are at the visible layer of its RBM."""
    generator, units = np.random.default_rng(0), net.top.visible
    n_rows, n_classes, n_steps = _CLOSE if closely else _ROUGH
    n_rows = min(n_rows, rows.per_epoch, max(_MOST_CELLS // max(units.n_units, 1), 500))
    cells = rows.some(generator, n_rows).states
    if net.depth:
        cells = net.ascend(cells, generator, n_threads)[net.depth]
    return _knowing(net, find_modes(units, cells, n_classes, n_steps, generator))


def with_new_modes(net: Net, rows: VisibleCases) -> Net:
    """A lone RBM in a stream, with its modes learnt anew if these rows surprise the old ones."""
    old, generator = net.top.modes, np.random.default_rng(0)
    assert old is not None
    n_new = min(rows.per_epoch, 1000, max(_MOST_CELLS // max(3 * old.units.n_units, 1), 200))
    new = rows.some(generator, n_new).states
    remembered = old.completed(np.full((2 * len(new), new.shape[1]), np.nan, np.float32), generator)
    with_same_gaps = np.where(np.isnan(new), np.nan, remembered[: len(new)])
    found, usual = (logsumexp(old.log_joint(x), axis=1).mean() for x in (new, with_same_gaps))
    if found > 1.1 * usual - 1:
        return net
    cells = np.vstack([new, remembered])
    return _knowing(net, find_modes(old.units, cells, *_CLOSE[1:], generator))


def find_modes(
    units: Units, cells: Cells, n_classes: int, n_steps: int, generator: np.random.Generator
) -> Modes:
    """Fit modes by EM from rows that lie far apart, and merge those that differ only by noise."""
    rates = VisibleCases.each_once(cells).rates(units)
    if not units.n_units:
        return Modes.independent(units, rates)
    cells = cells.astype(np.float32)
    gaps = np.isnan(cells)
    values, known = np.where(gaps, 0, cells), (~gaps).astype(np.float32) if gaps.any() else None

    def maximised(posterior: Floats) -> tuple[Floats, Floats]:
        weights = posterior[:, posterior.sum(axis=0) > 0.5].T.astype(np.float32)
        weights[weights < 1e-10] = 0  # denormal numbers are slow
        sizes = weights.sum(axis=1, dtype=float)
        seen = sizes[:, None] if known is None else weights @ known
        return units.towards_uniform((weights @ values + rates) / (seen + 1), 1e-4), sizes

    with single_blas_thread():
        seeds = _far_apart(np.where(gaps, np.float32(rates), cells), n_classes, generator)
        means = units.towards_uniform((seeds + rates) / 2, 1e-4)
        sizes = np.ones(len(means))
        for step in range(n_steps):
            modes = Modes(units, units.logits(means), sizes / sizes.sum())
            means, sizes = maximised(modes.posterior(cells if known is not None else values))
            if step == n_steps // 2 > 1:
                means, sizes = _merged(units, means, sizes, 1 - gaps.mean())
    return Modes(units, units.logits(means), sizes / sizes.sum(), len(cells))


def _knowing(net: Net, modes: Modes) -> Net:
    return replace(net, top=replace(net.top, modes=modes))


def _far_apart(points: Cells, n: int, generator: np.random.Generator) -> Floats:
    """Up to `n` rows far apart: by turns the farthest row, and one drawn by its distance."""
    lengths = np.einsum("ru,ru->r", points, points)
    chosen, distances = [int(generator.integers(len(points)))], np.full(len(points), np.inf)
    while len(chosen) < n:
        last = chosen[-1]
        distances = np.minimum(distances, lengths + lengths[last] - 2 * (points @ points[last]))
        if distances.max() < 1e-3:
            break
        noise = generator.exponential(size=len(points)) if len(chosen) % 2 else 1
        chosen.append(int((distances.clip(0) ** 2 / noise).argmax()))
    return points[chosen].astype(float)


def _merged(units: Units, means: Floats, sizes: Floats, known: float) -> tuple[Floats, Floats]:
    """Join pairs of classes for as long as Akaike's criterion gains by it."""

    def code_length(means: Floats, sizes: Floats) -> Floats:
        return sizes * (known * units.entropy(units.logits(means)) - np.log(sizes))

    def joined(k: int) -> tuple[Floats, Floats]:
        totals = sizes + sizes[k]
        return (sizes[:, None] * means + sizes[k] * means[k]) / totals[:, None], totals

    def losses_with(k: int) -> Floats:
        losses = code_length(*joined(k)) - lengths - lengths[k]
        return np.where(is_kept & (np.arange(len(sizes)) != k), losses, np.inf)

    is_kept, lengths = np.ones(len(sizes), bool), code_length(means, sizes)
    table = np.array([losses_with(k) for k in range(len(sizes))])
    # Among few variables classes overlap, so these lengths mislead; and spare ones do no harm.
    while units.n_units >= 50 and table.min() < units.n_units:
        keep, drop = divmod(int(table.argmin()), len(sizes))
        means[keep], sizes[keep] = (part[drop] for part in joined(keep))
        is_kept[drop], lengths = False, code_length(means, sizes)
        table[keep] = table[:, keep] = losses_with(keep)
        table[drop] = table[:, drop] = np.inf
    return means[is_kept], sizes[is_kept]
