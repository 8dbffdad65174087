"""The maps from a chain's state `z` to parameters `x`, with their Jacobians.

Each is written once, in NumPy, and is traced as a model is. Those of single bounded numbers are
here, and those of whole vectors and matrices are with their `kinds`.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from mhlab.arrays import Floats


class Scale(Enum):
    """What a coordinate of the state is to the parameters."""

    LINEAR = auto()
    LOG = auto()
    LOGIT = auto()


class Transform(NamedTuple):
    """Both directions take the lower and upper bounds too, and work along the last axis."""

    forward: Callable[[Any, Floats, Floats], tuple[Any, Any]]  # x, and log |J| up to a constant.
    inverse: Callable[[Floats, Floats, Floats], Floats]
    scale: Scale


def _between(z: Any, lower: Floats, upper: Floats) -> tuple[Any, Any]:
    # Measured from the nearer bound, which keeps the digits. `abs` would have no derivative at 0.
    depth = np.where(z > 0, z, -z)
    odds = np.exp(-depth)
    gap = (upper - lower) * odds / (1 + odds)
    return np.where(z > 0, upper - gap, lower + gap), -np.sum(depth + 2 * np.log(1 + odds))


IDENTITY = Transform(lambda z, lower, upper: (z, 0.0), lambda x, lower, upper: x, Scale.LINEAR)

# By whether there is a lower bound, and an upper one.
UNBOUNDING = {
    (False, False): IDENTITY,
    (True, False): Transform(
        lambda z, lower, upper: (lower + np.exp(z), np.sum(z)),
        lambda x, lower, upper: np.log(x - lower),
        Scale.LOG,
    ),
    (False, True): Transform(
        lambda z, lower, upper: (upper - np.exp(z), np.sum(z)),
        lambda x, lower, upper: np.log(upper - x),
        Scale.LOG,
    ),
    (True, True): Transform(
        _between, lambda x, lower, upper: np.log(x - lower) - np.log(upper - x), Scale.LOGIT
    ),
}


class Piece(NamedTuple):
    """Some coordinates that share a transform."""

    transform: Transform
    free: Any  # Their places in the state: a slice, or indices.
    places: Any  # And among the parameters.
    lower: Floats
    upper: Floats
    whole: bool  # An integer is a continuous value, rounded. Its bounds are half a unit wider.
    rows: int = 1  # Of a matrix whose rows are each transformed alone.


def to_parameters(pieces: tuple[Piece, ...], order: Any, z: Any) -> tuple[Any, Any]:
    """The parameters and the log Jacobian. `order` sorts the joined pieces, if they need it."""
    parts, log_jacobian = [], 0.0
    for piece in pieces:
        own = z[piece.free] if piece.rows == 1 else z[piece.free].reshape(piece.rows, -1)
        x, term = piece.transform.forward(own, piece.lower, piece.upper)
        parts.append(np.floor(x + 0.5) if piece.whole else np.ravel(x))
        log_jacobian = log_jacobian + term
    x = np.concatenate(parts) if len(parts) > 1 else parts[0]
    return x if order is None else x[order], log_jacobian


def to_states(pieces: tuple[Piece, ...], points: Floats, free_dimension: int) -> Floats:
    """The inverse of `to_parameters`, for each row of `points`."""
    states = np.empty((len(points), free_dimension))
    for piece in pieces if len(points) else ():
        x = points[:, piece.places].reshape(len(points) * piece.rows, -1)
        z = piece.transform.inverse(x, piece.lower, piece.upper)
        states[:, piece.free] = z.reshape(len(points), -1)
    return states
