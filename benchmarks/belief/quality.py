"""Held-out log-likelihoods on binarized MNIST, and the picture of filters and samples.

    python -m benchmarks.belief.quality FOLDER [rbm20] [rbm500] [dbn] [sbn] [picture]
    python -m benchmarks.belief.quality FOLDER [long_rbm] [long_dbn] [long_sbn]

Trained models are kept in FOLDER and used again, so settings can be chosen with `--split valid`
before `test` is scored. Delete a model's file to train it anew. The long runs are sized for
about half an hour each; their settings are a first guess, and have not been tuned.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.belief import density_file
from pylod import RBM, DeepBeliefNet, Estimate, SigmoidBeliefNet, load, save
from pylod.report.figures import new_figure

SGD = {"solver": "sgd", "random_state": 0}
SMALL = RBM(20, max_iter=50, n_gibbs_steps=3, learning_rate=0.01, random_state=0)
LARGE = RBM(
    500, max_iter=120, n_gibbs_steps=3, learning_rate=0.15, momentum=0, weight_decay=1.5e-4, **SGD
)
SECOND = RBM(784, max_iter=50, n_gibbs_steps=5, learning_rate=0.012, momentum=0, **SGD)
SIGMOID = SigmoidBeliefNet(
    (200,), n_samples=2, max_iter=60, learning_rate=1.0, weight_decay=4e-4, **SGD
)
LONG_RBM = RBM(
    500, max_iter=600, n_gibbs_steps=10, learning_rate=0.12, momentum=0, weight_decay=1.5e-4, **SGD
)
LONG_SECOND = RBM(2000, max_iter=100, n_gibbs_steps=10, learning_rate=0.012, momentum=0, **SGD)
LONG_SIGMOID = SigmoidBeliefNet(
    (200, 200, 200),
    n_samples=10,
    max_iter=300,
    learning_rate=0.008,
    weight_decay=5e-5,
    random_state=0,
)
ANNEALING = {"n_chains": 100, "n_steps": 100_000, "random_state": 0}


class Study:
    def __init__(self, folder: Path, split: str) -> None:
        data = density_file("binarized_mnist.npz")
        self.folder, self.train, self.held_out = folder, data["train"], data[split]

    def model(self, name: str, fit: Callable[[np.ndarray], Any]) -> Any:
        path = self.folder / f"{name}.npz"
        if not path.exists():
            began = time.process_time()
            save(fit(self.train), path)
            print(f"{name}: trained in {time.process_time() - began:.0f} s of CPU time")
        return load(path)

    def rbm20(self) -> None:
        print(f"rbm20: exact {self.model('rbm20', SMALL.fit).score(self.held_out):.2f}")

    def rbm500(self) -> None:
        rbm = self.model("rbm500", LARGE.fit)
        log_z = rbm.estimate_log_partition(**ANNEALING)
        print(f"rbm500: {rbm.score(self.held_out):.2f} ± {log_z.stderr:.2f}, log Z {shown(log_z)}")

    def dbn(self) -> None:
        first = DeepBeliefNet.from_rbms([self.model("rbm500", LARGE.fit)])
        net = self.model("dbn", lambda X: first.grow(SECOND, X))
        print(f"dbn: bound {shown(net.estimate_bound(self.held_out, n_samples=10, **ANNEALING))}")

    def sbn(self) -> None:
        net = self.model("sbn", SIGMOID.fit)
        bound = net.estimate_bound(self.held_out, n_samples=10, random_state=0)
        score = net.estimate_score(self.held_out, n_samples=100, random_state=0)
        print(f"sbn: bound {shown(bound)}, with 100 importance samples {shown(score)}")

    def long_rbm(self) -> None:
        rbm = self.model("long_rbm", LONG_RBM.fit)
        log_z = rbm.estimate_log_partition(**ANNEALING)
        print(f"long_rbm: {rbm.score(self.held_out):.2f}, log Z {shown(log_z)}")

    def long_dbn(self) -> None:
        first = DeepBeliefNet.from_rbms([self.model("long_rbm", LONG_RBM.fit)])
        net = self.model("long_dbn", lambda X: first.grow(LONG_SECOND, X))
        print(f"long_dbn: {shown(net.estimate_score(self.held_out, **ANNEALING))}")

    def long_sbn(self) -> None:
        net = self.model("long_sbn", LONG_SIGMOID.fit)
        print(f"long_sbn: {shown(net.estimate_score(self.held_out, random_state=0))}")

    def picture(self) -> None:
        rbm = self.model("rbm500", LARGE.fit)
        filters = rbm.weights_.T[:64]
        samples, _ = rbm.sample(64, random_state=0, n_steps=10_000)
        figure, (left, right) = new_figure(8, 4.5, columns=2)
        scaled = filters / np.abs(filters).max(axis=1, keepdims=True)
        left.imshow(mosaic(scaled), cmap="RdBu_r", vmin=-1, vmax=1, interpolation="nearest")
        right.imshow(mosaic(samples), cmap="gray_r", interpolation="nearest")
        left.set_title("Weights of the first 64 hidden units")
        right.set_title("64 independent samples")
        for panel in (left, right):
            panel.set_axis_off()
        figure.savefig(self.folder / "rbm-filters-and-samples.png", dpi=130)


def shown(estimate: Estimate) -> str:
    return f"{estimate.value:.2f} ± {estimate.stderr:.2f}"


def mosaic(images: np.ndarray) -> np.ndarray:
    tiles = np.reshape(images, (8, 8, 28, 28)).swapaxes(2, 3).astype(float)  # stored by column
    spaced = np.pad(tiles, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=np.nan)
    return spaced.swapaxes(1, 2).reshape(240, 240)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["rbm20", "rbm500", "dbn", "sbn", "picture"])
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    study = Study(arguments.folder, arguments.split)
    for part in arguments.parts:
        getattr(study, part)()
