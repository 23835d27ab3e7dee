import warnings
from collections import Counter
from dataclasses import replace

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import chi2, kstest
from sklearn.exceptions import ConvergenceWarning

import pylod
from pylod import Frequencies, ILModel, SLModel, bootstrap_lrt
from pylod._support.warnings import recording
from pylod.analysis import likelihood_ratio
from pylod.analysis.likelihood_ratio import in_whole_cases
from pylod.data.cases import Cases
from pylod.datasets import load_stouffer_toby
from pylod.labels.base import fit_of
from pylod.mixture.fit import Fit
from pylod.mixture.starts import Search
from tests.analysis.oracles import mixed_survey, separated


def test_stouffer_and_toby_have_two_classes():
    data = load_stouffer_toby()
    one, two = (
        bootstrap_lrt(k, k + 1, data.X, data.sample_weight, n_replicates=39, random_state=0)
        for k in (1, 2)
    )
    assert one.statistic == pytest.approx(81.0842 - 2.7199, abs=1e-3)  # poLCA's G²
    assert one.p_value == 1 / 40
    assert two.statistic == pytest.approx(2.7199 - 0.3869, abs=1e-3)
    assert two.p_value == (1 + (two.replicates >= two.statistic).sum()) / 40 > 0.3


def test_replicates_follow_chi_squared_where_that_theory_holds():
    """IL is SL with one constraint on the shares, inside the parameter space."""
    X = separated([0.42, 0.28, 0.18, 0.12], n_items=6, sureness=0.95)
    test = bootstrap_lrt(
        ILModel(n_init=30), SLModel(4, n_init=8), X, n_replicates=150, random_state=0
    )
    assert kstest(test.replicates, "chi2", (1,)).pvalue > 1e-3


def test_simulated_data_keep_the_gaps(monkeypatch):
    X, seen, fitted = mixed_survey(gaps=0.2), [], Fit.to

    def spy(recipe, schema, cases):
        is_gap = (cases.codes < 0).repeat(cases.weights.astype(int), axis=0)
        seen.append((Counter(map(tuple, is_gap)), cases.weights.tobytes()))
        return fitted(recipe, schema, cases)

    monkeypatch.setattr(Fit, "to", spy)
    bootstrap_lrt(1, 2, X, n_replicates=3, random_state=0)
    assert [gaps for gaps, _ in seen] == [Counter(map(tuple, X.isna().to_numpy()))] * 8
    assert len({rows for _, rows in seen}) == 4


def test_fractional_weights_keep_their_total():
    codes = np.array([[0, -1], [-1, 0], [1, 1], [-1, -1]], np.int16)
    assert in_whole_cases(Cases(codes, np.full(4, 1.5))).total == 6


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_workers_do_not_change_the_test(backend):
    X, options = mixed_survey(gaps=0.1), {"n_replicates": 4, "random_state": 2}
    with joblib.parallel_config(backend):
        parallel = bootstrap_lrt(1, 2, X, n_jobs=2, **options)
    assert_array_equal(parallel.replicates, bootstrap_lrt(1, 2, X, **options).replicates)


def test_a_poor_search_gives_no_p_value():
    poor = SLModel(3, n_init=1, max_iter=1)
    with pytest.warns(ConvergenceWarning, match="fits worse than the null model. Raise n_init"):
        assert np.isnan(bootstrap_lrt(2, poor, mixed_survey(), random_state=0).p_value)
    # The fit to the data begins at its optimum, but those to the replicates do not.
    good = SLModel(3, n_init=3, random_state=0).fit(mixed_survey())
    poor.set_params(init=(good.prior_, good.emissions_))
    with pytest.warns(ConvergenceWarning, match="fits worse than the null model in 3 of 3"):
        test = bootstrap_lrt(2, poor, mixed_survey(), n_replicates=3, random_state=0)
    assert np.isnan(test.p_value)


def test_a_replicate_whose_larger_model_fits_worse_gets_more_starts(monkeypatch):
    starts = []

    def replicate(null, alternative, *_):
        starts.append(alternative.recipe.n_init)
        return -5.0 if alternative.recipe.n_init == 2 else 1.0

    monkeypatch.setattr(likelihood_ratio, "_replicate", replicate)
    test = bootstrap_lrt(1, SLModel(2, n_init=2), mixed_survey(), n_replicates=1, random_state=0)
    assert (starts, test.replicates.tolist(), test.p_value) == ([2, 10], [1.0], 0.5)


@pytest.mark.parametrize(("statistic", "is_firm"), [(3.0, True), (5.0, False), (7.0, True)])
def test_an_unconfirmed_search_withholds_only_a_verdict_that_it_could_turn(statistic, is_firm):
    """The null model's best three starts span 1 nat, and the critical value is 3.84."""
    X = mixed_survey()
    fit = fit_of(SLModel(2, n_init=3, random_state=0).fit(X))
    scores = -3 - np.array([0, 0.5, 1]) / len(X)
    starts = replace(
        fit.starts, log_likelihood=scores, objective=scores, search=Search(False, 1, 100, 100)
    )
    with recording() as said, warnings.catch_warnings(action="ignore"):
        p_value = likelihood_ratio.firm_p_value(
            chi2(1).sf, statistic, replace(fit, starts=starts), fit, fit.cases(X, None)
        )
    assert_array_equal(p_value, chi2(1).sf(statistic) if is_firm else np.nan)
    assert ("would turn the verdict" in " ".join(said)) != is_firm


@pytest.mark.parametrize(
    ("sizes", "options", "message"),
    [
        ((3, 2), {}, "must be the smaller"),
        ((1, 2), {"n_replicates": 0}, "n_replicates"),
        ((1, 2), {"sample_weight": Frequencies(np.full(600, 1e9))}, "needs from 2 to"),
    ],
)
def test_mistakes_are_named(sizes, options, message):
    with pytest.raises(ValueError, match=message):
        bootstrap_lrt(*sizes, mixed_survey(), **options)


def test_models_that_rule_out_a_row_get_no_p_value():
    rows = separated([0.6, 0.4], n_items=4)
    models = [SLModel(k, categories=[range(9)] * 4, n_init=1).fit(rows) for k in (1, 2)]
    with pytest.raises(ValueError, match="rules out some rows"):
        bootstrap_lrt(*models, np.vstack([rows, [8] * 4]), n_replicates=3)


@pytest.mark.parametrize("test", [pylod.vuong_lrt, pylod.bootstrap_lrt])
def test_a_null_model_with_a_joint_item_of_its_own_is_refused(test):
    table = pylod.datasets.load_stouffer_toby()
    null = pylod.SLModel(1, dependent=[("A", "B")])
    with pytest.raises(ValueError, match="only the null model relates 'A', 'B'"):
        test(null, 2, table.X, table.sample_weight)
