"""The deep belief classifier: against brute force, on known data, and as an estimator."""

import itertools
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import parametrize_with_checks

import pylod
from pylod import AmbiguousDataError, DeepBeliefClassifier
from pylod.belief.classifier.labelled_net import LabelledNet
from pylod.belief.classifier.training import LabelledCases, learn_with_labels
from pylod.belief.distributions.bipartite import Affine, Bipartite
from pylod.belief.distributions.net import Net
from pylod.belief.distributions.units import Units
from pylod.belief.learning.cases import VisibleCases
from pylod.belief.learning.training import TrainingOptions
from tests.belief.oracles import bits, conditional, transition
from tests.interrupts import assert_ctrl_c_stops

SMALL = DeepBeliefClassifier((24, 24), max_iter=20, tuning_iter=5, batch_size=20, random_state=0)
TINY = DeepBeliefClassifier((3, 3), max_iter=2, tuning_iter=1, random_state=0)
PROTOTYPES = np.where(np.random.default_rng(0).random((3, 30)) < 0.5, 0.85, 0.15)


def clusters(n, seed):
    generator = np.random.default_rng(seed)
    y = generator.choice(3, n, p=[0.5, 0.3, 0.2])
    return 1 * (generator.random((n, 30)) < PROTOTYPES[y]), y


X, Y = clusters(300, 1)
X_NEW, Y_NEW = clusters(1000, 2)


def random_net(*sizes):
    """A net with three classes and untied random weights."""
    generator, net = np.random.default_rng(0), None

    def affine(n_inputs, n_outputs):
        return Affine(
            generator.normal(size=(n_inputs, n_outputs)), generator.normal(size=n_outputs)
        )

    for below, above in itertools.pairwise(sizes):
        weights, bias = affine(below, above)
        layers = Units.binary(below), Units.binary(above)
        top = Bipartite(*layers, weights, generator.normal(size=below), bias)
        net = net.under(top) if net else Net(top)
    net = replace(net, lower_up=tuple(affine(*up.weights.shape) for up in net.lower_up))
    net = LabelledNet.joined(net, np.array([0.5, 0.3, 0.2])).net
    net.top.weights[-3:] = generator.normal(size=(3, sizes[-1]))
    return LabelledNet(net)


def top_joint(top, features):
    """p(features, class, hidden) ∝ exp(-energy), one state at a time."""
    hidden = bits(top.hidden.n_units)
    table = np.empty((len(features), 3, len(hidden)))
    for i, k, j in np.ndindex(table.shape):
        v, h = np.concatenate([features[i], np.eye(3)[k]]), hidden[j]
        table[i, k, j] = np.exp(v @ top.weights @ h + v @ top.visible_bias + h @ top.hidden_bias)
    return table / table.sum()


@pytest.mark.parametrize("sizes", [(4,), (3, 4), (3, 2, 4)])
def test_the_posterior_equals_a_sum_over_the_top_layer(sizes):
    rows = bits(5)
    model = clone(TINY).set_params(hidden_sizes=sizes, learning_rate=0.5, max_iter=10)
    net = model.fit(X[:, :5], Y)._model.net
    features = rows.repeat(model._coding.n_copies, axis=1)
    for (weights, bias), size in zip(net.lower_up, sizes, strict=False):
        features = expit(features @ weights + bias)[:, :size]
    expected = conditional(top_joint(net.top, features).sum(axis=2))
    assert np.ptp(expected, axis=0).max() > 0.1
    assert_allclose(model.predict_proba(rows), expected, rtol=1e-10)


def test_an_up_down_step_follows_its_exact_expected_gradient(isa):
    n_steps = 2
    n, model, x, f, h = 30_000, random_net(3, 2, 2), bits(3), bits(2), bits(2)
    shares = np.random.default_rng(1).dirichlet(np.ones(24)).reshape(8, 3)
    rows = VisibleCases(x.repeat(3, axis=0).astype(np.float32), n * shares.ravel())
    cases = LabelledCases(rows, np.tile(np.arange(3, dtype=np.int32), 8))
    settings = TrainingOptions(
        1,
        n,
        1.0,
        False,
        False,
        0.0,
        0.0,
        False,
        1,
        False,
        n_gibbs_steps=n_steps,
        learn_directed=True,
    )
    old = model.net
    new = learn_with_labels(model, cases, settings, np.random.default_rng(0), "", None).net

    (up,), (down,) = old.lower_up, old.lower_down
    recognised = transition(x, up.weights[:, :2], up.bias[:2], f)
    generated = transition(f, down.weights[:2], down.bias, x)
    joint = top_joint(old.top, f).reshape(12, 4)
    v = np.hstack([f.repeat(3, axis=0), np.tile(np.eye(3), (4, 1))])
    awake = (recognised.T @ shares).ravel()
    asleep = awake @ np.linalg.matrix_power(conditional(joint) @ conditional(joint.T), n_steps)
    wake = (shares.sum(axis=1)[:, None] * recognised).T
    sleep = (asleep.reshape(4, 3).sum(axis=1)[:, None] * generated).T
    noise = 4 * np.sqrt(0.5 / n)

    top = v.T @ ((awake - asleep)[:, None] * conditional(joint)) @ h
    assert_allclose(new.top.weights - old.top.weights, top, atol=noise)
    assert_allclose(new.top.visible_bias - old.top.visible_bias, (awake - asleep) @ v, atol=noise)
    generative = f.T @ (wake - wake.sum(axis=1, keepdims=True) * generated) @ x
    assert_allclose((new.lower_down[0].weights - down.weights)[:2], generative, atol=noise)
    assert not new.lower_down[0].weights[2:].any()
    recognition = x.T @ (sleep - sleep.sum(axis=1, keepdims=True) * recognised) @ f
    assert_allclose((new.lower_up[0].weights - up.weights)[:, :2], recognition, atol=noise)


@pytest.mark.parametrize("sizes", [(3, 2), (3, 2, 2)])
def test_dreams_of_a_class_follow_its_exact_distribution(sizes):
    n, model, x, f = 10_000, random_net(*sizes), bits(3), bits(sizes[-2])
    top = model.net.top
    top.weights[:-3] = 1.0
    top.weights[-3:] = [[-6.0], [3.0], [-6.0]]
    top.visible_bias[:-3] = -1.0
    top.visible_bias[-2] -= 30  # A chain that did not hold this label would lose it at once.
    by_class = conditional(top_joint(top, f).sum(axis=2).T)
    for weights, bias in model.net.lower_down:
        weights[:2] = [[2.0, -1.0, 1.0], [1.0, -2.0, 0.0]]
        by_class = by_class @ transition(f, weights[:2], bias, x)
    expected = by_class[1]
    assert (np.abs((by_class[::2] - expected) @ x).max(axis=1) > 0.1).all()
    starts, classes = np.full((n, sizes[-2]), 0.5), np.ones(n, int)
    states, chances = model.dream(starts, classes, 20, np.random.default_rng(0), 1)
    noise = 4 * np.sqrt(0.25 / n)
    assert_allclose(np.bincount(states @ [4, 2, 1]) / n, expected, atol=noise)
    assert_allclose(chances.mean(axis=0), expected @ x, atol=noise)


@pytest.mark.parametrize("n_binary", [16, 21, 37])
def test_the_kernel_draws_binary_units_beside_a_label(isa, n_binary):
    units, n = Units(np.array([2] * n_binary + [4, 2])), 20_000
    bias = np.random.default_rng(0).normal(size=units.n_units)
    machine = Bipartite(Units.binary(1), units, np.zeros((1, units.n_units)), np.zeros(1), bias)
    drawn = Net(machine).ascend(np.zeros((n, 1), np.uint8), np.random.default_rng(0), 1)[1]
    expected, label = expit(bias), slice(n_binary, n_binary + 3)
    expected[label] = np.exp(bias[label]) / (1 + np.exp(bias[label]).sum())
    assert_allclose(drawn.mean(axis=0), expected, atol=4 * np.sqrt(0.25 / n))
    assert drawn[:, label].sum(axis=1).max() == 1


@pytest.mark.parametrize("sizes", [(24,), (24, 24)])
def test_it_names_and_draws_clusters(sizes):
    names = np.array(["ant", "bee", "cow"])
    model = clone(SMALL).set_params(hidden_sizes=sizes).fit(X, names[Y])
    assert model.score(X_NEW, names[Y_NEW]) > 0.98
    for name, prototype in zip(names, PROTOTYPES, strict=True):
        rows, labels = model.sample(300, 0, label=name, n_steps=20)
        assert set(labels) == {name}
        assert np.isin(rows, (0, 1)).all()
        assert np.abs(rows.mean(axis=0) - prototype).mean() < 0.1
    labels = model.sample(2000, 0, n_steps=1)[1]
    assert_allclose((labels[:, None] == names).mean(axis=0), np.bincount(Y) / 300, atol=0.04)


def test_a_few_columns_of_measurements_are_enough():
    flowers, species = load_iris(return_X_y=True)
    model = clone(SMALL).set_params(max_iter=60).fit(flowers[::2], species[::2])
    assert model.score(flowers[1::2], species[1::2]) > 0.9
    drawn = model.sample(200, 0, label=0, n_steps=20)[0]
    assert_allclose(drawn.mean(axis=0), flowers[species == 0].mean(axis=0), atol=0.3)


@pytest.mark.parametrize("warp", [lambda x: 0.5 + x / 1000, lambda x: np.exp(3 * x)])
def test_a_narrow_range_or_a_long_tail_hides_no_class(warp):
    measured = Y[:, None] + np.random.default_rng(0).normal(0, 0.25, (300, 3))
    rows = warp(measured)
    rows[0] = warp(np.full(3, 10))
    model = clone(SMALL).set_params(max_iter="auto").fit(rows[:200], Y[:200])
    assert model.score(rows[200:], Y[200:]) > 0.95
    middle = np.median(model.sample(200, 0, label=1, n_steps=20)[0], axis=0)
    assert ((warp(0.5) < middle) & (middle < warp(1.5))).all()


@pytest.mark.parametrize("answers", [[0, 1], ["north", "south", "west"]])
def test_a_column_that_is_unlike_the_others_reaches_the_top(answers):
    rows = np.random.default_rng(0).choice(answers, (400, 4))
    model = clone(SMALL).set_params(max_iter="auto").fit(rows[:300], rows[:300, 0])
    assert model.score(rows[300:], rows[300:, 0]) > 0.95


def test_unlabelled_rows_help():
    generator = np.random.default_rng(0)
    prototypes = np.where(generator.random((3, 100)) < 0.5, 0.7, 0.3)
    y = np.arange(900) % 3
    rows, few = (
        1 * (generator.random((900, 100)) < prototypes[y]),
        np.where(np.arange(600) < 6, y[:600], -1),
    )
    model = clone(SMALL).set_params(max_iter=(20, 200))
    alone = clone(model).fit(rows[:6], y[:6]).score(rows[600:], y[600:])
    model.fit(rows[:600], few)
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.score(rows[600:], y[600:]) > max(alone + 0.05, 0.95)
    assert model.score(rows[:600], few) == model.score(rows[:6], y[:6])


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([-1, 1, 1], [-1, 1]),
        (["-1", "1", "1"], ["-1", "1"]),
        ([-1, 0, 1], [0, 1]),
        ([-1.0, 4.0, 2.0], [2, 4]),
        (["a", -1, "b"], ["a", "b"]),
        (np.array(["a", -1, "b"], object), ["a", "b"]),
        (np.array([3, -1, 5], object), [3, 5]),
    ],
)
def test_what_minus_one_means(labels, classes):
    assert clone(TINY).fit(X, np.asarray(labels)[Y]).classes_.tolist() == classes


def test_minus_one_among_other_negative_labels_is_a_question():
    with pytest.raises(AmbiguousDataError, match="-2"):
        clone(TINY).fit(X, Y - 2)
    with pytest.raises(AmbiguousDataError, match="-2"):
        clone(TINY).fit(X, (Y - 2).astype(str))
    assert clone(TINY).set_params(as_given=True).fit(X, Y - 2).classes_.tolist() == [-2, -1, 0]


def test_a_frame_of_mixed_columns_comes_back_in_its_own_terms(tmp_path):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "colour": np.array(["red", "green", "blue"])[Y],
            "height": 150 + 15 * Y + generator.normal(0, 3, 300),
            "flag": X[:, 0] == 1,
            "bit": X[:, 1],
            "code": 10 + Y,
        }
    )
    model = clone(SMALL).set_params(categories={"code": [10, 11, 12]}).fit(frame, Y)
    drawn = model.sample(200, 0, label=2, n_steps=20)[0]
    assert list(drawn) == list(frame)
    assert (drawn.colour.mode()[0], drawn.code.mode()[0], drawn.flag.dtype) == ("blue", 12, bool)
    assert drawn.bit.isin([0, 1]).all()
    assert abs(drawn.height.median() - 180) < 5
    pylod.save(model, tmp_path / "model.npz")
    for twin in pylod.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(twin.predict_proba(frame.iloc[:, ::-1]), model.predict_proba(frame))


def test_rows_on_another_scale_stop_the_call():
    model = clone(TINY).fit(X * 0.9, Y)
    assert_array_equal(model.predict_proba(X * 1.2), model.predict_proba(X))
    with pytest.raises(AmbiguousDataError, match="far outside"):
        model.predict(X * 255)


def test_weights_equal_repeated_and_shuffled_rows():
    counts, y = np.arange(300) % 3, np.where(np.arange(300) % 5, Y, -1)
    order = np.random.default_rng(0).permutation(np.arange(300).repeat(counts))
    weighted = clone(TINY).fit(X * 0.9, y, sample_weight=counts)
    repeated = clone(TINY).fit(X[order] * 0.9, y[order])
    assert_array_equal(weighted.predict_proba(X), repeated.predict_proba(X))


def test_the_number_of_threads_changes_no_bit():
    rows, y = np.tile(X, 10) * 0.9, np.where(np.arange(300) % 5, Y, -1)
    model = clone(TINY).set_params(hidden_sizes=(300, 300), max_iter=1, batch_size=300)
    fits = [clone(model).set_params(n_threads=n).fit(rows, y) for n in (1, 2, 7)]
    for other in fits[1:]:
        assert_array_equal(other.predict_proba(rows), fits[0].predict_proba(rows))
        assert_array_equal(other.sample(300, 0, n_steps=3)[0], fits[0].sample(300, 0, n_steps=3)[0])


def test_a_callback_sees_each_epoch_and_may_end_a_stage():
    seen, y = [], np.where(np.arange(300) % 5, Y, -1)
    watched = clone(TINY).fit(X, y, callback=lambda *arguments: seen.append(arguments))
    stages = [("layer 1", 1), ("layer 1", 2), ("layer 2", 1), ("layer 2", 2), ("up-down", 1)]
    assert [each[:2] for each in seen] == stages
    assert seen[0][2] is None
    for model in watched, seen[-1][2]:
        assert_array_equal(model.predict_proba(X), clone(TINY).fit(X, y).predict_proba(X))
    assert (watched.n_iter_, clone(TINY).fit(X, y, callback=lambda *_: True).n_iter_) == (5, 3)


def test_ctrl_c_stops_a_fit_and_a_sample():
    model = clone(TINY).set_params(tuning_iter=10**7)
    assert_ctrl_c_stops(lambda: model.fit(X, Y))
    assert not hasattr(model, "classes_")
    fitted = clone(TINY).fit(X, Y)
    assert_ctrl_c_stops(lambda: fitted.sample(1000, n_steps=10**6))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.fit(X, np.full(300, -1)), "0 class"),
        (lambda model: model.fit(X, np.where(Y, Y, np.nan)), "with -1"),
        (lambda model: model.fit(X, Y[1:]), "299 labels"),
        (lambda model: model.fit(np.where(np.eye(300, 30), np.nan, X), Y), "no gaps"),
        (lambda model: model.fit(scipy.sparse.csr_array(X), Y), "toarray"),
        (lambda model: model.set_params(max_iter=(1, 2, 3)).fit(X, Y), "3 entries"),
        (lambda model: model.set_params(tuning_rate=-1).fit(X, Y), "tuning_rate"),
        (lambda model: model.fit(X, Y).sample(label=7), "one of the classes"),
        (lambda model: model.fit(X, Y).score(X, np.full(300, -1)), "no row has a label"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(clone(TINY))


@pytest.mark.parametrize(
    "damage",
    [
        {"classes": np.arange(2)},
        {"n_steps": np.full(30, 2)},
        {"n_steps": np.full(30, -1)},
        {"cuts": np.zeros((1, 3))},
        {"n_copies": 2},
        {"class_prior": np.ones(3)},
        {"class_features": np.full((3, 3), 2.0)},
    ],
)
def test_a_damaged_state_is_refused(damage):
    state = clone(TINY).fit(X, Y)._state()
    with pytest.raises(ValueError, match="saved"):
        clone(TINY)._restore(state | damage)


@parametrize_with_checks(
    [DeepBeliefClassifier((16, 16), max_iter=30, tuning_iter=2, learning_rate=0.05)]
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_an_unseen_level_gets_advice_that_the_classifier_can_follow():
    frame = pd.DataFrame({"size": [0.1, 0.9] * 5, "colour": ["red", "blue"] * 5})
    new, labels = frame.assign(colour="green"), [0, 1] * 5
    with pytest.raises(ValueError, match=r"'colour' holds 'green'.*'red'\)\. Recode.*fit again$"):
        clone(TINY).fit(frame, labels).predict(new)
    declared = clone(TINY).set_params(categories={"colour": ["blue", "green", "red"]})
    assert declared.fit(frame, labels).predict(new).shape == (10,)


def test_labels_of_two_types_are_named():
    mixed = np.array(["a", 1, -1], object)[Y]
    with pytest.raises(ValueError, match="such as 'a', with labels of another type, such as 1"):
        clone(TINY).fit(X, mixed)
    model = clone(TINY).fit(X, mixed.astype(str))
    assert model.classes_.tolist() == ["1", "a"]
    with pytest.raises(ValueError, match=r"another type than the classes \('1', 'a'\)"):
        model.score(X, Y)
