"""The flags that `fit` and `compare` share, and the models that they describe."""

import argparse
import re
from math import prod
from typing import TYPE_CHECKING

import pylod
from pylod._support.labels import listed
from pylod.cli import options
from pylod.cli.reading import entries, open_reader

if TYPE_CHECKING:
    from pylod.cli.study import Analysis
    from pylod.labels.base import LabelModel

KINDS = "sl", "il", "ci", "ici"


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
        "--variances",
        choices=["auto", "equal", "free"],
        default="auto",
        help="whether the classes share the variances of continuous items, and any covariances "
        "(default: auto, which fits both kinds and keeps the lower BIC)",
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
        type=options.real_number(may_be_zero=True),
        default=0.0,
        metavar="COUNT",
        help="added to every cell, so that no answer is impossible in any class (default: 0)",
    )
    flags.add_argument(
        "--test-steps",
        action="store_true",
        help="in a panel, test whether the transitions and the measurement differ by step",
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


def add_stepwise(parser: argparse.ArgumentParser) -> None:
    flags = parser.add_argument_group("predictors and outcomes")
    flags.add_argument(
        "--moderate",
        action="store_true",
        help="give each class its own slopes on the columns of --adjust, and test if they differ",
    )
    flags.add_argument(
        "--stepwise",
        type=str.lower,
        choices=["two-step", "ml", "bch"],
        help="how to allow for uncertain classes (default: two-step for predictors, and bch for "
        "outcomes)",
    )
    flags.add_argument(
        "--reference",
        metavar="CLASS",
        help="the class that odds ratios and differences are against: one of --names, or its "
        "number (default: 0)",
    )


def reference_among(n_classes: int, arguments: argparse.Namespace) -> int:
    """The number of the class that --reference names."""
    if arguments.reference is None:
        return 0
    numbers = list(map(str, range(n_classes)))
    for labels in arguments.names or [], numbers:
        if arguments.reference in labels:
            return labels.index(arguments.reference)
    names = f"one of {listed(arguments.names)}, or " if arguments.names else ""
    raise ValueError(
        f"--reference must be {names}a number from 0 to {n_classes - 1}, "
        f"and got {arguments.reference!r}"
    )


def add_results(parser: argparse.ArgumentParser, help: str) -> None:
    flags = parser.add_argument_group("output")
    flags.add_argument(
        "--names",
        type=entries,
        metavar="A,B,C",
        help="a name for each class, largest first or in the order of --order",
    )
    flags.add_argument(
        "--order",
        type=_order,
        metavar="2,0,1",
        help="the classes in the order to show them, by their numbers in a run without this flag",
    )
    options.add_out(flags, help)
    options.add_json(flags)


def one_shape(text: str) -> tuple[int, ...]:
    shapes = latent_shapes(text)
    if len(shapes) > 1:
        raise argparse.ArgumentTypeError(f"expected one size; 'pylod compare' takes {text!r}")
    return shapes[0]


def latent_shapes(text: str) -> list[tuple[int, ...]]:
    """Sizes such as "1-6" or "4,2x2,2x3", in the order given."""
    shapes: list[tuple[int, ...]] = []
    for part in text.split(","):
        if re.fullmatch(r"\s*[1-9]\d{0,8}([x×][1-9]\d{0,8})+\s*", part):
            shapes.append(tuple(map(int, re.split("[x×]", part))))
        else:
            shapes += [(number,) for number in options.number_list(part)]
    return list(dict.fromkeys(shapes))


def shape_for(kind: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The latent shape for a type of model: SL takes 2x3 as six classes, others 3 as 3x3."""
    if kind == "sl":
        return (prod(shape),)
    return shape if len(shape) > 1 else shape * 2


def new_model(kind: str, shape: tuple[int, ...], arguments: argparse.Namespace) -> "LabelModel":
    sizes = shape_for(kind, shape)
    return getattr(pylod, f"{kind.upper()}Model")(
        *(sizes if kind == "sl" else [len(sizes), sizes]),
        variances=arguments.variances,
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


def open_analysis(arguments: argparse.Namespace, reference: int) -> "Analysis":
    from pylod.cli.study import Analysis

    analysis = Analysis(open_reader(arguments), arguments, reference)
    if not arguments.json:
        print(analysis.survey, end="\n\n", flush=True)
    return analysis


def _starts(text: str) -> int | str:
    return text if text == "auto" else options.whole_number(1, 10**6)(text)


def _order(text: str) -> list[int]:
    return list(map(options.whole_number(0), text.split(",")))
