"""How well estimates by group and bivariate residuals do in simulated studies.

"groups" counts how often intervals by group cover, and how often classes are said to be other
ones. "residuals" counts large residuals where the model is true, and where all items are related.
"""

import argparse
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import ndtr
from scipy.stats import poisson

import pylod
from benchmarks.coverage import Hits, cell, covers
from benchmarks.measuring import print_header, print_row

# Three classes on eight binary items, and a fourth that only some groups have.
HIGH = np.array([[1] * 8, [1, 1, 1, 1, 0, 0, 0, 0], [0] * 8, [0, 0, 1, 1, 0, 0, 1, 1]])
SHARES = np.array([[0.5, 0.3, 0.2, 0], [0.3, 0.3, 0.4, 0]])
CLUSTER_SIZE = 10
GROUP_STUDIES: dict[str, dict[str, Any]] = {
    "2 × 500": {},
    "clustered": {"is_clustered": True},
    "continuous": {"is_continuous": True},
    "2 × 150": {"n": 150},
    "overlapping": {"sureness": 0.72},
    "one item differs": {"shift": 0.3},
    "a class is replaced": {"shares": [SHARES[0], [0.3, 0.3, 0, 0.4]]},
    "a class is absent": {"shares": [SHARES[0], [0.5, 0.5, 0, 0]]},
    "an extra class": {"shares": [[0.4, 0.3, 0.3, 0], [0.3, 0.1, 0.2, 0.4]]},
}
KINDS = {"x": "continuous", "y": "continuous", "z": "continuous", "j": "count", "k": "count"}
RESIDUAL_STUDIES: dict[str, dict[str, Any]] = {
    "600 rows": {},
    "150 rows": {"n": 150},
    "skewed": {"is_skewed": True},
    "gaps": {"has_gaps": True},
    "clustered": {"is_clustered": True},
    "dependent, with gaps": {"is_dependent": True, "has_gaps": True},
    "r = 0.3": {"correlation": 0.3},
}


def alike(values: Any, rng: np.random.Generator) -> Any:
    """Half the rows of a cluster copy its first, which changes no margin."""
    first = np.arange(len(values)) // CLUSTER_SIZE * CLUSTER_SIZE
    return values[np.where(rng.random(len(values)) < 0.5, first, np.arange(len(values)))]


def design_of(n: int, rng: np.random.Generator) -> pylod.SurveyDesign:
    return pylod.SurveyDesign(rng.uniform(0.5, 2, n), clusters=np.arange(n) // CLUSTER_SIZE)


def group_study(
    rng: np.random.Generator,
    n: int = 500,
    sureness: float = 0.85,
    shares: Any = SHARES,
    shift: float = 0.0,
    is_clustered: bool = False,
    is_continuous: bool = False,
) -> Hits:
    group, draws = np.repeat([0, 1], n), rng.random((2 * n, 9))
    draws = alike(draws, rng) if is_clustered else draws
    classes = (draws[:, :1] > np.cumsum(shares, axis=1)[group, :3]).sum(axis=1)
    truth = np.tile(np.where(HIGH, sureness, 1 - sureness), (2, 1, 1))
    truth[1, :, 0] += np.where(HIGH[:, 0], -shift, shift)
    expected = truth[group, classes]
    X = rng.normal(expected, 0.5) if is_continuous else (draws[:, 1:] < expected) * 1
    design = design_of(2 * n, rng) if is_clustered else None
    items: Any = "continuous" if is_continuous else "categorical"
    model = pylod.SLModel(3, items=items, random_state=0, n_threads=1)
    model.fit(X, sample_weight=design)
    found = pylod.compare_groups(model, X, group, design)
    for hypothesis, rows in found.shares.groupby("hypothesis"):
        yield f"{hypothesis}: other classes", not rows["is_same_class"].all()
    is_blamed = found.at["free", "lrt_p_value"] < 0.05 and not found.shares["is_same_class"].all()
    yield "other classes, and the test rejects", is_blamed
    if shares is not SHARES:
        return
    level = "mean" if is_continuous else 1
    pooled = found.pooled_profiles.xs(level, level="level").T
    order = linear_sum_assignment(cdist(pooled, truth[0, :3]))[1]
    overall = pylod.summary(model, X, design).classes
    true_shares = SHARES.mean(axis=0)[order]
    yield "pooled: shares covered", covers(overall["low"], overall["high"], true_shares)
    profiles = found.profiles[found.profiles["level"] == level]
    for what, table, true in (
        ("shares", found.shares, SHARES[:, order]),
        ("profiles", profiles, truth[:, order].swapaxes(1, 2)),
    ):
        for hypothesis, rows in table.groupby("hypothesis"):
            if hypothesis == "free" or not shift:
                hits = covers(rows["low"], rows["high"], true.ravel())
                yield f"{hypothesis}: {what} covered", hits


def residual_study(
    rng: np.random.Generator,
    n: int = 600,
    correlation: float = 0.0,
    is_skewed: bool = False,
    has_gaps: bool = False,
    is_clustered: bool = False,
    is_dependent: bool = False,
) -> Hits:
    """Two classes, with three continuous items, two counts, and items of two and four levels."""
    draws = rng.normal(size=(n, 8))
    draws[:, 1:] = np.sqrt(1 - correlation) * draws[:, 1:]
    draws[:, 1:] += np.sqrt(correlation) * rng.normal(size=(n, 1))
    draws = alike(draws, rng) if is_clustered else draws
    if is_dependent:
        draws[:, 2] = 0.6 * draws[:, 1] + 0.8 * draws[:, 2]
    is_high, noise = draws[:, :1] > 0.25, draws[:, 1:4]
    rates = np.where(is_high, 3.0, 1.0) * (rng.gamma(4, 1 / 4, (n, 2)) if is_skewed else 1)
    noise = (rng.gamma(4, size=(n, 3)) - 4) / 2 if is_skewed else noise
    X = pd.DataFrame(
        np.hstack([noise + 2 * is_high, poisson.ppf(ndtr(draws[:, 4:6]), rates)]), columns=[*KINDS]
    )
    X["a"] = (draws[:, 6] + 1.5 * is_high[:, 0] > 0.7) * 1
    X["b"] = np.digitize(draws[:, 7] + is_high[:, 0], [-0.5, 0.4, 1.3])
    if has_gaps:
        for name in "y", "j", "b":
            X[name] = X[name].mask(rng.random(n) < np.where(X["x"] > 1, 0.6, 0.1))
    design = design_of(n, rng) if is_clustered else None
    model = pylod.SLModel(2, items=KINDS, random_state=0, n_threads=1, as_given=True)
    model.set_params(dependent=[("x", "y")] if is_dependent else None).fit(X, sample_weight=design)
    table = pylod.bivariate_residuals(model, X, design)
    if is_dependent:
        table = table[table["item_1"] + table["item_2"] != "xy"]
        found: Any = pylod.summary(model, X).correlations
        yield "the correlation is covered", (found["low"] <= 0.6) & (found["high"] >= 0.6)
    names = {**KINDS, "a": "2 levels", "b": "4 levels"}
    pairs = table["item_1"].map(names) + " with " + table["item_2"].map(names)
    for pair, residuals in table["residual"].groupby(pairs):
        yield f"above 4: {pair}", residuals > 4
    yield "any above 15", table["residual"].max() > 15


def rows_of(study: Any, studies: dict[str, dict[str, Any]], n_seeds: int) -> Iterator[list[str]]:
    found: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for name, settings in studies.items():
        for seed in range(n_seeds):
            for what, values in study(np.random.default_rng(seed), **settings):
                found[what][name].append(np.asarray(values, float).ravel())
    for what, by_study in found.items():
        yield [what, *(cell(by_study[name]) for name in studies)]


def main() -> None:
    parts = {
        "groups": (group_study, GROUP_STUDIES),
        "residuals": (residual_study, RESIDUAL_STUDIES),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--studies", nargs="+", help="only the columns with these names")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # What they say is counted in the table.
    for part in options.parts:
        study, studies = parts[part]
        studies = {x: studies[x] for x in studies if x in (options.studies or studies)}
        print_header(part, *studies)
        for row in rows_of(study, studies, options.seeds):
            print_row(row)
    print(f"\n{options.seeds} data sets each, in {time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
