"""A whole fit: the settings checked, the search, and the EM that ends it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from pylod._kernels.noisy_or import MAX_ENUMERATED
from pylod._kernels.runtime import thread_count
from pylod._support.checks import check_choice, check_count, check_non_negative
from pylod._support.labels import listed
from pylod._support.progress import progress
from pylod._support.types import Floats
from pylod._support.warnings import warn
from pylod.belief.noisy_or import search
from pylod.belief.noisy_or.em import Chains, Task, exact_em
from pylod.belief.noisy_or.findings import Findings
from pylod.belief.noisy_or.network import Network
from pylod.data.cases import Cases
from pylod.data.levels import Levels
from pylod.data.questions import Question

MAX_CAUSES = 10_000
MAX_LINKS = 2**24
_ALWAYS_EXACT = 10  # Up to this many causes, method="auto" is always exact.
_EXACT_WORK = 2**31  # joint states times listed cells: under a second for an E-step


@dataclass(frozen=True, eq=False)
class FitSettings:
    """The settings of a network, checked."""

    n_causes: int
    allowed: NDArray[np.bool_] | None
    method: str
    n_rounds: int
    max_iter: int
    tol: float
    smoothing: float
    n_threads: int
    verbose: bool

    @classmethod
    def checked(cls, model: Any, levels: Levels) -> "FitSettings":
        n_causes = check_count("n_causes", model.n_causes, 1, MAX_CAUSES)
        check_count("n_causes × findings", n_causes * len(levels), 1, MAX_LINKS)
        if check_choice("method", model.method, ("auto", "exact", "sampled")) == "exact":
            check_count("with method='exact', n_causes", n_causes, 1, MAX_ENUMERATED)
        return cls(
            n_causes,
            None if model.structure is None else _allowed(model.structure, n_causes, levels),
            model.method,
            check_count("n_rounds", model.n_rounds, 1, 10**4),
            check_count("max_iter", model.max_iter, 1, 10**7),
            check_non_negative("tol", model.tol),
            check_non_negative("smoothing", model.smoothing),
            thread_count(model.n_threads),
            bool(model.verbose),
        )

    def is_exact_for(self, rows: Findings) -> bool:
        if self.method != "auto" or self.n_causes > MAX_ENUMERATED:
            return self.method == "exact"
        work = 2**self.n_causes * (rows.cells.nnz + 16 * len(rows))
        return self.n_causes <= _ALWAYS_EXACT or work <= _EXACT_WORK


def fit_network(
    plan: FitSettings, rows: Findings, weights: Floats, rng: np.random.Generator
) -> tuple[Network, int, bool | None]:
    """The network, the iterations of the last stage and, if that was exact, its convergence."""
    n_steps = search.planned_steps(plan.n_rounds, plan.allowed is None) + plan.max_iter
    with progress(plan.verbose, n_steps, "step") as report:
        steps = count(1)
        task = Task(
            rows,
            weights,
            plan.smoothing,
            plan.allowed,
            plan.n_threads,
            lambda: report and report(next(steps)),
        )
        chains = Chains(task, rng)
        find = search.grow_and_prune if plan.allowed is None else search.best_start
        network = find(chains, plan.n_causes, plan.n_rounds)
        if plan.is_exact_for(rows):
            network, trace, converged = exact_em(task, network, plan.max_iter, plan.tol)
            n_iter = len(trace) - 1
        else:
            network = chains.learn(network, plan.max_iter, plan.max_iter // 2)
            n_iter, converged = plan.max_iter, None
    if plan.allowed is None:
        network = network.select(np.argsort(-network.priors, kind="stable"))
    if converged is False and plan.tol > 0:
        warn(f"EM had not converged after {n_iter} iterations: raise max_iter", ConvergenceWarning)
    _warn_of_idle_causes(task, network)
    return network, n_iter, converged


def about_small_weights(cases: Cases, smoothing: float) -> Iterator[Question]:
    """Ask about weights that are shares, which smoothing, counted in rows, would swamp."""
    is_declared = cases.weighting and cases.weighting.kind == "frequencies"
    if cases.total < min(len(cases) / 2, 100 * smoothing) and not is_declared:
        finding = f"the weights add up to {cases.total:.3g} rows, so smoothing would swamp them"
        answer = (
            "Pass sampling weights as SurveyDesign(weights); multiply shares by the number of "
            "cases, or set smoothing=0"
        )
        yield Question("small weights", finding, answer)


def _warn_of_idle_causes(task: Task, network: Network) -> None:
    # A cause is idle if it matters to less than one row, or less still where the weights are
    # shares. The findings that smoothing imagines do not count.
    one_row, n_rows_on = (
        1 if task.smoothing else min(1, task.total / 1000),
        task.total * network.priors,
    )
    n_fired = n_rows_on * network.activations.sum(axis=1) - task.smoothing * task.rates.sum()
    is_idle = np.min([n_fired, n_rows_on, task.total - n_rows_on], axis=0) < one_row
    if is_idle.any():
        warn(
            f"{is_idle.sum()} of {network.n_causes} causes explain nothing, being always on, "
            "always off or without effect: lower n_causes, or raise n_rounds"
        )


def _allowed(structure: Any, n_causes: int, levels: Levels) -> NDArray[np.bool_]:
    if isinstance(structure, pd.DataFrame) and levels.names is not None:
        if absent := [name for name in levels.names if name not in structure.columns]:
            raise ValueError(f"structure lacks columns of X: {listed(absent)}")
        structure = structure[list(levels.names)]
    table = np.asarray(structure.toarray() if hasattr(structure, "toarray") else structure)
    if table.shape != (n_causes, len(levels)):
        raise ValueError(
            f"structure has shape {table.shape}, but it needs a row for each of the {n_causes} "
            f"causes and a column for each of the {len(levels)} findings"
        )
    if pd.isna(table).any() or not np.isin(table, (0, 1)).all():
        raise ValueError("structure must hold only True and False, or 1 and 0")
    if (is_idle := ~table.any(axis=1)).any():
        raise ValueError(f"structure lets cause {is_idle.argmax()} touch no finding")
    return table.astype(bool)
