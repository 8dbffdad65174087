title: Blood level of a drug after 400 mg, from synthetic data
model: model.py
data: levels.csv
columns: {patient: text, dose: number, hours: number, level: number}

parameters:
  capacity: {lower: 0}
  volume: {lower: 0}
  spread: {lower: 0, labels: &own [capacity, volume]}
  correlation: {kind: correlation, labels: *own}
  absorption: {lower: 0}
  saturation: {lower: 0}
  noise: {lower: 0}
  effects: {labels: [patient, *own]} # A row for each patient in the data.
  new_effects: {labels: *own}

quantities:
  new_level: {label: Level in a new patient at 6 hours, unit: mg/L}
  on_target: {label: A level above 4 mg/L in that patient}
  capacity: {label: Typical capacity, unit: mg/h}
  volume: {label: Typical volume, unit: L}
  spread: {label: Spread between patients, unit: log scale}
  correlation: {label: Correlation}
  absorption: {label: Rate of absorption, unit: 1/h}
  saturation: {label: Level at half saturation, unit: mg/L}
  noise: {label: Relative error of a reading}
  effects: {label: Difference from the typical, unit: log scale}
  new_effects: {label: A new patient's difference, unit: log scale}
  new_patient: {label: A new patient after 400 mg}
  patients: {label: Each patient's level}
  predicted: {label: Level, unit: mg/L}
  level: {label: Level, unit: mg/L}
  hours: {label: Time, unit: hours}

starts: # Plausible and far apart. At an absurd point the equation is stiff.
  slow: {capacity: 30, volume: 20, absorption: 0.5, saturation: 3, effects: 0}
  fast: {capacity: 120, volume: 50, absorption: 2, saturation: 10, effects: 0}

steps: 2000
seeds: 2
