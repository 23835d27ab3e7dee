"""On NumPy's arrays. benchmarks/loss_gradient.py checks PyTorch's and JAX's gradients."""

import numpy as np
import pytest

import pylod
from tests.metrics import toy_codes as toy

X, STATES = toy.clustered(50), toy.every_x()
DATA, BACKGROUND = toy.soft(X), toy.soft(STATES)
TABLES = np.log(np.random.default_rng(0).dirichlet(np.ones(4), size=(3, 4)))
TABLES[1] = TABLES[1, 0]


def test_the_loss_is_minus_the_gain_under_either_prior():
    def independent(y):
        return TABLES[range(3), 0, y].sum(axis=1)

    def tree(y):
        return TABLES[0, y[:, 2], y[:, 0]] + TABLES[1, 0, y[:, 1]] + TABLES[2, y[:, 1], y[:, 2]]

    for log_prior, table, parents in (independent, TABLES[:, 0], None), (tree, TABLES, [2, -1, 1]):
        loss = pylod.lod_loss(DATA, table, BACKGROUND, parents=parents)
        assert -loss == pytest.approx(toy.true_gain(toy.soft, log_prior, X, STATES), abs=1e-12)


def test_many_positions_do_not_underflow():
    data, table = np.tile(DATA, (1, 500, 1)), np.tile(TABLES[:, 0], (500, 1))
    assert pylod.lod_loss(data[:1], table, data[[0, 0]]) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("arguments", "parents", "message"),
    [
        ((np.log(DATA), TABLES[:, 0], BACKGROUND), None, "posterior.*not logits"),
        ((DATA, np.exp(TABLES[:, 0]), BACKGROUND), None, r"exp\(log_prior\)"),
        ((DATA, np.where(np.eye(3, 4), 0, -np.inf), BACKGROUND), None, "finite"),
        ((DATA, TABLES[:, 0], BACKGROUND[:, :2]), None, "background has shape"),
        ((DATA, TABLES, BACKGROUND), None, r"needs \(3, 4\)"),
        ((DATA, TABLES, BACKGROUND), [2, -1, 0], "loop"),
        ((DATA, TABLES, BACKGROUND), [3, -1, 0], "from -1 to 2"),
        ((DATA, TABLES, BACKGROUND), [-1, 0, 1], "root"),
    ],
)
def test_faults_are_named(arguments, parents, message):
    with pytest.raises(ValueError, match=message):
        pylod.lod_loss(*arguments, parents=parents)
