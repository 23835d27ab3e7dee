"""`pylod compare`: one table over sizes and types of model."""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from math import inf, nan, prod
from typing import TYPE_CHECKING, Any

import pylod
from pylod._support.warnings import recording
from pylod.cli import modelling, options, reading
from pylod.cli.output import write_csv

if TYPE_CHECKING:
    import pandas as pd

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
    flags.add_argument(
        "--vuong",
        action="store_true",
        help="the same by the Vuong-Lo-Mendell-Rubin test, which is quick and takes a design",
    )
    flags.add_argument("--no-lod", action="store_true", help="leave out the LOD columns")
    flags.add_argument(
        "--choose",
        type=modelling.one_shape,
        metavar="SIZE",
        help="the size to write up beside the comparison, which --names, --order and --reference "
        "need (default: that of the lowest BIC)",
    )
    modelling.add_fitting(flags)
    modelling.add_stepwise(parser)
    modelling.add_results(parser, "write the table, and the files of 'fit' for the chosen size")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from pylod.analysis.statistics import deciding_values
    from pylod.cli.results import add_study, reported, summarised, write_model
    from pylod.labels.base import recipe_of
    from pylod.report.comparison_text import comparison_text, deciding_name
    from pylod.report.results import noun_of

    if arguments.replicates and not arguments.test:
        raise ValueError("--replicates needs --test")
    candidates = _candidates(arguments)
    choices = _choices(arguments, candidates)
    fewest = min(prod(recipe_of(candidates[row]).latent_shape) for row in choices)
    reference = modelling.reference_among(fewest, arguments)
    with reported(arguments, "comparison.csv") as results:
        analysis = modelling.open_analysis(arguments, reference)
        X, weights = analysis.X, analysis.weights
        table, models = pylod.compare_models(
            map(analysis.prepared, candidates),
            X,
            weights,
            cv=arguments.cv,
            lod=not arguments.no_lod,
            thorough=_thorough(arguments),
            random_state=arguments.seed,
            n_jobs=arguments.jobs,
            verbose=options.shows_progress(),
            return_models=True,
        )
        with recording() as results.said:
            if arguments.test:
                settings = modelling.bootstrap_options(arguments)
                test = partial(pylod.bootstrap_lrt, X=X, sample_weight=weights, **settings)
                table = _with_tests(table, models, "lrt", test)
            if arguments.vuong:
                vuong = partial(
                    pylod.vuong_lrt, X=X, sample_weight=weights, random_state=arguments.seed
                )
                table = _with_tests(table, models, "vuong", vuong)
        bic = deciding_values(table)
        best, chosen = int(bic.argmin()), min(choices, key=bic.__getitem__)
        larger = [row for row in choices if table["n_classes"][row] > 1]
        if larger and bic[larger].min() == inf:  # One class would win only for want of a rival.
            chosen = larger[0]
        # The fit raises an error that names the column and the remedy.
        if not models[chosen].__sklearn_is_fitted__():
            models[chosen].fit(X, sample_weight=weights)
        model = models[chosen].relabel(arguments.names, arguments.order)
        results.record = {"comparison": table, "best": best, "chosen": chosen}
        results.texts = [comparison_text(table)]
        if arguments.choose or results.folder:
            result = summarised(model, analysis, arguments)
            reason = "as chosen" if arguments.choose else f"by the lowest {deciding_name(table)}"
            if arguments.choose and choices[1:] and bic[chosen] < inf:
                reason += f", and its type by the lowest {deciding_name(table)}"
            sizes = table["states"]
            tried = table["model"] + " " + sizes if arguments.model[1:] else sizes
            topic = result.noun.many.capitalize()
            result.method[topic] = f"{tried[chosen]} among {', '.join(tried)}, {reason}"
            results.texts.append(str(result))
        if arguments.choose:
            results.record |= result.to_dict()
        parts = add_study(results, analysis, model)
        if results.texts[1:] and not arguments.choose:
            size = f"{deciding_name(table)}, with {table['states'][chosen]} {noun_of(table).many}"
            results.texts.insert(1, f"What follows is for the model of the lowest {size}.")
        if results.folder:
            write_csv([table], results.folder / "comparison.csv")
            write_model(results, analysis, model, result, comparison=table, **parts)


def _thorough(arguments: argparse.Namespace) -> bool | list[int]:
    """The sizes that get the whole search even if they plainly lose. A test needs every size."""
    if arguments.test or arguments.vuong:
        return True
    return [prod(arguments.choose)] if arguments.choose else False


def _choices(arguments: argparse.Namespace, candidates: list["LabelModel"]) -> list[int]:
    """The rows among which BIC picks the model to write up."""
    from pylod.labels.base import recipe_of
    from pylod.mixture.relabelling import check_labels

    if not arguments.choose:
        if arguments.names or arguments.order or arguments.reference:
            raise ValueError(
                "--names, --order and --reference need --choose, since they are for one size"
            )
        return list(range(len(candidates)))
    recipes, size = list(map(recipe_of, candidates)), arguments.choose
    rows = [i for i, recipe in enumerate(recipes) if recipe.latent_shape == size] or [
        i
        for i, recipe in enumerate(recipes)
        if recipe.latent_shape == modelling.shape_for(recipe.name.lower(), size)
    ]
    if not rows:
        raise ValueError(f"--choose {'x'.join(map(str, size))} is not among the sizes in --states")
    for row in rows:
        check_labels(arguments.names, arguments.order, recipes[row].latent_shape)
    return rows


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
    for flag in "test", "vuong":
        if getattr(arguments, flag) and len(models) == len(arguments.model):
            raise ValueError(f"--{flag} needs two sizes or more in --states")
    return list(models.values())


def _with_tests(
    table: "pd.DataFrame",
    models: list["LabelModel"],
    name: str,
    test: Callable[..., Any],
) -> "pd.DataFrame":
    """The table with each model tested against the row above, if that is a smaller one.

    Both must be of one type.
    """
    from pylod.analysis.likelihood_ratio import is_at_floor

    statistics, p_values, floors = [nan] * len(models), [nan] * len(models), [False] * len(models)
    for row, (null, model) in enumerate(pairwise(models), 1):
        are_sound = null.__sklearn_is_fitted__() and model.__sklearn_is_fitted__()
        if are_sound and type(null) is type(model) and null.n_parameters_ < model.n_parameters_:
            result = test(null, model)
            statistics[row], p_values[row] = result.statistic, result.p_value
            floors[row] = name == "lrt" and is_at_floor(result)
    table = table.assign(**{f"{name}_statistic": statistics, f"{name}_p_value": p_values})
    table = table.assign(lrt_at_floor=floors) if name == "lrt" else table
    return table.assign(warnings=table.pop("warnings"))
