import itertools

import numpy as np
import pytest
from scipy.special import rel_entr

from pylod import best_assignment
from pylod._kernels import assign
from pylod.paper.assignments import single_variable_example
from tests.interrupts import assert_ctrl_c_stops


def scores_of_maps(shares, maps):
    """LOD and MI of each labelled map, from their definitions."""
    prior_of_own_state = (maps[:, :, None] == maps[:, None, :]) @ shares
    q = prior_of_own_state / prior_of_own_state.sum(axis=1, keepdims=True)
    seen = shares > 0
    return {
        "lod": rel_entr(shares, q).sum(axis=1),
        "mi": -np.log(prior_of_own_state[:, seen]) @ shares[seen],
    }


def test_tables_1_and_2():
    table = single_variable_example()
    assert table.groups.tolist() == ["x1 x2 | x3 x4 | x5 x6", "x1 x6 | x2 x5 | x3 x4"]
    assert table.q_times_42.tolist() == ["3 3 7 7 11 11", "7 7 7 7 7 7"]
    assert [f"{value:#.3g}" for value in [*table.lod, *table.mi]] == [
        *["0.0137", "0.129", "0.983", "1.10"]
    ]


@pytest.mark.parametrize(("n_items", "n_states"), [(1, 3), (4, 1), (5, 6), (9, 3), (14, 2)])
@pytest.mark.parametrize("measure", ["lod", "mi"])
def test_no_labelled_map_does_better(n_items, n_states, measure, isa):
    shares = np.random.default_rng(n_items).dirichlet(np.ones(n_items))
    if n_items > 4:
        shares[1], shares[2] = 0, shares[1] + shares[2]
    every_map = np.array(list(itertools.product(range(n_states), repeat=n_items)))
    best = {"lod": np.min, "mi": np.max}[measure](scores_of_maps(shares, every_map)[measure])
    states, score = best_assignment(shares, n_states, measure=measure)
    assert states.max() < n_states
    assert score == pytest.approx(best, abs=1e-12)
    assert scores_of_maps(shares, states[None])[measure] == pytest.approx(best, abs=1e-12)


@pytest.mark.parametrize(
    ("n_items", "n_blocks", "count"), [(6, 3, 1 + 31 + 90), (10, 10, 115_975), (19, 2, 2**18)]
)
def test_each_partition_is_tried_once_and_ties_ignore_threads(
    n_items, n_blocks, count, isa, n_threads
):
    shares = np.full(n_items, 1 / n_items)
    blocks, n_tried = assign.search(shares, n_blocks, by_lod=True, n_threads=n_threads)
    assert n_tried == count  # sums of Stirling numbers
    alone, _ = assign.search(shares, n_blocks, by_lod=True, n_threads=1)
    np.testing.assert_array_equal(blocks, alone)


@pytest.mark.parametrize(("n_items", "n_states"), [(16, 16), (19, 4), (22, 3), (34, 2), (65, 1)])
def test_a_search_past_the_limit_is_refused(n_items, n_states):
    with pytest.raises(ValueError, match="limit"):
        best_assignment(np.full(n_items, 1 / n_items), n_states)


@pytest.mark.parametrize(("n_items", "n_states"), [(15, 15), (18, 4), (21, 3), (33, 2)])
def test_ctrl_c_stops_the_largest_searches(n_items, n_states):
    shares = np.full(n_items, 1 / n_items)
    assert_ctrl_c_stops(lambda: best_assignment(shares, n_states, n_threads=2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"p_data": [0.5, 0.6]}, "sums to 1.1"),
        ({"p_data": [np.nan, 1]}, "finite"),
        ({"n_states": 0}, "n_states"),
        ({"measure": "kl"}, "measure must be"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        best_assignment(**{"p_data": [0.5, 0.5], "n_states": 2} | arguments)
