"""Bivariate residuals of the pairs of items in which one at least is continuous or a count.

A residual is the score test of an association within the classes. It takes the variance that the
products of `deviations` show in the data, so it does not rely on the items' shapes.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from pylod._support.types import MISSING, Floats
from pylod.analysis.deviations import (
    NO_VARIANCE,
    PairTests,
    Products,
    level_deviations,
    real_deviations,
)
from pylod.analysis.sampling import as_chi2_per_df
from pylod.data.cases import Cases
from pylod.data.schema import Schema
from pylod.mixture.design_effect import per_respondent
from pylod.mixture.distribution import Mixture

MAX_PRODUCTS = 2**18


def n_products(schema: Schema) -> int:
    """How many products of deviations one case has."""
    n_reals = len(schema.real_titles)
    return n_reals * (int(schema.levels.counts.sum()) + n_reals)


def real_pair_tests(mixture: Mixture, cases: Cases) -> PairTests:
    """The test of each real item (rows) with each item. A pair that the model joins gets 0."""
    schema = mixture.structure.schema
    products = Products(mixture, cases, partial(_mean_products, mixture), n_products(schema))
    n_reals = len(schema.real_titles)
    edges = np.cumsum([0, *schema.levels.counts, *[1] * n_reals]).tolist()
    spans = list(map(slice, edges, edges[1:]))  # of each item, along the products' last axis
    n, totals = np.zeros((n_reals, len(spans))), np.zeros((n_reals, spans[-1].stop))
    squares = [np.zeros((n_reals, *[span.stop - span.start] * 2)) for span in spans]
    for block in cases.in_blocks(products.width):
        answered = np.hstack([block.codes != MISSING, ~np.isnan(block.values[:, :n_reals])])
        n += (answered[:, -n_reals:].T * block.weights) @ answered
        own = products(block)
        weighted = (own * block.weights[:, None, None]).transpose(1, 2, 0)
        totals += weighted.sum(axis=2)
        for square, span in zip(squares, spans, strict=True):
            square += weighted[:, span] @ own[:, :, span].swapaxes(0, 1)
    axes = [_unit_axes(square, NO_VARIANCE * cases.total) for square in squares]

    def whitened(table: Floats) -> Floats:
        parts = zip(spans, axes, strict=True)
        return np.concatenate([table[..., None, span] @ own for span, own in parts], axis=-1)

    def per_pair(table: Floats) -> Floats:
        return np.add.reduceat(table.reshape(n_reals, -1), [span.start for span in spans], axis=1)

    df = np.column_stack([own.any(axis=1).sum(axis=1) for own in axes])
    chi2 = per_pair(whitened(totals) ** 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        residual = chi2 / df
        if design := cases.design:
            scores = per_respondent(cases, lambda c: whitened(products(c)).reshape(len(c), -1))
            ratio = chi2 / per_pair(design.variances(scores, products.width))
            residual = as_chi2_per_df(ratio, df, design.degrees_of_freedom)
    is_joined = _joined_pairs(mixture)
    chi2[is_joined], df[is_joined], residual[is_joined] = 0, 1, 0
    return PairTests(n, chi2, df, np.where((df > 0) & (n > 0), residual, np.nan))


def _mean_products(mixture: Mixture, cases: Cases) -> Floats:
    """Each case's products, by real item and by each level and real item of the model."""
    reals = real_deviations(mixture, cases)
    deviations = np.concatenate([level_deviations(mixture, cases), reals], axis=2)
    return (reals * mixture.posterior(cases)[:, :, None]).swapaxes(1, 2) @ deviations


def _joined_pairs(mixture: Mixture) -> NDArray[np.bool_]:
    """Whether each pair is one item twice, or in one dependent group, laid out like `PairTests`."""
    structure, schema = mixture.structure, mixture.structure.schema
    n_coded, n_reals = len(schema.levels), len(schema.real_titles)
    is_joined = np.zeros((n_reals, n_coded + n_reals), bool)
    for term, columns in structure.item_columns():
        if term.is_real:
            slots = schema.slots(np.array(columns))
            is_joined[np.ix_(slots, n_coded + slots)] = True
    return is_joined


def _unit_axes(squares: Floats, least: float) -> Floats:
    """For each matrix, the axes along which it is 1. An axis without variance is all zeros."""
    values, vectors = np.linalg.eigh(squares)
    return vectors / np.sqrt(np.where(values > least, values, np.inf))[:, None]
