"""Each way of saving one table gives that table, or a message that names the cause."""

import ast
import bz2
import gzip
import itertools
import lzma
import unicodedata
import warnings

import numpy as np
import pandas as pd
import pytest
from xopen import xopen

import pylod
from pylod.files import cells as raw_cells
from pylod.files import scan, streams

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CLEAN = """\
id,café,score,w
007,né,1,1.5
008,très bien,2,2
009,né,,0.25
010,très bien,10,1200.5
011,né,1,1
"""
HEADER, BODY = CLEAN.split("\n", 1)
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "survey.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return pylod.read_survey(path, **options)

    return read


@pytest.fixture(params=[1, 2, 1000])
def any_chunks(request, monkeypatch):
    monkeypatch.setattr(raw_cells, "_CELLS_PER_READ", 8 * request.param)


def cells(survey):
    return {name: [None if pd.isna(x) else x for x in survey.X[name]] for name in survey.X}


def questions_of(read, *arguments, **options):
    """Those about the rows, and not about a column."""
    with warnings.catch_warnings(action="ignore"), pytest.raises(pylod.AmbiguousDataError) as stop:
        read(*arguments, **options)
    return [question for question in stop.value.questions if question.column is None]


def pasted(question):
    """The arguments that an answer offers."""
    offers = [part for part in question.answer.parts if not isinstance(part, str)]
    return [{offer.name: ast.literal_eval(offer.value)} for offer in offers]


def check_is_clean(survey):
    assert cells(survey) == {
        "café": ["né", "très bien", "né", "très bien", "né"],
        "score": [1, 2, None, 10, 1],
    }
    assert survey.X["score"].cat.categories.tolist() == [1, 2, 10]
    assert survey.sample_weight.tolist() == [1.5, 2, 0.25, 1200.5, 1]
    assert survey.ids.tolist() == ["007", "008", "009", "010", "011"]


SAME = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace("très bien", '"très bien"').replace(",,", ",NA,").replace(",", "  "),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "DOS end": CLEAN + "\x1a",
    "no last line end": CLEAN.strip(),
    "utf-8 mark": SEMICOLONS.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-be"),
    "utf-16 unmarked, low byte first": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "title": "Wave 3, autumn\n\n" + CLEAN,
    "padded title": "Wave 3,,,\n,,,\n" + CLEAN,
    "export details": "Exported;today\nBy;someone\n" + SEMICOLONS,
    "remarks": "# made by a, b and c, today\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "blank rows": "\n" + CLEAN.replace("\n009", "\n\n  \n,,,\n,\n009") + ",,,\n\n",
    "joined files": CLEAN.replace("\n009", f"\n{HEADER}\n009"),
    "joined files with marks": "\ufeff" + CLEAN.replace("\n009", f"\n\ufeff{HEADER}\n009"),
    "stray spaces": CLEAN.replace(",", " ,\xa0").replace("s b", "s  b"),
    "quotes": "\n".join('"' + row.replace(",", '", "') + '"' for row in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below": HEADER + "\n" + BODY.replace("\n", ",,\n"),
    "row labels": "".join(f"{i or ''},{row}\n" for i, row in enumerate(CLEAN.splitlines())),
    "1.0 beside 1": CLEAN.replace("né,1,1.5", "né,1.0,1.5"),
    "NA among numbers": CLEAN.replace(",,", ",NA,"),
    "decimal commas": SEMICOLONS.replace(".", ",").replace(";2;", ";2,0;"),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1200", "1.200"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1200", "1\u202f200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_table_saved_in_another_way(read, name, any_chunks):
    check_is_clean(read(SAME[name], id_column="ID", weight_column="w"))


REFUSED = {
    "it is empty": "\n\n",
    "no rows of answers": HEADER,
    "line 6 has 2 cells": CLEAN[:-5],
    "line 7 has 1 cell ": CLEAN + "Source: our own poll\n",
    "line 2 has 5 cells": CLEAN.replace(".", ","),
    "starts in line 3 has a quotation mark": CLEAN.replace("008,", '008,"'),
    "line 4 holds a NUL": CLEAN.replace("009", "0\x009"),
    "line 1,007 holds a NUL": CLEAN + BODY * 200 + "0\x009,né,1,1\n",
    "cut short": gzip.compress(CLEAN.encode())[:-12],
    "no column 'w': did you mean 'wt'": CLEAN.replace(",w", ",wt"),
    "row 2 of the answers is empty": CLEAN.replace("2,2", "2,"),
    "row 2 of the answers is '-2'": CLEAN.replace("2,2", "2,-2"),
    "row 2 of the answers is 'inf'": CLEAN.replace("2,2", "2,inf"),
    "'0,25'.*the decimal mark is '.'": SEMICOLONS.replace("0.25", "0,25"),
    "'1,234' may have a decimal mark": "id;a;w\n1;x;1,234\n2;y;7\n",
    "'1.234' may have a decimal mark": "id;a;w\n1;x;1.234\n2;y;7\n",
    "has the weight 0": "id,a,w\n1,x,0\n2,y,0\n",
    "no column is left": "id,a,w\n1,,1\n2,NA,1\n",
    "each whole row is in quotes": "".join(f'"{row}"\n' for row in CLEAN.splitlines()),
    "R data file.*write.csv": gzip.compress(b"RDX3\nX\n\0\0\0\3"),
    "R data file": bz2.compress(b"X\n\0\0\0\2\0\4"),
    "no plain table": "<html><table><tr><td>1</td></tr></table>",
    "old .xls": b"\xd0\xcf\x11\xe0" + bytes(100),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("cause", REFUSED)
def test_what_could_be_misread_is_refused(read, cause):
    with pytest.raises(ValueError, match=f"cannot read .*survey.csv: .*{cause}"):
        read(REFUSED[cause], id_column="id", weight_column="w")


def test_what_was_found_is_shown_and_can_be_overridden(read):
    text = str(read(SEMICOLONS.encode("utf-8-sig"), columns=["café", "score"]))
    assert "5 rows, 2 columns" in text
    assert "separated by semicolons; utf-8" in text
    assert text.splitlines()[-1].split() == ["score", "1", "3:", "1,", "2,", "10"]
    assert cells(read("a:b\nда:1\nнет:2\n".encode("cp1251"), separator=":", encoding="cp1251")) == {
        "a": ["да", "нет"],
        "b": [1, 2],
    }
    weights = [
        read("a;w\nx;1,234\n", weight_column="w", decimal=mark).sample_weight[0] for mark in ".,"
    ]
    assert weights == [1234, 1.234]


@pytest.mark.parametrize(
    ("encoding", "no", "yes"),
    [
        ("cp1252", "Nein", "Natürlich"),
        ("cp1252", "Jamais", "Très souvent"),
        ("cp1252", "No", "Sí"),
        ("cp1252", "£5", "£10"),
        ("cp1252", "Yes", "Bachelor’s degree"),
        ("cp1251", "Нет", "Да"),
        ("cp932", "いいえ", "はい"),
        ("gb18030", "否", "是"),
        ("big5", "不同意", "同意"),
        ("cp949", "아니오", "예"),
    ],
)
def test_a_legacy_encoding_is_found_and_named(read, encoding, no, yes):
    content = "a,b\n" + f"{no},1\n{yes},2\n" * 20
    with pytest.warns(UserWarning, match=f"read as {encoding}.* pass encoding="):
        survey = read(content.encode(encoding))
    assert cells(survey)["a"] == [no, yes] * 20
    assert encoding in str(survey)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("answer", ["µg", "°C", "Sí", "½", "£5", "ÄÖÜ", "Ã", "ÿ"])
def test_a_short_table_of_symbols_is_decoded_though_it_is_no_prose(read, encoding, answer):
    survey = read(f"first;second\n{answer};{answer}\n{answer};{answer}\n".encode(encoding))
    assert cells(survey) == {"first": [answer] * 2, "second": [answer] * 2}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_in_the_last_row(read, encoding):
    warnings.filterwarnings("ignore", ".*read as cp1252")
    content = "a\n" + ("n" * 99 + "\n") * 30_000 + "né\n"
    assert cells(read(content.encode(encoding)))["a"][-1] == "né"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
def test_the_sample_for_the_encoding_may_end_inside_any_character(read, encoding, monkeypatch):
    for n_bytes in range(80, 100, 4):
        monkeypatch.setattr(streams, "_BLOCK_BYTES", n_bytes)
        survey = read(("a,b\n" + "😊😊,是\n" * 20).encode(encoding))
        assert cells(survey) == {"a": ["😊😊"] * 20, "b": ["是"] * 20}


def test_a_late_byte_of_another_encoding_is_refused(read, monkeypatch):
    monkeypatch.setattr(streams, "_BLOCK_BYTES", 16)
    with pytest.raises(ValueError, match=r"not all utf-8 .*name its encoding"):
        read(("a\n" + "né\n" * 5000).encode() + "né\n".encode("cp1252"))


def test_a_line_without_an_end_is_refused(read):
    with pytest.raises(ValueError, match="a line of more than"):
        read(gzip.compress(b"a" * 2**23, 1))


@pytest.mark.parametrize("kind", ["gz", "bz2", "xz", "zst"])
def test_a_packed_file_needs_no_extension_and_must_be_whole(tmp_path, kind):
    with xopen(path := tmp_path / "x.csv", "wb", format=kind, threads=0) as file:
        file.write(CLEAN.encode())
    check_is_clean(pylod.read_survey(path, id_column="id", weight_column="w"))
    whole = path.read_bytes()
    for broken in whole[:-3], whole[:9] + bytes(20) + whole[29:]:
        path.write_bytes(broken)
        with pytest.raises(ValueError, match="damaged or cut short"):
            pylod.read_survey(path)


def test_none_and_na_are_answers_among_words_and_na_is_a_gap_among_numbers(read, any_chunks):
    content = "words,numbers\nNA,NA\nNone,1\nSome,2\n,2\nNone,1\n"
    with pytest.raises(pylod.AmbiguousDataError, match=r"'words' holds 'NA'.*\['NA'\]"):
        read(content)
    survey = read(content, as_given=["words"])
    assert cells(survey) == {
        "words": ["NA", "None", "Some", None, "None"],
        "numbers": [None, 1, 2, 2, 1],
    }
    assert cells(read(content, missing=["NA"]))["words"] == [None, "None", "Some", None, "None"]


def test_missing_codes_match_by_value_everywhere_or_in_one_column(read):
    content = "a,b\n9,9.0\n1,-8\n2,1\n"
    assert cells(read(content, missing=[9, "-8"])) == {"a": [None, 1, 2], "b": [None, None, 1]}
    survey = read(content, missing={"b": 9}, as_given=True)
    assert cells(survey) == {"a": [9, 1, 2], "b": [None, -8, 1]}


@pytest.mark.parametrize(
    ("column", "options", "warning"),
    [
        (["Yes", "yes", "No"], {}, "spellings of one answer are merged: 'a'"),
        (["Yes", "Yes.", "No"], {}, "spellings of one answer are merged: 'a'"),
        (["1.1", "1.10", "2"], {}, "spellings of one answer are merged: 'a'"),
        (["1", "2", "3"], {"missing": ["Refsued"]}, "'Refsued' is listed as missing"),
    ],
)
def test_doubtful_answers_draw_a_warning(read, column, options, warning):
    with pytest.warns(UserWarning, match=warning):
        read("a,b\n" + "".join(f"{cell},x\n" for cell in column * 3), **options)


@pytest.mark.parametrize("n_extra", [0, 1, 2])
def test_twenty_answers_under_one_two_and_three_header_rows(read, n_extra):
    extra = "".join(["How old?,How well?\n", "{QID1},{QID2}\n"][:n_extra])
    answers = "young,1\nold,2\n" * 10
    expected = {"q1": ["young", "old"] * 10, "q2": [1, 2] * 10}
    assert cells(read("q1,q2\n" + extra + answers, header_rows=1 + n_extra)) == expected
    assert cells(read(extra + "q1,q2\n" + answers, skip=n_extra)) == expected
    if n_extra:
        [question] = questions_of(read, "q1,q2\n" + extra + answers)
        assert pasted(question) == [{"header_rows": 1 + n_extra}, {"header_rows": 1}]
        kept = read("q1,q2\n" + extra + answers, header_rows=1, columns=["q1"], as_given=["q1"])
        assert len(kept.X) == 20 + n_extra
    else:
        [question] = questions_of(read, "q1,q2\n" + answers, header_rows=2)
        assert pasted(question) == [{"header_rows": 1}, {"skip": 0}]
        assert len(read("q1,q2\n" + answers, header_rows=2, skip=0).X) == 19


def test_a_file_without_names_does_not_lose_its_first_row(read):
    for content in (
        "1,2,1\n2,1,1\n1,2,2\n",
        "yes,old\nno,old\nyes,young\n",
        "r1,1,2\nr2,2,1\nr3,1,2\n",
    ):
        with pytest.raises(ValueError, match="header_rows=0"):
            read(content)
        assert read(content, header_rows=0).X["V2"].size == 3
    assert list(read("0,1,2\n0,1,2\n1,1,0\n").X) == ["0", "1", "2"]  # as pandas names an array


@pytest.mark.parametrize("n_rows", [12, 150, 700])
@pytest.mark.parametrize("footer", ["sum", "mean", "labelled", "note", "sum and note"])
def test_sums_and_notes_below_the_table_are_asked_about(read, n_rows, footer):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(1, 3, (n_rows, 3)), columns=list("abc"))
    sums, means = (",".join(map(str, row)) + "\n" for row in (frame.sum(), frame.mean()))
    note = "Source: our poll,,\n"
    below = {"sum": sums, "mean": means, "labelled": "Total,2,2\n", "note": note}
    below = below.get(footer, sums + ",,\n\n" + note)
    content = frame.to_csv(index=False) + ",,\n" + below + ",,\n"
    [question] = questions_of(read, content)
    skip, keep = pasted(question)
    assert cells(read(content, **skip)) == frame.to_dict("list")
    with warnings.catch_warnings(action="ignore"):
        assert len(read(content, as_given=list("abc"), **keep).X) > n_rows


@pytest.mark.parametrize("n_rows", [60, 3000])
@pytest.mark.parametrize("row", ["means", "labelled mean", "totals on top"])
def test_a_summary_of_measurements_is_no_respondent(read, n_rows, row):
    frame = pd.DataFrame(np.random.default_rng(0).normal(5, 1, (n_rows, 2)).round(3))
    frame = frame.set_axis(["x", "y"], axis=1).rename(index="p{}".format).rename_axis("id")
    header, body = frame.to_csv(lineterminator="\n").split("\n", 1)
    above, below = {
        "means": ("", ",{:.3f},{:.3f}\n".format(*frame.mean())),
        "labelled mean": ("", f"Average score,,{frame.y.mean():.1f}\n"),
        "totals on top": ("Total,{:.3f},{:.3f}\n".format(*frame.sum()), ""),
    }[row]
    content = f"{header}\n{above}{body}{below}"
    options = {"id_column": "id", "items": dict.fromkeys(frame, "continuous")}
    with pytest.raises(pylod.AmbiguousDataError) as caught:
        read(content, **options)
    [question] = caught.value.questions
    survey = read(content, **options, **pasted(question)[0])
    assert cells(survey) == frame.to_dict("list")
    assert survey.codebook.label.tolist()[1:] == ["", ""]
    average_person = "last,{:.3f},{:.3f}\n".format(*frame.mean())
    assert len(read(f"{header}\n{body}{average_person}", **options).X) == n_rows + 1


def test_a_footer_may_be_narrower_than_the_table_but_no_other_row(read, any_chunks):
    options = {"id_column": "id", "weight_column": "w", "footer_rows": 2}
    check_is_clean(read(CLEAN + 'Notes\n\n"Our poll,\nin May"\n', **options))
    with pytest.raises(ValueError, match="line 7 has 1 cell"):
        read(CLEAN + "Notes\nOur poll\nin May\n", **options)


def test_the_last_row_of_a_sorted_table_is_no_sum(read):
    frame = pd.DataFrame(itertools.product([1, 2, 3], repeat=7), columns=list("abcdefg"))
    assert len(read(frame.to_csv(index=False)).X) == 3**7


@pytest.mark.parametrize("n_rows", [400, 2000])
def test_a_header_that_is_repeated_is_skipped_and_told(read, n_rows, monkeypatch):
    monkeypatch.setattr("pylod.files.text._BLOCK_LENGTH", 1000)
    survey = read(("a,b\n" + "x,y\nz,x\n" * (n_rows // 2)) * 3)
    assert cells(survey) == {
        "a": ["x", "z"] * (3 * n_rows // 2),
        "b": ["y", "x"] * (3 * n_rows // 2),
    }
    assert "repeated rows of the header, skipped: 2" in str(survey)


def test_a_respondent_who_ticks_every_box_is_no_repeat_of_the_header(read):
    content = "Bus,Tram\n" + "Bus,\n,Tram\n" * 20 + "Bus,Tram\nBus,\n"
    with warnings.catch_warnings(action="ignore"):
        assert len(read(content).X) == 42


def test_commas_in_every_row_do_not_hide_the_semicolons(read):
    survey = read("Q1, first;Q2, second\nno, never;1,0\nyes, often;2,0\n")
    assert cells(survey) == {"Q1, first": ["no, never", "yes, often"], "Q2, second": [1, 2]}
    assert cells(read('"a,b"\n"x,y"\n', separator="|")) == {"a,b": ["x,y"]}


def test_a_blank_respondent_keeps_its_place_and_counts_for_nothing(read, any_chunks):
    survey = read("id,a,b\nx,1,2\ny,0,\n,,\nz,2,1\n", id_column="id", missing=[0])
    assert survey.ids.tolist() == ["x", "y", "z"]
    assert survey.sample_weight.tolist() == [1, 0, 1]
    survey = read("a,b\n1,2\n,\n,\n\n2,1\n,\n,\n")
    assert cells(survey) == {"a": [1, None, None, 2], "b": [2, None, None, 1]}
    assert "empty rows skipped: 2" in str(survey)


def test_a_last_respondent_is_kept_who_answered_only_other_columns(read, any_chunks):
    survey = read("a,b,age\n1,2,30\n,,40\n,,\n\n,,\n", columns=["a", "b"])
    assert cells(survey) == {"a": [1, None], "b": [2, None]}


def test_row_labels_are_left_out_and_other_unnamed_columns_draw_a_warning(read):
    survey = read(pd.DataFrame({"a": [1, 2] * 20_000}).to_csv(), collapse=True)
    assert survey.sample_weight.tolist() == [20_000, 20_000]
    with pytest.warns(UserWarning, match="column 2 has no name and is left out"):
        assert list(read("a,,c\n1,1,1\n2,2,2\n").X) == ["a", "c"]
    with pytest.warns(UserWarning, match="column 3 has no name and is left out"):
        assert list(read("a,b,\n1,1,yes\n2,2,\n").X) == ["a", "b"]
    with pytest.raises(ValueError, match="line 3 has 4 cells"):
        read("a,b,\n1,1,\n2,2,5,\n")


def test_columns_by_name_range_and_position(read):
    content = "a,b,c,1-2,e:f\n" + "1,1,1,1,1\n2,2,2,2,2\n"
    for columns, names in [
        (["C", "a"], ["c", "a"]),
        (["a:c"], ["a", "b", "c"]),
        (["2-3"], ["b", "c"]),
        (["1-2", "e:f"], ["1-2", "e:f"]),
    ]:
        assert list(read(content, columns=columns).X) == names
    with pytest.raises(ValueError, match="it has the columns 1-5"):
        read(content, columns=["2-6"])


def test_ids_and_weights_among_the_answers_are_flagged_by_name(read):
    rows = [f"r{i},{i % 2},{i / 7:.3f}\n" for i in range(40)]
    with pytest.raises(ValueError, match=r"'person' looks like an ID.*id_column="):
        read("person,a,w\n" + "".join(rows), columns=["person", "a"])
    with pytest.raises(ValueError, match=r"'w' holds 40 different numbers.*items="):
        read("person,a,w\n" + "".join(rows), columns=["a", "w"])
    with pytest.warns(UserWarning, match="IDs: 'id'.*name their column with id_column="):
        assert list(read("id,a\n1,x\n2,x\n3,y\n").X) == ["a"]
    with pytest.raises(ValueError, match="'id' looks like an ID that repeats"):
        read("id,a\n" + "1,x\n2,x\n3,y\n" * 2)
    with pytest.raises(ValueError, match="'count' looks like the counts"):
        read("a,count\nx,20\ny,2\n")


def test_cells_become_the_levels_of_a_model_whatever_their_type(read):
    levels = [np.array(["01", "1", "NA"], object), np.array([False, True]), np.array([1.0, 2.5])]
    content = "a,b,c\n01,TRUE,1\nNA,False,2.50\n1,,NA\n"
    assert cells(read(content, categories=levels)) == {
        "a": ["01", "NA", "1"],
        "b": [True, False, None],
        "c": [1.0, 2.5, None],
    }
    with pytest.raises(ValueError, match="'c' holds 3, which the model does not know"):
        read(content + "1,,3\n", categories=levels)
    with pytest.warns(UserWarning, match="reads as a gap"):
        survey = read(content + "1,,3\n", categories=levels, handle_unknown="missing")
    assert cells(survey)["c"][-1] is None


def test_counting_in_chunks_matches_a_group_by(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.choice(["1", "1.0", "2", " 2", ""], (3000, 3)), columns=list("abc"))
    frame.assign(w=(weights := rng.integers(0, 4, 3000) / 4)).to_csv(tmp_path / "x", index=False)
    monkeypatch.setattr(raw_cells, "_CELLS_PER_READ", 800)
    # Far too little room for the rows, and enough for the patterns.
    monkeypatch.setattr(scan, "MAX_HELD_CELLS", 8 * 300)
    survey = pylod.read_survey(tmp_path / "x", weight_column="w", collapse=True, as_given=["w"])
    numbers = frame.replace("", "0").astype(float)
    expected = pd.Series(weights).groupby([numbers[c] for c in "abc"]).sum().drop((0, 0, 0))
    patterns = map(tuple, survey.X.astype(float).fillna(0).to_numpy())
    assert dict(zip(patterns, np.asarray(survey.sample_weight), strict=True)) == expected.to_dict()
    assert "3,000 rows" in str(survey)
    with pytest.raises(ValueError, match="limit of 2,400 cells"):
        pylod.read_survey(tmp_path / "x", weight_column="w")


def test_the_election_file_gives_the_fit_of_its_frame(data_dir):
    path = data_dir / "surveys" / "election.csv"
    survey, frame = pylod.read_survey(path, columns=["1-12"], collapse=True), pd.read_csv(path)
    ours = pylod.SLModel(2, random_state=0).fit(survey.X, sample_weight=survey.sample_weight)
    theirs = pylod.SLModel(2, random_state=0).fit(frame.iloc[:, :12])
    assert np.array_equal(ours.predict_proba(frame), theirs.predict_proba(frame))


@pytest.mark.parametrize(
    "options",
    [{"separator": ";;"}, {"encoding": "rot13"}, {"skip": -1}, {"sheet": "a"}, {"decimal": "x"}],
)
def test_a_wrong_option_is_named(read, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        read(CLEAN, **options)
