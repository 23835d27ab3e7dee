"""A panel's sequences, times and waves are read rightly, or asked about."""

import numpy as np
import pandas as pd
import pytest

from pylod import AmbiguousDataError
from pylod.files.reader import SurveyReader
from pylod.files.request import Request

LONG = {"roles": {"sequence": ["id"], "time": ["wave"]}}
WIDE = {"waves": [["q1"], ["q2"]]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "panel"


def _read(path, form, **request):
    return SurveyReader(path, Request(**form, **request)).read(collapse=False).X


def _write_long(path, ids, times, answers=("no", "yes", "yes", "no", "no")):
    index = pd.MultiIndex.from_product([ids, times], names=["id", "wave"])
    pd.DataFrame({"q": np.resize(answers, len(index))}, index).to_csv(path)


@pytest.mark.parametrize("gap", ["NA", ".", "#REF!"])
def test_rows_without_an_id_do_not_become_one_person(path, gap):
    _write_long(path, ["p1", "p2", gap], [1, 2])
    with pytest.raises(ValueError, match=r"'id'.*no value in row 5"):
        _read(path, LONG)


def test_na_may_be_a_country(path):
    _write_long(path, ["DE", "NA", "ZA"], [1, 2])
    assert _read(path, LONG).id.unique().tolist() == ["DE", "NA", "ZA"]


@pytest.mark.parametrize(
    ("times", "hours"),
    [
        (["2021-03-27 00:00:00+01:00", "2021-03-28T00:00+01:00", "2021-03-29T00:00+02:00"], 24),
        (["2021-03-28T01:00+01:00", "2021-03-28T03:00+02:00", "2021-03-28T04:00+02:00"], 1),
    ],
)
def test_summer_time_leaves_days_and_hours_even(path, times, hours):
    _write_long(path, range(5), times)
    assert _read(path, LONG).wave[:3].diff()[1:].tolist() == [pd.Timedelta(hours=hours)] * 2


@pytest.mark.parametrize("form", ["%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %B %Y", "%d%b%Y"])
def test_dates_are_read_unless_day_and_month_could_be_swapped(path, form):
    dates = pd.date_range("2024-05-01", periods=3, freq="7D")
    _write_long(path, range(5), dates.strftime(form))
    assert _read(path, LONG).wave[:3].tolist() == dates.tolist()
    if "/" in form:
        _write_long(path, range(5), dates[:2].strftime(form))
        with pytest.raises(ValueError, match="day and month"):
            _read(path, LONG)


@pytest.mark.parametrize("form", ["day -{}", "-{} weeks", "t-{}", "{} months before"])
def test_times_that_count_down_are_not_reversed(path, form):
    times = [form.format(n) for n in (3, 2, 1)]
    _write_long(path, range(5), times)
    with pytest.raises(AmbiguousDataError, match="order is not known"):
        _read(path, LONG)
    assert _read(path, LONG, as_given=["wave"]).wave.cat.categories.tolist() == times


@pytest.mark.parametrize("form", [LONG, WIDE])
def test_waves_that_share_no_answer_are_asked_about(path, form):
    if form is LONG:
        _write_long(path, range(20), [1, 2], ["no", "Y", "yes", "N"])
    else:
        pd.DataFrame({"q1": ["no", "yes"] * 10, "q2": ["Y", "N"] * 10}).to_csv(path, index=False)
    with pytest.raises(AmbiguousDataError, match="'yes' at time 1, and only 'N', 'Y' at time 2"):
        _read(path, form)
    assert _read(path, form, as_given=["q"]).q.nunique() == 4
    codebook = pd.DataFrame({"name": ["q"], "recode": ["N = no | Y = yes"]})
    assert _read(path, form, codebook=codebook).q[:4].tolist() == ["no", "yes", "yes", "no"]


def test_waves_that_code_a_label_differently_are_asked_about(path):
    labels = {"q1": {1: "yes", 2: "no"}, "q2": {0: "no", 1: "yes"}}
    frame = pd.DataFrame({"q1": [1, 2, 1], "q2": [0, 0, 1]})
    pytest.importorskip("pyreadstat").write_sav(frame, path, variable_value_labels=labels)
    with pytest.raises(AmbiguousDataError, match="'no' the codes 0 and 2"):
        _read(path, WIDE)


def test_a_wave_that_lacks_a_middle_level_leaves_the_scale_in_order(path):
    pytest.importorskip("pyarrow")
    scales = {"q1": ["small", "large"], "q2": ["small", "middling", "large"]}
    waves = {name: pd.Categorical((x * 3)[:6], x, ordered=True) for name, x in scales.items()}
    pd.DataFrame(waves).to_parquet(path)
    assert _read(path, WIDE).q.cat.categories.tolist() == scales["q2"]


@pytest.mark.filterwarnings("ignore:columns are left out")
def test_the_visits_of_a_redcap_export_are_not_pooled_unasked(path):
    index = pd.MultiIndex.from_product(
        [range(100, 120), ["visit_1_arm_1", "visit_2_arm_1"]],
        names=["study_id", "redcap_event_name"],
    )
    answers = np.random.default_rng(0).integers(2, size=(40, 3))
    pd.DataFrame(answers, index, ["a", "b", "c"]).to_csv(path)
    with pytest.raises(AmbiguousDataError, match=r"'study_id' repeats.*as in a panel"):
        _read(path, {})
    for answer in {"cluster": ["study_id"]}, {"left out": ["study_id"]}:
        assert list(_read(path, {"roles": answer})) == ["a", "b", "c"]


@pytest.mark.filterwarnings("ignore:columns are left out")
def test_the_collectors_and_start_dates_of_a_surveymonkey_export_make_no_panel(path):
    answers = pd.DataFrame(np.random.default_rng(0).integers(2, size=(40, 3)), columns=[*"abc"])
    records = {
        "Respondent ID": range(1000, 1040),
        "Collector ID": [401, 402] * 20,
        "Start Date": pd.date_range("2024-01-01", periods=40, freq="h"),
    }
    pd.DataFrame(records).join(answers).to_csv(path, index=False)
    for request in {}, {"columns": ["a", "b", "c"]}:
        assert list(_read(path, request)) == ["a", "b", "c"]


@pytest.mark.filterwarnings("ignore:columns are left out")
def test_the_rows_of_a_repeating_form_are_not_pooled_unasked(path):
    answers = np.random.default_rng(0).integers(2, size=(60, 6))
    rows = pd.DataFrame(answers, columns=[*"abcxyz"], dtype="Int64")
    rows["record_id"] = np.arange(100, 120).repeat(3)
    rows["redcap_repeat_instance"] = pd.array([None, 1, 2] * 20)
    is_repeat = rows.redcap_repeat_instance.notna()
    rows.loc[is_repeat, [*"abc"]] = rows.loc[~is_repeat, [*"xyz"]] = None
    rows.to_csv(path, index=False)
    for request in {}, {"columns": [*"xyz"]}:
        with pytest.raises(AmbiguousDataError, match=r"'record_id' repeats.*a form was filled in"):
            _read(path, request)
    assert list(_read(path, {"columns": [*"abc"]})) == [*"abc"]
    assert list(_read(path, {"roles": {"cluster": ["record_id"]}})) == [*"abcxyz"]
