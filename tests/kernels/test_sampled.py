import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from pylod._kernels import sampled
from pylod._kernels.shapes import Shape
from tests import oracles
from tests.kernels.shapes import shape_of

N_LEVELS, LATENTS = [2, 3], (2, 3)


def one_step(n_starts, product_prior, n_threads):
    rng = np.random.default_rng(0)
    prior, emissions = oracles.random_model(rng, N_LEVELS, LATENTS, product_prior, 3.0)
    shares, logits = rng.dirichlet(np.ones(6)), rng.normal(size=(6, 5))
    parameters = np.stack([oracles.as_table(prior, emissions)] * n_starts)
    learnt = np.stack([logits] * n_starts)
    sampled.wake_sleep(
        shape_of(N_LEVELS, LATENTS, product_prior),
        oracles.all_states(N_LEVELS).astype(np.int16),
        shares,
        parameters,
        learnt,
        pseudo_count=0,
        n_steps=1,
        seed=0,
        n_threads=n_threads,
    )
    return (prior, emissions, shares, logits), parameters, learnt


def recognition(logits):
    return softmax(logits[..., :2], axis=-1), softmax(logits[..., 2:], axis=-1)


@pytest.mark.parametrize("product_prior", [False, True])
def test_the_mean_step_is_the_exact_one(product_prior, isa):
    (prior, emissions, shares, logits), parameters, learnt = one_step(2000, product_prior, 2)
    states = oracles.all_states(N_LEVELS)

    # Wake: the first step gives a fifth of the weight to p̃(x) r(y|x).
    first, second = recognition(logits)
    woken = shares[:, None] * (first[:, :, None] * second[:, None, :]).reshape(6, 6)
    totals = 0.8 * prior.ravel() + 0.2 * woken.sum(axis=0)
    emissions = [
        (0.8 * prior.reshape(-1, 1) * table + 0.2 * woken.T @ np.eye(k)[column]) / totals[:, None]
        for table, column, k in zip(emissions, states.T, N_LEVELS, strict=True)
    ]
    prior = oracles.factorised(totals, LATENTS) if product_prior else totals
    assert_allclose(parameters.mean(axis=0), oracles.as_table(prior, emissions), atol=0.004)

    # Sleep: 256 small steps up the gradient, on dreams from the model that waking left.
    log_p, posterior = oracles.infer(prior, emissions, states)
    joint = posterior.reshape(6, 2, 3)
    target = np.hstack([joint.sum(axis=2), joint.sum(axis=1)])
    for _ in range(256):
        logits = logits + 0.3 * np.exp(log_p)[:, None] * (target - np.hstack(recognition(logits)))
    # The steps' own noise bends the mean a little, through the curvature of softmax.
    got = np.hstack([table.mean(axis=0) for table in recognition(learnt)])
    assert_allclose(got, np.hstack(recognition(logits)), atol=0.02)


def test_every_thread_count_gives_the_same_bits(isa, n_threads):
    _, *expected = one_step(9, True, 1)
    _, *got = one_step(9, True, n_threads)
    assert_array_equal(got[0], expected[0])
    assert_array_equal(got[1], expected[1])
    assert not np.array_equal(got[0][0], got[0][1])


def test_a_model_with_more_than_tables_is_refused():
    """The learner keeps counts for the tables alone, so a chain's M-step would read past them."""
    chain = "chain_prior", (), 0, [1, 0, 0, 1, 1, 1, 1]
    shape = Shape([2], [2], [chain, ("free_tables", [0], 0, ())])
    codes, parameters = np.zeros((1, 1), np.int16), np.full((1, *shape.table), 0.5)
    settings = {"pseudo_count": 0, "n_steps": 1, "seed": 0}
    with pytest.raises(ValueError, match="must be a table"):
        sampled.wake_sleep(shape, codes, np.ones(1), parameters, np.zeros((1, 2, 2)), **settings)
