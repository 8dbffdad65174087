title: Remaining life of pump bearings
model: model.py # Paths are relative to this file.
data: lifetimes.csv

parameters: # In the order of x.
  shape: {lower: 0}
  scale: {lower: 0}

starts: # Far apart, so that chains that disagree can be caught.
  low: {shape: 1, scale: 50}
  high: {shape: 4, scale: 100}

steps: 20000 # Per chain, with the burn-in.
burn_in: 2000
seeds: 8 # Chains per variant and start.

variants: # Leave this out to run `auto` alone.
  tuned: {proposal: auto}
  narrow: {proposal: random_walk, step: {distribution: norm, scale: 0.01}}
  logged:
    proposal: random_walk
    space: unconstrained
    step: {distribution: uniform, loc: -0.2, scale: 0.4}
  wide: {proposal: independence, candidate: {distribution: lognorm, s: 2, scale: 10}}
