"""A user's log-density on its support, checked and compiled."""

import inspect
import math
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mhlab.arrays import Floats, read_only
from mhlab.compiler.routine import NOTHING, Routine, Sizes
from mhlab.compiler.selection import Compiled, compile_function
from mhlab.data import Data
from mhlab.errors import InputError, describe
from mhlab.proposals.base import Start
from mhlab.sampler import loop
from mhlab.sampler.support import Support

_STARTS_COMPARED = 8
_NEARBY_DISTANCES = (0.01, -0.1, 1.0, -1.0)
NEVER_STOP = np.zeros(1, dtype=np.bool_)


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
        self, function: Callable[..., Any], data: Data | None, support: Support, starts: list[Floats]
    ) -> None:
        self.function, self.data, self.support = getattr(function, "py_func", function), data, support
        self._starts = starts[:_STARTS_COMPARED]
        self._start_values: dict[Start, float] = {}
        began = time.perf_counter()
        with np.errstate(all="ignore"):
            for start in starts:
                self._check_start(start)
        self.plain_seconds = (time.perf_counter() - began) / len(starts)

    def _check_start(self, start: Floats) -> None:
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
        if not math.isfinite(value):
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
    def check_points(self) -> list[Floats]:
        """The starts, and feasible points near them: where compiled code must agree with NumPy."""
        direction = np.cos(np.arange(1.0, self.support.dimension + 1) * 7)
        points = list(self._starts)
        for start in self._starts:
            for distance in _NEARBY_DISTANCES:
                point = start + distance * direction * np.maximum(np.abs(start), 0.3)
                if self.support.objection(point) is None:
                    points.append(point)
        return points

    @cached_property
    def code(self) -> Compiled:
        size = self.support.dimension

        def as_written() -> Routine:
            from mhlab.compiler.as_written import compile_as_written

            return compile_as_written(self.function, self.data, size)

        checks = [(point, NOTHING) for point in self.check_points]
        return compile_function(_density, (self.function, self.data), Sizes(size), checks, as_written)

    def workspace(self) -> tuple[Any, ...]:
        """The loop's `target` argument, with scratch memory of its own."""
        fast, plain = self.code.fast, self.code.plain
        return (
            fast.address,
            plain.address,
            fast.constants,
            np.empty(fast.out_size),
            self.support.ranges,
            self.support.constraints,
        )

    def start_value(self, start: Start) -> float:
        """The log target at a start, from the code that will judge the candidates."""
        if start not in self._start_values:
            value, _ = self.code.fast(start.point)
            if not math.isfinite(value):
                value, _ = self.code.plain(start.point)
            self._start_values[start] = value + self.support.log_jacobian(start.point)
        return self._start_values[start]

    def probe(self, states: Floats, stop: Any = NEVER_STOP) -> tuple[Floats, Floats, int]:
        """The log target and the parameters at each state, and the evaluations that it took."""
        states = np.ascontiguousarray(states, dtype=np.float64)
        points, log_targets = np.full_like(states, np.nan), np.full(len(states), np.nan)
        tally = np.zeros(3)
        with np.errstate(all="ignore"):
            loop.evaluate(self.workspace(), states, points, log_targets, tally, stop)
        return log_targets, points, int(tally[loop.EVALUATIONS])

    def fault(self, point: Floats) -> BaseException | None:
        """The error to raise if the density is broken at `point`."""
        plain = self.code.plain
        plain.errors.clear()
        value, _ = plain(point)
        where = self.support.describe(point)
        if plain.errors:
            return blame(plain.errors[-1], self.function, f"The log-density fails at {where}")
        if not value < math.inf:
            return InputError(
                f"The log-density is {value} at {where}. Where the density is zero, return -inf "
                "or declare bounds."
            )
        return None
