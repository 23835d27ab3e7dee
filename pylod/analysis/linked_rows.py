"""The one gate between the analyses and a model whose rows are the steps of sequences.

An analysis that is right for sequences reads them through `cases_of` or `in_sequences`. One that
is not refuses by `require_independent_rows`, or leaves its part out where `is_linked`.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pylod.data.cases import Cases
from pylod.data.items_by_step import narrowed, row_schema, widened
from pylod.data.schema import Schema
from pylod.data.sequence_rows import Stacked
from pylod.data.sequences import Sequences
from pylod.mixture.chain.prediction import chain_of
from pylod.mixture.chain.recipe import ChainRecipe
from pylod.mixture.fit import Fit
from pylod.mixture.recipe import Recipe

_FEWEST_SERIES = 50


def is_linked(entry: Fit | Recipe) -> bool:
    return isinstance(entry.recipe if isinstance(entry, Fit) else entry, ChainRecipe)


def require_independent_rows(entry: Fit | Recipe, analysis: str, instead: str = "") -> None:
    if is_linked(entry):
        refusal = f"{analysis} needs independent rows, and those of a HiddenMarkovModel are linked"
        raise TypeError(f"{refusal}: {instead}" if instead else refusal)


def in_sequences(entries: list[Fit | Recipe], X: Any, lengths: ArrayLike | None) -> Any:
    """X as the readers of these models take it."""
    if not all(map(is_linked, entries)):
        if any(map(is_linked, entries)):
            raise ValueError(
                "a HiddenMarkovModel can be compared only with others. A number stands for an "
                "SLModel, so write HiddenMarkovModel(number, ...) with the same columns"
            )
        if lengths is not None:
            raise ValueError("lengths is for a HiddenMarkovModel, whose rows form sequences")
        return X
    if lengths is not None:
        return Stacked(X, lengths)
    for fit in entries:
        n_fitted = fit.weighting.n_rows if isinstance(fit, Fit) and fit.weighting else 0
        if isinstance(fit, Fit) and n_fitted > 1 and chain_of(fit)[1].sequence is None:
            raise ValueError(
                f"the model was fitted to {n_fitted:,} sequences, and X would be read as one: "
                "pass the same lengths= as to the fit"
            )
    return Stacked(X, None)


def cases_of(
    fit: Fit, X: Any, sample_weight: ArrayLike | None, lengths: ArrayLike | None, **accepts: bool
) -> Any:
    """`Fit.cases`, for an analysis that is right for sequences too."""
    X = in_sequences([fit], X, lengths)
    return fit.cases(X, sample_weight, None, takes_sequences=True, **accepts)


def narrowed_cases(cases: Any, schema: Schema) -> Any:
    """The cases with one column for each item, where the measurement has one for each step."""
    if not (schema.timeline and schema.timeline.items_by_step):
        return cases
    n_reals = len(schema.centres)
    codes, reals = narrowed(cases.codes, cases.values[:, :n_reals], cases.positions, schema)
    return replace(cases, codes=codes, values=np.hstack([reals, cases.values[:, n_reals:]]))


def random_sequences(schema: Schema, n_sequences: int) -> Sequences:
    """A fixed series of random answers to discrete items, as long as a chain needs to show all."""
    assert schema.timeline is not None
    timeline, counts = schema.timeline, row_schema(schema).levels.counts
    length = timeline.n_steps if timeline.most_steps < np.inf else min(timeline.n_steps, 20)
    codes = np.random.default_rng(0).integers(counts, size=(n_sequences * length, len(counts)))
    edges = np.arange(n_sequences + 1) * length
    return widened(Sequences(codes.astype(np.int16), np.ones(n_sequences), edges=edges), schema)


def unit_of(cases: Cases) -> str:
    """The word for one of the `cases` in a message."""
    return "sequence" if isinstance(cases, Sequences) else "case"


def why_few_series(cases: Cases) -> str | None:
    """Why the spread between the cases cannot stand for the noise of sampling, if so."""
    n_series = cases.weights.sum()
    if isinstance(cases, Sequences) and cases.counts_steps and n_series < _FEWEST_SERIES:
        return f"needs {_FEWEST_SERIES} long sequences or more, and X has {n_series:,.6g}"
    return None


def settings_over_time(fit: Fit, cases: Cases) -> dict[str, str]:
    """The columns that a chain adds to its statistics. `counted` is what the criteria count."""
    if not (isinstance(fit.recipe, ChainRecipe) and isinstance(cases, Sequences)):
        return {}
    return {
        "transitions": fit.recipe.transitions,
        "measurement": fit.recipe.measurement,
        "counted": "steps" if cases.counts_steps else "sequences",
    }
