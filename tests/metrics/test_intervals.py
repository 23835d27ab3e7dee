import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logsumexp

import pylod
from pylod.data.cases import enumerate_states
from pylod.metrics.dispatch import as_encoder
from pylod.metrics.normaliser import least_mean
from pylod.metrics.proposal import StateProposal
from tests.metrics.traps import random_rbm, trap


def coverage(estimates, exact):
    return np.mean([estimate.low <= exact <= estimate.high for estimate in estimates])


def rms_error(estimates, exact):
    return np.sqrt(np.mean([(estimate.value - exact) ** 2 for estimate in estimates]))


def over_seeds(n_seeds, *arguments, **options):
    return [pylod.estimate_lod(*arguments, **options, random_state=s) for s in range(n_seeds)]


@pytest.fixture
def always_sample(monkeypatch):
    """Makes a small RBM sample f(x), as a large one must."""
    monkeypatch.setattr("pylod.belief.inference.encoders.MAX_STATES_FOR_MANY_ROWS", 1)


@pytest.mark.parametrize("chance", [0.5, 0.03, 0.002])
def test_the_bound_on_a_mean_holds_for_skewed_values_on_both_sides(chance):
    samples = (np.random.default_rng(0).random((150, 500)) < chance).astype(float)
    lows = np.array([least_mean(sample) for sample in samples])
    highs = np.array([1 - least_mean(1 - sample) for sample in samples])
    assert (lows > chance).mean() <= 0.025
    assert (highs < chance).mean() <= 0.025
    assert np.median(highs - lows) < 8 * np.sqrt(chance * (1 - chance) / 500) + 0.02


@pytest.mark.parametrize("n_levels", [[2, 3, 6], [2, 2, 2]])
def test_the_proposal_draws_what_its_weights_assume(n_levels):
    rng = np.random.default_rng(0)
    emissions = [rng.dirichlet(np.full(n, 0.3), 3) for n in n_levels]
    model = pylod.SLModel.from_parameters([0.6, 0.3, 0.1], emissions)
    encoder = as_encoder(model)
    proposal = StateProposal(encoder, encoder.cases(model.sample(9, 0)[0], None), rng)
    [(codes, log_weights)] = proposal.draws(200_000, rng)
    mass = np.bincount(np.ravel_multi_index(codes.T, n_levels), np.exp(log_weights)) / 200_000
    np.testing.assert_allclose(mass, 1 / np.prod(n_levels), rtol=0.08)
    assert log_weights.max() <= np.log(2)


def assert_calibrated(model, X, n_seeds):
    exact, estimates = pylod.lod(model, X), over_seeds(n_seeds, model, X, n_draws=2000)
    assert coverage(estimates, exact) >= 0.95
    assert max(estimate.high - estimate.low for estimate in estimates) < 0.25
    assert 0.5 < np.mean([e.stderr for e in estimates]) / rms_error(estimates, exact) < 2


def test_coverage_on_made_up_classes():
    emissions = np.random.default_rng(0).dirichlet(np.ones(3), (8, 3))
    model = pylod.SLModel.from_parameters([0.6, 0.3, 0.1], list(emissions))
    assert_calibrated(model, model.sample(300, random_state=0)[0], 20)


@pytest.mark.parametrize(("name", "n_states"), [("nltcs", 16), ("election", 4)])
def test_coverage_on_real_data(data_dir, name, n_states):
    if name == "nltcs":
        X = np.load(data_dir / "density/nltcs.npz")["valid"]
    else:
        X = pd.read_csv(data_dir / "surveys/election.csv").iloc[:, :12].dropna().to_numpy()
    assert_calibrated(pylod.SLModel(n_states, n_init=1, random_state=0).fit(X), X, 60)


def test_the_trap_has_the_lod_that_it_claims():
    model, X, exact = trap(16, 0.999)
    assert pylod.lod(model, X) == pytest.approx(exact, abs=1e-9)


@pytest.mark.parametrize(("n_bits", "rate"), [(40, 0.999), (784, 0.7)])
def test_coverage_where_uniform_draws_all_fall_into_a_near_empty_class(n_bits, rate):
    model, X, exact = trap(n_bits, rate)
    uniform = np.random.default_rng(0).integers(2, size=(2000, n_bits))
    assert (model.predict(uniform) == 0).all()
    estimates = over_seeds(20, model, X, n_draws=2000)
    assert coverage(estimates, exact) >= 0.95
    assert rms_error(estimates, exact) < 0.5  # uniform draws alone are 3 nats too low
    assert min(estimate.stderr for estimate in estimates) > 0.1


def test_the_interval_holds_even_if_no_draw_leaves_the_near_empty_class():
    model, X, exact = trap(784, 0.7)
    blind = pylod.make_encoder(model.predict_proba, model.prior_, categories=[[0, 1]] * 784)
    estimate = pylod.estimate_lod(blind, np.zeros((1, 784), int), n_draws=500, random_state=0)
    exact += pylod.latent_surprise(model, np.zeros((1, 784), int))[0]
    exact -= pylod.latent_surprise(model, X).mean() - np.log(len(X))
    assert estimate.value < exact - 2
    assert estimate.low < exact < estimate.high


@pytest.mark.parametrize("kind", ["recognition", "stack", "rbm", "zeros"])
def test_every_kind_of_table_encoder(kind):
    X = random_rbm(13, 4, 1.5).sample(400, random_state=0)[0]
    options = {"n_init": 1, "random_state": 0}
    model = {
        "recognition": lambda: pylod.CIModel(2, **options).fit(X),
        "stack": lambda: pylod.Stack(
            [pylod.ILModel(3, **options), pylod.SLModel(2, **options)]
        ).fit(X),
        "rbm": lambda: random_rbm(13, 4, 1.5),
        "zeros": lambda: pylod.SLModel.from_parameters([0.9, 0.1, 0], [np.eye(2)[[0, 1, 1]]] * 13),
    }[kind]()
    posterior = "recognition" if kind == "recognition" else "generative"
    exact = pylod.lod(model, X, posterior=posterior)
    estimates = over_seeds(5, model, X, posterior=posterior, n_draws=4000)
    assert coverage(estimates, exact) == 1
    assert rms_error(estimates, exact) < 0.03
    summed = pylod.estimate_lod(model, X, posterior=posterior)
    assert summed == pytest.approx((exact, 0, exact, exact))


def test_a_seed_repeats_on_any_threads(n_threads):
    model, X, _ = trap(100, 0.9)
    expected = pylod.estimate_lod(model.set_params(n_threads=1), X, n_draws=5000, random_state=3)
    model.set_params(n_threads=n_threads)
    assert pylod.estimate_lod(model, X, n_draws=5000, random_state=3) == expected


@pytest.mark.usefixtures("always_sample")
@pytest.mark.parametrize(("n_visible", "error"), [(8, 0.05), (15, 0.2)])
def test_coverage_with_sampled_surprise(n_visible, error):
    rbm = random_rbm(n_visible, 10, 0.5)
    X = np.random.default_rng(0).integers(2, size=(100, n_visible))
    exact = pylod.lod(rbm, X)
    estimates = over_seeds(25, rbm, X, n_draws=8000)
    assert coverage(estimates, exact) >= 0.9
    assert rms_error(estimates, exact) < error
    assert all(0 < estimate.stderr < 2 * error for estimate in estimates)


def test_sampled_surprise_is_unbiased_for_an_rbm():
    rbm, rng = random_rbm(30, 8, 0.8), np.random.default_rng(0)
    X, states = rng.integers(2, size=(6, 30)), enumerate_states([2] * 8)
    log_prior = states @ rbm.hidden_bias_
    log_prior += np.logaddexp(0, states @ rbm.weights_.T + rbm.visible_bias_).sum(axis=1)
    on = expit(X @ rbm.weights_ + rbm.hidden_bias_)[:, None]
    expected = -np.where(states, on, 1 - on).prod(axis=2) @ log_prior
    draws = as_encoder(rbm).sample_surprise(X.astype(np.int16), 40_000, rng)
    assert (np.abs(draws.mean(axis=1) - expected) < 4 * draws.std(axis=1) / 200).all()
    offset = as_encoder(rbm).estimate_offset(rng)
    assert offset.value == pytest.approx(logsumexp(log_prior))


@pytest.mark.parametrize("cls", [pylod.SigmoidBeliefNet, pylod.DeepBeliefNet])
def test_sampled_surprise_is_unbiased_for_the_top_of_a_deep_net(cls):
    X, rng = random_rbm(9, 4, 2).sample(300, random_state=0)[0], np.random.default_rng(0)
    encoder = as_encoder(cls((5, 4), random_state=0).fit(X), "recognition")
    codes = encoder.encode(X[:6])
    draws = encoder.sample_surprise(codes, 10_000, rng) + encoder.estimate_offset(rng).value
    error = np.abs(draws.mean(axis=1) - encoder.surprise(codes))
    assert (error < 4 * draws.std(axis=1) / 100 + 1e-9).all()


def test_a_sum_that_few_draws_carry_has_only_a_lower_bound():
    rbm = random_rbm(200, 80, 0.8)
    X = np.random.default_rng(0).integers(2, size=(20, 200))
    with pytest.warns(UserWarning, match="a lower bound and no value"):
        estimate = pylod.estimate_lod(rbm, X, n_draws=3000, random_state=0)
    assert np.isnan(estimate.value)
    assert 0 < estimate.low < estimate.high == np.inf
    with pytest.warns(UserWarning, match="a lower bound and no value"):
        both = pylod.bootstrap_lod(rbm, X, n_draws=3000, n_resamples=50, random_state=0)
    assert np.isnan(both.value)
    assert 0 < both.low < estimate.low


def test_the_bootstrap_covers_the_population_when_patterns_recur():
    patch, rng = pylod.datasets.load_mnist_patches()["r12c10"], np.random.default_rng(0)
    X, shares = patch.X, patch.sample_weight / 60_000
    model = pylod.SLModel(4, n_init=1, random_state=0).fit(X, sample_weight=patch.sample_weight)
    samples = rng.multinomial(60_000, shares, 100)
    for bootstrap, measure in [
        (pylod.bootstrap_lod, pylod.lod),
        (pylod.bootstrap_mutual_information, pylod.mutual_information),
    ]:
        estimates = [bootstrap(model, X, n, n_resamples=200, random_state=rng) for n in samples]
        exact = measure(model, X, shares)
        assert coverage(estimates, exact) >= 0.88
        assert 0.75 < np.mean([e.stderr for e in estimates]) / rms_error(estimates, exact) < 1.3
        assert estimates[0].value == pytest.approx(measure(model, X, samples[0]))


def test_the_bootstrap_gives_the_spread_between_samples_when_every_row_is_distinct():
    prior, rng = [0.9, 0.1], np.random.default_rng(0)
    encoder = pylod.make_encoder(lambda X: X[:, 0] % 2, prior, categories=[range(2000)])
    samples = [rng.choice(2000, (100, 1), replace=False) for _ in range(200)]
    spread = np.std([pylod.lod(encoder, X) for X in samples])
    estimates = [
        pylod.bootstrap_lod(encoder, X, n_resamples=200, random_state=rng) for X in samples[:20]
    ]
    assert np.mean([estimate.stderr for estimate in estimates]) == pytest.approx(spread, rel=0.2)
    assert all(estimate.low < estimate.value < estimate.high for estimate in estimates)


def test_the_bootstrap_includes_the_error_of_an_estimated_lod():
    model, X, _ = trap(100, 0.9)
    alone = pylod.estimate_lod(model, X, n_draws=1000, random_state=0)
    both = pylod.bootstrap_lod(model, X, n_draws=1000, random_state=0)
    assert both.low <= alone.low < both.value == alone.value < alone.high <= both.high


def test_bad_options():
    model, X, _ = trap(8, 0.9)
    for function in pylod.estimate_lod, pylod.bootstrap_lod, pylod.explain_lod:
        for name, value in ("n_draws", 1), ("n_draws", 10**12):
            with pytest.raises(ValueError, match=name):
                function(model, X, **{name: value})
    for function in pylod.bootstrap_lod, pylod.bootstrap_mutual_information:
        with pytest.raises(ValueError, match="needs from 2 to"):
            function(model, X, pylod.Frequencies(np.full(len(X), 1 / len(X))))
        with pytest.raises(ValueError, match="n_resamples"):
            function(model, X, n_resamples=2)
