"""Passes over the graph: its gradient, its simplification and its schedule."""
