"""Whether a model is any good. `assessment` gathers the checks."""
