"""Tables for reading a fitted model, in the user's own labels."""

from collections.abc import Hashable, Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pylod._support.blas import single_blas_thread
from pylod._support.types import Floats, Labels
from pylod.analysis.coded_pairs import coded_pair_tests
from pylod.analysis.deviations import PairTests
from pylod.analysis.linked_rows import cases_of, require_independent_rows
from pylod.analysis.real_pairs import MAX_PRODUCTS, n_products, real_pair_tests
from pylod.data.cases import Cases
from pylod.data.items_by_step import titles_by_step
from pylod.data.notes import Notes, shown_rows
from pylod.data.schema import Schema
from pylod.labels.base import LabelModel, fit_of
from pylod.mixture.distribution import Mixture
from pylod.mixture.fit import Fit
from pylod.mixture.structure import Structure
from pylod.mixture.terms.correlated import CorrelatedItems

MAX_TABLE_SIDE = 4096  # classes of a classification table, and levels of all two-way tables


def profile_table(model: LabelModel) -> pd.DataFrame:
    """The probability of each answer in each class, or a continuous item's mean and variance.

    There is a row per (`item`, `level`), and a column per class, by its number or its name.
    The classes of IL, CI and ICI are their joint latent states. Their shares are `model.prior_`.
    Answers that form a known scale are in its order, which may not be that of `categories_`.
    A correlated item also has a row for its covariance with each later item of its group.
    """
    return profiles_of(fit_of(model), with_covariances=True)


def classification_table(
    model: LabelModel,
    X: Any,
    sample_weight: ArrayLike | None = None,
    *,
    lengths: ArrayLike | None = None,
) -> pd.DataFrame:
    """How many cases of each class (rows) are expected to be assigned to each class (columns).

    A case is assigned to its most probable class, and belongs to every class in proportion to its
    posterior. So the diagonal holds the cases that are expected to be classified correctly.
    For a `HiddenMarkovModel` it counts the steps, by their smoothed states.
    """
    fit = fit_of(model)
    # Any weights will do here, so the only question is whether those of the fit were forgotten.
    cases = cases_of(
        fit, X, sample_weight, lengths, takes_bag=True, counts_cases=sample_weight is None
    )
    return labelled_classification(fit, classification_counts(fit.mixture, cases))


def bivariate_residuals(
    model: LabelModel, X: Any, sample_weight: ArrayLike | None = None
) -> pd.DataFrame:
    """A check of local independence: one row per pair of items, the worst first.

    `chi2` tests the pair among the `n` cases that answered both, and `residual` is `chi2 / df`.
    Under a `SurveyDesign` the residual also allows for the design. Values above about 4 point to
    an association that the classes do not explain. Gaps that are missing at random do not raise
    them.

    `chi2` is a score test of an association within the classes, which allows for the part of it
    that the fit absorbs. `df` is (rows - 1)(columns - 1) over the levels that occur in X, where a
    continuous or count item counts as two levels.
    """
    fit = fit_of(model)
    require_independent_rows(fit, "bivariate_residuals")
    cases = fit.cases(X, sample_weight, counts_cases=True)
    if reason := why_no_residuals(fit.schema):
        raise ValueError(reason)
    return residual_table(fit.mixture, cases)


def class_index(fit: Fit, name: str = "class") -> pd.Index:
    return pd.Index(fit.class_labels, name=name)


def profiles_of(fit: Fit, with_covariances: bool = False) -> pd.DataFrame:
    return labelled_profiles(fit, fit.structure.in_user_units(fit.parameters), with_covariances)


def labelled_profiles(fit: Fit, table: Floats, with_covariances: bool = False) -> pd.DataFrame:
    """The items' rows of any table that is shaped like the parameters."""
    structure = fit.structure
    parts = sorted(_shown_items(structure, table, with_covariances), key=itemgetter(0))
    _, titles, labels, rows = zip(*parts, strict=True)
    items = _object_index(list(titles)).repeat(list(map(len, labels)))
    index = pd.MultiIndex.from_arrays([items, _level_labels(labels)], names=["item", "level"])
    profiles = pd.DataFrame(np.vstack(rows), index, class_index(fit))
    profiles = shown_rows(profiles, item_notes(structure))
    if structure.schema.real_titles and not structure.schema.roles.is_bag:
        profiles.attrs["real_items"] = structure.schema.real_titles  # not probabilities
    return profiles


def item_notes(structure: Structure) -> Notes:
    """The notes on the columns, extended to the items that are made of them.

    Those are an item's copies at each step, and joint items.
    """
    notes, timeline = structure.schema.notes, structure.schema.timeline
    labels, ordered = dict(notes.labels), list(notes.ordered)
    if timeline and timeline.items_by_step:
        for time, copies in zip(
            timeline.times(), titles_by_step(timeline, timeline.items), strict=True
        ):
            for item, copy in zip(map(str, timeline.items), map(str, copies), strict=True):
                if item in labels:
                    labels[copy] = f"{notes.title(item)} (at {time})"
                if item in notes.ordered:
                    ordered.append(copy)
    for term in structure.joint_items:
        if any(str(member) in labels for member in term.titles):
            members = (labels.get(str(member), str(member)) for member in term.titles)
            labels[str(term.item_titles()[0])] = " + ".join(members)
    return Notes(labels, ordered)


def _shown_items(
    structure: Structure, table: Floats, with_covariances: bool
) -> Iterator[tuple[int, Hashable, Labels, Floats]]:
    """Each item's first column of X, title, labels and rows. Correlated items are shown singly."""
    names = structure.item_titles(), structure.row_labels()
    items = zip(structure.item_columns(), *names, structure.per_item(table), strict=True)
    for (term, columns), title, labels, rows in items:
        if isinstance(term, CorrelatedItems):
            members = zip(columns, term.titles, term.member_rows(with_covariances), strict=True)
            for column, name, (own_labels, own_rows) in members:
                yield column, name, own_labels, rows[own_rows]
        else:
            yield columns[0], title, labels, rows


def labelled_classification(fit: Fit, counts: Floats) -> pd.DataFrame:
    return pd.DataFrame(counts, class_index(fit), class_index(fit, "assigned"))


def classification_counts(mixture: Mixture, cases: Cases) -> Floats:
    n_classes = len(mixture.prior)
    if n_classes > MAX_TABLE_SIDE:
        raise ValueError(
            f"the model has {n_classes:,} classes, and the limit for a classification table is "
            f"{MAX_TABLE_SIDE:,}"
        )
    by_assigned = np.zeros((n_classes, n_classes))
    for block in cases.in_blocks(n_classes):
        posterior = mixture.posterior(block)
        np.add.at(by_assigned, posterior.argmax(axis=1), posterior * block.steps.weights[:, None])
    return by_assigned.T


def why_no_residuals(schema: Schema) -> str | None:
    """Why there can be no bivariate residuals, if so."""
    if schema.timeline:
        return "they need independent rows"
    if (n_levels := int(schema.levels.counts.sum())) > MAX_TABLE_SIDE:
        size, limit = f"{n_levels:,} levels in all", MAX_TABLE_SIDE
    elif n_products(schema) > MAX_PRODUCTS:
        size = f"{n_products(schema):,} pairs of a number with a number or a level"
        limit = MAX_PRODUCTS
    else:
        return None
    return f"the model has {size}, and the limit for bivariate residuals is {limit:,}"


def item_columns(schema: Schema) -> list[Hashable]:
    """The titles of the columns that are items, in their order in X."""
    items = {*schema.coded_titles, *schema.real_titles}
    return [title for title in schema.titles if title in items]


@single_blas_thread()
def residual_table(mixture: Mixture, cases: Cases, with_reals: bool = True) -> pd.DataFrame:
    """See `bivariate_residuals`."""
    schema = mixture.structure.schema
    reals, n_coded = schema.real_titles if with_reals else [], len(schema.levels)
    titles = [*schema.coded_titles, *reals]
    tests = np.zeros((len(PairTests._fields), len(titles), len(titles)))
    if n_coded:
        tests[:, :n_coded, :n_coded] = coded_pair_tests(mixture, cases)
    if reals and len(titles) > 1:
        tests[:, n_coded:] = real_pair_tests(mixture, cases)
        tests[:, :, n_coded:] = tests[:, n_coded:].swapaxes(1, 2).copy()
    place = {title: i for i, title in enumerate(titles)}
    order = np.array([place[title] for title in schema.titles if title in place], np.intp)
    a, b = order[np.array(np.triu_indices(len(order), 1))]
    names = _object_index(titles).infer_objects()
    columns = dict(zip(PairTests._fields, tests[:, a, b], strict=True))
    table = pd.DataFrame({"item_1": names[a], "item_2": names[b], **columns}).astype({"df": int})
    return table.sort_values("residual", ascending=False, kind="stable", ignore_index=True)


def _level_labels(per_item: Sequence[Labels]) -> pd.Index:
    """All the items' levels as one index.

    An index takes 1, 1.0 and True for one label, so they are respelt to keep them from being mixed
    up.
    """
    labels: list[Any] = [x for column in per_item for x in pd.Index(column).tolist()]
    labels = [int(x) if isinstance(x, float) and x.is_integer() else x for x in labels]
    if any(type(x) is int and x in (0, 1) for x in labels):
        labels = [str(x) if isinstance(x, bool) else x for x in labels]
    return _object_index(labels)


def _object_index(labels: list[Any]) -> pd.Index:
    return pd.Index(labels, dtype=object, tupleize_cols=False)
