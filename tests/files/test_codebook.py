"""Raw exports: what is done unasked, what is asked about, and what a codebook changes."""

import json
import shlex
import struct
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest

import pylod
from pylod.cli.main import main
from pylod.files import text
from tests.cli.test_commands import COUNTS, ROWS, TABLE
from tests.files.test_text import cells

SCALE = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]
N = range(len(ROWS))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(capsys):
    def run(command, status=0):
        returned = main(shlex.split(command))
        out, err = capsys.readouterr()
        assert returned == status, err
        return out, err

    return run


def write(content, name="x.csv"):
    with open(name, "w", encoding="utf-8") as file:
        file.write(content if isinstance(content, str) else content.to_csv(index=False))
    return name


def read(content, **options):
    """The survey, and its warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        survey = pylod.read_survey(write(content), **options)
    return survey, [str(warning.message) for warning in caught]


def test_what_is_no_answer_is_left_out_in_one_notice_unless_it_is_named():
    raw = ROWS.assign(
        when=pd.date_range("2031-03-01", periods=len(N), freq="min"),
        key=[f"k{i}" for i in N],
        why=[f"reason {i}" if i < 9 else "" for i in N],
        none="",
    )
    survey, [notice] = read(raw)
    assert cells(survey) == ROWS.to_dict("list")
    assert "(times: 'when'; IDs: 'key'; free text: 'why'; empty: 'none')" in notice
    assert list(read(raw, columns=["2", "why"], exclude=["A"])[0].X) == ["B", "why"]


def test_a_key_with_more_values_than_any_item_does_not_stop_the_counting():
    frame = pd.DataFrame({"key": np.arange(40_000), "a": np.arange(40_000) % 2})
    assert read(frame, collapse=True)[0].sample_weight.tolist() == [20_000, 20_000]


def test_two_hundred_doubtful_columns_take_a_few_lines():
    kinds = [[1, 2, 99], ["Yes", "yes", "No"], [1, 2, "x"], ["a", "", "a"], ["", "", ""]]
    frame = pd.DataFrame({f"q{i}": kinds[i % 5] * 10 for i in range(200)})
    with pytest.raises(pylod.AmbiguousDataError) as caught:
        read(frame)
    assert (len(caught.value.questions), len(str(caught.value).splitlines())) == (120, 5)
    assert len(read(frame, missing=[99], as_given=True)[1]) == 1


def test_tick_boxes_say_no_when_empty_unless_the_respondent_broke_off():
    survey, [notice] = read("Pets - Cat,Pets - Dog\nCat,\n,\nCat,Dog\n,\n")
    assert "tick boxes" in notice
    assert survey.X.to_numpy().tolist() == [["yes", "no"], ["no"] * 2, ["yes"] * 2, ["no"] * 2]
    survey, _ = read("age,Pets - Cat\n1,Cat\n,\n2,\n")
    assert cells(survey)["Pets - Cat"] == ["yes", None, "no"]


def test_the_headers_of_exporters_are_recognised():
    ids = ",".join(f'"{{""ImportId"":""{name}""}}"' for name in ["status", "QID1", "QID2"])
    survey, _ = read(f"Status,Q1,Q2\nType,Swim?,Run?\n{ids}\n" + "0,1,2\n1,2,1\n" * 3)
    assert cells(survey) == {"Q1": [1, 2] * 3, "Q2": [2, 1] * 3}
    assert survey.codebook["label"].tolist() == ["Type", "Swim?", "Run?"]
    for options in {}, {"header_rows": 2}:
        survey, lines = read(
            "Where?;;Why?;\nA;Other;B;Other\n" + "y;n;y;n\nn;y;n;y\n" * 3, **options
        )
        assert list(survey.X) == ["Where?: A", "Where?: Other", "Why?: B", "Why?: Other"]
        assert (len(survey.X), lines) == (6, [])
    with pytest.raises(pylod.AmbiguousDataError, match="row 3 is part of the header, but looks"):
        read("a,b\nSwim?,Run?\n" + "1,2\n2,1\n" * 3, header_rows=3)
    assert list(read("a,b,a\n1,2,1\n2,1,2\n")[0].X) == ["a (1)", "b", "a (2)"]


def test_counts_of_patterns_are_asked_about_and_a_wide_item_is_no_count():
    with pytest.raises(pylod.AmbiguousDataError, match="guess is weight_column='people'"):
        read(TABLE.assign(people=COUNTS))
    assert read(ROWS.assign(party=[i % 9 for i in N]))[1] == []


def test_a_name_is_not_split_at_its_comma(run):
    write('"So, well?",b,c\n1,2,1\n2,1,2\n')
    out, _ = run("fit x.csv --states 1 --columns 'So, well?,3' --json")
    assert list(json.loads(out)["data"]["levels"]) == ["So, well?", "c"]


def test_an_edited_codebook_reaches_the_report_and_the_model_remembers_it(run):
    frame = pd.DataFrame(
        {
            "who": [f"r{i}" for i in range(60)],
            "size": ["small", "big", "Big", "mid", "-9"] * 12,
            "by": ["Bus", "Bus, Car", "Car", "Bus, Tram", "Car, Tram", "Tram"] * 10,
            "cm": [f"{150 + i * 0.7:.1f}" if i else "999" for i in range(60)],
            "town": ["=A1", "B"] * 30,
        }
    )
    write(frame)
    _, err = run("inspect x.csv --out book.csv")
    assert "lists of choices become a yes/no item for each: 'by'" in err
    assert "--continuous cm" in err
    book = pd.read_csv("book.csv", index_col="name", keep_default_na=False)
    assert book.loc["town", "levels"] == "'=A1 | B"
    book.loc[["who", "town"], "role"] = "id", "copied"
    changes = {"label": "Size?", "levels": "small|mid|big", "missing": "-9", "recode": "Big = big"}
    book.loc["size", list(changes)] = list(changes.values())
    book.to_csv("book.csv", sep=";")
    out, _ = run(
        "fit x.csv --codebook book.csv --continuous cm --missing cm=999 --states 1 --out r"
    )
    assert "\nSize?  " in out
    profiles = pylod.profile_table(pylod.load("r/model.npz"))[0]
    assert profiles["size"].to_dict() == pytest.approx({"small": 0.25, "mid": 0.25, "big": 0.5})
    assert profiles["size"].index.tolist() == ["small", "mid", "big"]
    assert profiles["by: Tram", "yes"] == pytest.approx(0.5)
    assert profiles["cm", "mean"] == pytest.approx(150 + 30 * 0.7)
    out, _ = run("predict r/model.npz x.csv")
    with open("r/classes.csv") as classes:
        assert out == classes.read()
    assert out.splitlines()[1].startswith('"r0","\'=A1",0,')


def test_predict_uses_the_layout_again_only_for_the_same_header(run):
    write("a,b\nSwim?,Run?\n" + "1,2\n2,9\n2,1\n" * 3)
    pylod.save(
        pylod.SLModel(1).fit(pylod.read_survey("x.csv", header_rows=2, missing=9).X), "m.npz"
    )
    assert len(json.loads(run("predict m.npz x.csv --json")[0])["rows"]) == 9
    write("b,a\n1,1\n9,9\n")
    rows = json.loads(run("predict m.npz x.csv --json")[0])["rows"]
    assert [row["class"] for row in rows] == [0, None]


def test_predict_reads_single_floats_and_durations(run):
    frame = pd.DataFrame({"a": np.float32([0.1, 0.2] * 3), "b": pd.to_timedelta(["1D", "1h"] * 3)})
    pylod.save(pylod.SLModel(1).fit(frame), "m.npz")
    rows = json.loads(run(f"predict m.npz {write(frame)} --json")[0])["rows"]
    assert [row["n_missing"] for row in rows] == [0] * 6


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("E,item,", "no such column"),
        ("B,item,1 | 3", "holds 2, which is not among its levels"),
        ("B,weight,", "'A' has the role 'weight' too"),
        ("B,itme,", "the role 'itme' is none of"),
        ("A,item,", "an earlier row"),
    ],
)
def test_a_mistake_in_a_codebook_gets_one_line_with_its_row(run, folder, rows, cause):
    write(ROWS), write(f"name,role,levels\nA,weight,\n\n{rows}\n", "book.csv")
    _, err = run("fit x.csv --states 1 --codebook book.csv --out r", status=2)
    assert err.count("\n") == 1
    assert "row 4 of the codebook book.csv" in err
    assert cause in err
    assert not (folder / "r").exists()


def test_a_question_is_asked_until_a_codebook_lists_the_levels():
    codebook = read("a\n1\n2\n99\n", as_given=True)[0].codebook
    with pytest.raises(pylod.AmbiguousDataError):
        read("a\n1\n2\n99\n", codebook=codebook.assign(levels=""))
    assert read("a\n1\n2\n99\n", codebook=codebook)[1] == []


def test_scales_are_shown_in_order_and_the_categories_stay_sorted():
    frame = pd.DataFrame({"q": np.repeat(SCALE, range(1, 6))})
    for X in frame, read(frame)[0].X:
        model = pylod.SLModel(1).fit(X)
        assert model.categories_[0].tolist() == sorted(SCALE)
        shares = pylod.profile_table(model)[0]["q"]
        assert shares.index.tolist() == SCALE
        assert shares.tolist() == pytest.approx(np.arange(1, 6) / 15)


def test_fit_takes_away_the_table_of_an_earlier_compare(run, folder):
    run(f"compare {write(ROWS)} --states 1 --no-lod --out r")
    run("fit x.csv --states 1 --out r")
    assert not (folder / "r" / "comparison.csv").exists()


@pytest.mark.parametrize("bad", ["1,2", "1,2,3,4", '1,"2"x,3', '1,2",3",4'])
def test_a_fault_in_a_late_block_is_found_at_its_line(monkeypatch, bad):
    monkeypatch.setattr(text, "_BLOCK_LENGTH", 64)
    good = '1,"x,\ny",3\n2,"""z""",4\n' * 40
    assert len(read(f"a,b,c\n{good}{good}")[0].X) == 160
    with pytest.raises(ValueError, match="line 122 has"):
        read(f"a,b,c\n{good}{bad}\n{good}")


@pytest.mark.parametrize("writer", ["write_xport", "write_por"])
def test_sas_and_portable_files_give_their_answers_and_labels(writer):
    getattr(pytest.importorskip("pyreadstat"), writer)(TABLE, "x", column_labels={"A": "Swim?"})
    survey = pylod.read_survey("x")
    assert cells(survey) == TABLE.to_dict("list")
    assert survey.codebook["label"][0] == "Swim?"


def test_the_weight_of_an_spss_file_is_used_and_a_label_is_not_taken_for_a_code(folder):
    frame = pd.DataFrame({"note": ["x" * 20] * 3, "q": [4, 5, 3], "long_weight": [2, 3, None]})
    pytest.importorskip("pyreadstat").write_sav(
        frame, "x", column_labels={"note": "Hello"}, variable_value_labels={"q": {5: "4"}}
    )
    data = bytearray((folder / "x").read_bytes())
    data[76:80] = struct.pack("=i", 5)  # the text takes three slots
    (folder / "x").write_bytes(data)
    survey = pylod.read_survey("x", columns=["q"])
    assert (cells(survey), survey.sample_weight.tolist()) == ({"q": [4, "4 (5)", 3]}, [2, 3, 0])


def test_a_stata_file_with_single_floats_and_a_named_encoding():
    pytest.importorskip("pyreadstat")
    frame = pd.DataFrame({"a": np.float32([0.1, 1, 2]), "b": ["é", "e", "é"]})
    frame.to_stata("x", write_index=False, version=114)
    survey = pylod.read_survey("x", missing=[0.1], encoding="latin-1")
    assert cells(survey) == {"a": [None, 1, 2], "b": ["é", "e", "é"]}


def test_error_cells_are_gaps_and_a_workbook_that_only_looks_read_is_refused():
    pytest.importorskip("openpyxl")
    pd.DataFrame({"a": ["y", "#NULL!", "n"], "b": [1, 2, 7777]}).to_excel("x.xlsx", index=False)
    assert cells(pylod.read_survey("x.xlsx", missing=[7777]))["a"] == ["y", None, "n"]
    for old, new, cause in [
        (b"<v>7777</v>", b"<f>B2</f><v>0</v>", "formula in B4"),
        (b"schemas.openxmlformats.org/spreadsheetml", b"purl.oclc.org/ooxml", "Strict Open XML"),
    ]:
        with zipfile.ZipFile("x.xlsx") as source, zipfile.ZipFile("y", "w") as changed:
            for name in source.namelist():
                changed.writestr(name, source.read(name).replace(old, new))
        with pytest.raises(ValueError, match=cause):
            pylod.read_survey("y")


@pytest.mark.filterwarnings("ignore:columns are left out")
def test_parquet_indexes_are_no_items_and_checksums_are_verified(folder):
    pytest.importorskip("pyarrow")
    TABLE.set_index(["A", TABLE.index % 2]).to_parquet("x")
    assert list(pylod.read_survey("x").X) == ["B", "C", "D"]
    pd.DataFrame({"a": ["yes", "nay"]}).to_parquet("x", compression=None, write_page_checksum=True)
    (folder / "x").write_bytes((folder / "x").read_bytes().replace(b"yes", b"yet", 1))
    with pytest.raises(ValueError, match="checksum"):
        pylod.read_survey("x")


@pytest.mark.parametrize(
    ("codes", "named"), [([55, 77, 88, 99], "q=55,q=77,q=88,q=99"), ([50, 98, 99], "q=98,q=99")]
)
def test_an_unusual_code_does_not_hide_the_usual_ones(run, codes, named):
    pd.DataFrame({"q": [*range(1, 6), *codes] * 20}).assign(r=lambda x: x.index % 2).to_csv(
        "x.csv", index=False
    )
    assert named in run("fit x.csv --states 1", status=2)[1]


def test_a_kind_without_a_role_makes_an_item():
    ROWS.assign(age=np.linspace(20, 70, len(ROWS))).to_csv("x.csv", index=False)
    codebook = pd.DataFrame({"name": ["age"], "kind": ["continuous"]})
    assert "age" in pylod.read_survey("x.csv", codebook=codebook).X


def test_missing_codes_with_commas_are_refused():
    ROWS.to_csv("x.csv", index=False)
    with pytest.raises(ValueError, match="put bars between"):
        pylod.read_survey("x.csv", codebook=pd.DataFrame({"name": ["A"], "missing": ["98, 99"]}))


def test_quotes_settle_a_tie_between_separators(folder):
    (folder / "x.csv").write_text("a,b;c\n" + '"u, v",x;y\nw,z;y\n' * 3)
    assert cells(pylod.read_survey("x.csv"))["a"] == ["u, v", "w"] * 3


def test_some_columns_of_a_file_with_names_alone(folder):
    (folder / "x.csv").write_text("a,b,c,d\n")
    with pytest.raises(ValueError, match="no rows"):
        pylod.read_survey("x.csv", columns=["b", "d"])


@pytest.mark.parametrize("kind", ["categorical", "continuous"])
def test_an_answer_that_is_recoded_to_a_missing_code_is_a_gap(kind):
    book = pd.DataFrame([{"name": "a", "kind": kind, "recode": "Refused = 99", "missing": "99"}])
    survey, _ = read("a,b\n1,x\nRefused,y\n99,x\n2,y\n", codebook=book)
    assert survey.X["a"].isna().tolist() == [False, True, True, False]


def test_a_copied_code_keeps_its_zeros(run):
    write("a,zip\nx,02134\ny,10001\nx,\n")
    codebook = pd.DataFrame({"name": ["zip"], "role": ["copied"]})
    pylod.save(pylod.SLModel(1).fit(pylod.read_survey("x.csv", codebook=codebook).X), "model.npz")
    rows = json.loads(run("predict model.npz x.csv --json")[0])["rows"]
    assert [row["zip"] for row in rows] == ["02134", 10001, None]


def test_cells_that_repeat_keep_their_spelling():
    content = "id;a;w\n" + "007;1.1;1.250\n008;1.10;2.500\n" * 50
    survey, doubts = read(content, id_column="id", weight_column="w", decimal=",")
    assert (survey.ids[0], survey.sample_weight[0]) == ("007", 1250)
    assert "spellings of one answer are merged: 'a'" in doubts[0]
