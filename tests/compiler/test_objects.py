"""Objects that a function makes for itself, and whose state the tracer must not lose sight of."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from compiler.compiling import check_gradient, loops_in, traced

from mhlab.compiler.graph import Untraceable


@dataclass
class Learner:
    rate: float
    values: np.ndarray = field(default_factory=lambda: np.zeros(3))


@dataclass
class Noisy:
    noise: float = field(default_factory=lambda: np.random.normal())


@dataclass(slots=True)
class Level:
    total: float = 0.0
    count: int = 0


class Tally:
    __slots__ = ("count", "total")

    def __init__(self):
        assert not hasattr(self, "count")
        self.total, self.count = 0.0, 0


class Path(list):
    total, count = 0.0, 0


def test_an_array_from_a_default_factory_can_hold_the_parameters():
    def model(x, d):
        learner = Learner(np.tanh(x[0]))
        for group, y in zip(d.group, d.y, strict=True):
            learner.values[group] += learner.rate * (y - learner.values[group])
        return learner.values @ x[1:]

    check_gradient(model)
    assert loops_in(traced(model)) == 1


def test_a_default_factory_that_draws_is_not_taken_for_a_constant():
    with pytest.raises(Untraceable, match="it calls normal"):
        traced(lambda x, d: x[0] + Noisy().noise)


@pytest.mark.parametrize("make", [Level, Tally, Path])
def test_a_loop_carries_attributes_wherever_they_are_kept(make):
    def model(x, d):
        state = make()
        for y in d.y:
            state.total = np.tanh(x[0]) * state.total + y
            state.count += 1
        return state.total / state.count

    check_gradient(model)
    assert loops_in(traced(model)) == 1
