"""Tables for LaTeX fit the page. Only the last test needs LaTeX, and skips without it."""

import re
import shutil
import subprocess

import pandas as pd
import pytest

from pylod.display.cells import Table
from pylod.display.latex import latex_text

A4_LESS_TWO_INCHES = 452.9  # points
QUESTION = "Thinking of the last twelve months, how often did you arrive late for school, if ever?"


def profiles(n_classes, n_items=2, item=QUESTION):
    levels = ["Never", "About half the time", "Neither often nor rarely, as far as I can recall"]
    columns = [("item", [item, "", ""] * n_items), ("level", levels * n_items)]
    cells = ["-0.123 (-0.101 to 0.145)"] * 3 * n_items
    columns += [(f"High attitude and low efficacy {y}", cells) for y in range(n_classes)]
    return Table(f"t{n_classes}x{n_items}", "Profiles", columns, 2, pd.DataFrame(), note="A note.")


def widths_of_parts(latex):
    formats = re.findall(r"\\begin\{(?:tabular|longtable)\}(.*)", latex)
    return [list(map(int, re.findall(r"p\{(\d+)pt\}", own))) for own in formats]


@pytest.mark.parametrize(
    ("n_classes", "in_parts"), [(2, [2]), (4, [4]), (6, [3, 3]), (7, [4, 3]), (12, [4, 4, 4])]
)
def test_a_wide_table_is_split_evenly_and_only_if_it_must_be(n_classes, in_parts):
    parts = widths_of_parts(latex_text([profiles(n_classes)]))
    assert [len(widths) - 1 for widths in parts] == in_parts
    assert all(sum(widths) + 8 * (len(widths) - 1) < A4_LESS_TWO_INCHES for widths in parts)


def test_labels_are_whole_and_a_tall_table_runs_over_pages():
    short, tall = (latex_text([profiles(4, n_items)]).split("\n\n", 1)[1] for n_items in (2, 12))
    assert (short.count(QUESTION), tall.count(QUESTION)) == (2, 12)
    assert ("longtable" in short, "longtable" in tall) == (False, True)


def test_the_heading_of_a_spanning_column_is_not_broken():
    labels = [("outcome", ["Sex", ""]), ("level", ["m", "f"]), ("term", [QUESTION] * 2)]
    numbers = [(f"class {y}", ["-0.123"] * 2) for y in range(3)]
    assert "allowbreak" not in latex_text([Table("t", "", labels + numbers, 3, pd.DataFrame())])


def test_pandas_own_escaping_plays_no_part():
    table = Table("t", "50% & more", [("item", ["a_b"])], 1, pd.DataFrame())
    with pd.option_context("styler.format.escape", "latex"):
        latex = latex_text([table])
    assert r"\caption{50\% \& more}" in latex
    assert "\na\\_b \\\\\n" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_finds_nothing_that_overruns_one_inch_margins(tmp_path):
    tables = [profiles(4, 12), profiles(7), profiles(3, item="WWW_" * 60 + r" 5% \ {x} [y] #&~^")]
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[12pt,a4paper]{article}\usepackage[margin=1in]{geometry}"
        r"\usepackage{array,booktabs,longtable}\begin{document}"
        f"\n{latex_text(tables)}\\end{{document}}",
        "utf-8",
    )
    command = ["pdflatex", "-interaction=nonstopmode", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert not re.search("Overfull|too large", done.stdout), done.stdout
