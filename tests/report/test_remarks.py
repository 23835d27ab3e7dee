"""A summary tells of the fit that was made, and repeats all that was said on the way."""

import json
from html import unescape

import numpy as np
import pandas as pd
import pytest

import pylod
from pylod import SLModel, summary
from pylod.cli.main import main
from pylod.report import summary_page

RNG = np.random.default_rng(0)
MEMBER = RNG.random(400) < 0.4
X = pd.DataFrame(RNG.random((400, 6)) < 0.15 + 0.7 * MEMBER[:, None], columns=[*"abcdef"]) * 1.0
AGE = pd.Series(RNG.normal(40 + 5 * MEMBER, 8), name="age").mask(X.index >= 393)
ODD = X.assign(a=X.a.mask(X.index % 20 == 19, -9))
ODD.iloc[:3] = np.nan

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(summary_page, "find_spec", lambda name: None)


def written(folder):
    """The text of the page, and that of the workbook's notes."""
    pytest.importorskip("openpyxl")
    sheet = pd.read_excel(folder / "tables.xlsx", "notes", header=2)
    return unescape((folder / "report.html").read_text("utf-8")), " ".join(sheet["Text"])


def reloaded(model, folder):
    pylod.save(model, folder / "model.npz")
    return pylod.load(folder / "model.npz")


def test_settings_that_change_after_the_fit_change_nothing(tmp_path):
    model = SLModel(3, n_init=4, random_state=0).fit(X)
    before = summary(model, X)
    assert before.method["Command"] == "SLModel(n_init=4, n_states=3, random_state=0)"
    model.set_params(smoothing=5, random_state=99, n_states=5, items="count", n_threads=1)
    for changed in model, reloaded(model, tmp_path):
        after = summary(changed, X)
        assert (after.to_dict(), after.method) == (before.to_dict(), before.method)


@pytest.mark.parametrize(
    "model",
    [
        SLModel(covariates=["f"], dependent=[["a", "b"]], items={"c": "count"}),
        SLModel(items="continuous", variances="equal", smoothing=0.5),
        pylod.ILModel(2, (2, 3)),
        pylod.CIModel(3, 2, method="sampled"),
    ],
)
def test_the_command_makes_the_model(model):
    noise = np.random.default_rng(0).normal(size=X.shape)
    rows = X + noise if model.items == "continuous" else X
    model.set_params(n_init=1, max_iter=5, random_state=1).fit(rows)
    again = eval(summary(model, rows).method["Command"], {type(model).__name__: type(model)})
    assert again.get_params() == model.get_params()


def test_what_was_said_of_the_training_rows_is_saved_and_said_once(tmp_path):
    model = reloaded(SLModel(2, as_given=["a"], random_state=0).fit(ODD), tmp_path)
    comparison = pylod.compare_models([1, model], ODD, random_state=0)
    predictors = pylod.class_predictors(model, ODD, AGE)
    groups = pylod.compare_groups(model, ODD, pd.Series(X.index % 2).mask(X.index > 394))
    result = summary(model, ODD)
    result.write(tmp_path / "out", comparison=comparison, predictors=predictors, groups=groups)
    texts = written(tmp_path / "out")
    for said in "3 of 400 rows have no answer", "column 'a' holds -9":
        assert [text.count(said) for text in (*texts, str(result.to_dict()))] == [1, 1, 1]
    for said in "left out of the regression: 7", "without a value of 'group' are left out: 5":
        assert [text.count(said) for text in texts] == [1, 1]


@pytest.mark.parametrize(
    ("settings", "rows", "warning", "repeated"),
    [
        ({"max_iter": 2}, X, "did not converge", "did not converge"),
        ({"n_states": 3}, X[["a", "b"]], "8 parameters exceed", "8 parameters exceed"),
        ({"lod_weight": 1}, X.mask(np.eye(400, 6) > 0), "6 of 400", "rows only: 394 of 400"),
    ],
)
def test_each_warning_of_a_fit_is_repeated(settings, rows, warning, repeated, tmp_path):
    with pytest.warns(UserWarning, match=warning):
        model = SLModel(n_init=2, random_state=0, **settings).fit(rows)
    result = summary(reloaded(model, tmp_path), rows)
    result.write(tmp_path / "out")
    texts = *written(tmp_path / "out"), str(result.to_dict())
    assert [repeated in text for text in texts] == [True] * 3


def test_the_shell_writes_what_each_step_said(tmp_path):
    ODD.assign(age=AGE).to_csv(file := tmp_path / "in.csv", index=False)
    flags = [
        "--states",
        "1-3",
        "--starts",
        "3",
        "--choose",
        "2",
        "--as-given",
        "a",
        "--predictors",
        "age",
        "--out",
    ]
    assert main(["compare", str(file), *flags, str(tmp_path / "out")]) == 0
    notes = json.loads((tmp_path / "out/summary.json").read_text())["notes"]
    texts = *written(tmp_path / "out"), " ".join(notes)
    for said in "holds -9", "left out of the regression: 7":
        assert [text.count(said) for text in texts] == [1, 1, 1]
