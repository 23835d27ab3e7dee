"""Comparisons, tests and write-ups of chains, and the analyses that refuse them."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import entr, expit
from scipy.stats import chi2

import pylod
from pylod import HiddenMarkovModel, by_step_tests, compare_models, summary
from tests.chain.test_errors import PLAIN, N, X, plain, with_covariates  # noqa: F401
from tests.chain.test_references import fitted  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.filterwarnings("ignore:.*are left out")


def chain(n_states=2, **settings):
    return HiddenMarkovModel(n_states, sequence="who", random_state=0, **settings)


def test_a_table_of_panels_counts_sequences():
    candidates = [chain(1), chain(), chain(transitions="by step"), chain(measurement="by step")]
    table, models = compare_models(candidates, PLAIN, cv=3, random_state=0, return_models=True)
    totals = [model.fit(PLAIN).score_samples(PLAIN).sum() for model in candidates]
    assert table.n_parameters.tolist() == [3, 9, 11, 21]
    assert_allclose(table.bic, -2 * np.array(totals) + np.log(N) * table.n_parameters)
    assert table.counted.eq("sequences").all()
    assert table.transitions.eq("by step").tolist() == [False, False, True, False]
    assert table.g2.isna().all()
    entropy = entr(models[1].predict_proba(PLAIN)).sum(axis=1).mean()
    assert table.classification_entropy[1] == pytest.approx(entropy)
    assert (table.mean_log_likelihood - table.cv_mean_log_likelihood).between(0, 0.2).all()


def test_folds_keep_sequences_whole():
    """With a fold for each sequence, the deal does not matter."""
    rows, model = PLAIN[:36], chain(1, smoothing=0.5)
    found = compare_models([model], rows, cv=12, random_state=0).cv_mean_log_likelihood[0]
    held_out = [model.fit(rows[rows.who != i]).score(rows[rows.who == i]) for i in range(12)]
    assert found == pytest.approx(np.mean(held_out))


def test_a_table_of_series_counts_steps():
    items = PLAIN[list("abc")].fillna(0)
    models = [HiddenMarkovModel(1), HiddenMarkovModel(2)]
    table = compare_models(models, items, lengths=[450, 450], random_state=0)
    assert table.counted.eq("steps").all()
    assert_allclose(table.bic, -2 * table.total_log_likelihood + np.log(900) * table.n_parameters)
    with pytest.raises(ValueError, match=r"5 folds needs from 5 .* sequences, and X has 2"):
        compare_models(models, items, lengths=[450, 450], cv=5)


def test_a_chain_that_data_cannot_determine_is_flagged():
    """Three answers to one item have seven degrees of freedom, and by step nine parameters."""
    rows = PLAIN[["who", "a"]].dropna()
    table = compare_models([chain(n_init=2), chain(transitions="by step", n_init=2)], rows)
    assert table.warnings.str.contains("not identified").tolist() == [False, False]
    table = compare_models([chain(measurement="by step", n_init=2)], rows)
    assert "not identified" in table.warnings[0]


def test_chains_are_compared_only_with_chains():
    with pytest.raises(ValueError, match="compared only with others"):
        compare_models([1, chain()], PLAIN)
    with pytest.raises(ValueError, match="lengths is for a HiddenMarkovModel"):
        compare_models([1, 2], PLAIN[list("abc")], lengths=[3] * N)
    with pytest.raises(ValueError, match="differ in their columns"):
        compare_models([chain(), chain(covariates=["z"])], X.assign(z=X.z > 50))
    with pytest.raises(ValueError, match="by_step_tests tests the last two"):
        pylod.bootstrap_lrt(chain(), chain(transitions="by step"), PLAIN)


def test_by_step_tests_are_likelihood_ratios(plain):
    tests = by_step_tests(plain, PLAIN)
    for part, df in ("transitions", 2), ("measurement", 12):
        free = chain(**{part: "by step"}).fit(PLAIN)
        statistic = 2 * N * (free.log_likelihood_ - plain.log_likelihood_)
        expected = [
            statistic,
            df,
            np.nan,
            np.nan,
            chi2.sf(statistic, df),
            plain.bic(PLAIN),
            free.bic(PLAIN),
        ]
        assert_allclose(tests.loc[part], expected, rtol=1e-4)
    assert_allclose(by_step_tests(free, PLAIN).loc[part], expected, rtol=1e-4)


def test_by_step_tests_allow_for_a_design(plain):
    """A copy of each sequence in its own cluster doubles the statistic, and changes no verdict."""
    twice = pd.concat([PLAIN, PLAIN.assign(who=PLAIN.who + N)], ignore_index=True)
    found = by_step_tests(plain, twice, pylod.SurveyDesign(clusters=twice.who % N))
    means = found.statistic / found.df, found.corrected_statistic / found.corrected_df
    assert_allclose(means[0], 2 * means[1], rtol=0.15)
    assert_allclose(found.p_value, by_step_tests(plain, PLAIN).p_value, atol=0.07)


def test_invariance_in_lsay_as_mplus_has_it(fitted):
    model, rows, _, _ = fitted("studies", "lsay_transitions", "invariant")
    tests = by_step_tests(model, rows)
    assert tests.statistic["measurement"] == pytest.approx(2 * (14542.768 - 14531.997), abs=0.005)
    assert tests.df["measurement"] == 20
    assert tests.loc["transitions"].isna().all()
    assert "it needs 3 steps or more, and X has 2" in tests.attrs["notes"][-1]


def test_the_bootstrap_test_of_states_simulates_sequences():
    test = pylod.bootstrap_lrt(chain(1), chain(n_init=3), PLAIN, n_replicates=19, random_state=0)
    assert test.p_value == 0.05
    assert 3 < test.replicates.mean() < 15  # The larger model adds six parameters.


def test_the_classification_table_counts_steps(plain):
    posterior = plain.predict_proba(PLAIN)
    expected = posterior.T @ np.eye(2)[posterior.argmax(axis=1)]
    assert_allclose(pylod.classification_table(plain, PLAIN), expected)


def test_flows_follow_the_chain(with_covariates):
    model, z = with_covariates, X.z.to_numpy().reshape(N, 3)
    logits = np.vstack([model.coefficients_, model.transition_coefficients_])
    first, up, down = (expit(a + b * z) for a, b in logits)
    moves = np.array([[1 - up, up], [down, 1 - down]])
    expected = np.einsum("in,ijn->nij", [1 - first[:, 0], first[:, 0]], moves[..., 1])
    later = np.einsum("nij,jkn->njk", expected, moves[..., 2])
    result = summary(with_covariates, X).chain
    assert_allclose(result.flows.share, np.ravel([expected.mean(0), later.mean(0)]), atol=1e-5)
    assert_allclose(result.shares.iloc[2], later.mean(0).sum(0), atol=1e-5)


def test_a_write_up_has_the_chain(with_covariates, tmp_path):
    pytest.importorskip("matplotlib")
    pytest.importorskip("openpyxl")
    model = with_covariates
    result, errors = summary(model, X), pylod.standard_errors(model, X)
    odds = result.chain.move_odds
    assert_allclose(odds.odds_ratio, np.exp(model.transition_coefficients_).to_numpy().ravel())
    reach = 1.959964 * errors.transition_coefficients.to_numpy().ravel()
    assert_allclose(odds.high, odds.odds_ratio * np.exp(reach), rtol=1e-5)

    result.write(tmp_path, comparison=compare_models([model], X))
    sheets = pd.read_excel(tmp_path / "tables.xlsx", sheet_name=None, header=2)
    assert_allclose(sheets["transitions"]["Estimate"], model.transitions_.ravel())
    assert_allclose(sheets["first_state"]["SE"], errors.shares)
    written = [tmp_path / "report.html", tmp_path / "tables.tex", *tmp_path.glob("figures/*.svg")]
    texts = [re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", x.read_text("utf-8")) for x in written]
    texts += [str(result), *sheets, *(sheet.to_csv() for sheet in sheets.values())]
    assert not re.findall(r"(?i).{0,30}\bclass(?:es)?\b", " ".join(texts))
    for name in "report.html", "tables.tex":
        assert "The criteria count sequences" in (tmp_path / name).read_text()
        assert "Multinomial logistic regressions of the moves" in (tmp_path / name).read_text()
    assert {"flows", "moves", "covariates"} <= {x.stem for x in tmp_path.glob("figures/*.svg")}
    record = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert record["transitions"][1]["estimate"] == model.transitions_[0, 1]


def test_a_summary_by_step_names_times_states_and_forbidden_moves():
    rows = PLAIN.assign(day=pd.to_datetime(["2020-01-01", "2020-03-01", "2021-01-01"] * N))
    model = chain(
        time="day", transitions="by step", measurement="by step", allowed=[[1, 1], [0, 1]]
    )
    result = summary(model.fit(rows).relabel(["well", "ill"]), rows)
    moves = result.chain.transitions
    assert [*zip(moves["from"], moves["to"], strict=True)] == 2 * [
        ("well", "well"),
        ("well", "ill"),
        ("ill", "ill"),
    ]
    assert_allclose(moves.estimate[[1, 4]], model.transitions_[:, 0, 1])
    assert "\n2020-03-01  well" in str(result)
    assert "A dash is a forbidden move" in result._repr_html_()
    again = eval(result.method["Command"], {"HiddenMarkovModel": pylod.HiddenMarkovModel}).fit(rows)
    assert again.log_likelihood_ == model.log_likelihood_


@pytest.mark.parametrize(
    ("name", "further"),
    [
        ("class_predictors", [X[["z"]]]),
        ("class_outcomes", [X[["z"]]]),
        ("compare_groups", [X.z > 50]),
        ("bivariate_residuals", []),
        ("impute", []),
        ("answer_probabilities", []),
    ],
)
def test_an_analysis_of_independent_rows_refuses_by_name(plain, name, further):
    with pytest.raises(TypeError, match=f"{name}.* needs independent rows"):
        getattr(pylod, name)(plain, PLAIN, *further)


def test_the_measures_and_the_vuong_test_refuse(plain):
    with pytest.raises(TypeError, match="vuong_lrt needs independent rows"):
        pylod.vuong_lrt(chain(1), plain, PLAIN)
    for name in (
        *("lod", "lod_gain", "estimate_lod", "bootstrap_lod", "explain_lod", "lod_by_start"),
        *("mutual_information", "estimate_mutual_information", "bootstrap_mutual_information"),
        *("latent_surprise", "virtual_probability", "surprise_kept", "code_report"),
    ):
        with pytest.raises(TypeError, match="independent rows"):
            getattr(pylod, name)(plain, PLAIN)
