title: Claims W3 and W4, two wrong ways to treat a candidate outside [0, 1]
model: ../models/wang2016_unchecked.py
data:
  function: ../models/wang2016.py:generate
  arguments: {first_component: 65, tolerance: 0.0005}
parameters:
  theta: {}
starts:
  0: {theta: 1e-9}
steps: 10000
burn_in: 100
seeds: 100
variants:
  unchecked_a1:
    proposal: random_walk
    step: {distribution: uniform, loc: -1, scale: 2}
  unchecked_a8:
    proposal: random_walk
    step: {distribution: uniform, loc: -8, scale: 16}
  reset_a1: &reset
    proposal: custom
    class: ../models/wang2016_reset.py:ResetWalk
    arguments: {reach: 1}
    model: ../models/wang2016_reset.py
    parameters:
      theta: {lower: 0, upper: 1}
  reset_a8:
    <<: *reset
    arguments: {reach: 8}
