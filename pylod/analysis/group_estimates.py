"""Each group's shares and profiles, on classes that are matched to the pooled ones."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from pylod._support.nouns import CLASSES
from pylod._support.types import Floats
from pylod._support.warnings import IdentifiabilityWarning, warn
from pylod.analysis.diagnostics import on_boundary
from pylod.analysis.errors import (
    Uncertainty,
    Undetermined,
    error_table,
    method_for,
    uncertainty_of,
    why_no_information,
)
from pylod.analysis.intervals import profile_marks, profile_rows, real_spreads
from pylod.analysis.share_intervals import share_bounds, shares_by_group
from pylod.analysis.tables import labelled_profiles, profiles_of
from pylod.data.cases import Cases
from pylod.mixture.distribution import Mixture
from pylod.mixture.fit import Fit
from pylod.mixture.relabelling import rearranged

# Up to half the way to the next class, a class is surely nearest to its own match.
MOST_DRIFT = 0.5
_MOST_NAMED = 8


class GroupComparison(pd.DataFrame):
    """The result of `compare_groups`: its table of tests, which also carries the estimates.

    The estimates are data frames. Their `hypothesis` is "invariant" or "free", and their classes
    have the numbers or names of the pooled classes that they match. A slice of the table, or any
    other frame that is made from it, is a plain data frame without them.

    Attributes
    ----------
    shares : data frame
        By `hypothesis`, `group` and `class`: the `estimate`, its `stderr`, and a 95% interval from
        `low` to `high`. `drift` is the distance of the class's profile from the pooled class's, as
        a share of the way to the nearest other pooled class. Past 0.5, `is_same_class` is false.
    profiles : data frame
        By `hypothesis`, `group`, `item`, `level` and `class`: `estimate`, `stderr`, `low` and
        `high`. Under "invariant", all groups have the same ones.
    marks : data frame
        What a report draws of each `group`'s own profiles, as in `Summary.marks`.
    pooled_profiles : data frame
        The `profile_table` of the classes to which the others are matched.
    warnings_of_classes : list of str
        Which fits found other classes than the pooled ones, if any did.
    """

    _metadata = ["shares", "profiles", "marks", "pooled_profiles", "warnings_of_classes"]  # noqa: RUF012

    shares: pd.DataFrame
    profiles: pd.DataFrame
    marks: pd.DataFrame
    pooled_profiles: pd.DataFrame
    warnings_of_classes: list[str]


class Group(NamedTuple):
    """One group's cases. If they lie in too few clusters for errors, `why_few` says so."""

    label: Hashable
    cases: Cases
    why_few: str | None


class Estimated(NamedTuple):
    """One group under one hypothesis. `errors` is shaped like the parameters of `fit`."""

    hypothesis: str
    group: Group
    fit: Fit
    errors: Floats
    share_bounds: Floats  # the low ends, and the high ends
    uncertainty: Uncertainty | None = None  # of a group's own fit


def with_estimates(
    tests: pd.DataFrame, pooled: Fit, estimates: Sequence[Estimated]
) -> GroupComparison:
    """The table of tests with these estimates. It warns of fits that found other classes."""
    result = GroupComparison(tests)
    result.shares = _stacked(estimates, partial(_shares, pooled=pooled))
    result.profiles = _stacked(estimates, _profiles)
    result.marks = _marks([each for each in estimates if each.hypothesis == "free"], pooled)
    result.pooled_profiles = profiles_of(pooled, with_covariances=True)
    others = result.shares[~result.shares["is_same_class"]]
    result.warnings_of_classes = list(_of_other_classes(others, tests.at["free", "lrt_p_value"]))
    for hypothesis in others["hypothesis"].unique():
        topics = [str(tests.at[hypothesis, "warnings"]), "other classes"]
        result.loc[hypothesis, "warnings"] = "; ".join(filter(None, topics))
    for text in result.warnings_of_classes:
        warn(text)
    return result


def matching_order(fit: Fit, pooled: Fit) -> list[int]:
    """For each pooled class, the class of `fit` that stands for it."""
    return linear_sum_assignment(_squared_distances(pooled, fit))[1].tolist()


def matched(fit: Fit, pooled: Fit) -> Fit:
    """The fit with the order and the names of the pooled classes."""
    return rearranged(fit, pooled.names, matching_order(fit, pooled))


def drifts(fit: Fit, pooled: Fit) -> Floats:
    """How far each class of a matched fit lies from its pooled class.

    The unit is the distance from that pooled class to the nearest other. With one class it is 0.
    """
    between = _squared_distances(pooled, pooled)
    np.fill_diagonal(between, np.inf)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(_squared_distances(pooled, fit).diagonal() / between.min(axis=1))


def _squared_distances(fit: Fit, other: Fit) -> Floats:
    """The squared Hellinger distances between two fits' profiles, summed over the items.

    Shares play no part, since groups may differ in those and still have the same classes.
    """
    n_classes = fit.structure.n_classes
    both = Mixture(fit.structure, np.hstack([fit.parameters, other.parameters]))
    overlap = both.overlap(np.arange(2 * n_classes))
    own = overlap.diagonal()
    return ((own[:, None] + own) / 2 - overlap)[:n_classes, n_classes:].clip(0)


def invariant_estimates(
    joint: Fit, cases: Cases, by_group: Sequence[Fit], groups: Sequence[Group]
) -> Iterator[Estimated]:
    """`joint` was fitted to the `cases` with the group as its last item, and implies `by_group`."""
    errors = np.full((len(groups), *by_group[0].parameters.shape), np.nan)
    of_shares = np.full((len(groups), 3, joint.structure.n_classes), np.nan)
    if uncertainty := _uncertainty(joint, cases, "the invariant model"):
        of_items = joint.structure.per_item(error_table(joint, cases, uncertainty))[:-1]
        rows = by_group[0].structure.per_item(np.arange(float(errors.shape[1])))
        errors[:, np.concatenate(rows).astype(np.intp)] = np.vstack(of_items)
        of_shares = shares_by_group(joint, cases, uncertainty, [x.cases.error_df for x in groups])
    of_shares[[bool(group.why_few) for group in groups]] = np.nan
    errors[:, 0] = of_shares[:, 0]
    for group, fit, own, ends in zip(groups, by_group, errors, of_shares[:, 1:], strict=True):
        yield Estimated("invariant", group, fit, own, ends)


def free_estimates(by_group: Sequence[Fit], groups: Sequence[Group]) -> Iterator[Estimated]:
    """Each group's own estimates. A group keeps the whole design, as a subpopulation does."""
    for group, fit in zip(groups, by_group, strict=True):
        errors, uncertainty = np.full(fit.parameters.shape, np.nan), None
        what = f"the own fit of the group {str(group.label)!r}"
        if not group.why_few and (uncertainty := _uncertainty(fit, group.cases, what)):
            errors = error_table(fit, group.cases, uncertainty)
        ends = share_bounds(fit, group.cases, errors[0], uncertainty, group.cases.error_df)
        yield Estimated("free", group, fit, errors, ends, uncertainty)


def _uncertainty(fit: Fit, cases: Cases, what: str) -> Uncertainty | None:
    if not (reason := why_no_information(fit)):
        try:
            return uncertainty_of(fit, cases, on_boundary(fit, cases), method_for(fit))
        except Undetermined as error:
            reason = str(error)
    warn(f"{what} has no standard errors: {reason}", IdentifiabilityWarning)
    return None


def _stacked(
    estimates: Sequence[Estimated], rows_of: Callable[[Estimated], pd.DataFrame]
) -> pd.DataFrame:
    parts = list(map(rows_of, estimates))
    keys = pd.DataFrame(
        [(each.hypothesis, each.group.label) for each in estimates], columns=["hypothesis", "group"]
    )
    keys = keys.loc[keys.index.repeat(list(map(len, parts)))].reset_index(drop=True)
    return keys.join(pd.concat(parts, ignore_index=True))


def _shares(each: Estimated, pooled: Fit) -> pd.DataFrame:
    shares, errors, drift = each.fit.mixture.prior, each.errors[0], drifts(each.fit, pooled)
    low, high = each.share_bounds
    columns = {"class": pooled.class_labels, "estimate": shares, "stderr": errors}
    matches = {"drift": drift, "is_same_class": drift <= MOST_DRIFT}
    return pd.DataFrame(columns | {"low": low, "high": high} | matches)


def _profiles(each: Estimated) -> pd.DataFrame:
    errors = labelled_profiles(each.fit, each.errors, with_covariances=True)
    return profile_rows(
        profiles_of(each.fit, with_covariances=True), errors, each.group.cases.error_df
    )


def _marks(free: Sequence[Estimated], pooled: Fit) -> pd.DataFrame:
    """All groups get the pooled centres and spreads, so that a plot shows them on one scale."""
    spreads, profiles = real_spreads(pooled), profiles_of(pooled)
    overall = profile_marks(pooled, profiles, spreads, profiles * np.nan, None, math.inf)
    scale = {name: overall[name].to_numpy() for name in ("centre", "spread")}
    parts = []
    for each in free:
        fit, errors = each.fit, labelled_profiles(each.fit, each.errors)
        df = each.group.cases.error_df
        own = profile_marks(fit, profiles_of(fit), spreads, errors, each.uncertainty, df)
        labels: list[Any] = [each.group.label] * len(own)
        parts.append(own.assign(**scale, group=labels))
    return pd.concat(parts)


def _of_other_classes(others: pd.DataFrame, p_of_free: Any) -> Iterator[str]:
    """The warnings about `others`, the rows of the shares whose classes are not the pooled ones."""

    def classes_in(rows: pd.DataFrame) -> str:
        return ", ".join(map(CLASSES.title, rows["class"].unique().tolist()))

    if len(rows := others[others["hypothesis"] == "invariant"]):
        yield (
            "the invariant fit found another set of classes, with no match for the pooled "
            f"{classes_in(rows)}. Its shares, and its test against the pooled fit, are not about "
            "the pooled classes"
        )
    if len(rows := others[others["hypothesis"] == "free"]):
        groups = [
            f"{str(label)!r} (no match for {classes_in(own)})"
            for label, own in rows.groupby("group", sort=False)
        ]
        more = f", and {len(groups) - _MOST_NAMED} more" if len(groups) > _MOST_NAMED else ""
        cause = (
            "The test finds no difference in the profiles, so a group may have too few cases of "
            "some class for a fit of its own: prefer the invariant shares"
            if p_of_free >= 0.05
            else "Those estimates describe other classes, and cannot be compared across groups"
        )
        yield (
            "fitted alone, these groups have other classes than the pooled ones: "
            f"{', '.join(groups[:_MOST_NAMED])}{more}. {cause}"
        )
