import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pylod._kernels import rows
from tests import oracles

SHAPES = [(1, [3]), (5000, [2, 3, 6]), (3001, [3] * 9), (40, [2] * 300)]


@pytest.mark.parametrize(("n_rows", "n_levels"), SHAPES)
def test_collapse_matches_numpy_unique(n_rows, n_levels, isa):
    rng = np.random.default_rng(0)
    codes, weights = oracles.random_rows(rng, n_rows, n_levels, 0.1), rng.random(n_rows)
    first, _, totals, pattern_of_row = rows.collapse(codes, weights, True)
    _, expected_first, inverse = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    assert_array_equal(first, np.sort(expected_first))
    assert_array_equal(codes[first][pattern_of_row], codes)
    assert_allclose(totals, np.bincount(inverse.ravel(), weights)[expected_first.argsort()])


def test_rows_that_differ_in_any_one_of_70_columns_stay_apart(isa):
    codes = np.eye(70, dtype=np.int16).repeat(3, axis=0)
    assert_array_equal(rows.collapse(codes, None, False)[2], np.full(70, 3))


@pytest.mark.parametrize(("n_rows", "n_levels"), SHAPES)
def test_seen_codes_and_recoding(n_rows, n_levels, isa):
    codes = oracles.random_rows(np.random.default_rng(0), n_rows, n_levels, 0.01)
    assert_array_equal(rows.check_codes(codes, n_levels), (codes < 0).any(axis=0))
    for column, seen in zip(codes.T, rows.seen_codes(codes, np.add(n_levels, 1)), strict=True):
        assert_array_equal(np.flatnonzero(seen), np.unique(column[column >= 0]))
    expected = np.where(codes < 0, -1, np.array(n_levels) - 1 - codes)
    rows.recode(codes, [range(k - 1, -1, -1) for k in n_levels])
    assert_array_equal(codes, expected)


@pytest.mark.parametrize("row", [0, 84, 85, 999])
@pytest.mark.parametrize("code", [-2, 2])
def test_one_bad_code_is_found_anywhere(row, code, isa):
    codes = np.zeros((1000, 3), np.int16)
    codes[row, 1] = code
    with pytest.raises(ValueError, match="out of range"):
        rows.check_codes(codes, [5, 2, 5])
