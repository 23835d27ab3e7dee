"""The E-step and the paths of a chain on awkward sequences, against a plain pass in logs."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from pylod._kernels.fit import LaidOut
from pylod._kernels.paths import HiddenChain
from pylod._kernels.shapes import Shape
from pylod.data.sequences import Sequences, edges_of
from pylod.mixture.chain.bundles import bundled


class Terms(NamedTuple):
    """The first `size` columns of the values, of which column 0 is the intercept."""

    size: int

    def of(self, values):
        return values[:, : self.size]


class Setting(NamedTuple):
    n_states: int
    lengths: list[int]
    is_by_step: bool = False
    first_terms: Terms = Terms(0)
    move_terms: Terms = Terms(0)
    n_items: int = 2
    is_one_way: bool = False  # With far means, this makes the kernel repeat its pass in logs.


SETTINGS = {
    "one state": Setting(1, [200, 3, 1]),
    "one step in all": Setting(3, [1]),
    "one step each, with covariates": Setting(3, [1] * 9, False, Terms(2), Terms(2)),
    "cut, with empty pieces": Setting(9, [65]),
    "cut, in logs, with covariates": Setting(3, [130, 2], False, Terms(2), Terms(2), 2, True),
    "by step, in logs": Setting(9, [5, 5, 4, 2, 1], True, is_one_way=True),
    "wide": Setting(3, [70, 4, 1], n_items=450),
    "wide, in logs": Setting(3, [70, 4, 1], n_items=450, is_one_way=True),
}


def probabilities(rows, z, allowed):
    """A choice's rows are its probabilities and then its coefficients, if it has any."""
    if len(rows) == 1:
        return rows[0]
    return softmax(np.where(allowed, z[: len(rows) - 1] @ rows[1:], -np.inf))


def pass_in_logs(first, moves, densities):
    """Return log p(x), the posterior of each step, and that of each move."""
    with np.errstate(divide="ignore"):
        moves, forward = np.log(moves), [np.log(first) + densities[0]]
    backward = [np.zeros(len(first))]
    for t in range(1, len(densities)):
        forward.append(np.logaddexp.reduce(forward[-1][:, None] + moves[t - 1]) + densities[t])
        backward.append(np.logaddexp.reduce(moves[-t] + densities[-t] + backward[-1], axis=1))
    forward, backward = np.array(forward), np.array(backward[::-1])
    total = logsumexp(forward[-1])
    pairs = forward[:-1, :, None] + moves + (densities + backward)[1:, None]
    return total, np.exp(forward + backward - total), np.exp(pairs - total)


def check(setting, rng, n_threads=1):
    n, lengths, n_items = setting.n_states, np.array(setting.lengths), setting.n_items
    n_first, n_move, n_steps = setting.first_terms.size, setting.move_terms.size, lengths.sum()
    n_tables = max(lengths.max() - 1, 1) if setting.is_by_step else 1
    allowed = np.triu(np.ones((n, n))) if setting.is_one_way else np.ones((n, n))
    means = np.arange(n) * (40.0 if setting.is_one_way else 1)
    codes = rng.integers(-1, 2, (n_steps, n_items)).astype(np.int16)
    x = rng.normal(rng.choice(means, n_steps))
    values = np.column_stack([np.ones(n_steps), rng.normal(size=n_steps), x])
    shares = rng.random(len(lengths)) * (np.arange(len(lengths)) % 3 != 1)
    shares /= shares.sum()

    answers = rng.dirichlet([3, 3], (n_items, n)).transpose(0, 2, 1)
    first = np.vstack([rng.dirichlet(np.ones(n)), rng.normal(size=(n_first, n))])
    moves = rng.normal(size=(n_tables, n, 1 + n_move, n))
    moves[:, :, 0] = softmax(np.where(allowed, moves[:, :, 0], -np.inf), axis=-1)
    ones = np.ones(n)
    table = np.vstack([ones, *answers, first, moves.reshape(-1, n), means, ones])
    settings = [n_tables, n_first, n_move, *[1] * (n_first + n_move), *allowed.ravel()]
    terms = [
        ("chain_prior", (), 0, settings),
        ("free_tables", range(n_items), 0, ()),
        ("normal", (), 1, [1e-6, 0]),
    ]
    shape = Shape([2] * n_items, [n], terms)
    edges = edges_of(lengths)
    rows, bundles = bundled(Sequences(codes, shares, values, edges=edges), setting)
    source = LaidOut(shape, rows.codes, rows.weights, rows.values[:, 2:].copy(), bundles=bundles)
    statistics, mean = source.expect(table, product_posterior=False, n_threads=n_threads)

    is_given = codes[:, :, None] == [0, 1]
    densities = np.einsum("tik,iky->ty", is_given, np.log(answers)) + norm.logpdf(x[:, None], means)
    firsts = np.array([probabilities(first, values[start], True) for start in edges[:-1]])
    totals, states, counts = [], [], np.zeros((n_tables, n, n))
    for i, (start, length) in enumerate(zip(edges, lengths, strict=False)):
        tables = np.arange(length - 1) * setting.is_by_step
        own = [
            [probabilities(moves[k, y], values[start + t], allowed[y]) for y in range(n)]
            for t, k in enumerate(tables, 1)
        ]
        steps = densities[start : start + length]
        total, posterior, pairs = pass_in_logs(firsts[i], np.reshape(own, (-1, n, n)), steps)
        totals.append(total)
        states.append(posterior)
        np.add.at(counts, tables, shares[i] * pairs)
    states = np.vstack(states)
    weighted = states * shares.repeat(lengths)[:, None]

    assert mean == pytest.approx(shares @ totals, rel=1e-11)
    close = {"rtol": 1e-7, "atol": 1e-9}
    n_answers, n_of_first = 2 * n_items, (n_first + 1) * (n_first + 2) // 2
    assert_allclose(
        statistics[1 : 1 + n_answers], is_given.reshape(n_steps, -1).T @ weighted, **close
    )
    assert_allclose(statistics[-2], x @ weighted, **close)
    of_chain = statistics[1 + n_answers : -3]
    assert_allclose(of_chain[0], weighted[edges[:-1]].sum(axis=0), **close)
    assert_allclose(of_chain[n_of_first:].reshape(n_tables, n, -1, n)[:, :, 0], counts, **close)

    if n_move:
        moves = moves[:, :, 1:].copy()
        moves[:, :, 0] = np.where(allowed, moves[:, :, 0], -np.inf)
    z = values[:, :n_move].copy() if n_move else None
    chain = HiddenChain(edges, firsts, moves, z, n_threads=n_threads)
    assert_allclose(chain.filter(densities, smooth=True)[0], totals, rtol=1e-11)
    assert_allclose(densities, states, **close)


@pytest.mark.parametrize("name", SETTINGS)
def test_awkward_sequences_match_a_pass_in_logs(name, isa):
    check(SETTINGS[name], np.random.default_rng(0))
