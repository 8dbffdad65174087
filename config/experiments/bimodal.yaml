title: Claim W11, the time to cross between two modes
model: ../models/bimodal.py
parameters:
  x: {}
starts:
  left: {x: -4}
steps: 100000
burn_in: 0
seeds: 8
one_job: true
variants:
  sigma0.5: {proposal: random_walk, step: {distribution: norm, scale: 0.5}}
  sigma1: {proposal: random_walk, step: {distribution: norm, scale: 1}}
  sigma2: {proposal: random_walk, step: {distribution: norm, scale: 2}}
  sigma4: {proposal: random_walk, step: {distribution: norm, scale: 4}}
  sigma8: {proposal: random_walk, step: {distribution: norm, scale: 8}}
  sigma16: {proposal: random_walk, step: {distribution: norm, scale: 16}}
  sigma32: {proposal: random_walk, step: {distribution: norm, scale: 32}}
