"""`by_step_tests`: whether a chain's transitions, and its measurement, change from step to step."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtrc
from sklearn.exceptions import ConvergenceWarning

from pylod._support.blas import single_blas_thread
from pylod._support.types import Floats, Seed
from pylod._support.warnings import IdentifiabilityWarning, recording, warn
from pylod.analysis.few_clusters import why_too_few
from pylod.analysis.fitting import as_models, fit_or_recipe, fixed_seed, shared_cases
from pylod.analysis.group_corrections import Correction, added_axes, draws_for_information
from pylod.analysis.likelihood_ratio import draws_like
from pylod.analysis.linked_rows import in_sequences, is_linked, narrowed_cases
from pylod.analysis.sizes import searched_in_full
from pylod.data.cases import Cases
from pylod.data.items_by_step import row_schema, widened, widened_schema
from pylod.data.questions import AsGiven
from pylod.data.schema import Schema
from pylod.data.sequences import Sequences
from pylod.labels.hidden_markov import HiddenMarkovModel
from pylod.mixture.chain.prediction import chain_of
from pylod.mixture.chain.recipe import BY_STEP, CONSTANT
from pylod.mixture.design_effect import per_respondent
from pylod.mixture.doubts import doubts
from pylod.mixture.fit import Fit
from pylod.mixture.information import Information

# Each part of the model, with its flag in the timeline and the fewest steps in which it can change.
_PARTS = {"transitions": ("moves_by_step", 3), "measurement": ("items_by_step", 2)}
_COLUMNS = [
    "statistic",
    "df",
    "corrected_statistic",
    "corrected_df",
    "p_value",
    "bic_constant",
    "bic_by_step",
]
_MOST_PARAMETERS = 1000


def by_step_tests(
    model: HiddenMarkovModel,
    X: Any,
    sample_weight: ArrayLike | None = None,
    *,
    lengths: ArrayLike | None = None,
    as_given: AsGiven = False,
    random_state: Seed = None,
) -> pd.DataFrame:
    """Test whether the transitions of a panel, and its measurement, are the same at every step.

    There is a row for "transitions" and one for "measurement". Each is a likelihood-ratio test of
    that part as "constant" against "by step", with the rest as `model` has it: a `statistic`, its
    `df` and a `p_value`. Under a design, or with continuous or count items, the p-value comes
    from a `corrected_statistic` and `corrected_df`, which are otherwise NaN. `bic_constant` and
    `bic_by_step` compare the same two fits, and allow for a design.

    A test that the data do not allow, as of the transitions between only two waves, is NaN. The
    table's `attrs["notes"]` say why.

    Parameters
    ----------
    model : HiddenMarkovModel, fitted or not
    X, sample_weight, lengths
        As for its `fit`.
    as_given, random_state
        As for `compare_models`.

    Examples
    --------
    In the second move of this panel the states last less long than in the first.

    >>> import pylod
    >>> moves = [[[0.9, 0.1], [0.1, 0.9]], [[0.6, 0.4], [0.4, 0.6]]]
    >>> answers = [[[0.9, 0.1], [0.2, 0.8]]] * 4
    >>> truth = pylod.HiddenMarkovModel.from_parameters([0.5, 0.5], moves, answers)
    >>> X, _ = truth.sample(500, 3, random_state=0)
    >>> model = pylod.HiddenMarkovModel(2, transitions="by step", random_state=0)
    >>> tests = pylod.by_step_tests(model, X, lengths=[3] * 500)
    >>> (tests.p_value < 0.01).to_dict()
    {'transitions': True, 'measurement': False}
    """
    seed = fixed_seed(random_state)
    entry = fit_or_recipe(as_models([model], seed, as_given)[0])
    if not is_linked(entry):
        raise TypeError("by_step_tests needs a HiddenMarkovModel")
    with recording() as said:
        X = in_sequences([entry], X, lengths)
        schema, cases = shared_cases([entry], X, sample_weight, as_given, takes_sequences=True)
        assert isinstance(cases, Sequences)
        fit = _fitted(entry, schema, cases, seed)
        reasons = {part: _why_no_test(fit, cases, part) for part in _PARTS}
        rows = {part: _test(fit, cases, part) for part in _PARTS if not reasons[part]}
    table = pd.DataFrame(
        [rows.get(part, {}) for part in _PARTS], pd.Index(list(_PARTS), name="part"), _COLUMNS
    ).astype(float)
    notes = [f"There is no test of the {part} by step: {x}" for part, x in reasons.items() if x]
    table.attrs = {"n_classes": fit.structure.n_classes, "notes": [*said, *notes]}
    return table


def _fitted(entry: Any, schema: Schema, cases: Sequences, seed: int) -> Fit:
    """The model at its maximum on these cases, with a recipe by which to search for others."""
    if not isinstance(entry, Fit):
        fit = Fit.to(entry.quietly(), schema, cases)
    else:
        fit = replace(searched_in_full(entry, cases).refit(cases), recipe=entry.recipe)
    own = fit.recipe.random_state
    recipe = fit.recipe.quietly(init="random", random_state=seed if own is None else own)
    return replace(fit.sound(), recipe=recipe)


def _why_no_test(fit: Fit, cases: Sequences, part: str) -> str | None:
    if cases.counts_steps:
        return "X holds long series, and no panel"
    if part == "transitions" and fit.structure.n_classes == 1:
        return "one state has none"
    if (n_steps := chain_of(fit)[1].n_steps) < _PARTS[part][1]:
        return f"it needs {_PARTS[part][1]} steps or more, and X has {n_steps}"
    if fit.recipe.smoothing:
        return "a smoothed fit does not maximise the likelihood"
    if n_steps > 50 or (n := _variant(fit, part, True)[2]) > _MOST_PARAMETERS:
        size = f"{n_steps:,} steps" if n_steps > 50 else f"{n:,} parameters"
        return f"it would have {size}, and the limits are 50 and {_MOST_PARAMETERS:,}"
    return None


def _variant(fit: Fit, part: str, is_by_step: bool) -> tuple[Any, Schema, int]:
    """The recipe, the schema and the number of parameters, if this part is by step or is not."""
    timeline = replace(chain_of(fit)[1], **{_PARTS[part][0]: is_by_step})  # type: ignore[arg-type]
    schema = widened_schema(row_schema(fit.schema), timeline)
    recipe = replace(fit.recipe, **{part: BY_STEP if is_by_step else CONSTANT})  # type: ignore[arg-type]
    return recipe, schema, recipe.structure(schema).n_parameters


def _recast(cases: Cases, schema: Schema, other: Schema) -> Sequences:
    """The cases of one schema as the other reads them, in the same order."""
    return widened(narrowed_cases(cases, schema), other)


def _test(fit: Fit, cases: Sequences, part: str) -> dict[str, float]:
    is_by_step = getattr(chain_of(fit)[1], _PARTS[part][0])
    recipe, schema, _ = _variant(fit, part, not is_by_step)
    own_cases = _recast(cases, fit.schema, schema)
    pairs = [(fit, cases), (Fit.to(recipe, schema, own_cases), own_cases)]
    (null, of_null), (free, of_free) = pairs[::-1] if is_by_step else pairs
    if null.collapse:
        return _failed(part, null.refusal())
    for doubt in doubts(*pairs[1]):
        warn(f"with the {part} {getattr(recipe, part)}, {doubt}", ConvergenceWarning)
    spread = _spread_over_steps(null, free)
    # Carrying on from the constant model makes sure that the freer one never fits worse.
    sound = [x for x in (free, spread.refit(of_free, nudge=1e-4)) if not x.collapse]
    if not sound:
        return _failed(part, free.refusal())
    free = max(sound, key=lambda each: each.log_likelihood)
    statistic = max(2 * cases.total * (free.log_likelihood - null.log_likelihood), 0.0)
    row = {
        "statistic": statistic,
        "bic_constant": null.deciding_bic(of_null),
        "bic_by_step": free.deciding_bic(of_free),
    }
    design = cases.design
    if design and (reason := why_too_few(design, design.weights > 0, "the sample")):
        return row | _failed(part, reason)
    return row | _tail(statistic, null, free, of_null, part)


def _failed(part: str, reason: str) -> dict[str, float]:
    warn(f"the {part} by step have no test: {reason}", IdentifiabilityWarning)
    return {"p_value": math.nan}


def _spread_over_steps(constant: Fit, by_step: Fit) -> Fit:
    """The constant model as a point of the freer one."""
    structure, emissions = by_step.structure, constant.mixture.emissions
    table = structure.table_of(
        constant.mixture.prior, emissions * (len(by_step.mixture.emissions) // len(emissions))
    )
    old, new = chain_of(constant)[0], chain_of(by_step)[0]
    block, given = table[new.rows], constant.parameters[old.rows]
    new.prior.first(block)[...] = old.prior.first(given)
    new.prior.moves(block)[...] = old.prior.moves(given)
    table[new.rows] = block
    return Fit(by_step.recipe, structure, table)


class _Added:
    """The scores of the directions that the freer model adds, at a point of the constant one.

    They have unit variance under the model, as in `group_corrections`.
    """

    def __init__(self, constant: Fit, by_step: Fit, draws: Cases) -> None:
        spread = _spread_over_steps(constant, by_step)
        self._schemas = constant.schema, spread.schema
        self._small, self._large = Information(constant.mixture), Information(spread.mixture)
        self.width = constant.parameters.size + spread.parameters.size
        size = self._small.size + self._large.size
        expected = np.zeros((size, size))
        for block in draws.in_blocks(self.width):
            rows = self._of_both(block)
            expected += (rows.T * block.weights) @ rows / draws.total
        self._axes = added_axes(expected, np.arange(size) >= self._small.size)
        self.size = self._axes.shape[1]

    def scores(self, cases: Cases) -> Floats:
        return np.vstack([self._of_both(x) @ self._axes for x in cases.in_blocks(self.width)])

    def _of_both(self, cases: Cases) -> Floats:
        recast = _recast(cases, *self._schemas)
        return np.hstack([self._small.scores(cases), self._large.scores(recast)])


@single_blas_thread()
def _tail(statistic: float, null: Fit, free: Fit, cases: Cases, part: str) -> dict[str, float]:
    """The degrees of freedom are the added parameters that data like these could determine.

    They are counted away from the boundary, so only the likes of a step that nobody answered
    make them fewer than the difference in parameters.
    """
    inside = replace(null, parameters=null.mixture.nudged(0.05).parameters)
    n_parameters = free.structure.n_parameters
    few = draws_like(inside.mixture, cases, max(10 * n_parameters, min(len(cases), 2000)))
    if not (df := _Added(inside, free, few).size):
        return _failed(part, "the data say nothing about the parameters that they add")
    if not (cases.design or null.schema.real_titles):
        return {"df": df, "p_value": float(chdtrc(df, statistic))}
    added = _Added(null, free, draws_for_information(null.mixture, cases, n_parameters))
    if not added.size:
        return _failed(part, "all the parameters that they add are on the boundary")
    if cases.design:
        actual = cases.design.covariance(per_respondent(cases, added.scores), added.width)
    else:
        rows = added.scores(cases)
        rows -= cases.shares @ rows
        actual = (rows.T * cases.weights) @ rows
    scaled, scaled_df = Correction.of(actual / cases.total, cases.error_df).corrected(statistic, df)
    corrected = {"corrected_statistic": scaled, "corrected_df": scaled_df}
    return {"df": df, **corrected, "p_value": float(chdtrc(scaled_df, scaled))}
