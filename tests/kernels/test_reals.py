import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pylod._kernels import reals
from pylod.data.integers import Runs, read_small_integers

RNG = np.random.default_rng(0)
VALUES = np.where(RNG.random((50, 11)) < 0.2, np.nan, RNG.normal(1e6, 3, (50, 11)))


def test_spread_matches_numpy(isa):
    weights, masked = RNG.random(50), np.ma.masked_invalid(VALUES)
    means = np.ma.average(masked, axis=0, weights=weights)
    variances = np.ma.average((masked - means) ** 2, axis=0, weights=weights)
    assert_allclose(reals.spread(VALUES, weights), [weights @ ~masked.mask, means, variances])


def test_standardise_leaves_gaps_out_of_the_jacobian(isa):
    columns, centres, scales = np.array([7, 2]), np.array([1e6, 5.0]), np.array([3.0, 0.5])
    z, logs = reals.standardise(VALUES, columns, centres, scales)
    assert_array_equal(z, (VALUES[:, columns] - centres) / scales)
    assert_allclose(logs, -(~np.isnan(z) @ np.log(scales)))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [*"bBhHiIlLefd", ">i4"])
def test_small_integers_of_any_type_become_codes(dtype, order, isa):
    numbers = RNG.integers(3, 9, (300, 7))
    codes, values = read_small_integers(numbers.astype(dtype, order=order))
    assert_array_equal(codes, numbers - 3)
    assert_array_equal(values, np.arange(3, 9))


@pytest.mark.parametrize("stray", [0.5, 3, -2, np.inf, 65_536, -32_768, 2.0**52, 2**32 + 1])
def test_a_number_outside_its_run_is_never_a_code(stray, isa):
    runs, cells = Runs.of([np.arange(-1, 3)] * 3), np.array([[2, np.nan, -1]] * 400)
    assert_array_equal(runs.encode(cells)[0], [[3, -1, 0]] * 400)
    cells[-1, -1] = stray
    assert runs.encode(cells) is None
    if stray % 1 == 0:
        assert runs.encode(np.nan_to_num(cells).astype(np.int64)) is None
