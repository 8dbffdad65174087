"""Everyday NumPy traces, and its values and gradients are right."""

import math
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from compiler.compiling import COLUMNS, check_gradient, check_values, in_python, traced
from scipy import integrate, linalg, signal, sparse, special, stats
from scipy.spatial import distance

from mhlab.compiler.graph import Untraceable

TABLE = pd.DataFrame({name: COLUMNS[name] for name in ("y", "t", "group", "event")})
DUMMIES = pd.get_dummies(TABLE["group"])
RATES = np.array([[-1, 1, 0], [0.5, -3, 2.5], [0, 0, 0]])
TIMES = np.array([1e-3, 0.4, 7, 40])
KNOTS = np.linspace(-2, 2, 30)


@dataclass(frozen=True)
class Parameters:
    level: float
    log_scale: float

    @property
    def scale(self):
        return math.exp(self.log_scale)

    def standardise(self, y):
        return (y - self.level) / self.scale


class Pair(NamedTuple):
    first: float
    second: float


def covariance(x, n=6):
    gaps = np.subtract.outer(np.arange(n), np.arange(n))
    return np.exp(x[0] - gaps**2 * np.exp(x[1])) + np.diag(np.exp(np.resize([1, -1], n) * x[2]))


def weighed(*arrays):
    """A total in which each entry has its own weight, so that none can be misplaced unseen."""
    flat = np.concatenate([np.ravel(array) for array in arrays])
    return flat @ np.cos(np.arange(len(flat)))


def through_eigenvectors(eigh, x, d):
    values, vectors = eigh(np.tril(d.design[:4] * x / 4 + 4 * np.eye(4)))
    return weighed(values, vectors @ (np.sqrt(values) * (vectors.T @ d.y[:4])))


def filled_by_slices(x, d):
    mean = np.empty(d.n)
    mean[:10] = x[0]
    mean[10:] = x[1] * d.t[10:]
    mean[d.group == 1] += x[2]
    mean[-1] = 3
    return np.sum((d.y - mean) ** 2)


def filled_matrix(x, d):
    factor = np.zeros((2, 2))
    factor[np.tril_indices(2)] = x[:3]
    np.fill_diagonal(factor, np.exp(np.diag(factor)))
    return np.sum(np.tanh(factor @ factor.T))


def imputed(x, d):
    y = d.y.copy()
    y[[3, 7]] = x[:2]
    return np.sum(np.diff(y) ** 2)


def added_at(x, d):
    totals = np.zeros(3)
    np.add.at(totals, d.group, np.exp(x[0] * d.y))
    return totals @ x[1:]


def change_point(x, d):
    k = int(18 + 8 * x[0])
    before, after = d.y[:k], d.y[k:]
    return np.sum((before - x[1]) ** 2 * d.t[:k]) + len(after) * x[2] + (after * x[3]).sum()


def change_point_by_assignment(x, d):
    rate = np.full(d.n, x[1])
    rate[int(18 + 8 * x[0]) :] = x[2]
    rate[d.y > x[3]] = 0.5
    return rate @ d.t


def recurrence(x, d):
    level, total = x[0], 0.0
    for i in range(d.n):
        total -= (d["y"][i] - level) ** 2
        level = np.tanh(x[1] * level) + x[2] * d.y[i]
    return total


def by_dataclass(x, d):
    p = Parameters(*x[:2])
    return (
        np.sum(p.standardise(d.y) ** 2) + Pair(x[2], second=x[3]).second + SimpleNamespace(a=x[2]).a
    )


MODELS = {
    "regression": lambda x, d: -0.5 * np.sum(((d.y - d.design @ x) / np.exp(x[0])) ** 2),
    "logistic": lambda x, d: np.sum((d.event == "Failed") * x[0] - np.logaddexp(0, x[1] * d.y)),
    "masks": lambda x, d: np.sum(np.where(d.event == "Failed", x[0], x[1] * d.t)[d.y > 0]),
    "weibull": lambda x, d: -np.sum((d.t / np.exp(x[0])) ** np.exp(x[1])),
    "gather": lambda x, d: np.sum((d.y - x[1:][d.group]) ** 2) + np.mean(x[::-1] * [1, 2, 3, 4]),
    "sorted gather": lambda x, d: np.sum(np.sin(np.exp(x)[d.sorted_group] * np.arange(131))),
    "one cell many times": lambda x, d: np.sum((x[0] * d.t[:, None])[:, [0] * 23][:19] * d.grid),
    "gather rows": lambda x, d: np.sum(np.outer(x[:3], x)[d.group] * d.design),
    "gather pairs": lambda x, d: np.sum(np.outer(x, x)[d.group, d.group[::-1]] * d.y),
    "gather apart": lambda x, d: np.sum(
        (x[0] * d.wide.reshape(5, 4, 5))[[0, 2], :, [1, 3]] ** 2 * x
    ),
    "mixture": lambda x, d: special.logsumexp(-((d.y[:, None] - x) ** 2), axis=1).sum(),
    "weights": lambda x, d: special.logsumexp(d.y[:, None] * x, 1, b=special.softmax(x)).sum(),
    "log softmax": lambda x, d: special.log_softmax(d.design * x, axis=1)[range(37), d.group].sum(),
    "stacked": lambda x, d: np.logaddexp.reduce(np.array([x[0] * d.y, x[1] + d.t])).sum(),
    "columns": lambda x, d: np.sum(np.column_stack([x[0] * d.y, d.t, d.t * x[1]]) @ x[1:]),
    "tiny logs": lambda x, d: np.log(np.exp(x[0]) * d.long + d.long).sum(),
    "negative logs": lambda x, d: np.log(x[0] + d.t).sum(),
    "small log1p": lambda x, d: np.log1p(1e-13 * (x[0] - d.y) ** 2).sum() * 1e13,
    "negative log1p": lambda x, d: np.log1p(-np.exp(-((x[0] - d.y) ** 2) - 0.01)).sum(),
    "products": lambda x, d: (
        np.sum(np.tanh(d.wide @ np.tile(x, 5))) + x @ d.design.T @ d.design @ x
    ),
    "two long axes": lambda x, d: np.sum(
        np.logaddexp(d.grid, np.exp(x[0] * d.y[:19, None]) * np.sin(x[1] * d.t[:23] + x[2]))
    ),
    "long reductions": lambda x, d: np.tanh(d.grid * x[0]).sum(0) @ (d.grid.T * x[1]).max(1),
    "matrices": lambda x, d: (
        (x.reshape(2, 2) @ x.reshape(2, 2).T).max() + np.outer(x, x[:2]).sum(0)[1]
    ),
    "batched": lambda x, d: np.sum(np.sin(d.wide.reshape(5, 10, 2) @ x.reshape(2, 2))),
    "einsum": lambda x, d: (
        np.einsum("ij,j,i", d.design, x, d.y)
        + np.einsum("...i,ii->i...", d.design, np.outer(x, x))[1, 2]
        + np.tensordot(d.design * x, d.design, 2)
    ),
    "joins": lambda x, d: np.sum(np.diff(np.concatenate([[0.0], x, np.append(x[:1], 2)])) ** 3),
    "more joins": lambda x, d: (
        np.r_[1, x[:3]] @ np.insert(x[1:], 1, 5) + np.vstack([x, x**2]).prod(0) @ np.roll(x, 1)
    ),
    "moments": lambda x, d: np.std(x, ddof=1) + np.average(x, weights=d.t[:4]) + np.var(x[0] * d.y),
    "clip": lambda x, d: np.prod(np.clip(x, -0.5, None)) + x.clip(max=0.1).min() + np.ptp(x),
    "booleans": lambda x, d: (
        np.sum((x > 0) + (x > 1)) + np.sum(~(x > 0) & (x < -1)) + np.all(x < 1)
    ),
    "steps": lambda x, d: np.sum(
        np.floor(x) * x + x % 0.7 + x // -0.3 + np.round(x, 1) + np.sign(x)
    ),
    "powers": lambda x, d: (
        np.sum(x**7 + x**-2 + abs(x) ** 1.5 + 2**x) + np.sum(x[0] ** np.arange(9))
    ),
    "trigonometry": lambda x, d: np.sum(
        np.arctan2(x, x[::-1]) + np.hypot(x, 2) + np.arcsinh(x) + np.arccos(np.tanh(x)) + np.cbrt(x)
    ),
    "cumsum": lambda x, d: np.cumsum(x) @ x + np.sin(np.cumsum(x[0] * d.y)).sum(),
    "cumprod": lambda x, d: np.cumprod(x).sum() + np.cumprod(np.tanh(x[0] + d.t)).sum(),
    "accumulate": lambda x, d: weighed(
        np.logaddexp.accumulate(x),
        np.logaddexp.accumulate(x[:1]),
        np.logaddexp.accumulate(d.design * x),
        np.maximum.accumulate(d.y + x[0] * d.t),
        np.cumsum(d.y > x[1], dtype=float),
    ),
    "running truth values": lambda x, d: weighed(
        d.y[:4][np.maximum.accumulate(x > 0)].sum() * x[1],
        np.minimum.accumulate(d.y > x[0] - 2) + (d.y > 1),
    ),
    "types of results": lambda x, d: weighed(
        np.sum(x > 0, dtype=bool),
        np.mean(3 * x, dtype=int),
        np.concatenate([x > 0, x > 1], dtype=float) + np.tile(x > 0, 2),
        np.nan_to_num(x > 0) + (x > 1),
        np.nan_to_num(np.log(x), nan=3),
    ),
    "norms": lambda x, d: weighed(*(np.linalg.norm(x, order) for order in (np.inf, -np.inf, -1))),
    "stack of small matrices": lambda x, d: weighed(
        np.sin(np.stack([covariance(x * k / 6, 5) for k in range(6)]))
    ),
    "expm": lambda x, d: weighed(
        linalg.expm(d.design[:4] * x / 2),
        np.log(linalg.expm(RATES * np.exp(x[0]) * TIMES[:, None, None])[:, 0]),
    ),
    "lfilter": lambda x, d: weighed(
        signal.lfilter([1], [1, -np.tanh(x[0])], d.y),
        *signal.lfilter(x[:3], [2, np.tanh(x[3])], x[0] * d.t, zi=x[1:3]),
    ),
    "cumsum down": lambda x, d: np.sum(np.cumsum(d.design * x, axis=0) ** 2),
    "interp": lambda x, d: (
        np.interp(x, KNOTS, np.sin(KNOTS)).sum() + np.interp(d.y, [-1, 0, 0.5, 1], x, left=2).sum()
    ),
    "polyval": lambda x, d: np.polyval(x, d.y) @ np.polynomial.polynomial.polyval(d.t, x),
    "sort": lambda x, d: np.sort(x) @ [1, 2, 4, 8] + np.median(d.y * x[0]) + x[np.argmax(x[::-1])],
    "search": lambda x, d: x[np.searchsorted(np.cumsum(np.exp(x[:3])), d.t)].sum(),
    "differences": lambda x, d: weighed(np.diff(x, prepend=0), np.diff(d.design * x, 2, axis=0)),
    "convolve": lambda x, d: np.convolve(d.y, x, "same") @ d.t + np.convolve(x, x)[2],
    "trapezoid": lambda x, d: np.trapezoid(np.exp(np.linspace(0, x[0], 37)), np.cumsum(d.t)),
    "bincount": lambda x, d: np.bincount(d.group, weights=np.exp(x[0] * d.y)) @ x[1:],
    "triangles": lambda x, d: np.trace(np.tril(np.outer(x, x)) @ np.diag(x)) + np.linalg.norm(x, 1),
    "cholesky": lambda x, d: (
        np.sum(np.linalg.solve(f := np.linalg.cholesky(covariance(x)), d.y[:6]) ** 2)
        + np.log(np.diag(f)).sum()
    ),
    "solve": lambda x, d: np.sum(
        np.linalg.solve(d.design[:4] * x + np.eye(4), d.design[4:8] * x[0])
    ),
    "slogdet": lambda x, d: (
        np.linalg.slogdet(d.design[:4] + x)[1] + np.linalg.det(d.design[:4] * x)
    ),
    "inverse": lambda x, d: d.y[:20] @ np.linalg.inv(covariance(x, 20)) @ d.y[:20],
    "scipy linalg": lambda x, d: (
        d.y[:6] @ linalg.cho_solve(linalg.cho_factor(covariance(x)), d.y[:6])
        + linalg.solve_triangular(covariance(x), d.design[:6], trans="T").sum()
    ),
    "large matrices": lambda x, d: (
        np.linalg.solve(f := np.linalg.cholesky(covariance(x, 200)), np.sin(np.arange(200))).sum()
        + np.linalg.slogdet(f @ f.T)[1]
    ),
    "stacks of matrices": lambda x, d: weighed(
        np.linalg.cholesky(both := np.stack([covariance(x, 3), covariance(-x, 3)])),
        np.linalg.inv(both),
        np.linalg.solve(both, x[:3]),
        np.linalg.solve(both, d.y[:12].reshape(2, 3, 2)),
        np.linalg.det(both),
        np.linalg.inv(both[None]),
        np.trace(both, axis1=1, axis2=2),
    ),
    "powers by distance": lambda x, d: weighed(
        np.tanh(x[0]) ** abs(np.arange(9)[:, None] - np.arange(9))
    ),
    "grids": lambda x, d: weighed(*np.meshgrid(x, d.y[:3])),
    "correlations": lambda x, d: weighed(
        np.cov(d.design * x, rowvar=False),
        np.corrcoef(d.y + x[0] * d.t, d.t),
    ),
    "kron": lambda x, d: weighed(
        np.kron(covariance(x, 2), d.design[:3]), np.kron(x, d.wide * x[0])
    ),
    "eigh": partial(through_eigenvectors, np.linalg.eigh),
    "SciPy's eigh": partial(through_eigenvectors, linalg.eigh),
    "eigenvalues": lambda x, d: weighed(
        np.linalg.eigvalsh(d.design[:4] * x, "U"), linalg.eigvalsh(d.design[:4] * x)
    ),
    "repeated eigenvalues": lambda x, d: (
        (e := np.linalg.eigh(np.exp(x[0]) * np.eye(5) + x[1] ** 2)).eigenvalues ** -1
        @ (e.eigenvectors.T @ d.y[:5]) ** 2
    ),
    "patterned matrices": lambda x, d: weighed(
        linalg.toeplitz(x),
        linalg.toeplitz(x, d.y[:3]),
        linalg.hankel(x),
        linalg.circulant(x),
        linalg.block_diag(covariance(x, 2), x[0], d.design[:2]),
        np.block([[covariance(x, 2), np.eye(2)], [x]]),
        np.diagflat(x, 1),
    ),
    "distances": lambda x, d: weighed(
        distance.cdist(points := d.design[:6] * x, points),
        distance.cdist(points, d.design[:3], "sqeuclidean"),
        distance.squareform(distance.pdist(points, "cityblock")),
        distance.pdist(points, "minkowski", p=3),
        distance.cdist(points, points[:2], "chebyshev"),
        linalg.norm(points, "fro"),
    ),
    "quadrature": lambda x, d: weighed(
        integrate.cumulative_trapezoid(np.exp(x[0] * d.y), np.cumsum(d.t), initial=0),
        integrate.cumulative_trapezoid(d.design * x, dx=x[1], axis=0),
        integrate.trapezoid(d.y[:4], np.cumsum(np.exp(x))),
        integrate.simpson(np.sin(x[2] * d.y[:8]), x=np.cumsum(d.t[:8])),
    ),
    "padding and splitting": lambda x, d: weighed(
        np.pad(x, (1, 2), constant_values=x[0] ** 2),
        np.pad(x, 2, "reflect"),
        *np.array_split(x, 3),
        np.logspace(x[0] / 3, x[1] / 3, 5),
    ),
    "small products": lambda x, d: weighed(
        np.matvec(d.design, x),
        np.inner(x, d.design),
        np.vecdot(d.design, x),
        np.vecdot(x, x),
        np.dot(d.design * x, d.wide.reshape(5, 4, 5)),
    ),
    "sample statistics": lambda x, d: weighed(
        np.percentile(d.y + x[1] * d.t, [0, 10, 55]),
        np.nanmean(np.log(d.y + 1 + x[2] / 9)),
        x[np.digitize(d.t, np.cumsum(np.exp(x[:3])))],
    ),
    "untaken side": lambda x, d: np.sum(np.where(x[0] > d.y, np.sqrt(x[0] - d.y), x[1])),
    "branches": lambda x, d: np.sum(np.exp(d.y * (np.sqrt(x[0]) if x[0] > 0 else x[1]))),
    "builtins": lambda x, d: sum(v**2 for v in x) + max(x) + min(x[0], 0.5) + sum(x) + len(x),
    "math": lambda x, d: math.log(abs(x[0]), 3) + math.floor(x[1]) * math.atan2(x[2], 2),
    "integer index": lambda x, d: d.y[int(5 * x[0])] * x[1] + x[(d.y > x[2]).astype(int)].sum(),
    "list index": lambda x, d: [x[1], 2 * x[2], 3.0][int(abs(x[0])) % 3],
    "selection": lambda x, d: np.sum(np.log(d.t[d.y > x[0]] * np.exp(x[1]))),
    "spread of a selection": lambda x, d: np.var((d.design * x)[d.y > x[0] / 9]),
    "risk set": lambda x, d: (
        special.logsumexp((scores := d.design @ x)[kept := d.y > x[0] / 9])
        + np.sum(special.softmax(scores[kept]) * special.log_softmax(scores[kept]))
    ),
    "closeness": lambda x, d: weighed(
        np.isclose(d.y, x[0], 0.5, 0.1) * x[1],
        np.isclose([np.inf, 1, np.nan], np.exp(x[:3]) * np.inf),
        np.allclose(x[:2], x[2:], atol=1) * x[0],
        math.isclose(x[0], x[1], rel_tol=0.9, abs_tol=0.3) + math.isclose(x[0], math.inf),
    ),
    "stationary covariance": lambda x, d: weighed(
        linalg.solve_discrete_lyapunov(np.tanh(x).reshape(2, 2) / 3, np.diag(np.exp(x[:2])))
    ),
    "DataFrame": lambda x, d: (
        ((TABLE["y"] - x[0] - x[1] * TABLE.t) ** 2).sum() + np.sum(TABLE.t.to_numpy() * x[2])
    ),
    "DataFrame product": lambda x, d: np.mean((TABLE.y - TABLE[["y", "t"]] @ x[:2]) ** 2),
    "Series": lambda x, d: np.exp(TABLE.y * x[0])[TABLE.t > 1].pow(2).mean(),
    "sparse": lambda x, d: np.sum(np.sin(sparse.csr_array(d.design * (d.design > 1)) @ x)),
    "one per row": lambda x, d: np.take_along_axis(d.design * x, d.group[:, None], 1).sum(),
    "NumPy's own Python": lambda x, d: np.sinc(x) @ np.gradient(x) + np.vander(x, 3).sum(),
    "choose": lambda x, d: np.choose(d.group, [x[0], x[1], x[2] * d.y]).sum(where=d.t > 1),
    "counts before a change": lambda x, d: (
        stats.poisson.logpmf(d.group[: (k := int(18 + 8 * x[0]))], np.exp(x[1])).sum()
        + stats.norm(x[2], 2).logpdf(d.y[k:]).sum()
    ),
    "dummies": lambda x, d: np.sum(np.sin(DUMMIES.values @ x[:3] + DUMMIES[0] * x[3])),
    "one element": lambda x, d: -0.5 * x[:1] ** 2,
    "empty": lambda x, d: np.sum(x[0] * d.y[:0]) + x[4:].sum() + x[1],
    "constant": lambda x, d: 1.5,
    **{
        model.__name__: model
        for model in (
            *(filled_by_slices, filled_matrix, imputed, added_at, recurrence, by_dataclass),
            *(change_point, change_point_by_assignment),
        )
    },
}


@pytest.mark.parametrize("name", MODELS)
def test_values_agree_with_numpy(name):
    model = MODELS[name]
    assert np.isfinite(in_python(model)).any()
    check_values(model)


@pytest.mark.parametrize("name", MODELS)
def test_gradients_agree_with_finite_differences(name):
    check_gradient(MODELS[name])


@pytest.mark.parametrize(
    "product", [np.vecdot, np.matvec, np.inner, lambda a, b: np.tensordot(a, b, 1)]
)
def test_a_product_never_broadcasts_the_axis_that_it_sums(product):
    def model(x, d):
        return product(d.design[:, :1], x).sum()

    assert np.isnan(in_python(model)).all()
    with pytest.raises(Untraceable, match="do not match"):
        traced(model)
