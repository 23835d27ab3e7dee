"""`pylod fit`: one model, its summary and its files."""

import argparse
from dataclasses import asdict

import pylod
from pylod.cli import modelling, options, reading
from pylod.cli.output import json_text


def add_parser(commands: options.Commands) -> None:
    parser = commands.add_parser(
        "fit",
        help="fit one model to a file of answers",
        usage="%(prog)s FILE --states SIZE [options]",
        description="Fit one model to a file of answers, and print its statistics and profiles.",
        epilog="example: pylod fit survey.csv --states 3 --id respondent --out results/",
    )
    reading.add_survey(parser)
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
        choices=["observed", "opg", "sandwich", "bootstrap"],
        help="standard errors from the observed information (the default), the outer product of "
        "the scores, a sandwich of the two, or resampling",
    )
    modelling.add_fitting(flags)
    modelling.add_results(parser, "write the model, the report, the tables and each row's class")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from pylod.analysis.fitting import fitted_cases
    from pylod.files.record import description_of
    from pylod.labels.base import recipe_of
    from pylod.report.findings import find

    if arguments.replicates and arguments.errors != "bootstrap":
        raise ValueError("--replicates needs --errors bootstrap")
    model = modelling.new_model(arguments.model, arguments.states, arguments)
    recipe_of(model)  # refuses bad settings before the file is read
    with modelling.results_folder(arguments) as folder:
        reader, analysis = modelling.open_analysis(arguments)
        X, weights = analysis.X, analysis.weights
        analysis.prepared(model).set_params(verbose=options.shows_progress())
        model.fit(X, sample_weight=weights)
        given = None
        if arguments.errors:
            settings = modelling.bootstrap_options(arguments) | {"method": arguments.errors}
            given = arguments.errors, pylod.standard_errors(model, X, weights, **settings)
        result = find(pylod.Summary, *fitted_cases(model, X, weights), given)
        sections = list(analysis.sections(model))
        record = {"data": asdict(description_of(analysis.survey)), **result.to_dict()}
        record |= {section.name: section.record for section in sections}
        if folder:
            modelling.write_results(folder, reader, model, result, record, sections)
    texts = [str(result), *(section.text for section in sections)]
    print(json_text(record) if arguments.json else "\n\n".join(texts))


def _one_shape(text: str) -> tuple[int, ...]:
    shapes = modelling.latent_shapes(text)
    if len(shapes) > 1:
        raise argparse.ArgumentTypeError(f"expected one size; 'pylod compare' takes {text!r}")
    return shapes[0]
