title: Remaining life of pump bearings
model: weibull.py # Paths are relative to this file.
data: lifetimes.csv
columns: {status: [Failed, Running]} # Any other word there is an error.

parameters:
  shape: {lower: 0}
  scale: {lower: 0}

steps: 10000 # Per chain, with the burn-in.
seeds: 2 # Chains per variant and start.

variants: # Leave this out to run `auto` alone.
  tuned: {proposal: auto}
  logged: # Another sampler of the same model.
    proposal: random_walk
    space: unconstrained
    step: {distribution: norm, scale: 0.25}
  lognormal: # A rival model.
    model: lognormal.py
    parameters:
      typical_life: {lower: 0}
      spread: {lower: 0}
