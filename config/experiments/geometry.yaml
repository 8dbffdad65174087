title: Claim W12, componentwise updates and hit-and-run, each beside walks of several sizes
starts:
  inside: {x: 0}
steps: 11000
burn_in: 1000
seeds: 48
one_job: true
# A name is TARGET.METHOD. The best of a target's walks stands for the tuned walk.
variants:
  independent.walk_small: &independent
    proposal: random_walk
    model: ../models/standard_normal.py
    parameters: {x: {size: 20}}
    step: {distribution: norm, scale: 0.35}
  independent.walk_medium: {<<: *independent, step: {distribution: norm, scale: 0.53}}
  independent.walk_large: {<<: *independent, step: {distribution: norm, scale: 0.75}}
  independent.componentwise:
    <<: *independent
    proposal: componentwise
    step: {distribution: norm, scale: 2.4}
    steps: 1100
    burn_in: 100

  correlated.walk_small: &correlated
    <<: *independent
    model: ../models/correlated_normal.py
    step: {distribution: norm, scale: 0.28}
  correlated.walk_medium: {<<: *correlated, step: {distribution: norm, scale: 0.42}}
  correlated.walk_large: {<<: *correlated, step: {distribution: norm, scale: 0.6}}
  correlated.componentwise:
    <<: *correlated
    proposal: componentwise
    step: {distribution: norm, scale: 1.9}
    steps: 1100
    burn_in: 100

  thin_box.hit_and_run: &box
    proposal: hit_and_run
    model: ../models/flat.py
    parameters: {x: {size: 2}}
    constraints: {A: [[1, 1], [-1, -1], [1, -1], [-1, 1]], b: [1, 1, 0.02, 0.02]}
    seeds: 400
  thin_box.walk_small: &box_walk {<<: *box, proposal: random_walk, step: {distribution: norm, scale: 0.15}}
  thin_box.walk_medium: {<<: *box_walk, step: {distribution: norm, scale: 0.45}}
  thin_box.walk_large: {<<: *box_walk, step: {distribution: norm, scale: 1.2}}

  simplex.hit_and_run: &simplex
    proposal: hit_and_run
    model: ../models/flat.py
    parameters: {x: {size: 10, lower: 0}}
    constraints: {A: [[1, 1, 1, 1, 1, 1, 1, 1, 1, 1]], b: [1]}
    starts: {inside: {x: 0.09}}
    seeds: 96
  simplex.walk_small: &simplex_walk {<<: *simplex, proposal: random_walk, step: {distribution: norm, scale: 0.025}}
  simplex.walk_medium: {<<: *simplex_walk, step: {distribution: norm, scale: 0.045}}
  simplex.walk_large: {<<: *simplex_walk, step: {distribution: norm, scale: 0.075}}
