"""SciPy's special functions and array routines."""
