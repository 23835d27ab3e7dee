import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import gammaln, logsumexp
from scipy.stats import poisson

from pylod._kernels import fit
from pylod._kernels.shapes import Shape
from pylod._kernels.sparse import Entries, ModelEntries
from tests import oracles
from tests.kernels.test_fit import run

# Levels, latent sizes, rows and the share of gaps. They reach every size of a bundle of slices,
# and several pieces of columns, pieces of patterns and blocks.
CASES = {
    "one row": ([2, 3], (3,), 1, 0),
    "uneven": ([2, 1, 6], (2, 3), 37, 0.2),
    "wide": ([2, 3] * 300, (7, 3), 300, 0.05),
    "many states": ([3, 2, 4], (33, 9), 1900, 0.1),
}


def spans_of(is_set):
    ends = is_set.sum(axis=1).cumsum()
    return np.column_stack([np.r_[0, ends[:-1]], ends])


def coded(shape, codes, usual):
    """Every column has a slot for gaps."""
    n_levels, is_set = shape.n_levels, codes != usual
    slots = n_levels.cumsum() - n_levels + 1 + codes - (codes > usual)
    entries = Entries(n_levels.sum(), spans_of(is_set), slots[is_set].astype(np.int32))
    return ModelEntries(shape, entries, n_levels, usual, np.ones(len(usual), bool))


def problem(case):
    n_levels, latent_shape, n_rows, gaps = CASES[case]
    rng = np.random.default_rng(0)
    prior, emissions = oracles.random_model(rng, n_levels, latent_shape, False, 20.0)
    codes, shape = oracles.random_rows(rng, n_rows, n_levels, gaps), Shape(n_levels, latent_shape)
    entries = coded(shape, codes, rng.integers(n_levels))
    return shape, prior, emissions, codes, entries, rng.dirichlet(np.ones(n_rows))


@pytest.mark.parametrize("product_posterior", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_expected_counts_match_the_oracle_on_any_threads(case, product_posterior, isa):
    shape, prior, emissions, codes, entries, shares = problem(case)
    *counts, log_likelihood = oracles.expected_counts(
        prior, emissions, codes, shares, product_posterior
    )
    laid_out, table = fit.LaidOut(shape, entries, shares), oracles.as_table(prior, emissions)
    first, *others = (
        laid_out.expect(table, product_posterior=product_posterior, n_threads=n) for n in (1, 2, 7)
    )
    assert_allclose(first[0], oracles.as_table(*counts), rtol=1e-10, atol=1e-15)
    assert first[1] == pytest.approx(log_likelihood, rel=1e-13)
    for statistics, score in others:
        assert_array_equal(statistics, first[0])
        assert score == first[1]


@pytest.mark.parametrize("case", CASES)
def test_posteriors_match_the_oracle(case, isa, n_threads):
    _, prior, emissions, codes, entries, _ = problem(case)
    table = oracles.as_table(prior, emissions)
    scores, posteriors = entries.posterior(table, keep=True, n_threads=n_threads)
    expected = oracles.infer(prior, emissions, codes)
    assert_allclose(scores, expected[0], rtol=1e-13, atol=1e-13)
    assert_allclose(posteriors, expected[1].reshape(posteriors.shape), rtol=1e-10)


def test_a_usual_level_of_probability_zero_rules_out_only_the_rows_that_have_it(isa):
    emissions = [np.array([[0, 1.0], [0.5, 0.5]]), np.array([[0.5, 0.5], [1.0, 0]])]
    codes = np.array([[0, 0], [1, 0], [-1, 0], [1, 1], [0, 1]])
    entries = coded(Shape([2, 2], [2]), codes, np.zeros(2, int))
    scores, posteriors = entries.posterior(oracles.as_table([0.6, 0.4], emissions), keep=True)
    assert_allclose(np.exp(scores), [0.2, 0.5, 0.7, 0.3, 0])
    assert_allclose(posteriors[:, 0], [0, 0.6, 3 / 7, 1, 0.6])


def test_poisson_counts_with_gaps_match_scipy(isa):
    rng = np.random.default_rng(0)
    x, is_gap = rng.poisson(0.5, (200, 600)), rng.random((200, 600)) < 0.1
    rates, shares = rng.uniform(0.4, 0.6, (600, 5)), rng.dirichlet(np.ones(200))
    x[is_gap], is_set = 0, is_gap | (x > 0)
    slots = (2 * np.arange(600) + ~is_gap)[is_set].astype(np.int32)
    entries = Entries(1200, spans_of(is_set), slots, (x + is_gap)[is_set].astype(np.float32))
    shape = Shape([], [5], [("free_prior", (), 0, ()), ("poisson", (), 600, ())])
    ones = np.ones(600, int)
    laid_out = fit.LaidOut(shape, ModelEntries(shape, entries, ones, -ones, ones), shares)
    statistics, score = laid_out.expect(np.vstack([[0.2] * 5, rates]), product_posterior=False)
    joint = (poisson.logpmf(x[..., None], rates) * ~is_gap[..., None]).sum(axis=1) + np.log(0.2)
    scores = logsumexp(joint, axis=1)
    weighted = np.exp(joint - scores[:, None]) * shares[:, None]
    assert score - shares @ entries.sum_amounts()[1] == pytest.approx(shares @ scores, rel=1e-13)
    assert_allclose(statistics[1::2], ~is_gap.T @ weighted, rtol=1e-10)
    assert_allclose(statistics[2::2], x.T @ weighted, rtol=1e-10)


def test_log_factorials_match_scipy(isa):
    x = np.r_[1:70, 1000, 10**7].astype(np.float32)
    entries = Entries(1, spans_of(np.ones((len(x), 1), bool)), np.zeros(len(x), np.int32), x)
    assert_allclose(entries.sum_amounts(), [x, gammaln(x.astype(float) + 1)], rtol=1e-14)


def test_each_row_of_probabilities_may_have_its_own_pseudo_count(isa):
    shape, prior, emissions, codes, entries, shares = problem("uneven")
    added = np.arange(10) / 50
    counts = oracles.as_table(*oracles.expected_counts(prior, emissions, codes, shares)[:2])
    shares_of_classes, *tables = np.split(counts + added[:, None], [1, 3, 4])
    expected = np.vstack([shares_of_classes / counts[0].sum()] + [t / t.sum(0) for t in tables])
    parameters = oracles.as_table(prior, emissions)[None]
    scores, objectives, *_ = run(
        shape, (entries, shares), parameters, pseudo_count=added, max_iter=1
    )
    assert_allclose(parameters[0], expected, rtol=1e-12)
    assert objectives - scores == pytest.approx((added @ np.log(expected)).sum())


@pytest.mark.parametrize(
    ("span", "slot"), [((0, 2), 0), ((-1, 1), 0), ((1, 0), 0), ((0, 1), 3), ((0, 1), -1)]
)
def test_entries_out_of_range_never_reach_c(span, slot):
    with pytest.raises(ValueError, match="out of range"):
        Entries(3, np.array([span]), np.array([slot], np.int32))
