"""`pylod reproduce`: the paper's tables and figures, and a verdict on each of its claims."""

import argparse
from contextlib import nullcontext
from dataclasses import fields
from typing import Any

from pylod.cli import options

_MAX_GREY_LEVELS = 16  # A patch then has 65,536 states, and every LOD sums over them.


def add_parser(commands: options.Commands) -> None:
    parser = commands.add_parser(
        "reproduce",
        help="rerun the experiments of the LOD paper, and test its claims",
        description="Fit SL, IL, CI and ICI models to patches of MNIST, stack a layer on each, and "
        "test the claims of Terazono's 'A latent-observed dissimilarity measure'.",
    )
    parser.set_defaults(run=run)
    options.add_out(parser, "write the tables, the figures and report.html here")
    options.add_seed(parser)
    parser.add_argument(
        "--repeats",
        type=options.whole_number(1, 1000),
        default=1,
        metavar="N",
        help="run under N seeds from --seed up, and count how often each claim holds",
    )

    data = parser.add_argument_group("data (by default, eight built-in patch sets)")
    data.add_argument(
        "--mnist", type=options.path, metavar="FOLDER", help="cut patches from these IDX files"
    )
    data.add_argument(
        "--locations",
        type=_location,
        nargs="+",
        metavar="ROW,COLUMN",
        help="the patches' top-left pixels, counted from 0 (needs --mnist)",
    )
    data.add_argument(
        "--levels",
        type=options.whole_number(2, _MAX_GREY_LEVELS),
        default=3,
        metavar="N",
        help="grey levels of a pixel (default: %(default)s; others need --mnist)",
    )

    models = parser.add_argument_group("models")
    models.add_argument(
        "--latents",
        type=options.number_list,
        default="1-6",
        metavar="LIST",
        help="numbers of binary latents; from 3 up they get a higher layer (default: %(default)s)",
    )
    models.add_argument(
        "--starts",
        type=options.whole_number(1, 10**6),
        default=20,
        metavar="N",
        help="random starts of each fit, of which the best is kept (default: %(default)s)",
    )
    models.add_argument(
        "--no-accelerate", action="store_true", help="take plain EM and wake-sleep steps"
    )
    models.add_argument(
        "--bijection",
        choices=["random", "swaps"],
        default="random",
        help="how SL's states become bits: the paper's best of 20 random bijections (default), "
        "or those improved by swaps",
    )
    models.add_argument(
        "--rbm", action="store_true", help="add a fifth model: the RBM, which is exactly CI"
    )
    models.add_argument(
        "--lod-weight",
        type=options.real_number(may_be_zero=False),
        metavar="WEIGHT",
        help="also train the lower layers with this LOD penalty, such as 0.01, and compare the "
        "higher layers; with --mnist, on the test images too",
    )

    speed = parser.add_argument_group("speed (by default, one job on each core)")
    options.add_jobs(speed)
    options.add_threads(speed)


def run(arguments: argparse.Namespace) -> None:
    _check_combinations(arguments)
    from pylod.display.figures import require_matplotlib
    from pylod.paper.open_question import compare_training
    from pylod.paper.results import terminal_text, write_results
    from pylod.paper.study import Study, run_study
    from pylod.paper.trial import FEWEST_STACKED_LATENTS
    from pylod.storage.results import results_folder

    if arguments.out:
        require_matplotlib()
    tables = [field.name for field in fields(Study)] + ["assignments"]
    tables += ["lod_training"] if arguments.lod_weight else []
    names = ["report.html", "figure_3[a-e]_*.png", *(f"{table}.csv" for table in tables)]
    out, overwrite = arguments.out, arguments.overwrite
    with results_folder(out, names=names, overwrite=overwrite) if out else nullcontext() as folder:
        settings, sizes, trained = _study_settings(arguments), arguments.latents, None
        # This study runs first, so that a weight past its limit fails at once.
        if weight := arguments.lod_weight:
            stacked = [size for size in sizes if size >= FEWEST_STACKED_LATENTS]
            trained = run_study(**settings, n_latents=stacked, lod_weight=weight)
        study = run_study(**settings, n_latents=sizes, rbm=arguments.rbm)
        comparison = compare_training(study, trained) if trained else None
        if folder:
            write_results(study, comparison, _describe(arguments, [*settings["datasets"]]), folder)
    print(terminal_text(study, comparison))
    if arguments.out:
        print(
            f"\nThe figures, and the numbers behind each verdict: {arguments.out / 'report.html'}"
        )


def _check_combinations(arguments: argparse.Namespace) -> None:
    if not arguments.mnist and (arguments.locations or arguments.levels != 3):
        raise ValueError("--locations and --levels need --mnist, the folder of MNIST's IDX files")
    if arguments.lod_weight and arguments.latents[-1] < 3:
        raise ValueError("--lod-weight compares higher layers, so --latents must reach 3")


def _study_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    from pylod._kernels.runtime import thread_count
    from pylod.datasets import load_mnist_patches

    cut = {"locations": arguments.locations, "n_levels": arguments.levels}
    is_tested = arguments.mnist and arguments.lod_weight
    return {
        "datasets": load_mnist_patches(arguments.mnist, **cut),
        "test_sets": load_mnist_patches(arguments.mnist, **cut, split="test")
        if is_tested
        else None,
        # A level that a patch never takes is still a state of X.
        "categories": [range(arguments.levels)] * 4,
        "n_init": arguments.starts,
        "accelerate": not arguments.no_accelerate,
        "bijection": arguments.bijection,
        "n_repeats": arguments.repeats,
        "random_state": arguments.seed,
        "n_jobs": arguments.jobs or max(thread_count() // (arguments.threads or 1), 1),
        "n_threads": arguments.threads,
        "verbose": options.shows_progress(),
    }


def _describe(arguments: argparse.Namespace, patches: list[str]) -> str:
    last_seed = arguments.seed + arguments.repeats - 1
    parts = [
        f"best of {arguments.starts} starts",
        "plain steps" if arguments.no_accelerate else "accelerated steps",
        f"bijection rule '{arguments.bijection}'",
        f"seeds {arguments.seed} to {last_seed}" if arguments.repeats > 1 else f"seed {last_seed}",
    ]
    if arguments.lod_weight:
        parts.append(f"LOD weight {arguments.lod_weight:g} in the last section")
    return (
        f"Data: 2×2 patches of the MNIST images (LeCun, Cortes and Burges) in {arguments.levels} "
        f"grey levels, at {', '.join(patches)}. Settings: {', '.join(parts)}."
    )


def _location(text: str) -> tuple[int, int]:
    row, comma, column = text.partition(",")
    if not comma:
        raise argparse.ArgumentTypeError(f"expected ROW,COLUMN, such as 12,10, got {text!r}")
    pixel = options.whole_number(0, 2**31)
    return pixel(row), pixel(column)
