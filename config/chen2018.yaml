title: >-
  Chen Mengcheng, Fang Wei, Yang Chao and Xie Li (2018). Bayesian Statistics and MCMC Method: Matlab
  Programming for Metropolis-Hastings (M-H) Algorithm. Journal of East China Jiaotong University 35(1), 1-8.
model: models/chen2018.py
data:
  function: models/chen2018.py:generate
  arguments: {size: 10, sample_mean: 5.0981}
parameters:
  mu: {}
starts:
  0: {mu: 0}
  5.0981: {mu: 5.0981}
  10: {mu: 10}
steps: 10000
burn_in: 1000
seeds: 1000

variants:
  independence_normal:
    proposal: independence
    candidate: {distribution: norm, loc: 5.0981, scale: 0.31622776601683794} # variance 0.1
  independence_uniform:
    proposal: independence
    candidate: {distribution: uniform, loc: 0, scale: 10}
    parameters:
      mu: {lower: 0, upper: 10}
  walk_normal:
    proposal: random_walk
    step: {distribution: norm, scale: 0.7071067811865476} # variance 0.5
  walk_uniform:
    proposal: random_walk
    step: {distribution: uniform, loc: -0.5, scale: 1}
  auto: # Ours, not the paper's.
    proposal: auto

# The report fills in each {{ ... }} from the study and its results.
readings:
  - topic: The data
    reading: "{{ table | length }} normal draws, shifted to the published mean {{ table.y.mean() | number(5) }}"
    why: The mean is sufficient, so the posterior is the paper's whatever the draws are.
  - topic: The prior's location and scale
    reading: The standard Student-t
    why: That is the plain meaning. The table of prior locations shows what centring it would change.
  - topic: The uniform proposal
    reading: "{{ variants.independence_uniform | proposal }}, with the parameter bounded to that range"
    why: It is the range of the paper's trace axis.
  - topic: The start
    reading: "{{ variants.walk_normal.starts | first }} in the figures; every table has {{ variants.walk_normal.starts | join(', ') }}"
    why: >-
      Our copy lacks the main program. A Matlab tutorial with the same function names and the same
      sample mean starts there.
