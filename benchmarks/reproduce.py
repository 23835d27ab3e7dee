"""The time that `pylod reproduce` takes on two cores, and what the search for bijections gains."""

import subprocess
import sys
import tempfile

import numpy as np

import pylod
from benchmarks.measuring import duration, median_time, print_header, print_row

N_CORES = 2
BUDGET = 12.0  # seconds of runs for each median


def study(n_jobs: int = N_CORES, bijection: str = "random") -> pylod.Study:
    return pylod.run_study(random_state=0, bijection=bijection, n_jobs=n_jobs, n_threads=1)


def command() -> None:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--out", folder, "--jobs", str(N_CORES), "--threads", "1"]
        subprocess.run(
            [sys.executable, "-m", "pylod", "reproduce", *flags], check=True, capture_output=True
        )


def search() -> None:
    pylod.best_assignment(np.arange(1, 14) / 91, 13, n_threads=N_CORES)


def main() -> None:
    pylod.run_study(n_latents=[1], n_init=1)  # imports are not fitting
    print_header("Work", "Time")
    for name, work in [
        ("Sections 4.1 and 4.2, fitted and scored, two jobs", study),
        ("The same, one job", lambda: study(1)),
        ("The whole command, with start-up, figures and page", command),
        ("`best_assignment`, 27,644,437 partitions of 13 states", search),
    ]:
        print_row([name, duration(median_time(work, BUDGET, 5)[0])])

    print_header("Bijection", "Log-likelihood of Y, K_z = 2", "All K_z", "X–Z LOD", "X–Z MI")
    for bijection in "random", "swaps":
        stacks = study(bijection=bijection).three_layer.query("model == 'SL'")
        judged = stacks.higher_log_likelihood[stacks.n_higher_states == 2]
        means = judged.mean(), *stacks[["higher_log_likelihood", "lod", "mi"]].mean()
        print_row([bijection, *(f"{mean:.3f}" for mean in means)])


if __name__ == "__main__":
    main()
