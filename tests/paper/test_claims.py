"""Every claim holds on results that are as the paper describes them, and each can fail."""

import pandas as pd
import pytest

from pylod.paper.claims import CLAIMS, judge_claims
from pylod.paper.results import verdicts
from pylod.paper.statistics import TABLE_4

CURVES = {
    "lod": {
        "SL": [1.7, 1.4, 1.1, 0.9, 0.95, 0.9],
        "IL": [1.7, 1.4, 1.2, 1.3, 1.4, 1.5],
        "CI": [1.7, 1.3, 1.0, 0.8, 0.7, 0.6],
        "ICI": [1.7, 1.4, 1.2, 1.1, 1.2, 1.3],
    },
    "mi": {
        "SL": [0.6, 1.1, 1.4, 1.5, 1.55, 1.6],
        "IL": [0.6, 1.1, 1.4, 1.5, 1.55, 1.6],
        "CI": [0.6, 1.2, 1.5, 1.7, 1.8, 1.9],
        "ICI": [0.6, 1.1, 1.4, 1.6, 1.7, 1.8],
    },
    "log_likelihood": {"SL": [-2.7] * 6, "IL": [-2.7] * 6, "CI": [-2.7] * 6, "ICI": [-2.71] * 6},
}


def judged(table=None, where=None, column=None, value=None):
    tables = {
        "curves": pd.DataFrame(
            {"measure": measure, "model": model, "n_latents": size, "mean": mean}
            for measure, models in CURVES.items()
            for model, means in models.items()
            for size, mean in enumerate(means, 1)
        ),
        "three_layer": pd.DataFrame(
            {"model": ["SL", "IL", "CI", "ICI"], "lod": [2, 2, 1, 2], "mi": [1, 1, 2, 1]}
        ),
        "correlations": pd.DataFrame(
            {"subset": "all", "model": model, "measure": measure, "r": r, "p": float(p.strip("<"))}
            for (model, measure), (r, p) in TABLE_4.items()
        ),
    }
    if table:
        tables[table].loc[tables[table].eval(where), column] = value
    return judge_claims(**{name: frame.assign(seed=0) for name, frame in tables.items()})


def point(measure, model, size, value):
    where = f"measure == '{measure}' and model == '{model}' and n_latents >= {size}"
    return "curves", where, "mean", value


def cell(measure, model, column, value):
    return "correlations", f"measure == '{measure}' and model == '{model}'", column, value


BREAKS = {
    "CI has the lowest LOD": ("curves", "model == 'SL' and n_latents == 3", "mean", 0.9),
    "Every type's LOD is lower": point("lod", "IL", 6, 1.8),
    "CI's LOD falls": point("lod", "CI", 6, 0.75),
    "No other type's": ("curves", "model == 'SL' and n_latents == 4", "mean", 1.0),
    "LOD keeps the order": point("lod", "SL", 6, 1.35),
    "Conditional independence": point("lod", "ICI", 6, 1.55),
    "LOD tells the types apart": point("mi", "CI", 4, 3),
    "Every type's MI rises": point("mi", "IL", 6, 1.5),
    "MI has two groups": point("mi", "SL", 6, 1.85),
    "CI has a higher MI": point("mi", "ICI", 6, 2),
    "An independent prior": point("mi", "IL", 4, 0.5),
    "The types have almost equal": point("log_likelihood", "ICI", 6, -2.76),
    "ICI has the lowest": point("log_likelihood", "IL", 6, -2.72),
    "CI is almost always": point("log_likelihood", "CI", 3, -2.702),
    "CI has the lowest X–Z": ("three_layer", "model == 'SL'", "lod", 0),
    "CI has the highest X–Z": ("three_layer", "model == 'IL'", "mi", 3),
    "CI's correlations": cell("mi", "SL", "r", 0.6),
    "ICI's correlations": cell("lod", "IL", "r", 0.7),
    "LOD's correlation": cell("lod", "SL", "p", 0.06),
    "MI's correlation": cell("mi", "IL", "p", 0.04),
}


def test_all_claims_hold_for_the_papers_own_findings():
    assert judged().holds.tolist() == [True] * len(CLAIMS) == [True] * len(BREAKS)


@pytest.mark.parametrize("claim", BREAKS)
def test_each_claim_can_fail(claim):
    table = judged(*BREAKS[claim])
    assert table.holds[table.claim.str.startswith(claim)].tolist() == [False]


def test_verdicts_count_the_seeds():
    claims = pd.DataFrame({"seed": [0, 0, 0, 1, 1, 1], "claim": list("abcabc"), "section": "4.1"})
    claims = claims.assign(measured=list("uvwxyz"), holds=[True, True, False, True, False, False])
    assert verdicts(claims)[["measured", "verdict", "seeds"]].to_numpy().tolist() == [
        ["u", "holds", "2/2"],
        ["v", "varies", "1/2"],
        ["w", "fails", "0/2"],
    ]
