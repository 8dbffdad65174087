"""The maps from a chain's state `z` to parameters `x`, with their Jacobians.

Each is written once, in NumPy, and is traced as a model is. `forward` takes one state, and gives
the parameters and the log Jacobian up to a constant. `inverse` takes rows of parameters.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mhlab.arrays import Floats


class Transform(NamedTuple):
    forward: Callable[[Any, Floats, Floats], tuple[Any, Any]]
    inverse: Callable[[Floats, Floats, Floats], Floats]


def _between(z: Any, lower: Floats, upper: Floats) -> tuple[Any, Any]:
    # Measured from the nearer bound, which keeps the digits. `abs` would have no slope at 0.
    depth = np.where(z > 0, z, -z)
    odds = np.exp(-depth)
    gap = (upper - lower) * odds / (1 + odds)
    return np.where(z > 0, upper - gap, lower + gap), -np.sum(depth + 2 * np.log(1 + odds))


def _simplex(z: Any, _lower: Any = None, _upper: Any = None) -> tuple[Any, Any]:
    """Stick-breaking, under which a Dirichlet's coordinates are independent. 0 is the centre."""
    log_odds = z - np.log(np.arange(z.size, 0, -1))
    log_left = np.cumsum(-np.logaddexp(0.0, log_odds))
    log_x = np.concatenate([log_left + log_odds, log_left[-1:]])
    return np.exp(log_x), np.sum(log_x)


def _simplex_inverse(x: Floats, _lower: Any = None, _upper: Any = None) -> Floats:
    left = np.cumsum(x[:, :0:-1], axis=1)[:, ::-1]
    return np.log(x[:, :-1] / left * np.arange(left.shape[1], 0, -1))


def _ordered(z: Any, _lower: Floats, _upper: Floats) -> tuple[Any, Any]:
    return np.cumsum(np.concatenate([z[:1], np.exp(z[1:])])), np.sum(z[1:])


def _ordered_between(z: Any, lower: Floats, upper: Floats) -> tuple[Any, Any]:
    gaps, log_jacobian = _simplex(z)
    return lower + (upper - lower) * np.cumsum(gaps[:-1]), log_jacobian


IDENTITY = Transform(lambda z, lower, upper: (z, 0.0), lambda x, lower, upper: x)
SIMPLEX = Transform(_simplex, _simplex_inverse)

# Both are keyed by whether there is a lower bound, and an upper one.
UNBOUNDING = {
    (False, False): IDENTITY,
    (True, False): Transform(
        lambda z, lower, upper: (lower + np.exp(z), np.sum(z)),
        lambda x, lower, upper: np.log(x - lower),
    ),
    (False, True): Transform(
        lambda z, lower, upper: (upper - np.exp(z), np.sum(z)),
        lambda x, lower, upper: np.log(upper - x),
    ),
    (True, True): Transform(
        _between, lambda x, lower, upper: np.log(x - lower) - np.log(upper - x)
    ),
}
ORDERING = {
    (False, False): Transform(
        _ordered, lambda x, lower, upper: np.column_stack([x[:, 0], np.log(np.diff(x))])
    ),
    (True, False): Transform(
        lambda z, lower, upper: (lower + np.cumsum(np.exp(z)), np.sum(z)),
        lambda x, lower, upper: np.log(np.diff(x, prepend=lower[0])),
    ),
    (False, True): Transform(
        lambda z, lower, upper: (upper - np.cumsum(np.exp(z)[::-1])[::-1], np.sum(z)),
        lambda x, lower, upper: np.log(np.diff(x, append=upper[0])),
    ),
    (True, True): Transform(
        _ordered_between,
        lambda x, lower, upper: _simplex_inverse(np.diff(x, prepend=lower[0], append=upper[0])),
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


def to_parameters(pieces: tuple[Piece, ...], order: Any, z: Any) -> tuple[Any, Any]:
    """The parameters and the log Jacobian. `order` sorts the joined pieces, if they need it."""
    parts, log_jacobian = [], 0.0
    for piece in pieces:
        x, term = piece.transform.forward(z[piece.free], piece.lower, piece.upper)
        parts.append(np.floor(x + 0.5) if piece.whole else x)
        log_jacobian = log_jacobian + term
    x = np.concatenate(parts) if len(parts) > 1 else parts[0]
    return x if order is None else x[order], log_jacobian
