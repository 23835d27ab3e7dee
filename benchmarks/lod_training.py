"""What lod_weight=0.01 gains and costs, as means over the eight patch sets."""

import time
import warnings

import numpy as np

import pylod
from benchmarks.measuring import print_header, print_row

TARGETS = {16: 0.50, 32: 0.13, 64: 0.02}  # for SL, giving up at most 0.001 nats
MODELS = [
    *(("SL", n, pylod.SLModel(n)) for n in TARGETS),
    ("IL", 32, pylod.ILModel(5)),
    ("CI", 32, pylod.CIModel(5)),
    ("ICI", 32, pylod.ICIModel(5)),
]


def figures(model: pylod.SLModel, patch: pylod.datasets.Dataset, lod_weight: float) -> list[float]:
    data, began = (patch.X, patch.sample_weight), time.process_time()
    model.set_params(lod_weight=lod_weight, random_state=0).fit(data[0], sample_weight=data[1])
    seconds, gap = time.process_time() - began, pylod.constraint_gaps(model, *data).posterior
    return [pylod.lod(model, *data), model.log_likelihood_, gap, seconds]


def main() -> None:
    warnings.simplefilter("ignore", pylod.IdentifiabilityWarning)
    patches = pylod.datasets.load_mnist_patches().values()
    print_header(
        "Model",
        "States",
        "LOD before",
        "LOD after",
        "Likelihood given up",
        "Gap",
        "CPU s",
        "Target",
    )
    for name, n_states, model in MODELS:
        before, after = (
            np.mean([figures(model, patch, weight) for patch in patches], axis=0)
            for weight in (0, 0.01)
        )
        cost, target = before[1] - after[1], ""
        if name == "SL":
            is_met = after[0] <= TARGETS[n_states] and cost <= 0.001
            target = f"{TARGETS[n_states]}: {'met' if is_met else 'missed'}"
        lods, gaps = (f"{before[0]:.3f}", f"{after[0]:.4f}"), f"{before[2]:.5f} → {after[2]:.5f}"
        print_row([name, n_states, *lods, f"{cost:.6f}", gaps, f"{after[3]:.1f}", target])


if __name__ == "__main__":
    main()
