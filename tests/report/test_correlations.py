"""Correlated continuous items in residuals, summaries and comparisons of groups."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import pylod
from pylod import SLModel
from pylod.cli.main import main
from tests.analysis.oracles import derivative


def profiles(n, correlation=0.7, seed=0):
    """Two classes. Within them, a goes with b, and c with d."""
    rng = np.random.default_rng(seed)
    noise = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], (n, 2))
    values = noise.reshape(n, 4) + 3 * (rng.random((n, 1)) < 0.4) * [1, -1, 1, 0]
    return pd.DataFrame(values * [1, 10, 1, 1], columns=[*"abcd"])


def fitted(X, dependent=None, variances="equal"):
    model = SLModel(2, items="continuous", n_init=4, tol=1e-11, random_state=0, n_threads=1)
    return model.set_params(dependent=dependent, variances=variances).fit(X)


def test_correlations_and_their_errors_match_finite_differences():
    X = profiles(400)[["a", "b"]]
    model = fitted(X, "all", "free")
    table, spreads = pylod.summary(model, X).correlations, model.covariances_.diagonal(0, 1, 2)

    def log_p(v):
        total = 0
        for share, r, own in zip([v[2], 1 - v[2]], v[:2], v[3:].reshape(2, 4), strict=True):
            matrix = np.outer(own[2:], own[2:]) * [[1, r], [r, 1]]
            total = total + share * multivariate_normal(own[:2], matrix).pdf(X)
        return np.log(total)

    at = np.r_[table.estimate, model.prior_[0], np.hstack([model.means_, spreads**0.5]).ravel()]
    assert_allclose(log_p(at), model.score_samples(X))
    scores = derivative(log_p, at)
    inverse = np.linalg.inv(derivative(lambda v: derivative(log_p, v).sum(axis=1), at))
    errors = np.sqrt((inverse @ scores @ scores.T @ inverse).diagonal()[:2])
    assert_allclose(table.stderr, errors, rtol=2e-3)
    reach = 1.96 * errors / (1 - table.estimate**2)
    assert_allclose(table.low, np.tanh(np.arctanh(table.estimate) - reach), rtol=1e-3)


@pytest.mark.parametrize(
    ("columns", "dependent", "advice"),
    [
        ("ab", None, "dependent='all'"),
        ("abcd", None, "dependent=[('a', 'b'), ('c', 'd')]"),
        ("abcd", [("c", "d")], "dependent=[('a', 'b'), ('c', 'd')]"),
    ],
)
def test_the_advice_is_a_whole_setting(columns, dependent, advice):
    X = profiles(400)[[*columns]]
    (warning,) = pylod.summary(fitted(X, dependent), X).warnings
    assert warning.endswith(f"{advice}.")


def test_gaps_that_follow_a_correlated_item_raise_no_residual():
    X = profiles(3000)
    X.loc[X.a > 0.5, "b"] = np.nan
    X.loc[X.c > 0.5, "d"] = np.nan
    result = pylod.summary(fitted(X, [("a", "b"), ("c", "d")]), X)
    assert result.residuals.residual.max() < 8
    joined = result.residuals.query("item_1 + item_2 in ['ab', 'cd']")
    assert joined.residual.tolist() == [0, 0]


def test_groups_that_differ_in_a_covariance_alone():
    parts = profiles(400)[["a", "b"]], profiles(400, 0.1, 1)[["a", "b"]]
    X = pd.concat(parts, ignore_index=True)
    model = fitted(X, "all")
    found = pylod.compare_groups(model, X, np.repeat([0, 1], 400))
    assert found.n_parameters.tolist() == [8, 9, 16]
    assert found.lrt_p_value["free"] < 1e-6
    for group, rows in enumerate(parts):
        alone, own = fitted(rows, "all"), found.profiles.query(f"group == {group}")
        own = own[own.hypothesis == "free"]
        assert_allclose(own.estimate, np.ravel(pylod.profile_table(alone)), atol=1e-3)
        assert_allclose(own.stderr, np.ravel(pylod.standard_errors(alone, rows).profiles), 1e-3)
    page = pylod.summary(model, X).to_html(groups=found)
    assert "covariance with b" in page
    assert "Every class" in page
    assert "pooled fit whose profiles" not in page


@pytest.mark.parametrize("errors", ["sandwich", "bootstrap --replicates 5"])
def test_the_shell_reports_correlations_with_any_errors(errors, tmp_path, capsys):
    X = profiles(200).round(3)
    X.to_csv(tmp_path / "x.csv", index=False)
    flags = f"--states 2 --continuous a:d --dependent a+b --variances equal --errors {errors}"
    assert main(["fit", str(tmp_path / "x.csv"), *flags.split(), "--json"]) == 0
    record, matrix = json.loads(capsys.readouterr().out), fitted(X, [("a", "b")]).covariances_[0]
    expected = matrix[0, 1] / np.sqrt(matrix[0, 0] * matrix[1, 1])
    assert_allclose([row["estimate"] for row in record["correlations"]], expected, atol=1e-4)
    assert all(row["stderr"] > 0 for row in record["profiles"])
