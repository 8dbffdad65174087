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
  auto: # Ours, not the paper's. No published number is judged by its seeds, so few will do.
    proposal: auto
    seeds: 50
