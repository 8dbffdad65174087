title: Claim W9, efficiency against acceptance for a normal walk on N(0, I)
model: ../models/standard_normal.py
starts:
  centre: {x: 0}
steps: 4400
burn_in: 400
one_job: true
# In d dimensions the step's sd is a length over sqrt(d). Coordinates are pooled, so more of them
# need fewer seeds.
variants:
  d1_length0.6: &d1
    proposal: random_walk
    parameters: {x: {size: 1}}
    seeds: 1200
    step: {distribution: norm, scale: 0.6}
  d1_length1: {<<: *d1, step: {distribution: norm, scale: 1}}
  d1_length1.6: {<<: *d1, step: {distribution: norm, scale: 1.6}}
  d1_length2.4: {<<: *d1, step: {distribution: norm, scale: 2.4}}
  d1_length3.2: {<<: *d1, step: {distribution: norm, scale: 3.2}}
  d1_length4.5: {<<: *d1, step: {distribution: norm, scale: 4.5}}
  d1_length8: {<<: *d1, step: {distribution: norm, scale: 8}}
  d2_length0.6: &d2
    proposal: random_walk
    parameters: {x: {size: 2}}
    seeds: 600
    step: {distribution: norm, scale: 0.424}
  d2_length1: {<<: *d2, step: {distribution: norm, scale: 0.707}}
  d2_length1.6: {<<: *d2, step: {distribution: norm, scale: 1.13}}
  d2_length2.4: {<<: *d2, step: {distribution: norm, scale: 1.7}}
  d2_length3.2: {<<: *d2, step: {distribution: norm, scale: 2.26}}
  d2_length4.5: {<<: *d2, step: {distribution: norm, scale: 3.18}}
  d5_length0.6: &d5
    proposal: random_walk
    parameters: {x: {size: 5}}
    seeds: 240
    step: {distribution: norm, scale: 0.268}
  d5_length1: {<<: *d5, step: {distribution: norm, scale: 0.447}}
  d5_length1.6: {<<: *d5, step: {distribution: norm, scale: 0.716}}
  d5_length2.4: {<<: *d5, step: {distribution: norm, scale: 1.07}}
  d5_length3.2: {<<: *d5, step: {distribution: norm, scale: 1.43}}
  d5_length4.5: {<<: *d5, step: {distribution: norm, scale: 2.01}}
  d10_length0.6: &d10
    proposal: random_walk
    parameters: {x: {size: 10}}
    seeds: 120
    step: {distribution: norm, scale: 0.19}
  d10_length1: {<<: *d10, step: {distribution: norm, scale: 0.316}}
  d10_length1.6: {<<: *d10, step: {distribution: norm, scale: 0.506}}
  d10_length2.4: {<<: *d10, step: {distribution: norm, scale: 0.759}}
  d10_length3.2: {<<: *d10, step: {distribution: norm, scale: 1.01}}
  d10_length4.5: {<<: *d10, step: {distribution: norm, scale: 1.42}}
  d20_length0.6: &d20
    proposal: random_walk
    parameters: {x: {size: 20}}
    seeds: 60
    step: {distribution: norm, scale: 0.134}
  d20_length1: {<<: *d20, step: {distribution: norm, scale: 0.224}}
  d20_length1.6: {<<: *d20, step: {distribution: norm, scale: 0.358}}
  d20_length2.4: {<<: *d20, step: {distribution: norm, scale: 0.537}}
  d20_length3.2: {<<: *d20, step: {distribution: norm, scale: 0.716}}
  d20_length4.5: {<<: *d20, step: {distribution: norm, scale: 1.01}}
