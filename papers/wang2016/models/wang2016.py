"""wang2016: the weight of the first of two known normal components, under a U(0, 1) prior."""

from typing import Any

import numpy as np

from mhlab.arrays import Floats

SIZE, TRUE_WEIGHT = 100, 0.7
MEANS, SD = (6.0, 9.0), 0.5
NODES, WEIGHTS = np.polynomial.legendre.leggauss(SIZE // 2 + 1)


def draw(rng: np.random.Generator) -> tuple[Any, Floats]:
    """By composition: pick a component, then draw from it."""
    first = rng.random(SIZE) < TRUE_WEIGHT
    return first, rng.normal(np.where(first, *MEANS), SD)


def components(y: Floats) -> list[Floats]:
    return [np.exp(-0.5 * ((y - mean) / SD) ** 2) / (SD * np.sqrt(2 * np.pi)) for mean in MEANS]


def posterior_mean(y: Floats) -> float:
    """Exact, since the likelihood is a polynomial of degree SIZE in the weight."""
    theta, (first, second) = (NODES[:, None] + 1) / 2, components(y)
    likelihood = np.prod(theta * first + (1 - theta) * second, axis=1)
    return np.average(theta[:, 0], weights=WEIGHTS * likelihood)


def generate(first_component, tolerance=np.inf):
    """From the first seed with this count, and a posterior mean close to that count's Beta."""
    for seed in range(10_000):
        first, y = draw(np.random.default_rng(seed))
        beta_mean = (first_component + 1) / (SIZE + 2)
        if first.sum() == first_component and abs(posterior_mean(y) - beta_mean) <= tolerance:
            return {"y": y, "component": np.where(first, 1, 2), "seed": seed}
    raise ValueError("no seed gives such a sample")


def prepare(table):
    first, second = components(table["y"].to_numpy())
    return {"first": first, "second": second}


def log_density(x: Any, data: Any) -> float:
    return np.log(x[0] * data.first + (1 - x[0]) * data.second).sum()
