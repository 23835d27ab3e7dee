"""This checkout against another installation of pylod, in turns: whole calls on two threads.

python -m benchmarks.release OTHER_PYTHON
"""

import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pylod
from benchmarks.calls import mnist_classes
from benchmarks.measuring import duration, median_time, print_header, print_row
from benchmarks.workloads import Workload, election, simulated_answers, survey

N_TURNS = 7
# The checkout comes last on the path, so that it gives the benchmarks and not the package.
SERVE = "import sys; sys.path.append({!r}); from benchmarks.release import serve; serve()"


def works() -> dict[str, Callable[[], object]]:
    votes, (images, X) = election(), mnist_classes()
    bits = Workload("", simulated_answers(5000, 20, 6, 2), 6)
    three, four = Workload("", votes.X, 3).fit(2), votes.fit(2)
    return {
        "100,000 × 30 items, 8 classes, 100 plain steps": partial(survey().fit, 2),
        "election, 4 classes, 20 starts": partial(votes.fit, 2),
        "5,000 × 20 binary items, 6 classes, 100 starts": partial(bits.fit, 2, n_init=100),
        "Bootstrap test, 3 against 4 classes": partial(
            pylod.bootstrap_lrt, three, four, votes.X, random_state=0
        ),
        "predict_proba, one row of 784": partial(images.predict_proba, X[:1]),
        "predict_proba, one row of a 12-item frame": partial(four.predict_proba, votes.X[:1]),
        "predict_proba, 10,000 rows of 784": partial(images.predict_proba, X),
    }


def turn(work: Callable[[], object]) -> float:
    time.sleep(0.2)  # the other process's threads spin for a while
    return median_time(work, 0.4, 301)[0]


def serve() -> None:
    warnings.simplefilter("ignore")
    own = list(works().values())
    print(pylod.__file__, flush=True)
    for line in sys.stdin:
        print(turn(own[int(line)]), flush=True)


def main() -> None:
    warnings.simplefilter("ignore")
    command = [sys.argv[1], "-I", "-c", SERVE.format(str(Path(__file__).parents[1]))]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as other:
        print("Against", other.stdout.readline())
        print_header("Work", "This checkout", "The other", "Ratio")
        for number, (title, work) in enumerate(works().items()):
            turns = []
            for _ in range(N_TURNS):
                print(number, file=other.stdin, flush=True)
                turns.append((float(other.stdout.readline()), turn(work)))
            theirs, ours = map(statistics.median, zip(*turns, strict=True))
            print_row([title, duration(ours), duration(theirs), f"{theirs / ours:.2f}×"])


if __name__ == "__main__":
    main()
