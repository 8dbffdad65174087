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
from mhlab.compiler.routine import Code, Sizes
from mhlab.compiler.selection import compile_function
from mhlab.errors import InputError
from mhlab.model import transforms
from mhlab.model.transforms import Piece, to_parameters

SPACES = ("natural", "unconstrained")
_MAX_RUNS = 16  # Slices make faster code than gathers, but too many make the code long.
_SIMPLEX_SLACK = 1e-6  # What typing a start with a few decimals may cost its sum.
_NAMES_SHOWN = 12


class Block(NamedTuple):
    """Consecutive parameters of one kind: "simplex", "ordered" or "integer"."""

    kind: str
    first: int
    size: int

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

    @property
    def free_dimension(self) -> int:
        """Of a chain's state, in which a simplex has one entry less."""
        return self.dimension - sum(block.kind == "simplex" for block in self.blocks)

    @cached_property
    def integers(self) -> NDArray[np.bool_]:
        """Per parameter."""
        whole = np.zeros(self.dimension, dtype=bool)
        for block in self.blocks:
            whole[block.places] = block.kind == "integer"
        return whole

    @cached_property
    def logarithmic(self) -> NDArray[np.bool_]:
        """Per coordinate of the state: it is on a log or logit scale."""
        return ~self._coordinates_under(transforms.IDENTITY)

    @cached_property
    def two_sided(self) -> NDArray[np.bool_]:
        """Per coordinate of the state: it is on a logit scale."""
        return self._coordinates_under(transforms.UNBOUNDING[True, True], transforms.SIMPLEX)

    @cached_property
    def rounded(self) -> NDArray[np.bool_]:
        """Per coordinate of the state: it is an integer's."""
        whole = np.zeros(self.free_dimension, dtype=bool)
        for piece in self.layout.pieces:
            whole[piece.free] = piece.whole
        return whole

    def _coordinates_under(self, *kinds: transforms.Transform) -> NDArray[np.bool_]:
        found = np.zeros(self.free_dimension, dtype=bool)
        for piece in self.layout.pieces:
            found[piece.free] = piece.transform in kinds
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
        return any(p.transform is not transforms.IDENTITY or p.whole for p in self.layout.pieces)

    def on_scale(self, unconstrained: bool) -> "Support":
        return replace(self, unconstrained=unconstrained)

    def state_bounds(self) -> tuple[Floats, Floats]:
        lower, upper = np.full((2, self.free_dimension), [[-np.inf], [np.inf]])
        for piece in self.layout.pieces:
            if piece.transform is transforms.IDENTITY:
                lower[piece.free], upper[piece.free] = piece.lower, piece.upper
        return lower, upper

    def to_state(self, points: Floats) -> Floats:
        """Of one point, or of each row."""
        if not self.transformed:
            return points.copy()
        rows = np.atleast_2d(points)
        states = np.empty((len(rows), self.free_dimension))
        for piece in self.layout.pieces:
            x = rows[:, piece.places]
            states[:, piece.free] = piece.transform.inverse(x, piece.lower, piece.upper)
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
            values, name = point[block.places], self.names[block.first].partition("[")[0]
            if block.kind == "integer" and (values % 1).any():
                return f"is not a whole number in {name}"
            if block.kind == "ordered" and not (np.diff(values) > 0).all():
                return f"does not rise along {name}, which is ordered"
            if block.kind == "simplex" and abs(values.sum() - 1) > _SIMPLEX_SLACK:
                return f"sums to {values.sum():.10g} over {name}, which is a simplex"
        for row, constraint in enumerate(self.constraints):
            if (total := constraint[:-1] @ point) > constraint[-1]:
                return f"breaks constraint {row}: A x is {total:.17g}, above {constraint[-1]:.17g}"
        return None


@lru_cache(maxsize=64)
def _layout(support: Support) -> Layout:
    margin = 0.5 * support.integers
    lower, upper = support.lower - margin, support.upper + margin
    bounded = list(zip(np.isfinite(lower).tolist(), np.isfinite(upper).tolist(), strict=True))
    # Each parameter's transform, whether it is whole, and the block that it is transformed with.
    kinds: list[tuple[transforms.Transform, bool, Block | None]] = [
        (transforms.UNBOUNDING[ends] if support.unconstrained else transforms.IDENTITY, whole, None)
        for ends, whole in zip(bounded, support.integers.tolist(), strict=True)
    ]
    has_coordinate = np.ones(support.dimension, dtype=bool)
    for block in support.blocks:
        if block.kind == "simplex":
            kinds[block.places] = [(transforms.SIMPLEX, False, block)] * block.size
            has_coordinate[block.places.stop - 1] = False
        elif block.kind == "ordered" and block.size > 1:
            ordering = transforms.ORDERING[bounded[block.first]]
            kinds[block.places] = [(ordering, False, block)] * block.size

    groups = [list(run) for _, run in groupby(range(support.dimension), kinds.__getitem__)]
    order = None
    if len(groups) > _MAX_RUNS:
        by_kind: dict[Any, list[int]] = defaultdict(list)
        for run in groups:
            by_kind[kinds[run[0]]] += run
        groups = list(by_kind.values())
        order = np.argsort(np.concatenate(groups))

    coordinates = np.cumsum(has_coordinate) - 1
    pieces = []
    for group in map(np.array, groups):
        transform, whole, _ = kinds[group[0]]
        free = _as_slice(coordinates[group[has_coordinate[group]]])
        pieces.append(Piece(transform, free, _as_slice(group), lower[group], upper[group], whole))

    # A state that rounds onto a bound has no inverse.
    is_open = np.array([kind is not transforms.IDENTITY and not whole for kind, whole, _ in kinds])
    least = np.where(is_open, np.nextafter(support.lower, support.upper), support.lower)
    greatest = np.where(is_open, np.nextafter(support.upper, support.lower), support.upper)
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
    """A simplex and an ordered vector are on the unconstrained scale in either space."""
    if not isinstance(space, str) or space not in SPACES:
        raise InputError(f"space must be 'natural' or 'unconstrained', not {space!r}.")
    labels = _names(names, dimension)
    lower, upper = _bounds(bounds, labels)
    for block in blocks:
        at = block.places
        if block.kind == "simplex":
            lower[at], upper[at] = 0.0, 1.0 + _SIMPLEX_SLACK  # One entry may round to 1.
        if block.kind == "integer":
            lower[at], upper[at] = np.ceil(lower[at]), np.floor(upper[at])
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
