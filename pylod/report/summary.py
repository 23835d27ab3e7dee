"""The result of `summary`, and the forms in which it can be shown and written."""

import json
import math
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pylod._support.warnings import warn
from pylod.analysis.class_tables import ClassOutcomes, ClassPredictors
from pylod.data.notes import Notes
from pylod.display.class_plots import draw_profile_lines, size_for
from pylod.display.figures import WRITING, plotted, to_pdf, to_svg
from pylod.display.latex import latex_text
from pylod.display.page import Page
from pylod.display.workbook import write_workbook
from pylod.report.comparison_text import fit_table
from pylod.report.highlights import overview_table
from pylod.report.remarks import notes_of, with_labels, with_notes
from pylod.report.results import Results
from pylod.report.summary_page import remarks_table, write_up
from pylod.report.summary_text import (
    estimate_tables,
    largest_residuals,
    long_profiles,
    model_title,
    summary_text,
)
from pylod.storage.atomic import PathLike
from pylod.storage.results import results_folder

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROWS_IN_NOTEBOOK = 300
_FIGURES = "profiles", "means", "selection", "answers", "residuals", "flows", "moves"
_FIGURES_OF_A_STUDY = "covariates", "predictors", "outcomes", "group_shares", "group_profiles"
# Patterns for the files of a write-up.
WRITE_UP_FILES = ["report.html", "tables.tex", "tables.xlsx"] + [
    f"figures/{name}{number}.{kind}"
    for name in _FIGURES + _FIGURES_OF_A_STUDY
    for number in ("", "_[0-9]", "_[0-9][0-9]")
    for kind in ("pdf", "png", "svg")
]


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Results):
    """The result of `summary`. Print it, or take its parts; docs/statistics.md defines them.

    Attributes
    ----------
    statistics : dict
        The model's row of `compare_models`, with `n_cases`, `n_complete`, `model_entropy` and
        `n_boundary`.
    classes : data frame
        By class: `share`, its `stderr`, a 95% interval from `low` to `high`, the share `assigned`
        to it, and their `mean_posterior`. With several latents, the first columns give the state
        of each.
    profiles, profile_errors : data frames
        `profile_table` without any covariances, and its `standard_errors`. Multinomial items
        show the most telling columns only, as expected counts in a row of average length.
    classification, residuals : data frames
        `classification_table` and `bivariate_residuals`.
    warnings : list of str
        Reasons to distrust the fit.
    notes : list of str
        What was said while the rows were read, and what the summary leaves out and why.
    coefficients : data frame or None
        The table of `class_predictors` for the model's own covariates, if it has any.
    method : dict
        What was done, by topic: the cases, gaps, design, starts, seed, version and command.
    marks : data frame
        What `plot` draws: by `item`, `what` and `class`, an `estimate` from `low` to `high`.
    error_df : float
        The degrees of freedom of the standard errors, which are infinite without a design.
    correlations : data frame or None
        The correlations of dependent continuous items, if there are any. By `item_1`, `item_2` and
        `class`: an `estimate`, its `stderr`, and a 95% interval from `low` to `high`.
    chain : ChainResults or None
        A hidden Markov model's first state, transitions, odds ratios and flows. Its `classes` and
        `classification` count all the steps.
    """

    def __repr__(self) -> str:
        return summary_text(self)

    def to_dict(self) -> dict[str, Any]:
        """Plain data for `json.dump`. Tables are lists of rows; NaN and infinity are None."""
        return plain_data(
            {
                "statistics": self.statistics,
                "classes": self.classes.reset_index(),
                "profiles": long_profiles(self),
                "classification": self.classification.to_numpy().tolist(),
                "average_posteriors": self.average_posteriors.to_numpy().tolist(),
                "residuals": largest_residuals(self),
                "warnings": self.warnings,
                "notes": self.notes,
            }
            | ({} if self.coefficients is None else {"coefficients": self.coefficients})
            | ({} if self.correlations is None else {"correlations": self.correlations})
            | (self.chain.tables() if self.chain else {})
        )

    def plot(self, items: Sequence[Hashable] | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """A line for each class over the `items` (by default all), with 95% intervals.

        An item of two answers shows the probability of "Yes" or of the second, a longer scale its
        mean position from 0 to 1, and any other each answer. Scales are ordinal items and, without
        a "Don't know", known English scales, ordered words that two items share, and numbers that
        three share. With a continuous or count item among them, all are standardised. `ax` is by
        default that of a new pyplot figure.
        """
        marks, shares = self.marks, self.classes["share"].tolist()
        if items is not None:
            own = [marks[[item == other for other in marks["item"]]] for item in items]
            if not own or any(part.empty for part in own):
                raise ValueError(
                    f"items must be a list of the model's items in the profiles, got {items!r}"
                )
            marks = pd.concat(own)
        notes = Notes.on(self.profiles)
        draw = partial(draw_profile_lines, marks=marks, shares=shares, notes=notes, noun=self.noun)
        return plotted(draw, size_for(min(len(marks) // len(shares), 150), len(shares)), ax)

    def to_html(
        self,
        *,
        comparison: pd.DataFrame | None = None,
        title: str | None = None,
        predictors: ClassPredictors | None = None,
        outcomes: ClassOutcomes | None = None,
        groups: pd.DataFrame | None = None,
        by_step: pd.DataFrame | None = None,
    ) -> str:
        """A report that needs no other file, to be written as UTF-8.

        It takes in the results of `compare_models`, `class_predictors`, `class_outcomes`,
        `compare_groups` and `by_step_tests` that are given. Without matplotlib it has the tables
        but no figures.
        """
        parts = comparison, predictors, outcomes, groups, by_step
        with WRITING:
            return write_up(with_notes(self, notes_of(parts)), title, *parts).page.html()

    def write(self, folder: PathLike, *, overwrite: bool = False, **parts: Any) -> None:
        """Write report.html, tables.xlsx, tables.tex, and figures/ as PDF, SVG and PNG.

        `parts` are as for `to_html`. The workbook needs openpyxl. An earlier run's files are
        replaced or removed, but for those that a command saved of this same fit. If a file that you
        wrote or edited would be lost, `FileExistsError` is raised unless `overwrite` is true.
        """
        is_same_fit = _holds_fit(Path(folder).expanduser(), self)

        def still_holds(name: str) -> bool:
            return is_same_fit and name.endswith((".csv", ".json", ".npz"))

        with results_folder(
            folder, names=WRITE_UP_FILES, overwrite=overwrite, still_holds=still_holds
        ) as draft:
            write_files(with_notes(self, notes_of(parts.values())), draft, **parts)

    def _repr_html_(self) -> str:
        page, said = Page(""), with_labels(self)
        page.heading(model_title(self.statistics), 4)
        page.cells(overview_table(self))
        for warning in said.warnings:
            page.paragraph(warning, "warning")
        page.cells(fit_table(pd.DataFrame([self.statistics])))
        for table in estimate_tables(self, _ROWS_IN_NOTEBOOK):
            page.cells(table)
        page.bullets([*said.notes, "print() shows every statistic, and write() the whole report."])
        return page.fragment()


def _holds_fit(folder: Path, result: Summary) -> bool:
    """Whether a command has saved these same classes in the folder."""

    def rounded(record: Any) -> list[Any]:
        rows = record["classes"]
        return [round(x, 6) if isinstance(x, float) else x for row in rows for x in row.values()]

    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        saved = json.loads((folder / "summary.json").read_bytes())
        return rounded(saved) == rounded(result.to_dict())
    return False


def write_files(result: Summary, folder: Path, **parts: Any) -> None:
    """Writes the report's files. `result` must already hold the notes of the `parts`."""
    with WRITING:
        out = write_up(result, **parts)
        (folder / "report.html").write_text(out.page.html(), "utf-8", "backslashreplace")
        (folder / "tables.tex").write_text(latex_text(out.tables), "utf-8", "backslashreplace")
        if find_spec("openpyxl"):
            tables = [*out.tables, remarks_table(with_labels(result, *parts.values()))]
            write_workbook(tables, folder / "tables.xlsx", {"class": result.noun.one})
        else:
            warn("tables.xlsx is left out: it needs openpyxl, from pylod's extra 'formats'")
        for name, (figure, png) in out.figures.items():
            (folder / "figures").mkdir(exist_ok=True)
            (folder / "figures" / f"{name}.png").write_bytes(png)
            (folder / "figures" / f"{name}.svg").write_bytes(to_svg(figure))
            (folder / "figures" / f"{name}.pdf").write_bytes(to_pdf(figure))


def plain_data(value: Any) -> Any:
    """`value` in the types of strict JSON. A label of any other type becomes text."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, dict):
        return {str(key): plain_data(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [plain_data(entry) for entry in value]
    if value is pd.NA:
        return None
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else str(value)
