"""The self-tuning proposal."""
