title: Claim W10, independence proposals with light and with heavy tails
model: ../models/student_t.py
parameters:
  x: {}
starts:
  centre: {x: 0}
  tail: {x: 8}
steps: 10000
burn_in: 1000
seeds: 200
one_job: true
variants:
  light: {proposal: independence, candidate: {distribution: norm}}
  light_same_sd: {proposal: independence, candidate: {distribution: norm, scale: 1.29}}
  heavy_t3: {proposal: independence, candidate: {distribution: t, df: 3}}
  heavy_cauchy: {proposal: independence, candidate: {distribution: cauchy}}
