"""Distributions as plain NumPy, which models trace and proposals run."""
