import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pylod import MarkovChain, UnrolledChain
from pylod._kernels import markov
from tests.belief import oracles
from tests.belief.oracles import assert_drawn_from, every_row, numbers

CYCLE = np.roll(np.eye(3), 1, axis=1)
TARGET = np.random.default_rng(0).dirichlet(np.ones(12)).reshape(2, 3, 2)


def random_chain(n, seed=0):
    return MarkovChain(np.random.default_rng(seed).dirichlet(np.ones(n), n))


def ladder(n, up, down):
    """A birth-and-death chain, whose equilibrium is proportional to (up / down) ** state."""
    transition = up * np.eye(n, k=1) + down * np.eye(n, k=-1)
    return MarkovChain(transition + np.diag(1 - transition.sum(axis=1)))


@pytest.mark.parametrize("n_steps", [0, 1, 4, 37])
def test_evolve(n_steps):
    chain, start = ladder(5, 0.01, 0.02), np.array([0.5, 0, 0, 0.2, 0.3])
    expected = start @ np.linalg.matrix_power(chain.transition, n_steps)
    assert_allclose(chain.evolve(start, n_steps), expected, rtol=1e-12)
    assert_allclose(chain.evolve(start, 10**18), chain.stationary(), rtol=1e-12)


def test_equilibrium_matches_quantecon(isa):
    quantecon = pytest.importorskip("quantecon")
    generator = np.random.default_rng(0)
    rates = generator.random((40, 40)) * 10.0 ** -generator.integers(0, 5, (40, 40))
    chain = MarkovChain(oracles.conditional(rates * np.logspace(0, -85, 40)))
    expected = quantecon.gth_solve(chain.transition, use_jit=False)
    assert expected.min() < 1e-80
    assert_allclose(chain.stationary(), expected, rtol=1e-13)


def test_equilibrium_has_the_same_bits_on_any_number_of_threads():
    transition = random_chain(800).transition
    found = [markov.equilibrium(transition, n) for n in (1, 2, 7)]
    assert_allclose(found[0] @ transition, found[0], rtol=1e-12)
    assert_array_equal(found[0], found[1])
    assert_array_equal(found[0], found[2])


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_equilibrium_spanning_more_than_the_range_of_doubles(order):
    chain = MarkovChain(ladder(50, 0.5e-10, 0.5).transition[order, order])
    expected = 1e-10 ** np.arange(30) * (1 - 1e-10)
    assert_allclose(chain.stationary()[order][:30], expected, rtol=1e-13)
    assert chain.is_reversible()


@pytest.mark.parametrize(
    ("transition", "is_irreducible", "is_ergodic", "equilibrium"),
    [
        ([[1]], True, True, [1]),
        (CYCLE, True, False, [1 / 3] * 3),
        ([[0, 1, 0], [0.5, 0, 0.5], [1, 0, 0]], True, True, [0.4, 0.4, 0.2]),
        ([[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 1, 0]], False, False, [0, 2 / 3, 1 / 3]),
    ],
)
def test_classification(transition, is_irreducible, is_ergodic, equilibrium):
    chain = MarkovChain(transition)
    assert (chain.is_irreducible(), chain.is_ergodic()) == (is_irreducible, is_ergodic)
    assert_allclose(chain.stationary(), equilibrium)


def test_imbalance_is_seen_among_rare_states():
    transition = np.zeros((4, 4))
    transition[0, :2] = 1, 1e-40
    transition[1:, 1:] = CYCLE
    transition[1, [0, 2]] = 0.5
    assert not MarkovChain(transition).is_reversible()


def test_time_reversal():
    chain = random_chain(4)
    flow = chain.stationary()[:, None] * chain.transition
    assert not chain.is_reversible()
    assert_allclose(chain.reversed().transition, oracles.conditional(flow.T))
    assert_allclose(MarkovChain(CYCLE).reversed().transition, CYCLE.T)


def test_a_path_has_one_probability_wherever_it_is_read_from():
    chain, path = random_chain(4), [2, 0, 0, 3, 1]
    steps = [chain.transition[pair] for pair in itertools.pairwise(path)]
    expected = np.log(chain.stationary()[2] * np.prod(steps))
    assert_allclose([chain.log_path_probability(path, origin) for origin in range(5)], expected)
    assert MarkovChain(CYCLE).log_path_probability([0, 2], 1) == -np.inf


def test_sampled_paths(isa):
    chain = MarkovChain([[0, 0.3, 0.7], [0.5, 0.5, 0], [0.2, 0, 0.8]])
    path = chain.sample(100_000, 0, start=1)
    assert path[0] == 1
    for state, row in enumerate(chain.transition):
        assert_drawn_from(path[1:][path[:-1] == state], row)
    assert_drawn_from([chain.sample(1, seed)[0] for seed in range(500)], chain.stationary())


SAMPLERS = {
    "gibbs": MarkovChain.gibbs,
    "metropolis": MarkovChain.metropolis_hastings,
    "hastings": lambda p: MarkovChain.metropolis_hastings(p, random_chain(12).transition),
    "slice": MarkovChain.slice_sampler,
}


@pytest.mark.parametrize("build", SAMPLERS.values(), ids=SAMPLERS)
@pytest.mark.parametrize("target", [TARGET, np.round(20 * TARGET), TARGET**40])
def test_samplers_are_reversible_with_the_target_as_equilibrium(build, target):
    chain = build(target)
    assert chain.is_reversible()
    assert_allclose(chain.stationary(), target.ravel() / target.sum(), rtol=1e-12)


def test_samplers_by_hand():
    metropolis = MarkovChain.metropolis_hastings([1, 2, 4]).transition
    assert_allclose(metropolis * 12, [[4, 4, 4], [2, 6, 4], [1, 2, 9]])
    slices = MarkovChain.slice_sampler([1, 2, 4]).transition
    assert_allclose(slices * 24, [[8, 8, 8], [4, 10, 10], [2, 5, 17]])
    gibbs = MarkovChain.gibbs([[1, 3], [1, 5]]).transition
    assert_allclose(gibbs[0] * 8, [3, 3, 2, 0])
    sweep = MarkovChain.gibbs([[1, 3], [1, 5]], scan="fixed").transition
    assert_allclose(sweep[0] * 24, [3, 9, 2, 10])


def test_a_fixed_sweep_keeps_the_target_without_detailed_balance():
    chain = MarkovChain.gibbs(TARGET, scan="fixed")
    assert_allclose(chain.stationary(), TARGET.ravel())
    assert not chain.is_reversible()
    with pytest.raises(ValueError, match="detailed balance"):
        chain.unroll(2)


def test_the_chain_of_an_rbm():
    rbm = oracles.random_rbm([2, 3], 3)
    joint, chain = oracles.rbm_joint(rbm), rbm.markov_chain()
    assert_allclose(chain.transition, oracles.conditional(joint) @ oracles.conditional(joint.T))
    assert_allclose(chain.stationary(), joint.sum(axis=1))
    assert chain.is_reversible()


def test_the_posterior_of_an_unrolled_chain_is_the_chain_run_upwards():
    chain = MarkovChain.slice_sampler([1, 2, 4, 9])
    model, steps = chain.unroll(3), [chain.transition] * 3
    joint = oracles.joint_downwards(chain.stationary(), steps)
    assert isinstance(model, UnrolledChain)
    assert_allclose(np.exp(model.log_joint(every_row([4] * 4))), joint.ravel())
    assert_drawn_from(numbers(model.sample(50_000, 0), [4] * 4), joint)

    posterior = joint[1] / joint[1].sum()
    assert_allclose(posterior, oracles.joint_upwards(steps)[1])
    assert_allclose(model.posterior(1), [oracles.marginal(posterior, k) for k in range(3)])
    assert_drawn_from(numbers(model.infer([1] * 50_000, 0), [4] * 3), posterior)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MarkovChain([[0.5, 0.6], [0.5, 0.5]]), "row 0 of transition sums to 1.1"),
        (lambda: MarkovChain([[1.5, -0.5], [0.5, 0.5]]), "not negative"),
        (lambda: MarkovChain([[0.5, 0.5]]), "square"),
        (lambda: MarkovChain(np.broadcast_to(1e-6, (10**6, 10**6))), "4,096 states"),
        (lambda: MarkovChain.gibbs(np.ones([2] * 13)), "4,096 states"),
        (lambda: MarkovChain.slice_sampler([0, 0]), "some mass"),
        (lambda: MarkovChain.metropolis_hastings([1, 2], CYCLE), "proposal has 3 states"),
        (lambda: MarkovChain(np.eye(2)).stationary(), "no unique equilibrium"),
        (lambda: MarkovChain([[0, 1], [0, 1]]).reversed(), "state 0 is never reached"),
        (lambda: MarkovChain([[0, 1], [0, 1]]).unroll(1).posterior(0), "never produces state 0"),
        (lambda: MarkovChain(CYCLE).sample(5, start=3), "from 0 to 2"),
        (lambda: MarkovChain(CYCLE).sample(10**12), "limit"),
        (lambda: MarkovChain(CYCLE).log_path_probability([0, -1]), "from 0 to 2"),
        (lambda: MarkovChain(CYCLE).evolve([0.5, 0.5]), "2 states"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_state_round_trip():
    model = MarkovChain.gibbs(TARGET).unroll(2)
    chain, restored = MarkovChain.__new__(MarkovChain), UnrolledChain.__new__(UnrolledChain)
    chain._restore(model.chain._state())
    restored._restore(model._state() | {"chain": chain})
    assert_array_equal(restored.posterior(3), model.posterior(3))
    with pytest.raises(ValueError, match="sums to"):
        chain._restore({"transition": np.ones((2, 2))})
