"""What a reader sees of the columns, the answers and the tests."""

import re
import sys
from html import unescape

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2, f

import pylod
from pylod.data.notes import Notes
from pylod.display.class_text import coefficient_table, outcome_tables, predictor_tables
from pylod.display.figures import new_figure
from pylod.report.group_text import groups_table
from pylod.report.summary_text import profiles_table, residuals_table

RNG = np.random.default_rng(0)
MEMBER = RNG.random(600) < 0.4
OFTEN = ["Never", "About half the time", "Always"]
STEM = "Thinking of the last twelve months, and leaving aside the holidays, did you ever"
LABELS = {f"q{i}": f"{STEM} do thing {i} without being asked to?" for i in range(4)}
LABELS |= {"inc": "Household income", "freq": "Reads for pleasure"}
PEOPLE = pd.DataFrame(
    {f"q{i}": np.where(RNG.random(600) < 0.15 + 0.7 * MEMBER, "Yes", "No") for i in range(4)}
)
PEOPLE["q0"] = pd.Categorical(PEOPLE["q0"], ["Yes", "No"])
PEOPLE["inc"] = RNG.normal(40_000 + 9_000 * MEMBER, 15_000)
PEOPLE["freq"] = RNG.choice(OFTEN, 600)
Notes(LABELS).attach(PEOPLE)
X = PEOPLE.iloc[:, :4]
DESIGN = pylod.SurveyDesign(RNG.uniform(0.5, 2, 600), clusters=np.arange(600) % 20)


@pytest.fixture(scope="module")
def model():
    return pylod.SLModel(2, n_init=2, random_state=0).fit(X)


def test_a_label_replaces_the_code_and_no_has_no_row(model):
    result = pylod.summary(model, X)
    columns = dict(profiles_table(result, with_intervals=False).columns)
    assert columns["item"] == list(LABELS.values())[:4]
    assert columns["level"] == ["Yes"] * 4
    assert columns["class 1"][0].startswith(f"{result.profiles.loc[('q0', 'Yes'), 1]:.3f} (")
    assert "…" not in str(result)
    pytest.importorskip("matplotlib")
    drawn = [x.get_text() for x in result.plot(ax=new_figure()[1][0]).get_yticklabels()]
    assert [x.replace("\n", " ") for x in drawn] == columns["item"]


def test_columns_that_share_a_label_are_told_apart():
    notes = Notes({"a": "Age", "b": "Age", "a: x": "Other"})
    terms = "a", "b: 18-24", "a: x: 1", "ab"
    assert [*map(notes.term_title, terms)] == ["Age (a)", "Age (b): 18-24", "Other: 1", "ab"]


def test_predictors_outcomes_and_groups_have_their_labels_and_their_scales_order(model):
    table = predictor_tables(pylod.class_predictors(model, X, PEOPLE[["inc", "freq"]]))[0]
    columns = dict(table.columns)
    levels = [f"Reads for pleasure: {level}" for level in OFTEN[1:]]
    assert columns["term"] == ["intercept", "Household income (per 10,000)", *levels]
    assert "The reference level is “Reads for pleasure: Never”." in table.note
    assert float(columns["odds ratio"][1]) == pytest.approx(np.exp(0.4), rel=0.15)
    adjusted = pylod.class_outcomes(model, X, PEOPLE["freq"], covariates=PEOPLE["inc"])
    table = outcome_tables(adjusted)[0]
    assert table.columns[:2] == [("outcome", ["Reads for pleasure", "", ""]), ("level", OFTEN)]
    assert "Household income" in table.note
    adjusted = pylod.class_outcomes(model, X, PEOPLE["inc"], covariates=PEOPLE["freq"])
    assert "“Reads for pleasure: Never”" in outcome_tables(adjusted)[-1].note


def test_under_a_design_the_statistic_shown_gives_the_p_value_shown():
    model = pylod.SLModel(2, n_init=2, random_state=0).fit(X, sample_weight=DESIGN)
    tests = predictor_tables(pylod.class_predictors(model, X, PEOPLE["freq"], DESIGN))[1]
    statistic, df, p_value = (cells[0] for _, cells in tests.columns[1:])
    assert df == "2, 18"
    assert f.sf(float(statistic), 2, 18) == pytest.approx(float(p_value), abs=0.005)
    groups = pylod.compare_groups(model, X, PEOPLE["freq"], DESIGN)
    assert groups.shares["group"].unique().tolist() == OFTEN
    table = groups_table(groups)
    statistic, df, p_value = (float(cells[2]) for _, cells in table.columns[4:7])
    assert chi2.sf(statistic, df) == pytest.approx(p_value, abs=0.01)
    assert "Reads for pleasure" in table.note


def test_the_notes_on_residuals_speak_of_a_design_or_of_joined_items_only_if_there_are_any():
    def summary(rows, weights=None, **settings):
        model = pylod.SLModel(1, **settings).fit(rows, sample_weight=weights)
        return pylod.summary(model, rows, weights)

    assert "design" in residuals_table(summary(X, DESIGN), 10).note
    assert "design" not in residuals_table(summary(X.assign(constant=0)), 10).note
    unrelated = np.indices((2, 2)).reshape(2, 4).T.repeat(25, axis=0)
    assert not summary(unrelated).notes
    assert "joins every pair" in summary(unrelated, dependent=[(0, 1)]).notes[0]


def test_lod_is_shown_only_with_its_explanation(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = pylod.summary(model, X)
    for text in str(result), result.to_html():
        assert re.search(r"LOD\s+\(latent-\s*observed\s+dissimilarity\)\s+adds", text)
    profiles = pylod.SLModel(1, items="continuous").fit(PEOPLE[["inc"]])
    with pytest.warns(UserWarning, match="LOD is left out"):
        comparison = pylod.compare_models([profiles], PEOPLE[["inc"]])
    assert "LOD" not in pylod.summary(profiles, PEOPLE[["inc"]]).to_html(comparison=comparison)


def test_odds_ratios_near_1_get_more_digits_and_extreme_ones_a_bound(model):
    table = pylod.class_predictors(model, X, PEOPLE["inc"]).table.assign(unit=1.0)
    table.loc[0, ["coefficient", "low", "high"]] = -20, 1e-30, 1e12
    table.loc[1, ["coefficient", "low", "high"]] = 4e-5, 1.00002, 1.00006
    columns = dict(coefficient_table(table, "two-step").columns)
    assert columns["odds ratio"] == ["<0.001", "1.000040"]
    assert columns["95% interval"] == ["<0.001 to >10,000", "1.000020 to 1.000060"]


def test_a_remark_is_followed_by_the_labels_of_its_columns(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    rows = X.assign(q3=X.q2)
    model = pylod.SLModel(1).fit(rows)
    result = pylod.summary(model, rows)
    [warning] = result.warnings
    assert "dependent=[('q2', 'q3')]" in warning
    explained = f"{warning}\nq2: {LABELS['q2']}\nq3: {LABELS['q3']}"
    assert " ".join(explained.split()) in " ".join(str(result).split())
    for page in result.to_html(), result._repr_html_():
        assert f">{explained}<" in unescape(page)
    pytest.importorskip("openpyxl")
    result.write(tmp_path)
    assert pd.read_excel(tmp_path / "tables.xlsx", "notes", header=2)["Text"][0] == explained


def test_an_item_that_is_made_of_columns_has_their_labels():
    def titles(model, rows):
        result = pylod.summary(model.fit(rows), rows)
        return [*filter(None, dict(profiles_table(result, with_intervals=False).columns)["item"])]

    joint = pylod.SLModel(1, dependent=[("q0", "q1")])
    assert titles(joint, X)[0] == f"{LABELS['q0']} + {LABELS['q1']}"
    panel = X.assign(person=np.arange(600) // 2)
    by_step = pylod.HiddenMarkovModel(1, sequence="person", measurement="by step")
    assert titles(by_step, panel)[::4] == [f"{LABELS['q0']} (at {step})" for step in (1, 2)]
