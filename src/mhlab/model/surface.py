"""The log target as a landscape that a chain may look over while it tunes."""

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.native import callee
from mhlab.model.evaluation import Evaluator, cost_of, survey
from mhlab.model.target import Target


class Surface:
    """Books what it evaluates to one chain. Trial points lie far out at times, so where the
    density is broken it counts as zero."""

    def __init__(self, target: Target, evaluator: Evaluator, stop: Floats) -> None:
        self.target, self.stop = target, stop
        self.evaluator = evaluator._replace(density=callee(target.code.fast))
        self.at = evaluator.positions()

    @property
    def cost(self) -> float:
        return cost_of(self.evaluator.spent, 0)

    @property
    def has_gradient(self) -> bool:
        return bool(self.evaluator.gradient.address)

    def use_gradient(self) -> bool:
        """Compile the gradient. Returns whether there is one."""
        self.evaluator = self.evaluator._replace(gradient=callee(self.target.gradient))
        return self.has_gradient

    def __call__(self, states: Floats) -> Floats:
        heights = np.full(len(states), -np.inf)
        survey(self.evaluator, self.at, np.ascontiguousarray(states), heights, self.stop)
        heights[~(heights < np.inf)] = -np.inf
        return heights

    def at_one(self, state: Floats) -> float:
        return float(self(state[None])[0])

    def gradients(self, states: Floats) -> Floats:
        """NaN where the density is not positive."""
        assert self.target.gradient is not None
        out = self.target.gradient(states, vector_size=states.shape[1])
        self.evaluator.spent.gradients[0] += len(states)
        return np.where(np.isfinite(out[:, -1:]), out[:, :-1], np.nan)
