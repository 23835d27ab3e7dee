"""`n_init="auto"`: starts and moves, until the best optimum is confirmed or a budget is spent.

Each start is improved by moves of its own, and never sees another's result. So the starts that end
on the best optimum have found it independently, and a move that falls back adds nothing to them.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pylod._support.types import Floats
from pylod.mixture.climbing import Climber
from pylod.mixture.moves import moved
from pylod.mixture.starts import MAX_START_VALUES, Search, Starts
from pylod.mixture.structure import Structure

CONFIRMATIONS = 4
BUDGET_WORK = 5e10  # steps × cells of the cases × classes
BUDGET_LIMITS = 5, 100  # as multiples of the steps of the first starts
# The lower limit is cut to `MOST_WORK`, but never to less than `LEAST_MULTIPLE` times those steps.
MOST_WORK, LEAST_MULTIPLE = 5e11, 1.5

# A round is of one size on any machine, and large enough to share among threads.
_ROUND, _PARENTS, _MOVES_PER_PARENT = 20, 4, 4
# After so many starts without a sound one, the search gives up. On real data that have a good sound
# fit, as few as three starts in a hundred may be sound.
_MOST_UNSOUND = 500


def search(
    climber: Climber, first: Starts, draw: Callable[[int], Floats], rng: np.random.Generator
) -> Starts:
    """Goes on from the `first` starts, which have been climbed. `draw(n)` gives n fresh tables."""
    structure = climber.structure
    # Where most starts collapse, the best sound optimum may lie close to a collapse, and be rare.
    patience = 2 if 2 * len(first.collapses(structure)) > len(first) else 1
    field = _Field(structure, first, climber.recipe.same_optimum, patience * CONFIRMATIONS)
    least, most = BUDGET_LIMITS[0] * field.n_steps, patience * BUDGET_LIMITS[1] * field.n_steps
    least = min(least, int(max(MOST_WORK / climber.work_per_step, LEAST_MULTIPLE * field.n_steps)))
    budget = max(int(np.clip(BUDGET_WORK / climber.work_per_step, least, most)), 1)
    most_starts = MAX_START_VALUES // math.prod(structure.shape.table)
    # Where steps are dear, or there is one class, the agreement of half of the starts is enough.
    half_agree = 2 * field.n_at_best >= len(first)
    is_plain = half_agree and (climber.has_stages or structure.n_classes == 1)
    while not (is_plain or field.is_confirmed) and field.n_steps < budget:
        parents = field.most_promising().repeat(_MOVES_PER_PARENT)
        if not len(parents) and len(field) >= _MOST_UNSOUND:
            break
        tables = [moved(structure, field.tables(parents), rng)] if len(parents) else []
        if n_fresh := min(_ROUND - len(parents), most_starts - len(field)):
            tables.append(draw(n_fresh))
        if not tables:
            break
        field.take(climber.climb(np.concatenate(tables), field.record), parents.tolist())
    outcome = Search(is_plain or field.is_confirmed, field.n_moves, field.n_steps, budget)
    return replace(field.starts(), search=outcome)


class _Field:
    """The best that each start has reached so far, and how many of its moves have failed since."""

    def __init__(
        self, structure: Structure, first: Starts, same_optimum: float, n_needed: int
    ) -> None:
        self._n_needed = n_needed
        self._structure, self._same = structure, same_optimum
        self._results: list[Starts] = []
        self._scores: list[float] = []
        self._n_failed: list[int] = []
        self.n_moves = self.n_steps = 0
        self.record, self._agreed_at = -math.inf, math.inf  # `_agreed_at` counts steps.
        self.take(first, [])

    def __len__(self) -> int:
        return len(self._results)

    @property
    def is_confirmed(self) -> bool:
        """Enough starts agree, and as many steps again have found nothing better."""
        return self.n_steps >= 2 * self._agreed_at

    @property
    def n_at_best(self) -> int:
        lowest = max(self._scores) - self._same
        return sum(score >= lowest > -math.inf for score in self._scores)

    def take(self, results: Starts, parents: list[int]) -> None:
        """Takes in the `results`: one for a move from each of `parents`, then fresh starts."""
        scores = results.objective.copy()
        scores[list(results.collapses(self._structure))] = -np.inf
        for parent in parents:
            self._n_failed[parent] += 1
        for i, parent in enumerate(parents):
            if scores[i] > self._scores[parent] + self._same:
                self._results[parent], self._scores[parent] = results.alone(i), scores[i]
                self._n_failed[parent] = 0
        for i in range(len(parents), len(results)):
            self._results.append(results.alone(i))
            self._scores.append(scores[i])
            self._n_failed.append(0)
        self.n_moves += len(parents)
        self.n_steps += int(results.n_iter.sum())

        best = max(self._scores)
        if best > self.record + self._same:
            self.record, self._agreed_at = best, math.inf
        if self.n_at_best < self._n_needed:
            self._agreed_at = math.inf
        else:
            self._agreed_at = min(self._agreed_at, self.n_steps)

    def most_promising(self) -> NDArray[np.intp]:
        """The starts to move next: those of high rank, unless many of their moves have failed."""
        scores = np.array(self._scores)
        ranking = (-scores).argsort(kind="stable")[: np.isfinite(scores).sum()]
        failures = np.take(self._n_failed, ranking) / self._structure.n_classes
        urgency = np.log1p(np.arange(len(ranking))) + failures
        return ranking[urgency.argsort(kind="stable")[:_PARENTS]]

    def tables(self, starts: NDArray[np.intp]) -> Floats:
        return np.concatenate([self._results[start].parameters for start in starts.tolist()])

    def starts(self) -> Starts:
        return Starts.gathered([(result, 0) for result in self._results])
