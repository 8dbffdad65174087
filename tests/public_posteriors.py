"""Models for public data sets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln

FREE, POSITIVE = (None, None), (0, None)


@dataclass(frozen=True)
class Posterior:
    log_density: Callable[[Any, Any], Any]
    names: list[str]
    bounds: list[tuple[float | None, float | None]]
    starts: list[list[float]]


def mixture(x: Any, data: Any) -> Any:
    first, second = np.exp(-2 * (data.y - 7) ** 2), np.exp(-2 * (data.y - 10) ** 2)
    return np.log(x[0] * first + (1 - x[0]) * second).sum()


def pumps(x: Any, data: Any) -> Any:
    alpha, beta, rates = x[0], x[1], x[2:]
    counts = data.failures * np.log(rates) - rates * data.khours
    spread = alpha * np.log(beta) - gammaln(alpha) + (alpha - 1) * np.log(rates) - beta * rates
    return np.sum(counts + spread) - alpha - 0.9 * np.log(beta) - beta


def eight_schools(x: Any, data: Any) -> Any:
    z, mu, tau = x[:8], x[8], x[9]
    errors = (data.y - mu - tau * z) / data.sigma
    return -0.5 * (errors @ errors + z @ z + (mu / 5) ** 2) - np.log1p((tau / 5) ** 2)


def kidiq(x: Any, data: Any) -> Any:
    errors = (data.kid_score - x[0] - x[1] * data.mom_iq) / x[2]
    return -0.5 * errors @ errors - errors.size * np.log(x[2]) - np.log1p((x[2] / 2.5) ** 2)


POSTERIORS = {
    "mixture": Posterior(mixture, ["weight"], [(0, 1)], [[0.01], [0.99]]),
    "pumps": Posterior(
        pumps,
        ["alpha", "beta", *(f"rate[{i}]" for i in range(10))],
        [POSITIVE] * 12,
        [[0.1] * 12, [5] * 12],
    ),
    "eight_schools": Posterior(
        eight_schools,
        [*(f"z[{i}]" for i in range(8)), "mu", "tau"],
        [FREE] * 9 + [POSITIVE],
        [[-2] * 8 + [-10, 0.1], [2] * 8 + [20, 20]],
    ),
    "kidiq": Posterior(
        kidiq, ["beta1", "beta2", "sigma"], [FREE, FREE, POSITIVE], [[0, 0, 1], [100, -2, 100]]
    ),
}
