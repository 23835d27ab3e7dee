"""The table that has a row for each respondent."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from pylod._support.blocks import blocks
from pylod._support.types import Floats
from pylod.analysis.imputation import Filling, impute
from pylod.data.items_by_step import row_schema
from pylod.data.schema import COVARIATE
from pylod.data.sequence_rows import Stacked
from pylod.data.timeline import Timeline
from pylod.estimator import fitted_columns
from pylod.files.panel import Steps
from pylod.files.reader import SurveyReader
from pylod.labels.base import LabelModel, fit_of
from pylod.labels.stack import Stack
from pylod.mixture.chain.prediction import Paths, chain_of

_MANY_UNITS = 1024


def scored_rows(
    model: Any,
    chunks: Iterable[tuple[pd.DataFrame, pd.DataFrame]],
    reader: SurveyReader,
    fill: Filling | None = None,
    seed: int = 0,
) -> Iterator[pd.DataFrame]:
    """Each row's class or units, a table at a time.

    A chunk holds the columns to copy and the model's columns. `fill` is a method of `impute`.
    """
    if reader.steps:
        yield from (_scored_panel(model, *chunk, reader) for chunk in chunks)
        return
    has_units = not isinstance(model, LabelModel | Stack)
    n_columns = _MANY_UNITS if has_units else len(model.prior_)
    rng = np.random.default_rng(seed)
    for ids, answers in chunks:
        for block in blocks(len(ids), n_columns):
            X = answers.iloc[block].reset_index(drop=True)
            X.columns = pd.Index(list(fitted_columns(model) or X.columns), tupleize_cols=False)
            parts = [_units(model, X) if has_units else _classes(model, X)]
            if fill:
                parts.append(pd.DataFrame(impute(model, X, method=fill, random_state=rng)))
            yield _side_by_side(ids.iloc[block].reset_index(drop=True), parts)


def are_covariates(model: Any) -> list[bool]:
    """Which of the columns that the model reads from a file are covariates, if it has any."""
    if not isinstance(model, LabelModel):
        return []
    return list(row_schema(fit_of(model).schema).roles.have(COVARIATE))


def _units(model: Any, X: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(model.transform(X)).add_prefix("unit_")


def _classes(model: Any, X: pd.DataFrame) -> pd.DataFrame:
    posterior = model.predict_proba(X)
    bottom = model if isinstance(model, LabelModel) else model.layers_[0]
    is_item = ~np.array(are_covariates(bottom))
    n_missing = X.isna().to_numpy()[:, is_item].sum(axis=1)
    causes = [n_missing == is_item.sum(), bottom.score_samples(X) == -np.inf]
    names = fit_of(model).names if isinstance(model, LabelModel) else None
    return _table(posterior, posterior.argmax(axis=1), names, n_missing, causes)


def _scored_panel(
    model: LabelModel, ids: pd.DataFrame, X: pd.DataFrame, reader: SurveyReader
) -> pd.DataFrame:
    """The scores with a row for each row of the file, so a wide file's waves are side by side."""
    steps, n_waves, fit = reader.steps, reader.plan.n_waves, fit_of(model)
    assert steps is not None
    timeline = chain_of(fit)[1]
    X = X.set_axis(timeline.read_columns, axis=1)
    is_gap = X[timeline.items].isna().to_numpy()
    order = np.argsort(steps.rows.of_row, kind="stable")
    X = _with_steps(X, steps, timeline, n_waves).take(order)
    needs_lengths = timeline.sequence is None and steps.sequence is not None
    paths = Paths(fit, Stacked(X, steps.rows.n_rows if needs_lengths else None))
    is_ruled_out = (np.asarray(paths.scores()) == -np.inf)[steps.rows.of_row]
    causes = [steps.totals(~is_gap.all(axis=1)) == 0, is_ruled_out]
    back = order.argsort()
    table = _table(
        paths.smoothed()[back], paths.best()[back], fit.names, is_gap.sum(axis=1), causes
    )
    if n_waves > 1:
        waves = [
            table.drop(columns="flag")[t::n_waves].add_suffix(f"_w{t + 1}") for t in range(n_waves)
        ]
        waves.append(table[["flag"]][::n_waves])
        table = pd.concat([wave.reset_index(drop=True) for wave in waves], axis=1)
    return _side_by_side(ids[::n_waves].reset_index(drop=True), [table])


def _with_steps(X: pd.DataFrame, steps: Steps, timeline: Timeline, n_waves: int) -> pd.DataFrame:
    """The model's own columns, whichever form of the panel it was fitted to."""
    if timeline.sequence is not None:
        X[timeline.sequence] = steps.columns[steps.sequence]
    if timeline.time is not None and n_waves > 1:
        X[timeline.time] = timeline.times(n_waves)[np.arange(len(X)) % n_waves]
    elif timeline.time is not None:
        X[timeline.time] = steps.columns[steps.time]
    elif steps.time is not None and n_waves == 1:
        raise ValueError("--time needs a model with times: this one takes the rows in their order")
    return X[list(timeline.columns)]


def _table(
    posterior: Floats, classes: Any, names: Any, n_missing: Any, causes: list[Any]
) -> pd.DataFrame:
    """The table of classes. `causes` mark the rows without answers, and those ruled out."""
    table = pd.DataFrame(posterior, columns=names).add_prefix("probability_")
    is_unknown = causes[0] | causes[1]
    table.insert(0, "class", pd.Series(classes, dtype="Int64").mask(is_unknown))
    if names:
        table.insert(1, "class_name", np.where(is_unknown, "", np.array(names, object)[classes]))
    return table.assign(
        n_missing=n_missing, flag=np.select(causes, ["no answers", "ruled out"], "")
    )


def _side_by_side(ids: pd.DataFrame, parts: list[pd.DataFrame]) -> pd.DataFrame:
    """The columns joined in one table. A user's column that has a score's name gains a "_"."""
    table = pd.concat([ids, *parts], axis=1)
    names, n_scores = [str(name) for name in table.columns], parts[0].shape[1]
    first, last = ids.shape[1], ids.shape[1] + n_scores
    taken = set(names[first:last])
    for i in [*range(first), *range(last, len(names))]:
        while names[i] in taken:
            names[i] += "_"
        taken.add(names[i])
    return table.set_axis(names, axis=1)
