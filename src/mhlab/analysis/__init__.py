"""What is computed from draws, and what can be computed without them."""
