"""The benchmark's densities. Each is written once, for `xp` = numpy or jax.numpy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Target:
    density: Callable[[Any], Callable[[Any], Any]]
    start: list[float]
    step: float  # The sd of the normal walk.


def mixture_terms() -> tuple[Any, Any]:
    rng = np.random.default_rng(12)
    y = rng.normal(np.where(rng.random(100) < 0.7, 6, 9), 0.5)
    return np.exp(-2 * (y - 6) ** 2), np.exp(-2 * (y - 9) ** 2)


def chen(xp: Any) -> Callable[[Any], Any]:
    return lambda x: -5 * (x[0] - 5.0981) ** 2 - 3 * xp.log1p(x[0] ** 2 / 5)


def wang_logit(xp: Any) -> Callable[[Any], Any]:
    first, second = mixture_terms()

    def density(x: Any) -> Any:
        theta = 1 / (1 + xp.exp(-x[0]))
        return xp.log(theta * first + (1 - theta) * second).sum() + xp.log(theta * (1 - theta))

    return density


def correlated(_xp: Any) -> Callable[[Any], Any]:
    precision = np.linalg.inv(0.5 ** np.abs(np.subtract.outer(np.arange(10), np.arange(10))))
    return lambda x: -0.5 * x @ precision @ x


def pair(xp: Any) -> Callable[[Any], Any]:
    """The mean and log sd of 20 normal values, from their sums."""
    return lambda x: -20 * x[1] - 10 * (1 + (x[0] - 1) ** 2) * xp.exp(-2 * x[1])


def regression(kind: str, rows: int = 1_000) -> Callable[[Any], Callable[[Any], Any]]:
    rng = np.random.default_rng(0)
    design = rng.normal(size=(rows, 3))
    signal = design @ [0.5, -1.0, 0.3]
    y, success = signal + rng.normal(size=rows), rng.logistic(size=rows) < signal
    times, failed = np.minimum(life := rng.weibull(2, rows), 1.2), life < 1.2

    def density(xp: Any) -> Callable[[Any], Any]:
        def linear(x: Any) -> Any:
            residuals = y - design @ x[:3]
            return -rows * x[3] - 0.5 * xp.sum((residuals / xp.exp(x[3])) ** 2)

        def logistic(x: Any) -> Any:
            eta = design @ x
            return xp.sum(success * eta - xp.log1p(xp.exp(eta)))

        def weibull(x: Any) -> Any:
            shape, scale = xp.exp(x[0]), xp.exp(x[1])
            ratio = times / scale
            return xp.sum(
                failed * (xp.log(shape / scale) + (shape - 1) * xp.log(ratio)) - ratio**shape
            )

        return {"linear": linear, "logistic": logistic, "Weibull": weibull}[kind]

    return density


TARGETS = {
    "A": Target(chen, [5.0], 0.7),
    "B": Target(wang_logit, [0.6], 0.5),
    "C": Target(correlated, [0.0] * 10, 0.55),
    "D": Target(pair, [1.0, 0.0], 0.3),
    "linear": Target(regression("linear"), [0.5, -1.0, 0.3, 0.0], 0.03),
    "logistic": Target(regression("logistic"), [0.5, -1.0, 0.3], 0.1),
    "Weibull": Target(regression("Weibull"), [0.7, 0.0], 0.04),
}
