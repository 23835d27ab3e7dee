"""Reading rows for errors, criteria and tests, and fitting several models to rows read once."""

import math
from collections.abc import Iterable
from dataclasses import fields, replace
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from pylod._support.checks import as_generator, check_count
from pylod._support.seeds import kernel_seed
from pylod._support.types import Seed
from pylod.analysis.linked_rows import unit_of
from pylod.analysis.sizes import fitted_together, searched_in_full
from pylod.data.beside import also_in, asking_about
from pylod.data.cases import Cases
from pylod.data.columns import as_table
from pylod.data.items_by_step import row_schema
from pylod.data.levels import select_columns
from pylod.data.questions import AsGiven, check_as_given
from pylod.data.reader import Reader
from pylod.data.schema import COVARIATE, Schema
from pylod.labels.base import LabelModel, check_label_model, fit_of, recipe_of
from pylod.labels.models import SLModel
from pylod.mixture.fit import Fit
from pylod.mixture.kinds import roles_of
from pylod.mixture.recipe import Recipe

Candidate: TypeAlias = int | LabelModel  # a number stands for SLModel(number)

_OTHER_COLUMNS = (
    "the models differ in their columns or levels, so their likelihoods cannot be compared: give "
    "them the same categories"
)


def fixed_seed(random_state: Seed) -> int:
    """A whole number stays as it is, so that a user can repeat any one fit with it."""
    rng = as_generator(random_state)
    return int(random_state) if isinstance(random_state, int | np.integer) else kernel_seed(rng)


def as_models(candidates: Iterable[Candidate], seed: int, as_given: AsGiven) -> list[LabelModel]:
    """Fitted models as they are, and copies of the others that get the seed and `as_given`."""
    check_as_given(as_given)
    models = []
    for candidate in candidates:
        is_size = isinstance(candidate, int | np.integer)
        model = check_label_model(
            SLModel(check_count("a number of classes", candidate)) if is_size else candidate
        )
        if not model.__sklearn_is_fitted__():
            model = clone(model)
            own = model.random_state
            model.random_state = seed if own is None else fixed_seed(own)
            check_as_given(model.as_given)
            model.as_given = _either(model.as_given, as_given)
        models.append(model)
    return models


def fit_or_recipe(model: LabelModel) -> Fit | Recipe:
    return fit_of(model) if model.__sklearn_is_fitted__() else recipe_of(model)


def recipe_in(entry: Fit | Recipe) -> Recipe:
    return entry.recipe if isinstance(entry, Fit) else entry


def fitted_for_test(entries: list[Fit | Recipe], schema: Schema, cases: Cases) -> list[Fit]:
    """Sound fits that have had the whole search. Open variances follow those of another entry.

    With one class the two kinds of variances are the same model, so such an entry has no say.
    """
    recipes = [recipe for recipe in map(recipe_in, entries) if recipe.n_classes > 1]
    kinds = {recipe.options.get("variances", "auto") for recipe in recipes} - {"auto"}
    if len(kinds) == 1:
        kind = kinds.pop()
        entries = [e.with_variances(kind) if isinstance(e, Recipe) else e for e in entries]
    fits = fitted_together(entries, [(schema, cases)] * len(entries))
    return [searched_in_full(fit, cases).sound() for fit in fits]


def was_searched_on(fit: Fit, cases: Cases) -> bool:
    """Whether the fit is the result of a whole search on these very cases, and needs no other."""
    if (
        fit.starts is None
        or fit.is_streamed
        or fit.is_brief
        or not isinstance(fit.recipe.init, str)
    ):
        return False
    return abs(cases.mean(fit.mixture.log_likelihood(cases)) - fit.log_likelihood) < 1e-10


def shared_cases(
    entries: list[Fit | Recipe],
    X: Any,
    sample_weight: ArrayLike | None,
    as_given: AsGiven,
    takes_sequences: bool = False,
) -> tuple[Schema, Cases]:
    """X read once, by a caller that counts its cases. All the models must read it alike.

    What one of the models takes as given is taken as given for all.
    """
    as_given = reduce(_either, [recipe_in(entry).as_given for entry in entries], as_given)
    accepts = {"counts_cases": True, "takes_sequences": takes_sequences}
    if len({_reading_of(entry) for entry in entries}) > 1:
        raise ValueError(
            "the models must have the same sequence, time, covariates, transitions and "
            "measurement. by_step_tests tests the last two, and compare_models takes any"
        )

    def read(entry: Fit | Recipe) -> tuple[Schema, Cases]:
        recipe = replace(recipe_in(entry), as_given=as_given)
        if isinstance(entry, Recipe):
            return recipe.read(X, sample_weight, **accepts)
        fit = replace(entry, recipe=recipe)
        return fit.schema, fit.cases(X, sample_weight, takes_bag=True, **accepts)

    with_levels = [entry for entry in entries if not _takes_any_levels(entry)] or entries[:1]
    schema, cases = read(with_levels[0])
    assert cases.weighting is not None
    for entry in with_levels[1:]:
        if isinstance(entry, Fit):  # This stops if the weights of its fit have been forgotten.
            next(cases.weighting.questions(entry.weighting), None)
    _require_same_kinds([recipe_in(entry).item_kinds(schema) for entry in entries])
    for entry in with_levels[1:]:
        if not schema.reads_like(entry.schema if isinstance(entry, Fit) else read(entry)[0]):
            raise ValueError(_OTHER_COLUMNS)
    return schema, cases


class Reading(NamedTuple):
    """X as it is read by the models in some `rows` of a table."""

    rows: list[int]
    schema: Schema
    cases: Cases


def readings(
    entries: list[Fit | Recipe], X: Any, sample_weight: ArrayLike | None, as_given: AsGiven
) -> list[Reading]:
    """Like `shared_cases`, for models that may lay the same answers out in different ways."""
    as_given = reduce(_either, [recipe_in(entry).as_given for entry in entries], as_given)
    alike: dict[str, list[int]] = {}
    for row, entry in enumerate(entries):
        alike.setdefault(_reading_of(entry), []).append(row)
    found = [
        Reading(rows, *shared_cases([entries[i] for i in rows], X, sample_weight, as_given, True))
        for rows in alike.values()
    ]
    first, *others = found
    for other in others:
        if not row_schema(first.schema).reads_like(row_schema(other.schema)):
            raise ValueError(_OTHER_COLUMNS)
        if not math.isclose(first.cases.total, other.cases.total):
            raise ValueError("the models use different sequences, so they cannot be compared")
    _require_same_kinds([recipe_in(entries[x.rows[0]]).item_kinds(x.schema) for x in found])
    return found


def _reading_of(entry: Fit | Recipe) -> str:
    """The settings by which a model's reader lays out the rows, beyond those of every reader."""
    reader = recipe_in(entry).reader()
    common = {field.name for field in fields(Reader)}
    return repr([getattr(reader, f.name) for f in fields(reader) if f.name not in common])


def _require_same_kinds(kinds: list[list[str]]) -> None:
    """Refuses items of different kinds, whose densities and probabilities have different units."""
    for own in kinds:
        if any(a != b and any(roles_of([a, b])) for a, b in zip(own, kinds[0], strict=True)):
            raise ValueError(
                "the models differ in their kinds of item or covariates, so their likelihoods "
                "cannot be compared. A number stands for categorical items and no covariates. "
                "class_predictors tests whether a covariate helps"
            )


def cases_beside(
    entry: Fit | Recipe,
    X: Any,
    frame: pd.DataFrame,
    argument: str,
    sample_weight: ArrayLike | None,
    as_given: AsGiven,
) -> tuple[Schema, Cases]:
    """Like `shared_cases`, but the cases keep their rows, so that `frame` can be matched."""
    shared, weighting = also_in(X, frame), None
    if isinstance(entry, Fit):
        # An item has shaped the classes, so it is not independent of the answers given the class.
        titles = set(entry.schema.titles) - set(entry.schema.roles.titles(COVARIATE))
        if items := [name for name in shared if name in titles]:
            raise ValueError(
                f"{argument} holds {items[0]!r}, which is an item of the model: its profile says "
                "how it goes with the classes"
            )
        columns = entry.schema.names, len(entry.schema), entry.recipe.owner
        table, weighting = select_columns(as_table(X), *columns), entry.weighting
    else:
        table = as_table(X.drop(columns=shared) if shared else X)
    with asking_about(frame, table, sample_weight, as_given, weighting) as respondents:
        return shared_cases([entry], table, respondents, as_given)


def count_cases(cases: Cases, purpose: str, fewest: int, most: int) -> int:
    """The total weight as a number of cases, for methods that draw or deal whole cases."""
    n_cases = round(total := cases.weights.sum())
    if not fewest <= n_cases <= most:
        raise ValueError(
            f"{purpose} needs from {fewest:,} to {most:,} {unit_of(cases)}s, and X has {total:,.6g}"
        )
    return n_cases


def _either(own: AsGiven, other: AsGiven) -> AsGiven:
    """The setting that takes as given whatever one of the two does."""
    if isinstance(own, bool | np.bool_):
        return own or other
    return (other or own) if isinstance(other, bool | np.bool_) else [*own, *other]


def _takes_any_levels(entry: Fit | Recipe) -> bool:
    return (
        isinstance(entry, Recipe)
        and isinstance(entry.categories, str)
        and entry.categories == "auto"
    )
