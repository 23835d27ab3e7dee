"""Other tools on the same workloads, each in its fastest form.

A peer returns its median seconds and its final mean log-likelihood, or raises `Skipped`.
Converting the input to the peer's liking is never timed.
"""

import importlib.util
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logsumexp

from benchmarks.measuring import median_time
from benchmarks.workloads import TOL, Workload


class Skipped(Exception):
    pass


def _need(module: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise Skipped("not installed")


def _need_small(work: Workload) -> None:
    if work.codes.size * work.n_states > 1e9:
        raise Skipped("would take many minutes")


def stepmix(work: Workload) -> tuple[float, float]:
    _need("stepmix")
    from stepmix import StepMix

    n_items, has_gaps = work.codes.shape[1], work.codes.min() < 0
    prior, emissions = work.start
    if work.n_levels == 2:
        X, start = work.codes.astype(float), emissions[:, :, 1].T
        settings: dict[str, Any] = {"measurement": "bernoulli"}
    else:
        one_hot = np.vstack([np.eye(work.n_levels), np.full(work.n_levels, np.nan)])
        X, start = one_hot[work.codes].reshape(len(work.codes), -1), np.hstack(list(emissions))
        sizes = {"max_n_outcomes": work.n_levels, "total_outcomes": n_items * work.n_levels}
        settings = {
            "measurement": "categorical_nan" if has_gaps else "categorical",
            "measurement_params": {"integer_codes": False, **sizes},
        }

    class FromOurStart(StepMix):
        def _initialize_parameters(self, X: np.ndarray, random_state: Any) -> None:
            super()._initialize_parameters(X, random_state)
            if work.n_steps:
                self.weights_, self._mm.parameters["pis"] = prior.copy(), start.copy()

    if work.n_steps:
        settings |= {"n_init": 1, "max_iter": work.n_steps, "abs_tol": 0, "rel_tol": 0}
    else:
        settings |= {"n_init": 20, "max_iter": 5000, "abs_tol": TOL, "rel_tol": 0}
    model = FromOurStart(work.n_states, random_state=0, verbose=0, progress_bar=0, **settings)
    with warnings.catch_warnings(action="ignore"):
        seconds, _ = median_time(lambda: model.fit(X, sample_weight=work.weights))
    return seconds, model.score(X, sample_weight=work.weights)


def polca(work: Workload) -> tuple[float, float]:
    if work.weights is not None:
        raise Skipped("takes no weights")
    _need_small(work)
    if not shutil.which("Rscript"):
        raise Skipped("not installed")
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "codes.txt"), work.codes + 1, "%d")
        np.savetxt(Path(folder, "start.txt"), np.vstack(list(work.start[1])))
        script = Path(__file__).with_name("polca.R")
        arguments = [work.n_states, work.n_steps or 0, TOL * len(work.codes)]
        command = ["Rscript", str(script), *map(str, arguments)]
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if run.returncode:
        raise Skipped(run.stderr.strip().splitlines()[0])
    seconds, total = map(float, run.stdout.split()[-2:])
    return seconds, total / len(work.codes)


def pomegranate(work: Workload) -> tuple[float, float]:
    _need("pomegranate")
    if work.codes.min() < 0:
        raise Skipped("not run with gaps")
    _need_small(work)
    import torch
    from pomegranate.distributions import Bernoulli, Categorical
    from pomegranate.gmm import GeneralMixtureModel

    torch.set_num_threads(2)
    prior, emissions = (torch.tensor(array, dtype=torch.float32) for array in work.start)
    is_binary = work.n_levels == 2
    X = torch.tensor(work.codes, dtype=torch.float32 if is_binary else torch.int64)
    weights = None if work.weights is None else torch.tensor(work.weights, dtype=torch.float32)

    def fit() -> Any:
        parts = [
            Bernoulli(table[:, 1].clone(), check_data=False)
            if is_binary
            else Categorical(table.clone(), check_data=False)
            for table in emissions.unbind(1)
        ]
        settings = {"max_iter": work.n_steps, "tol": -np.inf, "check_data": False}
        model = GeneralMixtureModel(parts, priors=prior.clone(), **settings)
        return model.fit(X, sample_weight=weights)

    seconds, model = median_time(fit)
    return seconds, float(np.average(model.log_probability(X).double(), weights=work.weights))


def numpy_em(work: Workload) -> tuple[float, float]:
    """A hand-written EM: two float64 matrix products a step, on indicators of the answers."""
    if work.n_levels == 2 and work.n_steps:
        return _numpy_em_on_bits(work)
    n_rows, n_items = work.codes.shape
    X = np.eye(work.n_levels + 1)[work.codes, :-1].reshape(n_rows, -1)
    shares = np.ones(n_rows) if work.weights is None else work.weights
    shares, shape = shares / shares.sum(), (work.n_states, n_items, work.n_levels)

    def climb(prior: np.ndarray, tables: np.ndarray) -> float:
        score = -np.inf
        for _ in range(1 + (work.n_steps or 5000)):
            joint = np.log(np.maximum(tables, 1e-300)).reshape(len(prior), -1) @ X.T
            joint += np.log(prior)[:, None]
            peaks = joint.max(axis=0)
            np.exp(np.maximum(joint - peaks, -690), out=joint)
            totals = joint.sum(axis=0)
            earlier, score = score, shares @ (peaks + np.log(totals))
            if not work.n_steps and score - earlier < TOL:
                break
            joint *= shares / totals
            prior, counts = joint.sum(axis=1), (joint @ X).reshape(shape)
            tables = counts / counts.sum(axis=2, keepdims=True)
        return float(score)

    prior, emissions = work.start
    drawn = np.random.default_rng(0).dirichlet(np.ones(shape[2]), (20, *shape[:2]))
    starts = [emissions.swapaxes(0, 1)] if work.n_steps else drawn
    return median_time(lambda: max(climb(prior, tables) for tables in starts))


def _numpy_em_on_bits(work: Workload) -> tuple[float, float]:
    """With one indicator for each column, which halves the products."""
    X, n_steps = work.codes.astype(float), work.n_steps or 0

    def log_joint(prior: np.ndarray, on: np.ndarray) -> np.ndarray:
        log_on, log_off = np.log(np.maximum(on, 1e-300)), np.log(np.maximum(1 - on, 2.0**-52))
        joint = X @ (log_on - log_off)
        joint += log_off.sum(axis=0) + np.log(np.maximum(prior, 1e-300))
        return joint

    def fit() -> tuple[np.ndarray, np.ndarray]:
        prior, on = work.start[0], work.start[1][:, :, 1]
        for _ in range(n_steps):
            posterior = log_joint(prior, on)
            posterior -= posterior.max(axis=1, keepdims=True)
            # The floor keeps exp() on its fast path, and denormals out of the next product.
            np.exp(np.maximum(posterior, -690, out=posterior), out=posterior)
            posterior /= posterior.sum(axis=1, keepdims=True)
            totals = posterior.sum(axis=0)
            prior, on = totals / len(X), X.T @ posterior / totals
        return prior, on

    seconds, parameters = median_time(fit)
    return seconds, float(logsumexp(log_joint(*parameters), axis=1).mean())


def numpy_log_normaliser(prior: np.ndarray, emissions: list[np.ndarray]) -> float:
    """log C by blocks: each block of leading answers meets a table of the last six variables."""

    def table(first: np.ndarray, tables: list[np.ndarray]) -> np.ndarray:
        for emission in tables:
            first = (first[:, :, None] * emission[:, None, :]).reshape(len(prior), -1)
        return first

    heads = table(prior[:, None], emissions[:-6]).T
    tails = table(np.ones((len(prior), 1)), emissions[-6:])
    total = 0.0
    for block in np.array_split(heads, max(len(heads) // 16, 1)):
        minus_f = (block * np.log(prior)) @ tails
        minus_f /= block @ tails
        total += np.exp(minus_f, out=minus_f).sum()
    return float(np.log(total))


PEERS = {"StepMix": stepmix, "poLCA": polca, "pomegranate": pomegranate, "NumPy": numpy_em}
