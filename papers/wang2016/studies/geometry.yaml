title: Claim W12, componentwise updates and hit-and-run, each beside walks of several sizes
starts:
  inside: {x: 0}
steps: 11000
burn_in: 1000
# A name is TARGET.METHOD. The best of a target's walks stands for the tuned walk.
# Slow chains are thinned by far less than their IAT, to save room.
variants:
  correlated.componentwise: &correlated
    proposal: componentwise
    model: ../models/correlated_normal.py
    parameters: {x: {size: 50}}
    step: {distribution: norm, scale: 1.9}
    starts: {inside: {x: 1}}
    steps: 5000 # Sweeps.
    burn_in: 100
    seeds: 24
  correlated.joint: {<<: *correlated, proposal: random_walk, seeds: 8}
  correlated.walk_small: &walk
    <<: *correlated
    proposal: random_walk
    step: {distribution: norm, scale: 0.17}
    steps: 20000
    burn_in: 2000
    thin: 20
  correlated.walk_medium: {<<: *walk, step: {distribution: norm, scale: 0.26}}
  correlated.walk_large: {<<: *walk, step: {distribution: norm, scale: 0.38}}

  thin_box.hit_and_run: &box
    proposal: hit_and_run
    model: ../models/flat.py
    parameters: {x: {size: 2}}
    constraints: {A: [[1, 1], [-1, -1], [1, -1], [-1, 1]], b: [1, 1, 0.02, 0.02]}
    seeds: 400
    thin: 10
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
    thin: 10
  simplex.walk_small: &simplex_walk {<<: *simplex, proposal: random_walk, step: {distribution: norm, scale: 0.025}}
  simplex.walk_medium: {<<: *simplex_walk, step: {distribution: norm, scale: 0.045}}
  simplex.walk_large: {<<: *simplex_walk, step: {distribution: norm, scale: 0.075}}
