import pandas as pd
import pytest

from pylod import SLModel
from pylod.datasets import load_stouffer_toby


def test_two_classes_reach_the_published_likelihood():
    data = load_stouffer_toby()
    model = SLModel(2, random_state=0).fit(data.X, sample_weight=data.sample_weight)
    assert data.sample_weight.sum() == 216
    assert 216 * model.log_likelihood_ == pytest.approx(-504.4677, abs=1e-4)  # poLCA 1.6.0.1


def test_the_counts_are_those_of_the_respondents(data_dir):
    data = load_stouffer_toby()
    counts = pd.read_csv(data_dir / "surveys/values.csv").value_counts().sort_index()
    assert counts.index.tolist() == list(data.X.itertuples(index=False))
    assert counts.tolist() == data.sample_weight.tolist()
