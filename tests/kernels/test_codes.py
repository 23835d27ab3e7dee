import itertools

import numpy as np
import pytest
import scipy.sparse

from pylod._kernels import codes as kernel


def sum_of_c_log_c(first, second):
    counts = np.unique([first, second], axis=1, return_counts=True)[1]
    return counts @ np.log(counts)


@pytest.mark.parametrize(("n_rows", "n_codes"), [(1, 3), (900, 5), (900, 70)])
def test_scores_of_pairs(isa, n_threads, n_rows, n_codes):
    codes = np.random.default_rng(0).integers(n_codes, size=(9, n_rows), dtype=np.int32)
    expected = np.zeros((9, 9))
    for i, j in itertools.combinations(range(9), 2):
        unrelated = sum_of_c_log_c(np.sort(codes[i]), codes[j, ::-1])
        expected[i, j] = sum_of_c_log_c(codes[i], codes[j]) - unrelated
    scores = kernel.score_pairs(codes, n_codes, n_threads=n_threads)
    assert scores == pytest.approx(expected, abs=1e-9)


def test_entries_of_a_sparse_table(isa):
    rng = np.random.default_rng(0)
    dense = rng.random((20, 20)) * (rng.random((20, 20)) < np.linspace(1, 0, 20)[:, None])
    table, totals = scipy.sparse.csr_array(dense), np.ones(400)
    rows, columns = np.indices((20, 20), np.int32).reshape(2, -1)
    parts = table.indptr.astype(np.int64), table.indices, table.data
    kernel.add_entries(*parts, rows, columns, totals)
    assert (totals == 1 + dense.ravel()).all()
    with pytest.raises(ValueError, match="out of range"):
        kernel.add_entries(*parts, rows + 1, columns, totals)
    with pytest.raises(ValueError, match="out of range"):
        kernel.score_pairs(rows[None], 19)
