"""Turns a user's NumPy function into machine code that the sampler's loop can call."""
