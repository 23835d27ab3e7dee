import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest

import pylod
from pylod.files import typed
from tests.files.test_text import cells, check_is_clean

openpyxl = pytest.importorskip("openpyxl")
pyreadstat = pytest.importorskip("pyreadstat")
pytest.importorskip("pyarrow")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FRAME = pd.DataFrame(
    {
        "id": ["007", "008", "009", "010", "011"],
        "café": ["né", "très bien ", "né", "très bien", "né"],
        "score": [1, 2, np.nan, 10, 1],
        "w": [1.5, 2, 0.25, 1200.5, 1],
    }
)
WRITERS = {
    "Excel": lambda frame, path: frame.to_excel(path, index=False, engine="openpyxl"),
    "Parquet": lambda frame, path: frame.to_parquet(path),
    "SPSS": pyreadstat.write_sav,
    "Stata": pyreadstat.write_dta,
}


def workbook(path, rows, change=lambda book: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(path)
    return path


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_table_whatever_the_file_is_called(tmp_path, kind):
    WRITERS[kind](FRAME, tmp_path / "data.xlsx")
    path = (tmp_path / "data.xlsx").rename(tmp_path / "data.csv")
    survey = pylod.read_survey(path, id_column="id", weight_column="w")
    check_is_clean(survey)
    assert kind in str(survey)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_that_is_cut_short_is_refused(tmp_path, kind):
    WRITERS[kind](pd.concat([FRAME] * 100), path := tmp_path / "data.xlsx")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(ValueError, match=f"damaged or no readable {kind} file"):
        pylod.read_survey(path, id_column="id", weight_column="w")


@pytest.mark.parametrize("kind", ["SPSS", "Stata"])
def test_value_labels_name_and_order_the_levels(tmp_path, kind, monkeypatch):
    monkeypatch.setattr(typed, "MAX_CELLS_AT_ONCE", 16)  # two rows a chunk
    labels = {1: "low", 3: "high", 4: "high", 8: "Unsure", 9: "Refused"}
    frame = pd.DataFrame({"q": [4, 3, 2, 1, 9, 8]})
    WRITERS[kind](frame, tmp_path / "x", variable_value_labels={"q": labels})
    survey = pylod.read_survey(tmp_path / "x", missing=[9, "Unsure"])
    assert cells(survey) == {"q": ["high (4)", "high (3)", 2, "low", None, None]}
    assert survey.X["q"].cat.categories.tolist() == ["low", 2, "high (3)", "high (4)"]


UNGUARDED = """
import multiprocessing, os, pylod
os.chdir("downloads")
def n_rows():
    return len(pylod.read_survey("x.sav").X)
print(n_rows())
try:
    os.waitpid(-1, os.WNOHANG)
except ChildProcessError:
    print("alone")
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(n_rows))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_readstat_runs_from_a_plain_script_and_from_a_pool_and_leaves_no_process(tmp_path):
    (tmp_path / "downloads").mkdir()
    (tmp_path / "downloads" / "json.py").write_text("raise SystemExit")  # must not be imported
    pyreadstat.write_sav(FRAME[["score"]], tmp_path / "downloads" / "x.sav")
    (tmp_path / "script.py").write_text(UNGUARDED)
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert done.stdout.split() == ["5", "alone", "5"], done.stderr


def test_what_spss_declares_missing_is_a_gap(tmp_path):
    frame = pd.DataFrame({"q": [1, 99, 2]})
    pyreadstat.write_sav(frame, tmp_path / "x", missing_ranges={"q": [99]})
    assert cells(pylod.read_survey(tmp_path / "x")) == {"q": [1, None, 2]}


def test_parquet_keeps_an_order_and_long_ids(tmp_path):
    scale = pd.Categorical(["often", "never", None], ["never", "rarely", "often"], ordered=True)
    ids = pd.array([2**60 + 1, None, 3], "Int64")
    pd.DataFrame({"q": scale, "id": ids}, index=[5, 1, 9]).to_parquet(tmp_path / "x")
    survey = pylod.read_survey(tmp_path / "x", id_column="id")
    assert list(survey.X) == ["q"]
    assert survey.X["q"].cat.categories.tolist() == ["never", "often"]
    assert survey.ids.tolist() == [str(2**60 + 1), "", "3"]


def test_a_sheet_with_a_title_a_margin_and_a_sheet_of_notes(tmp_path):
    rows = [
        [None, "Wave 3"],
        [],
        [None, "a", "b"],
        [None, 1, "x"],
        [None, "2", None],
        [None, 1, "y"],
    ]
    path = workbook(tmp_path / "x", rows, lambda book: book.create_sheet("Notes", 0).append(["Hi"]))
    assert cells(pylod.read_survey(path)) == {"a": [1, 2, 1], "b": ["x", None, "y"]}


def test_a_number_in_a_sheet_is_not_read_by_the_decimal_mark_of_its_text(tmp_path):
    path = workbook(tmp_path / "x", [["a", "w"], [1, "1,5"], [2, 1.234], [2, 3]])
    assert pylod.read_survey(path, weight_column="w").sample_weight.tolist() == [1.5, 1.234, 3]


def test_two_tables_need_a_choice(tmp_path):
    def add_table(book):
        book.copy_worksheet(book.active)["A2"] = 7

    path = workbook(tmp_path / "x", [["a", "b"], [1, 2]], add_table)
    with pytest.raises(ValueError, match="'Sheet', 'Sheet Copy': choose one with sheet="):
        pylod.read_survey(path)
    assert cells(pylod.read_survey(path, sheet="Sheet Copy")) == {"a": [7], "b": [2]}


def test_cells_that_only_look_filled_are_no_gaps(tmp_path):
    rows = [["a", "b"], [1, 2], [2, 1]]
    with pytest.raises(ValueError, match="formula in B4 has no stored result"):
        pylod.read_survey(workbook(tmp_path / "x", [*rows, [1, "=B2"]]))
    with pytest.raises(ValueError, match="cells A2:A3 are merged"):
        pylod.read_survey(workbook(tmp_path / "x", rows, lambda b: b.active.merge_cells("A2:A3")))
    with pytest.warns(UserWarning, match="hidden rows"):
        pylod.read_survey(
            workbook(tmp_path / "x", rows, lambda b: b.active.row_dimensions.group(2, hidden=True))
        )


def test_a_plain_archive_and_a_missing_library_are_named(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        archive.writestr("survey.csv", "a,b\n1,2\n")
    with pytest.raises(ValueError, match=r"ZIP archive but no \.xlsx workbook"):
        pylod.read_survey(tmp_path / "x.zip")
    pyreadstat.write_sav(FRAME, tmp_path / "x")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(ImportError, match=r"needs pyreadstat.*\[formats\]"):
        pylod.read_survey(tmp_path / "x")
