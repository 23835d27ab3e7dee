"""RBMs on `plants` and `baudio`: settings are chosen on `valid`, and `test` is scored once.

python -m benchmarks.belief.tables [plants] [baudio]
"""

import sys
import time

from benchmarks.belief import density_file
from pylod import RBM

GRIDS = {
    "plants": [
        {"n_hidden": 200, "max_iter": 150, "n_gibbs_steps": 4, "weight_decay": decay}
        for decay in (6e-5, 1.2e-4)
    ],
    "baudio": [
        {"n_hidden": 200, "max_iter": 80, "n_gibbs_steps": 2, "weight_decay": decay}
        for decay in (1e-3, 2e-3)
    ],
}


def study(name: str) -> None:
    data, tried = density_file(f"{name}.npz"), []
    for settings in GRIDS[name]:
        began = time.process_time()
        rbm = RBM(random_state=0, **settings).fit(data["train"])
        seconds = time.process_time() - began
        rbm.estimate_log_partition(0, n_steps=3000)
        tried.append((rbm.score(data["valid"]), rbm))
        print(f"{name} {settings}: valid {tried[-1][0]:.3f}, {seconds:.0f} s", flush=True)
    _, best = max(tried, key=lambda pair: pair[0])
    value, _, low, high = best.estimate_log_partition(1, n_steps=20_000)
    test = best.score(data["test"])
    print(f"{name}: test {test:.3f} ({test + value - high:.3f} to {test + value - low:.3f})")


if __name__ == "__main__":
    for chosen in sys.argv[1:] or GRIDS:
        study(chosen)
