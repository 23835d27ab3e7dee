import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pylod
from tests import oracles

N_LEVELS, LATENTS = [2, 3, 6], (2, 3)


@pytest.fixture
def case():
    rng = np.random.default_rng(0)
    prior, emissions = oracles.random_model(rng, N_LEVELS, LATENTS)
    return prior, emissions, oracles.random_rows(rng, 30, N_LEVELS), rng.random(30)


def assert_measures(model, codes, weights, expected, **options):
    states = oracles.all_states(N_LEVELS)
    got = {
        "f": pylod.latent_surprise(model, states, **options),
        "q": pylod.virtual_probability(model, states, **options),
        "lod": pylod.lod(model, codes, weights, **options),
        "data_mi": pylod.mutual_information(model, codes, weights, **options),
        "model_mi": pylod.mutual_information(model, **options),
    }
    for name, value in got.items():
        assert_allclose(value, expected[name], rtol=1e-12, err_msg=name)


def test_every_measure_matches_enumeration(case):
    model = pylod.CIModel.from_parameters(*case[:2])
    assert_measures(model, *case[2:], oracles.measures(*case))


def test_the_recognition_posterior_is_an_option(case):
    model = pylod.CIModel.from_parameters(*case[:2])
    expected = oracles.measures(*case, lambda posterior: oracles.factorised(posterior, LATENTS))
    assert_measures(model, *case[2:], expected, posterior="recognition")
    with pytest.raises(ValueError, match="no recognition posterior"):
        pylod.lod(pylod.SLModel(1).fit(case[2]), case[2], posterior="recognition")


def test_states_and_rows_that_are_ruled_out(case):
    prior, emissions, codes, weights = case
    prior[0, 0], emissions[2][:, 5] = 0, 0
    prior, emissions[2] = prior / prior.sum(), emissions[2] / emissions[2].sum(1, keepdims=True)
    assert (codes[:, 2] == 5).any()
    model = pylod.CIModel.from_parameters(prior, emissions)
    assert_measures(model, codes, weights, oracles.measures(prior, emissions, codes, weights))
    with pytest.raises(ValueError, match="state 0, whose prior is zero"):
        pylod.lod(model, codes, posterior="recognition")


def test_lod_leaves_out_incomplete_rows_and_says_how_many(case):
    model, codes = pylod.CIModel.from_parameters(*case[:2]), case[2]
    X = np.vstack([codes, [[0, np.nan, 1]] * 2])
    with pytest.warns(UserWarning, match="2 of 32 have a missing answer"):
        assert pylod.lod(model, X) == pylod.lod(model, codes)
    with pytest.raises(ValueError, match="every row"):
        pylod.lod(model, X[-2:])
    assert np.isnan(pylod.virtual_probability(model, X)).tolist() == [False] * 30 + [True] * 2


def test_two_identical_columns_share_one_bit():
    X = np.tile([[0, 0], [1, 1]], (100_000, 1))
    model = pylod.SLModel(2, random_state=0).fit(X)
    assert pylod.mutual_information(model, X) == pytest.approx(np.log(2), abs=1e-9)
    assert pylod.mutual_information(model) == pytest.approx(np.log(2), abs=1e-9)


def test_the_whole_space_of_the_election_survey(data_dir):
    X = pd.read_csv(data_dir / "surveys/election.csv").iloc[:, :12].dropna()
    model = pylod.SLModel(3, n_init=2, random_state=0).fit(X)
    halves = [model.emissions_[:6], model.emissions_[6:]]
    heads, tails = (
        np.prod([e.T[c] for e, c in zip(half, oracles.all_states([4] * 6).T, strict=True)], axis=0)
        for half in halves
    )
    heads *= model.prior_
    c = sum(
        np.exp((block * np.log(model.prior_)) @ tails.T / (block @ tails.T)).sum()
        for block in np.split(heads, 64)
    )
    shares = X.value_counts(normalize=True).to_numpy()
    f = -model.predict_proba(X) @ np.log(model.prior_)
    expected = shares @ np.log(shares) + f.mean() + np.log(c)
    assert pylod.lod(model, X) == pytest.approx(expected, rel=1e-12)


def test_a_space_too_large_to_enumerate_is_refused_at_once():
    model = pylod.SLModel.from_parameters([1.0], [[[0.5, 0.5]]] * 784)
    for measure in pylod.lod, pylod.virtual_probability:
        with pytest.raises(ValueError, match=r"10\^236.*estimate_lod"):
            measure(model, np.zeros((1, 784)))
    with pytest.raises(ValueError, match="pass the data"):
        pylod.mutual_information(model)
