"""`pylod predict`: the classes of new rows under a saved model."""

import argparse
import sys
from dataclasses import asdict, replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import pylod
from pylod._support.labels import counted
from pylod.cli import options
from pylod.cli.output import json_text, output_file, print_csv, print_json_rows, write_csv
from pylod.cli.reading import add_file, open_reader

if TYPE_CHECKING:
    from pylod.files.record import Description


def add_parser(commands: options.Commands) -> None:
    parser = commands.add_parser(
        "predict",
        help="classify the rows of a file with a saved model",
        usage="%(prog)s MODEL FILE [options]",
        description="Write each row's most probable class and its probability of every class.",
        epilog="example: pylod predict results/model.npz new.csv --out classes.csv",
    )
    parser.add_argument(
        "model", type=options.path, metavar="MODEL", help="a file from 'pylod fit' or pylod.save"
    )
    add_file(parser, "the answers in the model's order, if their names are not the model's")
    flags = parser.add_argument_group("prediction")
    flags.add_argument(
        "--unknown",
        choices=["error", "missing"],
        default="error",
        help="what an answer is that the model has never seen (default: error)",
    )
    flags.add_argument(
        "--impute",
        choices=["mode", "sample"],
        help="add the answers, each gap filled with its most probable answer or with a draw",
    )
    options.add_seed(flags)
    options.add_threads(flags)
    flags = parser.add_argument_group("output")
    options.add_out(flags, "the CSV file to write (default: standard output)", "FILE")
    options.add_json(flags)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from pylod.cli.scoring import scored_rows
    from pylod.files.record import description_of
    from pylod.files.request import Scorer

    with output_file(arguments, [arguments.model, arguments.file]) as draft:
        model = _usable_model(arguments)
        reader = open_reader(arguments, Scorer.of(model))
        _take_as_given(model, reader.plan.as_given)
        description = _with_covariates_apart(description_of(reader.read(collapse=True)), model)
        tables = scored_rows(model, reader.rows(), reader, arguments.impute, arguments.seed)
        record: dict[str, Any] = {"data": asdict(description)}
        if not arguments.json:
            print(description, file=sys.stdout if draft else sys.stderr)
        if draft:
            write_csv(tables, draft)
            if arguments.json:
                print(json_text(record), flush=True)
        elif arguments.json:
            print_json_rows(record, tables)
        else:
            print_csv(tables, sys.stdout)


def _with_covariates_apart(description: "Description", model: Any) -> "Description":
    """The reader takes all the model's columns alike, but `fit` lists covariates in the notes."""
    from pylod.cli.scoring import are_covariates

    levels, gaps, notes = dict(description.levels), dict(description.gaps), [*description.notes]
    for name in compress(description.levels, are_covariates(model)):
        own, n_gaps = levels.pop(name), gaps.pop(name)
        how = counted(len(own), "level") if own else "numbers"
        if n_gaps:
            how += f", {counted(n_gaps, 'gap')}"
        notes.append(f"covariate {name!r}: {how}")
    return replace(description, levels=levels, gaps=gaps, notes=notes)


def _take_as_given(model: Any, columns: list[str]) -> None:
    """Pass --as-given on to the model, which asks about values far from all that it has seen."""
    from pylod.estimator import fitted_columns

    first = model.layers_[0] if isinstance(model, pylod.Stack) else model
    if columns and first.as_given is not True:
        has_names = fitted_columns(model) is not None
        first.as_given = [*(first.as_given or []), *columns] if has_names else True


def _usable_model(arguments: argparse.Namespace) -> Any:
    from pylod.labels.base import LabelModel

    model = pylod.load(arguments.model)
    kind = type(model).__name__
    if not hasattr(model, "transform"):
        raise ValueError(f"{arguments.model} holds a {kind}, which has no latents to predict")
    panel_flags = [flag for flag in ("sequence", "time", "wave") if getattr(arguments, flag)]
    if panel_flags and not isinstance(model, pylod.HiddenMarkovModel):
        raise ValueError(f"--{panel_flags[0]} needs a model of a panel, and this is a {kind}")
    if arguments.impute and not isinstance(model, LabelModel):
        raise ValueError(f"--impute needs an SL, IL, CI or ICI model, and this is a {kind}")
    if not isinstance(model, pylod.Stack):
        return model.set_params(n_threads=arguments.threads)
    for layer in model.layers_:
        layer.n_threads = arguments.threads
    return model[:]  # Slicing chains the layers again, with their new setting.
