"""G², χ² and residuals where gaps depend on other answers."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

import pylod
from pylod import SLModel
from tests.analysis.oracles import cells, codes_of, joint, mixed_survey, separated


def with_gaps(rows, chance):
    """The last answer is lost with this chance after a first answer of 1."""
    frame = pd.DataFrame(rows, columns=list("abcde"), dtype=float)
    is_lost = (frame.a == 1) & (np.random.default_rng(1).random(len(frame)) < chance)
    return frame.assign(e=frame.e.mask(is_lost))


def summary_of(rows, **settings):
    return pylod.summary(SLModel(2, n_init=3, random_state=0, **settings).fit(rows), rows)


RNG = np.random.default_rng(0)
ROWS = 1 * (RNG.random((5000, 5)) < np.where(RNG.random((5000, 1)) < 0.4, 0.8, 0.2))


def test_g2_is_against_the_saturated_model_of_all_the_rows():
    rows = mixed_survey(gaps=0.15)
    model = SLModel(2, n_init=3, random_state=0).fit(rows)
    codes, states = codes_of(model, rows), cells(model)[0]
    agrees = ((codes[:, None] == states) | (codes[:, None] < 0)).all(axis=2)
    saturated = np.full(36, 1 / 36)
    for _ in range(500):
        saturated *= (agrees / (agrees @ saturated)[:, None]).mean(axis=0)
    ratios = agrees @ saturated / joint(model.prior_, model.emissions_, codes).sum(axis=1)
    row = pylod.compare_models([model], rows, lod=False).iloc[0]
    assert row.g2 == pytest.approx(2 * np.log(ratios).sum(), abs=1e-5)
    assert row.chi2 == pytest.approx((ratios - 1).sum(), abs=1e-3)
    assert row.g2_p_value == pytest.approx(chi2.sf(row.g2, 18))


def test_the_true_model_fits():
    result = summary_of(with_gaps(ROWS, 0.6))
    assert result.statistics["g2_p_value"] > 0.01
    assert result.residuals.residual.max() < 4
    assert not result.warnings


def test_dependent_items_still_show_and_can_be_joined():
    rows = ROWS.copy()
    rows[:2000, 4] = rows[:2000, 0]
    frame = with_gaps(rows, 0.6)
    result = summary_of(frame)
    assert result.statistics["g2_p_value"] < 1e-6
    assert result.residuals.iloc[0].tolist()[:2] == ["a", "e"]
    assert result.residuals.residual[0] > 15
    joined = summary_of(frame, dependent=[("a", "e")])
    assert joined.statistics["g2_p_value"] > 0.01
    assert joined.residuals.residual.max() < 4


def test_a_filter_question_leaves_g2_without_a_p_value():
    result = summary_of(with_gaps(ROWS, 1))
    assert result.residuals.residual.max() < chi2.isf(0.05 / 10, 1)  # of ten pairs
    assert result.statistics["g2"] < chi2.isf(0.01, 20)
    assert np.isnan(result.statistics["g2_p_value"])
    assert "an answer to 'a' never occurs without a gap" in " ".join(result.notes)


def test_a_large_table_with_gaps_has_no_g2():
    rows = separated([0.6, 0.4], n_items=15, n=200).astype(float)
    rows[0, 0] = np.nan
    result = summary_of(rows)
    assert np.isnan([result.statistics["g2"], result.statistics["chi2"]]).all()
    assert "G² and χ² are left out: with gaps, the limit is 16,384" in " ".join(result.notes)
