"""Experiments that do not fit the form of a study. Each `run` returns named tables."""
