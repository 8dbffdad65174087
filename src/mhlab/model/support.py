"""Where the parameters may lie, and the scale on which a chain moves."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mhlab.arrays import Floats, as_floats
from mhlab.compiler.compiling import compile_function
from mhlab.compiler.routine import Code, Sizes
from mhlab.errors import InputError
from mhlab.model.kinds import KINDS
from mhlab.model.transforms import (
    IDENTITY,
    UNBOUNDING,
    Piece,
    Scale,
    Transform,
    to_parameters,
    to_states,
)

SPACES = ("natural", "unconstrained")
_MAX_RUNS = 16  # Slices make faster code than gathers, but too many make the code long.
_NAMES_SHOWN = 12


class Block(NamedTuple):
    """The columns of one parameter, in so many equal rows."""

    kind: str  # A key of KINDS.
    first: int
    size: int
    rows: int = 1

    @property
    def places(self) -> slice:
        return slice(self.first, self.first + self.size)


class Layout(NamedTuple):
    """All that `place` needs to know."""

    pieces: tuple[Piece, ...]
    order: Any
    least: Floats
    greatest: Floats
    constraints: Floats


def place(layout: Layout, z: Any, _noise: Any = None) -> tuple[Any, Any]:
    """The log Jacobian, which is -inf at an infeasible state, and the parameters."""
    x, log_jacobian = to_parameters(layout.pieces, layout.order, z)
    feasible = np.all((x >= layout.least) & (x <= layout.greatest))
    if len(layout.constraints):
        feasible = feasible & np.all(layout.constraints[:, :-1] @ x <= layout.constraints[:, -1])
    return np.where(feasible, log_jacobian, -np.inf), x


@dataclass(frozen=True, eq=False)
class Support:
    names: tuple[str, ...]
    lower: Floats
    upper: Floats
    constraints: Floats  # A row [a, b] for each a @ x <= b.
    unconstrained: bool
    blocks: tuple[Block, ...] = ()

    @cached_property
    def _geometry(self) -> tuple[Any, ...]:
        arrays = (self.lower, self.upper, self.constraints)
        return (*(array.tobytes() for array in arrays), self.unconstrained, self.blocks)

    def __hash__(self) -> int:
        return hash(self._geometry)

    def __eq__(self, other: object) -> bool:
        """Names aside, so that equal supports share their compiled code."""
        return isinstance(other, Support) and self._geometry == other._geometry

    @property
    def dimension(self) -> int:
        return len(self.names)

    @cached_property
    def free_dimension(self) -> int:
        """Of a chain's state, in which a simplex, for one, has an entry less."""
        return int(self.has_coordinate.sum())

    @cached_property
    def has_coordinate(self) -> NDArray[np.bool_]:
        """Per parameter: it is not the end of a row that an equation settles."""
        found = np.ones(self.dimension, dtype=bool)
        for block in self.blocks:
            rows = found[block.places].reshape(block.rows, -1)
            rows[:, rows.shape[1] - KINDS[block.kind].equations :] = False
        return found

    @cached_property
    def integers(self) -> NDArray[np.bool_]:
        """Per parameter."""
        whole = np.zeros(self.dimension, dtype=bool)
        for block in self.blocks:
            whole[block.places] = KINDS[block.kind].whole
        return whole

    @cached_property
    def logarithmic(self) -> NDArray[np.bool_]:
        """Per coordinate of the state: it is on a log or logit scale."""
        return ~self._coordinates_on(Scale.LINEAR)

    @cached_property
    def two_sided(self) -> NDArray[np.bool_]:
        """Per coordinate of the state: it is on a logit scale."""
        return self._coordinates_on(Scale.LOGIT)

    @cached_property
    def rounded(self) -> NDArray[np.bool_]:
        """Per coordinate of the state: it is an integer's."""
        whole = np.zeros(self.free_dimension, dtype=bool)
        for piece in self.layout.pieces:
            whole[piece.free] = piece.whole
        return whole

    def _coordinates_on(self, scale: Scale) -> NDArray[np.bool_]:
        found = np.zeros(self.free_dimension, dtype=bool)
        for piece in self.layout.pieces:
            found[piece.free] = piece.transform.scale is scale
        return found

    @property
    def layout(self) -> Layout:
        return _layout(self)

    @property
    def placing(self) -> Code:
        """`place`, compiled."""
        return _placing(self, self.dimension)

    @property
    def checking(self) -> Code:
        """The same without the parameters, for when they are the state itself."""
        return _placing(self, 0)

    @cached_property
    def transformed(self) -> bool:
        return any(p.transform is not IDENTITY or p.whole for p in self.layout.pieces)

    def on_scale(self, unconstrained: bool) -> "Support":
        return replace(self, unconstrained=unconstrained)

    def state_bounds(self) -> tuple[Floats, Floats]:
        lower, upper = np.full((2, self.free_dimension), [[-np.inf], [np.inf]])
        for piece in self.layout.pieces:
            if piece.transform is IDENTITY:
                lower[piece.free], upper[piece.free] = piece.lower, piece.upper
        return lower, upper

    def to_state(self, points: Floats) -> Floats:
        """Of one point, or of each row."""
        if not self.transformed:
            return points.copy()
        states = to_states(self.layout.pieces, np.atleast_2d(points), self.free_dimension)
        return states if points.ndim == 2 else states[0]

    def to_points(self, states: Floats) -> Floats:
        """Of each row, feasible or not."""
        return self.placing.fast(states, vector_size=self.dimension)[:, :-1]

    def describe(self, point: Floats) -> str:
        pairs = zip(self.names[:_NAMES_SHOWN], point, strict=False)
        more = ", ..." if self.dimension > _NAMES_SHOWN else ""
        return ", ".join(f"{name} = {value:.10g}" for name, value in pairs) + more

    def objection(self, point: Floats) -> str | None:
        """Why a chain cannot be at `point`, if it cannot."""
        inside = (self.layout.least <= point) & (point <= self.layout.greatest)
        if not inside.all():
            i = inside.argmin()
            name, lower, upper = self.names[i], self.lower[i], self.upper[i]
            if not (lower <= point[i] <= upper and np.isfinite(point[i])):
                return f"is outside the bounds of {name}, [{lower:g}, {upper:g}]"
            return (
                f"is on a bound of {name}, which the unconstrained scale cannot reach. "
                "Start just inside it"
            )
        for block in self.blocks:
            for values in point[block.places].reshape(block.rows, -1):
                objection = KINDS[block.kind].objection(values)
                if objection:
                    return objection.format(self.names[block.first].partition("[")[0])
        for row, constraint in enumerate(self.constraints):
            if (total := constraint[:-1] @ point) > constraint[-1]:
                return f"breaks constraint {row}: A x is {total:.17g}, above {constraint[-1]:.17g}"
        return None


class _Treatment(NamedTuple):
    """Of one parameter. Neighbours that are treated alike make one piece."""

    transform: Transform
    whole: bool
    block: Block | None = None  # If it is transformed together with others.


@lru_cache(maxsize=64)
def _layout(support: Support) -> Layout:
    margin = 0.5 * support.integers
    lower, upper = support.lower - margin, support.upper + margin
    bounded = list(zip(np.isfinite(lower).tolist(), np.isfinite(upper).tolist(), strict=True))
    treatments = [
        _Treatment(UNBOUNDING[ends] if support.unconstrained else IDENTITY, whole)
        for ends, whole in zip(bounded, support.integers.tolist(), strict=True)
    ]
    for block in support.blocks:
        own = KINDS[block.kind].transform
        if own:
            treatments[block.places] = [_Treatment(own, False, block)] * block.size

    groups = [list(run) for _, run in groupby(range(support.dimension), treatments.__getitem__)]
    order = None
    if len(groups) > _MAX_RUNS:
        alike: dict[_Treatment, list[int]] = defaultdict(list)
        for run in groups:
            alike[treatments[run[0]]] += run
        groups = list(alike.values())
        order = np.argsort(np.concatenate(groups))

    coordinates = np.cumsum(support.has_coordinate) - 1
    pieces = []
    for group in map(np.array, groups):
        transform, whole, joint = treatments[group[0]]
        free, places = coordinates[group[support.has_coordinate[group]]], _as_slice(group)
        ends, rows = (lower[group], upper[group]), joint.rows if joint else 1
        pieces.append(Piece(transform, _as_slice(free), places, *ends, whole, rows))

    # A state that rounds onto a bound has no inverse. One within a denormal of it has few digits,
    # and any division by a scale would put it there.
    is_open = np.array([t.transform is not IDENTITY and not t.whole for t in treatments])
    above = np.maximum(np.nextafter(support.lower, np.inf), support.lower + sys.float_info.min)
    below = np.minimum(np.nextafter(support.upper, -np.inf), support.upper - sys.float_info.min)
    least, greatest = (
        np.where(is_open, above, support.lower),
        np.where(is_open, below, support.upper),
    )
    limit = sys.float_info.max
    least, greatest = np.maximum(least, -limit), np.minimum(greatest, limit)
    return Layout(tuple(pieces), order, least, greatest, support.constraints)


def _as_slice(indices: Any) -> Any:
    consecutive = indices[-1] - indices[0] + 1 == len(indices)
    return slice(int(indices[0]), int(indices[-1]) + 1) if consecutive else indices


@lru_cache(maxsize=64)
def _placing(support: Support, vector_size: int) -> Code:
    sizes = Sizes(support.free_dimension, 0, vector_size)
    checks = np.cos(np.arange(2.0 * sizes.x)).reshape(2, -1)
    return compile_function(place, (support.layout,), sizes, checks)


def make_support(
    dimension: int,
    bounds: Any = None,
    constraints: Any = None,
    space: str = "natural",
    names: Sequence[str] | None = None,
    blocks: Sequence[Block] = (),
) -> Support:
    """A kind with a transform of its own, such as a simplex, has it in either space."""
    if not isinstance(space, str) or space not in SPACES:
        raise InputError(f"space must be 'natural' or 'unconstrained', not {space!r}.")
    labels = _names(names, dimension)
    lower, upper = _bounds(bounds, labels)
    for block in blocks:
        at = block.places
        lower[at], upper[at] = KINDS[block.kind].bounds(lower[at], upper[at])
    rows = _constraints(constraints, dimension)
    return Support(labels, lower, upper, rows, space != "natural", tuple(blocks))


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
