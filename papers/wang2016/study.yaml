title: >-
  Wang Bingcan and Wei Yanhua (2016). Selection and comparison of proposal distributions for the M-H
  algorithm (in Chinese). Statistics & Decision 2016(20), 22-25.
model: models/wang2016.py
data:
  function: models/wang2016.py:generate
  arguments: {first_component: 65, tolerance: 0.0005}
parameters:
  theta: {lower: 0, upper: 1}
starts:
  0: {theta: 1e-9}
  1: {theta: 0.999999999}
steps: 10000
burn_in: 100
seeds: 1000

variants:
  beta_1_1:
    proposal: independence
    candidate: {distribution: beta, a: 1, b: 1}
  beta_2_10_prior:
    proposal: independence
    candidate: {distribution: beta, a: 2, b: 10}
    model: models/wang2016_beta_prior.py
  beta_2_10:
    proposal: independence
    candidate: {distribution: beta, a: 2, b: 10}
  walk_a1:
    proposal: random_walk
    step: {distribution: uniform, loc: -1, scale: 2}
  walk_a8:
    proposal: random_walk
    step: {distribution: uniform, loc: -8, scale: 16}
  logit_b1: &logit
    proposal: random_walk
    space: unconstrained
    step: {distribution: uniform, loc: -1, scale: 2}
    starts: # 0 and 1 on the logit scale.
      0: {theta: 0.5}
      1: {theta: 0.7310585786300049}
  logit_b10:
    <<: *logit
    step: {distribution: uniform, loc: -10, scale: 20}
  logit_b001:
    <<: *logit
    step: {distribution: uniform, loc: -0.01, scale: 0.02}
  auto: # Ours, not the paper's. No published number is judged by its seeds, so few will do.
    proposal: auto
    seeds: 50
    burn_in: 1000

published:
  - {figure: 2, variant: beta_1_1, start: 0, statistic: mean, value: 0.6467}
  - {figure: 2, variant: beta_1_1, start: 1, statistic: mean, value: 0.6483}
  - {figure: 3, variant: beta_2_10_prior, start: 0, statistic: mean, value: 0.5910}
  - {figure: 3, variant: beta_2_10_prior, start: 1, statistic: mean, value: 0.5966}
  - {figure: 3, variant: beta_2_10, start: 0, statistic: mean, value: 0.5910}
  - {figure: 3, variant: beta_2_10, start: 1, statistic: mean, value: 0.5966}
  - {figure: 5, variant: logit_b1, start: 0, statistic: mean, value: 0.6476}
  - {figure: 5, variant: logit_b1, start: 0, statistic: sd, value: 0.0492}
  - {figure: 5, variant: logit_b10, start: 0, statistic: mean, value: 0.6502}
  - {figure: 5, variant: logit_b10, start: 0, statistic: sd, value: 0.0435}
  - {figure: 6, variant: logit_b001, start: 0, statistic: mean, value: 0.5987}
  - {figure: 6, variant: logit_b001, start: 0, statistic: sd, value: 0.0694}
  - {figure: 6, variant: logit_b001, start: 1, statistic: mean, value: 0.7083}
  - {figure: 6, variant: logit_b001, start: 1, statistic: sd, value: 0.0371}
