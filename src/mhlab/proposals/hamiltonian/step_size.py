"""What the Hamiltonian move learns from each trajectory of its warm-up.

The step size follows dual averaging (Hoffman & Gelman 2014). The time to a U-turn is noted, for
later trajectories to draw their lengths from (Wu, Stoehr & Robert 2019).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.native import inlined

_SHRINKAGE, _DELAY, _FORGETTING = 0.05, 10.0, 0.75  # Hoffman & Gelman's gamma, t0 and kappa.
_STATE = np.dtype(
    [
        ("step_size", np.float64),
        ("time_unit", np.float64),  # Of the durations in the noise. In warm-up, the last U-turn's.
        ("aim", np.float64),  # For the chance of acceptance.
        ("count", np.int64),
        ("first_log_step", np.float64),
        ("shortfall", np.float64),  # From the aim, on average.
        ("mean_log_step", np.float64),
    ]
)


class Tuning(NamedTuple):
    state: Any  # One record, which machine code can change.
    u_turns: Floats  # Room for each trajectory's time. There is none once the move is frozen.

    @classmethod
    def begin(cls, step_size: float, time_unit: float, aim: float, steps: int) -> "Tuning":
        state = np.zeros(1, _STATE)
        state["step_size"], state["time_unit"], state["aim"] = step_size, time_unit, aim
        state["first_log_step"] = state["mean_log_step"] = np.log(step_size)
        return cls(state, np.zeros(steps))

    @classmethod
    def frozen(cls, step_size: float) -> "Tuning":
        return cls.begin(step_size, time_unit=1.0, aim=math.nan, steps=0)

    @property
    def step_size(self) -> float:
        """The average that it has reached."""
        return float(np.exp(self.state["mean_log_step"][0]))


@inlined
def learn(tuning: Tuning, acceptance: float, u_turn: float) -> None:
    state = tuning.state[0]
    tuning.u_turns[state.count % tuning.u_turns.size] = u_turn
    if u_turn:
        state.time_unit = u_turn
    state.count += 1
    state.shortfall += (state.aim - acceptance - state.shortfall) / (state.count + _DELAY)
    log_step = state.first_log_step - math.sqrt(state.count) / _SHRINKAGE * state.shortfall
    state.mean_log_step += (log_step - state.mean_log_step) * float(state.count) ** -_FORGETTING
    state.step_size = math.exp(log_step)
