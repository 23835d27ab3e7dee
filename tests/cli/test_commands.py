import csv
import io
import json
import signal
import subprocess
import sys
import time
import zipfile
from itertools import product

import numpy as np
import pandas as pd
import pytest

import pylod
from pylod._support.messages import Advice, Argument, Message
from pylod.cli import results
from pylod.cli.main import main
from pylod.cli.output import in_shell_words, print_csv, write_csv

# Stouffer and Toby (1951). Goodman (1974) gives G² = 2.72 for two classes.
COUNTS = [20, 2, 9, 2, 6, 1, 4, 1, 38, 7, 24, 6, 25, 6, 23, 42]
TABLE = pd.DataFrame(product([1, 2], repeat=4), columns=list("ABCD"))
ROWS = TABLE.loc[TABLE.index.repeat(COUNTS)].reset_index(drop=True)
RESULTS = {
    "model.npz",
    "report.html",
    "summary.json",
    "profiles.csv",
    "residuals.csv",
    "classes.csv",
    "tables.tex",
    "tables.xlsx",
    "figures",
    ".pylod-files.json",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.assign(who=[f"{i:04}" for i in ROWS.index]).to_csv("rows.csv", index=False)
    TABLE.assign(n=COUNTS).to_csv("counts.csv", index=False)
    return tmp_path


@pytest.fixture
def run(capsys):
    def run(command, status=0):
        try:
            returned = main(command.split())
        except SystemExit as exit:
            returned = exit.code
        out, err = capsys.readouterr()
        assert returned == status, err
        return out, err

    return run


@pytest.fixture
def model(folder):
    model = pylod.SLModel(2, n_init="auto", random_state=0).fit(ROWS)
    pylod.save(model, "model.npz")
    return model


def table_in(text):
    return pd.read_csv(io.StringIO(text))


def test_fit_writes_the_fit_that_python_gives(run, model, folder):
    out, err = run("fit rows.csv --states 2 --id who --out results")
    assert err == ""  # and so no progress bar, since this is no terminal
    assert "216 rows, 4 columns" in out
    assert "-504.468" in out
    assert {path.name for path in (folder / "results").iterdir()} == RESULTS
    assert np.array_equal(pylod.load("results/model.npz").prior_, model.prior_)
    classes = pd.read_csv("results/classes.csv", dtype={"who": str})
    assert classes["who"].tolist() == [f"{i:04}" for i in range(216)]
    assert classes["class"].tolist() == model.predict(ROWS).tolist()
    assert pd.read_csv("results/profiles.csv").shape == (16, 5)


def test_a_row_of_weight_zero_adds_no_level_and_still_gets_a_class(run, folder):
    with open("counts.csv", "a") as file:
        file.write("1,1,1,3,0\n")
    run("fit counts.csv --states 1 --weights n --out results")
    assert pylod.load("results/model.npz").n_parameters_ == 4
    assert len(pd.read_csv("results/classes.csv")) == 17


def test_counts_rows_and_threads_give_one_result(run):
    rows = json.loads(run("fit rows.csv --states 2 --columns A:D --threads 1 --json")[0])
    counts = json.loads(run("fit counts.csv --states 2 --weights n --threads 2 --json")[0])
    assert (rows.pop("data")["n_rows"], counts.pop("data")["n_rows"]) == (216, 16)
    assert rows == counts
    assert rows["statistics"]["g2"] == pytest.approx(2.72, abs=0.005)


@pytest.mark.parametrize("method", ["opg", "bootstrap"])
def test_fit_reports_the_chosen_standard_errors(run, model, method):
    size = " --replicates 10" * (method == "bootstrap")
    out, _ = run(f"fit counts.csv --states 2 --weights n --json --errors {method}{size}")
    errors = pylod.standard_errors(model, ROWS, method=method, n_replicates=10, random_state=0)
    assert [row["stderr"] for row in json.loads(out)["classes"]] == errors.shares.tolist()


def test_compare_tests_and_cross_validates(run, folder):
    flags = "--weights n --states 1-3 --starts 5 --cv 3 --test --replicates 9 --jobs 2"
    out, _ = run(f"compare counts.csv {flags} --out results")
    assert "* 1,057.31" in out
    assert {path.name for path in (folder / "results").iterdir()} == {*RESULTS, "comparison.csv"}
    table = pd.read_csv("results/comparison.csv")
    assert table["lrt_statistic"][1] == pytest.approx(2 * (543.650 - 504.468), abs=0.005)
    assert table["lrt_p_value"][1] == 0.1
    assert table["cv_mean_log_likelihood"][1] > table["cv_mean_log_likelihood"][0]
    assert pylod.load("results/model.npz").n_states == 2
    assert "likelihood-ratio test" in (folder / "results" / "report.html").read_text("utf-8")


def test_compare_crosses_types_and_sizes(run):
    out, _ = run("compare counts.csv --weights n --model sl,ICI --states 2,2x3 --no-lod --json")
    rows = json.loads(out)["comparison"]
    assert [row["model"] + row["states"] for row in rows] == ["SL2", "SL6", "ICI2x2", "ICI2x3"]
    assert "lod" not in rows[0]


def test_predict_keeps_every_row_its_order_and_its_id(run, model, folder):
    (folder / "new.csv").write_text("d;class;c;b;a\n1;07;1;1;1.0\n0;08;0;;-9\n2;09;2;0;2\n")
    out, err = run("predict model.npz new.csv --id class --missing -9,0 --impute mode")
    table = table_in(out)
    assert [row[0] for row in csv.reader(io.StringIO(out))] == ["class_", "07", "08", "09"]
    expected = model.predict_proba(np.array([[1, 1, 1, 1], [np.nan] * 4, [2, np.nan, 2, 2]]))
    assert table.filter(like="probability_").to_numpy() == pytest.approx(expected, rel=1e-12)
    assert expected[1] == pytest.approx(model.prior_)
    assert table["flag"].fillna("").tolist() == ["", "no answers", ""]
    assert table["class"].isna().tolist() == [False, True, False]
    assert table["n_missing"].tolist() == [0, 4, 1]
    assert table.loc[2, list("ABCD")].tolist() == [2, 2, 2, 2]
    assert "3 rows" in err


def test_an_unseen_answer_is_an_error_or_a_gap_on_request(run, model, folder):
    (folder / "new.csv").write_text("A,B,C,D\n1,1,1,1\n1,3,1,1\n")
    out, err = run("predict model.npz new.csv", status=2)
    assert out == ""
    assert "'B' holds 3" in err
    assert "in --missing, or pass --unknown missing" in err
    out, err = run("predict model.npz new.csv --unknown missing --json")
    assert [row["n_missing"] for row in json.loads(out)["rows"]] == [0, 1]
    assert "warning" in err


def test_predict_flags_a_row_that_the_model_rules_out(run, folder):
    pylod.save(pylod.SLModel.from_parameters([1.0], [[[1.0, 0.0]], [[0.5, 0.5]]]), "model.npz")
    (folder / "new.csv").write_text("x,y\n0,1\n1,1\n")
    flags = table_in(run("predict model.npz new.csv")[0])["flag"]
    assert flags.fillna("").tolist() == ["", "ruled out"]


def test_predict_takes_stacks_and_belief_nets(run):
    stack = pylod.Stack([pylod.ILModel(n_init=2), pylod.SLModel(n_init=2)], random_state=0)
    for net, prefix in (stack, "probability_"), (pylod.RBM(3, max_iter=2, random_state=0), "unit_"):
        pylod.save(net.fit(ROWS), "net.npz")
        table = table_in(run("predict net.npz counts.csv --threads 1")[0])
        assert table.filter(like=prefix).to_numpy() == pytest.approx(net.transform(TABLE))
        assert "--impute needs" in run("predict net.npz counts.csv --impute mode", status=2)[1]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit absent.csv --states 2", "absent.csv: No such file"),
        ("fit . --states 2", "it is a folder"),
        ("fit rows.csv", "required: --states"),
        ("fit rows.csv --states 0", "positive numbers"),
        ("fit rows.csv --states 1-3", "'pylod compare' takes"),
        ("fit rows.csv --states 999999999", "the limit is"),
        ("fit rows.csv --states 2 --smoothing nan", "at least 0"),
        ("fit rows.csv --states 2 --id whom", "did you mean 'who'"),
        ("fit rows.csv --states 2 --replicates 5", "needs --errors bootstrap"),
        ("fit rows.csv --states 2 --id who --out counts.csv", "is a file"),
        ("fit rows.csv --states 2 --sheet a", "--sheet does not apply"),
        ("compare rows.csv --model lca", "sl,il,ci,ici"),
        ("compare rows.csv --states 2 --test", "two sizes"),
        ("predict rows.csv model.npz", "not a model saved by pylod"),
        ("predict model.npz rows.csv --columns A,B", "2 columns of answers"),
        ("predict model.npz rows.csv --out rows.csv", "overwrite an input"),
        ("predict model.npz rows.csv --out ./model.npz", "overwrite an input"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(run, model, folder, command, cause):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    _, err = run(command, status=2)
    assert err.startswith("pylod: error: ")
    assert err.count("\n") == 1
    assert cause in err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_an_input_named_like_a_result_is_safe(run, folder):
    (folder / "counts.csv").rename("classes.csv")
    assert "overwrite an input" in run("fit classes.csv --states 2 --out .", status=2)[1]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("fit rows.csv --columns A:D --states 1 --out out", "tables.tex"),
        ("compare rows.csv --columns A:D --states 1 --no-lod --out out", "comparison.csv"),
        ("inspect rows.csv --out out/x.csv", "x.csv"),
        ("predict model.npz rows.csv --out out/x.csv", "x.csv"),
    ],
)
def test_only_pylods_own_output_is_replaced_unasked(run, model, folder, monkeypatch, command, name):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    run(command)
    run(command)
    (folder / "out" / name).write_text("mine")
    out, err = run(command, status=2)
    assert (out, (folder / "out" / name).read_text()) == ("", "mine")
    assert err.endswith(f"('{name}'): choose another place, or pass --overwrite\n")
    run(f"{command} --overwrite")
    assert (folder / "out" / name).read_text() != "mine"


def test_no_result_holds_a_path(run, folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    (home := folder / "acme").mkdir()
    ROWS.to_csv(home / "s.csv", index=False)
    run(f"inspect {home}/s.csv --out {home}/book.csv")
    out, _ = run(f"fit {home}/s.csv --codebook={home}/book.csv --out {home}/r --states 1 --json")
    texts = {file.name: file.read_bytes() for file in home.glob("r/*.*")}
    with zipfile.ZipFile(home / "r/tables.xlsx") as book:
        texts |= {name: book.read(name) for name in book.namelist()}
    assert [name for name, text in texts.items() if b"acme" in text] == []
    assert "acme" not in out
    assert b"pylod fit s.csv --codebook=book.csv --states 1 --json" in texts["report.html"]


def test_a_full_disk_leaves_the_earlier_results(run, folder, monkeypatch):
    def fail(*arguments):
        raise OSError("No space left on device")

    (folder / "results").mkdir()
    (folder / "results" / "model.npz").write_text("earlier")
    monkeypatch.setattr(results, "write_csv", fail)
    run("fit counts.csv --weights n --states 1 --out results", status=2)
    assert [path.read_text() for path in (folder / "results").iterdir()] == ["earlier"]


def test_warnings_name_flags(run):
    _, err = run("fit counts.csv --weights n --states 2 --max-iter 2")
    assert "did not converge in --max-iter 2 steps: raise --max-iter\n" in err


@pytest.mark.parametrize("name", ["n_init", "max_iter", "columns="])
def test_a_column_named_like_an_argument_keeps_its_name(run, folder, name):
    (folder / "x.csv").write_text(f"a,{name}\n1,\n2,\n")
    _, err = run("fit x.csv --states 1")
    assert f"(empty: '{name}'). To choose otherwise, use --columns or --codebook\n" in err
    (folder / "x.csv").write_text(f"a,{name}\n" + f"1,NA\n2,{name}s\n" * 2)
    _, err = run("fit x.csv --states 1", status=2)
    assert f"column '{name}' holds 'NA'" in err
    assert f"--as-given {name}\n" in err


def test_only_fields_with_a_flag_are_reworded():
    fields = (
        Argument("n_init", "5"),
        Argument("tol", "0"),
        Advice("continuous", "a"),
        Advice("b", "c"),
    )
    message = Message("n_init:", *(Message(" ", field) for field in fields))
    assert in_shell_words(ValueError(message)) == "n_init: --starts 5 tol=0 --continuous c"


def test_labels_stay_text_in_a_spreadsheet(folder):
    labels = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "a;=1", "-5", -5, "né", "a-b"]
    write_csv([pd.DataFrame({"=name": labels})], folder / "out.csv")
    assert (folder / "out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with open(folder / "out.csv", encoding="utf-8-sig") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    expected = ["'=name", "'=1+1", "'+A1", "'-A1", "'@SUM(A1)", "' =1", "a;'=1"]
    assert cells == [*expected, "-5", "-5", "né", "a-b"]


def test_piped_rows_are_utf_8_in_any_locale():
    stream = io.TextIOWrapper(io.BytesIO(), "ascii", newline="")
    print_csv([pd.DataFrame({"id": ["né"]})], stream)
    stream.flush()
    assert stream.buffer.getvalue() == '"id"\n"né"\n'.encode()


@pytest.mark.parametrize(
    "arguments",
    [["-c", "import pylod"], ["-m", "pylod", "--help"], ["-m", "pylod", "fit", "--help"]],
)
def test_import_and_help_load_neither_scikit_learn_nor_pandas(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True
    )
    modules = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pylod" in modules
    assert not modules & {"sklearn", "pandas", "scipy", "matplotlib"}


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("ending", ["SIGTERM", "SIGHUP"])
def test_a_terminated_command_leaves_nothing(folder, ending, request):
    number = getattr(signal, ending)
    before = signal.signal(number, signal.SIG_DFL)  # under nohup, the command would ignore it
    request.addfinalizer(lambda: signal.signal(number, before))
    command = "-m pylod compare counts.csv --weights n --test --replicates 100000 --out results"
    with subprocess.Popen([sys.executable, *command.split()], stdout=subprocess.PIPE) as process:
        process.stdout.readline()  # the file has been read
        time.sleep(0.1)
        process.send_signal(number)
        try:
            # Python ends by SIGINT if the interrupt met an exec(). A shell shows both as 130.
            assert process.wait(30) in (130, -signal.SIGINT)
        finally:
            process.kill()
    assert {path.name for path in folder.iterdir()} == {"rows.csv", "counts.csv"}


def test_an_interrupt_that_meets_a_finaliser_still_stops_the_command(monkeypatch):
    class Interrupted:
        def __del__(self):
            raise KeyboardInterrupt

    def work(arguments):
        Interrupted()
        for _ in range(1000):
            time.sleep(0.01)

    monkeypatch.setattr("pylod.cli.inspect.run", work)
    assert main(["inspect", "rows.csv"]) == 130


def test_bic_chooses_nothing_among_collapsed_fits(run, folder):
    pd.DataFrame({"x": [20.5, 30.5] * 20, "y": [1.5, 4.5] * 20}).to_csv("two.csv", index=False)
    command = "compare two.csv --continuous x,y --states 2-3 --starts 3 --no-lod --json"
    assert "no sound fit with 2 classes" in run(command, status=2)[1]
    chosen = "compare two.csv --continuous x,y --states 1-2 --choose 2 --variances free --no-lod"
    assert "--variances equal" in run(chosen, status=2)[1]


def test_the_chosen_size_is_written_up_under_its_names(run, folder):
    flags = "--states 1-3 --choose 3 --order 2,0,1 --names =a,_b,c&d --test --replicates 9"
    out, _ = run(f"compare counts.csv --weights n {flags} --out results")
    assert "≤0.1000" in out
    model = pylod.load("results/model.npz")
    assert model.class_names_.tolist() == ["=a", "_b", "c&d"]
    assert model.prior_.argsort().tolist() == [0, 2, 1]
    record = json.loads((folder / "results/summary.json").read_text())
    assert (record["best"], record["chosen"]) == (1, 2)
    assert "--test --replicates 9<" in (folder / "results/report.html").read_text("utf-8")
    classes = pd.read_csv("results/classes.csv")
    assert (
        classes["class_name"].tolist() == np.array(["'=a", "_b", "c&d"])[classes["class"]].tolist()
    )
    assert set(pd.read_csv("results/profiles.csv")["class"]) == {"'=a", "_b", "c&d"}
    for name in "report.html", "figures/profiles.svg":
        assert "c&amp;d" in (folder / "results" / name).read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "states"),
    [("--model il --states 2,4 --choose 4", "4x4"), ("--states 2,2x2 --choose 2x2", "4")],
)
def test_a_choice_is_read_as_the_sizes_are(run, flags, states):
    out, _ = run(f"compare rows.csv {flags} --starts 1 --max-iter 5 --no-lod --json")
    assert json.loads(out)["statistics"]["states"] == states


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("compare rows.csv --states 1-2 --choose 3", "not among the sizes"),
        ("compare rows.csv --names a,b", "need --choose"),
        ("fit absent.csv --states 3 --names a,b", "--names needs one entry per class"),
        ("fit rows.csv --states 2 --order 1,1", "--order must hold each number"),
    ],
)
def test_names_and_choices_are_checked_before_any_work(run, command, cause):
    assert cause in run(command, status=2)[1]


def test_results_that_cannot_be_printed_replace_nothing(run, folder, monkeypatch):
    class FullDisk(io.StringIO):
        def flush(self):
            raise OSError(28, "No space left on device")

    run("fit counts.csv --weights n --states 1 --out results")
    monkeypatch.setattr(sys, "stdout", FullDisk())
    _, err = run("fit counts.csv --weights n --states 2 --json --out results", status=2)
    assert "No space left" in err
    assert pylod.load("results/model.npz").n_states == 1
