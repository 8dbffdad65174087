"""The gradient is right wherever the density is smooth, whatever is infinite on the way to it."""

import numpy as np
import pytest
from compiler.compiling import POINTS, check_gradient, in_python
from scipy import special, stats

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TIMES = np.arange(12.0)  # From zero.
LIMITS = np.append(np.linspace(0.5, 3, 10), [np.inf, np.inf])
GAPPY = np.where(TIMES % 3 == 0, np.nan, TIMES)
GAPS = np.subtract.outer(TIMES, TIMES)
MOVES = np.array([[1.0, 1, 0], [0, 1, 1], [0, 0, 1]])
WIDE = np.where(np.arange(40)[:, None] == 7, np.nan, np.sin(np.arange(1600).reshape(40, 40)))


def censored(family, shapes=0):
    def model(x, _):
        law = family(*np.exp(x[2 : 2 + shapes] / 4), scale=np.exp(x[0] / 4))
        return np.sum(np.log(law.cdf(LIMITS) - law.cdf(TIMES / 24)))

    return model


def expanded_distances(x, _):
    scaled = TIMES * np.exp(x[0])
    squares = scaled[:, None] ** 2 + scaled**2 - 2 * scaled[:, None] * scaled
    return np.sum(np.exp(-np.sqrt(np.maximum(squares, 0))))


def forward_with_impossible_moves(x, _):
    log_moves, forward = np.log(MOVES * np.exp(x[:3])), np.log(np.array([1.0, 0, 0]))
    for _ in range(3):
        forward = special.logsumexp(forward[:, None] + log_moves, axis=0) + x[3]
    return special.logsumexp(forward)


def in_a_long_loop(x, _):
    level, total = 0.0, 0.0
    for t in np.tile(TIMES, 30):
        level = 0.5 * level + np.sqrt(np.exp(x[0]) * t)
        total += np.log(level - 4 * x[1]) if t > 0 else stats.norm.cdf(np.inf, level, np.exp(x[2]))
    return total


MODELS = {
    "in a long loop": in_a_long_loop,
    "an infinite limit": lambda x, _: np.log(stats.norm.cdf(LIMITS, x[0], np.exp(x[1]))).sum(),
    "censored lognormal": censored(stats.lognorm, 1),
    "censored weibull": censored(stats.weibull_min, 1),
    "censored gamma": censored(stats.gamma, 1),
    "censored t": censored(stats.t, 1),
    "censored log-logistic": censored(stats.fisk, 1),
    "truncnorm": lambda x, _: np.sum(
        stats.truncnorm.logpdf(0.4, -x[0] / (s := np.exp(x[1])), (LIMITS - x[0]) / s, x[0], s)
    ),
    "infinite cut points": lambda x, _: np.sum(
        np.log(np.diff(special.expit((np.r_[-np.inf, 0, x[0] ** 2, np.inf] - x[1]) * np.exp(x[2]))))
    ),
    "a root of zero": lambda x, _: np.sum(np.sqrt(np.exp(x[0]) * TIMES) + np.cbrt(x[1] * TIMES)),
    "a power of zero": lambda x, _: np.sum((TIMES * np.exp(x[0])) ** np.exp(x[1] - 1)),
    "a dose of zero": lambda x, _: np.sum(1 / (1 + (np.exp(x[0]) / TIMES) ** np.exp(x[1]))),
    "a log of zero": lambda x, _: np.sum(
        special.expit(np.exp(x[0]) * np.log(TIMES / np.exp(x[1])))
    ),
    "a kernel": lambda x, _: np.sum(np.exp(-np.sqrt(GAPS**2 / np.exp(x[0])))),
    "distances": lambda x, _: np.sum(np.linalg.norm(x[:, None, None] - x[:, None], axis=-1)),
    "hypot": lambda x, _: np.sum(np.hypot(x[0] * TIMES, x[1] * TIMES)),
    "arccos of one": lambda x, _: np.sum(np.arccos(np.cos(x[0] * TIMES / 30))),
    "expanded distances": expanded_distances,
    "a running product": lambda x, _: np.sum(np.cumprod(np.tile(TIMES[::-1], 2) * x[0] / 9)),
    "masked gaps": lambda x, _: np.nansum((GAPPY - x[0]) ** 2 * np.exp(x[1])),
    "dropped gaps": lambda x, _: np.sum(((GAPPY - x[0]) ** 2 / np.exp(x[1]))[~np.isnan(GAPPY)]),
    "a dropped row of a product": lambda x, _: np.nansum(np.sin(WIDE @ (x[0] * np.tri(40)))),
    "fmax": lambda x, _: np.sum(np.fmax(np.log(TIMES - 3 + x[0]), x[1])),
    "a clipped infinity": lambda x, _: np.sum(np.minimum(np.exp(x[0]) / TIMES, 5)),
    "a branch that overflows": lambda x, _: (
        x[1] if x[0] > -9 else np.sum(np.exp(60 * TIMES + x[0]) ** 3)
    ),
    "a branch that fails": lambda x, _: np.where(
        x[0] > -9, x[1], np.linalg.slogdet(np.eye(3) * np.exp(x[2]))[1] * np.log(-1 - x[3] ** 2)
    ),
    "impossible moves": forward_with_impossible_moves,
}


@pytest.mark.parametrize("name", MODELS)
def test_the_gradient_agrees_with_differences(name):
    points = -np.abs(POINTS[:3])
    assert np.isfinite(in_python(MODELS[name], points)).all()
    check_gradient(MODELS[name], points)
