title: How much the reading of chen2018's prior matters
model: ../models/chen2018.py
data:
  function: ../models/chen2018.py:generate
  arguments: {size: 10, sample_mean: 5.0981}
parameters:
  mu: {}
starts:
  0: {mu: 0}
steps: 10000
burn_in: 1000
seeds: 100
one_job: true
variants:
  centred_on_0: &walk
    proposal: random_walk
    step: {distribution: norm, scale: 0.7071067811865476}
  centred_on_5:
    <<: *walk
    model: ../models/chen2018_centred_prior.py
