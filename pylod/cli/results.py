"""What `fit` and `compare` print, and the folder that they write."""

import argparse
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import copy
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

import pylod
from pylod._support.warnings import recording
from pylod.cli.output import in_shell_words, json_text, terminal_line, write_csv
from pylod.cli.reading import inputs_of
from pylod.cli.scoring import scored_rows
from pylod.cli.study import Analysis
from pylod.files.record import description_of, n_unanswered
from pylod.files.request import Scorer
from pylod.labels.base import LabelModel, fit_of
from pylod.report.chain_text import by_step_table
from pylod.report.group_text import group_shares_table, groups_table
from pylod.report.remarks import notes_of, with_notes
from pylod.report.summarising import OtherErrors, summarise
from pylod.report.summary import WRITE_UP_FILES, Summary, write_files
from pylod.report.summary_page import analysis_title
from pylod.report.summary_text import largest_residuals, long_profiles
from pylod.storage.results import results_folder

_ALWAYS_WRITTEN = ["model.npz", "summary.json", "profiles.csv", "residuals.csv", "classes.csv"]
# The flags that add files.
_ADDED_BY = {
    "predictors": ["predictors.csv"],
    "outcomes": ["outcomes.csv", "outcome_coefficients.csv"],
    "group": ["groups.csv", "group_shares.csv", "group_profiles.csv"],
    "test_steps": ["by_step.csv"],
    **{
        flag: ["transitions.csv", "first_odds.csv", "transition_odds.csv"]
        for flag in ("sequence", "time", "wave")
    },
}

# The parts of the predictors' and outcomes' results that the JSON holds.
_IN_RECORD = "method", "reference", "covariates", "table", "tests", "coefficients", "slope_tests"


@dataclass
class Findings:
    """What a command has found, and the folder that it writes to, if any.

    `record` is printed under --json, and `texts` otherwise. The report repeats the warnings in
    `said`.
    """

    folder: Path | None
    record: dict[str, Any] = field(default_factory=dict)
    texts: list[str] = field(default_factory=list)
    said: list[str] = field(default_factory=list)


@contextmanager
def reported(arguments: argparse.Namespace, *more_files: str) -> Iterator[Findings]:
    """Yield the results for a command to fill in, and then print them and keep its files.

    If the results cannot be printed, the earlier files stay. A reader that leaves early, as `head`
    does, is no such failure.
    """
    out, inputs, closed = arguments.out, inputs_of(arguments), None
    names = [*_ALWAYS_WRITTEN, *WRITE_UP_FILES, *more_files]
    if arguments.dependent:
        names.append("correlations.csv")
    # A codebook may ask for any of these files.
    for flag, added in _ADDED_BY.items():
        names += added if getattr(arguments, flag) or arguments.codebook else []
    with (
        results_folder(out, inputs=inputs, names=names, overwrite=arguments.overwrite)
        if out
        else nullcontext() as folder
    ):
        results = Findings(folder)
        yield results
        try:
            print(json_text(results.record) if arguments.json else "\n\n".join(results.texts))
            sys.stdout.flush()
        except BrokenPipeError as error:
            closed = error
        except OSError as error:
            raise OSError(error.errno, error.strerror, "standard output") from None
    if closed:
        raise closed


def summarised(
    model: LabelModel,
    analysis: Analysis,
    arguments: argparse.Namespace,
    errors: OtherErrors | None = None,
) -> Summary:
    """The model's summary, with its advice as flags, and the file and command in its method."""
    n_dropped = n_unanswered(analysis.survey)
    result = summarise(
        fit_of(model), analysis.X, analysis.weights, errors, n_dropped, analysis.reference
    )
    read = description_of(analysis.survey)
    method = {"File": f"{read.size} ({'; '.join(read.notes)})", **result.method}
    method.pop("After the fit", None)  # The command line shows this already.
    return replace(
        result,
        warnings=list(map(in_shell_words, result.warnings)),
        notes=list(map(in_shell_words, result.notes)),
        method=method | {"Command": _command_line(arguments)},
    )


def _command_line(arguments: argparse.Namespace) -> str:
    """The command, with each file by its name alone, and without where the results went.

    A path can name a user or a client, and a report is made to be passed on.
    """
    files = {x for x in vars(arguments).values() if isinstance(x, Path)}
    words, given = ["pylod"], iter(arguments.words)
    for word in given:
        flag, equals, value = word.partition("=") if word.startswith("--") else ("", "", word)
        if flag == "--out" and not equals:
            next(given, None)
        elif flag not in ("--out", "--overwrite"):
            is_file = Path(os.path.expanduser(value)) in files
            words.append(flag + equals + (Path(value).name if is_file else value))
    return shlex.join(words)


def add_study(results: Findings, analysis: Analysis, model: LabelModel) -> dict[str, Any]:
    """Add the predictors, outcomes and other tests, and return them for `Summary.write`."""
    results.record = {"data": asdict(description_of(analysis.survey)), **results.record}
    with recording() as said:
        parts = analysis.further_results(model)
    results.said += said
    for name, part in parts.items():
        if isinstance(part, pylod.GroupComparison):
            results.texts += [str(groups_table(part)), str(group_shares_table(part))]
            estimates = {"group_shares": part.shares, "group_profiles": part.profiles}
            tables = {name: part.reset_index(), **estimates}
            results.record |= tables
        elif name == "by_step":
            if part["statistic"].notna().any():
                results.texts.append(str(by_step_table(part)))
            results.texts += map(terminal_line, part.attrs["notes"])
            tables = {name: part.reset_index()}
            results.record |= tables
        else:
            results.texts.append(str(part))
            results.record[name] = {x: getattr(part, x) for x in _IN_RECORD if hasattr(part, x)}
            tables = {name: part.table}
            if isinstance(part, pylod.ClassOutcomes):
                tables["outcome_coefficients"] = part.coefficients
        if results.folder:
            for stem, table in tables.items():
                write_csv([table], results.folder / f"{stem}.csv")
    return parts


def write_model(
    results: Findings, analysis: Analysis, model: LabelModel, result: Summary, **parts: Any
) -> None:
    folder, reader = results.folder, analysis.reader
    assert folder is not None
    pylod.save(copy(model).set_params(n_threads=None, verbose=False), folder / "model.npz")
    result = with_notes(result, [*notes_of(parts.values()), *results.said], in_shell_words)
    write_files(result, folder, title=f"{analysis_title(result)} of {reader.path.name}", **parts)
    record = json_text(results.record | result.to_dict())
    (folder / "summary.json").write_text(record + "\n", "ascii")
    write_csv([long_profiles(result)], folder / "profiles.csv")
    tables: dict[str, pd.DataFrame | None] = {"correlations": result.correlations}
    if chain := result.chain:
        tables |= {"transitions": chain.transitions}
        tables |= {"first_odds": chain.first_odds, "transition_odds": chain.move_odds}
    else:
        tables["residuals"] = largest_residuals(result)
    for name, table in tables.items():
        if table is not None:
            write_csv([table], folder / f"{name}.csv")
    levels = Scorer.of(model).categories
    chunks = ((ids, _as_fitted(X, levels)) for ids, X in reader.rows())
    write_csv(scored_rows(model, chunks, reader), folder / "classes.csv")


def _as_fitted(X: pd.DataFrame, levels: Sequence[Any]) -> pd.DataFrame:
    """The rows with a gap for any level that occurs only in rows that the fit left out."""
    for (name, cells), own in zip(X.items(), levels, strict=True):
        if own is not None and len(own) < len(cells.cat.categories):
            X[name] = cells.where(cells.isin(own))
    return X
