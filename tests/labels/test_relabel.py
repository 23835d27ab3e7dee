import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pylod
from pylod import CIModel, ILModel, SLModel

NAMES, ORDER = ["=low", "_mid", "high"], [2, 0, 1]


def people(n=600):
    rng = np.random.default_rng(0)
    age = rng.normal(size=n)
    y = (np.outer(age, [0, 1, -1]) + rng.gumbel(size=(n, 3)) + [0.8, 0.4, 0]).argmax(axis=1)
    chances = np.array([[0.9, 0.8, 0.1, 0.2], [0.1, 0.8, 0.9, 0.2], [0.2, 0.1, 0.2, 0.9]])
    frame = pd.DataFrame(rng.random((n, 4)) < chances[y], columns=list("abcd"))
    grade, size = rng.binomial(3, 0.2 + 0.3 * y), rng.normal(2 * y)
    return frame.assign(grade=grade, size=size, visits=rng.poisson(1 + 2 * y), age=age)


X = people()
KINDS = {"grade": "ordinal", "size": "continuous", "visits": "count"}


def study():
    settings = {"items": KINDS, "covariates": ["age"], "dependent": [("a", "b")]}
    return SLModel(3, n_init=3, random_state=0, **settings).fit(X)


def test_an_order_moves_every_term_and_keeps_what_coefficients_mean():
    before, model = study(), study().relabel(NAMES, ORDER)
    assert model.class_names_.tolist() == NAMES
    assert before.class_names_.tolist() == ["class 0", "class 1", "class 2"]
    assert_allclose(model.score_samples(X), before.score_samples(X))
    assert_allclose(model.predict_proba(X), before.predict_proba(X)[:, ORDER], atol=1e-12)
    errors, earlier = pylod.standard_errors(model, X), pylod.standard_errors(before, X)
    assert errors.profiles.columns.tolist() == errors.shares.index.tolist() == NAMES
    assert_allclose(errors.profiles, earlier.profiles[ORDER], rtol=1e-4)
    assert_array_equal(pylod.profile_table(model), pylod.profile_table(before)[ORDER])
    assert pylod.classification_table(model, X).columns.tolist() == NAMES
    numbers = ["coefficient", "stderr"]
    against_2 = pylod.class_predictors(before, X, reference=2).table
    table = pylod.class_predictors(model, X).table
    assert_allclose(table[numbers], against_2[numbers], rtol=1e-4)
    assert table["class"].unique().tolist() == NAMES[1:]
    outcomes = pylod.class_outcomes(model, X, pd.Series(np.arange(len(X)), name="row"))
    assert outcomes.table["class"].tolist() == NAMES
    assert outcomes.tests["classes"][1] == "=low and _mid"


def test_names_and_order_are_saved_and_go_with_the_fit(tmp_path):
    model = study().relabel(NAMES, ORDER).relabel(order=[1, 0, 2])
    assert model.class_names_.tolist() == ["_mid", "=low", "high"]
    pylod.save(model, tmp_path / "model.npz")
    for again in pylod.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(again.class_names_, model.class_names_)
        assert_array_equal(again.predict_proba(X), model.predict_proba(X))
    assert model.with_start(0).class_names_[0] == model.fit(X).class_names_[0] == "class 0"


def test_recognition_weights_follow_the_order():
    rows = X[list("abcd")]
    model = CIModel(1, 3, method="sampled", n_init=1, max_iter=20, random_state=0).fit(rows)
    before = model.recognition_proba(rows)
    assert_allclose(model.relabel(order=ORDER).recognition_proba(rows), before[:, ORDER])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((["a"],), "one entry per class, 2, and has 1"),
        (("ab",), "must be a list"),
        (({0: "a", 1: "b"},), "must be a list"),
        ((["a", "a"],), "'a' twice"),
        ((["a", " "],), "not blank"),
        (([1, 0],), "must be text"),
        ((None, [1, 1]), "from 0 to 1 once"),
        ((None, [1.0, 0.0]), "from 0 to 1 once"),
    ],
)
def test_mistakes_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        SLModel.from_parameters([0.5, 0.5], [np.eye(2)]).relabel(*arguments)


def test_a_grid_of_classes_takes_names_but_no_order():
    model = ILModel(n_init=1, random_state=0).fit(X[list("abcd")])
    assert model.relabel(list("wxyz")).class_names_[3] == "z"
    with pytest.raises(ValueError, match="needs one latent"):
        model.relabel(order=[1, 0, 2, 3])
