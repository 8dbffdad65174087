import numpy as np
import pytest
from scipy import integrate

from mhlab.model.support import make_support
from mhlab.model.target import Target


def swinging(x):
    return -np.sum(integrate.odeint(lambda _, t: np.cos(x[0] * t), 0.0, [0, 1, 2]) ** 2)


@pytest.mark.filterwarnings("error::scipy.integrate.ODEintWarning")
def test_at_an_absurd_point_a_failing_solver_is_not_asked():
    target = Target(swinging, None, make_support(1), [np.ones(1)])
    states = np.array([[1.0], [1e7]])
    usual, absurd = target.for_absurd_points().probe(states)[0]
    assert usual == pytest.approx(swinging(states[0]), abs=1e-5)
    assert np.isnan(absurd)
    assert not target.code.plain.errors
    target.probe(states)
    assert isinstance(target.code.plain.errors[-1], integrate.ODEintWarning)
