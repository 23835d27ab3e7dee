"""Does a lower layer that is trained for LOD give a better higher layer? The paper leaves it open.

"Better" is meant as in section 4.2: a lower LOD and a higher MI between X and Z.
"""

import pandas as pd

from pylod.paper.statistics import MEASURE_NAMES, jackknife_interval, left_out_means
from pylod.paper.study import Study

_STACK = ["seed", "dataset", "model", "n_latents", "n_higher_states"]
_SPLITS = {"train": "", "test": "_test"}
_SCORES = [("X–Y", "lower_", "lod"), ("X–Z", "", "lod"), ("X–Z", "", "mi")]


def compare_training(plain: Study, trained: Study) -> pd.DataFrame:
    """Mean scores of the same stacks without and with `lod_weight`, over all seeds.

    The verdict on a change follows its 95% jackknife interval over data sets.
    """
    pairs = plain.three_layer.merge(trained.three_layer, on=_STACK, suffixes=("", "_trained"))
    rows = []
    for split, suffix in _SPLITS.items():
        if f"lod{suffix}" not in pairs:
            continue
        for layers, prefix, measure in _SCORES:
            column = prefix + measure + suffix
            for model, stacks in pairs.groupby("model", sort=False):
                before, after = stacks[column], stacks[f"{column}_trained"]
                change, dataset = (after - before).to_numpy(), stacks.dataset.factorize()[0]
                left_out = left_out_means(change[:, None], dataset)
                low, high = jackknife_interval(change.mean(), left_out)
                score, means = f"{layers} {MEASURE_NAMES[measure]}", [before.mean(), after.mean()]
                verdict = _verdict(low, high) if measure == "mi" else _verdict(-high, -low)
                rows.append((split, score, model, *means, change.mean(), low, high, verdict))
    names = ["split", "score", "model", "plain", "trained", "change", "low", "high", "verdict"]
    return pd.DataFrame(rows, columns=names)


def answer(comparison: pd.DataFrame) -> list[str]:
    """A sentence for each score of the higher layer, on each split."""
    sentences = []
    higher = comparison[comparison.score.str.startswith("X–Z")]
    for (split, score), rows in higher.groupby(["split", "score"], sort=False):
        models = rows.groupby("verdict").model.agg(", ".join)
        findings = "; ".join(f"{verdict} for {names}" for verdict, names in models.items())
        sentences.append(f"{score} on the {split} data: {findings}.")
    return sentences


def _verdict(least_gain: float, most_gain: float) -> str:
    return "better" if least_gain > 0 else "worse" if most_gain < 0 else "unclear"
