$schema: https://json-schema.org/draft/2020-12/schema
title: An mhlab study
type: object
additionalProperties: false
properties:
  name: {type: string, minLength: 1}
  title: {type: [string, "null"]}
  model: &model {type: string}
  data: &data
    type: [string, object, "null"]
    additionalProperties: false
    required: [function]
    properties:
      function: {type: string}
      arguments: {type: object}
  sheet: &text {type: [string, "null"]}
  encoding: *text
  decimal: &decimal {enum: [point, comma, ., ","]}
  columns: &columns
    type: [object, "null"]
    additionalProperties:
      description: date (then perhaps a FORMAT, and until YEAR), boolean, text, number, or a list of labels
      type: [string, array]
      pattern: ^(date( .*%.*)?( until \d{4})?|boolean|text|number)$
      examples: [date, boolean, text, number] # These may have any letter case.
      items: {type: string}
      minItems: 1
  raw_columns: &raw {type: [array, string], items: {type: string}}
  parameters: &parameters # Only what YAML must know. docs/parameters.md has the rules.
    type: [object, array]
    items: {type: string}
    additionalProperties:
      properties:
        lower: {type: [number, "null"]}
        upper: {type: [number, "null"]}
        size: {type: [integer, array, "null"]}
        value: {$ref: "#/$defs/numbers"}
        kind: {type: string}
        labels: {$ref: "#/$defs/labels"}
  constraints: &constraints
    type: [object, "null"]
    additionalProperties: false
    required: [A, b]
    properties:
      A: {type: array, items: &numbers {type: array, items: {type: number}}}
      b: *numbers
  starts: &starts
    type: [object, "null"]
    additionalProperties:
      type: [object, "null"]
      additionalProperties: {$ref: "#/$defs/numbers"}
  steps: &count {type: integer, minimum: 1}
  thin: *count
  burn_in: &whole {type: integer, minimum: 0}
  seeds: *count
  base_seed: *whole
  one_job: {} # Has no effect. Older study files have it.
  variants:
    type: [object, "null"]
    additionalProperties:
      type: [object, "null"]
      additionalProperties: false
      properties:
        proposal:
          enum: [auto, hamiltonian, random_walk, independence, componentwise, hit_and_run, custom]
        step: {$ref: "#/$defs/distributions"}
        candidate: {$ref: "#/$defs/distributions"}
        space: {enum: [natural, unconstrained]}
        leapfrogs: *count
        acceptance: {type: number}
        class: {type: string}
        arguments: {type: object}
        model: *model
        data: *data
        sheet: *text
        encoding: *text
        decimal: *decimal
        columns: *columns
        raw_columns: *raw
        parameters: *parameters
        constraints: *constraints
        starts: *starts
        steps: *count
        thin: *count
        burn_in: *whole
        seeds: *count
  quantities:
    type: [object, "null"]
    additionalProperties:
      type: object
      additionalProperties: false
      properties:
        label: {type: string, minLength: 1}
        unit: {type: string}
  published:
    type: array
    items:
      type: object
      additionalProperties: false
      required: [variant, start, statistic, value]
      properties:
        figure: {type: string}
        variant: {type: string}
        start: {type: string}
        parameter: {type: string}
        statistic: {enum: [mean, sd, acceptance]}
        value: {type: number}
  readings:
    type: array
    items:
      type: object
      additionalProperties: false
      required: [topic, reading, why]
      properties:
        topic: {type: string}
        reading: {type: string}
        why: {type: string}
        fitted: {type: boolean}
$defs:
  numbers: # One, nested lists of them, or a mapping by label.
    type: [number, array, object]
    items: {$ref: "#/$defs/numbers"}
    additionalProperties: {$ref: "#/$defs/numbers"}
  labels: {type: [string, array, "null"], items: {$ref: "#/$defs/labels"}}
  distributions:
    type: [object, array]
    required: [distribution]
    properties:
      distribution: {type: string}
    additionalProperties: {type: [number, array], items: {type: [number, array]}}
    items: {$ref: "#/$defs/distributions"}
