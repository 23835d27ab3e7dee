import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

from pylod._kernels.lod import Objective
from pylod._kernels.shapes import Shape

LOD_WEIGHT, GAP_WEIGHT = 0.7, 0.4

# (levels, latent sizes, rows). The last two are cut into several units of rows and of heads.
CASES = [
    ([2], [1], 3),
    ([2, 3, 6], [3], 30),
    ([3, 1, 3, 3], [2, 3, 2], 50),
    ([300, 2, 150], [2], 40),
    ([2] * 14, [3, 3], 9000),
]


def random_case(n_levels, latent_sizes, n_rows, spread=1.0):
    rng = np.random.default_rng(0)
    shape = Shape(n_levels, latent_sizes)
    logs = -rng.exponential(spread, shape.table).clip(max=600)
    codes = np.column_stack([rng.integers(n, size=n_rows) for n in n_levels]).astype(np.int16)
    codes[1:][rng.random(codes[1:].shape) < 0.05] = -1
    shares = rng.dirichlet(np.ones(n_rows))
    lod_shares = shares * (codes >= 0).all(axis=1)
    return shape, logs, codes, shares, lod_shares / lod_shares.sum()


def oracle_terms(shape, logs, codes, shares, lod_shares):
    def infer(rows):
        cells = np.where((rows >= 0)[..., None], logs[shape.first_row + rows], 0)
        joint = logs[0] + cells.sum(axis=1)
        evidence = logsumexp(joint, axis=1)
        return evidence, joint - evidence[:, None]

    evidence, log_posterior = infer(codes)
    posterior, space = np.exp(log_posterior), itertools.product(*map(range, shape.n_levels))
    log_c = logsumexp(np.exp(infer(np.array(list(space)))[1]) @ logs[0])
    cube = log_posterior.reshape(-1, *shape.latent_sizes)
    axes = set(range(1, cube.ndim))
    log_ratio = cube - sum(logsumexp(cube, tuple(axes - {j}), keepdims=True) for j in axes)
    gap = (posterior * log_ratio.reshape(posterior.shape)).sum(axis=1)
    return shares @ evidence, -lod_shares @ posterior @ logs[0], log_c, shares @ gap


def kernel(shape, codes, shares, lod_shares, n_threads=None):
    weights = {"lod_weight": LOD_WEIGHT, "gap_weight": GAP_WEIGHT}
    return Objective(shape, codes, shares, lod_shares, **weights, n_threads=n_threads)


def objective(terms):
    return terms[0] - LOD_WEIGHT * (terms[1] + terms[2]) - GAP_WEIGHT * terms[3]


@pytest.fixture(scope="module", params=CASES, ids=str)
def case(request):
    inputs = random_case(*request.param)
    return inputs, oracle_terms(*inputs)


def test_terms_match_enumeration_with_the_same_bits_on_any_threads(case, isa, n_threads):
    (shape, logs, *data), expected = case
    terms, gradient = kernel(shape, *data, n_threads).evaluate(logs)
    np.testing.assert_allclose(terms, expected, rtol=1e-12, atol=1e-13)
    serial_terms, serial_gradient = kernel(shape, *data, 1).evaluate(logs)
    assert terms == serial_terms
    np.testing.assert_array_equal(gradient, serial_gradient)


def test_gradient_matches_finite_differences(case, isa):
    (shape, logs, *data), _ = case
    evaluate = kernel(shape, *data).evaluate
    gradient = evaluate(logs)[1]
    # A random direction tests every cell at once.
    for step in np.random.default_rng(1).normal(size=(6, *logs.shape)) * 1e-5:
        rise = objective(evaluate(logs + step)[0]) - objective(evaluate(logs - step)[0])
        assert (gradient * step).sum() == pytest.approx(rise / 2, rel=1e-7, abs=1e-13)


def test_products_that_underflow_are_taken_in_logs(isa):
    shape, logs, *data = random_case([2] * 14, [2], 20)
    logs[1:] -= 300.0 * (np.arange(28)[:, None] % 2 == np.arange(2))  # the states disagree on all
    terms, gradient = kernel(shape, *data).evaluate(logs)
    np.testing.assert_allclose(terms, oracle_terms(shape, logs, *data), rtol=1e-11, atol=1e-12)
    step = np.random.default_rng(1).normal(size=logs.shape) * 1e-5
    ends = [objective(oracle_terms(shape, logs + sign * step, *data)) for sign in (1, -1)]
    assert (gradient * step).sum() == pytest.approx((ends[0] - ends[1]) / 2, rel=1e-5)


def test_the_wrapper_refuses_what_c_cannot_take():
    shape, logs, codes, shares, lod_shares = random_case([2, 3], [2], 5)
    with pytest.raises(ValueError, match="one entry per pattern"):
        kernel(shape, codes, shares, lod_shares[1:])
    with pytest.raises(ValueError, match="code"):
        kernel(shape, codes + 3, shares, lod_shares)
    for bad, message in (logs[1:], "shape"), (logs * np.nan, "range"), (logs - np.inf, "range"):
        with pytest.raises(ValueError, match=message):
            kernel(shape, codes, shares, lod_shares).evaluate(bad)
