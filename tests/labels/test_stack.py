import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import rel_entr
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from pylod import CIModel, ICIModel, ILModel, SLModel, Stack, estimate_lod, lod, mutual_information
from pylod.datasets import load_mnist_patches
from pylod.labels.bijection import choose_bijection
from tests.oracles import all_states, infer

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

LEVELS = (2, 3, 4)
STATES = all_states(LEVELS)
COUNTS = np.random.default_rng(0).integers(1, 40, len(STATES)) ** 2.0
COUNTS[[3, 11]] = 0  # C must still sum over these states

LAYERS = {
    "CI-SL": [CIModel(3), SLModel(3)],
    "SL-SL": [SLModel(8), SLModel(2)],
    "IL-ICI-SL": [ILModel(2, [3, 4]), ICIModel(2, [2, 3]), SLModel(2)],
    "SL-SL-CI-SL": [SLModel(8), SLModel(4), CIModel(2), SLModel(2)],
}


@pytest.fixture(scope="module", params=LAYERS.values(), ids=LAYERS)
def stack(request):
    layers = [clone(layer).set_params(n_init=3) for layer in request.param]
    return Stack(layers, random_state=0).fit(STATES, sample_weight=COUNTS)


def bayes(model, rows):
    return infer(model.prior_, model.emissions_, rows)[1]


def rows_of(stack, layer):
    bits, sizes = stack.bijections_[layer], stack.layers_[layer].latent_shape_
    return all_states(sizes) if bits is None else bits


def joint_table(stack):
    """p(z|y) p(y|x) without p̃(x), with one axis per layer."""
    table = bayes(stack.layers_[0], STATES)
    for below, layer in enumerate(stack.layers_[1:]):
        table = table[..., None] * bayes(layer, rows_of(stack, below))
    return table


def test_scores_equal_those_of_the_joint_table(stack, isa):
    table, p = joint_table(stack), COUNTS / COUNTS.sum()
    for depth in range(1, table.ndim):
        posterior = table.sum(axis=tuple(set(range(1, table.ndim)) - {depth}))
        prior = p @ posterior
        q = np.exp(posterior @ np.log(prior))
        part = stack[:depth]
        assert lod(part, STATES, COUNTS) == pytest.approx(rel_entr(p, q / q.sum()).sum(), abs=1e-10)
        information = p @ rel_entr(posterior, prior).sum(axis=1)
        assert mutual_information(part, STATES, COUNTS) == pytest.approx(information, abs=1e-10)
        np.testing.assert_allclose(part.predict_proba(STATES), posterior, atol=1e-12)
        np.testing.assert_allclose(part.prior_, prior, atol=1e-12)
        np.testing.assert_array_equal(part.predict(STATES), posterior.argmax(axis=1))


def test_information_never_rises_from_layer_to_layer(stack):
    depths = range(1, len(stack.layers) + 1)
    assert (np.diff([mutual_information(stack[:k], STATES, COUNTS) for k in depths]) <= 1e-12).all()


def test_each_layer_is_fitted_to_the_shares_below(stack):
    for below, layer in enumerate(stack.layers_[1:]):
        score = layer.score(rows_of(stack, below), sample_weight=stack[: below + 1].prior_)
        assert layer.log_likelihood_ == pytest.approx(score, abs=1e-12)


def test_a_part_equals_a_fit_of_its_layers(stack):
    refitted = clone(stack[:-1]).fit(STATES, sample_weight=COUNTS)
    np.testing.assert_array_equal(refitted.transform(STATES), stack[:-1].transform(STATES))


def test_state_and_pickle_keep_the_stack(stack):
    restored = clone(stack)
    restored._restore(stack._state())
    for other in restored, pickle.loads(pickle.dumps(stack)):
        np.testing.assert_array_equal(other.transform(STATES), stack.transform(STATES))


@pytest.mark.parametrize(
    "damage",
    [
        {"shares": np.full(8, 0.5)},
        {"shares": np.full(4, 0.25)},
        {"bijections": []},
        {"bijections": [None]},
        {"bijections": [np.zeros((8, 3), np.int16)]},
    ],
)
def test_a_damaged_state_is_refused(damage):
    stack = Stack([SLModel(8, n_init=1), SLModel(2, n_init=1)]).fit(STATES, sample_weight=COUNTS)
    with pytest.raises(ValueError, match=r"shares|bijection"):
        clone(stack)._restore(stack._state() | damage)


def test_a_state_that_training_never_reached_has_infinite_surprise():
    start = [0.5, 0.25, 0.25], [np.eye(3)]
    layer = SLModel(3, init=start, max_iter=0, categories=[[0, 1, 2]])
    stack = Stack([layer]).fit([[0], [0], [0], [1]])
    assert lod(stack, [[0], [0], [0], [1]]) == pytest.approx(0, abs=1e-15)  # so q(2) = 0
    assert lod(stack, [[0], [2]]) == mutual_information(stack, [[0], [2]]) == np.inf


def test_the_estimate_covers_the_exact_lod():
    X = np.random.default_rng(0).random((300, 14)) < np.repeat([0.1, 0.5, 0.9], 100)[:, None]
    stack = Stack([CIModel(2, n_init=2), SLModel(2, n_init=2)], random_state=0).fit(X)
    estimate = estimate_lod(stack, X, n_draws=5000, random_state=0)
    assert estimate.low < lod(stack, X) < estimate.high < estimate.low + 0.2


def test_smoothing_counts_rows_in_every_layer():
    stack = Stack([CIModel(2), SLModel(1, smoothing=500.0)]).fit(STATES, sample_weight=COUNTS)
    first_latent = stack[:1].prior_.reshape(2, 2).sum(axis=1) * COUNTS.sum()
    expected = (first_latent + 500) / (COUNTS.sum() + 1000)
    np.testing.assert_allclose(stack.layers_[1].emissions_[0][0], expected)


def test_frames_with_words_and_gaps():
    frame = pd.DataFrame(STATES, columns=list("abc")).map("level {}".format)
    frame.loc[::5, "b"] = None
    stack = Stack([CIModel(2, handle_unknown="missing"), SLModel(2)]).set_output(transform="pandas")
    result = stack.fit_transform(frame, sample_weight=COUNTS)
    assert list(result) == ["latent0_state0", "latent0_state1"]
    pd.testing.assert_frame_equal(stack.transform(frame[list("cab")].fillna("new")), result)


def test_threads_do_not_change_the_bits(n_threads):
    def fitted(n):
        layers = [SLModel(8, n_threads=n), SLModel(3, n_threads=n)]
        return Stack(layers, random_state=1).fit(STATES, sample_weight=COUNTS).transform(STATES)

    np.testing.assert_array_equal(fitted(n_threads), fitted(1))


def two_state_fit(bits, shares):
    return SLModel(2, random_state=0).fit(bits, sample_weight=shares * 1000)


def test_swaps_end_where_no_swap_gains_and_beat_the_random_rule():
    patch = load_mnist_patches()["r12c12"]
    shares = SLModel(16, random_state=0).fit(patch.X, sample_weight=patch.sample_weight).prior_
    random, swaps = (
        choose_bijection(shares, method, np.random.default_rng(0)) for method in ("random", "swaps")
    )
    assert sorted(swaps.tolist()) == sorted(random.tolist()) == [*map(list, np.ndindex(2, 2, 2, 2))]
    judge = two_state_fit(swaps, shares)
    assert judge.log_likelihood_ > two_state_fit(random, shares).log_likelihood_
    log_p = judge.score_samples(swaps)
    gains = -np.subtract.outer(shares, shares) * np.subtract.outer(log_p, log_p)
    assert gains.max() < 1e-5


def test_the_random_rule_keeps_the_best_of_its_candidates():
    shares = np.random.default_rng(0).dirichlet(np.full(16, 0.5))
    chosen = choose_bijection(shares, "random", np.random.default_rng(0))
    rng = np.random.default_rng(1)
    others = [two_state_fit(rng.permutation(chosen), shares).log_likelihood_ for _ in range(40)]
    # The best of 20 lies below the upper quartile once in 300 times.
    assert two_state_fit(chosen, shares).log_likelihood_ > np.quantile(others, 0.75)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([], "one label model or more"),
        (SLModel(), "must be a list"),
        ([SLModel(6), SLModel(2)], r"layers\[1\] cannot be stacked.*one latent with 6 states"),
        ([CIModel(2), SLModel(2), SLModel(2)], r"layers\[2\].*one latent with 2 states"),
        ([CIModel(2), SLModel(0)], r"layers\[1\].*n_states"),
        ([CIModel(2), SLModel(2, categories=[[0, 1]] * 2)], "only the first layer"),
        ([CIModel(16), CIModel(12)], "the limit is 16,777,216"),
        ([CIModel(2), "SL"], r"layers\[1\] is a str"),
    ],
)
def test_a_layer_that_cannot_be_stacked_is_refused_before_the_data_are_read(layers, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Stack(layers).fit(None)


def test_misuse(stack):
    with pytest.raises(TypeError, match=r"layers_\[k\]"):
        stack[0]
    for part in slice(1, None), slice(0), slice(None, None, 2):
        with pytest.raises(ValueError, match="starts with its first layer"):
            stack[part]
    with pytest.raises(ValueError, match="no recognition posterior"):
        lod(stack, STATES, posterior="recognition")
    with pytest.raises(TypeError, match="pass the data X"):
        mutual_information(stack)
    with pytest.raises(NotFittedError):
        clone(stack)[:1].transform(STATES)
    with pytest.raises(ValueError, match="bijection must be one of"):
        clone(stack).set_params(bijection="best").fit(STATES)


# One check predicts values that it never trained on.
@parametrize_with_checks([Stack([CIModel(n_init=2, handle_unknown="missing"), SLModel(n_init=2)])])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
