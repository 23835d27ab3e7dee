"""Whole `fit` calls, encoding included, beside the peers: medians, on two threads."""

import argparse
import os
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import pylod
from benchmarks import calls, studies
from benchmarks.measuring import compare, duration, median_time, print_header, print_row
from benchmarks.peers import PEERS, Skipped, numpy_log_normaliser
from benchmarks.workloads import WORKLOADS, election
from pylod._kernels.runtime import ISA_NAMES


def compare_fits(name: str, peers: list[str]) -> tuple[str, Callable[[int], Any]]:
    work = WORKLOADS[name]()
    seconds, model = median_time(partial(work.fit, 2))
    for peer in peers:
        try:
            compare(work.title, peer, (seconds, model.log_likelihood_), PEERS[peer](work))
        except Skipped as reason:
            print_row([work.title, duration(seconds), peer, f"skipped: {reason}", "", ""])
    return work.title, work.fit


def compare_lod() -> tuple[str, Callable[[int], Any]]:
    work = election()
    model, X = work.fit(2), work.X.dropna()
    shares = X.value_counts(normalize=True).to_numpy()
    other_terms = shares @ np.log(shares) + pylod.latent_surprise(model, X).mean()

    def ours(n_threads: int) -> float:
        return pylod.lod(model.set_params(n_threads=n_threads), X)

    title = "exact LOD, election's 4^12 states"
    theirs = median_time(lambda: other_terms + numpy_log_normaliser(model.prior_, model.emissions_))
    compare(title, "NumPy", median_time(partial(ours, 2)), theirs)
    return title, ours


def compare_builds(title: str, run: Callable[[int], Any]) -> None:
    """The builds take turns, so that the machine's moods touch all alike."""
    builds = [(ISA_NAMES[-1], 1), *((isa, 2) for isa in reversed(ISA_NAMES))]
    rounds: list[list[float]] = []
    while np.sum(rounds) < 10 and len(rounds) < 101:
        rounds.append([])
        for isa, n_threads in builds:
            os.environ["PYLOD_ISA"] = isa
            rounds[-1].append(median_time(partial(run, n_threads), most_runs=1)[0])
    del os.environ["PYLOD_ISA"]
    one_thread, *two_threads = np.median(rounds, axis=0)
    gain = f"{one_thread / two_threads[0]:.2f}×"
    print_row([title, duration(one_thread), gain, *map(duration, two_threads)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    rows = [*WORKLOADS, "lod"]
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    print_header("Work", "pylod", "Peer", "Its time", "Ratio", "Our result less theirs")
    with threadpool_limits(2):
        runs = [
            compare_lod() if name == "lod" else compare_fits(name, arguments.peers)
            for name in arguments.rows
        ]
        if arguments.rows == rows:
            studies.compare_all()
            calls.compare_all()
    print_header("Work", "One thread", "Gain from two", *reversed(ISA_NAMES))
    for title, run in runs:
        compare_builds(title, run)


if __name__ == "__main__":
    main()
