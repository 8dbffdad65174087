title: Remaining life of twelve pump seals
model: model.py
data: wear.csv
columns: {pump: text, khours: number, wear_mm: number}

parameters:
  typical_rate: {lower: 0}
  spread: {lower: 0}
  power: {lower: 0}
  noise: {lower: 0}
  rate: {lower: 0, labels: pump} # One for each value in the column `pump`.

quantities:
  remaining_life: {label: Remaining life, unit: thousand hours}
  rate: {label: Wear in the first thousand hours, unit: mm}
  typical_rate: {label: Typical wear in the first thousand hours, unit: mm}
  spread: {label: Spread between seals, unit: log scale}
  power: {label: Power of time}
  noise: {label: Error of a reading, unit: mm}
  wear: {label: Wear}
  wear_mm: {label: Wear, unit: mm}
  khours: {label: Age, unit: thousand hours}

steps: 5000
seeds: 2
