"""Distances between points, as a Gaussian process needs them."""

from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import distance

from mhlab.compiler.graph import Untraceable
from mhlab.compiler.rules.numpy import array_of
from mhlab.compiler.rules.numpy.shapes import moved
from mhlab.compiler.tracing.registry import replaces

_NORMS = {"euclidean": 2, "cityblock": 1, "chebyshev": np.inf}


def _points(value: Any) -> Any:
    if array_of(value).ndim != 2:
        raise ValueError("the points must be the rows of a matrix")
    return array_of(value)


def _lengths(gaps: Any, metric: str, p: float) -> Any:
    if metric == "sqeuclidean":
        return np.sum(np.square(gaps * 1.0), axis=-1)
    if metric not in (*_NORMS, "minkowski"):
        raise Untraceable(f"it measures distances by the metric {metric!r}")
    return np.linalg.norm(gaps, _NORMS.get(metric, p), axis=-1)


@replaces(distance.cdist)
def _cdist(first: Any, second: Any, metric: str = "euclidean", *, p: float = 2) -> Any:
    if _points(first).shape[1] != _points(second).shape[1]:
        raise ValueError("the points must have the same number of coordinates")
    return _lengths(_points(first)[:, None] - _points(second), metric, p)


@replaces(distance.pdist)
def _pdist(points: Any, metric: str = "euclidean", *, p: float = 2) -> Any:
    points = _points(points)
    first, second = np.triu_indices(len(points), 1)
    return _lengths(points[first] - points[second], metric, p)


replaces(distance.squareform)(partial(moved, distance.squareform))
