"""Fits the models of one table: with one kind of variances, and with effort where it counts."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, fields
from typing import TypeAlias

from pylod._support.jobs import map_tasks, threads_per_task
from pylod.data.cases import Cases
from pylod.data.schema import Schema
from pylod.mixture.brief_search import may_be_brief, plain_loser
from pylod.mixture.fit import Fit
from pylod.mixture.recipe import Recipe

# The rows of the table whose models differ in their size alone, from the smallest up.
_Family: TypeAlias = dict[int, Recipe]


def fitted_together(
    entries: Sequence[Fit | Recipe],
    data: Sequence[tuple[Schema, Cases]],
    thorough: bool | Container[int] = True,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> list[Fit]:
    """A fit for each entry, to its `data`: the same answers, as that entry reads them.

    `thorough` is as in `compare_models`. The recipes that leave their variances open all get the
    kind that has the lowest BIC.
    """
    cases = [own for _, own in data]
    recipes = {row: entry for row, entry in enumerate(entries) if isinstance(entry, Recipe)}
    families = _families(recipes, cases[0], thorough)
    fitter = _Fitter(data, thorough, n_jobs if families[1:] else 1)
    results = map_tasks(fitter.fit_forms, families, n_jobs=n_jobs, verbose=verbose, unit="search")
    forms = {row: fits for result in results for row, fits in result.items()}
    bics = [[fit.deciding_bic(cases[row]) for fit in own] for row, own in forms.items() if own[1:]]
    lowest = list(map(min, zip(*bics, strict=True)))
    choice = lowest.index(min(lowest)) if lowest else 0
    fits = {row: own[choice if own[1:] else 0] for row, own in forms.items()}
    for family in families:
        # A size below the best is no surplus, however much it loses by.
        best = min(family, key=lambda row: fits[row].bic(cases[row]))
        for row in list(family)[: list(family).index(best) + 1]:
            fits[row] = searched_in_full(fits[row], cases[row])
    return [entry if isinstance(entry, Fit) else fits[row] for row, entry in enumerate(entries)]


def searched_in_full(fit: Fit, cases: Cases) -> Fit:
    """The fit or, if it had only a brief search, the result of the whole one."""
    return Fit.to(fit.recipe.quietly(), fit.schema, cases) if fit.is_brief else fit


def _families(
    recipes: dict[int, Recipe], cases: Cases, thorough: bool | Container[int]
) -> list[_Family]:
    """Groups the recipes that differ only in size. One that is never brief stands alone."""
    shared: dict[object, _Family] = {}
    for row, recipe in sorted(recipes.items(), key=lambda item: item[1].latent_shape):
        key: object = row
        if thorough is not True and may_be_brief(recipe, cases):
            key = repr(
                [getattr(recipe, f.name) for f in fields(recipe) if f.name != "latent_shape"]
            )
        shared.setdefault(key, {})[row] = recipe
    return list(shared.values())


@dataclass(frozen=True)
class _Fitter:
    data: Sequence[tuple[Schema, Cases]]
    thorough: bool | Container[int]
    n_jobs: int | None

    def fit_forms(self, family: _Family) -> dict[int, list[Fit]]:
        """For each row, a fit of each of its recipe's `forms`."""
        schema, cases = self.data[next(iter(family))]
        forms = [
            recipe.quietly(n_threads=threads_per_task(recipe.n_threads, self.n_jobs)).forms(schema)
            for recipe in family.values()
        ]
        fits: dict[int, list[Fit]] = {row: [] for row in family}
        best_bic = math.inf
        # Free variances come first. They suit any data, so they set a BIC that is hard to beat.
        for recipes in reversed(list(zip(*forms, strict=True))):
            smaller = None
            for row, recipe in zip(family, recipes, strict=True):
                fit = self._fit(recipe, schema, cases, smaller, best_bic)
                fits[row].insert(0, fit)
                smaller = smaller if fit.collapse else fit
                best_bic = min(best_bic, fit.bic(cases))
        return fits

    def _fit(
        self, recipe: Recipe, schema: Schema, cases: Cases, smaller: Fit | None, best_bic: float
    ) -> Fit:
        size = recipe.latent_shape[0]
        is_wanted = not isinstance(self.thorough, bool) and size in self.thorough
        loser = None
        if smaller and smaller.structure.n_classes < size and not is_wanted:
            loser = plain_loser(recipe, cases, smaller, best_bic)
        return loser or Fit.to(recipe, schema, cases)
