"""The L-BFGS driver, on Rosenbrock's valley turned upside down: the top is 0, at all ones."""

import numpy as np
from scipy.optimize import rosen, rosen_der

from pylod._support.lbfgs import climb

START = np.array([-1.2, 1.0, 0.3])


def hill(point):
    return -rosen(point), -rosen_der(point)


def test_it_climbs_until_the_slope_is_small():
    top = climb(hill, START, 500, max_slope=1e-8)
    np.testing.assert_allclose(top.point, 1, atol=1e-7)
    assert top.slope == np.abs(rosen_der(top.point)).max() <= 1e-8
    assert (top.trace[0], top.trace[-1]) == (-rosen(START), top.value)
    assert (np.diff(top.trace) >= 0).all()


def test_it_stops_at_the_cap_or_when_told():
    for n in 0, 1, 5:
        top = climb(hill, START, n)
        assert (top.n_iter, top.value) == (n, -rosen(top.point))
    told = climb(hill, START, 500, is_done=lambda trace: len(trace) == 6)
    assert (told.trace, told.point.tolist()) == (top.trace, top.point.tolist())
