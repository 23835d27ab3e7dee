"""From a recipe and cases to finished starts."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from pylod._kernels import fit
from pylod._support.checks import as_generator
from pylod._support.messages import Argument, Message
from pylod._support.progress import progress
from pylod._support.types import Floats
from pylod.data.cases import Cases
from pylod.data.partitions import RemoteCases
from pylod.mixture.lod_training import LodTrainer
from pylod.mixture.recipe import Recipe
from pylod.mixture.sampled import wake_sleep
from pylod.mixture.source import lay_out
from pylod.mixture.starts import Starts, initial_parameters
from pylod.mixture.structure import Structure
from pylod.mixture.terms.base import Term
from pylod.mixture.terms.logit import LogitPrior


def train(
    recipe: Recipe, structure: Structure, cases: Cases | RemoteCases, frozen: Collection[Term] = ()
) -> Starts:
    """The `frozen` terms keep the parameters that they start with."""
    if float(recipe.smoothing) > 1e50 * cases.total:
        setting = Argument("smoothing", repr(recipe.smoothing))
        raise ValueError(Message(setting, f" swamps a total weight of {cases.total:g}"))
    if frozen and (recipe.lod_weight or recipe.method == "sampled"):
        raise ValueError("only EM and exact wake-sleep can hold a part of a model fixed")
    for_lod = LodTrainer(recipe, structure, cases) if recipe.lod_weight else None
    rng = as_generator(recipe.random_state)
    parameters = initial_parameters(structure, recipe.init, int(recipe.n_init), rng)
    if recipe.method == "sampled":
        logits = wake_sleep(recipe, structure, cases, parameters, rng)
        scored = _iterate(recipe.but(max_iter=0), structure, cases, parameters)
        starts = replace(scored, n_iter=np.full(len(scored), int(recipe.max_iter)), logits=logits)
    else:
        starts = _iterate(recipe, structure, cases, parameters, frozen)
    return for_lod.train(starts.parameters) if for_lod else starts


def _iterate(
    recipe: Recipe,
    structure: Structure,
    cases: Cases | RemoteCases,
    parameters: Floats,
    frozen: Collection[Term] = (),
) -> Starts:
    """EM or exact wake-sleep from each table of `parameters`, which may be overwritten."""
    source = lay_out(structure, cases, recipe.product_posterior, recipe.n_threads)
    tables = structure.for_kernels(parameters)
    with progress(bool(recipe.verbose), len(parameters), "start") as on_progress:
        results = fit.fit(
            structure.shape,
            source.for_kernel(),
            tables,
            product_posterior=recipe.product_posterior,
            accelerate=bool(recipe.accelerate),
            pseudo_count=recipe.pseudo_count(cases.total),
            tol=float(recipe.tol),
            max_iter=int(recipe.max_iter),
            frozen=[structure.terms.index(term) for term in frozen],
            n_threads=recipe.n_threads,
            on_progress=on_progress,
        )
    if isinstance(structure.prior, LogitPrior):
        rows, statistic_rows = structure.shape.rows[0], structure.shape.statistic_rows[0]
        for table, statistics in zip(tables, source.expect_each(tables)[0], strict=True):
            table[rows] = structure.prior.finished(table[rows], statistics[statistic_rows])
    return Starts(tables, *results)
