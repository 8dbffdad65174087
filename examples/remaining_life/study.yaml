title: Remaining life of pump bearings
model: weibull.py # Paths are relative to this file.
data: lifetimes.csv
columns: {status: [Failed, Running]} # Any other word there is an error.

parameters:
  shape: {lower: 0}
  scale: {lower: 0}

quantities: # How the report names things.
  median_remaining_life: {label: Median life left at age 60, unit: months}
  chance_to_fail_within_a_year: {label: Chance of failing in the next year}
  shape: {label: Weibull shape}
  scale: {label: Weibull scale, unit: months}
  typical_life: {label: Median life, unit: months}
  spread: {label: Spread of log life}
  survival: {label: Survival}
  months: {label: Age, unit: months}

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
