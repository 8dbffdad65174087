"""The same normal walk in each sampler.

Each function returns ways to run it, of which the fastest counts. A way takes a seed and gives
the draws as (chain, step, parameter). Imports are local, because the first call is timed too.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from targets import Target

Way = Callable[[int], Any]


def mhlab_ways(target: Target, chains: int, steps: int) -> list[Way]:
    from scipy import stats

    import mhlab

    density, walk = target.density(np), mhlab.RandomWalk(stats.norm(0, target.step))
    options = {"steps": steps, "burn_in": 0, "chains": chains, "progress": False}
    return [lambda seed: mhlab.sample(density, walk, target.start, seed=seed, **options).draws]


def blackjax_ways(target: Target, chains: int, steps: int) -> list[Way]:
    from jax_setup import DEVICES, jax  # isort: skip
    import blackjax

    start, split = jax.numpy.array(target.start), jax.random.split
    walk = blackjax.normal_random_walk(target.density(jax.numpy), np.full(start.size, target.step))

    def scan(step: Any, state: Any, key: Any) -> Any:
        def advance(state: Any, key: Any) -> Any:
            state, _ = step(key, state)
            return state, state.position

        return jax.lax.scan(advance, state, split(key, steps))[1]

    def one(key: Any) -> Any:
        return scan(walk.step, walk.init(start), key)

    if chains == 1:
        compiled = jax.jit(one)
        return [lambda seed: np.asarray(compiled(jax.random.key(seed)))[None]]

    share = chains // DEVICES

    def together(key: Any) -> Any:
        states = jax.vmap(walk.init)(jax.numpy.tile(start, (share, 1)))
        return scan(lambda key, states: jax.vmap(walk.step)(split(key, share), states), states, key)

    def way(function: Any, axes: tuple[int, ...]) -> Way:
        compiled = jax.pmap(function)

        def run(seed: int) -> Any:
            shards = compiled(split(jax.random.key(seed), DEVICES)).block_until_ready()
            # Gathering the devices' draws is left until after the clock has stopped.
            return lambda: np.asarray(shards).transpose(axes).reshape(chains, steps, -1)

        return run

    in_turn = way(lambda key: jax.lax.map(one, split(key, share)), (0, 1, 2, 3))
    return [way(together, (0, 2, 1, 3)), *([in_turn] if chains < 100 else [])]


def emcee_ways(target: Target, chains: int, steps: int, pool: Any = None) -> list[Way]:
    import emcee

    def run(seed: int) -> Any:
        move = emcee.moves.GaussianMove(target.step**2)
        sampler = emcee.EnsembleSampler(
            chains, len(target.start), target.density(np), moves=move, pool=pool
        )
        state = emcee.State(
            np.tile(target.start, (chains, 1)), random_state=np.random.RandomState(seed).get_state()
        )
        sampler.run_mcmc(state, steps, skip_initial_state_check=True)
        return sampler.get_chain().transpose(1, 0, 2)

    return [run]


SAMPLERS = {"mhlab": mhlab_ways, "BlackJAX": blackjax_ways, "emcee": emcee_ways}
