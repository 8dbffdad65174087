"""Where the parameters may lie, and the scale on which a chain moves."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mhlab.arrays import Floats, as_floats
from mhlab.errors import InputError
from mhlab.sampler import loop

SPACES = ("natural", "unconstrained")


@dataclass(frozen=True)
class Support:
    names: tuple[str, ...]
    lower: Floats
    upper: Floats
    constraints: Floats  # A row [a, b] for each a @ x <= b.
    unconstrained: bool

    @property
    def dimension(self) -> int:
        return len(self.names)

    def on_scale(self, unconstrained: bool) -> "Support":
        return replace(self, unconstrained=unconstrained)

    @cached_property
    def transforms(self) -> Floats:
        bounded = (
            np.isfinite(self.lower) * loop.ABOVE_LOWER + np.isfinite(self.upper) * loop.BELOW_UPPER
        )
        return np.asarray(bounded * self.unconstrained)

    @cached_property
    def ranges(self) -> Floats:
        """For the loop: each parameter's transform, bounds, and least and greatest value."""
        rows = []
        for transform, lower, upper in zip(self.transforms, self.lower, self.upper, strict=True):
            least, greatest = max(lower, -sys.float_info.max), min(upper, sys.float_info.max)
            if transform != loop.IDENTITY:  # A state that rounds onto a bound has no inverse.
                least, greatest = np.nextafter(lower, upper), np.nextafter(upper, lower)
            rows.append((transform, lower, upper, least, greatest))
        return np.array(rows)

    def state_bounds(self) -> tuple[Floats, Floats]:
        if self.unconstrained:
            return np.full(self.dimension, -np.inf), np.full(self.dimension, np.inf)
        return self.lower, self.upper

    def to_state(self, point: Floats) -> Floats:
        """The inverse of the loop's transform: a log for one bound, a logit for two."""
        state = point.copy()
        for i in np.flatnonzero(self.transforms):
            above, below = point[i] - self.lower[i], self.upper[i] - point[i]
            both = self.transforms[i] == loop.BETWEEN
            state[i] = np.log(above) - np.log(below) if both else np.log(min(above, below))
        return state

    def log_jacobian(self, point: Floats) -> float:
        """As the loop computes it from the state, in terms of the distances to the bounds."""
        total = 0.0
        for i in np.flatnonzero(self.transforms):
            gaps = np.array([point[i] - self.lower[i], self.upper[i] - point[i]])
            both = self.transforms[i] == loop.BETWEEN
            total += np.log(gaps / gaps.sum()).sum() if both else np.log(gaps.min())
        return float(total)

    def describe(self, point: Floats) -> str:
        return ", ".join(f"{n} = {v:.10g}" for n, v in zip(self.names, point, strict=True))

    def objection(self, point: Floats) -> str | None:
        """Why a chain cannot be at `point`, if it cannot."""
        for name, value, (_, lower, upper, least, greatest) in zip(
            self.names, point.tolist(), self.ranges.tolist(), strict=True
        ):
            if not (lower <= value <= upper and abs(value) < np.inf):
                return f"is outside the bounds of {name}, [{lower:g}, {upper:g}]"
            if not least <= value <= greatest:
                return (
                    f"is on a bound of {name}, which the unconstrained scale cannot reach. "
                    "Start just inside it"
                )
        for row, (*weights, limit) in enumerate(self.constraints.tolist()):
            if (total := sum(w * v for w, v in zip(weights, point, strict=True))) > limit:
                return f"breaks constraint {row}: A x is {total:.17g}, above {limit:.17g}"
        return None


def make_support(
    dimension: int,
    bounds: Any = None,
    constraints: Any = None,
    space: str = "natural",
    names: Sequence[str] | None = None,
) -> Support:
    if not isinstance(space, str) or space not in SPACES:
        raise InputError(f"space must be 'natural' or 'unconstrained', not {space!r}.")
    labels = _names(names, dimension)
    lower, upper = _bounds(bounds, labels)
    return Support(labels, lower, upper, _constraints(constraints, dimension), space != "natural")


def _names(names: Any, dimension: int) -> tuple[str, ...]:
    if names is None:
        return tuple(f"x[{i}]" for i in range(dimension))
    labels = tuple(map(str, names)) if np.ndim(names) == 1 else (str(names),)
    if len(labels) != dimension or len(set(labels)) != dimension:
        raise InputError(
            f"names must be {dimension} different names, one per parameter: {names!r}."
        )
    return labels


def _bounds(bounds: Any, names: tuple[str, ...]) -> tuple[Floats, Floats]:
    problem = (
        f"bounds must be a list of {len(names)} (lower, upper) pairs, one per parameter, "
        f"with None for no bound; not {bounds!r}."
    )
    try:
        pairs = [
            (-np.inf if lower is None else float(lower), np.inf if upper is None else float(upper))
            for lower, upper in ([(None, None)] * len(names) if bounds is None else bounds)
        ]
    except (TypeError, ValueError) as error:
        raise InputError(problem) from error
    if len(pairs) != len(names):
        raise InputError(problem)
    for name, (lower, upper) in zip(names, pairs, strict=True):
        if not lower < upper:
            raise InputError(
                f"The bounds of {name} leave no room: lower {lower:g}, upper {upper:g}."
            )
    return np.array([pair[0] for pair in pairs]), np.array([pair[1] for pair in pairs])


def _constraints(constraints: Any, dimension: int) -> Floats:
    if constraints is None:
        return np.empty((0, dimension + 1))
    if not isinstance(constraints, tuple | list) or len(constraints) != 2:
        raise InputError("constraints must be a pair (A, b), which means A x <= b.")
    matrix = np.atleast_2d(as_floats(constraints[0], "The constraints' A"))
    limits = np.atleast_1d(as_floats(constraints[1], "The constraints' b"))
    if limits.ndim != 1 or matrix.shape != (limits.size, dimension):
        raise InputError(
            f"In constraints, A must have {dimension} columns and a row for each entry of b. "
            f"A has shape {matrix.shape} and b has shape {limits.shape}."
        )
    rows = np.column_stack([matrix, limits])
    if not np.isfinite(rows).all():
        raise InputError("The constraints must be finite numbers.")
    return rows
