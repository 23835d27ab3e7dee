"""What must hold for every model and every data set."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pylod
from tests import oracles

hypothesis = pytest.importorskip("hypothesis")
given, st = hypothesis.given, pytest.importorskip("hypothesis.strategies")
quick = hypothesis.settings(max_examples=60, derandomize=True, database=None, deadline=None)


@st.composite
def cases(draw):
    """A generator, a model that may be sharp or flat, rows and whole weights."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_levels = draw(st.lists(st.integers(1, 5), min_size=1, max_size=5))
    latent_shape = tuple(draw(st.lists(st.integers(1, 4), min_size=1, max_size=3)))
    concentration = draw(st.sampled_from([0.02, 1.0, 50.0]))
    prior, emissions = oracles.random_model(rng, n_levels, latent_shape, False, concentration)
    rows = oracles.random_rows(rng, draw(st.integers(1, 40)), n_levels)
    return rng, prior, emissions, rows, rng.integers(1, 5, len(rows))


def unfitted(cls, prior, emissions, **options):
    sizes = (prior.size,) if cls is pylod.SLModel else (prior.ndim, prior.shape)
    categories = [range(table.shape[1]) for table in emissions]
    return cls(*sizes, categories=categories, tol=0, max_iter=25, random_state=0, **options)


@quick
@given(cases())
def test_lod_is_a_divergence_from_a_distribution(case):
    _, prior, emissions, rows, weights = case
    model = pylod.CIModel.from_parameters(prior, emissions)
    states = oracles.all_states([table.shape[1] for table in emissions])
    q = pylod.virtual_probability(model, states)
    assert q.sum() == pytest.approx(1, abs=1e-12)
    assert pylod.lod(model, states, q) == pytest.approx(0, abs=1e-12)
    # LOD is clipped at zero, so compare with the unclipped sum, which must not be negative.
    unclipped = oracles.measures(prior, emissions, rows, weights)["lod"]
    assert unclipped > -1e-12
    assert pylod.lod(model, rows, weights) == pytest.approx(unclipped, abs=1e-10)


@quick
@given(cases())
def test_measures_ignore_the_labels_of_states_levels_and_columns(case):
    rng, prior, emissions, rows, weights = case
    states, columns = rng.permutation(prior.size), rng.permutation(len(emissions))
    levels = [rng.permutation(table.shape[1]) for table in emissions]
    model = pylod.SLModel.from_parameters(prior.ravel(), emissions)
    relabelled = pylod.SLModel.from_parameters(
        prior.ravel()[states], [emissions[i][states][:, levels[i]] for i in columns]
    )
    new_rows = np.column_stack([levels[i].argsort()[rows[:, i]] for i in columns])
    for measure in pylod.lod, pylod.mutual_information:
        expected = measure(model, rows, weights)
        assert measure(relabelled, new_rows, weights) == pytest.approx(expected, abs=1e-10)


@quick
@given(cases(), st.sampled_from([pylod.SLModel, pylod.ILModel, pylod.CIModel, pylod.ICIModel]))
def test_weights_equal_repeated_rows(case, cls):
    rng, prior, emissions, rows, weights = case
    repeated = rng.permutation(rows.repeat(weights, axis=0))
    a = unfitted(cls, prior, emissions, n_init=2, smoothing=0.1).fit(rows, sample_weight=weights)
    b = unfitted(cls, prior, emissions, n_init=2, smoothing=0.1).fit(repeated)
    assert_array_equal(np.hstack(a.emissions_), np.hstack(b.emissions_))
    assert (a.bic(rows, weights), pylod.lod(a, rows, weights)) == (
        b.bic(repeated),
        pylod.lod(b, repeated),
    )


@quick
@given(cases(), st.sampled_from([pylod.SLModel, pylod.ILModel]), st.booleans(), st.floats(0, 3))
def test_em_never_descends(case, cls, accelerate, smoothing):
    rng, prior, emissions, rows, weights = case
    X = np.where(rng.random(rows.shape) < 0.2, np.nan, rows)
    X[weights.argmax()] = rows[weights.argmax()]  # data without any answer are refused
    model = unfitted(cls, prior, emissions, accelerate=accelerate, smoothing=smoothing)
    trace = model.set_params(init=(prior, emissions)).fit(X, None, weights).objective_trace_
    assert np.isfinite(trace[1:]).all()
    assert (trace[1:] >= trace[:-1] - 1e-12 * (1 + np.abs(trace[1:]))).all()


@quick
@given(cases())
def test_model_based_information_is_at_most_the_log_of_either_size(case):
    _, prior, emissions, _, _ = case
    information = pylod.mutual_information(pylod.CIModel.from_parameters(prior, emissions))
    n_observed = math.prod(table.shape[1] for table in emissions)
    assert information <= math.log(min(prior.size, n_observed)) + 1e-12
