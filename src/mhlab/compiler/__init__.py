"""Turns a Python function into machine code. It knows nothing of sampling.

`selection` is the way in. A traced function passes through `tracing`, `differentiate`, `simplify`,
`schedule`, `printer` and `machine`, in that order, as a `graph` of `primitives`.
"""
