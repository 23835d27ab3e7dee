"""`n_init="auto"`: starts and moves, until the best optimum is confirmed or a budget is spent.

Each start is improved by moves of its own, and never sees another's result. So the starts that end
on the best optimum have found it independently, and a move that falls back adds nothing to them.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pylod._support.progress import progress
from pylod._support.types import Floats
from pylod.mixture.moves import moved
from pylod.mixture.recipe import FIRST_STARTS, Recipe
from pylod.mixture.starts import MAX_START_VALUES, Search, Starts
from pylod.mixture.structure import Structure

CONFIRMATIONS = 4
BUDGET_WORK = 5e10  # steps × cells of the cases × classes
BUDGET_LIMITS = 5, 100  # as multiples of the steps of the first starts

# A round is of one size on any machine, and large enough to share among threads.
_ROUND, _PARENTS, _MOVES_PER_PARENT = 20, 4, 4


def search(
    recipe: Recipe,
    structure: Structure,
    n_cells: float,
    draw: Callable[[int], Floats],
    climb: Callable[[Floats], Starts],
    rng: np.random.Generator,
) -> Starts:
    """`draw(n)` gives n fresh starts, and `climb` takes a stack of tables to their optima."""
    field = _Field(structure, climb(draw(FIRST_STARTS)), recipe.same_optimum)
    affordable = BUDGET_WORK / (n_cells * structure.n_classes)
    budget = int(np.clip(affordable, *np.multiply(BUDGET_LIMITS, field.n_steps)))
    most_starts = MAX_START_VALUES // math.prod(structure.shape.table)
    with progress(bool(recipe.verbose), budget, "step") as on_progress:
        while not field.is_confirmed and field.n_steps < budget:
            parents = field.most_promising().repeat(_MOVES_PER_PARENT)
            tables = [moved(structure, field.tables(parents), rng)] if len(parents) else []
            if n_fresh := min(_ROUND - len(parents), most_starts - len(field)):
                tables.append(draw(n_fresh))
            if not tables:
                break
            field.take(climb(np.concatenate(tables)), parents.tolist())
            if on_progress:
                on_progress(min(field.n_steps, budget))
    outcome = Search(field.is_confirmed, field.n_moves, field.n_steps, budget)
    return replace(field.starts(), search=outcome)


class _Field:
    """The best that each start has reached so far, and how many of its moves have failed since."""

    def __init__(self, structure: Structure, first: Starts, same_optimum: float) -> None:
        self._structure, self._same = structure, same_optimum
        self._results: list[Starts] = []
        self._scores: list[float] = []
        self._n_failed: list[int] = []
        self.n_moves = self.n_steps = 0
        self._record, self._agreed_at = -math.inf, math.inf  # the latter in steps
        self.take(first, [])

    def __len__(self) -> int:
        return len(self._results)

    @property
    def is_confirmed(self) -> bool:
        """Enough starts agree, and as many steps again have found nothing better."""
        return self.n_steps >= 2 * self._agreed_at

    def take(self, results: Starts, parents: list[int]) -> None:
        """The results of a move from each of the `parents`, and then those of fresh starts."""
        scores = results.objective.copy()
        scores[list(results.collapses(self._structure))] = -np.inf
        for parent in parents:
            self._n_failed[parent] += 1
        for i, parent in enumerate(parents):
            if scores[i] > self._scores[parent] + self._same:
                self._results[parent], self._scores[parent] = _alone(results, i), scores[i]
                self._n_failed[parent] = 0
        for i in range(len(parents), len(results)):
            self._results.append(_alone(results, i))
            self._scores.append(scores[i])
            self._n_failed.append(0)
        self.n_moves += len(parents)
        self.n_steps += int(results.n_iter.sum())

        best = max(self._scores)
        if best > self._record + self._same:
            self._record, self._agreed_at = best, math.inf
        if sum(score >= best - self._same > -math.inf for score in self._scores) < CONFIRMATIONS:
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


def _alone(results: Starts, start: int) -> Starts:
    return Starts.gathered([(results, start)])
