"""`pylod compare`: one table over sizes and types of model."""

import argparse
from dataclasses import asdict
from itertools import pairwise
from math import nan
from typing import TYPE_CHECKING

import pylod
from pylod.cli import modelling, options, reading
from pylod.cli.output import json_text, write_csv

if TYPE_CHECKING:
    import pandas as pd

    from pylod.files.record import Survey
    from pylod.labels.base import LabelModel

_MAX_MODELS = 1000


def add_parser(commands: options.Commands) -> None:
    parser = commands.add_parser(
        "compare",
        help="compare numbers of classes and types of model",
        usage="%(prog)s FILE [--states SIZES] [options]",
        description="Fit several models to a file of answers, and print a table to choose from.",
        epilog="example: pylod compare survey.csv --states 1-6 --out results/",
    )
    reading.add_survey(parser)
    flags = parser.add_argument_group("models")
    flags.add_argument(
        "--model",
        type=_kinds,
        default="sl",
        metavar="TYPES",
        help=f"one or more of {','.join(modelling.KINDS)} (default: sl, the latent class model)",
    )
    flags.add_argument(
        "--states",
        type=modelling.latent_shapes,
        default="1-6",
        metavar="SIZES",
        help="numbers of classes as in 1-6 or 2,4, or each latent's states as in 2x2,2x3 "
        "(default: 1-6)",
    )
    flags.add_argument(
        "--cv",
        type=options.whole_number(2, 100),
        metavar="FOLDS",
        help="add the cross-validated log-likelihood",
    )
    flags.add_argument(
        "--test",
        action="store_true",
        help="test each size against the one before it, by the bootstrap likelihood ratio",
    )
    flags.add_argument("--no-lod", action="store_true", help="leave out the LOD columns")
    modelling.add_fitting(flags)
    modelling.add_results(parser, "write the table, and the files of 'fit' for the lowest BIC")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from pylod.analysis.comparison import fit_and_compare
    from pylod.files.record import description_of
    from pylod.report.comparison_text import comparison_text

    if arguments.replicates and not arguments.test:
        raise ValueError("--replicates needs --test")
    candidates = _candidates(arguments)
    with modelling.results_folder(arguments, compares=True) as folder:
        reader, survey = modelling.count_survey(arguments)
        table, models = fit_and_compare(
            [model.set_params(items=survey.items) for model in candidates],
            survey.X,
            survey.sample_weight,
            cv=arguments.cv,
            lod=not arguments.no_lod,
            random_state=arguments.seed,
            n_jobs=arguments.jobs,
            verbose=options.shows_progress(),
        )
        if arguments.test:
            table = _with_tests(table, models, survey, arguments)
        best = int(table["bic"].to_numpy().argmin())
        record = {"data": asdict(description_of(survey)), "comparison": table, "best": best}
        if folder:
            write_csv([table], folder / modelling.COMPARISON)
            result = pylod.summary(models[best], survey.X, survey.sample_weight)
            everything = record | result.to_dict()
            modelling.write_results(folder, reader, models[best], result, everything, table)
    print(json_text(record) if arguments.json else comparison_text(table))


def _kinds(text: str) -> list[str]:
    kinds = list(dict.fromkeys(kind.strip() for kind in text.lower().split(",")))
    if not set(kinds) <= set(modelling.KINDS):
        raise argparse.ArgumentTypeError(f"expected some of {','.join(modelling.KINDS)}: {text!r}")
    return kinds


def _candidates(arguments: argparse.Namespace) -> list["LabelModel"]:
    from pylod.labels.base import recipe_of

    if len(arguments.model) * len(arguments.states) > _MAX_MODELS:
        raise ValueError(f"--model and --states ask for more than {_MAX_MODELS:,} models")
    models = {}
    for kind in arguments.model:
        for shape in arguments.states:
            model = modelling.new_model(kind, shape, arguments)
            models[kind, recipe_of(model).latent_shape] = model
    if arguments.test and len(models) == len(arguments.model):
        raise ValueError("--test needs two sizes or more in --states")
    return list(models.values())


def _with_tests(
    table: "pd.DataFrame",
    models: list["LabelModel"],
    survey: "Survey",
    arguments: argparse.Namespace,
) -> "pd.DataFrame":
    """A row is tested against the one above, if that is a smaller model of its type."""
    statistics, p_values = [nan] * len(models), [nan] * len(models)
    settings = modelling.bootstrap_options(arguments)
    for row, (null, model) in enumerate(pairwise(models), 1):
        if type(null) is type(model) and null.n_parameters_ < model.n_parameters_:
            test = pylod.bootstrap_lrt(null, model, survey.X, survey.sample_weight, **settings)
            statistics[row], p_values[row] = test.statistic, test.p_value
    table = table.assign(lrt_statistic=statistics, lrt_p_value=p_values)
    return table.assign(warnings=table.pop("warnings"))
