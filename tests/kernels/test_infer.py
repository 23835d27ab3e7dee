import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import entr, logsumexp

from pylod._kernels import infer
from pylod._kernels.shapes import Shape
from tests import oracles


def model(n_levels, n_states, kind):
    rng = np.random.default_rng(0)
    prior, emissions = oracles.random_model(rng, n_levels, (n_states,))
    for table in emissions:
        if kind != "plain":
            table[:, 1:] *= np.where(rng.random(table[:, 1:].shape) < 0.5, SMALL[kind], 1)
        table /= table.sum(axis=1, keepdims=True)
    return Shape(n_levels, [n_states]), prior, emissions


SMALL = {"zeros": 0.0, "tiny": 1e-140}
KINDS = ["plain", *SMALL]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("n_levels", "n_states", "n_rows"), [([2, 3, 6], 1, 1), ([2, 3, 6], 3, 70), ([4] * 40, 19, 999)]
)
def test_posterior_matches_the_oracle(n_levels, n_states, n_rows, kind, isa, n_threads):
    shape, prior, emissions = model(n_levels, n_states, kind)
    codes = oracles.random_rows(np.random.default_rng(1), n_rows, n_levels, 0.2)
    got = infer.posterior(shape, oracles.as_table(prior, emissions), codes, n_threads=n_threads)
    expected = oracles.infer(prior, emissions, codes)
    assert_allclose(got[0], expected[0], rtol=1e-13, atol=1e-15)
    assert_allclose(got[1], expected[1], rtol=1e-10, atol=1e-300)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("n_levels", "n_states"),
    [([5], 1), ([2, 3, 6], 3), ([3, 700], 9), ([700, 3], 2), ([3, 2, 4, 3, 5, 3, 4, 3, 3], 11)],
)
def test_sums_over_the_space_match_the_oracle(n_levels, n_states, kind, isa):
    shape, prior, emissions = model(n_levels, n_states, kind)
    log_p, posterior = oracles.infer(prior, emissions, oracles.all_states(n_levels))
    table, values = oracles.as_table(prior, emissions), -np.log(prior)
    results = {
        (
            infer.log_normaliser(shape, table, values, n_threads=n_threads),
            infer.observed_entropy(shape, table, n_threads=n_threads),
        )
        for n_threads in (1, 2, 7)
    }
    assert len(results) == 1
    expected = logsumexp(-posterior @ values), entr(np.exp(log_p)).sum()
    assert results.pop() == pytest.approx(expected, rel=1e-13)


def test_a_space_of_so_many_heads_that_a_unit_takes_several_strips(isa):
    shape, prior, emissions = model([9001, 257], 2, "plain")
    heads, tails, values = prior * emissions[0].T, emissions[1], -np.log(prior)
    expected = np.log(np.exp(-(heads * values) @ tails / (heads @ tails)).sum())
    got = infer.log_normaliser(shape, oracles.as_table(prior, emissions), values)
    assert got == pytest.approx(expected, rel=1e-13)
