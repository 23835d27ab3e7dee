import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import pylod
from pylod import BoltzmannMachine
from tests.belief import oracles
from tests.belief.oracles import assert_drawn_from, every_row, every_state, numbers

SHAPES = [([2] * 5, 0), ([2] * 4, 3), ([2, 3, 6], 2), ([2], 0)]


def random_bipartite(counts, n_hidden, scale=0.7):
    generator = np.random.default_rng(0)
    variable = np.repeat(np.arange(len(counts) + n_hidden), np.subtract(counts + [2] * n_hidden, 1))
    upper = generator.normal(0, scale, (len(variable),) * 2) * (variable[:, None] < variable)
    return BoltzmannMachine.from_parameters(
        upper + upper.T,
        generator.normal(0, scale, len(variable)),
        n_hidden=n_hidden,
        categories=[list(range(count)) for count in counts],
        random_state=0,
    )


def enumerated(machine):
    """Every state, its exponent with each pair counted once, and the table p(x, y)."""
    states = every_state(oracles.counts_of(machine) + [2] * machine.n_hidden)
    exponents = np.einsum("si,ij,sj->s", states, np.triu(machine.weights_), states)
    exponents += states @ machine.bias_
    return (
        states,
        exponents,
        oracles.conditional(np.exp(exponents)).reshape(-1, 2**machine.n_hidden),
    )


@pytest.mark.parametrize(("counts", "n_hidden"), SHAPES)
def test_exact_quantities_match_the_joint_table(counts, n_hidden):
    machine, (rows, weights) = random_bipartite(counts, n_hidden), oracles.some_data(counts)
    states, exponents, joint = enumerated(machine)
    posterior, shares = oracles.conditional(joint), weights / weights.sum()
    assert_allclose(machine.energy(states), -exponents, atol=1e-13)
    assert machine.log_partition() == pytest.approx(logsumexp(exponents))
    assert_allclose(machine.score_samples(rows), np.log(joint.sum(axis=1)))
    for data, table in [((), joint), ((rows, weights), shares[:, None] * posterior)]:
        means, products = machine.sufficient_statistics(*data)
        assert_allclose(means, table.ravel() @ states)
        assert_allclose(products, states.T * table.ravel() @ states)
    if n_hidden:
        assert_allclose(machine.transform(rows), posterior @ oracles.bits(n_hidden))
        tables = posterior, joint.sum(axis=0)
        expected = pylod.lod_from_tables(shares, *tables)
        assert pylod.lod(machine, rows, weights) == pytest.approx(expected)
        expected = pylod.mutual_information_from_tables(joint.sum(axis=1), *tables)
        assert pylod.mutual_information(machine) == pytest.approx(expected)


def test_a_bipartite_machine_is_an_rbm():
    rbm = oracles.random_rbm([2] * 12, 10)
    weights = np.block([[np.zeros((12, 12)), rbm.weights_], [rbm.weights_.T, np.zeros((10, 10))]])
    bias = np.append(rbm.visible_bias_, rbm.hidden_bias_)
    machine = BoltzmannMachine.from_parameters(weights, bias, n_hidden=10)
    assert machine.log_partition() == pytest.approx(rbm.log_partition(), rel=1e-13)
    assert_allclose(machine.sufficient_statistics()[0][12:], rbm.prior_ @ oracles.bits(10))


@pytest.mark.parametrize("n_steps", [None, 20])
@pytest.mark.parametrize(("counts", "n_hidden"), SHAPES)
def test_samples_follow_the_joint_table(counts, n_hidden, n_steps):
    machine = random_bipartite(counts, n_hidden)
    drawn = np.hstack(machine.sample(10_000, 0, n_steps=n_steps))
    assert_drawn_from(numbers(drawn, counts + [2] * n_hidden), enumerated(machine)[2])


def test_a_sweep_is_the_fixed_order_gibbs_chain(isa):
    machine, counts = random_bipartite([2, 4, 3], 1), [2, 4, 3, 2]
    states, _, joint = enumerated(machine)
    start = np.repeat(states[[29]], 30_000, axis=0)
    found = [machine.set_params(n_threads=n).gibbs(start, random_state=0) for n in (1, 2, 7)]
    assert_array_equal(found[0], found[1])
    assert_array_equal(found[0], found[2])
    chain = pylod.MarkovChain.gibbs(joint.reshape(counts), scan="fixed")
    assert_drawn_from(
        (found[0][:, None] == states).all(axis=2).argmax(axis=1), chain.transition[29]
    )
    assert not np.array_equal(machine.gibbs(start[:50]), machine.gibbs(start[:50]))


def test_its_markov_chain_is_reversible():
    machine = random_bipartite([2, 3], 2)
    assert machine.markov_chain().is_reversible()
    assert_allclose(machine.markov_chain().stationary(), enumerated(machine)[2].ravel())


@pytest.mark.parametrize(("method", "error"), [("exact", 1e-5), ("pcd", 0.15)])
@pytest.mark.parametrize("counts", [[2] * 5, [2, 3, 3]])
def test_a_visible_machine_recovers_its_parameters(counts, method, error):
    truth, rows = random_bipartite(counts, 0), every_row(counts)
    weights = 20_000 * enumerated(truth)[2].ravel()
    fitted = BoltzmannMachine(method=method, tol=1e-8, max_iter=200 if method == "exact" else 8)
    fitted.set_params(random_state=0).fit(rows, sample_weight=weights)
    assert_allclose(fitted.weights_, truth.weights_, atol=error)
    assert_allclose(fitted.bias_, truth.bias_, atol=error)


@pytest.mark.parametrize("options", [{"method": "exact"}, {"learning_rate": 0.2, "max_iter": 200}])
def test_a_hidden_unit_learns_what_pairs_cannot(options):
    """Under noisy parity every pair is independent, so a visible machine stays at -3 log 2."""
    rows = every_row([2] * 3)
    weights = np.where(rows.sum(axis=1) % 2, 25, 225)
    visible = BoltzmannMachine(method="exact").fit(rows, sample_weight=weights)
    assert visible.score(rows, sample_weight=weights) == pytest.approx(-3 * np.log(2))
    hidden = BoltzmannMachine(4, random_state=0, **options).fit(rows, sample_weight=weights)
    assert hidden.score(rows, sample_weight=weights) > -1.9  # the entropy is 1.711


def test_weight_decay_balances_the_gradient():
    rows, weights = oracles.some_data([2] * 4)
    machine = BoltzmannMachine(1, method="exact", weight_decay=0.01, tol=1e-7, random_state=0)
    machine.fit(rows, sample_weight=weights)
    excess = machine.sufficient_statistics(rows, weights)[1] - machine.sufficient_statistics()[1]
    assert_allclose(excess, 0.01 * machine.weights_, atol=1e-6)
    assert (machine.converged_, machine.n_parameters_) == (True, 15)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BoltzmannMachine.from_parameters([[0, 1], [0, 0]], [0, 0]), "must be symmetric"),
        (lambda: BoltzmannMachine.from_parameters(np.eye(2), [0, 0]), "zero on the diagonal"),
        (lambda: BoltzmannMachine.from_parameters(np.zeros((3, 3)), [0, 0]), "shape"),
        (lambda: random_bipartite([2] * 27, 0).log_partition(), "too large to enumerate"),
        (lambda: random_bipartite([2], 40).transform([[0]]), "40 hidden units"),
        (lambda: BoltzmannMachine(method="exact").fit(np.eye(40)), "method='pcd'"),
        (lambda: BoltzmannMachine(10**6).fit(np.eye(2)), "limit is 4,096"),
        (lambda: random_bipartite([2, 2], 1).energy([[0, 1]]), "each of the 3 units"),
        (lambda: random_bipartite([2, 2], 0).gibbs([[0, 0.5]]), "0 or 1"),
        (lambda: random_bipartite([3], 0).gibbs([[1, 1]]), "at most one unit"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()
