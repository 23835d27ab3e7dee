"""The study flags give what the Python functions give for the same columns."""

import json

import numpy as np
import pandas as pd
import pytest

import pylod
from pylod.cli.main import main

ITEMS = ["a", "b", "c", "d", "e"]


@pytest.fixture
def people(tmp_path, monkeypatch):
    rng, n = np.random.default_rng(0), 600
    age = rng.normal(size=n).round(2)
    member = rng.random(n) < 1 / (1 + np.exp(-age))
    frame = pd.DataFrame(
        {name: np.where(rng.random(n) < 0.15 + 0.7 * member, "yes", "no") for name in ITEMS}
    ).assign(
        age=age,
        region=rng.choice(["north", "south"], n),
        income=(rng.normal(size=n) + member).round(2),
        visits=rng.poisson(1 + 2 * member),
        w=rng.uniform(500, 2000, n).round(1),
        school=rng.integers(30, size=n),
    )
    monkeypatch.chdir(tmp_path)
    frame.to_csv("people.csv", index=False)
    return frame


def run(capsys, command, flags):
    assert main([command, "people.csv", "--columns", "a:e", *flags.split()]) == 0
    output = capsys.readouterr().out
    return json.loads(output) if "--json" in flags else output


def test_predictors_and_outcomes_follow_the_design(people, capsys):
    flags = "--predictors age,region --outcomes income --sampling-weights w --cluster school"
    run(capsys, "fit", f"--states 2 {flags} --out results")
    model, X = pylod.load("results/model.npz"), people[ITEMS]
    design = pylod.SurveyDesign(people.w, None, people.school)
    for name, expected in [
        ("predictors", pylod.class_predictors(model, X, people[["age", "region"]], design)),
        ("outcomes", pylod.class_outcomes(model, X, people[["income"]], design)),
    ]:
        numbers = expected.table.select_dtypes("float")
        written = pd.read_csv(f"results/{name}.csv")[numbers.columns]
        np.testing.assert_allclose(written, numbers, rtol=1e-6, atol=1e-9)


def test_adjusted_outcomes_reach_every_file(people, capsys, tmp_path):
    people["keen"] = 1 * (people.visits > 1)
    people.to_csv("people.csv", index=False)
    flags = "--outcomes income,keen --categorical keen --predictors age --adjust region,age"
    flags += " --moderate --stepwise ml --names A,B --reference B --cluster school"
    printed = run(capsys, "fit", f"--states 2 {flags} --out results")
    model, design = pylod.load("results/model.npz"), pylod.SurveyDesign(clusters=people.school)
    outcomes = people[["income", "keen"]].astype({"keen": "category"})
    options = {"method": "ml", "reference": 1, "sample_weight": design}
    odds = pylod.class_predictors(model, people[ITEMS], people.age, **options).table
    options |= {"covariates": people[["region", "age"]], "moderate": True}
    expected = pylod.class_outcomes(model, people[ITEMS], outcomes, **options)

    record = json.loads((tmp_path / "results/summary.json").read_text())
    sheets = pd.read_excel("results/tables.xlsx", sheet_name=None, header=2)
    for found, table in [
        (record["predictors"]["table"], odds),
        (record["outcomes"]["table"], expected.table),
        (record["outcomes"]["coefficients"], expected.coefficients),
        (record["outcomes"]["slope_tests"], expected.slope_tests),
        (pd.read_csv("results/outcome_coefficients.csv"), expected.coefficients),
    ]:
        numbers = table.select_dtypes("float")
        written = pd.DataFrame(found)[numbers.columns].astype(float)
        np.testing.assert_allclose(written, numbers, rtol=1e-5, atol=1e-9)
    interval = {"SE": "stderr", "95% lower": "low", "95% upper": "high"}
    for names, table, headings in [
        (["outcomes"], expected.table, {"Estimate": "estimate", **interval}),
        (
            ["outcome_coefficients", "outcome_odds_ratios"],
            expected.coefficients,
            {"Coefficient": "coefficient", "Odds ratio: 95% upper": "odds_high", **interval},
        ),
        (["moderation_tests"], expected.slope_tests, {"F": "f_statistic", "p-value": "p_value"}),
    ]:
        written = pd.concat([sheets[name] for name in names])[list(headings)]
        np.testing.assert_allclose(written, table[list(headings.values())], rtol=1e-5, atol=1e-9)
    assert record["outcomes"]["covariates"] == ["region", "age"]
    for text in printed, (tmp_path / "results/report.html").read_text("utf-8"):
        for words in "for: region; age", "Differences are from B", "log-odds", "moderation":
            assert words in text


def test_a_codebook_names_controls_and_a_models_own_covariate_may_be_one(people, capsys):
    flags = "--columns a:e --covariates age --outcomes income --adjust age,region --out book.csv"
    assert main(["inspect", "people.csv", *flags.split()]) == 0
    assert "still need --adjust for 'age'\n" in capsys.readouterr().err
    record = run(capsys, "fit", "--states 2 --codebook book.csv --adjust age --reference 1 --json")
    assert record["outcomes"]["covariates"] == ["age", "region"]
    assert {row["class"] for row in record["coefficients"]} == {0}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--adjust age", "--adjust needs --outcomes"),
        ("--outcomes income --moderate", "--moderate needs --outcomes and --adjust"),
        ("--stepwise bch", "--stepwise needs --predictors or --outcomes"),
        ("--reference 1", "--reference needs --covariates,"),
        ("--names A,B --reference C", "one of 'A', 'B', or a number from 0 to 1, and got 'C'"),
        ("--outcomes income --adjust income", "both the roles 'outcome' and 'control'"),
        ("--dependent all", "needs two continuous items"),
        ("--outcomes income --adjust age,days", "'days' is collinear with 'age'"),
        ("--outcomes income --adjust visits", "'visits'"),
    ],
)
def test_mistakes_in_a_study_are_named(people, capsys, flags, message):
    people.assign(days=365 * people.age).to_csv("people.csv", index=False)
    assert main(["fit", "people.csv", "--columns", "a:e", "--states", "2", *flags.split()]) == 2
    assert message in capsys.readouterr().err


def test_a_control_that_is_taken_as_given_raises_no_second_question(people, capsys):
    books = np.where(people.index % 30 == 0, 99, 1 + people.index % 5)
    people.assign(books=books).to_csv("people.csv", index=False)
    flags = "--states 2 --outcomes income --adjust books --as-given books"
    assert "for: books" in run(capsys, "fit", flags)


def test_covariates_and_counts_are_fitted_and_scored(people, capsys):
    run(capsys, "fit", "--states 2 --columns visits --count visits --covariates age --out results")
    X = people[[*ITEMS, "visits", "age"]]
    expected = pylod.SLModel(2, items={"visits": "count"}, covariates=["age"], random_state=0).fit(
        X
    )
    model = pylod.load("results/model.npz")
    assert model.score(X) == pytest.approx(expected.score(X), abs=1e-6)
    assert main(["predict", "results/model.npz", "people.csv", "--out", "scored.csv"]) == 0
    scored = pd.read_csv("scored.csv")
    pd.testing.assert_frame_equal(scored, pd.read_csv("results/classes.csv"))
    chances = scored.filter(regex=r"^p\D*\d$")
    np.testing.assert_allclose(chances, model.predict_proba(X), atol=1e-6)


def test_groups_are_compared_and_their_table_goes_with_the_flag(people, capsys, tmp_path):
    assert "given by: region" in run(capsys, "fit", "--states 2 --group region --out results")
    expected = pylod.compare_groups(pylod.load("results/model.npz"), people[ITEMS], people.region)
    written = pd.read_csv("results/groups.csv")
    np.testing.assert_allclose(
        written.total_log_likelihood, expected.total_log_likelihood, atol=1e-3
    )
    for name, table in ("shares", expected.shares), ("profiles", expected.profiles):
        written = pd.read_csv(f"results/group_{name}.csv")
        np.testing.assert_allclose(written.estimate, table.estimate, atol=1e-4)
        assert (tmp_path / f"results/figures/group_{name}.png").exists()
    run(capsys, "fit", "--states 2 --out results")
    assert not list((tmp_path / "results").rglob("group*"))


def test_a_scale_beside_the_items_begins_at_its_lowest_answer(people, capsys):
    scale = ["Never", "Sometimes", "Always"]
    x, y = np.random.default_rng(0).choice(scale, (2, len(people)))
    people.assign(x=x, y=y).to_csv("people.csv", index=False)
    record = run(capsys, "fit", "--states 2 --predictors x --outcomes y --json")
    terms = [row["term"] for row in record["predictors"]["table"]]
    assert terms == ["intercept", "x: Sometimes", "x: Always"]
    assert [row["level"] for row in record["outcomes"]["table"]][::2] == scale
    assert "“x: Never”" in " ".join(run(capsys, "fit", "--states 2 --covariates x").split())


def test_a_group_may_be_a_predictor_too(people, capsys):
    both = run(capsys, "fit", "--states 2 --predictors age,region --group region --json")
    alone = run(capsys, "fit", "--states 2 --predictors age,region --json")
    tests = [pd.DataFrame(each["predictors"]["tests"]) for each in (both, alone)]
    pd.testing.assert_frame_equal(*tests)
    assert both["groups"]


def test_an_edited_table_of_an_earlier_run_stops_the_next(people, capsys, tmp_path):
    run(capsys, "fit", "--states 2 --predictors age --outcomes income --out results")
    edited = '"term","odds_ratio"\n"age",1\n'
    (tmp_path / "results/predictors.csv").write_text(edited)
    assert main(["fit", "people.csv", "--columns", "a:e", "--states", "2", "--out", "results"]) == 2
    assert "predictors.csv" in capsys.readouterr().err
    assert (tmp_path / "results/predictors.csv").read_text() == edited
    assert (tmp_path / "results/outcomes.csv").exists()


def test_vuong_tests_each_size_against_the_one_before(people, capsys):
    one, two = run(capsys, "compare", "--states 1-2 --vuong --json")["comparison"]
    gain = two["total_log_likelihood"] - one["total_log_likelihood"]
    assert two["vuong_statistic"] == pytest.approx(2 * gain)
    assert two["vuong_p_value"] < 0.001


def test_dependent_items_add_an_association_to_each_class(people, capsys):
    (row,) = run(capsys, "compare", "--states 2 --dependent a+b --json")["comparison"]
    assert row["n_parameters"] == 1 + 2 * 5 + 2


@pytest.mark.parametrize(
    ("flags", "n_parameters"),
    [
        ("--variances equal", 3),
        ("--variances free", 6),
        ("--variances equal --dependent age+income", 4),
        ("--variances free --dependent all,a+b", 12 + 2),
    ],
)
def test_continuous_items_get_the_variances_and_covariances_asked_for(
    people, capsys, flags, n_parameters
):
    flags += " --states 2 --starts 3 --continuous age,income,w --json"
    record = run(capsys, "fit", flags)
    assert record["statistics"]["n_parameters"] == 1 + 2 * (5 + 3) + n_parameters


def test_frequencies_cannot_go_with_a_design(people, capsys):
    assert (
        main(["fit", "people.csv", "--states", "2", "--weights", "w", "--cluster", "school"]) != 0
    )
    assert "cannot go with a survey design" in capsys.readouterr().err


@pytest.mark.parametrize(
    "name", [lambda i: f"{10**17 + i}", lambda i: f"{i}{'A' * (i == 3)}", lambda i: f"1.{i + 1}"]
)
def test_clusters_with_long_lettered_or_dotted_codes_stay_apart(people, capsys, name):
    people.assign(school=people.school.map(name)).to_csv("people.csv", index=False)
    record = run(capsys, "fit", "--states 1 --starts 1 --cluster school --json")
    assert "has 29 degrees of freedom" in " ".join(record["notes"])


@pytest.mark.parametrize("flag", ["--weights", "--sampling-weights"])
def test_an_answer_of_weight_zero_is_no_parameter(people, capsys, flag):
    people.loc[0, ["a", "w"]] = "maybe", 0
    people.to_csv("people.csv", index=False)
    record = run(capsys, "fit", f"--states 1 --starts 1 {flag} w --as-given w --json")
    assert record["statistics"]["n_parameters"] == 5


def test_a_covariates_level_in_a_row_without_answers_does_not_stop_the_files(
    people, capsys, monkeypatch
):
    monkeypatch.setattr("pylod.cli.results.write_files", lambda *_, **__: None)
    people.loc[0, [*ITEMS, "region"]] = [None] * 5 + ["abroad"]
    people.to_csv("people.csv", index=False)
    run(capsys, "fit", "--states 2 --starts 1 --covariates region --out results")
    model, classes = pylod.load("results/model.npz"), pd.read_csv("results/classes.csv")
    assert classes.flag[0] == "no answers"
    expected = [model.prior_, *model.predict_proba(people[1:])]
    np.testing.assert_allclose(classes.filter(like="probability"), expected)
