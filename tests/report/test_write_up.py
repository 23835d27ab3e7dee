"""What goes into a paper: the overview, the intervals, the figures and the files."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binomtest

import pylod
from pylod import SLModel, summary
from pylod._support.labels import shortened
from pylod.report.cells import Table, number
from pylod.report.figures import new_figure, to_png

pytest.importorskip("matplotlib")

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
    summary(SLModel(1).fit(rows), rows).plot(ax=ax)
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
    assert_allclose(summary(truth, X.iloc[:, :4])._marks.tail(2).stderr, spread, rtol=0.2)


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
    assert forest.get_xlabel() == "odds ratio against _many"
    points = [np.nanmax(line.get_xdata()) for line in outcomes.plot("age", ax=means).lines]
    assert_allclose(points, outcomes.table.estimate[:2])
    for part in predictors, outcomes:
        assert "=1+1" in str(part)
        assert "=1+1" in part._repr_html_()


def test_the_page_opens_with_the_classes_and_ends_with_the_method(model, result):
    page = result.to_html()
    assert page.index("what most sets it apart") < page.index("BIC") < page.index("Data and method")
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
    assert method["Cases"].startswith("900 used; 2 left out")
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
    result.write(tmp_path)
    left = {path.name for path in tmp_path.glob("figures/*") if path.name[0] in "op"}
    assert left == {"profiles.png", "profiles.svg", "outcomes.svg"}


def test_results_about_other_classes_are_refused(model, result):
    other = pylod.class_outcomes(model.with_start(0), X, MORE)
    with pytest.raises(ValueError, match="other classes"):
        result.to_html(outcomes=other)


def test_a_sparse_table_shows_no_chi_squared_and_a_boundary_names_its_item():
    rows = pd.DataFrame(RNG.random((60, 12)) < 0.5).assign(never=pd.Categorical([0] * 60, [0, 1]))
    text = " ".join(str(summary(SLModel(1).fit(rows), rows)).split())
    assert not re.search(r"χ² [\d,.]+ Degrees", text)
    assert "χ² is not shown" in text
    assert "on the boundary: 1, in 'never'" in text


def test_missing_letters_draw_one_warning(ax):
    ax.set_title("满意程度")
    with pytest.warns(UserWarning, match="lacks some letters") as caught:
        to_png(ax.figure)
    assert len(caught) == 1


def test_cells_line_up_and_stay_apart():
    table = Table("", "", [("item", ["满意", "a"]), ("n", ["1", "22"])], 1, pd.DataFrame())
    assert str(table).split("\n")[1:] == ["item   n", "满意   1", "a     22"]
    assert number(-1e-9, ".3f") == "0.000"
    labels = [f"{'x' * 50}{n}{'y' * 50}" for n in range(3)]
    assert len(set(shortened(labels, 30))) == 3
