"""Agreement with R's poLCA 1.6.0.1 on nine models of three surveys."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pylod import SLModel, compare_models, profile_table, standard_errors, summary

IDENTIFIED = [
    *("values-1", "values-2", "gss82-2", "gss82-3", "election-3-listwise"),
    *("election-2-kept", "election-3-kept", "election-4-kept"),
]


@cache
def case(folder, name, tol=1e-8):
    reference = json.loads((folder / "surveys/reference.json").read_text())["models"][name]
    X = pd.read_csv(folder / f"surveys/{reference['dataset']}.csv", dtype=str)[reference["columns"]]
    X = X.dropna() if reference["missing"] == "listwise" else X
    model = SLModel(
        reference["n_classes"], categories=reference["categories"], tol=tol, random_state=0
    )
    return reference, X, model.fit(X)


def as_rows(tables):
    return np.vstack([np.transpose(table) for table in tables.values()])


@pytest.mark.parametrize("name", [*IDENTIFIED, "values-3"])
def test_statistics(data_dir, name):
    reference, X, model = case(data_dir, name)
    row = compare_models([model], X, lod=False).iloc[0].copy()
    if pd.DataFrame(X).isna().any(axis=None):  # poLCA's G² and χ² are of the complete rows.
        complete = compare_models([model], pd.DataFrame(X).dropna(), lod=False).iloc[0]
        row[["g2", "chi2"]] = complete[["g2", "chi2"]]
    names = {"total_log_likelihood": "loglik", "aic": "aic", "bic": "bic", "g2": "g2"}
    if name in IDENTIFIED and reference["n_classes"] > 1:
        names |= {"relative_entropy": "relative_entropy", "entropy_r2": "entropy_r2"}
    for ours, theirs in names.items():
        assert row[ours] == pytest.approx(reference[theirs], abs=1e-3), ours
    # On the election's table χ² reaches 1e11, since it divides by expected counts near 1e-11.
    assert row.chi2 == pytest.approx(reference["chi2"], abs=1e-3, rel=1e-4 * (row.chi2 > 1e6))
    assert row.n_parameters == reference["n_parameters"]
    if reference["dataset"] == "election":
        assert row.df == 4**12 - 1 - row.n_parameters
        assert np.isnan(row.g2_p_value)
    else:
        assert row.df == reference["resid_df"]
    assert ("not identified" in row.warnings) == (name == "values-3")


@pytest.mark.parametrize("name", IDENTIFIED)
def test_profiles_and_outer_product_errors(data_dir, name):
    reference, X, model = case(data_dir, name)
    probabilities = as_rows(reference["probs"])
    # A table shows a known scale in its order, and poLCA keeps the order of the categories.
    rows = [(item, x) for item, own in zip(X, model.categories_, strict=True) for x in own]
    assert_allclose(profile_table(model).loc[rows], probabilities, atol=1e-3)
    assert_allclose(model.prior_, reference["class_shares"], atol=1e-3)
    errors = standard_errors(model, X, method="opg")
    is_free = (probabilities > 1e-9) & (probabilities < 1 - 1e-9)
    assert (errors.profiles.loc[rows].notna() == is_free).all(axis=None)
    expected = as_rows(reference["probs_se"])
    assert_allclose(errors.profiles.loc[rows].to_numpy()[is_free], expected[is_free], rtol=0.01)
    assert_allclose(errors.shares, reference["class_shares_se"], rtol=0.01)


@pytest.mark.parametrize("name", ["values-2", "gss82-3"])
def test_observed_information(data_dir, name):
    reference, X, model = case(data_dir, name)
    result, expected = summary(model, X), reference["se_observed_information"]
    ours, theirs = result.profile_errors.to_numpy(), as_rows(expected["probs_se"])
    assert_allclose(np.nan_to_num(ours), theirs, rtol=0.01, atol=1e-6)
    assert_allclose(result.classes.stderr, expected["class_shares_se"], rtol=0.01)
    assert result.statistics["n_boundary"] == reference["n_boundary_probs"]


def test_a_loose_fit_finds_the_same_boundary(data_dir):
    reference, X, model = case(data_dir, "gss82-3", tol=1e-6)
    assert (
        profile_table(model).to_numpy().ravel()[np.argsort(as_rows(reference["probs"]), None)[1]]
        > 1e-7
    )
    assert summary(model, X).statistics["n_boundary"] == 2
