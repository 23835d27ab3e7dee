import numpy as np
import pytest
from numpy.testing import assert_allclose

import pylod

P_DATA = np.arange(1, 7) / 21


@pytest.mark.parametrize(
    ("assignment", "q", "lod", "mi"),
    [
        ([0, 0, 1, 1, 2, 2], [3, 3, 7, 7, 11, 11], "0.0137", "0.983"),
        ([0, 1, 2, 2, 1, 0], [7, 7, 7, 7, 7, 7], "0.129", "1.1"),
    ],
)
def test_tables_1_and_2_of_the_paper(assignment, q, lod, mi):
    posterior = np.eye(3)[assignment]
    prior = P_DATA @ posterior
    assert_allclose(pylod.virtual_probability_from_tables(posterior, prior), np.divide(q, 42))
    assert_allclose(pylod.latent_surprise_from_tables(posterior, prior), -np.log(np.divide(q, 21)))
    assert f"{pylod.lod_from_tables(P_DATA, posterior, prior):.3g}" == lod
    assert f"{pylod.mutual_information_from_tables(P_DATA, posterior, prior):.3g}" == mi


def test_lod_is_zero_when_the_latent_space_expands():
    posterior = np.eye(6).repeat(3, axis=1) / 3
    assert pylod.lod_from_tables(P_DATA, posterior, P_DATA @ posterior) < 1e-15


def test_lod_is_zero_when_it_shrinks_but_only_over_equal_states():
    posterior, p_data = np.eye(3).repeat(2, axis=0), np.array([1, 1, 2, 2, 7, 7]) / 20
    assert pylod.lod_from_tables(p_data, posterior, p_data @ posterior) < 1e-15
    assert pylod.lod_from_tables(P_DATA, posterior, P_DATA @ posterior) > 0.01


def test_zero_log_zero_is_zero():
    posterior, prior = [[1, 0, 0], [0, 1, 0]], [0.5, 0.5, 0]
    assert pylod.lod_from_tables([1, 0], posterior, prior) == pytest.approx(np.log(2))
    assert pylod.log_likelihood_from_tables([1, 0, 0], [0.25, 0.75, 0]) == np.log(0.25)
    assert pylod.log_likelihood_from_tables([0.5, 0.5], [1, 0]) == -np.inf


@pytest.mark.parametrize(
    ("p_data", "posterior", "prior", "message"),
    [
        ([0.5, 0.5], [[1, 0], [0.5, 0.6]], [0.5, 0.5], "row 1 of posterior sums to 1.1"),
        ([0.5, 0.5], [[1, 0], [0, 1]], [1, 0], "row 1 of posterior puts mass on state 1"),
        ([0.5, 0.5], [[1, 0], [0, 1]], [1], "2 columns"),
        ([1], [[1, 0], [0, 1]], [0.5, 0.5], "p_data has 1 states"),
        ([1.5, -0.5], [[1, 0], [0, 1]], [0.5, 0.5], r"p_data\[1\] is -0.5"),
    ],
)
def test_bad_tables_are_refused(p_data, posterior, prior, message):
    for measure in pylod.lod_from_tables, pylod.mutual_information_from_tables:
        with pytest.raises(ValueError, match=message):
            measure(p_data, posterior, prior)
