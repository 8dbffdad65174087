"""What each function of Python, NumPy and SciPy traces to."""
