"""Each hot kernel against what one core can do at best (see machine.c)."""

import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.base import clone

from benchmarks.measuring import duration, in_turns, median_time, print_header, print_row
from benchmarks.studies import profiles
from benchmarks.workloads import Workload, election, mnist, survey
from pylod import RBM
from pylod.metrics.dispatch import as_encoder

LANES = 8


def machine_rates() -> list[float]:
    """Seconds per vector: multiply-add, table read, table update, memory read."""
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("machine.c"), Path(folder, "machine")
        subprocess.run(["cc", "-O3", "-march=native", source, "-o", program], check=True)
        return [float(line) * 1e-9 for line in subprocess.check_output(program).split()]


def set_up_and_step(work: Workload, n_steps: int) -> tuple[float, float]:
    # Smoothing keeps every posterior above zero, so that the kernel can skip nothing.
    seconds = [
        median_time(lambda n=n: work.fit(1, max_iter=n, smoothing=1.0), 3)[0] for n in (0, n_steps)
    ]
    step = (seconds[1] - seconds[0]) / n_steps
    return seconds[0] - step, step


def report(kernel: str, bound: str, limit: float, seconds: float) -> None:
    print_row([kernel, bound, duration(limit), duration(seconds), f"{limit / seconds:.0%}"])


def main() -> None:
    warnings.simplefilter("ignore")
    multiply_add, read, update, stream = machine_rates()
    print_header("Kernel", "Bound by", "Limit", "Measured", "Share")

    work = survey()
    set_up, step = set_up_and_step(work, 100)
    report(
        "Encoding and layout, 100,000 × 30", "reading X once", work.X.nbytes / 64 * stream, set_up
    )
    n_look_ups = len(work.X) * 8  # four items to a group
    report("Narrow step, 8 classes", "level 2 cache", n_look_ups * (read + update), step)

    work = mnist(100)
    n_inked = work.X.reshape(len(work.X), -1, 4).any(axis=2).sum()  # four pixels to a group
    n_look_ups = n_inked * np.ceil(work.n_states / LANES)
    step = set_up_and_step(work, 5)[1]
    report("Wide step, MNIST, 100 classes", "level 2 cache", n_look_ups * (read + update), step)

    X, model, _ = profiles(8)
    fits = [partial(clone(model).set_params(max_iter=n, n_threads=1).fit, X) for n in (0, 100)]
    without, with_steps = in_turns(fits, 5)
    n_operations = len(X) * (4 * 20 + 15)  # two for an item's density, two for its sums, and exp
    step = (with_steps - without) / 100
    report("Step on 100,000 × 20 reals", "multiply-adds", n_operations * multiply_add, step)

    X = mnist(1).X[:10_000]
    rbm = RBM(500, jumps=False, solver="sgd", n_threads=1, random_state=0)
    short, long = in_turns([partial(clone(rbm).set_params(max_iter=n).fit, X) for n in (1, 6)], 5)
    n_hidden_on = rbm.set_params(max_iter=3).fit(X).transform(X).sum()
    # Each unit that is on adds a row of floats: up and into the gradient, in both phases; and down.
    n_look_ups = (4 * X.sum() * 500 + n_hidden_on * 784) / (2 * LANES)
    report("RBM epoch, 784 × 500", "level 2 cache", n_look_ups * read, (long - short) / 5)

    encoder = as_encoder(election().fit(1))
    n_operations = 4**12 / LANES * (2 * 4 + 15)  # two products over 4 classes, and exp
    seconds = median_time(encoder.log_normaliser)[0]
    report("Enumeration, 4^12 states", "multiply-adds", n_operations * multiply_add, seconds)


if __name__ == "__main__":
    main()
