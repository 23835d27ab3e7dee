"""`pylod fit`: one model, its summary and its files."""

import argparse
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

import pylod
from pylod.cli import modelling, options
from pylod.cli.output import json_text

if TYPE_CHECKING:
    from pylod.analysis.errors import StandardErrors
    from pylod.report.summary import Summary


def add_parser(commands: options.Commands) -> None:
    parser = commands.add_parser(
        "fit",
        help="fit one model to a file of answers",
        usage="%(prog)s FILE --states SIZE [options]",
        description="Fit one model to a file of answers, and print its statistics and profiles.",
        epilog="example: pylod fit survey.csv --states 3 --id respondent --out results/",
    )
    modelling.add_survey(parser)
    flags = parser.add_argument_group("model")
    flags.add_argument(
        "--model",
        type=str.lower,
        choices=modelling.KINDS,
        default="sl",
        help="sl is the latent class model; the others have several latents (default: sl)",
    )
    flags.add_argument(
        "--states",
        type=_one_shape,
        required=True,
        metavar="SIZE",
        help="the number of classes, or each latent's states as in 2x3",
    )
    flags.add_argument(
        "--errors",
        choices=["observed", "opg", "bootstrap"],
        help="standard errors from the observed information (the default), the outer product of "
        "the scores, or resampling",
    )
    modelling.add_fitting(flags)
    modelling.add_results(parser, "write the model, the report, the tables and each row's class")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    if arguments.replicates and arguments.errors != "bootstrap":
        raise ValueError("--replicates needs --errors bootstrap")
    model = modelling.new_model(arguments.model, arguments.states, arguments)
    model._check_settings()
    with modelling.results_folder(arguments) as folder:
        reader, survey = modelling.count_survey(arguments)
        model.set_params(verbose=options.shows_progress())
        model.fit(survey.X, sample_weight=survey.sample_weight)
        result = pylod.summary(model, survey.X, survey.sample_weight)
        if arguments.errors:
            settings = modelling.bootstrap_options(arguments) | {"method": arguments.errors}
            errors = pylod.standard_errors(model, survey.X, survey.sample_weight, **settings)
            result = _with_errors(result, errors, arguments.errors)
        record = {"data": asdict(survey._description), **result.to_dict()}
        if folder:
            modelling.write_results(folder, reader, model, result, record)
    print(json_text(record) if arguments.json else result)


def _one_shape(text: str) -> tuple[int, ...]:
    shapes = modelling.latent_shapes(text)
    if len(shapes) > 1:
        raise argparse.ArgumentTypeError(f"expected one size; 'pylod compare' takes {text!r}")
    return shapes[0]


def _with_errors(result: "Summary", errors: "StandardErrors", method: str) -> "Summary":
    notes = [note for note in result.notes if not note.startswith("Standard errors")]
    # Only the information holds the estimates on the boundary fixed.
    cautions = [w for w in result.warnings if method != "bootstrap" or "standard error" not in w]
    return replace(
        result,
        warnings=cautions,
        classes=result.classes.assign(stderr=errors.shares),
        profile_errors=errors.profiles,
        notes=[*notes, f"Standard errors are by the method {method!r}."],
    )
