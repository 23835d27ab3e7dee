"""Whether noisy-OR networks find true causes, how well they predict, and at what cost.

python -m benchmarks.belief.noisy_or [images] [newsgroups] [large] [--split valid]
"""

import argparse
import resource
import time
from typing import Any

import numpy as np
import scipy.sparse
from scipy.optimize import linear_sum_assignment

from benchmarks.belief import density_file
from pylod import NoisyOrNetwork

FOUND = 0.9  # the correlation with a true cause's activations, in a one-to-one matching


def timed_fit(model: NoisyOrNetwork, X: Any) -> str:
    wall, cpu = time.perf_counter(), time.process_time()
    model.fit(X)
    return f"{time.perf_counter() - wall:.1f} s, {time.process_time() - cpu:.1f} s of CPU"


def correlations(true: NoisyOrNetwork, fitted: NoisyOrNetwork) -> np.ndarray:
    table = np.corrcoef(true.activations_, fitted.activations_)[: true.n_causes, true.n_causes :]
    return table[linear_sum_assignment(-table)]


def images(split: str) -> None:
    data = density_file("img.npz", "causes")
    true = NoisyOrNetwork.from_parameters(
        data["cause_probabilities"], data["activation"], data["leak"]
    )
    held_out = data.get(split, data["train"])  # there are no validation rows
    print(f"images: the true network scores {true.score(held_out):.3f}")
    for seed in range(10):
        cost = timed_fit(model := NoisyOrNetwork(8, random_state=seed), data["train"])
        worst = correlations(true, model).min()
        print(f"  seed {seed}: {model.score(held_out):.3f}, least correlation {worst:.4f}, {cost}")


def newsgroups(split: str) -> None:
    data = density_file("tiny20.npz", "causes")
    cost = timed_fit(model := NoisyOrNetwork(44, random_state=0), data["train"])
    value, _, low, high = model.estimate_score(data[split], random_state=0)
    print(f"newsgroups: {value:.3f} ({low:.3f} to {high:.3f}), {cost}")


def generated_network(n_causes: int, n_findings: int, seed: int) -> NoisyOrNetwork:
    """A cause is on in 0.5% to 8% of rows, and touches 5 to 40 findings with 0.1 to 0.9."""
    rng, activations = np.random.default_rng(seed), np.zeros((n_causes, n_findings))
    for row in activations:
        n = rng.integers(5, 41)
        row[rng.choice(n_findings, n, replace=False)] = rng.uniform(0.1, 0.9, n)
    priors = np.exp(rng.uniform(np.log(0.005), np.log(0.08), n_causes))
    return NoisyOrNetwork.from_parameters(priors, activations, rng.uniform(0.001, 0.01, n_findings))


def large(split: str) -> None:
    true = generated_network(100, 1000, seed=["valid", "test"].index(split))
    parts = [scipy.sparse.csr_array(true.sample(1000, seed)[0]) for seed in range(51)]
    cost = timed_fit(model := NoisyOrNetwork(100, random_state=0), scipy.sparse.vstack(parts[1:]))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    n_found = (correlations(true, model) > FOUND).sum()
    print(f"large: {n_found} of 100 causes found, {cost}, {megabytes:.0f} MB at the peak")
    for name, network in ("fitted", model), ("true", true):
        value, _, low, high = network.estimate_score(parts[0], n_chains=8, random_state=0)
        print(f"  the {name} network scores {value:.2f} ({low:.2f} to {high:.2f})")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (large, images, newsgroups)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies))
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    arguments = parser.parse_args()
    for name in arguments.studies:
        studies[name](arguments.split)
