"""Chooses among moves by running each for a few steps: how far does it travel for its cost?"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.proposals.base import Fixed, WarmUpChain, longest_window

_TRIAL_SHARE = 0.08  # Of the burn-in. The usual 80 steps measure a move within a factor of 2,
_ADVANTAGE = 3.0  # so a later one must do this much better to replace an earlier one.


class _Entry(NamedTuple):
    name: str
    tune: Callable[[int], Fixed]
    # What it did in its trial, frozen. The arrays have a number per coordinate.
    squared_jumps: Floats  # Their mean.
    variances: Floats
    cost: float  # Of a step.
    ceiling: float  # On its efficiency, if more is known of it than the trial can show.


class Contest:
    """If the chain's burn-in is too short for a trial, the first move wins."""

    def __init__(self, chain: WarmUpChain) -> None:
        self._chain, self._burn_in = chain, chain.steps_left
        self._trial_steps = min(
            int(_TRIAL_SHARE * self._burn_in), longest_window(chain.surface.target.support)
        )
        self._entries: list[_Entry] = []

    def could_be_won_at(self, cost: float) -> bool:
        """By a move that hopes to make an effective draw for so much."""
        if not self._entries:
            return True
        return self._trial_steps > 0 and 1 / cost > self._efficiencies().max()

    def enter(
        self, name: str, tune: Callable[[int], Fixed], share: float, ceiling: float = 1.0
    ) -> None:
        """`tune` may take so many steps, and gives the frozen move. It first gets this share."""
        chain, steps = self._chain, self._trial_steps
        kernel = tune(int(share * self._burn_in) if steps else 0)
        states, cost = chain.state[None], chain.surface.cost
        if steps:
            states = np.vstack([states, chain.run(kernel, steps).states])
        squared_jumps = np.square(np.diff(states, axis=0)).sum(axis=0) / max(steps, 1)
        cost = (chain.surface.cost - cost) / max(steps, 1)
        self._entries.append(_Entry(name, tune, squared_jumps, states.var(axis=0), cost, ceiling))

    def finish(self) -> tuple[str, Callable[[int], Fixed], str]:
        """The winner's name, its `tune`, and a clause on its trial."""
        rates, best = self._efficiencies(), 0
        for later in range(1, len(rates)):
            best = later if rates[later] >= _ADVANTAGE * rates[best] else best
        scores = ", ".join(
            f"{1000 * rate:,.1f} by the {entry.name} move"
            for entry, rate in zip(self._entries, rates, strict=True)
        )
        outcome = f"in trials, the effective draws for a cost of 1,000 were {scores}"
        winner = self._entries[best]
        return winner.name, winner.tune, outcome if self._trial_steps else ""

    def _efficiencies(self) -> Floats:
        """Each move's effective draws per unit of cost, in its slowest coordinate.

        They follow from the mean squared jump, as if the chain were autoregressive. A slow move
        sees too small a variance, so all are held to the largest. A sweep may pass over a
        coordinate in every step by chance, so only those that moved count.
        """
        variances = np.max([entry.variances for entry in self._entries], axis=0)
        jumps = np.array([entry.squared_jumps for entry in self._entries])
        moved, ratios = jumps > 0, np.nan_to_num(jumps / (2 * variances))
        travels = ratios.min(axis=1, where=moved, initial=1.0) * moved.any(axis=1)
        measured = travels / (2 - travels) / [entry.cost for entry in self._entries]
        return np.asarray(np.minimum(measured, [entry.ceiling for entry in self._entries]))
