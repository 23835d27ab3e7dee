"""What goes into a paper: the overview, the intervals, the figures and the files."""

import re
import sys
from copy import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.stats import binomtest

import pylod
from pylod import SLModel, summary
from pylod.cli.main import main
from pylod.display.cells import Table, number
from pylod.display.figures import new_figure, to_png
from pylod.display.latex import latex_text

pytest.importorskip("matplotlib")
from pylod.report.comparison_text import other_tables

RNG = np.random.default_rng(0)
MEMBER = RNG.random(900) < 0.3
X = pd.DataFrame({name: RNG.random(900) < 0.1 + 0.7 * MEMBER for name in "abc"})
X["scale"], X["size"] = RNG.binomial(3, 0.3 + 0.4 * MEMBER), RNG.normal(50 - 30 * MEMBER, 10)
MORE = pd.DataFrame({"age": RNG.normal(MEMBER), "town": RNG.choice(["=x", "y"], 900)})
NAMES = ["_many", "=1+1"]


@pytest.fixture(scope="module")
def model():
    return SLModel(2, items={"size": "continuous"}, random_state=0).fit(X).relabel(NAMES)


@pytest.fixture(scope="module")
def result(model):
    return summary(model, X)


@pytest.fixture
def ax():
    return new_figure()[1][0]


def test_average_posteriors_are_those_of_the_assigned_cases(model, result):
    posterior = pd.DataFrame(model.predict_proba(X))
    assert_allclose(result.average_posteriors, posterior.groupby(model.predict(X)).mean())


def test_one_class_has_the_textbook_intervals(ax):
    rows = X[["a", "scale"]]
    grid = rows.assign(second=rows.scale, third=rows.scale)
    summary(SLModel(1).fit(grid), grid).plot(["a", "scale"], ax=ax)
    assert_allclose(ax.lines[0].get_xdata(), rows.mean() / [1, 3])
    answer, scale = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_allclose(answer, binomtest(rows.a.sum(), 900).proportion_ci(method="wilson"), rtol=1e-6)
    assert np.ptp(scale) == pytest.approx(2 * 1.96 * rows.scale.sem(ddof=0) / 3, rel=2e-3)


@pytest.mark.parametrize("kind", ["categorical", "ordinal"])
def test_the_error_of_a_mean_position_matches_the_spread_over_samples(kind):
    settings = {"items": {"scale": kind}, "n_init": 3, "random_state": 0}
    truth = SLModel(2, **settings).fit(X.iloc[:, :4])
    fits = [SLModel(2, **settings).fit(truth.sample(900, seed)[0]) for seed in range(150)]
    spread = np.std([fit.emissions_[3] @ np.linspace(0, 1, 4) for fit in fits], axis=0)
    words = pd.Categorical.from_codes(X.scale, ["Never", "Rarely", "Often", "Always"], True)
    rows = X.iloc[:, :4].assign(scale=words)
    marks = summary(SLModel(2, **settings).fit(rows), rows).marks.query("is_scale")
    assert_allclose(marks.stderr, spread, rtol=0.2)


def test_mixed_items_are_standardised_and_a_name_may_begin_with_an_underscore(model, result, ax):
    result.plot(["size", "a"], ax=ax)
    expected = (model.emissions_[4][1, 0] - X["size"].mean()) / X["size"].std(ddof=0)
    assert ax.lines[-1].get_xdata()[0] == pytest.approx(expected)
    assert "_many" in ax.get_legend().get_texts()[0].get_text()
    with pytest.raises(ValueError, match="model's items"):
        result.plot(["age"], ax=ax)


def test_the_forest_and_the_outcome_plot_show_their_tables(model):
    predictors, outcomes = (
        f(model, X, MORE) for f in (pylod.class_predictors, pylod.class_outcomes)
    )
    forest, means = new_figure(columns=2)[1]
    bars = np.array(predictors.plot(ax=forest).collections[0].get_segments())[:, :, 0]
    assert_allclose(bars, predictors.table[["low", "high"]][1:])
    assert forest.get_xlabel() == "Odds ratio against _many"
    points = [np.nanmax(line.get_xdata()) for line in outcomes.plot("age", ax=means).lines]
    assert_allclose(points, outcomes.table.estimate[:2])
    for part in predictors, outcomes:
        assert "=1+1" in str(part)
        assert "=1+1" in part._repr_html_()


def test_the_page_opens_with_the_classes_and_ends_with_the_method(model, result):
    page = result.to_html()
    assert page.index("What most sets it apart") < page.index("BIC") < page.index("Data and method")
    assert re.search(r"size — mean: 2\d\.\d+ \(all: 4\d", page)
    shares = {name: table[1, 1] for name, table in zip("abc", model.emissions_, strict=False)}
    name = max(shares, key=lambda name: shares[name] - X[name].mean())
    assert f"{name} — True: {shares[name]:.0%} (all: {X[name].mean():.0%})" in page
    again = eval(result.method["Command"], {"SLModel": SLModel}).fit(X)
    assert again.log_likelihood_ == model.log_likelihood_
    assert "<style>" in result._repr_html_()


def test_the_method_counts_the_rows_left_out(model):
    rows = pd.concat([X.astype(float), pd.DataFrame(np.nan, [0, 1], X.columns)])
    with pytest.warns(UserWarning, match="left out"):
        method = summary(model, rows, pylod.SurveyDesign(clusters=np.arange(902) % 40)).method
    assert method["Cases"].startswith("900 cases used; 2 left out")
    assert "40 sampling units in 1 stratum" in method["Weights and design"]


def test_files_keep_text_as_text_and_an_earlier_runs_figures_go(model, result, tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    result.write(tmp_path, outcomes=pylod.class_outcomes(model, X, MORE))
    book = openpyxl.load_workbook(tmp_path / "tables.xlsx")
    cells = [cell for sheet in book for row in sheet for cell in row]
    assert {cell.data_type for cell in cells if str(cell.value).startswith("=")} == {"s"}
    assert book["classes"]["B5"].value == pytest.approx(model.prior_[1], rel=1e-14)
    assert r"\_many" in (tmp_path / "tables.tex").read_text("utf-8")
    (tmp_path / "figures/outcomes.svg").write_text("edited")
    with pytest.raises(FileExistsError, match=r"outcomes\.svg"):
        result.write(tmp_path)
    result.write(tmp_path, overwrite=True)
    left = {path.name for path in tmp_path.glob("figures/*") if path.name[0] in "op"}
    assert left == {"profiles.pdf", "profiles.png", "profiles.svg"}


def test_results_about_other_classes_are_refused(model, result):
    for other in model.with_start(0), copy(model).relabel(NAMES, [1, 0]):
        with pytest.raises(ValueError, match="other classes"):
            result.to_html(outcomes=pylod.class_outcomes(other, X, MORE))
        with pytest.raises(ValueError, match="other classes"):
            result.to_html(predictors=pylod.class_predictors(other, X, MORE))


@pytest.mark.parametrize(
    ("levels", "n_items", "positions"),
    [
        (["Disagree", "Neutral", "Agree"], 1, [0, 0.5, 1]),
        (["Often", "Sometimes", "Never"], 1, [0, 0.5, 1]),
        ([1, 2, 5], 3, [0, 0.25, 1]),
        ([1, 2, 3], 2, None),
        ([1, 2, 99], 3, None),
        (["stimme überhaupt gar nicht zu", "teils", "stimme voll und ganz zu"], 2, [0, 0.5, 1]),
        (["Disagree", "Agree", "Don't know"], 2, None),
        (["Never", "Often", "Not sure"], 2, None),
        (["nie", "oft", "Don't know"], 2, None),
        (["never", "often", 9999], 2, None),
        (["North", "South", "East"], 1, None),
        (["a → b", "b → a", "c → a"], 2, None),
    ],
)
def test_only_a_scale_is_drawn_as_a_mean_position(levels, n_items, positions, ax):
    column = pd.Categorical.from_codes([0] * 5 + [1] * 3 + [2] * 2, levels)
    rows = pd.DataFrame(dict.fromkeys("abc"[:n_items], column))
    summary(SLModel(1, as_given=True).fit(rows), rows).plot(["a"], ax=ax)
    shares = [0.5, 0.3, 0.2]
    assert_allclose(ax.lines[0].get_xdata(), np.dot(positions, shares) if positions else shares)
    assert ("Mean position" in ax.get_xlabel()) == bool(positions)


def test_a_design_counts_respondents_and_not_their_weights(model):
    rows = X.assign(size=X["size"].mask(X.index < 30))
    design = pylod.SurveyDesign(np.select([X.index < 30, X.index < 890], [5.0, 1.0]))
    result = summary(model, rows, design)
    assert result.statistics["n_complete"] == 860
    assert result.method["Cases"] == "890 cases used; 10 rows of weight 0"
    assert result.method["Missing answers"].startswith("in 30 cases")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], "895 cases used; 5 left out, with no answer<"),
        (["--weights", "w"], "1,790 cases used; 10 left out, with no answer<"),
        (["--sampling-weights", "w"], "895 cases used; 5 left out, with no answer<"),
        (["--predictors", "age"], "two-step, in 885 cases"),
        (["--outcomes", "age", "--weights", "w"], "BCH; age in 1,770 cases"),
        (["--covariates", "age"], "885 cases used; 15 left out"),
        (["--covariates", "age"], "for the covariates, from the sandwich"),
    ],
)
def test_the_shell_counts_the_cases_of_each_step(flags, expected, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    rows = X[["a", "b", "c"]].astype(float).assign(w=2, age=MORE.age.round(1).mask(X.index < 15))
    rows.iloc[:5, :3] = np.nan
    rows.to_csv(file := tmp_path / "in.csv", index=False)
    words = ["fit", str(file), "--columns", "a:c", "--states", "2", "--starts", "3"]
    assert main([*words, *flags, "--out", str(tmp_path)]) == 0
    assert expected in (tmp_path / "report.html").read_text("utf-8")


def test_the_method_says_that_bic_chose_among_the_types(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    X.iloc[:, :4].to_csv(file := tmp_path / "in.csv", index=False)
    flags = "--model il,ci --states 2x2 --choose 2x2 --starts 2 --max-iter 50 --no-lod --out"
    assert main(["compare", str(file), *flags.split(), str(tmp_path)]) == 0
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "among IL 2x2, CI 2x2, as chosen, and its type by the lowest BIC" in page


def test_the_command_repeats_a_model_of_many_items_in_its_order():
    rows = pd.DataFrame({f"q  {i}": X["size"] + i % 7 * MORE.age for i in range(40)})
    model = SLModel(2, items=dict.fromkeys(rows, "continuous"), n_init=2, random_state=0).fit(rows)
    method = summary(model.relabel(NAMES, [1, 0]), rows).method
    again = eval(f"{method['Command']}.fit(rows).{method['After the fit']}")
    assert pylod.profile_table(again).equals(pylod.profile_table(model))


def test_a_write_up_from_python_leaves_a_commands_model_only_if_it_is_the_same(
    result, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    X[["a", "b", "c"]].to_csv(file := tmp_path / "in.csv", index=False)
    words = [str(file), "--states", "2", "--starts", "3", "--out", str(tmp_path)]
    assert main(["compare", *words]) == 0
    model = pylod.load(tmp_path / "model.npz")
    summary(model, pylod.read_survey(file, codebook=model).X).write(tmp_path)
    assert {"model.npz", "comparison.csv"} <= {path.name for path in tmp_path.iterdir()}
    assert main(["fit", *words]) == 0
    assert not (tmp_path / "comparison.csv").exists()
    with pytest.warns(UserWarning, match=r"earlier run are removed.*model\.npz"):
        result.write(tmp_path)
    assert {path.name for path in tmp_path.glob("*.csv")} == {"in.csv"}


def test_quotes_dashes_and_dollars_stay_as_they_are(model, result):
    table = Table("t", "", [("item", ["\"a\" 'b' ?` --- ≥"])], 1, pd.DataFrame())
    quote, single = r"\texttt{\char34}", r"\textquotesingle{}"
    expected = rf"{quote}a{quote} {single}b{single} ?\textasciigrave{{}} -{{}}-{{}}- $\ge$"
    assert expected in latex_text([table])
    for part in result, pylod.standard_errors(model, X):
        assert "mathjax_ignore" in part._repr_html_()


def test_only_complete_cases_fill_the_table_behind_chi_squared():
    rows = pd.DataFrame(RNG.integers(2, size=(200, 6)), dtype=float)
    rows.iloc[40:, 0] = np.nan
    assert "χ² is not shown" in str(summary(SLModel(1).fit(rows), rows))
    for data, is_shown in (rows, False), (rows.fillna(0), True):
        assert ("χ²" in str(next(other_tables(pylod.compare_models([1], data))))) == is_shown


def test_left_out_rows_are_counted_by_their_frequencies():
    rows = pd.DataFrame(RNG.random((300, 6)) < RNG.choice([0.2, 0.8], (300, 1)))
    ages, counts = pd.DataFrame({"age": RNG.random(300)}), pylod.Frequencies(np.full(300, 7))
    ages.iloc[:3] = np.nan
    model = SLModel(2, random_state=0).fit(rows, sample_weight=counts)
    with pytest.warns(UserWarning, match="left out of the regression: 21$"):
        pylod.class_predictors(model, rows, ages, sample_weight=counts)


def test_a_sparse_table_shows_no_chi_squared_and_a_boundary_names_its_item():
    rows = pd.DataFrame(RNG.random((60, 12)) < 0.5).assign(never=pd.Categorical([0] * 60, [0, 1]))
    text = " ".join(str(summary(SLModel(1).fit(rows), rows)).split())
    assert not re.search(r"χ² [\d,.]+ Degrees", text)
    assert "χ² is not shown" in text
    assert "of 0 in a class (1 in all, in 'never')" in text


def test_missing_letters_draw_one_warning(ax):
    ax.set_title("满意程度")
    with pytest.warns(UserWarning, match="lacks some letters") as caught:
        to_png(ax.figure)
    assert len(caught) == 1


def test_cells_line_up_and_stay_apart():
    table = Table("", "", [("item", ["满意", "a"]), ("n", ["1", "22"])], 1, pd.DataFrame())
    assert str(table).split("\n")[1:] == ["item   n", "满意   1", "a     22"]
    assert number(-1e-9, ".3f") == "0.000"
    table = Table("", "", [("item", ["word " * 13 + "end"]), ("n", ["1"])], 1, pd.DataFrame())
    assert str(table).split("\n")[2:] == ["word " * 12 + " 1", "word end"]


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_bag_of_words_is_written_up_by_its_telling_words(is_sparse, tmp_path):
    topics = np.ones((2, 300))
    topics[0, 7] = topics[1, 200] = 100
    rng, classes = np.random.default_rng(0), np.arange(400) % 4 == 0
    counts = rng.multinomial(50, topics[1 * classes] / 399)
    X = csr_array(counts) if is_sparse else pd.DataFrame(counts).add_prefix("w")
    model = SLModel(2, items="multinomial", random_state=0).fit(X)
    result = summary(model, X)
    first = result.profiles.iloc[0]
    assert first.name == (7 if is_sparse else "w7", "rate")
    assert first.tolist() == pytest.approx([counts[~classes, 7].mean(), counts[classes, 7].mean()])
    assert len(result.profiles) <= 20
    assert result.statistics["bic"] == pytest.approx(model.bic(X))
    assert result.warnings == []
    one_class = SLModel(1, items="multinomial")
    comparison = pylod.compare_models([one_class, model], X, cv=2, lod=False, random_state=0)
    assert comparison["cv_mean_log_likelihood"].idxmax() == 1
    result.write(tmp_path, comparison=comparison)
    assert "200 — rate: 12." in (tmp_path / "report.html").read_text("utf-8")


def test_a_word_that_a_class_never_uses_does_not_lengthen_its_row():
    topics = np.array([[0.5, 0.3, 0.2, 0], [0, 0.2, 0.3, 0.5]])
    X = np.random.default_rng(0).multinomial(20, topics[np.arange(200) % 2])
    result = summary(SLModel(2, items="multinomial", random_state=0).fit(X), X)
    for tiny in 1e-90, 0.0:
        result.profiles.iloc[0] = [4.517, tiny]
        assert re.search(r"rate +4\.52 +0\.00\n", str(result))


def test_a_streamed_bag_is_described_by_all_its_rows_and_not_by_the_first_batch():
    topics = np.array([[0.6, 0.3, 0.1, 0], [0, 0.1, 0.3, 0.6]])
    X = np.random.default_rng(0).multinomial(50, topics[np.arange(200) % 2])
    model = SLModel(2, items="multinomial", random_state=0)
    result = summary(model.partial_fit([[2, 1, 0, 0], [0, 1, 2, 0]]).partial_fit(X), X)
    assert_allclose(result.profiles.sum(), 50)
    assert_allclose(result.marks["spread"], X.std(axis=0)[result.marks["item"].tolist()])


def test_a_stream_whose_classes_change_rank_is_not_said_to_be_relabelled():
    rows = X[["a", "b", "c"]]
    model = (
        SLModel(2, as_given=True, n_init=2, random_state=0)
        .partial_fit(rows)
        .partial_fit(rows[MEMBER])
    )
    assert model.prior_[0] < model.prior_[1]
    assert "After the fit" not in summary(model, rows).method


@pytest.mark.print_quality
def test_figures_are_written_for_print(tmp_path):
    table = pylod.datasets.load_stouffer_toby()
    model = SLModel(2, random_state=0).fit(table.X, sample_weight=table.sample_weight)
    summary(model, table.X, table.sample_weight).write(tmp_path)
    assert (tmp_path / "figures/profiles.pdf").read_bytes().startswith(b"%PDF")
    with pytest.importorskip("PIL.Image").open(tmp_path / "figures/profiles.png") as picture:
        assert picture.info["dpi"] == pytest.approx((300, 300), abs=0.01)
