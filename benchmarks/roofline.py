"""Each hot kernel of the label models against what one core can do at best (see machine.c)."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import duration, median_time, print_header, print_row
from benchmarks.workloads import Workload, election, mnist, survey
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
    multiply_add, read, update, stream = machine_rates()
    print_header("Kernel", "Bound by", "Limit", "Measured", "Share")

    work = survey()
    set_up, step = set_up_and_step(work, 100)
    report(
        "Encoding and layout, 100,000 × 30", "reading X once", work.X.nbytes / 64 * stream, set_up
    )
    n_look_ups = len(work.X) * 6  # five items to a group
    report("Narrow step, 8 classes", "level 2 cache", n_look_ups * (read + update), step)

    work = mnist(100)
    n_inked = work.X.reshape(len(work.X), -1, 4).any(axis=2).sum()  # four pixels to a group
    n_look_ups = n_inked * np.ceil(work.n_states / LANES)
    step = set_up_and_step(work, 5)[1]
    report("Wide step, MNIST, 100 classes", "level 2 cache", n_look_ups * (read + update), step)

    encoder = as_encoder(election().fit(1))
    n_operations = 4**12 / LANES * (2 * 4 + 15)  # two products over 4 classes, and exp
    seconds = median_time(encoder.log_normaliser)[0]
    report("Enumeration, 4^12 states", "multiply-adds", n_operations * multiply_add, seconds)


if __name__ == "__main__":
    main()
