"""What a chain says of itself once it has run."""

import math
from dataclasses import dataclass

from mhlab.proposals.auto.mode import Mode


@dataclass(frozen=True)
class ChainReport:
    """The costs include burn-in and tuning. The rest is about the steps after it."""

    acceptance_rate: float
    evaluations: int  # Of the density, alone or with its gradient.
    cost: int  # Every candidate, feasible or not, and GRADIENT_COST for each gradient.
    divergences: int  # Trajectories whose energy blew up or overflowed.
    boundary_hits: int  # Trajectories that met zero density.
    left_start: bool  # By the end of burn-in.
    choice: str  # The move that a self-tuning proposal arrived at.
    reason: str
    modes: tuple[Mode, ...]  # As the search weighed them.
    log_density: float = math.nan  # Its mean, to two decimals.
    first_log_density: float = math.nan  # As burn-in ended, likewise.
