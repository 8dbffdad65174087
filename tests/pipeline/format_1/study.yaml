title: Wear of a seal
model: model.py
data: wear.csv
parameters:
  rate: {lower: 0}
starts:
  low: {rate: 0.5}
  high: {rate: 3}
steps: 400
burn_in: 100
seeds: 3
one_job: true
variants:
  walk: {proposal: random_walk, step: {distribution: norm, scale: 0.3}}
published:
  - {variant: walk, start: low, statistic: mean, value: 1.5}
