"""Noisy-OR networks against sums over every state of the causes."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp

from pylod import NoisyOrNetwork
from pylod.belief.noisy_or import inference
from pylod.belief.noisy_or.findings import Findings
from pylod.belief.noisy_or.network import Network


def random_network(n_causes, n_findings, seed=0, density=0.4):
    rng = np.random.default_rng(seed)
    links = rng.uniform(0.2, 0.95, (n_causes + 1, n_findings))
    links[:-1] *= rng.random((n_causes, n_findings)) < density
    links[-1] /= 20
    return Network(rng.uniform(0.1, 0.4, n_causes), links)


def as_model(network, **params):
    parts = network.priors, network.activations, network.leaks
    return NoisyOrNetwork.from_parameters(*parts, **params)


def padded(network, n_causes=21):
    """The same distribution of rows, with too many causes to enumerate: the new ones do nothing."""
    n_new = n_causes - network.n_causes
    idle = np.zeros((n_new, len(network.leaks)))
    links = np.vstack([network.activations, idle, network.leaks])
    return Network(np.append(network.priors, np.full(n_new, 0.1)), links)


def some_codes(network, n, gaps=0.2, seed=1):
    rng = np.random.default_rng(seed)
    codes = network.draw_findings(network.draw_causes(n, rng), rng)
    codes[rng.random(codes.shape) < gaps] = -1
    return codes


def with_nan(codes):
    return np.where(codes < 0, np.nan, codes)


class Oracle:
    def __init__(self, network, codes):
        self.codes = codes
        self.states = states = np.array(list(product([0, 1], repeat=network.n_causes)))
        self.log_prior = np.log(np.where(states, network.priors, 1 - network.priors)).sum(axis=1)
        log_off = np.log1p(-states[:, :, None] * network.activations).sum(axis=1)
        log_off += np.log1p(-network.leaks)
        self.on = -np.expm1(log_off)
        joint = self.log_prior + (codes == 1) @ np.log(self.on).T + (codes == 0) @ log_off.T
        self.log_likelihood = logsumexp(joint, axis=1)
        self.posterior = np.exp(joint - self.log_likelihood[:, None])
        self.marginals = self.posterior @ states

    def tallies(self, weights):
        mass, y = weights[:, None] * self.posterior, np.c_[self.states, np.ones(len(self.states))]
        blame = y.T @ (mass.T @ (self.codes == 1) / self.on)
        return blame, (mass @ y).T @ (self.codes >= 0), mass.sum(axis=0) @ y


def matched(found, true):
    """Each true cause's correlation with the cause that stands for it."""
    correlations = np.corrcoef(true, found)[: len(true), len(true) :]
    return correlations[linear_sum_assignment(-correlations)]


@pytest.mark.parametrize(("n_causes", "n_findings"), [(1, 1), (3, 7), (6, 90), (9, 150)])
def test_enumeration_matches_the_oracle(isa, n_causes, n_findings):
    network = random_network(n_causes, n_findings)
    codes, weights = some_codes(network, 30), np.linspace(0.5, 3, 30)
    codes[0], codes[1], codes[2] = -1, 0, 1
    oracle, problem = Oracle(network, codes), network.given(Findings.from_codes(codes), 2)
    assert_allclose(problem.enumerate(with_posterior=True)[2], oracle.posterior, 1e-10, 1e-300)
    log_likelihood, marginals, _, tallies = problem.enumerate(weights)
    assert_allclose(log_likelihood, oracle.log_likelihood, atol=1e-11)
    assert_allclose(marginals, oracle.marginals, atol=1e-12)
    for found, expected in zip(tallies, oracle.tallies(weights), strict=True):
        assert_allclose(found, expected, 1e-10, 1e-12)


def test_annealed_chains_match_the_oracle(isa):
    network = random_network(10, 60, density=0.3)
    codes = some_codes(network, 4)
    oracle = Oracle(network, codes)
    particles = inference.anneal(network, Findings.from_codes(codes), 300, 30, 0, 1)
    ratios = np.exp(particles.log_weights - oracle.log_likelihood[:, None])
    stderr = ratios.std(axis=1) / np.sqrt(300)
    assert (np.abs(ratios.mean(axis=1) - 1) < 4 * stderr).all()
    assert stderr.max() < 0.15
    assert_allclose(particles.mean_marginals, oracle.marginals, atol=0.04)


def test_drawn_tallies_are_those_of_the_states_reached(isa):
    network = random_network(10, 60)
    codes, weights = some_codes(network, 40), np.linspace(0.5, 3, 40)
    rows, states = Findings.from_codes(codes), np.zeros((40, 10), np.uint8)
    tallies = network.given(rows, 2).draw_tallies(states, rows.keys, 0, weights)
    oracle = Oracle(network, codes)
    oracle.posterior = (states[:, None] == oracle.states).all(axis=2)
    assert states.any()
    for found, expected in zip(tallies, oracle.tallies(weights), strict=True):
        assert_allclose(found, expected, 1e-10, 1e-12)


def test_a_cause_is_worth_what_the_likelihood_loses_without_it(isa):
    network = random_network(9, 12)
    codes = some_codes(network, 3)
    rows, states = Findings.from_codes(codes), np.zeros((3, 9), np.uint8)
    losses = network.given(rows, 1).appraise(states, rows.keys, 0, 10_000)
    for cause in range(9):
        rest = network.select(np.delete(np.arange(9), cause))
        rest.links[-1] += (1 - rest.leaks) * network.priors[cause] * network.activations[cause]
        lost = Oracle(network, codes).log_likelihood - Oracle(rest, codes).log_likelihood
        assert_allclose(losses[:, cause], lost, atol=0.05)


def test_the_defaults_find_the_causes():
    network = random_network(5, 30)
    X = with_nan(some_codes(network, 2000))
    model = NoisyOrNetwork(5, random_state=0).fit(X)
    assert matched(model.activations_, network.activations).min() > 0.98
    assert 0 < model.score(X) - as_model(network).score(X) < 0.1
    assert (np.diff(model.cause_probabilities_) <= 0).all()
    assert model.converged_
