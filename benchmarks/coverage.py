"""How often 95% intervals hold the true value, and 5% tests reject a truth, in simulated studies.

"stepwise" has three classes that overlap, and "adjusted" gives them outcomes that a predictor of
the class moves too. "defaults" has two classes, with skewed items, with gaps that are missing at
random, and under a clustered design. "sizes" chooses the number of classes. "panels" has
hidden Markov models, and "waves" tests whether they change by step.
"""

import argparse
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr, expit, ndtri, softmax

import pylod
from benchmarks.measuring import print_header, print_row
from benchmarks.panel_coverage import panels, waves
from pylod._support.types import Floats
from pylod.analysis.intervals import bounds

# Three classes on six binary items, as in Bakk and Kuha (2018). The entropy is near 0.7.
HIGH = np.array([[1, 1, 1, 1, 1, 1], [1, 1, 1, 0, 0, 0], [0, 0, 0, 0, 0, 0]])
PROFILES = np.where(HIGH, 0.825, 0.175)
SLOPES, MEANS = np.array([0, 0.6, -0.6]), np.array([0, 0.5, 1])
OWN_SLOPES, LOG_ODDS = np.array([0.2, 0.8, 0.5]), np.array([-0.5, 0.3, 0])
N_ROWS, N_STRATA, N_CLUSTERS = 1000, 5, 100

# The studies of two classes. The smaller one gives the higher answers.
SMALLER_SHARE, YES, SHIFT = 0.4, np.array([0.2, 0.8]), 3.0

Study = tuple[Any, Any, dict[str, Any], Floats]  # X, the weights, settings and the true profiles
Hits = Iterator[tuple[str, Any]]


def draw(n: int, rng: np.random.Generator, cluster: Any = None) -> tuple[Any, pd.DataFrame]:
    """Within a cluster, classes, covariates and outcomes are alike, but no margin changes."""

    def alike(values: Any, share: float) -> Any:
        if cluster is None:
            return values
        first = np.unique(cluster, return_index=True)[1][cluster]
        return np.where(rng.random(n) < share, values[first], values)

    z = alike(rng.normal(size=n), 0.5)
    edges = softmax(np.outer(z, SLOPES), axis=1).cumsum(axis=1)
    classes = (alike(rng.random(n), 0.4)[:, None] > edges[:, :2]).sum(axis=1)
    skewed = MEANS[classes] + alike(rng.gamma(4, 0.5, n) - 2, 0.4)
    answers = (rng.random((n, 6)) < PROFILES[classes]).astype(int)
    return answers, pd.DataFrame({"z": z, "outcome": skewed, "class": classes})


def surveyed(rng: np.random.Generator) -> tuple[Any, pd.DataFrame, pylod.SurveyDesign]:
    """Clusters in strata, where the chance of responding depends on an answer and the outcome."""
    n = 2 * N_ROWS
    cluster = np.arange(n) % N_CLUSTERS
    X, others = draw(n, rng, cluster)
    stratum = cluster % N_STRATA
    chance = (0.4 + 0.2 * X[:, 0] + 0.3 * (others["outcome"] > 0.5)) * (1 - stratum / 10)
    responds = (rng.random(n) < chance).to_numpy()
    design = pylod.SurveyDesign(1 / chance, stratum, cluster)
    return X[responds], others[responds], design[responds]


def fitted(X: Any, weights: Any) -> tuple[pylod.SLModel, Floats, Any]:
    """The model, its profiles, and the true class of each of its classes, which go by size.

    The fit begins at the truth, which saves starts.
    """
    start = np.full(3, 1 / 3), [np.column_stack([1 - p, p]) for p in PROFILES.T]
    model = pylod.SLModel(3, init=start, n_threads=1).fit(X, sample_weight=weights)
    profiles = np.array([emission[:, 1] for emission in model.emissions_]).T
    return model, profiles, abs(profiles[:, None] - PROFILES).sum(axis=2).argmin(axis=1)


def hits(X: Any, others: pd.DataFrame, weights: Any, methods: list[str]) -> Hits:
    model, profiles, true = fitted(X, weights)
    yield "entropy", 1 - entr(model.predict_proba(X)).sum(axis=1).mean() / np.log(3)
    errors = pylod.standard_errors(model, X, weights).profiles.to_numpy()[1::2].T
    yield "answer probabilities", abs(profiles - PROFILES[true]) < 1.96 * errors
    reference = int(true.argmin())
    for method in methods:
        result = pylod.class_predictors(
            model, X, others["z"], weights, method=method, reference=reference
        )
        slopes = result.table[result.table["term"] == "z"]
        odds = np.exp(SLOPES[true[slopes["class"]]])
        yield f"odds ratios, {method}", (slopes["low"] < odds) & (odds < slopes["high"])
    means = pylod.class_outcomes(model, X, others["outcome"], weights).table
    yield "outcome means, bch", (means["low"] < MEANS[true]) & (MEANS[true] < means["high"])


def stepwise(rng: np.random.Generator, options: argparse.Namespace) -> dict[str, Hits]:
    simple, (X, others, design) = draw(N_ROWS, rng), surveyed(rng)
    studies = {"Simple sample": (*simple, None), "Survey, with its design": (X, others, design)}
    if options.control:
        studies["Survey, weights as frequencies"] = X, others, pylod.Frequencies(design)
    return {name: hits(*data, options.methods) for name, data in studies.items()}


def adjusted_hits(
    X: Any, others: pd.DataFrame, weights: Any, rng: np.random.Generator, method: Any
) -> Hits:
    """The errors of every number are skewed and, in a survey, alike within a cluster."""
    model, _, true = fitted(X, weights)
    model = model.relabel(order=true.argsort().tolist())
    z, classes, shifted = others["z"], others["class"], others["outcome"]
    is_yes = rng.random(len(z)) < expit(LOG_ODDS[classes] + 0.7 * z)
    columns = {"number": shifted + 0.7 * z, "confounded": shifted - MEANS[classes] + 0.7 * z}
    columns |= {"category": is_yes, "confounded category": rng.random(len(z)) < expit(0.7 * z)}
    frame = pd.DataFrame(columns)
    nodes, masses = np.polynomial.hermite_e.hermegauss(40)
    shares = masses @ expit(LOG_ODDS + 0.7 * nodes[:, None]) / masses.sum()

    def covered(table: pd.DataFrame, rows: str, truth: Any) -> Floats:
        return covers(*table.query(rows)[["low", "high"]].to_numpy().T, truth)

    result = pylod.class_outcomes(model, X, frame, weights, covariates=z, method=method)
    yield "covers: adjusted means", covered(result.table, "outcome == 'number'", MEANS)
    yield (
        "covers: adjusted shares",
        covered(result.table, "outcome == 'category' & level == True", shares),
    )
    for name, effects in ("number", MEANS), ("category", LOG_ODDS):
        own = result.coefficients.query(f"outcome == '{name}'")
        yield (
            f"covers: {name}, class effects",
            covered(own, "term == 'difference'", effects[1:] - effects[0]),
        )
        yield f"covers: {name}, slope", covered(own, "term == 'z'", 0.7)
    p_values = result.tests.query("classes == 'all'").set_index("outcome")["p_value"]
    yield "rejects: a confounded number", rejects(p_values["confounded"])
    yield "rejects: a confounded category", rejects(p_values["confounded category"])
    plain = pylod.class_outcomes(model, X, frame["confounded"], weights, method=method)
    yield "rejects: that number, not adjusted", rejects(plain.tests["p_value"][0])
    frame = frame[["number", "category"]].assign(moderated=shifted + OWN_SLOPES[classes] * z)
    result = pylod.class_outcomes(
        model, X, frame, weights, covariates=z, moderate=True, method=method
    )
    own = result.coefficients.query("outcome == 'moderated'")
    yield "covers: each class's slope", covered(own, "term == 'z'", OWN_SLOPES)
    yield "covers: moderated class effects", covered(own, "term == 'difference'", MEANS[1:])
    yield "rejects: equal slopes of a number", rejects(result.slope_tests["p_value"][0])
    yield "rejects: equal slopes of a category", rejects(result.slope_tests["p_value"][1])


def adjusted(rng: np.random.Generator, options: argparse.Namespace) -> dict[str, Hits]:
    return {
        "Simple sample": adjusted_hits(*draw(N_ROWS, rng), None, rng, options.adjusted_by),
        "Survey, with its design": adjusted_hits(*surveyed(rng), rng, options.adjusted_by),
    }


class Sample:
    """Two classes. In a clustered sample every variable is alike within a cluster of 12."""

    def __init__(self, rng: np.random.Generator, n: int, is_clustered: bool = False) -> None:
        self.rng, self.n = rng, n
        self.cluster = np.arange(n) // (12 if is_clustered else 1)
        self.classes = 1 * (self.uniform(0.4) < SMALLER_SHARE)
        self.group = self.cluster % 2
        self.noise = self.uniform(0.5)
        # By Bayes's rule, a normal variable that a class shifts by 0.6 has log-odds of 0.6.
        self.predictor = ndtri(self.uniform(0.5)) + 0.6 * self.classes
        self.outcome = 0.5 * self.classes - np.log(self.uniform(0.4)) - 1

    def uniform(self, alike: float) -> Floats:
        own, shared, coin = self.rng.random((3, self.n))
        return np.where(coin < alike, shared[self.cluster], own)

    def answers(self, alike: list[float]) -> Floats:
        return 1.0 * (np.column_stack([*map(self.uniform, alike)]) < YES[self.classes, None])


def skewed_items(rng: np.random.Generator) -> tuple[Sample, Study]:
    """Gamma variables with a variance of 1 and a skewness of 1."""
    sample = Sample(rng, 600)
    X = rng.gamma(4, 0.5, (600, 4)) + SHIFT * sample.classes[:, None]
    truth = np.tile([[2, 2 + SHIFT], [1, 1]], (4, 1))
    return sample, (X, None, {"items": "continuous"}, truth)


def gaps_at_random(rng: np.random.Generator) -> tuple[Sample, Study]:
    """A yes to the first item costs the last answer, and a no to the second costs the fourth."""
    sample = Sample(rng, 600)
    X = sample.answers([0] * 5)
    X[(X[:, 0] == 1) & (rng.random(600) < 0.6), 4] = np.nan
    X[(X[:, 1] == 0) & (rng.random(600) < 0.3), 3] = np.nan
    return sample, (X, None, {}, np.tile([1 - YES, YES], (5, 1)))


def clustered_design(rng: np.random.Generator) -> tuple[Sample, Study]:
    """Sixty clusters in five strata, with uneven weights. The groups are sets of clusters."""
    sample = Sample(rng, 720, is_clustered=True)
    X = sample.answers([0.7, 0.4, 0.4, 0, 0, 0])
    design = pylod.SurveyDesign(rng.lognormal(0, 0.4, 720), sample.cluster % 5, sample.cluster)
    return sample, (X, design, {}, np.tile([1 - YES, YES], (6, 1)))


STUDIES = {
    "Skewed items": skewed_items,
    "Gaps at random": gaps_at_random,
    "Clustered design": clustered_design,
}


def quick_model(n_classes: int, n_init: int, settings: dict[str, Any]) -> pylod.SLModel:
    return pylod.SLModel(n_classes, n_init=n_init, random_state=0, n_threads=1, **settings)


def covers(low: Any, high: Any, truth: Any) -> Floats:
    """NaN where there is no interval."""
    return np.where(np.isnan(low), np.nan, (low < truth) & (truth < high))


def rejects(p_value: float) -> float:
    return np.nan if np.isnan(p_value) else float(p_value < 0.05)


def default_hits(sample: Sample, study: Study) -> Hits:
    X, weights, settings, truth = study
    model = quick_model(2, 2, settings).fit(X, sample_weight=weights)
    profiles = pylod.profile_table(model)
    row = 0 if settings else 1  # that of the first item's mean, or of its yes
    if profiles.iloc[row, 0] > profiles.iloc[row, 1]:
        model = model.relabel(order=[1, 0])
    result = pylod.summary(model, X, weights)
    df, classes = result.error_df, result.classes
    yield "covers: class shares", covers(*classes.loc[1, ["low", "high"]], SMALLER_SHARE)
    levels = result.profiles.index.get_level_values("level").to_numpy()
    is_variance = levels == "variance"
    ends = bounds(result.profiles, result.profile_errors, df, not settings, is_variance[:, None])
    yield "covers: probabilities or means", covers(*ends, truth)[~is_variance]
    if is_variance.any():
        yield "covers: variances", covers(*ends, truth)[is_variance]
    frame = pd.DataFrame({"predictor": sample.predictor, "noise": sample.noise})
    odds = pylod.class_predictors(model, X, frame, weights).table.set_index("term")
    yield "covers: odds ratios", covers(*odds.loc["predictor", ["low", "high"]], np.exp(0.6))
    frame = pd.DataFrame({"outcome": sample.outcome, "noise": sample.noise})
    outcomes = pylod.class_outcomes(model, X, frame, weights)
    means = outcomes.table[:2]
    yield "covers: outcome means", covers(means["low"], means["high"], np.array([0, 0.5]))
    yield "rejects: a predictor", rejects(odds["p_value"]["noise"])
    yield "rejects: an outcome", rejects(outcomes.tests["p_value"].iloc[-1])
    groups = pylod.compare_groups(model, X, sample.group, weights)["lrt_p_value"]
    yield "rejects: groups' shares", rejects(groups["invariant"])
    yield "rejects: groups' profiles", rejects(groups["free"])
    if not (settings or weights):
        yield "rejects: G²", rejects(result.statistics["g2_p_value"])
    if not settings:
        yield "residuals above 4", result.residuals["residual"] > 4


def defaults(rng: np.random.Generator, _: argparse.Namespace) -> dict[str, Hits]:
    return {name: default_hits(*study(rng)) for name, study in STUDIES.items()}


def size_hits(X: Floats, weights: Any) -> Hits:
    candidates = [quick_model(n_classes, 5, {}) for n_classes in (1, 2, 3)]
    table, models = pylod.compare_models(candidates, X, weights, lod=False, return_models=True)
    for criterion in table.columns.intersection(["bic", "design_bic"]):
        yield f"{criterion} chooses two classes", table[criterion].idxmin() == 1
    yield "rejects: Vuong's test", rejects(pylod.vuong_lrt(*models[1:], X, weights).p_value)


def sizes(rng: np.random.Generator, _: argparse.Namespace) -> dict[str, Hits]:
    simple, clustered = Sample(rng, 720), Sample(rng, 720, is_clustered=True)
    X, weights = simple.answers([0] * 6), pylod.SurveyDesign(rng.lognormal(0, 1.3, 720))
    design = pylod.SurveyDesign(clusters=clustered.cluster)
    return {
        "Simple sample": size_hits(X, None),
        "Very uneven weights": size_hits(X, weights),
        "Answers alike in clusters": size_hits(clustered.answers([0.8] * 6), design),
    }


PARTS: dict[str, Callable[[np.random.Generator, argparse.Namespace], dict[str, Hits]]] = {
    "stepwise": stepwise,
    "adjusted": adjusted,
    "defaults": defaults,
    "sizes": sizes,
    "panels": panels,
    "waves": waves,
}


def cell(values: list[Floats]) -> str:
    """The share of hits, and of results that were withheld if there were any."""
    if not values:
        return ""
    is_withheld = np.isnan(hits := np.concatenate(values))
    withheld = f" ({is_withheld.mean():.1%} NaN)" if is_withheld.any() else ""
    return f"{hits[~is_withheld].mean():.1%}{withheld}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=500)
    parser.add_argument("--methods", nargs="+", default=["two-step", "bch"])
    parser.add_argument("--adjusted-by", default="bch", help="the method of adjusted outcomes")
    parser.add_argument("--control", action="store_true", help="also leave out the design")
    parser.add_argument("--studies", nargs="+", help="only the columns with these names")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # A result that is withheld is counted in the table.
    for part in options.parts:
        found: dict[str, dict[str, list[Floats]]] = defaultdict(lambda: defaultdict(list))
        for seed in range(options.seeds):
            studies = PARTS[part](np.random.default_rng(seed), options)
            studies = {x: studies[x] for x in studies if x in (options.studies or studies)}
            for study, results in studies.items():
                for what, values in results:
                    found[what][study].append(np.asarray(values, float).ravel())
        print_header(part, *studies)
        for what, by_study in found.items():
            print_row([what, *(cell(by_study[study]) for study in studies)])
    print(f"\n{options.seeds} data sets each, in {time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
