"""When chains count as converged (Vehtari et al. 2021)."""

MAX_R_HAT = 1.01
MIN_ESS = 400  # Bulk and tail, over all chains.
