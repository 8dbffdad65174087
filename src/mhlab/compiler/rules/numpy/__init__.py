"""NumPy's functions, in terms of the primitives."""
