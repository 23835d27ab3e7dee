"""The flags that describe models, and the folder of results that `fit` and `compare` share."""

import argparse
import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from math import inf, nan, prod
from pathlib import Path
from typing import TYPE_CHECKING

import pylod
from pylod.cli import options
from pylod.cli.output import json_text, write_csv
from pylod.cli.reading import inputs_of, open_reader
from pylod.storage.atomic import atomic_folder

if TYPE_CHECKING:
    import pandas as pd

    from pylod.cli.study import Analysis, Section
    from pylod.files.reader import Reader
    from pylod.labels.base import LabelModel
    from pylod.report.summary import Summary

KINDS = "sl", "il", "ci", "ici"
COMPARISON = "comparison.csv"
# Files that only some runs write, each with columns that tell ours from a user's of that name.
_OPTIONAL = {
    COMPARISON: "n_starts_at_best",
    "predictors.csv": 'class","term","coefficient","stderr","odds_ratio',
    "outcomes.csv": 'outcome","level","class","estimate","stderr","low","high',
    "groups.csv": "lrt_df",
}
_RESULTS = (
    "model.npz",
    "report.html",
    "summary.json",
    "profiles.csv",
    "residuals.csv",
    "classes.csv",
)


def add_fitting(flags: options.Flags) -> None:
    flags.add_argument(
        "--starts",
        type=_starts,
        default="auto",
        metavar="N",
        help="random starts of each fit, of which the best is kept (default: auto, which searches "
        "until the best is confirmed or a budget is spent)",
    )
    flags.add_argument(
        "--max-iter",
        type=options.whole_number(),
        default=5000,
        metavar="N",
        help="the most steps of each start (default: %(default)s)",
    )
    flags.add_argument(
        "--smoothing",
        type=_pseudo_count,
        default=0.0,
        metavar="COUNT",
        help="added to every cell, so that no answer is impossible in any class (default: 0)",
    )
    flags.add_argument(
        "--replicates",
        type=options.whole_number(2, 10**6),
        metavar="N",
        help="the size of the bootstrap (default: 200)",
    )
    options.add_seed(flags)
    options.add_threads(flags)
    options.add_jobs(flags)


def add_results(parser: argparse.ArgumentParser, help: str) -> None:
    flags = parser.add_argument_group("output")
    options.add_out(flags, help)
    options.add_json(flags)


def latent_shapes(text: str) -> list[tuple[int, ...]]:
    """Sizes such as "1-6" or "4,2x2,2x3", in the order given."""
    shapes: list[tuple[int, ...]] = []
    for part in text.split(","):
        if re.fullmatch(r"\s*[1-9]\d{0,8}([x×][1-9]\d{0,8})+\s*", part):
            shapes.append(tuple(map(int, re.split("[x×]", part))))
        else:
            shapes += [(number,) for number in options.number_list(part)]
    return list(dict.fromkeys(shapes))


def new_model(kind: str, shape: tuple[int, ...], arguments: argparse.Namespace) -> "LabelModel":
    """SL takes 2x3 as six classes, and the others take 3 as 3x3."""
    sizes = shape if len(shape) > 1 else shape * 2
    return getattr(pylod, f"{kind.upper()}Model")(
        *([prod(shape)] if kind == "sl" else [len(sizes), sizes]),
        n_init=arguments.starts,
        max_iter=arguments.max_iter,
        smoothing=arguments.smoothing,
        random_state=arguments.seed,
        n_threads=arguments.threads,
    )


def bootstrap_options(arguments: argparse.Namespace) -> dict:
    return {
        "n_replicates": arguments.replicates or 200,
        "random_state": arguments.seed,
        "n_jobs": arguments.jobs,
        "verbose": options.shows_progress(),
    }


@contextmanager
def results_folder(arguments: argparse.Namespace) -> Iterator[Path | None]:
    """A table that an earlier run wrote and this one does not goes: it describes other results."""
    if arguments.out is None:
        yield None
        return
    inputs = inputs_of(arguments)
    with atomic_folder(arguments.out, inputs=inputs, names=_RESULTS) as folder:
        yield folder
        unwritten = [name for name in _OPTIONAL if not (folder / name).exists()]
    for name in unwritten:
        earlier = arguments.out / name
        if earlier.is_file() and not any(map(earlier.samefile, inputs)):
            with open(earlier, "rb") as file:
                is_ours = f'"{_OPTIONAL[name]}"'.encode() in file.readline(10_000)
            if is_ours:
                earlier.unlink()


def open_analysis(arguments: argparse.Namespace) -> tuple["Reader", "Analysis"]:
    from pylod.cli.study import Analysis

    reader = open_reader(arguments)
    survey = reader.read(collapse=True)
    if not arguments.json:
        print(survey, end="\n\n", flush=True)
    return reader, Analysis(survey, arguments.dependent)


def write_results(
    folder: Path,
    reader: "Reader",
    model: "LabelModel",
    result: "Summary",
    record: dict,
    sections: list["Section"],
    comparison: "pd.DataFrame | None" = None,
) -> None:
    from pylod.cli.scoring import scored_rows
    from pylod.report.findings import long_profiles

    pylod.save(copy(model).set_params(n_threads=None, verbose=False), folder / "model.npz")
    page = result.to_html(comparison=comparison, title=f"Latent classes in {reader.path.name}")
    (folder / "report.html").write_text(page, "utf-8", "backslashreplace")
    (folder / "summary.json").write_text(json_text(record) + "\n", "ascii")
    write_csv([long_profiles(result)], folder / "profiles.csv")
    write_csv([result.residuals], folder / "residuals.csv")
    for section in sections:
        write_csv([section.table], folder / f"{section.name}.csv")
    # The fit has not seen an answer that occurs only in rows of weight 0.
    lenient = copy(model).set_params(handle_unknown="missing")
    write_csv(scored_rows(lenient, reader.rows()), folder / "classes.csv")


def _starts(text: str) -> int | str:
    return text if text == "auto" else options.whole_number(1, 10**6)(text)


def _pseudo_count(text: str) -> float:
    try:
        count = float(text)
    except ValueError:
        count = nan
    if not 0 <= count < inf:
        raise argparse.ArgumentTypeError(f"expected a number of at least 0, got {text!r}")
    return count
