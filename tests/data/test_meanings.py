"""What levels say by themselves: that they mark a gap, or that they have an order."""

import numpy as np
import pandas as pd
import pytest

import pylod
from pylod.data.gap_codes import suspected_gaps
from pylod.data.scales import scale_order


@pytest.mark.parametrize(
    ("answers", "codes"),
    [
        ([0, 1], [9999]),
        ([1, 2, 3, 4], [-95, -9, 8, 9]),
        ([1, 2, 3, 4, 5], [-2, -1]),
        ([-2, -1, 0, 1, 2], [-99]),
        (range(11), [77, 88]),
        (["Agree", "None", "Other"], ["?", "Refused", "Don’t know", "Blank"]),
        ([0, 1], [-99, -95]),
        ([-12, -7, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5], []),
        (range(1, 11), []),
        ([-3, -1, 1, 3], []),
        ([1, 2, 5, 10, 20, 50, 100], []),
    ],
)
def test_codes_for_gaps_are_told_from_answers(answers, codes):
    assert suspected_gaps([*answers, *codes]) == codes


@pytest.mark.parametrize(
    "scale",
    [
        ["Disagree strongly", "Somewhat disagree", "Neither agree nor disagree", "Agree"],
        ["Never", "Rarely", "Sometimes", "Often", "Always", "Don't know"],
        ["Very poor", "Poor", "Fair", "Good", "Excellent"],
        ["Under $20,000", "$20,000 - $59,999", "$60k-$119k", "$120,000+"],
        ["<5", "5-9", "10-19", "over 19"],
        ["6 months", "1 year", "10 years"],
        ["Never", "Sometimes", "About half the time", "Most of the time", "Always"],
        ["None of the time", "A little of the time", "Some of the time", "All of the time"],
        ["Not at all", "Several days", "More than half the days", "Nearly every day"],
        ["None at all", "A little", "A moderate amount", "A lot", "A great deal"],
        ["Definitely not", "Probably not", "Might or might not", "Probably yes", "Definitely yes"],
        ["Not at all useful", "Slightly useful", "Useful", "Very useful", "Not sure"],
        ["Not at all", "Slightly", "Somewhat", "Moderately", "Very", "Extremely"],
        ["Much worse", "Somewhat worse", "About the same", "Somewhat better", "Much better"],
        ["Very difficult", "Difficult", "Neither easy nor difficult", "Easy", "Very easy"],
        ["Strongly oppose", "Somewhat oppose", "Somewhat favor", "Strongly favor"],
        ["Disagree", "Somewhat disagree", "Slightly disagree", "Slightly agree", "Somewhat agree"],
        ["None", "Mild", "Moderate", "Severe"],
        ["Extremely dissatisfied", "Very dissatisfied", "Very satisfied", "Extremely satisfied"],
        ["Slightly important", "Moderately important", "Very important", "Extremely important"],
        ["Moderately disagree", "Mildly disagree", "Somewhat agree", "Mostly agree"],
        ["Not too happy", "Pretty happy", "Very happy"],
        ["Disagree", "Neutral", "Agree", "No opinion"],
    ],
)
def test_scales_are_put_in_order(scale):
    levels = sorted(scale)
    assert [levels[i] for i in scale_order(levels)] == scale
    assert scale_order([*levels, "Tram"]) is None


def test_different_answers_on_one_step_leave_the_order_unknown():
    assert scale_order(["Frequently", "Never", "Often"]) is None
    assert scale_order(["Always", "Never", "never"]) == [1, 2, 0]


def test_a_column_of_booleans_has_both_levels():
    model = pylod.SLModel(1, smoothing=1).fit(np.array([[False, True], [False, False]]))
    assert np.isfinite(model.score(np.array([[True, True]])))


def test_an_ordered_arrow_dictionary_is_a_categorical():
    arrow = pytest.importorskip("pyarrow")
    column = arrow.DictionaryArray.from_arrays([2, 0, None], ["z", "y", "x"], ordered=True)
    model = pylod.SLModel(1).fit(pd.DataFrame({"a": pd.arrays.ArrowExtensionArray(column)}))
    assert model.categories_[0].tolist() == ["z", "y", "x"]
