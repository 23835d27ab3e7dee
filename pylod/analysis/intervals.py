"""95% intervals, and the few numbers for each item that a plot of the profiles shows."""

from collections import Counter
from collections.abc import Hashable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pylod._support.types import MISSING, Floats
from pylod.analysis.errors import Uncertainty
from pylod.analysis.sampling import interval
from pylod.analysis.tables import labelled_profiles
from pylod.data.cases import Cases
from pylod.data.gap_codes import says_no_answer, suspected_gaps
from pylod.data.notes import has_order
from pylod.data.scales import scale_order, telling_levels
from pylod.mixture.fit import Fit


def bounds(
    estimates: Any, errors: Any, df: float, is_share: Any, is_positive: Any = False
) -> tuple[Floats, Floats]:
    """95% intervals that stay in range.

    A share gets Wilson's, for as many cases as would give its error. A share that is within one
    error of 0 or 1 would seem to rest on less than one case of the rarer kind, so its cases are
    counted as if it lay that far away. The interval of a variance or a rate is symmetric in its
    log.
    """
    x, errors = np.asarray(estimates, np.float64), np.asarray(errors, np.float64)
    with np.errstate(all="ignore"):
        reach = interval(0 * x, errors, df)[1]
        margin = np.minimum(errors, 0.5)
        inside = np.clip(x, margin, 1 - margin)
        pull = reach**2 / (inside * (1 - inside))  # t² / cases
        width = np.sqrt(pull * x * (1 - x) + pull**2 / 4)
        ends = x + pull / 2 + np.multiply.outer([-1, 1], width)
        of_share = ends / (1 + pull)
        of_positive = np.exp(interval(np.log(x), errors / x, df))
    low, high = np.select([is_share, is_positive], [of_share, of_positive], interval(x, errors, df))
    return low, high


def profile_rows(profiles: pd.DataFrame, errors: pd.DataFrame, df: float) -> pd.DataFrame:
    """The profiles by `item`, `level` and `class`, with `estimate`, `stderr`, `low` and `high`."""
    table = profiles.index.repeat(profiles.shape[1]).to_frame(index=False)
    table["class"] = np.tile(profiles.columns, len(profiles))
    table["estimate"], table["stderr"] = profiles.to_numpy().ravel(), errors.to_numpy().ravel()
    is_share = are_probabilities(profiles).repeat(profiles.shape[1])
    is_positive = ~is_share & table["level"].isin(["variance", "rate"])
    low, high = bounds(table["estimate"], table["stderr"], df, is_share, is_positive)
    return table.assign(low=low, high=high)


def are_probabilities(profiles: pd.DataFrame) -> NDArray[np.bool_]:
    """Which rows of a profile table hold the probability of an answer."""
    real = set(profiles.attrs.get("real_items", ()))
    return np.array([item not in real for item, _ in profiles.index])


def real_spreads(fit: Fit) -> dict[Hashable, float]:
    """The standard deviation of each continuous or count item in the training rows."""
    return dict(zip(fit.schema.real_titles, fit.schema.scales, strict=True))


def profile_marks(
    fit: Fit,
    profiles: pd.DataFrame,
    spreads: dict[Hashable, float],
    errors: pd.DataFrame,
    uncertainty: Uncertainty | None,
    df: float,
) -> pd.DataFrame:
    """By `item`, `what` and `class`: an `estimate` from `low` to `high`, and the item's `centre`
    and `spread` over all the classes. `spreads` are those of the real items.

    An item of two answers has the probability of "Yes" or of the second, a longer scale has its
    mean position from 0 to 1, any other has each answer's probability, and a real one its mean.
    """
    schema, prior = fit.schema, fit.mixture.prior
    values, stderrs = profiles.to_numpy(), errors.to_numpy()
    numbered = np.arange(float(len(fit.parameters)))[:, None] + 0 * prior
    parameter_rows = labelled_profiles(fit, numbered).iloc[:, 0].to_numpy(np.int64)
    slots = {title: slot for slot, title in enumerate(schema.coded_titles)}
    kinds = dict(zip(schema.titles, fit.structure.kinds, strict=True))
    items: dict[Hashable, dict[int, Any]] = {}  # the level in each of its rows
    for row, (item, level) in enumerate(profiles.index):
        items.setdefault(item, {})[row] = level
    n_users = Counter(tuple(own.values()) for own in items.values())
    keys, scales = [], {}
    marks: list[tuple[Floats, Floats]] = []
    for item, own in items.items():
        rows, levels, positions = list(own), list(own.values()), None
        if item in slots and len(rows) > 2:
            is_placed = str(item) in schema.notes.ordered or has_order(levels)
            positions = _positions(levels, kinds[item], is_placed * n_users[tuple(levels)])
        if positions is not None:
            mean = positions @ values[rows]
            spread = np.sqrt(np.square(positions - mean @ prior) @ values[rows] @ prior)
            codes = parameter_rows[rows] - parameter_rows[rows].min()
            scales[len(marks)] = slots[item], codes, positions[:, None] * values[rows]
            keys.append((item, f"{levels[0]} → {levels[-1]}", True, spread))
            marks.append((mean, np.full(len(prior), np.nan)))
            continue
        shown = rows[:1] if item in spreads else [rows[i] for i in telling_levels(levels)]
        for row in shown:
            share = values[row] @ prior
            spread = spreads[item] if item in spreads else np.sqrt(abs(share * (1 - share)))
            keys.append((item, str(levels[row - rows[0]]), item not in spreads, spread))
            marks.append((values[row], stderrs[row]))
    estimates, stderrs = np.array(marks).swapaxes(0, 1)
    if uncertainty and scales:
        stderrs[list(scales)] = _errors_of_sums(fit, uncertainty, list(scales.values()))
    table = _long_table(keys, profiles.columns, estimates, stderrs, estimates @ prior, df)
    return table.assign(is_scale=table.index.isin(list(scales)))


def _positions(levels: list[Any], kind: str, n_in_grid: int) -> Floats | None:
    """The levels' positions on a scale from 0 to 1, or None if a mean would say nothing.

    "Don't know" is not the top of a scale, and regions have codes too. The items of a grid share
    levels that someone put in order.
    """
    steps = np.linspace(0, 1, len(levels))
    if kind == "ordinal":
        return steps
    if all(isinstance(level, Real) for level in levels):
        if n_in_grid < 3 or suspected_gaps(levels):  # two items have the same codes by chance
            return None
        values = np.array(levels, np.float64)
        is_usable = np.isfinite(values).all() and _is_monotone(values.tolist())
        return (values - values[0]) / (values[-1] - values[0]) if is_usable else None
    if not all(isinstance(level, str) for level in levels):
        return None
    if order := scale_order(levels):
        return steps if _is_monotone(order) and scale_order([levels[0], levels[-1]]) else None
    return steps if n_in_grid > 1 and not any(map(says_no_answer, levels)) else None


def _is_monotone(values: list[Any]) -> bool:
    return sorted(set(values)) in (values, values[::-1])


def _errors_of_sums(
    fit: Fit, uncertainty: Uncertainty, sums: list[tuple[int, Any, Floats]]
) -> Floats:
    """The delta method for Σ_k c_k p_k, given as a column of codes, its codes and the c_k p_k.

    The gradient of log p_k in a class is the score of a case whose only answer is k.
    """
    information, covariance, _ = uncertainty
    slots, codes, terms = zip(*sums, strict=True)
    sizes = np.array(list(map(len, codes)))
    answers = np.full((sizes.sum(), len(fit.schema.levels)), MISSING, np.int16)
    answers[np.arange(len(answers)), np.repeat(slots, sizes)] = np.concatenate(codes)
    covariates = fit.schema.covariates
    n_values = len(fit.schema.centres) + (len(covariates.terms) if covariates else 0)
    cases = Cases(answers, np.ones(len(answers)), np.full((len(answers), n_values), np.nan))
    variances = []
    for weights, (used, scores) in zip(
        np.vstack(terms).T, information.of_steps(cases), strict=True
    ):
        of_items = used >= information.spans[0].stop
        slopes = np.add.reduceat(weights[:, None] * scores[:, of_items], sizes.cumsum() - sizes)
        variances.append((slopes @ covariance[np.ix_(*[used[of_items]] * 2)] * slopes).sum(axis=1))
    return np.sqrt(np.abs(variances)).T


def _long_table(
    keys: list[tuple[Hashable, str, bool, float]],
    classes: pd.Index,
    estimates: Floats,
    errors: Floats,
    centres: Floats,
    df: float,
) -> pd.DataFrame:
    table = pd.DataFrame(keys, columns=["item", "what", "is_share", "spread"], dtype=object)
    table = table.astype({"is_share": bool, "spread": float}).assign(centre=centres)
    table = table.loc[table.index.repeat(len(classes))].rename_axis("mark")
    table["class"], table["estimate"] = np.tile(classes, len(keys)), estimates.ravel()
    is_rate = ~table["is_share"] & (table["what"] == "rate")
    low, high = bounds(table["estimate"], errors.ravel(), df, table["is_share"], is_rate)
    return table.assign(stderr=errors.ravel(), low=low, high=high)
