import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pylod import (
    CIModel,
    Frequencies,
    SLModel,
    SurveyDesign,
    bivariate_residuals,
    classification_table,
    profile_table,
    summary,
)
from tests.analysis.oracles import (
    LABELS,
    cells,
    codes_of,
    derivative,
    joint,
    mixed_survey,
    separated,
)

X = mixed_survey(gaps=0.15)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(X))


@pytest.fixture(params=[SLModel(2), CIModel()], ids=["SL", "CI"])
def model(request, monkeypatch):
    monkeypatch.setattr("pylod._support.blocks.CELLS_PER_BLOCK", 50)
    return request.param.set_params(n_init=2, random_state=0).fit(X, sample_weight=WEIGHTS)


def test_profiles_carry_the_labels(model):
    table = profile_table(model)
    assert table.index.tolist() == [(item, x) for item, labels in LABELS.items() for x in labels]
    assert table.loc[("region", 99), 1] == model.emissions_[1][1, 2]
    assert_allclose(table.loc["mood"].T, model.emissions_[2])


def test_one_items_labels_are_not_shown_as_anothers():
    frame = pd.DataFrame({"a": [True, False, True], "b": [0, 1, np.nan], "c": [1, 2, 1]})
    levels = profile_table(SLModel(1).fit(frame)).index.get_level_values("level")
    assert list(map(str, levels)) == ["False", "True", "0", "1", "1", "2"]


def test_classification(model):
    p_xy = joint(model.prior_, model.emissions_, codes_of(model, X))
    cases = WEIGHTS[:, None] * p_xy / p_xy.sum(axis=1, keepdims=True)
    expected = [cases[p_xy.argmax(axis=1) == y].sum(axis=0) for y in range(len(model.prior_))]
    assert_allclose(classification_table(model, X, WEIGHTS), np.transpose(expected))


def test_a_residual_is_the_score_test_of_an_association_within_the_classes():
    draws = np.random.default_rng(0).random((4000, 6))
    rows = 1 * (draws[:, 1:] < np.where(draws[:, :1] < 0.4, 0.75, 0.25))
    rows[:400, 2] = rows[:400, 0]
    model = SLModel(2, n_init=2, random_state=0).fit(rows)
    states = cells(model)[0]
    counts = np.bincount(rows @ 2 ** np.arange(4, -1, -1), minlength=32)

    def log_p(v):
        yes = v[2:].reshape(5, 2)
        given = np.where(states[:, :, None], yes, 1 - yes).prod(axis=1)
        given *= np.exp(v[0] * states[:, [0]] * states[:, [2]])
        return np.log(given / given.sum(axis=0) @ [v[1], 1 - v[1]])

    at = np.r_[0, model.prior_[0], np.ravel([table[:, 1] for table in model.emissions_])]
    scores = derivative(log_p, at)
    total, information = scores @ counts, 4000 * (scores * np.exp(log_p(at))) @ scores.T
    table = bivariate_residuals(model, rows)
    assert table.residual.is_monotonic_decreasing
    assert table.iloc[0, :2].tolist() == [0, 2]
    assert table.chi2[0] == pytest.approx(total @ np.linalg.solve(information, total), rel=0.1)


def test_residuals_of_a_true_model_have_a_mean_of_one():
    truth = SLModel(2, n_init=2, random_state=0).fit(mixed_survey(5000))
    init, found = (truth.prior_, truth.emissions_ * 2), []
    for seed in range(8):
        rows = SLModel.from_parameters(*init).sample(500, random_state=seed)[0]
        found += list(bivariate_residuals(SLModel(2, init=init).fit(rows), rows).residual)
    assert np.mean(found) == pytest.approx(1, abs=0.2)


def test_with_gaps_each_class_has_the_margins_of_those_who_answered_the_pair(model, monkeypatch):
    monkeypatch.setattr("pylod.analysis.deviations._MOST_WORK", 0)
    table = bivariate_residuals(model, X, Frequencies(WEIGHTS)).set_index(["item_1", "item_2"])
    codes = codes_of(model, X)
    p_xy = joint(model.prior_, model.emissions_, codes)
    members = WEIGHTS[:, None] * p_xy / p_xy.sum(axis=1, keepdims=True)
    for (i, a), (j, b) in itertools.combinations(enumerate(X), 2):
        both, excess, variance = (codes[:, [i, j]] >= 0).all(axis=1), 0, 0
        for w in members[both].T:
            u, v = (np.eye(len(model.categories_[k]))[codes[both, k]] for k in (i, j))
            u, v = u - w @ u / w.sum(), v - w @ v / w.sum()
            excess += (u.T * w) @ v
            variance += ((u.T**2 * w) @ v**2 + np.outer(w @ u**2, w @ v**2) / w.sum()) / 2
        residual, df = (excess**2 / variance).mean(), np.subtract(excess.shape, 1).prod()
        expected = [WEIGHTS @ both, residual * df, df, residual]
        assert_allclose(table.loc[a, b], expected, rtol=1e-6)


def test_under_a_design_each_pair_has_its_own_design_effect():
    """The first two items are alike within clusters, and the others are not."""
    rng, clusters = np.random.default_rng(0), np.arange(2000) // 10
    rows = rng.integers(2, size=(2000, 4))
    rows[:, :2] = rows[10 * clusters, :2]
    design = SurveyDesign(clusters=clusters)
    table = bivariate_residuals(SLModel(1).fit(rows, sample_weight=design), rows, design)
    for pair in table.itertuples():
        products = (rows - rows.mean(axis=0))[:, [pair.item_1, pair.item_2]].prod(axis=1)
        totals = np.bincount(clusters, products)
        assert pair.residual == pytest.approx(200 * totals.mean() ** 2 / totals.var(), rel=0.03)


def test_a_copied_item_has_the_largest_residual():
    rows = separated([0.6, 0.4], n_items=12)
    rows[:800, 7] = rows[:800, 2]
    worst = bivariate_residuals(SLModel(2, random_state=0).fit(rows), rows).iloc[0]
    assert (worst.item_1, worst.item_2) == (2, 7)
    assert worst.residual > 30


def test_levels_that_nobody_gave_do_not_dilute_a_residual():
    rows, counts = [[0, 0], [0, 1], [1, 0], [1, 1]], [30, 20, 20, 30]
    model = SLModel(1, categories=[range(5)] * 2).fit(rows, sample_weight=counts)
    pair = bivariate_residuals(model, rows, counts).iloc[0]
    assert_allclose([pair.df, pair.residual], [1, 4 * 5**2 / 25], rtol=1e-3)


def test_pairs_that_nobody_answered_or_that_cannot_vary_have_no_residual():
    frame = pd.DataFrame({"a": [0, 1, None, None], "b": [None, None, 0, 1], "c": 1})
    assert bivariate_residuals(SLModel(1).fit(frame), frame).residual.isna().all()


def test_too_many_levels_are_refused():
    wide = SLModel.from_parameters([1], [[[0.5, 0.5]]] * 2049)
    with pytest.raises(ValueError, match="limit for bivariate residuals is 4,096"):
        bivariate_residuals(wide, np.zeros((1, 2049), int))


def test_the_largest_of_very_many_residuals_of_a_true_model_raises_no_warning():
    rows = np.random.default_rng(0).integers(2, size=(1000, 300))
    result = summary(SLModel(1).fit(rows), rows)
    assert result.residuals.residual[0] > 15
    assert not result.warnings
