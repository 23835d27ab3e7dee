"""A file that can be read in two ways stops the command, and the advice gives the right result."""

import json
import re
import shlex
import struct

import numpy as np
import pandas as pd
import pytest

import pylod
from pylod.cli.main import main
from pylod.files.codebook import CHOICES, KINDS, NUMBER_KINDS, TICK_BOX
from pylod.mixture.terms import ITEM_KINDS

N = 600
SCALE = np.array(["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"], object)
FIT = "fit x.csv --states 2 --starts 2 --json"

_rng = np.random.default_rng(0)
MEMBER = _rng.random(N) < 0.4
ITEMS = pd.DataFrame(
    1 + (_rng.random((N, 5)) < np.where(MEMBER, 0.85, 0.15)[:, None]), columns=list("abcde")
)
AGE = np.clip(np.rint(_rng.normal(42 + 10 * MEMBER, 12)), 18, 76)
VISITS = _rng.poisson(1 + 3 * MEMBER)
OPINION = SCALE[_rng.binomial(4, 0.3 + 0.4 * MEMBER)]
WEIGHTS = _rng.lognormal(0, 0.6, N)
IS_GAP = _rng.random(N) < 0.04
TABLE = ITEMS.value_counts().reset_index()


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command on a frame, and gives the record or, if it stops, the message."""
    monkeypatch.chdir(tmp_path)

    def run(frame, command, status=0):
        if frame is not None:
            frame.to_csv("x.csv", index=False)
        returned = main(shlex.split(command))
        out, err = capsys.readouterr()
        assert returned == status, err
        return err if status else json.loads(out)

    return run


def pasted(screen):
    """The command that accepts every guess."""
    return re.search("^  pylod (fit .*)", screen, re.MULTILINE)[1]


def results(record):
    keys = "statistics", "classes", "predictors", "outcomes"
    return {key: record[key] for key in keys if key in record}


@pytest.mark.parametrize(
    ("values", "code", "flags"),
    [
        *((ITEMS.a, code, "") for code in (9, -9, 99, "Keine Angabe", "?", "Refused")),
        (OPINION, "Don't know", "--ordinal x"),
        (AGE, -99, "--continuous x"),
        (VISITS, 99, "--count x"),
        (AGE, 999, "--covariates x"),
        (AGE, 999, "--predictors x"),
        (AGE, 999, "--outcomes x"),
        (OPINION, "Refused", "--predictors x"),
    ],
)
def test_a_gap_code_stops_in_every_role_and_the_advice_makes_it_a_gap(run, values, code, flags):
    column, command = pd.Series(values, dtype=object), f"{FIT} {flags}"
    coded = ITEMS.assign(x=column.mask(IS_GAP, code))
    advice = pasted(run(coded, command, status=2))
    right = run(ITEMS.assign(x=column.mask(IS_GAP)), command)
    assert results(run(coded, advice)) == results(right)


def test_one_screen_has_the_blocks_the_questions_and_the_commands(run, tmp_path):
    frame = ITEMS.mask(np.tile(IS_GAP[:, None], 5), 9).assign(
        age=AGE, name=[f"Surname{i % 200}" for i in range(N)], weight=WEIGHTS
    )
    screen = run(frame, f"{FIT} --encoding utf-8 --out r", status=2)
    assert "\n  a:e  (5 columns: 1, 2)\n" in screen
    assert re.findall("^- column '(.*?)'", screen, re.MULTILINE) == [
        "name",
        "weight",
        "age",
        *"abc",
    ]
    flags = "--exclude name --sampling-weights weight --exclude age --missing a:e=9"
    assert pasted(screen) == f"{FIT} --encoding utf-8 --out r {flags}"
    assert screen.endswith("\n  pylod inspect x.csv --encoding utf-8 --out codebook.csv\n")
    assert "Surname" not in screen
    assert not (tmp_path / "r").exists()
    with pytest.raises(pylod.AmbiguousDataError) as caught:
        pylod.read_survey("x.csv", as_given=["a:d", "AGE"])
    assert [question.column for question in caught.value.questions] == ["name", "weight", "e"]


def test_the_advice_spares_a_code_that_is_an_answer_elsewhere(run):
    frame = pd.DataFrame(
        {"a": ([1, 2] * 5 + [1, 9]) * 5, "b": [7, 8, 9] * 20, "c=d": ["y", "n", "?"] * 20}
    )
    record = run(frame, pasted(run(frame, FIT, status=2)))
    assert record["data"]["gaps"] == {"a": 5, "b": 0, "c=d": 20}


def test_columns_that_are_not_analysed_raise_no_question(run):
    frame = ITEMS.assign(x=np.where(IS_GAP, 999, AGE), stratum=np.resize([1, 2, 9], N))
    run(frame, f"{FIT} --columns a:e --strata stratum")
    run(frame, f"{FIT} --exclude x,stratum")


def test_many_codes_are_levels_where_the_user_says_so(run):
    frame = ITEMS.assign(x=np.arange(N) % 22 + 10)
    assert "--continuous x" in run(frame, FIT, status=2)
    for flags in "--ordinal x", "--categorical x", "--group x --states 1", "--as-given x":
        run(frame, f"{FIT} {flags}")


@pytest.mark.parametrize("name", ["count", "people"])
def test_a_table_stops_until_its_counts_are_named_and_then_gives_the_fit_of_its_rows(run, name):
    table = TABLE.rename(columns={"count": name})
    advice = pasted(run(table, FIT, status=2))
    assert results(run(table, advice)) == results(run(ITEMS, FIT))


def test_counts_are_not_lost_by_choosing_the_items_or_by_an_unedited_codebook(run):
    run(TABLE, "inspect x.csv --out book.csv --json")
    assert run(TABLE, f"{FIT} --codebook book.csv")["statistics"]["n_cases"] == N
    assert "--weights count" in run(TABLE, f"{FIT} --columns a:e", status=2)
    assert run(TABLE, f"{FIT} --exclude count")["statistics"]["n_cases"] == len(TABLE)


def test_a_table_of_shares_is_never_fitted(run):
    table = ITEMS.value_counts(normalize=True).reset_index()
    run(table, "inspect x.csv --out book.csv --json")
    for flags in "", "--codebook book.csv", "--weights proportion":
        assert "Multiply it by the number of cases" in run(table, f"{FIT} {flags}", status=2)
    run(table, f"{FIT} --columns a:e", status=2)


def test_a_table_of_counts_may_be_summed_over_some_items(run):
    flags = f"{FIT} --columns a:d"
    assert results(run(TABLE, f"{flags} --weights count")) == results(run(ITEMS, flags))


@pytest.mark.parametrize("weights", [WEIGHTS, np.rint(WEIGHTS * 2500)])
@pytest.mark.parametrize("more", ["", "--continuous x"])  # which makes all the rows differ
def test_weights_that_may_be_sampling_weights_stop_and_have_two_answers(run, weights, more):
    frame = ITEMS.assign(w=weights, x=np.linspace(1, 2, N))
    command = f"{FIT} --columns a:e {more}"
    message = run(frame, f"{command} --weights w", status=2)
    assert "--sampling-weights w" in message
    assert "--as-given w" in message
    assert run(frame, pasted(message))["statistics"]["n_cases"] == pytest.approx(N)
    for flags, n_cases in ("--sampling-weights w", N), ("--weights w --as-given w", weights.sum()):
        assert run(frame, f"{command} {flags}")["statistics"]["n_cases"] == pytest.approx(n_cases)
    for as_given, kind in (False, np.ndarray), (["w"], pylod.Frequencies):
        survey = pylod.read_survey("x.csv", columns=["a:e"], weight_column="w", as_given=as_given)
        assert isinstance(survey.sample_weight, kind)


def test_the_weight_that_an_spss_file_declares_is_asked_about(run, tmp_path):
    frame = ITEMS.assign(pw=np.rint(WEIGHTS * 2500))
    pytest.importorskip("pyreadstat").write_sav(frame, "x.sav")
    data = bytearray((tmp_path / "x.sav").read_bytes())
    data[76:80] = struct.pack("=i", 6)
    (tmp_path / "x.sav").write_bytes(data)
    command = FIT.replace("csv", "sav")
    assert "--sampling-weights pw" in run(None, command, status=2)
    assert run(None, f"{command} --sampling-weights pw")["statistics"]["n_cases"] == pytest.approx(
        N
    )


@pytest.mark.parametrize("flag", ["--continuous", "--covariates", "--predictors", "--outcomes"])
def test_a_code_that_is_taken_as_given_is_not_asked_about_again(run, monkeypatch, flag):
    monkeypatch.setattr("pylod.cli.results.write_files", lambda *_, **__: None)
    frame = ITEMS.assign(x=np.where(np.arange(N) < 3, 999, AGE))
    run(frame, f"{FIT} {flag} x", status=2)
    notes = run(frame, f"{FIT} {flag} x --as-given x --out r")["notes"]
    assert sum("'x' holds 999" in note for note in notes) == 1


def test_what_was_said_reaches_every_report_without_paths_or_cells(run, tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    frame = ITEMS.assign(a=ITEMS.a.mask(IS_GAP, 9), key=[f"sécret{i}" for i in range(N)], age=AGE)
    (tmp_path / "client.csv").write_bytes(frame.to_csv(index=False).encode("cp1252"))
    flags = "--states 1 --as-given a --predictors age --out r --json"
    run(None, f"compare {tmp_path / 'client.csv'} {flags}")
    said = ["holds 9, which may mark a gap", "read as cp1252", "left out (IDs: "]
    book = openpyxl.load_workbook("r/tables.xlsx")
    for text in (
        (tmp_path / "r/report.html").read_text("utf-8"),
        (tmp_path / "r/summary.json").read_text(),
        str([list(sheet.values) for sheet in book]),
    ):
        assert [x for x in [*said, "the model has one class"] if x not in text] == []
        assert "cret0" not in text
    with pytest.warns(UserWarning, match="1252|left out"):
        survey = pylod.read_survey(tmp_path / "client.csv", exclude=["age"], as_given=["a"])
    notes = " ".join(pylod.summary(pylod.SLModel(1).fit(survey.X), survey.X).notes)
    assert [x for x in said if x not in notes] == []
    stored = (tmp_path / "r/model.npz").read_bytes().decode("latin-1")
    assert not re.search("cret0|client", notes + stored)


def test_predict_takes_a_far_value_as_given(run):
    frame = ITEMS.assign(x=AGE)
    pylod.save(pylod.SLModel(1, items={"x": "continuous"}).fit(frame), "m.npz")
    new, command = frame[:2].assign(x=[40, 999]), "predict m.npz x.csv --json"
    assert "--as-given x" in run(new, command, status=2)
    assert len(run(new, f"{command} --as-given x")["rows"]) == 2


def test_a_predictor_with_a_few_codes_is_asked_about(run):
    region = np.where(MEMBER, 2 + np.arange(N) % 2, 1 + 3 * (np.arange(N) % 2))
    frame = ITEMS.assign(x=np.where(np.arange(N) % 5, region, np.arange(N) % 4 + 1))
    command = f"{FIT} --predictors x"
    advice = pasted(run(frame, command, status=2))
    assert advice.endswith("--categorical x")
    assert run(frame, advice)["predictors"]["tests"][0]["p_value"] < 1e-20
    assert run(frame, f"{command} --continuous x")["predictors"]["tests"][0]["p_value"] > 0.01


@pytest.mark.parametrize("spelling", ["{:.0f}%", "${:.2f}", "{:.0f} min"])
def test_an_outcome_with_a_unit_is_a_number(run, spelling):
    right = run(ITEMS.assign(x=AGE), f"{FIT} --outcomes x")
    frame = ITEMS.assign(x=[*map(spelling.format, AGE)])
    assert results(run(frame, f"{FIT} --outcomes x")) == results(right)


def test_the_codebook_answers_a_question_about_rows_only_where_it_arises(run):
    frame = pd.concat([ITEMS, ITEMS.sum().to_frame().T])
    assert "--footer-rows 1" in pasted(run(frame, FIT, status=2))
    run(frame, "inspect x.csv --out book.csv --json")
    for rows in frame, ITEMS:
        assert results(run(rows, f"{FIT} --codebook book.csv")) == results(run(ITEMS, FIT))


def test_the_codebook_knows_every_kind_of_item():
    assert {*KINDS} == {*ITEM_KINDS, TICK_BOX, CHOICES}
    assert {*NUMBER_KINDS} == {name for name, term in ITEM_KINDS.items() if term.is_real}
