"""A panel gives the same hidden Markov model from a long file, a wide file and Python."""

import json
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pylod
from pylod.cli.main import main

ITEMS, WAVES, N = ["a", "b", "c"], [1, 2, 3], 300
LONG = "long.csv --sequence person --time wave --columns a:c"
WIDE = "wide.csv --wave a1:c1 --wave a2,b2,c2 --wave a3:c3 --id person"
QUICK = "--states 2 --starts 4"


@pytest.fixture
def rows(tmp_path, monkeypatch):
    """The long file is shuffled and lacks the absent waves. Only wave 2 has the answer "maybe"."""
    rng, moves = np.random.default_rng(0), [[0.8, 0.2], [0.3, 0.7]]
    truth = pylod.HiddenMarkovModel.from_parameters(
        [0.6, 0.4], moves, [[[0.9, 0.1], [0.15, 0.85]]] * 3
    )
    rows = pd.DataFrame(np.array(["no", "yes"])[truth.sample(N, 3, 0)[0]], columns=ITEMS)
    rows = rows.assign(person=[f"secret{i // 3:03}" for i in range(3 * N)], wave=WAVES * N)
    rows.loc[1:90:3, "a"] = "maybe"
    rows.loc[(rng.random(3 * N) < 0.1) & (rows.wave > 1), ITEMS] = np.nan
    rows["z"], rows["w"] = rng.normal(size=N).round(2).repeat(3), rng.uniform(1, 3, N).repeat(3)
    rows["school"], rows["n"] = (np.arange(N) % 40).repeat(3), rng.integers(1, 4, N).repeat(3)
    monkeypatch.chdir(tmp_path)
    rows.dropna().sample(frac=1, random_state=0).to_csv("long.csv", index=False)
    waves = [rows[rows.wave == t].set_index("person")[ITEMS].add_suffix(str(t)) for t in WAVES]
    people = rows.groupby("person")[["z", "w", "school", "n"]].first()
    pd.concat([people, *waves], axis=1).to_csv("wide.csv")
    return rows


@pytest.fixture
def run(capsys):
    def run(command, status=0):
        assert main(shlex.split(command)) == status, capsys.readouterr().err
        printed = capsys.readouterr()
        return (
            printed.err
            if status
            else json.loads(printed.out)
            if "--json" in command
            else printed.out
        )

    return run


def _chain(rows, weights=None, **settings):
    model = pylod.HiddenMarkovModel(2, sequence="person", time="wave", random_state=0, **settings)
    covariates = {*settings.get("covariates", []), *settings.get("transition_covariates", [])}
    X = rows[["person", "wave", *ITEMS, *covariates]]
    return model.set_params(n_init=4).fit(X, sample_weight=weights), X


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("", {}),
        ("--transitions by-step --weights n", {"transitions": "by step"}),
        ("--measurement by-step", {"measurement": "by step"}),
        ("--transition-covariates z", {"transition_covariates": ["z"]}),
        (
            "--covariates z --transition-covariates z --sampling-weights w --cluster school",
            {"covariates": ["z"], "transition_covariates": ["z"]},
        ),
    ],
)
def test_long_and_wide_files_give_the_model_of_python(rows, run, flags, settings):
    weights = rows.n if "--weights" in flags else None
    weights = pylod.SurveyDesign(rows.w, None, rows.school) if "--cluster" in flags else weights
    expected = pylod.summary(*_chain(rows, weights, **settings), weights)
    for form in LONG, WIDE:
        found = run(f"fit {form} {QUICK} {flags} --json")
        for name in "total_log_likelihood", "n_parameters", "n_cases", "bic":
            assert_allclose(found["statistics"][name], expected.statistics[name], rtol=1e-8)
        columns = ["estimate", "stderr"]
        moves = pd.DataFrame(found["transitions"])[columns]
        assert_allclose(moves, expected.chain.transitions[columns], atol=1e-4)


def test_only_the_classes_hold_ids_and_either_form_is_predicted(rows, run, monkeypatch):
    run(f"fit {LONG} {QUICK} --names Low,High --out long")
    monkeypatch.setattr("pylod.cli.results.write_files", lambda *_, **__: None)  # slow to draw
    run(f"fit {WIDE} {QUICK} --names Low,High --out wide")
    for path in filter(Path.is_file, Path().glob("*/**/*")):
        content = path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                content = b"".join(map(archive.read, archive.namelist()))
        assert (b"secret" in content.replace(b"\0", b"")) == (path.name == "classes.csv")

    long, wide = (pd.read_csv(f"{form}/classes.csv") for form in ("long", "wide"))
    assert long[["person", "wave"]].equals(pd.read_csv("long.csv")[["person", "wave"]])
    model, X = _chain(rows)
    expected = rows.assign(best=model.predict(X), p=model.predict_proba(X)[:, 1])
    for t in WAVES:
        own = expected[expected.wave == t]
        assert wide[f"class_w{t}"].tolist() == own.best.tolist()
        assert_allclose(wide[f"probability_High_w{t}"], own.p, atol=1e-4)
    both = long.merge(expected, on=["person", "wave"])
    assert_allclose(both.probability_High, both.p, atol=1e-4)

    for number, (command, classes) in enumerate(
        [
            ("long/model.npz long.csv", long),
            ("wide/model.npz wide.csv", wide),
            ("wide/model.npz long.csv --sequence person --time wave", long),
            (f"long/model.npz {WIDE}", wide),
        ]
    ):
        run(f"predict {command} --out {number}.csv")
        pd.testing.assert_frame_equal(pd.read_csv(f"{number}.csv"), classes, atol=1e-4)


def test_a_model_of_arrays_predicts_a_file(rows, run):
    codes = rows[ITEMS].eq("yes").astype(int)
    model = pylod.HiddenMarkovModel(2, n_init=2, random_state=0)
    pylod.save(model.fit(codes.to_numpy(), lengths=[3] * N), "model.npz")
    by_wave = codes.assign(person=rows.person).iloc[rows.wave.argsort(kind="stable")]
    by_wave.to_csv("codes.csv", index=False)
    found = pd.DataFrame(run("predict model.npz codes.csv --sequence person --json")["rows"])
    expected = model.predict_proba(codes.to_numpy(), [3] * N)[by_wave.index, 0]
    assert_allclose(found.probability_0, expected)
    assert "--sequence" in run("predict model.npz codes.csv --columns a:c", 2)


def test_new_rows_that_lack_the_first_wave_are_asked_about(rows, run, monkeypatch):
    monkeypatch.setattr("pylod.cli.results.write_files", lambda *_, **__: None)  # slow to draw
    run(f"fit {WIDE} {QUICK} --out wide")
    later = "predict wide/model.npz wide.csv --wave a2:c2 --wave a3:c3"
    assert "'a2' was in wave 2 of the fit" in run(later, 2)
    run(f"{later} --as-given a")


def test_the_other_waves_items_are_no_gaps_under_measurement_by_step(rows, run):
    command = f"fit {WIDE} --states 1 --measurement by-step --json"
    answered = rows.dropna().groupby("person").wave
    assert run(command)["statistics"]["n_complete"] == (answered.max() == answered.size()).sum()


def test_compare_and_the_tests_by_step(rows, run):
    found = run(f"compare {WIDE} --states 1-2 --starts 4 --test-steps --json")
    model, X = _chain(rows)
    assert found["best"] == 1
    assert_allclose(found["comparison"][1]["bic"], model.bic(X))
    expected = pylod.by_step_tests(model, X, random_state=0).statistic
    assert_allclose([x["statistic"] for x in found["by_step"]], expected, atol=0.01)


@pytest.mark.parametrize("flags", ["--columns a:c", "--columns a:c --id person", "--exclude z:n"])
def test_a_long_file_is_not_taken_for_independent_rows(rows, run, flags):
    screen = run(f"fit long.csv {QUICK} {flags} --json", 2)
    pasted = screen.partition("run:\n  pylod ")[2].splitlines()[0]
    assert pasted.endswith("--sequence person --time wave")
    assert run(pasted)["statistics"]["n_cases"] == N
    run(f"inspect long.csv {flags} --out codebook.csv")
    assert "secret" not in Path("codebook.csv").read_text()
    assert run(f"fit long.csv {QUICK} --codebook codebook.csv --json")["statistics"]["n_cases"] == N


def test_a_sequence_without_its_waves_is_asked_about(rows, run):
    screen = run(f"fit long.csv --sequence person --columns a:c {QUICK}", 2)
    assert f"{QUICK} --time wave\n" in screen


def test_rows_that_are_pooled_on_purpose_or_are_no_panel(rows, run):
    for flags in "--cluster person", "--exclude person":
        found = run(f"fit long.csv --states 1 --columns a:c {flags} --json")
        assert found["statistics"]["n_cases"] == len(rows.dropna())
    rows.assign(person=range(len(rows))).to_csv("waves.csv", index=False)
    rows.assign(wave=rows.school % 2).to_csv("households.csv", index=False)
    rows.assign(wave=range(len(rows))).to_csv("dates.csv", index=False)
    for name in "waves", "households", "dates":
        run(f"fit {name}.csv --states 1 --columns a:c")


@pytest.mark.parametrize(
    ("times", "answer"),
    [
        (["W8", "W9", "W10"], ""),
        (["2020-12", "2021-01", "2021-02"], ""),
        ([7, 10, 12], "--transitions by-step"),
        (["pre", "post", "follow-up"], "--as-given wave"),
    ],
)
def test_times_are_put_in_order(rows, run, times, answer):
    rows.assign(wave=times * N).to_csv("long.csv", index=False)
    if answer:
        assert f"{QUICK} {answer}\n" in run(f"fit {LONG} {QUICK}", 2)
    model, X = _chain(rows, transitions="by step" if "by-step" in answer else "constant")
    found = run(f"fit {LONG} {QUICK} {answer} --json")["statistics"]
    assert_allclose(found["total_log_likelihood"], model.score_samples(X).sum())


def test_the_counts_of_a_wide_table_are_asked_about(rows, run):
    table = pd.read_csv("wide.csv")[["b1", "b2", "b3"]].value_counts().reset_index()
    table.to_csv("table.csv", index=False)
    command = f"fit table.csv --wave b1 --wave b2 --wave b3 {QUICK}"
    assert "The best guess is --weights count" in run(command, 2)
    assert run(f"{command} --weights count --json")["statistics"]["n_cases"] == table["count"].sum()


def test_a_wave_without_a_tick_is_asked_about(rows, run):
    ticks = pd.read_csv("wide.csv", index_col="person").filter(regex="[abc][123]")
    ticks.where(ticks == "yes").to_csv("wide.csv")
    assert "boxes are all empty" in run(f"fit {WIDE} --states 1", 2)
    assert run(f"fit {WIDE} --states 1 --as-given a --json")["statistics"]["n_steps"] == 3 * N


def test_waves_that_label_a_code_differently_are_asked_about(tmp_path, run):
    labels = {"q1": {1: "agree", 2: "disagree"}, "q2": {1: "disagree", 2: "agree"}}
    frame, path = pd.DataFrame({"q1": [1, 2, 1], "q2": [2, 2, 1]}), tmp_path / "panel.sav"
    pytest.importorskip("pyreadstat").write_sav(frame, path, variable_value_labels=labels)
    assert "label the code 1" in run(f"fit {path} --wave q1 --wave q2 --states 2", 2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        *((f"{LONG} --{x} z", f"--{x} cannot go") for x in ("predictors", "outcomes", "group")),
        (f"{WIDE} --model ci", "--model cannot go"),
        (f"{WIDE} --covariates z --reference 1", "--reference cannot go"),
        (f"{WIDE} --columns a1", "--columns cannot go"),
        ("wide.csv --transitions by-step", "--transitions needs a panel"),
        ("wide.csv --transition-covariates z", "--transition-covariates needs a panel"),
        ("long.csv --sequence person --time wave --columns a:c,n --categorical n", "--covariates"),
        ("wide.csv --wave a1:c1", "two waves or more"),
        ("wide.csv --wave a1:c1 --wave a2,b2", "wave 2 has 2 columns"),
        ("wide.csv --wave a1,b1 --wave a2,b1", "'b1' is in the waves twice"),
        ("wide.csv --wave a1,b1 --wave b2,a2", "in different orders"),
        ("long.csv --sequence school --time wave --columns a:c", "repeats in sequence"),
    ],
)
def test_mistakes_are_named(rows, run, flags, message):
    assert message in run(f"fit {flags} {QUICK}", 2)


def test_the_two_waves_of_lsay_have_the_published_likelihood(data_dir, run):
    waves = "--wave sci1_w1:sci5_w1 --wave sci1_w2:sci5_w2"
    found = run(f"fit {data_dir}/studies/lsay_panel.csv {waves} --states 4 --json")["statistics"]
    assert found["n_parameters"] == 35
    assert found["total_log_likelihood"] == pytest.approx(-14542.768, abs=0.002)


def test_odds_ratios_get_files_of_their_own(rows, run, tmp_path):
    run(f"fit {LONG} {QUICK} --covariates z --transition-covariates z --out results")
    model, X = _chain(rows, None, covariates=["z"], transition_covariates=["z"])
    chain = pylod.summary(model, X).chain
    for name, expected in ("first_odds", chain.first_odds), ("transition_odds", chain.move_odds):
        written = pd.read_csv(tmp_path / f"results/{name}.csv")
        assert_allclose(written.odds_ratio, expected.odds_ratio, rtol=1e-3)
    assert not (tmp_path / "results/residuals.csv").exists()
    printed = run("predict results/model.npz long.csv --out new.csv")
    assert "3 columns of answers" in printed
    assert "covariate 'z': numbers" in printed
