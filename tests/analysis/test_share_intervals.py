"""Intervals of shares, against a general optimiser on a likelihood that is written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import subspace_angles
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax

import pylod
from pylod import SLModel, SurveyDesign
from pylod.analysis.intervals import bounds
from tests.analysis.oracles import derivative, separated

GROUP = np.repeat([0, 1], 300)
X = np.vstack([separated(x, 6, 300, 1, 0.8) for x in ([0.5, 0.3, 0.2], [0.3, 0.3, 0.4])])
CRITICAL = stats.chi2.isf(0.05, 1)


def model(n_classes=3, **settings):
    return SLModel(n_classes, n_init=5, random_state=0, n_threads=1, **settings)


def statistic(log_p, counts, shares, rest, y, end, scale=1, added=0):
    """The corrected test that the first row of `shares` gives class y the share `end`."""
    n_free = len(shares) * (shares.shape[1] - 1)

    def unpacked(v, is_held=False):
        p = softmax(np.c_[np.zeros(len(shares)), v[:n_free].reshape(len(shares), -1)], axis=1)
        if is_held:
            p[0] *= (1 - end) / (1 - p[0, y])
            p[0, y] = end
        return p, v[n_free:].reshape(rest.shape)

    def packed(p, own):
        return np.r_[np.log(p[:, 1:] / p[:, :1]).ravel(), own.ravel()]

    def loss(v, is_held):
        p, own = unpacked(v, is_held)
        penalty = added * np.log(np.vstack([p, expit(own), expit(-own)])).sum() if added else 0
        return -counts @ log_p(p, own) - penalty

    best = packed(shares, rest)
    held = minimize(loss, best, args=True, method="L-BFGS-B")
    scores = (
        (derivative(lambda v: log_p(*unpacked(v)), at) * np.sqrt(counts)).T
        for at in (best, packed(*unpacked(held.x, True)))
    )
    plain = 2 * (held.fun - loss(best, False)) / scale
    return plain / (1 + (np.sin(subspace_angles(*scores)) ** 2).sum() / plain)


def of_answers(group):
    cells, counts = np.unique(np.column_stack([group, X]), axis=0, return_counts=True)

    def log_p(shares, log_odds):
        given = np.exp(cells[:, 1:] @ log_odds) * expit(-log_odds).prod(axis=0)
        return np.log((given * shares[cells[:, 0]]).sum(axis=1))

    return log_p, counts


@pytest.mark.parametrize(("smoothing", "y", "side"), [(0, 0, "low"), (2, 2, "high")])
def test_a_share_ends_where_the_likelihood_ratio_test_rejects(smoothing, y, side):
    fitted = model(smoothing=smoothing).fit(X)
    estimates = fitted.prior_[None], logit([table[:, 1] for table in fitted.emissions_])
    end = pylod.summary(fitted, X).classes.loc[y, side]
    found = statistic(*of_answers(0 * GROUP), *estimates, y, end, added=smoothing)
    assert found == pytest.approx(CRITICAL, rel=0.02)


def test_so_does_a_groups_invariant_share():
    found = pylod.compare_groups(model(), X, GROUP)
    rows = found.shares.query("hypothesis == 'invariant'")
    yes = found.profiles.query("hypothesis == 'invariant' and group == 1 and level == 1").estimate
    shares, log_odds = rows.estimate.to_numpy().reshape(2, 3), logit(yes.to_numpy()).reshape(6, 3)
    found = statistic(*of_answers(1 - GROUP), shares[::-1], log_odds, 1, rows.high.iloc[4])
    assert found == pytest.approx(CRITICAL, rel=0.02)


def test_with_continuous_items_the_test_is_scaled_as_the_sandwich_is():
    rng = np.random.default_rng(0)
    rows = rng.gamma(2, size=(300, 2)) + 2 * (rng.random((300, 1)) < 0.3)
    fitted = model(2, items="continuous", variances="equal").fit(rows)
    classes = pylod.summary(fitted, rows).classes
    scale = (classes.stderr / pylod.standard_errors(fitted, rows, method="observed").shares)[1] ** 2
    assert scale > 1.05

    def log_p(shares, own):
        z = (rows[:, :, None] - own[:, :2]) / own[:, 2:]
        return np.log((np.exp(-(z**2) / 2) / own[:, 2:]).prod(axis=1) @ shares[0])

    own = np.array([[*table[:, 0], table[0, 1] ** 0.5] for table in fitted.emissions_])
    for end in classes.loc[1, ["low", "high"]]:
        found = statistic(log_p, np.ones(300), fitted.prior_[None], own, 1, end, scale)
        assert found == pytest.approx(CRITICAL, rel=0.02)


def test_a_copy_of_each_row_in_its_cluster_changes_nothing():
    ends = []
    for n_copies in 1, 3:
        rows = X.repeat(n_copies, axis=0)
        design = SurveyDesign(clusters=np.arange(len(X)).repeat(n_copies))
        fitted = model().fit(rows, sample_weight=design)
        ends.append(pylod.summary(fitted, rows, design).classes[["low", "high"]])
    assert_allclose(*ends, atol=2e-3)


def test_a_class_that_the_data_do_not_need_may_be_empty():
    rows = np.indices([2] * 3).reshape(3, -1).T.repeat([44, 36, 36, 36, 36, 36, 36, 44], axis=0)
    gain = model(2).fit(rows).score(rows) - model(1).fit(rows).score(rows)
    assert 2 * len(rows) * gain < CRITICAL
    classes = pylod.summary(model(2).fit(rows), rows).classes
    assert classes[["low", "high"]].to_numpy().tolist() == [[0, 1], [0, 1]]


def test_shares_that_are_products_get_wilsons_interval():
    rows = separated([0.4, 0.2, 0.25, 0.15], n=400)
    classes = pylod.summary(pylod.ILModel(n_init=3, random_state=0).fit(rows), rows).classes
    assert classes.low.notna().all()
    assert_allclose(classes[["low", "high"]].T, bounds(classes.share, classes.stderr, np.inf, True))


@pytest.mark.parametrize(("k", "n"), [(1, 100), (7, 20), (499, 500)])
def test_a_counted_share_gets_wilsons_interval(k, n):
    error = np.sqrt(k / n * (1 - k / n) / n)
    expected = stats.binomtest(k, n).proportion_ci(method="wilson")
    assert_allclose(np.ravel(bounds(k / n, error, np.inf, True)), expected)


def test_an_estimate_beside_the_boundary_keeps_an_interval_of_a_few_errors():
    low, high = bounds(0.999, 0.038, np.inf, True)
    assert 0.999 - 4 * 0.038 < low < 0.999 - 2 * 0.038
    assert 0.999 < high <= 1
