"""A user's log-density on its support, checked and compiled."""

import copy
import inspect
import math
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mhlab.arrays import Floats, read_only
from mhlab.compiler.routine import Code, Routine, Sizes
from mhlab.compiler.sandbox import is_pure
from mhlab.compiler.selection import compile_function
from mhlab.errors import InputError, describe
from mhlab.model.data import Data
from mhlab.model.support import Support
from mhlab.proposals.base import Start
from mhlab.sampler import loop

_STARTS_COMPARED = 8
_NEARBY_DISTANCES = np.array([0.01, -0.1, 1.0, -1.0])[:, None, None]


def _density(function: Any, data: Any, x: Any, _noise: Any) -> tuple[Any, None]:
    value = function(x) if data is None else function(x, data)
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    return value, None


def blame(error: BaseException, function: Any, what: str) -> BaseException:
    """The error to raise when the user's `function` raised `error`."""
    if not isinstance(error, Exception):
        return error
    filename = getattr(getattr(function, "__code__", None), "co_filename", "")
    wrapped = InputError(f"{what}: {describe(error, filename)}")
    wrapped.__cause__ = error
    return wrapped


class Target:
    def __init__(
        self,
        function: Callable[..., Any],
        data: Data | None,
        support: Support,
        starts: list[Floats],
        zero_allowed: bool = False,
    ) -> None:
        self.function, self.data, self.support = (
            getattr(function, "py_func", function),
            data,
            support,
        )
        self._starts = np.array(starts[:_STARTS_COMPARED])
        self._start_values: dict[Start, float] = {}
        with np.errstate(all="ignore"):
            for start in starts:
                self._check_start(start, zero_allowed)

    def seconds_per_evaluation(self) -> float:
        """In plain NumPy, so compiled code takes no longer."""
        began = time.perf_counter()
        with np.errstate(all="ignore"):
            _density(self.function, self.data, read_only(self._starts[0]), None)
        return time.perf_counter() - began

    def is_pure(self) -> bool:
        """Whether, at the starts and nearby, the density changes nothing outside itself."""
        return is_pure(_density, (self.function, self.data), self.check_points)

    def _check_start(self, start: Floats, zero_allowed: bool) -> None:
        def where() -> str:
            return f"start ({self.support.describe(start)})"

        if objection := self.support.objection(start):
            raise InputError(f"The {where()} {objection}.")
        try:
            value, _ = _density(self.function, self.data, read_only(start.copy()), None)
        except Exception as error:
            self._check_signature()
            raise blame(error, self.function, f"The log-density fails at the {where()}") from error
        if np.ndim(value) != 0 or np.asarray(value).dtype.kind not in "iuf":
            found = f"an array of shape {np.shape(value)}" if np.ndim(value) else repr(value)
            raise InputError(f"The log-density must return one number, but it returned {found}.")
        if not (math.isfinite(value) or (zero_allowed and value < 0)):
            raise InputError(
                f"The log-density is {value} at the {where()}. Start where the density is positive."
            )

    def _check_signature(self) -> None:
        arguments = ["x"] if self.data is None else ["x", "data"]
        try:
            inspect.signature(self.function).bind(*arguments)
        except TypeError as error:
            raise InputError(
                f"The log-density must be a function of ({', '.join(arguments)}), since "
                f"{'no ' if self.data is None else ''}data is given."
            ) from error

    @cached_property
    def check_points(self) -> Floats:
        """The starts, and feasible points near them: where compiled code must agree with NumPy."""
        direction = np.cos(np.arange(1.0, self.support.dimension + 1) * 7)
        offsets = _NEARBY_DISTANCES * direction * np.maximum(np.abs(self._starts), 0.3)
        nearby = (self._starts + offsets).reshape(-1, direction.size)
        return np.array([*self._starts, *(p for p in nearby if not self.support.objection(p))])

    @cached_property
    def code(self) -> Code:
        size, parts = self.support.dimension, (self.function, self.data)

        def as_written() -> Routine:
            from mhlab.compiler.as_written import compile_as_written

            return compile_as_written(*parts, size)

        return compile_function(_density, parts, Sizes(size), self.check_points, None, as_written)

    def on_scale(self, unconstrained: bool) -> "Target":
        """The same compiled density, seen from the other scale."""
        other = copy.copy(self)
        other.code, other.support = self.code, self.support.on_scale(unconstrained)
        other._start_values = {}
        return other

    def workspace(self, rows: int) -> tuple[Any, ...]:
        """The loop's `target` argument, with room for so many states at once."""
        support = self.support
        queue, log_densities = np.zeros((rows, support.dimension)), np.zeros((rows, 1))
        places, log_jacobians = np.zeros(rows, dtype=np.uint64), np.zeros(rows)
        code = self.code.for_loop()
        return (
            code,
            support.ranges,
            support.constraints,
            queue,
            log_densities,
            places,
            log_jacobians,
        )

    def start_value(self, start: Start) -> float:
        """The log target at a start, from the code that will judge the candidates."""
        if start not in self._start_values:
            value = self.code.fast(start.point[None]).item()
            if not math.isfinite(value):
                value = self.code.plain(start.point[None]).item()
            self._start_values[start] = value + self.support.log_jacobian(start.point)
        return self._start_values[start]

    def probe(self, states: Floats) -> tuple[Floats, Floats, int]:
        """The log target and the parameters at each state, and the evaluations that it took."""
        *_, queue, log_densities, places, log_jacobians = workspace = self.workspace(len(states))
        with np.errstate(all="ignore"):
            evaluations = loop.evaluate(workspace, np.ascontiguousarray(states, dtype=np.float64))
            feasible = log_jacobians > -np.inf
            log_targets = log_jacobians + np.where(feasible, log_densities[places, 0], 0.0)
        return log_targets, queue[places], evaluations

    def fault(self, state: Floats) -> BaseException | None:
        """The error to raise if the density is broken at `state`."""
        errors = self.code.plain.errors
        errors.clear()
        (value,), (point,), _ = self.probe(state[None])
        where = self.support.describe(point)
        if errors:
            return blame(errors[-1], self.function, f"The log-density fails at {where}")
        if not value < math.inf:
            return InputError(
                f"The log-density is {value} at {where}. Where the density is zero, return -inf "
                "or declare bounds."
            )
        return None
