title: Which proposal to use when
# In every target each coordinate has mean 0 and sd 1. So a chain's error is known, and the papers'
# proposals have one scale left to tune. tuning.py finds the best, and a test holds these to it.
#
# A name is TARGET.METHOD. Burn-in is a tenth of every run. Slow proposals run longer, and are
# thinned by far less than their IAT. The more coordinates are alike, the fewer seeds are needed.
# In one dimension, componentwise updates and hit-and-run are just the walk.
starts:
  aside: {x: 0.5} # A chain that never left the true mean would seem perfect.
steps: 10000
variants:
  normal_1.auto: &normal_1
    proposal: auto
    model: ../models/normal.py
    parameters: {x: {size: 1}}
    seeds: 150
  normal_1.hamiltonian: {<<: *normal_1, proposal: hamiltonian}
  normal_1.independence:
    {<<: *normal_1, proposal: independence, steps: 1000, seeds: 1000, candidate: {distribution: t, df: 5, scale: 0.98}}
  normal_1.walk:
    {<<: *normal_1, proposal: random_walk, steps: 2500, seeds: 1000, step: {distribution: norm, scale: 2.5}}

  normal_3.auto: &normal_3
    proposal: auto
    model: ../models/normal.py
    parameters: {x: {size: 3}}
    seeds: 64
  normal_3.hamiltonian: {<<: *normal_3, proposal: hamiltonian}
  normal_3.independence:
    {<<: *normal_3, proposal: independence, steps: 5000, candidate: {distribution: t, df: 5, scale: 0.94}}
  normal_3.walk:
    {<<: *normal_3, proposal: random_walk, steps: 2500, step: {distribution: norm, scale: 1.4}}
  normal_3.componentwise:
    {<<: *normal_3, proposal: componentwise, steps: 1000, step: {distribution: norm, scale: 2.5}}
  normal_3.hit_and_run:
    {<<: *normal_3, proposal: hit_and_run, steps: 2500, step: {distribution: norm, scale: 2.7}}

  normal_10.auto: &normal_10
    proposal: auto
    model: ../models/normal.py
    parameters: {x: {size: 10}}
    seeds: 24
  normal_10.hamiltonian: {<<: *normal_10, proposal: hamiltonian}
  normal_10.independence:
    {<<: *normal_10, proposal: independence, steps: 5000, candidate: {distribution: t, df: 5, scale: 0.91}}
  normal_10.walk:
    {<<: *normal_10, proposal: random_walk, step: {distribution: norm, scale: 0.76}}
  normal_10.componentwise:
    {<<: *normal_10, proposal: componentwise, steps: 2000, step: {distribution: norm, scale: 2.5}}
  normal_10.hit_and_run:
    {<<: *normal_10, proposal: hit_and_run, step: {distribution: norm, scale: 2.7}}

  normal_30.auto: &normal_30
    proposal: auto
    model: ../models/normal.py
    parameters: {x: {size: 30}}
    seeds: 12
  normal_30.hamiltonian: {<<: *normal_30, proposal: hamiltonian}
  normal_30.independence:
    {<<: *normal_30, proposal: independence, steps: 5000, candidate: {distribution: t, df: 5, scale: 0.9}}
  normal_30.walk:
    {<<: *normal_30, proposal: random_walk, steps: 20000, thin: 10, step: {distribution: norm, scale: 0.44}}
  normal_30.componentwise:
    {<<: *normal_30, proposal: componentwise, steps: 1000, step: {distribution: norm, scale: 2.5}}
  normal_30.hit_and_run:
    {<<: *normal_30, proposal: hit_and_run, steps: 20000, thin: 10, step: {distribution: norm, scale: 2.7}}

  normal_100.auto: &normal_100
    proposal: auto
    model: ../models/normal.py
    parameters: {x: {size: 100}}
    seeds: 8
  normal_100.hamiltonian: {<<: *normal_100, proposal: hamiltonian}
  normal_100.independence:
    {<<: *normal_100, proposal: independence, steps: 5000, candidate: {distribution: t, df: 5, scale: 0.9}}
  normal_100.walk:
    {<<: *normal_100, proposal: random_walk, steps: 20000, thin: 20, step: {distribution: norm, scale: 0.24}}
  normal_100.componentwise:
    {<<: *normal_100, proposal: componentwise, steps: 500, step: {distribution: norm, scale: 2.5}}
  normal_100.hit_and_run:
    {<<: *normal_100, proposal: hit_and_run, steps: 20000, thin: 20, step: {distribution: norm, scale: 2.7}}

  correlated.auto: &correlated
    proposal: auto
    model: ../models/correlated.py
    parameters: {x: {size: 10}}
    seeds: 48
  correlated.hamiltonian: {<<: *correlated, proposal: hamiltonian}
  correlated.independence:
    {<<: *correlated, proposal: independence, thin: 5, candidate: {distribution: t, df: 5, scale: 0.62}}
  correlated.walk:
    {<<: *correlated, proposal: random_walk, steps: 50000, thin: 50, step: {distribution: norm, scale: 0.32}}
  correlated.componentwise:
    {<<: *correlated, proposal: componentwise, steps: 6000, step: {distribution: norm, scale: 0.85}}
  correlated.hit_and_run:
    {<<: *correlated, proposal: hit_and_run, steps: 50000, thin: 50, step: {distribution: norm, scale: 1.05}}

  bimodal.auto: &bimodal
    proposal: auto
    model: ../models/bimodal.py
    parameters: {x: {size: 5}}
    seeds: 100
  bimodal.hamiltonian: {<<: *bimodal, proposal: hamiltonian}
  bimodal.independence:
    {<<: *bimodal, proposal: independence, steps: 7500, thin: 5, candidate: {distribution: t, df: 5, scale: 1.05}}
  bimodal.walk:
    {<<: *bimodal, proposal: random_walk, steps: 25000, thin: 10, step: {distribution: norm, scale: 1.4}}
  bimodal.componentwise:
    {<<: *bimodal, proposal: componentwise, steps: 2000, step: {distribution: norm, scale: 3.0}}
  bimodal.hit_and_run:
    {<<: *bimodal, proposal: hit_and_run, steps: 25000, thin: 10, step: {distribution: norm, scale: 4.3}}

  hierarchical.auto: &hierarchical
    proposal: auto
    model: ../models/hierarchical.py
    parameters: {mu: {}, log_tau: {}, theta: {size: 30}}
    starts: {aside: {mu: 0.5, log_tau: 0.5, theta: 0.5}}
    seeds: 56
  hierarchical.hamiltonian: {<<: *hierarchical, proposal: hamiltonian}
  hierarchical.independence:
    {<<: *hierarchical, proposal: independence, steps: 7500, thin: 5, candidate: {distribution: t, df: 5, scale: 0.8}}
  hierarchical.walk:
    {<<: *hierarchical, proposal: random_walk, steps: 25000, thin: 20, step: {distribution: norm, scale: 0.3}}
  hierarchical.componentwise:
    {<<: *hierarchical, proposal: componentwise, steps: 1500, step: {distribution: norm, scale: 1.5}}
  hierarchical.hit_and_run:
    {<<: *hierarchical, proposal: hit_and_run, steps: 25000, thin: 20, step: {distribution: norm, scale: 1.9}}

  curved.auto: &curved
    proposal: auto
    model: ../models/curved.py
    parameters: {along: {}, across: {}}
    starts: {aside: {along: 0.5, across: 0.5}}
    seeds: 100
  curved.hamiltonian: {<<: *curved, proposal: hamiltonian}
  curved.independence:
    {<<: *curved, proposal: independence, steps: 5000, candidate: {distribution: t, df: 5, scale: 1.8}}
  curved.walk:
    {<<: *curved, proposal: random_walk, thin: 5, step: {distribution: norm, scale: 2.2}}
  curved.componentwise:
    {<<: *curved, proposal: componentwise, thin: 5, step: {distribution: norm, scale: 1.2}}
  curved.hit_and_run:
    {<<: *curved, proposal: hit_and_run, thin: 5, step: {distribution: norm, scale: 5.0}}

  heavy_tailed.auto: &heavy_tailed
    proposal: auto
    model: ../models/heavy_tailed.py
    parameters: {x: {size: 10}}
    seeds: 48
  heavy_tailed.hamiltonian: {<<: *heavy_tailed, proposal: hamiltonian}
  heavy_tailed.independence:
    {<<: *heavy_tailed, proposal: independence, steps: 2500, seeds: 200, candidate: {distribution: t, df: 5, scale: 1.25}}
  heavy_tailed.walk:
    {<<: *heavy_tailed, proposal: random_walk, steps: 20000, thin: 10, step: {distribution: norm, scale: 0.9}}
  heavy_tailed.componentwise:
    {<<: *heavy_tailed, proposal: componentwise, steps: 2000, step: {distribution: norm, scale: 3.0}}
  heavy_tailed.hit_and_run:
    {<<: *heavy_tailed, proposal: hit_and_run, steps: 20000, thin: 10, step: {distribution: norm, scale: 3.7}}
