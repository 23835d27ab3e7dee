import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import chdtrc
from sklearn.exceptions import ConvergenceWarning

import pylod
from pylod import SLModel, SurveyDesign, compare_groups
from pylod.analysis.group_corrections import Correction
from tests.analysis.oracles import design_covariance, separated

PARTS = [
    separated(shares, n_items=4, n=n, seed=n, sureness=0.8)
    for shares, n in (([0.7, 0.3], 400), ([0.4, 0.6], 300), ([0.5, 0.5], 200))
]
X, GROUP = np.vstack(PARTS), np.repeat(["a", "b", "c"], [400, 300, 200])
MODEL = SLModel(2, n_init=4, tol=1e-11, random_state=0)


def invariant_by_plain_em():
    groups, posterior = pd.get_dummies(GROUP).to_numpy(float), np.eye(2)[X[:, 0]] * 0.8 + 0.1
    for _ in range(300):
        shares = groups.T @ posterior / groups.sum(axis=0)[:, None]
        p = X.T @ posterior / posterior.sum(axis=0)
        joint = groups @ shares * np.where(X[:, :, None], p, 1 - p).prod(axis=1)
        posterior = joint / joint.sum(axis=1, keepdims=True)
    return np.log(joint.sum(axis=1)).sum()


def test_the_three_rows_are_the_three_models():
    table = compare_groups(MODEL, X, GROUP)
    alone = pd.concat(pylod.compare_models([MODEL], rows, lod=False) for rows in [X, *PARTS])
    totals = alone.total_log_likelihood.to_numpy()
    expected = np.array([totals[0], invariant_by_plain_em(), totals[1:].sum()])
    assert table.index.tolist() == ["pooled", "invariant", "free"]
    assert set(alone) < set(table)
    assert_allclose(table.total_log_likelihood, expected, atol=1e-5)
    assert_allclose(table.bic, -2 * expected + np.log(900) * np.array([9, 11, 27]))
    assert_allclose(table.lrt_p_value[1:], stats.chi2.sf(2 * np.diff(expected), [2, 16]), rtol=1e-4)
    assert_allclose(table.g2 - alone.g2[1:].sum(), 2 * (expected[2] - expected), atol=1e-4)
    assert table.df.tolist() == [36, 34, 18]


def test_a_design_takes_back_what_copies_of_the_rows_add():
    weights = np.random.default_rng(0).uniform(1, 2, 900) * np.where(GROUP == "a", 2, 1)
    once = compare_groups(MODEL, X, GROUP, SurveyDesign(weights))
    copies = SurveyDesign(weights.repeat(3), clusters=np.arange(900).repeat(3))
    thrice = compare_groups(MODEL, X.repeat(3, axis=0), GROUP.repeat(3), copies)
    assert_allclose(thrice.lrt_statistic, 3 * once.lrt_statistic, rtol=1e-4)
    assert_allclose(thrice.lrt_p_value[1:], once.lrt_p_value[1:], rtol=1e-2, equal_nan=False)
    # With nothing to correct, the divisor is near 1.
    equal = compare_groups(MODEL, X, GROUP, SurveyDesign(np.ones(900)))
    assert_allclose(equal.design_effect[1:], 1, atol=0.1)


def test_any_kind_of_item_and_rows_without_a_group():
    rows = pd.DataFrame(X, columns=["group", "b", "c", "d"]).assign(
        e=np.sin(np.arange(900)) + X[:, 0]
    )
    model = SLModel(
        2,
        items={"e": "continuous"},
        variances="free",
        dependent=[("b", "d")],
        n_init=2,
        random_state=0,
    ).fit(rows)
    with pytest.warns(UserWarning, match="without a value of 'site' are left out: 200"):
        table = compare_groups(model, rows, pd.Series(GROUP, name="site").where(GROUP != "c"))
    assert table.n_parameters.tolist() == [15, 16, 30]
    known = compare_groups(model, rows[:700], GROUP[:700])
    assert_allclose(table.total_log_likelihood, known.total_log_likelihood)


@pytest.mark.parametrize(
    ("model", "group", "message"),
    [
        (2, np.zeros(900), "from 2 to 100 groups, and forms 1"),
        (2, np.arange(900), "forms 900"),
        (2, GROUP[1:], "group has 899 rows, but X has 900"),
        (2, "sex", "names the column 'sex', which X lacks"),
        (2, pd.Series(GROUP)[::-1], "in another order"),
        (pylod.ILModel(), GROUP, "needs an SLModel"),
    ],
)
def test_mistakes_are_named(model, group, message):
    with pytest.raises(ValueError, match=message):
        compare_groups(model, pd.DataFrame(X), group)


def test_a_group_that_is_named_is_no_item():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(g=GROUP)
    named, beside = compare_groups(MODEL, frame, "g"), compare_groups(MODEL, X, GROUP)
    assert_allclose(named["lrt_statistic"], beside["lrt_statistic"], atol=1e-5)


@pytest.mark.parametrize("relate", [compare_groups, pylod.class_predictors, pylod.class_outcomes])
def test_an_item_cannot_be_related_to_its_own_classes(relate):
    frame = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match="'b', which is an item"):
        relate(SLModel(2, n_init=2, random_state=0).fit(frame), frame, "b")


@pytest.mark.filterwarnings("ignore:fitted alone")
def test_a_level_in_one_cluster_has_no_test():
    clusters = np.arange(len(X)) % 12
    design, group = SurveyDesign(np.ones(len(X)), None, clusters), np.where(clusters, "b", "a")
    model = SLModel(2, n_init=2, random_state=0).fit(X, sample_weight=design)
    with pytest.warns(UserWarning, match="'a' of 'group' lies in only 1"):
        assert compare_groups(model, X, group, design)["lrt_p_value"].isna().all()
    outcome = np.where(clusters < 3, np.sin(np.arange(len(X))), np.nan)
    with pytest.warns(UserWarning, match="'outcome' lies in only 3"):
        result = pylod.class_outcomes(model, X, outcome, design)
    assert result.table.estimate.notna().all()
    assert result.table.stderr.isna().all()
    assert result.tests.p_value.isna().all()


def test_a_term_has_the_degrees_of_freedom_of_its_own_clusters():
    clusters = np.arange(len(X)) % 30
    design = SurveyDesign(clusters=clusters)
    rows = separated([0.6, 0.4], n=len(X))
    model = SLModel(2, n_init=2, random_state=0).fit(rows, sample_weight=design)
    region = np.select([clusters < 2, clusters < 8], ["isle", "north"], "east")
    frame = pd.DataFrame({"region": region, "age": np.sin(np.arange(len(X)))})
    frame["dose"] = np.where(clusters > 26, 1 + frame.age**2, 0)
    with pytest.warns(UserWarning, match="lies in only"):
        result = pylod.class_predictors(model, rows, frame, design)
    assert "'isle' of 'region' lies in only 2" in " ".join(result.notes)
    table, tests = result.table.set_index("term"), result.tests.set_index("term")
    assert table.coefficient.notna().all()
    assert table.loc[["region: isle", "dose"], ["stderr", "low", "p_value"]].isna().all(axis=None)
    assert tests.p_value[["region", "region: isle", "dose"]].isna().all()
    for term, df in ("region: north", 5), ("age", 29):
        expected = 2 * stats.t.sf(abs(table.coefficient[term] / table.stderr[term]), df)
        assert_allclose([table.p_value[term], tests.p_value[term]], expected)


def test_one_item_that_is_alike_within_clusters_has_one_large_design_effect():
    """With one class, each item adds one χ² variable, times the design effect of its mean."""
    rng, clusters = np.random.default_rng(0), np.arange(2400) // 40
    rows, group = rng.integers(2, size=(2400, 4)), clusters % 2
    rows[:, 0] = rng.integers(2, size=60)[clusters]
    table = compare_groups(SLModel(1, n_init=1), rows, group, SurveyDesign(clusters=clusters))
    contrasts = (rows - rows.mean(axis=0)) / rows.std(axis=0) * (2 * group[:, None] - 1)
    effects = np.linalg.eigvalsh(design_covariance(contrasts, np.ones(2400), None, clusters)) / 2400
    scale = effects @ effects / effects.sum()
    expected = stats.chi2.sf(table.lrt_statistic["free"] / scale, effects.sum() / scale)
    assert table.design_effect["free"] == pytest.approx(effects.mean(), rel=0.03)
    assert table.lrt_p_value["free"] == pytest.approx(expected, rel=0.03)


def test_counts_that_vary_more_than_poisson_ones_scale_the_test():
    rows = np.random.default_rng(0).negative_binomial(2, 0.25, (900, 1))
    table = compare_groups(SLModel(1, items="count", n_init=1), rows, np.arange(900) % 2)
    dispersion, free = rows.var() / rows.mean(), table.loc["free"]
    assert free.lrt_scale == pytest.approx(dispersion, rel=0.03)
    expected = stats.chi2.sf(free.lrt_statistic / dispersion, 1)
    assert free.lrt_p_value == pytest.approx(expected, abs=0.01)


def test_a_free_model_that_fits_worse_has_no_test(monkeypatch):
    """Each group gets the pooled fit, as a stand-in for a poor fit that is its only sound one."""
    monkeypatch.setattr("pylod.analysis.groups.matched", lambda fit, pooled: pooled)
    with pytest.warns(ConvergenceWarning, match="the free model has no test"):
        table = compare_groups(MODEL, X, GROUP)
    assert table.lrt_p_value.isna().tolist() == [True, False, True]


@pytest.mark.parametrize(("n_clusters", "size"), [(10, 60), (50, 60), (5, 1), (6, 6)])
def test_the_correction_keeps_the_size_of_a_test_however_few_the_clusters(n_clusters, size):
    rng, p_values = np.random.default_rng(0), []
    for _ in range(1000):
        totals = rng.normal(size=(n_clusters, size)) * np.linspace(1, 2, size)
        correction = Correction.of(n_clusters * np.atleast_2d(np.cov(totals.T)), n_clusters - 1)
        p_values.append(chdtrc(*correction.corrected((totals.sum(axis=0) ** 2).sum(), size)[::-1]))
    assert np.mean(np.less(p_values, 0.05)) == pytest.approx(0.05, abs=0.02)
