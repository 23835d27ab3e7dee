"""Bivariate residuals of pairs with a continuous or count item."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pylod
from pylod import Frequencies, SLModel, SurveyDesign
from pylod.analysis import deviations
from tests.analysis.oracles import derivative, design_covariance

KINDS = {"x": "continuous", "y": "continuous", "k": "count"}


def survey(n, seed=0, distance=2.0):
    rng = np.random.default_rng(seed)
    is_high = rng.random(n) < 0.4
    columns = {
        "x": rng.normal(distance * is_high),
        "a": rng.binomial(2, 0.25 + 0.5 * is_high),
        "y": 50 + 10 * rng.normal(distance * is_high),
        "k": rng.poisson(1 + 3 * is_high),
    }
    return pd.DataFrame(columns)


def fitted(X, weights=None, items=KINDS, **settings):
    model = SLModel(2, items=items, variances="free", n_init=2, random_state=0, n_threads=1)
    return model.set_params(**settings).fit(X, sample_weight=weights)


def residuals(model, X, weights=None):
    return pylod.bivariate_residuals(model, X, weights).set_index(["item_1", "item_2"])


def products_by_hand(model, X):
    (x, a, y, k), posterior = model.emissions_, model.predict_proba(X)
    z = {
        "x": (X[["x"]].to_numpy() - x[:, 0]) / np.sqrt(x[:, 1]),
        "y": (X[["y"]].to_numpy() - y[:, 0]) / np.sqrt(y[:, 1]),
        "k": (X[["k"]].to_numpy() - k[:, 0]) / np.sqrt(k[:, 0]),
    }
    z = {name: [np.nan_to_num(own)] for name, own in z.items()}
    is_given = X[["a"]].notna().to_numpy()
    z["a"] = [is_given * ((X[["a"]].to_numpy() == level) - a[:, level]) for level in (1, 2)]
    pairs = [("x", "a"), ("x", "y"), ("x", "k"), ("a", "y"), ("a", "k"), ("y", "k")]
    return {
        (i, j): np.column_stack([(posterior * u * v).sum(axis=1) for u in z[i] for v in z[j]])
        for i, j in pairs
    }


def test_each_kind_of_pair_with_gaps_counts_and_a_design(monkeypatch):
    monkeypatch.setattr(deviations, "_MOST_WORK", 0)
    rng = np.random.default_rng(1)
    X = survey(300)
    X = X.mask((rng.random(X.shape) < 0.15) & (X.columns != "x"))
    counts, clusters = rng.integers(1, 4, 300), np.arange(300) // 10
    model = fitted(X, Frequencies(counts))
    table = residuals(model, X, Frequencies(counts))
    clustered = residuals(model, X, SurveyDesign(counts, clusters=clusters))
    for pair, products in products_by_hand(model, X).items():
        total, squares = counts @ products, (products.T * counts) @ products
        chi2, df = total @ np.linalg.solve(squares, total), len(total)
        n = counts @ X[list(pair)].notna().all(axis=1)
        assert_allclose(table.loc[pair], [n, chi2, df, chi2 / df])
        effect = np.trace(
            np.linalg.solve(squares, design_covariance(products, counts, None, clusters))
        )
        p_value = stats.f.sf(chi2 / effect, df, 29 * df)
        assert stats.chi2.sf(df * clustered.residual[pair], df) == pytest.approx(p_value, rel=0.02)


def test_the_residual_is_the_score_test_of_a_correlation():
    """The classes overlap, so the test is larger than one that ignores the fit."""
    X = survey(4000, distance=1.5)[["x", "y", "k"]].assign(y=lambda X: X.y / 10 - 5)
    model = fitted(X)
    x, y, k = model.emissions_

    def log_p(v):
        terms = []
        for share, (mx, vx, my, vy, rate) in zip(
            [v[1], 1 - v[1]], v[2:].reshape(2, 5), strict=True
        ):
            both = v[0] * np.sqrt(vx * vy)
            normal = stats.multivariate_normal([mx, my], [[vx, both], [both, vy]])
            terms.append(share * normal.pdf(X[["x", "y"]]) * stats.poisson.pmf(X.k, rate))
        return np.log(sum(terms))

    scores = derivative(log_p, np.r_[0, model.prior_[0], np.hstack([x, y, k]).ravel()])
    total = scores.sum(axis=1)
    expected = total @ np.linalg.solve(scores @ scores.T, total)
    assert expected > 1.1 * total[0] ** 2 / (scores[0] @ scores[0])
    assert residuals(model, X).chi2["x", "y"] == pytest.approx(expected, rel=0.04)


@pytest.mark.parametrize("other", ["y", "k", "a"])
def test_a_related_pair_comes_first(other):
    X, rng = survey(800, distance=4.0), np.random.default_rng(1)
    X["z"] = X[other] / X[other].std() + rng.normal(0, 1.5, 800)
    table = residuals(fitted(X, items=KINDS | {"z": "continuous"}), X).residual
    assert table.index[0] == (other, "z")
    assert table.iloc[0] > 15 > table.iloc[1]


def test_gaps_that_follow_another_answer_raise_no_residual():
    X = survey(6000)
    X.loc[X.x > 1, ["y", "a"]] = X.mask(X.index.to_series() % 5 > 0, axis=0)
    assert residuals(fitted(X), X).residual.max() < 8


def test_one_item_has_no_pairs_and_too_many_are_refused():
    X = survey(100)[["x"]]
    assert pylod.bivariate_residuals(SLModel(1, items="continuous").fit(X), X).empty
    wide = np.random.default_rng(0).normal(size=(5, 513))
    with pytest.raises(ValueError, match="limit for bivariate residuals is 262,144"):
        pylod.bivariate_residuals(SLModel(1, items="continuous").fit(wide), wide)


def test_gaps_in_a_joint_item_that_follow_other_answers_raise_no_residual():
    X, rng = survey(12000), np.random.default_rng(1)
    X["b"] = np.where(rng.random(len(X)) < 0.85, X.a, rng.integers(3, size=len(X)))
    X["b"] = X.b.mask((X.a == 2) & (X.x > 2) & (rng.random(len(X)) < 0.8))
    assert residuals(fitted(X, dependent=[("a", "b")]), X).residual["x", "b"] < 8
