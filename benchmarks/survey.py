"""Choosing a latent class model for the election survey: 1,785 respondents, 12 items, with gaps."""

from functools import partial

import pandas as pd

from benchmarks.measuring import data_dir, duration, median_time, print_header, print_row
from pylod import SLModel, bootstrap_lrt, compare_models, standard_errors, summary
from pylod._kernels.runtime import thread_count


def main() -> None:
    X = pd.read_csv(data_dir() / "surveys/election.csv").iloc[:, :12]
    model = SLModel(3, random_state=0).fit(X)
    compare = partial(compare_models, range(1, 7), X, random_state=0)
    test = partial(bootstrap_lrt, 3, 4, X, n_replicates=200, random_state=0)
    errors = partial(standard_errors, model, X, method="bootstrap", random_state=0)
    jobs = [
        ("compare 1 to 6 classes, without LOD", partial(compare, lod=False)),
        ("the same, with LOD and its range", compare),
        ("the same, without LOD, with 10 folds", partial(compare, lod=False, cv=10)),
        ("bootstrap test of 3 against 4 classes, 200 replicates", test),
        ("the same, with n_jobs=-1", partial(test, n_jobs=-1)),
        ("summary of 3 classes", partial(summary, model, X)),
        ("bootstrap standard errors of 3 classes, 200 replicates", errors),
    ]
    print(f"Default settings, {thread_count()} threads; median wall time, after import.")
    print_header("Work", "Time")
    for name, work in jobs:
        print_row([name, duration(median_time(work, budget=3)[0])])


if __name__ == "__main__":
    main()
