title: Remaining life of twelve pump seals, in thousands of hours
model: model.py
data: wear.csv
columns: {pump: text, khours: number, wear_mm: number}

parameters:
  typical_rate: {lower: 0}
  spread: {lower: 0}
  power: {lower: 0}
  noise: {lower: 0}
  rate: {lower: 0, labels: pump} # One for each value in the column `pump`.

steps: 5000
seeds: 2
