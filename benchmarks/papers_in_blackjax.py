"""The peer of the pipeline: the papers' chains and summary table, in tuned BlackJAX and ArviZ."""

import sys
from functools import cache
from typing import Any

from jax_setup import DEVICES, jax  # isort: skip
import blackjax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from targets import chen, mixture_terms, wang_logit

SEEDS, STEPS, KEPT = 1_000, 10_000, 8
FIRST, SECOND = mixture_terms()
split = jax.random.split


def wang(x: Any) -> Any:
    inside = (x[0] > 0) & (x[0] < 1)
    return jnp.where(inside, jnp.log(x[0] * FIRST + (1 - x[0]) * SECOND).sum(), -jnp.inf)


def beta_2_10(x: Any) -> Any:
    return jnp.log(x[0]) + 9 * jnp.log1p(-x[0])


def draw_beta_2_10(key: Any) -> Any:
    """As the second smallest of 11 uniforms. JAX's own beta sampler is many times slower."""
    u = jax.random.uniform(key, (2,))
    return 1 - jnp.exp(jnp.log(u[:1]) / 11 + jnp.log(u[1:]) / 10)


def uniform(key: Any, lower: Any, upper: Any) -> Any:
    return jax.random.uniform(key, (1,), minval=lower, maxval=upper)


def independent(density: Any, draw: Any, log_q: Any = None) -> Any:
    # BlackJAX asks for the density of going from the first state to the second.
    correction = log_q and (lambda _, to: log_q(to.position))
    return lambda _: blackjax.irmh(density, draw, correction)


def uniform_walk(density: Any) -> Any:
    """The reach is an argument, so that walks on one density share their compiled code."""
    return lambda reach: blackjax.additive_step_random_walk(
        density, lambda key, _: uniform(key, -reach, reach)
    )


NATURAL, LOGIT = uniform_walk(wang), uniform_walk(wang_logit(jnp))
VARIANTS = {
    "independence_normal": (
        independent(
            chen(jnp),
            lambda key: 5.0981 + 0.1**0.5 * jax.random.normal(key, (1,)),
            lambda x: -5 * (x[0] - 5.0981) ** 2,
        ),
        0,
    ),
    "independence_uniform": (independent(chen(jnp), lambda key: uniform(key, 0, 10)), 0),
    "walk_normal": (lambda _: blackjax.normal_random_walk(chen(jnp), jnp.array([0.5**0.5])), 0),
    "walk_uniform": (uniform_walk(chen(jnp)), 0.5),
    "beta_1_1": (independent(wang, lambda key: uniform(key, 0, 1)), 0),
    "beta_2_10_prior": (
        independent(lambda x: wang(x) + beta_2_10(x), draw_beta_2_10, beta_2_10),
        0,
    ),
    "beta_2_10": (independent(wang, draw_beta_2_10, beta_2_10), 0),
    "walk_a1": (NATURAL, 1),
    "walk_a8": (NATURAL, 8),
    "logit_b1": (LOGIT, 1),
    "logit_b10": (LOGIT, 10),
    "logit_b001": (LOGIT, 0.01),
}


@cache
def compiled(make: Any, burn_in: int) -> Any:
    def run(key: Any, start: Any, reach: Any) -> Any:
        sampler, share = make(reach), SEEDS // DEVICES

        def advance(states: Any, key: Any) -> Any:
            states, info = jax.vmap(sampler.step)(split(key, share), states)
            return states, (states.position[:, 0], info.is_accepted)

        states = jax.vmap(sampler.init)(jnp.full((share, 1), start))
        draws, accepted = (a[burn_in:] for a in jax.lax.scan(advance, states, split(key, STEPS))[1])
        draws = jax.nn.sigmoid(draws) if make is LOGIT else draws
        return draws.mean(0), draws.std(0, ddof=1), accepted.mean(0), draws[:, :KEPT].T

    return jax.pmap(run, in_axes=(0, None, None))


def summary() -> pd.DataFrame:
    rows = []
    for index, (name, (make, reach)) in enumerate(VARIANTS.items()):
        starts = (0, 5.0981, 10) if index < 4 else (0, 1) if make is LOGIT else (1e-9, 1 - 1e-9)
        run, kept, own = compiled(make, 1_000 if index < 4 else 100), [], []
        for start in starts:
            keys = split(jax.random.key(len(rows) + len(own)), DEVICES)
            means, sds, rates, draws = map(np.asarray, run(keys, float(start), float(reach)))
            kept.append(draws[0])
            ess = np.median(array_stats.ess(draws[0][:, None], method="mean"))
            moments = {"mean": means.mean(), "sd": sds.mean(), "mean_spread": means.std(ddof=1)}
            own.append(
                {"variant": name, "start": start, **moments, "acceptance": rates.mean(), "ess": ess}
            )
        pooled = np.concatenate(kept)
        diagnostics = {
            "r_hat": array_stats.rhat(pooled),
            "ess_bulk": array_stats.ess(pooled),
            "ess_tail": array_stats.ess(pooled, method="tail", prob=(0.05, 0.95)),
        }
        rows += [row | diagnostics for row in own]
    return pd.DataFrame(rows)


if __name__ == "__main__":
    summary().to_csv(sys.argv[1], index=False)
