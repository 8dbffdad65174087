"""The distributions that steps and candidates are drawn from."""
