"""One update of the training kernel on a huge batch, against the exact expected gradient."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from pylod import RBM, DeepBeliefNet, SigmoidBeliefNet
from pylod._kernels.layers import Network, Projection
from pylod.belief.distributions.bipartite import Affine
from tests.belief import oracles
from tests.belief.oracles import conditional, marginal, random_rbm

N_ROWS = 100_000
NOISE = 4 * np.sqrt(0.5 / N_ROWS)  # four standard errors of a difference of two means of bits
ONE_PLAIN_STEP = {
    "solver": "sgd",
    "learning_rate": 1.0,
    "momentum": 0.0,
    "centring": False,
    "batch_size": N_ROWS,
    "random_state": 0,
}


def data(counts):
    rows, weights = oracles.some_data(counts)
    return rows, weights / weights.sum()


def with_ones(states):
    return np.column_stack([states, np.ones(len(states))])


def directed_gradient(pairs, given, outcomes, weights, bias):
    """Of Σ pairs[i, j] log p(outcomes[j] | given[i]), with the bias as a last row."""
    predicted = pairs.sum(axis=1, keepdims=True) * oracles.transition(
        given, weights, bias, outcomes
    )
    return with_ones(given).T @ (pairs - predicted) @ outcomes


def parameters(net):
    down = [np.vstack([w.T, b]) for w, b in zip(net.weights_, net.biases_, strict=False)]
    up = map(np.vstack, zip(net.recognition_weights_, net.recognition_biases_, strict=True))
    return down, list(up), net.biases_[-1]


@pytest.mark.parametrize(("method", "n_steps"), [("cd", 1), ("cd", 3), ("pcd", 2)])
@pytest.mark.parametrize("counts", [[2] * 4, [2, 3, 3]])
def test_contrastive_divergence(isa, counts, method, n_steps):
    rbm, (rows, shares) = random_rbm(counts, 2), data(counts)
    joint, before = oracles.rbm_joint(rbm), (rbm.weights_, rbm.visible_bias_, rbm.hidden_bias_)
    up, down = conditional(joint), conditional(joint.T)
    rbm.set_params(method=method, n_gibbs_steps=n_steps, weight_decay=0.1, **ONE_PLAIN_STEP)
    chains = shares @ np.linalg.matrix_power(up @ down, n_steps)
    if method == "pcd":
        # The chains go on from call to call, so without learning they reach the model itself.
        rbm.set_params(learning_rate=0.0, n_gibbs_steps=12).partial_fit(rows, None, shares * N_ROWS)
        rbm.set_params(learning_rate=1.0, n_gibbs_steps=n_steps)
        chains = joint.sum(axis=1)
    rbm.partial_fit(rows, sample_weight=shares * N_ROWS)
    excess, x, y = (shares - chains)[:, None] * up, oracles.every_state(counts), oracles.bits(2)
    assert_allclose(rbm.weights_ - before[0], x.T @ excess @ y - 0.1 * before[0], atol=NOISE)
    assert_allclose(rbm.visible_bias_ - before[1], excess.sum(axis=1) @ x, atol=NOISE)
    assert_allclose(rbm.hidden_bias_ - before[2], excess.sum(axis=0) @ y, atol=NOISE)


@pytest.mark.parametrize("sizes", [(2,), (2, 2)])
def test_wake_trains_the_generative_weights_and_sleep_the_recognition_weights(isa, sizes):
    rows, shares = data([2] * 4)
    net = SigmoidBeliefNet(sizes, max_iter=5, learning_rate=0.5, centring=False, random_state=0)
    net.fit(rows, sample_weight=1000 * shares[::-1])
    # Recognition weights that are far from the posterior leave sleep much to do.
    wrong = tuple(Affine(-weights, 1 - bias) for weights, bias in net._net.lower_up)
    net._net = replace(net._net, lower_up=wrong)
    down, up, prior = parameters(net)
    states, dreams = oracles.layer_states(net), oracles.generative_joint(net)
    awake = (oracles.recognition_joint(net).T * shares).T
    net.set_params(**ONE_PLAIN_STEP).partial_fit(rows, sample_weight=shares * N_ROWS)
    new_down, new_up, new_prior = parameters(net)
    for k in range(len(sizes)):
        wake = marginal(awake, k, k + 1).T, states[k + 1], states[k], down[k][:-1], down[k][-1]
        sleep = marginal(dreams, k, k + 1), states[k], states[k + 1], up[k][:-1], up[k][-1]
        assert_allclose(new_down[k] - down[k], directed_gradient(*wake), atol=NOISE)
        assert_allclose(new_up[k] - up[k], directed_gradient(*sleep), atol=NOISE)
    expected = marginal(awake, len(sizes)) @ states[-1] - expit(prior)
    assert_allclose(new_prior - prior, expected, atol=NOISE)


def test_reweighted_up_down_tends_to_the_gradient_of_the_likelihood():
    net = DeepBeliefNet.from_rbms([random_rbm([2, 3], 2, scale=0.6), random_rbm([2, 2], 2, seed=1)])
    (rows, shares), (down, up, _) = data([2, 3]), parameters(net)
    states, joint = oracles.layer_states(net), oracles.generative_joint(net)
    awake = (joint.T * shares / marginal(joint, 0)).T
    net.set_params(**ONE_PLAIN_STEP | {"batch_size": 5000, "n_gibbs_steps": 20})
    net.fine_tune(rows, shares * 5000, max_iter=1, learning_rate=1.0, n_samples=50)
    new_down, new_up, _ = parameters(net)
    wake = marginal(awake, 0, 1).T, states[1], states[0], down[0][:-1], down[0][-1]
    both = marginal(awake + joint, 0, 1), states[0], states[1], up[0][:-1], up[0][-1]
    top = states[2].T @ marginal(awake - joint, 1, 2).T @ states[1]
    assert_allclose(new_down[0] - down[0], directed_gradient(*wake), atol=0.01)
    assert_allclose(new_up[0] - up[0], directed_gradient(*both), atol=0.03)
    assert_allclose((new_down[1] - down[1])[:-1], top, atol=0.03)


@pytest.mark.parametrize("adaptive", [False, True])
def test_centring_momentum_and_the_falling_rate_across_panels(isa, n_threads, adaptive):
    """Huge visible biases fix where the chains go, so that a NumPy twin can follow every step."""
    generator, n_visible, n_hidden = np.random.default_rng(0), 150, 70
    weights = generator.normal(0, 0.1, (n_visible, n_hidden))
    fantasy = generator.random(n_visible) < 0.3
    bias = [np.where(fantasy, 60.0, -60.0), generator.normal(size=n_hidden)]
    centre = [generator.random(n_visible), generator.random(n_hidden)]
    rows = (generator.random((900, n_visible)) < 0.2).astype(np.uint8)
    network = Network(
        [np.arange(n_visible) + 1, np.arange(n_hidden) + 1],
        [Projection(weights, bias[1], {"centre": centre[0]})],
        [Projection(weights.T, bias[0], {"centre": centre[1]})],
    )
    settings = {"batch_size": 400, "n_gibbs_steps": 1, "n_samples": 1, "persistent": True}
    settings |= {"learn_directed": False, "fill_gaps": False, "adaptive": adaptive, "momentum": 0.6}
    settings |= {"first_rate": 0.006, "last_rate": 0, "weight_decay": 0.1, "centre_rate": 0.2}
    chains = np.zeros((400, n_hidden), np.uint8)
    assert network.train(rows, np.arange(900), chains, 0, settings, 0, n_threads) == 3

    first, means, squares = weights, [0, 0, 0], [0, 0, 0]
    for t, (x, rate) in enumerate(zip(np.split(rows, 3), [0.006, 0.004, 0.002], strict=True), 1):
        y, dreamt = expit(x @ weights + bias[1]), expit(fantasy @ weights + bias[1])
        pairs = (x - centre[0]).T @ (y - centre[1]) / 300
        pairs -= np.outer(fantasy - centre[0], dreamt - centre[1]) + 0.1 * weights
        steps = []
        for i, gradient in enumerate([pairs, x.mean(axis=0) - fantasy, y.mean(axis=0) - dreamt]):
            means[i] = 0.6 * means[i] + 0.4 * gradient
            squares[i] = 0.999 * squares[i] + 0.001 * gradient**2
            scale = np.sqrt(squares[i] / (1 - 0.999**t) + 1e-8) if adaptive else 1
            steps.append(rate * means[i] / (1 - 0.6**t) / scale)
        weights = weights + steps[0]
        bias = [
            bias[0] + steps[1] - steps[0] @ centre[1],
            bias[1] + steps[2] - centre[0] @ steps[0],
        ]
        centre = [
            0.8 * old + 0.2 * new.mean(axis=0) for old, new in zip(centre, (x, y), strict=True)
        ]

    found, hidden_bias = network.up[0].parameters()
    mirrored, visible_bias = network.down[0].parameters()
    assert_array_equal(found, mirrored.T)
    # Adam's rough square root is good to 0.2%, and later gradients feel that.
    error = 0.01 if adaptive else 1e-4
    assert np.abs(found - weights).mean() < error * np.abs(weights - first).mean()
    assert_allclose(hidden_bias, bias[1], atol=error / 10)
    assert_allclose(visible_bias, bias[0], atol=error / 2)


def test_chunks_of_any_size_make_one_pass_in_scaled_batches():
    """The chains stay at 0 and every row is 1, so each update moves the bias by the rate."""
    rbm = RBM.from_parameters([[0.0]], [-100.0], [-100.0])
    rbm.set_params(**ONE_PLAIN_STEP | {"batch_size": 10, "learning_rate": 0.25})
    for n_rows, n_updates in [(3, 1), (10, 1), (1000, 100), (11, 2)]:
        before = rbm.visible_bias_[0]
        rbm.partial_fit(np.ones((n_rows, 1)))
        assert rbm.visible_bias_[0] - before == pytest.approx(0.25 * n_updates, abs=1e-3)
