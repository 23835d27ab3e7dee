import numpy as np
import pytest

from pylod import ILModel, SLModel, summary
from pylod.analysis.diagnostics import duplicate_classes, why_unidentified
from pylod.labels.base import fit_of
from tests.analysis.oracles import joint, separated


def uniform(kind, latent_shape, levels):
    n = np.prod(latent_shape)
    emissions = [np.full((n, k), 1 / k) for k in levels]
    return fit_of(kind.from_parameters(np.full(latent_shape, 1 / n), emissions)).structure


@pytest.mark.parametrize(
    ("n_classes", "levels", "reason"),
    [
        (3, [2, 2, 2], "11 parameters exceed the 7 degrees"),
        (3, [2, 2, 2, 2], "only 13 of its 14"),
        (2, [4, 4], "only 11 of its 13"),  # 4×4 tables of rank 2
        (4, [3, 3, 3], "27 parameters exceed the 26"),
        (2, [2, 2, 2], None),
        (5, [2] * 5, None),
        (1, [3], None),
        (6, [4] * 60, None),
    ],
)
def test_identification(n_classes, levels, reason):
    found = why_unidentified(uniform(SLModel, (n_classes,), levels))
    assert found is None if reason is None else reason in found


def test_a_product_prior_is_counted_as_such():
    assert why_unidentified(uniform(ILModel, (2, 2), [2] * 5)) is None


def test_copied_and_empty_classes_are_named():
    X = separated([0.6, 0.4])
    fit = SLModel(2, random_state=0).fit(X)
    a, b = fit.prior_
    tables = [np.vstack([table[[0, 1, 0]], [0.5, 0.5]]) for table in fit.emissions_]
    warnings = summary(SLModel.from_parameters([0.7 * a, b, 0.3 * a, 0], tables), X).warnings
    assert any(text.startswith("Unused classes: 2, 3.") for text in warnings)
    assert any(text.startswith("Duplicate classes: 0 and 2.") for text in warnings)
    assert summary(fit, X).warnings == []


def test_classes_are_duplicates_just_when_merging_improves_aic():
    X = separated([0.6, 0.4], n=200, sureness=0.7)
    model = SLModel(2, random_state=0).fit(X)
    merged = [model.prior_[None] @ table for table in model.emissions_]
    loss = np.log(
        joint(model.prior_, model.emissions_, X).sum(1) / joint([1], merged, X)[:, 0]
    ).sum()
    for factor, expected in (0.999, [(0, 1)]), (1.001, []):
        weights = np.full(200, factor * 9 / loss)  # a class has 9 parameters
        assert duplicate_classes(fit_of(model).mixture, fit_of(model).cases(X, weights)) == expected


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_unfinished_fit_is_flagged():
    X = separated([0.6, 0.4])
    text = " ".join(summary(SLModel(2, max_iter=2, random_state=0).fit(X), X).warnings)
    assert "did not converge in 2 steps" in text
    assert "Only one start" in text
